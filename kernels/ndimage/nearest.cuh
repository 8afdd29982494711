// One axis of a distance transform. Each element has the cost of reaching the background along the axes done so far,
// and finds the element of its line through which that is least. It looks outwards until the steps alone cost more.
#pragma once
#include "scalar_types.h"

namespace distances {

using namespace bc;

// The cost of so many steps and then a further cost. A Euclidean one is the distance squared.
struct Euclidean {
    static BC_INLINE f64 of(f64 steps, f64 cost) { return steps * steps + cost; }
};
struct Taxicab {
    static BC_INLINE f64 of(f64 steps, f64 cost) { return steps + cost; }
};
struct Chessboard {
    static BC_INLINE f64 of(f64 steps, f64 cost) { return steps > cost ? steps : cost; }
};

struct Job {
    int* out;  // how many steps along the axis
    const f64* costs;
    f64 spacing;
    i64 size, length, stride;
};

template <class Metric, class I> BC_INLINE void nearest(const Job& job) {
    constexpr int at_once = 4;
    const I place = I(blockIdx.x) * I(blockDim.x) + I(threadIdx.x), stride = I(job.stride);
    if (place >= job.size) return;
    const int before = int(place / stride % I(job.length)), after = int(job.length) - 1 - before;
    f64 least = job.costs[place];
    int best = 0;
    for (int first = 1; first <= max(before, after) && Metric::of(first * job.spacing, 0) < least; first += at_once) {
#pragma unroll
        for (int k = 0; k < 2 * at_once; ++k) {
            // Past an end, this looks at the end again, at a cost that is no less.
            const int steps = first + k / 2, move = k % 2 ? min(steps, after) : -min(steps, before);
            const f64 cost = Metric::of(steps * job.spacing, job.costs[place + move * stride]);
            if (cost < least) least = cost, best = move;
        }
    }
    job.out[place] = best;
}

}  // namespace distances
