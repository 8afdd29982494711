// Binary search in NumPy's order: where would each value go in the sorted row that has the same number as its own?
#pragma once

#include "sort_keys.cuh"

namespace sorting {

struct Searches {
    void* out;
    const void* sorted;
    const void* values;
    u64 length;          // of a sorted row, at least one
    u64 count;           // of all values
    u64 values_per_row;
};

// Every search takes the same number of steps, so no warp splits, and a thread's loads are under way together.
// Index holds any position in the sorted array.
template <class Order, class Index, class Result, bool right, bool batched, int threads, int items>
__device__ __forceinline__ void search(const Searches& job) {
    using Bits = typename Order::Bits;
    const Bits* sorted = static_cast<const Bits*>(job.sorted);
    const u64 first = u64(blockIdx.x) * (threads * items) + threadIdx.x;

    typename Order::Ordinal wanted[items];
    Index starts[items], places[items];
#pragma unroll
    for (int item = 0; item < items; ++item) {
        const u64 position = min(first + item * threads, job.count - 1);
        wanted[item] = Order::ordinal(static_cast<const Bits*>(job.values)[position]);
        places[item] = starts[item] = batched ? position / job.values_per_row * job.length : 0;
    }

    // The answer is one of the `choices` places from the present one.
    for (Index choices = job.length + 1; choices > 1; choices -= choices / 2) {
        const Index step = choices / 2;
#pragma unroll
        for (int item = 0; item < items; ++item) {
            const auto found = Order::ordinal(sorted[places[item] + step - 1]);
            places[item] += (right ? !(wanted[item] < found) : found < wanted[item]) ? step : 0;
        }
    }

#pragma unroll
    for (int item = 0; item < items; ++item) {
        const u64 position = first + item * threads;
        if (position < job.count) static_cast<Result*>(job.out)[position] = places[item] - starts[item];
    }
}

}  // namespace sorting
