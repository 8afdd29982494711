"""``softmax``, ``log_softmax`` and ``logsumexp`` against SciPy."""

import numpy as np
import pytest

import baracuda as bc
from tests.compare import assert_same, cases, compare, noise, sample

scipy = pytest.importorskip("scipy.special")
pytest.importorskip("scipy", minversion="1.16")
NAMES = ["softmax", "log_softmax", "logsumexp"]
inf, nan = np.inf, np.nan


def check(name, *inputs, ulps=16, raises=False, **options):
    def function(xp, x, *weights):
        keywords = options | {"b": weights[0]} if weights else options
        return getattr(scipy if xp is np else bc.special, name)(x, **keywords)

    compare(function, *inputs, ulps=ulps, raises=raises)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex128])
def test_axes(device, name, dtype):
    for axis in (None, -1, (0, 2), ()):
        check(name, noise((2, 3, 4), dtype) + 800, axis=axis)


@pytest.mark.parametrize("name", NAMES)
def test_other_operands(device, name):
    for x in (sample((3, 4), np.int32), noise((3, 4), np.float16), noise((3, 4)).T, [1.0, 2.0], 3.0, np.array(3.0)):
        check(name, x)


@pytest.mark.parametrize("name", NAMES)
def test_infinities(device, name):
    check(name, np.array([[inf, 1], [-inf, 1], [-inf, -inf], [inf, inf], [inf, -inf], [nan, 1], [nan, inf]]), axis=1)


@pytest.mark.parametrize("return_sign", [False, True])
def test_weights(device, return_sign):
    rows = [
        ([1, 2], [3, -4]),
        ([1, 1], [1, -1]),
        ([1000, 999], [-1, 2]),
        ([0, -1], [1, -5]),
        ([0, -50], [1, 1]),
        ([inf, 1], [0, 2]),
        ([nan, 1], [0, 2]),
        ([inf, 1], [-1, 2]),
        ([inf, inf], [2, -1]),
        ([-inf, -inf], [1, -2]),
        ([1, 2], [0, 0]),
        ([1, 2], [inf, 1]),
        ([1, 2], [nan, 1]),
    ]
    a, b = np.array(rows, float).transpose(1, 0, 2)
    check("logsumexp", a, b, axis=1, return_sign=return_sign)
    check("logsumexp", noise(3, np.float32), b=2, return_sign=return_sign, keepdims=True)
    check("logsumexp", noise(3, np.float32), noise((2, 1)), axis=1, return_sign=return_sign)
    check("logsumexp", noise((2, 3), np.complex64) * 3, noise(3, np.float32), axis=0, return_sign=return_sign)
    check("logsumexp", np.ones((2, 0)), axis=1, return_sign=return_sign)
    check("logsumexp", np.ones((0, 2)), axis=1, return_sign=return_sign)


def test_terms_that_cancel_leave_the_rest(device):
    assert float(bc.special.logsumexp([1000, 1000, 999], b=[1, -1, 1])) == 999


@pytest.mark.parametrize(
    "function",
    cases(
        lambda: check("softmax", np.ones(0), raises=True),
        lambda: check("softmax", np.ones(3), axis=1, raises=True),
        lambda: check("logsumexp", np.ones(3), axis=1, raises=True),
        lambda: check("logsumexp", np.ones(3), np.ones(2), raises=True),
    ),
)
def test_bad_arguments(device, function):
    function()


@pytest.mark.parametrize("planned_device", ["planned"], indirect=True)
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_rows_take_one_launch(planned_device, name, dtype):
    host = noise((64, 300), dtype)
    x = bc.asarray(host)
    for _ in range(3):  # the last is replayed from a trace
        with bc.profile() as profile:
            result = getattr(bc.special, name)(x, axis=-1).get()
        assert profile.launches == 1
        assert_same(result, getattr(scipy, name)(host.astype(float), axis=-1).astype(dtype), ulps=4)
