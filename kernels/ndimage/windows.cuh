// Filters that are not separable, over a C-contiguous array. In a tiled kernel, the last two axes are a tile's rows
// and pixels, and the channels of a pixel are no axis.
#pragma once
#include "ndimage/lines.cuh"
#include "ndimage/tiles.cuh"

namespace filtering {

struct Axis {
    i64 length, taps, lead;
};

template <int rank_> struct Windows {
    static constexpr int rank = rank_;
    void* out;
    const void* in;
    const void* entries;  // a weight or a flag for each element of the window
    const f64* heights;
    f64 cval;
    i64 mode, size;
    i64 taps;     // of the whole window
    i64 per_set;  // how many elements share a set of weights, or 0 for all
    i64 width, columns, rows;  // of the array in elements, and of a tile
    Divisor column_tiles, row_tiles;
    Axis axes[rank];
};

struct Tile {
    int column, row, plane, columns, rows;
    i64 offset;

    template <class Job> BC_INLINE Tile(const Job& job) : plane(blockIdx.x) {
        const i64 height = job.axes[Job::rank - 2].length;
        column = job.column_tiles.split(plane) * int(job.columns);
        row = job.row_tiles.split(plane) * int(job.rows);
        columns = min(int(job.columns), int(job.width) - column);
        rows = min(int(job.rows), int(height) - row);
        offset = (plane * height + row) * job.width + column;
    }

