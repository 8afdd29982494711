"""``numpy.testing`` for arrays on any device. Each assertion copies its arguments to the host, and NumPy compares."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import numpy as np
from numpy.testing import assert_, assert_no_warnings, assert_raises, assert_raises_regex, assert_string_equal

from baracuda._array.core import SCALAR, DeviceArray

__all__ = [
    "assert_",
    "assert_allclose",
    "assert_almost_equal",
    "assert_approx_equal",
    "assert_array_almost_equal",
    "assert_array_almost_equal_nulp",
    "assert_array_compare",
    "assert_array_equal",
    "assert_array_less",
    "assert_array_max_ulp",
    "assert_equal",
    "assert_no_warnings",
    "assert_raises",
    "assert_raises_regex",
    "assert_string_equal",
]

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def _downloaded(value: Any) -> Any:
    if isinstance(value, DeviceArray):
        return value.get()[()] if value._flags & SCALAR else value.get()
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(_downloaded, value))
    return {key: _downloaded(each) for key, each in value.items()} if isinstance(value, dict) else value


def _on_host(assertion: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    @functools.wraps(assertion)
    def run(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        __tracebackhide__ = True  # pytest then shows the caller's line
        return assertion(*_downloaded(args), **_downloaded(kwargs))

    run.__module__ = __name__  # where pickle looks for it by name
    run.__doc__ = f"As ``numpy.testing.{assertion.__name__}``, given copies on the host of any device arrays."
    return run


assert_allclose = _on_host(np.testing.assert_allclose)
assert_almost_equal = _on_host(np.testing.assert_almost_equal)
assert_approx_equal = _on_host(np.testing.assert_approx_equal)
assert_array_almost_equal = _on_host(np.testing.assert_array_almost_equal)
assert_array_almost_equal_nulp = _on_host(np.testing.assert_array_almost_equal_nulp)
assert_array_compare = _on_host(np.testing.assert_array_compare)
assert_array_equal = _on_host(np.testing.assert_array_equal)
assert_array_less = _on_host(np.testing.assert_array_less)
assert_array_max_ulp = _on_host(np.testing.assert_array_max_ulp)
assert_equal = _on_host(np.testing.assert_equal)


def __getattr__(name: str) -> Any:
    """The rest of ``numpy.testing`` takes no arrays, and changes between NumPy's releases."""
    if name not in np.testing.__all__:
        raise AttributeError(f"module 'baracuda.testing' has no attribute {name!r}")
    return getattr(np.testing, name)
