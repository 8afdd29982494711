import random

import numpy as np
import pytest

import baracuda as bc
from baracuda.errors import ArgumentError, ReadOnlyError
from tests.compare import cases, compare, sample


def windows(xp, *args, **kwargs):
    return xp.lib.stride_tricks.sliding_window_view(*args, **kwargs)


def strided(xp, *args, **kwargs):
    return xp.lib.stride_tricks.as_strided(*args, **kwargs)


@pytest.mark.parametrize(
    "function",
    cases(
        lambda xp, a: (windows(xp, a, (2, 3)), windows(xp, a.T, 2, -1), windows(xp, a[::-1], (2, 2), (0, 0))),
        lambda xp, a: (windows(xp, a, 0, 1), windows(xp, a, 6, 1), windows(xp, a[:0], 2, 1), windows(xp, [1, 2], 1)),
        lambda xp, a: (windows(xp, a.sum(), ()), windows(xp, a, 1, 0, writeable=True)),
        lambda xp, a: (windows(xp, a, 3, 1).sum(-1), windows(xp, a[0] * 2.0, 3) @ xp.ones((3, 2))),
        lambda xp, a: (strided(xp, a), strided(xp, a.T), strided(xp, a, (3, 2)), strided(xp, a, (), ())),
        lambda xp, a: (strided(xp, a, (4,), (56,)), strided(xp, a[2:], (2, 2), (-48, 8)), strided(xp, a, (0,), (800,))),
        lambda xp, a: (strided(xp, a[:1, :1], (24,), (8,)), strided(xp, a, (3, 5), (0, 16), writeable=False)),
    ),
)
def test_views(device, function):
    compare(function, sample((4, 6), np.int64))


@pytest.mark.parametrize(
    "function",
    cases(
        lambda xp, a: windows(xp, a, 2),
        lambda xp, a: windows(xp, a, 5, 0),
        lambda xp, a: windows(xp, a, (3, 3), (0, 0)),
        lambda xp, a: windows(xp, a, -1, 0),
        lambda xp, a: windows(xp, a, 2, 2),
        lambda xp, a: windows(xp, a, 2.0, 0),
        lambda xp, a: windows(xp, a, 2, 0).fill(0),
        lambda xp, a: strided(xp, a, (2,), (8, 8)),
        lambda xp, a: strided(xp, a, (-1,), (8,)),
        lambda xp, a: strided(xp, a, writeable=False).fill(0),
        lambda xp, a: strided(xp, xp.broadcast_to(a, a.shape)).fill(0),
    ),
)
def test_errors(device, function):
    compare(function, sample((4, 6)), raises=True)


@pytest.mark.parametrize(
    ("start", "shape", "strides", "reason"),
    [
        (0, (11,), (8,), "bytes 0 to 88"),
        (1, (10,), (8,), "bytes 8 to 88"),
        (1, (3,), (-8,), "bytes -8 to 16"),
        (0, (2,), (4,), "multiples"),
        (0, (1,), (1 << 70,), "64-bit"),
    ],
)
def test_a_view_must_lie_on_the_elements_of_its_array(device, start, shape, strides, reason):
    for check_bounds in None, False, True:
        with pytest.raises(ArgumentError, match=reason):
            strided(bc, bc.zeros(10)[start:], shape, strides, check_bounds=check_bounds)


def test_nothing_can_be_written_through_a_view_that_overlaps_itself(planned_device):
    x = bc.arange(8.0)
    for view in strided(bc, x, (6, 3), (8, 8)), strided(bc, x, (6, 3), (8, 0)), windows(bc, x, 3, writeable=True):
        for write in (
            lambda v: v.__iadd__(1),
            lambda v: v.__setitem__(..., bc.ones((6, 3))),
            lambda v: v.__setitem__([0, 1], 1),
            lambda v: bc.negative(v, out=v),
        ):
            with pytest.raises(ReadOnlyError):
                write(view)
        for each in view, view.T:
            with pytest.raises(ArgumentError, match="WRITEABLE"):
                each.flags.writeable = True
    assert x.flags.writeable
    assert x.tolist() == list(range(8))


def test_a_view_keeps_its_array_alive(planned_device):
    view = windows(bc, bc.arange(5) * 2, 4)
    bc.synchronize()
    assert view.tolist() == [[0, 2, 4, 6], [2, 4, 6, 8]]


def random_program(xp, x, seed):
    """Read through random views of ``x``, and write beneath them, and through those that allow it."""
    rng = random.Random(seed)
    if rng.random() < 0.5:
        x = x * 3
    seen = []
    for _ in range(4):
        shape = tuple(rng.randint(1, 5) for _ in range(rng.randint(1, 3)))
        steps = [rng.randint(-4, 9) for _ in shape]
        low, high = (sum(end(step * (n - 1), 0) for step, n in zip(steps, shape, strict=True)) for end in (min, max))
        start = rng.randrange(-low, x.size - high)
        geometry = shape, [8 * step for step in steps]
        view = strided(xp, x[start:], *geometry)
        before = view * 2
        place = rng.randrange(x.size - view.size + 1)
        beneath = x[place : place + view.size].reshape(shape)
        action = rng.randrange(4)
        if action == 0:
            beneath += view
        elif action == 1:
            x[1:] = x[:-1] + view.sum()
        elif action == 2:
            beneath[..., 0] = view.sum(-1)
        elif strided(bc, bc.empty(x.size, x.dtype)[start:], *geometry).flags.writeable:
            view += beneath
        seen += [before, view + 1]
    return x, seen


def test_writes_through_and_beneath_views(planned_device):
    for seed in range(25):
        compare(random_program, np.arange(128), seed, layout=False)


def test_writes_beneath_windows_in_compiled_kernels(compiled_device):
    def smooth(xp, x):
        view = windows(xp, x, 3)
        x[1:-1] = view.sum(-1)
        return view[::2] * 1

    compare(smooth, sample(3000, np.int32), layout=False)


def test_a_moving_sum_is_one_pass(planned_device):
    x = bc.asarray(sample(1000))
    with bc.profile() as profile:
        windows(bc, x, 5).sum(-1).get()
    assert profile.launches == 1
