"""The structure of a JPEG file (ITU-T T.81, annex B), checked on the host before any decoder sees it.

libjpeg and nvJPEG each let different damage pass, so this is what makes a file bad on every device. It reads markers,
tables and headers, and not the Huffman codes between them.
"""

import enum
import functools
import re
import struct
from typing import NamedTuple

import numpy as np

from baracuda.errors import FormatError
from baracuda.image._codecs.pillow import standard_file

SIGNATURE = b"\xff\xd8\xff"
MAX_SIDE = 65500  # libjpeg's, a little under the format's
BASELINE, PROGRESSIVE = 0xC0, 0xC2

_DHT, _DAC, _RST0, _EOI, _SOS, _DQT, _DNL, _DRI = 0xC4, 0xCC, 0xD0, 0xD9, 0xDA, 0xDB, 0xDC, 0xDD
_APP0, _APP1, _APP14, _APP15, _COM = 0xE0, 0xE1, 0xEE, 0xEF, 0xFE
_OTHER_FRAMES = {0xC3: "is lossless", 0xC9: "is arithmetic-coded", 0xCA: "is arithmetic-coded"}
_AC = 0x10  # in the number of a Huffman table
_MOST_BLOCKS = 10  # in a minimum coded unit (MCU)
_MOST_SCANS = 1000  # each takes a pass over the image, and may be a few bytes long. Encoders write about ten
_UNSENT = 0xFF  # in place of the lowest bit so far of a coefficient
_NONE_SENT, _ALL_SENT = bytearray([_UNSENT] * 64), bytearray(64)
_MARKER = re.compile(rb"\xff[^\0\xff\xd0-\xd7]")  # but for those of restarts
_CUT_SHORT = "the JPEG is cut short"


class Colours(enum.IntEnum):
    """What the components hold. ``kernels/image/jpeg_planes.cuh`` has the same numbers."""

    GREY = 0
    YCC = 1
    RGB = 2
    CMYK = 3
    YCCK = 4


