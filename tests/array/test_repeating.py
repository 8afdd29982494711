import weakref

import numpy as np
import pytest

import baracuda as bc
from baracuda._array.repeating import repeatable
from baracuda._engine.engine import MAX_ENTRIES
from baracuda.errors import ShapeError


def counted():
    calls = []

    @repeatable()
    def scaled(x, factors, *, offset=0):
        calls.append(factors)
        return x * bc.asnumpy(bc.asarray(factors)).item(0) - offset

    return scaled, calls


def test_equal_plain_arguments_run_no_python(device):
    scaled, calls = counted()
    results = [scaled(bc.asarray([n, 1]), np.array([2, 5]), offset=1).tolist() for n in range(5)]
    assert results == [[2 * n - 1, 1] for n in range(5)] and len(calls) == 2


def test_arguments_that_only_compare_equal_are_told_apart(device):
    scaled, x = counted()[0], bc.asarray([1])
    for factor in (0, 0.0, -0.0, False, [0], [0.0], np.float32(-0.0)):
        for _ in range(3):
            assert repr(scaled(x, factor).tolist()) == repr((np.array([1]) * np.asarray(factor).item(0) - 0).tolist())


def test_settings_that_change_in_place_are_read_again(device):
    scaled, x = counted()[0], bc.asarray([1])
    for factors in ([0], np.array([0]), bc.asarray([0])):
        for value in (1, 1, 1, 2):
            factors[0] = value
            assert scaled(x, factors).item() == value


def test_no_array_is_kept_alive(device):
    scaled = counted()[0]
    for _ in range(3):
        x = bc.asarray([1])
        scaled(x, 2).get()
        alive = weakref.ref(x)
        del x
        assert alive() is None


@pytest.mark.parametrize(("steps", "pending"), [(3 * MAX_ENTRIES, 0), (60, MAX_ENTRIES - 40)])
@pytest.mark.parametrize("first_crowded", [1, 2])
def test_a_repeated_call_takes_no_more_memory(steps, pending, first_crowded):
    """The tape fills in the middle of the call, as it is traced or as it is replayed."""

    @repeatable()
    def chain(x):
        for _ in range(steps):
            x = x + 1
        return x

    x, peaks = bc.zeros(500, device="cpu"), []
    for call in range(4):
        bc.synchronize()
        with bc.profile() as profile:
            other = bc.zeros((), device="cpu")
            for _ in range(pending * (call >= first_crowded)):
                other = other + 1
            assert chain(x).tolist() == [steps] * 500
        peaks.append(profile.peak_bytes)
    assert max(peaks) <= 4 * x.nbytes


def test_an_operator_inside_another_is_replayed_with_it(device):
    scaled, calls = counted()
    twice = repeatable()(lambda x: scaled(scaled(x, 2), 2))
    assert [twice(bc.asarray([n])).item() for n in range(5)] == [4 * n for n in range(5)] and len(calls) == 2


def test_nested_lists_make_no_large_key(device):
    scaled, calls = counted()
    for _ in range(3):
        scaled(bc.asarray([1]), [[2] * 100] * 100)
    assert len(calls) == 3
    endless = []
    endless.append(endless)
    with pytest.raises(ShapeError):
        scaled(bc.asarray([1]), endless)
