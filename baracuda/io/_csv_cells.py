"""Splits a CSV file into columns of strings, by pyarrow."""

import functools
import re
from typing import Any

from baracuda._routines.claims import DamagedFileError
from baracuda.io._arrow import arrow, arrow_errors, compute, package
from baracuda.io._csv_dialect import Dialect
from baracuda.io._csv_source import Source

PIECE_BYTES = 64 << 20
_BLOCK_BYTES = 1 << 20  # of a piece, for one of pyarrow's threads
_MAX_BLOCK_BYTES = (1 << 31) - 1
# Each piece is given a last row of this. If a quote swallows it, the piece ended within a cell.
_END = "\x1e\x1fend\x1f\x1e"
_STEPS_BACK = 1000


def read_cells(source: Source, data: bytes, dialect: Dialect, most_rows: int | None, skip_bad: bool) -> list[Any]:
    """``data`` is what has been read after the header. An empty cell is null, unless it is quoted."""
    tables, line, rows, more = [], dialect.lines + 1, 0, source.read(PIECE_BYTES)
    while True:
        end = _last_row_end(data) if more else len(data)
        table = _parse(data[:end], dialect, skip_bad, source.name, line)
        if table is not None:
            tables.append(table := _without_blank_rows(table))
            line, rows, data = line + _count_lines(data[:end]), rows + table.num_rows, data[end:]
        elif not more:
            opening = re.search(rb'"(?:[^"]|"")*+\Z', data)
            line += _count_lines(data[: opening.start()]) if opening else 0
            raise DamagedFileError(f"{source.name} is cut short, or a quote near line {line:,} is never closed")
        if not more or (tables and most_rows is not None and rows >= most_rows):
            return list(arrow().concat_tables(tables).slice(0, most_rows).columns)
        data, more = data + more, source.read(max(PIECE_BYTES, 2 * len(data)))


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


def _parse(piece: bytes, dialect: Dialect, skip_bad: bool, name: str, line: int) -> Any:
    """Return a table of strings, or None if the piece ends within quotes."""
    pa, csv, delimiter, width = arrow(), package("pyarrow.csv"), dialect.delimiter, len(dialect.header)
    names, bad = [str(place) for place in range(width)], list[Any]()

    def judge(row: Any) -> str:
        if row.text.endswith(_END) or skip_bad or not row.text.strip(delimiter + " \t\x1a"):
            return "skip"
        bad.append(row)
        return "error"

    whole = piece + f"\n{delimiter * (width - 1)}{_END}".encode()
    read = functools.partial(
        csv.read_csv,
        parse_options=csv.ParseOptions(
            delimiter=delimiter, newlines_in_values=b'"' in piece, invalid_row_handler=judge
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
                raise _uneven(bad[0], piece, name, line, delimiter) from None
    return (
        table.slice(0, table.num_rows - 1) if table.num_rows and table.column(width - 1)[-1].as_py() == _END else None
    )


def _uneven(row: Any, piece: bytes, name: str, line: int, delimiter: str) -> DamagedFileError:
    found = re.search(rb"(?<![^\r\n])" + re.escape(row.text.encode()) + rb"(?![^\r\n])", piece)
    line += _count_lines(piece[: found.start()]) if found else 0
    return DamagedFileError(
        f"line {line:,} of {name} has {row.actual_columns} fields, where the header has {row.expected_columns}: "
        f"{row.text[:80]!r}. If the file is whole and {delimiter!r} is its delimiter, pass skiprows= for lines above "
        "the header, or on_bad_lines='skip'"
    )


def _without_blank_rows(table: Any) -> Any:
    """Drop a sheet's empty rows. One with a single ``""`` is kept, since that is how a row of nulls is written."""
    pc = compute()

    def blank(column: Any) -> Any:
        return pc.equal(pc.utf8_trim(column, " \t\x1a"), "").fill_null(True)

    candidates = blank(table.column(0))
    for column in table.columns[1:]:
        if not pc.any(candidates).as_py():
            return table
        candidates = pc.and_(candidates, blank(column))
    quoted = functools.reduce(pc.add, (pc.equal(each, "").fill_null(False).cast("int32") for each in table.columns))
    return table.filter(pc.or_(pc.invert(candidates), pc.equal(quoted, 1)))
