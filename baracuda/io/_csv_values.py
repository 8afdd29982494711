"""Reads columns of strings as numbers, where that loses nothing."""

import warnings
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from baracuda._routines.claims import DamagedFileError
from baracuda.errors import ArgumentError
from baracuda.io._arrow import arrow, compute

_SHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!")
MISSING = ("", "NA", "N/A", "n/a", "NULL", "null", "None", "<NA>", *_SHEET_ERRORS)
_SAMPLE = 256  # cells, which rule most readings out cheaply
_SPACES = " \u00a0\u202f\u2009'\u2019"  # between thousands
_CURRENCIES = "$\u20ac\u00a3\u00a5\u20b9"
_TRUTH = "^(?i:true|false)$"
_INTEGER = r"^-?\d+$"
_PADDED = r"^-?0\d"  # as codes are, whose zeros mean something


def _spelling(decimal: str, grouped: bool = True) -> str:
    groups = "".join(
        rf"|[1-9]\d{{0,2}}(?:[{mark}]\d{{3}})+" for mark in (".,".replace(decimal, ""), _SPACES) if grouped
    )
    number = rf"(?:(?:\d+{groups})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?"
    return rf"^-?(?:{number}|(?i:nan|inf|infinity))$"


_PLAIN = _spelling(".", grouped=False)


class _Column(NamedTuple):
    cells: Any  # with nulls for missing values, and without signs of currency and the like
    marks: tuple[str, ...]  # the decimal marks with which all of them are numbers
    plain: bool = False  # whether Arrow can read them as they are, if that mark is the point


def _all_match(cells: Any, pattern: str) -> bool:
    pc = compute()
    parts = (cells[:_SAMPLE], cells) if len(cells) > _SAMPLE else (cells,)
    return all(pc.all(pc.match_substring_regex(part, pattern), min_count=0).as_py() for part in parts)


def _any_has(cells: Any, pattern: str) -> bool:
    return bool(compute().any(compute().match_substring_regex(cells, pattern)).as_py())


def _undecorated(cells: Any) -> Any:
    """Undo the formats of a spreadsheet's cells: one currency, percentages, and other ways to write a sign."""
    replace = compute().replace_substring_regex
    cells = replace(replace(replace(cells, "^\u2212", "-"), r"^\+", ""), r"^([^(]?)\s?\((.+)\)$", r"-\1\2")
    cells = replace(cells, r"^(\d[\d.,]*)-$", r"-\1")
    for sign in _CURRENCIES:
        if _all_match(cells, f"[{sign}]"):
            cells = replace(cells, rf"[\s{_SPACES}]*[{sign}][\s{_SPACES}]*", "", max_replacements=1)
    return replace(cells, rf"[\s{_SPACES}]*%$", "e-2") if _all_match(cells, "%$") else cells


def _examine(strings: Any, missing: Sequence[str]) -> _Column:
    pc = compute()
    cells = pc.utf8_trim_whitespace(strings)
    absent = pc.is_in(cells, arrow().array(missing, arrow().string()))
    cells = pc.if_else(absent, None, cells) if pc.any(absent).as_py() else cells
    if _all_match(cells, _PLAIN):
        return _Column(cells, (".", ",") if _all_match(cells, _spelling(",")) else (".",), True)
    if not _all_match(cells, r"\d|(?i:nan|inf)"):
        return _Column(cells, ())
    cells = _undecorated(cells)
    return _Column(cells, tuple(mark for mark in ".," if _all_match(cells, _spelling(mark))))


