// Separable filters, over a C-contiguous array that is seen as planes of rows of pixels. `Down` and `Across` are of
// lines.cuh. The elements are `In`, the arithmetic is in `V`, and a pass's results are cast to `Out` unless `rounded`.
#pragma once
#include "ndimage/lines.cuh"
#include "ndimage/tiles.cuh"

namespace filtering {

struct Passes {
    void* out;
    const void* in;
    const void* down_weights;
    const void* across_weights;
    f64 cval;
    Line down, across;
    i64 width;    // of a row, in elements
    i64 columns;  // of a tile
    i64 per_set;  // how many elements share a set of weights, or 0 for all
    Divisor first_tiles, second_tiles;
    i64 rows_first;  // whether neighbouring blocks lie down the rows, so that the cache still has what they share
    i64 size;
};

template <class In_, class Out_, class V_, bool rounded_, bool has_constant_> struct Types {
    using In = In_;
    using Out = Out_;
    using V = V_;
    static constexpr bool rounded = rounded_, has_constant = has_constant_;

    static BC_INLINE V between(V x) {
        if constexpr (rounded || is_same<V, Promoted<Out>> && sizeof(V) == sizeof(Out)) return x;
        else return cast<V>(cast<Out>(x));
    }
};

struct Corner {
    int column, row, columns, rows;
    int index;  // of the plane
    i64 plane;  // its offset
    i64 set;

