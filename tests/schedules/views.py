"""Random maps over random views, for the schedules that are chosen by shape and alignment.

``python -m tests.schedules.views DEVICE FIRST COUNT`` checks more of them than the tests do.
"""

import itertools
import math
import sys

import numpy as np
import pytest

from baracuda._array import primitives
from baracuda._engine import devices
from baracuda._routines import assembly, padding
from tests.conftest import open_device
from tests.schedules.support import check, set_fusing

DTYPES = ("bool", "int8", "uint8", "int16", "float16", "int32", "float32", "float64", "complex128")
_LENGTHS = (2, 3, 3, 4, 5, 8, 12, 33, 40, 64, 67, 128, 131, 200, 259, 512, 1001, 2048, 2051, 4100)
_FEWEST, _MOST = 9_000, 150_000  # elements: more than a tile of any schedule


def distinct(shape, dtype, seed=0):
    """Return small whole numbers, so that sums of them are exact in any dtype and order."""
    return np.random.default_rng(seed).integers(0, 2 if dtype == "bool" else 60, shape).astype(dtype)


def _shape(rng, rank):
    while True:
        shape = rng.choice(_LENGTHS, rank) if rank > 1 else rng.integers(_FEWEST, 3 * _FEWEST, 1)
        if _FEWEST <= math.prod(shape) <= _MOST:
            return tuple(map(int, shape))


def _view(rng, shape, plainly=0.6):
    """Return the shape of an array, and a function that takes a view of this shape from it."""
    order = rng.permutation(len(shape)) if rng.random() > plainly else np.arange(len(shape))
    whole, key = [], []
    for n in np.take(shape, order):
        step = 1 if rng.random() < 0.75 else int(rng.choice((-1, -1, 2, 3, -2)))
        before, after = (0, 0) if rng.random() < plainly else rng.integers(0, 4, 2)
        span = (n - 1) * abs(step) + 1
        whole.append(int(before + span + after))
        key.append((slice(int(before), int(before + span)), slice(None, None, step)))
    crop, steps = zip(*key, strict=True)
    return tuple(whole), lambda a: a[crop][steps].transpose(tuple(map(int, np.argsort(order))))


def _elementwise(rng, shape, dtype):
    broadcast = tuple(n if rng.random() < 0.8 else 1 for n in shape)
    (first, left), (second, right), (third, target) = (_view(rng, each) for each in (shape, broadcast, shape))
    use = rng.integers(4)

    def run(xp, a, b, out):
        if use == 0:
            return xp.ascontiguousarray(left(a) + right(b))
        if use == 1:
            return left(a).copy(), left(a) == right(b)
        target(out)[...] = left(a) * right(b) if use == 2 else target(out) + right(b)
        return ()

    return run, [(first, dtype), (second, dtype if use == 3 or rng.random() < 0.7 else "bool"), (third, dtype)]


def _stencil(rng, shape, dtype):
    halos = [min(int(rng.choice((0, 1, 1, 2, 4))), (n - 1) // 2) for n in shape]
    points = list(itertools.product(*(range(-halo, halo + 1) for halo in halos)))
    points = [points[each] for each in rng.integers(len(points), size=rng.integers(2, 8))]
    use = rng.integers(4)

    def at(a, point):
        return a[tuple(slice(halo + i, n - halo + i) for i, halo, n in zip(point, halos, shape, strict=True))]

    def run(xp, a, b):
        parts = [xp.roll(a, each, tuple(range(a.ndim))) if use == 0 else at(a, each) for each in points]
        total = sum(parts[1:], parts[0])
        if use < 2:
            return total
        at(a if use == 2 else b, [0] * a.ndim)[...] = total + at(b, [0] * a.ndim)
        return ()

    return run, [(shape, dtype)] * 2


def _joined(rng, shape, dtype):
    axis, count, use = int(rng.integers(len(shape))), int(rng.integers(2, 5)), rng.integers(5)
    other = (*shape[:axis], int(rng.choice((1, 2, 7, shape[axis]))), *shape[axis + 1 :])

    def run(xp, a, b):
        if use == 0:
            return xp.stack([a, a + a, a * a, a][:count], -1 - axis // 2)
        if use == 1:
            return xp.repeat(a, count, axis), xp.tile(b, count)
        if use == 2:
            return xp.pad(a, count - 1, ("constant", "edge", "wrap")[count - 2])
        return xp.concatenate([a, b, a * a, b][:count], axis)

    return run, [(shape, dtype), (other, dtype)]


def _indexed(rng, shape, dtype):
    axis, use = int(rng.integers(len(shape))), rng.integers(4)
    index = rng.integers(-shape[axis], shape[axis], shape[axis]) if use < 3 else rng.permutation(shape[axis])
    before = (slice(None),) * axis

    def run(xp, a, b):
        i = xp.asarray(index, device=a.device)
        if use == 0:
            return a[(*before, i)], xp.take(a, i, axis) + b
        if use == 1 and dtype != "float16":
            xp.add.at(a, (*before, i), b)
        else:
            for _ in range(3):
                a[(*before, i)] = b = b + b
        return ()

    return run, [(shape, dtype)] * 2


def check_seed(device, seed):
    rng = np.random.default_rng(seed)
    make = (_elementwise, _stencil, _elementwise, _joined, _stencil, _elementwise, _indexed)[seed % 7]
    run, inputs = make(rng, _shape(rng, int(rng.choice((1, 2, 2, 2, 3, 3, 4)))), str(rng.choice(DTYPES)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(assembly, "_BEYOND_CACHE", 0)
        patch.setattr(padding, "_LARGE", 0)
        engine = devices.get_engine(device)
        if seed % 2:
            patch.setattr(engine.backend, "target", engine.backend.target._replace(split_from=1))
        patch.setattr(primitives, "_REMEMBERED_FROM", 0)
        check(device, run, *(distinct(shape, dtype, number) for number, (shape, dtype) in enumerate(inputs)))


if __name__ == "__main__":
    set_fusing(pytest.MonkeyPatch(), True)
    device, first, count = open_device(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
    for seed in range(first, first + count):
        try:
            check_seed(device, seed)
            print(seed, end=" ", flush=True)
        except AssertionError as error:
            print(f"\nseed {seed} FAILED: {str(error)[:400]}", flush=True)
