// Sharing the rows of a CSR matrix out evenly, whatever their lengths, with no atomic sums.
//
// Lay the rows end to end, each as one item for itself and one for each entry, and cut that line into tiles of equal
// length. A cut within a short row moves to the row's end. The tile in which a row begins writes its result. A tile
// that begins within a long row writes that part's sum to `partials`, and `add_partials` adds those in a fixed order.
#pragma once
#include "complex.h"
#include "reduce.cuh"

namespace sparse {

using namespace bc;

BC_INLINE i64 thread_number() { return i64(blockIdx.x) * blockDim.x + threadIdx.x; }
template <class T> BC_INLINE T least(T a, T b) { return b < a ? b : a; }

// The index of the first of `count` rising numbers that is above `value`.
template <class T, class N> BC_INLINE N first_above(const T* numbers, N count, i64 value) {
    N low = 0;
    while (low < count) {
        const N middle = low + (count - low) / 2;
        if (numbers[middle] <= value) low = middle + 1;
        else count = middle;
    }
    return low;
}

template <class T> BC_INLINE T plus(T a, T b) { return op::add(a, b); }

template <class T, int width> BC_INLINE Pack<T, width> plus(Pack<T, width> a, Pack<T, width> b) {
#pragma unroll
    for (int i = 0; i < width; ++i) a[i] = op::add(a[i], b[i]);
    return a;
}

template <class T> struct Total {
    using State = T;
    static BC_INLINE T combine(T a, T b) { return plus(a, b); }
};

// The sum over each run of `lanes` threads, a power of two. The whole warp makes the call.
template <class T> BC_INLINE T sum_lanes(T value, int lanes = 32) { return combine_in_warp<Total<T>>(value, 1, lanes); }

// The first row that begins in a tile, and the tile's first entry.
struct alignas(16) Cut {
    i64 row, entry;
};

template <class I> struct Cutting {
    Cut* cuts;
    const I* indptr;
    i64 rows, tiles, tile_items, short_row;
};

template <class I> BC_INLINE void cut_rows(Cutting<I> job) {
    const i64 tile = thread_number();
    if (tile > job.tiles) return;
    const i64 item = least(tile * job.tile_items, job.rows + job.indptr[job.rows]);
    i64 row = 0;
    for (i64 end = job.rows; row < end;) {
        const i64 middle = (row + end) / 2;
        if (job.indptr[middle] + middle < item) row = middle + 1;
        else end = middle;
    }
    const bool splits = row > 0 && job.indptr[row] - job.indptr[row - 1] > job.short_row;
    job.cuts[tile] = {row, splits ? item - row : job.indptr[row]};
}

// One launch adds this many of a row's partial sums. The next has `step` that many times greater.
constexpr int partials_at_once = 64;

template <class T, class I> struct Partials {
    T* out;
    T* partials;
    const I* indptr;
    const Cut* cuts;
    i64 tiles, tile_items, columns, step;
};

template <class T, class I> BC_INLINE void add_partials(Partials<T, I> job) {
    const i64 tile = thread_number() / job.columns, column = thread_number() % job.columns;
    if (tile >= job.tiles) return;
    const Cut cut = job.cuts[tile];
    if (cut.entry == job.indptr[cut.row]) return;
    const i64 row = cut.row - 1, span = job.step * partials_at_once;
    const i64 first = (job.indptr[row] + row) / job.tile_items + 1;
    const i64 count = (job.indptr[row + 1] + row) / job.tile_items + 1 - first;
    if ((tile - first) % span || (job.step > 1 && count <= job.step)) return;

    T* mine = job.partials + tile * job.columns + column;
    const i64 end = least(span, first + count - tile);
    T sum{};
#pragma unroll 8
    for (i64 i = 0; i < end; i += job.step) sum = op::add(sum, mine[i * job.columns]);
    T& result = job.out[row * job.columns + column];
    if (count <= span) result = op::add(result, sum);
    else *mine = sum;
}

}  // namespace sparse
