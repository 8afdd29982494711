// The element of some rank in each window. Elements are compared as integer keys, among which NaN is the greatest.
#pragma once
#include "ndimage/windows.cuh"

namespace filtering {

template <class V> BC_INLINE auto key_of(V x) {
    if constexpr (is_same<V, f32>) return x != x ? 0x7fffffff : i32(to_bits(x)) ^ (i32(to_bits(x)) >> 31 & 0x7fffffff);
    else if constexpr (is_same<V, f64>) return x != x ? i64(~0ull >> 1) : i64(to_bits(x)) ^ (i64(to_bits(x)) >> 63 & i64(~0ull >> 1));
    else return x;
}
template <class T> using Key = decltype(key_of(Promoted<T>{}));

template <class T> BC_INLINE T element_of(Key<T> key) {
    using V = Promoted<T>;
    if constexpr (is_float<T>) return cast<T>(from_bits<V>(key < 0 ? key ^ ~sign_mask<V> : key));
    else return T(key);
}

// Batcher's merge exchange, as in Knuth's algorithm 5.2.2M. The compiler drops what a wanted rank does not depend on.
template <int count, int top, int p, int q, int r, int d, class K> BC_INLINE void exchange(K* keys) {
#pragma unroll
    for (int i = 0; i < count - d; ++i) {
        if ((i & p) == r) {
            const K a = keys[i], b = keys[i + d];
            keys[i] = b < a ? b : a;
            keys[i + d] = b < a ? a : b;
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
        const K last = taken == 0 ? a[rank - taken] : taken == rank + 1 ? b[taken - 1] : max(a[rank - taken], b[taken - 1]);
        best = taken == least ? last : min(best, last);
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
    template <class Job, class K, class Store> static BC_INLINE void column(const Job& job, const K* corner, int rows, Store store) {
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
                words[bin / per_word * threads] += u32(change) << bin % per_word * bits;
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
            for (int i = 0; i < per_word - 1; ++i) bin += before + int(running >> i * bits & one_count) <= int(job.wanted);
            store(row, bin + lowest);
            if (++row == rows) return;
            tally(corner, job.count, job.leaving, -1);
            tally(corner, job.count + job.leaving, job.entering, 1);
            corner += int(job.pitch);
        }
    }
};

// All the planes of the tile's windows are in shared memory at once, where their keys have the type `K`.
template <class T, class K, class Way, int channels, int capacity, int most_lines, class Job> BC_INLINE void tiled_rank(const Job& job) {
    __shared__ K keys[capacity];
    __shared__ i64 sources[most_lines];
    const Tile tile(job);
    const Axis& across = job.axes[Job::rank - 1];
    const int thread = threadIdx.x, threads = blockDim.x, pitch = int(job.pitch);
    const int per_plane = int(job.rows + job.axes[Job::rank - 2].taps) - 1, lines = int(job.planes) * per_plane;
    for (int line = thread; line < lines; line += threads) {
        sources[line] = Job::rank > 2 ? tile.source(job, line / per_plane, line % per_plane) : tile.source(job, 0, line);
    }
    __syncthreads();

    const Key<T> outside = key_of(constant_of<Promoted<T>>(job.cval));
    for (int place = thread; place < tile.columns + (int(across.taps) - 1) * channels; place += threads) {
        const int column = inside_row(tile.column - int(across.lead) * channels + place, int(across.length), channels, int(job.mode));
        const T* in = static_cast<const T*>(job.in) + max(column, 0);
#pragma unroll 5
        for (int line = 0; line < lines; ++line) {
            const i64 source = sources[line];
            const Key<T> key = key_of(promoted(in[source < 0 ? 0 : source]));
            keys[line * pitch + place] = K(source < 0 || column < 0 ? outside : key);
        }
    }
    __syncthreads();

    if (thread >= tile.columns) return;
    T* out = static_cast<T*>(job.out) + tile.offset + thread;
    Way::column(job, keys + thread, tile.rows, [&](int row, Key<T> key) { out[i64(row) * int(job.width)] = element_of<T>(key); });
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
