"""Selecting elements, and assigning to them."""

import functools
import itertools
import math
import operator
from collections.abc import Iterator
from typing import Any

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._compiler.layout import Shape
from baracuda._routines.arguments import as_int
from baracuda._routines.conversion import asarray
from baracuda._routines.manipulation import broadcast_to
from baracuda._routines.ranks import sort_rows
from baracuda._routines.searching import flatnonzero, pick, where
from baracuda.dtypes import BOOL, INT64
from baracuda.errors import ArgumentError, IndexingError, ShapeError
from baracuda.sparse._arguments import is_scipy_sparse, warn_of_cost
from baracuda.sparse._conversion import from_dense, from_entries
from baracuda.sparse._coordinates import (
    Coords,
    expanded,
    fetch,
    filled,
    found_in,
    heads,
    index_dtype,
    joined,
    keys_of,
    numbers,
    order_of,
    picked,
    put,
    raveled,
    spread,
    typed,
    unraveled,
)
from baracuda.sparse._keys import Key, read_key
from baracuda.sparse._pattern import Compressed, Plan
from baracuda.sparse._reductions import Reductions

# SciPy stores each zero that it is assigned. ``A[boundary, :] = 0`` would then make those rows dense.
_MOST_ZEROS_STORED = 1 << 16


def _as_range(item: Any) -> Any:
    return range(item, item + 1) if isinstance(item, int) else item


def _within(indices: DeviceArray, span: range) -> DeviceArray:
    """Return which indices lie in a range."""
    if not span:
        return indices < 0
    inside = (indices >= min(span[0], span[-1])) & (indices <= max(span[0], span[-1]))
    return inside if abs(span.step) == 1 else inside & ((indices - span.start) % span.step == 0)


def _ranks(indices: DeviceArray, span: range) -> DeviceArray:
    """Return the position in a range of indices that lie in it."""
    return indices - span.start if span.step == 1 else (indices - span.start) // span.step


def _rows_of(pattern: Compressed, rows: Any) -> Plan:
    """Select rows of a compressed pattern, by a range or a vector."""
    if isinstance(rows, range):
        if rows == range(pattern.shape[0]):
            return Plan(pattern)
        if rows.step == 1:
            indptr = pattern.indptr[rows.start : rows.stop + 1]
            start, stop = fetch(indptr[0], indptr[-1])
            arrays = pattern.indices[start:stop].copy(), indptr - start
            selected = Compressed(arrays, (len(rows), pattern.shape[1]), **pattern.order_kept())
            return Plan(selected, numbers(indptr, stop - start) + start)
        rows = numbers(pattern.indptr, len(rows)) * rows.step + rows.start
    starts = pick(pattern.indptr, rows)
    offsets, _, order = expanded(starts, pick(pattern.indptr, rows + 1) - starts)
    arrays = pick(pattern.indices, order), typed(offsets, index_dtype(order.size, pattern.dtype))
    return Plan(Compressed(arrays, (rows.size, pattern.shape[1]), **pattern.order_kept()), order)


def _columns_of(pattern: Compressed, columns: Any) -> Plan:
    """The same for its columns."""
    if not isinstance(columns, range):
        offsets, order, indices = joined((pattern.indices,), (columns,), pattern.shape[1:])
        dtype = index_dtype(max(order.size, columns.size), pattern.dtype)
        arrays = typed(indices, dtype), typed(pick(offsets, pattern.indptr), dtype)
        return Plan(Compressed(arrays, (pattern.shape[0], columns.size)), order)
    if columns == range(pattern.shape[1]):
        return Plan(pattern)
    kept = pattern.kept(_within(pattern.indices, columns))
    arrays = _ranks(kept.pattern.indices, columns), kept.pattern.indptr
    known = pattern.order_kept() if columns.step > 0 else {}
    return kept._replace(pattern=Compressed(arrays, (pattern.shape[0], len(columns)), **known))


def _targets(key: Key, selected: Coords) -> Coords:
    """Return the places in an array of some places in its selection."""
    points = iter(key.points())
    coords = []
    for item, place in zip(key.items, key.places, strict=True):
        if isinstance(item, range):
            coords.append(typed(selected[place], INT64) * item.step + item.start)
        elif isinstance(item, int):
            coords.append(filled(selected[0], selected[0].shape, item, INT64))
        else:
            coords.append(pick(next(points), raveled(selected[place : place + len(key.block)], key.block)))
    return tuple(coords)


