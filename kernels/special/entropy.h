// Relative entropy, and its form for distributions that are not normalized.
#pragma once
#include "special/pieces.h"

namespace bc {
namespace special {

// Two positive, finite numbers, divided by the power of two that brings the greater to just under one.
struct Scaled {
    f64 x, y;
    int exponent;
};

BC_INLINE Scaled scaled_alike(f64 x, f64 y) {
    const int exponent = detail::split_exponent(x > y ? x : y).exponent;
    return {lib::ldexp(x, -exponent), lib::ldexp(y, -exponent), exponent};
}

template <class N> BC_INLINE N log_ratio(f64 x, f64 y, Scaled s) {
    if (lib::fabs(s.x - s.y) <= 0.25 * s.y) return log_growth<N>(s.y, s.x - s.y);
    return special::log(N(x)) - special::log(N(y));
}

template <class N> BC_ROUTINE f64 relative_entropy(f64 x, f64 y) {
    const auto parts = detail::split_exponent(x);
    return lib::ldexp(rounded(log_ratio<N>(x, y, scaled_alike(x, y)) * parts.mantissa), parts.exponent);
}

template <class N> BC_ROUTINE f64 divergence(f64 x, f64 y) {
    const Scaled s = scaled_alike(x, y);
    const N difference = N(s.x) - s.y, t = difference / (N(s.x) + s.y);
    if (lib::fabs(head(t)) > 0.25) return lib::ldexp(rounded(log_ratio<N>(x, y, s) * s.x - difference), s.exponent);
    // The logarithm is 2 * atanh(t), whose first term is cancelled by hand.
    const f64 square = head(t) * head(t);
    f64 rest = 0;
    for (int k = 31; k >= 3; k -= 2) rest = lib::fma(rest, square, 1.0 / k);
    return lib::ldexp(rounded(difference * t + 2 * s.x * head(t) * square * rest), s.exponent);
}

template <class T> BC_INLINE bool are_regular(T x, T y) {
    return (x > 0) & (y > 0) & op::isfinite(x) & op::isfinite(y);
}

}  // namespace special

namespace op {

template <class T> BC_INLINE T rel_entr(T x, T y) {
    if (special::are_regular(x, y)) return T(special::relative_entropy<special::Twice<T>>(x, y));
    if (op::isnan(x) | op::isnan(y)) return quiet_nan<T>();
    if ((x > 0) & (y > 0)) return x - y;
    return (x == 0) & (y >= 0) ? T(0) : infinity<T>();
}

template <class T> BC_INLINE T kl_div(T x, T y) {
    if (special::are_regular(x, y)) return T(special::divergence<special::Twice<T>>(x, y));
    if (op::isnan(x) | op::isnan(y) | ((x > 0) & (y > 0))) return quiet_nan<T>();
    return (x == 0) & (y >= 0) ? y : infinity<T>();
}

}  // namespace op
}  // namespace bc
