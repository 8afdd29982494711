// The sum of second differences along several axes, in one pass over a C-contiguous array. That is seen as planes of
// rows, and a thread takes one column of eight rows.
#pragma once
#include "ndimage/passes.cuh"

namespace filtering {

// An axis lies within a row, or among the planes, or is that of the rows.
enum Place { in_row, in_planes, of_rows };

struct Term {
    i64 stride, mode;
    Divisor step, length;  // the first is in columns or planes
};

template <int count> struct Laplace {
    Passes passes;
    Term terms[count];
};

// As in SciPy, each difference is cast to the output's type, and they are summed in that.
template <class T, int place, bool first>
BC_INLINE void add_term(typename T::Out (&sums)[tile_rows], const typename T::V (&own)[tile_rows + 2],
                        const Passes& job, const Term& term, const typename T::In* in, const int* rows,
                        int position) {
    using V = typename T::V;
    using Out = typename T::Out;
    int steps[2] = {};  // to the neighbours, along the axis
    bool outside[2] = {};
    if constexpr (place != of_rows) {
        term.step.split(position);
        const int index = term.length.split(position);
#pragma unroll
        for (int side = 0; side < 2; ++side) {
            const int source = inside(index + 2 * side - 1, int(term.length.value), int(term.mode));
            steps[side] = source - index, outside[side] = T::has_constant && source < 0;
        }
    }
    const Column<typename T::In> before(in + steps[0] * term.stride, job.width);
    const Column<typename T::In> after(in + steps[1] * term.stride, job.width);
#pragma unroll
    for (int row = 0; row < tile_rows; ++row) {
        V both = own[row] + own[row + 2];
        if constexpr (place != of_rows) {
            both = load_in_row<T>(before, outside[0] ? -1 : rows[row + 1], job) +
                   load_in_row<T>(after, outside[1] ? -1 : rows[row + 1], job);
        }
        const Out difference = cast<Out>(own[row + 1] * -2 + both);
        if constexpr (first) sums[row] = difference;
        else if constexpr (is_float<Out>) sums[row] = cast<Out>(widen(sums[row]) + widen(difference));
        else sums[row] = Out(u64(sums[row]) + u64(difference));
    }
}

template <class T, int first, int... others> BC_INLINE void laplace(const Laplace<1 + sizeof...(others)>& whole) {
    const Passes& job = whole.passes;
    const Corner corner(job);
    const int* rows = list_rows<Folded<Total, 3>, 3>(job.down, corner.row);
    if (int(threadIdx.x) >= corner.columns) return;
    const int column = corner.column + threadIdx.x;
    const auto* in = static_cast<const typename T::In*>(job.in) + corner.plane + column;
    const Column<typename T::In> middle(in, job.width);
    typename T::V own[tile_rows + 2];
#pragma unroll
    for (int k = 0; k < tile_rows + 2; ++k) own[k] = load_in_row<T>(middle, rows[k], job);

    typename T::Out sums[tile_rows];
    int next = 0;
    const int positions[] = {column, corner.index, 0};
    add_term<T, first, true>(sums, own, job, whole.terms[0], in, rows, positions[first]);
    (add_term<T, others, false>(sums, own, job, whole.terms[++next], in, rows, positions[others]), ...);
    auto* out = static_cast<typename T::Out*>(job.out) + corner.plane + corner.row * job.width + column;
    store_column<tile_rows>(out, job.width, corner.rows, [&](int row) { return sums[row]; });
}

}  // namespace filtering
