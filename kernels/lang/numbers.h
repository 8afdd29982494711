// The functions of bc::lang that need no threads, so that a ufunc can call them too.
#pragma once
#include "../prelude.h"

namespace bc::lang {

template <class To, class From> BC_INLINE To bit_cast(From x) {
    union { From from; To to; } both = {x};
    return both.to;
}

template <class T> BC_INLINE T fma(T a, T b, T c) { return lib::fma(a, b, c); }

}  // namespace bc::lang
