"""What LSQR and LSMR share: Golub and Kahan's bidiagonalization, the reasons to stop, and the loop."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import assign, full
from baracuda._compiler.layout import intern
from baracuda._engine.devices import get_engine
from baracuda._routines.conversion import as_array, cast
from baracuda._routines.joining import stack
from baracuda._routines.manipulation import atleast_1d
from baracuda.solver._arguments import double_dtype
from baracuda.sparse.linalg import _iterating
from baracuda.sparse.linalg._arguments import as_real, as_tolerance, as_vector, engine_of, working_dtype
from baracuda.sparse.linalg._iterating import dtype_of, iterate, product, read_norm, safe_scale, squared_norm, variable
from baracuda.sparse.linalg._matrices import as_operator, prepared
from baracuda.sparse.linalg._operator import LinearOperator

_EPS = float(np.finfo(np.float64).eps)
_NOT_FINITE, _OUT_OF_STEPS = 8, 7
_REASONS = (
    "x = 0, or x0, is the exact solution",
    "A @ x - b is small enough, given atol and btol",
    "the least-squares solution is good enough, given atol",
    "the estimate of the condition number has passed conlim",
    "A @ x - b is as small as this precision allows",
    "the least-squares solution is as good as this precision allows",
    "the condition number is too large for this precision",
    "the limit on steps has been reached",
)
_REPORTED = ("istop", "itn", "rnorm", "anorm", "acond", "arnorm", "xnorm")


class Recurrence:
    """Its scalars are NumPy's if the host looks at every step anyway. NumPy's functions take either kind."""

    name: str
    reported: tuple[str, ...] = _REPORTED

    def __init__(self, A: LinearOperator, r: DeviceArray, x: DeviceArray, damp: float, on_host: bool) -> None:
        self._A, self._damp, self._on_host = A, damp, on_host
        self.x = x
        self._u, beta = self._normalized(r)
        self._v, alpha = self._normalized(product(A, self._u, adjoint=True))
        start = dict.fromkeys(self.reported, 0.0) | {"alpha": alpha, "rnorm": beta, "arnorm": alpha * beta}
        start |= self._start(alpha, beta)
        engine = x._layout.engine
        self._now = SimpleNamespace(
            **{name: np.float64(each) if on_host else variable(as_array(each, engine)) for name, each in start.items()}
        )

    def _start(self, alpha: Any, beta: Any) -> dict[str, Any]:
        """Make the method's own vectors, and return the first values of its own scalars."""
        raise NotImplementedError

    def step(self, tests: SimpleNamespace) -> None:
        raise NotImplementedError

    def _squared_norm(self, vector: DeviceArray) -> Any:
        squared = squared_norm(cast(vector, double_dtype(vector.dtype), copy=False))
        return np.float64(float(squared)) if self._on_host else squared

    def _times(self, scalar: Any, vector: DeviceArray) -> DeviceArray:
        return vector * (float(scalar) if self._on_host else cast(scalar, vector.real.dtype, copy=False))

    def _normalized(self, vector: DeviceArray) -> tuple[DeviceArray, Any]:
        norm = np.sqrt(self._squared_norm(vector))
        return self._times(np.where(norm > 0, 1 / norm, 1), vector), norm

    def stopped(self) -> bool:
        return bool(self._now.istop)

    def report(self) -> SimpleNamespace:
        values = [getattr(self._now, name) for name in self.reported]
        return SimpleNamespace(
            **dict(zip(self.reported, map(float, values) if self._on_host else stack(values).tolist(), strict=True))
        )

    def _next_vectors(self) -> tuple[DeviceArray, Any, DeviceArray, Any]:
        """Return u and its beta, and v and its alpha."""
        u, beta = self._normalized(product(self._A, self._v) - self._times(self._now.alpha, self._u))
        return u, beta, *self._normalized(product(self._A, u, adjoint=True) - self._times(beta, self._v))

    def _conclude(self, new: SimpleNamespace, tests: SimpleNamespace, **scalars: Any) -> None:
        """End a step. What is reported stays as it was once the recurrence has stopped."""
        now = self._now
        running, new.itn, new.istop = now.istop == 0, now.itn + 1, _reason_to_stop(new, tests)
        scalars |= {name: np.where(running, value, getattr(now, name)) for name, value in vars(new).items()}
        for name, value in scalars.items():
            if self._on_host:
                setattr(now, name, np.float64(value))
            elif value is not getattr(now, name):
                assign(getattr(now, name), value)


