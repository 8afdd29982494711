// What the kernels of bc.compress share. Each block of a launch takes one item: a row of a table of numbers.
#pragma once
#include "scalar_types.h"

// For the loops that build tables. Unrolled, they would be most of the time that a first call takes to compile.
#define BC_ROLLED _Pragma("unroll 1")

namespace compress {

using namespace bc;

// Both tables are stored a column at a time.
struct Items {
    const i64* given;
    i64* found;
    i64 count;

    BC_INLINE i64 in(int column) const { return given[column * count + blockIdx.x]; }
    template <class T = const u8> BC_INLINE T* address(int column) const { return reinterpret_cast<T*>(in(column)); }
    BC_INLINE i64& out(int column) const { return found[column * count + blockIdx.x]; }
};

// As Verdict in baracuda/compress/_streams.py.
enum Verdict { sound, truncated, corrupt, needs_dictionary, bad_checksum, dependent, for_host };

constexpr i64 most_piece_bytes = 0x7fffffff;  // that nvCOMP's decoders make of one piece

BC_INLINE u64 little(const u8* bytes, int count) {
    u64 value = 0;
    for (int i = 0; i < count; ++i) value |= u64(bytes[i]) << 8 * i;
    return value;
}

BC_INLINE int misalignment(const u8* address) { return int(reinterpret_cast<u64>(address) & 3); }

// An aligned word can always be loaded if one of its bytes can.
BC_INLINE const u32* word_holding(const u8* address) {
    return reinterpret_cast<const u32*>(address - misalignment(address));
}

// The four bytes from `address + 4 * index`, all of which must exist.
BC_INLINE u32 unaligned_word(const u8* address, i64 index) {
    const u32* word = word_holding(address) + index;
    const int shift = 8 * misalignment(address);
    return shift ? __funnelshift_r(word[0], word[1], shift) : word[0];
}

BC_INLINE int top_bit(u32 value) { return 31 - __clz(value); }

}  // namespace compress
