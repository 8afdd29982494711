"""Comparing with NumPy the functions whose last bits it does not fix.

A tolerance on a program's results would not do, since a comparison or a cast can turn a last bit into anything. So the
unfused run logs the result of each such call. The model checks that against a wider evaluation of the same operands,
and goes on with the logged value. All else must then be equal.
"""

import functools

import numpy as np

# Each is a sum of products of its operands, and so is exact in any order while those are small whole numbers.
SUMS = {"sum", "cumsum", "matmul", "dot", "vecdot", "tensordot", "einsum", "trace", "convolve", "sparse.matmul"}
SUMS |= {f"blas.{name}" for name in ("gemm", "gemv", "syrk", "ger", "dot")}
_ELEMENTWISE = {"sin", "tanh", "exp", "log1p", "arctan", "hypot"}
_NORMWISE = {f"fft.{name}" for name in ("fft", "ifft", "rfft", "irfft", "fft2")} | {"blas.trsm"}
_NORMWISE |= {f"linalg.{name}" for name in ("solve", "inv", "cholesky", "eigvalsh", "svdvals", "norm")}
_ROUNDED = SUMS | _ELEMENTWISE | _NORMWISE | {"mean", "std"}
_MODULES = {"blas", "fft", "linalg", "sparse"}


class Mismatch(AssertionError):
    """A logged result is too far from NumPy's."""


class Intercepted:
    """A namespace whose rounded functions are called through ``call(name, function, *arguments, **options)``."""

    def __init__(self, module, call, prefix=""):
        self._module, self._call, self._prefix = module, call, prefix

    def __getattr__(self, name):
        found = getattr(self._module, name)
        if self._prefix + name in _ROUNDED:
            found = functools.partial(self._call, self._prefix + name, found)
        elif name in _MODULES:
            found = Intercepted(found, self._call, f"{name}.")
        setattr(self, name, found)
        return found


def is_array(value):
    return isinstance(value, np.ndarray | np.generic)


def _evaluate(convert, function, arguments, options):
    arguments = [convert(each) if is_array(each) else each for each in arguments]
    return function(*arguments, **{name: value for name, value in options.items() if name != "out"})


def _widened(array):
    return array.astype(np.result_type(array, np.float64))


def magnitude(function, arguments, options):
    """Return what one of ``SUMS`` gives if no terms cancel. Numbers among its arguments must not be negative."""
    return _evaluate(lambda array: np.abs(_widened(array)), function, arguments, options)


def reference(name, function, arguments, options):
    """Return a call's result in double precision, the size that its error goes by, and how many roundings it has."""
    # Along a slow axis NumPy adds in order, so its own sum of doubles is less accurate than ours must be.
    widen = (
        (lambda array: array.astype(np.result_type(array, np.longdouble)))
        if name in ("sum", "mean", "std")
        else _widened
    )
    true = _evaluate(widen, function, arguments, options)
    if name in _ELEMENTWISE:
        return true, np.abs(true), 5  # one is NumPy's own
    if name in _NORMWISE:
        return true, np.abs(true).max(initial=0), 200
    longest = [max(each.shape, default=1) for each in arguments if is_array(each)]
    terms = arguments[0].size if name in ("sum", "mean", "std") else max(longest)
    if name == "std":
        return true, np.abs(_widened(arguments[0])).max(initial=0), 4 + min(terms, 64)
    # Only plain sums are promised to be pairwise. The others may add in order, as NumPy's do.
    return true, magnitude(function, arguments, options), 4 + (min(terms, 64) if name in ("sum", "mean") else terms)


def check(name, actual, usual, true, size, roundings):
    """Raise unless ``actual`` is near enough to ``true``. ``usual`` is what NumPy gives in the same precision."""
    if (actual.shape, actual.dtype) != (usual.shape, usual.dtype):
        raise Mismatch(f"{name} gave {actual.dtype}{actual.shape}, but NumPy gives {usual.dtype}{usual.shape}")
    limits = np.finfo(usual.dtype)
    if usual.itemsize == 2 and name not in _ELEMENTWISE:
        roundings = 4 + roundings / 2**13  # the rest are in float32
    least = float(limits.smallest_subnormal) ** (0.5 if name == "std" else 1)
    close = np.abs(_widened(actual) - true) <= roundings * (float(limits.eps) * size + least)
    overflows = ~np.isfinite(usual) | (size > float(limits.max))
    if not np.all(close | (overflows & (name not in _ELEMENTWISE or ~np.isfinite(actual)))):
        raise Mismatch(f"{name} gave\n{actual!r}\nbut NumPy gives\n{true!r}")
