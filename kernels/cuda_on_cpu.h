// Lets unmodified CUDA source run on the CPU. Include it first, then call cuda_on_cpu::launch.
//
// The threads of a block are fibers, each of which runs until it must wait. Blocks run one after another, in
// increasing order, so atomics are plain operations and shared memory is static. One launch at a time.
#pragma once
#include "fibers.h"

// kernels/lang/cpu.h runs a block on each core, and so makes this thread_local.
#ifndef BC_PER_CORE
#define BC_PER_CORE
#endif

#define __global__
#define __device__
#define __constant__
#define __grid_constant__
#define __forceinline__ inline
#define __shared__ static BC_PER_CORE
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))

struct dim3 {
    unsigned x = 1, y = 1, z = 1;
};
static BC_PER_CORE dim3 threadIdx, blockIdx, blockDim, gridDim;
constexpr int warpSize = 32;

namespace cuda_on_cpu {
namespace {

using Word = unsigned long long;

constexpr int max_threads = 1024;
constexpr int max_sleeps = 1 << 22;
constexpr Word garbage = 0xcdcdcdcdcdcdcdcd;

enum class Collective { sync, shuffle, ballot, match };

struct Lane {
    Context context;
    Collective collective;
    unsigned mask;
    int source;
    Word value, result;
};

// The four sets have a bit for each lane.
struct Warp {
    unsigned alive, ready, in_collective, at_barrier;
    Lane lanes[32];
};

struct Block {
    void (*body)(const void*);
    const void* arguments;
    Context launcher;
    const char* failure;
    int warp_count, warp, lane;
    int alive, at_barrier, votes, last_votes, sleeps;
    bool backwards;  // alternates, so that a missing barrier shows whichever way the data flows
    Warp warps[max_threads / 32];
};
BC_PER_CORE Block block;

// Ends the block. It has failed unless `reason` is null.
[[noreturn]] inline void stop(const char* reason) {
    block.failure = reason;
    bc_switch_context(&block.warps[block.warp].lanes[block.lane].context, &block.launcher);
    __builtin_unreachable();
}

inline Lane& current() { return block.warps[block.warp].lanes[block.lane]; }

inline void resume(Context& from, int warp, int lane) {
    block.warp = warp;
    block.lane = lane;
    block.warps[warp].ready ^= 1u << lane;
    threadIdx.x = warp * 32 + lane;
    if (&from != &current().context) bc_switch_context(&from, &current().context);
}

// Stays in one warp for as long as it can, so that warps drift as far apart as barriers allow.
__attribute__((noinline)) inline void run_another_thread(Context& from = current().context) {
    const int count = block.warp_count;
    for (int warp = block.warp, tried = 0; tried < count; ++tried) {
        if (const unsigned ready = block.warps[warp].ready) {
            return resume(from, warp, block.backwards ? 31 - __builtin_clz(ready) : __builtin_ctz(ready));
        }
        warp = (warp + (block.backwards ? count - 1 : 1)) % count;
    }
    stop(block.alive ? "deadlock: threads wait at different barriers" : nullptr);
}

// Completes the collective that `lane` waits in, if every live lane of its mask has come to the same one.
__attribute__((noinline)) inline void try_collective(Warp& warp, int lane) {
    const Collective collective = warp.lanes[lane].collective;
    const unsigned mask = warp.lanes[lane].mask, members = mask & warp.alive;
    if (members & ~warp.in_collective) return;
    unsigned ballot = 0;
    for (unsigned rest = members; rest; rest &= rest - 1) {
        const Lane& member = warp.lanes[__builtin_ctz(rest)];
        if (member.mask != mask || member.collective != collective) return;
        if (member.value) ballot |= rest & -rest;
    }
    for (unsigned rest = members; rest; rest &= rest - 1) {
        Lane& member = warp.lanes[__builtin_ctz(rest)];
        member.result = ballot;
        if (collective == Collective::shuffle) {
            member.result = members >> member.source & 1 ? warp.lanes[member.source].value : garbage;
        } else if (collective == Collective::match) {
            unsigned equal = 0;
            for (int peer = 0; peer < 32; ++peer) equal |= unsigned(warp.lanes[peer].value == member.value) << peer;
            member.result = equal & members;
        }
    }
    warp.in_collective &= ~members;
    warp.ready |= members;
}

__attribute__((noinline)) inline Word join(Collective collective, unsigned mask, Word value, int source = 0) {
    if (!(mask >> block.lane & 1)) stop("a thread is not in the mask of its own warp operation");
    Warp& warp = block.warps[block.warp];
    Lane& self = current();
    self.collective = collective;
    self.mask = mask;
    self.value = value;
    self.source = source;
    warp.in_collective |= 1u << block.lane;
    try_collective(warp, block.lane);
    run_another_thread();
    return self.result;
}

inline void try_barrier() {
    if (block.at_barrier == 0 || block.at_barrier < block.alive) return;
    for (int index = 0; index < block.warp_count; ++index) {
        block.warps[index].ready = block.warps[index].at_barrier;
        block.warps[index].at_barrier = 0;
    }
    block.last_votes = block.votes;
    block.at_barrier = block.votes = 0;
}

__attribute__((noinline)) inline int barrier(bool vote) {
    block.warps[block.warp].at_barrier |= 1u << block.lane;
    block.votes += vote;
    ++block.at_barrier;
    try_barrier();
    run_another_thread();
    return block.last_votes;
}

inline void sleep() {
    if (++block.sleeps > max_sleeps) stop("deadlock: a thread keeps waiting for something that never happens");
    block.warps[block.warp].ready |= 1u << block.lane;
    unsigned next = threadIdx.x;
    do next = (next + 1) % blockDim.x;
    while (!(block.warps[next / 32].ready >> next % 32 & 1));
    resume(current().context, next / 32, next % 32);
}

inline void run_thread() {
    block.body(block.arguments);
    Warp& warp = block.warps[block.warp];
    warp.alive ^= 1u << block.lane;
    --block.alive;
    for (unsigned rest = warp.in_collective; rest; rest &= (rest - 1) & warp.in_collective) {
        try_collective(warp, __builtin_ctz(rest));
    }
    try_barrier();
    run_another_thread();
}

inline void run_block(int threads, char* stacks, Word stack_bytes) {
    block.warp_count = (threads + 31) / 32;
    block.alive = threads;
    block.at_barrier = block.votes = block.sleeps = 0;
    block.backwards = blockIdx.x % 2;
    block.warp = block.backwards ? block.warp_count - 1 : 0;
    for (int first = 0; first < threads; first += 32) {
        Warp& warp = block.warps[first / 32];
        warp.alive = warp.ready = threads - first >= 32 ? ~0u : (1u << (threads - first)) - 1;
        warp.in_collective = warp.at_barrier = 0;
    }
    for (int thread = 0; thread < threads; ++thread) {
        Context& context = block.warps[thread / 32].lanes[thread % 32].context;
        make_context(context, stacks + thread * stack_bytes, stack_bytes, run_thread);
    }
    run_another_thread(block.launcher);
}

// Calls body(arguments) for every thread of a 1-D grid. `stacks` has `stack_bytes`, a multiple of 16, for each
// thread of a block. Returns null, or why it stopped; blockIdx and threadIdx then say where.
inline const char* launch(void (*body)(const void*), const void* arguments, unsigned blocks, int threads, char* stacks,
                          Word stack_bytes) {
    if (blocks < 1 || threads < 1 || threads > max_threads) return "the launch has an invalid shape";
    block.body = body;
    block.arguments = arguments;
    gridDim = {blocks, 1, 1};
    blockDim = {unsigned(threads), 1, 1};
    threadIdx = {0, 0, 0};
    for (blockIdx = {0, 0, 0}; blockIdx.x < blocks; ++blockIdx.x) {
        run_block(threads, stacks, stack_bytes);
        if (block.failure) return block.failure;
    }
    return nullptr;
}

template <class To, class From>
inline To bits_as(From from) {
    To to = 0;
    __builtin_memcpy(&to, &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
    return to;
}

// A source outside the thread's own segment of `width` lanes gives the thread its own value.
template <class T>
inline T shuffle(unsigned mask, T value, int source, int width) {
    const int first = block.lane & -width;
    const bool inside = source >= first && source < first + width;
    return bits_as<T>(join(Collective::shuffle, mask, bits_as<Word>(value), inside ? source : block.lane));
}

template <class T>
inline T shuffle_xor(unsigned mask, T value, int bits, int width) {
    const int source = (block.lane ^ bits) & 31;
    return shuffle(mask, value, source < (block.lane & -width) + width ? source : block.lane, 32);
}

}  // namespace
}  // namespace cuda_on_cpu

// What -fsanitize=alignment calls. A GPU faults on a misaligned access, where most CPUs would not.
#ifdef BC_CHECK_ALIGNMENT
extern "C" __attribute__((visibility("hidden"), used)) void __ubsan_handle_type_mismatch_v1(void*, void*) {
    cuda_on_cpu::stop("misaligned address");
}
#endif

static inline void __syncthreads() { cuda_on_cpu::barrier(false); }
static inline int __syncthreads_count(int vote) { return cuda_on_cpu::barrier(vote); }
static inline int __syncthreads_or(int vote) { return cuda_on_cpu::barrier(vote) != 0; }
static inline int __syncthreads_and(int vote) { return cuda_on_cpu::barrier(!vote) == 0; }
static inline void __syncwarp(unsigned mask = ~0u) { cuda_on_cpu::join(cuda_on_cpu::Collective::sync, mask, 0); }
static inline void __threadfence() { asm volatile("" ::: "memory"); }
static inline void __threadfence_block() { __threadfence(); }
static inline void __threadfence_system() { __threadfence(); }
static inline void __nanosleep(unsigned) { cuda_on_cpu::sleep(); }

static inline unsigned __ballot_sync(unsigned mask, int vote) {
    return cuda_on_cpu::join(cuda_on_cpu::Collective::ballot, mask, vote != 0);
}
static inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
static inline int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, !vote) == 0; }

