// bc::op::<name> for c64 and c128. Branch cuts and special values are those of C99's Annex G, as in NumPy.
//
// Arithmetic is done in the operands' own precision. The elementary functions are written once, for c128, and
// c64 rounds their results. They are templates only so that a kernel compiles just the ones that it calls.
#pragma once
#include "prelude.h"

namespace bc {
namespace op {

template <class R> BC_INLINE complex<R> make_complex(R re, R im) { return {re, im}; }
template <class R> BC_INLINE R real(complex<R> z) { return z.re; }
template <class R> BC_INLINE R imag(complex<R> z) { return z.im; }
template <class R> BC_INLINE R absolute(complex<R> z) {
#if BC_DEVICE
    return lib::hypot(z.re, z.im);
#else
    // A call to hypot would keep the loop from being vectorized. Scaling by a power of two is exact.
    const R a = lib::fabs(z.re), b = lib::fabs(z.im), large = a > b ? a : b;
    constexpr R far = is_same<R, f32> ? R(0x1p50) : R(0x1p400), step = is_same<R, f32> ? R(0x1p100) : R(0x1p700);
    const R scale = large > far ? 1 / step : large < 1 / far ? step : R(1);
    const R undo = large > far ? step : large < 1 / far ? 1 / step : R(1);
    const R x = a * scale, y = b * scale;
    return (a == infinity<R>()) | (b == infinity<R>()) ? infinity<R>() : lib::sqrt(x * x + y * y) * undo;
#endif
}

template <class R> BC_INLINE complex<R> conjugate(complex<R> z) { return {z.re, -z.im}; }
template <class R> BC_INLINE complex<R> negative(complex<R> z) { return {-z.re, -z.im}; }
template <class R> BC_INLINE complex<R> rint(complex<R> z) { return {lib::rint(z.re), lib::rint(z.im)}; }
template <class R> BC_INLINE bool isnan(complex<R> z) { return op::isnan(z.re) | op::isnan(z.im); }
template <class R> BC_INLINE bool isinf(complex<R> z) { return op::isinf(z.re) | op::isinf(z.im); }
template <class R> BC_INLINE bool isfinite(complex<R> z) { return op::isfinite(z.re) & op::isfinite(z.im); }

// Order is lexicographic, and a NaN in any component leaves a pair unordered.

template <class R> BC_INLINE bool equal(complex<R> a, complex<R> b) { return (a.re == b.re) & (a.im == b.im); }
template <class R> BC_INLINE bool not_equal(complex<R> a, complex<R> b) { return !op::equal(a, b); }

template <class R> BC_INLINE bool less(complex<R> a, complex<R> b) {
    return ((a.re < b.re) & !op::isnan(a.im) & !op::isnan(b.im)) | ((a.re == b.re) & (a.im < b.im));
}

template <class R> BC_INLINE bool less_equal(complex<R> a, complex<R> b) { return op::less(a, b) | op::equal(a, b); }
template <class R> BC_INLINE bool greater(complex<R> a, complex<R> b) { return op::less(b, a); }
template <class R> BC_INLINE bool greater_equal(complex<R> a, complex<R> b) { return op::less_equal(b, a); }

template <class R> BC_INLINE complex<R> maximum(complex<R> a, complex<R> b) {
    return op::where(op::greater_equal(a, b) | op::isnan(a), a, b);
}

template <class R> BC_INLINE complex<R> minimum(complex<R> a, complex<R> b) {
    return op::where(op::less_equal(a, b) | op::isnan(a), a, b);
}

template <class R> BC_INLINE complex<R> fmax(complex<R> a, complex<R> b) {
    return op::where(op::greater_equal(a, b) | op::isnan(b), a, b);
}

template <class R> BC_INLINE complex<R> fmin(complex<R> a, complex<R> b) {
    return op::where(op::less_equal(a, b) | op::isnan(b), a, b);
}

// Unlike maximum and minimum, NumPy's clip overlooks a NaN in a bound when the real parts decide.
template <class R> BC_INLINE complex<R> clip(complex<R> z, complex<R> low, complex<R> high) {
    const bool above = z.re == low.re ? z.im > low.im : z.re > low.re;
    const complex<R> raised = op::where(above | op::isnan(z), z, low);
    const bool below = raised.re == high.re ? raised.im < high.im : raised.re < high.re;
    return op::where(below | op::isnan(raised), raised, high);
}

// Arithmetic

template <class R> BC_INLINE complex<R> add(complex<R> a, complex<R> b) { return {a.re + b.re, a.im + b.im}; }
template <class R> BC_INLINE complex<R> subtract(complex<R> a, complex<R> b) { return {a.re - b.re, a.im - b.im}; }

// The fused operations are explicit, so they are the same in every kernel. Left to itself, GCC's vectorizer
// recognises a complex product and fuses it in some loops only, whatever -ffp-contract says.
// This is also the formula of NumPy's vector loops.
template <class R> BC_INLINE complex<R> multiply(complex<R> a, complex<R> b) {
    return {lib::fma(a.re, b.re, -(a.im * b.im)), lib::fma(a.re, b.im, a.im * b.re)};
}


// Smith's method, which avoids squaring the divisor.
template <class R> BC_INLINE complex<R> divide(complex<R> a, complex<R> b) {
    if ((b.re == 0) & (b.im == 0)) return {a.re / R(0), a.im / R(0)};
    const bool mostly_real = lib::fabs(b.re) >= lib::fabs(b.im);
    const R large = mostly_real ? b.re : b.im;
    const R small = mostly_real ? b.im : b.re;
    const R ratio = small / large;
    const R divisor = lib::fma(small, ratio, large);
    const R re = mostly_real ? lib::fma(a.im, ratio, a.re) : lib::fma(a.re, ratio, a.im);
    const R im = mostly_real ? lib::fma(-a.re, ratio, a.im) : lib::fma(a.im, ratio, -a.re);
    return {re / divisor, im / divisor};
}

template <class R> BC_INLINE complex<R> reciprocal(complex<R> z) {
    const bool mostly_real = lib::fabs(z.re) >= lib::fabs(z.im);
    const R large = mostly_real ? z.re : z.im;
    const R small = mostly_real ? z.im : z.re;
    const R ratio = small / large;
    const R divisor = lib::fma(small, ratio, large);
    return {(mostly_real ? 1 : ratio) / divisor, (mostly_real ? -ratio : -1) / divisor};
}

}  // namespace op

namespace complex_math {

template <class R> BC_INLINE complex<R> times_i(complex<R> z) { return {-z.im, z.re}; }
template <class R> BC_INLINE complex<R> over_i(complex<R> z) { return {z.im, -z.re}; }
template <class R> BC_INLINE R larger_part(complex<R> z) { return op::fmax(lib::fabs(z.re), lib::fabs(z.im)); }

// Past the first, exp overflows. Past the second, 1 is nothing beside a square.
constexpr f64 exp_limit = 709;
constexpr f64 far_from_one = 0x1p28;

// scale * exp(x) * direction, for an x whose exponential may overflow although the product does not.
template <class R> BC_INLINE complex<R> huge_exp(R x, R scale, complex<R> direction) {
    const R root = lib::exp(x / 2);
    return {direction.re * root * scale * root, direction.im * root * scale * root};
}

template <class R> BC_INLINE complex<R> sign(complex<R> z) {
    if (op::isinf(z.re) & op::isinf(z.im)) return {quiet_nan<R>(), quiet_nan<R>()};
    if (op::isinf(z.re)) return {lib::copysign(1.0, z.re), 0};
    if (op::isinf(z.im)) return {0, lib::copysign(1.0, z.im)};
    if (!cast<bool>(z)) return {0, 0};
    const R scale = larger_part(z) > 0x1p1000 ? 0.25 : larger_part(z) < 0x1p-1000 ? 0x1p100 : 1;
    const R size = lib::hypot(z.re * scale, z.im * scale);
    return {z.re * scale / size, z.im * scale / size};
}

template <class R> BC_INLINE complex<R> sqrt(complex<R> z) {
    if (op::isinf(z.im)) return {infinity<R>(), z.im};
    if (op::isinf(z.re)) {
        const R nothing = z.im * 0;
        return z.re > 0 ? complex<R>{z.re, nothing} : complex<R>{lib::fabs(nothing), lib::copysign(z.re, z.im)};
    }
    if (!cast<bool>(z)) return {0, z.im};
    const R scale = larger_part(z) > 0x1p1000 ? 0.5 : larger_part(z) < 0x1p-1000 ? 0x1p50 : 1;
    const R x = lib::fabs(z.re) * (scale * scale);
    const R large = lib::sqrt((x + lib::hypot(x, z.im * (scale * scale))) / 2) / scale;
    const R small = lib::fabs(z.im) / (2 * large);
    return z.re >= 0 ? complex<R>{large, lib::copysign(small, z.im)} : complex<R>{small, lib::copysign(large, z.im)};
}

template <class R> BC_INLINE complex<R> exp(complex<R> z) {
    if (z.im == 0) return {lib::exp(z.re), z.im};
    if (op::isinf(z.re) & !op::isfinite(z.im)) {
        return z.re < 0 ? complex<R>{0, lib::copysign(0.0, z.im)} : complex<R>{z.re, quiet_nan<R>()};
    }
    const complex<R> direction{lib::cos(z.im), lib::sin(z.im)};
    if (z.re > exp_limit) return huge_exp(z.re, 1.0, direction);
    const R size = lib::exp(z.re);
    return {size * direction.re, size * direction.im};
}

template <class R> BC_INLINE complex<R> exp2(complex<R> z) {
    const R angle = z.im * lib::ln2;
    if (!op::isfinite(z) | (z.im == 0)) {
        return z.im == 0 ? complex<R>{lib::exp2(z.re), z.im} : complex_math::exp(complex<R>{z.re, angle});
    }
    // The rounding error of the angle grows with it, so it is applied as a second rotation.
    constexpr R ln2_tail = 0x1.abc9e3b39803fp-56;
    const R rest = lib::fma(z.im, lib::ln2, -angle) + z.im * ln2_tail;
    const complex<R> direction =
        op::multiply(complex<R>{lib::cos(angle), lib::sin(angle)}, complex<R>{lib::cos(rest), lib::sin(rest)});
    const bool huge = z.re > 1000;
    const R size = lib::exp2(huge ? z.re - 1000 : z.re);
    const R scale = huge ? 0x1p1000 : 1;
    return {size * direction.re * scale, size * direction.im * scale};
}

template <class R> BC_INLINE complex<R> expm1(complex<R> z) {
    if (z.im == 0) return {lib::expm1(z.re), z.im};
    if (!(lib::fabs(z.re) < 1)) return op::subtract(complex_math::exp(z), complex<R>{1, 0});
    const R half_sine = lib::sin(z.im / 2);
    const R cosine = lib::cos(z.im);
    const R versine = cosine < 0.5 ? 1 - cosine : 2 * half_sine * half_sine;
    return {lib::fma(lib::expm1(z.re), cosine, -versine), lib::exp(z.re) * lib::sin(z.im)};
}

template <class R> BC_INLINE R log_of_size(complex<R> z) {
    const R large = larger_part(z);
    if ((large > 0.5) & (large < 2) & !op::isnan(z)) {
        const R small = op::fmin(lib::fabs(z.re), lib::fabs(z.im));
        return lib::log1p(lib::fma(small, small, lib::fma(large, large, -1.0))) / 2;
    }
    const R scale = large > 0x1p1000 ? 0.5 : large < 0x1p-1000 ? 0x1p64 : 1;
    const R doublings = scale < 1 ? -1 : scale > 1 ? 64 : 0;
    return lib::log(lib::hypot(z.re * scale, z.im * scale)) - doublings * lib::ln2;
}

template <class R> BC_INLINE complex<R> log(complex<R> z) { return {log_of_size(z), lib::atan2(z.im, z.re)}; }

template <class R> BC_INLINE complex<R> log2(complex<R> z) {
    const complex<R> natural = complex_math::log(z);
    return {natural.re * lib::log2e, natural.im * lib::log2e};
}

template <class R> BC_INLINE complex<R> log10(complex<R> z) {
    const complex<R> natural = complex_math::log(z);
    return {natural.re * lib::log10e, natural.im * lib::log10e};
}

template <class R> BC_INLINE complex<R> log1p(complex<R> z) {
    if (!(larger_part(z) < 0.5) | !cast<bool>(z)) return complex_math::log(complex<R>{1 + z.re, z.im});
    return {lib::log1p(lib::fma(z.im, z.im, lib::fma(z.re, z.re, 2 * z.re))) / 2, lib::atan2(z.im, 1 + z.re)};
}

template <class R> BC_INLINE complex<R> power(complex<R> base, complex<R> exponent) {
    if (!cast<bool>(exponent)) return {1, 0};
    if (!cast<bool>(base)) return exponent.re > 0 ? complex<R>{0, 0} : complex<R>{quiet_nan<R>(), quiet_nan<R>()};
    // NumPy multiplies these out, which keeps a power of a Gaussian integer exact.
    if ((exponent.im == 0) & (lib::fabs(exponent.re) < 100) & (exponent.re == lib::trunc(exponent.re))) {
        int rest = int(lib::fabs(exponent.re));
        for (; rest % 2 == 0; rest /= 2) base = op::multiply(base, base);
        complex<R> product = base;
        for (rest /= 2; rest != 0; rest /= 2) {
            base = op::multiply(base, base);
            if (rest % 2 != 0) product = op::multiply(product, base);
        }
        return exponent.re < 0 ? op::divide(complex<R>{1, 0}, product) : product;
    }
    return complex_math::exp(op::multiply(exponent, complex_math::log(base)));
}

template <class R> BC_INLINE complex<R> sinh(complex<R> z) {
    if (z.im == 0) return {lib::sinh(z.re), z.im};
    if (!op::isfinite(z.im) & ((z.re == 0) | op::isinf(z.re))) return {lib::fabs(z.re), quiet_nan<R>()};
    const R cosine = lib::cos(z.im), sine = lib::sin(z.im);
    if (lib::fabs(z.re) > exp_limit) return huge_exp(lib::fabs(z.re), 0.5, {z.re < 0 ? -cosine : cosine, sine});
    return {lib::sinh(z.re) * cosine, lib::cosh(z.re) * sine};
}

template <class R> BC_INLINE complex<R> cosh(complex<R> z) {
    if (z.im == 0) return {lib::cosh(z.re), lib::copysign(1.0, z.re) * z.im};
    if (!op::isfinite(z.im) & (z.re == 0)) return {quiet_nan<R>(), 0};
    if (!op::isfinite(z.im) & op::isinf(z.re)) return {infinity<R>(), quiet_nan<R>()};
    const R cosine = lib::cos(z.im), sine = lib::sin(z.im);
    if (lib::fabs(z.re) > exp_limit) return huge_exp(lib::fabs(z.re), 0.5, {cosine, z.re < 0 ? -sine : sine});
    return {lib::cosh(z.re) * cosine, lib::sinh(z.re) * sine};
}

// The addition formula, (tanh x + i tan y) / (1 + i tanh x tan y), has no cancellation to speak of.
template <class R> BC_INLINE complex<R> tanh(complex<R> z) {
    if (z.im == 0) return {lib::tanh(z.re), z.im};
    if (!op::isfinite(z.im)) {
        if (op::isinf(z.re)) return {lib::copysign(1.0, z.re), lib::copysign(0.0, z.im)};
        return {z.re == 0 ? z.re : quiet_nan<R>(), quiet_nan<R>()};
    }
    const R h = lib::tanh(z.re), t = lib::tan(z.im);
    const R cross = h * t;
    const R divisor = lib::fma(cross, cross, 1.0);
    // 1 - h * h would lose the imaginary part once h is close to 1.
    const R secant = 1 / lib::cosh(z.re);
    const R flatness = lib::fabs(h) < 0.75 ? lib::fma(-h, h, 1.0) : secant * secant;
    const R re = lib::fabs(z.re) > 20 ? h : lib::fma(cross, t, h) / divisor;
    return {re, t * flatness / divisor};
}

template <class R> BC_INLINE complex<R> sin(complex<R> z) {
    const complex<R> w = over_i(complex_math::sinh(times_i(z)));
    // C99 leaves the sign beside a NaN open, and glibc makes it positive.
    return {w.re, op::isnan(w.re) ? lib::fabs(w.im) : w.im};
}

template <class R> BC_INLINE complex<R> cos(complex<R> z) { return complex_math::cosh(times_i(z)); }
template <class R> BC_INLINE complex<R> tan(complex<R> z) { return over_i(complex_math::tanh(times_i(z))); }

// arcsin z = atan2(x, leg) + i depth, and arccos z = atan2(leg, x) - i depth.
template <class R> struct arc { R leg, depth; };

// With r and s the distances from z to -1 and 1, a = (r + s) / 2 is cosh(depth), and leg^2 = a^2 - x^2.
// Both need a - 1 and a - x, which are found from sums of positive terms (Hull, Fairgrieve and Tang's method).
template <class R> BC_INLINE arc<R> measure_arc(complex<R> z) {
    const R x = lib::fabs(z.re), y = lib::fabs(z.im);
    if (!(larger_part(z) < far_from_one) | op::isnan(z)) return {y, lib::copysign(log_of_size(z) + lib::ln2, z.im)};
    if (y < 0x1p-200) {
        // The square of y may underflow, and only its first order counts.
        if (x == 1) return {lib::sqrt(y), lib::copysign(lib::sqrt(y), z.im)};
        const R root = lib::sqrt(lib::fabs(lib::fma(x, x, -1.0)));
        if (x < 1) return {root, z.im / root};
        return {x * y / root, lib::copysign(lib::acosh(x), z.im)};
    }
    const R gap = lib::fabs(1 - x);
    const R r_excess = y * y / (lib::hypot(x + 1, y) + (x + 1));
    const R s_and_gap = lib::hypot(gap, y) + gap;
    const R s_excess = y * y / s_and_gap;
    const R over_one = (r_excess + (x < 1 ? s_excess : s_and_gap)) / 2;
    const R over_x = (r_excess + (x < 1 ? s_and_gap : s_excess)) / 2;
    const R depth = lib::log1p(over_one + lib::sqrt(over_one * (over_one + 2)));
    return {lib::sqrt(over_x * (over_x + 2 * x)), lib::copysign(depth, z.im)};
}

template <class R> BC_INLINE complex<R> arcsin(complex<R> z) {
    const arc<R> sides = measure_arc(z);
    return {z.re == 0 ? z.re : lib::atan2(z.re, sides.leg), sides.depth};
}

template <class R> BC_INLINE complex<R> arccos(complex<R> z) {
    const arc<R> sides = measure_arc(z);
    return {z.re == 0 ? lib::pi / 2 : lib::atan2(sides.leg, z.re), -sides.depth};
}

template <class R> BC_INLINE complex<R> arcsinh(complex<R> z) { return times_i(complex_math::arcsin(over_i(z))); }

template <class R> BC_INLINE complex<R> arccosh(complex<R> z) {
    const complex<R> angle = complex_math::arccos(z);
    return {lib::fabs(angle.im), op::isnan(z.im) ? angle.re : lib::copysign(angle.re, z.im)};
}

template <class R> BC_INLINE complex<R> arctanh(complex<R> z) {
    const R x = lib::fabs(z.re), y = lib::fabs(z.im);
    const R quarter_turn = op::isnan(y) ? y : lib::copysign(lib::pi / 2, z.im);
    if (op::isinf(z)) return {lib::copysign(0.0, z.re), quarter_turn};
    if (op::isnan(z)) return {x == 0 ? z.re : quiet_nan<R>(), quiet_nan<R>()};
    if (larger_part(z) > far_from_one * far_from_one) {
        const R half_size = lib::hypot(x / 2, y / 2);
        return {z.re / 4 / half_size / half_size, quarter_turn};
    }
    const R gap = 1 - x;
    const bool at_pole = (x == 1) & (y < 1 / far_from_one);
    const R re = at_pole ? (lib::ln2 - lib::log(y)) / 2 : lib::log1p(4 * x / lib::fma(gap, gap, y * y)) / 4;
    const R im = lib::atan2(2 * z.im, lib::fma(-y, y, lib::fma(-x, x, 1.0))) / 2;
    return {lib::copysign(re, z.re), im};
}

template <class R> BC_INLINE complex<R> arctan(complex<R> z) { return over_i(complex_math::arctanh(times_i(z))); }

}  // namespace complex_math

namespace op {

#define BC_FUNCTION(name)                                           \
    template <class R> BC_INLINE complex<R> name(complex<R> z) {    \
        return cast<complex<R>>(complex_math::name(cast<c128>(z))); \
    }
BC_FUNCTION(sign)
BC_FUNCTION(sqrt)
BC_FUNCTION(exp)
BC_FUNCTION(exp2)
BC_FUNCTION(expm1)
BC_FUNCTION(log)
BC_FUNCTION(log2)
BC_FUNCTION(log10)
BC_FUNCTION(log1p)
BC_FUNCTION(sin)
BC_FUNCTION(cos)
BC_FUNCTION(tan)
BC_FUNCTION(sinh)
BC_FUNCTION(cosh)
BC_FUNCTION(tanh)
BC_FUNCTION(arcsin)
BC_FUNCTION(arccos)
BC_FUNCTION(arctan)
BC_FUNCTION(arcsinh)
BC_FUNCTION(arccosh)
BC_FUNCTION(arctanh)
#undef BC_FUNCTION

template <class R> BC_INLINE complex<R> power(complex<R> base, complex<R> exponent) {
    return cast<complex<R>>(complex_math::power(cast<c128>(base), cast<c128>(exponent)));
}

template <class R> BC_INLINE complex<R> float_power(complex<R> base, complex<R> exponent) {
    return op::power(base, exponent);
}

#define BC_COMPOSED(name, formula) \
    template <class R, class T = complex<R>> BC_INLINE auto name(complex<R> x, complex<R> y = {}) { return formula; }
#include "composed.h"
#undef BC_COMPOSED

}  // namespace op
}  // namespace bc
