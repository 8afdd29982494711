"""An array as a notebook shows it: what it is, its corners, and a heat map. Only what is shown is downloaded."""

from typing import Any

import numpy as np

from baracuda._array.core import SCALAR, DeviceArray
from baracuda._array.peeking import corners_of, peek
from baracuda._inspection import display
from baracuda._inspection.display import tag, text
from baracuda._inspection.heat_map import heat_map
from baracuda._rounding import ceil_div

_EDGE = 3  # the items shown at each end of a long axis
_EDGE_OF_A_VECTOR = 5
_MAX_SAMPLES = 224  # along each side of the heat map
_MAX_CHANNELS = 4
_FEW_DIGITS, _NUMPYS_DIGITS = 4, 8


def as_html(array: DeviceArray) -> str:
    facts = [str(array.dtype), array.device]
    if not array.ndim:
        value = tag("span", text(str(array.get()[()])), display.MONO)
        kind = "scalar" if array._flags & SCALAR else "shape ()"
        return display.panel(value, tag("span", text(" · ".join([kind, *facts])), f"{display.MUTED};margin-left:10px"))

    sizes = [display.counted(array.size, "element"), display.byte_count(array.nbytes)]
    facts = [f"shape {array.shape}", *facts, *sizes]
    if not array.size:
        return display.panel(display.heading("DeviceArray", *facts))

    key = _plane(array.shape)
    part = array[key]
    body = _vector(part) if part.ndim == 1 else _matrix(part)
    if array.ndim > 2:
        facts.append(f"showing [{', '.join(':' if each == slice(None) else '0' for each in key)}]")
    return display.panel(display.heading("DeviceArray", *facts), body)


def _plane(shape: tuple[int, ...]) -> tuple[Any, ...]:
    """Return the index of the matrix to show: the first one, or an image's first channel."""
    axes = [axis for axis, n in enumerate(shape) if n > 1]
    if len(axes) > 2 and shape[axes[-1]] <= _MAX_CHANNELS < min(shape[axes[-2]], shape[axes[-3]]):
        axes.pop()
    shown = [*axes[::-1], *(axis for axis in reversed(range(len(shape))) if axis not in axes)][:2]
    return tuple(slice(None) if axis in shown else 0 for axis in range(len(shape)))


def _places(n: int, edge: int) -> list[int | None]:
    """Return the indices to show along an axis, with None for a gap."""
    return list(range(n)) if n <= 2 * edge + 2 else [*range(edge), None, *range(n - edge, n)]


def _vector(array: DeviceArray) -> str:
    places = _places(len(array), _EDGE_OF_A_VECTOR)
    (values,) = peek(array, [(corners_of(array._layout, _EDGE_OF_A_VECTOR, [None in places]), array._offset)])
    return _table(values.reshape(1, -1), None, places)


def _matrix(array: DeviceArray) -> str:
    height, width = array.shape
    rows, columns = _places(height, _EDGE), _places(width, _EDGE)
    shown = [[each for each in places if each is not None] for places in (rows, columns)]
    grid = array[:: ceil_div(height, _MAX_SAMPLES), :: ceil_div(width, _MAX_SAMPLES)]
    parts = [(grid._layout, grid._offset)]
    if grid.shape == array.shape:
        (sample,) = peek(array, parts)
        corners = sample[np.ix_(*shown)]
    else:
        parts.append((corners_of(array._layout, _EDGE, [None in rows, None in columns]), array._offset))
        sample, corners = peek(array, parts)
    table = _table(corners.reshape(len(shown[0]), -1), rows, columns)
    style = "display:flex;flex-wrap:wrap;align-items:flex-start;gap:8px 24px"
    return tag("div", table + heat_map(sample, (height, width)), style)


def _words(values: np.ndarray) -> list[str]:
    """Return the values as NumPy prints them, all to the same places: few, if those tell them apart."""
    flat = values.ravel()
    if flat.dtype.kind not in "biuc":
        flat = flat if flat.dtype in (np.float16, np.float32, np.float64) else flat.astype(np.float32)

    def to(places: int | None) -> list[str]:
        printed = np.array2string(flat, 1 << 20, places, separator="\0", threshold=flat.size, floatmode="maxprec_equal")
        return [each.strip() for each in printed[1:-1].split("\0")]

    words = to(None)
    if np.get_printoptions()["precision"] != _NUMPYS_DIGITS:  # the user's choice
        return words
    shorter = map(to, range(_FEW_DIGITS, _NUMPYS_DIGITS))
    return next((each for each in shorter if len(set(each)) == len(set(words))), words)


def _table(values: np.ndarray, rows: list[int | None] | None, columns: list[int | None]) -> str:
    cell = f"{display.CELL};text-align:right;{display.MONO}"
    label = f"{cell};{display.MUTED}"
    row_label = f"{label};border-right:{display.RULE}"
    words = iter(_words(values))

    titles = [tag("th", "…" if column is None else str(column), label) for column in columns]
    corner = tag("th", "", row_label) if rows else ""
    lines = [tag("tr", corner + "".join(titles), f"{display.ROW};border-bottom:{display.RULE}")]
    for row in rows or [0]:
        cells = [tag("th", "⋮" if row is None else str(row), row_label)] if rows else []
        for column in columns:
            if row is None or column is None:
                cells.append(tag("td", "…" if row is not None else "" if column is None else "⋮", label))
            else:
                cells.append(tag("td", text(next(words)), cell))
        lines.append(tag("tr", "".join(cells), display.ROW))
    return tag("table", "".join(lines), display.TABLE)
