// The rows of a sparse product whose terms fit in a block, where a team of threads sorts them. See terms.cuh.
#pragma once
#include "sparse/terms.cuh"

namespace sparse {

template <class K> BC_INLINE void order_pair(K& low, K& high) {
    const K a = low, b = high;
    low = a < b ? a : b;
    high = a < b ? b : a;
}

// The steps of a bitonic merge that stay within a thread, from keys `stride` apart down to neighbours.
template <int stride, class K> BC_INLINE void merge_within(K (&keys)[terms_per_thread]) {
#pragma unroll
    for (int i = 0; i < terms_per_thread; ++i) {
        if (!(i & stride)) order_pair(keys[i], keys[i | stride]);
    }
    if constexpr (stride > 1) merge_within<stride / 2>(keys);
}

template <int size, class K> BC_INLINE void sort_within(K (&keys)[terms_per_thread]) {
    if constexpr (size > 2) sort_within<size / 2>(keys);
#pragma unroll
    for (int i = 0; i < terms_per_thread; ++i) {
        if (!(i & size / 2)) order_pair(keys[i], keys[i ^ (size - 1)]);
    }
    if constexpr (size > 2) merge_within<size / 4>(keys);
}

// A step of the merge with the thread whose number differs in the bits of `mask`, the highest of which is `top`.
template <bool mirrored, class K>
BC_INLINE void merge_between(K (&keys)[terms_per_thread], K* exchange, int mask, int top) {
    K theirs[terms_per_thread];
    if (mask < 32) {
#pragma unroll
        for (int i = 0; i < terms_per_thread; ++i) theirs[i] = __shfl_xor_sync(whole_warp, keys[i], mask);
    } else {
#pragma unroll
        for (int i = 0; i < terms_per_thread; ++i) exchange[i * block_threads + threadIdx.x] = keys[i];
        __syncthreads();
#pragma unroll
        for (int i = 0; i < terms_per_thread; ++i) theirs[i] = exchange[i * block_threads + (threadIdx.x ^ mask)];
        __syncthreads();
    }
    const bool upper = threadIdx.x & top;
#pragma unroll
    for (int i = 0; i < terms_per_thread; ++i) {
        const K other = theirs[mirrored ? terms_per_thread - 1 - i : i];
        keys[i] = (other < keys[i]) != upper ? other : keys[i];
    }
}

// Afterwards the team's first thread has the least keys, in order, its second the next, and so on.
template <class K> BC_INLINE void sort_in_team(K (&keys)[terms_per_thread], K* exchange, int team) {
    sort_within<terms_per_thread>(keys);
    for (int half = 1; half < team; half *= 2) {
        merge_between<true>(keys, exchange, 2 * half - 1, half);
        for (int stride = half / 2; stride; stride /= 2) merge_between<false>(keys, exchange, stride, stride);
        merge_within<terms_per_thread / 2>(keys);
    }
}

// No two threads of a warp meet in a bank, whether each takes neighbouring keys or they take turns.
BC_INLINE int swizzled(int place) { return place ^ (place >> 5 & 7); }

template <class T, class I> struct ShortRows {
    Slots<T, I> slots;
    const u32* lists;
    i64 rows;
    i64 counts[classes - 1];
};

// A key of type K holds a term's column, and under that its place in the row. No term's key has all bits set.
template <class K, class T, class I> BC_INLINE void sum_short_rows(ShortRows<T, I> job) {
    const auto& slots = job.slots;
    __shared__ K all_keys[block_threads * terms_per_thread];
    __shared__ T all_terms[block_threads * terms_per_thread];

    // The longest rows go first.
    int kind = 0;
    i64 block = blockIdx.x, count = job.counts[0];
#pragma unroll
    for (int each = classes - 2; each > 0; --each) {
        const i64 blocks = ((job.counts[each] << each) + block_threads - 1) / block_threads;
        if (kind) continue;
        if (block < blocks) kind = each, count = job.counts[each];
        else block -= blocks;
    }
    const int team = 1 << kind, lane = threadIdx.x & (team - 1), bits = kind + 3;
    static_assert(terms_per_thread == 1 << 3);
    const int base = (threadIdx.x - lane) * terms_per_thread;
    const i64 listed = (block * block_threads + threadIdx.x) >> kind;
    const i64 row = listed < count ? job.lists[kind * job.rows + listed] : 0;
    const I first = slots.left.indptr[row], end = listed < count ? slots.left.indptr[row + 1] : first;
    const i64 slot = slots.starts[first];
    const int terms = slots.starts[end] - slot;

    // Within a row the low words of `starts` tell all.
    const auto terms_before = [&](I entry) { return int(u32(slots.starts[entry]) - u32(slot)); };
    I owners[terms_per_thread];
#pragma unroll
    for (int i = 0; i < terms_per_thread; ++i) owners[i] = first;
    for (I span = end - first; span > 1; span -= span / 2) {
#pragma unroll
        for (int i = 0; i < terms_per_thread; ++i) {
            if (terms_before(owners[i] + span / 2) <= lane + i * team) owners[i] += span / 2;
        }
    }
    K keys[terms_per_thread];
#pragma unroll
    for (int i = 0; i < terms_per_thread; ++i) {
        keys[i] = ~K(0);
        if (const int place = lane + i * team; place < terms) {
            const I entry = slots.right.indptr[slots.left.indices[owners[i]]] + (place - terms_before(owners[i]));
            keys[i] = K(slots.right.indices[entry]) << bits | place;
            all_terms[swizzled(base + place)] = op::multiply(slots.left.values[owners[i]], slots.right.values[entry]);
        }
    }

    sort_in_team(keys, all_keys, team);
#pragma unroll
    for (int i = 0; i < terms_per_thread; ++i) all_keys[swizzled(threadIdx.x * terms_per_thread + i)] = keys[i];
    __syncthreads();

    // The team's threads in one warp take turns over their own keys. The one at the start of a column sums it.
    const int lanes = least(team, 32), turn = lane & (lanes - 1), in_warp = threadIdx.x % 32;
    const u32 mates = whole_warp >> (32 - lanes) << (in_warp - turn);
    T sums[terms_per_thread];
    int places[terms_per_thread], kept = 0;
#pragma unroll
    for (int i = 0; i < terms_per_thread; ++i) {
        const int place = (lane - turn) * terms_per_thread + i * lanes + turn;
        K key = all_keys[swizzled(base + place)];
        const K column = keys[i] = key >> bits;
        sums[i] = T{};
        if (place < terms && (place == 0 || all_keys[swizzled(base + place - 1)] >> bits != column)) {
            for (int next = place + 1; key >> bits == column; ++next) {
                sums[i] = op::add(sums[i], all_terms[swizzled(base + int(key - (column << bits)))]);
                if (next == terms) break;
                key = all_keys[swizzled(base + next)];
            }
        }
        const u32 keepers = __ballot_sync(whole_warp, cast<bool>(sums[i])) & mates;
        places[i] = kept + __popc(keepers & ((1u << in_warp) - 1));
        kept += __popc(keepers);
    }
    int before = 0;
    if (team > 32) {
        __syncthreads();
        if (in_warp == 0) all_keys[threadIdx.x / 32] = kept;
        __syncthreads();
        for (u32 warp = (threadIdx.x - lane) / 32; warp < threadIdx.x / 32; ++warp) before += all_keys[warp];
    }
#pragma unroll
    for (int i = 0; i < terms_per_thread; ++i) {
        const i64 place = slot - slots.first_slot + before + places[i];
        if (cast<bool>(sums[i])) slots.sums[place] = sums[i], slots.columns[place] = keys[i];
    }
    if (terms && lane == team - 1) slots.lengths[row] = before + kept;
}

}  // namespace sparse
