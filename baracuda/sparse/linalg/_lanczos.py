"""Thick-restart Lanczos, with full reorthogonalization, for some eigenpairs of a Hermitian map.

One Krylov space holds one copy of a repeated eigenvalue. So the pairs that have converged are locked, and the search
begins again from a random vector orthogonal to them, until a search finds nothing better.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._engine.engine import Engine
from baracuda.dtypes import DType
from baracuda.errors import ArgumentError, SingularError
from baracuda.sparse.linalg._basis import Basis, Map

SCORES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "LM": np.abs,
    "SM": lambda values: -np.abs(values),
    "LA": np.positive,
    "SA": np.negative,
}
# A Ritz vector holds at most residual / gap of any better eigenvector, which the iteration favours over it. So one
# escapes a search that ends at this ratio only if the random vector had still less of it.
_SETTLED = 1e-3
# Beside the eigenvalue that a shift nearly hits, those this much smaller have lost digits. They are sought again.
_WIDEST_SPREAD = 1e3
_MOST_ASYMMETRY = 1e-2
# The share of unwanted Ritz vectors that a restart keeps. A fixed one would damp the same eigenvalues each time.
_SHARES_KEPT = (0.4, 0.6, 0.25)
_ATTEMPTS = 3
_LEAST_ROUNDINGS = 100  # a vector that is left with less than this after orthogonalization is only noise


class Problem(NamedTuple):
    """``apply`` is Hermitian in the inner product of ``weight``."""

    engine: Engine
    dtype: DType
    size: int
    apply: Map
    weight: Map | None
    inverted: bool
    random: Callable[[], DeviceArray]


class Lanczos:
    """After ``run``, ``values`` are the eigenvalues that were found, and the basis begins with their vectors."""

    def __init__(self, problem: Problem, k: int, which: str, ncv: int, tol: float, restarts: int) -> None:
        self._problem, self._k, self._restarts = problem, k, restarts
        self._sides = [(SCORES[which], k)] if which != "BE" else [(SCORES["LA"], k - k // 2), (SCORES["SA"], k // 2)]
        self._interior = which == "SM"
        self._eps = float(np.finfo(problem.dtype).eps)
        self._tol, self._ncv = max(tol, self._eps), max(ncv, k + 3)
        steps = min(problem.size, k + self._ncv)
        self.basis = Basis(problem.engine, problem.dtype, steps + 1, problem.size, problem.weight)
        self.values = np.empty(0)
        self._projected = np.zeros((steps + 1, steps + 1))  # only the lower triangle is filled
        self._plain = problem.weight is None and not problem.inverted
        self._largest = 0.0  # of the products' norms
        self._noise = 0.0  # how far from Hermitian the products of this search have been
        self._complete = False  # whether the basis spans all that there is

    def run(self, start: DeviceArray | None) -> bool:
        """Return whether all of them converged."""
        single = self._k == 1 and start is None
        while self._start_at(len(self.values), start):
            if (outcome := self._search()) is not None:
                return outcome
            if single:
                return True
            start = None
        return len(self.values) == self._k

    def _start_at(self, index: int, start: DeviceArray | None = None) -> bool:
        """Put a unit vector there that is orthogonal to those before it, or return False if there is none."""
        problem, basis = self._problem, self.basis
        for _ in range(_ATTEMPTS if index < problem.size else 0):
            w = problem.random() if start is None else start
            if problem.inverted and problem.weight is not None:
                # What a singular weight cannot see would grow at every step, so begin with none of it.
                basis.put(index, w)
                _check(basis.coefficients(index, index + 1)[0], self._eps)
                w = problem.apply(basis.vectors[index])
            basis.put(index, w)
            (row,) = basis.coefficients(index, index + 1)
            _check(row, self._eps)
            if row[-1].real > _LEAST_ROUNDINGS * self._eps * np.linalg.norm(row):
                return True
            start = None
        return False

    def _grow(self, first: int, end: int) -> int:
        """Take the steps up to ``end``, and return it, or where the space ran out."""
        basis, projected, j = self.basis, self._projected, first
        self._complete, stride = False, end
        while j < end:
            stop = min(end, j + stride)
            for i in range(j, stop):
                basis.put(i + 1, self._problem.apply(basis.vectors[i]))
            for row in basis.coefficients(j + 1, stop + 1):
                _check(row, self._eps)
                beta, size = row[-1].real, np.linalg.norm(row)
                self._largest = max(self._largest, float(size))
                self._measure_asymmetry(row[:-1], j)
                projected[j, j], projected[j + 1, j] = row[-2].real, beta
                j += 1
                if j == self._problem.size or beta <= self._eps * size:  # the space is invariant
                    projected[j, j - 1], stride = 0, 1
                    if not self._start_at(j):
                        self._complete = True
                        return j
                    break
        return end

    def _measure_asymmetry(self, parts: np.ndarray, j: int) -> None:
        locked = len(self.values)
        expected = np.append(self._projected[j, locked:j], parts[-1].real)
        self._noise = max(self._noise, float(np.linalg.norm(parts[locked:] - expected)))
        if self._plain and j and self._noise > _MOST_ASYMMETRY * self._largest:
            raise ArgumentError("eigsh needs a symmetric or Hermitian matrix, and this one is far from that")

    def _places(self, values: np.ndarray, margin: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
        """Rank the locked values, which win by ``margin``, and then these. The wanted ones' places are negative.

        Also return by how much each value misses the last place that is wanted.
        """
        places: list[np.ndarray] = []
        gaps = []
        for score, count in self._sides[: self._k]:
            scores = np.concatenate([score(self.values) + margin, score(values)])
            if places:
                scores[places[0] < 0] = -np.inf  # among equal values, both ends would take the same one
            order = np.argsort(-scores, kind="stable")
            places.append(np.argsort(order) - count)
            best = scores[order[:count]]
            gaps.append(best[best > -np.inf].min(initial=np.inf) - scores)
        return np.min(places, axis=0), np.min(gaps, axis=0)

    def _search(self) -> bool | None:
        """Lock the pairs that improve on the locked ones. If no other search is needed, return whether all is well."""
        locked = first = len(self.values)
        projected, eps = self._projected, self._eps
        projected[...], self._noise = 0, 0.0
        for restart in range(1, self._restarts + 1):
            end = self._grow(first, min(self._problem.size, locked + self._ncv))
            values, vectors = np.linalg.eigh(projected[locked:end, locked:end])
            couplings = projected[end, end - 1] * vectors[-1]
            scale = abs(values).max() if self._problem.inverted else self._largest
            # Rounding splits a repeated eigenvalue, differently at each product, and no iteration can resolve that.
            floor = np.clip(self._noise, eps * scale, eps ** (2 / 3) * scale)
            places, gaps = self._places(values, np.maximum(self._tol * abs(self.values), 16 * floor))
            places, gaps = places[locked:], gaps[locked:]
            converged = abs(couplings) <= np.maximum(self._tol * abs(values), floor)
            wanted = places < 0
            if not wanted.any():
                if (converged | (abs(couplings) <= _SETTLED * gaps))[places == 0].all() or restart == self._restarts:
                    return True
            elif (finished := converged[wanted].all()) or restart == self._restarts:
                if not finished and self._interior and locked == self._k:
                    return True  # inside the spectrum, a Ritz value that has not converged proves nothing
                chosen = wanted & converged
                if self._problem.inverted and finished:
                    chosen &= abs(values) * _WIDEST_SPREAD >= abs(values[wanted]).max()
                self._lock(values, vectors, chosen, wanted.sum() - chosen.sum() if not finished else 0)
                if not finished:
                    return False
                return len(self.values) == self._k if self._complete and chosen.sum() == wanted.sum() else None
            count = max(1, int(wanted.sum()))
            share = _SHARES_KEPT[restart % len(_SHARES_KEPT)]
            kept = np.argsort(places, kind="stable")[: count + int(share * (len(values) - count))]
            first = locked + len(kept)
            self.basis.rotate(vectors[:, kept].T, locked)
            self.basis.move(end, first)
            projected[...] = 0
            projected[locked:first, locked:first], projected[first, locked:first] = (
                np.diag(values[kept]),
                couplings[kept],
            )
        return False

    def _lock(self, values: np.ndarray, vectors: np.ndarray, chosen: np.ndarray, vacant: int) -> None:
        """Keep the best of the locked pairs and the chosen ones, but leave ``vacant`` places for better ones."""
        problem, basis, locked = self._problem, self.basis, len(self.values)
        basis.rotate(vectors[:, chosen].T, locked)
        if problem.inverted and problem.weight is not None:
            # One more product removes what a singular weight cannot see, unless it would magnify errors more.
            for index, value in enumerate(values[chosen], locked):
                if abs(value) * _WIDEST_SPREAD >= abs(values).max():
                    basis.put(index, problem.apply(basis.vectors[index]))
        best = np.argsort(self._places(values[chosen], 0.0)[0], kind="stable")[: self._k - vacant]
        self.values = np.append(self.values, values[chosen])[best]
        basis.rotate(np.eye(locked + chosen.sum())[best], 0)


def _check(row: np.ndarray, eps: float) -> None:
    """The last of these is a norm."""
    if not np.isfinite(row).all():
        raise ArgumentError("eigsh met an inf or a NaN; the matrices must be finite")
    if row[-1].real < -np.sqrt(np.sqrt(eps)) * abs(row).max():
        raise SingularError("M, or in buckling mode A, must be positive definite, or with sigma semidefinite")
