// Interpolating images or volumes at a grid's points, and the gradients of that. A team of neighbouring threads takes
// one point, finds its taps once, and shares the channels. baracuda/dnn/_sampling/taps.py has the rules in array code.
#pragma once
#include "addressing.cuh"
#include "math_library.h"

namespace sampling {

using namespace bc;

enum Padding { zeros, border, reflection };

struct Image { i64 sample, channel, axes[3]; };  // strides
struct Points { i64 sample, channel, point; };   // the same. A grid's channels are its coordinates

struct Job {
    void* out;
    const void *image, *grid, *grad;
    const f64* anchors;  // (batch, channels), for exact sums
    i64 batch, channels, points, lanes, lengths[3];
    Image image_strides;
    Points grid_strides, point_strides;  // the second is of the result, or of its gradient
};

// T is the image's type, G the grid's, and I holds an offset within a sample.
template <class T, class G, class I, int rank, int count, Padding padding, bool aligned>
struct Sampler {
    using F = decltype(widen(T{}));
    static constexpr int corners = rank == 2 ? count * count : count * count * count;

    I offsets[rank][count];
    bool inside[rank][count];
    F weights[rank][count], slopes[rank][count];
    i64 sample, point;
    I lane;
    bool real;  // a thread past the end works on the last point, so that all can shuffle

    BC_INLINE Sampler(const Job& job) {
        const i64 thread = i64(blockIdx.x) * blockDim.x + threadIdx.x, last = job.batch * job.points - 1;
        const i64 team = thread >> (__ffs(int(job.lanes)) - 1);
        lane = I(thread & (job.lanes - 1));
        real = team <= last;
        const I flat = I(real ? team : last);
        sample = flat / I(job.points);
        point = flat - sample * job.points;
        const Points& strides = job.grid_strides;
        const G* grid = static_cast<const G*>(job.grid) + sample * strides.sample + point * strides.point;
#pragma unroll
        for (int axis = 0; axis < rank; ++axis) {
            const F coordinate = widen(grid[(rank - 1 - axis) * strides.channel]);
            find(axis, coordinate, I(job.lengths[axis]), I(job.image_strides.axes[axis]));
        }
    }

    static BC_INLINE F clamp(F x, F low, F high) { return x < low ? low : x > high ? high : x; }

    static BC_INLINE F brought_inside(F x, I length, F& slope) {
        if constexpr (padding == zeros) return x;
        const F last = F(length - 1);
        if (padding == reflection && length > 1) {
            const F low = aligned ? 0 : F(-0.5), span = aligned ? last : F(length);
            const F turn = lib::fmod(lib::fabs(x - low), 2 * span);
            const bool back = turn >= span;
            if (back != (x < low)) slope = -slope;
            x = (back ? 2 * span - turn : turn) + low;
        }
        if (!(x > 0 && x < last)) slope = 0;
        return clamp(x, 0, last);
    }

    BC_INLINE void find(int axis, F coordinate, I length, I stride) {
        F slope = F(length - aligned) / 2, unused = 0;
        F x = (clamp(coordinate != coordinate ? -1 : coordinate, F(-0x1p30), F(0x1p30)) + 1) * slope;
        if (!aligned) x -= F(0.5);
        if (count < 4) x = brought_inside(x, length, slope);
        const F whole = count == 1 ? lib::rint(x) : lib::floor(x);
#pragma unroll
        for (int tap = 0; tap < count; ++tap) {
            const int step = count == 4 ? tap - 1 : tap;
            const F a = F(-0.75), d = lib::fabs(x - whole - step);
            F weight = count == 1 ? 1 : 1 - d, steepness = -1, at = whole + step;
            if constexpr (count == 4) {
                const bool near = step == 0 || step == 1;
                weight = near ? (d * (a + 2) - (a + 3)) * d * d + 1 : (d - 1) * ((d - 2) * (d - 2)) * a;
                steepness = near ? (d * (3 * a + 6) - (2 * a + 6)) * d : (d - 2) * (d * 3 - 4) * a;
                at = brought_inside(at, length, unused);
            }
            const I place = I(clamp(at, -1, 2 * F(length)));
            inside[axis][tap] = (place >= 0) & (place < length);
            offsets[axis][tap] = inside[axis][tap] ? place * stride : 0;
            weights[axis][tap] = weight;
            slopes[axis][tap] = (step > 0 ? -steepness : steepness) * slope;
        }
    }

    struct Corner {
        I offset = 0;
        bool inside = true;
        F weight = 1;
    };

