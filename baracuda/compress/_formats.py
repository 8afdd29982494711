"""The codecs: their names, signatures and levels, and what the CPU and the GPU must agree on when they write them."""

import struct
import threading
from typing import Any, NamedTuple

from baracuda.errors import ArgumentError, ArgumentTypeError, FormatError, LimitError

CHUNK = 1 << 16
DEFLATE_CHUNK = CHUNK - 16  # so that one that does not shrink fits a stored block

GZIP_HEADER = b"\x1f\x8b\x08\0\0\0\0\0\0\xff"
ZLIB_HEADER = b"\x78\x9c"
LZ4_MAGIC = b"\x04\x22\x4d\x18"
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
SNAPPY_HEADER = b"\xff\x06\0\0sNaPpY"
CONTAINER_MAGIC = b"\x89BCZ"

# Zstandard's own checksum cannot be computed in parallel. A longer frame is followed instead by this skippable frame,
# which ends with the CRC-32 of what the frame before it decompresses to.
MOST_HASHED = 1 << 20
ZSTD_CRC_FRAME = struct.pack("<II4s", 0x184D2A5B, 8, b"BCC1")

_NO_LEVELS = range(0)


class Codec(NamedTuple):
    name: str
    levels: range = _NO_LEVELS
    most_bytes: int = 1 << 62  # that the format can hold
    number: int = 0  # in the container, for NVIDIA's own formats
    most_ratio: int = 0  # of contents to stream, for those that the CPU reads a step at a time


CODECS = {
    each.name: each
    for each in (
        Codec("lz4", range(17), most_ratio=255),
        Codec("lz4_block", range(17), 0x7E000000),
        Codec("snappy", most_bytes=(1 << 32) - 1),
        Codec("snappy_framed"),
        Codec("zstd", range(-(1 << 17), 23), most_ratio=1 << 15),
        Codec("deflate", range(-1, 10), most_ratio=1032),
        Codec("zlib", range(-1, 10), most_ratio=1032),
        Codec("gzip", range(-1, 10), most_ratio=1032),
        Codec("gdeflate", range(-1, 10), number=1),
        Codec("bitcomp", number=2),
        Codec("ans", number=3),
        Codec("cascaded", number=4),
    )
}
NUMBERED = {each.number: each for each in CODECS.values() if each.number}
_ALIASES = {"zstandard": "zstd", "lz4_frame": "lz4", "lz4_raw": "lz4_block", "snappy_raw": "snappy"}
_SIGNATURES = {GZIP_HEADER[:3]: "gzip", LZ4_MAGIC: "lz4", ZSTD_MAGIC: "zstd", SNAPPY_HEADER: "snappy_framed"}
SIGNATURE_BYTES = 256  # enough to see past the short skippable frame that some files open with


def as_codec(name: Any) -> Codec:
    if not isinstance(name, str):
        raise ArgumentTypeError(f"codec must be one of {', '.join(CODECS)}, not {type(name).__name__}")
    spelled = name.lower().replace("-", "_")
    if (codec := CODECS.get(_ALIASES.get(spelled, spelled))) is None:
        raise ArgumentError(f"codec must be one of {', '.join(CODECS)}, not {name!r}")
    return codec


def is_skippable(head: bytes | memoryview) -> bool:
    """Whether this begins a frame that the readers of LZ4 and Zstandard pass over."""
    return head[1:4] == b"\x2a\x4d\x18" and head[0] >> 4 == 5


def zstd_header_length(flags: Any) -> Any:
    """Return the length of a frame's header, or of several, from the byte after the magic number."""
    single, size_code = flags >> 5 & 1, flags >> 6
    return 6 - single + (1 << (flags & 3)) // 2 + (1 << size_code) - (size_code == 0) * (1 - single)


def recognize(head: bytes) -> Codec | None:
    """Return the codec whose signature opens a buffer."""
    if is_skippable(head):
        rest = head[8 + int.from_bytes(head[4:8], "little") :]
        return CODECS["lz4" if rest.startswith(LZ4_MAGIC) else "zstd"]
    for signature, name in _SIGNATURES.items():
        if head.startswith(signature):
            return CODECS[name]
    if head.startswith(CONTAINER_MAGIC) and len(head) > 5:
        return NUMBERED.get(head[5])
    if len(head) > 1 and head[0] & 0x8F == 8 and int.from_bytes(head[:2], "big") % 31 == 0:
        return CODECS["zlib"]
    return None


TRUNCATED = "it is cut short"
CORRUPT = "it is corrupt, or of another format"
BAD_CHECKSUM = "it does not match its checksum"
WRONG_SIZE = "it does not decompress to the size that it states"
NEEDS_DICTIONARY = "it was compressed with a dictionary, which is not supported"
TRAILING = "other data follows its end"


class Damage(Exception):
    """Raised inside this package, with a reason, for the buffer at ``index`` among those being read."""

    def __init__(self, reason: str, index: int = 0) -> None:
        super().__init__(reason)
        self.reason, self.index = reason, index

    def error(self, codec: Codec, subject: str) -> FormatError:
        hint = ". If its size comes first, as lz4.block writes by default, leave those 4 bytes out"
        message = f"cannot decompress {subject} as {codec.name}: {self.reason}"
        return FormatError(message + (hint if codec.name == "lz4_block" else ""))


class Allowance:
    """How many more bytes a call may decompress to. More than ``expected`` may be a bomb."""

    def __init__(self, limit: int, expected: int = 0) -> None:
        self.limit = self.left = limit
        self.expected = expected
        self._lock = threading.Lock()

    def check(self, size: float) -> None:
        if size > self.left:
            raise LimitError(
                f"the data decompresses to {int(size) + self.limit - self.left:,} bytes or more, and the limit is "
                f"{self.limit:,}; if that is expected, pass a larger max_bytes="
            )

    def spend(self, size: int) -> None:
        with self._lock:
            self.check(size)
            self.left -= size
