// Joins many small arrays in one launch. Each is a C-ordered matrix of words, and all have the same number of rows.
#pragma once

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

}  // namespace joining
