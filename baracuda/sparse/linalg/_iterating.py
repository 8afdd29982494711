"""Running a recurrence with its scalars on the device, and waiting for it only now and then.

A step updates its arrays in place, and leaves the answer alone once the recurrence has stopped. So the answer does not
depend on when the host looks, and every step records the same entries.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import full
from baracuda._array.exchange import in_host_memory
from baracuda._compiler.layout import intern
from baracuda._engine.devices import get_engine
from baracuda._engine.engine import Engine
from baracuda._engine.repetition import repeat
from baracuda._routines.arguments import never_scalar
from baracuda._routines.conversion import cast
from baracuda._routines.statistics import squared_magnitude
from baracuda.dtypes import DType
from baracuda.errors import ArgumentError, ArgumentTypeError, ShapeError
from baracuda.sparse.linalg._arguments import as_count, as_tolerance, as_vector, check_square, engine_of, working_dtype
from baracuda.sparse.linalg._matrices import as_operator, prepared
from baracuda.sparse.linalg._operator import LinearOperator

_MOST_STEPS_UNSEEN = 128


def looks_every_step(engine: Engine) -> bool:
    """On the CPU there is nothing to wait for."""
    return in_host_memory(engine)


def steps_before_looking(engine: Engine, done: int) -> int:
    """A look costs about two steps, and half of the last run is wasted. The square root balances the two."""
    return 1 if looks_every_step(engine) else min(max(1, math.isqrt(4 * done)), _MOST_STEPS_UNSEEN)


def iterate(engine: Engine, step: Callable[[], None], stopped: Callable[[], Any], limit: int, repeatable: bool) -> None:
    """Take ``limit`` steps, or fewer if ``stopped()``. A ``repeatable`` step need not be called for each."""
    done = 0
    while done < limit and not stopped():
        count = min(steps_before_looking(engine, done), limit - done)
        if repeatable and count > 1:
            repeat(engine, step, count)
        else:
            for _ in range(count):
                step()
                engine.flush()  # a step at a time, so that one plan serves them all
        done += count


def squared_norm(x: DeviceArray) -> DeviceArray:
    return squared_magnitude(x).sum()


def read_norm(x: DeviceArray) -> float:
    return math.sqrt(float(squared_norm(x)))


def safe_scale(b: DeviceArray, norm: float) -> float:
    """Return 1, or a power of two that keeps the squares of ``b`` and of small residuals in range."""
    limits = np.finfo(b.dtype)
    if float(limits.tiny) ** 0.25 < norm < float(limits.max) ** 0.25:
        return 1.0
    exponent = math.frexp(float(abs(b).max(initial=0)))[1]
    return 2.0 ** -max(limits.minexp, min(exponent, -limits.minexp))


def variable(value: DeviceArray) -> DeviceArray:
    """Return a copy that can be updated in place, even if it has no axes."""
    return never_scalar(cast(value, value.dtype, "C"))


def product(operator: LinearOperator, x: DeviceArray, adjoint: bool = False) -> DeviceArray:
    """Return a product in the dtype of ``x``. A user's function may return a buffer that it fills again."""
    y = operator.rmatvec(x) if adjoint else operator.matvec(x)
    if operator._repeatable and y.dtype == x.dtype:
        return y
    return cast(y, x.dtype, "C", "same_kind")


def dtype_of(operator: LinearOperator) -> DType:
    if getattr(operator, "dtype", None) is None:
        operator.dtype = None
        operator._init_dtype()
    return np.dtype(operator.dtype)


class System:
    """The checked arguments of a solver of square systems, with its first ``x`` and residual ``r``."""

    def __init__(self, A: Any, b: Any, x0: Any, M: Any, rtol: Any, atol: Any, maxiter: Any, callback: Any) -> None:
        self.engine = engine = engine_of(A, b, x0, M) or get_engine()
        operator = as_operator(A, engine)
        self.size = n = check_square(operator.shape)
        b = as_vector(b, "b", n, engine)
        self.dtype = dtype = working_dtype(dtype_of(operator), b.dtype)
        self.maxiter = as_count(maxiter, "maxiter", 10 * n, least=0)
        rtol, atol = as_tolerance(rtol, "rtol"), as_tolerance(atol, "atol")
        if callback is not None and not callable(callback):
            raise ArgumentTypeError(f"callback must be a function, not {type(callback).__name__}")
        if M is None and hasattr(A, "psolve"):
            M = LinearOperator(operator.shape, A.psolve, dtype=dtype)
        self._A, self._M = prepared(operator, dtype), None
        if M is not None:
            M = as_operator(M, engine)
            if tuple(M.shape) != (n, n):
                raise ShapeError(f"the matrix has shape {(n, n)}, but the preconditioner has shape {M.shape}")
            self._M = prepared(M, working_dtype(dtype_of(M), dtype) if dtype_of(M).kind == "c" else dtype)
        self.preconditioned = M is not None
        self.repeatable = self._A._repeatable and (self._M is None or self._M._repeatable)

        self.b = cast(b, dtype, copy=False)
        if x0 is None:
            self.x = full(intern(engine, dtype, (n,)), 0)
        elif not isinstance(x0, str):
            self.x = cast(as_vector(x0, "x0", n, engine), dtype, "C")
        elif x0 == "Mb":
            self.x = variable(self.precondition(self.b))
        else:
            raise ArgumentError(f"x0 must be an array or 'Mb', not {x0!r}")
        self.b_norm = read_norm(self.b)
        self._scale = safe_scale(self.b, self.b_norm)
        if self._scale != 1:
            self.b, self.x = self.b * self._scale, self.x * self._scale
            self.b_norm = read_norm(self.b)
        self.tolerance = max(atol * self._scale, rtol * self.b_norm)
        if not self.b_norm:
            self.x = variable(self.b)
        self.r = variable(self.b if x0 is None else self.residual())

    def answer(self) -> DeviceArray:
        return self.x if self._scale == 1 else self.x / self._scale

    def multiply(self, x: DeviceArray) -> DeviceArray:
        return product(self._A, x)

    def precondition(self, r: DeviceArray) -> DeviceArray:
        return r if self._M is None else product(self._M, r)

    def residual(self) -> DeviceArray:
        return self.b - self.multiply(self.x)

    def squared_tolerance(self) -> np.floating:
        """Return what a squared norm must be under. A residual of exactly zero always is."""
        limits = np.finfo(self.dtype)
        squared = min(self.tolerance * self.tolerance, float(limits.max))
        return limits.dtype.type(max(squared, float(limits.smallest_subnormal)))
