// The checksums that nvCOMP lacks: Adler-32 for zlib, XXH32 for LZ4 and XXH64 for Zstandard.
#pragma once
#include "compress/items.cuh"

namespace compress {

// A warp. Given: address, length. Found: the sum of the bytes, and that of each times its distance from the end.
BC_INLINE void adler_sums(Items items) {
    const u8* bytes = items.address(0);
    const int length = int(items.in(1));
    u64 plain = 0, weighted = 0;
#pragma unroll 8
    for (int i = threadIdx.x; i < length; i += 32) {
        plain += bytes[i];
        weighted += u64(bytes[i]) * u32(length - i);
    }
    for (int step = 16; step; step /= 2) {
        plain += __shfl_down_sync(~0u, plain, step);
        weighted += __shfl_down_sync(~0u, weighted, step);
    }
    if (threadIdx.x == 0) items.out(0) = plain, items.out(1) = weighted;
}

template <class W> BC_INLINE W rotated(W value, int bits) { return value << bits | value >> (8 * sizeof(W) - bits); }

struct Xxh32 {
    using Word = u32;
    static constexpr u32 p1 = 2654435761u, p2 = 2246822519u, p3 = 3266489917u, p4 = 668265263u, p5 = 374761393u;
    static constexpr int turn = 13;

    static BC_INLINE u32 load(const u8* bytes, i64 index) { return unaligned_word(bytes, index); }
    static BC_INLINE u32 merge(u32 hash, u32) { return hash; }

    static BC_INLINE u32 finish(u32 hash, const u8* rest, int count) {
        for (; count >= 4; count -= 4, rest += 4) hash = rotated(hash + u32(little(rest, 4)) * p3, 17) * p4;
        for (; count; --count, ++rest) hash = rotated(hash + *rest * p5, 11) * p1;
        hash = (hash ^ hash >> 15) * p2;
        hash = (hash ^ hash >> 13) * p3;
        return hash ^ hash >> 16;
    }
};

struct Xxh64 {
    using Word = u64;
    static constexpr u64 p1 = 0x9e3779b185ebca87, p2 = 0xc2b2ae3d27d4eb4f, p3 = 0x165667b19e3779f9;
    static constexpr u64 p4 = 0x85ebca77c2b2ae63, p5 = 0x27d4eb2f165667c5;
    static constexpr int turn = 31;

    static BC_INLINE u64 load(const u8* bytes, i64 index) {
        return unaligned_word(bytes, 2 * index) | u64(unaligned_word(bytes, 2 * index + 1)) << 32;
    }
    static BC_INLINE u64 mixed(u64 word) { return rotated(word * p2, turn) * p1; }
    static BC_INLINE u64 merge(u64 hash, u64 lane) { return (hash ^ mixed(lane)) * p1 + p4; }

    static BC_INLINE u64 finish(u64 hash, const u8* rest, int count) {
        for (; count >= 8; count -= 8, rest += 8) hash = rotated(hash ^ mixed(little(rest, 8)), 27) * p1 + p4;
        for (; count >= 4; count -= 4, rest += 4) hash = rotated(hash ^ little(rest, 4) * p1, 23) * p2 + p3;
        for (; count; --count, ++rest) hash = rotated(hash ^ *rest * p5, 11) * p1;
        hash = (hash ^ hash >> 33) * p2;
        hash = (hash ^ hash >> 29) * p3;
        return hash ^ hash >> 32;
    }
};

// A warp. Given: address, length. Found: the hash's low 32 bits.
//
// The hash has only four independent chains. All lanes load, a tile ahead, so that the four never wait for memory.
template <class H> BC_INLINE void xxhash(Items items) {
    using W = typename H::Word;
    constexpr int each = 16, tile = 32 * each;
    __shared__ W staged[tile];
    const u8* bytes = items.address(0);
    const i64 length = items.in(1), words = length / (4 * i64(sizeof(W))) * 4;
    const int lane = threadIdx.x;
    W chain = lane == 0 ? W(H::p1 + H::p2) : lane == 1 ? W(H::p2) : lane == 2 ? W(0) : W(0 - H::p1);
    for (i64 first = -tile; first < words; first += tile) {
        W ahead[each];
#pragma unroll
        for (int i = 0; i < each; ++i) {
            const i64 index = first + tile + 32 * i + lane;
            ahead[i] = index < words ? H::load(bytes, index) : 0;
        }
        if (lane < 4 && first >= 0) {
            const int steps = int(min(i64(tile), words - first)) / 4;
#pragma unroll 16
            for (int i = 0; i < steps; ++i) chain = rotated(W(chain + staged[4 * i + lane]), H::turn) * H::p1;
        }
        __syncwarp();
#pragma unroll
        for (int i = 0; i < each; ++i) staged[32 * i + lane] = ahead[i] * H::p2;
        __syncwarp();
    }
    W chains[4];
    for (int i = 0; i < 4; ++i) chains[i] = __shfl_sync(~0u, chain, i);
    if (lane) return;
    W hash = H::p5;
    if (words) {
        hash = rotated(chains[0], 1) + rotated(chains[1], 7) + rotated(chains[2], 12) + rotated(chains[3], 18);
        for (int i = 0; i < 4; ++i) hash = H::merge(hash, chains[i]);
    }
    const i64 done = words * i64(sizeof(W));
    items.out(0) = u32(H::finish(hash + W(length), bytes + done, int(length - done)));
}

}  // namespace compress
