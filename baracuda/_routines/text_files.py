"""Tables of numbers as text. NumPy parses and formats them, on the host."""

import codecs
import contextlib
import io
import itertools
import locale
import os
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._caller import warn_caller
from baracuda._routines.compressed_files import through_compressor
from baracuda._routines.conversion import asarray, asnumpy
from baracuda._routines.progress import Progress, ProgressLike, check_progress, is_watched
from baracuda._routines.replacing import replacing
from baracuda.dtypes import DType, as_dtype
from baracuda.errors import ArgumentError, DTypeError, translated

__all__ = ["fromstring", "genfromtxt", "loadtxt", "savetxt"]

SHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!")
_SAMPLED_ROWS = 200  # a table's way of writing numbers shows in its first rows
_STEP_CHARACTERS = 1 << 20  # between reports of progress
_NOT_WORDS = re.compile(r"[^a-df-zA-DF-Z]*")  # "e" may begin an exponent
_COMPRESSED = (".gz", ".bz2", ".xz", ".lzma")
_OTHER_ENCODING = "pass encoding=, such as 'utf-16' or 'cp1252'"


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
    progress: ProgressLike = None,
) -> DeviceArray:
    """Return the table in a text file whose rows are all complete. See ``load`` for ``progress``."""
    dtype, encoding = as_dtype(dtype), _encoding(fname, encoding)
    options = (comments, delimiter, converters, skiprows, usecols, unpack, ndmin, encoding, max_rows)
    with _parsing("skiprows"), contextlib.ExitStack() as stack:
        source = fname
        # NumPy reads a path a little faster than it does lines.
        if _is_shown(progress) or (_may_hide_rows(fname, max_rows) if _is_path(fname) else isinstance(fname, Iterable)):
            source = _Lines(stack.enter_context(_as_lines(fname, encoding, progress)), fname)
        host = np.loadtxt(source, dtype, *options, quotechar=quotechar)
    if isinstance(source, _Lines):
        source.warn_of_dropped_rows(comments)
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
    progress: ProgressLike = None,
) -> DeviceArray:
    """Return the table in a text file, with ``filling_values`` (by default NaN) for whatever is not a number.

    It warns if a field in the first rows looks like a number that is written another way. See ``load`` for
    ``progress``.
    """
    if usemask or names:
        raise DTypeError(
            "there are no masked or structured arrays on a device; use skip_header=1 in place of names, or read the "
            "file with numpy.genfromtxt"
        )
    layout = (comments, delimiter, skip_header, skip_footer, converters, missing_values, filling_values, usecols)
    naming = (None, excludelist, deletechars, replace_space, autostrip, case_sensitive, defaultfmt)
    encoding = _encoding(fname, encoding)
    limits = (unpack, False, loose, invalid_raise, max_rows, encoding)
    with _parsing("skip_header"), _as_lines(fname, encoding, progress) as source:
        lines = _Lines(source, fname, keep=True)
        host = np.genfromtxt(lines, dtype, *layout, *naming, *limits, ndmin=ndmin)
    lines.warn_of_dropped_rows(comments)
    table = asarray(host, like=like)
    expects_gaps = not invalid_raise or any(each is not None for each in (converters, missing_values, filling_values))
    if not expects_gaps and ((host != host) if host.dtype.kind in "fc" else (host == -1)).any():
        sampled = None if skip_footer else _SAMPLED_ROWS  # NumPy refuses the two together
        fields = np.genfromtxt(lines.kept, str, *layout, max_rows=sampled, encoding=encoding).ravel().tolist()
        number = complex if host.dtype.kind == "c" else float
        if field := next((each for each in fields if _looks_numeric(each) and not _reads_as(number, each)), None):
            warnings.warn(
                f"genfromtxt could not read {field!r} as a number, and took it to be missing. Check delimiter= and "
                "encoding=; pass converters= for quotes or decimal commas, or filling_values= if this is meant",
                stacklevel=2,
            )
    return table


def _looks_numeric(field: str) -> bool:
    return bool(_NOT_WORDS.fullmatch(field) and re.search(r"(?<![eE])\d", field))


def _reads_as(number: Callable[[str], Any], field: str) -> bool:
    try:
        number(field)
    except (ValueError, OverflowError):
        return False
    return True


