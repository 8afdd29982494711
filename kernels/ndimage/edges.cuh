// What the filters share: the extension of an axis past its ends, and the conversion of elements.
#pragma once
#include "addressing.cuh"
#include "float8.h"
#include "math_library.h"

namespace filtering {

using namespace bc;

enum Mode { reflect, mirror, wrap, nearest, constant };

template <class I> BC_ROUTINE I folded(I index, I length, int mode) {
    if (mode == constant) return -1;
    if (mode == nearest || length == 1) return index < 0 ? 0 : length - 1;
    const I period = mode == wrap ? length : mode == mirror ? 2 * length - 2 : 2 * length;
    index %= period;
    if (index < 0) index += period;
    return index < length ? index : period - index - (mode == reflect);
}

// The index that stands for any index, or -1 for the constant.
template <class I> BC_INLINE I inside(I index, I length, int mode) {
    return index >= 0 && index < length ? index : folded(index, length, mode);
}

// The same for a place in a row of pixels whose channels are interleaved.
BC_INLINE int inside_row(int place, int pixels, int channels, int mode) {
    if (place >= 0 && place < pixels * channels) return place;
    const int pixel = (place < 0 ? place - channels + 1 : place) / channels;
    const int source = folded(pixel, pixels, mode);
    return source < 0 ? -1 : place + (source - pixel) * channels;
}

struct Divisor {
    i64 value, multiplier, shift;

    // Returns the remainder, and leaves the quotient.
    BC_INLINE int split(int& x) const {
        const int whole = x;
        x = divide(whole, int(multiplier), int(shift));
        return whole - x * int(value);
    }
};

// A column of an array whose rows have under 4 GiB. An element's address then takes one instruction.
template <class T> struct Column {
    char* top;
    u32 pitch;

    BC_INLINE Column(const T* first, i64 width) : top((char*)first), pitch(u32(width) * u32(sizeof(T))) {
#if BC_NVIDIA
        asm("" : "+l"(top));  // or the sum that gave it is done again for each row
        __builtin_assume(__isGlobal(top));
#endif
    }
    BC_INLINE T& operator[](int row) const { return *reinterpret_cast<T*>(top + u64(u32(row)) * pitch); }
};

// Stores `rows` results, or `most` if that is less. Nearly every tile is whole, and needs no tests.
template <int most, class T, class Result> BC_INLINE void store_column(T* first, i64 width, int rows, Result result) {
    const Column<T> column(first, width);
    if (rows >= most) {
#pragma unroll
        for (int row = 0; row < most; ++row) column[row] = result(row);
    } else {
#pragma unroll
        for (int row = 0; row < most - 1; ++row) {
            if (row < rows) column[row] = result(row);
        }
    }
}

// The type in which elements are compared: one that fills a register, and holds them exactly.
template <class T> BC_INLINE auto promoted(T x) {
    if constexpr (is_float<T>) return widen(x);
    else return +x;
}
template <class T> using Promoted = decltype(promoted(T{}));

// SciPy's conversion is C's. A rounded one goes to the nearest even integer that the type has, and NaN to zero.
template <class Out, bool rounded, class V> BC_INLINE Out converted(V x) {
    if constexpr (rounded && !is_float<Out>) {
        constexpr int bits = 8 * sizeof(Out) - is_signed_integer<Out>;
        constexpr Out highest = Out(~0ull >> (64 - bits)), lowest = is_signed_integer<Out> ? Out(-highest - 1) : 0;
        if constexpr (sizeof(Out) <= 2) {
            const V least = x > V(lowest) ? x : x == x ? V(lowest) : V(0);
            return Out(int(lib::rint(least < V(highest) ? least : V(highest))));
        } else {
            const V whole = lib::rint(x);
            return whole >= V(highest) ? highest : whole > V(lowest) ? Out(whole) : x == x ? lowest : Out(0);
        }
    } else {
        return cast<Out>(x);
    }
}

// The constant comes as a double, which is the nearest to an integer's greatest value where it cannot be that.
template <class V> BC_INLINE V constant_of(f64 cval) {
    if constexpr (sizeof(V) == 8 && !is_float<V>) return converted<V, true>(cval);
    else return cast<V>(cval);
}

// These pass over a NaN.
struct Least {
    template <class V> static BC_INLINE V of(V a, V b) { return min(a, b); }
};
struct Greatest {
    template <class V> static BC_INLINE V of(V a, V b) { return max(a, b); }
};

}  // namespace filtering
