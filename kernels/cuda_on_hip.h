// Lets our CUDA source compile for an AMD GPU, in place of HIP's own header. Include it first.
//
// A warp has 32 lanes, as in CUDA. A wavefront of 64 is two warps, which exchange nothing. What differs is that the
// lanes of a wavefront share one program counter. So:
// - All the lanes of a mask must reach the same call, and not merely a call of the same function.
// - A thread must not spin on a write by a thread of its own block. It may wait for a block that has started.
#pragma once

#define BC_HIP 1

#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __shared__ __attribute__((shared))
#define __constant__ __attribute__((constant))
#define __grid_constant__
#define __forceinline__ inline __attribute__((always_inline))
#define __align__(bytes) __attribute__((aligned(bytes)))
// CUDA's second number, the blocks that must fit on a multiprocessor, is tuned to NVIDIA's registers.
#define __launch_bounds__(threads, ...) __attribute__((amdgpu_flat_work_group_size(1, threads)))

#define BC_BUILTIN static __device__ __forceinline__

// Indices

struct dim3 {
    unsigned x, y, z;
};

#define BC_AXES(name, query)                                                                   \
    extern "C" __device__ __attribute__((const)) __SIZE_TYPE__ __ockl_get_##query(unsigned);   \
    namespace cuda_on_hip {                                                                    \
    BC_BUILTIN dim3 name() {                                                                   \
        const auto along = __ockl_get_##query;                                                 \
        return {unsigned(along(0)), unsigned(along(1)), unsigned(along(2))};                   \
    }                                                                                          \
    }
BC_AXES(thread_index, local_id)
BC_AXES(block_index, group_id)
BC_AXES(block_shape, local_size)
BC_AXES(grid_shape, num_groups)
#undef BC_AXES

#define threadIdx (cuda_on_hip::thread_index())
#define blockIdx (cuda_on_hip::block_index())
#define blockDim (cuda_on_hip::block_shape())
#define gridDim (cuda_on_hip::grid_shape())
constexpr int warpSize = 32;

// Bits and integers

BC_BUILTIN int __popc(unsigned x) { return __builtin_popcount(x); }
BC_BUILTIN int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
BC_BUILTIN int __clz(int x) { return x ? __builtin_clz(x) : 32; }
BC_BUILTIN int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
BC_BUILTIN int __ffs(int x) { return x ? __builtin_ctz(x) + 1 : 0; }
BC_BUILTIN int __ffsll(long long x) { return x ? __builtin_ctzll(x) + 1 : 0; }
BC_BUILTIN unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
BC_BUILTIN unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
    return (unsigned __int128)a * b >> 64;
}

BC_BUILTIN unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
    return ((unsigned long long)high << 32 | low) >> (shift & 31);
}

// CUDA's selectors are 4 bits apart, and AMD's are 8.
BC_BUILTIN unsigned __byte_perm(unsigned low, unsigned high, unsigned selectors) {
    const unsigned pairs = (selectors & 0x77) | (selectors & 0x7700) << 8;
    return __builtin_amdgcn_perm(high, low, (pairs | pairs << 4) & 0x07070707);
}

template <class A, class B> BC_BUILTIN auto min(A a, B b) -> decltype(a + b) { return b < a || a != a ? b : a; }
template <class A, class B> BC_BUILTIN auto max(A a, B b) -> decltype(a + b) { return b > a || a != a ? b : a; }

BC_BUILTIN int __float_as_int(float x) { return __builtin_bit_cast(int, x); }
BC_BUILTIN unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
BC_BUILTIN float __int_as_float(int x) { return __builtin_bit_cast(float, x); }
BC_BUILTIN float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
BC_BUILTIN long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }
BC_BUILTIN double __longlong_as_double(long long x) { return __builtin_bit_cast(double, x); }

// Memory

#define memcpy __builtin_memcpy

struct alignas(16) uint4 {
    unsigned x, y, z, w;
};
BC_BUILTIN uint4 make_uint4(unsigned x, unsigned y, unsigned z, unsigned w) { return {x, y, z, w}; }

template <class T> BC_BUILTIN T __ldg(const T* address) { return *address; }
template <class T> BC_BUILTIN T __ldcs(const T* address) { return *address; }

