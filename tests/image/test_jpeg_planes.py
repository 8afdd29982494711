"""Given the components that libjpeg decodes, the kernel that follows nvJPEG makes Pillow's pixels bit for bit."""

import itertools
import math

import numpy as np
import pytest

from baracuda._engine.devices import get_engine
from baracuda.image._codecs import planes
from baracuda.image._codecs.pictures import Picture, Wanted
from baracuda.image._codecs.sources import Source
from tests.conftest import open_device
from tests.image import jpeg_files as files

ONE = (1, 1)
LUMAS = [ONE, (1, 2), (2, 1), (2, 2), (1, 4), (2, 4), (4, 2), (3, 1)]
CODINGS = [
    ([ONE], b""),
    *(([luma, ONE, ONE], b"") for luma in LUMAS),
    ([(2, 2), (2, 1), (1, 2)], b""),
    ([ONE, (2, 2), ONE], b""),
    ([ONE] * 3, files.adobe(0)),
    ([ONE] * 4, files.adobe(0)),
    ([(2, 2), ONE, ONE, (2, 2)], files.adobe(2)),
]
SIZES = [(1, 1), (3, 4), (6, 5), (35, 66), (48, 33)]


def _cases():
    rng = np.random.default_rng(0)
    for (sampling, notes), size in itertools.product(CODINGS, SIZES):
        for mode in ("RGB", rng.choice(["L", "RGBA", "unchanged"])):
            turned = files.segment(files.APP1, files.exif(int(rng.integers(1, 9))))
            data, components = files.from_planes(*size, sampling, notes + turned)
            expected, region = files.shown(data, mode), None
            if mode != "RGB":
                top, left = (int(rng.integers(side // 3 + 1)) for side in expected.shape[:2])
                expected = expected[top : top + 34, left : left + 40]
                region = top, left, *expected.shape[:2]
            if planar := bool(rng.integers(2)):
                expected = np.atleast_3d(expected).transpose(2, 0, 1)
            wanted = Wanted(None if mode == "unchanged" else mode, planar, True, math.inf)
            yield Picture(Source(data, None), data, wanted, region), components, expected


@pytest.mark.parametrize("name", ["emulated", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_pixels_are_pillows(name):
    engine = get_engine(open_device(name))
    cases, work, stored, start, end = list(_cases()), [], [], 0, 0
    for picture, components, expected in cases:
        layout, start = planes.lay_out(picture.jpeg.frame, start)
        stored += zip(layout, components, strict=True)
        work.append((picture, layout, end))
        end += expected.size
    samples, got = np.full(start, 77, np.uint8), np.empty(end, np.uint8)
    for plane, values in stored:
        np.ndarray((plane.height, plane.width), np.uint8, samples, plane.start, (plane.pitch, 1))[...] = values
    with engine.lock:
        source, out = engine.upload(samples), engine.allocate(end)
        planes.assemble(engine.backend.gpu, out.ptr, source.ptr, work)
        engine.backend.gpu.download(got, out.ptr)
    for (picture, _, expected), (_, _, offset) in zip(cases, work, strict=True):
        assert picture.shape == expected.shape
        np.testing.assert_array_equal(got[offset : offset + expected.size], expected.ravel(), str(picture.jpeg.frame))


def test_nvrtc_compiles_the_kernels():
    pytest.importorskip("cuda.bindings")
    from baracuda._driver import nvrtc

    source = """#include "image/jpeg_planes.cuh"
        #include "image/jpeg_codes.cuh"
        extern "C" __global__ void run(jpeg::Job job, jpeg::Check codes) { check(codes), assemble(job); }"""
    assert nvrtc.compile_many([source], "sm_90")[0]
