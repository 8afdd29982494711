// The step that every radix pass shares: where does each element of a block's tile go, stably, by one digit?
#pragma once

#include "sort_keys.cuh"
#include "warp_sums.cuh"

namespace sorting {

constexpr u32 whole_warp = 0xffffffff;

// Shows the compiler that a branch does not split the warp. It would otherwise add a second, divergent copy of every
// vote that follows, for which ptxas 13.0 can run out of predicate registers.
__device__ __forceinline__ bool uniform(bool condition) { return __any_sync(whole_warp, condition); }

// The next two functions are most of the sort's arithmetic. From their C++, NVRTC makes 48 instructions an element.
// The PTX takes 22, and eight of those (a complement written as -x - 1) go to the otherwise idle multiplier.

// The lanes whose digit has the same value as this lane's at one bit.
__device__ __forceinline__ u32 lanes_that_agree(u32 digit, u32 bit) {
#ifdef __CUDA_ARCH__
    const u32 minus_one = -gridDim.y;  // given a constant, the assembler would turn the product back into a sum
    u32 lanes;
    asm volatile(
        "{ .reg .pred set; and.b32 %0, %1, %2; setp.ne.u32 set, %0, 0;"
        "  vote.sync.ballot.b32 %0, set, 0xffffffff; @!set mad.lo.s32 %0, %0, %3, %3; }"
        : "=r"(lanes)
        : "r"(digit), "r"(bit), "r"(minus_one));
    return lanes;
#else
    const u32 votes = __ballot_sync(whole_warp, digit & bit);
    return digit & bit ? votes : ~votes;
#endif
}

__device__ __forceinline__ u32 intersect(u32 a, u32 b, u32 c) {
#ifdef __CUDA_ARCH__
    u32 common;
    asm("lop3.b32 %0, %1, %2, %3, 0x80;" : "=r"(common) : "r"(a), "r"(b), "r"(c));
    return common;
#else
    return a & b & c;
#endif
}

// The lanes whose digit equals this lane's. __match_any_sync would take a step for each distinct digit.
__device__ __forceinline__ u32 lanes_with_same(u32 digit) {
    u32 lanes = whole_warp;
#pragma unroll
    for (u32 bit = 1; bit < radix; bit *= 4) {
        const u32 at_lower_bit = lanes_that_agree(digit, bit);
        lanes = intersect(lanes, at_lower_bit, lanes_that_agree(digit, 2 * bit));
    }
    return lanes;
}

// The sum of `value` over the threads before this one. All of the block calls it; the first `radix` threads count.
template <class Count>
__device__ __forceinline__ Count sum_of_lower_digits(Count value) {
    __shared__ Count warp_sums[radix / 32];
    const u32 lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    Count sum = value;
    if (threadIdx.x < radix) {
        sum = sum_through_lane(value);
        if (lane == 31) warp_sums[warp] = sum;
    }
    __syncthreads();
    if (threadIdx.x < radix) {
#pragma unroll
        for (u32 earlier = 0; earlier < radix / 32 - 1; ++earlier) {
            if (earlier < warp) sum += warp_sums[earlier];
        }
    }
    return sum - value;
}

// Lives in shared memory. Each warp takes a run of the tile, 32 neighbours at a time. The order of calls is: reset;
// claim, for each item; a barrier; total, if wanted; settle; then destination, for each claim.
template <int threads, int items>
struct Ranking {
    static constexpr int warps = threads / 32;
    static constexpr u32 tile_size = threads * items;
    static_assert(threads >= radix && tile_size < 1 << 16, "a thread for each digit, and 16-bit positions");

    alignas(16) u16 counts[warps][radix];

    __device__ static u32 warp_start() { return threadIdx.x / 32 * (32 * items); }
    __device__ static u32 position(int item) { return warp_start() + threadIdx.x % 32 + 32 * item; }

    __device__ static bool warp_has_work(u32 size) { return uniform(warp_start() < size); }

    __device__ __forceinline__ void reset() {
        reinterpret_cast<uint4*>(counts)[threadIdx.x] = make_uint4(0, 0, 0, 0);
        __syncwarp();
    }

    // Returns the digit and, above it, how many of the warp's earlier elements have it. Sharing saves a register.
    __device__ __forceinline__ u32 claim(u32 digit) {
        const u32 this_lane = 1u << threadIdx.x % 32, lower_lanes = this_lane - 1;
        const u32 peers = lanes_with_same(digit);
        u16& count = counts[threadIdx.x / 32][digit];
        const u32 earlier = count + __popc(peers & lower_lanes);
        __syncwarp();
        if (peers <= (this_lane | lower_lanes)) count = earlier + 1;
        __syncwarp();
        return earlier * radix + digit;
    }

    // How many of the tile's elements have the digit threadIdx.x.
    __device__ __forceinline__ u32 total() const {
        u32 sum = 0;
        if (threadIdx.x < radix) {
#pragma unroll
            for (int warp = 0; warp < warps; ++warp) sum += counts[warp][threadIdx.x];
        }
        return sum;
    }

    // Turns counts into positions, and returns where the digit threadIdx.x starts in the sorted tile.
    __device__ __forceinline__ u32 settle(u32 digit_total) {
        const u32 start = sum_of_lower_digits(digit_total);
        if (threadIdx.x < radix) {
            u32 next = start;
#pragma unroll
            for (int warp = 0; warp < warps; ++warp) {
                const u32 count = counts[warp][threadIdx.x];
                counts[warp][threadIdx.x] = next;
                next += count;
            }
        }
        __syncthreads();
        return start;
    }

    __device__ __forceinline__ u32 destination(u32 claim) const {
        return counts[threadIdx.x / 32][claim % radix] + claim / radix;
    }
};

}  // namespace sorting
