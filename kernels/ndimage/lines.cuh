// What a pass computes along a line. `apply` gives several neighbouring results, for which `load(k)` is the k-th
// element from the start of the first one's window. Each element is loaded once, and then slides through registers.
//
// `fixed` is the number of taps, or 0 if that is known only at run time.
#pragma once
#include "ndimage/edges.cuh"

namespace filtering {

constexpr f64 epsilon = 0x1p-52;

struct Line {
    i64 length, taps, lead, mode, symmetry;
};

// Weights or flags, which are read as `V`. Those of a convolution have a `step` of -1.
template <class V_, class Stored, int step> struct Entries {
    using V = V_;
    const void* first;

    BC_INLINE Entries operator+(i64 count) const { return {static_cast<const Stored*>(first) + count * step}; }
    BC_INLINE V operator[](int index) const { return cast<V>(static_cast<const Stored*>(first)[index * step]); }
};

template <class V, int count> struct Held {
    V values[count];

    // Leaves room for one `advance`.
    template <class Load> BC_INLINE void begin(Load load) {
#pragma unroll
        for (int i = 1; i < count; ++i) values[i] = load(i - 1);
    }
    BC_INLINE void advance(V next) {
#pragma unroll
        for (int i = 1; i < count; ++i) values[i - 1] = values[i];
        values[count - 1] = next;
    }
};

// SciPy rounds the product. It does not sum in float32, so there nothing has to match.
template <class V> BC_INLINE V add_product(V sum, V x, V weight) {
    if constexpr (is_same<V, f32>) return lib::fma(x, weight, sum);
    else return sum + x * weight;
}

struct Untouched {
    static constexpr int fixed_taps = 1;
    BC_INLINE Untouched(const Line&, const void*, i64) {}

