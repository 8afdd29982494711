"""Splits a CSV file into columns of strings, by pyarrow."""

import functools
import re
import warnings
from typing import Any, NamedTuple

from baracuda._optional import optional_module
from baracuda._routines.claims import DamagedFileError
from baracuda.io._arrow import arrow, arrow_errors, compute
from baracuda.io._csv_dialect import Dialect
from baracuda.io._csv_source import Source

PIECE_BYTES = 64 << 20
_BLOCK_BYTES = 1 << 20  # of a piece, for one of pyarrow's threads
_MAX_BLOCK_BYTES = (1 << 31) - 1
# Each piece is given a last row of this. If a quote swallows it, the piece ended within a cell.
_END = "\x1e\x1fend\x1f\x1e"
_STEPS_BACK = 1000


class Rows(NamedTuple):
    """Which rows are wanted."""

    most: int | None
    skip_bad: bool
    skip_blank: bool | None  # None: with a warning, if they could be data


def read_cells(source: Source, data: bytes, dialect: Dialect, wanted: Rows) -> list[Any]:
    """``data`` is what has been read after the header. An empty cell is null, unless it is quoted."""
    tables, line, rows, more = [], dialect.lines + 1, 0, source.read(PIECE_BYTES)
    first_blank = None
    while True:
        end = _last_row_end(data) if more else len(data)
        table, fault = _parse(data[:end], dialect, wanted, source.name, line)
        if table is not None:
            if wanted.skip_blank is not False and (blank := _blank_rows(table)) is not None:
                first_blank = rows + compute().index(blank, True).as_py() if first_blank is None else first_blank
                table = table.filter(compute().invert(blank))
            tables.append(table)
            line, rows, data = line + _count_lines(data[:end]), rows + table.num_rows, data[end:]
        elif not more and fault is None:
            opening = re.search(rb'"(?:[^"]|"")*+\Z', data)
            line += _count_lines(data[: opening.start()]) if opening else 0
            raise DamagedFileError(f"{source.name} is cut short, or a quote near line {line:,} is never closed")
        enough = tables and wanted.most is not None and rows >= wanted.most
        if fault is not None and not enough:
            raise fault
        if enough or not more:
            break
        data, more = data + more, source.read(max(PIECE_BYTES, 2 * len(data)))
    table = arrow().concat_tables(tables).slice(0, wanted.most)
    if wanted.skip_blank is None and first_blank is not None and first_blank < table.num_rows:
        warnings.warn(
            f"{source.name} has rows of only empty cells, the first before row {first_blank:,}, which are left out. "
            "Pass skip_blank_lines=True to confirm that, or False to keep them as nulls",
            stacklevel=3,
        )
    return [table.column(0), *map(_unspaced, table.columns[1:])] if dialect.spaced else list(table.columns)


def _unspaced(cells: Any) -> Any:
    """After a space, pyarrow takes quotes for part of the text."""
    cells = compute().replace_substring_regex(cells, '^ +"([^"]*)"$|^ +', r"\1", max_replacements=1)
    return compute().if_else(compute().equal(cells, ""), None, cells)


def _count_lines(data: bytes) -> int:
    return data.count(b"\n") or data.count(b"\r")


def _last_row_end(data: bytes) -> int:
    """Guess where the last whole row ends: at the end of a line with an even number of quotes before it."""
    newline = b"\n" if b"\n" in data else b"\r"
    last = end = data.rfind(newline) + 1
    quotes = data.count(b'"', 0, end)
    for _ in range(_STEPS_BACK):
        if not quotes % 2:
            return end or last
        earlier = data.rfind(newline, 0, end - 1) + 1
        end, quotes = earlier, quotes - data.count(b'"', earlier, end)
    return last


def _parse(piece: bytes, dialect: Dialect, wanted: Rows, name: str, line: int) -> tuple[Any, Exception | None]:
    """Return a table of strings, or None if the piece ends within quotes; and the error of a bad row that ends it."""
    pa, csv, delimiter, width = arrow(), optional_module("pyarrow.csv"), dialect.delimiter, len(dialect.header)
    names, bad = [str(place) for place in range(width)], list[Any]()

    def judge(row: Any) -> str:
        if row.text.endswith(_END) or wanted.skip_bad or not row.text.strip(delimiter + " \t\x1a"):
            return "skip"
        bad.append(row)
        return "error"

    ending = "" if not piece or piece.endswith((b"\n", b"\r")) else "\n"
    whole = piece + f"{ending}{delimiter * (width - 1)}{_END}".encode()
    read = functools.partial(
        csv.read_csv,
        parse_options=csv.ParseOptions(
            delimiter=delimiter,
            newlines_in_values=b'"' in piece,
            ignore_empty_lines=wanted.skip_blank is not False,
            invalid_row_handler=judge,
        ),
        convert_options=csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        ),
    )
    try:
        piece.isascii() or piece.decode()
    except UnicodeDecodeError as error:
        line += _count_lines(piece[: error.start])
        raise DamagedFileError(f"line {line:,} of {name} is not UTF-8; pass encoding=, such as 'cp1252'") from None
    with arrow_errors(DamagedFileError, f"{name} cannot be read as CSV"):
        try:
            table = read(pa.BufferReader(whole), csv.ReadOptions(column_names=names, block_size=_BLOCK_BYTES))
        except pa.ArrowInvalid:
            # One thread finds the first bad row, and one block holds a row of any length.
            bad.clear()
            alone = csv.ReadOptions(
                use_threads=False, block_size=min(len(whole) + 1, _MAX_BLOCK_BYTES), column_names=names
            )
            try:
                table = read(pa.BufferReader(whole), alone)
            except pa.ArrowInvalid:
                if not bad:
                    raise
                found = re.search(rb"(?<![^\r\n])" + re.escape(bad[0].text.encode()) + rb"(?![^\r\n])", piece)
                above = piece[: found.start() if found else 0]
                table = None if wanted.most is None else _parse(above, dialect, wanted, name, line)[0]
                return table, _uneven(bad[0], name, line + _count_lines(above), delimiter)
    closed = table.num_rows and table.column(width - 1)[-1].as_py() == _END
    return table.slice(0, table.num_rows - 1) if closed else None, None


def _uneven(row: Any, name: str, line: int, delimiter: str) -> DamagedFileError:
    return DamagedFileError(
        f"line {line:,} of {name} has {row.actual_columns} fields, where the header has {row.expected_columns}: "
        f"{row.text[:80]!r}. If the file is whole and {delimiter!r} is its delimiter, pass skiprows= for lines above "
        "the header, nrows= for a footer, or on_bad_lines='skip'"
    )


def _blank_rows(table: Any) -> Any:
    """Flag a sheet's empty rows, if it has any. One with a single ``""`` is how a row of nulls is written."""
    pc = compute()

    def blank(column: Any) -> Any:
        return pc.equal(pc.utf8_trim(column, " \t\x1a"), "").fill_null(True)

    candidates = blank(table.column(0))
    for column in table.columns[1:]:
        if not pc.any(candidates).as_py():
            return None
        candidates = pc.and_(candidates, blank(column))
    quoted = functools.reduce(pc.add, (pc.equal(each, "").fill_null(False).cast("int32") for each in table.columns))
    candidates = pc.and_(candidates, pc.not_equal(quoted, 1))
    return candidates if pc.any(candidates).as_py() else None
