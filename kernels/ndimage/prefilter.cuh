// The coefficients of a B-spline through each line of a C-contiguous (outer, length, inner) array.
//
// The usual recursion gives a line to one thread. But its response is a sum of z^|k| for one or two poles z, which is
// under float64's rounding after `reach` steps. So a thread takes a short run, and starts that far outside it.
#pragma once
#include "math_library.h"

namespace prefilter {

using namespace bc;

enum Extension { mirror, reflect, wrap };

constexpr int block_threads = 128;
constexpr int run_length = 17;  // odd, so that neighbouring threads' runs begin in different banks of shared memory
constexpr int most_staged = 8;  // with no more than this for `inner`, threads could not load their own runs efficiently

struct Job {
    void* out;
    const void* in;
    u8* spoilt;  // for each line, whether it holds an infinity or a NaN
    i64 outer, length, inner;
    i64 lanes, bands, runs;  // `inner` is cut into bands of `lanes` lines, whose threads are neighbours
};

template <int order> struct Poles {
    static constexpr int count = order / 2, reach = order == 2 ? 23 : order == 3 ? 30 : order == 4 ? 39 : 47;
    // The roots inside the unit circle of the spline's samples, taken as a polynomial.
    static constexpr f64 a = order == 2 ? -0.1715728752538099 : order == 3 ? -0.2679491924311227
                           : order == 4 ? -0.36134122590022016 : -0.4305753470999738;
    static constexpr f64 b = order == 4 ? -0.013725429297339121 : order == 5 ? -0.04309628820326465 : 0;
    // The filter is a product with a factor for each pole. These are its partial fractions.
    static constexpr f64 gain = (1 - a) * (1 - a) * (1 - b) * (1 - b) / ((a - b) * (1 - a * b));
    static constexpr f64 weight_a = gain * a / (1 - a * a), weight_b = -gain * b / (1 - b * b);
};

template <class I> struct Run {
    I line, origin, start;  // `origin` is the offset of the line's first element
    bool real;

    BC_INLINE Run(const Job& job, I group, int lane) {
        const I band = group / I(job.runs), outer = band / I(job.bands);
        const I column = (band - outer * I(job.bands)) * I(job.lanes) + lane;
        start = (group - band * I(job.runs)) * run_length;
        real = outer < job.outer && column < job.inner;
        line = outer * I(job.inner) + column;
        origin = outer * I(job.length) * I(job.inner) + column;
    }

    static BC_INLINE Run of_thread(const Job& job) {
        const int lanes = int(job.lanes), groups = block_threads / lanes, thread = threadIdx.x;
        Run run(job, I(blockIdx.x) * groups + thread / lanes, thread % lanes);
        run.real &= thread < groups * lanes;
        return run;
    }
};

// Steps along a line that goes on for ever, counting in elements of the whole array.
template <class I, Extension extension> struct Walk {
    I at, step, span;

    BC_INLINE I next() {
        at += step;
        if (at < 0 || at >= span) {
            if constexpr (extension == wrap) at += at < 0 ? span : -span;
            else step = -step, at += extension == mirror ? 2 * step : step;
        }
        return at;
    }
};

template <class I, int order, Extension extension, class Read>
BC_INLINE void filter_run(const Job& job, const Run<I>& run, f64 (&results)[run_length], Read read) {
    using P = Poles<order>;
    const I inner = I(job.inner), span = I(job.length) * inner;
    Walk<I, extension> back{run.start * inner, -inner, span}, ahead{run.start * inner, inner, span};
    const auto tail = [&](Walk<I, extension>& walk, f64& sum_a, f64& sum_b) {
        f64 power_a = 1, power_b = 1;
#pragma unroll
        for (int k = 0; k < P::reach; ++k) {
            const f64 x = read(run.origin + walk.next());
            sum_a = lib::fma(power_a, x, sum_a), power_a *= P::a;
            if (P::count > 1 && k < 14) sum_b = lib::fma(power_b, x, sum_b), power_b *= P::b;
        }
    };
    f64 values[run_length], a = 0, b = 0;
    tail(back, a, b);
#pragma unroll
    for (int j = 0; j < run_length; ++j) {
        values[j] = read(run.origin + (j ? ahead.next() : ahead.at));
        a = lib::fma(f64(P::a), a, values[j]), b = lib::fma(f64(P::b), b, values[j]);
        results[j] = P::count > 1 ? lib::fma(f64(P::weight_b), b, P::weight_a * a) : P::weight_a * a;
    }
    a = b = 0;
    tail(ahead, a, b);
#pragma unroll
    for (int j = run_length - 1; j >= 0; --j) {
        results[j] = lib::fma(P::weight_a * P::a, a, results[j]);
        if (P::count > 1) results[j] = lib::fma(P::weight_b * P::b, b, results[j]);
        a = lib::fma(f64(P::a), a, values[j]), b = lib::fma(f64(P::b), b, values[j]);
    }
    if (results[0] - results[0] != 0) job.spoilt[run.line] = 1;
}

template <class In, class Out, class I, int order, Extension extension, bool staged>
BC_INLINE void filter(const Job& job) {
    const In* in = static_cast<const In*>(job.in);
    Out* out = static_cast<Out*>(job.out);
    const auto run = Run<I>::of_thread(job);
    const I inner = I(job.inner), first = run.origin + run.start * inner, left = I(job.length) - run.start;
    f64 results[run_length];
    if constexpr (!staged) {
        if (!run.real) return;
        filter_run<I, order, extension>(job, run, results, [&](I at) { return cast<f64>(in[at]); });
#pragma unroll
        for (int j = 0; j < run_length; ++j) {
            if (j < left) out[first + j * inner] = cast<Out>(results[j]);
        }
    } else {
        // A block's runs are one stretch of memory.
        constexpr int reach = Poles<order>::reach;
        __shared__ f64 stage[block_threads * run_length + 2 * reach * most_staged];
        const int groups = block_threads / int(inner);
        const I total = I(job.outer * job.length) * inner;
        const Run<I> head(job, I(blockIdx.x) * groups, 0), after(job, I(blockIdx.x + 1) * groups, 0);
        const I begin = head.origin + head.start * inner, end = after.real ? after.origin + after.start * inner : total;
        const I low = begin > reach * inner ? begin - reach * inner : 0;
        const int count = int((total - end > reach * inner ? end + reach * inner : total) - low);
#pragma unroll 9
        for (int k = threadIdx.x; k < count; k += block_threads) stage[k] = cast<f64>(in[low + k]);
        __syncthreads();
        if (run.real) {
            filter_run<I, order, extension>(job, run, results, [&](I at) {
                return at >= low && at - low < count ? stage[at - low] : cast<f64>(in[at]);
            });
        }
        __syncthreads();
#pragma unroll
        for (int j = 0; j < run_length; ++j) {
            if (run.real && j < left) stage[first - begin + j * inner] = results[j];
        }
        __syncthreads();
        for (int k = threadIdx.x; k < int(end - begin); k += block_threads) out[begin + k] = cast<Out>(stage[k]);
    }
}

// The recursion carries a NaN along the whole of its line.
template <class Out, class I> BC_INLINE void spoil(const Job& job) {
    const auto run = Run<I>::of_thread(job);
    if (!run.real || !job.spoilt[run.line]) return;
    for (I i = run.start; i < run.start + run_length && i < job.length; ++i) {
        static_cast<Out*>(job.out)[run.origin + i * I(job.inner)] = cast<Out>(quiet_nan<f64>());
    }
}

}  // namespace prefilter
