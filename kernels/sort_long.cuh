// Sorts rows of any length, by the "onesweep" radix sort of Adinets and Merrill: count every digit of every place
// in one reading, turn the counts into starts, then move the elements once for each place.
//
// Count is u32 or u64. It holds any position in a row, with two bits to spare.
#pragma once

#include "sort_ranking.cuh"

namespace sorting {

struct Progress {
    u32 varying_places;  // a bit for each place at which the elements of some row differ
    u32 tickets[16];     // for each place, how many tiles have been taken
};

struct LongRows {
    void* out;
    const void* source;
    Progress* progress;  // this and the next two start as zeros
    void* starts;        // Count[rows][places][radix]
    void* statuses;      // Count[tiles of a row][rows][radix]
    void* even_keys;     // written when an even number of passes remain; this is `out` unless indices are wanted
    void* odd_keys;
    void* odd_indices;  // the even ones are kept in `out`
    u64 rows, length;
    u64 slices;  // how many blocks count each row
    u64 place;
};

template <class Order, class Count, int threads, int items>
__device__ __forceinline__ void count_digits(const LongRows& job) {
    using Bits = typename Order::Bits;
    constexpr u32 places = sizeof(Bits), tile_size = threads * items;
    __shared__ u32 counts[places * radix];
    for (u32 bin = threadIdx.x; bin < places * radix; bin += threads) counts[bin] = 0;
    __syncthreads();

    const auto count = [&](Bits key) {
        const auto ordinal = Order::ordinal(key);
#pragma unroll
        for (u32 place = 0; place < places; ++place) atomicAdd(&counts[place * radix + digit_of(ordinal, place)], 1u);
    };
    const u64 row = blockIdx.x / u32(job.slices), slice = blockIdx.x % u32(job.slices);
    const Bits* source = static_cast<const Bits*>(job.source) + row * job.length;
    u64 start = slice * tile_size;
    for (; start + tile_size <= job.length; start += job.slices * tile_size) {
        Bits keys[items];
#pragma unroll
        for (int item = 0; item < items; ++item) keys[item] = source[start + threadIdx.x + item * threads];
#pragma unroll
        for (int item = 0; item < items; ++item) count(keys[item]);
    }
    for (u64 position = start + threadIdx.x; position < job.length; position += threads) count(source[position]);
    __syncthreads();

    Count* totals = static_cast<Count*>(job.starts) + row * places * radix;
    for (u32 bin = threadIdx.x; bin < places * radix; bin += threads) {
        if (counts[bin]) atomicAdd(&totals[bin], Count(counts[bin]));
    }
}

// A block of `radix` threads for each place of each row.
template <class Count, u32 places>
__device__ __forceinline__ void find_starts(const LongRows& job) {
    Count& entry = static_cast<Count*>(job.starts)[u64(blockIdx.x) * radix + threadIdx.x];
    const Count count = entry;
    entry = sum_of_lower_digits(count);
    if (__syncthreads_or(count != 0 && count != job.length) && threadIdx.x == 0) {
        atomicOr(&job.progress->varying_places, 1u << blockIdx.x % places);
    }
}

// What one tile tells the later tiles of its row about one digit: first its own count, then where they may start.
// The state shares a word with the number, so no fence is needed. Each pass adds two to the states, modulo four;
// what the last one left behind then reads as empty, and nothing is cleared in between.
template <class Count>
struct Status {
    static constexpr int state_shift = 8 * sizeof(Count) - 2;
    static constexpr Count counted = Count(1) << state_shift, finished = 2 * counted;

    volatile Count* word;
    u64 stride;  // to the same word of the row's next tile
    u32 passes_done;

    __device__ Count bias() const { return passes_done * finished; }
    __device__ void publish(Count state, Count number) const { *word = bias() + state + number; }