class Frame(NamedTuple):
    process: int  # the marker that began it
    height: int
    width: int
    names: bytes  # of the components
    sampling: tuple[tuple[int, int], ...]  # each component's blocks down and across an MCU
    most: tuple[int, int]  # the greatest of each
    quantizers: bytes

    def plane(self, component: int) -> tuple[int, int]:
        """Return the height and width at which a component is stored."""
        down, across = self.sampling[component]
        return -(-self.height * down // self.most[0]), -(-self.width * across // self.most[1])

    def units(self, components: tuple[int, ...]) -> tuple[int, int]:
        """Return the number of MCUs in a scan of these components, and of blocks in each."""
        if len(components) == 1:
            height, width = self.plane(components[0])
            return -(-height // 8) * -(-width // 8), 1
        blocks = sum([self.sampling[each][0] * self.sampling[each][1] for each in components])
        return -(-self.height // (8 * self.most[0])) * -(-self.width // (8 * self.most[1])), blocks


Tables = tuple[tuple[int, bytes, bytes], ...]  # each component's blocks in an MCU, and its DC and AC Huffman tables


class Scan(NamedTuple):
    start: int  # of its coded data
    end: int
    blocks: int
    blocks_per_interval: int
    tables: Tables


class Jpeg:
    """A file whose header has been checked. ``check_scans`` does the rest."""

    frame: Frame

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.metadata: list[bytes] = []  # EXIF and XMP
        self.unusual: str | None = None  # why only libjpeg should decode it, as what follows "it"
        self.partial = False  # whether it is progressive, and stops before all bits of all coefficients are sent
        self.scans = 0
        self.sequential: list[Scan] = []  # the scans, unless they are progressive or not Huffman-coded
        self._jfif = False
        self._adobe: int | None = None
        self._codes: dict[int, bytes] = {}
        self._quantizers: set[int] = set()
        self._interval = 0
        self._edits: list[tuple[int, int, bytes]] = []  # spans of the file, and what decoders get in their place
        self._first_scan = self._read_to_scan(2)
        if data[self._first_scan + 1] == _EOI or not hasattr(self, "frame"):
            raise FormatError("the JPEG has no image in it")
        self.colours = self._colours()

    def _colours(self) -> Colours:
        """No one field says, so follow libjpeg."""
        names = self.frame.names
        if len(names) == 1:
            return Colours.GREY
        if len(names) == 4:
            return Colours.YCCK if self._adobe else Colours.CMYK
        if not self._jfif and (self._adobe == 0 or (self._adobe is None and names == b"RGB")):
            return Colours.RGB
        return Colours.YCC

    def _read_to_scan(self, at: int) -> int:
        """Read segments from here on, and return the place of the next marker that begins a scan or ends the file."""
        data = self.data
        try:
            while True:
                marker = data[at + 1]
                if data[at] != 0xFF or marker in (0, 0xFF) or _RST0 <= marker < _RST0 + 8:
                    # Padding and stray bytes between segments are common, and libjpeg skips them.
                    if (found := _MARKER.search(data, at + 1)) is None:
                        raise FormatError(_CUT_SHORT)
                    self._drop(at, end := found.start())
                elif marker in (_SOS, _EOI):
                    return at
                else:
                    body, end = self._segment(at)
                    if not self._read_segment(marker, body, end):
                        self._drop(at, end)
                at = end
        except IndexError:
            raise FormatError(_CUT_SHORT) from None

    def _drop(self, start: int, end: int) -> None:
        if self._edits and self._edits[-1][1:] == (start, b""):
            start = self._edits.pop()[0]
        self._edits.append((start, end, b""))

    def _segment(self, at: int) -> tuple[bytes, int]:
        data = self.data
        if at + 4 > len(data) or (end := at + 2 + (data[at + 2] << 8 | data[at + 3])) > len(data):
            raise FormatError(_CUT_SHORT)
        if end < at + 4:
            raise _corrupt(f"the segment at byte {at} has no length")
        return data[at + 4 : end], end

    def _read_segment(self, marker: int, body: bytes, end: int) -> bool:
        """Return whether a decoder needs it."""
        if marker == _DHT:
            self._codes.update(_huffman_tables(body))
        elif marker == _DQT:
            tables = _quantization_tables(body)
            if self.scans and not self._quantizers.isdisjoint(tables):
                self.unusual = "changes its quantization between scans"
            self._quantizers.update(tables)
        elif marker == _DRI:
            if len(body) != 2:
                raise _corrupt("its restart interval has the wrong length")
            self._interval = body[0] << 8 | body[1]
        elif BASELINE <= marker <= PROGRESSIVE or marker in _OTHER_FRAMES:
            if hasattr(self, "frame"):
                raise _corrupt("it has two frame headers")
            self.frame = _frame(marker, body)
            self.unusual = _OTHER_FRAMES.get(marker, self.unusual)
            if len(self.frame.names) == 1 and self.frame.most != (1, 1):
                # A lone component's factors mean nothing, but the JPEG engines obey them.
                self.frame = self.frame._replace(sampling=((1, 1),), most=(1, 1))
                self._edits.append((end - 2, end - 1, b"\x11"))
        elif _APP0 <= marker <= _APP15 or marker in (_COM, _DNL):
            return not self.scans and self._read_note(marker, body)
        elif marker == _DAC:
            self.unusual = self.unusual or "has tables for arithmetic coding"  # which are not checked here
        else:
            raise _corrupt(f"it has the unknown or misplaced marker FF{marker:02X}")
        return bool(body)

    def _read_note(self, marker: int, body: bytes) -> bool:
        if marker == _APP0 and len(body) >= 14 and body.startswith(b"JFIF\0"):
            self._jfif = True
            return True
        if marker == _APP14 and len(body) >= 12 and body.startswith(b"Adobe"):
            self._adobe = body[11]
            return True
        if marker == _APP1:
            self.metadata.append(body)
        return False

    def check_scans(self, hasty: bool = False) -> bytes:
        """Check all after the header, and return the file as a decoder should have it. Call it once.

        Metadata is left out, since broken EXIF has crashed nvJPEG and makes Pillow warn. If ``hasty``, a scan that is
        the whole image is taken to reach the file's end, unread. The caller must then check it for markers.
        """
        data, frame, at = self.data, self.frame, self._first_scan
        codes = marks = None
        sent = [bytearray(_NONE_SENT) for _ in frame.names]  # the lowest bit so far of each coefficient
        while data[at + 1] != _EOI:
            self.scans += 1
            if self.scans > _MOST_SCANS:
                raise _corrupt(f"it has more than {_MOST_SCANS} scans")
            body, start = self._segment(at)
            units, blocks, least_bits, tables = self._read_scan_header(body, sent)
            if hasty and len(tables) == len(frame.names) and data.endswith(b"\xff\xd9"):
                at = len(data) - 2
            else:
                if codes is None or marks is None:
                    codes = np.frombuffer(data, np.uint8)
                    # In coded data, a zero follows each FF that is not a marker's.
                    marks = np.logical_and(codes[:-1] == 0xFF, codes[1:].view(bool)).nonzero()[0]
                at = self._end_of_scan(codes, marks[marks.searchsorted(start) :], units)
            if 8 * (at - start) < units * blocks * least_bits:
                raise FormatError(
                    f"{_CUT_SHORT}: {at - start:,} bytes cannot hold {frame.height} x {frame.width} pixels"
                )
            if tables:
                self.sequential.append(Scan(start, at, units * blocks, self._interval * blocks, tables))
            at = self._read_to_scan(at)
        if sent.count(_ALL_SENT) < len(sent):
            if any(each[0] == _UNSENT for each in sent):
                raise FormatError(f"{_CUT_SHORT}: a component has no scan")
            self.partial = True
            self.unusual = self.unusual or "is progressive, and lacks its last scans"
        if not self._edits and at + 2 == len(data):
            return data
        view, done = memoryview(data), 0
        pieces: list[bytes | memoryview] = []
        for start, end, new in sorted(self._edits):
            pieces += [view[done:start], new]
            done = end
        return b"".join([*pieces, view[done : at + 2]])

    def _read_scan_header(self, body: bytes, sent: list[bytearray]) -> tuple[int, int, int, Tables]:
        """Return the scan's MCUs (zero if unknown), their blocks, a block's fewest bits, and sequential tables."""
        frame = self.frame
        if len(body) < 6 or len(body) != 4 + 2 * body[0] or body[0] > len(frame.names):
            raise _corrupt("a scan's header has the wrong length")
        components, regular = _components(frame.names, body[1:-3:2])
        if not regular:
            self.unusual = self.unusual or "names its components irregularly"
        first, last, high, low = body[-3], body[-2], body[-1] >> 4, body[-1] & 15
        units, blocks = frame.units(components)
        if blocks > _MOST_BLOCKS:
            raise _corrupt("its sampling factors are too great")
        if frame.process > PROGRESSIVE:
            for component in components:
                sent[component][:] = _ALL_SENT
            return 0, 0, 0, ()
        if frame.process != PROGRESSIVE:
            if (first, last, high, low) != (0, 63, 0, 0):  # some cameras leave these zero
                self.unusual = self.unusual or "has an irregular scan header"
            first, last, high, low = 0, 63, 0, 0
            if not self._codes:
                self._add_standard_codes()
        elif (
            (last if first == 0 else not first <= last < 64 or len(components) > 1)
            or high not in (0, low + 1)
            or low > 13
        ):
            raise _corrupt("a scan's range of coefficients is impossible")
        count, sequential = last + 1 - first, []
        lowest = bytes([low]) * count
        for component, tables in zip(components, body[2:-3:2], strict=True):
            bits = sent[component]
            if bits.count(high or _UNSENT, first, last + 1) != count or (first and bits[0] == _UNSENT):
                raise _corrupt("its scans are repeated or out of order")
            bits[first : last + 1] = lowest
            if frame.quantizers[component] not in self._quantizers:
                raise _corrupt("a quantization table is missing")
            dc, ac = self._codes.get(tables >> 4, b""), self._codes.get(_AC | tables & 15, b"")
            if (not dc and not first and not high) or (not ac and last):
                raise _corrupt("a Huffman table is missing")
            if tables & 0xCC:  # libjpeg overlooks the number of a table that the scan does not use
                self.unusual = self.unusual or "has an irregular scan header"
            if count == 64:
                down, across = frame.sampling[component]
                sequential.append((down * across if len(components) > 1 else 1, dc, ac))
        return units, blocks, 0 if first else 2 if last else 1, tuple(sequential)

    def _add_standard_codes(self) -> None:
        """Motion JPEG leaves its Huffman tables out."""
        example = standard_file()
        self._codes = Jpeg(example)._codes
        segments = example[example.index(b"\xff\xc4") : example.index(b"\xff\xda")]
        self._edits.append((self._first_scan, self._first_scan, segments))

    def _end_of_scan(self, codes: np.ndarray, marks: np.ndarray, units: int) -> int:
        """Return where coded data ends, given the markers from its start on, having checked its restart markers."""
        if len(marks) and not self._interval and codes[marks[0] + 1] in (_EOI, _SOS, _DHT):
            return int(marks[0])
        expected = -(-units // self._interval) - 1 if self._interval and units else 0
        window = expected + 2
        while True:  # so that many scans do not each look at all the later ones' markers
            kinds = codes[marks[:window] + 1]
            if (ends := ((kinds & 0xF8 != _RST0) & (kinds != 0xFF)).nonzero()[0]).size:
                break
            if window >= len(marks):
                raise FormatError(_CUT_SHORT)
            window *= 4
        count = int(ends[0])
        padding = kinds[:count] == 0xFF
        if not codes[marks[:count][padding] + 2].all():
            raise _corrupt("there is padding inside its coded data")
        restarts = kinds[:count][~padding]
        # Some encoders also write one after the last interval.
        counted = not units or expected <= len(restarts) <= expected + bool(self._interval)
        if not counted or (restarts & 7 != np.arange(len(restarts)) & 7).any():
            raise _corrupt("its restart markers are missing or out of order")
        while count and padding[count - 1]:
            count -= 1
        if padding[:count].any():
            self.unusual = self.unusual or "pads its restart markers"  # of which nvJPEG's kernels lose count
        return int(marks[count])


def _corrupt(what: str) -> FormatError:
    return FormatError(f"the JPEG is corrupt: {what}")


def _frame(process: int, body: bytes) -> Frame:
    if len(body) < 9 or len(body) != 6 + 3 * body[5]:
        raise _corrupt("its frame header has the wrong length")
    bits, height, width, count = struct.unpack_from(">BHHB", body)
    if bits != 8 or count not in (1, 3, 4):
        raise FormatError(f"the JPEG has {count} components of {bits} bits; only 1, 3 or 4 of 8 bits can be read")
    if not height or not width:
        raise _corrupt(f"it claims {height} x {width} pixels")
    return Frame(process, height, width, body[6::3], *_sampling(body[7::3]), body[8::3])


@functools.lru_cache(64)
def _sampling(factors: bytes) -> tuple[tuple[tuple[int, int], ...], tuple[int, int]]:
    sampling = tuple((each & 15, each >> 4) for each in factors)
    most = max(down for down, _ in sampling), max(across for _, across in sampling)
    if any(not 1 <= factor <= 4 or top % factor for pair in sampling for factor, top in zip(pair, most, strict=True)):
        raise _corrupt(f"its sampling factors are {sampling}")
    return sampling, most


@functools.lru_cache(64)
def _components(names: bytes, scanned: bytes) -> tuple[tuple[int, ...], bool]:
    """Return the places in the frame of a scan's components, and whether they are in order and named differently."""
    found: list[int] = []
    for name in scanned:
        places = [place for place, each in enumerate(names) if each == name and place not in found]
        if not places:
            raise _corrupt("a scan names a component that the frame lacks")
        found.append(places[0])
    return tuple(found), len(set(names)) == len(names) and found == sorted(found)


@functools.lru_cache(64)
def _quantization_tables(body: bytes) -> tuple[int, ...]:
    """Return the numbers of those that a segment defines."""
    numbers, at = [], 0
    while at < len(body):
        kind = body[at]
        at += 129 if kind >> 4 else 65
        if kind & ~0x13 or at > len(body):
            raise _corrupt("a quantization table is impossible")
        numbers.append(kind & 3)
    return tuple(numbers)


@functools.lru_cache(64)  # most files have the standard's tables
def _huffman_tables(body: bytes) -> tuple[tuple[int, bytes], ...]:
    """Return the number of each that a segment defines, with its counts and symbols."""
    tables, at = [], 0
    while at < len(body):
        number, counts, start = body[at], body[at + 1 : at + 17], at + 17
        at = start + sum(counts)
        used = 0  # of the 16-bit patterns. That of all ones may begin with no code
        for count in counts:
            used = 2 * used + count
        symbols = body[start:at]
        fits = at <= len(body) and len(symbols) <= 256 and used < 1 << 16
        if number & ~0x13 or not fits or (not number & _AC and max(symbols, default=0) > 16):
            raise _corrupt("a Huffman table is impossible")
        tables.append((number, counts + symbols))
    return tuple(tables)
