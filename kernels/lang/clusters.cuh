// Clusters of blocks, which can reach each other's shared memory.
#pragma once
#include "addresses.h"
#include "cuda.cuh"

namespace bc::lang {

BC_INLINE void cluster_arrive() { asm volatile("barrier.cluster.arrive;" ::: "memory"); }
BC_INLINE void cluster_wait() { asm volatile("barrier.cluster.wait;" ::: "memory"); }

template <class T> BC_INLINE T* in_block(T* own, i32 rank) {
    u64 theirs;
    asm("mapa.u64 %0, %1, %2;" : "=l"(theirs) : "l"(own), "r"(rank));
    return reinterpret_cast<T*>(theirs);
}

// Touching the shared memory of a block that has not begun, or has ended, destroys the context. An error can end a
// block at any point. So a kernel that is checked begins together, and each block's last thread stays until all end.
struct Attendance {
    u32 threads_gone, blocks_gone;

    BC_INLINE void begin() {
        if ((threadIdx.x | threadIdx.y | threadIdx.z) == 0) threads_gone = blocks_gone = 0;
        cluster_arrive();
        cluster_wait();
    }

    BC_INLINE void end() {
        if (atomicAdd(&threads_gone, 1) + 1 < blockDim.x * blockDim.y * blockDim.z) return;
        u32 blocks;
        asm("mov.u32 %0, %%cluster_nctarank;" : "=r"(blocks));
        __threadfence();
        for (u32 rank = 0; rank < blocks; ++rank) atomicAdd(in_block(&blocks_gone, rank), 1);
        // The others are nearly always about to end. If not, they may be at a barrier, which counts this thread.
        for (u32 polls = 0; atomicAdd(&blocks_gone, 0) < blocks;) {
            if (polls < 1024) ++polls, __nanosleep(64);
            else cluster_arrive(), cluster_wait();
        }
        cluster_arrive(), cluster_wait();  // racecheck knows only this way to tell that a block has not ended
    }
};

}  // namespace bc::lang

#ifdef BC_ATTENDANCE
#undef BC_KERNEL
#define BC_KERNEL(...)                                                            \
    BC_INLINE void body(const Arguments& p);                                      \
    extern "C" __global__ void __VA_ARGS__ run(const BC_IN_PLACE Arguments p) { \
        __shared__ lang::Attendance attendance;                                   \
        attendance.begin();                                                       \
        body(p);                                                                  \
        attendance.end();                                                         \
    }                                                                             \
    BC_INLINE void body(const Arguments& p)
#endif
