// Operations that take a floating-point number apart, or step through its encoding.
#pragma once
#include "prelude.h"

namespace bc {
namespace detail {

template <class F> struct split { F mantissa; i32 exponent; };

template <class F> BC_INLINE split<F> split_exponent(F x) {
    if ((x == 0) | !op::isfinite(x)) return {x, 0};
    const bool subnormal = (to_bits(x) & exponent_mask<F>) == 0;
    const bits_of<F> bits = to_bits(subnormal ? x * F(0x1p64) : x);
    const bits_of<F> half = to_bits(F(0.5));
    const i32 exponent = i32((bits & exponent_mask<F>) >> format<F>::fraction) - i32(half >> format<F>::fraction);
    return {from_bits<F>((bits & ~exponent_mask<F>) | half), subnormal ? exponent - 64 : exponent};
}

}  // namespace detail

namespace op {

template <class T> BC_INLINE T nextafter(T x, T target) {
    if (op::isnan(x) | op::isnan(target)) return cast<T>(quiet_nan<f32>());
    if (op::equal(x, target)) return target;
    if (widen(x) == 0) return op::copysign(from_bits<T>(1), target);
    const bool outward = op::less(x, target) != op::signbit(x);
    if constexpr (is_float8<T>) return x.stepped(outward);
    else return from_bits<T>(bits_of<T>(outward ? to_bits(x) + 1 : to_bits(x) - 1));
}

// NumPy steps away from zero (upward from -0.0), but always upward in float16. ml_dtypes follows the sign bit.
template <class T> BC_INLINE T spacing(T x) {
    if (!op::isfinite(x)) return cast<T>(quiet_nan<f32>());
    if constexpr (is_float8<T>) {
        return op::subtract(x.stepped(true), x);
    } else {
        const bool downward = is_same<T, bf16> ? op::signbit(x) : !is_same<T, f16> && widen(x) < 0;
        return op::subtract(op::nextafter(x, op::where(downward, op::negative(infinity<T>()), infinity<T>())), x);
    }
}

template <class T, class Integer> BC_INLINE T ldexp(T x, Integer exponent) {
    // Past this, every finite f64 has overflowed or vanished.
    constexpr Integer limit = 2200;
    return cast<T>(lib::ldexp(widen(x), i32(op::clip(exponent, -limit, limit))));
}

template <class T> BC_INLINE T modf_whole(T x) { return op::trunc(x); }

template <class T> BC_INLINE T modf_fraction(T x) {
    return op::copysign(op::where(op::isinf(x), T{}, cast<T>(widen(x) - lib::trunc(widen(x)))), x);
}

template <class T> BC_INLINE T frexp_mantissa(T x) { return cast<T>(detail::split_exponent(widen(x)).mantissa); }
template <class T> BC_INLINE i32 frexp_exponent(T x) { return detail::split_exponent(widen(x)).exponent; }

}  // namespace op
}  // namespace bc
