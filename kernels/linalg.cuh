// What the vendor's factorizations lack. Each thread takes one item: a matrix of a stack, a pivot or an element.
#pragma once

#include "complex.h"

namespace linalg {

using namespace bc;

__device__ __forceinline__ u64 item_number() { return u64(blockIdx.x) * blockDim.x + threadIdx.x; }

struct Addresses {
    u64* out;
    u64 first, step, count;
};

// The batched routines take an array with the address of each matrix.
__device__ __forceinline__ void list_addresses(const Addresses& job) {
    const u64 i = item_number();
    if (i < job.count) job.out[i] = job.first + i * job.step;
}

struct Pivots {
    void* pivots;
    u64 n, count;
};

// cuSOLVER has been seen to leave wrong pivots for a singular matrix, and solving swaps whichever rows they name.
template <class Pivot>
__device__ __forceinline__ void confine_pivots(const Pivots& job) {
    const u64 i = item_number();
    if (i >= job.count) return;
    Pivot& pivot = static_cast<Pivot*>(job.pivots)[i];
    if (u64(pivot) - 1 >= job.n) pivot = Pivot(i % job.n + 1);
}

struct Statuses {
    i32* statuses;
    void* factors;
    const void* matrices;
    u64 n, count;
};

// cuSOLVER's search for a pivot turns NaN into zero, and so gives finite factors, or calls the matrix singular.
// A last pivot of NaN reaches the determinant and every solution.
// The items are the elements. Threads that race here write the same values.
template <class T>
__device__ __forceinline__ void restore_nans(const Statuses& job) {
    const u64 i = item_number(), size = job.n * job.n, matrix = i / size;
    if (i >= job.count) return;
    const T element = static_cast<const T*>(job.matrices)[i];
    if (op::isfinite(element) || !(op::isnan(element) || job.statuses[matrix] > 0)) return;
    job.statuses[matrix] = 0;
    static_cast<T*>(job.factors)[(matrix + 1) * size - 1] = cast<T>(quiet_nan<f64>());
}

struct Determinants {
    void* signs;
    f64* logarithms;
    const i32* statuses;
    const void* factors;
    const void* pivots;
    u64 n, count;
};

__device__ __forceinline__ f64 direction(f64 x, f64) { return x < 0 ? -1 : 1; }
__device__ __forceinline__ c128 direction(c128 z, f64 size) { return {z.re / size, z.im / size}; }

// The sign and the logarithm of each determinant, from LU factors and LAPACK's pivots, which count rows from one.
template <class T, class Pivot>
__device__ __forceinline__ void read_determinants(const Determinants& job) {
    const u64 i = item_number(), n = job.n;
    if (i >= job.count) return;
    const T* factors = static_cast<const T*>(job.factors) + i * n * n;
    const Pivot* pivots = static_cast<const Pivot*>(job.pivots) + i * n;
    T sign = cast<T>(1.0);
    f64 logarithm = 0;
    for (u64 row = 0; row < n; ++row) {
        const T pivot = factors[row * (n + 1)];
        const f64 size = op::absolute(pivot);
        sign = op::multiply(sign, direction(pivot, size));
        if (u64(pivots[row]) != row + 1) sign = op::negative(sign);
        logarithm += lib::log(size);
    }
    // What follows a zero pivot may be NaN.
    const bool singular = job.statuses[i] > 0;
    static_cast<T*>(job.signs)[i] = singular ? cast<T>(0.0) : sign;
    job.logarithms[i] = singular ? lib::log(0.0) : logarithm;
}

}  // namespace linalg
