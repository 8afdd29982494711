"""Restarted GMRES. The vectors stay on the device, and the host rotates the small Hessenberg matrix."""

import math
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._routines.arguments import as_choice
from baracuda.errors import ArgumentError
from baracuda.sparse.linalg._arguments import as_count
from baracuda.sparse.linalg._basis import Basis
from baracuda.sparse.linalg._iterating import System, read_norm, steps_before_looking


class _LeastSquares:
    """Minimizes ``norm(H @ y - length * e0)`` as the Hessenberg matrix H gains columns, by Givens rotations."""

    def __init__(self, length: float) -> None:
        self._rotations: list[tuple[Any, Any]] = []
        self._columns: list[list[Any]] = []
        self._right: list[Any] = [length]

    def add(self, column: list[Any]) -> float:
        """Return the norm of the residual with this column."""
        for k, (c, s) in enumerate(self._rotations):
            upper, lower = column[k : k + 2]
            column[k : k + 2] = c * upper + s * lower, c * lower - s.conjugate() * upper
        upper, lower = column[-2], column.pop().real
        length = math.hypot(abs(upper), lower)
        phase = upper / abs(upper) if upper else 1.0
        c, s = (abs(upper) / length, phase * lower / length) if length else (1.0, 0.0)
        column[-1] = phase * length
        self._rotations.append((c, s))
        self._columns.append(column)
        self._right[-1:] = c * self._right[-1], -s.conjugate() * self._right[-1]
        return abs(self._right[-1])

    def solve(self) -> np.ndarray:
        y = np.array(self._right[:-1], np.result_type(self._columns[0][0], self._right[0]))
        for k, column in reversed(list(enumerate(self._columns))):
            y[k] = y[k] / column[k] if column[k] else 0
            y[:k] -= y[k] * np.array(column[:k])
        return y


def _arnoldi(system: System, basis: Basis, steps: int, done: int) -> Iterator[np.ndarray]:
    """Yield the first vector's norm, then the Hessenberg matrix's columns. The device runs a few steps ahead."""
    first = 0
    while first < steps:
        end = min(steps, first + steps_before_looking(system.engine, done + first))
        for j in range(first, end):
            basis.put(j + 1, system.precondition(system.multiply(basis.vectors[j])))
        yield from basis.coefficients(first + 1 if first else 0, end + 1)
        first = end


def gmres(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    restart: int | None = None,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callable[[Any], Any] | None = None,
    callback_type: str | None = None,
) -> tuple[DeviceArray, int]:
    """Solve ``A @ x = b`` by generalized minimal residuals, for any square ``A``, and return ``(x, info)``.

    It restarts every ``restart`` steps (20), at most ``maxiter`` times, and the other arguments are those of ``cg``.
    By ``callback_type``, the callback is given "x" at each restart, or "pr_norm", the relative norm of the
    preconditioned residual, at each step. "legacy" is as that, and makes ``maxiter`` count steps.
    """
    as_choice(callback_type, "callback_type", (None, "x", "pr_norm", "legacy"))
    if callback is not None and callback_type is None:
        message = "gmres was given a callback but no callback_type; say 'pr_norm', or 'legacy' to keep this behaviour"
        warnings.warn(message, DeprecationWarning, stacklevel=2)
    reports = None if callback is None else callback_type or "legacy"
    system = System(A, b, x0, M, rtol, atol, maxiter, callback)
    x, r, tolerance, limit = system.x, system.r, system.tolerance, system.maxiter
    if maxiter is not None and not limit:
        raise ArgumentError("maxiter must be at least 1, not 0")
    restart = min(as_count(restart, "restart", 20), system.size)
    if not system.b_norm or (norm := read_norm(r)) < tolerance or not norm:
        return system.answer(), 0

    eps = float(np.finfo(system.dtype).eps)
    basis = Basis(system.engine, system.dtype, restart + 1, system.size)
    # The inner loop sees only the preconditioned residual, so its goal is tightened until the true one is small enough.
    caution, done = 1.0, 0
    goal = read_norm(system.precondition(system.b)) * min(caution, tolerance / system.b_norm)
    for _ in range(limit):
        basis.put(0, system.precondition(r))
        columns = _arnoldi(system, basis, min(restart, limit - done) if reports == "legacy" else restart, done)
        problem = _LeastSquares(float(next(columns)[0].real))
        for column in columns:
            if exhausted := abs(column[-1]) <= eps * np.linalg.norm(column):
                column[-1] = 0
            estimate = problem.add(column.tolist())
            done += 1
            if callback is not None and reports != "x":
                callback(estimate / system.b_norm)
            if exhausted or not estimate > goal:
                break
        with np.errstate(all="ignore"):
            x += basis.combine(problem.solve()[None])[0]
        r = system.residual()
        norm = read_norm(r)
        if callback is not None and reports == "x":
            callback(system.answer())
        if exhausted or not norm > tolerance or (reports == "legacy" and done == limit):
            break
        caution = max(eps, 0.25 * caution) if estimate <= goal else min(1.0, 1.5 * caution)
        goal = estimate * min(caution, tolerance / norm)
    return system.answer(), 0 if norm <= tolerance else limit
