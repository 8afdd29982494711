// Combining a reduction's States across the threads of a block, and across blocks.
//
// A block has `block_threads` threads. The lanes of one result are those whose numbers differ only in the bits from
// `first` up to but not including `end`, both powers of two. Every thread of the block must make each call.
#pragma once
#include "addressing.cuh"
#include "reductions.h"

namespace bc {

constexpr int block_threads = 256;
constexpr int block_warps = block_threads / 32;
constexpr u32 whole_warp = 0xffffffffu;

template <class State> struct AsWords {
    static constexpr int count = (sizeof(State) + 3) / 4;
    u32 words[count] = {};

    BC_INLINE AsWords() {}
    BC_INLINE explicit AsWords(State state) { BC_COPY_BYTES(words, &state, sizeof state); }
    BC_INLINE State state() const {
        State state;
        BC_COPY_BYTES(&state, words, sizeof state);
        return state;
    }
};

// One instruction, where the compiler takes three to get a byte out of a word and compare it in 16 bits.
template <class T, int width> BC_INLINE i32 widened_byte(const Pack<T, width>& pack, int lane) {
#ifdef __CUDA_ARCH__
    const u32 word = AsWords<Pack<T, width>>(pack).words[lane / 4], own = lane % 4;
    const u32 above = is_signed_integer<T> ? 8 | own : 4;  // its sign, or a byte of zero
    i32 widened;
    asm("prmt.b32 %0, %1, 0, %2;" : "=r"(widened) : "r"(word), "r"(own | above * 0x1110));
    return widened;
#else
    return pack[lane];
#endif
}

template <class State> BC_INLINE State shuffle(State state, int lane) {
    AsWords<State> moved(state);
#pragma unroll
    for (int i = 0; i < moved.count; ++i) moved.words[i] = __shfl_sync(whole_warp, moved.words[i], lane);
    return moved.state();
}

template <class R> BC_INLINE typename R::State combine_in_warp(typename R::State state, int first, int end) {
    const int lane = threadIdx.x % 32;
#pragma unroll
    for (int bit = 1; bit < 32; bit *= 2) {
        if (bit < first || bit >= end) continue;
        const auto other = shuffle(state, lane ^ bit);
        state = R::combine(lane & bit ? other : state, lane & bit ? state : other);
    }
    return state;
}

// Gives every lane the same result: neighbours combined in pairs, then pairs of those, and so on.
template <class R> BC_INLINE typename R::State combine_lanes(typename R::State state, int first, int end) {
    __shared__ typename R::State exchange[block_threads];
    state = combine_in_warp<R>(state, first, end);
    const int step = first > 32 ? first : 32;
    if (step >= end) return state;

    __syncthreads();
    exchange[threadIdx.x] = state;
    __syncthreads();
    const auto* mine = exchange + (threadIdx.x & ~(end - step));
    const auto pair = [&](int i) { return R::combine(mine[i * step], mine[(i + 1) * step]); };
    static_assert(block_warps == 8);
    state = pair(0);
    if (end > 2 * step) state = R::combine(state, pair(2));
    if (end > 4 * step) state = R::combine(state, R::combine(pair(4), pair(6)));
    return state;
}

// Shared memory is set aside for each function that declares it, so all kinds of State get theirs from this one.
template <int words> BC_INLINE u32* exchanged_words() {
    __shared__ u32 exchange[words * block_threads];
    return exchange;
}

template <class State> BC_INLINE void put_words(u32*& column, State state) {
    const AsWords<State> split(state);
#pragma unroll
    for (int i = 0; i < split.count; ++i, column += block_threads) *column = split.words[i];
}

template <class State> BC_INLINE void take_words(u32*& column, State& state) {
    AsWords<State> joined;
#pragma unroll
    for (int i = 0; i < joined.count; ++i, column += block_threads) joined.words[i] = *column;
    state = joined.state();
}

// A class, since older NVRTCs take a lambda with a pack of parameters for a host function.
template <int words, class... R> struct Meeting {
    // Combines each state with that of the thread whose number differs in `bit`. `others` start as copies of them.
    static BC_INLINE void run(int bit, typename R::State&... states, typename R::State... others) {
        if (bit >= 32) {
            u32* own = exchanged_words<words>() + threadIdx.x;
            u32* theirs = exchanged_words<words>() + (threadIdx.x ^ bit);
            __syncthreads();
            (put_words(own, states), ...);
            __syncthreads();
            (take_words(theirs, others), ...);
        } else {
            ((others = shuffle(others, (threadIdx.x ^ bit) % 32)), ...);
        }
        const bool later = threadIdx.x & bit;
        ((states = R::combine(later ? others : states, later ? states : others)), ...);
    }
};

// As `combine_lanes` on each state, of at most `words` in all. It has one copy of each `combine` in place of twelve,
// and the states share their barriers and hide each other's latency.
template <int words, class... R> BC_INLINE void combine_lanes_of_all(int first, int end, typename R::State&... states) {
    static_assert((AsWords<typename R::State>::count + ...) <= words);
#pragma unroll 1
    for (int bit = first; bit < end; bit *= 2) Meeting<words, R...>::run(bit, states..., states...);
}

// Combines, in order, every `lanes`-th of `count` states from the one numbered `lane`. There are at most `rounds`.
template <class R, int rounds, class I>
BC_INLINE typename R::State combine_share(const typename R::State* states, I stride, I lane, I lanes, I count) {
    typename R::State loaded[rounds], state = R::start();
#pragma unroll
    for (int i = 0; i < rounds; ++i) loaded[i] = states[min(lane + i * lanes, count - 1) * stride];
#pragma unroll
    for (int i = 0; i < rounds; ++i) {
        const auto combined = i ? R::combine(state, loaded[i]) : loaded[i];
        if (lane + i * lanes < count) state = combined;
    }
    return state;
}

// Whether this is the last of `count` blocks to get here, and so can read what the others wrote before they did.
// The ticket is zero beforehand, and is left so.
BC_INLINE bool arrives_last(u32* ticket, u32 count) {
    __shared__ bool last;
    __syncthreads();
    if (threadIdx.x == 0) {
        __threadfence();
        last = atomicInc(ticket, count - 1) == count - 1;
        __threadfence();
    }
    __syncthreads();
    return last;
}

}  // namespace bc
