// The product of two CSR matrices, whose rows may be unsorted and hold duplicates.
//
// Each entry of the left matrix makes a term with each entry in one row of the right. `starts` counts the terms before
// each entry, and so gives every term a slot. A team of threads sorts the terms of one row by column. The sum for a
// column, taken in the order that SciPy takes it, goes to the first of its slots, and zero goes to the others.
#pragma once
#include "sparse/rows.cuh"

namespace sparse {

constexpr int terms_per_thread = 8;
// A row of class c has a team of 2^c threads. The last class is for the rows that are too long for a block.
constexpr int classes = 10;
static_assert(1 << (classes - 2) == block_threads);

template <class I> struct Census {
    u64* counts;  // the rows of each class, zero beforehand; then the first slot, and the one after the last
    u32* lists;   // for each class, room for all the rows
    const I* indptr;
    const i64* starts;
    i64 rows;
};

// The order within a list depends on timing, and no result depends on it.
template <class I> BC_INLINE void classify_rows(Census<I> job) {
    __shared__ u32 found[classes];
    __shared__ u64 before[classes];
    const i64 row = thread_number();
    if (row < 2) job.counts[classes + row] = job.starts[job.indptr[row * job.rows]];
    if (threadIdx.x < classes) found[threadIdx.x] = 0;
    __syncthreads();
    const i64 terms = row < job.rows ? job.starts[job.indptr[row + 1]] - job.starts[job.indptr[row]] : 0;
    const int kind = terms ? least(64 - __clzll((terms - 1) / terms_per_thread), classes - 1) : 0;
    const u32 place = terms ? atomicAdd(found + kind, 1u) : 0;
    __syncthreads();
    if (threadIdx.x < classes && found[threadIdx.x]) {
        before[threadIdx.x] = atomicAdd(job.counts + threadIdx.x, u64(found[threadIdx.x]));
    }
    __syncthreads();
    if (terms) job.lists[kind * job.rows + before[kind] + place] = row;
}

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

template <class T, class I> struct Csr {
    const T* values;
    const I* indices;
    const I* indptr;
};

template <class T, class I> struct Terms {
    T* sums;
    I* columns;
    i64* lengths;  // how many sums of each row are not zero; zero beforehand
    Csr<T, I> left, right;
    const i64* starts;
    const u32* lists;
    i64 rows, first_slot;
    i64 counts[classes - 1];
};

// A key of type K holds a term's column, and under that its place in the row. No term's key has all bits set.
template <class K, class T, class I> BC_INLINE void sum_terms(Terms<T, I> job) {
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
    const I first = job.left.indptr[row], end = listed < count ? job.left.indptr[row + 1] : first;
    const i64 slot = job.starts[first];
    const int terms = job.starts[end] - slot;

    // Within a row the low words of `starts` tell all.
    const auto terms_before = [&](I entry) { return int(u32(job.starts[entry]) - u32(slot)); };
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
            const I entry = job.right.indptr[job.left.indices[owners[i]]] + (place - terms_before(owners[i]));
            keys[i] = K(job.right.indices[entry]) << bits | place;
            all_terms[swizzled(base + place)] = op::multiply(job.left.values[owners[i]], job.right.values[entry]);
        }
    }

    sort_in_team(keys, all_keys, team);
#pragma unroll
    for (int i = 0; i < terms_per_thread; ++i) all_keys[swizzled(threadIdx.x * terms_per_thread + i)] = keys[i];
    __syncthreads();

    int kept = 0;
    for (int place = lane; place < terms; place += team) {
        K key = all_keys[swizzled(base + place)];
        const K column = key >> bits;
        T sum{};
        if (place == 0 || all_keys[swizzled(base + place - 1)] >> bits != column) {
            for (int next = place + 1; key >> bits == column; ++next) {
                sum = op::add(sum, all_terms[swizzled(base + int(key - (column << bits)))]);
                if (next == terms) break;
                key = all_keys[swizzled(base + next)];
            }
        }
        kept += cast<bool>(sum);
        job.sums[slot - job.first_slot + place] = sum;
        job.columns[slot - job.first_slot + place] = column;
    }
    kept = combine_in_warp<Total<int>>(kept, 1, team);
    if (kept && lane % 32 == 0) atomic_sum(job.lengths + row, i64(kept));
}

