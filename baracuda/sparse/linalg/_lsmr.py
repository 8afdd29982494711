"""LSMR, by Fong and Saunders, in whose notation the scalars are."""

from types import SimpleNamespace
from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import assign, full
from baracuda.sparse.linalg._arguments import as_count
from baracuda.sparse.linalg._iterating import variable
from baracuda.sparse.linalg._least_squares import Recurrence, minimize


def _rotation(a: Any, b: Any) -> tuple[Any, Any, Any]:
    """Return the cosine and sine that turn (a, b) to (r, 0), and r."""
    r = np.hypot(a, b)
    return a / r, b / r, r


class _Lsmr(Recurrence):
    name = "LSMR"

    def _start(self, alpha: Any, beta: Any) -> dict[str, Any]:
        self._h, self._hbar = variable(self._v), full(self.x._layout, 0)
        start: dict[str, Any] = {"anorm": alpha, "alphabar": alpha, "zetabar": alpha * beta, "betadd": beta}
        start |= dict.fromkeys(("sbar", "zeta", "betad", "thetatilde", "tautilde", "d", "greatest"), 0.0)
        start |= dict.fromkeys(("rho", "rhobar", "cbar", "rhodot", "acond"), 1.0)
        return start | {"least": np.inf, "squares": alpha * alpha}

    def step(self, tests: SimpleNamespace) -> None:
        now = self._now
        running = now.istop == 0
        u, beta, v, alpha = self._next_vectors()

        # One rotation removes the damping, one the subdiagonal, and one the superdiagonal that this leaves.
        alphahat, betaacute, d = now.alphabar, now.betadd, now.d
        if self._damp:
            chat, shat, alphahat = _rotation(now.alphabar, self._damp)
            betaacute, d = chat * now.betadd, d + (shat * now.betadd) ** 2
        c, s, rho = _rotation(alphahat, beta)
        theta, thetabar, leading = s * alpha, now.sbar * rho, now.cbar * rho
        cbar, sbar, rhobar = _rotation(leading, theta)
        zeta, zetabar = cbar * now.zetabar, -sbar * now.zetabar

        carried = np.where(running, thetabar / now.rhobar * (rho / now.rho), 0)
        assign(self._hbar, self._h - self._times(carried, self._hbar))
        self.x += self._times(np.where(running, zeta / rho / rhobar, 0), self._hbar)
        assign(self._h, v - self._times(np.where(running, theta / rho, 0), self._h))
        assign(self._u, u)
        assign(self._v, v)

        # A fourth gives the norm of the residual.
        ctilde, stilde, rhotilde = _rotation(now.rhodot, thetabar)
        thetatilde, rhodot = stilde * rhobar, ctilde * rhobar
        betad, betadd = ctilde * c * betaacute - stilde * now.betad, -s * betaacute
        tautilde = (now.zeta - now.thetatilde * now.tautilde) / rhotilde
        taudot = (zeta - thetatilde * tautilde) / rhodot

        # The first ``rhobar`` is no pivot. SciPy counts it, and so finds any matrix of tiny entries ill-conditioned.
        greatest = np.where(now.itn > 0, np.maximum(now.greatest, now.rhobar), now.greatest)
        least = np.where(now.itn > 0, np.minimum(now.least, now.rhobar), now.least)
        squares = now.squares + beta * beta
        new = SimpleNamespace(
            rnorm=np.sqrt(d + (betad - taudot) ** 2 + betadd**2),
            anorm=np.sqrt(squares),
            acond=np.maximum(greatest, leading) / np.minimum(least, leading),
            arnorm=abs(zetabar),
            xnorm=np.sqrt(self._squared_norm(self.x)),
        )
        scalars = {"alpha": alpha, "alphabar": c * alpha, "rho": rho, "rhobar": rhobar, "cbar": cbar, "sbar": sbar}
        scalars |= {"zeta": zeta, "zetabar": zetabar, "betad": betad, "betadd": betadd, "d": d, "rhodot": rhodot}
        scalars |= {"thetatilde": thetatilde, "tautilde": tautilde, "greatest": greatest, "least": least}
        self._conclude(new, tests, **scalars, squares=squares + alpha * alpha)


def lsmr(
    A: Any,
    b: Any,
    damp: float = 0.0,
    atol: float = 1e-6,
    btol: float = 1e-6,
    conlim: float = 1e8,
    maxiter: int | None = None,
    show: bool = False,
    x0: Any = None,
) -> tuple[DeviceArray, int, int, float, float, float, float, float]:
    """Solve the problem of ``lsqr``, by steps in which ``norm(A.H @ r)`` only falls, so that it is safer to stop early.

    Returns SciPy's ``x, istop, itn, normr, normar, norma, conda, normx``. ``x`` is in double precision.

    >>> x, istop, *_ = lsmr(np.array([[1.0], [1.0]]), [1.0, 3.0])
    >>> x.round(6).tolist(), istop
    ([2.0], 2)
    """

    def limit_for(m: int, n: int) -> int:
        return as_count(maxiter, "maxiter", min(m, n), least=0)

    end = minimize(_Lsmr, A, b, x0, damp, atol, btol, conlim, limit_for, show)
    normr, normar, normx = (each / end.scale for each in (end.rnorm, end.arnorm, end.xnorm))
    return end.x, end.istop, end.itn, normr, normar, end.anorm, end.acond, normx