    // Which of all the array's rows is the k-th that the windows reach in one of their planes; -1 for the constant.
    template <class Job> BC_INLINE int source(const Job& job, int window_plane, int k) const {
        const Axis& down = job.axes[Job::rank - 2];
        int index = inside(row - int(down.lead) + k, int(down.length), int(job.mode)), rest = plane;
        int total = index, step = int(down.length);
        bool outside = index < 0;
#pragma unroll
        for (int axis = Job::rank - 3; axis >= 0; --axis) {
            const int length = int(job.axes[axis].length), taps = int(job.axes[axis].taps);
            const int wanted = axis ? rest % length + window_plane % taps : rest + window_plane;
            index = inside(wanted - int(job.axes[axis].lead), length, int(job.mode));
            outside |= index < 0;
            total += index * step;
            step *= length, rest /= length, window_plane /= taps;
        }
        return outside ? -1 : total;
    }
};

// The weights or flags for the element at some offset.
template <class Step, class Job> BC_INLINE auto entries_at(const Job& job, i64 offset) {
    return typename Step::Table{job.entries} + (job.per_set ? offset / job.per_set * job.taps : 0);
}

// For a window of a few rows and pixels, a thread takes one column of a tile, straight from memory.
template <class In, class Out, class Step, bool rounded, bool has_constant, int down, int across, int channels,
          int most_planes, class Job>
BC_INLINE void small_window(const Job& job) {
    using V = decltype(Step::start());
    constexpr int reached = tile_rows + down - 1;
    __shared__ int sources[most_planes * reached];
    const Tile tile(job);
    const int thread = threadIdx.x, planes = Job::rank > 2 ? int(job.taps) / (down * across) : 1;
    for (int k = thread; k < planes * reached; k += blockDim.x) sources[k] = tile.source(job, k / reached, k % reached);
    const Axis& along = job.axes[Job::rank - 1];
    int columns[across];
#pragma unroll
    for (int tap = 0; tap < across; ++tap) {
        const int place = tile.column + thread + (tap - int(along.lead)) * channels;
        columns[tap] = inside_row(place, int(along.length), channels, int(job.mode));
    }
    __syncthreads();
    if (thread >= tile.columns) return;

    V results[tile_rows];
#pragma unroll
    for (int row = 0; row < tile_rows; ++row) results[row] = Step::start();
    auto entries = entries_at<Step>(job, tile.offset);
#pragma unroll 1
    for (int plane = 0; plane < planes; ++plane, entries = entries + down * across) {
        // All the loads come first, so that they are in flight together.
        In loaded[across][reached];
        const int* rows = sources + plane * reached;
#pragma unroll
        for (int tap = 0; tap < across; ++tap) {
            const Column<In> column(static_cast<const In*>(job.in) + max(columns[tap], 0), job.width);
#pragma unroll
            for (int k = 0; k < reached; ++k) loaded[tap][k] = column[has_constant ? max(rows[k], 0) : rows[k]];
        }
        V values[across][reached];
#pragma unroll
        for (int tap = 0; tap < down * across; ++tap) {
            const int first = tap / across, side = tap % across;
#pragma unroll
            for (int k = first ? first + tile_rows - 1 : 0; k < first + tile_rows; ++k) {
                const bool outside = has_constant && (rows[k] | columns[side]) < 0;
                values[side][k] = outside ? constant_of<V>(job.cval) : cast<V>(loaded[side][k]);
            }
            const auto entry = entries[tap];
            if (!Step::counts(entry)) continue;
#pragma unroll
            for (int row = 0; row < tile_rows; ++row) {
                results[row] = Step::take(results[row], values[side][first + row], entry);
            }
        }
    }
    store_column<tile_rows>(static_cast<Out*>(job.out) + tile.offset + thread, job.width, tile.rows,
                            [&](int row) { return converted<Out, rounded>(results[row]); });
}

// The window is taken `chunk` of its rows at a time, in C order, which is the order of SciPy's sum.
template <class In, class Out, class Step, bool rounded, bool has_constant, int fixed, int chunk, int channels,
          int most_threads, class Job>
BC_INLINE void tiled_window(const Job& job) {
    using V = decltype(Step::start());
    constexpr int pitch = pitch_of<V, most_threads, channels>, held_rows = tile_rows + chunk - 1;
    __shared__ V held[held_rows * pitch];
    __shared__ __align__(16) int sources[2][16];
    static_assert(held_rows <= 16);
    const Tile tile(job);
    const Axis &down = job.axes[Job::rank - 2], &across = job.axes[Job::rank - 1];
    const int thread = threadIdx.x, taps = fixed ? fixed : int(across.taps);
    const int place = tile.column - int(across.lead) * channels + thread;
    const int column = inside_row(place, int(across.length), channels, int(job.mode));
    const Column<In> in(static_cast<const In*>(job.in) + column, job.width);
    auto entries = entries_at<Step>(job, tile.offset);
    const Run<channels> run;

    V results[run_length];
#pragma unroll
    for (int i = 0; i < run_length; ++i) results[i] = Step::start();
    if (thread < held_rows) sources[0][thread] = tile.source(job, 0, thread);
    for (int plane = 0, first = 0, turn = 0, left = int(job.taps); left > 0; turn ^= 1) {
        __syncthreads();
        if (thread < tile.columns + (taps - 1) * channels) {
#pragma unroll
            for (int k = 0; k < held_rows; ++k) {
                const int source = sources[turn][k];
                const bool outside = has_constant && (source < 0 || column < 0);
                held[k * pitch + thread] = outside ? constant_of<V>(job.cval) : cast<V>(in[source]);
            }
        }
        const int count = min(chunk, int(down.taps) - first);
        first += count, left -= count * taps;
        if (first == int(down.taps)) first = 0, ++plane;
        if (left > 0 && thread < held_rows) sources[turn ^ 1][thread] = tile.source(job, plane, first + thread);
        __syncthreads();
        if (run.start < tile.columns) {
            for (int k = 0; k < count; ++k) {
                const V* window = held + (run.row + k) * pitch + run.start;
                add_row<Step, fixed>(results, entries + k * taps, taps, [&](int at) { return window[at * channels]; });
            }
        }
        entries = entries + count * taps;
    }
    Out* out = static_cast<Out*>(job.out) + tile.offset;
    store_runs<rounded, pitch, channels>(results, held, out, int(job.width), tile.rows, tile.columns);
}

// The window of one element, read straight from memory. `I` is the type of an index.
template <class In, class I, class Job> struct Neighbours {
    const Job& job;
    I place, indices[Job::rank];

    BC_INLINE Neighbours(const Job& job) : job(job), place(I(blockIdx.x) * I(blockDim.x) + I(threadIdx.x)) {
        I rest = place;
#pragma unroll
        for (int axis = Job::rank - 1; axis >= 0; --axis) {
            indices[axis] = rest % I(job.axes[axis].length);
            rest /= I(job.axes[axis].length);
        }
    }

    // Calls `visit(tap, address)` in C order. The address is null for the constant.
    template <int axis = 0, class Visit> BC_INLINE void each(Visit visit, int tap = 0, I offset = 0) const {
        if constexpr (axis == Job::rank) {
            visit(tap, offset < 0 ? nullptr : static_cast<const In*>(job.in) + offset);
        } else {
            const Axis& along = job.axes[axis];
#pragma unroll 1
            for (int k = 0; k < int(along.taps); ++k) {
                const I index = inside(indices[axis] - I(along.lead) + k, I(along.length), int(job.mode));
                const I deeper = offset < 0 || index < 0 ? -1 : offset * I(along.length) + index;
                each<axis + 1>(visit, tap * int(along.taps) + k, deeper);
            }
        }
    }
};

template <class In, class Out, class Step, bool rounded, class I, class Job> BC_INLINE void any_window(const Job& job) {
    using V = decltype(Step::start());
    const Neighbours<In, I, Job> neighbours(job);
    if (neighbours.place >= job.size) return;
    const auto entries = entries_at<Step>(job, neighbours.place);
    V result = Step::start();
    neighbours.each([&](int tap, const In* element) {
        if (!Step::counts(entries[tap])) return;
        result = Step::take(result, element ? cast<V>(*element) : constant_of<V>(job.cval), entries[tap]);
    });
    static_cast<Out*>(job.out)[neighbours.place] = converted<Out, rounded>(result);
}

// Erosion or dilation with heights. SciPy adds the first height as a double, and the others as elements, which wrap.
template <class In, class Out, class Op, class I, class Job> BC_INLINE void with_heights(const Job& job) {
    using V = Promoted<In>;
    const Neighbours<In, I, Job> neighbours(job);
    if (neighbours.place >= job.size) return;
    f64 result = 0;
    bool first = true;
    neighbours.each([&](int tap, const In* element) {
        if (!static_cast<const u8*>(job.entries)[tap]) return;
        const V x = element ? promoted(*element) : constant_of<V>(job.cval);
        const f64 height = is_same<Op, Least> ? -job.heights[tap] : job.heights[tap];
        f64 value;
        if constexpr (is_float<In>) value = x + V(height);
        else value = f64(In(u64(x) + u64(cast<In>(height))));
        result = first ? f64(x) + height : Op::of(result, value);
        first = false;
    });
    static_cast<Out*>(job.out)[neighbours.place] = cast<Out>(result);
}

}  // namespace filtering
