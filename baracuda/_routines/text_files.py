"""Tables of numbers as text. NumPy parses and formats them, on the host."""

import codecs
import contextlib
import locale
import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._routines.conversion import asarray, asnumpy
from baracuda.dtypes import as_dtype
from baracuda.errors import ArgumentError, DTypeError, translated


def loadtxt(
    fname: Any,
    dtype: Any = float,
    comments: Any = "#",
    delimiter: Any = None,
    converters: Any = None,
    skiprows: int = 0,
    usecols: Any = None,
    unpack: bool = False,
    ndmin: Any = 0,
    encoding: str | None = None,
    max_rows: int | None = None,
    *,
    quotechar: str | None = None,
    like: Any = None,
) -> DeviceArray:
    """Return the table in a text file whose rows are all complete."""
    dtype, encoding = as_dtype(dtype), _encoding(fname, encoding)
    options = (comments, delimiter, converters, skiprows, usecols, unpack, ndmin, encoding, max_rows)
    with _parsing("skiprows"):
        host = np.loadtxt(fname, dtype, *options, quotechar=quotechar)
    return asarray(host, like=like)


def genfromtxt(
    fname: Any,
    dtype: Any = float,
    comments: str = "#",
    delimiter: Any = None,
    skip_header: int = 0,
    skip_footer: int = 0,
    converters: Any = None,
    missing_values: Any = None,
    filling_values: Any = None,
    usecols: Any = None,
    names: Any = None,
    excludelist: Any = None,
    deletechars: str = " !#$%&'()*+,-./:;<=>?@[\\]^{|}~",
    replace_space: str = "_",
    autostrip: bool = False,
    case_sensitive: Any = True,
    defaultfmt: str = "f%i",
    unpack: bool | None = None,
    usemask: bool = False,
    loose: bool = True,
    invalid_raise: bool = True,
    max_rows: int | None = None,
    encoding: str | None = None,
    *,
    ndmin: Any = 0,
    like: Any = None,
) -> DeviceArray:
    """Return the table in a text file, with ``filling_values`` (by default NaN) for whatever is not a number."""
    if usemask or names:
        raise DTypeError(
            "there are no masked or structured arrays on a device; use skip_header=1 in place of names, or read the "
            "file with numpy.genfromtxt"
        )
    layout = (comments, delimiter, skip_header, skip_footer, converters, missing_values, filling_values, usecols)
    naming = (None, excludelist, deletechars, replace_space, autostrip, case_sensitive, defaultfmt)
    limits = (unpack, False, loose, invalid_raise, max_rows, _encoding(fname, encoding))
    with _parsing("skip_header"):
        host = np.genfromtxt(fname, dtype, *layout, *naming, *limits, ndmin=ndmin)
    return asarray(host, like=like)


def fromstring(string: str | bytes, dtype: Any = float, count: int = -1, *, sep: str, like: Any = None) -> DeviceArray:
    """Return the numbers in a string, which ``sep`` separates."""
    with translated():
        return asarray(np.fromstring(string, as_dtype(dtype), count, sep=sep), like=like)


def savetxt(
    fname: Any,
    X: Any,
    fmt: Any = "%.18e",
    delimiter: str = " ",
    newline: str = "\n",
    header: str = "",
    footer: str = "",
    comments: str = "# ",
    encoding: str | None = None,
) -> None:
    """Write a vector or a matrix as text."""
    with translated():
        host = asnumpy(X)
        if host.ndim not in (1, 2):  # NumPy would find out after it has emptied the file
            raise ArgumentError(f"Expected 1D or 2D array, got {host.ndim}D array instead")
        np.savetxt(fname, host, fmt, delimiter, newline, header, footer, comments, encoding)


def _encoding(source: Any, encoding: str | None) -> str | None:
    """Spreadsheets begin a UTF-8 file with a byte-order mark, which would spoil its first number."""
    is_path = isinstance(source, str | os.PathLike)
    with contextlib.suppress(LookupError):  # NumPy has encodings of its own, and reports unknown ones
        if is_path and codecs.lookup(encoding or locale.getpreferredencoding(False)).name == "utf-8":
            return "utf-8-sig"
    return encoding


@contextlib.contextmanager
def _parsing(skipping: str) -> Iterator[None]:
    with translated():
        try:
            yield
        except UnicodeError as error:
            raise ArgumentError(
                f"the file is in another encoding ({error}); pass encoding=, such as 'utf-16' or 'cp1252'"
            ) from None
        except ValueError as error:
            if "could not convert" not in str(error):
                raise
            raise ArgumentError(
                f"{str(error).rstrip('.')}. Pass {skipping}= for a heading, delimiter= for commas or semicolons, "
                "quotechar= for quotes, usecols= for columns of text, or converters= for decimal commas; genfromtxt "
                "takes empty fields"
            ) from None
