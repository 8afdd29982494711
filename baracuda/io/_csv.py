"""CSV files, by pyarrow."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeGuard

import numpy as np

from baracuda._optional import optional_module
from baracuda._routines.arguments import as_int
from baracuda._routines.claims import check_limit
from baracuda._routines.compressed_files import through_compressor
from baracuda._routines.progress import ProgressLike
from baracuda._routines.replacing import replacing
from baracuda.dtypes import as_dtype
from baracuda.errors import ArgumentError, ArgumentTypeError, DTypeError, ShapeError
from baracuda.io import _csv_cells
from baracuda.io._arrow import arrow, arrow_errors, compute
from baracuda.io._columns import Nullable, Policy, from_arrow_column, is_number
from baracuda.io._csv_dialect import find_dialect
from baracuda.io._csv_source import text_source
from baracuda.io._csv_values import convert
from baracuda.io._tables import Table, chosen_columns, to_arrow

_WRITTEN_ROWS = 1 << 16


def read_csv(
    file: Any,
    columns: Iterable[str | int] | None = None,
    *,
    usecols: Iterable[str | int] | None = None,
    dtype: Any = None,
    delimiter: str | None = None,
    sep: str | None = None,
    decimal: str | None = None,
    header: bool | int | str | None = "infer",
    names: Sequence[str] | None = None,
    skiprows: int | None = None,
    nrows: int | None = None,
    na_values: Iterable[Any] | str | float | None = None,
    skip_blank_lines: bool | None = None,
    on_bad_lines: str = "error",
    encoding: str | None = None,
    nulls: str = "keep",
    text: str = "keep",
    device: Any = None,
    max_bytes: int | None = None,
    progress: ProgressLike = None,
) -> Table:
    """Return a CSV file's columns, or some by name or place, in a dict. ``nulls`` and ``text`` are ``from_arrow``'s.

    The delimiter, the decimal mark, the header and the types are found from the file unless they are given, and one
    that is in doubt is an error. ``dtype`` is one for all columns, or a dict by name; ``str`` keeps a column as text.
    ``header`` says whether there is one, or is the number of its line; ``names`` replace it. ``na_values`` are further
    words or numbers that stand for a null. Text of more than ``max_bytes`` is refused: by default, 16 GiB from a
    compressed file. ``usecols`` and ``sep`` are pandas's names for ``columns`` and ``delimiter``.
    """
    policy = Policy.checked(nulls, text, device)
    columns, delimiter = _either("columns", columns, "usecols", usecols), _either("delimiter", delimiter, "sep", sep)
    skiprows, nrows = _count(skiprows, "skiprows"), _count(nrows, "nrows")
    max_bytes = None if max_bytes is None else check_limit(max_bytes, "max_bytes")
    if decimal not in (None, ".", ","):
        raise ArgumentError(f"decimal must be '.' or ',', not {decimal!r}")
    if on_bad_lines not in ("error", "skip"):
        raise ArgumentError(f"on_bad_lines must be 'error' or 'skip', not {on_bad_lines!r}")
    if isinstance(header, str):
        if header != "infer":
            raise ArgumentError(f"header must be 'infer', True, False or the number of a line, not {header!r}")
        has_header = None if names is None else False
    elif header is None or isinstance(header, bool | np.bool_):
        has_header = bool(header)
    else:
        has_header, skiprows = True, (skiprows or 0) + (_count(header, "header") or 0)
    missing = [] if na_values is None else list(map(str, na_values if _is_several(na_values) else [na_values]))
    wanted = _csv_cells.Rows(
        nrows, on_bad_lines == "skip", None if skip_blank_lines is None else bool(skip_blank_lines)
    )
    if delimiter is not None:
        _check_delimiter(delimiter)
    optional_module("pyarrow.csv")

    with text_source(file, encoding, max_bytes, progress) as source:
        data = source.read(_csv_cells.PIECE_BYTES)
        dialect = find_dialect(data, source.name, delimiter, has_header, skiprows)
        cells = _csv_cells.read_cells(source, data[dialect.offset :], dialect, wanted)
    named = _named(cells, dialect.header, names, has_header is False)
    _warn_of_totals(list(named.values()), source.name)
    chosen = chosen_columns(_by_name(columns, list(named)), list(named))
    dtypes = _asked_dtypes(dtype, list(named))
    converted = convert(named, chosen, dtypes, missing, decimal, dialect.delimiter, source.name)
    return {name: _cast(from_arrow_column(name, each, policy), dtypes.get(name)) for name, each in converted.items()}


def _either(name: str, value: Any, other_name: str, other: Any) -> Any:
    if value is not None and other is not None:
        raise ArgumentError(f"{name} and {other_name} mean the same; pass only one")
    return other if value is None else value


def _count(value: Any, name: str) -> int | None:
    try:
        count = None if value is None else as_int(value)
    except ArgumentTypeError:
        raise ArgumentTypeError(f"{name} must be a number of rows, not {value!r}") from None
    if count is not None and not 0 <= count < 1 << 62:
        raise ArgumentError(f"{name} cannot be {count}")
    return count


def _by_name(columns: Any, names: list[Any]) -> Any:
    if not _is_several(columns):
        return columns
    places = dict(enumerate(names)) | {name: name for name in names}
    return [places.get(each, each) if isinstance(each, int | np.integer) else each for each in columns]


def _is_several(value: Any) -> TypeGuard[Iterable[Any]]:
    if isinstance(value, Mapping):
        raise ArgumentTypeError("expected a list, which applies to all columns, not a dict")
    return isinstance(value, Iterable) and not isinstance(value, str)


def _check_delimiter(delimiter: Any) -> None:
    if not isinstance(delimiter, str) or len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n\0':
        raise ArgumentError(f"a delimiter is one ASCII character, and no quote or line end; {delimiter!r} is not")


def _named(cells: list[Any], header: list[str], names: Any, numbered: bool) -> dict[str, Any]:
    """Name columns as pandas does, and drop those with neither a name nor a value."""
    if names is not None and not _is_several(names):
        raise ArgumentTypeError(f"names must be a list, not {names!r}")
    names = None if names is None else chosen_columns(None, list(names))
    if names is None or len(names) != len(cells):
        pc = compute()
        kept = [i for i, each in enumerate(cells) if header[i] or pc.any(pc.greater(pc.utf8_length(each), 0)).as_py()]
        cells, header = [cells[i] for i in kept], [header[i] or (str(i) if numbered else f"Unnamed: {i}") for i in kept]
    if names is not None:
        if len(names) != len(cells):
            raise ShapeError(f"names has {len(names)} entries, but the file has {len(cells)} columns")
        return dict(zip(names, cells, strict=True))
    named: dict[str, Any] = {}
    for name, column in zip(header, cells, strict=True):
        unique, count = name, 0
        while unique in named or (count and unique in header):
            unique = f"{name}.{(count := count + 1)}"
        named[unique] = column
    return named


def _warn_of_totals(columns: list[Any], file: str) -> None:
    rows = len(columns[0]) if columns else 0
    label = (columns[0][-1].as_py() or "") if rows > 1 else ""
    if label.strip(" :").lower() in ("total", "totals", "grand total", "sum"):
        warnings.warn(
            f"the last row of {file} is labelled {label!r}, and is read as data. nrows={rows - 1} leaves it out",
            stacklevel=3,
        )


def _asked_dtypes(dtype: Any, names: list[str]) -> dict[str, np.dtype[Any]]:
    if dtype is None:
        return {}
    asked = dtype if isinstance(dtype, Mapping) else dict.fromkeys(names, dtype)
    dtypes = {}
    for name in chosen_columns(asked, names):
        is_text = any(asked[name] is each for each in (str, object)) or str(asked[name]) in ("str", "string", "object")
        dtypes[name] = np.dtype(str) if is_text else as_dtype(asked[name])
    return dtypes


def _cast(column: Any, dtype: np.dtype[Any] | None) -> Any:
    """Arrow has read the dtypes that it lacks as float64."""
    if dtype is None or dtype.kind in "Ubiu":
        return column
    if isinstance(column, Nullable):
        return Nullable(column.values.astype(dtype, copy=False), column.valid, column.name)
    return column.astype(dtype, copy=False)


def write_csv(
    file: Any, table: Mapping[Any, Any], *, delimiter: str | None = None, sep: str | None = None, header: bool = True
) -> None:
    """Write a dict of columns in UTF-8, with numbers that read back exactly. If that fails, an old file is left whole.

    A null is an empty cell, and text is quoted. A name that ends in .gz, .bz2 or .xz is compressed. The
    ``delimiter``, or ``sep``, is by default a comma.
    """
    delimiter = "," if delimiter is None and sep is None else _either("delimiter", delimiter, "sep", sep)
    _check_delimiter(delimiter)
    if delimiter in ".-+" or delimiter.isalnum():
        raise ArgumentError(f"{delimiter!r} cannot be the delimiter, since numbers have it")
    converted = to_arrow(table)
    with replacing(file) as raw, through_compressor(file, raw, "wb", any_case=True) as stream:

        def write(lines: Any) -> None:
            pa = arrow()
            joined = compute().binary_join(pa.LargeListArray.from_arrays([0, len(lines)], lines), _text("\n"))[0]
            data = joined.as_buffer().to_pybytes() + b"\n"
            stream.write(data.decode() if hasattr(stream, "encoding") else data)

        if header and converted.num_columns:
            names = [_quoted(arrow().array([name], "large_string")) for name in converted.column_names]
            write(_lines(names, delimiter, 0))
        marked = next((place for place, kind in enumerate(converted.schema.types) if is_number(kind)), 0)
        for batch in converted.to_batches(_WRITTEN_ROWS):
            if batch.num_rows:
                write(_lines(list(map(_spelled, batch.schema.names, batch.columns)), delimiter, marked))


def _text(value: str) -> Any:
    return arrow().scalar(value, "large_string")


def _quoted(strings: Any) -> Any:
    pc = compute()
    return pc.binary_join_element_wise(_text('"'), pc.replace_substring(strings, '"', '""'), _text('"'), _text(""))


def _spelled(name: str, column: Any) -> Any:
    """Arrow's own writer drops the ".0" of a float, which would then be read as an integer, or lose its sign."""
    pa, pc = arrow(), compute()
    with arrow_errors(DTypeError, f"column {name!r} of {column.type} does not fit a CSV file, as it would Parquet"):
        if pa.types.is_nested(getattr(column.type, "storage_type", column.type)):
            raise pa.ArrowTypeError("a cell holds one value")
        strings = (column.cast(pa.float32()) if pa.types.is_float16(column.type) else column).cast(pa.large_string())
    if pa.types.is_floating(column.type):
        return pc.replace_substring_regex(strings, r"^(-?\d+)$", r"\1.0")
    return strings if is_number(column.type) else _quoted(strings)


def _lines(columns: list[Any], delimiter: str, marked: int) -> Any:
    """A row of nulls has ``""`` in the ``marked`` column, so that it is not taken for a blank line."""
    pc = compute()
    lines = pc.binary_join_element_wise(*columns, _text(delimiter), null_handling="replace")
    blank = delimiter * (len(columns) - 1)
    return pc.if_else(pc.equal(lines, blank), _text(f'{blank[:marked]}""{blank[marked:]}'), lines)
