"""Transpose a matrix with TMA, which moves whole boxes and takes care of the edges."""

import numpy as np

import baracuda as bc
from baracuda import lang


@bc.kernel
def transpose(source, destination):
    height, width = source.box
    loaded = lang.shared_array(source.box, source.dtype, alignment=128)
    turned = lang.shared_array(destination.box, source.dtype, alignment=128)
    arrived = lang.mbarrier()
    top, left = lang.block_index(1) * height, lang.block_index(0) * width

    if lang.thread_index() == 0:
        arrived.arrive(expect_bytes=source.box_bytes)
        lang.tma_load(loaded, source, (top, left), arrived)
    arrived.wait()

    for k in range(lang.thread_index(), loaded.size, lang.block_size()):
        i, j = divmod(k, width)
        turned[j, i] = loaded[i, j]
    lang.fence_async()
    lang.barrier()

    if lang.thread_index() == 0:
        lang.tma_store(destination, (left, top), turned)
        lang.wait_stores()


def main(rows=100, columns=200):
    x = bc.arange(rows * columns, dtype=np.float32).reshape(rows, columns)
    y = bc.empty((columns, rows), np.float32)
    source, destination = bc.cuda.TensorMap.tiled(x, (16, 32)), bc.cuda.TensorMap.tiled(y, (32, 16))
    x += 1  # the launch follows this, as it would if x itself were the argument
    transpose[(-(-columns // 32), -(-rows // 16)), 128](source, destination)
    np.testing.assert_array_equal(y.get(), np.arange(rows * columns).reshape(rows, columns).T + 1)
    print("The transpose matches NumPy's.")


if __name__ == "__main__":
    if bc.cuda.is_available() and bc.cuda.Device().compute_capability >= (9, 0):
        main()
    else:
        print("Skipped: TMA needs a GPU of compute capability 9.0 or later.")
