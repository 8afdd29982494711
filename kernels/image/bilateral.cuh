// The bilateral filter, and the joint one. A block keeps its tile in shared memory as floats, with as much round it as
// `span` by `span` taps reach. A wider window is taken in several such parts.
#pragma once
#include "math_library.h"

namespace bilateral {

using namespace bc;

constexpr int across = 32, down = 8;  // threads

struct View {
    i64 image, row, column, channel;
};

struct Job {
    void* out;
    const void *source, *guide;
    // For each image: the radius, what squared differences of colour and of place are multiplied by to give powers of
    // two, and the constant border.
    const void* settings;
    // For each row from -reach to height + reach, then likewise each column: which it copies, or -1 for the constant.
    const i32* origins;
    i64 height, width, reach, settings_stride;
    View out_strides, source_strides, guide_strides;
};

template <class F> BC_INLINE F power_of_two(F x) {
#if BC_NVIDIA
    // exp2f takes three more instructions, for results too small to count beside the centre's weight of 1.
    if constexpr (is_same<F, f32>) {
        asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
        return x;
    }
#endif
    return lib::exp2(x);
}

// With no `guides`, the source is its own guide. A thread has `rows` pixels, `down` rows apart.
template <class T, class G, class F, int channels, int guides, int rows, int span>
BC_INLINE void filter(const Job& job) {
    constexpr int planes = channels + guides, first_guide = guides ? channels : 0;
    constexpr int tall = down * rows;
    __shared__ F tile[planes][tall + span - 1][across + span - 1];

    const int height = job.height, width = job.width, reach = job.reach;
    const u32 tiles_across = (width + across - 1) / across, tiles_down = (height + tall - 1) / tall;
    const int left = blockIdx.x % tiles_across * across, top = blockIdx.x / tiles_across % tiles_down * tall;
    const i64 image = blockIdx.x / tiles_across / tiles_down;
    const int x = threadIdx.x % across, y = threadIdx.x / across;
    const F* settings = static_cast<const F*>(job.settings) + image * job.settings_stride;
    const int radius = int(settings[0]);
    const F of_colour = settings[1], of_place = settings[2], fill = settings[3];
    const i32 *row_origins = job.origins + reach, *column_origins = row_origins + height + 2 * reach;

    const View own = job.source_strides, other = job.guide_strides;
    const T* source = static_cast<const T*>(job.source) + image * own.image;
    const G* guide = static_cast<const G*>(job.guide) + image * other.image;
    const auto load = [&](int plane, int row, int column) {
        if (plane < channels) return cast<F>(source[row * own.row + column * own.column + plane * own.channel]);
        return cast<F>(guide[row * other.row + column * other.column + (plane - channels) * other.channel]);
    };

    F centre[rows][planes], sums[rows][channels] = {}, totals[rows] = {};
#pragma unroll
    for (int r = 0; r < rows; ++r) {
#pragma unroll
        for (int plane = first_guide; plane < planes; ++plane) {
            centre[r][plane] = load(plane, min(top + y + r * down, height - 1), min(left + x, width - 1));
        }
    }

    for (int first_row = -radius; first_row <= radius; first_row += span) {
        for (int first_column = -radius; first_column <= radius; first_column += span) {
            const int taps_down = min(span, radius + 1 - first_row), taps_across = min(span, radius + 1 - first_column);
            const int columns = across + taps_across - 1, size = (tall + taps_down - 1) * columns;
            const int reciprocal = (1 << 20) / columns + 1;  // exact for the places of a tile
            __syncthreads();
            for (int place = threadIdx.x; place < size; place += across * down) {
                const int i = place * reciprocal >> 20, j = place - i * columns;
                const int row = row_origins[min(top + first_row + i, height + reach - 1)];
                const int column = column_origins[min(left + first_column + j, width + reach - 1)];
#pragma unroll
                for (int plane = 0; plane < planes; ++plane) {
                    tile[plane][i][j] = (row | column) < 0 ? fill : load(plane, row, column);
                }
            }
            __syncthreads();
            for (int i = 0; i < taps_down; ++i) {
                const int dy = first_row + i;
                const int half = int(lib::sqrt(f32(radius * radius - dy * dy)));  // the window is round
                const int stop = min(taps_across, half + 1 - first_column);
                for (int j = max(0, -half - first_column); j < stop; ++j) {
                    const int dx = first_column + j;
                    const F nearness = F(dy * dy + dx * dx) * of_place;
#pragma unroll
                    for (int r = 0; r < rows; ++r) {
                        F tap[planes];
#pragma unroll
                        for (int plane = 0; plane < planes; ++plane) tap[plane] = tile[plane][y + r * down + i][x + j];
                        F distance = lib::fabs(tap[first_guide] - centre[r][first_guide]);
#pragma unroll
                        for (int plane = first_guide + 1; plane < planes; ++plane) {
                            distance += lib::fabs(tap[plane] - centre[r][plane]);
                        }
                        const F weight = power_of_two(lib::fma(distance * distance, of_colour, nearness));
                        totals[r] += weight;
#pragma unroll
                        for (int c = 0; c < channels; ++c) sums[r][c] = lib::fma(weight, tap[c], sums[r][c]);
                    }
                }
            }
        }
    }

    const View to = job.out_strides;
#pragma unroll
    for (int r = 0; r < rows; ++r) {
        const int row = top + y + r * down, column = left + x;
        if (row >= height || column >= width) return;
        T* out = static_cast<T*>(job.out) + image * to.image + row * to.row + column * to.column;
#pragma unroll
        for (int c = 0; c < channels; ++c) {
            // A mean is within the dtype's range, unless a NaN in the guide has spoiled it.
            const F mean = sums[r][c] / totals[r];
            out[c * to.channel] = cast<T>(is_float<T> ? mean : mean == mean ? lib::rint(mean) : F(0));
        }
    }
}

}  // namespace bilateral
