// What a Python kernel calls on the CPU. cpu_launch.h follows the kernel, and runs it.
//
// Each core takes whole blocks. If BC_FIBERS is set, a block's threads are the fibers of cuda_on_cpu.h, so that they
// can wait for each other. Otherwise they are the rounds of a loop.
#pragma once
#include "system.h"

#define BC_PER_CORE thread_local
#include "../cuda_on_cpu.h"
#include "../prelude.h"

#define BC_KERNEL(...) \
    static BC_INLINE void run(const Arguments& p, dim3 threadIdx, dim3 blockIdx, dim3 blockDim, dim3 gridDim)
#define BC_UNROLL

namespace bc::lang {

// The layout of Job in baracuda/lang/_targets/cpu.py.
struct Job {
    const void* arguments;
    void (*parallel_for)(void (*)(const void*, i64, i64), const void*, i64, i64, int);
    u64 stack_bytes;
    dim3 grid, block;
    i32 workers, interruptible;
    // What went wrong, if anything, and the barriers that it was at, counted from 1.
    const char* failure;
    dim3 failed_block, failed_thread;
    u32 barriers[2];
    // Workers that have a block, and those of them whose threads only wait.
    i32 busy, stalled;
    u64 next_block;
};

// A block has stalled when its threads have gone round this often, and changed nothing.
constexpr u32 idle_rounds = 1 << 14;
constexpr i64 patience_nanoseconds = 1000000000;

static thread_local struct Worker {
    Job* job;
    const void* arguments;
    dim3 block;
    u32 barriers[2], idle;
    i64 all_stalled_since;
} worker;

BC_INLINE bool interrupted() { return __builtin_expect(stopping, 0); }

BC_INLINE u8* dynamic_shared() {
    alignas(128) static thread_local u8 memory[BC_DYNAMIC_SHARED];
    return memory;
}

BC_INLINE void note_progress() {
#if BC_SPINS
    if (worker.idle >= idle_rounds) __atomic_fetch_sub(&worker.job->stalled, 1, __ATOMIC_RELAXED);
    worker.idle = 0;
#endif
}

static void note_idleness() {
    Job& job = *worker.job;
    if (worker.idle < idle_rounds) {
        if (++worker.idle == idle_rounds) __atomic_fetch_add(&job.stalled, 1, __ATOMIC_RELAXED);
        worker.all_stalled_since = 0;
    } else if (__atomic_load_n(&job.stalled, __ATOMIC_RELAXED) < __atomic_load_n(&job.busy, __ATOMIC_RELAXED)) {
        worker.all_stalled_since = 0;
    } else {
        // Another core may not yet have seen that what it waits for has happened.
        const i64 now = nanoseconds();
        if (!worker.all_stalled_since) worker.all_stalled_since = now;
        if (now - worker.all_stalled_since > patience_nanoseconds) {
            cuda_on_cpu::stop("deadlock: a loop waits for something that no running thread will do");
        }
    }
}

template <class T> BC_INLINE u64 mixed_in(u64 digest, T value) {
    u64 words[(sizeof(T) + 7) / 8] = {};
    __builtin_memcpy(words, &value, sizeof value);
    for (const u64 word : words) digest = ((digest ^ word) * 0x9e3779b97f4a7c15) ^ digest >> 29;
    return digest;
}

// Lets other threads run, at the top of a loop that may be waiting for one. `state` is all that the loop changes.
template <class... T> BC_INLINE void spin(u64& before, bool stores, T... state) {
    u64 digest = 1;
    ((digest = mixed_in(digest, state)), ...);
    if (stores || digest != before) note_progress();
    else note_idleness();
    before = digest;
    cuda_on_cpu::block.sleeps = 0;
    cuda_on_cpu::sleep();
}

static inline i32 barrier_count(u32 number, bool vote) {
    if (cuda_on_cpu::block.at_barrier && worker.barriers[0] != number + 1) {
        worker.barriers[1] = number + 1;
        cuda_on_cpu::stop("deadlock: the threads of a block wait at different barriers");
    }
    worker.barriers[0] = number + 1;
    note_progress();
    return __syncthreads_count(vote);
}

BC_INLINE void barrier(u32 number) { barrier_count(number, false); }
BC_INLINE void fence() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
BC_INLINE void fence_block() { __threadfence_block(); }
BC_INLINE void fence_system() { fence(); }
BC_INLINE void sync_warp(u32 mask) { __syncwarp(mask); }
BC_INLINE u32 ballot(u32 mask, bool vote) { return __ballot_sync(mask, vote); }

template <class U> BC_INLINE U compare_and_swap(U* address, U expected, U value) {
    const bool changes = expected != value;
    if (__atomic_compare_exchange_n(address, &expected, value, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE) && changes) {
        note_progress();
    }
    return expected;
}
template <class U> BC_INLINE U load_bits(U* address) { return __atomic_load_n(address, __ATOMIC_ACQUIRE); }
template <class U> BC_INLINE void store_bits(U* address, U value) {
    note_progress();
    __atomic_store_n(address, value, __ATOMIC_RELEASE);
}

}  // namespace bc::lang

#include "atomics.h"
#include "shuffles.h"

namespace bc::lang {

// Under contention this is many times quicker than swapping until it succeeds.
#define BC_NATIVE(T)                                                \
    BC_INLINE T atomic_add(T& place, T value) {                     \
        if (value) note_progress();                                 \
        return __atomic_fetch_add(&place, value, __ATOMIC_ACQ_REL); \
    }
BC_NATIVE(i32)
BC_NATIVE(u32)
BC_NATIVE(i64)
BC_NATIVE(u64)
#undef BC_NATIVE

}  // namespace bc::lang

#include "common.h"
