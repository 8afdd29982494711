"""Files to and from device memory: raw bytes, safetensors, CSV and Parquet."""

from baracuda.io._batches import read_batch, write_batch
from baracuda.io._columns import Categorical, Nullable
from baracuda.io._csv import read_csv, write_csv
from baracuda.io._file import CuFile
from baracuda.io._futures import IOFuture
from baracuda.io._parquet import read_parquet, write_parquet
from baracuda.io._safetensors import load_safetensors, safe_open, save_safetensors
from baracuda.io._tables import from_arrow, from_cudf, from_pandas, to_arrow, to_cudf, to_pandas

__all__ = [
    "Categorical",
    "CuFile",
    "IOFuture",
    "Nullable",
    "from_arrow",
    "from_cudf",
    "from_pandas",
    "load_safetensors",
    "read_batch",
    "read_csv",
    "read_parquet",
    "safe_open",
    "save_safetensors",
    "to_arrow",
    "to_cudf",
    "to_pandas",
    "write_batch",
    "write_csv",
    "write_parquet",
]
