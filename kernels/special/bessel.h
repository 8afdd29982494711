// Bessel functions of the first and second kinds, of orders 0 and 1.
#pragma once
#include "special/bessel_tables.h"
#include "special/pieces.h"

namespace bc {
namespace special {

constexpr f64 first_oscillating = 8;

BC_INLINE f64 less_even_number(f64 x) { return x - 2 * lib::rint(x / 2); }

// x / pi, less an even number, to within 2^-85.
template <class N> BC_INLINE N half_turns(f64 x) {
    Wide total = 0;
    if (x < 0x1p20) {
        const Wide product = inverse_pi<Wide>() * x;
        total = exact_sum(less_even_number(product.high), product.low);
    } else {
        // Payne and Hanek's method, with digits of 52 bits. The earlier ones add only even numbers.
        const int exponent = int(to_bits(x) >> 52) - 1023, first = exponent < 53 ? 0 : (exponent - 53) / 52;
        f64 scaled = lib::ldexp(x, -52 * first);
        for (int place = first; place < first + 4; ++place) {
            scaled *= 0x1p-52;
            const Wide product = Wide(scaled) * inverse_pi_digits[place];
            total = total + less_even_number(product.high) + less_even_number(product.low);
        }
    }
    return joined<N>(total.high, total.low);
}

// J and Y are the cosine and the sine of one phase, times one modulus.
template <class N, int order> BC_INLINE f64 oscillation(f64 x, bool cosine) {
    const N u = N(1) / N(x), square = u * u;
    const N phase = half_turns<N>(x) - (order ? 0.75 : 0.25) + polynomial<N>(order ? phase1 : phase0, square) * u;
    return rounded(polynomial<N>(order ? modulus1 : modulus0, square) * sin_pi(phase, cosine) / special::sqrt(N(x)));
}

template <class N, int order> BC_ROUTINE f64 bessel_j(f64 x) {
    if (!op::isfinite(x)) return quiet_nan<f64>();
    const f64 size = lib::fabs(x);
    const f64 value = size < first_oscillating ? rounded(piecewise(order ? j1_pieces : j0_pieces, N(size)))
                                               : oscillation<N, order>(size, true);
    return with_sign(value, order && op::signbit(x));
}

template <class N, int order> BC_ROUTINE f64 bessel_y(f64 x) {
    if (x == 0) return -infinity<f64>();
    if ((x < 0) | !op::isfinite(x)) return quiet_nan<f64>();
    if (x >= first_oscillating) return oscillation<N, order>(x, false);
    if (x >= first_regular) return rounded(piecewise(order ? y1_pieces : y0_pieces, N(x), first_regular));
    if (order && x < tiny) return -2 * inverse_pi<f64>() / x;
    const N regular = polynomial<N>(order ? y1_regular : y0_regular, N(x) * x);
    const N singular = inverse_pi<N>() * 2.0 * special::log(N(x)) * piecewise(order ? j1_pieces : j0_pieces, N(x));
    return rounded(singular + (order ? regular / N(x) : regular));
}

}  // namespace special

namespace op {

template <class T> BC_INLINE T j0(T x) { return T(special::bessel_j<special::Twice<T>, 0>(x)); }
template <class T> BC_INLINE T j1(T x) { return T(special::bessel_j<special::Twice<T>, 1>(x)); }
template <class T> BC_INLINE T y0(T x) { return T(special::bessel_y<special::Twice<T>, 0>(x)); }
template <class T> BC_INLINE T y1(T x) { return T(special::bessel_y<special::Twice<T>, 1>(x)); }

}  // namespace op
}  // namespace bc
