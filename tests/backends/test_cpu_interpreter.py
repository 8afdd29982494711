"""Where the CPU's uncompiled path must step round a fault of some release of NumPy."""

import itertools

import numpy as np

import baracuda as bc
from tests.compare import assert_same


def test_reductions_of_views_that_run_backwards_along_several_axes():
    host = np.random.default_rng(0).integers(0, 256, (3, 9, 5, 4), np.uint8)
    for steps in itertools.product((1, -1), repeat=4):
        view = tuple(slice(None, None, step) for step in steps)
        for name, axis in itertools.product(("minimum", "add", "subtract"), (0, 1, 3)):
            found = getattr(bc, name).reduce(bc.asarray(host, device="cpu")[view], axis).get()
            assert_same(found, getattr(np, name).reduce(host[view].copy(), axis))
