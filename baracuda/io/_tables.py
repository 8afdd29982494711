"""Tables, which are dicts of columns, to and from Arrow, pandas and cuDF."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._optional import optional_module
from baracuda._routines.conversion import array
from baracuda.errors import ArgumentError, ArgumentTypeError, DTypeError, Error, ShapeError
from baracuda.io._arrow import arrow, arrow_errors
from baracuda.io._columns import Nullable, Policy, from_arrow_column, host_parts, is_number, to_arrow_column

Table = dict[Any, Any]


class MissingColumnError(ArgumentError, KeyError):
    """A table has no column of that name."""

    __str__ = Error.__str__  # KeyError's would quote the message


def chosen_columns(wanted: Any, names: Sequence[Any]) -> list[Any]:
    """Check ``columns=`` against a table's names."""
    if wanted is not None and not isinstance(wanted, Iterable):
        raise ArgumentTypeError(f"columns must be a list of names, not {wanted!r}")
    chosen = list(dict.fromkeys(names if wanted is None else [wanted] if isinstance(wanted, str) else wanted))
    counts = Counter(names)
    for name in chosen:
        if name not in counts:
            shown = ", ".join(map(repr, names[:20])) + ", ..." * (len(names) > 20)
            raise MissingColumnError(f"there is no column {name!r}; the table has {shown or 'none'}")
        if counts[name] > 1:
            raise ArgumentError(
                f"{counts[name]} columns are named {name!r}; rename them, or leave them out with columns="
            )
    return chosen


def from_arrow(
    table: Any, columns: Iterable[str] | None = None, *, nulls: str = "keep", text: str = "keep", device: Any = None
) -> Table:
    """Return the columns of an Arrow table or record batch, or of whatever has Arrow's C interface, as Polars does.

    Numbers and booleans become DeviceArrays, as do vectors and tensors of one shape.

    nulls: what numbers with nulls become. "keep" gives a ``Nullable``; "nan" floats, if those are exact; and "error"
        refuses a null in any column.
    text: what other columns become. "keep" leaves them on the host, as pyarrow's; "codes" makes a ``Categorical`` of
        strings and categories; and "error" refuses them.
    """
    policy = Policy.checked(nulls, text, device)
    if not any(hasattr(table, name) for name in ("__arrow_c_stream__", "__arrow_c_array__")):
        raise ArgumentTypeError(f"expected a table with Arrow's interface, not {type(table).__name__}")
    with arrow_errors(DTypeError, f"this {type(table).__name__} is not a table"):
        table = arrow().table(table)
    ranges = index_ranges(table.schema, table.num_rows)
    return taken(table, ranges, chosen_columns(columns, [*ranges, *table.column_names]), policy)


def index_ranges(schema: Any, rows: int) -> dict[str, range]:
    """pandas stores an index in even steps, such as ids or years, not as a column but as a note in the schema."""
    try:
        (note,) = schema.pandas_metadata["index_columns"]
        steps = range(note["start"], note["stop"], note["step"])
        name = "index" if note["name"] is None else str(note["name"])
        fits = len(steps) == rows and all(
            -(1 << 63) <= each < 1 << 63 for each in (steps.start, steps.stop, steps.step)
        )
    except (TypeError, KeyError, ValueError, OverflowError):
        return {}
    is_count = note["name"] is None and steps == range(rows)
    return {name: steps} if fits and not is_count and name not in schema.names else {}


def taken(table: Any, ranges: Mapping[str, range], names: Iterable[str], policy: Policy) -> Table:
    def column(name: str) -> Any:
        if (steps := ranges.get(name)) is None:
            return table[name]
        return arrow().array(steps.start + steps.step * np.arange(len(steps), dtype=np.int64))

    return {name: from_arrow_column(name, column(name), policy) for name in names}


def _check_table(table: Any) -> None:
    if not isinstance(table, Mapping):
        raise ArgumentTypeError(f"a table is a dict of columns by name, not a {type(table).__name__}")


def _check_lengths(columns: Mapping[Any, Any]) -> None:
    lengths = {len(column): name for name, column in columns.items()}
    if len(lengths) > 1:
        found = ", ".join(f"{name!r} has {length:,}" for length, name in lengths.items())
        raise ShapeError(f"all columns must have as many rows, but {found}")


def to_arrow(table: Mapping[Any, Any]) -> Any:
    """Return a copy on the host, as a ``pyarrow.Table``. A column may also be a list, or NumPy's or Arrow's array."""
    _check_table(table)
    columns = {name: to_arrow_column(name, column) for name, column in table.items()}
    _check_lengths(columns)
    names = [str(name) for name in columns]
    return arrow().table(list(columns.values()), names=chosen_columns(None, names))


