// Connected components by union-find. An element's parent is never after it, so the root of a component is its first
// element in C order, and numbering the roots in order gives SciPy's labels. The background's parent is -1.
// `I` is the type of an index. Each kernel has a thread for each element, in whole warps.
#pragma once
#include "float8.h"

namespace labelling {

using namespace bc;

// A row of the structure that comes before its centre's.
struct Row {
    i64 offset;
    i64 back, forward;  // a bit for each axis along which it lies that way
    i64 neighbours;     // a bit for each of its three elements
};

template <int rank> struct Forest {
    void* parents;
    const void* in;
    const Row* rows;
    i64 size, row_count;
    i64 joins;  // whether neighbours in a row are connected
    i64 lengths[rank];
};

struct Numbering {
    void* out;
    const void* roots;
    const u32* marks;   // a bit for each element that is a root
    const void* totals;  // of the marks, up to the end of each word
    i64 size;
};

template <class I> BC_INLINE I own_place() { return I(blockIdx.x) * I(blockDim.x) + I(threadIdx.x); }

// Each element begins as a child of the first of its run, within its warp.
template <class T, class I, int rank> BC_INLINE void plant(const Forest<rank>& job) {
    const I place = own_place<I>();
    const int lane = threadIdx.x % 32;
    const bool set = place < job.size && cast<bool>(static_cast<const T*>(job.in)[place]);
    const u32 before = __ballot_sync(~0u, set) << 1;
    const u32 starts = __ballot_sync(~0u, !job.joins || !(before >> lane & 1) || place % I(job.lengths[rank - 1]) == 0);
    if (place < job.size) static_cast<I*>(job.parents)[place] = set ? place - __clz(starts << (31 - lane)) : -1;
}

// A stale parent is still an ancestor, so neither these loads nor the stores that halve the path need any order.
template <class I> BC_INLINE I find_and_shorten(I* parents, I place) {
    for (I parent = parents[place]; parent != place;) {
        const I next = parents[parent];
        if (next != parent) parents[place] = next;
        place = parent, parent = next;
    }
    return place;
}

template <class I> BC_INLINE void unite(I* parents, I a, I b) {
    for (;;) {
        a = find_and_shorten(parents, a), b = find_and_shorten(parents, b);
        if (a == b) return;
        const I late = max(a, b), early = min(a, b);
        if constexpr (sizeof(I) == 4) a = atomicCAS(parents + late, late, early);
        else a = I(atomicCAS(reinterpret_cast<u64*>(parents + late), u64(late), u64(early)));
        if (a == late) return;
        b = early;
    }
}

template <class I, int rank> BC_INLINE void join(const Forest<rank>& job) {
    I* parents = static_cast<I*>(job.parents);
    const I place = own_place<I>(), width = I(job.lengths[rank - 1]);
    if (place >= job.size || parents[place] < 0) return;
    const I x = place % width;
    I rest = place / width;
    i64 firsts = 0, lasts = 0;
#pragma unroll
    for (int axis = rank - 2; axis >= 0; --axis) {
        const I length = I(job.lengths[axis]), index = axis ? rest % length : rest;
        firsts |= i64(index == 0) << axis, lasts |= i64(index == length - 1) << axis;
        rest /= length;
    }
    const bool follows = job.joins && x > 0 && parents[place - 1] >= 0;
    if (follows && threadIdx.x % 32 == 0) unite(parents, place, place - 1);

    for (int each = 0; each < int(job.row_count); ++each) {
        const Row row = job.rows[each];
        if ((row.back & firsts) | (row.forward & lasts)) continue;
        const I middle = place + I(row.offset);
        const int wanted = int(row.neighbours) << 1, needed = wanted | wanted >> 1;
        int set = 0;  // from two before the middle
#pragma unroll
        for (int k = 0; k < 4; ++k) {
            if (needed >> k & 1 && x + k >= 2 && x + k - 2 < width) set |= (parents[middle + k - 2] >= 0) << k;
        }
        // Two runs are united once: not if this element or the one before it has already met the other run.
        const int met = !job.joins ? 0 : (follows ? set : set & wanted) << 1;
        for (int left = set & wanted & ~met; left; left &= left - 1) unite(parents, place, middle + __ffs(left) - 3);
    }
}

template <class I, int rank> BC_INLINE void flatten(const Forest<rank>& job) {
    I* parents = static_cast<I*>(job.parents);
    const I place = own_place<I>(), parent = place < job.size ? parents[place] : -1;
    if (parent < 0) return;
    I root = parent;
    for (I next; (next = parents[root]) != root;) root = next;
    if (root != parent) parents[place] = root;
}

template <class I> BC_INLINE void mark(const Numbering& job) {
    const I place = own_place<I>();
    const u32 word = __ballot_sync(~0u, place < job.size && static_cast<const I*>(job.roots)[place] == place);
    if (place < job.size && place % 32 == 0) static_cast<u32*>(job.out)[place / 32] = word;
}

template <class I> BC_INLINE void number(const Numbering& job) {
    const I place = own_place<I>();
    if (place >= job.size) return;
    const I root = static_cast<const I*>(job.roots)[place];
    I label = 0;
    const I* totals = static_cast<const I*>(job.totals);
    if (root >= 0) label = totals[root / 32] - __popc(job.marks[root / 32] >> root % 32 >> 1);
    static_cast<I*>(job.out)[place] = label;
}

}  // namespace labelling
