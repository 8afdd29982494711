"""EXIF's eight orientations: finding a JPEG's, and where the pixels that are shown are stored."""

import re
import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

TAG = 0x0112

_INTEGERS = {3: "H", 4: "I", 8: "h", 9: "i"}  # by TIFF's number for the type
_IN_XMP = re.compile(rb'tiff:Orientation(?:="|>)(\d)')


class Turn(NamedTuple):
    """To show an image, reverse its stored rows and columns, and then swap its axes, as these say."""

    rows_reversed: bool
    columns_reversed: bool
    swapped: bool

    def show(self, stored: np.ndarray) -> np.ndarray:
        flipped = stored[:: -1 if self.rows_reversed else 1, :: -1 if self.columns_reversed else 1]
        return flipped.swapaxes(0, 1) if self.swapped else flipped

    def undo(self, shown: np.ndarray) -> np.ndarray:
        return self._replace(swapped=False).show(shown.swapaxes(0, 1) if self.swapped else shown)


TURNS = {
    1: Turn(False, False, False),
    2: Turn(False, True, False),
    3: Turn(True, True, False),
    4: Turn(True, False, False),
    5: Turn(False, False, True),
    6: Turn(True, False, True),
    7: Turn(True, True, True),
    8: Turn(False, True, True),
}


def orientation_in(segments: Sequence[bytes]) -> int:
    """Return the orientation that a JPEG's APP1 segments give, or 1. As in Pillow, EXIF comes before XMP.

    Pillow takes longer to find it than a GPU takes to decode the photograph.
    """
    if not segments:
        return 1
    found = _in_exif(b"".join([each[6:] for each in segments if each.startswith(b"Exif\0\0")]))
    if found is None:
        for each in segments:
            if each.startswith(b"http://ns.adobe.com/xap/1.0/\0") and (match := _IN_XMP.search(each)):
                found = int(match[1])
    return found if found in TURNS else 1


def _in_exif(tiff: bytes) -> int | None:
    while tiff.startswith(b"Exif\0\0"):
        tiff = tiff[6:]
    if (order := {b"II": "<", b"MM": ">"}.get(tiff[:2])) is None:
        return None
    try:
        (start,) = struct.unpack_from(order + "I", tiff, 4)
        (count,) = struct.unpack_from(order + "H", tiff, start)
        for at in range(start + 2, start + 2 + 12 * count, 12):
            tag, kind, values = struct.unpack_from(order + "HHI", tiff, at)
            if tag == TAG and values and kind in _INTEGERS:
                return int(struct.unpack_from(order + _INTEGERS[kind], tiff, at + 8)[0])
    except struct.error:
        pass  # broken metadata does not spoil the pixels
    return None
