"""Files to and from device memory: raw bytes, safetensors, CSV and Parquet."""

from baracuda.io._batches import read_batch, write_batch
from baracuda.io._file import CuFile
from baracuda.io._futures import IOFuture
from baracuda.io._safetensors import load_safetensors, safe_open, save_safetensors

__all__ = [
    "CuFile",
    "IOFuture",
    "load_safetensors",
    "read_batch",
    "safe_open",
    "save_safetensors",
    "write_batch",
]
