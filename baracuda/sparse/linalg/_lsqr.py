"""LSQR, by Paige and Saunders, in whose notation the scalars are."""

import functools
import math
from types import SimpleNamespace
from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import assign, full
from baracuda._compiler.layout import intern
from baracuda._routines.statistics import squared_magnitude
from baracuda.dtypes import FLOAT64
from baracuda.sparse.linalg._arguments import as_count
from baracuda.sparse.linalg._iterating import variable
from baracuda.sparse.linalg._least_squares import Recurrence, minimize


class _Lsqr(Recurrence):
    name, reported = "LSQR", (*Recurrence.reported, "xxnorm")

    def __init__(self, *arguments: Any, calc_var: bool) -> None:
        super().__init__(*arguments)
        self._calc_var = calc_var

    def _start(self, alpha: Any, beta: Any) -> dict[str, Any]:
        self._w, self.var = variable(self._v), full(intern(self.x._layout.engine, FLOAT64, self.x.shape), 0)
        return dict.fromkeys(("res2", "ddnorm", "z", "sn2"), 0.0) | {"cs2": -1.0, "rhobar": alpha, "phibar": beta}

    def step(self, tests: SimpleNamespace) -> None:
        now, damp = self._now, self._damp
        running = now.istop == 0
        u, beta, v, alpha = self._next_vectors()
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
        if self._calc_var:
            self.var += squared_magnitude(self._times(np.where(running, 1 / rho, 0), self._w))
        assign(self._w, v - self._times(np.where(running, theta / rho, 0), self._w))
        assign(self._u, u)
        assign(self._v, v)

        # A rotation on the right gives an estimate of the norm of x.
        gambar, rhs = -now.cs2 * rho, phi - now.sn2 * rho * now.z
        gamma = np.hypot(gambar, theta)
        z = rhs / gamma
        new = SimpleNamespace(
            rnorm=np.sqrt(phibar**2 + res2),
            anorm=anorm,
            acond=anorm * np.sqrt(ddnorm),
            arnorm=alpha * abs(sn * phi),
            xnorm=np.sqrt(now.xxnorm + (rhs / gambar) ** 2),
            xxnorm=now.xxnorm + z**2,
        )
        scalars = {"alpha": alpha, "rhobar": -cs * alpha, "phibar": phibar, "res2": res2, "ddnorm": ddnorm}
        self._conclude(new, tests, **scalars, cs2=gambar / gamma, sn2=theta / gamma, z=z)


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

    def limit_for(m: int, n: int) -> int:
        return as_count(iter_lim, "iter_lim", 2 * n, least=0)

    end = minimize(functools.partial(_Lsqr, calc_var=calc_var), A, b, x0, damp, atol, btol, conlim, limit_for, show)
    undamped = end.rnorm * end.rnorm - end.damp * end.damp * end.xxnorm
    r1norm = math.copysign(math.sqrt(abs(undamped)), undamped) if end.damp else end.rnorm
    r1norm, r2norm, arnorm, xnorm = (each / end.scale for each in (r1norm, end.rnorm, end.arnorm, end.xnorm))
    return end.x, end.istop, end.itn, r1norm, r2norm, end.anorm, end.acond, arnorm, xnorm, end.recurrence.var