    template <class V, int count, class Load> BC_INLINE void apply(V (&out)[count], Load load) const {
#pragma unroll
        for (int i = 0; i < count; ++i) out[i] = load(i);
    }
};

enum Pairing { unpaired, paired, undecided };

// Sums in the order of SciPy's correlate1d, which decides last bits, and so what an integer result is truncated to.
template <class Weights, int fixed, int pairing> struct Weighted {
    using V = typename Weights::V;
    static constexpr int fixed_taps = fixed;
    Weights weights;
    int taps, sign;

    // Every thread of the block must come here.
    BC_INLINE Weighted(const Line& line, const void* table, i64 set)
        : weights(Weights{table} + set * line.taps),
          taps(fixed ? fixed : int(line.taps)),
          sign(int(line.symmetry)) {
        if constexpr (pairing == undecided) {
            bool differs = false, adds_up = false;
            for (int tap = threadIdx.x; tap < taps / 2; tap += blockDim.x) {
                differs |= lib::fabs(weights[tap] - weights[taps - 1 - tap]) > epsilon;
                adds_up |= lib::fabs(weights[tap] + weights[taps - 1 - tap]) > epsilon;
            }
            sign = !__syncthreads_or(differs) ? 1 : __syncthreads_or(adds_up) ? 0 : -1;
        }
    }

    template <int count, class Load> BC_INLINE void apply(V (&out)[count], Load load) const {
        const bool pairs = pairing == undecided ? sign != 0 : pairing == paired;
        constexpr int unrolled = fixed ? fixed : count;
        Held<V, count> near, far;
        near.begin(load);
        if (pairs) {
            const int half = taps / 2, last = taps + count - 2;
#pragma unroll
            for (int i = 0; i < count; ++i) out[i] = load(half + i) * weights[half];
            far.begin([&](int k) { return load(last - k); });
#pragma unroll unrolled
            for (int tap = 0; tap < half; ++tap) {
                near.advance(load(tap + count - 1));
                far.advance(load(taps - 1 - tap));
                const V weight = weights[tap];
#pragma unroll
                for (int i = 0; i < count; ++i) {
                    const V other = far.values[count - 1 - i];
                    V both;
                    if constexpr (is_float<V>) both = lib::fma(other, V(sign), near.values[i]);
                    else both = near.values[i] + sign * other;
                    out[i] = add_product(out[i], both, weight);
                }
            }
        } else {
#pragma unroll
            for (int i = 0; i < count; ++i) out[i] = load(taps - 1 + i) * weights[taps - 1];
#pragma unroll unrolled
            for (int tap = 0; tap < taps - 1; ++tap) {
                near.advance(load(tap + count - 1));
                const V weight = weights[tap];
#pragma unroll
                for (int i = 0; i < count; ++i) out[i] = add_product(out[i], near.values[i], weight);
            }
        }
    }
};

struct Total {
    template <class V> static BC_INLINE V of(V a, V b) { return a + b; }
};

// The windows of neighbours share all but their ends. Nothing is subtracted from a sum, so that a NaN or a huge
// element spoils only the windows that hold it.
template <class Op, int fixed> struct Folded {
    static constexpr int fixed_taps = fixed;
    int taps;

    BC_INLINE Folded(const Line& line, const void*, i64) : taps(fixed ? fixed : int(line.taps)) {}

    template <class V, int count, class Load> BC_INLINE void apply(V (&out)[count], Load load) const {
        if constexpr (fixed && fixed < count) {
#pragma unroll
            for (int i = 0; i < count; ++i) {
                out[i] = load(i);
#pragma unroll
                for (int tap = 1; tap < fixed; ++tap) out[i] = Op::of(out[i], load(i + tap));
            }
        } else {
            constexpr int unrolled = fixed ? fixed : 8;
            V common = load(count - 1);
#pragma unroll unrolled
            for (int k = count; k < taps; ++k) common = Op::of(common, load(k));
            out[count - 1] = common;
#pragma unroll
            for (int i = count - 2; i >= 0; --i) out[i] = Op::of(out[i + 1], load(i));
            V tail{};
#pragma unroll
            for (int i = 1; i < count; ++i) {
                tail = i == 1 ? load(taps) : Op::of(tail, load(taps + i - 1));
                out[i] = Op::of(out[i], tail);
            }
        }
    }
};

template <int fixed> struct Mean : Folded<Total, fixed> {
    BC_INLINE Mean(const Line& line, const void* table, i64 set) : Folded<Total, fixed>(line, table, set) {}

    template <class V, int count, class Load> BC_INLINE void apply(V (&out)[count], Load load) const {
        Folded<Total, fixed>::apply(out, load);
        const V size = V(this->taps);
#pragma unroll
        for (int i = 0; i < count; ++i) {
            if constexpr (is_float<V>) {
                // One correction by the exact remainder gives the rounded quotient (Markstein).
                const V reciprocal = 1 / size, guess = out[i] * reciprocal;
                const V quotient = lib::fma(lib::fma(-guess, size, out[i]), reciprocal, guess);
                out[i] = quotient == quotient ? quotient : guess;
            } else {
                out[i] /= size;
            }
        }
    }
};

// What one element of a window adds to a result, in a filter that is not separable. SciPy skips tiny weights there.
template <class Weights> struct Products {
    using V = typename Weights::V;
    using Table = Weights;
    static BC_INLINE V start() { return 0; }
    static BC_INLINE bool counts(V weight) {
        if constexpr (is_float<V>) return lib::fabs(weight) > V(epsilon);
        else return true;
    }
    static BC_INLINE V take(V sum, V x, V weight) { return add_product(sum, x, weight); }
};

template <class V, class Op> struct Extremes {
    using Table = Entries<u8, u8, 1>;
    static BC_INLINE V start() {
        constexpr V all = is_float<V> ? 0 : V(~0ull >> (64 - 8 * sizeof(V) + is_signed_integer<V>));
        if constexpr (is_float<V>) return quiet_nan<V>();
        else return is_same<Op, Least> ? all : V(~all);
    }
    static BC_INLINE bool counts(u8 flag) { return flag; }
    static BC_INLINE V take(V best, V x, u8) { return Op::of(best, x); }
};

// Adds one row of a window to the results.
template <class Step, int fixed, class V, int count, class Load>
BC_INLINE void add_row(V (&out)[count], typename Step::Table entries, int taps, Load load) {
    constexpr int unrolled = fixed ? fixed : count;
    Held<V, count> held;
    held.begin(load);
#pragma unroll unrolled
    for (int tap = 0; tap < (fixed ? fixed : taps); ++tap) {
        held.advance(load(tap + count - 1));
        const auto entry = entries[tap];
        if (Step::counts(entry)) {
#pragma unroll
            for (int i = 0; i < count; ++i) out[i] = Step::take(out[i], held.values[i], entry);
        }
    }
}

// A window that extends along one axis only, as a pass.
template <class Step, int fixed> struct Stepped {
    static constexpr int fixed_taps = fixed;
    typename Step::Table entries;
    int taps;

    BC_INLINE Stepped(const Line& line, const void* table, i64 set)
        : entries(typename Step::Table{table} + set * line.taps), taps(int(line.taps)) {}

    template <class V, int count, class Load> BC_INLINE void apply(V (&out)[count], Load load) const {
#pragma unroll
        for (int i = 0; i < count; ++i) out[i] = Step::start();
        add_row<Step, fixed>(out, entries, taps, load);
    }
};

}  // namespace filtering
