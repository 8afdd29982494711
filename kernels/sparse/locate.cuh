// Finding places among the entries of a CSR matrix whose rows are sorted.
#pragma once
#include "sparse/rows.cuh"

namespace sparse {

template <class I> struct Places {
    I* entries;
    const I* indices;
    const I* indptr;
    const I* rows;
    const I* columns;
    i64 count;
};

// A place that is not stored gets -1.
template <class I> BC_INLINE void locate(Places<I> job) {
    const i64 place = thread_number();
    if (place >= job.count) return;
    const I row = job.rows[place], column = job.columns[place], start = job.indptr[row];
    const I end = start + first_above(job.indices + start, I(job.indptr[row + 1] - start), column);
    job.entries[place] = end > start && job.indices[end - 1] == column ? end - 1 : -1;
}

}  // namespace sparse