BC_BUILTIN void __threadfence_block() { __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "workgroup"); }
BC_BUILTIN void __threadfence() { __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "agent"); }
BC_BUILTIN void __threadfence_system() { __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, ""); }
BC_BUILTIN void __nanosleep(unsigned) { __builtin_amdgcn_s_sleep(2); }

namespace cuda_on_hip {

// Leaves T to be deduced from the address, so that the value is converted as by CUDA's overloads.
template <class T> struct Same {
    using Type = T;
};

}  // namespace cuda_on_hip

// The compiler makes a float's sum a loop of compare-and-swap wherever the instruction would flush subnormals.
#define BC_ATOMIC(name, builtin)                                                                    \
    template <class T> BC_BUILTIN T name(T* address, typename cuda_on_hip::Same<T>::Type value) {   \
        return __hip_atomic_##builtin(address, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);  \
    }
BC_ATOMIC(atomicAdd, fetch_add)
BC_ATOMIC(atomicMin, fetch_min)
BC_ATOMIC(atomicMax, fetch_max)
BC_ATOMIC(atomicAnd, fetch_and)
BC_ATOMIC(atomicOr, fetch_or)
BC_ATOMIC(atomicXor, fetch_xor)
BC_ATOMIC(atomicExch, exchange)
#undef BC_ATOMIC

template <class T>
BC_BUILTIN T atomicCAS(T* address, typename cuda_on_hip::Same<T>::Type expected,
                       typename cuda_on_hip::Same<T>::Type value) {
    __hip_atomic_compare_exchange_strong(address, &expected, value, __ATOMIC_RELAXED, __ATOMIC_RELAXED,
                                         __HIP_MEMORY_SCOPE_AGENT);
    return expected;
}

BC_BUILTIN unsigned atomicInc(unsigned* address, unsigned last) {
    return __builtin_amdgcn_atomic_inc32(address, last, __ATOMIC_RELAXED, "agent");
}

// Blocks

BC_BUILTIN void __syncthreads() {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

// Every thread clears the count, since any one of them may have left the kernel.
BC_BUILTIN int __syncthreads_count(int vote) {
    __shared__ int count;
    __syncthreads();
    __hip_atomic_store(&count, 0, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_WORKGROUP);
    __syncthreads();
    if (vote) atomicAdd(&count, 1);
    __syncthreads();
    return count;
}

BC_BUILTIN int __syncthreads_or(int vote) { return __syncthreads_count(vote) != 0; }
BC_BUILTIN int __syncthreads_and(int vote) { return __syncthreads_count(!vote) == 0; }

// Warps

namespace cuda_on_hip {

BC_BUILTIN int lane_in_wavefront() { return __builtin_amdgcn_mbcnt_hi(~0u, __builtin_amdgcn_mbcnt_lo(~0u, 0)); }
BC_BUILTIN int lane() { return lane_in_wavefront() & 31; }
BC_BUILTIN int warp_start() { return lane_in_wavefront() & 32; }

// The value that a lane of this warp has.
template <class T> BC_BUILTIN T value_of(int source, T value) {
    int words[(sizeof(T) + 3) / 4] = {};
    __builtin_memcpy(words, &value, sizeof value);
    for (int& word : words) word = __builtin_amdgcn_ds_bpermute(4 * (warp_start() + source), word);
    __builtin_memcpy(&value, words, sizeof value);
    return value;
}

}  // namespace cuda_on_hip

// The lanes are together already. This keeps the compiler from moving their loads and stores across.
BC_BUILTIN void __syncwarp(unsigned = ~0u) {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
    __builtin_amdgcn_wave_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}

BC_BUILTIN unsigned __ballot_sync(unsigned mask, int vote) {
    return unsigned(__builtin_amdgcn_ballot_w64(vote != 0) >> cuda_on_hip::warp_start()) & mask;
}

BC_BUILTIN unsigned __activemask() { return __ballot_sync(~0u, 1); }
BC_BUILTIN int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
BC_BUILTIN int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, !vote) == 0; }

template <class T> BC_BUILTIN T __shfl_sync(unsigned, T value, int source, int width = 32) {
    return cuda_on_hip::value_of((cuda_on_hip::lane() & -width) + (source & (width - 1)), value);
}

