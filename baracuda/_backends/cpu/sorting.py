"""Sorts and searches in the rows of C-contiguous arrays, on all cores."""

import functools
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from baracuda._host import usable_cores
from baracuda._workers import run_together

_LEAST_PER_CORE = 1 << 16
_LEAST_PACKED_ROW = 64


def sort(out: np.ndarray, values: np.ndarray) -> None:
    def sort_rows(rows: np.ndarray, source: np.ndarray, cores: int) -> None:
        rows[...] = source
        _sort_in_place(rows, cores)

    _share_rows(sort_rows, out, values)


def argsort(out: np.ndarray, values: np.ndarray) -> None:
    """Ties keep their order."""
    _share_rows(_argsort_rows, out, values)


def search(out: np.ndarray, ordered: np.ndarray, values: np.ndarray, right: bool) -> None:
    """Give each value's place in one sorted row."""

    def search_part(places: np.ndarray, part: np.ndarray, cores: int) -> None:
        places[...] = np.searchsorted(ordered, part, "right" if right else "left")

    _share_rows(search_part, out.reshape(-1, 1), values.reshape(-1, 1))


def interpolate(out: np.ndarray, x: np.ndarray, xp: np.ndarray, fp: np.ndarray, left: Any, right: Any) -> None:
    """NumPy's ``interp``, whose search starts from where the last one ended."""

    def interpolate_part(values: np.ndarray, part: np.ndarray, cores: int) -> None:
        values[...] = np.interp(part, xp, fp, left.item(), right.item())

    _share_rows(interpolate_part, out.reshape(-1, 1), x.reshape(-1, 1))


def _share_rows(function: Callable[[np.ndarray, np.ndarray, int], None], out: np.ndarray, values: np.ndarray) -> None:
    """Call ``function`` on runs of rows, each with the number of cores that it may use."""
    out, values = (each.reshape(-1, values.shape[-1]) for each in (out, values))
    cores = max(1, min(usable_cores(), values.size // _LEAST_PER_CORE))
    shares = min(cores, len(values))
    bounds = pairwise(len(values) * share // shares for share in range(shares + 1))
    run_together([functools.partial(function, out[i:j], values[i:j], cores // shares) for i, j in bounds])


def _sort_in_place(rows: np.ndarray, cores: int) -> None:
    if cores == 1:
        rows.sort()
        return
    left = cores // 2
    middle = rows.shape[-1] * left // cores
    rows.partition(middle)
    halves = (rows[:, :middle], left), (rows[:, middle:], cores - left)
    run_together([functools.partial(_sort_in_place, *half) for half in halves])


def _argsort_rows(out: np.ndarray, values: np.ndarray, cores: int) -> None:
    """Sort words that hold a key's leading bits above its position.

    NumPy sorts words with vector instructions, several times faster than its stable argsort runs.
    """
    length = values.shape[-1]
    if values.dtype.kind not in "iuf" or values.itemsize < 4 or length < _LEAST_PACKED_ROW:
        out[...] = np.argsort(values, kind="stable")
        return
    keys = _ordered_bits(values)
    keys -= keys.min()
    position_bits = (length - 1).bit_length()
    dropped = max(0, int(keys.max()).bit_length() + position_bits - 64)
    words = out.view(np.uint64)
    np.right_shift(keys, np.uint64(dropped), out=words)
    words <<= position_bits
    words |= np.arange(length, dtype=np.uint64)
    _sort_in_place(words, cores)
    tied = (words[:, 1:] ^ words[:, :-1]) >> position_bits == 0 if dropped else None
    words &= (1 << position_bits) - 1
    if tied is None:
        return
    if np.count_nonzero(tied) > tied.size // 4:  # most likely the keys themselves are equal
        ranked = np.take_along_axis(keys, out, -1)
        if (ranked[:, :-1] <= ranked[:, 1:]).all():
            return
    _break_ties(out, keys, np.flatnonzero(tied))


def _ordered_bits(values: np.ndarray) -> np.ndarray:
    """Return new unsigned integers in the order of the values. Zeros are equal, and so are NaNs, which go last."""
    signed, unsigned = f"i{values.itemsize}", f"u{values.itemsize}"
    if values.dtype.kind == "u":
        return values.copy()
    sign = np.iinfo(signed).min
    if values.dtype.kind == "i":
        return (values ^ sign).view(unsigned)
    with np.errstate(all="ignore"):
        bits = (values + 0).view(signed)
    flips = bits >> (8 * values.itemsize - 1)
    flips |= sign
    bits ^= flips
    np.copyto(bits, -1, where=np.isnan(values))
    return bits.view(unsigned)


def _break_ties(order: np.ndarray, keys: np.ndarray, tied: np.ndarray) -> None:
    """Finish the runs whose leading bits are equal. ``tied`` counts the pairs of neighbours in them, row by row."""
    length = order.shape[-1]
    order, keys = order.reshape(-1), keys.reshape(-1)

    def keys_at(places: np.ndarray) -> np.ndarray:
        return keys[order[places] + places // length * length]

    firsts = tied + tied // (length - 1)
    inverted = keys_at(firsts) > keys_at(firsts + 1)
    if not inverted.any():
        return
    runs = np.cumsum(np.diff(firsts, prepend=-2) > 1)
    disordered = np.zeros(runs[-1] + 1, bool)
    disordered[runs[inverted]] = True
    firsts = firsts[disordered[runs]]
    chosen = np.zeros(order.size, bool)
    chosen[firsts] = chosen[firsts + 1] = True
    places = np.flatnonzero(chosen)
    order[places] = order[places[np.lexsort((keys_at(places), places // length))]]
