// Canny's first steps in one pass: Sobel's gradients, and which pixels are greatest along theirs.
// _ridges in baracuda/image/_canny.py is the same in array code, but leaves all weak edges to the hysteresis.
//
// A warp walks down a strip, with a lane for each column and what it needs of the rows above in registers. The two
// outer lanes only lend their magnitudes.
#pragma once
#include "scalar_types.h"

namespace ridges {

using namespace bc;

constexpr int threads = 128, strip_width = 30, strip_height = 32;
constexpr int one = 1 << 15, tan_22 = 13573;

struct Job {
    u8* classes;  // (images, height, width)
    const void *source, *low, *high;
    i64 images, height, width;
    i64 image_stride, row_stride, column_stride, channel_stride, low_stride, high_stride;
};

// A row of Pascal's triangle, a byte for each entry. NVRTC would leave a loop of products and quotients in the kernel.
template <int n> constexpr u64 pascal = pascal<n - 1> * 0x101;
template <> constexpr u64 pascal<0> = 1;
template <int n> BC_INLINE int binomial(int k) { return pascal<n> >> 8 * k & 255; }

template <class F, int taps> BC_INLINE F smoothed(const F (&values)[taps]) {
    F sum = values[0];
#pragma unroll
    for (int i = 1; i < taps; ++i) sum += values[i] * F(binomial<taps - 1>(i));
    return sum;
}

template <class F, int taps> BC_INLINE F slope(const F (&values)[taps]) {
    F sum = values[taps - 1] - values[0];
#pragma unroll
    for (int i = 1; i < taps / 2; ++i) {
        sum += (values[taps - 1 - i] - values[i]) * F(binomial<taps - 2>(i) - binomial<taps - 2>(i - 1));
    }
    return sum;
}

template <class F> BC_INLINE F magnitude(F x) { return x < 0 ? -x : x; }

template <class F> struct Sizes {
    F left, own, right;
};

// Each lane holds a row of bits. Returns those of `open` that a path leads to from one of `reached`.
BC_INLINE u32 flood(u32 reached, u32 open) {
    for (;;) {
        const u32 near = reached | __shfl_up_sync(~0u, reached, 1) | __shfl_down_sync(~0u, reached, 1);
        const u32 grown = (near | near << 1 | near >> 1) & open;
        if (!__any_sync(~0u, grown != reached)) return reached;
        reached = grown;
    }
}

// F is i32 for bytes, and otherwise a float.
template <class T, class F, int channels, int taps, bool squared, bool interleaved>
BC_INLINE void classify(const Job& job) {
    constexpr int reach = taps / 2;
    const int height = job.height, width = job.width, lane = threadIdx.x % 32;
    const u32 across = (width + strip_width - 1) / strip_width, down = (height + strip_height - 1) / strip_height;
    const u32 strip = blockIdx.x * (threads / 32) + threadIdx.x / 32;
    const i64 image = strip / across / down;
    if (image >= job.images) return;
    const int column = strip % across * strip_width + lane - 1, top = strip / across % down * strip_height;
    const int bottom = min(top + strip_height, height);
    const bool inside = column >= 0 && column < width, writes = inside && lane > 0 && lane <= strip_width;
    const F low = static_cast<const F*>(job.low)[image * job.low_stride];
    const F high = static_cast<const F*>(job.high)[image * job.high_stride];

    const i64 channel_stride = interleaved ? 1 : job.channel_stride;
    const T* columns[taps];
#pragma unroll
    for (int i = 0; i < taps; ++i) {
        const i64 offset = min(max(column + i - reach, 0), width - 1) * job.column_stride;
        columns[i] = static_cast<const T*>(job.source) + image * job.image_stride + offset;
    }
    F slopes[channels][taps] = {}, sums[channels][taps] = {};
    const auto take = [&](int row) {
        const i64 start = min(max(row, 0), height - 1) * job.row_stride;
#pragma unroll
        for (int c = 0; c < channels; ++c) {
            F pixels[taps];
#pragma unroll
            for (int i = 0; i < taps; ++i) pixels[i] = cast<F>(columns[i][start + c * channel_stride]);
#pragma unroll
            for (int i = 1; i < taps; ++i) slopes[c][i - 1] = slopes[c][i], sums[c][i - 1] = sums[c][i];
            slopes[c][taps - 1] = slope(pixels), sums[c][taps - 1] = smoothed(pixels);
        }
    };
#pragma unroll
    for (int i = -reach; i < reach; ++i) take(top - 1 + i);

    Sizes<F> above = {}, level = {};
    F level_x = 0, level_y = 0;
    u32 edges = 0, strong = 0;  // of the strip's row that has this lane's number
#pragma unroll 3
    for (int row = top - 1; row <= bottom; ++row) {
        take(row + reach);
        F size = 0, dx = 0, dy = 0;
#pragma unroll
        for (int c = 0; c < channels; ++c) {
            F x = smoothed(slopes[c]), y = slope(sums[c]);
            // OpenCV keeps these in 16 bits, by dividing by 16 and rounding to even.
            if constexpr (!is_float<F> && taps == 7) x = (x + 7 + (x >> 4 & 1)) >> 4, y = (y + 7 + (y >> 4 & 1)) >> 4;
            const F own = squared ? x * x + y * y : magnitude(x) + magnitude(y);
            if (c == 0 || own > size) size = own, dx = x, dy = y;
        }
        if (!inside || row < 0 || row >= height) size = 0;
        const Sizes<F> below = {__shfl_up_sync(~0u, size, 1), size, __shfl_down_sync(~0u, size, 1)};
        if (row > top) {
            const F along = magnitude(level_x), rise = magnitude(level_y) * one;
            const bool flat = rise < along * tan_22, steep = rise > along * (tan_22 + 2 * one);
            const bool rising = (level_x < 0) != (level_y < 0);
            const F before = flat ? level.left : steep ? above.own : rising ? above.right : above.left;
            const F after = flat ? level.right : steep ? below.own : rising ? below.left : below.right;
            const bool ridge = (level.own > before) & ((level.own > after) | ((flat | steep) & (level.own == after)));
            const u32 over_low = __ballot_sync(~0u, writes & ridge & (level.own > low));
            const u32 over_high = __ballot_sync(~0u, writes & ridge & (level.own > high));
            if (lane == row - 1 - top) edges = over_low | over_high, strong = over_low & over_high;
        }
        above = level, level = below, level_x = dx, level_y = dy;
    }

    // Most weak edges are settled within the strip, far more cheaply than through memory.
    strong = flood(strong, edges);
    const u32 open = edges & ~strong, rim = lane == 0 || lane == strip_height - 1 ? ~0u : 1u << 1 | 1u << strip_width;
    const u32 weak = flood(open & rim, open);
    u8* out = job.classes + (image * height + top) * width + column;
    for (int row = 0; row < bottom - top; ++row, out += width) {
        const u32 own = (__shfl_sync(~0u, strong, row) >> lane & 1) * 2 + (__shfl_sync(~0u, weak, row) >> lane & 1);
        if (writes) *out = own;
    }
}

}  // namespace ridges
