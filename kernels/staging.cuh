// Moving a span of memory to or from shared memory, 16 bytes at a time. Every thread of the block must make each call.
//
// The copy lies at the same distance from a multiple of 16 bytes as the span does, so it needs 32 bytes to spare.
// Unless `row` is zero, the span is aligned, and a chunk is left out after every `row` chunks of the copy.
#pragma once
#include "addressing.cuh"

namespace bc {

using Chunk = Pack<u32, 4>;

template <class T> BC_INLINE int misalignment(const T* address) { return reinterpret_cast<u64>(address) % 16; }

// Returns where the element at `address` lies in a copy that starts with it.
template <class T> BC_INLINE T* staged(Chunk* shared, const T* address) {
    return reinterpret_cast<T*>(reinterpret_cast<u8*>(shared) + misalignment(address));
}

template <int row> BC_INLINE int gaps_before(u32 chunk) { return row ? chunk / (row + !row) : 0; }

// Reads whole chunks, which cannot fault if they hold any of the span. `await_spans` must follow.
template <int threads, int row = 0, class T> BC_INLINE void fetch_span(Chunk* shared, const T* address, int count) {
    const Chunk* chunks = reinterpret_cast<const Chunk*>(reinterpret_cast<const u8*>(address) - misalignment(address));
    const int end = (misalignment(address) + count * int(sizeof(T)) + 15) / 16;
#pragma unroll 2
    for (int i = threadIdx.x; i < end; i += threads) {
#if __CUDA_ARCH__ >= 800
        const u32 target = __cvta_generic_to_shared(shared + i + gaps_before<row>(i));
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(target), "l"(chunks + i) : "memory");
#else
        shared[i + gaps_before<row>(i)] = chunks[i];
#endif
    }
}

BC_INLINE void await_spans() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_all;" ::: "memory");
#endif
    __syncthreads();
}

// It must follow a barrier.
template <int threads, int row = 0, class T> BC_INLINE void write_span(Chunk* shared, T* address, int count) {
    constexpr int width = 16 / sizeof(T);
    const T* copy = staged(shared, address);
    const int head = min(count, (16 - misalignment(address)) % 16 / int(sizeof(T)));
    const int tail = count - (count - head) % width;
#pragma unroll 2
    for (int i = head + threadIdx.x * width; i < tail; i += threads * width) {
        store_pack(address + i, load_pack<T, width>(copy + i + width * gaps_before<row>(i / width)));
    }
    const int edge = int(threadIdx.x) < head ? threadIdx.x : tail + threadIdx.x - head;
    if (edge < count) address[edge] = copy[edge];
}

}  // namespace bc
