"""Evaluating one expression with NumPy and with Baracuda, and comparing what each gives or raises."""

import contextlib
import functools
import inspect
import io
import signal
import warnings

import numpy as np

import baracuda as bc
from tests.stress.isolation import Skipped, use_device

_MOST_READ = 1 << 24
# These print, touch files, change settings, leave elements undefined, or put them in any valid order.
_UNCOMPARED = (
    *("array2string", "array_repr", "array_str", "empty", "empty_like", "frombuffer", "fromfile", "genfromtxt"),
    *("info", "load", "loadtxt", "memmap", "nditer", "ndenumerate", "ndindex"),
    *("nested_iters", "partition", "argpartition", "save", "savetxt", "savez", "savez_compressed"),
    *("set_printoptions", "setbufsize", "seterr", "seterrcall", "show_config", "show_runtime", "printoptions"),
    *("unique_values", "broadcast", "may_share_memory", "vectorize", "frompyfunc"),
)


class TooSlow(BaseException):
    """It is no ``Exception``, so that nothing takes it for a refusal."""


@contextlib.contextmanager
def within(seconds):
    """Stop Python code after this much time on the processor."""

    def stop(*_):
        raise TooSlow

    previous = signal.signal(signal.SIGPROF, stop)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, previous)


def listed(prefix, text):
    """Return the expressions of a text, which semicolons and the ends of lines divide."""
    return [prefix + each.strip() for line in text.strip().splitlines() for each in line.split(";")]


def prepare(device):
    warnings.simplefilter("ignore")
    use_device(device)


@functools.cache
def shared_functions():
    """Return the names, such as "xp.linalg.inv", of the functions that both libraries have."""
    return [
        f"xp{prefix}.{name}"
        for prefix, ours, theirs in (("", bc, np), (".linalg", bc.linalg, np.linalg), (".fft", bc.fft, np.fft))
        for name in ours.__all__
        if callable(function := getattr(theirs, name, None))
        and function is not getattr(ours, name)
        and not inspect.isclass(function)
        and name not in _UNCOMPARED
    ]


def attempt(expression, xp, names):
    """Return the value, or else the exception."""
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            return eval(expression, {"xp": xp, "bc": bc, "np": np, **names})
    except Exception as error:
        return error


def read(value):
    """Return a list of what a result holds, with arrays on the host. A huge one is stored, but only its shape kept."""
    if isinstance(value, tuple | list):
        return [leaf for each in value[:100] for leaf in read(each)]
    if isinstance(value, bc.DeviceArray | np.ndarray | np.generic):
        bc.synchronize()
        return [value.shape if value.size > _MOST_READ else bc.asnumpy(value)]
    return [np.asarray(value)] if isinstance(value, int | float | complex) and abs(value) < 2**63 else []


def assert_same(found, expected):
    found, expected = read(found), read(expected)
    assert len(found) == len(expected), f"{len(found)} results for NumPy's {len(expected)}"
    for ours, theirs in zip(found, expected, strict=True):
        if isinstance(theirs, tuple) or isinstance(ours, tuple):
            assert isinstance(ours, tuple) and ours == theirs, "the shape is not NumPy's"
            continue
        assert ours.shape == theirs.shape, f"shape {ours.shape} for NumPy's {theirs.shape}"
        if ours.size:
            ours, theirs = ours.ravel(), theirs.ravel()
            same = np.allclose(ours, theirs, 1e-3, 1e-6, True) if ours.dtype.kind in "fc" else (ours == theirs).all()
            assert same, f"{ours[:5]} for NumPy's {theirs[:5]}"


def numpys(expression, names, seconds):
    try:
        with within(seconds):
            return attempt(expression, np, names)
    except TooSlow:
        raise Skipped("NumPy does not finish") from None
