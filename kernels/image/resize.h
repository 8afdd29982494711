// Resizing, in two launches: `weigh` tabulates each row's and column's taps, and `resize` applies them, an axis at a
// time. baracuda/image/_sampling/filters.py has the same rules in NumPy, and says whose they are.
#pragma once
#include "pixels.h"

namespace image {

enum Filter { corner, centre, stepped, area, box, triangle, hamming, catmull_rom, sharp_cubic, lanczos3, lanczos4 };

constexpr int fraction_bits = 22;      // of integer weights
constexpr int most_stepped = 1 << 14;

struct alignas(8) Span { int first, count; };

// For each set of sizes, `length` spans; and for each set and tap, `length` weights. A lone tap has a second, of zero.
struct Axis {
    Span* spans;
    void* weights;
    i64 length, taps;
};

struct Weighing {
    Axis axes[2];
    i64* down_first;      // for each set, whether columns are resized before rows
    const Source* table;  // or null, if the sizes are those below
    const f64* boxes;     // top, left, height and width; or null
    i64 box_step, sizes[2], sets, filter, stretches;
    f64 reach;
};

BC_ROUTINE f64 sinc(f64 x) { return x == 0 ? 1 : lib::sin(x * lib::pi) / (x * lib::pi); }

BC_ROUTINE f64 filter_at(int filter, f64 x) {
    if (filter == box) return x > -0.5 && x <= 0.5;
    x = lib::fabs(x);
    if (filter == triangle) return x < 1 ? 1 - x : 0;
    if (filter == hamming) return x == 0 ? 1 : x < 1 ? sinc(x) * (f64(0.54f) + f64(0.46f) * lib::cos(x * lib::pi)) : 0;
    if (filter == lanczos3 || filter == lanczos4) {
        const f64 lobes = filter == lanczos3 ? 3 : 4;
        return x < lobes ? sinc(x) * sinc(x / lobes) : 0;
    }
    const f64 a = filter == catmull_rom ? -0.5 : -0.75;
    return x < 1 ? ((a + 2) * x - (a + 3)) * x * x + 1 : x < 2 ? (((x - 5) * x + 8) * x - 4) * a : 0;
}

template <class W> BC_INLINE W as_weight(f64 w) {
    if constexpr (is_float<W>) return W(w);
    else return W(w * (1 << fraction_bits) + (w < 0 ? -0.5 : 0.5));
}

BC_INLINE int nearest_pixel(int filter, int i, int length, f64 start, f64 extent) {
    const f64 scale = extent / length;
    if (filter == corner) return int(start + i * (1 / (length / extent)));
    f64 place = start + (i + 0.5) * scale;
    // Only between two pixels can the rounding of a running sum matter, and only if the step is not a short fraction.
    const bool tied = lib::fabs(place - lib::rint(place)) < 1e-3;
    const bool exact = scale * 0x1p20 == lib::floor(scale * 0x1p20) && start == 0;
    if (filter == stepped && length <= most_stepped && tied && !exact) {
        place = start + scale * 0.5;
        for (int step = 0; step < i; ++step) place += scale;
    }
    return int(place);
}

// What is resized along an axis: `size` pixels from `base`, and within those `extent` from `start`.
struct Side {
    int base = 0, size;
    f64 start = 0, extent;

