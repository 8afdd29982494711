// Totals of integers across a warp, all of which must make each call. The sorts use it, so it includes nothing.
#pragma once

// The sum of `value` over this lane and those before it. The block has one dimension.
template <class T> __device__ __forceinline__ T sum_through_lane(T value) {
    const unsigned lane = threadIdx.x % 32;
#pragma unroll
    for (unsigned distance = 1; distance < 32; distance *= 2) {
        const T earlier = __shfl_up_sync(0xffffffff, value, distance);
        if (lane >= distance) value += earlier;
    }
    return value;
}

// Gives every lane the combination of all their values.
template <class T, class Combine>
__device__ __forceinline__ T over_warp(T value, Combine combine) {
#pragma unroll
    for (int distance = 16; distance; distance /= 2) {
        value = combine(value, __shfl_xor_sync(0xffffffff, value, distance));
    }
    return value;
}
