import numpy as np
import pytest

import baracuda as bc
from tests.compare import compare

pytestmark = pytest.mark.usefixtures("device")


def test_the_names_are_numpys():
    assert set(bc.emath.__all__) == set(np.emath.__all__)


@pytest.mark.parametrize("name", ["sqrt", "log", "log2", "log10", "arccos", "arcsin", "arctanh"])
def test_results_turn_complex_only_outside_the_real_domain(name):
    def results(xp, inside, outside):
        arguments = inside, outside, outside.astype("f4"), outside[2:].astype("i2"), inside[:0], -3, [0.5, np.nan]
        return [getattr(xp.emath, name)(each) for each in arguments]

    compare(results, np.array([0.25, 0.75]), np.array([0.25, -0.5, 3, -4]), ulps=8)


def test_two_arguments():
    def results(xp, x):
        logarithms = xp.emath.logn(2, x), xp.emath.logn(-2.5, abs(x)), xp.emath.logn(3, [9, 5])
        return logarithms, xp.emath.power(x, 0.5), xp.emath.power([2, 4], -2), xp.emath.power(abs(x), [2, 3])

    compare(results, np.array([4, -3]), ulps=8)


def test_data_from_the_host_take_no_wait():
    with bc.profile() as profile:
        assert bc.emath.sqrt([1, -1]).dtype == np.complex128
    assert profile.transfers == 1


def test_scimath_is_the_same_module():
    assert bc.lib.scimath is bc.emath