def fromstring(string: str | bytes, dtype: Any = float, count: int = -1, *, sep: str, like: Any = None) -> DeviceArray:
    """Return the numbers in a string, which ``sep`` separates."""
    dtype = as_dtype(dtype)
    with _separating(lambda: string, dtype, sep):
        return asarray(np.fromstring(_without_blanks(_unmarked(string), sep), dtype, count, sep=sep), like=like)


def _without_blanks(text: Any, sep: Any) -> Any:
    """Empty each field that is only white space, which NumPy would read as -1, or for integers as 0."""
    if not (isinstance(text, str | bytes) and isinstance(sep, str) and sep):
        return text
    if mark := re.escape(sep.strip()):
        blank: Any = rf"({mark})\s+(?={mark})"
        text = re.sub(blank, r"\1", text) if isinstance(text, str) else re.sub(blank.encode(), rb"\1", text)
    return text.strip()


def read_separated(file: Any, dtype: Any, count: int, sep: str) -> np.ndarray:
    """Do the work of ``fromfile`` for text."""
    dtype = as_dtype(dtype)
    if not isinstance(file, str | bytes | os.PathLike):
        with _separating(lambda: "", dtype, sep):
            return np.fromfile(file, dtype, count, sep)
    with open(file, "rb") as stream:

        def whole() -> bytes:
            stream.seek(0)
            return stream.read()

        if stream.seekable() and stream.read(len(codecs.BOM_UTF8)) != codecs.BOM_UTF8:
            stream.seek(0)
        with _separating(whole, dtype, sep):
            return np.fromfile(stream, dtype, count, sep)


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
    """Write a vector or a matrix as text. If that fails, a file that had the name is left as it was."""
    with translated():
        host = asnumpy(X)
        with _replacing_text(fname, encoding) as target:
            np.savetxt(target, host, fmt, delimiter, newline, header, footer, comments, encoding)


@contextlib.contextmanager
def _replacing_text(file: Any, encoding: str | None) -> Iterator[Any]:
    """Open a path as NumPy's ``savetxt`` does, with compression, but so that a failure leaves an old file whole."""
    if not _is_path(file):
        yield file
        return
    with replacing(file) as stream, through_compressor(file, stream, "wb") as encoded:
        text = io.TextIOWrapper(encoded, encoding)
        try:
            yield text
        finally:
            text.detach()


def _is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def _encoding(source: Any, encoding: str | None) -> str | None:
    """Spreadsheets begin a UTF-8 file with a byte-order mark, which would spoil its first number."""
    with contextlib.suppress(LookupError):  # NumPy has encodings of its own, and reports unknown ones
        if _is_path(source) and codecs.lookup(encoding or locale.getpreferredencoding(False)).name == "utf-8":
            return "utf-8-sig"
    if encoding is None and _is_path(source) and os.path.isfile(source):  # as on Windows, the default is not UTF-8
        # NumPy reports what is wrong with a file that cannot be read.
        with contextlib.suppress(Exception), open(source, "rb") as raw, through_compressor(source, raw, "rb") as stream:
            if stream.read(len(codecs.BOM_UTF8)) == codecs.BOM_UTF8:
                return "utf-8-sig"
    return encoding


def _unmarked(text: Any) -> Any:
    if isinstance(text, bytes):
        return text.removeprefix(codecs.BOM_UTF8)
    return text.removeprefix("\ufeff") if isinstance(text, str) else text


def _may_hide_rows(path: Any, max_rows: int | None) -> bool:
    """Whether a row may begin with a spreadsheet's error. Looking through a file takes far less than parsing it."""
    if max_rows is not None or not os.path.isfile(path) or os.fspath(path).endswith(_COMPRESSED):
        return True
    with open(path, "rb") as file:
        while block := file.read(_STEP_CHARACTERS) + file.readline():
            if b"#" in block and any(each.encode() in block for each in SHEET_ERRORS):
                return True
    return False


def _is_shown(progress: ProgressLike) -> bool:
    return is_watched() if check_progress(progress) is None else progress is not False


