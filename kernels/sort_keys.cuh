// NumPy's order for each kind of dtype, as a map from an element's bits to an unsigned number.
//
// Elements that compare equal map to the same number, so the map cannot be undone: kernels move the original bits.
// An order has the types Bits and Ordinal, `ordinal(bits)`, and `last()`, which are bits that nothing sorts after.
#pragma once

namespace sorting {

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;

template <class Word>
constexpr Word all_ones = Word(~Word(0));

template <class Word>
constexpr Word sign_bit = Word(Word(1) << (8 * sizeof(Word) - 1));

template <class Word>
struct Pair {
    Word first, second;
};

template <class Word>
__device__ __forceinline__ bool operator<(Pair<Word> a, Pair<Word> b) {
    return a.first == b.first ? a.second < b.second : a.first < b.first;
}

template <class Word>
struct Unsigned {
    using Bits = Word;
    using Ordinal = Word;
    __device__ static Bits last() { return all_ones<Word>; }
    __device__ static Ordinal ordinal(Bits bits) { return bits; }
};

template <class Word>
struct Signed {
    using Bits = Word;
    using Ordinal = Word;
    __device__ static Bits last() { return all_ones<Word> >> 1; }
    __device__ static Ordinal ordinal(Bits bits) { return bits ^ sign_bit<Word>; }
};

template <class Word, Word infinity>
struct Float {
    using Bits = Word;
    using Ordinal = Word;
    __device__ static Bits last() { return all_ones<Word>; }
    __device__ static bool is_nan(Bits bits) { return Word(bits | sign_bit<Word>) > Word(infinity | sign_bit<Word>); }

    // Negation, and not the usual complement, makes the two zeros meet, and keeps trailing zero digits constant.
    __device__ static Ordinal ordinal(Bits bits) {
        const Word number = bits >= sign_bit<Word> ? Word(Word(0) - bits) : Word(bits | sign_bit<Word>);
        return is_nan(bits) ? all_ones<Word> : number;
    }
};

// The 8-bit floats whose one NaN is where -0.0 would be.
struct UnsignedZeroFloat {
    using Bits = u8;
    using Ordinal = u8;
    __device__ static Bits last() { return 0x80; }
    __device__ static Ordinal ordinal(Bits bits) {
        return Ordinal(bits < 0x80 ? bits + 0x7f : bits == 0x80 ? 0xff : 0xff - bits);
    }
};

// Numbers come first; then those with only an imaginary NaN, by real part; then those with a real NaN, by
// imaginary part. The two highest ordinals, which no number has, mark the last two groups.
template <class Word, Word infinity>
struct Complex {
    using Part = Float<Word, infinity>;
    using Bits = Pair<Word>;
    using Ordinal = Pair<Word>;
    __device__ static Bits last() { return {Part::last(), Part::last()}; }
    __device__ static Ordinal ordinal(Bits bits) {
        const Word real = Part::ordinal(bits.first), imaginary = Part::ordinal(bits.second);
        const bool only_imaginary_nan = Part::is_nan(bits.second) && !Part::is_nan(bits.first);
        return {only_imaginary_nan ? all_ones<Word> - 1 : real, only_imaginary_nan ? real : imaginary};
    }
};

constexpr int radix = 256;

// Digits are bytes, and place 0 is the least significant.
template <class Word>
__device__ __forceinline__ u32 digit_of(Word ordinal, u32 place) {
    if constexpr (sizeof(Word) == 8) {
        return __byte_perm(u32(ordinal), u32(ordinal >> 32), place) & (radix - 1);
    } else {
        return __byte_perm(ordinal, 0, 0x4440 | place);
    }
}

template <class Word>
__device__ __forceinline__ u32 digit_of(Pair<Word> ordinal, u32 place) {
    return digit_of(place < sizeof(Word) ? ordinal.second : ordinal.first, place % u32(sizeof(Word)));
}

}  // namespace sorting
