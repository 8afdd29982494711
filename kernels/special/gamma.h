// The gamma and beta functions, their logarithms, and digamma. What happens at a pole or an infinity is SciPy's choice.
#pragma once
#include "special/gamma_tables.h"
#include "special/pieces.h"

namespace bc {
namespace special {

constexpr f64 first_asymptotic = 8;
// Beyond this, x * log(x) comes near to overflowing.
constexpr f64 huge = 0x1p900;

template <class N> struct Logarithm {
    N of_size;
    bool negative;
};

BC_INLINE bool is_pole(f64 x) { return (x <= 0) & (x == lib::floor(x)); }
BC_INLINE bool is_pole(Wide x) { return is_pole(x.high) & (x.low == 0); }

// What Stirling's formula leaves out of log(gamma(x)).
BC_INLINE f64 stirling_remainder(f64 x) {
    const f64 u = 1 / x;
    return polynomial<f64>(stirling_times_x, u * u) * u;
}

// For an x up to `huge` that is not a pole.
template <class N> BC_ROUTINE Logarithm<N> log_gamma(N x) {
    const bool reflected = head(x) <= -0.25, raised = head(x) < first_regular;
    const N y = raised ? with_sign(x, reflected) + 1.0 : x;
    const N regular = head(y) < first_asymptotic
        ? piecewise(log_gamma_pieces, y, first_regular)
        : (y - 0.5) * special::log(y) - y + (half_log_two_pi<N>() + stirling_remainder(head(y)));
    if (!raised) return {regular, false};
    const N divisor = reflected ? sin_pi(x) : x;
    const bool negative = head(divisor) < 0;
    return {(reflected ? log_pi<N>() - regular : regular) - special::log(with_sign(divisor, negative)), negative};
}

template <class N> BC_INLINE f64 exponential(Logarithm<N> x) {
    return with_sign(times_exp(N(1), x.of_size), x.negative);
}

template <class N> BC_ROUTINE f64 gamma(f64 x) {
    if (is_pole(x)) return x == 0 ? 1 / x : quiet_nan<f64>();
    return x < huge ? exponential(log_gamma(N(x))) : x * huge;
}

template <class N> BC_ROUTINE f64 gammaln(f64 x) {
    if (!op::isfinite(x)) return x;
    if (is_pole(x)) return infinity<f64>();
    return x < huge ? rounded(log_gamma(N(x)).of_size) : x * rounded(special::log(N(x)) - 1.0);
}

template <class N> BC_ROUTINE f64 digamma(f64 x) {
    if (lib::fabs(x) < tiny) return -1 / x;
    if (is_pole(x)) return quiet_nan<f64>();
    if (!op::isfinite(x)) return x;
    const bool reflected = x <= -0.25, raised = x < first_regular;
    const N y = raised ? N(with_sign(x, reflected)) + 1.0 : N(x);
    N total = 0;
    if (head(y) < first_asymptotic) {
        total = piecewise(digamma_pieces, y, first_regular);
    } else {
        const N u = N(1) / y;
        const f64 square = head(u) * head(u);
        total = special::log(y) - u * 0.5 - polynomial<f64>(digamma_tail, square) * square;
    }
    if (raised) total = total - (reflected ? pi<N>() * sin_pi(N(x), 1) / sin_pi(N(x)) : N(1) / N(x));
    return rounded(total);
}

// For |a| >= |b|, neither of them a pole, a finite, and b below `huge`.
template <class N> BC_INLINE Logarithm<N> regular_log_beta(f64 a, f64 b) {
    const Logarithm<N> second = log_gamma(N(b));
    const N sum = N(a) + b;
    if ((a >= first_asymptotic) & (head(sum) >= first_asymptotic)) {
        // Stirling's formulas for a and for the sum, with what is common to them cancelled by hand.
        const N growth = lib::fabs(b) < a * tiny ? N(b) : (N(a) - 0.5) * log_growth<N>(a, b);
        const f64 remainders = stirling_remainder(a) - stirling_remainder(head(sum));
        return {second.of_size - special::log(sum) * b - (growth - b) + remainders, second.negative};
    }
    const Logarithm<N> first = log_gamma(N(a));
    const bool negative = first.negative != second.negative;
    if (is_pole(sum)) return {N(-infinity<f64>()), negative};
    const Logarithm<N> whole = log_gamma(sum);
    return {first.of_size + second.of_size - whole.of_size, negative != whole.negative};
}

template <class N> BC_ROUTINE Logarithm<N> log_beta(f64 x, f64 y) {
    bool flipped = false;
    if (is_pole(x) | is_pole(y)) {
        // The ratio has a limit if the sum is a pole too.
        const f64 pole = is_pole(x) ? x : y, other = is_pole(x) ? y : x;
        const bool cancels = op::isfinite(pole) & op::isfinite(other) & (other == lib::floor(other)) & (other <= -pole);
        flipped = cancels && lib::floor(other / 2) != other / 2;
        if (!cancels | (other <= 0)) return {N(infinity<f64>()), flipped};
        x = 1 - (pole + other);
        y = other;
    }
    const bool ordered = lib::fabs(x) >= lib::fabs(y);
    const f64 a = ordered ? x : y, b = ordered ? y : x;
    if ((a != a) | !op::isfinite(b)) return {N(quiet_nan<f64>()), false};
    if (op::isinf(a)) return {N(b > 0 ? -a : a), b < 0 && log_gamma(N(b)).negative};
    // With both so large, the logarithm is in proportion to them.
    const f64 scale = b < huge ? 1 : 0x1p200;
    const Logarithm<N> result = regular_log_beta<N>(a / scale, b / scale);
    return {scale == 1 ? result.of_size : N(rounded(result.of_size) * scale), result.negative != flipped};
}

}  // namespace special

namespace op {

template <class T> BC_INLINE T gamma(T x) { return T(special::gamma<special::Twice<T>>(x)); }
template <class T> BC_INLINE T gammaln(T x) { return T(special::gammaln<special::Twice<T>>(x)); }
template <class T> BC_INLINE T psi(T x) { return T(special::digamma<special::Twice<T>>(x)); }

template <class T> BC_INLINE T beta(T a, T b) {
    const auto logarithm = special::log_beta<special::Twice<T>>(a, b);
    return op::isnan(special::head(logarithm.of_size)) ? quiet_nan<T>() : T(special::exponential(logarithm));
}

template <class T> BC_INLINE T betaln(T a, T b) {
    return T(special::rounded(special::log_beta<special::Twice<T>>(a, b).of_size));
}

}  // namespace op
}  // namespace bc
