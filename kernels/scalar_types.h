// The element types, what is known about each at compile time, and the casts between them.
#pragma once

// BC_DEVICE is 0 when CUDA source runs on the CPU under the emulator. BC_NVIDIA is 0 on an AMD GPU too.
// A routine is not inlined, since a kernel that is unrolled over many elements would take seconds to compile.
#if defined(__CUDA_ARCH__) || defined(__CUDACC_RTC__)
#define BC_NVIDIA 1
#else
#define BC_NVIDIA 0
#endif
#if BC_NVIDIA || defined(BC_HIP)
#define BC_DEVICE 1
#define BC_INLINE __device__ __forceinline__
#define BC_ROUTINE static __device__ __noinline__
#else
#define BC_DEVICE 0
#define BC_INLINE inline __attribute__((always_inline))
#define BC_ROUTINE static
#endif

namespace bc {

using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using f32 = float;
using f64 = double;

struct f16 { u16 bits; };
struct bf16 { u16 bits; };

// Only the kernels that use these include float8.h, which defines them.
enum class Specials : int;
template <int fraction, int bias, Specials> struct f8;

// A GPU loads an aligned pair in one instruction. NumPy's memory promises only the alignment of a component.
template <class R> struct alignas(BC_DEVICE ? 2 * sizeof(R) : sizeof(R)) complex { R re, im; };
using c64 = complex<f32>;
using c128 = complex<f64>;

template <class A, class B> constexpr bool is_same = false;
template <class A> constexpr bool is_same<A, A> = true;
template <class T> constexpr bool is_complex = is_same<T, c64> || is_same<T, c128>;
template <class T> constexpr bool is_half = is_same<T, f16> || is_same<T, bf16>;
template <class T> constexpr bool is_float8 = false;
template <int fraction, int bias, Specials specials> constexpr bool is_float8<f8<fraction, bias, specials>> = true;
template <class T> constexpr bool is_narrow = is_half<T> || is_float8<T>;
template <class T> constexpr bool is_float = is_narrow<T> || is_same<T, f32> || is_same<T, f64>;
template <class T> constexpr bool is_signed_integer =
    is_same<T, i8> || is_same<T, i16> || is_same<T, i32> || is_same<T, i64>;

// The encoding of a floating-point type.
template <class T> struct format;
template <> struct format<f16> { using bits = u16; static constexpr int fraction = 10; };
template <> struct format<bf16> { using bits = u16; static constexpr int fraction = 7; };
template <> struct format<f32> { using bits = u32; static constexpr int fraction = 23; };
template <> struct format<f64> { using bits = u64; static constexpr int fraction = 52; };
template <class T> using bits_of = typename format<T>::bits;
template <class T> constexpr bits_of<T> sign_mask = bits_of<T>(1) << (8 * sizeof(T) - 1);
template <class T> constexpr bits_of<T> exponent_mask = sign_mask<T> - (bits_of<T>(1) << format<T>::fraction);
template <class T> constexpr bits_of<T> bits_of_one = exponent_mask<T> >> 1 & exponent_mask<T>;

#if !BC_DEVICE
template <class To, class From> BC_INLINE To same_bits(From x) {
#if defined(__clang__) || __GNUC__ >= 11
    return __builtin_bit_cast(To, x);
#else
    To copy;
    __builtin_memcpy(&copy, &x, sizeof copy);
    return copy;
#endif
}
#endif

template <class T> BC_INLINE bits_of<T> to_bits(T x) {
    if constexpr (is_narrow<T>) return x.bits;
#if BC_DEVICE
    else if constexpr (is_same<T, f32>) return __float_as_uint(x);
    else return u64(__double_as_longlong(x));
#else
    else return same_bits<bits_of<T>>(x);
#endif
}

template <class T> BC_INLINE T from_bits(bits_of<T> bits) {
    if constexpr (is_narrow<T>) return T{bits};
#if BC_DEVICE
    else if constexpr (is_same<T, f32>) return __uint_as_float(bits);
    else return __longlong_as_double(i64(bits));
#else
    else return same_bits<T>(bits);
#endif
}

template <class T> BC_INLINE T infinity() { return from_bits<T>(exponent_mask<T>); }
template <class T> BC_INLINE T quiet_nan() { return from_bits<T>(exponent_mask<T> | exponent_mask<T> >> 1); }

// The value in the type that computes with it: f32 for the narrow floats, and otherwise its own.
template <class T> BC_INLINE auto widen(T x) {
    if constexpr (is_float8<T>) {
        return x.widened();
    } else if constexpr (is_same<T, bf16>) {
        return from_bits<f32>(u32(x.bits) << 16);
    } else if constexpr (is_same<T, f16>) {
#if BC_NVIDIA
        f32 wide;
        asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
        return wide;
#else
        // GCC does not vectorize conversions of _Float16 before AVX512-FP16, but it does vectorize this.
        // With _Float16, AMD's compiler would also narrow a quotient or a root to its approximate 16-bit instructions.
        const i32 magnitude = x.bits & 0x7fff;
        const u32 rebiased = (magnitude << 13) + ((magnitude >= 0x7c00 ? 255 - 31 : 127 - 15) << 23);
        const u32 subnormal = to_bits(f32(magnitude) * 0x1p-24f);
        return from_bits<f32>((magnitude < 0x400 ? subnormal : rebiased) | u32(x.bits & 0x8000) << 16);
#endif
    } else {
        return x;
    }
}

namespace detail {

template <class F> BC_INLINE f16 round_to_f16(F x) {
#if BC_NVIDIA
    u16 bits;
    if constexpr (is_same<F, f64>) asm("cvt.rn.f16.f64 %0, %1;" : "=h"(bits) : "d"(x));
    else asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
    return f16{bits};
#else
    using U = bits_of<F>;
    constexpr int dropped = format<F>::fraction - 10;
    constexpr U rebias = bits_of_one<F> - (U(15) << format<F>::fraction);
    // The last place of this number is worth 2^-24, so adding it rounds to a subnormal f16.
    constexpr F anchor = F(U(1) << format<F>::fraction) * F(0x1p-24);
    const U magnitude = to_bits(x) & ~sign_mask<F>;
    const F size = from_bits<F>(magnitude);
    const U just_under_half = (U(1) << (dropped - 1)) - 1;
    const U normal = (magnitude - rebias + just_under_half + (magnitude >> dropped & 1)) >> dropped;
    const U subnormal = to_bits(size + anchor) - to_bits(anchor);
    U bits = size < F(0x1p-14) ? subnormal : normal;
    bits = size >= F(65520) ? 0x7c00 : bits;
    bits = size != size ? 0x7e00 : bits;
    return f16{u16(bits | (to_bits(x) >> (8 * sizeof(F) - 16) & 0x8000))};
#endif
}

template <class F> BC_INLINE bf16 round_to_bf16(F x) {
#if BC_NVIDIA && __CUDA_ARCH__ >= 800
    u16 bits;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(x));
    return bf16{bits};
#else
    const u32 bits = to_bits(x);
    const u32 rounded = bits + 0x7fff + (bits >> 16 & 1);
    return bf16{u16((x != x ? bits | 0x400000 : rounded) >> 16)};
#endif
}

// Truncates as x86-64 does: what does not fit, and NaN, becomes the lowest i32 or i64, which then wraps
// into To. The operand is replaced first, because C++ leaves the conversion of such a value undefined.
template <class To, class F> BC_INLINE To float_to_integer(F x) {
    const F size = from_bits<F>(to_bits(x) & ~sign_mask<F>);
    if constexpr (is_same<To, u64>) {
        const bool upper_half = x >= F(0x1p63);
        return u64(float_to_integer<i64>(upper_half ? x - F(0x1p63) : x)) ^ u64(upper_half) << 63;
    } else if constexpr (is_same<To, i64> || is_same<To, u32>) {
        return To(i64(size < F(0x1p63) ? x : F(-0x1p63)));
    } else {
        return To(i32(size < F(0x1p31) ? x : F(-0x1p31)));
    }
}

}  // namespace detail

