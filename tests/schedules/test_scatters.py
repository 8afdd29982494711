"""Stores through an index, where one place may be written many times."""

import numpy as np

import baracuda as bc
from baracuda._array import primitives
from baracuda._engine import devices
from baracuda._ops.reductions import SUM
from tests.compare import assert_same, sample
from tests.schedules.support import check, fresh_device, on_cases, on_devices, on_dtypes, set_fusing


def places(low, high, count):
    return np.random.default_rng(count).integers(low, high, count)


@on_dtypes("float32")
def test_the_last_write_wins(compiled_device, dtype):
    def put(xp, target, index, values):
        target[index] = values
        return ()

    for size, count in ((40, 3001), (5000, 5000), (9001, 70)):
        check(compiled_device, put, sample(size, dtype), places(-size, size, count), sample(count, dtype, 1))


def _constant(target, index, values):
    target[index, 3] = 7


def _rows(target, index, values):
    target[index] = values


def _columns(target, index, values):
    target[:, index] = values.T[: len(target)]


def _pairs(target, index, values):
    target[index, index[::-1]] = values[:, 0] * 2


def _increment(target, index, values):
    target[index] += 1


def _from_itself(target, index, values):
    target[index] = target[index[::-1]] + 1


def _reversed_view(target, index, values):
    target[::-1, ::2][index] = values[:, ::2]


WRITES = {
    write.__name__[1:]: write
    for write in (_constant, _rows, _columns, _pairs, _increment, _from_itself, _reversed_view)
}


@on_cases(WRITES, "constant", "rows")
def test_writes(compiled_device, case):
    for count in (41, 1100):
        inputs = sample((37, 44), np.int32), places(-37, 37, count), places(0, 1 << 20, count * 44).reshape(count, 44)
        check(compiled_device, lambda xp, *arrays: WRITES[case](*arrays) or (), *inputs)


@on_devices("dtype", ["float32"], ["bool", "int8", "uint16", "int64", "float16", "float64", "complex64"])
def test_one_value_written_to_few_places(compiled_device, dtype):
    def mark(xp, target, other, index):
        target[index] = -0.0  # which equals what is there, but for its bits
        other[index[index % 3 > 0]] = 1
        return ()

    check(compiled_device, mark, np.zeros(50, dtype), sample(50, dtype), places(10, 40, 20_001))


def test_generic_kernels_that_index(compiled_device, monkeypatch):
    def shuffle(xp, target, index):
        chosen = index[index > -30]
        target[::-1][chosen] = xp.cumsum(target[chosen], axis=0, dtype=np.int32)
        return ()

    set_fusing(monkeypatch, False)
    fresh_device(monkeypatch, devices.get_engine(compiled_device).backend)
    for count in (41, 4500):
        check("fresh", shuffle, sample((37, 5), np.int32), places(-37, 37, count))


# Bins that fit in shared memory, and bins that do not.
BINS_AND_COUNTS = ((2, 50), (300, 70001), (4096, 9001), (4097, 9001), (6000, 9001), (12000, 9001), (12001, 9001))


@on_devices("dtype", ["int32"], ["uint8", "int16", "uint32", "int64"])
def test_histogram(compiled_device, dtype):
    for bins, count in BINS_AND_COUNTS:
        labels = places(0, min(bins, np.iinfo(dtype).max), count).astype(dtype)
        check(compiled_device, lambda xp, a, bins=bins: xp.bincount(a, minlength=bins), labels)


@on_devices("dtype", ["float64"], ["int8", "float32"])
def test_weighted_histogram(compiled_device, dtype):
    for bins, count in BINS_AND_COUNTS:
        inputs = places(0, bins, count).astype(np.int32), sample(count, dtype)
        check(compiled_device, lambda xp, a, weights, bins=bins: xp.bincount(a, weights, bins), *inputs)


@on_devices("dtype", ["float32"], ["float64", "int32", "uint32", "int64", "uint64"])
def test_adding_leaves_other_places_alone(compiled_device, dtype):
    host = np.full(100, -0.0).astype(dtype)
    index = places(0, 20, 3000)
    target = bc.asarray(host)
    spread = bc.broadcast_to(target[::2], (len(index), 50))
    spread._flags = 0
    primitives.scatter(spread, [bc.asarray(index)], 3, SUM)
    np.add.at(host[::2], index, 3)
    assert_same(target.get(), host)
