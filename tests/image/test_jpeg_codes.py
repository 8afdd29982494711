"""The kernel that checks Huffman codes, beside a reader that takes one bit after another."""

import math
import re

import numpy as np
import pytest

from baracuda._engine.devices import get_engine
from baracuda.errors import FormatError
from baracuda.image._codecs import codes
from baracuda.image._codecs.codes import Verdict, judge
from baracuda.image._codecs.gpu_decoding import screen
from baracuda.image._codecs.markers import Jpeg
from baracuda.image._codecs.pictures import Picture, Wanted
from baracuda.image._codecs.sources import Source
from tests.conftest import open_device
from tests.image import jpeg_files as files
from tests.image.jpeg_files import EOI, saved, scene


@pytest.fixture(params=["emulated", pytest.param("cuda", marks=pytest.mark.gpu)])
def gpu(request):
    engine = get_engine(open_device(request.param))
    with engine.lock:
        engine.backend.activate()
        yield engine.backend.gpu


def _codes(table):
    found, code, symbols = {}, 0, iter(table[16:])
    for length, count in enumerate(table[:16], 1):
        found |= {f"{code + each:0{length}b}": next(symbols) for each in range(count)}
        code = 2 * (code + count)
    return re.compile("|".join(found)), found


def _bits_left(coded, blocks, tables):
    """Return how many follow the blocks, or None if those are not all there."""
    bits, at = "".join(f"{each:08b}" for each in coded.replace(b"\xff\0", b"\xff")), 0
    for block in range(blocks):
        coefficient = 0
        while coefficient < 64:
            pattern, symbols = tables[block % len(tables)][coefficient > 0]
            if (match := pattern.match(bits, at)) is None:
                return None
            zeros, size = divmod(symbols[match[0]], 16)
            at = match.end() + size
            coefficient = coefficient + zeros + 1 if size or zeros == 15 or not coefficient else 64
            if coefficient > 64 or at > len(bits):
                return None
    return len(bits) - at


def _expected(jpeg):
    (scan,) = jpeg.sequential
    tables = [pair for count, dc, ac in scan.tables for pair in [(_codes(dc), _codes(ac))] * count]
    intervals, most = re.split(rb"\xff[\xd0-\xd7]", jpeg.data[scan.start : scan.end]), scan.blocks_per_interval
    left = [
        _bits_left(each, min(most or scan.blocks, scan.blocks - i * most), tables) for i, each in enumerate(intervals)
    ]
    return "damaged" if None in left else "stray" if any(each >= 8 for each in left[:-1]) else "whole"


def _checked(data, hasty=False):
    jpeg = Jpeg(data)
    jpeg.check_scans(hasty)
    return jpeg


def test_verdicts_on_damaged_codes(gpu):
    rng, jpegs = np.random.default_rng(0), []
    for options in ({}, {"optimize": True, "subsampling": 0}, {"restart_marker_blocks": 2}, {"keep_rgb": True}):
        data = saved(scene(32, 48), **options)
        start = files.span(data, files.SOS)[1]
        for _ in range(30):
            at, removed, added = rng.integers(start, len(data) - 9), rng.integers(6), rng.integers(6)
            try:
                jpegs.append(_checked(data[:at] + rng.bytes(added) + data[at + removed :]))
            except FormatError:
                continue
        jpegs += [_checked(data[:-cut].rstrip(b"\xff") + EOI) for cut in (3, 4, 9)]
    expected = [_expected(each) for each in jpegs]
    assert set(expected) == {"whole", "stray", "damaged"}
    assert [("whole", "stray", "damaged", "damaged")[each] for each in judge(gpu, jpegs)] == expected


def test_long_and_repetitive_scans(gpu):
    """Pieces longer than a guess, and flat colour, in which a reader never falls into step."""
    noise = np.random.default_rng(0).integers(0, 256, (400, 480, 3), np.uint8)
    long = [saved(noise, quality=100, subsampling=0, **each) for each in ({}, {"restart_marker_rows": 1})]
    flat = saved(np.full((640, 640, 3), 200, np.uint8))
    assert len(long[0]) > 512 * 1024
    for data in (*long, flat):
        middle = data.index(b"\x28", len(data) // 2)
        erased = data[: middle + 1] + b"\xff\0" * 5 + data[middle + 1 :]
        jpegs = [_checked(each, hasty=True) for each in (data, data[:-5] + EOI, erased, data + data)]
        whole, cut, bad, twice = judge(gpu, jpegs)
        assert (whole, cut, twice) == (Verdict.WHOLE, Verdict.CUT_SHORT, Verdict.BAD_MARKER)
        assert bad in (Verdict.BAD_CODE, Verdict.CUT_SHORT)


def _screen(gpu, batch):
    pictures = [
        Picture(Source(data, i), data, Wanted("RGB", False, True, math.inf), None) for i, data in enumerate(batch)
    ]
    return screen(gpu, {each: each.check_scans(hasty=True) for each in pictures})


def test_good_files_reach_nvjpeg_and_damaged_ones_never_do(gpu, monkeypatch):
    monkeypatch.setattr(codes, "_BYTES_PER_THREAD", 1000)
    assert _screen(gpu, files.kinds().values()) == {}
    for name, data in files.damaged().items():
        if data.startswith(b"\xff\xd8\xff") and name != "progressive, cut and closed":  # which Pillow is left to judge
            with pytest.raises(FormatError):
                _screen(gpu, [data])