    BC_INLINE Side(const Weighing& job, i64 set, bool across) {
        if (job.table) size = int(across ? job.table[set].width : job.table[set].height);
        else size = int(across ? job.sizes[1] : job.sizes[0]);
        extent = size;
        if (!job.boxes) return;
        // These comparisons are false for NaN.
        const f64 *sides = job.boxes + set * job.box_step + across, far = sides[0] + sides[2];
        const f64 low = sides[0] > 0 ? least(sides[0], f64(size)) : 0, high = far > low ? least(far, f64(size)) : low;
        base = least(int(low), size - 1);
        size = greatest(int(lib::ceil(high)) - base, 1);
        start = low - base, extent = high - low;
    }
};

template <class W> BC_INLINE void weigh(const Weighing& job, u32 block, int thread) {
    const i64 item = i64(block) * block_threads + thread, both = job.axes[0].length + job.axes[1].length;
    const i64 set = item / both;
    if (set >= job.sets) return;
    const bool across = item % both >= job.axes[0].length;
    const Axis axis = across ? job.axes[1] : job.axes[0];
    const int i = int(item % both - (across ? job.axes[0].length : 0));
    const int length = int(axis.length), filter = int(job.filter);
    const Side side(job, set, across);
    const int base = side.base, size = side.size;
    const f64 start = side.start, extent = side.extent;
    if (i == 0 && !across) {
        job.down_first[set] = size > length && size - length > 2 * (Side(job, set, true).size - job.axes[1].length);
    }
    const f64 scale = extent / length;
    Span& span = axis.spans[set * length + i];
    W* weights = static_cast<W*>(axis.weights) + set * axis.taps * length + i;
    const bool unchanged = start == 0 && extent == length;
    if (filter <= stepped || unchanged || scale < 1e-12) {
        const int pixel = unchanged ? i : scale < 1e-12 ? 0 : nearest_pixel(filter, i, length, start, extent);
        span = {base + least(pixel, size - 1), 1};
        weights[0] = as_weight<W>(1);
        if (axis.taps > 1) weights[length] = 0;
        return;
    }

    const f64 middle = start + (i + 0.5) * scale, left = start + i * scale, right = start + (i + 1) * scale;
    const f64 stretch = job.stretches ? greatest(scale, 1.0) : 1, reach = job.reach * stretch, squeeze = 1 / stretch;
    int low = int(lib::floor(filter == area ? left + 1e-7 * least(scale, 1.0) : middle - reach + 0.5));
    int high = int(filter == area ? lib::ceil(right - 1e-7 * least(scale, 1.0)) : lib::floor(middle + reach + 0.5));
    if (job.stretches) low = clamp(low, 0, size - 1), high = least(high, size);
    const int first = clamp(low, 0, size - 1);
    high = greatest(high, low + 1);
    if (least(high, size) - first > axis.taps) high = first + int(axis.taps);
    const auto weight = [&](int j) {
        if (filter == area) return least(right, j + 1.0) - greatest(left, f64(j));
        return filter_at(filter, (j - middle + 0.5) * squeeze);
    };
    f64 total = 0, gathered = 0;
    for (int j = low; j < high; ++j) total += weight(j);
    int count = 0;
    for (int j = low; j < high; ++j) {
        // A tap outside the image adds to that of the edge.
        gathered += total != 0 ? weight(j) / total : j == low;
        if (j == high - 1 || (j >= 0 && j < size - 1)) {
            weights[i64(count++) * length] = as_weight<W>(gathered);
            gathered = 0;
        }
    }
    span = {base + first, count};
    if (count == 1 && axis.taps > 1) weights[length] = 0;
}

template <int capacity> struct Resizing {
    Target target;
    Axis axes[2];
    const i64* down_first;
    i64 set_step;  // 0 if all samples share the tables, or else 1
    Sources<capacity> sources;
};

// A thread's column of the result. With `taps`, no span along a row is longer, and its weights stay in registers.
// If `rounds`, the first pass gives pixels of the image's type.
template <class Format, class W, int taps, bool rounds, bool words> struct Column {
    using T = typename Format::T;
    static constexpr int group = Format::group;
    using Sum = Pixel<W, group>;
    using I = typename Format::Index;

    const typename Format::Reader& source;
    Span span;
    const W* weights;
    int length;
    W kept[taps ? taps : 1];

    BC_INLINE Column(const typename Format::Reader& source, const Axis& axis, i64 set, int x)
        : source(source), span(axis.spans[set * axis.length + x]),
          weights(static_cast<const W*>(axis.weights) + set * axis.taps * axis.length + x), length(int(axis.length)) {
#pragma unroll
        for (int k = 0; k < taps; ++k) kept[k] = k < span.count ? weights[I(k) * length] : 0;
    }

    BC_INLINE const T* start(int y) const { return source.address(y, span.first); }

    static BC_INLINE Sum zero() {
        Sum sum;
#pragma unroll
        for (int c = 0; c < group; ++c) sum[c] = is_float<W> ? 0 : 1 << (fraction_bits - 1);
        return sum;
    }

    template <class Out> static BC_INLINE Out finished(W sum) {
        if constexpr (is_float<W>) return rounded<Out>(sum);
        else return Out(clamp(sum >> fraction_bits, 0, 255));
    }

    template <class Out> static BC_INLINE Pixel<Out, group> pixel_of(const Sum& sum) {
        Pixel<Out, group> pixel;
#pragma unroll
        for (int c = 0; c < group; ++c) pixel[c] = finished<Out>(sum[c]);
        return pixel;
    }

    template <class V> static BC_INLINE void add(Sum& sum, W weight, const Pixel<V, group>& pixel) {
#pragma unroll
        for (int c = 0; c < group; ++c) sum[c] = multiply_add(weight, as_number<W>(pixel[c]), sum[c]);
    }

    static BC_INLINE void add_sum(Sum& sum, W weight, const Sum& row) {
#pragma unroll
        for (int c = 0; c < group; ++c) sum[c] = multiply_add(weight, row[c], sum[c]);
    }

    BC_INLINE Sum at_row(int y) const {
        Sum sum = zero();
        const T* first = start(y);
        if constexpr (taps > 0) {
#pragma unroll
            for (int k = 0; k < taps; ++k) {
                // Choosing the value, and not whether to add it, leaves no branch between the loads.
                Pixel<typename Either<is_float<T>, T, int>::type, group> wide = {};
                if (k == 0 || k < span.count) {
                    const auto pixel = source.template load<words>(first + k * source.column);
#pragma unroll
                    for (int c = 0; c < group; ++c) wide[c] = pixel[c];
                }
                add(sum, kept[k], wide);
            }
        } else {
#pragma unroll 4
            for (int k = 0; k < span.count; ++k) {
                add(sum, weights[I(k) * length], source.template load<words>(first + k * source.column));
            }
        }
        return between_passes(sum);
    }

    // A whole pixel, with the passes in the other order. Nothing is shared with its neighbours.
    BC_INLINE Sum down_first(Span rows, const W* row_weights, int height) const {
        Sum sum = zero();
        for (int k = 0; k < span.count; ++k) {
            Sum column = zero();
#pragma unroll 4
            for (int j = 0; j < rows.count; ++j) {
                add(column, row_weights[I(j) * height], source.template load<words>(rows.first + j, span.first + k));
            }
            add_sum(sum, weights[I(k) * length], between_passes(column));
        }
        return sum;
    }

    static BC_INLINE Sum between_passes(Sum sum) {
        if constexpr (rounds) {
#pragma unroll
            for (int c = 0; c < group; ++c) sum[c] = as_number<W>(finished<T>(sum[c]));
        }
        return sum;
    }
};

// A thread's `turns` pixels of one band. With `taps` of 1 or 2, no span along either axis is longer.
template <class Format, int taps, bool words, class Across, class W>
BC_INLINE void resize_band(const Across& column, const Span* row_spans, const W* weights, int top, int height,
                           Pixel<typename Format::Result, Format::group>* results) {
    using Out = typename Format::Result;
    using I = typename Format::Index;
    Span spans[turns];
    typename Across::Sum sums[turns];
    int rows[turns];
#pragma unroll
    for (int r = 0; r < turns; ++r) {
        rows[r] = least(top + r, height - 1);
        spans[r] = row_spans[rows[r]];
        sums[r] = Across::zero();
    }
    int done = 0;
#pragma unroll
    for (int r = 0; r < turns; ++r) {
        if constexpr (taps == 1 && is_same<typename Format::T, Out>) {
            results[r] = column.source.template load<words>(column.start(spans[r].first));
        } else {
            if constexpr (taps == 1 || taps == 2) {
                // With no branch, all the loads are in flight together.
#pragma unroll
                for (int k = 0; k < taps; ++k) {
                    const int tap = k < spans[r].count ? k : 0;
                    const auto row = column.at_row(spans[r].first + tap);
                    const W weight = weights[I(k) * height + rows[r]];
                    if (k == 0 || tap == k || !is_float<typename Format::T>) Across::add_sum(sums[r], weight, row);
                }
            } else {
                // Spans only move forward, so a row of the image is resized once, for all the turns that need it.
                const int end = spans[r].first + spans[r].count;
#pragma unroll 1
                for (int y = greatest(done, spans[r].first); y < end; ++y) {
                    const auto row = column.at_row(y);
#pragma unroll
                    for (int later = r; later < turns; ++later) {
                        const int k = y - spans[later].first;
                        if (later == r || u32(k) < u32(spans[later].count)) {
                            Across::add_sum(sums[later], weights[I(k) * height + rows[later]], row);
                        }
                    }
                }
                done = greatest(done, end);
            }
            results[r] = Across::template pixel_of<Out>(sums[r]);
        }
    }
}

template <class Format, class W, int taps, bool rounds, bool words, class Job>
BC_INLINE void resize_column(const Job& job, const Tile& tile, const typename Format::Reader& source, int top, int x) {
    using Across = Column<Format, W, taps, rounds, words>;
    using Out = typename Format::Result;
    const i64 set = tile.sample * job.set_step;
    const Axis& down = job.axes[0];
    const int height = int(down.length);
    const Across column(source, job.axes[1], set, x);
    const Span* spans = down.spans + set * height;
    const W* weights = static_cast<const W*>(down.weights) + set * down.taps * height;
    const auto target = Format::writer(job.target, tile);
#pragma unroll 1
    for (; top < tile.bottom; top += band_height) {
        if constexpr (rounds) {
            if (job.down_first[set]) {
#pragma unroll 1
                for (int y = top; y < least(top + turns, height); ++y) {
                    const auto sum = column.down_first(spans[y], weights + y, height);
                    target.store(y, x, Across::template pixel_of<Out>(sum));
                }
                continue;
            }
        }
        Pixel<Out, Format::group> results[turns];
        resize_band<Format, taps, words>(column, spans, weights, top, height, results);
#pragma unroll
        for (int r = 0; r < turns; ++r) {
            if (top + r < height) target.store(top + r, x, results[r]);
        }
    }
}

template <class Format, class W, int taps, bool rounds, class Job>
BC_INLINE void resize(const Job& job, u32 block, int thread) {
    const Tile tile(job.target, block, Format::group);
    const int x = tile.left + thread % tile_width, top = tile.top + thread / tile_width * turns;
    if (x >= job.target.width || top >= job.target.height) return;
    const auto source = Format::reader(job.sources, job.target, tile);
    if constexpr (Format::may_have_words) {
        if (source.has_words()) return resize_column<Format, W, taps, rounds, true>(job, tile, source, top, x);
    }
    resize_column<Format, W, taps, rounds, false>(job, tile, source, top, x);
}

}  // namespace image
