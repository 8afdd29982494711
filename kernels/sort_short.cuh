// Sorts rows that fit in a block, in one launch. A block takes as many whole rows as it is told to.
#pragma once

#include "sort_ranking.cuh"

namespace sorting {

struct ShortRows {
    void* out;
    const void* source;
    u64 rows, length, rows_per_block;

    __device__ u64 block_start() const { return blockIdx.x * rows_per_block * length; }
    __device__ u32 block_size() const { return min(rows_per_block, rows - blockIdx.x * rows_per_block) * length; }
};

// For the shortest rows: an element's place is the number of its neighbours that come before it.
template <class Order, bool indices, int threads, int items>
__device__ __forceinline__ void sort_by_comparing(const ShortRows& job) {
    using Bits = typename Order::Bits;
    __shared__ typename Order::Ordinal ordinals[threads * items];
    const u64 start = job.block_start();
    const u32 size = job.block_size(), length = job.length;
    const Bits* source = static_cast<const Bits*>(job.source) + start;

    Bits keys[items];
#pragma unroll
    for (int item = 0; item < items; ++item) {
        const u32 position = threadIdx.x + item * threads;
        keys[item] = position < size ? source[position] : Order::last();
    }
#pragma unroll
    for (int item = 0; item < items; ++item) ordinals[threadIdx.x + item * threads] = Order::ordinal(keys[item]);
    __syncthreads();

#pragma unroll
    for (int item = 0; item < items; ++item) {
        const u32 position = threadIdx.x + item * threads;
        if (position >= size) break;
        const u32 column = position % length, row_start = position - column;
        const auto own = ordinals[position];
        u32 destination = row_start;
        for (u32 other = 0; other < length; ++other) {
            const auto theirs = ordinals[row_start + other];
            destination += (theirs < own) | ((other < column) & !(own < theirs));
        }
        if constexpr (indices) {
            static_cast<u64*>(job.out)[start + destination] = column;
        } else {
            static_cast<Bits*>(job.out)[start + destination] = keys[item];
        }
    }
}

// Stores a tile's digits. Returns the bits at which one of this thread's differs from the tile's first.
template <class Order, int threads, int items>
__device__ __forceinline__ u32 store_digits(u8* digits, const typename Order::Bits* source, u32 size, u32 place) {
    using Bits = typename Order::Bits;
    constexpr int batch = sizeof(Bits) <= 8 ? items : items / 2;  // loads under way together
    const Bits first = source[0];
    u32 differences = 0;
#pragma unroll 1
    for (u32 position = threadIdx.x; position < size; position += batch * threads) {
        const int available = size - position;
        Bits keys[batch];
#pragma unroll
        for (int item = 0; item < batch; ++item) {
            keys[item] = item * threads < available ? (source + position)[item * threads] : first;
        }
#pragma unroll
        for (int item = 0; item < batch; ++item) {
            const u32 digit = digit_of(Order::ordinal(keys[item]), place);
            if (item * threads < available) digits[position + item * threads] = digit;
            differences |= digit ^ digit_of(Order::ordinal(first), place);
        }
    }
    return differences;
}

// A radix sort of all of a block's rows together, at most `radix` of them, whose highest digit is the row's number.
// It moves positions, and reads keys again from the cache, so wide keys take no more shared memory than narrow ones.
template <class Order, bool indices, int threads, int items>
__device__ __forceinline__ void sort_in_block(const ShortRows& job) {
    using Bits = typename Order::Bits;
    using Ranks = Ranking<threads, items>;
    __shared__ Ranks ranking;
    __shared__ u16 origins[Ranks::tile_size];  // where each element of the sorted tile is in the source
    __shared__ u8 digits[Ranks::tile_size];    // in the source's order
    const u64 start = job.block_start();
    const u32 size = job.block_size(), length = job.length;
    const Bits* source = static_cast<const Bits*>(job.source) + start;
    const bool warp_has_work = Ranks::warp_has_work(size);

    // Positions past the end have the highest digit in every pass, so they stay where they are.
    for (u32 position = threadIdx.x; position < Ranks::tile_size; position += threads) {
        origins[position] = position;
        digits[position] = radix - 1;
    }

    const u32 places = sizeof(Bits) + (size > length);
#pragma unroll 1
    for (u32 place = 0; place < places; ++place) {
        u32 differences = 0;
        if (place < sizeof(Bits)) {
            differences = store_digits<Order, threads, items>(digits, source, size, place);
        } else {
            for (u32 position = threadIdx.x; position < size; position += threads) digits[position] = position / length;
            differences = 1;
        }
        if (!uniform(__syncthreads_or(differences))) continue;

        u32 moving[items] = {}, claims[items] = {};
        ranking.reset();
        if (warp_has_work) {
#pragma unroll
            for (int item = 0; item < items; ++item) moving[item] = origins[Ranks::position(item)];
#pragma unroll
            for (int item = 0; item < items; ++item) claims[item] = digits[moving[item]];
#pragma unroll
            for (int item = 0; item < items; ++item) claims[item] = ranking.claim(claims[item]);
        }
        __syncthreads();
        ranking.settle(ranking.total());
        if (warp_has_work) {
#pragma unroll
            for (int item = 0; item < items; ++item) origins[ranking.destination(claims[item])] = moving[item];
        }
    }
    __syncthreads();

    if constexpr (indices) {
        u64* out = static_cast<u64*>(job.out) + start;
        for (u32 position = threadIdx.x; position < size; position += threads) {
            out[position] = origins[position] % length;
        }
    } else {
        Bits* out = static_cast<Bits*>(job.out) + start;
        constexpr u32 batch = 4;
        for (u32 first = threadIdx.x; first < size; first += batch * threads) {
            Bits keys[batch];
#pragma unroll
            for (u32 item = 0; item < batch; ++item) {
                keys[item] = source[origins[min(first + item * threads, size - 1)]];
            }
#pragma unroll
            for (u32 item = 0; item < batch; ++item) {
                if (first + item * threads < size) out[first + item * threads] = keys[item];
            }
        }
    }
}

}  // namespace sorting