// The rows that are too long for a block are sorted all together, between the two kernels below.
// A key is a row's place in `rows` times `width`, plus a column.
struct LongRows {
    const u32* rows;
    const i64* ends;  // the terms of these rows, up to and including each
    i64 count, total, width;
};

// The first of `count` rising numbers that is above `value`.
template <class T> BC_INLINE i64 first_above(const T* numbers, i64 count, T value) {
    i64 low = 0;
    while (low < count) {
        const i64 middle = (low + count) / 2;
        if (numbers[middle] <= value) low = middle + 1;
        else count = middle;
    }
    return low;
}

template <class K, class T, class I> struct Expansion {
    K* keys;
    T* terms;
    Csr<T, I> left, right;
    const i64* starts;
    LongRows chosen;
};

template <class K, class T, class I> BC_INLINE void expand_terms(Expansion<K, T, I> job) {
    const i64 term = thread_number();
    if (term >= job.chosen.total) return;
    const i64 listed = first_above(job.chosen.ends, job.chosen.count, term), row = job.chosen.rows[listed];
    const I first = job.left.indptr[row], end = job.left.indptr[row + 1];
    const i64 slot = job.starts[end] - (job.chosen.ends[listed] - term);
    const I owner = first + first_above(job.starts + first + 1, end - first, slot);
    const I entry = job.right.indptr[job.left.indices[owner]] + (slot - job.starts[owner]);
    job.keys[term] = listed * job.chosen.width + job.right.indices[entry];
    job.terms[term] = op::multiply(job.left.values[owner], job.right.values[entry]);
}

template <class K, class T, class I> struct Runs {
    T* sums;
    I* columns;
    i64* lengths;
    const K* keys;
    const T* terms;
    const i64* order;
    const I* indptr;
    const i64* starts;
    LongRows chosen;
    i64 first_slot;
};

// The thread at the start of a run of equal keys sums it. Its whole warp helps with what is past the first few terms.
template <class K, class T, class I> BC_INLINE void sum_runs(Runs<K, T, I> job) {
    constexpr int alone = 32;
    const i64 total = job.chosen.total, place = thread_number();
    const int lane = threadIdx.x % 32;
    const K key = job.keys[job.order[least(place, total - 1)]];
    const auto in_run = [&](i64 at, K of) { return at < total && job.keys[job.order[at]] == of; };
    T sum{};
    i64 next = place;
    if (place < total && (place == 0 || !in_run(place - 1, key))) {
        do sum = op::add(sum, job.terms[job.order[next++]]);
        while (next - place < alone && in_run(next, key));
    }
    for (u32 waiting = __ballot_sync(whole_warp, next - place == alone); waiting; waiting &= waiting - 1) {
        const int owner = __ffs(waiting) - 1;
        const K shared_key = shuffle(key, owner);
        const i64 start = shuffle(next, owner);
        i64 end = start, step = 32;
        for (; in_run(end + step - 1, shared_key); step *= 2) end += step;
        for (step /= 2; step >= 32; step /= 2) end += in_run(end + step - 1, shared_key) ? step : 0;
        T rest{};
        i64 at = start + lane;
#pragma unroll 8
        for (; at < end; at += 32) rest = op::add(rest, job.terms[job.order[at]]);
        if (in_run(at, shared_key)) rest = op::add(rest, job.terms[job.order[at]]);
        rest = combine_in_warp<Total<T>>(rest, 1, 32);
        if (lane == owner) sum = op::add(sum, rest);
    }

    const i64 listed = key / K(job.chosen.width), row = job.chosen.rows[listed];
    // A warp is within at most two rows.
    const u32 kept = __ballot_sync(whole_warp, cast<bool>(sum));
    const u32 in_first = __ballot_sync(whole_warp, listed == shuffle(listed, 0));
    if (lane == 0) atomic_sum(job.lengths + row, i64(__popc(kept & in_first)));
    if (lane == 31 && ~in_first) atomic_sum(job.lengths + row, i64(__popc(kept & ~in_first)));
    if (place >= total) return;
    const i64 slot = job.starts[job.indptr[row + 1]] - (job.chosen.ends[listed] - place) - job.first_slot;
    job.sums[slot] = sum;
    job.columns[slot] = key - listed * job.chosen.width;
}

}  // namespace sparse