    BC_INLINE Corner(const Passes& job) : index(blockIdx.x) {
        const int first = job.first_tiles.split(index), second = job.second_tiles.split(index);
        column = (job.rows_first ? second : first) * int(job.columns);
        row = (job.rows_first ? first : second) * tile_rows;
        columns = min(int(job.columns), int(job.width) - column);
        rows = int(job.down.length) - row;
        plane = index * job.down.length * job.width;
        set = job.per_set ? plane / job.per_set : 0;
    }
};

// Lists the rows of the input that a tile's windows reach.
template <class Down, int most_taps> BC_INLINE const int* list_rows(const Line& line, int first) {
    __shared__ __align__(16) int rows[(Down::fixed_taps ? Down::fixed_taps : most_taps) + tile_rows - 1];
    for (int k = threadIdx.x; k < int(line.taps) + tile_rows - 1; k += blockDim.x) {
        rows[k] = inside(first - int(line.lead) + k, int(line.length), int(line.mode));
    }
    __syncthreads();
    return rows;
}

template <class T>
BC_INLINE typename T::V load_in_row(const Column<typename T::In>& column, int row, const Passes& job) {
    using V = typename T::V;
    if (T::has_constant && row < 0) return constant_of<V>(job.cval);
    return cast<V>(column[row]);
}

// A pass down the rows, straight from memory. `Across` may be a short pass that comes before it.
template <class T, class Down, class Across, int channels, int most_taps> BC_INLINE void down_rows(const Passes& job) {
    using V = typename T::V;
    const Corner corner(job);
    const Down down(job.down, job.down_weights, corner.set);
    const Across across(job.across, job.across_weights, corner.set);
    const int* rows = list_rows<Down, most_taps>(job.down, corner.row);
    if (int(threadIdx.x) >= corner.columns) return;
    const int column = corner.column + threadIdx.x;
    const auto* in = static_cast<const typename T::In*>(job.in) + corner.plane;

    V results[tile_rows];
    if constexpr (is_same<Across, Untouched>) {
        const Column<typename T::In> own(in + column, job.width);
        down.apply(results, [&](int k) { return load_in_row<T>(own, rows[k], job); });
    } else {
        int places[Across::fixed_taps];
#pragma unroll
        for (int tap = 0; tap < Across::fixed_taps; ++tap) {
            const int place = column + (tap - int(job.across.lead)) * channels;
            places[tap] = inside_row(place, int(job.across.length), channels, int(job.across.mode));
        }
        V first[Down::fixed_taps + tile_rows - 1];
#pragma unroll
        for (int k = 0; k < Down::fixed_taps + tile_rows - 1; ++k) {
            const int row = rows[k];
            V one[1];
            across.apply(one, [&](int tap) {
                const Column<typename T::In> beside(in + places[tap], job.width);
                return load_in_row<T>(beside, T::has_constant && places[tap] < 0 ? -1 : row, job);
            });
            first[k] = T::has_constant && row < 0 ? constant_of<V>(job.cval) : T::between(one[0]);
        }
        down.apply(results, [&](int k) { return first[k]; });
    }
    auto* out = static_cast<typename T::Out*>(job.out) + corner.plane + corner.row * job.width + column;
    store_column<tile_rows>(out, job.width, corner.rows,
                            [&](int row) { return converted<typename T::Out, T::rounded>(results[row]); });
}

// A pass down the rows into a tile, if there is one, and then a pass across the tile.
template <class T, class Down, class Across, int channels, int most_taps, int most_threads>
BC_INLINE void down_and_across(const Passes& job) {
    using V = typename T::V;
    constexpr int pitch = pitch_of<V, most_threads, channels>;
    __shared__ V tile[tile_rows * pitch];
    const Corner corner(job);
    const Down down(job.down, job.down_weights, corner.set);
    const Across across(job.across, job.across_weights, corner.set);
    const int place = corner.column - int(job.across.lead) * channels + int(threadIdx.x);
    const int column = inside_row(place, int(job.across.length), channels, int(job.across.mode));
    const int* rows = list_rows<Down, most_taps>(job.down, corner.row);

    if (int(threadIdx.x) < corner.columns + (int(job.across.taps) - 1) * channels) {
        V results[tile_rows];
        const bool outside = T::has_constant && column < 0;
        const auto* in = static_cast<const typename T::In*>(job.in) + corner.plane;
        const Column<typename T::In> own(in + (outside ? 0 : column), job.width);
        down.apply(results, [&](int k) { return load_in_row<T>(own, rows[k], job); });
#pragma unroll
        for (int row = 0; row < tile_rows; ++row) {
            const V value = is_same<Down, Untouched> ? results[row] : T::between(results[row]);
            tile[row * pitch + threadIdx.x] = outside ? constant_of<V>(job.cval) : value;
        }
    }
    __syncthreads();

    const Run<channels> run;
    V results[run_length];
    const V* window = tile + run.row * pitch + run.start;
    if (run.start < corner.columns) across.apply(results, [&](int k) { return window[k * channels]; });
    auto* out = static_cast<typename T::Out*>(job.out) + corner.plane + corner.row * job.width + corner.column;
    store_runs<T::rounded, pitch, channels>(results, tile, out, int(job.width), corner.rows, corner.columns);
}

// A pass across a piece of one row, for signals and for long windows.
template <class T, class Across, int channels, int capacity> BC_INLINE void across_row(const Passes& job) {
    using V = typename T::V;
    __shared__ V piece[capacity];
    int row = blockIdx.x;
    const int first = job.first_tiles.split(row) * int(job.columns), threads = blockDim.x, thread = threadIdx.x;
    const int columns = min(int(job.columns), int(job.width) - first);
    const int from = first - int(job.across.lead) * channels, span = columns + (int(job.across.taps) - 1) * channels;
    const Across across(job.across, job.across_weights, job.per_set ? row * job.width / job.per_set : 0);
    const auto* in = static_cast<const typename T::In*>(job.in) + row * job.width;

    // The ends are filled in afterwards, so that these loads are all in flight at once.
    const int low = max(0, -from), high = min(span, int(job.width) - from);
    for (int start = low + thread; start < high; start += (run_length + 1) * threads) {
        typename T::In loaded[run_length + 1];
#pragma unroll
        for (int i = 0; i <= run_length; ++i) loaded[i] = in[from + min(start + i * threads, high - 1)];
#pragma unroll
        for (int i = 0; i <= run_length; ++i) {
            if (start + i * threads < high) piece[start + i * threads] = cast<V>(loaded[i]);
        }
    }
    for (int k = thread; k < low + span - high; k += threads) {
        const int place = k < low ? k : k - low + high;
        const int column = inside_row(from + place, int(job.across.length), channels, int(job.across.mode));
        piece[place] = column < 0 ? constant_of<V>(job.cval) : cast<V>(in[column]);
    }
    __syncthreads();

    V results[run_length];
    const int start = thread / channels * run_length * channels + thread % channels;
    if (start < columns) across.apply(results, [&](int k) { return piece[start + k * channels]; });
    __syncthreads();
    if (start < columns) {
#pragma unroll
        for (int i = 0; i < run_length; ++i) piece[start + i * channels] = results[i];
    }
    __syncthreads();
    auto* out = static_cast<typename T::Out*>(job.out) + row * job.width + first;
#pragma unroll
    for (int i = 0; i < run_length; ++i) {
        const int place = thread + i * threads;
        if (place < columns) out[place] = converted<typename T::Out, T::rounded>(piece[place]);
    }
}

// Any pass at all, with a thread for each result. `I` is the type of an index.
template <class T, class Down, class I> BC_INLINE void down_any(const Passes& job) {
    using V = typename T::V;
    const I thread = I(blockIdx.x) * I(blockDim.x) + I(threadIdx.x), place = min(thread, I(job.size - 1));
    const I width = I(job.width), length = I(job.down.length), row = place / width % length;
    const Down down(job.down, job.down_weights, job.per_set ? place / job.per_set : 0);
    if (thread != place) return;
    const auto* in = static_cast<const typename T::In*>(job.in) + (place - row * width);
    V result[1];
    down.apply(result, [&](int k) {
        const I source = inside(row - I(job.down.lead) + k, length, int(job.down.mode));
        return source < 0 ? constant_of<V>(job.cval) : cast<V>(in[source * width]);
    });
    static_cast<typename T::Out*>(job.out)[place] = converted<typename T::Out, T::rounded>(result[0]);
}

}  // namespace filtering
