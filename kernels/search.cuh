// Binary search in NumPy's order: where would each value go in the sorted row that has the same number as its own?
#pragma once

#include "scalar_types.h"
#include "sort_keys.cuh"

namespace sorting {

struct Searches {
    void* out;
    const void* sorted;
    const void* values;
    u64 length;  // of a sorted row, at least one
    u64 count;   // of all values
    u64 values_per_row;
};

// `graded` is twice `left`, plus one for a value that is in the row. It orders values as far as the row can.
enum class Side { left, right, graded };

// Reads an element in the dtype in which it is compared, which saves converting a whole array to look at a little.
template <class Order, class Compared, class Stored>
__device__ __forceinline__ typename Order::Ordinal ordinal_at(const Stored* element) {
    const Compared value = bc::cast<Compared>(*element);
    if constexpr (bc::is_complex<Compared>) {
        return Order::ordinal({bc::to_bits(value.re), bc::to_bits(value.im)});
    } else if constexpr (bc::is_float<Compared>) {
        return Order::ordinal(bc::to_bits(value));
    } else {
        return Order::ordinal(typename Order::Bits(value));
    }
}

// Every search takes the same number of steps, so no warp splits, and a thread's loads are under way together.
// Index holds any position in either array.
template <class Order, class Compared, class Sorted, class Value, class Result, class Index, Side side, bool batched,
          int threads, int items>
__device__ __forceinline__ void search(const Searches& job) {
    const Sorted* sorted = static_cast<const Sorted*>(job.sorted);
    const Index first = Index(blockIdx.x) * (threads * items) + threadIdx.x, count = job.count, length = job.length;

    typename Order::Ordinal wanted[items];
    Index starts[items], places[items];
#pragma unroll
    for (int item = 0; item < items; ++item) {
        const Index position = min(Index(first + item * threads), Index(count - 1));
        wanted[item] = ordinal_at<Order, Compared>(static_cast<const Value*>(job.values) + position);
        places[item] = starts[item] = batched ? position / Index(job.values_per_row) * length : 0;
    }

    // The answer is one of the `choices` places from the present one.
    for (Index choices = length + 1; choices > 1; choices -= choices / 2) {
        const Index step = choices / 2;
#pragma unroll
        for (int item = 0; item < items; ++item) {
            const auto found = ordinal_at<Order, Compared>(sorted + (places[item] + step - 1));
            places[item] += (side == Side::right ? !(wanted[item] < found) : found < wanted[item]) ? step : 0;
        }
    }

#pragma unroll
    for (int item = 0; item < items; ++item) {
        Index place = places[item] - starts[item];
        if constexpr (side == Side::graded) {
            const bool equal = place < length && !(wanted[item] < ordinal_at<Order, Compared>(sorted + places[item]));
            place = 2 * place + equal;
        }
        if (first + item * threads < count) static_cast<Result*>(job.out)[first + item * threads] = place;
    }
}

}  // namespace sorting
