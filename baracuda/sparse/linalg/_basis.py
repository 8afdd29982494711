"""An orthonormal basis of a Krylov space, which grows on the device with no wait.

The host reads the coefficients of several steps at once, and decides how many of them to use.
"""

from collections.abc import Callable

import numpy as np

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import assign, blank
from baracuda._array.operands import overlaps
from baracuda._backends.procedures import MATMUL
from baracuda._compiler.layout import intern
from baracuda._engine.engine import Engine
from baracuda._rounding import round_up
from baracuda._routines import ufuncs
from baracuda._routines.arguments import check_fits
from baracuda._routines.conversion import as_array
from baracuda._routines.products import vdot
from baracuda._routines.searching import where
from baracuda.dtypes import DType
from baracuda.sparse._launching import packed
from baracuda.sparse.linalg._gram_schmidt import GRAM_SCHMIDT

Map = Callable[[DeviceArray], DeviceArray]

_ROW_ALIGNMENT = 32  # elements


class Basis:
    """``vectors`` has a row for each. With a ``weight`` B, the inner product is ``vdot(x, B(y))``."""

    def __init__(self, engine: Engine, dtype: DType, rows: int, length: int, weight: Map | None = None) -> None:
        self._engine, self._length, self._weight = engine, length, weight
        pitch = round_up(length + rows, _ROW_ALIGNMENT)
        layout = check_fits(intern(engine, dtype, (rows, pitch)))
        # Each vector is followed by its coefficients. A second array holds the weighted vectors.
        self._stores = [blank(layout) for _ in range(2 if weight else 1)]
        self._sets = [each[:, :length] for each in self._stores]
        self.vectors = self._sets[0]

    def put(self, index: int, w: DeviceArray) -> None:
        """Store ``w`` there, orthogonal to the earlier vectors and normalized, or zeros if nothing is left of it."""
        store, *weighted = self._stores
        w = w.copy() if overlaps(w, store) else packed(w, store.dtype, aligned=False)
        # Work that sees only one row of the basis has the same plan for every row, so it is flushed by itself.
        self._engine.flush((w._buffer,))
        primitives.call_into(GRAM_SCHMIDT, store, (w, *weighted), scalars=(np.int64(index),))
        self._engine.flush()
        if self._weight is not None:
            w = self.vectors[index]
            dual = self._weight(w)
            squared = vdot(w, dual).real
            norm = ufuncs.copysign(ufuncs.sqrt(abs(squared)), squared)
            scale = where(norm > 0, 1 / norm, 0)
            assign(self._sets[1][index], dual * scale)
            w *= scale
            self._engine.flush((norm._buffer,))
            assign(store[index, self._length + index, ...], norm)
            self._engine.flush()

    def coefficients(self, first: int, end: int) -> list[np.ndarray]:
        """Wait, and return for each of these vectors the parts that ``put`` removed from it, and then its norm.

        They are in double precision. An indefinite weight may make a norm negative.
        """
        rows = self._stores[0][:, self._length :].get()
        wide = np.promote_types(rows.dtype, np.float64)
        return [rows[index, : index + 1].astype(wide) for index in range(first, end)]

    def combine(self, weights: np.ndarray) -> DeviceArray:
        """Return a combination of the first vectors for each row of ``weights``."""
        return self._combine(self.vectors, weights)

    def _combine(self, rows: DeviceArray, weights: np.ndarray) -> DeviceArray:
        """The library does it, since a generated product would be compiled again for each small number of rows."""
        uploaded = as_array(np.ascontiguousarray(weights, rows.dtype), self._engine)
        layout = check_fits(intern(self._engine, rows.dtype, (len(weights), self._length)))
        return primitives.call(MATMUL, layout, (uploaded, rows[: weights.shape[1]]))

    def rotate(self, weights: np.ndarray, first: int) -> None:
        """Replace the vectors from ``first`` on by those combinations of them."""
        for rows in self._sets if weights.size else ():
            assign(rows[first : first + len(weights)], self._combine(rows[first:], weights))

    def move(self, source: int, target: int) -> None:
        for rows in self._sets:
            assign(rows[target], rows[source])
