"""The token by which Dask names an array: a hash of its elements, computed where they are.

Dask would otherwise pickle the array, and so copy it to the host at least twice.
"""

import hashlib
import weakref
from typing import Any

import numpy as np
from dask.tokenize import normalize_token

from baracuda._array.core import SCALAR, DeviceArray
from baracuda._array.operands import stamp
from baracuda._engine.buffer import Buffer
from baracuda._routines.conversion import ascontiguousarray
from baracuda._routines.joining import stack
from baracuda._routines.ranges import arange
from baracuda.errors import DTypeError

# Up to this many bytes are read as soon as a hash of them would be.
_HASHED_ON_HOST = 1024
# Two hashes of 64 bits. Each has a step between positions, and then the shifts and odd factors of a mixing function.
_LANES = (
    (0x9E3779B97F4A7C15, (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), 31),
    (0xD1B54A32D192ED03, (33, 0xFF51AFD7ED558CCD), (33, 0xC4CEB9FE1A85EC53), 33),
)

# The latest digest of a view of each buffer, with that view's stamp.
_known: weakref.WeakKeyDictionary[Buffer, tuple[Any, str]] = weakref.WeakKeyDictionary()


def token_of(array: DeviceArray) -> tuple[Any, ...]:
    """Equal for arrays on one device with the same bits and order in memory, in any process."""
    scalar = bool(array._flags & SCALAR)
    return "baracuda", array.device, array.dtype.name, array.shape, _order(array), scalar, _digest(array)


def _order(array: DeviceArray) -> tuple[int, ...]:
    """The axes from the outermost. The last bits of a sum follow it, and so does ``ravel("K")``."""
    layout = array._layout
    axes = [axis for axis, length in enumerate(layout.shape) if length > 1 and layout.size]
    return tuple(sorted(axes, key=lambda axis: -abs(layout.strides[axis])))


def _digest(array: DeviceArray) -> str:
    if not array.size:
        return ""
    state = stamp(array)
    seen, digest = _known.get(array._buffer, (None, ""))
    if state is None or state != seen:
        digest = hashlib.blake2b(_summary(array).get().tobytes(), digest_size=16).hexdigest()
        _known[array._buffer] = state, digest
    return digest


def _summary(array: DeviceArray) -> DeviceArray:
    if array.nbytes <= _HASHED_ON_HOST:
        return array
    try:
        words = ascontiguousarray(array).reshape(-1).view(f"u{min(array.itemsize, 8)}")
        return stack([_mixed_sum(words, *lane) for lane in _LANES])
    except DTypeError:  # the device has no 64-bit integers
        return array


def _mixed_sum(words: DeviceArray, step: int, first: tuple[int, int], second: tuple[int, int], last: int) -> Any:
    def mix(x: DeviceArray) -> DeviceArray:
        for shift, factor in (first, second):
            x = (x ^ x >> shift) * factor
        return x ^ x >> last

    # The positions are mixed too, or a progression in the data could cancel theirs.
    return mix(words ^ mix(arange(1, words.size + 1, dtype=np.uint64, device=words.device) * step)).sum()


normalize_token.register(DeviceArray, token_of)
