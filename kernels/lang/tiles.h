// A warp's tiles, for the tensor cores. Off NVIDIA's GPUs, shuffles stand in for the three instructions.
//
// A tile is made of blocks of 8 rows, in row-major order. In each block, lane l has a run of neighbours in row l / 4,
// which is run l % 4 of that row. A run of narrow elements is one word, and a run of others is two elements. The right
// operand of a product is held as its transpose. baracuda/lang/_cuda/tiles.py knows this layout too.
#pragma once
#include "../prelude.h"

#if BC_NVIDIA
#define BC_EACH _Pragma("unroll") for
#else
#define BC_EACH for
#endif

namespace bc::lang {

template <class T> constexpr int run_length = sizeof(T) == 1 ? 4 : 2;
template <class T> constexpr int block_width = 4 * run_length<T>;
template <class T> struct alignas(run_length<T> * sizeof(T)) Run { T items[run_length<T>]; };

template <class T, class... Rest> BC_INLINE u32 pack(T first, Rest... rest) {
    return bit_cast<u32>(Run<T>{{first, rest...}});
}
template <class T> BC_INLINE T unpack(u32 word, int place) { return bit_cast<Run<T>>(word).items[place]; }

template <class T, class Word> BC_INLINE Run<T> get_run(const Word* words, int block) {
    if constexpr (sizeof(T) < 4) return bit_cast<Run<T>>(words[block]);
    else return {{words[2 * block], words[2 * block + 1]}};
}

template <class T, class Word> BC_INLINE void set_run(Word* words, int block, Run<T> run) {
    if constexpr (sizeof(T) < 4) words[block] = bit_cast<u32>(run);
    else words[2 * block] = run.items[0], words[2 * block + 1] = run.items[1];
}

// What a swizzle of rows of `span` bytes flips in the columns of a row.
template <class T, int span> BC_INLINE i32 flipped(i32 row) { return (row & 7) * span / 128 * i32(16 / sizeof(T)); }

template <class T, int span, class I> BC_INLINE I swizzled(I offset) {
    if constexpr (span == 0) return offset;
    else return offset ^ flipped<T, span>(i32(offset / I(span / sizeof(T))));
}

template <class T, int rows, int columns, int span, int clips, class Word, class I>
BC_INLINE void tile_load(Word* words, i32 lane, const T& origin, T fill, I row, I column, I row_step, I column_step,
                         I height, I width) {
    constexpr int across = columns / block_width<T>;
    BC_EACH(int block = 0; block < rows / 8 * across; ++block) {
        Run<T> run;
        BC_EACH(int k = 0; k < run_length<T>; ++k) {
            const I i = row + block / across * 8 + lane / 4;
            const I j = column + block % across * block_width<T> + lane % 4 * run_length<T> + k;
            const bool inside = !clips || (0 <= i && i < height && 0 <= j && j < width);
            run.items[k] = inside ? (&origin)[swizzled<T, span>(i * row_step + j * column_step)] : fill;
        }
        set_run(words, block, run);
    }
}

template <class T, int rows, int columns, int span, int clips, class Word, class I>
BC_INLINE void tile_store(const Word* words, i32 lane, T& origin, I row, I column, I row_step, I column_step, I height,
                          I width) {
    constexpr int across = columns / block_width<T>, length = run_length<T>;
    const bool whole = !clips || (0 <= row && row <= height - rows && 0 <= column && column <= width - columns);
    const bool aligned = u64(&origin) % sizeof(Run<T>) == 0 && row_step % length == 0 && column % length == 0;
    row += lane / 4, column += lane % 4 * length;
    if (whole && aligned && column_step == 1) {
        BC_EACH(int block = 0; block < rows / 8 * across; ++block) {
            const I offset = (row + block / across * 8) * row_step + column + block % across * block_width<T>;
            reinterpret_cast<Run<T>&>((&origin)[swizzled<T, span>(offset)]) = get_run<T>(words, block);
        }
        return;
    }
    BC_EACH(int block = 0; block < rows / 8 * across; ++block) {
        BC_EACH(int k = 0; k < length; ++k) {
            const I i = row + block / across * 8, j = column + block % across * block_width<T> + k;
            if (!clips || (0 <= i && i < height && 0 <= j && j < width)) {
                (&origin)[swizzled<T, span>(i * row_step + j * column_step)] = get_run<T>(words, block).items[k];
            }
        }
    }
}

// Transposes a block of 16-bit elements.
BC_INLINE u32 tile_transpose(u32 word, i32 lane) {
#if BC_NVIDIA
    asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %1;" : "=r"(word) : "r"(word));
    return word;
#else
    const u32 low = shuffle(~0u, word, lane % 4 * 8 + lane / 8), high = shuffle(~0u, word, lane % 4 * 8 + 4 + lane / 8);
    return pack(unpack<u16>(low, lane / 4 % 2), unpack<u16>(high, lane / 4 % 2));
#endif
}

// Loads `count` blocks from shared memory. Lane l gives the address of row l % 8 of block l / 8.
template <int count, int transposes> BC_INLINE void load_blocks(u32 (&words)[4], const void* row, i32 lane) {
#if BC_NVIDIA
    const u32 address = u32(__cvta_generic_to_shared(row));
#define BC_LOAD(form, registers, ...)                                                                \
    asm volatile("ldmatrix.sync.aligned.m8n8." form ".shared.b16 " registers ";" : __VA_ARGS__ \
                 : "r"(address) : "memory")
#define BC_LOADS(how)                                                                              \
    if constexpr (count == 1) BC_LOAD("x1" how, "{%0}, [%1]", "=r"(words[0]));                     \
    if constexpr (count == 2) BC_LOAD("x2" how, "{%0, %1}, [%2]", "=r"(words[0]), "=r"(words[1])); \
    if constexpr (count == 4)                                                                      \
        BC_LOAD("x4" how, "{%0, %1, %2, %3}, [%4]", "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3]));
    if constexpr (transposes) {
        BC_LOADS(".trans")
    } else {
        BC_LOADS("")
    }
#undef BC_LOADS
#undef BC_LOAD
#else
    for (int block = 0; block < count; ++block) {
        const u8* theirs = static_cast<const u8*>(shuffle(~0u, row, block * 8 + lane / 4));
        __builtin_memcpy(&words[block], theirs + lane % 4 * 4, 4);
        if (transposes) words[block] = tile_transpose(words[block], lane);
    }
#endif
}

// Loads from shared memory whose lines are `pitch` elements apart. They are the tile's columns if it `transposes`.
// The blocks of one instruction fill neighbouring registers, in the order that a left or a `right` operand needs.
template <class T, int rows, int columns, int span, int pitch, int transposes, int right>
BC_INLINE void tile_load_shared(u32* words, i32 lane, const T& origin, i32 row, i32 column) {
    constexpr int down = rows / 8, across = columns / block_width<T>, tall = 2 - down % 2, wide = 2 - across % 2;
    const auto below = [](int block) { return right ? block / wide % tall : block % tall; };
    const auto beside = [](int block) { return right ? block % wide : block / tall % wide; };
    row += below(lane / 8) * 8, column += beside(lane / 8) * block_width<T>;
    const i32 line = (transposes ? column : row) + lane % 8, flip = flipped<T, span>(line);
    const T* first = &origin + line * pitch;
    BC_EACH(int i = 0; i < down; i += tall) {
        BC_EACH(int j = 0; j < across; j += wide) {
            const i32 along = transposes ? row + i * 8 : column + j * block_width<T>;
            u32 loaded[4];
            const T* address = first + (along ^ flip) + (transposes ? j : i) * 8 * pitch;
            load_blocks<tall * wide, transposes>(loaded, address, lane);
            BC_EACH(int k = 0; k < tall * wide; ++k) words[(i + below(k)) * across + j + beside(k)] = loaded[k];
        }
    }
}

// Rounds to the ten bits of fraction that the tensor cores keep of a float32, with ties away from zero.
BC_INLINE u32 to_tf32(f32 x) {
    u32 bits = to_bits(x);
#if BC_NVIDIA
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(x));
#else
    if (x == x) bits = (bits + 0x1000) & ~0x1fffu;
#endif
    return bits;
}

#if BC_NVIDIA
template <class T> constexpr int float8_fraction = 0;
template <int fraction, int bias, Specials specials>
constexpr int float8_fraction<f8<fraction, bias, specials>> = fraction;

// Adds a product to 16 rows and 8 columns. Each of the pointers is to two words, for 8 rows or columns.
template <class T, class Sum, class Word>
BC_INLINE void multiply_blocks(Sum* upper, Sum* lower, const Word* top, const Word* bottom, const Word* right, i32) {
#define BC_MMA(form, kind)                                                                                       \
    asm volatile("mma.sync.aligned." form " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"     \
                 : kind(upper[0]), kind(upper[1]), kind(lower[0]), kind(lower[1])                                \
                 : "r"(top[0]), "r"(bottom[0]), "r"(top[1]), "r"(bottom[1]), "r"(right[0]), "r"(right[1]))
    if constexpr (is_same<T, f16>) BC_MMA("m16n8k16.row.col.f32.f16.f16.f32", "+f");
    else if constexpr (is_same<T, bf16>) BC_MMA("m16n8k16.row.col.f32.bf16.bf16.f32", "+f");
    else if constexpr (is_same<T, i8>) BC_MMA("m16n8k32.row.col.s32.s8.s8.s32", "+r");
    else if constexpr (is_same<T, u8>) BC_MMA("m16n8k32.row.col.s32.u8.u8.s32", "+r");
    else if constexpr (float8_fraction<T> == 3) BC_MMA("m16n8k32.row.col.f32.e4m3.e4m3.f32", "+f");
    else if constexpr (float8_fraction<T> == 2) BC_MMA("m16n8k32.row.col.f32.e5m2.e5m2.f32", "+f");
    // The instructions for wide elements want columns l and l + 4 where we have 2 l and 2 l + 1. Both operands have
    // that order, so the sum has the same terms.
    else if constexpr (is_same<Word, u32>) BC_MMA("m16n8k8.row.col.f32.tf32.tf32.f32", "+f");
    else if constexpr (is_same<T, f32>) {
        const u32 words[] = {to_tf32(top[0]),    to_tf32(top[1]),   to_tf32(bottom[0]),
                             to_tf32(bottom[1]), to_tf32(right[0]), to_tf32(right[1])};
        multiply_blocks<T>(upper, lower, words, words + 2, words + 4, 0);
    } else {
        BC_EACH(int k = 0; k < 4; ++k) {
            Sum* sum = k % 2 ? lower : upper;
            asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
                         : "+d"(sum[0]), "+d"(sum[1]) : "d"((k % 2 ? bottom : top)[k / 2]), "d"(right[k / 2]));
        }
    }
#undef BC_MMA
}
#else
template <class T, class Sum, class Word> BC_INLINE Sum dot(Word a, Word b) {
    if constexpr (is_same<T, f64>) return a * b;
    else if constexpr (is_same<T, f32>) return from_bits<f32>(to_tf32(a)) * from_bits<f32>(to_tf32(b));
    else {
        Sum sum = 0;
        for (int k = 0; k < run_length<T>; ++k) sum += cast<Sum>(unpack<T>(a, k)) * cast<Sum>(unpack<T>(b, k));
        return sum;
    }
}

