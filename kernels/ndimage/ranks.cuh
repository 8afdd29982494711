// The element of some rank in each window. Elements are compared as integer keys, among which NaN is the greatest.
#pragma once
#include "ndimage/windows.cuh"

namespace filtering {

BC_INLINE i32 signed_bits(f32 x) { return i32(to_bits(x)); }
BC_INLINE i64 signed_bits(f64 x) { return i64(to_bits(x)); }

template <class V> BC_INLINE auto key_of(V x) {
    if constexpr (is_float<V>) {
        using K = decltype(signed_bits(x));
        constexpr K magnitude = K(~sign_mask<V>);
        return x != x ? magnitude : signed_bits(x) ^ (signed_bits(x) >> (8 * sizeof(K) - 1) & magnitude);
    } else {
        return x;
    }
}
template <class T> using Key = decltype(key_of(Promoted<T>{}));

template <class T> BC_INLINE T element_of(Key<T> key) {
    using V = Promoted<T>;
    if constexpr (is_float<T>) return cast<T>(from_bits<V>(key < 0 ? key ^ ~sign_mask<V> : key));
    else return T(key);
}

template <class K> BC_INLINE K lesser(K a, K b) { return b < a ? b : a; }
template <class K> BC_INLINE K greater(K a, K b) { return b < a ? a : b; }

// Two keys under 256, one in each half. As subnormal float16s they keep their order, and a GPU compares both at once.
struct TwoBytes {
    u32 bits;
};

#if BC_NVIDIA && __CUDA_ARCH__ >= 800
BC_INLINE TwoBytes lesser(TwoBytes a, TwoBytes b) {
    asm("min.f16x2 %0, %0, %1;" : "+r"(a.bits) : "r"(b.bits));
    return a;
}
BC_INLINE TwoBytes greater(TwoBytes a, TwoBytes b) {
    asm("max.f16x2 %0, %0, %1;" : "+r"(a.bits) : "r"(b.bits));
    return a;
}
#else
// The low byte of each half in which `a` is at least `b`.
BC_INLINE u32 at_least(TwoBytes a, TwoBytes b) { return ((a.bits + 0x01000100 - b.bits) >> 8 & 0x00010001) * 255; }
BC_INLINE TwoBytes lesser(TwoBytes a, TwoBytes b) { return {a.bits ^ ((a.bits ^ b.bits) & at_least(a, b))}; }
BC_INLINE TwoBytes greater(TwoBytes a, TwoBytes b) { return {b.bits ^ ((a.bits ^ b.bits) & at_least(a, b))}; }
#endif

// Batcher's merge exchange, as in Knuth's algorithm 5.2.2M. The compiler drops what a wanted rank does not depend on.
template <int count, int top, int p, int q, int r, int d, class K> BC_INLINE void exchange(K* keys) {
#pragma unroll
    for (int i = 0; i < count - d; ++i) {
        if ((i & p) == r) {
            const K a = keys[i], b = keys[i + d];
            keys[i] = lesser(a, b), keys[i + d] = greater(a, b);
        }
    }
    if constexpr (q != p) exchange<count, top, p, q / 2, p, q - p>(keys);
    else if constexpr (p > 1) exchange<count, top, p / 2, top, 0, p / 2>(keys);
}

template <int count, int top = 1, class K> BC_INLINE void sort(K* keys) {
    if constexpr (2 * top < count) sort<count, 2 * top>(keys);
    else if constexpr (count > 1) exchange<count, top, top, top, 0, top>(keys);
}

// The key of some rank in two sorted lists: of the ways to take so many from their starts, the least greatest.
template <int rank, int many, int few, class K> BC_INLINE K of_both(const K* a, const K* b) {
    constexpr int least = rank + 1 > many ? rank + 1 - many : 0, most = rank + 1 < few ? rank + 1 : few;
    K best{};
#pragma unroll
    for (int taken = least; taken <= most; ++taken) {
        K last = taken ? b[taken - 1] : a[rank];
        if (taken && taken <= rank) last = greater(last, a[rank - taken]);
        best = taken == least ? last : lesser(best, last);
    }
    return best;
}

// Halves the range of keys that holds the answer, and then draws its end in to a key that is there.
// `window.each(visit)` calls `visit(key)` for every key.
template <class K, class Window> BC_INLINE K bisect(int rank, const Window& window) {
    K low = Extremes<K, Least>::start(), high = Extremes<K, Greatest>::start();
    window.each([&](K key) { low = min(low, key), high = max(high, key); });
    while (low < high) {
        const K middle = (low & high) + ((low ^ high) >> 1);
        K below = low, above = high;
        int count = 0;
        window.each([&](K key) {
            if (key <= middle) ++count, below = max(below, key);
            else above = min(above, key);
        });
        if (count == rank + 1) return below;
        if (count == rank) return above;
        if (count > rank) high = below;
        else low = above;
    }
    return low;
}

template <int rank_, int listed> struct Ranks : Windows<rank_> {
    i64 wanted, planes, pitch, count, leaving, entering;
    i64 places[listed];  // in the tile, from a window's corner
};

// Ways to go down a column of a tile. `store(row, key)` takes each result.

// Two windows, one above the other, sort what they have in common once. `places` lists that, and then each one's own.
template <int wanted, int common, int own> struct Network {
    template <class Job, class K, class Store>
    static BC_INLINE void column(const Job& job, const K* corner, int rows, Store store) {
#pragma unroll 1
        for (int row = 0; row < rows; row += own ? 2 : 1) {
            const K* window = corner + row * int(job.pitch);
            K shared[common];
#pragma unroll
            for (int i = 0; i < common; ++i) shared[i] = window[int(job.places[i])];
            sort<common>(shared);
            if constexpr (own) {
#pragma unroll
                for (int side = 0; side < 2; ++side) {
                    K rest[own];
#pragma unroll
                    for (int i = 0; i < own; ++i) rest[i] = window[int(job.places[common + side * own + i])];
                    sort<own>(rest);
                    const K key = of_both<wanted, common, own>(shared, rest);
                    if (row + side < rows) store(row + side, key);
                }
            } else {
                store(row, shared[wanted]);
            }
        }
    }
};

// Some of the runs of neighbours that `places` lists, each with its length in the upper half.
template <int channels, class K> struct Runs {
    const K* corner;
    const i64* places;
    int count;

    template <class Visit> BC_INLINE void each(Visit visit) const {
        for (int run = 0; run < count; ++run) {
            const K* keys = corner + int(places[run]);
            const int length = int(places[run] >> 32);
#pragma unroll 4
            for (int i = 0; i < length; ++i) visit(keys[i * channels]);
        }
    }
};

template <int channels> struct Bisection {
    template <class Job, class K, class Store>
    static BC_INLINE void column(const Job& job, const K* corner, int rows, Store store) {
        for (int row = 0; row < rows; ++row) {
            const Runs<channels, K> window{corner + row * int(job.pitch), job.places, int(job.count)};
            store(row, bisect<K>(int(job.wanted), window));
        }
    }
};

// For bytes, a thread keeps a histogram as it goes down (Huang). After the window's runs, `places` lists those that
// leave it at a step, and those that enter. A word holds several counts of `bits` each, and so does their sum.
template <int channels, int bits, int threads> struct Histogram {
    template <class Job, class K, class Store>
    static BC_INLINE void column(const Job& job, const K* corner, int rows, Store store) {
        constexpr int per_word = 32 / bits, lowest = is_signed_integer<K> ? -128 : 0;
        constexpr u32 one_count = (1u << bits) - 1, ones = ~0u / one_count;
        __shared__ u32 all[256 / per_word * threads];
        u32* words = all + threadIdx.x;
#pragma unroll 16
        for (int word = 0; word < 256 / per_word; ++word) words[word * threads] = 0;
        const auto in_word = [&](int word) { return int(words[word * threads] * ones >> (32 - bits)); };

        int at = 128 / per_word, before = 0;  // a word, and the number of keys in those before it
        const auto tally = [&](const K* window, i64 first, i64 count, int change) {
            Runs<channels, K>{window, job.places + first, int(count)}.each([&](K key) {
                const u32 bin = key - lowest;
                // No other thread comes here, but an atomic does not wait for the old value.
                atomicAdd(words + bin / per_word * threads, u32(change) << bin % per_word * bits);
                before += int(bin) < at * per_word ? change : 0;
            });
        };
        tally(corner, 0, job.count, 1);
        for (int row = 0;;) {
            while (before > int(job.wanted)) before -= in_word(--at);
            for (int count; before + (count = in_word(at)) <= int(job.wanted); ++at) before += count;
            const u32 running = words[at * threads] * ones;
            int bin = at * per_word;
#pragma unroll
            for (int i = 0; i < per_word - 1; ++i) {
                bin += before + int(running >> i * bits & one_count) <= int(job.wanted);
            }
            store(row, K(bin + lowest));
            if (++row == rows) return;
            tally(corner, job.count, job.leaving, -1);
            tally(corner, job.count + job.leaving, job.entering, 1);
            corner += int(job.pitch);
        }
    }
};

// All the planes of the tile's windows are in shared memory at once, where their keys have the type `K`.
// If that is `TwoBytes`, the right half of the tile lies over the left.
template <class T, class K, class Way, bool has_constant, int channels, int capacity, int most_lines, class Job>
BC_INLINE void tiled_rank(const Job& job) {
    constexpr int halves = is_same<K, TwoBytes> ? 2 : 1, lowest = is_signed_integer<T> ? -128 : 0;
    __shared__ K keys[capacity];
    __shared__ int sources[most_lines];
    const Tile tile(job);
    const Axis& across = job.axes[Job::rank - 1];
    const int thread = threadIdx.x, threads = blockDim.x, pitch = int(job.pitch), half = int(job.columns) / halves;
    const int per_plane = int(job.rows + job.axes[Job::rank - 2].taps) - 1, lines = int(job.planes) * per_plane;
    for (int line = thread; line < lines; line += threads) {
        const int plane = Job::rank > 2 ? line / per_plane : 0;
        sources[line] = tile.source(job, plane, line - plane * per_plane);
    }
    __syncthreads();

    const Key<T> outside = key_of(constant_of<Promoted<T>>(job.cval));
    const int span = min(half, tile.columns) + (int(across.taps) - 1) * channels;
    for (int place = thread; place < span; place += threads) {
        const int wanted = tile.column - int(across.lead) * channels + place;
        const int left = inside_row(wanted, int(across.length), channels, int(job.mode));
        const int right = halves > 1 ? inside_row(wanted + half, int(across.length), channels, int(job.mode)) : 0;
        const T* in = static_cast<const T*>(job.in);
        const Column<T> lefts(in + max(left, 0), job.width), rights(in + max(right, 0), job.width);
        const auto key_at = [&](const Column<T>& column, int index, int source) {
            const Key<T> key = key_of(promoted(column[has_constant ? max(source, 0) : source]));
            return has_constant && (source | index) < 0 ? outside : key;
        };
#pragma unroll 10
        for (int line = 0; line < lines; ++line) {
            const Key<T> key = key_at(lefts, left, sources[line]);
            K& kept = keys[line * pitch + place];
            if constexpr (halves > 1) kept.bits = key - lowest | (key_at(rights, right, sources[line]) - lowest) << 16;
            else kept = K(key);
        }
    }
    __syncthreads();

    if (thread >= min(half, tile.columns)) return;
    const Column<T> out(static_cast<T*>(job.out) + tile.offset + thread, job.width);
    Way::column(job, keys + thread, tile.rows, [&](int row, K key) {
        if constexpr (halves > 1) {
            out[row] = T(int(key.bits & 0xffff) + lowest);
            if (thread + half < tile.columns) (&out[row])[half] = T(int(key.bits >> 16) + lowest);
        } else {
            out[row] = element_of<T>(key);
        }
    });
}

template <class T, class I, class Job> struct NeighbouringKeys {
    Neighbours<T, I, Job> neighbours;

    template <class Visit> BC_INLINE void each(Visit visit) const {
        const Job& job = neighbours.job;
        const Key<T> outside = key_of(constant_of<Promoted<T>>(job.cval));
        neighbours.each([&](int tap, const T* element) {
            if (static_cast<const u8*>(job.entries)[tap]) visit(element ? key_of(promoted(*element)) : outside);
        });
    }
};

template <class T, class I, class Job> BC_INLINE void any_rank(const Job& job) {
    const NeighbouringKeys<T, I, Job> window{job};
    const I place = window.neighbours.place;
    if (place < job.size) static_cast<T*>(job.out)[place] = element_of<T>(bisect<Key<T>>(int(job.wanted), window));
}

}  // namespace filtering
