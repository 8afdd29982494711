import weakref

import numpy as np

import baracuda as bc
from baracuda._array.repeating import repeatable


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