// Overloads and not templates, so that exactly the types that CUDA takes compile.
#define BC_WARP_FUNCTIONS(T)                                                                                     \
    static inline T __shfl_sync(unsigned mask, T value, int lane, int width = 32) {                              \
        return cuda_on_cpu::shuffle(mask, value, (cuda_on_cpu::block.lane & -width) + (lane & (width - 1)), 32); \
    }                                                                                                            \
    static inline T __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = 32) {                     \
        return cuda_on_cpu::shuffle(mask, value, cuda_on_cpu::block.lane - int(delta & 31), width);              \
    }                                                                                                            \
    static inline T __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = 32) {                   \
        return cuda_on_cpu::shuffle(mask, value, cuda_on_cpu::block.lane + int(delta & 31), width);              \
    }                                                                                                            \
    static inline T __shfl_xor_sync(unsigned mask, T value, int bits, int width = 32) {                          \
        return cuda_on_cpu::shuffle_xor(mask, value, bits, width);                                               \
    }                                                                                                            \
    static inline unsigned __match_any_sync(unsigned mask, T value) {                                            \
        using namespace cuda_on_cpu;                                                                             \
        return join(Collective::match, mask, bits_as<Word>(value));                                              \
    }                                                                                                            \
    static inline T min(T a, T b) { return b < a || a != a ? b : a; }                                            \
    static inline T max(T a, T b) { return b > a || a != a ? b : a; }
