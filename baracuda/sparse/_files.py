"""SciPy's ``.npz`` files, and Matrix Market's. Whatever we write, SciPy reads."""

import bz2
import codecs
import contextlib
import gzip
import os
import zipfile
import zlib
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np

from baracuda._array.primitives import accumulator
from baracuda._engine.devices import get_engine
from baracuda._optional import optional_module
from baracuda._routines.conversion import asarray, asnumpy
from baracuda._routines.files import _with_suffix, savez, savez_compressed
from baracuda._routines.replacing import replacing
from baracuda.dtypes import INT64, as_dtype
from baracuda.errors import ArgumentError, ArgumentTypeError, ShapeError, translated
from baracuda.sparse._arguments import as_format, as_sparse_shape, is_scipy_sparse
from baracuda.sparse._building import from_parts
from baracuda.sparse._construction import spdiags
from baracuda.sparse._formats import as_sparse, coo_array, is_any_sparse, sparray
from baracuda.sparse._matrix_market import read_matrix

_COMPRESSORS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open}
# What the readers raise for a file that is cut short or is something else.
_DAMAGE = (ValueError, TypeError, OverflowError, KeyError, EOFError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error)


@contextlib.contextmanager
def _reading(file: Any, what: str) -> Iterator[None]:
    try:
        with translated():
            yield
    except _DAMAGE as error:
        name = os.fsdecode(file) if isinstance(file, str | bytes | os.PathLike) else "the file"
        raise ArgumentError(f"{name} does not contain {what}: {error}") from None


def save_npz(file: Any, matrix: Any, compressed: bool = True) -> None:
    """Write a sparse array to a ``.npz`` file. If that fails, a file that had the name is left as it was."""
    if not is_any_sparse(matrix):
        raise ArgumentTypeError(f"save_npz takes a sparse array, not {type(matrix).__name__}; use bc.save")
    array = as_sparse(matrix, "cpu")
    indices = [each.get() for each in array._pattern().arrays]
    fields: dict[str, Any]
    if array.format == "coo" and array.ndim != 2:
        fields = {"coords": np.stack(indices)}
    else:
        fields = dict(zip(("row", "col") if array.format == "coo" else ("indices", "indptr"), indices, strict=True))
    fields.update(format=np.array(array.format.encode()), shape=np.array(array.shape), data=array._stored().get())
    (savez_compressed if compressed else savez)(file, **fields, _is_array=True)


def load_npz(file: Any, *, device: Any = None) -> Any:
    """Return the sparse array in a ``.npz`` file, ours or SciPy's, having checked its indices. DIA becomes CSR."""
    device = get_engine(device).name
    with _reading(file, "a sparse array"), contextlib.ExitStack() as stack:
        stream = file if hasattr(file, "read") else stack.enter_context(open(os.fspath(file), "rb"))
        fields = np.lib.npyio.NpzFile(stream, allow_pickle=False)
        format = fields["format"].astype(str).item()
        if format == "dia":
            return spdiags(fields["data"], fields["offsets"], fields["shape"], device=device)
        shape = as_sparse_shape(fields["shape"], as_format(format))
        names = ("row", "col") if format == "coo" else ("indices", "indptr")
        indices = tuple(fields["coords"]) if "coords" in fields else [fields[name] for name in names]
        return from_parts(format, fields["data"], indices, shape, None, False, device)


def _compressor(path: Any) -> Any:
    return _COMPRESSORS.get(os.path.splitext(os.fsdecode(path))[1])


def _text(source: Any) -> Any:
    """Return a context that gives the lines of a named file, or of a stream, which it leaves open."""
    if not hasattr(source, "read"):
        return (_compressor(source) or open)(source, "rt", encoding="utf-8-sig", errors="replace")
    binary = isinstance(source.read(0), bytes)
    return contextlib.nullcontext(codecs.iterdecode(source, "utf-8-sig", "replace") if binary else source)


def mmread(source: Any, *, spmatrix: bool = False, device: Any = None) -> Any:
    """Return what a Matrix Market file holds: a COO array, or for the "array" format a dense one.

    A name that ends in ``.gz`` or ``.bz2`` is decompressed. ``spmatrix`` changes nothing: there are no matrix classes.
    """
    device = get_engine(device).name
    with _reading(source, "a Matrix Market matrix"), _text(source) as lines:
        values, coords, shape = read_matrix(iter(lines))
    return asarray(values, device=device) if coords is None else coo_array((values, coords), shape, device=device)


def mmwrite(
    target: Any,
    a: Any,
    comment: str | None = None,
    field: str | None = None,
    precision: int | None = None,
    symmetry: str | None = "AUTO",
) -> None:
    """Write a sparse or dense matrix in Matrix Market's format. If that fails, an old file is left as it was.

    A name that ends in ``.gz`` or ``.bz2`` is compressed; any other gets the suffix ``.mtx`` if it lacks it.
    """
    io = optional_module("scipy.io")
    host = a.get() if isinstance(a, sparray) else a if is_scipy_sparse(a) else asnumpy(a)
    if host.ndim != 2:
        raise ShapeError(f"a Matrix Market file holds a matrix, not an array of shape {host.shape}")
    # SciPy looks for skew symmetry by negating, which must not wrap round.
    dtype = as_dtype(host.dtype)
    host = host.astype(INT64 if np.can_cast(dtype, INT64) else accumulator(dtype), copy=False)
    with translated():
        compress = None if hasattr(target, "write") else _compressor(target)
        with (
            replacing(target if compress else _with_suffix(target, ".mtx")) as stream,
            compress(stream, "wb") if compress else contextlib.nullcontext(stream) as encoded,
        ):
            # Given a whole stream, SciPy seeks in it, which a compressor or a pipe cannot do.
            io.mmwrite(SimpleNamespace(write=encoded.write), host, comment, field, precision, symmetry)