    // Where this tile starts. The row's first tile is never merely counted, so the search ends there at the latest.
    // Many tiles are under way at once, so it reads a window of them for the price of one trip to memory.
    template <int window>
    __device__ __forceinline__ Count look_back(u32 earlier_tiles) const {
        Count sum = 0;
        for (const volatile Count* nearest = word - stride;;) {
            Count seen[window];
#pragma unroll
            for (u32 back = 0; back < window; ++back) {
                seen[back] = back < earlier_tiles ? *(nearest - back * stride) - bias() : 0;
            }
#pragma unroll
            for (u32 back = 0; back < window; ++back) {
                if (seen[back] < counted) break;
                sum += seen[back] % counted;
                if (seen[back] >= finished) return sum;
                nearest -= stride;
                --earlier_tiles;
            }
        }
    }
};

// One pass. Blocks take tiles by ticket, so a tile only ever waits for tiles that are already running.
template <class Order, class Count, bool indices, int threads, int items, int window>
__device__ __forceinline__ void move_by_digit(const LongRows& job) {
    using Bits = typename Order::Bits;
    using Ranks = Ranking<threads, items>;
    constexpr u32 tile_size = Ranks::tile_size;
    __shared__ Ranks ranking;
    __shared__ Bits sorted_keys[tile_size];
    __shared__ Count sorted_indices[indices ? tile_size : 1];
    __shared__ Count shifts[radix];  // from a position in the sorted tile to one in the row
    __shared__ u32 ticket;

    // Places at which nothing differs are skipped, but one pass must run to fill the output.
    const u32 place = job.place, varying_places = max(job.progress->varying_places, 1u);
    if (!(varying_places >> place & 1)) return;
    const u32 passes_done = __popc(varying_places & ((1u << place) - 1));
    const u32 passes_left = __popc(varying_places >> place) - 1;
    const bool even = passes_left % 2 == 0;
    const void* keys_from = passes_done == 0 ? job.source : even ? job.odd_keys : job.even_keys;
    const void* indices_from = even ? job.odd_indices : job.out;
    void* keys_to = even ? job.even_keys : job.odd_keys;
    void* indices_to = even ? job.out : job.odd_indices;

    const u32 rows = job.rows, tiles = rows * u32((job.length + tile_size - 1) / tile_size);
    if (threadIdx.x == 0) ticket = atomicAdd(&job.progress->tickets[place], 1u);
    for (__syncthreads(); ticket < tiles; __syncthreads()) {
        // Rows take turns, which gives a tile's predecessor time to finish.
        const u32 row = ticket % rows, tile = ticket / rows;
        const u64 row_start = row * job.length;
        const Count tile_start = Count(tile) * tile_size;
        const u32 size = min(Count(job.length) - tile_start, Count(tile_size));
        const bool warp_has_work = Ranks::warp_has_work(size);

        // Padding sorts after the tile's own elements. It inflates one count of a row's last tile, which nobody reads.
        const Count first = tile_start + Ranks::position(0);
        const int available = int(size) - int(Ranks::position(0));
        const Bits* source = static_cast<const Bits*>(keys_from) + row_start + first;
        Bits keys[items];
#pragma unroll
        for (int item = 0; item < items; ++item) keys[item] = 32 * item < available ? source[32 * item] : Order::last();

        u32 claims[items] = {};
        ranking.reset();
        if (warp_has_work) {
#pragma unroll
            for (int item = 0; item < items; ++item) {
                claims[item] = ranking.claim(digit_of(Order::ordinal(keys[item]), place));
            }
        }
        __syncthreads();

        Count* word = static_cast<Count*>(job.statuses) + u64(ticket) * radix + threadIdx.x % radix;
        const Status<Count> status = {word, u64(rows) * radix, passes_done};
        const u32 digit_total = ranking.total();
        if (threadIdx.x < radix && tile > 0) status.publish(status.counted, digit_total);
        const u32 digit_start = ranking.settle(digit_total);

        if (warp_has_work) {
#pragma unroll
            for (int item = 0; item < items; ++item) claims[item] = ranking.destination(claims[item]);
#pragma unroll
            for (int item = 0; item < items; ++item) sorted_keys[claims[item]] = keys[item];
            if constexpr (indices) {
                const Count* origins = static_cast<const Count*>(indices_from) + row_start + first;
                const int stored = passes_done == 0 ? 0 : available;
#pragma unroll
                for (int item = 0; item < items; ++item) {
                    sorted_indices[claims[item]] = 32 * item < stored ? origins[32 * item] : first + 32 * item;
                }
            }
        }
        if (threadIdx.x < radix) {
            const Count* starts = static_cast<const Count*>(job.starts) + (u64(row) * sizeof(Bits) + place) * radix;
            const Count start = tile == 0 ? starts[threadIdx.x] : status.template look_back<window>(tile);
            status.publish(status.finished, start + digit_total);
            shifts[threadIdx.x] = start - digit_start;
        }
        __syncthreads();

        u32 next_ticket = 0;  // asked for now, so that it has arrived when the writing is done
        if (threadIdx.x == 0) next_ticket = atomicAdd(&job.progress->tickets[place], 1u);
        const auto write = [&](u32 position) {
            const Bits key = sorted_keys[position];
            const Count destination = shifts[digit_of(Order::ordinal(key), place)] + position;
            if (indices && passes_left == 0) {
                (static_cast<u64*>(job.out) + row_start)[destination] = sorted_indices[position];
            } else {
                (static_cast<Bits*>(keys_to) + row_start)[destination] = key;
                if (indices) (static_cast<Count*>(indices_to) + row_start)[destination] = sorted_indices[position];
            }
        };
        if (size == tile_size) {
#pragma unroll
            for (int item = 0; item < items; ++item) write(threadIdx.x + item * threads);
        } else {
            for (u32 position = threadIdx.x; position < size; position += threads) write(position);
        }
        if (threadIdx.x == 0) ticket = next_ticket;
    }
}

}  // namespace sorting
