// Permutes an array whose fastest axes are short, through tiles that span several axes of the source and of the target.
#pragma once
#include "warp_sums.cuh"

namespace permuting {

constexpr int threads = 256;
constexpr int items = 8;  // for each thread, in a tile

struct alignas(16) Wide {
    unsigned long long low, high;
};

// An axis along which tiles follow each other. A length of one stands for none.
struct Axis {
    unsigned long long source_stride, target_stride;
    unsigned length, tiles_per_step;
};

struct Job {
    void* target;
    const void* source;
    // Three rows of `volume`: the offsets in a tile of the source in order, the rank of each in the target's order, and
    // the offsets in a tile of the target in order.
    const unsigned long long* table;
    unsigned tiles, volume;
    Axis axes[32];
};

// The gaps spread any stride that is a power of two over the banks.
__device__ __forceinline__ unsigned slot(unsigned rank) { return rank + (rank >> 5) + (rank >> 10); }

template <class Index>
__device__ __forceinline__ Index warp_sum(Index value) {
    return over_warp(value, [](Index a, Index b) { return a + b; });
}

// A block takes many tiles, so that it reads the table once. Each lane of a warp finds a tile's place along one axis.
template <class T, class Index>
__device__ __forceinline__ void permute(const Job& job) {
    __shared__ T tile[threads * items + threads * items / 32 + 2];
    Index from[items], to[items];
    unsigned slots[items];
#pragma unroll
    for (int i = 0; i < items; ++i) {
        // A thread past the end loads the last element again, so that no load needs a branch.
        const unsigned place = i * threads + threadIdx.x, rank = place < job.volume ? place : job.volume - 1;
        from[i] = Index(job.table[rank]);
        slots[i] = slot(unsigned(job.table[job.volume + rank]));
        to[i] = Index(job.table[2 * job.volume + rank]);
    }
    const Axis axis = job.axes[threadIdx.x % 32];
    for (unsigned number = blockIdx.x; number < job.tiles; number += gridDim.x) {
        const Index step = number / axis.tiles_per_step % axis.length;
        const T* source = static_cast<const T*>(job.source) + warp_sum(step * Index(axis.source_stride));
        T* target = static_cast<T*>(job.target) + warp_sum(step * Index(axis.target_stride));
        T values[items];
#pragma unroll
        for (int i = 0; i < items; ++i) values[i] = source[from[i]];
        __syncthreads();
#pragma unroll
        for (int i = 0; i < items; ++i)
            if (i * threads + threadIdx.x < job.volume) tile[slots[i]] = values[i];
        __syncthreads();
#pragma unroll
        for (int i = 0; i < items; ++i)
            if (i * threads + threadIdx.x < job.volume) target[to[i]] = tile[slot(i * threads + threadIdx.x)];
    }
}

}  // namespace permuting
