// Finding, loading and storing the pixels of a batch, for resize.h and warp.h. Their threads share nothing, so a CPU
// runs the same code in a loop. baracuda/image/_sampling/launching.py fills these structs.
#pragma once
#include "math_library.h"

#if BC_DEVICE
#define BC_COPY_PIXEL memcpy
#else
#define BC_COPY_PIXEL __builtin_memcpy
#endif

namespace image {

using namespace bc;

// A block makes a tile of the result, a band at a time. Of a band, a thread makes `turns` pixels of one column.
constexpr int block_threads = 128, tile_width = 32, turns = 4, band_height = block_threads / tile_width * turns;

template <bool first, class A, class B> struct Either { using type = A; };
template <class A, class B> struct Either<false, A, B> { using type = B; };

template <class T> BC_INLINE T least(T a, T b) { return b < a ? b : a; }
template <class T> BC_INLINE T greatest(T a, T b) { return b > a ? b : a; }
template <class T> BC_INLINE T clamp(T x, T low, T high) { return least(greatest(x, low), high); }

struct Divisor {
    i64 value, multiplier, shift;

    // Divide `x`, and return the remainder.
    BC_INLINE int take_from(u32& x) const {
        const u32 quotient = (u32(u64(x) * u32(multiplier) >> 32) + x) >> shift, rest = x - quotient * u32(value);
        x = quotient;
        return int(rest);
    }
};

struct Source { i64 offset, height, width, row, column, channel; };  // the last three are strides

struct Target {
    void* pixels;
    i64 first;  // the sample at which this launch begins
    i64 tile_height, height, width, channels, sample, row, column, channel;
    Divisor across, down, groups;
};

// With no capacity, the images are evenly spaced. Otherwise each has a row of the table, and an address of its own
// unless the capacity is one.
template <int capacity> struct Sources {
    const Source* table;
    const i64* indices;  // which image each sample is made from, or null for its own
    Source shape;        // its offset is the step from one image to the next
    const void* addresses[capacity ? capacity : 1];
};

struct Tile {
    i64 sample;
    int left, top, bottom, channel;

