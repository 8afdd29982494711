"""Reading Matrix Market's text.

SciPy 1.17's reader takes "1,5" for 1 and "1.5D+03" for 1.5, and crashes on a last line that ends in a space. So the
numbers go through NumPy's, which refuses what it does not understand.
"""

import warnings
from collections.abc import Callable, Collection, Iterator
from typing import Any

import numpy as np

from baracuda._compiler.layout import Shape
from baracuda.errors import ArgumentError
from baracuda.sparse._coordinates import index_dtype

# The dtype of each field, and how many numbers spell one value.
_FIELDS = {
    **dict.fromkeys(("real", "double"), ("f8", 1)),
    "integer": ("i8", 1),
    "unsigned-integer": ("u8", 1),
    "complex": ("f8", 2),
    "pattern": ("f8", 0),
}
# What an element above the diagonal is, given the one below.
_MIRRORS: dict[str, Callable[..., Any] | None] = {
    "general": None,
    "symmetric": np.positive,
    "skew-symmetric": np.negative,
    "hermitian": np.conjugate,
}


def _banner(line: str) -> list[str]:
    words = line.lower().split()
    expected: list[Collection[str]]
    expected = [("%%matrixmarket", "%matrixmarket"), ("matrix",), ("coordinate", "array"), _FIELDS, _MIRRORS]
    if len(words) != len(expected) or words[0] not in expected[0]:
        raise ArgumentError(f"it should begin like '%%MatrixMarket matrix coordinate real general', not {line[:60]!r}")
    for word, known in zip(words, expected, strict=True):
        if word not in known:
            raise ArgumentError(f"its first line has {word[:60]!r} in the place of {' or '.join(known)}")
    if words[2:4] == ["array", "pattern"]:
        raise ArgumentError("a pattern must have the coordinate format")
    return words[2:]


def _sizes(lines: Iterator[str], names: tuple[str, ...]) -> list[int]:
    line = next((each for each in lines if each.strip() and not each.lstrip().startswith("%")), "")
    words = line.split()
    if len(words) != len(names) or not all(word.isdecimal() for word in words):
        raise ArgumentError(f"after the comments should come its counts of {', '.join(names)}, not {line[:60]!r}")
    return [int(word) for word in words]


def _table(lines: Iterator[str], indices: int, field: str, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the entries, counted from one, and their values."""
    dtype, numbers = _FIELDS[field]
    columns = [("indices", "i8", (indices,)), ("value", dtype, (numbers,))]
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # that there are no entries
            table = np.loadtxt(lines, columns, comments="%", ndmin=1)
    except ValueError as error:
        cause = str(error).partition("; use `usecols`")[0]
        raise ArgumentError(f"in its table of {field} entries, {cause}") from None
    if table.size != count:
        raise ArgumentError(f"it should have {count} entries, and has {table.size}")
    values = np.ascontiguousarray(table["value"]) if numbers else np.ones((count, 1))
    return table["indices"], values.view("c16" if field == "complex" else dtype).reshape(count)


def read_matrix(lines: Iterator[str]) -> tuple[np.ndarray, tuple[np.ndarray, ...] | None, Shape]:
    """Return the values, their rows and columns, and the shape. A dense matrix is its values alone."""
    layout, field, symmetry = _banner(next(lines, ""))
    m, n, *count = _sizes(lines, ("rows", "columns", "entries")[: 2 if layout == "array" else 3])
    mirror = _MIRRORS[symmetry]
    if mirror and m != n:
        raise ArgumentError(f"a {symmetry} matrix must be square, and this has shape {(m, n)}")
    if layout == "array":
        skew = symmetry == "skew-symmetric"
        values = _table(lines, 0, field, (n - skew) * (n - skew + 1) // 2 if mirror else m * n)[1]
        if not mirror:
            return np.ascontiguousarray(values.reshape(n, m).T), None, (m, n)
        dense, (columns, rows) = np.zeros((n, n), values.dtype), np.triu_indices(n, skew)
        dense[columns, rows] = mirror(values)
        dense[rows, columns] = values
        return dense, None, (m, n)

    indices, values = _table(lines, 2, field, *count)
    if (outside := np.flatnonzero((indices < 1).any(1) | (indices[:, 0] > m) | (indices[:, 1] > n))).size:
        place = tuple(indices[outside[0]].tolist())
        raise ArgumentError(f"entry {outside[0] + 1} is at {place}, and indices run from 1 to {(m, n)}")
    rows, columns = (indices.T - 1).astype(index_dtype(max(m, n)))
    if mirror:
        off = rows != columns
        rows, columns, values = np.r_[rows, columns[off]], np.r_[columns, rows[off]], np.r_[values, mirror(values[off])]
    return values, (rows, columns), (m, n)