template <class T, class Sum, class Word>
BC_ROUTINE void multiply_blocks(Sum* upper, Sum* lower, const Word* top, const Word* bottom, const Word* right,
                                i32 lane) {
    for (int k = 0; k < 8; ++k) {
        const Word high = shuffle(~0u, top[k / 4], lane / 4 * 4 + k % 4);
        const Word low = shuffle(~0u, bottom[k / 4], lane / 4 * 4 + k % 4);
        for (int j = 0; j < 2; ++j) {
            const Word factor = shuffle(~0u, right[k / 4], (lane % 4 * 2 + j) * 4 + k % 4);
            upper[j] = op::add(upper[j], dot<T, Sum>(high, factor));
            lower[j] = op::add(lower[j], dot<T, Sum>(low, factor));
        }
    }
}
#endif

// `depth` counts the words that a lane has of one row of an operand.
template <class T, int rows, int columns, int depth, class Sum, class Word>
BC_INLINE void tile_multiply(Sum* sums, const Word* left, const Word* right, i32 lane) {
    BC_EACH(int k = 0; k < depth; k += 2) {
        BC_EACH(int i = 0; i < rows / 8; i += 2) {
            BC_EACH(int j = 0; j < columns / 8; ++j) {
                Sum* upper = sums + i * (columns / 4) + 2 * j;
                const Word* top = left + i * depth + k;
                multiply_blocks<T>(upper, upper + columns / 4, top, top + depth, right + j * depth + k, lane);
            }
        }
    }
}

}  // namespace bc::lang

#undef BC_EACH