def _reason_to_stop(now: SimpleNamespace, tests: SimpleNamespace) -> Any:
    growth = now.anorm * now.xnorm / tests.bnorm
    residual = now.rnorm / tests.bnorm
    gradient = now.arnorm / (now.anorm * now.rnorm + _EPS)
    inverse_condition = 1 / (now.acond + _EPS)
    reasons = (
        (_NOT_FINITE, np.isnan(now.rnorm)),
        (6, 1 + inverse_condition <= 1),
        (5, 1 + gradient <= 1),
        (4, 1 + residual / (1 + growth) <= 1),
        (3, inverse_condition <= tests.ctol),
        (2, gradient <= tests.atol),
        (1, residual <= tests.btol + tests.atol * growth),
    )
    code: Any = 0
    for number, holds in reasons:
        code = np.where(holds, number, code)
    return code


def minimize(
    method: Callable[..., Recurrence],
    A: Any,
    b: Any,
    x0: Any,
    damp: Any,
    atol: Any,
    btol: Any,
    conlim: Any,
    limit_for: Callable[[int, int], int],
    show: bool,
) -> SimpleNamespace:
    """Return ``x``, and what the recurrence last reported, which is for ``b`` times ``scale``."""
    engine = engine_of(A, b, x0) or get_engine()
    operator = as_operator(A, engine)
    m, n = operator.shape
    b = as_array(b, engine)
    b = as_vector(atleast_1d(b.squeeze()) if b.ndim != 1 else b, "b", m, engine)
    x0 = None if x0 is None else as_vector(x0, "x0", n, engine)
    damp, conlim = abs(as_real(damp, "damp")), as_real(conlim, "conlim")
    limit = limit_for(m, n)
    dtype = working_dtype(dtype_of(operator), b.dtype, *([] if x0 is None else [x0.dtype]))
    operator, b = prepared(operator, dtype), cast(b, dtype, copy=False)
    tests = SimpleNamespace(atol=as_tolerance(atol, "atol"), btol=as_tolerance(btol, "btol"))
    scale = safe_scale(b, bnorm := read_norm(b))
    if scale != 1:
        b, x0 = b * scale, None if x0 is None else cast(x0, double_dtype(dtype)) * scale
        bnorm = read_norm(b)
    tests.ctol, tests.bnorm = 1 / conlim if conlim > 0 else 0.0, bnorm

    x = full(intern(engine, double_dtype(dtype), (n,)), 0) if x0 is None else cast(x0, double_dtype(dtype), "C")
    r = b if x0 is None else b - product(operator, cast(x0, dtype))
    # Recording the scalars' work again for each step would take longer than waiting for three norms.
    on_host = bool(show) or not operator._repeatable or _iterating.looks_every_step(engine)
    with np.errstate(all="ignore"):
        recurrence = method(operator, r, x, damp, on_host)

        def step() -> None:
            if on_host and recurrence.stopped():
                return
            recurrence.step(tests)
            if show:
                _print_row(recurrence.report(), scale)

        if show:
            settings = f"{damp=:g}, {atol=:g}, {btol=:g}, {conlim=:g}"
            print(f"{recurrence.name} on {m} x {n}, with {settings}, in up to {limit} steps")
            print(f"{'itn':>6}", *[f"{name:>11}" for name in ("r2norm", "arnorm", "xnorm", "anorm", "acond")])
        start = recurrence.report()
        tests.bnorm = tests.bnorm or start.rnorm  # every residual would pass for small beside a b of zeros
        if start.arnorm != 0:
            iterate(engine, step, recurrence.stopped, limit, not on_host)
    end = recurrence.report()
    istop, itn = int(end.istop), int(end.itn)
    if istop == _NOT_FINITE or (itn and not istop):
        istop, itn = _OUT_OF_STEPS, limit
    if show:
        print(f"{recurrence.name} finished with {istop=}: {_REASONS[istop]}")
    end.istop, end.itn, end.damp, end.scale = istop, itn, damp, scale
    end.x, end.recurrence = x if scale == 1 else x / scale, recurrence
    return end


def _print_row(now: SimpleNamespace, scale: float) -> None:
    figures = (now.rnorm / scale, now.arnorm / scale, now.xnorm / scale, now.anorm, now.acond)
    print(f"{now.itn:6.0f}", *[f"{each:11.4e}" for each in figures])