    BC_INLINE Tile(const Target& target, u32 block, int group) {
        left = target.across.take_from(block) * tile_width;
        top = target.down.take_from(block) * int(target.tile_height);
        bottom = least(top + int(target.tile_height), int(target.height));
        channel = target.groups.take_from(block) * group;
        sample = target.first + block;
    }
};

// Up to four channels of a pixel.
template <class T, int group> struct Pixel {
    T channels[group];
    static constexpr int bytes = sizeof(T) * group;
    static constexpr bool is_word = group > 1 && (bytes == 4 || bytes == 8 || bytes == 16);
    struct alignas(is_word ? bytes : 4) Word { u32 parts[is_word ? bytes / 4 : 1]; };

    BC_INLINE T& operator[](int i) { return channels[i]; }
    BC_INLINE const T& operator[](int i) const { return channels[i]; }
};

// One image, or a group of its channels. I holds an offset within it. If `packed`, a row is `group` channels in turn.
template <class T, int group, class I, bool packed> struct View {
    using Value = Pixel<T, group>;
    T* origin;
    int height, width, channels;
    I row, column, channel;

    BC_INLINE View(const void* address, const Source& source, i64 offset, const Target& target, const Tile& tile)
        : origin(static_cast<T*>(const_cast<void*>(address)) + offset + tile.channel * source.channel),
          height(int(source.height)), width(int(source.width)),
          channels(packed || group < 4 ? group : int(target.channels) - tile.channel),
          row(I(source.row)), column(packed ? group : I(source.column)), channel(packed ? 1 : I(source.channel)) {}

    // Whether every pixel can be moved by one instruction.
    BC_INLINE bool has_words() const {
        return packed && Value::is_word && (reinterpret_cast<u64>(origin) | u64(row) * sizeof(T)) % Value::bytes == 0;
    }

    BC_INLINE const T* address(int y, int x) const { return origin + (y * row + x * column); }
    template <bool words> BC_INLINE Value load(int y, int x) const { return load<words>(address(y, x)); }

    template <bool words> BC_INLINE Value load(const T* at) const {
        Value pixel;
        if constexpr (words) {
            const auto word = *reinterpret_cast<const typename Value::Word*>(at);
            BC_COPY_PIXEL(&pixel, &word, sizeof pixel);
        } else {
#pragma unroll
            for (int c = 0; c < group; ++c) pixel[c] = at[least(c, channels - 1) * channel];
        }
        return pixel;
    }

    BC_INLINE void store(int y, int x, const Value& pixel) const {
        T* at = origin + (y * row + x * column);
        if constexpr (packed && Value::is_word) {  // a result is always aligned
            typename Value::Word word;
            BC_COPY_PIXEL(&word, &pixel, sizeof pixel);
            *reinterpret_cast<decltype(word)*>(at) = word;
        } else {
#pragma unroll
            for (int c = 0; c < group; ++c) {
                if (c < channels) at[c * channel] = pixel[c];
            }
        }
    }
};

// The types of one launch: of the images and of the result, the channels that a thread takes, and what holds an offset.
template <class In, class Out, int channels, class I, bool packed_in, bool packed_out> struct Format {
    using T = In;
    using Result = Out;
    using Index = I;
    using Reader = View<In, channels, I, packed_in>;
    using Writer = View<Out, channels, I, packed_out>;
    static constexpr int group = channels;
    static constexpr bool may_have_words = packed_in && Pixel<In, channels>::is_word;

    template <int capacity>
    static BC_INLINE Reader reader(const Sources<capacity>& sources, const Target& target, const Tile& tile) {
        if constexpr (capacity == 0) {
            const i64 number = sources.indices ? sources.indices[tile.sample] : tile.sample;
            return Reader(sources.addresses[0], sources.shape, number * sources.shape.offset, target, tile);
        } else {
            const Source source = sources.table[tile.sample];
            const void* address = sources.addresses[capacity == 1 ? 0 : tile.sample - target.first];
            return Reader(address, source, source.offset, target, tile);
        }
    }

    static BC_INLINE Writer writer(const Target& target, const Tile& tile) {
        const Source shape{0, target.height, target.width, target.row, target.column, target.channel};
        return Writer(target.pixels, shape, tile.sample * target.sample, target, tile);
    }
};

// A GPU converts between integers and floats at an eighth of the rate at which it adds. Here the sum does it.
constexpr f32 anchor = 0x1.8p23f;
constexpr u32 anchor_bits = 0x4b400000;

template <class F, class T> BC_INLINE F as_number(T x) {
    if constexpr (BC_DEVICE && is_same<F, f32> && !is_float<T>) return from_bits<f32>(anchor_bits + x) - anchor;
    else return F(widen(x));
}

// Round to nearest, and saturate unless it is known to be `in_range`. Integers have at most 16 bits.
template <class T, bool in_range = false, class F> BC_INLINE T rounded(F x) {
    if constexpr (is_float<T>) {
        return cast<T>(x);
    } else {
        constexpr int low = is_signed_integer<T> ? -(1 << (8 * sizeof(T) - 1)) : 0;
        constexpr int high = low + (1 << 8 * sizeof(T)) - 1;
        if (low && !in_range) x = x == x ? x : 0;
        if (!in_range) x = least(x > low ? x : F(low), F(high));
        if constexpr (is_same<F, f32>) return T(to_bits(x + anchor));
        else return T(int(lib::rint(x)));
    }
}

template <class F> BC_INLINE F multiply_add(F a, F b, F sum) {
    if constexpr (BC_DEVICE && is_float<F>) return lib::fma(a, b, sum);
    else return a * b + sum;
}

}  // namespace image