def _fitted(shape: Shape, wanted: Shape) -> Shape:
    """Return the shape in which a value broadcasts to a selection. As in SciPy, axes of length one may move."""
    if [n for n in shape if n != 1] == [n for n in wanted if n != 1]:
        return wanted
    extra = len(shape) - len(wanted)
    fitted = (1,) * -extra + shape[max(extra, 0) :]
    if math.prod(fitted) != math.prod(shape) or any(n not in (1, m) for n, m in zip(fitted, wanted, strict=True)):
        raise ShapeError(f"shape mismatch in assignment: {shape} cannot be broadcast to {wanted}")
    return fitted


class Indexing(Reductions):
    def _key(self, key: Any) -> Key:
        def sparse(item: Any) -> Any:
            return self._operand(item) if isinstance(item, Indexing) or is_scipy_sparse(item) else None

        return read_key(key, self._shape, self.device, sparse)

    def _everywhere(self, key: Key) -> Coords:
        """Return the place in the array of each element of a selection."""
        if not key.shape:
            return tuple(filled(self._data, (1,), each, index_dtype(math.prod(self._shape))) for each in key.items)
        return _targets(key, unraveled(numbers(self._data, math.prod(key.shape)), key.shape, INT64))

    def _in_spans(self, key: Key) -> DeviceArray:
        """Return which stored elements a key's integers and slices select."""
        coords, values = self._entries()
        tests = [
            _within(each, _as_range(item))
            for each, item, n in zip(coords, key.items, self._shape, strict=True)
            if not isinstance(item, DeviceArray) and item != range(n)
        ]
        return functools.reduce(operator.and_, tests, filled(values, values.shape, True, BOOL))

    # Reading

    def __getitem__(self, key: Any) -> Any:
        key = self._key(key)
        if not key.shape:
            return self._sample(self._everywhere(key))[0]
        if self.format == "coo":
            return self._owning(self._select_entries(key))
        if len(key.shape) > 2:
            raise IndexingError(f"indexing that leads to >2D is not supported by {self.format}; convert it to COO")
        source = self._compressed()
        if len(key.array_axes) < self.ndim or self._is_outer(key):
            return self._owning(source._select_lines(key).reshape(key.shape))
        values = source._sample(key.points()).reshape(key.shape)
        return values if len(key.shape) == 1 < self.ndim else from_dense(values)._as(source.format)

    def _is_outer(self, key: Key) -> bool:
        """Whether two arrays name rows and columns, as those of ``ix_`` do."""
        rows, columns = key.items[0], key.items[-1]
        return self.ndim == 2 and rows.shape[1:] == (1,) and columns.shape[:-1] in ((), (1,))

    def _select_lines(self, key: Key) -> Any:
        """Select whole rows and columns of a CSR or CSC array. An integer leaves an axis of length one."""
        items = [each.reshape(-1) if isinstance(each, DeviceArray) else _as_range(each) for each in key.items]
        majors, minors = items[::-1] if self.format == "csc" else [range(1), *items][-2:]
        rows = _rows_of(self._pattern(), majors)
        columns = _columns_of(rows.pattern, minors)
        return self._of(columns.apply(rows.apply(self._stored())), columns.pattern, tuple(map(len, items)))

    def _select_entries(self, key: Key) -> Any:
        coords, values = self._planned(self._pattern().kept(self._in_spans(key)))._entries()
        dtype, result = index_dtype(max(key.shape), coords[0].dtype), {}
        if axes := key.array_axes:
            lengths = tuple(self._shape[axis] for axis in axes)
            _, order, points = joined(tuple(coords[axis] for axis in axes), key.points(), lengths)
            coords, values = picked(coords, order), pick(values, order)
            result = dict(enumerate(unraveled(points, key.block, dtype), key.places[axes[0]]))
        for each, item, place in zip(coords, key.items, key.places, strict=True):
            if isinstance(item, range):
                result[place] = _ranks(each, item)
        zeros = filled(values, values.shape, 0, dtype)
        return from_entries(values, tuple(result.get(axis, zeros) for axis in range(len(key.shape))), key.shape)

    def __iter__(self) -> Iterator[Any]:
        if self.ndim != 2:
            yield from self.toarray() if self.ndim == 1 else map(self.__getitem__, range(self._shape[0]))
            return
        csr = self._as("csr")
        pattern, values = csr._pattern(), csr._stored()
        for row, (start, stop) in enumerate(itertools.pairwise(pattern.indptr.tolist())):
            arrays = pattern.indices[start:stop].copy(), pattern.indptr[row : row + 2] - start
            line = csr._trusted(values[start:stop].copy(), arrays, self._shape[1:], **pattern.order_kept())
            yield line._as("coo") if self.format == "coo" else line

    # Writing

    def __setitem__(self, key: Any, value: Any) -> None:
        key = self._key(key)
        shape = key.shape or (1,)
        if isinstance(value, Indexing) or is_scipy_sparse(value):
            value = self._operand(value)
            value = value._as("coo")._canonical().reshape(_fitted(value.shape, shape))._broadcast(shape)
            selected, values = value._entries()
            self._assign(_targets(key, selected), typed(values, self.dtype).copy(), key)
            return
        dense = self._as_values(value)
        if math.prod(shape) > _MOST_ZEROS_STORED and dense.size == 1 and len(key.array_axes) < self.ndim and not dense:
            self._erase(key)
            return
        dense = broadcast_to(dense.reshape(_fitted(dense.shape, shape)), shape)
        self._assign(self._everywhere(key), dense.flatten(), key if self.format == "coo" else None, dense=True)

    def _erase(self, key: Key) -> None:
        """Set the selection to zero, as an empty sparse array does, at a cost that does not grow with its size."""
        nowhere = filled(self._data, (0,), 0, INT64)
        self._assign((nowhere,) * self.ndim, filled(self._data, (0,)), key)

    def _as_values(self, value: Any) -> DeviceArray:
        if isinstance(value, DeviceArray):
            return typed(self._operand(value), self.dtype)
        return asarray(value, self.dtype, device=self.device)

    def setdiag(self, values: Any, k: int = 0) -> None:
        """Set ``A[i, i + k]`` to a scalar, or to as many of a vector's elements as there are and as fit."""
        k, values = as_int(k), self._as_values(values)
        if values.ndim > 1:
            raise ShapeError(f"the values of a diagonal are a scalar or a vector, not of shape {values.shape}")
        coords = self._diagonal_places(k, *values.shape)
        if k and not -self._shape[0] < k < self._shape[1]:
            raise ArgumentError(f"k exceeds array dimensions: it is {k}, and the shape is {self._shape}")
        count = coords[0].size
        self._assign(coords, broadcast_to(values[:count] if values.ndim else values, (count,)).copy(), quiet=True)

    def _assign(
        self, coords: Coords, values: DeviceArray, clear: Key | None = None, dense: bool = False, quiet: bool = False
    ) -> None:
        """Write values to places, the last to each winning, having set what ``clear`` selects to zero.

        CSR, CSC and BSR store the zeros that they are given, as SciPy's do. COO drops those of a dense value.
        """
        target = self._compressed(("csr", "csc", "coo"))._canonical()
        if values.size > 1:
            order = order_of(target._in_pattern_order(coords), target._pattern().shape)
            lasts = pick(order, flatnonzero(primitives.roll(heads(picked(coords, order)), (-1,))))
            coords, values = picked(coords, lasts), pick(values, lasts)
        if clear is not None:
            target = target._cleared(clear)
        if dense and self.format == "coo":
            nonzero = flatnonzero(values)
            coords, values = picked(coords, nonzero), pick(values, nonzero)
        places, found = target._find(coords)
        if found.all():
            put(target._stored(), (places,), values)
        else:
            if not quiet and self.format != "coo":
                warn_of_cost(f"changing the sparsity structure of a {self.format}_array rebuilds it; do so all at once")
            target = target._inserted(coords, values)
        if self.format == "bsr":
            target = target._blocked(self._stored().shape[1:])
        if self.format != "coo" and target._pattern() is self._pattern():
            self._stored()[...] = target._stored()
        else:
            self._become(target)

    def _cleared(self, key: Key) -> Any:
        """Return a copy in which the selected entries are zero, or for COO are gone."""
        selected = self._in_spans(key)
        if axes := key.array_axes:
            coords, lengths = self._entries()[0], tuple(self._shape[axis] for axis in axes)
            keys, points = keys_of(lengths, [coords[axis] for axis in axes], key.points())
            selected = selected & found_in(sort_rows(points), keys)[1]
        if self.format == "coo":
            return self._owning(self._planned(self._pattern().kept(~selected)))
        return self._with_data(where(selected, self.dtype.type(0), self._stored()))

    def _inserted(self, coords: Coords, values: DeviceArray) -> Any:
        """Return a canonical array with more entries, which are distinct and in its order."""
        old = self._pattern()
        added = old.of(tuple(typed(each, old.dtype) for each in self._in_pattern_order(coords)), old.shape)
        pattern, mine, theirs = old.merged(added)
        data = put(spread(self._stored(), (mine,), (pattern.nnz,)), (theirs,), values)
        used = put(put(filled(data, data.shape, False, BOOL), (mine,), True), (theirs,), True)
        return self._of(data, pattern, self._shape)._planned(pattern.kept(used))
