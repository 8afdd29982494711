"""Padding arrays.

Where each new element is a copy of an old one, the whole result is one gather, which can fuse with what reads it. The
other modes write the array into the middle of the result, which fuses with what makes it, and then fill the borders.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from baracuda._array import primitives
from baracuda._array.core import READ_ONLY, DeviceArray
from baracuda._array.elementwise import Fixed, apply, assign, blank, copy, full
from baracuda._array.tracing import traced
from baracuda._compiler.layout import Layout
from baracuda._ops.table import OPS
from baracuda._routines import quantiles, reductions, statistics, ufuncs
from baracuda._routines.arguments import as_axis, check_fits, is_fortran, never_scalar, ordered_layout, relabel
from baracuda._routines.conversion import as_array, cast, on_host, where_it_is
from baracuda._routines.manipulation import flip, moveaxis, narrow, squeeze, transpose
from baracuda._routines.ranges import linspace
from baracuda.dtypes import DType, kind
from baracuda.errors import ArgumentError, ArgumentTypeError, ShapeError, translate

__all__ = ["pad"]

Pairs = Sequence[tuple[Any, Any]]  # for each axis, something for before it and for after it

_LARGE = 1 << 24  # bytes
_STATISTICS: dict[str, Callable[..., DeviceArray]] = {
    "maximum": reductions.max,
    "mean": statistics.mean,
    "median": quantiles.median,
    "minimum": reductions.min,
}
# Each mode's one keyword, and its default.
_KEYWORDS: dict[str, dict[str, Any]] = {
    "constant": {"constant_values": 0},
    "edge": {},
    "empty": {},
    "linear_ramp": {"end_values": 0},
    "reflect": {"reflect_type": "even"},
    "symmetric": {"reflect_type": "even"},
    "wrap": {},
    **{mode: {"stat_length": None} for mode in _STATISTICS},
}


def pad(array: Any, pad_width: Any, mode: Any = "constant", **kwargs: Any) -> DeviceArray:
    """Return a copy with ``pad_width`` more elements before and after each axis.

    A width, like the value of a keyword, is one number, a (before, after) pair, or a pair for each axis; ``pad_width``
    may also be a dict by axis. The modes, with their keywords, are:

    - "constant" (``constant_values``), "edge", "wrap" and "empty";
    - "reflect" and "symmetric" (``reflect_type``, "even" or "odd");
    - "linear_ramp" (``end_values``);
    - "maximum", "mean", "median" and "minimum" (``stat_length``);
    - a function ``f(vector, widths, axis, kwargs)``, which fills the ends of each row in turn, and so is slow.
    """
    a = as_array(array)
    if type(pad_width) is int and type(mode) is str and mode == "constant" and not kwargs:
        return _with_zeros(a, None, pad_width)
    widths = _widths(pad_width, a.ndim)
    layout = _padded_layout(a._layout, widths)
    if callable(mode):
        return _by_function(a, widths, mode, kwargs)
    if not isinstance(mode, str) or mode not in _KEYWORDS:
        raise ArgumentError(f"mode {mode!r} is not supported; the modes are {', '.join(_KEYWORDS)}, or a function")
    if unsupported := kwargs.keys() - _KEYWORDS[mode].keys():
        raise ArgumentError(f"unsupported keyword arguments for mode {mode!r}: {', '.join(sorted(unsupported))}")
    setting = next(iter((_KEYWORDS[mode] | kwargs).values()), None)
    if mode == "constant":
        return _with_constants(a, widths, _pairs(setting, a.ndim, "constant_values"))
    if mode == "empty":
        return _framed(a, widths, blank(layout))
    if not a.size:
        for axis, (n, pair) in enumerate(zip(a.shape, widths, strict=True)):
            if not n and any(pair):
                raise ShapeError(f"can't extend empty axis {axis} using modes other than 'constant' or 'empty'")
        return blank(layout)
    if mode in ("edge", "wrap") or (mode in ("reflect", "symmetric") and setting != "odd"):
        slim = all(4 * max(pair) < n for n, pair in zip(a.shape, widths, strict=True))
        if slim and a.itemsize < 4 and a.nbytes >= _LARGE:
            # A gather moves elements singly, which for narrow ones takes longer than their memory does.
            return _add_copies(_framed(a, widths, blank(layout)), widths, mode)
        return _gathered(a, None, widths, mode)
    padded = _framed(a, widths, blank(layout))
    if mode == "linear_ramp":
        _add_ramps(padded, widths, _pairs(setting, a.ndim, "end_values"))
    elif mode in ("reflect", "symmetric"):
        _add_odd_reflections(padded, widths, repeats_edge=mode == "symmetric")
    else:
        lengths = [(None, None)] * a.ndim if setting is None else _lengths(setting, a.ndim, "stat_length")
        _add_statistics(padded, widths, lengths, mode)
    return padded


def _pairs(value: Any, ndim: int, name: str) -> Pairs:
    values = where_it_is(value)
    if values.ndim < 3 and values.size in (1, 2) and values.shape != (2, 1):
        flat = values.reshape(-1)
        first = flat[0]
        return [(first, first if flat.size == 1 else flat[1])] * ndim
    if values.ndim > 2 or values.shape[-1] not in (1, 2) or values.shape[0] not in (1, ndim):
        raise ShapeError(f"{name} must be a number, a pair, or a pair for each of {ndim} axes, not {values.shape}")
    # As in NumPy, these become Python numbers, which are weakly typed where those above are not.
    rows = values.tolist() if isinstance(values, np.ndarray) else values
    return [(rows[axis % len(rows)][0], rows[axis % len(rows)][-1]) for axis in range(ndim)]


def _lengths(value: Any, ndim: int, name: str) -> Pairs:
    try:
        lengths = tuple((round(first), round(second)) for first, second in _pairs(on_host(value), ndim, name))
    except (TypeError, ValueError, OverflowError) as error:
        raise translate(error) from None
    if any(min(pair) < 0 for pair in lengths):
        raise ArgumentError(f"{name} can't contain negative values, and is {value}")
    return lengths


def _widths(pad_width: Any, ndim: int) -> Pairs:
    if type(pad_width) is int and pad_width >= 0:
        return ((pad_width, pad_width),) * ndim
    if isinstance(pad_width, dict):
        by_axis = {as_axis(axis, ndim): _widths(width, 1)[0] for axis, width in pad_width.items()}
        return tuple(by_axis.get(axis, (0, 0)) for axis in range(ndim))
    host = on_host(pad_width)
    if host.dtype.kind not in "iu":
        raise ArgumentTypeError(f"`pad_width` must be of integral type, not {host.dtype}")
    return _lengths(host, ndim, "pad_width")


def _padded_layout(layout: Layout, widths: Pairs) -> Layout:
    shape = tuple([before + n + after for n, (before, after) in zip(layout.shape, widths, strict=True)])
    return check_fits(ordered_layout(layout.engine, layout.dtype, shape, "F" if is_fortran(layout) else "C"))


def _fixed(name: str, *operands: Any) -> DeviceArray:
    """Apply an operation to indices. Its numbers follow from shapes, so equal pads share their indices."""
    return apply(OPS[name], [Fixed(each) if type(each) is int else each for each in operands])


def _origins(places: DeviceArray, n: int, width: tuple[int, int], mode: str) -> DeviceArray:
    """Return which of ``n`` old elements each place along a padded axis copies."""
    index = _fixed("subtract", places, width[0])
    if mode == "edge" or n == 1:
        return _fixed("clip", index, 0, n - 1)
    # A remainder is slow, and only pads that are wider than the array need one.
    wide = max(width) >= n
    if mode == "wrap":
        # A gather counts negative indices from the end.
        if wide:
            return _fixed("remainder", index, n)
        return _fixed("where", _fixed("less", index, n), index, _fixed("subtract", index, n))
    doubled = int(mode == "symmetric")
    period = 2 * (n - 1 + doubled)
    index = (
        _fixed("remainder", index, period) if wide else _fixed("maximum", index, _fixed("subtract", -doubled, index))
    )
    return _fixed("minimum", index, _fixed("subtract", period - doubled, index))


@traced
def _gathered(a: DeviceArray, _: None, widths: Pairs, mode: str) -> DeviceArray:
    layout = _padded_layout(a._layout, widths)
    axes = [axis for axis, pair in enumerate(widths) if any(pair)]
    if not axes:
        return never_scalar(copy(a, layout))
    if is_fortran(a._layout):
        return relabel(_gathered(transpose(a), None, widths[::-1], mode), layout)
    strides = a._layout.strides
    source = a._layout.restride(
        (*layout.shape, *(a.shape[axis] for axis in axes)),
        (*(0 if axis in axes else stride for axis, stride in enumerate(strides)), *(strides[axis] for axis in axes)),
    )
    indices = []
    for axis in axes:
        places = primitives.positions(layout.engine, (layout.shape[axis],) + (1,) * (a.ndim - axis - 1))
        indices.append(_origins(places, a.shape[axis], widths[axis], mode))
    return primitives.gather(a._view(source, flags=READ_ONLY), indices)


@traced
def _with_zeros(a: DeviceArray, _: None, width: int) -> DeviceArray:
    return pad(a, width, constant_values=0)


def _with_constants(a: DeviceArray, widths: Pairs, values: Pairs) -> DeviceArray:
    layout = _padded_layout(a._layout, widths)
    constants = [(_as_element(first, a.dtype), _as_element(second, a.dtype)) for first, second in values]
    flat = [each for pair in constants for each in pair]
    if all(isinstance(each, np.generic) for each in flat) and len({each.tobytes() for each in flat}) == 1:
        # The planner fills only what is not then overwritten.
        return _framed(a, widths, full(layout, flat[0]))
    padded = _framed(a, widths, blank(layout))
    for axis, pair in enumerate(constants):
        for (border, _), constant in zip(_sides(padded, widths, axis), pair, strict=True):
            assign(border, constant)
    return padded


def _as_element(value: Any, dtype: DType) -> Any:
    if isinstance(value, DeviceArray):
        return cast(value, dtype, copy=False)
    cell = np.empty(1, dtype)
    try:
        with np.errstate(all="ignore"):
            cell[:] = value
    except (TypeError, ValueError, OverflowError) as error:
        raise translate(error) from None
    return cell[0]


def _inner(padded: DeviceArray, widths: Pairs, first_axis: int) -> DeviceArray:
    """Return the view that leaves out the padding of ``first_axis`` and of the axes after it."""
    for axis in range(first_axis, padded.ndim):
        padded = narrow(padded, axis, widths[axis][0], padded.shape[axis] - widths[axis][1])
    return padded


def _framed(a: DeviceArray, widths: Pairs, padded: DeviceArray) -> DeviceArray:
    assign(_inner(padded, widths, 0), a)
    return padded


def _sides(padded: DeviceArray, widths: Pairs, axis: int) -> Iterator[tuple[DeviceArray, DeviceArray]]:
    """Yield the border and the old elements for each end of an axis. The corners with earlier axes are included."""
    band = _inner(padded, widths, axis + 1)
    start, stop = widths[axis][0], padded.shape[axis] - widths[axis][1]
    for border in narrow(band, axis, 0, start), narrow(band, axis, stop, None):
        yield border, narrow(band, axis, start, stop)


def _add_copies(padded: DeviceArray, widths: Pairs, mode: str) -> DeviceArray:
    """Each border is shorter than the old elements beside it."""
    for axis in range(padded.ndim):
        for side, (border, old) in enumerate(_sides(padded, widths, axis)):
            if side:
                border, old = flip(border, axis), flip(old, axis)
            count, skipped = border.shape[axis], int(mode == "reflect")
            if mode == "wrap":
                assign(border, narrow(old, axis, old.shape[axis] - count, None))
            else:
                assign(border, flip(narrow(old, axis, skipped, 1 if mode == "edge" else skipped + count), axis))
    return padded


def _add_ramps(padded: DeviceArray, widths: Pairs, ends: Pairs) -> None:
    for axis in range(padded.ndim):
        for side, (border, old) in enumerate(_sides(padded, widths, axis)):
            if side:
                border, old = flip(border, axis), flip(old, axis)
            if border.size:
                edge = squeeze(narrow(old, axis, 0, 1), axis)
                count = border.shape[axis]
                assign(border, linspace(ends[axis][side], edge, count, False, dtype=padded.dtype, axis=axis))


def _add_statistics(padded: DeviceArray, widths: Pairs, lengths: Pairs, mode: str) -> None:
    statistic = functools.partial(_STATISTICS[mode], keepdims=True)
    for axis in range(padded.ndim):
        if 0 in lengths[axis] and mode in ("maximum", "minimum"):
            raise ArgumentError(f"stat_length of 0 yields no value for padding with the {mode}")
        of_all = None
        for side, (border, old) in enumerate(_sides(padded, widths, axis)):
            if not border.size:
                continue
            n, length = old.shape[axis], lengths[axis][side]
            if length is not None and length < n:
                value = statistic(narrow(old, axis, n - length, n) if side else narrow(old, axis, 0, length), axis)
            else:
                value = of_all = statistic(old, axis) if of_all is None else of_all
            assign(border, ufuncs.rint(value) if kind(padded.dtype) in "iu" and kind(value.dtype) == "f" else value)


def _add_odd_reflections(padded: DeviceArray, widths: Pairs, repeats_edge: bool) -> None:
    """Each round mirrors all the whole periods that there are so far, so that values are rounded as NumPy's are."""
    for axis, pair in enumerate(widths):
        band = _inner(padded, widths, axis + 1)
        total, missing = band.shape[axis], list(pair)
        n = total - sum(pair)
        if n == 1:
            for border, old in _sides(padded, widths, axis):
                assign(border, old)
            continue
        skipped = 0 if repeats_edge else 1
        while any(missing):
            reach = (total - sum(missing) - skipped) // (n - skipped) * (n - skipped)
            for side, line in enumerate((band, flip(band, axis))):
                edge, count = missing[side], min(reach, missing[side])
                mirrored = flip(narrow(line, axis, edge + skipped, edge + skipped + count), axis)
                assign(narrow(line, axis, edge - count, edge), 2 * narrow(line, axis, edge, edge + 1) - mirrored)
                missing[side] -= count


def _by_function(a: DeviceArray, widths: Pairs, function: Callable[..., Any], kwargs: dict[str, Any]) -> DeviceArray:
    padded = _framed(a, widths, full(_padded_layout(a._layout, widths), 0))
    for axis, pair in enumerate(widths):
        rows = moveaxis(padded, axis, -1)
        for index in np.ndindex(rows.shape[:-1]):
            function(rows[(*index, ...)], pair, axis, kwargs)
    return padded
