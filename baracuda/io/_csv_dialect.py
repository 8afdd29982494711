"""Finds from a CSV file's first rows its delimiter, its header, and any title above that."""

import _csv
import functools
import importlib.util
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from baracuda._routines.claims import DamagedFileError
from baracuda.errors import ArgumentError

_DELIMITERS = "\t;|,"  # on a tie the comma loses, since numbers and prose have them too
_SAMPLE_BYTES = 1 << 17
_SAMPLE_ROWS = 200
_SAMPLE_LINES = 100_000  # or a stray quote would have all of a file read for each delimiter
_MAX_TITLE_ROWS = 30
_LINE = re.compile(rb"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_HINT = re.compile(rb'"?sep=(.)"?[,;]*\s*\Z')  # which Excel reads
_NUMBER = re.compile(r"[-+]?(\d[\d.,]*|\.\d+)([eE][-+]?\d+)?")
_YEAR = re.compile(r"(18|19|20|21)\d\d")


class Row(NamedTuple):
    cells: list[str]
    start: int  # its first line, from zero
    stop: int

    @property
    def filled(self) -> list[int]:
        return [place for place, cell in enumerate(self.cells) if cell.strip()]

    @property
    def numbers(self) -> list[str]:
        return [cell for cell in map(str.strip, self.cells) if _NUMBER.fullmatch(cell)]

    @property
    def is_names(self) -> bool:
        """Whether it has no numbers, but for several years, which often head columns."""
        numbers = self.numbers
        return not numbers or (len(set(numbers)) == len(numbers) > 1 and all(map(_YEAR.fullmatch, numbers)))


class Dialect(NamedTuple):
    delimiter: str
    header: list[str]  # one for each field of a row; "" where the file has none
    lines: int  # before the data
    offset: int  # of the data, in bytes
    spaced: bool  # whether a space follows each delimiter


def find_dialect(data: bytes, name: str, delimiter: str | None, header: bool | None, skip: int | None) -> Dialect:
    """``header`` and ``skip`` are None if the file is to say."""
    skipped = skip or 0
    offset = _after(data, 0, skipped)
    if hint := _HINT.match(data, offset, end := _after(data, offset, 1)):
        delimiter, offset, skipped = delimiter or hint[1].decode("latin-1"), end, skipped + 1

    tried = {each: _rows(data, offset, each) for each in delimiter or _DELIMITERS}
    delimiter = delimiter or _best_delimiter(tried)
    rows = [row for row in tried[delimiter] if row.filled]
    if not rows:
        blank = tried[delimiter][-1].stop if tried[delimiter] else 0
        if blank < _SAMPLE_ROWS and b'"' in data[_after(data, offset, blank) : _after(data, offset, blank + 1)]:
            raise DamagedFileError(
                f"a quote in line {skipped + blank + 1:,} of {name} is never closed, or its cell has more than "
                f"{_SAMPLE_LINES:,} lines"
            )
        raise DamagedFileError(f"{name} has no rows" + (f" after the {skip} that are skipped" if skip else ""))
    top = 0 if header is False or skip is not None else _header_place(rows)
    first = rows[top]
    if header is None and (len(first.numbers) == len(first.cells) or any("." in each for each in first.numbers)):
        raise ArgumentError(
            f"line {skipped + first.start + 1} of {name} has numbers, such as {first.numbers[0]!r}, where the names "
            "of columns should be. Pass header=False or names= if it is data, and header=True if not"
        )
    # Rows may end with a delimiter, where the header does not, or the other way round.
    below, cells = rows[top + 1 :], first.cells
    if below and len(widths := {len(row.cells) for row in below}) == 1:
        width = min(widths)
        if max(row.filled[-1] for row in (first, *below)) < min(width, len(cells)) and header is not False:
            cells = (cells + [""] * width)[:width]
    before = first.start if header is False else first.stop
    names = [""] * len(cells) if header is False else [cell.strip() for cell in cells]
    spaced = len(cells) > 1 and not cells[0].startswith(" ") and all(cell.startswith(" ") for cell in cells[1:])
    return Dialect(delimiter, names, skipped + before, _after(data, offset, before), spaced)


def _after(data: bytes, offset: int, count: int) -> int:
    """Return the offset that is so many lines further on."""
    return offset + sum(len(line[0]) for line in itertools.islice(_LINE.finditer(data, offset), count))


@functools.cache
def _splitter() -> Any:
    """Return our own instance of the module behind ``csv``, whose limit on a cell's length is everyone's to change."""
    module = importlib.util.module_from_spec(_csv.__spec__)
    _csv.__spec__.loader.exec_module(module)  # type: ignore[union-attr]
    module.field_size_limit((1 << 31) - 1)
    return module


def _rows(data: bytes, offset: int, delimiter: str) -> list[Row]:
    """Return the first rows from an offset on. One whose quote stays open is left out."""
    end, exhausted = offset, False

    def lines() -> Iterator[str]:
        nonlocal end, exhausted
        for line in itertools.islice(_LINE.finditer(data, offset), _SAMPLE_LINES):
            end = line.end()
            yield line[0].decode(errors="replace")
        exhausted = True

    reader, rows = _splitter().reader(lines(), delimiter=delimiter), list[Row]()
    for cells in itertools.islice(reader, _SAMPLE_ROWS):
        if exhausted:
            break
        rows.append(Row(cells, rows[-1].stop if rows else 0, reader.line_num))
        if end - offset > _SAMPLE_BYTES and len(rows) > _MAX_TITLE_ROWS:
            break
    return rows


def _best_delimiter(tried: dict[str, list[Row]]) -> str:
    fits = {delimiter: _fit(rows) for delimiter, rows in tried.items()}
    if any(fits.values()):
        return max(fits, key=fits.__getitem__)
    return next((each for each in ",\t;" if all(len(row.cells) < 2 for row in tried[each])), ",")  # one column


def _fit(rows: list[Row]) -> float:
    """Return the share of the rows that a delimiter splits alike."""
    widths = [len(row.cells) for row in rows if row.cells]
    counts = Counter(each for each in widths if each > 1)
    width = max(counts, key=lambda each: (counts[each], each), default=1)
    return 0 if width == 1 or (widths[0] == 1 and not _has_names(rows, width)) else counts[width] / len(widths)


def _has_names(rows: list[Row], width: int) -> bool:
    """Whether the first row that splits could be a header. If not, the delimiter may be a mark within one column."""
    place = next(place for place, row in enumerate(rows) if len(row.cells) == width)
    later = [row for row in rows[place:] if row.filled]
    # Words alone, straight under a single name, are more likely lists or prose than a table under its title.
    apart = not rows[place - 1].filled or any(row.numbers for row in later)
    return rows[place].is_names and apart and 2 * sum(len(row.cells) == width for row in later) > len(later)


def _header_place(rows: list[Row]) -> int:
    """Pass over rows at the top that are mostly empty, or are set apart, if a full row of names follows them."""
    used = set().union(*(row.filled for row in rows))
    for place, (above, row, below) in enumerate(zip(rows[:_MAX_TITLE_ROWS], rows[1:], rows[2:], strict=False)):
        if len(above.filled) == len(used):
            break
        heads = row.is_names and len(below.numbers) > len(row.numbers) and len(row.filled) == len(used)
        if heads and above.stop < row.start and row.stop == below.start:
            return place + 1
    for place, row in enumerate(rows[:_MAX_TITLE_ROWS]):
        gap = place > 0 and row.start > rows[place - 1].stop
        if len(row.filled) > max(1, len(used) // 2) or (len(row.filled) == 1 and row.filled != [min(used)]):
            named = row.is_names or (gap and len(row.numbers) < len(row.filled))
            return place if named and len(row.filled) >= len(used) - 1 else 0
    return 0
