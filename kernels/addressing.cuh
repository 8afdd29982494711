// Wide loads and stores, division by a launch constant, and atomic updates, for generated CUDA kernels.
#pragma once
#include "scalar_types.h"

#if BC_DEVICE
#define BC_COPY_BYTES memcpy
#else
#define BC_COPY_BYTES __builtin_memcpy
#endif

namespace bc {

// Neighbouring elements that move in one instruction.
template <class T, int width> struct alignas(sizeof(T) * width) Pack {
    T elements[width];
    BC_INLINE T& operator[](int i) { return elements[i]; }
    BC_INLINE const T& operator[](int i) const { return elements[i]; }
};

namespace detail {

// A pack is moved as whole words, or the compiler may split the move to suit the elements.
template <int bytes> struct alignas(bytes) Words { u32 words[bytes / 4]; };
template <> struct Words<2> { u16 word; };

}  // namespace detail

template <class T, int width> BC_INLINE Pack<T, width> load_pack(const T* address) {
    const auto words = *reinterpret_cast<const detail::Words<sizeof(T) * width>*>(address);
    Pack<T, width> pack;
    BC_COPY_BYTES(&pack, &words, sizeof pack);
    return pack;
}

// `count` elements from any address, in a pack that may be wider. It loads the aligned units that hold them and no
// others, so it never touches a page or a pooled block that they are not in.
template <class T, int width, int count, int unit> BC_INLINE Pack<T, width> load_unaligned(const T* address) {
    constexpr int bytes = count * sizeof(T), units = (bytes - sizeof(T) + unit - 1) / unit + 1, used = units * unit / 4;
    const int skipped = int(reinterpret_cast<u64>(address)) & (unit - 1);
    const char* first = reinterpret_cast<const char*>(address) - skipped;
    u32 words[used + 2] = {};
#pragma unroll
    for (int i = 0; i < units; ++i) {
        const int offset = i < units - 1 ? i * unit : (skipped + bytes - 1) & -unit;
        const auto loaded = *reinterpret_cast<const detail::Words<unit>*>(first + offset);
        BC_COPY_BYTES(words + i * unit / 4, &loaded, unit);
    }
    // Registers cannot be indexed at run time, so the words move down in steps.
#pragma unroll
    for (int step = unit / 8; step > 0; step /= 2) {
#pragma unroll
        for (int i = 0; i < used; ++i) words[i] = skipped & 4 * step ? words[i + step] : words[i];
    }
    if constexpr (sizeof(T) < 4) {
#pragma unroll
        for (int i = 0; i < used; ++i) words[i] = __funnelshift_r(words[i], words[i + 1], 8 * skipped);
    }
    Pack<T, width> pack = {};
    BC_COPY_BYTES(&pack, words, bytes);
    return pack;
}

template <class T, int width> BC_INLINE void store_pack(T* address, Pack<T, width> pack) {
    detail::Words<sizeof(T) * width> words;
    BC_COPY_BYTES(&words, &pack, sizeof pack);
    *reinterpret_cast<decltype(words)*>(address) = words;
}

// first + lane, where first is a multiple of the width. Spelled so, the compiler sees which bits the lanes share.
template <int width, class I> BC_INLINE i64 position_in_run(I first, int lane) {
    return i64(u64(first) / width * width | lane);
}

// The quotient of a non-negative x. For a divisor d of a type with n bits, shift is ceil(log2(d)), and multiplier is
// floor(2^n * (2^shift - d) / d) + 1 (Granlund and Montgomery). A GPU has no instruction that divides integers.
template <class I> BC_INLINE I divide(I x, I multiplier, I shift) {
    if constexpr (sizeof(I) == 4) return (__umulhi(x, multiplier) + u32(x)) >> shift;
    else return (__umul64hi(x, multiplier) + u64(x)) >> shift;
}

// Dividing takes some twenty instructions. The reciprocal of a power of two is exact, so the product has the same bits.
template <class F> BC_INLINE F divide_by_scalar(F x, F divisor) {
    const bits_of<F> bits = to_bits(divisor), reciprocal = 2 * bits_of_one<F> - bits;
    const bool exact = (bits & exponent_mask<F>) == bits && bits != 0 && bits < 2 * bits_of_one<F>;
    return exact ? x * from_bits<F>(reciprocal) : x / divisor;
}

template <class T, T (*function)(T)> BC_ROUTINE T not_inline(T x) { return function(x); }
template <class T, T (*function)(T, T)> BC_ROUTINE T not_inline(T x, T y) { return function(x, y); }

template <class T> BC_INLINE void atomic_sum(T* address, T value) {
    if constexpr (is_same<T, i64>) atomicAdd(reinterpret_cast<u64*>(address), u64(value));
    else atomicAdd(address, value);
}

template <class T> BC_INLINE void atomic_maximum(T* address, T value) { atomicMax(address, value); }

}  // namespace bc
