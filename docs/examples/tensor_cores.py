"""Multiply bfloat16 matrices on the tensor cores: with warps' tiles from sm_80 on, and with warpgroups on sm_90."""

import numpy as np

import baracuda as bc
from baracuda import lang

SIDE = 64  # elements in a row of shared memory, which are the 128 bytes of a swizzle
PANEL_BYTES = 2 * SIDE * SIDE
GROUP = 8  # rows of blocks that run together, so that they find each other's operands in the L2 cache


def corner(shape, height, width):
    """Return the row and column at which this block's part of the product begins."""
    down, across = (shape[0] + height - 1) // height, (shape[1] + width - 1) // width
    first = lang.block_index() // across // lang.constant(GROUP) * GROUP
    column, row = divmod(lang.block_index() % (GROUP * across), max(min(GROUP, down - first), 1))
    return (first + row) * height, column * width


def fetch(panels, matrix, top, left, down, threads):
    """Start copying squares of a matrix, which lie one below or beside the other, to swizzled panels."""
    row, column = lang.thread_index() // 8, lang.thread_index() % 8 * 8
    place = lang.swizzle(panels[0], row, column)
    pieces = matrix.reshape(len(matrix), matrix.shape[1] // 8, 8)
    for n in lang.unroll(range(len(panels))):
        i, j = (top + n * SIDE, left) if down else (top, left + n * SIDE)
        for step in lang.unroll(range(0, SIDE, threads // 8)):
            to = panels[n, row + step].reshape(8, 8)[place // 8]
            lang.copy_async(to, pieces[i + row + step, (j + column) // 8])


def by_warps(a, b, c, down: lang.Constant[int], across: lang.Constant[int], stages: lang.Constant[int]):
    """Each of down x across warps makes a square of c. Later stages' copies run while this one is multiplied."""
    panels = lang.dynamic_shared_array(a.dtype, (stages, down + across, SIDE, SIDE))
    top, left = corner(c.shape, down * SIDE, across * SIDE)
    i, j = divmod(lang.thread_index() // 32, across)
    steps = a.shape[1] // SIDE

    def start(step):
        if step < steps:
            fetch(panels[step % stages, :down], a, top, step * SIDE, True, 32 * down * across)
            fetch(panels[step % stages, down:], b, step * SIDE, left, False, 32 * down * across)
        lang.commit_copies()

    for step in lang.unroll(range(stages - 1)):
        start(step)
    total = lang.tile((SIDE, SIDE), np.float32)
    for step in range(steps):
        lang.wait_copies(stages - 2)
        lang.barrier()  # this step's panels are here, and every warp has finished with the last step's
        for k in lang.unroll(range(0, SIDE, 16)):
            x = lang.load_tile(panels[step % stages, i], (SIDE, 16), (0, k), swizzled=True)
            y = lang.load_tile(panels[step % stages, down + j], (16, SIDE), (k, 0), order="F", swizzled=True)
            total = lang.mma(x, y, total)
            if k == 0:  # the tensor cores now have work for the time that this takes
                start(step + stages - 1)
    lang.store_tile(c, total, (top + i * SIDE, left + j * SIDE))


def by_warpgroups(a, b, c, down: lang.Constant[int], across: lang.Constant[int], stages: lang.Constant[int]):
    """Each of the first groups of 128 threads makes 64 rows of c. One more thread feeds them through tensor maps."""
    panels = lang.dynamic_shared_array(a.dtype, (stages, down + across, SIDE, SIDE))
    filled, emptied = lang.mbarrier(1, stages), lang.mbarrier(4 * down, stages)
    top, left = corner(c.shape, down * SIDE, across * SIDE)
    steps = (a.shape[1] + SIDE - 1) // SIDE
    warp = lang.shuffle(lang.warp_index(), 0) % 32  # from which the compiler learns that the lanes agree

    if warp < 4 * down:
        total = lang.tile((16, across * SIDE), np.float32)
        for step in range(steps):
            phase, stage = divmod(step, stages)
            filled[stage].wait(phase)
            total = lang.warpgroup_mma(panels[stage, warp // 4], panels[stage, down:], total)
            if lang.lane_index() == 0:
                emptied[stage].arrive()
        lang.store_tile(c, total, (top + 16 * warp, left), clip=True)
    elif lang.thread_index() == 128 * down:
        for step in range(steps):
            phase, stage = divmod(step, stages)
            if phase > 0:
                emptied[stage].wait(phase - 1)
            filled[stage].arrive(expect_bytes=(down + across) * PANEL_BYTES)
            for n in lang.unroll(range(down)):
                lang.tma_load(panels[stage, n], a, (top + n * SIDE, step * SIDE), filled[stage])
            for n in lang.unroll(range(across)):
                lang.tma_load(panels[stage, down + n], b, (step * SIDE, left + n * SIDE), filled[stage])


def multiplier(a, b, c, *, warpgroups, down=2, across=4, stages=4, boundscheck=True):
    """Return a function that sets c to a @ b. Without warpgroups, the sizes must be multiples of a block's.

    The defaults suit an H100, and ``boundscheck=False`` is quicker.
    """
    threads = 128 * (down + 1) if warpgroups else 32 * down * across
    kernel = bc.kernel(boundscheck=boundscheck, max_threads=threads)(by_warpgroups if warpgroups else by_warps)
    if warpgroups:
        a, b = (bc.cuda.TensorMap.tiled(each, (SIDE, SIDE), swizzle=128, l2_promotion=128) for each in (a, b))
    elif c.shape[0] % (down * SIDE) or c.shape[1] % (across * SIDE) or a.shape[1] % SIDE:
        raise ValueError(f"pad the shapes {a.shape} and {b.shape} to multiples of {down * SIDE, SIDE, across * SIDE}")
    blocks = -(-c.shape[0] // (down * SIDE)) * -(-c.shape[1] // (across * SIDE))
    launch = kernel.configure(blocks, threads, shared_memory=stages * (down + across) * PANEL_BYTES)
    return lambda: launch(a, b, c, down, across, stages)


def main(capability):
    random = np.random.default_rng(0)
    a, b = (random.standard_normal(shape).astype(bc.bfloat16) for shape in ((256, 384), (384, 512)))
    for warpgroups in [False, True] if capability == (9, 0) else [False]:
        c = bc.empty((256, 512), np.float32)
        sizes = {} if warpgroups else {"across": 2, "stages": 3}  # which any GPU has the shared memory for
        multiplier(bc.asarray(a), bc.asarray(b), c, warpgroups=warpgroups, **sizes)()
        np.testing.assert_allclose(c.get(), a.astype(np.float64) @ b.astype(np.float64), atol=1e-3)
        print(f"The product by {'warpgroups' if warpgroups else 'warps'} matches NumPy's.")


if __name__ == "__main__":
    if bc.cuda.is_available() and (found := bc.cuda.Device().compute_capability) >= (8, 0):
        main(found)
    else:
        print("Skipped: these tensor cores need a GPU of compute capability 8.0 or later.")
