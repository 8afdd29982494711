// The rows of baracuda/_ops/reductions.py, on elements of type T whose positions have type I.
//
// Each has a State, the one to `start` from, one for each element (`lift`), a way to `combine` an earlier State
// with a later one, and the result of a State (`finish`). Include complex.h first if T is complex.
#pragma once
#include "prelude.h"

namespace bc {
namespace detail {

// The value that no other of its type is below or, if `highest`, above.
template <class T, bool highest> BC_INLINE T extreme() {
    if constexpr (is_complex<T>) {
        const auto part = extreme<decltype(T::re), highest>();
        return T{part, part};
    } else if constexpr (is_float<T>) {
        return highest ? infinity<T>() : op::negative(infinity<T>());
    } else if constexpr (is_same<T, bool>) {
        return highest;
    } else {
        constexpr u64 top = ~0ull >> (64 - 8 * sizeof(T) + is_signed_integer<T>);
        return T(highest ? top : ~top);
    }
}

// What fmax, or if `highest` fmin, passes over.
template <class T, bool highest> BC_INLINE T ignored() {
    if constexpr (is_complex<T>) return cast<T>(quiet_nan<f32>());
    else if constexpr (is_float<T>) return quiet_nan<T>();
    else return extreme<T, highest>();
}

template <class T, class I> struct Plain {
    using State = T;
    static BC_INLINE T lift(T x, I) { return x; }
    static BC_INLINE T finish(T state) { return state; }
};

// As in NumPy, the first NaN wins, and otherwise the first of equal values.
template <class T, class I, bool greatest> struct Position {
    struct State {
        T value;
        I position;
    };
    // An element comes after all that it is combined with, so it loses a tie without a look at the positions.
    struct Next : State {};

    // If nothing beats this value, all elements have it, and the first is the answer.
    static BC_INLINE State start() { return {extreme<T, !greatest>(), 0}; }
    static BC_INLINE Next lift(T x, I position) { return {{x, position}}; }
    static BC_INLINE State combine(State a, Next b) {
        const bool beats = greatest ? op::greater(b.value, a.value) : op::less(b.value, a.value);
        const bool take = !op::isnan(a.value) & (op::isnan(b.value) | beats);
        return {op::where(take, b.value, a.value), take ? b.position : a.position};
    }
    static BC_INLINE State combine(State a, State b) {
        const bool a_nan = op::isnan(a.value), b_nan = op::isnan(b.value);
        const bool beats = greatest ? op::greater(b.value, a.value) : op::less(b.value, a.value);
        const bool ties = op::equal(a.value, b.value) | (a_nan & b_nan);
        const bool take = (!a_nan & (b_nan | beats)) | (ties & (b.position < a.position));
        return {op::where(take, b.value, a.value), take ? b.position : a.position};
    }
    static BC_INLINE i64 finish(State state) { return state.position; }
};

}  // namespace detail

// `neutral` changes nothing that it is combined with. NumPy's sum of -0.0 is 0.0, but its running sum is -0.0.
template <class T, class I> struct Sum : detail::Plain<T, I> {
    static BC_INLINE T start() { return T{}; }
    static BC_INLINE T neutral() {
        if constexpr (is_float<T> || is_complex<T>) return op::negative(T{});
        else return T{};
    }
    static BC_INLINE T combine(T a, T b) { return op::add(a, b); }
};

template <class T, class I> struct Product : detail::Plain<T, I> {
    static BC_INLINE T start() { return cast<T>(1); }
    static BC_INLINE T neutral() { return start(); }
    static BC_INLINE T combine(T a, T b) {
        if constexpr (is_complex<T>) {
            // Multiplying by 1 + 0i would turn an infinity into NaN.
            if (op::equal(a, start())) return b;
            if (op::equal(b, start())) return a;
        }
        return op::multiply(a, b);
    }
};

#define BC_REDUCTION(Name, operation, first)                                     \
    template <class T, class I> struct Name : detail::Plain<T, I> {              \
        static BC_INLINE T start() { return first; }                             \
        static BC_INLINE T neutral() { return start(); }                         \
        static BC_INLINE T combine(T a, T b) { return op::operation(a, b); }     \
    };
BC_REDUCTION(Maximum, maximum, (detail::extreme<T, false>()))
BC_REDUCTION(Minimum, minimum, (detail::extreme<T, true>()))
BC_REDUCTION(MaximumNumber, fmax, (detail::ignored<T, false>()))
BC_REDUCTION(MinimumNumber, fmin, (detail::ignored<T, true>()))
BC_REDUCTION(BitwiseAnd, bitwise_and, op::invert(T{}))
BC_REDUCTION(BitwiseOr, bitwise_or, T{})
BC_REDUCTION(BitwiseXor, bitwise_xor, T{})
BC_REDUCTION(CommonDivisor, gcd, T{})
BC_REDUCTION(CommonMultiple, lcm, T(1))
BC_REDUCTION(Hypotenuse, hypot, T{})
BC_REDUCTION(LogOfSum, logaddexp, op::negative(infinity<T>()))
BC_REDUCTION(Log2OfSum, logaddexp2, op::negative(infinity<T>()))
#undef BC_REDUCTION

// The sum of the squared distances from the mean, in one pass (Chan, Golub and LeVeque).
//
// A rounded mean would spoil that where it is large beside the spread, so it is kept as the sum of two numbers.
// As in NumPy, the result is NaN if an element is not finite, and otherwise infinite if anything overflows.
template <class T, class I> struct Deviations {
    struct alignas(BC_DEVICE ? 16 : sizeof(T)) State {
        T count, mean, rest, squares;
    };
    static BC_INLINE State start() { return {0, 0, 0, 0}; }
    static BC_INLINE State lift(T x, I) { return {1, x, 0, x * 0}; }

    // The State of the first `count` of these, by two passes over them.
    template <int most> static BC_INLINE State lift_all(const T* x, I count) {
        T distances[most], total = 0, squares = 0, invalid = 0;
#pragma unroll
        for (int i = 0; i < most; ++i) {
            const T each = i < count ? x[i] : x[0];
            total += distances[i] = each - x[0];
            invalid = lib::fma(each, T(0), invalid);
        }
        const T mean = total * ratio(1, T(count));
#pragma unroll
        for (int i = 0; i < most; ++i) {
            if (i < count) squares = lib::fma(distances[i] - mean, distances[i] - mean, squares);
        }
        return settled(T(count), x[0], mean, overflowed(squares) + invalid);
    }

    static BC_INLINE State combine(State a, State b) {
        const T count = a.count + b.count, share = ratio(b.count, count);
        const T gap = (b.mean - a.mean) + (b.rest - a.rest);
        const T between = overflowed(gap * share * (gap * a.count));
        const State both = settled(count, a.mean, lib::fma(gap, share, a.rest), a.squares + (b.squares + between));
        return b.count == 0 ? a : a.count == 0 ? b : both;
    }

    static BC_INLINE T finish(State state) {
        return state.squares + (op::isfinite(state.mean * state.count) ? 0 : infinity<T>());
    }

private:
    // Of counts. Its error is relative to the spread, and not to the mean, so a last bit does not matter.
    static BC_INLINE T ratio(T a, T b) {
#ifdef __CUDA_ARCH__
        if constexpr (sizeof(T) == 4) return __fdividef(a, b);
#endif
        return a / b;
    }

    // Among finite elements, a NaN can only have come from an overflow.
    static BC_INLINE T overflowed(T x) { return x == x ? x : infinity<T>(); }

    static BC_INLINE State settled(T count, T mean, T rest, T squares) {
        const T sum = mean + rest;
        return {count, sum, rest - (sum - mean), squares};
    }
};

template <class T, class I> using ArgMaximum = detail::Position<T, I, true>;
template <class T, class I> using ArgMinimum = detail::Position<T, I, false>;

}  // namespace bc
