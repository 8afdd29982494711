"""Any sparse array, or its transpose, read as the rows of a CSR matrix. Duplicates stay apart, as they do in SciPy."""

import functools
import math
import weakref
from typing import Any

from baracuda._array.core import DeviceArray
from baracuda._array.data_errors import outside_capture
from baracuda._array.operands import stamp
from baracuda._engine.buffer import Buffer
from baracuda._routines.searching import pick
from baracuda.sparse._coordinates import fetch, filled, raveled
from baracuda.sparse._formats import sparray
from baracuda.sparse._pattern import Compressed, Plan


class Rows:
    """Index arrays that never change, and what products keep with them. ``order`` picks the values for the indices."""

    def __init__(self, plan: Plan) -> None:
        self.indices, self.indptr = plan.pattern.arrays
        self.count = self.indptr.size - 1
        self.order = plan.order
        self.tilings: dict[Any, Any] = {}
        self._arranged: weakref.WeakKeyDictionary[Buffer, tuple[Any, DeviceArray]] = weakref.WeakKeyDictionary()

    @functools.cached_property
    def extremes(self) -> list[int]:
        """The fewest and the most entries in a row. This waits, once."""
        with outside_capture(self.indptr):
            lengths = self.indptr[1:] - self.indptr[:-1]
            return fetch(lengths.min(), lengths.max())

    def arranged(self, values: DeviceArray) -> DeviceArray:
        """Return contiguous values in the order of ``indices``. A copy is kept while they live and are unchanged."""
        if self.order is None:
            return values
        buffer, state = values._buffer, stamp(values)
        known = self._arranged.get(buffer)
        if known is not None and known[0] == state:
            return known[1]
        arranged = pick(values.reshape(-1), self.order)
        if state:
            self._arranged[buffer] = state, arranged
        return arranged


def _plan(a: sparray, transposed: bool) -> Plan:
    pattern = a._pattern()
    if a.format in ("csr", "csc"):
        return pattern.transposed()
    *others, last = a._entries()[0]
    coords = (raveled(others, a.shape[:-1]) if others else filled(last, last.shape), last)
    shape = (math.prod(a.shape[:-1]), a.shape[-1])
    if transposed:
        return Compressed.grouping(coords[::-1], shape[::-1])
    if a.format == "coo" and (not others or pattern.sorted):
        return Plan(Compressed.of(coords, shape))
    return Compressed.grouping(coords, shape)


def rows_of(a: sparray, transposed: bool) -> Rows:
    """Return the rows of ``a`` or of its transpose. All axes but the last count rows, so a vector is one row."""
    pattern = a._pattern()
    if a.format == ("csc" if transposed else "csr"):
        return pattern.remember("rows", lambda: Rows(Plan(pattern)))
    return pattern.remember(("rows", a.format, a.shape, transposed), lambda: Rows(_plan(a, transposed)))
