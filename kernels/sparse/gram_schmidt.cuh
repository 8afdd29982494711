// Orthogonalizing a vector against the first rows of a basis, for the Krylov solvers. _gram_schmidt.py has the method.
//
// Each of four sweeps subtracts the parts that the one before measured, and measures what is left. A warp has a piece
// of the vector in registers, and writes its share of each product to `partials`, which `add_up` sums in a fixed order.
#pragma once
#include "solver/teams.cuh"

namespace sparse {

using namespace solver;

constexpr int per_lane = 8, per_warp = 32 * per_lane, adders = 256;

template <class T> struct Sweep {
    i64 stage, count;  // the vector becomes row `count`, with its coefficients and its norm after it
    T* vectors;
    const T* duals;  // the rows by which parts are measured
    const T* given;
    T* sums;  // for each stage, a part along each row, and then the squared norm
    T* partials;
    i64 length, pitch, rows, warps, weighted;

    BC_INLINE T* sums_of(i64 number) const { return sums + number * rows; }
    BC_INLINE i64 first_near() const { return count < 2 ? 0 : count - 2; }

    // Whether the first full pass removed over half of the squared norm. Every thread finds the same.
    BC_INLINE bool again() const {
        Real<T> removed = 0;
        for (i64 i = 0; i < count; ++i) removed = add_square(removed, sums_of(1)[i]);
        return weighted || 2 * removed > op::real(sums_of(1)[count]);
    }
};

template <class T> BC_INLINE void sweep(Sweep<T> job) {
    const i64 warp = thread_number() / 32;
    const Lanes lanes{32, int(threadIdx.x % 32), ~0u};
    if (warp >= job.warps) return;
    const bool again = job.stage >= 2 && job.again();
    if (job.stage == 3 && !again) return;

    const i64 start = warp * per_warp + lanes.lane;
    const auto load = [&](const T* row, T(&to)[per_lane]) {
#pragma unroll
        for (int k = 0; k < per_lane; ++k) to[k] = start + 32 * k < job.length ? row[start + 32 * k] : T{};
    };
    T* own = job.vectors + job.count * job.pitch;
    T w[per_lane], v[per_lane];
    load(job.stage < 2 ? job.given : own, w);

    if (job.stage > 0) {
        for (i64 i = job.stage == 1 ? job.first_near() : 0; i < job.count; ++i) {
            load(job.vectors + i * job.pitch, v);
            const T part = -job.sums_of(job.stage - 1)[i];
#pragma unroll
            for (int k = 0; k < per_lane; ++k) w[k] = add_product(w[k], part, v[k]);
        }
        Real<T> squared = 0;
#pragma unroll
        for (int k = 0; k < per_lane; ++k) {
            if (start + 32 * k >= job.length) w[k] = T{};  // an infinite part has made a NaN of it
            else own[start + 32 * k] = w[k];
            squared = add_square(squared, w[k]);
        }
        squared = lanes.sum(squared);
        if (lanes.lane == 0) job.partials[job.count * job.warps + warp] = cast<T>(squared);
    }
    if (job.stage == 3 || (job.stage == 2 && !again)) return;

    // The rows that were read last are the likeliest to be in the cache.
    for (i64 i = job.count - 1; i >= (job.stage == 0 ? job.first_near() : 0); --i) {
        load(job.duals + i * job.pitch, v);
        T part{};
#pragma unroll
        for (int k = 0; k < per_lane; ++k) part = add_product(part, conj(v[k]), w[k]);
        part = lanes.sum(part);
        if (lanes.lane == 0) job.partials[i * job.warps + warp] = part;
    }
}

// A block for each sum. Those that the sweep skipped come out as garbage, which nothing reads.
template <class T> BC_INLINE void add_up(Sweep<T> job) {
    __shared__ T of_warps[adders / 32];
    const i64 i = blockIdx.x;
    if (i > job.count) return;
    const Lanes lanes{32, int(threadIdx.x % 32), ~0u};
    T total{};
#pragma unroll 8
    for (i64 warp = threadIdx.x; warp < job.warps; warp += adders) total = total + job.partials[i * job.warps + warp];
    total = lanes.sum(total);
    if (lanes.lane == 0) of_warps[threadIdx.x / 32] = total;
    __syncthreads();
    if (threadIdx.x > 0) return;
    for (int warp = 1; warp < adders / 32; ++warp) total = total + of_warps[warp];
    job.sums_of(job.stage)[i] = total;
}

// The last sweep leaves the norm alone if it has nothing to do, so that its sum is right either way.
template <class T> BC_INLINE void finish(Sweep<T> job) {
    const Real<T> norm = lib::sqrt(op::real(job.sums_of(3)[job.count]));
    const Real<T> scale = job.weighted ? 1 : norm > 0 ? 1 / norm : 0;
    T* own = job.vectors + job.count * job.pitch;
    const i64 start = thread_number() / 32 * per_warp + threadIdx.x % 32;
#pragma unroll
    for (int k = 0; k < per_lane; ++k) {
        if (start + 32 * k < job.length) own[start + 32 * k] = own[start + 32 * k] * scale;
    }
    if (blockIdx.x > 0) return;
    const bool again = job.again();
    for (i64 i = threadIdx.x; i < job.count; i += blockDim.x) {
        const T near = i >= job.first_near() ? job.sums_of(0)[i] : T{};
        own[job.length + i] = near + job.sums_of(1)[i] + (again ? job.sums_of(2)[i] : T{});
    }
    if (threadIdx.x == 0) own[job.length + job.count] = cast<T>(norm);
}

}  // namespace sparse
