// Runs the Python kernel that precedes this file on all cores. See cpu.h.
#pragma once

namespace bc::lang {

static dim3 position_of(u64 number, dim3 sizes) {
    return {u32(number % sizes.x), u32(number / sizes.x % sizes.y), u32(number / sizes.x / sizes.y)};
}

// Stops every core. The first failure is the one that is reported.
static void give_up(Job& job, const char* reason, dim3 thread) {
    const char* none = nullptr;
    if (!stopping && __atomic_compare_exchange_n(&job.failure, &none, reason, false, __ATOMIC_ACQ_REL, __ATOMIC_RELAXED)) {
        job.failed_block = worker.block;
        job.failed_thread = thread;
        job.barriers[0] = cuda_on_cpu::block.at_barrier ? worker.barriers[0] : 0;
        job.barriers[1] = worker.barriers[1];
    }
    stopping = 1;
}

#if BC_FIBERS

static void run_fiber(const void* arguments) {
    const Job& job = *worker.job;
    const bool flat = job.block.y == 1 && job.block.z == 1;
    const dim3 thread = flat ? dim3{threadIdx.x, 0, 0} : position_of(threadIdx.x, job.block);
    run(*static_cast<const Arguments*>(arguments), thread, worker.block, job.block, job.grid);
    note_progress();
}

static void run_blocks(Job& job, u64 blocks) {
    const u32 threads = job.block.x * job.block.y * job.block.z;
    const u64 bytes = threads * job.stack_bytes;
    void* stacks = allocate_stacks(bytes);
    if (!stacks) return give_up(job, "there is no memory for the stacks of a block's threads", {0, 0, 0});
    cuda_on_cpu::block.body = run_fiber;
    cuda_on_cpu::block.arguments = job.arguments;
    blockDim.x = threads;
    // In increasing order, so that a block can wait for an earlier one.
    for (u64 number; !stopping && (number = __atomic_fetch_add(&job.next_block, 1, __ATOMIC_RELAXED)) < blocks;) {
        worker.block = position_of(number, job.grid);
        blockIdx.x = u32(number);
        cuda_on_cpu::run_block(threads, static_cast<char*>(stacks), job.stack_bytes);
        if (const char* reason = cuda_on_cpu::block.failure) give_up(job, reason, position_of(threadIdx.x, job.block));
        note_progress();
    }
    free_stacks(stacks, bytes);
}

#else

static void run_blocks(Job& job, u64 blocks) {
    constexpr u64 turns = 32;  // for each core, so that none is left with much to do at the end
    const Arguments p = *static_cast<const Arguments*>(job.arguments);
    const dim3 grid = job.grid, size = job.block;
    const u64 share = blocks / (turns * job.workers) + 1;
    for (u64 first; !stopping && (first = __atomic_fetch_add(&job.next_block, share, __ATOMIC_RELAXED)) < blocks;) {
        for (u64 number = first; number < first + share && number < blocks && !stopping; ++number) {
            const dim3 block = position_of(number, grid);
            for (u32 z = 0; z < size.z; ++z) {
                for (u32 y = 0; y < size.y; ++y) {
                    for (i32 x = 0; x < i32(size.x); ++x) run(p, {u32(x), y, z}, block, size, grid);
                }
            }
        }
    }
}

#endif

static void work(const void* shared, i64, i64) {
    Job& job = *static_cast<Job*>(const_cast<void*>(shared));
    const u64 blocks = u64(job.grid.x) * job.grid.y * job.grid.z;
    if (__atomic_load_n(&job.next_block, __ATOMIC_RELAXED) >= blocks) return;
    worker = {&job};
    __atomic_fetch_add(&job.busy, 1, __ATOMIC_RELAXED);
    run_blocks(job, blocks);
    __atomic_fetch_sub(&job.busy, 1, __ATOMIC_RELAXED);
}

}  // namespace bc::lang

extern "C" __attribute__((visibility("default"))) void launch(bc::lang::Job* job) {
    using namespace bc::lang;
    stopping = 0;
    const bool listens = job->interruptible && start_listening();
    if (job->workers > 1) job->parallel_for(work, job, job->workers, 1, job->workers);
    else work(job, 0, 1);
    if (listens) stop_listening();
}