// NumPy's astype.
template <class To, class From> BC_INLINE To cast(From x) {
    if constexpr (is_same<To, From>) {
        return x;
    } else if constexpr (is_complex<To>) {
        using R = decltype(To::re);
        if constexpr (is_complex<From>) return To{R(x.re), R(x.im)};
        else return To{cast<R>(x), R(0)};
    } else if constexpr (is_complex<From>) {
        if constexpr (is_same<To, bool>) return (x.re != 0) | (x.im != 0);
        else return cast<To>(x.re);
    } else if constexpr (is_half<From>) {
        return cast<To>(widen(x));
    } else if constexpr (is_float8<From>) {
        return x.template to<To>();
    } else if constexpr (is_float8<To>) {
        return To::from(x);
    } else if constexpr (is_same<To, bool>) {
        return x != 0;
    } else if constexpr (is_same<From, bool> && is_float<To>) {
        // GCC vectorizes a choice between two constants, but not a conversion from bool.
        return from_bits<To>(x ? bits_of_one<To> : bits_of<To>(0));
    } else if constexpr (is_same<To, f16>) {
        // Every integer within the range of f16 is exact in f32.
        if constexpr (is_same<From, f64>) return detail::round_to_f16(x);
        else return detail::round_to_f16(f32(x));
    } else if constexpr (is_same<To, bf16>) {
        // ml_dtypes also rounds to f32 first.
        return detail::round_to_bf16(f32(x));
    } else if constexpr (is_float<From> && !is_float<To>) {
        return detail::float_to_integer<To>(x);
    } else {
        return To(x);
    }
}

}  // namespace bc
