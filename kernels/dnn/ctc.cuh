// The recurrence of connectionist temporal classification. A block walks one sequence, forwards or backwards.
// baracuda/dnn/_losses/ctc_walk.py says what it computes.
#pragma once
#include "math_library.h"

namespace ctc {

using namespace bc;

struct Job {
    void* lattices;         // (ways, batch, steps + 1, states)
    const void* emissions;  // (batch, steps, states)
    const i64* classes;     // (batch, states)
    const i64* lengths;     // (2, batch): the steps, and the labels
    void* scratch;          // (ways, batch, 2, states), where shared memory is too small
    i64 batch, steps, states;
};

template <class T> BC_INLINE T log_of_sum(T a, T b, T c) {
    T peak = a > b ? a : b;
    peak = peak > c ? peak : c;
    if (peak == -infinity<T>()) peak = 0;
    return lib::log(lib::exp(a - peak) + lib::exp(b - peak) + lib::exp(c - peak)) + peak;
}

template <class T, int shared_states> BC_INLINE void walk(const Job& job) {
    __shared__ T shared[shared_states ? 2 * shared_states : 1];
    T* before = shared_states ? shared : static_cast<T*>(job.scratch) + 2 * job.states * blockIdx.x;
    T* after = before + job.states;

    const bool backwards = blockIdx.x >= job.batch;
    const i64 sequence = blockIdx.x - (backwards ? job.batch : 0);
    const i64 steps = job.lengths[sequence], states = 2 * job.lengths[job.batch + sequence] + 1;
    if (backwards && steps == 0) return;

    // Going back is the same walk from the other corner.
    const i64 sign = backwards ? -1 : 1, next_row = sign * job.states;
    const i64 corner = backwards ? (steps - 1) * job.states + states - 1 : 0;
    T* lattice = static_cast<T*>(job.lattices) + blockIdx.x * (job.steps + 1) * job.states + corner;
    const T* emissions = static_cast<const T*>(job.emissions) + sequence * job.steps * job.states + corner;
    const i64* classes = job.classes + sequence * job.states + (backwards ? states - 1 : 0);
    const auto skips = [&](i64 state) { return state >= 2 && classes[sign * state] != classes[sign * (state - 2)]; };
    const T never = -infinity<T>();

    // A step is as long as its chain of dependent instructions, so what a thread's first state loads is loaded early.
    const i64 first = threadIdx.x;
    const bool first_skips = first < states && skips(first);
    T emitted = first < states && steps > 0 ? emissions[sign * first] : 0;
    for (i64 step = 0; step < steps + !backwards; ++step) {
        const T upcoming = first < states && step + 1 < steps ? emissions[next_row + sign * first] : 0;
        const auto visit = [&](i64 state, bool may_skip, T emission) {
            T arrival = state < 2 ? 0 : never;
            if (step > 0) {
                const T moved = state > 0 ? before[state - 1] : never, skipped = may_skip ? before[state - 2] : never;
                arrival = log_of_sum(before[state], moved, skipped);
            }
            after[state] = arrival + emission;
            lattice[sign * state] = arrival;
        };
        if (first < states) visit(first, first_skips, emitted);
        for (i64 state = first + blockDim.x; state < states; state += blockDim.x)
            visit(state, skips(state), step < steps ? emissions[sign * state] : 0);
        __syncthreads();
        T* const spent = before;
        before = after;
        after = spent;
        emitted = upcoming;
        lattice += next_row;
        emissions += next_row;
    }
}

}  // namespace ctc
