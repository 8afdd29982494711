// A CSR matrix, whose values are of type A, times a dense vector or C-ordered matrix of the result's type T.
#pragma once
#include "sparse/rows.cuh"

namespace sparse {

template <class A, class T, class I> struct Factors {
    T* out;
    const A* values;
    const I* indices;
    const I* indptr;
    const T* dense;
    const Cut* cuts;
    T* partials;
    i64 tiles, columns, panel;
    i64 row_step, column_step;  // of `dense`; only times_matrix, with a width of one, takes any but C order's
};

// Load what is read only once, so that it leaves the caches before the dense operand does.
template <class T> BC_INLINE T streamed(const T* address) {
#if BC_DEVICE
    if constexpr (is_same<T, i32> || is_same<T, i64> || is_same<T, f32> || is_same<T, f64>) return __ldcs(address);
#endif
    return *address;
}

template <class T, int width> BC_INLINE Pack<T, width> read_pack(const T* address) {
    if constexpr (width == 1) return {*address};
    else return load_pack<T, width>(address);
}

template <class T, int width> BC_INLINE void write_pack(T* address, Pack<T, width> pack) {
    if constexpr (width == 1) *address = pack[0];
    else store_pack(address, pack);
}

template <class A, class T, int width> BC_INLINE Pack<T, width> times(A value, Pack<T, width> factors) {
#pragma unroll
    for (int i = 0; i < width; ++i) factors[i] = op::multiply(cast<T>(value), factors[i]);
    return factors;
}

// A gap after every 32 elements keeps rows of any even length from sharing a bank.
BC_INLINE int padded(int place) { return place + (place >> 5); }

template <class T> BC_INLINE T sum_products(const T* products, int start, int end, int lanes) {
    T sum{};
    for (int i = start + (threadIdx.x & (lanes - 1)); i < end; i += lanes) sum = plus(sum, products[padded(i)]);
    return sum_lanes(sum, lanes);
}

// A block multiplies the entries of one tile, of at most threads * items, and then sums its rows from shared memory.
// A matrix whose rows are one pack wide counts as a vector.
template <int width, int threads, int items, class A, class T, class I>
BC_INLINE void times_vector(Factors<A, T, I> job) {
    constexpr int capacity = threads * items, terms_per_lane = 24;
    __shared__ Pack<T, width> products[capacity + capacity / 32];
    __shared__ u16 bounds[capacity + 2];

    const Cut from = job.cuts[blockIdx.x], to = job.cuts[blockIdx.x + 1];
    const int thread = threadIdx.x, entries = to.entry - from.entry;
    const int rows = to.row - from.row + 1;  // the first is the rest of an earlier tile's row, and may be empty

    I indices[items];
    A values[items];
#pragma unroll
    for (int i = 0; i < items; ++i) {
        if (const int place = thread + i * threads; place < entries) {
            indices[i] = streamed(job.indices + from.entry + place);
            values[i] = streamed(job.values + from.entry + place);
        }
    }
    if (thread == 0) bounds[0] = 0;
    for (int row = thread; row < rows; row += threads) {
        bounds[row + 1] = least<i64>(streamed(job.indptr + from.row + row), to.entry) - from.entry;
    }
    Pack<T, width> factors[items];
#pragma unroll
    for (int i = 0; i < items; ++i) {
        if (thread + i * threads < entries) factors[i] = read_pack<T, width>(job.dense + i64(indices[i]) * width);
    }
#pragma unroll
    for (int i = 0; i < items; ++i) {
        if (const int place = thread + i * threads; place < entries) {
            products[padded(place)] = times(values[i], factors[i]);
        }
    }
    __syncthreads();

    int shift = 0;
    while (shift < 5 && rows << (shift + 1) <= threads) ++shift;
    const int lanes = 1 << shift;
    for (int first = 0; first + ((thread & ~31) >> shift) < rows; first += threads >> shift) {
        const int row = first + (thread >> shift);
        const int start = row < rows ? bounds[row] : 0, end = row < rows ? bounds[row + 1] : 0;
        const bool leads = row < rows && !(thread & (lanes - 1)), is_long = end - start > terms_per_lane * lanes;
        auto sum = sum_products(products, start, is_long ? start : end, lanes);
        for (u32 waiting = __ballot_sync(whole_warp, leads && is_long); waiting; waiting &= waiting - 1) {
            const int owner = __ffs(waiting) - 1;
            const auto total = sum_products(products, shuffle(start, owner), shuffle(end, owner), 32);
            if (thread % 32 == owner) sum = total;
        }
        if (leads && row) write_pack(job.out + (from.row + row - 1) * width, sum);
        else if (leads && end) write_pack(job.partials + i64(blockIdx.x) * width, sum);
    }
}

// For a matrix whose rows are all long: a warp goes through a tile's rows, and leaves the whole cache to the vector.
template <int width, int ahead, class A, class T, class I> BC_INLINE void long_rows_times_vector(Factors<A, T, I> job) {
    const i64 tile = thread_number() / 32;
    if (tile >= job.tiles) return;
    const int lane = threadIdx.x % 32;
    const Cut from = job.cuts[tile], to = job.cuts[tile + 1];
    for (i64 next = from.row, start = from.entry; next <= to.row; ++next) {
        const int count = least<i64>(job.indptr[next], to.entry) - start;
        if (!count && next == from.row) continue;
        Pack<T, width> sum{};
        for (int first = lane; first < count; first += 32 * ahead) {
            I indices[ahead];
            A values[ahead];
#pragma unroll
            for (int i = 0; i < ahead; ++i) {
                const int place = least(first + 32 * i, count - 1);
                indices[i] = streamed(job.indices + start + place);
                values[i] = streamed(job.values + start + place);
            }
#pragma unroll
            for (int i = 0; i < ahead; ++i) {
                const auto term = times(values[i], read_pack<T, width>(job.dense + i64(indices[i]) * width));
                if (first + 32 * i < count) sum = plus(sum, term);
            }
        }
        sum = sum_lanes(sum);
        if (lane == 0) write_pack(next == from.row ? job.partials + tile * width : job.out + (next - 1) * width, sum);
        start += count;
    }
}

// A thread walks through one tile for `width` columns, and keeps `ahead` rows of the dense matrix in flight.
// All tiles go through one panel of that many threads' columns before the next, so that it may stay in the cache.
template <int width, int ahead, class A, class T, class I> BC_INLINE void times_matrix(Factors<A, T, I> job) {
    const i64 team = thread_number() / job.panel, tile = team % job.tiles;
    const i64 column = (team / job.tiles * job.panel + thread_number() % job.panel) * width;
    if (column >= job.columns) return;
    const Cut from = job.cuts[tile], to = job.cuts[tile + 1];
    const I last = to.entry - 1;
    const T* dense = job.dense + column * job.column_step;
    T* out = job.out + column;

    I row = from.row, end = job.indptr[row];  // the row after the one being summed, and where that begins
    T* target = end > from.entry ? job.partials + tile * job.columns + column : nullptr;
    Pack<T, width> sum{};
    const auto next_row = [&] {
        if (target) write_pack(target, sum);
        sum = {};
        target = out + row * job.columns;
        end = job.indptr[++row];
    };
    for (i64 first = from.entry; first <= last; first += ahead) {
        const int count = least<i64>(ahead, to.entry - first);
        A values[ahead];
        Pack<T, width> factors[ahead];
#pragma unroll
        for (int i = 0; i < ahead; ++i) {
            const I entry = i < count ? I(first + i) : last;
            values[i] = job.values[entry];
            factors[i] = read_pack<T, width>(dense + job.indices[entry] * job.row_step);
        }
#pragma unroll
        for (int i = 0; i < ahead; ++i) {
            if (i >= count) break;
            while (I(first + i) >= end) next_row();
            sum = plus(sum, times(values[i], factors[i]));
        }
    }
    while (row < to.row) next_row();
    if (target) write_pack(target, sum);
}

template <class T, class I> struct Samples {
    T* out;
    const I* rows;
    const I* columns;
    const T* left;
    const T* right;
    i64 count, length;
};

// The dot products of chosen rows of two C-ordered matrices. Each has `lanes` threads.
template <int width, int lanes, class T, class I> BC_INLINE void sample_products(Samples<T, I> job) {
    const i64 sample = thread_number() / lanes;
    T sum{};
    if (sample < job.count) {
        const T *left = job.left + job.rows[sample] * job.length, *right = job.right + job.columns[sample] * job.length;
#pragma unroll 4
        for (i64 i = threadIdx.x % lanes * width; i < job.length; i += lanes * width) {
            const auto a = read_pack<T, width>(left + i), b = read_pack<T, width>(right + i);
#pragma unroll
            for (int j = 0; j < width; ++j) sum = op::add(sum, op::multiply(a[j], b[j]));
        }
    }
    sum = sum_lanes(sum, lanes);
    if (sample < job.count && threadIdx.x % lanes == 0) job.out[sample] = sum;
}

}  // namespace sparse
