"""Structuring elements."""

import functools
from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._compiler.layout import intern
from baracuda._routines.arguments import as_int, check_fits
from baracuda._routines.conversion import array, as_array
from baracuda.dtypes import BOOL
from baracuda.errors import ArgumentError
from baracuda.ndimage._arguments import as_number, per_axis
from baracuda.ndimage._operands import as_footprint, remember

_MOST_DIMENSIONS = 18  # at which a structure has 387 million elements
_MOST_KEPT = 8


def connectivity_structure(rank: int, connectivity: float) -> np.ndarray:
    return (_structure if rank <= _MOST_KEPT else _structure.__wrapped__)(rank, connectivity)


@functools.lru_cache(64)
def _structure(rank: int, connectivity: float) -> np.ndarray:
    if rank > _MOST_DIMENSIONS:
        raise ArgumentError(
            f"a structure has 3 ** rank elements, so rank must be at most {_MOST_DIMENSIONS}, not {rank}"
        )
    steps = functools.reduce(np.add.outer, [np.array([1, 0, 1], np.uint8)] * rank, np.zeros((), np.uint8))
    return np.asarray(steps <= max(connectivity, 1))


def generate_binary_structure(rank: int, connectivity: int, *, device: Any = None) -> DeviceArray:
    """Return the neighbours, in ``rank`` dimensions, that are a step away along at most ``connectivity`` axes."""
    structure = connectivity_structure(as_int(rank), as_number(connectivity, "connectivity"))
    return remember(array(structure, device=device), structure)


def iterate_structure(structure: Any, iterations: int, origin: Any = None) -> Any:
    """Return the structure with which one dilation does what ``iterations`` do with this one.

    Given an ``origin``, return the new one too.
    """
    source, iterations = as_array(structure), as_int(iterations)
    if iterations < 2:
        return source.copy()
    grown = element = as_footprint(structure)
    check_fits(intern(source._layout.engine, BOOL, tuple(max(iterations * (n - 1) + 1, 0) for n in element.shape)))
    for _ in range(iterations - 1):
        larger = np.zeros([n + taps - 1 for n, taps in zip(grown.shape, element.shape, strict=True)], bool)
        for corner in np.argwhere(element):
            larger[tuple(map(slice, corner, corner + grown.shape))] |= grown
        grown = larger
    result = remember(as_array(grown, source._layout.engine), grown)
    if origin is None:
        return result
    return result, [iterations * each for each in per_axis(origin, source.ndim, "origin")]