BC_WARP_FUNCTIONS(int)
BC_WARP_FUNCTIONS(unsigned)
BC_WARP_FUNCTIONS(long)
BC_WARP_FUNCTIONS(unsigned long)
BC_WARP_FUNCTIONS(long long)
BC_WARP_FUNCTIONS(unsigned long long)
BC_WARP_FUNCTIONS(float)
BC_WARP_FUNCTIONS(double)

#define BC_ATOMIC(T, name, result)              \
    static inline T name(T* address, T value) { \
        const T old = *address;                 \
        *address = result;                      \
        return old;                             \
    }
#define BC_ORDERING_ATOMICS(T)                         \
    BC_ATOMIC(T, atomicMin, value < old ? value : old) \
    BC_ATOMIC(T, atomicMax, value > old ? value : old) \
    BC_ATOMIC(T, atomicAnd, (old & value))             \
    BC_ATOMIC(T, atomicOr, old | value)                \
    BC_ATOMIC(T, atomicXor, old ^ value)
#define BC_COMPARE_AND_SWAP(T)                                   \
    static inline T atomicCAS(T* address, T expected, T value) { \
        const T old = *address;                                  \
        if (old == expected) *address = value;                   \
        return old;                                              \
    }
#define BC_INTEGER_ATOMICS(T) \
    BC_ATOMIC(T, atomicAdd, old + value) BC_ATOMIC(T, atomicExch, value) BC_ORDERING_ATOMICS(T) BC_COMPARE_AND_SWAP(T)
