// The rows of a sparse product whose terms do not fit in a block, by two methods. See terms.cuh.
#pragma once
#include "sparse/terms.cuh"

namespace sparse {

template <class T, class I> struct Windows {
    Slots<T, I> slots;
    const u32* rows;
    i64 width, window;
};

// For rows that come out fairly dense, where those of the right matrix are sorted and have no duplicates. A block has
// one row, and each warp adds the terms for a window of its columns, of at most `capacity`, into shared memory.
template <int warps, int capacity, class T, class I> BC_INLINE void sum_in_windows(Windows<T, I> job) {
    constexpr int ahead = 4;
    __shared__ T all_sums[warps][capacity];
    __shared__ int counts[warps];
    const auto &left = job.slots.left, &right = job.slots.right;
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32, window = job.window;
    const i64 row = job.rows[blockIdx.x], end = left.indptr[row + 1], slot = job.slots.of_row(row);
    T* sums = all_sums[warp];
    i64 length = 0;
    for (i64 base = 0; base < job.width; base += warps * window) {
        const i64 low = base + warp * window;
        for (int i = lane; i < window; i += 32) sums[i] = T{};
        __syncwarp();
        for (i64 first = left.indptr[row]; first < end && low < job.width; first += 32) {
            T value{};
            I start = 0;
            int count = 0;
            if (first + lane < end) {
                const I inner = left.indices[first + lane], stop = right.indptr[inner + 1];
                value = left.values[first + lane];
                start = right.indptr[inner];
                if (low) start += first_above(right.indices + start, stop - start, low - 1);
                count = first_above(right.indices + start, int(least<I>(stop - start, window)), low + window - 1);
            }
            for (u32 waiting = __ballot_sync(whole_warp, count); waiting;) {
                int owners[ahead], counted[ahead], places[ahead];
                I starts[ahead];
                T factors[ahead];
#pragma unroll
                for (int i = 0; i < ahead; ++i, waiting &= waiting - 1) {
                    owners[i] = (__ffs(waiting) - 1) & 31;
                    starts[i] = shuffle(start, owners[i]);
                    counted[i] = shuffle(waiting ? count : 0, owners[i]);
                    if (lane < counted[i]) {
                        places[i] = right.indices[starts[i] + lane] - low, factors[i] = right.values[starts[i] + lane];
                    }
                }
#pragma unroll
                for (int i = 0; i < ahead; ++i) {
                    const T scale = shuffle(value, owners[i]);
                    const auto add = [&](int at, T factor) { sums[at] = op::add(sums[at], op::multiply(scale, factor)); };
                    if (lane < counted[i]) add(places[i], factors[i]);
#pragma unroll 4
                    for (int j = lane + 32; j < counted[i]; j += 32) {
                        add(right.indices[starts[i] + j] - low, right.values[starts[i] + j]);
                    }
                    __syncwarp();
                }
            }
        }
        int kept = 0;
        for (int i = lane; i < window; i += 32) kept += cast<bool>(sums[i]);
        kept = sum_lanes(kept);
        __syncthreads();
        if (lane == 0) counts[warp] = kept;
        __syncthreads();
        i64 place = 0;
        for (int each = 0; each < warps; length += counts[each++]) {
            if (each == warp) place = slot + length;
        }
        for (int i = lane; i < window; i += 32) {
            const u32 keepers = __ballot_sync(whole_warp, cast<bool>(sums[i]));
            const i64 mine = place + __popc(keepers & ((1u << lane) - 1));
            if (keepers >> lane & 1) job.slots.sums[mine] = sums[i], job.slots.columns[mine] = low + i;
            place += __popc(keepers);
        }
    }
    if (threadIdx.x == 0) job.slots.lengths[row] = length;
}

// Otherwise the terms of all these rows are sorted together. A key is a row's place in `rows` times `width`, plus a
// column. The kernels come in the order below, with a sort of the keys after the first and a count after the second.
template <class K, class T, class I> struct Sorting {
    Slots<T, I> slots;
    const u32* rows;
    const i64* offsets;  // the terms of these rows before each
    K* keys;
    T* terms;
    const i64* order;
    T* sums;           // in that order, a column's at the first of its terms, and zero at the others
    const i64* ranks;  // how many before each are not zero
    i64 count, total, width;
};

template <class I> struct TermsOfRows {
    const u32* rows;
    const I* indptr;
    const i64* starts;
    BC_INLINE i64 operator[](i64 i) const { return starts[indptr[i64(rows[i]) + 1]] - starts[indptr[rows[i]]]; }
};

template <class K, class T, class I> BC_INLINE void expand_terms(Sorting<K, T, I> job) {
    const auto &left = job.slots.left, &right = job.slots.right;
    const i64 *starts = job.slots.starts, term = thread_number();
    if (term >= job.total) return;
    const i64 listed = first_above(job.offsets + 1, job.count, term), row = job.rows[listed];
    const I first = left.indptr[row], end = left.indptr[row + 1];
    const i64 slot = starts[first] + term - job.offsets[listed];
    const I owner = first + first_above(starts + first + 1, end - first, slot);
    const I entry = right.indptr[left.indices[owner]] + (slot - starts[owner]);
    job.keys[term] = listed * job.width + right.indices[entry];
    job.terms[term] = op::multiply(left.values[owner], right.values[entry]);
}

// The thread at the start of a run of equal keys sums it. Its whole warp helps with what is past the first few terms.
template <class K, class T, class I> BC_INLINE void sum_runs(Sorting<K, T, I> job) {
    constexpr int alone = 32;
    const i64 total = job.total, place = thread_number();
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
        rest = sum_lanes(rest);
        if (lane == owner) sum = op::add(sum, rest);
    }
    if (place < total) job.sums[place] = sum;
}

template <class K, class T, class I> BC_INLINE void place_sums(Sorting<K, T, I> job) {
    const i64 place = thread_number();
    if (place >= job.total) return;
    if (place < job.count) {
        job.slots.lengths[job.rows[place]] = job.ranks[job.offsets[place + 1]] - job.ranks[job.offsets[place]];
    }
    if (!cast<bool>(job.sums[place])) return;
    const K key = job.keys[job.order[place]], listed = key / K(job.width);
    const i64 slot = job.slots.of_row(job.rows[listed]) + job.ranks[place] - job.ranks[job.offsets[listed]];
    job.slots.sums[slot] = job.sums[place];
    job.slots.columns[slot] = key - listed * K(job.width);
}

}  // namespace sparse
