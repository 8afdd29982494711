// The 8-bit floats of ml_dtypes. They compute as f32, through the members that scalar_types.h calls.
//
// A GPU's own conversions are of no use here: they saturate, where ml_dtypes overflows to infinity or NaN.
#pragma once
#include "scalar_types.h"

namespace bc {

enum class Specials : int {
    ieee,           // the highest exponent holds the infinities and NaNs
    finite,         // "fn": the highest magnitude is NaN
    unsigned_zero,  // "fnuz": what would be -0.0 is NaN
    powers_of_two,  // "fnu": no sign, no fraction and no zero, and the highest code is NaN
};

template <int fraction, int bias, Specials specials> struct f8 {
    u8 bits;

    static constexpr bool is_signed = specials != Specials::powers_of_two;
    static constexpr bool has_infinity = specials == Specials::ieee;
    static constexpr bool has_signed_zero = has_infinity || specials == Specials::finite;
    // The code of the largest finite number. The next is what a larger one becomes.
    static constexpr u32 largest =
        has_infinity ? 0x7f - (1 << fraction) : has_signed_zero ? 0x7e : is_signed ? 0x7f : 0xfe;
    static constexpr u32 nan = largest + 1 + (has_infinity ? (1 << fraction) / 2 : 0);

    template <class F> static BC_INLINE F power_of_two(int exponent) {
        return from_bits<F>(bits_of_one<F> + (bits_of<F>(exponent) << format<F>::fraction));
    }

    BC_INLINE f32 widened() const {
        const u32 magnitude = is_signed ? bits & 0x7f : bits;
        u32 wide = (magnitude << (23 - fraction)) + ((127 - bias) << 23);
        if constexpr (is_signed) {
            const f32 subnormal = f32(i32(magnitude)) * power_of_two<f32>(1 - bias - fraction);
            wide = magnitude < 1 << fraction ? to_bits(subnormal) : wide;
        } else {
            wide = magnitude == 0 ? 0x400000 : wide;
        }
        wide = (magnitude > largest) | (bits == nan) ? 0x7fc00000 : wide;
        wide = has_infinity & (magnitude == largest + 1) ? 0x7f800000 : wide;
        return from_bits<f32>(wide | (bits ^ magnitude) << 24);
    }

    BC_INLINE f8 with_sign(bool negative) const {
        if constexpr (!is_signed) return f8{negative ? u8(nan) : bits};
        else return f8{u8(has_signed_zero | ((bits & 0x7f) != 0) ? (bits & 0x7f) | (negative ? 0x80 : 0) : bits)};
    }

    // The neighbour that is further from zero, or nearer to it.
    BC_INLINE f8 stepped(bool outward) const {
        const u8 next = outward ? bits + 1 : bits - 1;
        if constexpr (specials == Specials::unsigned_zero) return f8{u8(next & 0x7f ? next : outward ? nan : 0)};
        else return f8{next};
    }

    // Rounds once, to the nearest. A tie goes to the even code or, between powers of two, upward.
    template <class F> static BC_INLINE f8 rounded(F x) {
        using U = bits_of<F>;
        constexpr int dropped = format<F>::fraction - fraction;
        constexpr U rebias = bits_of_one<F> - (U(bias) << format<F>::fraction);
        const U magnitude = to_bits(x) & ~sign_mask<F>;
        const F size = from_bits<F>(magnitude), least_normal = power_of_two<F>(1 - bias);
        const U upward = is_signed ? magnitude >> dropped & 1 : 1;
        U code = (magnitude - rebias + (U(1) << (dropped - 1)) - 1 + upward) >> dropped;
        if constexpr (is_signed) {
            // The last place of this number is worth the least subnormal.
            const F anchor = power_of_two<F>(1 - bias + dropped);
            code = size < least_normal ? to_bits(size + anchor) - to_bits(anchor) : code;
            code = size != size ? nan : code > largest ? largest + 1 : code;
            const U sign = to_bits(x) >> (8 * sizeof(F) - 8) & 0x80;
            return f8{u8(has_signed_zero | (code != 0) ? code | sign : code)};
        } else {
            code = size < least_normal ? (size < F(0.75) * least_normal ? 0 : 1) : code;
            return f8{u8((x > 0) & (code <= largest) ? code : nan)};
        }
    }

    template <class From> static BC_INLINE f8 from(From x) {
        if constexpr (is_float<From>) return rounded(x);
        // Other formats overflow long before f32 rounds an integer.
        else if constexpr (is_signed || sizeof(From) < 4) return rounded(cast<f32>(x));
        // Digits that f64 has no room for could carry the number up to a tie.
        else if constexpr (sizeof(From) == 8) return rounded(f64(x >> 53 ? x & ~From(0x7ff) : x));
        else return rounded(f64(x));
    }

    // ml_dtypes gives 0 for whatever an integer type cannot hold.
    template <class To> BC_INLINE To to() const {
        const f32 x = widened();
        if constexpr (is_float<To> || is_same<To, bool>) {
            return cast<To>(x);
        } else {
            const f32 limit = power_of_two<f32>(8 * sizeof(To) - is_signed_integer<To>);
            return To((x < limit) & (x >= (is_signed_integer<To> ? -limit : 0)) ? x : 0);
        }
    }
};

template <int fraction, int bias, Specials specials> struct format<f8<fraction, bias, specials>> { using bits = u8; };

using float8_e3m4 = f8<4, 3, Specials::ieee>;
using float8_e4m3 = f8<3, 7, Specials::ieee>;
using float8_e4m3b11fnuz = f8<3, 11, Specials::unsigned_zero>;
using float8_e4m3fn = f8<3, 7, Specials::finite>;
using float8_e4m3fnuz = f8<3, 8, Specials::unsigned_zero>;
using float8_e5m2 = f8<2, 15, Specials::ieee>;
using float8_e5m2fnuz = f8<2, 16, Specials::unsigned_zero>;
using float8_e8m0fnu = f8<0, 127, Specials::powers_of_two>;

}  // namespace bc
