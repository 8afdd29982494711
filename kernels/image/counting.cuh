// A histogram of each channel of each of many rectangles of pixels. baracuda/image/_counting.py says what it computes.
#pragma once
#include "scalar_types.h"

namespace counting {

using namespace bc;

constexpr int threads = 256;

struct Job {
    u64* counts;  // (groups, channels, bins), zeroed
    const void* levels;
    i64 extents[4], strides[4];  // of the groups
    i64 rows, row_stride, length;  // a row is `length` contiguous elements, with its channels interleaved
    i64 chunks;                    // in a row: the aligned 16 bytes that it may touch
    i64 bins;
    i64 windows;  // passes over a group, where its bins do not all fit in shared memory
    i64 shares, chunks_per_share;
};

template <class T, int channels, int slots> BC_INLINE void count(const Job& job) {
    constexpr int per_chunk = 16 / sizeof(T), per_word = 4 / sizeof(T);
    __shared__ u32 tally[slots];
    for (int slot = threadIdx.x; slot < slots; slot += threads) tally[slot] = 0;
    __syncthreads();

    // Blocks that read the same pixels are neighbours, so that all but one find them in the cache.
    const u32 windows = job.windows, shares = job.shares, bins = job.bins;
    const u32 first_slot = blockIdx.x % windows * slots, share = blockIdx.x / windows % shares;
    const u32 group = blockIdx.x / windows / shares;
    const T* origin = static_cast<const T*>(job.levels);
    u32 rest = group;
#pragma unroll
    for (int axis = 3; axis >= 0; --axis) {
        origin += rest % u32(job.extents[axis]) * job.strides[axis];
        rest /= u32(job.extents[axis]);
    }

    const i64 first = share * job.chunks_per_share + threadIdx.x;
    const i64 rows_per_step = threads / job.chunks, chunks_per_step = threads % job.chunks;
    i64 row = first / job.chunks, chunk = first % job.chunks;
    for (i64 done = threadIdx.x; done < job.chunks_per_share && row < job.rows; done += threads) {
        const T* line = origin + row * job.row_stride;
        const i64 start = chunk * per_chunk - i64(reinterpret_cast<u64>(line) % 16 / sizeof(T));
        const u32 phase = u64(start + channels * per_chunk) % channels;
        const auto add = [&](int place, u32 level) {
            const u32 slot = (phase + place % channels) % channels * bins - first_slot + level;
            // A byte has a bin whatever its value.
            if (sizeof(T) == 1 || (level < bins && slot < slots)) atomicAdd(&tally[slot], 1u);
        };
        if (start >= 0 && start + per_chunk <= job.length) {
            const uint4 pack = *reinterpret_cast<const uint4*>(line + start);
            const u32 words[] = {pack.x, pack.y, pack.z, pack.w};
#pragma unroll
            for (int i = 0; i < per_chunk; ++i) add(i, T(words[i / per_word] >> 8 * sizeof(T) * (i % per_word)));
        } else {
#pragma unroll
            for (int i = 0; i < per_chunk; ++i) {
                if (start + i >= 0 && start + i < job.length) add(i, line[start + i]);
            }
        }
        row += rows_per_step;
        chunk += chunks_per_step;
        if (chunk >= job.chunks) chunk -= job.chunks, ++row;
    }
    __syncthreads();

    u64* counts = job.counts + u64(group) * channels * bins + first_slot;
    for (int slot = threadIdx.x; slot < slots; slot += threads) {
        if (tally[slot]) atomicAdd(counts + slot, u64(tally[slot]));
    }
}

}  // namespace counting
