"""LSQR, by Paige and Saunders, in whose notation the scalars are."""

import math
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
from baracuda._routines.statistics import squared_magnitude
from baracuda.dtypes import FLOAT64
from baracuda.solver._arguments import double_dtype
from baracuda.sparse.linalg import _iterating
from baracuda.sparse.linalg._arguments import as_count, as_real, as_tolerance, as_vector, engine_of, working_dtype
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
    "iter_lim has been reached",
)
_REPORTED = ("istop", "itn", "rnorm", "anorm", "acond", "arnorm", "xnorm", "xxnorm")


class _Recurrence:
    """Its scalars are NumPy's if the host looks at every step anyway. NumPy's functions take either kind."""

    def __init__(self, A: LinearOperator, r: DeviceArray, x: DeviceArray, damp: float, on_host: bool) -> None:
        self._A, self._damp, self._on_host = A, damp, on_host
        self.x = x
        self._u, beta = self._normalized(r)
        self._v, alpha = self._normalized(product(A, self._u, adjoint=True))
        self._w = variable(self._v)
        start = dict.fromkeys(("res2", "ddnorm", "z", "sn2", *_REPORTED), 0.0)
        start |= {"cs2": -1.0, "alpha": alpha, "rhobar": alpha, "phibar": beta, "rnorm": beta, "arnorm": alpha * beta}
        engine = x._layout.engine
        self._now = SimpleNamespace(
            **{name: np.float64(each) if on_host else variable(as_array(each, engine)) for name, each in start.items()}
        )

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
        values = [getattr(self._now, name) for name in _REPORTED]
        return SimpleNamespace(
            **dict(zip(_REPORTED, map(float, values) if self._on_host else stack(values).tolist(), strict=True))
        )

    def step(self, tests: SimpleNamespace, var: DeviceArray | None) -> None:
        now, damp = self._now, self._damp
        running = now.istop == 0
        u, beta = self._normalized(product(self._A, self._v) - self._times(now.alpha, self._u))
        v, alpha = self._normalized(product(self._A, u, adjoint=True) - self._times(beta, self._v))
        anorm = np.where(beta > 0, np.sqrt(now.anorm**2 + now.alpha**2 + beta**2 + damp * damp), now.anorm)

        # One rotation removes the damping, and one the subdiagonal.
        rhobar, phibar, res2 = now.rhobar, now.phibar, now.res2
        if damp:
            rhobar = np.hypot(now.rhobar, damp)
            phibar, res2 = now.rhobar / rhobar * phibar, res2 + (damp / rhobar * phibar) ** 2
        rho = np.hypot(rhobar, beta)
        cs, sn = rhobar / rho, beta / rho
        theta, phi, phibar = sn * alpha, cs * phibar, sn * phibar

        ddnorm = now.ddnorm + self._squared_norm(self._w) / rho**2
        self.x += self._times(np.where(running, phi / rho, 0), self._w)
        if var is not None:
            var += squared_magnitude(self._times(np.where(running, 1 / rho, 0), self._w))
        assign(self._w, v - self._times(np.where(running, theta / rho, 0), self._w))
        assign(self._u, u)
        assign(self._v, v)

        # A rotation on the right gives an estimate of the norm of x.
        gambar, rhs = -now.cs2 * rho, phi - now.sn2 * rho * now.z
        gamma = np.hypot(gambar, theta)
        z = rhs / gamma
        new = SimpleNamespace(
            itn=now.itn + 1,
            rnorm=np.sqrt(phibar**2 + res2),
            anorm=anorm,
            acond=anorm * np.sqrt(ddnorm),
            arnorm=alpha * abs(sn * phi),
            xnorm=np.sqrt(now.xxnorm + (rhs / gambar) ** 2),
            xxnorm=now.xxnorm + z**2,
        )
        new.istop = _reason_to_stop(new, tests)
        frozen = {name: np.where(running, value, getattr(now, name)) for name, value in vars(new).items()}
        self._update(**frozen, alpha=alpha, rhobar=-cs * alpha, phibar=phibar, res2=res2, ddnorm=ddnorm)
        self._update(cs2=gambar / gamma, sn2=theta / gamma, z=z)

    def _update(self, **values: Any) -> None:
        for name, value in values.items():
            if self._on_host:
                setattr(self._now, name, np.float64(value))
            elif value is not getattr(self._now, name):
                assign(getattr(self._now, name), value)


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


