"""CG and BiCGSTAB. A step that has stopped has coefficients of zero, so it changes neither ``x`` nor ``r``."""

from collections.abc import Callable
from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import assign, full
from baracuda._compiler.layout import intern
from baracuda._routines.arguments import never_scalar
from baracuda._routines.products import vdot
from baracuda._routines.searching import where
from baracuda.dtypes import INT32
from baracuda.sparse.linalg._iterating import System, iterate, squared_norm, variable

Callback = Callable[[DeviceArray], Any]

# Why BiCGSTAB stopped. SciPy finds the first two halfway through a step, and the others as the next one begins.
_RUNNING, _HALFWAY, _STALLED, _CONVERGED, _NO_RHO, _NO_OMEGA, _NOT_FINITE = range(7)
_INFO = {_HALFWAY: 0, _STALLED: -11, _CONVERGED: 0, _NO_RHO: -10, _NO_OMEGA: -11}


def cg(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callback | None = None,
) -> tuple[DeviceArray, int]:
    """Solve ``A @ x = b`` by conjugate gradients, for a Hermitian positive definite ``A``, and return ``(x, info)``.

    It stops when the residual's norm is under ``max(rtol * norm(b), atol)``, with ``info`` 0, or else ``maxiter``.
    ``M`` approximates the inverse of ``A``. ``callback(x)`` follows each step, and costs a wait.

    >>> x, info = cg(np.array([[2.0, 1.0], [1.0, 2.0]]), [3.0, 3.0])
    >>> x.tolist(), info
    ([1.0, 1.0], 0)
    """
    system = System(A, b, x0, M, rtol, atol, maxiter, callback)
    x, r, limit = system.x, system.r, system.squared_tolerance()
    if not system.b_norm:
        return system.answer(), 0
    p = variable(system.precondition(r))
    squared = variable(squared_norm(r))
    rho = variable(vdot(r, p)) if system.preconditioned else squared

    def step() -> None:
        nonlocal x, r
        q = system.multiply(p)
        alpha = where(squared >= limit, rho / vdot(p, q), 0)
        x += alpha * p
        r -= alpha * q
        z = system.precondition(r)
        next_squared = squared_norm(r)
        next_rho = vdot(r, z) if system.preconditioned else next_squared
        assign(p, z + where(alpha != 0, next_rho / rho, 0) * p)
        assign(squared, next_squared)
        if system.preconditioned:
            assign(rho, next_rho)

    _run(system, step, lambda: not float(squared) >= limit, system.maxiter - 1, callback)
    if float(squared) < limit:
        return system.answer(), 0
    # SciPy does not look at what its last step achieved.
    _run(system, step, lambda: False, min(system.maxiter, 1), callback)
    return system.answer(), system.maxiter


def _run(
    system: System, step: Callable[[], None], stopped: Callable[[], Any], limit: int, callback: Callback | None
) -> None:
    if callback is None:
        iterate(system.engine, step, stopped, limit, system.repeatable)
        return
    for _ in range(limit):
        if stopped():
            return
        step()
        callback(system.answer())


def bicgstab(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callback | None = None,
) -> tuple[DeviceArray, int]:
    """Solve ``A @ x = b`` by stabilized biconjugate gradients, for any square ``A``, and return ``(x, info)``.

    The arguments are those of ``cg``. An ``info`` of -10 or -11 means that the recurrence broke down.
    """
    system = System(A, b, x0, M, rtol, atol, maxiter, callback)
    x, r, limit = system.x, system.r, system.squared_tolerance()
    if not system.b_norm:
        return system.answer(), 0
    tiny = np.finfo(system.dtype).eps ** 2
    shadow, p, rho = variable(r), variable(r), variable(vdot(r, r))
    state = never_scalar(full(intern(system.engine, INT32, ()), _RUNNING))

    def verdict(rho: DeviceArray, otherwise: Any) -> DeviceArray:
        squared = squared_norm(r)
        unfinished = where(squared >= limit, where(abs(rho) < tiny, _NO_RHO, otherwise), _NOT_FINITE)
        return where(squared < limit, _CONVERGED, unfinished)

    def step() -> None:
        nonlocal x
        running = state == _RUNNING
        direction = system.precondition(p)
        v = system.multiply(direction)
        slope = vdot(shadow, v)
        moving = running & (slope != 0)
        alpha = where(moving, rho / slope, 0)
        s = r - alpha * v
        whole = moving & ~(squared_norm(s) < limit)
        correction = system.precondition(s)
        t = system.multiply(correction)
        omega = where(whole, vdot(t, s) / squared_norm(t), 0)
        x += alpha * direction
        x += omega * correction
        assign(r, s - omega * t)
        next_rho = vdot(shadow, r)
        ending = verdict(next_rho, where(abs(omega) < tiny, _NO_OMEGA, _RUNNING))
        next_state = where(whole, ending, where(moving, _HALFWAY, where(running, _STALLED, state)))
        beta = where(next_state == _RUNNING, next_rho / rho * (alpha / omega), 0)
        assign(p, r + beta * (p - omega * v))
        assign(rho, next_rho)
        assign(state, next_state)

    def report(x: DeviceArray) -> None:
        if callback is not None and int(state) not in (_HALFWAY, _STALLED):
            callback(x)

    assign(state, verdict(rho, _RUNNING))
    reporter = None if callback is None else report
    _run(system, step, lambda: int(state), system.maxiter - 1, reporter)
    if not system.maxiter or (ended := int(state)) in _INFO:
        return system.answer(), system.maxiter and _INFO[ended]
    _run(system, step, lambda: False, 1, reporter)
    ended = int(state)
    return system.answer(), _INFO[ended] if ended in (_HALFWAY, _STALLED) else system.maxiter
