"""Reads columns of strings as numbers, where that loses nothing."""

import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from baracuda._routines.claims import DamagedFileError
from baracuda._routines.text_files import SHEET_ERRORS
from baracuda.errors import ArgumentError
from baracuda.io._arrow import arrow, compute
from baracuda.io._columns import EXACT_IN_FLOAT64

_MISSING = ("", "NA", "N/A", "n/a", "NULL", "null", "None", "<NA>", *SHEET_ERRORS)
_SAMPLE = 256  # cells, which rule most readings out cheaply
_SPACES = " \u00a0\u202f\u2009'\u2019"  # between thousands
_CURRENCIES = "$\u20ac\u00a3\u00a5\u20b9"
_TRUTH = "^(?i:true|false)$"
_INTEGER = r"^-?\d+$"
_PADDED = r"^[-+]?0[\dxX]"  # as codes are, whose zeros mean something
_EITHER = r"^[-+]?(?:\d+|[1-9]\d{0,2}\.\d{3})(?:[eE][-+]?\d+)?$|^[-+]?[nNiI]"  # plain, and a number with either mark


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
    numbers: Any = None  # what they are with a point, if that is known already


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


def _where_not_in(values: Any, absent: Any) -> Any:
    flags = compute().is_in(values, absent)
    return compute().if_else(flags, None, values) if compute().any(flags).as_py() else values


def _nulled(cells: Any, words: Sequence[str]) -> Any:
    return _where_not_in(cells, arrow().array(words, arrow().string())) if words else cells


def _cast(cells: Any, kind: Any) -> Any:
    """Return None if a cell is not of the type. Arrow goes on past such a cell, slowly, so a sample is tried first."""
    try:
        sample = cells[:_SAMPLE].cast(kind)
        return cells.cast(kind) if len(cells) > _SAMPLE else sample
    except arrow().ArrowInvalid:
        return None


def _as_usual(cells: Any) -> _Column | None:
    """Read integers or fractions as programs write them, without the patterns, which are slow."""
    pa, pc = arrow(), compute()
    if cells.null_count == len(cells):
        return None
    if (numbers := _cast(cells, pa.int64())) is not None:
        marks: tuple[str, ...] = (".", ",")
    else:
        numbers = _cast(cells, pa.float64())
        if numbers is None or not pc.any(pc.less(pc.floor(numbers), numbers)).as_py():
            return None
        marks = (".", ",") if _all_match(cells, _EITHER) else (".",)
    return None if _any_has(cells, _PADDED) else _Column(cells, marks, True, numbers)


def _examine(strings: Any, na_values: Sequence[str]) -> _Column:
    if usual := _as_usual(strings):
        return usual
    cells = _nulled(compute().utf8_trim_whitespace(strings), [*_MISSING, *na_values])
    if _all_match(cells, _PLAIN):
        return _Column(cells, (".", ",") if _all_match(cells, _spelling(",")) else (".",), True)
    if not _all_match(cells, r"\d|(?i:nan|inf)"):
        return _Column(cells, ())
    cells = _undecorated(cells)
    return _Column(cells, tuple(mark for mark in ".," if _all_match(cells, _spelling(mark))))


