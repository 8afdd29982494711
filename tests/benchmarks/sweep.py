"""Time single operations over dtypes, shapes and views, beside CuPy: ``python -m tests.benchmarks.sweep [word ...]``.

A time is a quarter of the wall time of four calls in a row, with each result in device memory before the next call.
So it measures the kernels, where ``run.py`` also measures the latency of one call. Results must agree with CuPy's.
"""

import functools
import importlib
import math
import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tests.benchmarks.rows import Row, despite_failures, median_seconds, show
from tests.benchmarks.run import Library, as_tuple, open_gpu, relative_error

IN_A_ROW = 4
LARGE = 256e6  # bytes of traffic from which a case must reach its share of the copy bandwidth
SHARE = 0.7


class Array(NamedTuple):
    """An input. Floats are in [0.5, 1.5), booleans are half true, and integers are below ``high``."""

    shape: tuple
    dtype: str = "float32"
    high: int = 100

    @property
    def nbytes(self):
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize


class Case(NamedTuple):
    name: str
    run: Callable  # takes the namespace and the inputs; returns the result, or the input that it updated
    inputs: tuple
    traffic: float | None = None  # the fewest bytes that a map or a reduction must move
    rtol: float = 1e-3


def all_cases():
    modules = (importlib.import_module(f"tests.benchmarks.sweep_{half}") for half in ("maps", "reductions"))
    return [case for module in modules for case in module.CASES]


@functools.cache
def _libraries():
    return {name: Library(name) for name in ("baracuda", "cupy")}


@functools.cache
def _noise():
    return importlib.import_module("cupy").random.default_rng(0)


def _make(array):
    dtype, count = np.dtype(array.dtype), math.prod(array.shape)
    if dtype.kind in "biu":
        values = _noise().integers(0, 2 if dtype.kind == "b" else array.high, count)
    elif dtype.kind == "c":
        values = (_noise().random(2 * count) + 0.5).view(np.complex128)
    else:
        values = _noise().random(count) + 0.5
    return values.astype(dtype).reshape(array.shape)


def _calls(case):
    """Return, for each library, a function that runs the case on that library's own copy of the inputs."""
    theirs = list(map(_make, case.inputs))
    bc = _libraries()["baracuda"].xp
    ours = [bc.from_dlpack(array).copy() for array in theirs]
    bc.synchronize()

    def launched():
        results = as_tuple(case.run(bc, *ours))
        if engine.finish_deferred is not None:
            engine.finish_deferred(engine)
        engine.issue()  # exporting would do too, but work on an exported array is never deferred again
        return results

    engine = ours[0]._layout.engine
    return {"baracuda": launched, "cupy": lambda: as_tuple(case.run(_libraries()["cupy"].xp, *theirs))}


def _check(case, calls):
    cupy = _libraries()["cupy"].xp
    for have, want in zip(calls["baracuda"](), calls["cupy"](), strict=True):
        if have.shape != want.shape:
            raise AssertionError(f"{case.name}: shape {have.shape}, where CuPy gives {want.shape}")
        step = (want.size >> 16) | 1
        have, want = (each.ravel()[::step].get() for each in (cupy.from_dlpack(have), want))
        if not np.array_equal(have, want) and not (error := relative_error(have, want)) <= case.rtol:
            raise AssertionError(f"{case.name}: {error:.1e} from CuPy's result")


def warm(part=0, parts=1, cases=None):
    for case in (cases or all_cases())[part::parts]:
        _check(case, _calls(case))
        _libraries()["cupy"].release()


def rows(cases=None):
    synchronize, bandwidth = open_gpu()

    def in_a_row(call):
        for _ in range(IN_A_ROW):
            call()
        synchronize()

    def rows_of(case):
        calls = _calls(case)
        _check(case, calls)
        ms = {
            name: 1e3 / IN_A_ROW * median_seconds(functools.partial(in_a_row, call), budget=0.004, least=2)
            for name, call in calls.items()
        }
        floor = 1e3 * case.traffic / bandwidth if case.traffic else None
        limit = min(ms["cupy"], floor / SHARE) if floor and case.traffic >= LARGE else ms["cupy"]
        yield Row(case.name, "ms", ms, limit, floor)

    return despite_failures(rows_of, cases or all_cases())


if __name__ == "__main__":
    show(rows([case for case in all_cases() if all(word in case.name for word in sys.argv[1:])]))
