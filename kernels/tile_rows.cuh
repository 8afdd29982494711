// Storing the rows of a tile from shared memory, wherever they begin.
#pragma once
#include "staging.cuh"

namespace bc {

template <class T> BC_INLINE T* as_elements(Chunk* shared) { return reinterpret_cast<T*>(shared); }

// Stores one row of a tile with 16 threads, of which this is number `lane`. Its elements `from` up to `to` are the
// tile's own, but neighbouring tiles overlap, so an end that is not the row's moves up to the next whole sector.
template <class T>
BC_INLINE void write_tile_row(const T* shared, T* row, int from, int to, bool starts_row, bool ends_row, int lane) {
    constexpr int width = 16 / sizeof(T);
    const auto up = [&](int column, int bytes) {
        return column + int(-reinterpret_cast<u64>(row + column) & (bytes - 1)) / int(sizeof(T));
    };
    from = starts_row ? from : up(from, 32);
    to = ends_row ? to : up(to, 32);
    const int first = min(up(from, 16), to), column = first + lane * width, tail = to - (to - first) % width;
    if (column < tail) store_pack(row + column, load_unaligned<T, width, width, 16>(shared + column));
    if (starts_row | ends_row) {
        if (from + lane < first) row[from + lane] = shared[from + lane];
        if (tail + lane < to) row[tail + lane] = shared[tail + lane];
    }
}

}  // namespace bc
