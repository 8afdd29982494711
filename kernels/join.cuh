// Joins arrays in one launch. Each is a C-ordered matrix of words, and all have the same number of rows.
#pragma once
#include "staging.cuh"

namespace joining {

// The table travels as the kernel's argument, so that it needs no copy to the device of its own.
template <int capacity>
struct Pieces {
    void* out;
    const void* sources[capacity];
    unsigned rows, columns, blocks_per_piece;
    unsigned edges[capacity + 1];  // the first column of each piece, and then the end of the last
};

// A block keeps to one piece: threads that read different entries of an argument would take turns.
template <class Word, int capacity>
__device__ __forceinline__ void join(const Pieces<capacity>& job) {
    const unsigned piece = blockIdx.x / job.blocks_per_piece;
    const unsigned width = job.edges[piece + 1] - job.edges[piece];
    const Word* source = static_cast<const Word*>(job.sources[piece]);
    Word* out = static_cast<Word*>(job.out) + job.edges[piece];
    const unsigned first = blockIdx.x % job.blocks_per_piece * blockDim.x + threadIdx.x;
    for (unsigned i = first; i < job.rows * width; i += job.blocks_per_piece * blockDim.x)
        out[i / width * job.columns + i % width] = source[i];
}

constexpr int most_interleaved = 32;
constexpr int tile_bytes = 12 << 10;

struct Rows {
    void* out;
    const void* sources[most_interleaved];
    long long rows;
    int rows_per_block, count;
    int edges[most_interleaved + 1];
};

// For short rows, whose pieces would each fill only part of a sector. A block joins some rows in shared memory.
template <class Word, int threads>
__device__ __forceinline__ void join_rows(const Rows& job) {
    __shared__ bc::Chunk fetched[tile_bytes / 16 + 2 * most_interleaved], joined[tile_bytes / 16 + 2];
    const long long first = (long long)blockIdx.x * job.rows_per_block;
    const int rows = int(min((long long)job.rows_per_block, job.rows - first)), columns = job.edges[job.count];
    const auto width_of = [&](int piece) { return job.edges[piece + 1] - job.edges[piece]; };
    const auto source = [&](int piece) { return static_cast<const Word*>(job.sources[piece]) + first * width_of(piece); };
    const auto room = [&](int piece) { return fetched + rows * job.edges[piece] * int(sizeof(Word)) / 16 + 2 * piece; };
    for (int piece = 0; piece < job.count; ++piece)
        bc::fetch_span<threads>(room(piece), source(piece), rows * width_of(piece));
    bc::await_spans();
    Word* out = static_cast<Word*>(job.out) + first * columns;
    for (int piece = 0; piece < job.count; ++piece) {
        const int width = width_of(piece), gap = columns - width;
        const unsigned inverse = 0x80000000u / width + 1;  // exact enough for the words of a tile
        const Word* from = bc::staged(room(piece), source(piece));
        Word* to = bc::staged(joined, out) + job.edges[piece];
#pragma unroll 4
        for (int i = threadIdx.x; i < rows * width; i += threads) to[i + __umulhi(2 * i, inverse) * gap] = from[i];
    }
    __syncthreads();
    bc::write_span<threads>(joined, out, rows * columns);
}

}  // namespace joining