@contextlib.contextmanager
def _as_lines(source: Any, encoding: str | None, progress: ProgressLike) -> Iterator[Any]:
    """Open a path as NumPy's readers do, with decompression. Of any other source, no line may be taken early."""
    if not _is_path(source):
        with Progress(progress, None, source, "lines") as shown:
            yield _counted(iter(source), shown) if progress else source
        return
    with np.lib.npyio.DataSource().open(os.fspath(source), "rt", None if encoding == "bytes" else encoding) as text:
        size = os.fstat(text.fileno()).st_size if os.path.isfile(source) else 0

        def steps() -> Iterator[list[str]]:
            while lines := text.readlines(_STEP_CHARACTERS):
                yield lines
                shown.advance(os.lseek(text.fileno(), 0, os.SEEK_CUR) - shown.done)

        with Progress(progress, size or None, source) as shown:
            yield itertools.chain.from_iterable(steps()) if size and _is_shown(progress) else text


def _counted(lines: Iterator[Any], shown: Progress) -> Iterator[Any]:
    for line in lines:
        shown.advance(1)
        yield line


class _Lines:
    """The lines of an open file or a list, with no byte-order mark.

    Those that were read and begin with "#" are put in ``kept``, and with ``keep`` all the others too.
    """

    def __init__(self, source: Iterable[Any], file: Any, keep: bool = False) -> None:
        self._source, self._file, self._keep = source, file, keep
        self.kept: list[Any] = []

    def __iter__(self) -> Iterator[Any]:
        rest, keep, kept = iter(self._source), self._keep, self.kept
        for first in itertools.islice(rest, 1):
            text, mark = (bytes, b"#") if isinstance(first, bytes) else (str, "#")
            for line in itertools.chain([_unmarked(first)], rest):
                if keep or (isinstance(line, text) and line[:1] == mark):
                    kept.append(line)
                yield line

    def warn_of_dropped_rows(self, comments: Any) -> None:
        if not (isinstance(comments, str) and comments == "#"):
            return
        texts = (each.decode("latin-1") if isinstance(each, bytes) else each for each in self.kept)
        if row := next((each for each in texts if each.startswith(SHEET_ERRORS)), None):
            warn_caller(
                f"the row {row.strip()[:40]!r} is left out, since '#' begins a comment. To read a spreadsheet's errors "
                "as NaN, use genfromtxt with comments=None"
            )

    def __str__(self) -> str:
        """NumPy puts this in its warning of an empty file."""
        return str(self._file if _is_path(self._file) else getattr(self._file, "name", self._file))


@contextlib.contextmanager
def _parsing(skipping: str) -> Iterator[None]:
    """Add the likely causes to NumPy's complaint about a table."""
    with translated():
        try:
            yield
        except UnicodeError as error:
            raise ArgumentError(f"the file is in another encoding ({error}); {_OTHER_ENCODING}") from None
        except ValueError as error:
            complaint = str(error).rstrip(".")
            if r"\x00" in complaint:
                advice = f"The file has zero bytes, so it is binary or in another encoding; {_OTHER_ENCODING}"
            elif "not convert" in complaint:
                advice = (
                    f"Pass {skipping}= for a heading, delimiter= for commas or semicolons, usecols= for columns of "
                    "text, or converters= for decimal commas; loadtxt has quotechar=, and genfromtxt takes empty fields"
                )
            elif "columns changed" in complaint or "columns instead of" in complaint:
                advice = (
                    f"Look for a title (pass {skipping}=), commas inside numbers or a line of only spaces, and check "
                    "delimiter= and encoding="
                )
            else:
                raise
            raise ArgumentError(f"{complaint}. {advice}") from None


@contextlib.contextmanager
def _separating(text: Callable[[], str | bytes], dtype: DType, sep: str) -> Iterator[None]:
    """Name the field at which NumPy stopped, as it does not."""
    with translated():
        try:
            yield
        except ValueError as error:
            if "unmatched data" not in str(error):
                raise
            whole = _unmarked(text())
            whole = whole.decode(errors="replace") if isinstance(whole, bytes) else whole
            field = next((each for each in whole.split(sep.strip() or None) if not _reads_as(dtype.type, each)), "")
            culprit = f", {field[:40]!r}" if field else ""
            raise ArgumentError(
                f"{error}{culprit}. The text must be ASCII or UTF-8, and only {dtype} numbers with {sep!r} between "
                "them; loadtxt takes rows, headings, comments and encoding="
            ) from None