def convert(
    strings: Mapping[str, Any],
    dtypes: Mapping[str, np.dtype[Any]],
    missing: Sequence[str],
    decimal: str | None,
    delimiter: str,
    file: str,
) -> dict[str, Any]:
    """Return Arrow's columns. One with no dtype is text unless all of it is numbers, or truth values."""
    names = [name for name in strings if name not in dtypes or dtypes[name].kind not in "UO"]
    with ThreadPoolExecutor(arrow().cpu_count()) as pool:
        columns = dict(zip(names, pool.map(lambda name: _examine(strings[name], missing), names), strict=True))
        evidence = {each.marks[0] for each in columns.values() if len(each.marks) == 1}
        # Spreadsheets separate by semicolons where the decimal mark is a comma.
        likely = decimal or (evidence.pop() if len(evidence) == 1 else "." if delimiter == "," else None)

        def read(name: str) -> Any:
            column = columns[name]
            if decimal is not None:
                column = column._replace(marks=(decimal,) if decimal in column.marks else ())
            if name not in dtypes and column.cells.null_count == len(column.cells) and _any_has(strings[name], r"\S"):
                return None  # with no number beside it, "NA" may be Namibia
            mark = _choose_mark(column, likely, delimiter, f"column {name!r} of {file}")
            return _values(column, mark, dtypes.get(name), f"column {name!r} of {file}", decimal or likely or ".")

        read_columns = dict(zip(names, pool.map(read, names), strict=True))
    for name, values in read_columns.items():
        if values is None and (decimal or likely or ".") not in columns[name].marks:
            _warn_if_mostly_numbers(columns[name].cells, f"column {name!r} of {file}", decimal or likely or ".")
    return {name: column if read_columns.get(name) is None else read_columns[name] for name, column in strings.items()}


def _choose_mark(column: _Column, likely: str | None, delimiter: str, what: str) -> str | None:
    if len(column.marks) < 2:
        return column.marks[0] if column.marks else None
    if likely is not None:
        return likely
    if (column.plain and delimiter != ";") or not _any_has(column.cells, "[.,]"):
        return "."
    example = _first(column.cells, compute().match_substring_regex(column.cells, "[.,]"))
    raise ArgumentError(
        f"{what} has {example}, whose mark may be decimal or may separate thousands. Pass decimal='.' or decimal=','"
    )


def _first(cells: Any, flagged: Any) -> str:
    row = compute().index(flagged, True).as_py()
    return f"{cells[row].as_py()[:80]!r} in row {row:,}"


def _first_unlike(cells: Any, pattern: str) -> str:
    return _first(cells, compute().invert(compute().match_substring_regex(cells, pattern)))


def _values(column: _Column, mark: str | None, dtype: np.dtype[Any] | None, what: str, expected: str) -> Any:
    """Return the numbers or truth values, or None for text."""
    pa, pc, cells = arrow(), compute(), column.cells
    if dtype is not None and dtype.kind == "b":
        if not _all_match(cells, f"{_TRUTH}|^[01]$"):
            raise DamagedFileError(f"{what} has {_first_unlike(cells, _TRUTH + '|^[01]$')}, which is not true or false")
        return pc.utf8_lower(cells).cast(pa.bool_())
    if mark is None:
        if dtype is not None:
            raise DamagedFileError(
                f"{what} has {_first_unlike(cells, _spelling(expected))}, which is not a number. If that stands for "
                "a missing value, name it in na_values="
            )
        return pc.utf8_lower(cells).cast(pa.bool_()) if _all_match(cells, _TRUTH) else None
    if not (column.plain and mark == "."):
        cells = pc.replace_substring_regex(cells, f"[{'.,'.replace(mark, '')}{_SPACES}]", "")
        cells = pc.replace_substring(cells, mark, ".")
    if dtype is not None:
        return _as_asked(cells, dtype, what)
    if _any_has(cells, _PADDED):
        return None
    if cells.null_count == len(cells) or not _all_match(cells, _INTEGER):
        return cells.cast(pa.float64())
    for kind in (pa.int64(), pa.uint64()):
        try:
            return cells.cast(kind)
        except pa.ArrowInvalid:
            continue
    return None


def _as_asked(cells: Any, dtype: np.dtype[Any], what: str) -> Any:
    pa = arrow()
    if dtype.kind not in "iu":
        return cells.cast(pa.float32() if dtype == np.float32 else pa.float64())
    try:
        return compute().replace_substring_regex(cells, r"\.0*$", "").cast(pa.from_numpy_dtype(dtype))
    except pa.ArrowInvalid as error:
        raise DamagedFileError(f"{what} has a value that does not fit {dtype}: {error}") from None


def _warn_if_mostly_numbers(cells: Any, what: str, mark: str) -> None:
    pc = compute()
    if (pc.mean(pc.match_substring_regex(cells[:_SAMPLE], _spelling(mark))).as_py() or 0) > 0.5:
        warnings.warn(
            f"{what} is kept as text, since it has {_first_unlike(cells, _spelling(mark))}. If that stands for a "
            "missing value, name it in na_values=; for text, pass dtype={name: str}",
            stacklevel=4,
        )