BC_INTEGER_ATOMICS(int)
BC_INTEGER_ATOMICS(unsigned)
BC_INTEGER_ATOMICS(unsigned long long)
BC_ORDERING_ATOMICS(long long)
BC_COMPARE_AND_SWAP(unsigned short)
BC_ATOMIC(unsigned, atomicInc, old >= value ? 0 : old + 1)
BC_ATOMIC(float, atomicAdd, old + value)
BC_ATOMIC(float, atomicExch, value)
BC_ATOMIC(double, atomicAdd, old + value)

static inline int __popc(unsigned x) { return __builtin_popcount(x); }
static inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
static inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
static inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
static inline int __ffs(int x) { return __builtin_ffs(x); }
static inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
static inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
    return (unsigned __int128)a * b >> 64;
}
static inline unsigned __brev(unsigned x) {
    unsigned reversed = 0;
    for (int bit = 0; bit < 32; ++bit) reversed |= (x >> bit & 1) << (31 - bit);
    return reversed;
}
static inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
    return ((unsigned long long)high << 32 | low) >> shift % 32;
}
static inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selectors) {
    const unsigned long long bytes = (unsigned long long)high << 32 | low;
    unsigned result = 0;
    for (int i = 0; i < 4; ++i) result |= unsigned(bytes >> 8 * (selectors >> 4 * i & 7) & 255) << 8 * i;
    return result;
}

static inline int __float_as_int(float x) { return cuda_on_cpu::bits_as<int>(x); }
static inline unsigned __float_as_uint(float x) { return cuda_on_cpu::bits_as<unsigned>(x); }
static inline float __int_as_float(int x) { return cuda_on_cpu::bits_as<float>(x); }
static inline float __uint_as_float(unsigned x) { return cuda_on_cpu::bits_as<float>(x); }
static inline long long __double_as_longlong(double x) { return cuda_on_cpu::bits_as<long long>(x); }
static inline double __longlong_as_double(long long x) { return cuda_on_cpu::bits_as<double>(x); }

template <class T> static inline T __ldg(const T* address) { return *address; }
template <class T> static inline T __ldcs(const T* address) { return *address; }

#define BC_PAIR(name, T)                                 \
    struct alignas(2 * sizeof(T)) name##2 { T x, y; };   \
    static inline name##2 make_##name##2(T x, T y) { return {x, y}; }
#define BC_VECTORS(name, T)                                  \
    BC_PAIR(name, T)                                         \
    struct alignas(4 * sizeof(T)) name##4 { T x, y, z, w; }; \
    static inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
BC_VECTORS(char, signed char)
BC_VECTORS(uchar, unsigned char)
BC_VECTORS(short, short)
BC_VECTORS(ushort, unsigned short)
BC_VECTORS(int, int)
BC_VECTORS(uint, unsigned)
BC_VECTORS(float, float)
BC_PAIR(longlong, long long)
BC_PAIR(ulonglong, unsigned long long)
BC_PAIR(double, double)
