"""A quick, seeded run of ``written_functions.py``."""

import numpy as np
import pytest

import baracuda as bc
from tests.backends.webgpu import flushes_subnormals
from tests.lang import written_functions


@pytest.fixture(scope="module")
def passed():
    return written_functions.written_and_checked(seed=0, count=100)


def test_ufuncs_match_python(passed):
    assert sum(map(len, map(written_functions.by_python, passed))) > 1000


def test_compiled_code_matches_python(passed, kernel_device):
    varied = sorted(passed, key=lambda each: len(each.text))[::-3]
    written_functions.check_in_a_kernel(varied[: 8 if kernel_device.startswith("wgpu") else 20], kernel_device)


def test_constants_can_be_divided_by_zero_on_a_path_that_is_not_taken():
    @bc.ufunc
    def mean(n, x):
        total, count = (x, n) if n else (0.0, 0)
        return total / count if x > 0 else 1 // 0 + 0.0**-1 + 2.0 % 0

    with np.errstate(all="raise"):
        np.testing.assert_array_equal(mean(bc.asarray([2, 2]), bc.asarray([3.0, -1.0])).get(), [1.5, np.nan])


def test_a_python_float_is_rounded_to_float32_by_the_host(kernel_device):
    @bc.kernel
    def scale(a, x, wide):
        x[0], wide[0] = a * np.float32(1), a

    x, wide = bc.zeros(1, np.float32), bc.zeros(1)
    subnormal = [] if kernel_device == "wgpu" and flushes_subnormals() else [-1e-42]
    for a in 0.1, 1e39, np.nan, *subnormal:
        scale[1, 1](a, x, wide)
        with np.errstate(all="ignore"):
            np.testing.assert_array_equal([x.item(), wide.item()], [np.float32(a), a])
    assert "cast<f32>(p." not in scale.source