template <class T> BC_BUILTIN T __shfl_up_sync(unsigned, T value, unsigned distance, int width = 32) {
    const int lane = cuda_on_hip::lane(), source = lane - int(distance & 31);
    return cuda_on_hip::value_of(source >= (lane & -width) ? source : lane, value);
}

template <class T> BC_BUILTIN T __shfl_down_sync(unsigned, T value, unsigned distance, int width = 32) {
    const int lane = cuda_on_hip::lane(), source = lane + int(distance & 31);
    return cuda_on_hip::value_of(source < (lane & -width) + width ? source : lane, value);
}

template <class T> BC_BUILTIN T __shfl_xor_sync(unsigned, T value, int bits, int width = 32) {
    const int lane = cuda_on_hip::lane(), source = (lane ^ bits) & 31;
    return cuda_on_hip::value_of(source < (lane & -width) + width ? source : lane, value);
}

// Mathematics

#define BC_EXACT_1(name)                                                   \
    BC_BUILTIN float name##f(float x) { return __builtin_##name##f(x); }   \
    BC_BUILTIN double name(double x) { return __builtin_##name(x); }
BC_EXACT_1(sqrt)
BC_EXACT_1(fabs)
BC_EXACT_1(rint)
BC_EXACT_1(floor)
BC_EXACT_1(ceil)
BC_EXACT_1(trunc)
#undef BC_EXACT_1

BC_BUILTIN float copysignf(float x, float y) { return __builtin_copysignf(x, y); }
BC_BUILTIN double copysign(double x, double y) { return __builtin_copysign(x, y); }
BC_BUILTIN float fmaf(float x, float y, float z) { return __builtin_fmaf(x, y, z); }
BC_BUILTIN double fma(double x, double y, double z) { return __builtin_fma(x, y, z); }
BC_BUILTIN float ldexpf(float x, int n) { return __builtin_amdgcn_ldexpf(x, n); }
BC_BUILTIN double ldexp(double x, int n) { return __builtin_amdgcn_ldexp(x, n); }

namespace cuda_on_hip {

// AMD's math library is inlined, and allows its own operations to be contracted. Hiding what goes in and comes out
// keeps its last bits from depending on what else is in the kernel.
template <class F> BC_BUILTIN F hidden(F x) {
    asm("" : "+v"(x));
    return x;
}

}  // namespace cuda_on_hip

#define BC_OCML_1(name, F, symbol)                                \
    extern "C" __device__ __attribute__((const)) F symbol(F);     \
    BC_BUILTIN F name(F x) { return cuda_on_hip::hidden(symbol(cuda_on_hip::hidden(x))); }
#define BC_OCML_2(name, F, symbol)                                                           \
    extern "C" __device__ __attribute__((const)) F symbol(F, F);                             \
    BC_BUILTIN F name(F x, F y) {                                                            \
        return cuda_on_hip::hidden(symbol(cuda_on_hip::hidden(x), cuda_on_hip::hidden(y)));  \
    }
#define BC_OCML(name, operands) \
    BC_OCML_##operands(name##f, float, __ocml_##name##_f32) BC_OCML_##operands(name, double, __ocml_##name##_f64)
BC_OCML(cbrt, 1)
BC_OCML(exp, 1)
BC_OCML(exp2, 1)
BC_OCML(expm1, 1)
BC_OCML(log, 1)
BC_OCML(log2, 1)
BC_OCML(log10, 1)
BC_OCML(log1p, 1)
BC_OCML(sin, 1)
BC_OCML(cos, 1)
BC_OCML(tan, 1)
BC_OCML(asin, 1)
BC_OCML(acos, 1)
BC_OCML(atan, 1)
BC_OCML(sinh, 1)
BC_OCML(cosh, 1)
BC_OCML(tanh, 1)
BC_OCML(asinh, 1)
BC_OCML(acosh, 1)
BC_OCML(atanh, 1)
BC_OCML(erf, 1)
BC_OCML(atan2, 2)
BC_OCML(pow, 2)
BC_OCML(hypot, 2)
BC_OCML(fmod, 2)  // the compiler's own divides and rounds, which is not exact
#undef BC_OCML
#undef BC_OCML_1
#undef BC_OCML_2

extern "C" __device__ int printf(const char* format, ...);

#undef BC_BUILTIN
