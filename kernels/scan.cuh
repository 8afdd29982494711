// Running totals across the threads of a block, and across blocks in one pass. See reduce.cuh for `first` and `end`.
#pragma once
#include "reduce.cuh"

namespace bc {

// Returns what the lanes before this one add up to, and sets `total` to what all of them do.
template <class R>
BC_INLINE typename R::State scan_lanes(typename R::State state, int first, int end, typename R::State& total) {
    const int lane = threadIdx.x % 32;
    const int width = end < 32 ? end : 32;
    const int place = lane & (width - 1);
    auto before = R::neutral();
    if (first < width) {
        for (int distance = first; distance < width; distance *= 2) {
            const auto other = shuffle(state, (lane - distance) & 31);
            if (place >= distance) state = R::combine(other, state);
        }
        const auto other = shuffle(state, (lane - first) & 31);
        if (place >= first) before = other;
        state = shuffle(state, lane | (width - first));
    }
    total = state;
    const int step = first > 32 ? first : 32;
    if (step >= end) return before;

    __shared__ typename R::State exchange[block_threads];
    __syncthreads();
    exchange[threadIdx.x] = state;
    __syncthreads();
    const int start = threadIdx.x & ~(end - step);
    auto warps_before = total = R::neutral();
    for (int other = start; other < start + end; other += step) {
        if (other == int(threadIdx.x)) warps_before = total;
        total = R::combine(total, exchange[other]);
    }
    return R::combine(warps_before, before);
}

// Numbers blocks in the order in which they start, so that a block only ever waits for one that is running.
BC_INLINE u32 take_turn(u32* counter) {
    __shared__ u32 turn;
    if (threadIdx.x == 0) turn = atomicAdd(counter, 1u);
    __syncthreads();
    return turn;
}

namespace detail {

// Each word carries its own flag, so that no fence is needed between a value and the news that it is there.
template <class State> BC_INLINE void publish(volatile u64* board, i64 place, State state) {
    const AsWords<State> split(state);
#pragma unroll
    for (int i = 0; i < split.count; ++i) board[place * split.count + i] = 1ull << 32 | split.words[i];
}

template <class State> BC_INLINE State await(const volatile u64* board, i64 place) {
    AsWords<State> joined;
    while (true) {
        u32 arrived = 1;
#pragma unroll
        for (int i = 0; i < joined.count; ++i) {
            const u64 word = board[place * joined.count + i];
            joined.words[i] = u32(word);
            arrived &= u32(word >> 32);
        }
        if (arrived) return joined.state();
        __nanosleep(100);
    }
}

}  // namespace detail

// Returns what the tiles before this one add up to, given this one's `total`. The board is zero at the launch.
//
// The usual look-back takes whichever running total it finds first, so its rounding depends on timing. Here the board
// holds the totals of tiles, then of runs of 32 tiles, of 32 such runs, and so on. Each digit of a tile's number in
// base 32 says how many to take from one level, and a warp fetches each level.
template <class R>
BC_INLINE typename R::State look_back(typename R::State total, u32 tile, u32 tiles, volatile u64* board) {
    using State = typename R::State;
    constexpr int levels = 7;
    __shared__ State sums[levels];
    const int level = threadIdx.x / 32, lane = threadIdx.x % 32;
    const auto place = [&](int depth, u32 number) {
        i64 start = 0;
        for (int below = 0; below < depth; ++below) start += (tiles >> 5 * below) + 1;
        return start + number;
    };

    if (threadIdx.x == 0) detail::publish(board, tile, total);
    if (level < levels) {
        const u32 number = tile >> 5 * level;
        State sum = R::neutral();
        if (lane < int(number % 32)) sum = detail::await<State>(board, place(level, number - number % 32 + lane));
        __syncwarp();
        sum = combine_in_warp<R>(sum, 1, 32);
        if (lane == 0) sums[level] = sum;
        // This must not wait for the higher levels, or each run of tiles would wait for the one before.
        if (threadIdx.x == 0 && tile % 32 == 31) detail::publish(board, place(1, tile / 32), R::combine(sum, total));
    }
    __syncthreads();

    if (threadIdx.x == 0 && tile % 32 == 31) {
        State run = R::combine(sums[0], total);
        for (int depth = 1; depth + 1 < levels && (tile >> 5 * depth) % 32 == 31; ++depth) {
            run = R::combine(sums[depth], run);
            detail::publish(board, place(depth + 1, tile >> 5 * (depth + 1)), run);
        }
    }
    State before = R::neutral();
#pragma unroll
    for (int depth = levels - 1; depth >= 0; --depth) before = R::combine(before, sums[depth]);
    return before;
}

}  // namespace bc
