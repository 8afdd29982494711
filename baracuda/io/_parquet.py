"""Parquet files, by pyarrow."""

from collections.abc import Iterable, Mapping
from typing import Any

from baracuda._optional import optional_module
from baracuda._routines.claims import DamagedFileError, check_claim, check_limit
from baracuda._routines.files import opened
from baracuda._routines.progress import Progress, ProgressLike, check_progress, name_of
from baracuda._routines.replacing import replacing
from baracuda.errors import ArgumentError
from baracuda.io._arrow import arrow, arrow_errors
from baracuda.io._columns import Policy
from baracuda.io._tables import Table, chosen_columns, index_ranges, taken, to_arrow

_BATCH_ROWS = 1 << 16
_VALUE_BYTES = {"BOOLEAN": 1, "INT64": 8, "DOUBLE": 8, "INT96": 8}  # any other takes at least an offset's four


def read_parquet(
    file: Any,
    columns: Iterable[str] | None = None,
    *,
    nulls: str = "keep",
    text: str = "keep",
    device: Any = None,
    max_bytes: int | None = None,
    progress: ProgressLike = None,
) -> Table:
    """Return a Parquet file's columns, or only those named, in a dict. ``nulls`` and ``text`` are ``from_arrow``'s.

    Columns that claim, or come to, more than ``max_bytes`` in all are refused: by default, more than 16 GiB.
    """
    policy, parquet = Policy.checked(nulls, text, device), optional_module("pyarrow.parquet")
    max_bytes = None if max_bytes is None else check_limit(max_bytes, "max_bytes")
    check_progress(progress)
    with opened(file) as stream, arrow_errors(DamagedFileError, f"{name_of(file)} is not a whole Parquet file"):
        source = stream if stream.seekable() else arrow().BufferReader(stream.read())
        reader = parquet.ParquetFile(source, page_checksum_verification=True)
        ranges = index_ranges(reader.schema_arrow, reader.metadata.num_rows)
        chosen = chosen_columns(columns, [*ranges, *reader.schema_arrow.names])
        names = [name for name in chosen if name not in ranges]
        counted = sum(8 * len(ranges[name]) for name in chosen if name in ranges)
        check_claim(file, counted + _claimed_bytes(reader, set(names)), None, max_bytes)
        batches, nbytes = [], 0
        with Progress(progress, reader.metadata.num_rows, file, "rows") as shown:
            for batch in reader.iter_batches(_BATCH_ROWS, columns=names) if names else ():
                check_claim(file, nbytes := nbytes + batch.nbytes, None, max_bytes)  # a long string may be repeated
                batches.append(batch)
                shown.advance(batch.num_rows)
        if names and shown.done != reader.metadata.num_rows:
            raise DamagedFileError(
                f"{name_of(file)} is corrupt: it claims {reader.metadata.num_rows:,} rows, and has {shown.done:,}"
            )
        table = arrow().Table.from_batches(batches) if batches else reader.schema_arrow.empty_table()
        table.validate(full=True)
    return taken(table, ranges, chosen, policy)


def _claimed_bytes(reader: Any, names: set[Any]) -> int:
    metadata, total = reader.metadata, 0
    leaves = [number for number, path in enumerate(reader.reader.column_paths) if path[0] in names]
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        for chunk in map(group.column, leaves):
            values = max(chunk.num_values, group.num_rows) * _VALUE_BYTES.get(chunk.physical_type, 4)
            total += max(values, chunk.total_uncompressed_size, 0)
    return max(total, metadata.num_rows * len(leaves))


def write_parquet(file: Any, table: Mapping[Any, Any], *, compression: str | None = "snappy", **options: Any) -> None:
    """Write a dict of columns, with checksums. If that fails, an old file is left whole.

    The ``options`` are those of ``pyarrow.parquet.write_table``.
    """
    parquet, converted = optional_module("pyarrow.parquet"), to_arrow(table)
    with replacing(file) as stream, arrow_errors(ArgumentError, "the table cannot be written as Parquet"):
        parquet.write_table(converted, stream, compression=compression, **{"write_page_checksum": True, **options})