def lsqr(
    A: Any,
    b: Any,
    damp: float = 0.0,
    atol: float = 1e-6,
    btol: float = 1e-6,
    conlim: float = 1e8,
    iter_lim: int | None = None,
    show: bool = False,
    calc_var: bool = False,
    x0: Any = None,
) -> tuple[DeviceArray, int, int, float, float, float, float, float, float, DeviceArray]:
    """Minimize ``norm(A @ x - b)**2 + damp**2 * norm(x - x0)**2``, for ``A`` of any shape and rank.

    Returns SciPy's ``x, istop, itn, r1norm, r2norm, anorm, acond, arnorm, xnorm, var``. The two arrays are in double
    precision, and the rest are Python's numbers. ``show`` prints each step, and so waits for it.

    >>> x, istop, *_ = lsqr(np.array([[1.0], [1.0]]), [1.0, 3.0])
    >>> x.round(6).tolist(), istop
    ([2.0], 2)
    """
    engine = engine_of(A, b, x0) or get_engine()
    operator = as_operator(A, engine)
    m, n = operator.shape
    b = as_array(b, engine)
    b = as_vector(atleast_1d(b.squeeze()) if b.ndim != 1 else b, "b", m, engine)
    x0 = None if x0 is None else as_vector(x0, "x0", n, engine)
    damp, conlim = abs(as_real(damp, "damp")), as_real(conlim, "conlim")
    limit = as_count(iter_lim, "iter_lim", 2 * n, least=0)
    dtype = working_dtype(dtype_of(operator), b.dtype, *([] if x0 is None else [x0.dtype]))
    operator, b = prepared(operator, dtype), cast(b, dtype, copy=False)
    tests = SimpleNamespace(atol=as_tolerance(atol, "atol"), btol=as_tolerance(btol, "btol"))
    scale = safe_scale(b, bnorm := read_norm(b))
    if scale != 1:
        b, x0 = b * scale, None if x0 is None else cast(x0, double_dtype(dtype)) * scale
        bnorm = read_norm(b)
    tests.ctol, tests.bnorm = 1 / conlim if conlim > 0 else 0.0, bnorm

    x = full(intern(engine, double_dtype(dtype), (n,)), 0) if x0 is None else cast(x0, double_dtype(dtype), "C")
    var = full(intern(engine, FLOAT64, (n,)), 0)
    r = b if x0 is None else b - product(operator, cast(x0, dtype))
    # Recording the scalars' work again for each step would take longer than waiting for three norms.
    on_host = bool(show) or not operator._repeatable or _iterating.looks_every_step(engine)
    with np.errstate(all="ignore"):
        recurrence = _Recurrence(operator, r, x, damp, on_host)

        def step() -> None:
            if on_host and recurrence.stopped():
                return
            recurrence.step(tests, var if calc_var else None)
            if show:
                _print_row(recurrence.report(), scale)

        if show:
            print(f"LSQR on {m} x {n}, with {damp=:g}, {atol=:g}, {btol=:g}, {conlim=:g}, iter_lim={limit}")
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
        print(f"LSQR finished with {istop=}: {_REASONS[istop]}")
    undamped = end.rnorm * end.rnorm - damp * damp * end.xxnorm
    r1norm = math.copysign(math.sqrt(abs(undamped)), undamped) if damp else end.rnorm
    r1norm, r2norm, arnorm, xnorm = (each / scale for each in (r1norm, end.rnorm, end.arnorm, end.xnorm))
    return x if scale == 1 else x / scale, istop, itn, r1norm, r2norm, end.anorm, end.acond, arnorm, xnorm, var


def _print_row(now: SimpleNamespace, scale: float) -> None:
    figures = (now.rnorm / scale, now.arnorm / scale, now.xnorm / scale, now.anorm, now.acond)
    print(f"{now.itn:6.0f}", *[f"{each:11.4e}" for each in figures])