def convert(
    strings: Mapping[str, Any],
    chosen: Sequence[str],
    dtypes: Mapping[str, np.dtype[Any]],
    na_values: Sequence[str],
    decimal: str | None,
    delimiter: str,
    file: str,
) -> dict[str, Any]:
    """Return the chosen columns as Arrow's. One with no dtype is text unless all of it is numbers, or truth values."""
    numeric = {name: each for name, each in strings.items() if name not in dtypes or dtypes[name].kind != "U"}
    sentinels = [each for each in na_values if re.fullmatch(_PLAIN, each)]

    def examine(names: Iterable[str]) -> dict[str, _Column]:
        names = [name for name in names if name in numeric]
        return dict(zip(names, pool.map(lambda name: _examine(strings[name], na_values), names), strict=True))

    def read(name: str) -> Any:
        column, what = columns[name], f"column {name!r} of {file}"
        # Where the other columns have points, and commas could part the fields, "1,2" is more likely a list.
        if only := decimal or ("." if len(evidence) == 2 and delimiter != ";" and name not in dtypes else None):
            column = column._replace(marks=(only,) if only in column.marks else ())
        if name not in dtypes and column.cells.null_count == len(column.cells) and _any_has(texts[name], r"\S"):
            return None  # with no number beside it, "NA" may be Namibia
        mark = _choose_mark(column, likely, delimiter, what)
        return _without(_values(column, mark, dtypes.get(name), what, likely or "."), sentinels)

    texts = {name: _nulled(strings[name], na_values) for name in chosen}
    with ThreadPoolExecutor(arrow().cpu_count()) as pool:
        columns = witnesses = examine(chosen)
        if decimal is None and len(chosen) < len(strings) and any(map(_depends_on_others, columns.values())):
            witnesses = columns | examine(strings.keys() - chosen)  # a column must read the same, whichever are chosen
        evidence = {each.marks[0] for each in witnesses.values() if len(each.marks) == 1}
        # Spreadsheets separate by semicolons where the decimal mark is a comma.
        likely = decimal or (min(evidence) if len(evidence) == 1 else "." if delimiter == "," else None)
        found = dict(zip(columns, pool.map(read, columns), strict=True))
    for name, values in found.items():
        if values is None and (likely or ".") not in columns[name].marks:
            _warn_if_mostly_numbers(columns[name].cells, f"column {name!r} of {file}", likely or ".")
    return {name: texts[name] if found.get(name) is None else found[name] for name in chosen}


def _depends_on_others(column: _Column) -> bool:
    return column.marks == (",",) or _is_in_doubt(column)


def _is_in_doubt(column: _Column) -> bool:
    whole = column.numbers is not None and arrow().types.is_integer(column.numbers.type)
    return len(column.marks) == 2 and not whole and _any_has(column.cells, "[.,]")


def _without(values: Any, sentinels: Sequence[str]) -> Any:
    """Make nulls of the numbers that stand for them, however they are spelled: -999 as well as -999.0."""
    if values is None or not sentinels or values.type == arrow().bool_():
        return values
    if arrow().types.is_floating(values.type):
        return _where_not_in(values, arrow().array(sentinels).cast(values.type))
    limits = np.iinfo(values.type.to_pandas_dtype())
    whole = [each for each in map(Decimal, sentinels) if each.is_finite() and limits.min <= each <= limits.max]
    return _where_not_in(values, arrow().array([int(each) for each in whole if each == int(each)], values.type))


def _choose_mark(column: _Column, likely: str | None, delimiter: str, what: str) -> str | None:
    if not _is_in_doubt(column):
        return column.marks[0] if column.marks else None
    # Between commas, 1.250 is nearly always as it seems, and one odd column must not make it a thousand times more.
    if likely is not None and not (likely == delimiter == "," and column.plain):
        return likely
    if likely is None and column.plain and delimiter != ";":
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
    if column.numbers is not None and mark == "." and (dtype is None or dtype == column.numbers.type.to_pandas_dtype()):
        return column.numbers
    if not (column.plain and mark == "."):
        cells = pc.replace_substring_regex(cells, f"[{'.,'.replace(mark, '')}{_SPACES}]", "")
        cells = pc.replace_substring(cells, mark, ".")
    if dtype is not None:
        return _as_asked(cells, dtype, what)
    if _any_has(cells, _PADDED):
        return None
    if cells.null_count == len(cells) or not _all_match(cells, _INTEGER):
        numbers = cells.cast(pa.float64())
        return None if _are_codes(cells, numbers) else numbers
    numbers = _cast(cells, pa.int64())
    return _cast(cells, pa.uint64()) if numbers is None else numbers


def _are_codes(cells: Any, numbers: Any) -> bool:
    """Whether these are long integers with NaN for their gaps, which floats would round."""
    largest = compute().max(compute().abs(numbers.filter(compute().is_finite(numbers)))).as_py() or 0
    return largest >= EXACT_IN_FLOAT64 and _all_match(cells, _INTEGER + "|^-?[nNiI]")


def _as_asked(cells: Any, dtype: np.dtype[Any], what: str) -> Any:
    pa = arrow()
    if dtype.kind not in "iu":
        return cells.cast(pa.float32() if dtype == np.float32 else pa.float64())
    try:
        return compute().replace_substring_regex(cells, r"^\+?(.*?)(?:\.0*)?$", r"\1").cast(pa.from_numpy_dtype(dtype))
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
