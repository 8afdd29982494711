"""Count a histogram whose bins are spread over the shared memory of a cluster's blocks."""

import numpy as np

import baracuda as bc
from baracuda import lang

BINS_PER_BLOCK = 4096


@bc.kernel
def histogram(values, counts):
    bins = lang.shared_array(BINS_PER_BLOCK, np.int32)
    mine = range(lang.thread_index(), len(bins), lang.block_size())
    for k in mine:
        bins[k] = 0
    lang.cluster_barrier()

    for i in range(lang.global_index(), values.size, lang.global_size()):
        rank, k = divmod(values[i], len(bins))
        lang.atomic_add(lang.cluster_shared(bins, rank), k, 1)
    lang.cluster_barrier()

    for k in mine:
        lang.atomic_add(counts, lang.cluster_rank() * len(bins) + k, bins[k])


def main(cluster=4):
    values = np.random.default_rng(0).integers(0, cluster * BINS_PER_BLOCK, 200_000, np.int32)
    counts = bc.zeros(cluster * BINS_PER_BLOCK, np.int32)
    histogram.configure(8 * cluster, 256, cluster=cluster)(bc.asarray(values), counts)
    np.testing.assert_array_equal(counts.get(), np.bincount(values, minlength=counts.size))
    print(f"The {counts.size} bins match NumPy's.")


if __name__ == "__main__":
    if bc.cuda.is_available() and bc.cuda.Device().compute_capability >= (9, 0):
        main()
    else:
        print("Skipped: clusters need a GPU of compute capability 9.0 or later.")
