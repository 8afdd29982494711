// The special functions that are short formulas in exp and log. Include complex.h first if an operand is complex.
#pragma once
#include "prelude.h"
#if !BC_DEVICE
#include "vector_math.h"
#endif

namespace bc {
namespace special {

// expit(x), given exp(-|x|).
template <class T> BC_INLINE T logistic(T x, T small) {
    // Rounding 1 + small would add to the error of the exponential, so the quotient is corrected for it.
    const T sum = 1 + small, inverse = 1 / sum, lost = small - (sum - 1);
    const T numerator = x < 0 ? small : 1, quotient = numerator * inverse;
    return lib::fma(lib::fma(-quotient, lost, lib::fma(-quotient, sum, numerator)), inverse, quotient);
}

}  // namespace special

#if !BC_DEVICE
namespace block {

// The others have no block form, since glibc's vector logarithms may use up all of the 4 ULP by themselves.
template <class T> inline void expit(T* out, const T* x, int count) {
    alignas(64) T small[64];
    for (int i = 0; i < count; ++i) small[i] = -lib::fabs(x[i]);
    // With glibc's vector exp, the error in f64 reaches 4.1 ULP.
    if constexpr (is_same<T, f32>) block::exp(small, small, count);
    else for (int i = 0; i < count; ++i) small[i] = lib::exp(small[i]);
    for (int i = 0; i < count; ++i) out[i] = special::logistic(x[i], small[i]);
}

}  // namespace block
#endif

namespace op {

template <class T> BC_INLINE T expit(T x) { return special::logistic(x, lib::exp(-lib::fabs(x))); }

template <class T> BC_INLINE T log_expit(T x) {
    const T excess = lib::log1p(lib::exp(-lib::fabs(x)));
    return x < 0 ? x - excess : -excess;
}

template <class T> BC_INLINE T logit(T p) {
    if ((p < T(0.25)) | (p > 1)) return lib::log(p / (1 - p));
    const T centred = 2 * p - 1;
    return lib::copysign(lib::log1p(lib::fabs(centred) / (centred < 0 ? p : 1 - p)), centred);
}

template <class T> BC_INLINE T xlogy(T x, T y) {
    return op::where(op::equal(x, T{}) & !op::isnan(y), T{}, op::multiply(x, op::log(y)));
}

template <class T> BC_INLINE T xlog1py(T x, T y) {
    return op::where(op::equal(x, T{}) & !op::isnan(y), T{}, op::multiply(x, op::log1p(y)));
}

template <class T> BC_INLINE T entr(T x) { return x < 0 ? -infinity<T>() : x == 0 ? 0 : -x * lib::log(x); }

}  // namespace op
}  // namespace bc
