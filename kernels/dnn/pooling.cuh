// Max and average pooling of a dense (outer, spatial axes..., inner). baracuda/dnn/_pooling/windows.py has the same
// windows in array code. A thread writes one place of several channels, which share the work of finding the window.
// A gradient is gathered from the windows that hold the element, so there are no atomics.
#pragma once
#include "addressing.cuh"

namespace pooling {

using namespace bc;

struct Axis { i64 length, windows, size, padding, dilation; };

struct Job {
    void *out, *places;
    const void* in;
    i64 threads, inner, with_padding, divisor;  // the divisor is 0 if it is a window's own count
    Axis axes[3];
};

template <class I> struct Range { I begin, end, step; };

// A stride of 0 stands for adaptive windows. If `most` is not 0, no range is longer, and its loop is written out.
template <int stride, int most> struct Along {
    template <class I> static BC_INLINE Range<I> share(I number, i64 parts, i64 whole) {
        return {number * I(whole) / I(parts), ((number + 1) * I(whole) + I(parts) - 1) / I(parts), 1};
    }

    template <class I> static BC_INLINE Range<I> members(const Axis& axis, I window) {
        if constexpr (stride == 0) return share(window, axis.windows, axis.length);
        const I step = I(axis.dilation), start = window * stride - I(axis.padding);
        const I end = min(start + I(axis.size - 1) * step + 1, I(axis.length));
        return {start >= 0 ? start : step == 1 ? 0 : step - 1 - (-start - 1) % step, end, step};
    }

    // With dilation, these include the windows that only straddle the element.
    template <class I> static BC_INLINE Range<I> holders(const Axis& axis, I place) {
        if constexpr (stride == 0) {
            return share(place, axis.length, axis.windows);
        } else {
            const I padded = place + I(axis.padding), past = padded - I((axis.size - 1) * axis.dilation + 1);
            return {past < 0 ? 0 : past / stride + 1, min(padded / stride + 1, I(axis.windows)), 1};
        }
    }

    template <class I> static BC_INLINE I count(const Axis& axis, I window, bool with_padding) {
        const Range<I> inside = members(axis, window);
        if (stride == 0 || !with_padding) return inside.end - inside.begin;
        return min(I(axis.size), I(axis.length + 2 * axis.padding) - window * stride);
    }

    template <class I, class Visit> static BC_INLINE void each(Range<I> range, Visit visit) {
        if constexpr (most > 0) {
#pragma unroll
            for (int i = 0; i < most; ++i)
                if (range.begin + i * range.step < range.end) visit(range.begin + i * range.step);
        } else {
#pragma unroll 2
            for (I i = range.begin; i < range.end; i += range.step) visit(i);
        }
    }
};

// An axis that the array does not have.
struct Absent {
    template <class I> static BC_INLINE Range<I> members(const Axis&, I) { return {0, 1, 1}; }
    template <class I> static BC_INLINE Range<I> holders(const Axis&, I) { return {0, 1, 1}; }
    template <class I> static BC_INLINE I count(const Axis&, I, bool) { return 1; }
    template <class I, class Visit> static BC_INLINE void each(Range<I>, Visit visit) { visit(I(0)); }
};

// I holds any index. A thread's `width` channels are neighbours in memory if `packed`, and else whole planes apart.
// It writes an element of the input's gradient if `backward`, and else a window.
template <class I, int width, bool packed, bool backward, class A, class B, class C> struct Thread {
    template <class T> using Values = Pack<T, width>;
    using Index = I;
    static constexpr int channels = width;

    const Job& job;
    I at[3], own, inner, channel, outer;  // `own` is the flat place

    BC_INLINE I extent(int axis, bool of_elements) const {
        const bool absent = axis == 0 ? is_same<A, Absent> : axis == 1 && is_same<B, Absent>;
        return absent ? 1 : I(of_elements ? job.axes[axis].length : job.axes[axis].windows);
    }

    BC_INLINE I plane(bool of_elements) const {
        return extent(0, of_elements) * extent(1, of_elements) * extent(2, of_elements) * inner;
    }

    static BC_INLINE I take(I& number, I base) {
        const I rest = sizeof(I) == 4 ? I(u32(number) / u32(base)) : number / base, digit = number - rest * base;
        number = rest;
        return digit;
    }

    BC_INLINE Thread(const Job& job) : job(job), inner(I(job.inner)) {
        outer = I(blockIdx.x) * I(blockDim.x) + I(threadIdx.x);
        channel = packed ? take(outer, inner / width) * width : inner == 1 ? 0 : take(outer, inner);
        at[2] = take(outer, extent(2, backward));
        at[1] = take(outer, extent(1, backward));
        at[0] = take(outer, extent(0, backward));
        own = (at[0] * extent(1, backward) + at[1]) * extent(2, backward) + at[2];
        if (!packed) outer *= width;
    }

    // Calls visit(flat place, place along each axis) for what this thread reads, in C order.
    template <class Visit> BC_INLINE void each(Visit visit) const {
        const Axis* axes = job.axes;
        const Range<I> a = backward ? A::holders(axes[0], at[0]) : A::members(axes[0], at[0]);
        const Range<I> b = backward ? B::holders(axes[1], at[1]) : B::members(axes[1], at[1]);
        const Range<I> c = backward ? C::holders(axes[2], at[2]) : C::members(axes[2], at[2]);
        A::each(a, [&](I i) {
            B::each(b, [&](I j) {
                C::each(c, [&](I k) { visit((i * extent(1, !backward) + j) * extent(2, !backward) + k, i, j, k); });
            });
        });
    }

    template <class F> BC_INLINE F divisor(I i, I j, I k) const {
        const Axis* axes = job.axes;
        const bool padded = job.with_padding;
        if (job.divisor) return F(job.divisor);
        return F(A::count(axes[0], i, padded)) * F(B::count(axes[1], j, padded)) * F(C::count(axes[2], k, padded));
    }

    template <class T> BC_INLINE Values<T> load(const void* array, I place) const {
        const I first = outer * plane(!backward) + place * inner + channel;
        if constexpr (packed) return load_pack<T, width>(static_cast<const T*>(array) + first);
        Values<T> values;
#pragma unroll
        for (int i = 0; i < width; ++i) values[i] = static_cast<const T*>(array)[first + i * plane(!backward)];
        return values;
    }

    template <class T, class From> BC_INLINE void store(void* array, const From (&values)[width]) const {
        T* first = static_cast<T*>(array) + (outer * plane(backward) + own * inner + channel);
        Values<T> rounded;
#pragma unroll
        for (int i = 0; i < width; ++i) {
            rounded[i] = cast<T>(values[i]);
            if (!packed) first[i * plane(backward)] = rounded[i];
        }
        if constexpr (packed) store_pack(first, rounded);
    }
};

BC_INLINE bool idle(const Job& job) { return i64(blockIdx.x) * blockDim.x + threadIdx.x >= job.threads; }

// P is the type of the places, which are stored if `keeps`.
template <class T, class P, bool keeps, class Me> BC_INLINE void greatest(const Job& job) {
    using F = decltype(widen(T{}));
    using I = typename Me::Index;
    if (idle(job)) return;
    const Me me(job);
    F peaks[Me::channels];
    P places[Me::channels];
#pragma unroll
    for (int i = 0; i < Me::channels; ++i) peaks[i] = -infinity<F>(), places[i] = -1;
    bool first = true;
    me.each([&](I place, I, I, I) {
        const auto values = me.template load<T>(job.in, place);
#pragma unroll
        for (int i = 0; i < Me::channels; ++i) {
            const F value = widen(values[i]);
            if (first | (value > peaks[i]) | (value != value)) peaks[i] = value, places[i] = P(place);
        }
        first = false;
    });
    me.template store<T>(job.out, peaks);
    if constexpr (keeps) me.template store<P>(job.places, places);
}

// Among many windows few took this element, so with `sparing` a gradient is loaded only once one has.
template <class T, class P, bool sparing, class Me> BC_INLINE void greatest_gradient(const Job& job) {
    using I = typename Me::Index;
    if (idle(job)) return;
    const Me me(job);
    decltype(widen(T{})) totals[Me::channels] = {};
    me.each([&](I window, I, I, I) {
        const auto places = me.template load<P>(job.places, window);
        bool wanted = !sparing;
#pragma unroll
        for (int i = 0; i < Me::channels; ++i) wanted |= places[i] == me.own;
        if (!wanted) return;
        const auto flows = me.template load<T>(job.in, window);
#pragma unroll
        for (int i = 0; i < Me::channels; ++i) totals[i] += places[i] == me.own ? widen(flows[i]) : 0;
    });
    me.template store<T>(job.out, totals);
}

template <class T, bool backward, class Me> BC_INLINE void average(const Job& job) {
    using F = decltype(widen(T{}));
    using I = typename Me::Index;
    if (idle(job)) return;
    const Me me(job);
    F totals[Me::channels] = {};
    me.each([&](I place, I a, I b, I c) {
        const auto values = me.template load<T>(job.in, place);
        const F share = backward ? 1 / me.template divisor<F>(a, b, c) : 1;
#pragma unroll
        for (int i = 0; i < Me::channels; ++i) totals[i] += widen(values[i]) * share;
    });
    if constexpr (!backward) {
        const F divisor = me.template divisor<F>(me.at[0], me.at[1], me.at[2]);
#pragma unroll
        for (int i = 0; i < Me::channels; ++i) totals[i] /= divisor;
    }
    me.template store<T>(job.out, totals);
}

}  // namespace pooling
