// bc::op::<name> for the rows of baracuda/_ops/table.py, on bool, integers and real floats.
// Each takes the input types of a NumPy loop and returns its output type. complex.h adds the complex loops.
//
// Every kernel parses this file, so it includes no system header and is made of templates.
// It needs floating-point contraction and flush-to-zero to be off.
// Conditions are joined by | and &, since a branch would keep GCC from vectorizing the loop around it.
// So would a load of a bool: read a u8, and compare it with 0.
#pragma once
#include "math_library.h"
#include "scalar_types.h"

namespace bc {
namespace detail {

// The value in a type whose + - * give NumPy's result after a cast back: integers wrap, without overflowing.
template <class T> BC_INLINE auto ring(T x) {
    if constexpr (is_float<T>) return widen(x);
    else if constexpr (sizeof(T) == 8) return u64(x);
    else return u32(x);
}

template <class T> BC_INLINE bool is_negative(T x) {
    if constexpr (is_signed_integer<T>) return x < 0;
    else return false;
}

template <class T> BC_INLINE auto magnitude(T x) { return is_negative(x) ? 0 - ring(x) : ring(x); }

// Dividing by 0, or the lowest integer by -1, would trap. Dividing by 1 instead leaves no remainder.
template <class T> BC_INLINE T safe_divisor(T b) { return (b == 0) | (is_negative(b) & (b == T(-1))) ? T(1) : b; }

// The floor of a quotient of 16-bit integers, or 0 for a divisor of 0. A GPU divides integers in some twenty steps.
// Half a unit more keeps the quotient further from a whole number than its errors reach. Adding 1.5 * 2^23 converts.
template <class T> BC_INLINE i32 narrow_quotient(T a, T b);
#if BC_NVIDIA
template <class T> BC_INLINE i32 narrow_quotient(T a, T b) {
    constexpr i32 bits = 0x4b400000;
    const f32 anchor = __int_as_float(bits), divisor = __int_as_float(bits + b) - anchor;
    const f32 moved = __int_as_float(bits + a) - anchor + (is_negative(b) ? -0.5f : 0.5f);
    return __float_as_int(__fmaf_rd(moved, __fdividef(b != 0, divisor + (b == 0)), anchor)) - bits;
}
#endif

template <class U> BC_INLINE U euclid(U a, U b) {
    while (b != 0) {
        const U rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

template <bool base_two, class F> BC_INLINE F log_of_sum(F x, F y) {
    // The difference of two like infinities would be NaN.
    if (x == y) return x + F(base_two ? 1 : lib::ln2);
    const F large = x > y ? x : y, small = x > y ? y : x;
    const F gap = small - large;
    const F ratio = base_two ? lib::exp2(gap) : lib::exp(gap);
    if (ratio == 0) return large + ratio;
    // The exponential magnifies what the subtraction rounded away, which Knuth's two-sum recovers.
    const F kept = gap + large;
    const F lost = (small - kept) - (large + (gap - kept));
    if (!base_two) return large + lib::log1p(lib::fma(ratio, lost, ratio));
    // Scaling log1p would scale its error too, so this takes log2 of the rounded sum and adds what that left out.
    const F sum = 1 + ratio;
    const F rest = lib::fma(ratio, lost * F(lib::ln2), ratio - (sum - 1));
    return lib::fma(rest / sum, F(lib::log2e), large + lib::log2(sum));
}

}  // namespace detail

namespace op {

// Selection

template <class T> BC_INLINE T copy(T x) { return x; }
template <class T> BC_INLINE T real(T x) { return x; }
template <class T> BC_INLINE T imag(T) { return T{}; }

template <class T> BC_INLINE T where(bool condition, T a, T b) {
    if constexpr (is_narrow<T>) return T{condition ? a.bits : b.bits};
    else if constexpr (is_complex<T>) return T{condition ? a.re : b.re, condition ? a.im : b.im};
    else if constexpr (is_same<T, bool>) return (condition & a) | (!condition & b);
    else return condition ? a : b;
}

// Classification and sign. The narrow floats are handled as bits, since a GPU's conversions drop a NaN's sign.

template <class T> BC_INLINE bool isnan(T x) {
    if constexpr (is_float<T>) return widen(x) != widen(x);
    else return false;
}

template <class T> BC_INLINE bool isinf(T x) {
    if constexpr (is_float<T>) return lib::fabs(widen(x)) == infinity<decltype(widen(x))>();
    else return false;
}

template <class T> BC_INLINE bool isfinite(T x) {
    if constexpr (is_float<T>) return lib::fabs(widen(x)) < infinity<decltype(widen(x))>();
    else return true;
}

template <class T> BC_INLINE bool signbit(T x) {
    if constexpr (is_float8<T>) return T::is_signed & (x.bits >= 0x80);
    else return to_bits(x) >= sign_mask<T>;
}

template <class T> BC_INLINE T copysign(T x, T y) {
    if constexpr (is_half<T>) return T{u16((x.bits & 0x7fff) | (y.bits & 0x8000))};
    else if constexpr (is_float8<T>) return x.with_sign(op::signbit(y));
    else return lib::copysign(x, y);
}

template <class T> BC_INLINE T negative(T x) {
    if constexpr (is_half<T>) return T{u16(x.bits ^ 0x8000)};
    else if constexpr (is_float8<T>) return x.with_sign(!op::signbit(x));
    else if constexpr (is_float<T>) return -x;
#if BC_NVIDIA
    // The assembler can lose a plain negation before a minimum or a maximum: see baracuda/_driver/miscompiles.py.
    else if constexpr (is_signed_integer<T> && sizeof(T) <= 4) {
        u32 inverted;
        asm("not.b32 %0, %1;" : "=r"(inverted) : "r"(u32(x)));
        return T(inverted + 1);
    }
#endif
    else return T(0 - detail::ring(x));
}

template <class T> BC_INLINE T absolute(T x) {
    if constexpr (is_half<T>) return T{u16(x.bits & 0x7fff)};
    else if constexpr (is_float8<T>) return x.with_sign(false);
    else if constexpr (is_float<T>) return lib::fabs(x);
    else return T(detail::magnitude(x));
}

template <class T> BC_INLINE T positive(T x) { return x; }
template <class T> BC_INLINE T conjugate(T x) { return x; }

template <class T> BC_INLINE T sign(T x) {
    if constexpr (is_float<T>) {
        // NumPy's sign of -0.0 is 0.0, but ml_dtypes keeps the -0.0.
        const T zero = is_same<T, bf16> || is_float8<T> ? x : T{};
        const T unit = op::where(widen(x) == 0, zero, op::copysign(cast<T>(1.0f), x));
        return op::where(op::isnan(x), x, unit);
    } else {
        return detail::is_negative(x) ? T(-1) : T(x != 0);
    }
}

template <class T> BC_INLINE T heaviside(T x, T at_zero) {
    const T step = op::where(widen(x) < 0, T{}, cast<T>(1.0f));
    return op::where(op::isnan(x), x, op::where(widen(x) == 0, at_zero, step));
}

// Order

// A negative i64 is below every u64, which C++'s own conversions get wrong.
#define BC_COMPARISON(name, symbol)                                                             \
    template <class T> BC_INLINE bool name(T a, T b) { return widen(a) symbol widen(b); }       \
    BC_INLINE bool name(i64 a, u64 b) { return a < 0 ? -1 symbol 0 : u64(a) symbol b; }         \
    BC_INLINE bool name(u64 a, i64 b) { return b < 0 ? 0 symbol -1 : a symbol u64(b); }
BC_COMPARISON(equal, ==)
BC_COMPARISON(not_equal, !=)
BC_COMPARISON(less, <)
BC_COMPARISON(less_equal, <=)
BC_COMPARISON(greater, >)
BC_COMPARISON(greater_equal, >=)
#undef BC_COMPARISON

// Between 0.0 and -0.0, NumPy on x86-64 returns the second operand, except in float16.
template <class T> BC_INLINE T maximum(T a, T b) {
    const bool first = is_same<T, f16> ? widen(a) >= widen(b) : widen(a) > widen(b);
    return op::where(first | op::isnan(a), a, b);
}

template <class T> BC_INLINE T minimum(T a, T b) {
    const bool first = is_same<T, f16> ? widen(a) <= widen(b) : widen(a) < widen(b);
    return op::where(first | op::isnan(a), a, b);
}

template <class T> BC_INLINE T fmax(T a, T b) { return op::where((widen(a) > widen(b)) | op::isnan(b), a, b); }
template <class T> BC_INLINE T fmin(T a, T b) { return op::where((widen(a) < widen(b)) | op::isnan(b), a, b); }

template <class T> BC_INLINE T clip(T x, T low, T high) {
    const T raised = op::where((widen(x) < widen(low)) | op::isnan(low), low, x);
    return op::where((widen(raised) > widen(high)) | op::isnan(high), high, raised);
}

// Logic and bits

template <class T> BC_INLINE bool logical_and(T a, T b) { return cast<bool>(a) & cast<bool>(b); }
template <class T> BC_INLINE bool logical_or(T a, T b) { return cast<bool>(a) | cast<bool>(b); }
template <class T> BC_INLINE bool logical_xor(T a, T b) { return cast<bool>(a) ^ cast<bool>(b); }
template <class T> BC_INLINE bool logical_not(T x) { return !cast<bool>(x); }
template <class T> BC_INLINE T bitwise_and(T a, T b) { return T(a & b); }
template <class T> BC_INLINE T bitwise_or(T a, T b) { return T(a | b); }
template <class T> BC_INLINE T bitwise_xor(T a, T b) { return T(a ^ b); }

template <class T> BC_INLINE T invert(T x) {
    if constexpr (is_same<T, bool>) return !x;
    else return T(~x);
}

// A negative count is taken as a huge one.
template <class T> BC_INLINE T left_shift(T x, T count) {
    constexpr u32 width = 8 * sizeof(T);
    return detail::ring(count) < width ? T(detail::ring(x) << (count & (width - 1))) : T(0);
}

template <class T> BC_INLINE T right_shift(T x, T count) {
    constexpr u32 width = 8 * sizeof(T);
    return detail::ring(count) < width ? T(x >> (count & (width - 1))) : T(detail::is_negative(x) ? -1 : 0);
}

template <class T> BC_INLINE u8 bitwise_count(T x) {
#if BC_DEVICE
    return u8(sizeof(T) == 8 ? __popcll(detail::magnitude(x)) : __popc(u32(detail::magnitude(x))));
#else
    return u8(__builtin_popcountll(detail::magnitude(x)));
#endif
}

// Arithmetic

template <class T> BC_INLINE T add(T a, T b) {
    if constexpr (is_same<T, bool>) return a | b;
    else return cast<T>(detail::ring(a) + detail::ring(b));
}

template <class T> BC_INLINE T multiply(T a, T b) {
    if constexpr (is_same<T, bool>) return a & b;
    else return cast<T>(detail::ring(a) * detail::ring(b));
}

template <class T> BC_INLINE T subtract(T a, T b) { return cast<T>(detail::ring(a) - detail::ring(b)); }
template <class T> BC_INLINE T divide(T a, T b) { return cast<T>(widen(a) / widen(b)); }

template <class T> BC_INLINE T reciprocal(T x) {
    if constexpr (is_float<T>) return cast<T>(1 / widen(x));
    // NumPy divides in floating point and casts back.
    else return x == 0 ? cast<T>(infinity<f64>()) : detail::magnitude(x) == 1 ? x : T(0);
}

template <class T> BC_INLINE T fmod(T a, T b) {
    if constexpr (is_float<T>) return cast<T>(lib::fmod(widen(a), widen(b)));
    else return T(a % detail::safe_divisor(b));
}

template <class T> BC_INLINE T remainder(T a, T b) {
    if constexpr (is_narrow<T>) {
        return cast<T>(op::remainder(widen(a), widen(b)));
    } else if constexpr (is_float<T>) {
        const T rest = lib::fmod(a, b);
        if (rest == 0) return lib::copysign(T(0), b);
        return (rest < 0) != (b < 0) ? rest + b : rest;
    } else if constexpr (BC_NVIDIA && sizeof(T) <= 2) {
        return T((a - detail::narrow_quotient(a, b) * b) * (b != 0));
    } else {
        const T rest = op::fmod(a, b);
        return (rest != 0) & (detail::is_negative(rest) != detail::is_negative(b)) ? T(rest + b) : rest;
    }
}

template <class T> BC_INLINE T floor_divide(T a, T b) {
    if constexpr (is_narrow<T>) {
        return cast<T>(op::floor_divide(widen(a), widen(b)));
    } else if constexpr (is_float<T>) {
        // Python's rule: floor(a / b) would disagree with the remainder when the quotient rounds up.
        if (b == 0) return a / b;
        const T rest = lib::fmod(a, b);
        T quotient = (a - rest) / b;
        if ((rest != 0) & ((rest < 0) != (b < 0))) quotient -= 1;
        if (quotient == 0) return lib::copysign(T(0), a / b);
        const T whole = lib::floor(quotient);
        return quotient - whole > T(0.5) ? whole + 1 : whole;
    } else if constexpr (BC_NVIDIA && sizeof(T) <= 2) {
        return T(detail::narrow_quotient(a, b));
    } else {
        const T divisor = detail::safe_divisor(b);
        const bool rounded_up = (a % divisor != 0) & (detail::is_negative(a) != detail::is_negative(b));
        // Where b was replaced it is 0 or -1, and multiplying by it gives NumPy's answer.
        return divisor == b ? T(a / divisor - rounded_up) : op::multiply(a, b);
    }
}

template <class T> BC_INLINE T gcd(T a, T b) { return T(detail::euclid(detail::magnitude(a), detail::magnitude(b))); }

template <class T> BC_INLINE T lcm(T a, T b) {
    const auto common = detail::euclid(detail::magnitude(a), detail::magnitude(b));
    return common == 0 ? T(0) : T(detail::magnitude(a) / common * detail::magnitude(b));
}

// A negative integer exponent, which the caller must refuse, acts as a huge one.
template <class T> BC_INLINE T power(T base, T exponent) {
    if constexpr (is_float<T>) {
        return cast<T>(lib::pow(widen(base), widen(exponent)));
    } else {
        auto factor = detail::ring(base);
        decltype(factor) product = 1;
        for (auto rest = detail::ring(exponent); rest != 0; rest >>= 1) {
            if (rest & 1) product *= factor;
            factor *= factor;
        }
        return T(product);
    }
}

template <class T> BC_INLINE T float_power(T base, T exponent) { return op::power(base, exponent); }

// Functions of the math library

#define BC_ROUNDING(name)                                                \
    template <class T> BC_INLINE T name(T x) {                           \
        if constexpr (is_float<T>) return cast<T>(lib::name(widen(x)));  \
        else return x;                                                   \
    }
BC_ROUNDING(rint)
BC_ROUNDING(floor)
BC_ROUNDING(ceil)
BC_ROUNDING(trunc)
#undef BC_ROUNDING

#define BC_FUNCTION(name, c_name) \
    template <class T> BC_INLINE T name(T x) { return cast<T>(lib::c_name(widen(x))); }
BC_FUNCTION(sqrt, sqrt)
BC_FUNCTION(cbrt, cbrt)
BC_FUNCTION(exp, exp)
BC_FUNCTION(exp2, exp2)
BC_FUNCTION(expm1, expm1)
BC_FUNCTION(log, log)
BC_FUNCTION(log2, log2)
BC_FUNCTION(log10, log10)
BC_FUNCTION(log1p, log1p)
BC_FUNCTION(sin, sin)
BC_FUNCTION(cos, cos)
BC_FUNCTION(tan, tan)
BC_FUNCTION(arcsin, asin)
BC_FUNCTION(arccos, acos)
BC_FUNCTION(arctan, atan)
BC_FUNCTION(sinh, sinh)
BC_FUNCTION(cosh, cosh)
BC_FUNCTION(tanh, tanh)
BC_FUNCTION(arcsinh, asinh)
BC_FUNCTION(arccosh, acosh)
BC_FUNCTION(arctanh, atanh)
BC_FUNCTION(erf, erf)
#undef BC_FUNCTION

template <class T> BC_INLINE T arctan2(T y, T x) { return cast<T>(lib::atan2(widen(y), widen(x))); }
template <class T> BC_INLINE T hypot(T x, T y) { return cast<T>(lib::hypot(widen(x), widen(y))); }

template <class T> BC_INLINE T logaddexp(T a, T b) { return cast<T>(detail::log_of_sum<false>(widen(a), widen(b))); }
template <class T> BC_INLINE T logaddexp2(T a, T b) { return cast<T>(detail::log_of_sum<true>(widen(a), widen(b))); }

template <class T> BC_INLINE T deg2rad(T x) {
    using F = decltype(widen(x));
    return cast<T>(widen(x) * (F(lib::pi) / 180));
}

template <class T> BC_INLINE T rad2deg(T x) {
    using F = decltype(widen(x));
    return cast<T>(widen(x) * (180 / F(lib::pi)));
}

#define BC_COMPOSED(name, formula) \
    template <class T> BC_INLINE auto name(T x, T y = {}) { return formula; }
#include "composed.h"
#undef BC_COMPOSED

}  // namespace op
}  // namespace bc
