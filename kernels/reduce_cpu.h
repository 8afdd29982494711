// Combining a reduction's States on the CPU, in pairs, so that rounding errors grow only with the logarithm.
#pragma once
#include "cpu_loops.h"
#include "reductions.h"

namespace bc {

// GCC does not vectorize a loop that loads a bool, so the states of any and all are bytes.
template <class I> struct detail::Plain<bool, I> {
    using State = u8;
    static BC_INLINE u8 lift(bool x, I) { return x; }
    static BC_INLINE bool finish(u8 state) { return state; }
};

// Overwrites `states`.
template <class R, int count> BC_INLINE typename R::State combine_lanes(typename R::State* states) {
    if constexpr (count == 1) {
        return states[0];
    } else {
        BC_COMPACT  // written out, a maximum's would be a branch for each lane
        for (int i = 0; i < count / 2; ++i) states[i] = R::combine(states[i], states[i + count / 2]);
        return combine_lanes<R, count / 2>(states);
    }
}

template <class V, class T, class I, bool greatest> BC_INLINE V better(detail::Position<T, I, greatest>, V a, V b) {
    return greatest ? op::maximum(a, b) : op::minimum(a, b);
}

// The State of argmax or argmin after a run of values, whose first is at `begin`.
//
// Lanes that carry positions do not vectorize. So the best value is found first, and its place only if it leads.
template <class R, class V, class I>
inline typename R::State with_run(typename R::State state, const V* values, I begin, I end) {
    constexpr int width = 128 / sizeof(V);
    const int count = end - begin, whole = count / width * width;
    V lanes[width];
    for (int lane = 0; lane < width; ++lane) lanes[lane] = values[0];
    for (int i = 0; i < whole; i += width) {
        BC_COMPACT
        for (int lane = 0; lane < width; ++lane) lanes[lane] = better(R{}, lanes[lane], values[i + lane]);
    }
    for (int i = whole; i < count; ++i) lanes[i - whole] = better(R{}, lanes[i - whole], values[i]);
    for (int half = width / 2; half; half /= 2) {
        BC_COMPACT
        for (int lane = 0; lane < half; ++lane) lanes[lane] = better(R{}, lanes[lane], lanes[lane + half]);
    }
    const V best = lanes[0];
    state = R::combine(state, R::lift(best, begin));
    if (state.position != begin) return state;
    int first = count;
    for (int i = 0; i < count; ++i) {
        const int place = (values[i] == best) | (values[i] != values[i]) ? i : count;
        first = place < first ? place : first;
    }
    state.position += first;
    return state;
}

template <class R> typename R::State combine_splits(const typename R::State* states, i64 stride, i64 count) {
    if (count > 4) {
        const i64 half = count / 2;
        return R::combine(combine_splits<R>(states, stride, half),
                          combine_splits<R>(states + half * stride, stride, count - half));
    }
    auto state = states[0];
    for (i64 i = 1; i < count; ++i) state = R::combine(state, states[i * stride]);
    return state;
}

}  // namespace bc
