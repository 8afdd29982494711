// Barriers in shared memory that count threads and bytes, and the bulk copies that report to them.
#pragma once
#include "addresses.h"
#include "cuda.cuh"

namespace bc::lang {

BC_INLINE void fence_async_shared() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }
BC_INLINE void fence_async_all() { asm volatile("fence.proxy.async;" ::: "memory"); }

BC_INLINE void mbarrier_init(u64& first, i32 count, i32 arrivals) {
    if ((threadIdx.x | threadIdx.y | threadIdx.z) == 0) {
        for (i32 k = 0; k < count; ++k) {
            asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address((&first)[k])), "r"(arrivals)
                         : "memory");
        }
        asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
        fence_async_shared();
    }
    __syncthreads();
}

BC_INLINE u32 address_in_block(u32 own, u32 rank) {
    asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(own) : "r"(own), "r"(rank));
    return own;
}

BC_INLINE void mbarrier_arrive(u64& barrier) {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(barrier)) : "memory");
}

BC_INLINE void mbarrier_arrive(u64& barrier, i32 bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(barrier)), "r"(bytes)
                 : "memory");
}

BC_INLINE void mbarrier_arrive_in(u64& barrier, i32 rank, i32 bytes = 0) {
    asm volatile("mbarrier.arrive.expect_tx.release.cluster.shared::cluster.b64 _, [%0], %1;" ::"r"(
                     address_in_block(shared_address(barrier), rank)), "r"(bytes) : "memory");
}

BC_INLINE bool mbarrier_test(u64& barrier, i32 parity) {
    u32 done;
#ifdef BC_CLUSTERS  // acquiring from the whole cluster empties the L1 cache
#define BC_SCOPE ".acquire.cluster"
#else
#define BC_SCOPE ""
#endif
    asm volatile("{ .reg .pred done; mbarrier.try_wait.parity" BC_SCOPE ".shared::cta.b64 done, [%1], %2;"
                 "selp.u32 %0, 1, 0, done; }" : "=r"(done) : "r"(shared_address(barrier)), "r"(parity) : "memory");
#undef BC_SCOPE
    return done;
}

BC_INLINE void mbarrier_wait(u64& barrier, i32 parity) {
    while (!mbarrier_test(barrier, parity)) {}
}

BC_INLINE u64 nanoseconds() {
    u64 time;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
    return time;
}

// Returns whether it gave up. It does so early once there is an error, since the thread that it waits for may be gone.
BC_INLINE bool mbarrier_wait(u64& barrier, i32 parity, i64 patience, u32* log) {
    constexpr i64 brief = 20000000;  // the log is in the host's memory, and slow to read
    if (mbarrier_test(barrier, parity)) return false;
    const u64 start = nanoseconds();
    while (!mbarrier_test(barrier, parity)) {
        const i64 waited = nanoseconds() - start;
        if (waited > patience || (waited > brief && atomic_load(log[0]))) return !mbarrier_test(barrier, parity);
    }
    return false;
}

#define BC_BULK_LOAD "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"

template <class T> BC_INLINE void bulk_load(T& to, const T& from, i32 bytes, u64& barrier) {
    asm volatile(BC_BULK_LOAD " [%0], [%1], %2, [%3];" ::"r"(shared_address(to)), "l"(__cvta_generic_to_global(&from)),
                 "r"(bytes), "r"(shared_address(barrier)) : "memory");
}

template <class T> BC_INLINE void bulk_load(T& to, const T& from, i32 bytes, u64& barrier, u16 blocks) {
    asm volatile(BC_BULK_LOAD ".multicast::cluster [%0], [%1], %2, [%3], %4;" ::"r"(shared_address(to)),
                 "l"(__cvta_generic_to_global(&from)), "r"(bytes), "r"(shared_address(barrier)), "h"(blocks)
                 : "memory");
}

#undef BC_BULK_LOAD

// The barrier that is told is the twin of `barrier` in the block that receives.
template <class T> BC_INLINE void bulk_send(T& to, const T& from, i32 bytes, u64& barrier) {
    u32 rank;
    asm("getctarank.u64 %0, %1;" : "=r"(rank) : "l"(&to));
    asm volatile("cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(
                     shared_address(to)), "r"(shared_address(from)), "r"(bytes),
                 "r"(address_in_block(shared_address(barrier), rank)) : "memory");
}

template <class T> BC_INLINE void bulk_store(T& to, const T& from, i32 bytes) {
    asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;" ::"l"(__cvta_generic_to_global(&to)),
                 "r"(shared_address(from)), "r"(bytes) : "memory");
}

BC_INLINE void commit_stores() { asm volatile("cp.async.bulk.commit_group;" ::: "memory"); }

template <int pending> BC_INLINE void wait_stores() {
    asm volatile("cp.async.bulk.wait_group %0;" ::"n"(pending) : "memory");
}

}  // namespace bc::lang
