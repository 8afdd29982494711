// Combining a reduction's States on the CPU, in pairs, so that rounding errors grow only with the logarithm.
#pragma once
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
        for (int i = 0; i < count / 2; ++i) states[i] = R::combine(states[i], states[i + count / 2]);
        return combine_lanes<R, count / 2>(states);
    }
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
