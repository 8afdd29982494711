"""Turning users' indices into patterns, and noticing when they change afterwards."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.data_errors import outside_capture
from baracuda._array.operands import stamp
from baracuda._compiler.layout import Shape
from baracuda._routines.conversion import asarray, check_numeric, where_it_is
from baracuda.dtypes import kind
from baracuda.errors import ArgumentError, DeviceError, ShapeError
from baracuda.sparse._coordinates import fetch, index_dtype
from baracuda.sparse._pattern import Compressed, Pattern

# An ndarray or a DeviceArray. Indices are checked where they are, so those from the host cost no wait.
Indices = Any


def as_indices(value: Any, name: str) -> Indices:
    """Return a vector of signed integers. One on a device is a copy, so that what is checked is what is used."""
    array = where_it_is(value)
    if array.ndim != 1:
        raise ShapeError(f"{name} should be 1-D, and has shape {array.shape}")
    given = check_numeric(array.dtype)
    with np.errstate(all="ignore"):
        whole = array.real.astype(index_dtype(0, given), copy=isinstance(array, DeviceArray))
        if kind(given) in "fc" and not (whole == array).all():
            raise ArgumentError(f"{name} must hold whole numbers")
    return whole


def _extremes(indices: Indices) -> tuple[Any, Any]:
    return (indices.min(), indices.max()) if indices.size else (0, -1)


def _length(name: str, least: int, greatest: int, length: int | None) -> int:
    """Return the length of an axis, inferred from its indices if it is None, having checked them against it."""
    if least < 0:
        raise ArgumentError(f"{name} must be >= 0, and the least is {least}")
    if length is None and greatest < 0:
        raise ShapeError("unable to infer the dimensions from no entries; pass shape=")
    if length is not None and greatest >= length:
        raise ArgumentError(f"{name} must be < {length}, and the greatest is {greatest}")
    return greatest + 1 if length is None else length


def checked_coords(given: Sequence[Any], shape: Shape | None, device: str) -> Pattern:
    coords = [as_indices(each, f"the indices of axis {axis}") for axis, each in enumerate(given)]
    if not coords or (shape is not None and len(coords) != len(shape)):
        raise ShapeError(f"mismatching number of index arrays: got {len(coords)} for shape {shape}")
    if len(lengths := {each.size for each in coords}) > 1:
        raise ShapeError(f"all index arrays must have the same length, and they have {sorted(lengths)}")
    found = fetch(*[extreme for each in coords for extreme in _extremes(each)])
    shape = tuple(
        _length(f"the indices of axis {axis}", found[2 * axis], found[2 * axis + 1], shape[axis] if shape else None)
        for axis in range(len(coords))
    )
    return Pattern([asarray(each, device=device) for each in coords], shape)


def checked_compressed(given: Sequence[Any], shape: Shape | None, device: str) -> Compressed:
    """``given`` is ``indices`` and ``indptr``. As in SciPy, indices past the end of the last row are dropped."""
    indices, indptr = as_indices(given[0], "indices"), as_indices(given[1], "indptr")
    majors, minors = shape or (max(indptr.size - 1, 0), None)
    if indptr.size != majors + 1:
        raise ShapeError(f"index pointer size {indptr.size} should be {majors + 1}")
    first, last, falls, *extremes = fetch(indptr[0], indptr[-1], (indptr[1:] < indptr[:-1]).any(), *_extremes(indices))
    if first:
        raise ArgumentError(f"index pointer should start with 0, not {first}")
    if falls:
        raise ArgumentError("indptr must be a non-decreasing sequence")
    if last > indices.size:
        raise ArgumentError(f"the index pointer ends at {last}, and there are only {indices.size} indices")
    if last < indices.size:
        indices = indices[:last]
        extremes = fetch(*_extremes(indices))
    minors = _length("indices", extremes[0], extremes[1], minors)
    return Compressed([asarray(each, device=device) for each in (indices, indptr)], (majors, minors))


def _stamp(array: DeviceArray) -> tuple[Any, ...] | None:
    """Return what changes whenever an array may have, or None if another library could write to it unseen."""
    state = stamp(array, even_in_graphs=True)  # a graph keeps the pattern that it was captured with
    return state and (array._buffer, *state)


class Structure:
    """A pattern, and the copies of its indices that the user holds and may write to, if there are any."""

    __slots__ = ("_pattern", "_stamps", "public")

    def __init__(self, pattern: Pattern, public: Sequence[DeviceArray] = (), same: bool = True) -> None:
        """Without ``same``, the public arrays are yet to be checked."""
        self._pattern, self.public = pattern, tuple(public)
        self._stamps = [_stamp(each) if same else None for each in public]

    def exposed(self) -> tuple[DeviceArray, ...]:
        """Return the user's arrays. They may be half way through a change, so nothing is checked."""
        if not self.public:
            with outside_capture(*self._pattern.arrays):
                copies = tuple(each.copy() for each in self._pattern.arrays)
            self._stamps, self.public = [_stamp(each) for each in copies], copies
        return self.public

    def rebound(self, public: Sequence[DeviceArray]) -> "Structure":
        return Structure(self._pattern, public, same=False)

    def current(self) -> Any:
        """Return the pattern that the user's arrays now describe."""
        if self.public:
            for array, seen in zip(self.public, self._stamps, strict=True):
                if seen is None or seen != _stamp(array):
                    self._refresh()
                    break
        return self._pattern

    def _refresh(self) -> None:
        old, stamps = self._pattern, [_stamp(each) for each in self.public]
        device = old.arrays[0].device
        if strays := {each.device for each in self.public} - {device}:
            raise DeviceError(f"the array is on {device}, and some of its indices are on {strays.pop()}")
        if not self._unchanged():
            check = checked_compressed if isinstance(old, Compressed) else checked_coords
            self._pattern = check(self.public, old.shape, device)
        self._stamps = stamps

    def _unchanged(self) -> bool:
        held = self._pattern.arrays
        if [(each.shape, each.dtype) for each in held] != [(each.shape, each.dtype) for each in self.public]:
            return False
        return not any(fetch(*[(ours != theirs).any() for ours, theirs in zip(held, self.public, strict=True)]))
