// What the special functions are built from: tables of polynomials, and log, exp and sin in twice the precision.
#pragma once
#include "float_parts.h"
#include "special/common_tables.h"

namespace bc::special {

// Below this, x * x is negligible beside 1, and so is x * log(x).
constexpr f64 tiny = 0x1p-110;
// The tables of functions that are singular at zero begin here.
constexpr f64 first_regular = 0.75;

template <class N> BC_INLINE N polynomial(const f64* row, N x) {
    const N t = x - row[0];
    f64 rest = row[18];
    for (int k = 17; k >= 5; --k) rest = lib::fma(rest, head(t), row[k]);
    return joined<N>(row[1], row[2]) + t * (joined<N>(row[3], row[4]) + rest * head(t));
}

// Four pieces lie below 1, and four between each power of two and the next.
BC_INLINE int piece_of(f64 x) { return x < 1 ? int(4 * x) : 4 + int((to_bits(x) - to_bits(1.0)) >> 50); }

// The caller keeps x within the table, whose first piece begins at `start`. That excludes NaN.
template <class N> BC_INLINE N piecewise(const Row* table, N x, f64 start = 0) {
    return polynomial<N>(table[piece_of(head(x)) - piece_of(start)], x);
}

// log((1 + s) / (1 - s)), for |s| < 0.172.
BC_INLINE Wide twice_atanh(Wide s) {
    const Wide square = s * s;
    f64 rest = 0;
#if BC_DEVICE
#pragma unroll
#endif
    for (int k = 27; k >= 5; k -= 2) rest = lib::fma(rest, square.high, 1.0 / k);
    return (s + s * square * (third<Wide>() + rest * square.high)) * 2.0;
}

BC_INLINE f64 log(f64 x) { return lib::log(x); }

// For a positive, finite x.
BC_INLINE Wide log(Wide x) {
    const auto parts = detail::split_exponent(x.high);
    const bool doubled = parts.mantissa < root_half<f64>();
    const f64 near_one = doubled ? 2 * parts.mantissa : parts.mantissa;
    const Wide rest = twice_atanh(Wide(near_one - 1) / exact_sum(near_one, 1));
    return log_two<Wide>() * f64(parts.exponent - doubled) + rest + x.low / x.high;
}

// log((a + b) / a), for a > |b|.
template <class N> BC_INLINE N log_growth(f64 a, f64 b) {
    if (lib::fabs(b) > 0.25 * a) return special::log((N(a) + b) / N(a));
    if constexpr (is_same<N, Wide>) return twice_atanh(Wide(b) / exact_sum(2 * a, b));
    else return lib::log1p(b / a);
}

// factor * exp(x), which overflows or underflows only if the product does. The factor is of moderate size.
BC_INLINE f64 times_exp(f64 factor, f64 x) { return factor * lib::exp(x); }

BC_INLINE f64 times_exp(Wide factor, Wide x) {
    if (lib::fabs(x.high) > 1500) x = lib::copysign(1500.0, x.high);
    const f64 twos = lib::rint(x.high * lib::log2e);
    const Wide r = x - log_two<Wide>() * twos;
    f64 rest = 0, factorial = 87178291200;
#if BC_DEVICE
#pragma unroll
#endif
    for (int k = 14; k >= 3; factorial /= k--) rest = lib::fma(rest, r.high, 1 / factorial);
    const Wide growth = r + r * r * normalized(0.5, rest * r.high);
    return lib::ldexp(rounded(factor + factor * growth), int(twos));
}

// sin(pi * (x + quarters / 2)), for |x| < 2^53.
template <class N> BC_INLINE N sin_pi(N x, int quarters = 0) {
    const f64 nearest = lib::rint(2 * head(x));
    const N r = x - nearest / 2;
    const i64 quadrant = i64(nearest) + quarters;
    const N even = polynomial<N>(quadrant & 1 ? cosine : sine_over_x, r * r);
    return with_sign(quadrant & 1 ? even : even * r, quadrant & 2);
}

}  // namespace bc::special
