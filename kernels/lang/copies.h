// A thread's asynchronous copies to shared memory. Off NVIDIA's GPUs, each is done at once.
#pragma once
#include "../prelude.h"

namespace bc::lang {

// Copies the first `given` of `bytes`, and makes the rest zero.
template <int bytes, class T> BC_INLINE void copy_async(T& to, const T& from, i32 given) {
#if BC_NVIDIA
#define BC_COPY(cache)                                                                                            \
    asm volatile("cp.async." cache ".shared.global [%0], [%1], %2, %3;" ::"r"(u32(__cvta_generic_to_shared(&to))), \
                 "l"(__cvta_generic_to_global(&from)), "n"(bytes), "r"(given) : "memory")
    if constexpr (bytes == 16) BC_COPY("cg");  // only this size can go past the L1 cache
    else BC_COPY("ca");
#undef BC_COPY
#else
    __builtin_memset(&to, 0, bytes);
    __builtin_memcpy(&to, &from, given);
#endif
}

BC_INLINE void commit_copies() {
#if BC_NVIDIA
    asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

template <int pending> BC_INLINE void wait_copies() {
#if BC_NVIDIA
    asm volatile("cp.async.wait_group %0;" ::"n"(pending) : "memory");
#endif
}

}  // namespace bc::lang
