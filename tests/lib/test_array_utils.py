import numpy as np
import pytest

import baracuda as bc
from tests.compare import cases, compare, sample
from tests.driver.support import run_python


@pytest.mark.parametrize(
    "function",
    cases(
        lambda utils: [utils.normalize_axis_index(axis, 3) for axis in (0, -1, np.int8(2))],
        lambda utils: [utils.normalize_axis_tuple(axis, 3) for axis in (-1, (), [0, -1], range(2))],
        lambda utils: utils.normalize_axis_tuple((1, -2), 3, allow_duplicate=True),
        lambda utils: utils.normalize_axis_tuple((1, -2), 3, "axes"),
        lambda utils: utils.normalize_axis_index(-4, 3),
        lambda utils: utils.normalize_axis_index(1.0, 3),
    ),
)
def test_axes(function):
    compare(lambda xp: function(xp.lib.array_utils), raises=None)


def test_an_error_names_the_argument():
    with pytest.raises(bc.errors.AxisError, match=r"^source: axis 3 is out of bounds"):
        bc.lib.array_utils.normalize_axis_tuple(3, 3, "source")


def test_byte_bounds(device):
    def spans(xp, a):
        a = a + 1
        bounds = [xp.lib.array_utils.byte_bounds(each) for each in (a, a.T, a[::-1, 1::2], a[2], a[1, 1, ...])]
        return [(low - bounds[0][0], high - low) for low, high in bounds]

    compare(spans, sample((4, 6), np.float32))
    low, high = bc.lib.array_utils.byte_bounds(bc.ones(0))
    assert low == high


def test_the_package_needs_no_import_of_its_own():
    program = (
        "import baracuda as bc\n"
        "assert bc.lib.stride_tricks.as_strided and bc.lib.array_utils.byte_bounds\n"
        "assert bc.lib.NumpyVersion('2.10.0') > '2.9.1'\n"
    )
    run_python(program)