    // With an axis, the weight is its slope along that one.
    BC_INLINE Corner corner(int number, int sloped = -1) const {
        Corner found;
#pragma unroll
        for (int axis = rank - 1; axis >= 0; --axis, number /= count) {
            const int tap = number % count;
            found.offset += offsets[axis][tap];
            found.inside &= inside[axis][tap];
            found.weight *= axis == sloped ? slopes[axis][tap] : weights[axis][tap];
        }
        return found;
    }

    BC_INLINE i64 in_image(const Job& job, I channel) const {
        return sample * job.image_strides.sample + channel * I(job.image_strides.channel);
    }

    BC_INLINE i64 among_points(const Job& job, I channel) const {
        const Points& strides = job.point_strides;
        return sample * strides.sample + point * strides.point + channel * I(strides.channel);
    }

    BC_INLINE F load(const Job& job, I channel, int number) const {
        const Corner at = corner(number);
        return at.inside ? widen(read_only(static_cast<const T*>(job.image) + in_image(job, channel) + at.offset)) : 0;
    }

    // Through the read-only cache, which lets the next channels' loads start before this one's store.
    static BC_INLINE T read_only(const T* address) {
        if constexpr (is_half<T>) return T{__ldg(&address->bits)};
        else return __ldg(address);
    }

    BC_INLINE F flow(const Job& job, I channel) const {
        return widen(read_only(static_cast<const T*>(job.grad) + among_points(job, channel)));
    }
};

template <class T, class S> BC_INLINE void interpolate(const Job& job) {
    const S sampler(job);
    if (!sampler.real) return;
#pragma unroll(S::corners > 8 ? 1 : 4)
    for (auto channel = sampler.lane; channel < job.channels; channel += job.lanes) {
        typename S::F total = 0;
#pragma unroll
        for (int i = 0; i < S::corners; ++i)
            total = lib::fma(sampler.load(job, channel, i), sampler.corner(i).weight, total);
        static_cast<T*>(job.out)[sampler.among_points(job, channel)] = cast<T>(total);
    }
}

// The result is C-ordered.
template <class G, class S, int rank> BC_INLINE void grid_gradient(const Job& job) {
    using F = typename S::F;
    const S sampler(job);
    F products[S::corners] = {};
#pragma unroll(S::corners > 8 ? 1 : 4)
    for (auto channel = sampler.lane; channel < job.channels; channel += job.lanes) {
        const F flow = sampler.flow(job, channel);
#pragma unroll
        for (int i = 0; i < S::corners; ++i) products[i] = lib::fma(sampler.load(job, channel, i), flow, products[i]);
    }
#pragma unroll
    for (int axis = 0; axis < rank; ++axis) {
        F total = 0;
#pragma unroll
        for (int i = 0; i < S::corners; ++i) total = lib::fma(products[i], sampler.corner(i, axis).weight, total);
        for (int gap = 1; gap < job.lanes; gap *= 2) total += __shfl_xor_sync(~0u, total, gap);
        G* gradient = static_cast<G*>(job.out) + (sampler.sample * job.points + sampler.point) * rank;
        if (sampler.real && sampler.lane == 0) gradient[rank - 1 - axis] = cast<G>(total);
    }
}

// Adds to zeros that have the image's strides. With no parts, those are of type F, and the order of the sums shows.
//
// Otherwise they are f64. Adding and subtracting an anchor, which is well above any sum in its channel, rounds a term
// to a multiple of the anchor's last place. All sums are then exact, in any order. A second part sums what that left.
template <class S, int parts> BC_INLINE void image_gradient(const Job& job) {
    using F = typename S::F;
    const S sampler(job);
    if (!sampler.real) return;
#pragma unroll 2
    for (auto channel = sampler.lane; channel < job.channels; channel += job.lanes) {
        const F flow = sampler.flow(job, channel);
        const f64 anchor = parts ? __ldg(job.anchors + sampler.sample * job.channels + channel) : 0;
#pragma unroll
        for (int i = 0; i < S::corners; ++i) {
            const auto at = sampler.corner(i);
            if (!at.inside) continue;
            const i64 place = sampler.in_image(job, channel) + at.offset;
            const F term = flow * at.weight;
            if constexpr (parts == 0) {
                atomicAdd(static_cast<F*>(job.out) + place, term);
            } else {
                f64* total = static_cast<f64*>(job.out) + place;
                const f64 rounded = (term + anchor) - anchor, rest = term - rounded;
                atomicAdd(total, rounded);
                const f64 lower = anchor * (f64(job.points) * S::corners * 0x1p-50);
                if (parts == 2 && rest == rest)
                    atomicAdd(total + job.batch * job.image_strides.sample, (rest + lower) - lower);
            }
        }
    }
}

}  // namespace sampling
