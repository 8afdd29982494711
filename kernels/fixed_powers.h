// Powers with a small exponent that is known in advance, as products and roots.
// None rounds more than four times, which keeps it within 4 ULP. Special values are those of C's pow.
#pragma once
#include "prelude.h"

namespace bc {
namespace detail {

// start * x^n. The factors all pull the same way, so a partial product leaves the range only if the whole does.
template <int n, class F> BC_INLINE F times_power(F start, F x) {
    if constexpr (n == 0) return start;
    else return times_power<n - 1>(start * x, x);
}

// 1 / (x^n * last) would go wrong at the ends of the range, where the divisor overflows or loses bits but the
// quotient does neither. Scaling both sides by a power of two, towards 1, is exact and prevents that.
template <int n, class F> BC_INLINE F over_power(F x, F last) {
    const F scale = lib::fabs(x) < 1 ? F(0x1p64) : F(0x1p-64);
    return scale / (times_power<n>(scale, x) * last);
}

// pow takes -0.0 and -inf as their magnitudes when the exponent is not an integer.
template <class T> BC_INLINE auto root_base(T x) {
    const auto size = lib::fabs(widen(x));
    return (size == 0) | op::isinf(size) ? size : widen(x);
}

template <int n, class T> BC_INLINE T whole_power(T x) {
    if constexpr (n > 0) return cast<T>(times_power<n - 1>(ring(x), ring(x)));
    else return cast<T>(over_power<-n - 1>(widen(x), widen(x)));
}

// x^(halves / 2), for an odd number of halves.
template <int halves, class T> BC_INLINE T half_power(T x) {
    const auto base = root_base(x);
    const auto root = lib::sqrt(base);
    if constexpr (halves > 0) return cast<T>(times_power<halves / 2>(root, base));
    else if constexpr (halves == -1) return cast<T>(1 / root);
    else return cast<T>(over_power<-halves / 2>(base, root));
}

}  // namespace detail

namespace op {

template <class T> BC_INLINE T power_0(T) { return cast<T>(1); }
template <class T> BC_INLINE T power_3(T x) { return detail::whole_power<3>(x); }
template <class T> BC_INLINE T power_4(T x) { return detail::whole_power<4>(x); }
template <class T> BC_INLINE T power_5(T x) { return detail::whole_power<5>(x); }
template <class T> BC_INLINE T power_minus_2(T x) { return detail::whole_power<-2>(x); }
template <class T> BC_INLINE T power_minus_3(T x) { return detail::whole_power<-3>(x); }
template <class T> BC_INLINE T power_minus_4(T x) { return detail::whole_power<-4>(x); }
template <class T> BC_INLINE T power_0_5(T x) { return detail::half_power<1>(x); }
template <class T> BC_INLINE T power_1_5(T x) { return detail::half_power<3>(x); }
template <class T> BC_INLINE T power_2_5(T x) { return detail::half_power<5>(x); }
template <class T> BC_INLINE T power_3_5(T x) { return detail::half_power<7>(x); }
template <class T> BC_INLINE T power_minus_0_5(T x) { return detail::half_power<-1>(x); }
template <class T> BC_INLINE T power_minus_1_5(T x) { return detail::half_power<-3>(x); }
template <class T> BC_INLINE T power_minus_2_5(T x) { return detail::half_power<-5>(x); }

}  // namespace op
}  // namespace bc
