// The product of two CSR matrices, whose rows may be unsorted and hold duplicates: its first and last steps.
//
// Each entry of the left matrix makes a term with each entry in one row of the right. `starts` counts the terms before
// each entry, and so gives every term a slot. The kernels of short_rows.cuh and long_rows.cuh add up the terms of a
// row, in the order that SciPy does, and put the sums that are not zero into its first slots, sorted by column.
#pragma once
#include "sparse/rows.cuh"
#include "warp_sums.cuh"

namespace sparse {

constexpr int terms_per_thread = 8;
// A row of class c has a team of 2^c threads. The last class is for the rows that are too long for a block.
constexpr int classes = 10;
static_assert(1 << (classes - 2) == block_threads);

template <class T, class I> struct Csr {
    const T* values;
    const I* indices;
    const I* indptr;
};

template <class T, class I> struct Slots {
    T* sums;
    I* columns;
    i64* lengths;  // how many sums each row has; zero beforehand
    Csr<T, I> left, right;
    const i64* starts;
    i64 first_slot;

    // Where in `sums` and `columns` a row begins.
    BC_INLINE i64 of_row(i64 row) const { return starts[left.indptr[row]] - first_slot; }
};

// The things that are counted.
template <class I> struct TermsOfEntries {
    const I* left_indices;
    const I* right_indptr;
    BC_INLINE i64 operator[](i64 i) const { return right_indptr[left_indices[i] + 1] - right_indptr[left_indices[i]]; }
};

template <class T> struct NotZero {
    const T* values;
    BC_INLINE i64 operator[](i64 i) const { return cast<bool>(values[i]); }
};

using Lengths = const i64*;

// Each block has `chunk` counts. `offsets` gets the sum of those before each, and then the sum of all.
template <class Counts> struct Counting {
    i64* offsets;
    i64* totals;  // of the chunks
    i64 size, chunk;
    Counts counts;
};

// Return the sum of `value` over the threads before this one, and set `total` to its sum over the block.
BC_INLINE i64 sum_before(i64 value, i64& total) {
    __shared__ i64 of_warps[block_warps];
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    i64 sum = sum_through_lane(value);
    __syncthreads();
    if (lane == 31) of_warps[warp] = sum;
    __syncthreads();
    total = 0;
#pragma unroll
    for (int each = 0; each < block_warps; ++each) {
        if (each == warp) sum += total;
        total += of_warps[each];
    }
    return sum - value;
}

// The first launch, which a single chunk does without, finds `totals`.
template <class Counts> BC_INLINE void total_chunks(Counting<Counts> job) {
    const i64 first = blockIdx.x * job.chunk, end = least(first + job.chunk, job.size);
    i64 sum = 0, total;
#pragma unroll 4
    for (i64 i = first + threadIdx.x; i < end; i += block_threads) sum += job.counts[i];
    sum_before(sum, total);
    if (threadIdx.x == 0) job.totals[blockIdx.x] = total;
}

template <class Counts> BC_INLINE void count_offsets(Counting<Counts> job) {
    constexpr int items = 4;
    const i64 end = least((blockIdx.x + 1) * job.chunk, job.size + 1);
    i64 sum = 0, before, total;
    for (u32 i = threadIdx.x; i < blockIdx.x; i += block_threads) sum += job.totals[i];
    sum_before(sum, before);
    for (i64 first = blockIdx.x * job.chunk; first < end; first += items * block_threads, before += total) {
        const i64 mine = first + items * threadIdx.x;
        i64 earlier[items];
        sum = 0;
#pragma unroll
        for (int i = 0; i < items; ++i) {
            earlier[i] = sum;
            sum += mine + i < job.size ? job.counts[mine + i] : 0;
        }
        sum = before + sum_before(sum, total);
#pragma unroll
        for (int i = 0; i < items; ++i) {
            if (mine + i < end) job.offsets[mine + i] = sum + earlier[i];
        }
    }
}

struct Findings {  // zero beforehand
    u64 counts[classes];
    u64 first_slot, end_slot;
    u64 long_terms, long_entries, most_entries;  // of the last class's rows in the left matrix
};

template <class I> struct Census {
    Findings* findings;
    u32* lists;  // for each class, room for all the rows
    const I* indptr;
    const i64* starts;
    i64 rows;
};

// The order within a list depends on timing, and no result depends on it.
template <class I> BC_INLINE void classify_rows(Census<I> job) {
    __shared__ u32 found[classes];
    __shared__ u64 before[classes];
    Findings& findings = *job.findings;
    const i64 row = thread_number();
    if (row == 0) findings.first_slot = job.starts[job.indptr[0]], findings.end_slot = job.starts[job.indptr[job.rows]];
    if (threadIdx.x < classes) found[threadIdx.x] = 0;
    __syncthreads();
    const i64 terms = row < job.rows ? job.starts[job.indptr[row + 1]] - job.starts[job.indptr[row]] : 0;
    const int kind = terms ? least(64 - __clzll((terms - 1) / terms_per_thread), classes - 1) : 0;
    const u32 place = terms ? atomicAdd(found + kind, 1u) : 0;
    if (kind == classes - 1) {
        const u64 entries = job.indptr[row + 1] - job.indptr[row];
        atomicAdd(&findings.long_terms, u64(terms));
        atomicAdd(&findings.long_entries, entries);
        atomicMax(&findings.most_entries, entries);
    }
    __syncthreads();
    if (threadIdx.x < classes && found[threadIdx.x]) {
        before[threadIdx.x] = atomicAdd(findings.counts + threadIdx.x, u64(found[threadIdx.x]));
    }
    __syncthreads();
    if (terms) job.lists[kind * job.rows + before[kind] + place] = row;
}

template <class T, class I, class Offset> struct Packing {
    Slots<T, I> slots;
    T* values;
    I* indices;
    Offset* indptr;
    const i64* offsets;  // the same in 64 bits
    i64 rows, total;
};

// Close the gaps between the rows. There is a thread for every few results, and for as many rows.
template <int items, class T, class I, class Offset> BC_INLINE void pack_rows(Packing<T, I, Offset> job) {
    __shared__ i64 bounds[2];
    const i64 first = i64(blockIdx.x) * items * block_threads;
    if (threadIdx.x % 32 == 0 && threadIdx.x < 64) {
        const i64 place = least(first + (threadIdx.x ? items * block_threads - 1 : 0), job.total - 1);
        bounds[threadIdx.x / 32] = first_above(job.offsets + 1, job.rows - 1, place);
    }
    __syncthreads();
    i64 rows[items];
#pragma unroll
    for (int i = 0; i < items; ++i) rows[i] = bounds[0];
    for (i64 span = bounds[1] - bounds[0] + 1; span > 1; span -= span / 2) {
#pragma unroll
        for (int i = 0; i < items; ++i) {
            if (job.offsets[rows[i] + span / 2] <= first + i * block_threads + threadIdx.x) rows[i] += span / 2;
        }
    }
    T values[items];
    I indices[items];
#pragma unroll
    for (int i = 0; i < items; ++i) {
        if (const i64 place = first + i * block_threads + threadIdx.x; place < job.total) {
            const i64 slot = job.slots.of_row(rows[i]) + place - job.offsets[rows[i]];
            values[i] = job.slots.sums[slot], indices[i] = job.slots.columns[slot];
        }
    }
#pragma unroll
    for (int i = 0; i < items; ++i) {
        const i64 place = first + i * block_threads + threadIdx.x;
        if (place < job.total) job.values[place] = values[i], job.indices[place] = indices[i];
        if (place <= job.rows) job.indptr[place] = job.offsets[place];
    }
}

}  // namespace sparse
