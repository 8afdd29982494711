// Direct convolution of two vectors. A block slides one slice of the weights over one tile of the outputs.
// Include complex.h first if the elements are complex.
#pragma once

#include "prelude.h"

namespace convolving {

using namespace bc;

// out[i] is the sum over j of signal[i + j - lead] * weights[j], for the j that fall inside the signal.
struct Job {
    void* out;
    void* partial;  // one row of outputs for each slice; with one slice, `out` itself
    const void* signal;
    const void* weights;
    i64 signal_stride, weights_stride;
    i64 length, taps, lead, outputs;
    i64 tiles, slices, taps_per_slice;
};

template <bool fused, class T> __device__ __forceinline__ T multiply_add(T a, T b, T sum) {
    if constexpr (fused && is_complex<T>) {
        const T part{lib::fma(a.re, b.re, sum.re), lib::fma(a.re, b.im, sum.im)};
        return T{lib::fma(-a.im, b.im, part.re), lib::fma(a.im, b.re, part.im)};
    } else if constexpr (fused && is_float<T>) {
        return lib::fma(a, b, sum);
    } else {
        return op::add(sum, op::multiply(a, b));
    }
}

__device__ __forceinline__ i64 smaller(i64 a, i64 b) { return a < b ? a : b; }

// Adds `count` taps to a thread's neighbouring outputs. Each element of `window` is loaded once, and then slides
// through registers.
template <bool fused, int items, class T>
__device__ __forceinline__ void slide(T (&sums)[items], const T* window, const T* weights, int count) {
    T held[2 * items - 1] = {};
#pragma unroll
    for (int item = 0; item < items - 1; ++item) held[item] = window[item];
    for (int first = 0; first < count; first += items) {
#pragma unroll
        for (int tap = 0; tap < items; ++tap) {
            if (first + tap < count) {
                held[items - 1 + tap] = window[first + items - 1 + tap];
                const T weight = weights[first + tap];
#pragma unroll
                for (int item = 0; item < items; ++item) {
                    sums[item] = multiply_add<fused>(held[item + tap], weight, sums[item]);
                }
            }
        }
#pragma unroll
        for (int item = 0; item < items - 1; ++item) held[item] = held[item + items];
    }
}

// `items` is odd, so that the threads of a warp read different banks. Taps are summed `chunk` at a time.
template <class T, bool fused, int threads, int items, int chunk>
__device__ __forceinline__ void convolve(const Job& job) {
    constexpr int tile = threads * items, rounds = (tile + chunk + threads - 1) / threads;
    __shared__ T window[rounds * threads];
    __shared__ T weights[chunk];
    const i64 slice = blockIdx.x / u32(job.tiles), start = i64(blockIdx.x % u32(job.tiles)) * tile;
    const int size = int(smaller(tile, job.outputs - start)), thread = threadIdx.x, own = thread * items;
    const i64 origin = start - job.lead;  // where in the signal the tile's first output has its first tap
    const i64 begin = -smaller(-slice * job.taps_per_slice, origin + size - 1);
    const i64 end = smaller(smaller((slice + 1) * job.taps_per_slice, job.taps), job.length - origin);

    T totals[items] = {};
    for (i64 first = begin; first < end; first += chunk) {
        const int count = int(smaller(chunk, end - first));
        const i64 corner = origin + first;
        // The part of the window that is both needed and inside the signal. The rest is zero.
        const int low = int(-smaller(0, corner)), high = int(smaller(size + count - 1, job.length - corner));
        T loaded[rounds];
#pragma unroll
        for (int round = 0; round < rounds; ++round) {
            const int place = thread + round * threads;
            loaded[round] = T{};
            if (place >= low && place < high) {
                loaded[round] = static_cast<const T*>(job.signal)[(corner + place) * job.signal_stride];
            }
        }
        bool finite = true;
        for (int tap = thread; tap < count; tap += threads) {
            const T weight = static_cast<const T*>(job.weights)[(first + tap) * job.weights_stride];
            weights[tap] = weight;
            finite &= op::isfinite(weight);
        }
#pragma unroll
        for (int round = 0; round < rounds; ++round) window[thread + round * threads] = loaded[round];
        // Zero times an infinite weight is NaN, so then the places outside the signal must be skipped.
        const bool skips = __syncthreads_or(!finite);

        T sums[items] = {};
        if (own < size && !skips) {
            slide<fused>(sums, window + own, weights, count);
        } else if (own < size) {
            for (int tap = 0; tap < count; ++tap) {
#pragma unroll
                for (int item = 0; item < items; ++item) {
                    const int place = own + item + tap;
                    if (place >= low && place < high) {
                        sums[item] = multiply_add<fused>(window[place], weights[tap], sums[item]);
                    }
                }
            }
        }
#pragma unroll
        for (int item = 0; item < items; ++item) totals[item] = op::add(totals[item], sums[item]);
        __syncthreads();
    }

    // Through shared memory, so that the stores coalesce.
#pragma unroll
    for (int item = 0; item < items; ++item) window[own + item] = totals[item];
    __syncthreads();
    T* out = static_cast<T*>(job.partial) + slice * job.outputs + start;
#pragma unroll
    for (int item = 0; item < items; ++item) {
        const int place = thread + item * threads;
        if (place < size) out[place] = window[place];
    }
}

template <class T, int threads> __device__ __forceinline__ void add_slices(const Job& job) {
    constexpr int run = 32;  // summing in runs keeps the rounding error small
    const i64 place = i64(blockIdx.x) * threads + threadIdx.x;
    if (place >= job.outputs) return;
    const T* column = static_cast<const T*>(job.partial) + place;
    T total{};
    for (i64 first = 0; first < job.slices; first += run) {
        T sum{};
#pragma unroll
        for (int each = 0; each < run; ++each) {
            sum = op::add(sum, first + each < job.slices ? column[(first + each) * job.outputs] : T{});
        }
        total = op::add(total, sum);
    }
    static_cast<T*>(job.out)[place] = total;
}

}  // namespace convolving
