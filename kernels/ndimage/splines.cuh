// Evaluating a B-spline at the places that coordinates, a matrix or a zoom give, in float64. Places are computed, and
// linear terms summed, in the order that SciPy has, since that decides ties and whether a place is just outside.
#pragma once
#include "addressing.cuh"
#include "math_library.h"

namespace splines {

using namespace bc;

enum Mode { constant, grid_constant, nearest, mirror, reflect, wrap, grid_wrap };

// A thread makes `turns` results, in a column of its block's tile.
constexpr int block_threads = 128, tile_width = 32, turns = 4, tile_height = block_threads / tile_width * turns;

struct Length { i64 value, multiplier, shift; };

// The result is C-contiguous, and is seen as a matrix. Along some of its axes the input is only carried over.
template <int rank, int out_rank, int count> struct Job {
    void* out;
    const void *in, *coordinates;
    f64 cval, numbers[count];
    i64 padding, rows, columns, coordinate_strides[3];
    Length tiles_across, lengths[out_rank];
    i64 carried_strides[out_rank], sizes[rank], strides[rank];
};

// A mapping gives the place along an axis of the input, from the result's indices along the axes that move.
template <class C> struct Given {
    static constexpr bool separable = false, turned = false;
    template <int count, class J, class I> static BC_INLINE f64 place(const J& job, int axis, const I* indices) {
        const i64* strides = job.coordinate_strides;
        const C* start = static_cast<const C*>(job.coordinates) + axis * strides[0];
        return cast<f64>(start[indices[0] * I(strides[1]) + indices[1] * I(strides[2])]);
    }
};

struct Affine {
    static constexpr bool separable = false, turned = true;
    template <int count, class J, class I> static BC_INLINE f64 place(const J& job, int axis, const I* indices) {
        f64 sum = job.numbers[axis * (count + 1) + count];
#pragma unroll
        for (int i = 0; i < count; ++i) sum += f64(indices[i]) * job.numbers[axis * (count + 1) + i];
        return sum;
    }
};

struct Scaled {
    static constexpr bool separable = true, turned = false;
    template <int count, class J, class I> static BC_INLINE f64 place(const J& job, int axis, const I* indices) {
        return (f64(indices[axis]) + job.numbers[3 * axis]) * job.numbers[3 * axis + 1] + job.numbers[3 * axis + 2];
    }
};

// Bring a place that is outside back to within one step of the samples.
template <Mode mode> BC_ROUTINE f64 brought_back(f64 x, f64 size) {
    if (size <= 1) return 0;
    const f64 period = mode == mirror ? 2 * size - 2 : mode == reflect ? 2 * size : mode == wrap ? size - 1 : size;
    if (x < 0 && (mode == wrap || mode == grid_wrap)) {
        return x + period * (lib::trunc((-x - (mode == grid_wrap)) / period) + 1);
    }
    const f64 rest = mode == reflect && x == -period ? x : x - period * lib::trunc(x / period);
    if (x > 0) return rest < size || mode == wrap || mode == grid_wrap ? rest : period - rest - (mode == reflect);
    if (mode == mirror) return rest <= 1 - size ? rest + period : -rest;
    return rest < -size ? rest + period : -rest - 1;
}

// The sample that stands for one outside. The modes with no spline of their own take the mirror's.
template <Mode mode, class I> BC_ROUTINE I folded(I i, I size) {
    const I period = mode == grid_wrap ? size : mode == reflect ? 2 * size : size > 1 ? 2 * size - 2 : 1;
    const I rest = i % period + (i % period < 0 ? period : 0);
    return rest < size ? rest : period - rest - (mode == reflect);
}

template <class I, int order, Mode mode> struct Taps {
    I offsets[order + 1];
    f64 weights[order + 1];
    bool inside[order + 1], lost;

    BC_INLINE void find(f64 x, I size, I stride) {
        const f64 last = f64(size - 1), margin = order + 2;
        if constexpr (mode == constant) {
            lost = !(x >= 0 && x <= last);
        } else if constexpr (mode == grid_constant) {
            lost = !(x >= -margin && x <= last + margin);
        } else if constexpr (mode == nearest) {
            lost = x != x;
            x = x < -margin ? -margin : x > last + margin ? last + margin : x;
        } else {
            lost = !(lib::fabs(x) < 0x1p52);
            if (!lost && (x < 0 || x > last)) x = brought_back<mode>(x, last + 1);
        }
        if (lost) x = 0;
        if (order % 2 == 0) x += 0.5;
        // This sum's low bits are the nearest integer, which costs a GPU much less than a conversion.
        const f64 shifted = x + 0x1.8p52, near = shifted - 0x1.8p52, whole = near > x ? near - 1 : near;
        const I first = I(to_bits(shifted) - to_bits(0x1.8p52)) - (near > x) - order / 2;
#pragma unroll
        for (int k = 0; k <= order; ++k) {
            I i = first + k;
            const bool within = i >= 0 && i < size;
            inside[k] = mode != grid_constant || within;
            if constexpr (mode == grid_constant || mode == nearest) i = i < 0 ? 0 : i < size ? i : size - 1;
            else if constexpr (mode == constant && order <= 1) i = within ? i : size > 1 ? size - 2 : 0;
            else if (!within) i = folded<mode>(i, size);
            offsets[k] = i * stride;
        }
        weigh(x - whole);
    }

    BC_INLINE void weigh(f64 t) {
        if constexpr (order == 1) {
            weights[0] = 1 - t, weights[1] = 1 - weights[0];
        } else if constexpr (order > 1) {
            // Cox and de Boor's recurrence, with its divisions gathered into the first term.
            constexpr f64 scale = 1.0 / (order == 2 ? 2 : order == 3 ? 6 : order == 4 ? 24 : 120);
            weights[0] = scale;
#pragma unroll
            for (int degree = 1; degree <= order; ++degree) {
                weights[degree] = t * weights[degree - 1];
#pragma unroll
                for (int j = degree - 1; j > 0; --j) {
                    weights[j] = lib::fma(t + (degree - j), weights[j - 1], (j + 1 - t) * weights[j]);
                }
                weights[0] *= 1 - t;
            }
        }
    }
};

// It stops at a thousand, so that it cannot overflow.
template <int base, int exponent>
constexpr int power = power<base, exponent - 1> > 999 ? 1000 : base * power<base, exponent - 1>;
template <int base> constexpr int power<base, 0> = 1;

template <int axis, int rank, int order, class In, class I, class T>
BC_INLINE f64 weighted_sum(const In* in, const T* taps, I offset, bool inside, f64 cval) {
    if constexpr (axis == rank) {
        const f64 value = cast<f64>(in[offset]);
        return inside ? value : cval;
    } else {
        constexpr int unrolled = power<order + 1, rank - axis> <= 64 ? order + 1 : 1;
        f64 sum = 0;
#pragma unroll unrolled
        for (int k = 0; k <= order; ++k) {
            const I next = offset + taps[axis].offsets[k];
            const f64 part = weighted_sum<axis + 1, rank, order>(in, taps, next, inside && taps[axis].inside[k], cval);
            sum = order ? lib::fma(taps[axis].weights[k], part, sum) : part;
        }
        return sum;
    }
}

template <int rank, class In, class I, class T>
BC_INLINE f64 linear_sum(const In* in, const T* taps, I origin, f64 cval) {
    constexpr int unrolled = rank <= 4 ? 1 << rank : 1;
    f64 sum = 0;
#pragma unroll unrolled
    for (u64 corner = 0; corner < u64(1) << rank; ++corner) {
        const auto far = [&](int axis) { return corner >> (rank - 1 - axis) & 1; };
        I offset = origin;
        bool inside = true;
#pragma unroll
        for (int axis = 0; axis < rank; ++axis) {
            offset += far(axis) ? taps[axis].offsets[1] : taps[axis].offsets[0];
            inside &= far(axis) ? taps[axis].inside[1] : taps[axis].inside[0];
        }
        const f64 value = cast<f64>(in[offset]);
        f64 term = inside ? value : cval;
#pragma unroll
        for (int axis = 0; axis < rank; ++axis) term *= far(axis) ? taps[axis].weights[1] : taps[axis].weights[0];
        sum += term;
    }
    return sum;
}

// Integers are rounded away from zero at a tie, and saturated.
template <class Out> BC_INLINE Out converted(f64 x) {
    if constexpr (is_float<Out>) {
        return cast<Out>(x);
    } else if constexpr (is_same<Out, bool>) {
        return cast<u8>(x) != 0;
    } else {
        constexpr Out most = Out(~u64(0) >> (64 - 8 * sizeof(Out) + is_signed_integer<Out>));
        constexpr Out least = is_signed_integer<Out> ? Out(~most) : Out(0);
        x = x > 0 ? x + 0.5 : is_signed_integer<Out> ? x - 0.5 : 0;
        return x >= f64(most) ? most : x <= f64(least) ? least : cast<Out>(x);
    }
}

// Bit i of `carried` is set if axis i of the result is. Its axes from `split` on make the columns; with no `split`, a
// thread's turns are along the one row.
template <class In, class Out, class I, int order, Mode mode, class Mapping, u64 carried, int split,
          int rank, int out_rank, int count>
BC_INLINE void interpolate(const Job<rank, out_rank, count>& job) {
    using AxisTaps = Taps<I, order, mode>;
    constexpr int moving = carried ? rank : out_rank, together = power<order + 1, rank> <= 8 ? turns : 1;
    constexpr int apart = split ? tile_height / turns : block_threads;
    const auto take = [](I& x, const Length& length) {
        const I quotient = divide(x, I(length.multiplier), I(length.shift)), rest = x - quotient * I(length.value);
        x = quotient;
        return rest;
    };
    const int thread = threadIdx.x;
    I tile = I(blockIdx.x), column = 0, start = tile * (block_threads * turns) + thread;
    if constexpr (split > 0) {
        // Two half rows, when they are turned, cross fewer of the input's rows than a whole one.
        const int across = Mapping::turned ? thread % 16 + (thread & 32) / 2 : thread % 32;
        column = take(tile, job.tiles_across) * tile_width + across;
        start = tile * tile_height + (Mapping::turned ? thread / 16 % 2 + thread / 64 * 2 : thread / 32);
        if (column >= job.columns) return;
    }
    const I end = I(split ? job.rows : job.columns);

    // Go down through some axes of the result, from `slot`, which counts those that move. Return the last slot.
    I indices[moving];
    const auto unravel = [&](I flat, int low, int high, int slot, I& origin) {
#pragma unroll
        for (int axis = out_rank - 1; axis >= 0; --axis) {
            if (axis < low || axis >= high) continue;
            const I index = axis > low ? take(flat, job.lengths[axis]) : flat;
            if (carried >> axis & 1) origin += index * I(job.carried_strides[axis]);
            else indices[--slot] = index;
        }
        return slot;
    };
    const auto place = [&](int axis) { return Mapping::template place<moving>(job, axis, indices) + f64(job.padding); };
    I column_origin = 0;
    const int varying = split ? unravel(column, split, out_rank, moving, column_origin) : moving;
    AxisTaps taps[rank];
    const auto find = [&](int axis, f64 x) { taps[axis].find(x, I(job.sizes[axis]), I(job.strides[axis])); };
#pragma unroll
    for (int axis = 0; axis < rank; ++axis) {
        if (Mapping::separable && axis >= varying) find(axis, place(axis));
    }

    const In* in = static_cast<const In*>(job.in);
    Out* out = static_cast<Out*>(job.out);
#pragma unroll 1
    for (int turn = 0; turn < turns && start < end; turn += together, start += together * apart) {
        // Each step is taken for several results at once, so that their loads are in flight together.
        f64 places[together][rank], results[together];
        I origins[together];
#pragma unroll
        for (int r = 0; r < together; ++r) {
            origins[r] = column_origin;
            const I at = start + r * apart;
            unravel(at < end ? at : start, 0, split ? split : out_rank, varying, origins[r]);
#pragma unroll
            for (int axis = 0; axis < rank; ++axis) places[r][axis] = place(axis);
        }
#pragma unroll
        for (int r = 0; r < together; ++r) {
            bool lost = false;
#pragma unroll
            for (int axis = 0; axis < rank; ++axis) {
                if (!Mapping::separable || axis < varying) find(axis, places[r][axis]);
                lost |= taps[axis].lost;
            }
            f64 sum = job.cval;
            if constexpr (order == 1) sum = linear_sum<rank>(in, taps, origins[r], job.cval);
            else if (together > 1 || !lost) sum = weighted_sum<0, rank, order>(in, taps, origins[r], true, job.cval);
            results[r] = lost ? job.cval : sum;
        }
#pragma unroll
        for (int r = 0; r < together; ++r) {
            const I at = start + r * apart;
            if (at < end) out[split ? at * I(job.columns) + column : at] = converted<Out>(results[r]);
        }
    }
}

}  // namespace splines
