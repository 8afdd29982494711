"""Telling the formats of compiled device code apart, and checking that an image is whole.

The driver takes an image with no length and believes its headers, so it would read past the end of one cut short.
"""

import re
import struct
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple, TypeAlias

from baracuda.errors import ImageError

Kind: TypeAlias = Literal["cubin", "ptx", "fatbin", "ltoir", "object", "archive"]

INVALID_IMAGE = 200

_ELF = b"\x7fELF"
_MAGIC: dict[bytes, Kind] = {b"\x50\xed\x55\xba": "fatbin", b"\xed\x43\x4e\x7f": "ltoir", b"!<ar": "archive"}
_PTX = re.compile(rb"(?:\s|//[^\n]*|/\*.*?\*/)*+\.version\s+\d", re.DOTALL)
_PTX_TARGET = re.compile(rb"^\s*\.target\s+sm_(\d+[af]?)", re.MULTILINE)
_CUDA_MACHINE = 190
_RELOCATABLE = 1
_EXECUTABLE = 4  # among a section's flags
_SYMBOLS, _NO_BITS = 2, 8
# Shared, global and local memory have a size but no bytes. Relocatable cubins give them section types of CUDA's own.
_NO_BYTES = (_NO_BITS, 0x70000007, 0x70000009, 0x7000000A, 0x70000015)
# By the type of section: a symbol's name and section, and the symbol of each kind of relocation.
_ENTRIES = {_SYMBOLS: struct.Struct("<I2xH16x"), 4: struct.Struct("<12xI8x"), 9: struct.Struct("<12xI")}
_SPECIAL_SECTIONS = 0xFF00
_FATBIN_ENTRY_BYTES = 64


class _Section(NamedTuple):
    name: int
    kind: int
    start: int
    size: int
    link: int


def refuse(problem: str) -> ImageError:
    return ImageError(problem, INVALID_IMAGE)


def is_ptx(image: bytes) -> bool:
    return _PTX.match(image) is not None


def kind_of(image: bytes) -> Kind:
    """Return the format. An "object" or "archive" is the host compiler's, with device code inside."""
    if image.startswith(_ELF):
        return "cubin" if _read("<H", image, 18)[0] == _CUDA_MACHINE else "object"
    if kind := _MAGIC.get(image[:4]):
        return kind
    if is_ptx(image):
        return "ptx"
    raise refuse(
        f"these {len(image)} bytes, which begin {image[:16]!r}, are not a cubin, a fatbin, PTX or LTO-IR; "
        "give CUDA C++ as a str"
    )


def checked(image: bytes) -> Kind:
    """Return the format, having checked that all that the headers point at is there."""
    kind = kind_of(image)
    if kind in ("cubin", "object"):
        _check_elf(image)
    elif kind == "fatbin":
        for entry in _fatbin_entries(image):
            if entry.startswith(_ELF):
                _check_elf(entry)
    elif kind == "archive":
        _check_archive(image)
    elif kind == "ltoir":
        _need(image, sum(_read("<II", image, 16)[1:]) + 1)
    elif b"\0" in image.rstrip(b"\0"):
        raise refuse("the PTX contains a NUL character, at which the driver would stop reading")
    return kind


def needs_linking(image: bytes, kind: Kind) -> bool:
    return kind in ("ltoir", "object", "archive") or (kind == "cubin" and _read("<H", image, 16)[0] == _RELOCATABLE)


def architecture(image: bytes) -> str | None:
    """Return what a cubin or PTX was compiled for, such as "sm_90" or "compute_90"."""
    kind = kind_of(image)
    if kind == "ptx" and (target := _PTX_TARGET.search(image)):
        return f"compute_{target[1].decode()}"
    if kind == "cubin":
        (flags,) = _read("<I", image, 48)
        return f"sm_{(flags >> 8 if image[8] >= 8 else flags) & 0xFF}"  # version 8 of the ABI moved it
    return None


def _need(image: bytes, end: int) -> None:
    if end > len(image):
        raise refuse(f"the image is cut short or damaged: its headers call for {end} bytes, but it has {len(image)}")


def _read(code: str, image: bytes, offset: int) -> tuple[Any, ...]:
    _need(image, offset + struct.calcsize(code))
    return struct.unpack_from(code, image, offset)


def machine_code(image: bytes) -> Iterator[bytes]:
    """Yield the instructions of each function in a cubin."""
    (sections_at,), (count,) = _read("<Q", image, 40), _read("<H", image, 60)
    for index in range(count):
        flags, _, start, size = _read("<QQQQ", image, sections_at + 64 * index + 8)
        if flags & _EXECUTABLE:
            yield image[start : start + size]


def _check_elf(image: bytes) -> None:
    segments_at, sections_at, _, _, segment_bytes, segments, section_bytes, count, names = _read(
        "<QQIHHHHHH", image, 32
    )
    if image[4:6] != b"\x02\x01" or section_bytes != 64 or (segments and segment_bytes != 56):
        raise refuse("the image is damaged: it is not a 64-bit, little-endian ELF file")
    _need(image, max(sections_at + 64 * count, segments_at + 56 * segments))
    for index in range(segments):
        start, _, _, size = _read("<QQQQ", image, segments_at + 56 * index + 8)
        _need(image, start + size)
    # With very many sections, the first one holds their count and the number of the one with their names.
    first_size, first_link = _read("<QI", image, sections_at + 32)
    count, names = count or first_size, first_link if names == 0xFFFF else names
    _need(image, sections_at + 64 * count)
    sections = [_Section(*_read("<II16xQQI", image, sections_at + 64 * index)) for index in range(count)]
    for section in sections[1:]:
        if section.kind not in _NO_BYTES:
            _need(image, section.start + section.size)
    if names >= count or not all(_refers_within(image, section, sections, names) for section in sections[1:]):
        raise refuse("the image is damaged: a section refers to something that is not there")


def _refers_within(image: bytes, section: _Section, sections: list[_Section], names: int) -> bool:
    if section.name >= sections[names].size or section.link >= len(sections):
        return False
    if section.kind not in _ENTRIES:
        return True
    entry, linked = _ENTRIES[section.kind], sections[section.link]
    if section.size % entry.size:
        return False
    entries = entry.iter_unpack(memoryview(image)[section.start : section.start + section.size])
    if section.kind == _SYMBOLS:
        return all(name < linked.size and not len(sections) <= home < _SPECIAL_SECTIONS for name, home in entries)
    return all(symbol * _ENTRIES[_SYMBOLS].size < linked.size or not symbol for (symbol,) in entries)


def _fatbin_entries(image: bytes) -> Iterator[bytes]:
    """Yield the entries that are not compressed."""
    offset, size = _read("<HQ", image, 6)
    end = offset + size
    _need(image, end)
    if not size:
        raise refuse("the fatbin is empty")
    while offset < end:
        header, payload, compressed = _read("<IQI", image, offset + 4)
        if header < _FATBIN_ENTRY_BYTES or offset + header + payload > end or compressed > payload:
            raise refuse("the fatbin is damaged: an entry does not fit in it")
        if not compressed:
            yield image[offset + header : offset + header + payload]
        offset += header + payload


def _check_archive(image: bytes) -> None:
    offset = len(b"!<arch>\n")
    _need(image, offset)
    while offset < len(image):
        (size,) = _read("10s2x", image, offset + 48)
        if not size.strip().isdigit():
            raise refuse("the archive is damaged: a member has no size")
        _need(image, offset + 60 + int(size))
        offset += 60 + int(size) + int(size) % 2
