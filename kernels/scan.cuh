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

// A lane that is not `wanted` gets `otherwise`. The warp waits as one: when lanes left such a loop one by one, an H200
// now and then ran the shuffles that follow without all of them.
template <class State> BC_INLINE State await(const volatile u64* board, i64 place, bool wanted, State otherwise) {
    AsWords<State> joined(otherwise);
    while (true) {
        if (wanted) {
            u32 arrived = 1;
#pragma unroll
            for (int i = 0; i < joined.count; ++i) {
                const u64 word = board[place * joined.count + i];
                joined.words[i] = u32(word);
                arrived &= u32(word >> 32);
            }
            wanted = !arrived;
        }
        if (!__any_sync(whole_warp, wanted)) return joined.state();
        __nanosleep(100);
    }
}

}  // namespace detail

// One row's view of the totals that its tiles have published. The memory is zero at the launch.
//
// The usual look-back takes whichever running total it finds first, so its rounding depends on timing. Here the board
// holds the totals of tiles, then of runs of tiles, of runs of such runs, and so on. A run has a member for each lane
// of the row, up to 32. Each digit of a tile's number in that base says how many totals to take from one level.
template <class R> struct Board {
    using State = typename R::State;

    volatile u64* words;
    u32 tile, tiles;
    int row, rows;  // a block's rows lie side by side; a row past the last takes part in barriers only
    int first, end;

    BC_INLINE void announce(State total) const { publish(0, total); }

    // Returns what the tiles before this one add up to. It follows `announce`.
    BC_INLINE State look_back(State total) const {
        State near = R::neutral(), far = R::neutral();
        // The tile that ends a run must not wait for the higher levels, or each run would wait for the one before.
        int level = 0;
        while (digit(level) == base() - 1) {
            near = R::combine(take(level), near);
            publish(++level, R::combine(near, total));
        }
        // The oldest totals come first, which gives the newest time to arrive.
#pragma unroll 1
        for (int higher = (31 - __clz(tile | 1)) / bits(); higher >= level; --higher) far = R::combine(far, take(higher));
        return R::combine(far, near);
    }

private:
    BC_INLINE int lane() const { return (threadIdx.x & (end - 1)) >> (__ffs(first) - 1); }
    BC_INLINE int bits() const { return min(5, __ffs(end) - __ffs(first)); }
    BC_INLINE int base() const { return 1 << bits(); }
    BC_INLINE u32 number(int level) const { return u64(tile) >> bits() * level; }
    BC_INLINE int digit(int level) const { return number(level) & (base() - 1); }

    BC_INLINE i64 place(int level, u32 number) const {
        i64 start = 0;
#pragma unroll 1
        for (int below = 0; below < level; ++below) start += tiles >> bits() * below;
        return (start + number) * rows + row;
    }

    BC_INLINE void publish(int level, State state) const {
        if (lane() == 0 && row < rows) detail::publish(words, place(level, number(level)), state);
    }

    BC_INLINE State take(int level) const {
        const i64 own = place(level, number(level) - digit(level) + lane());
        const State state = detail::await(words, own, lane() < digit(level) && row < rows, R::neutral());
        return combine_lanes<R>(state, first, end);
    }
};

// Turns a tile in shared memory into its running totals. The tile is an array of shape (groups, pitch, columns), and
// each of its rows is the first `length` elements along the middle axis. A row's lanes each take `run` neighbours.
// If the rows have several tiles, there is one group, and there are lanes for all rows at once.
template <class R, class T>
BC_INLINE void scan_tile(T* tile, int groups, int pitch, int columns, int length, int run, int lane_bits, u32 number,
                         u32 tiles, volatile u64* words) {
    const int teams = block_threads >> lane_bits;
    const bool across = columns > 1;  // so that a warp's threads are in different banks
    const int first = across ? teams : 1, end = across ? block_threads : 1 << lane_bits;
    const int team = across ? threadIdx.x & (teams - 1) : threadIdx.x >> lane_bits;
    const int begin = run * (across ? threadIdx.x >> (8 - lane_bits) : threadIdx.x & (end - 1));
    static_assert(block_threads == 1 << 8);

    __syncthreads();
#pragma unroll 1
    for (int row = team; row - team < groups * columns; row += teams) {
        const int group = across ? u32(row) / u32(columns) : row;
        T* mine = tile + row + (group * (pitch - 1) + begin) * columns;
        const int count = group < groups ? min(run, length - begin) : 0;
        T before = R::neutral(), own = R::neutral();
        if (lane_bits) {
#pragma unroll 4
            for (int i = 0; i < count; ++i) own = R::combine(own, mine[i * columns]);
            T total;
            before = scan_lanes<R>(own, first, end, total);
            if (tiles > 1) {
                const Board<R> board{words, number, tiles, row, columns, first, end};
                board.announce(total);
                before = R::combine(board.look_back(total), before);
            }
            own = R::neutral();
        }
#pragma unroll 4
        for (int i = 0; i < count; ++i) {
            own = R::combine(own, mine[i * columns]);
            mine[i * columns] = R::combine(before, own);
        }
    }
    __syncthreads();
}

// Where a list of a tile's chosen elements keeps its i-th. The gaps spread the threads that write it over the banks.
BC_INLINE int list_slot(u32 i) { return i + i / 64 * 2; }

// Lists the positions of the bits that are set in a tile's flags, which have 32 for each thread. Returns how many
// there are, and sets `before` to how many the earlier tiles have.
template <class I>
BC_INLINE int list_chosen(const u8* flags, u16* list, u32 number, u32 tiles, volatile u64* words, I& before) {
    __syncthreads();
    u32 own = 0;
#pragma unroll
    for (int i = 0; i < 4; ++i) own |= u32(flags[4 * threadIdx.x + i]) << 8 * i;
    int total;
    int next = scan_lanes<Sum<int, I>>(__popc(own), 1, block_threads, total);
    const Board<Sum<I, I>> board{words, number, tiles, 0, 1, 1, block_threads};
    if (tiles > 1) board.announce(total);
#pragma unroll 1
    for (; own; own &= own - 1) list[list_slot(next++)] = 32 * threadIdx.x + __ffs(own) - 1;
    before = tiles > 1 ? board.look_back(total) : 0;
    __syncthreads();
    return total;
}

}  // namespace bc
