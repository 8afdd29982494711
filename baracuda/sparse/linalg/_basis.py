"""An orthonormal basis of a Krylov space, which grows on the device with no wait.

The host reads the coefficients of several steps at once, and decides how many of them to use.
"""

from collections.abc import Callable

import numpy as np

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import assign, full
from baracuda._backends.procedures import MATMUL
from baracuda._compiler.layout import intern
from baracuda._engine.engine import Engine
from baracuda._routines import ufuncs
from baracuda._routines.arguments import check_fits
from baracuda._routines.conversion import as_array
from baracuda._routines.products import vdot
from baracuda._routines.searching import where
from baracuda.dtypes import DType
from baracuda.sparse.linalg._iterating import squared_norm

Map = Callable[[DeviceArray], DeviceArray]


def _library_product(a: DeviceArray, b: DeviceArray) -> DeviceArray:
    """A generated product with a vector would be compiled again for each small number of rows."""
    return primitives.call(MATMUL, intern(a._layout.engine, a.dtype, (a.shape[0], b.shape[1])), (a, b))


class Basis:
    """``vectors`` has a row for each. With a ``weight`` B, the inner product is ``vdot(x, B(y))``.

    Row ``j`` of the coefficients holds those of the ``j``-th product along the vectors up to ``j + 1``.
    """

    def __init__(self, engine: Engine, dtype: DType, steps: int, length: int, weight: Map | None = None) -> None:
        def zeros(*shape: int) -> DeviceArray:
            return full(check_fits(intern(engine, dtype, shape)), 0)

        self.engine, self._weight = engine, weight
        self.vectors = zeros(steps + 1, length)
        self._duals = self.vectors if weight is None else zeros(steps + 1, length)
        self._coefficients = zeros(steps, steps + 1)

    def combine(self, weights: np.ndarray, first: int = 0) -> DeviceArray:
        """Return a combination, for each row of ``weights``, of the vectors from ``first`` on."""
        return self._combine(self.vectors, self._upload(weights), first)

    def _upload(self, weights: np.ndarray) -> DeviceArray:
        return as_array(np.ascontiguousarray(weights, self.vectors.dtype), self.engine)

    def _combine(self, rows: DeviceArray, weights: DeviceArray, first: int) -> DeviceArray:
        return _library_product(weights, rows[first : first + weights.shape[1]])

    def rotate(self, weights: np.ndarray, first: int) -> None:
        """Put those combinations in place of the vectors from ``first`` on."""
        if not weights.size:
            return
        uploaded = self._upload(weights)
        for rows in self._stores():
            assign(rows[first : first + len(weights)], self._combine(rows, uploaded, first))

    def move(self, source: int, target: int) -> None:
        for rows in self._stores():
            assign(rows[target], rows[source])

    def _stores(self) -> list[DeviceArray]:
        return [self.vectors] if self._weight is None else [self.vectors, self._duals]

    def project_out(self, w: DeviceArray, count: int) -> tuple[DeviceArray, DeviceArray]:
        """Return a contiguous ``w`` less its parts along the first ``count`` vectors, and the size of each part."""
        if w.dtype.kind == "c":
            parts = _library_product(self._duals[:count], w.conj()[:, None]).conj()[:, 0]
        else:
            parts = _library_product(self._duals[:count], w[:, None])[:, 0]
        return w - self._combine(self.vectors, parts[None], 0)[0], parts

    def put(self, index: int, w: DeviceArray) -> DeviceArray:
        """Store ``w`` normalized, or zeros if it has no length, and return its norm. An indefinite B may negate it."""
        weighted = w if self._weight is None else self._weight(w)
        squared = squared_norm(w) if self._weight is None else vdot(w, weighted).real
        norm = ufuncs.copysign(ufuncs.sqrt(abs(squared)), squared)
        scale = where(norm > 0, 1 / norm, 0)
        for rows, vector in zip(self._stores(), (w, weighted), strict=False):
            assign(rows[index], vector * scale)
        return norm

    def extend(self, j: int, w: DeviceArray, tridiagonal: bool = False) -> None:
        """Make vector ``j + 1`` from ``w``, the product with vector ``j``, by two passes of Gram-Schmidt.

        If only the last two vectors have parts in ``w``, but for rounding, the first pass takes only those.
        """
        row = self._coefficients[j]
        if tridiagonal:
            before, last = vdot(self._duals[j - 1], w), vdot(self._duals[j], w)
            w, parts = self.project_out(w - before * self.vectors[j - 1] - last * self.vectors[j], j + 1)
            assign(row[: j + 1], parts)
            assign(row[j - 1, ...], parts[j - 1] + before)
            assign(row[j, ...], parts[j] + last)
        else:
            w, first = self.project_out(w, j + 1)
            w, second = self.project_out(w, j + 1)
            assign(row[: j + 1], first + second)
        assign(row[j + 1, ...], self.put(j + 1, w))
        self.engine.flush()  # so that a step's plan does not depend on the steps around it

    def coefficients(self, first: int, end: int) -> list[np.ndarray]:
        """Wait, and return these rows in double precision, each as long as it is in use."""
        rows = self._coefficients[first:end].get()
        wide = np.promote_types(rows.dtype, np.float64)
        return [row[: j + 2].astype(wide) for j, row in enumerate(rows, first)]
