// A tile of eight rows in shared memory. It is filled and stored with a thread for each column. In between, a thread
// computes a run of nine pixels in one row and channel.
#pragma once
#include "ndimage/edges.cuh"

namespace filtering {

constexpr int tile_rows = 8;
constexpr int run_length = 9;

// With runs of nine and this pitch, the threads of a warp read different banks. The last run may pass a row's end.
template <class V, int columns, int channels>
constexpr int pitch_of = (columns + (run_length - 1) * channels + 31) / 32 * 32 + 16 / int(sizeof(V));

template <int channels> struct Run {
    int row, start;

    BC_INLINE Run() : row(threadIdx.x % tile_rows) {
        const int place = threadIdx.x / tile_rows;
        start = place / channels * run_length * channels + place % channels;
    }
};

// Stores go through the tile, so that they coalesce. `out` is the tile's corner, and `width` that of the array.
template <bool rounded, int pitch, int channels, class V, class Out>
BC_INLINE void store_runs(const V (&results)[run_length], V* tile, Out* out, int width, int rows, int columns) {
    const Run<channels> run;
    __syncthreads();
    if (run.start < columns) {
#pragma unroll
        for (int i = 0; i < run_length; ++i) tile[run.row * pitch + run.start + i * channels] = results[i];
    }
    __syncthreads();
    if (int(threadIdx.x) >= columns) return;
    store_column<tile_rows>(out + threadIdx.x, width, rows,
                            [&](int row) { return converted<Out, rounded>(tile[row * pitch + threadIdx.x]); });
}

}  // namespace filtering
