// What a Python kernel calls on CUDA.
#pragma once
#include "../prelude.h"

#ifdef BC_TMA  // which reads its maps where the driver put them, and whose swizzles repeat every 1,024 bytes
#define BC_IN_PLACE __grid_constant__
#define BC_SHARED_ALIGNMENT 1024
#else
#define BC_IN_PLACE
#define BC_SHARED_ALIGNMENT 128
#endif
#define BC_KERNEL(...) extern "C" __global__ void __VA_ARGS__ run(const BC_IN_PLACE Arguments p)
#define BC_UNROLL _Pragma("unroll")

namespace bc::lang {

BC_INLINE u8* dynamic_shared() {
    extern __shared__ __align__(BC_SHARED_ALIGNMENT) u8 memory[];
    return memory;
}

BC_INLINE void barrier(u32) { __syncthreads(); }
BC_INLINE i32 barrier_count(u32, bool vote) { return __syncthreads_count(vote); }
BC_INLINE void fence() { __threadfence(); }
BC_INLINE void fence_block() { __threadfence_block(); }
BC_INLINE void fence_system() { __threadfence_system(); }
BC_INLINE void sync_warp(u32 mask) { __syncwarp(mask); }
BC_INLINE u32 ballot(u32 mask, bool vote) { return __ballot_sync(mask, vote); }

template <class U> BC_INLINE U compare_and_swap(U* address, U expected, U value) {
    return atomicCAS(address, expected, value);
}
template <class U> BC_INLINE U load_bits(U* address) { return *static_cast<volatile U*>(address); }
template <class U> BC_INLINE void store_bits(U* address, U value) { *static_cast<volatile U*>(address) = value; }

}  // namespace bc::lang

#include "atomics.h"
#include "shuffles.h"

namespace bc::lang {

#define BC_NATIVE(name, instruction, T, As) \
    BC_INLINE T atomic_##name(T& place, T value) { return T(instruction(reinterpret_cast<As*>(&place), As(value))); }
#define BC_NATIVE_INTEGERS(T, U)                                                    \
    BC_NATIVE(add, atomicAdd, T, U) BC_NATIVE(exchange, atomicExch, T, U)           \
    BC_NATIVE(min, atomicMin, T, T) BC_NATIVE(max, atomicMax, T, T)                 \
    BC_NATIVE(and, atomicAnd, T, U) BC_NATIVE(or, atomicOr, T, U) BC_NATIVE(xor, atomicXor, T, U)
BC_NATIVE_INTEGERS(i32, u32)
BC_NATIVE_INTEGERS(u32, u32)
BC_NATIVE_INTEGERS(i64, u64)
BC_NATIVE_INTEGERS(u64, u64)
BC_NATIVE(add, atomicAdd, f32, f32)
BC_NATIVE(add, atomicAdd, f64, f64)
BC_NATIVE(exchange, atomicExch, f32, f32)
#undef BC_NATIVE_INTEGERS
#undef BC_NATIVE

}  // namespace bc::lang

#include "common.h"
