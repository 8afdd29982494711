// Combining elements from left to right, one thread to a result. See baracuda/_backends/cuda/folds.py.
//
// Arrays are C-ordered, with axes (outer, length, inner), and are folded along the middle one. A Step has the types
// State and Value, `apply(state, value)`, and `batch`, the number of values to load before it applies any.
#pragma once
#include "scalar_types.h"

namespace bc {

struct Fold {
    void* out;
    const void* values;
    const void* second;  // what these two are depends on the kernel
    const void* third;
    void* tree;
    i64 outer, length, inner;
    i64 count;   // of results along the middle axis
    i64 levels;  // of the tree: how many there are, or which is being built
};

constexpr int fan_bits = 4;
constexpr i64 fan = 1 << fan_bits;

namespace detail {

struct Item {
    i64 outer, middle, inner;
};

BC_INLINE i64 thread_number() { return i64(blockIdx.x) * blockDim.x + threadIdx.x; }

BC_INLINE Item item_of(i64 number, i64 count, i64 inner) {
    const i64 rest = number / inner;
    return {rest / count, rest % count, number % inner};
}

// Takes `count` values, `stride` apart. `mask` and `partials` may be null, and otherwise lie as the values do.
// A batch's loads are in flight together, or each step would wait for a trip to memory.
template <class Step, class State = typename Step::State, class Value = typename Step::Value>
BC_INLINE State fold(State state, const Value* values, i64 stride, i64 count, const bool* mask, State* partials) {
    i64 at = 0;
    for (; count >= Step::batch; count -= Step::batch) {
        Value held[Step::batch];
        bool taken[Step::batch];
#pragma unroll
        for (int i = 0; i < Step::batch; ++i) {
            held[i] = values[at + i * stride];
            taken[i] = !mask || mask[at + i * stride];
        }
#pragma unroll
        for (int i = 0; i < Step::batch; ++i, at += stride) {
            if (taken[i]) state = Step::apply(state, held[i]);
            if (partials) partials[at] = state;
        }
    }
    for (; count > 0; --count, at += stride) {
        if (!mask || mask[at]) state = Step::apply(state, values[at]);
        if (partials) partials[at] = state;
    }
    return state;
}

template <class Step, class State, class Value>
BC_INLINE State fold(State state, const Value* values, i64 stride, i64 count) {
    return fold<Step, State, Value>(state, values, stride, count, nullptr, nullptr);
}

// Level 0 of the tree is the values. Each element of a higher one is the fold of `fan` of the level below.
template <class T> BC_INLINE const T* tree_level(const Fold& job, i64 level) {
    if (level == 0) return static_cast<const T*>(job.values);
    i64 rows = 0;
    for (i64 below = 1; below < level; ++below) rows += job.length >> fan_bits * below;
    return static_cast<const T*>(job.tree) + rows * job.outer * job.inner;
}

template <class T> BC_INLINE const T* tree_element(const Fold& job, i64 level, Item item, i64 position) {
    const i64 row = item.outer * (job.length >> fan_bits * level) + position;
    return tree_level<T>(job, level) + row * job.inner + item.inner;
}

}  // namespace detail

// Whole rows. If `seeded`, `second` is the one State to start from; if `masked`, `third` is the mask.
// If `running`, the output has every partial result.
template <class Step, bool seeded, bool masked, bool running> BC_INLINE void fold_rows(const Fold& job) {
    using State = typename Step::State;
    const i64 number = detail::thread_number();
    if (number >= job.outer * job.inner) return;
    const auto* values = static_cast<const typename Step::Value*>(job.values);
    auto* out = static_cast<State*>(job.out);
    i64 at = number / job.inner * job.length * job.inner + number % job.inner;
    State state = seeded ? *static_cast<const State*>(job.second) : cast<State>(values[at]);
    if (running) out[at] = state;
    if (!seeded) at += job.inner;
    const bool* mask = masked ? static_cast<const bool*>(job.third) + at : nullptr;
    State* partials = running ? out + at : nullptr;
    state = detail::fold<Step>(state, values + at, job.inner, job.length - !seeded, mask, partials);
    if (!running) out[number] = state;
}

template <class Step> BC_INLINE void build_level(const Fold& job) {
    using T = typename Step::State;
    const i64 number = detail::thread_number(), count = job.length >> fan_bits * job.levels;
    if (number >= job.outer * count * job.inner) return;
    const auto item = detail::item_of(number, count, job.inner);
    const T* first = detail::tree_element<T>(job, job.levels - 1, item, item.middle * fan);
    const T total = detail::fold<Step>(*first, first + job.inner, job.inner, fan - 1);
    const_cast<T*>(detail::tree_level<T>(job, job.levels))[number] = total;
}

// The segments of reduceat, whose indices are `second`. A long one climbs the tree, taking what precedes a whole
// block at each level, and comes down again, taking what follows the last.
template <class Step> BC_INLINE void fold_segments(const Fold& job) {
    using T = typename Step::State;
    const i64 number = detail::thread_number();
    if (number >= job.outer * job.count * job.inner) return;
    const auto item = detail::item_of(number, job.count, job.inner);
    const i64* starts = static_cast<const i64*>(job.second);
    const i64 stop = item.middle + 1 < job.count ? starts[item.middle + 1] : job.length;
    i64 begin = starts[item.middle];
    T state = *detail::tree_element<T>(job, 0, item, begin++);
    bool climbing = true;
    for (i64 level = 0; level >= 0; level += climbing ? 1 : -1) {
        i64 end = stop >> fan_bits * level;
        climbing = climbing && level < job.levels && end - begin >= 2 * fan;
        if (climbing) end = (begin + fan - 1) & -fan;
        state = detail::fold<Step>(state, detail::tree_element<T>(job, level, item, begin), job.inner, end - begin);
        begin = climbing ? end >> fan_bits : end << fan_bits;
    }
    static_cast<T*>(job.out)[number] = state;
}

// Runs of equal keys, which are `second` and sorted. The first row of each run starts from that row of `third`, and
// takes all of the run's values. The other rows are copied.
template <class Step> BC_INLINE void fold_runs(const Fold& job) {
    using State = typename Step::State;
    const i64 number = detail::thread_number();
    if (number >= job.length * job.inner) return;
    const i64 row = number / job.inner;
    const i64* keys = static_cast<const i64*>(job.second);
    const i64 key = keys[row];
    State state = static_cast<const State*>(job.third)[number];
    if (row == 0 || keys[row - 1] != key) {
        const auto in_run = [&](i64 distance) { return row + distance < job.length && keys[row + distance] == key; };
        i64 last = 0, step = 1;
        for (; in_run(last + step); step *= 2) last += step;
        for (step /= 2; step > 0; step /= 2) last += in_run(last + step) ? step : 0;
        const auto* values = static_cast<const typename Step::Value*>(job.values);
        state = detail::fold<Step>(state, values + number, job.inner, last + 1);
    }
    static_cast<State*>(job.out)[number] = state;
}

}  // namespace bc
