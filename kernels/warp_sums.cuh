// Running sums of integers across a warp. It includes nothing, so that the sorts, which do without prelude.h, can use it.
#pragma once

// The sum of `value` over this lane and those before it. All of the warp calls it, in a block of one dimension.
template <class T> __device__ __forceinline__ T sum_through_lane(T value) {
    const unsigned lane = threadIdx.x % 32;
#pragma unroll
    for (unsigned distance = 1; distance < 32; distance *= 2) {
        const T earlier = __shfl_up_sync(0xffffffff, value, distance);
        if (lane >= distance) value += earlier;
    }
    return value;
}
