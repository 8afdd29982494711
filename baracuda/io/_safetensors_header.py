"""The header of a safetensors file: eight bytes of length, then JSON that gives each tensor's type, shape and place."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from baracuda._backends.ports import Port
from baracuda._compiler.layout import MAX_DIMENSIONS, Shape
from baracuda._routines.claims import check_claim
from baracuda._routines.progress import name_of
from baracuda.dtypes import DType
from baracuda.errors import FormatError, LimitError

MAX_HEADER_BYTES = 100_000_000  # the format's own library stops there too
METADATA = "__metadata__"

DTYPES: dict[str, DType] = {
    code: np.dtype(spelling)
    for code, spelling in {
        "BOOL": "?",
        **{f"{letter.upper()}{8 * size}": f"<{letter}{size}" for letter in "iu" for size in (1, 2, 4, 8)},
        **{f"F{8 * size}": f"<f{size}" for size in (2, 4, 8)},
        "C64": "<c8",
        "BF16": ml_dtypes.bfloat16,
        "F8_E4M3": ml_dtypes.float8_e4m3fn,
        "F8_E4M3FNUZ": ml_dtypes.float8_e4m3fnuz,
        "F8_E5M2": ml_dtypes.float8_e5m2,
        "F8_E5M2FNUZ": ml_dtypes.float8_e5m2fnuz,
        "F8_E8M0": ml_dtypes.float8_e8m0fnu,
    }.items()
}
CODES = {dtype: code for code, dtype in DTYPES.items()}

_BITS = {code: 8 * dtype.itemsize for code, dtype in DTYPES.items()} | {"F4": 4, "F6_E2M3": 6, "F6_E3M2": 6}
_LENGTH_BYTES = _ALIGNMENT = 8
_OTHER_FORMATS = {
    b"PK\x03\x04": "a zip file, as torch.save and savez write",
    b"\x93NUMPY": "a .npy file",
    b"GGUF": "a GGUF file",
    b"version ": "a Git LFS pointer, whose file has not been fetched",
}


class Entry(NamedTuple):
    code: str
    shape: Shape
    begin: int  # from the end of the header
    end: int


class Header(NamedTuple):
    entries: dict[str, Entry]
    metadata: dict[str, str] | None
    start: int  # the offsets in the file of the tensors' bytes, and of their end
    end: int


class _Invalid(ValueError):
    pass


def read_header(port: Port, max_header_size: int) -> Header:
    name, size = name_of(port.stream), port.size()
    prefix = port.read_bytes(_LENGTH_BYTES, port.start)
    length, start = int.from_bytes(prefix, "little"), port.start + _LENGTH_BYTES
    if len(prefix) < _LENGTH_BYTES:
        raise FormatError(f"{name} is cut short: it has {len(prefix)} bytes, and a safetensors file has at least 10")
    if length > max_header_size:
        if other := next((kind for magic, kind in _OTHER_FORMATS.items() if prefix.startswith(magic)), None):
            raise FormatError(f"{name} is not a safetensors file, but {other}")
        claim = f"{name} claims a header of {length:,} bytes, and the limit is {max_header_size:,}"
        if size is not None and start + length > size:
            raise _AbsurdHeaderError(f"{claim} (max_header_size=). It is corrupt, or not a safetensors file")
        raise LimitError(f"{claim}. If you trust the file, raise max_header_size=")
    text = port.read_bytes(length, start) if size is None or start + length <= size else b""
    if len(text) < length:
        raise FormatError(f"{name} is cut short: it ends within its header of {length:,} bytes")
    try:
        entries, metadata, nbytes = _parse(text)
    except (ValueError, RecursionError) as error:
        raise FormatError(f"{name} has no valid safetensors header: {str(error)[:300]}") from None
    start += length
    if size is not None and start + nbytes != size:
        check_claim(port.stream, nbytes, size - start, None)
        raise FormatError(f"{name} is corrupt: {size - start - nbytes:,} bytes follow its last tensor")
    return Header(entries, metadata, start, start + nbytes)


class _AbsurdHeaderError(FormatError, LimitError):
    """A header claims a length that is past both the limit and the end of its file."""


def _parse(text: bytes) -> tuple[dict[str, Entry], dict[str, str] | None, int]:
    fields = json.loads(text.decode(), object_pairs_hook=_without_repeats)
    if type(fields) is not dict:
        raise _Invalid("it is not a JSON object")
    metadata = fields.pop(METADATA, None)
    if metadata is not None and (
        type(metadata) is not dict or any(type(each) is not str for each in metadata.values())
    ):
        raise _Invalid("its metadata is not a mapping of strings")
    entries = {name: _entry(name, each) for name, each in fields.items()}
    reached = 0
    for name, entry in sorted(entries.items(), key=lambda item: item[1][2:]):
        if entry.begin != reached:
            fault = "overlaps the tensor before it" if entry.begin < reached else "has unused bytes before it"
            raise _Invalid(f"{name!r:.100} {fault}")
        reached = entry.end
    return entries, metadata, reached


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        seen: set[str] = set()
        for key, _ in pairs:
            if key in seen:
                raise _Invalid(f"it has {key!r:.100} twice")
            seen.add(key)
    return fields


def _entry(name: str, fields: Any) -> Entry:
    try:
        code, shape, (begin, end) = fields["dtype"], fields["shape"], fields["data_offsets"]
    except (TypeError, KeyError, ValueError):
        raise _Invalid(f"{name!r:.100} lacks a dtype, a shape or a pair of data_offsets") from None
    if type(code) is not str or type(shape) is not list or len(shape) > MAX_DIMENSIONS:
        raise _Invalid(f"{name!r:.100} has the dtype {code!r:.40} and the shape {shape!r:.100}")
    if type(begin) is not int or type(end) is not int or not 0 <= begin <= end < 1 << 63:
        raise _Invalid(f"{name!r:.100} has the data_offsets {[begin, end]!r:.100}")
    count = extent = 1
    for n in shape:
        if type(n) is not int or n < 0 or (extent := extent * (n or 1)) >= 1 << 60:
            raise _Invalid(f"{name!r:.100} has the shape {shape!r:.100}")
        count *= n
    # A dtype that is newer than we are keeps only its own tensor from being read.
    if code in _BITS and count * _BITS[code] != 8 * (end - begin):
        raise _Invalid(f"{name!r:.100} has {end - begin:,} bytes, which is not the size of {shape} elements of {code}")
    return Entry(code, tuple(shape), begin, end)


def header_bytes(entries: Mapping[str, Entry], metadata: Mapping[str, str] | None) -> bytes:
    """Return all that comes before the tensors, padded so that they begin aligned."""
    fields: dict[str, Any] = {} if metadata is None else {METADATA: dict(metadata)}
    for name, (code, shape, begin, end) in entries.items():
        fields[name] = {"dtype": code, "shape": shape, "data_offsets": (begin, end)}
    text = json.dumps(fields, ensure_ascii=False, separators=(",", ":")).encode()
    text += b" " * (-len(text) % _ALIGNMENT)
    return len(text).to_bytes(_LENGTH_BYTES, "little") + text
