import numpy as np
import pytest

import baracuda as bc
from baracuda._backends.cuda.backend import CudaBackend
from baracuda._driver import nvrtc
from tests.compare import cases, compare, sample
from tests.conftest import open_device
from tests.driver.support import needs_nvrtc
from tests.schedules.support import fresh_device
from tests.schedules.test_nvrtc import Recorder

JOINS = cases(
    lambda xp, a: (xp.block([[a, a * 0.5], [a[:1, :1], xp.ones((1, 7))]]), xp.block([a[0], 1, a.sum(), np.ones(2)])),
    lambda xp, a: (xp.block([[a.T], [a.T]]), xp.block([[[a]], [[a]]]), xp.block([a[None], a[None]]), xp.block([a[:0]])),
    lambda xp, a: (xp.block(a.T), xp.block(1), xp.block([[1, 2], [3, 4.5]]), xp.block([[np.eye(2)], [np.ones(2)]])),
    lambda xp, a: (xp.concatenate([a[a > 0], a[a < 0]]), xp.stack([a[a > 0]] * 9), xp.array([a[a > 0]] * 2)),
    lambda xp, a: (xp.unstack(a), xp.unstack(a, axis=-1), xp.unstack(a[0]), xp.unstack(a[:0])),
    lambda xp, a: (xp.vstack([[1, 2, 3, 4], np.ones(4, "f4"), a, a[0], [0] * 4]), xp.hstack([np.ones((2, 3)).T] * 2)),
    lambda xp, a: (xp.concatenate([a.astype("f4"), 1.5, 2], None), xp.hstack([a[0].astype("f4"), 1.5])),
    lambda xp, a: (xp.stack([a] * 9, 1), xp.concatenate([a.T] * 9), xp.asarray([a[::-1]] * 9)),
    lambda xp, a: xp.stack([a.ravel()[start : start + 3] for start in (*range(8, -1, -1), 0, 5)], 1),
    lambda xp, a: xp.concatenate([a[:, : n % 5] + n for n in range(50)] + [a.T.copy().T, a * 0.5], 1),
    lambda xp, a: (xp.array([a.sum() + n for n in range(40)]), xp.hstack([a.sum() + n for n in range(40)])),
)


@pytest.mark.parametrize("function", JOINS)
def test_joins(device, function):
    compare(function, sample((3, 4), np.int64))


@pytest.mark.parametrize("function", JOINS)
def test_planned(planned_device, function):
    compare(function, sample((3, 4), np.int64))


@pytest.mark.parametrize(
    "function",
    cases(
        lambda xp, a: xp.block([]),
        lambda xp, a: xp.block([[a], []]),
        lambda xp, a: xp.block([a, [a]]),
        lambda xp, a: xp.block((a, a)),
        lambda xp, a: xp.block([[a], (a,)]),
        lambda xp, a: xp.block([a, a.T]),
        lambda xp, a: xp.block([[a, a], [a]]),
        lambda xp, a: xp.unstack(a[0, 0, ...]),
        lambda xp, a: xp.unstack(a, axis=2),
        lambda xp, a: xp.stack([np.ones(2), np.ones(3)]),
        lambda xp, a: xp.concatenate([np.ones(2)], dtype=int),
    ),
)
def test_errors(device, function):
    compare(function, sample((3, 4)), raises=True)


def test_a_list_of_blocks_that_holds_itself_is_refused():
    blocks = []
    blocks.append(blocks)
    with pytest.raises(bc.errors.ShapeError, match="nested"):
        bc.block(blocks)


def test_row_stack_is_deprecated(device):
    with pytest.warns(DeprecationWarning, match="vstack"):
        assert bc.row_stack([bc.ones(1), [2]]).tolist() == [[1], [2]]


def test_parts_must_be_on_one_device():
    here, there = bc.ones(2, device="cpu"), bc.ones(2, device=open_device("planned"))
    assert bc.vstack([[1, 2], there]).device == bc.block([1, there]).device == "planned"
    assert bc.concatenate([[1.0], [2.0]], out=there) is there
    for join in bc.concatenate, bc.stack, bc.block:
        with pytest.raises(bc.errors.DeviceError):
            join([here, there])


@pytest.mark.parametrize("dtype", [np.float16, np.complex128])
def test_many_small_arrays_of_uneven_widths(compiled_device, dtype):
    widths = [*np.random.default_rng(0).integers(0, 9, 300), 2500]
    parts = [sample((3, width), dtype, seed) for seed, width in enumerate(widths)]
    compare(lambda xp, *parts: xp.concatenate(parts, 1), *parts, layout=False)


@pytest.mark.parametrize("architecture", ["sm_75", "sm_90"])
@needs_nvrtc
def test_nvrtc_compiles_the_kernel(monkeypatch, architecture):
    gpu = Recorder()
    fresh_device(monkeypatch, CudaBackend(gpu))
    bc.concatenate([bc.asarray(np.ones(n)) for n in range(1, 40)]).get()
    (source,) = [each for each in gpu.sources if "join.cuh" in each]
    assert all(nvrtc.compile_many([source], architecture))


@pytest.mark.parametrize(
    ("make", "launches", "uploads"),
    [
        (lambda rows: list(rows), 0, 1),
        (lambda rows: list(bc.asarray(rows)), 1, 0),
        (lambda rows: [bc.asarray(row[: 1 + n % 7]) for n, row in enumerate(rows)], 8, 0),
    ],
    ids=["on the host", "views", "ragged"],
)
def test_a_thousand_arrays_take_few_launches(device, make, launches, uploads):
    parts = make(sample((1000, 7)))
    with bc.profile() as profile:
        joined = bc.concatenate(parts).get()
    assert profile.launches <= launches
    assert profile.transfers == uploads + 1
    np.testing.assert_array_equal(joined[-len(parts[-1]) :], bc.asnumpy(parts[-1]))


def test_the_result_lies_in_memory_as_numpys_does_even_if_parts_are_broadcast():
    def joined(xp, a):
        rows, planes = xp.broadcast_to(a[0, 0], (3, 4)), xp.broadcast_to(a[:, :1], a.shape)
        groups = [rows, rows[:1]], [rows, a[0]], [rows.T, rows.T], [planes, planes], [planes.T, a.T], [a.T, a.T[:1]]
        return [xp.concatenate(group).strides for group in groups]

    compare(joined, np.zeros((2, 3, 4)))
