// Bessel functions.
#pragma once
#include "prelude.h"

namespace bc::op {

template <class T> BC_INLINE T i0(T x) {
    const f64 quarter_square = f64(widen(x)) * f64(widen(x)) / 4;
    f64 term = 1, total = 1;
    for (int k = 1; term > total * 0x1p-60; ++k) total += term *= quarter_square / (k * k);
    return cast<T>(total);
}

}  // namespace bc::op