def _with_index(frame: Any) -> Any:
    """Return a frame whose index, unless it only numbers the rows, is its first columns."""
    index = frame.index
    if index.names[0] is None and (getattr(index, "start", None), getattr(index, "step", None)) == (0, 1):
        return frame
    try:
        return frame.reset_index()
    except ValueError as error:
        raise ArgumentError(f"the index cannot become a column ({error}); rename it, or drop it") from None


def _check_frame(frame: Any, library: str) -> None:
    if not isinstance(frame, optional_module(library).DataFrame):
        raise ArgumentTypeError(f"expected a DataFrame of {library}, not {type(frame).__name__}")


def from_pandas(
    frame: Any, columns: Iterable[Any] | None = None, *, nulls: str = "keep", text: str = "keep", device: Any = None
) -> Table:
    """Return a copy of a DataFrame's columns, and of its index if that is more than a count. See ``from_arrow``.

    NaN in a column of NumPy's floats is a number, and stays one.
    """
    policy, table = Policy.checked(nulls, text, device), {}
    _check_frame(frame, "pandas")
    frame = _with_index(frame)
    for name in chosen_columns(columns, list(frame.columns)):
        series = frame[name]
        if isinstance(series.dtype, np.dtype) and series.dtype.kind in "biufc":
            table[name] = array(series.to_numpy(), device=policy.device)
            continue
        with arrow_errors(DTypeError, f"column {name!r} has values of no one type"):
            try:
                column = arrow().array(series)
            except (OverflowError, TypeError) as error:
                raise DTypeError(f"column {name!r} does not fit Arrow: {error}") from error
        table[name] = from_arrow_column(name, column, policy)
    return table


def to_pandas(table: Mapping[Any, Any]) -> Any:
    """Return a copy on the host, as a DataFrame. Numbers with nulls take pandas's nullable dtypes, such as Int64."""
    _check_table(table)
    pandas = optional_module("pandas")
    columns = {name: _pandas_column(pandas, name, column) for name, column in table.items()}
    _check_lengths(columns)
    return pandas.DataFrame(columns, copy=False)


def _pandas_column(pandas: Any, name: Hashable, column: Any) -> Any:
    if isinstance(column, DeviceArray) and column.ndim == 1 and column.dtype.type.__module__ == "numpy":
        return column.get()
    if not isinstance(column, Nullable):
        converted = to_arrow_column(name, column)
        if not (converted.null_count and is_number(converted.type)):
            return converted.to_pandas(integer_object_nulls=True)
        column = from_arrow_column(name, converted, Policy("keep", "keep", "cpu"))
    values, valid = host_parts(name, column)
    if values.dtype.kind == "f":  # pandas has no nullable float16
        return pandas.arrays.FloatingArray(values.astype(np.promote_types(values.dtype, np.float32)), ~valid)
    return (pandas.arrays.BooleanArray if values.dtype.kind == "b" else pandas.arrays.IntegerArray)(values, ~valid)


def from_cudf(
    frame: Any, columns: Iterable[Any] | None = None, *, nulls: str = "keep", text: str = "keep", device: Any = None
) -> Table:
    """As ``from_pandas`` for cuDF's DataFrame. Numbers with no nulls stay on the GPU; the rest pass through Arrow."""
    policy, table = Policy.checked(nulls, text, device), {}
    _check_frame(frame, "cudf")
    frame = _with_index(frame)
    for name in chosen_columns(columns, list(frame.columns)):
        series = frame[name]
        if isinstance(series.dtype, np.dtype) and series.dtype.kind in "biuf" and not series.null_count:
            table[name] = array(series.to_cupy(), device=policy.device)
        else:
            table[name] = from_arrow_column(name, series.to_arrow(), policy)
    return table


def to_cudf(table: Mapping[Any, Any]) -> Any:
    """Return a copy as cuDF's DataFrame. Vectors on a GPU stay there; the rest pass through Arrow."""
    _check_table(table)
    cudf, columns = optional_module("cudf"), {}
    for name, column in table.items():
        on_gpu = isinstance(column, DeviceArray) and str(column.device).startswith("cuda")
        if on_gpu and column.ndim == 1 and (column.dtype.kind in "biu" or column.dtype in (np.float32, np.float64)):
            columns[name] = cudf.Series(optional_module("cupy").from_dlpack(column.copy()), nan_as_null=False)
        else:
            columns[name] = cudf.Series(to_arrow_column(name, column), nan_as_null=False)
    _check_lengths(columns)
    return cudf.DataFrame(columns)
