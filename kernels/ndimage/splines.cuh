// Evaluating a B-spline at the places that coordinates, a matrix or a zoom give, in float64. Places are computed, and
// linear terms summed, in the order that SciPy has, since that decides ties and whether a place is just outside.
#pragma once
#include "addressing.cuh"
#include "math_library.h"

namespace splines {

using namespace bc;

enum Mode { constant, grid_constant, nearest, mirror, reflect, wrap, grid_wrap };

// A thread makes some turns of results, in a column of its block's tile.
constexpr int block_threads = 128, tile_width = 32;

struct Length { i64 value, multiplier, shift; };

// The result is C-contiguous, and is seen as a matrix. Along some of its axes the input is only carried over.
template <int rank, int out_rank, int count> struct Job {
    void* out;
    const void *in, *coordinates;
    f64 cval, numbers[count], padding;
    i64 turns, rows, columns, coordinate_strides[3];
    Length tiles_across, lengths[out_rank];
    i64 carried_strides[out_rank], sizes[rank], strides[rank];
};

// A mapping gives the place along an axis of the input, from the result's indices along the axes that move.
template <class C> struct Given {
    static constexpr bool turned = false;
    template <int count, class J, class I> static BC_INLINE f64 place(const J& job, int axis, const I* indices) {
        const i64* strides = job.coordinate_strides;
        const C* start = static_cast<const C*>(job.coordinates) + axis * strides[0];
        return cast<f64>(start[indices[0] * I(strides[1]) + indices[1] * I(strides[2])]);
    }
};

struct Affine {
    static constexpr bool turned = true;
    template <int count, class J, class I> static BC_INLINE f64 place(const J& job, int axis, const I* indices) {
        f64 sum = job.numbers[axis * (count + 1) + count];
#pragma unroll
        for (int i = 0; i < count; ++i) sum += f64(indices[i]) * job.numbers[axis * (count + 1) + i];
        return sum;
    }
};

struct Scaled {
    static constexpr bool turned = false;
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

// Where a place is, if all its taps are inside, or all are outside. This takes a fifth of the work of the general case.
template <class I, int order> struct Cell {
    static constexpr int margin = 8;
    I first;
    f64 fraction;
    bool interior, far;

    BC_INLINE Cell(f64 x, I size) {
        // The low bits of this sum are the floor, which costs a GPU much less than a conversion.
        constexpr f64 base = 0x1.8p52, anchor = base + margin;
        if (order % 2 == 0) x += 0.5;
#if BC_NVIDIA
        const f64 shifted = __dadd_rd(x, anchor);
#else
        const f64 shifted = lib::floor(x) + anchor;
#endif
        fraction = x - (shifted - anchor);
        const u64 bits = to_bits(shifted) - to_bits(base);
        // The nearest sample may be inside though the place is not, so order 0 keeps one from each end.
        constexpr int low = order ? 0 : 1, high = order ? order : 1;
        const I room = size > low + high ? size - low - high : 0;
        if constexpr (sizeof(I) == 4) {
            const u32 code = bits >> 32 ? ~0u : u32(bits);
            first = I(code - (margin + order / 2));
            interior = u32(first) - low < u32(room), far = code >= u32(size + 2 * margin);
        } else {
            first = I(bits - (margin + order / 2));
            interior = u64(first) - low < u64(room), far = bits >= u64(size + 2 * margin);
        }
    }
};

template <class I, int order, Mode mode> struct Taps {
    I offsets[order + 1];
    f64 weights[order + 1];
    bool inside[order + 1], lost;

    // Only the weights, and the steps from the first tap.
    BC_INLINE void find_inside(f64 fraction, I stride) {
#pragma unroll
        for (int k = 0; k <= order; ++k) offsets[k] = k * stride, inside[k] = true;
        weigh(fraction);
    }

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
        const f64 whole = lib::floor(x);
        const I first = I(whole) - order / 2;
#pragma unroll
        for (int k = 0; k <= order; ++k) {
            I i = first + k;
            const bool within = i >= 0 && i < size;
            inside[k] = mode != grid_constant || within;
            if constexpr (mode == grid_constant || mode == nearest) i = i < 0 ? 0 : i < size ? i : size - 1;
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
            sum = !order ? part : k ? lib::fma(taps[axis].weights[k], part, sum) : taps[axis].weights[0] * part;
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

template <class Out, int order, int rank, class In, class I, class T>
BC_INLINE Out value_at(const In* in, const T* taps, I origin, f64 cval) {
    // Rounding to a shorter float hides the order of the sum.
    constexpr bool in_order = order == 1 && !(is_float<Out> && sizeof(Out) < 8);
    if constexpr (order == 0 && is_same<In, Out> && sizeof(In) < 8) {
        bool inside = true;
#pragma unroll
        for (int axis = 0; axis < rank; ++axis) origin += taps[axis].offsets[0], inside &= taps[axis].inside[0];
        return inside ? in[origin] : converted<Out>(cval);
    } else if constexpr (in_order) {
        return converted<Out>(linear_sum<rank>(in, taps, origin, cval));
    } else {
        return converted<Out>(weighted_sum<0, rank, order>(in, taps, origin, true, cval));
    }
}

// Bit i of `carried` is set if axis i of the result is. Its axes from `split` on make the columns; with no `split`, a
// thread's turns are along the one row. `last_stride` is that of the input's last moving axis, or 0 if it is not fixed.
template <class In, class Out, class I, int order, Mode mode, class Mapping, u64 carried, int split, int last_stride,
          int rank, int out_rank, int count>
BC_INLINE void interpolate(const Job<rank, out_rank, count>& job) {
    constexpr int moving = carried ? rank : out_rank, together = power<order + 1, rank> <= 8 ? 4 : 1;
    constexpr int apart = split ? block_threads / tile_width : block_threads;
    const auto take = [](I& x, const Length& length) {
        const I quotient = divide(x, I(length.multiplier), I(length.shift)), rest = x - quotient * I(length.value);
        x = quotient;
        return rest;
    };
    const int thread = threadIdx.x, span = apart * int(job.turns);
    I tile = I(blockIdx.x), column = 0, start = tile * span + thread;
    if constexpr (split > 0) {
        // Two half rows, when they are turned, cross fewer of the input's rows than a whole one.
        const int across = Mapping::turned ? thread % 16 + (thread & 32) / 2 : thread % tile_width;
        column = take(tile, job.tiles_across) * tile_width + across;
        start = tile * span + (Mapping::turned ? thread / 16 % 2 + thread / 64 * 2 : thread / tile_width);
        if (column >= I(job.columns)) return;
    }
    const I all = I(split ? job.rows : job.columns), end = all - start < span ? all : start + span;

    // Find the places of a result, and return the offset along the carried axes. Whatever follows from the column
    // alone, the compiler takes out of the loop.
    const auto locate = [&](I at, f64* places) {
        I indices[moving], origin = 0, rest = split ? column : at;
        int slot = moving;
#pragma unroll
        for (int axis = out_rank - 1; axis >= 0; --axis) {
            const I index = axis == split || axis == 0 ? rest : take(rest, job.lengths[axis]);
            if (axis == split) rest = at;
            if (carried >> axis & 1) origin += index * I(job.carried_strides[axis]);
            else indices[--slot] = index;
        }
#pragma unroll
        for (int axis = 0; axis < rank; ++axis) {
            places[axis] = Mapping::template place<moving>(job, axis, indices);
            if (order > 1 && (mode == nearest || mode == grid_constant)) places[axis] += job.padding;
        }
        return origin;
    };
    const auto stride = [&](int axis) { return last_stride && axis == rank - 1 ? last_stride : I(job.strides[axis]); };
    const In* in = static_cast<const In*>(job.in);
    const auto store = [&](I at, Out x) { static_cast<Out*>(job.out)[split ? at * I(job.columns) + column : at] = x; };
    const Out filled = converted<Out>(job.cval);
    bool roomy = true;  // whether a cell fits at the input's start
#pragma unroll
    for (int axis = 0; axis < rank; ++axis) roomy &= job.sizes[axis] > order;

#pragma unroll 1
    for (; start < end; start += together * apart) {
        // Each step is taken for several results at once, so that their loads are in flight together.
        Taps<I, order, mode> taps[rank];
        f64 fractions[together][rank];
        I origins[together];
        bool lost[together], easy = roomy && start + (together - 1) * apart < end;
        if (easy) {
#pragma unroll
            for (int r = 0; r < together; ++r) {
                bool interior = true;
                origins[r] = locate(start + r * apart, fractions[r]), lost[r] = false;
#pragma unroll
                for (int axis = 0; axis < rank; ++axis) {
                    Cell<I, order> cell(fractions[r][axis], I(job.sizes[axis]));
                    if constexpr (order == 1 && is_same<Mapping, Scaled> && (mode == constant || mode == mirror)) {
                        // The last sample's other tap is the one before it. A picture's last channel is always here.
                        if (cell.first == I(job.sizes[axis] - 1) && cell.fraction == 0) {
                            cell.first -= 1, cell.fraction = 1, cell.interior = true;
                        }
                    }
                    fractions[r][axis] = cell.fraction;
                    origins[r] = I(u64(origins[r]) + u64(cell.first) * u64(stride(axis)));  // garbage may wrap
                    interior &= cell.interior, lost[r] |= mode <= grid_constant && cell.far;
                }
                easy &= interior | lost[r];
            }
        }
        if (easy) {
            Out results[together];
#pragma unroll
            for (int r = 0; r < together; ++r) {
#pragma unroll
                for (int axis = 0; axis < rank; ++axis) taps[axis].find_inside(fractions[r][axis], stride(axis));
                if (together == 1 && lost[r]) results[r] = filled;
                else results[r] = value_at<Out, order, rank>(in + (lost[r] ? 0 : origins[r]), taps, I(0), 0);
                if (lost[r]) results[r] = filled;
            }
#pragma unroll
            for (int r = 0; r < together; ++r) store(start + r * apart, results[r]);
            continue;
        }
#pragma unroll 1
        for (I at = start; at < end && at < start + together * apart; at += apart) {
            f64 places[rank];
            const I origin = locate(at, places);
            bool outside = false;
#pragma unroll
            for (int axis = 0; axis < rank; ++axis) {
                taps[axis].find(places[axis], I(job.sizes[axis]), stride(axis));
                outside |= taps[axis].lost;
            }
            store(at, outside ? filled : value_at<Out, order, rank>(in, taps, origin, job.cval));
        }
    }
}

}  // namespace splines
