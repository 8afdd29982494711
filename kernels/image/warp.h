// Interpolating images at the places that a matrix or two maps give. baracuda/image/_sampling/warping.py has the same
// rules in NumPy. Every tap is brought inside the image before it is loaded, whatever the place.
#pragma once
#include "pixels.h"

namespace image {

enum Border { constant, replicate, reflect, reflect101, wrap };

struct Map {
    const void* places;
    i64 sample, row, column;
};

template <int capacity> struct Warping {
    Target target;
    f64 matrix[9];
    const f64* matrices;  // nine numbers for each sample, in place of those above; or null
    i64 matrix_step;
    Map maps[2];
    u64 fill[4];        // each begins with a value of the image's type
    const void* fills;  // one for each channel, in place of those above; or null
    Sources<capacity> sources;
};

struct Place { f64 x, y; };

template <bool perspective> struct ByMatrix {
    f64 along[3], down[3];

    template <class Job> BC_INLINE ByMatrix(const Job& job, i64 sample, int x) {
        const auto entry = [&](int i) {
            return job.matrices ? job.matrices[sample * job.matrix_step + i] : job.matrix[i];
        };
#pragma unroll
        for (int i = 0; i < 2 + perspective; ++i) {
            along[i] = entry(3 * i) * x + entry(3 * i + 2);
            down[i] = entry(3 * i + 1);
        }
    }

    BC_INLINE Place at(int y) const {
        const Place place{down[0] * y + along[0], down[1] * y + along[1]};
        if constexpr (!perspective) return place;
        const f64 inverse = 1 / (down[2] * y + along[2]);
        return {place.x * inverse, place.y * inverse};
    }
};

template <class M> struct ByMaps {
    const M* columns[2];
    i64 rows[2];

    template <class Job> BC_INLINE ByMaps(const Job& job, i64 sample, int x) {
#pragma unroll
        for (int i = 0; i < 2; ++i) {
            const Map& map = job.maps[i];
            columns[i] = static_cast<const M*>(map.places) + sample * map.sample + x * map.column;
            rows[i] = map.row;
        }
    }

    BC_INLINE Place at(int y) const { return {columns[0][y * rows[0]], columns[1][y * rows[1]]}; }
};

template <Border border> BC_INLINE int period_of(int size) {
    return border == wrap ? size : border == reflect ? 2 * size : greatest(2 * size - 2, 1);
}

template <Border border> BC_ROUTINE int folded(int i, int size) {
    const int period = period_of<border>(size), rest = i % period + (i % period < 0 ? period : 0);
    return rest < size ? rest : period - rest - (border == reflect);
}

BC_ROUTINE f64 within_period(f64 x, int period) { return lib::fmod(x, f64(period)); }

// Added to a place, this leaves its fraction in the sum's low word, and its whole part in the high one.
constexpr f64 fixed_point = 0x1.8p20;

// Where a place is, if all its taps are inside, or all are outside. This takes a third of the work of the general case.
template <int count, bool ties_to_even> struct Cell {
    static constexpr int largest = 1 << 18;  // of an image's sides
    int first;
    f32 fraction;
    bool interior, far;

    BC_INLINE Cell(f64 place, int size) {
        const u64 bits = to_bits(place + (count == 1 ? fixed_point + 0.5 : fixed_point));
        first = int(u32(bits >> 32) - u32(to_bits(fixed_point) >> 32) - (count - 1) / 2);
        if (count == 1 && ties_to_even && u32(bits) == 0) first &= ~1;
        fraction = from_bits<f32>(bits_of_one<f32> | u32(bits) >> 9) - 1;
        interior = u32(first) <= u32(size - count), far = u32(first) + (count - 1) >= u32(size + count - 1);
    }
};

// The taps along one axis.
template <class F, int count, Border border, bool ties_to_even> struct Taps {
    int pixels[count];
    bool inside[count];
    F weights[count];
    bool lost;  // whether the result is simply the fill

    BC_INLINE Taps(F fraction) {
        if constexpr (count > 1) weigh(fraction);
    }

    BC_INLINE Taps(f64 place, int size) {
        if (count == 1) place = place + fixed_point - fixed_point;  // so that a tie is what it is for a `Cell`
        if constexpr (border == constant) {
            lost = !(place > -count && place < size + count);
        } else {
            if constexpr (border == replicate) place = clamp(place, f64(-count), f64(size + count));
            else if (lib::fabs(place) > 0x1p29) place = within_period(place, period_of<border>(size));
            lost = place != place;
        }
        // The low bits of this sum are the nearest integer. If the place is lost they are garbage, and are not used.
        const f64 shifted = place + 0x1.8p52, rest = place - (shifted - 0x1.8p52);
        int first = lost ? 0 : int(u32(to_bits(shifted)));
        if constexpr (count == 1) {
            if (!ties_to_even) first += rest == 0.5;
        } else {
            F t = F(rest);
            first -= (t < 0) + (count / 2 - 1);
            weigh(t < 0 ? t + 1 : t);
        }
        if constexpr (border == constant) lost |= first <= -count || first >= size;
#pragma unroll
        for (int k = 0; k < count; ++k) {
            const int i = first + k;
            const bool within = u32(i) < u32(size);
            inside[k] = border != constant || within;
            if constexpr (border <= replicate) pixels[k] = clamp(i, 0, size - 1);
            else pixels[k] = within ? i : folded<border>(i, size);
        }
    }

    BC_INLINE void weigh(F t) {
        if constexpr (count == 2) {
            weights[0] = 1 - t, weights[1] = t;
        } else if constexpr (count == 4) {
            const F a = F(-0.75), s = 1 - t;
            weights[0] = a * t * s * s, weights[1] = ((a + 2) * t - (a + 3)) * t * t + 1;
            weights[3] = a * s * t * t, weights[2] = ((a + 2) * s - (a + 3)) * s * s + 1;
        } else {
            // Of sin(pi d) sin(pi d / 4) / d^2, the first factor only changes sign from tap to tap, and so cancels
            // when the weights are normalized. The second turns by an eighth of a circle.
            const F angle = F(lib::pi / 4), root = F(0.70710678118654752440);
            const F near = lib::sin(angle * t), far = lib::sin(angle * (1 - t));
            const F cosine = near + far / root, other = far + near / root;
            const F sines[8] = {-far, cosine, -other, near, far, -cosine, other, -near};
            const bool whole = t < F(1e-15) || t == 1;
            F total = 0;
#pragma unroll
            for (int k = 0; k < 8; ++k) {
                const F d = t + (3 - k);
                total += weights[k] = whole ? F(k == 3 + (t == 1)) : sines[k] / (d * d);
            }
            const F inverse = 1 / total;
#pragma unroll
            for (int k = 0; k < 8; ++k) weights[k] *= inverse;
        }
    }
};

// `tap(j, k)` gives the pixels.
template <class T, int group, int count, class F, class Tap>
BC_INLINE Pixel<T, group> weighed(const F (&down)[count], const F (&across)[count], Tap tap) {
    if constexpr (count == 1) {
        return tap(0, 0);
    } else {
        // A tap with no weight must not spread an infinity or a NaN.
        const auto add = [](F& sum, F weight, F value) {
            sum = is_float<T> && weight == 0 ? sum : multiply_add(weight, value, sum);
        };
        F sum[group] = {};
#pragma unroll
        for (int j = 0; j < count; ++j) {
            F row[group] = {};
#pragma unroll
            for (int k = 0; k < count; ++k) {
                const Pixel<T, group> pixel = tap(j, k);
#pragma unroll
                for (int c = 0; c < group; ++c) add(row[c], across[k], as_number<F>(pixel[c]));
            }
#pragma unroll
            for (int c = 0; c < group; ++c) add(sum[c], down[j], row[c]);
        }
        Pixel<T, group> result;
#pragma unroll
        for (int c = 0; c < group; ++c) result[c] = rounded<T, count == 2>(sum[c]);
        return result;
    }
}

template <class Format, class Mapping, int count, Border border, bool ties_to_even, bool words, class Job>
BC_INLINE void warp_column(const Job& job, const Tile& tile, const typename Format::Reader& source, int top, int x) {
    using T = typename Format::T;
    constexpr int group = Format::group;
    using Value = Pixel<T, group>;
    using Near = Cell<count, ties_to_even>;
    using Along = Taps<typename Either<is_same<T, f64>, f64, f32>::type, count, border, ties_to_even>;
    constexpr int apart = band_height / turns, together = count > 2 ? 1 : turns;  // pixels whose loads are in flight
    const Mapping mapping(job, tile.sample, x);
    const auto target = Format::writer(job.target, tile);
    Value fill;
#pragma unroll
    for (int c = 0; c < group; ++c) {
        const u64 slot = job.fill[c];
        BC_COPY_PIXEL(&fill[c], &slot, sizeof(T));
        if (group == 4 && job.fills) {
            fill[c] = static_cast<const T*>(job.fills)[tile.channel + least(c, source.channels - 1)];
        }
    }
    const bool has_cells = !(count > 1 && is_same<T, f64>) && least(source.height, source.width) >= count &&
                           greatest(source.height, source.width) <= Near::largest;
#pragma unroll 1
    for (int y = top; y < tile.bottom; y += together * apart) {
        const T* corners[together];
        f32 fractions[together][2];
        bool lost[together], easy = has_cells && y + (together - 1) * apart < tile.bottom;
        if (easy) {
#pragma unroll
            for (int r = 0; r < together; ++r) {
                const Place place = mapping.at(y + r * apart);
                const Near down(place.y, source.height), across(place.x, source.width);
                const bool interior = down.interior & across.interior;
                lost[r] = border == constant && (down.far | across.far);
                easy &= interior | lost[r];
                corners[r] = source.address(interior ? down.first : 0, interior ? across.first : 0);
                fractions[r][0] = down.fraction, fractions[r][1] = across.fraction;
            }
        }
        if (easy) {
            Value results[together];
#pragma unroll
            for (int r = 0; r < together; ++r) {
                if (together > 1 || !lost[r]) {
                    const Along down(fractions[r][0]), across(fractions[r][1]);
                    results[r] = weighed<T, group>(down.weights, across.weights, [&](int j, int k) {
                        return source.template load<words>(corners[r] + j * source.row + k * source.column);
                    });
                }
                if (lost[r]) results[r] = fill;
            }
#pragma unroll
            for (int r = 0; r < together; ++r) target.store(y + r * apart, x, results[r]);
            continue;
        }
#pragma unroll 1
        for (int row = y; row < least(y + together * apart, tile.bottom); row += apart) {
            const Place place = mapping.at(row);
            const Along down(place.y, source.height), across(place.x, source.width);
            const auto tap = [&](int j, int k) {
                const Value pixel = source.template load<words>(down.pixels[j], across.pixels[k]);
                return down.inside[j] & across.inside[k] ? pixel : fill;
            };
            target.store(row, x, down.lost | across.lost ? fill : weighed<T, group>(down.weights, across.weights, tap));
        }
    }
}

template <class Format, class Mapping, int count, Border border, bool ties_to_even, class Job>
BC_INLINE void warp(const Job& job, u32 block, int thread) {
    // A warp takes two half rows, which when they are turned cross fewer of the image's rows than a whole one.
    const Tile tile(job.target, block, Format::group);
    const int x = tile.left + thread % 16 + (thread & 32) / 2, top = tile.top + thread / 16 % 2 + thread / 64 * 2;
    if (x >= job.target.width) return;
    const auto source = Format::reader(job.sources, job.target, tile);
    if constexpr (Format::may_have_words) {
        if (source.has_words()) {
            return warp_column<Format, Mapping, count, border, ties_to_even, true>(job, tile, source, top, x);
        }
    }
    warp_column<Format, Mapping, count, border, ties_to_even, false>(job, tile, source, top, x);
}

}  // namespace image
