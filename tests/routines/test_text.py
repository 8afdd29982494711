"""Arrays as text, questions about dtypes, assertions, and the Array API's inspection."""

import numpy as np
import pytest

import baracuda as bc
from tests.compare import cases, compare, noise


@pytest.mark.parametrize("shape", [(), (3, 4), (50, 60)])
@pytest.mark.parametrize(
    "show",
    cases(
        lambda xp, a: xp.array2string(a, 40, 2, separator=", ", prefix="a = "),
        lambda xp, a: xp.array2string(a, threshold=5, edgeitems=1, sign="+", floatmode="fixed"),
        lambda xp, a: xp.array2string(a, threshold=10**6, formatter={"float_kind": "{:.1e}".format}),
        lambda xp, a: xp.array_repr(a, 50, 3),
        lambda xp, a: xp.array_str(a, precision=1, suppress_small=True),
    ),
)
def test_arrays_as_text(device, show, shape):
    compare(show, noise(shape, "f4"))


def test_the_current_formatter_applies(device):
    with np.printoptions(formatter={"all": lambda value: "?"}):
        compare(lambda xp, a: xp.array2string(a, threshold=2), noise(9))


def test_numbers_as_text(device):
    compare(lambda xp, a: (xp.format_float_positional(a[0]), xp.format_float_scientific(a[1], 2)), noise(2, "f4"))
    compare(lambda xp, a: (xp.base_repr(a[0], 7), xp.binary_repr(a[1], 8), xp.binary_repr(5)), np.array([99, -3]))
    compare(lambda xp: xp.base_repr(1, 99), raises=True)


def test_questions_about_dtypes(device):
    def ask(xp, a):
        kinds = [xp.isdtype(a.dtype, each) for each in ("numeric", "integral", xp.float32, ("bool", xp.int8))]
        return kinds, xp.common_type(a, a.astype("c8")), xp.min_scalar_type(a), xp.min_scalar_type(a[0])

    compare(ask, np.ones(2, np.float32))
    compare(lambda xp: xp.isdtype("f4", "numeric"), raises=True)
    kinds = "real floating", "numeric", bc.bfloat16, "integral", bc.float32
    assert [bc.isdtype(bc.bfloat16, each) for each in kinds] == [True, True, True, False, False]
    assert not bc.isdtype(bc.float32, bc.bfloat16)


def test_assertions_take_device_arrays(device):
    x = bc.arange(3.0)
    bc.testing.assert_allclose(x + 1e-9, desired=[0, 1, 2], atol=1e-8)
    bc.testing.assert_equal({"sum": x.sum(), "parts": (x, [x])}, {"sum": 3, "parts": (np.arange(3), [x])})
    bc.testing.assert_array_less(x, x + 1)
    with pytest.raises(AssertionError, match="Mismatched elements: 2 / 3"):
        bc.testing.assert_array_equal(x, -x)
    with pytest.raises(AssertionError, match="dtype"):
        bc.testing.assert_array_equal(x, x.astype("f4"), strict=True)
    assert all(hasattr(bc.testing, name) for name in ("TestCase", "temppath"))
    assert not hasattr(bc.testing, "no_such_name")


def test_the_array_api_can_be_inspected(device):
    info, theirs = bc.__array_namespace_info__(), np.__array_namespace_info__()
    assert info.default_device() == info.devices()[0] == device
    assert all(bc.ones(1, device=each).device == each for each in info.devices())
    assert info.default_dtypes(device=device) == theirs.default_dtypes()
    assert info.dtypes(kind=("bool", "real floating")) == theirs.dtypes(kind=("bool", "real floating"))
    assert bc.ones((1,) * info.capabilities()["max dimensions"]).sum() == 1
    assert bc.ones(1).__array_namespace__(api_version=bc.__array_api_version__) is bc
    for refused in (
        lambda: info.dtypes(device="abacus"),
        lambda: info.dtypes(kind="whole"),
        lambda: bc.ones(1).__array_namespace__(api_version="2020.01"),
    ):
        with pytest.raises(bc.errors.Error) as caught:
            refused()
        assert isinstance(caught.value, ValueError)
