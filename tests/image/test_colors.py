"""Colour conversion and twist, against OpenCV, and against formulas in float64 for the dtypes that it lacks."""

import colorsys

import numpy as np
import pytest

import baracuda as bc
from baracuda import image
from baracuda.errors import ArgumentError, ArgumentTypeError, DTypeError, ShapeError
from tests.image.pictures import CUDA, DTYPES, assert_near, assert_rounds, devices_fixture, each_image, noise, white

cv2 = pytest.importorskip("cv2")
anywhere = devices_fixture("cpu", "planned", CUDA)


def colours(dtype):
    """Noise, with the corners of the cube, and greys."""
    batch = noise((2, 12, 16, 3), dtype)
    batch[0, 0, :8] = np.indices((2, 2, 2)).reshape(3, 8).T * white(dtype)
    batch[0, 1] = batch[0, 1, :, :1]
    return batch


def by_opencv(batch, code):
    return each_image(lambda each: cv2.cvtColor(each, getattr(cv2, code)), batch)


def test_orders_and_grey_are_exact(anywhere):
    for names, channels in (
        ("RGB2BGR BGR2RGBA RGB2RGBA RGB2GRAY BGR2GRAY", 3),
        ("RGBA2BGRA BGRA2RGB BGRA2GRAY", 4),
        ("GRAY2RGB GRAY2BGRA", 1),
    ):
        for dtype in np.uint8, np.uint16:
            batch = noise((2, 20, 30, channels), dtype)
            for code in (f"COLOR_{name}" for name in names.split()):
                assert_near(image.convert_color(batch, code), by_opencv(batch, code))


# OpenCV's uint8 Lab and Luv, and its float ones, interpolate in tables. The last test of them is the tight one.
@pytest.mark.parametrize(
    ("space", "bytes_off", "floats_off"),
    [
        *((name, 1, 1e-3) for name in ("HSV", "HLS", "HSV_FULL", "HLS_FULL")),
        *((name, 1, 1e-6) for name in ("YUV", "YCrCb", "XYZ")),
        ("Lab", 2, 0.5),
        ("Luv", 2, 0.5),
    ],
)
def test_spaces_have_the_ranges_of_opencv(anywhere, space, bytes_off, floats_off):
    name, _, suffix = space.partition("_")
    there, back = f"COLOR_BGR2{space}", f"COLOR_{name}2RGB" + f"_{suffix}" * bool(suffix)
    for dtype, most in (np.uint8, bytes_off), (np.float32, floats_off):
        batch = colours(dtype)
        wanted, got = by_opencv(batch, there), image.convert_color(batch, there).get()
        gaps = abs(got.astype(float) - wanted)
        if name[0] == "H":
            turn = 360 if dtype == np.float32 else 256 if suffix else 180
            gaps[..., 0] = np.minimum(gaps[..., 0], abs(turn - gaps[..., 0]))
            assert got[..., 0].max() < turn
        assert got.dtype == dtype and gaps.max() <= most
        assert_near(
            image.convert_color(wanted, back),
            by_opencv(wanted, back),
            most if dtype == np.uint8 else 2e-3 if name[0] == "L" else 1e-5,
        )


def test_float64_has_its_own_precision(device):
    batch = colours(np.float64)
    for space, convert in ("hsv", colorsys.rgb_to_hsv), ("hls", colorsys.rgb_to_hls):
        wanted = np.apply_along_axis(lambda rgb, convert=convert: convert(*rgb), 3, batch) * (360, 1, 1)
        assert_near(image.convert_color(batch, f"rgb2{space}"), wanted, 1e-12)
    # Published values for sRGB's red, green and white
    known = np.array([[[1.0, 0, 0], [0, 1, 0], [1, 1, 1]]])
    lab = [[53.24, 80.09, 67.20], [87.73, -86.18, 83.18], [100, 0, 0]]
    luv = [[53.24, 175.01, 37.75], [87.73, -83.08, 107.40], [100, 0, 0]]
    assert_near(image.convert_color(known, "rgb2lab"), np.array([lab]), 0.01)
    assert_near(image.convert_color(known, "rgb2luv"), np.array([luv]), 0.01)
    for space in "hsv", "hls", "xyz", "lab", "luv", "ycbcr":
        assert_near(image.convert_color(image.convert_color(batch, f"rgb2{space}"), f"{space}2rgb"), batch, 1e-12)
    through = image.convert_color(image.convert_color(batch, "rgb2hsv"), "hsv_to_lab")
    assert_near(through, image.convert_color(batch, "rgb2lab").get(), 1e-10)


@pytest.mark.parametrize("dtype", DTYPES[1:4], ids=str)
def test_sixteen_bits(device, dtype):
    batch, top = colours(dtype), white(dtype)
    units = batch.astype(float) / top
    hsv, lab = (image.convert_color(units, code).get() for code in ("rgb2hsv", "rgb2lab"))
    if dtype.kind != "f":
        hsv, lab = hsv * ((top + 1) / 360, top, top), (lab + np.array([0, 128, 128])) * top / (100, 255, 255)
    assert_rounds(image.convert_color(batch, "rgb2hsv"), hsv, dtype)
    assert_rounds(image.convert_color(batch, "rgb2lab"), lab, dtype, max(2 * top, 200))
    if dtype == np.uint16:
        assert_near(image.convert_color(batch, "rgb2ycrcb"), by_opencv(batch, "COLOR_RGB2YCrCb"), 3)  # 14 bits


def test_ycbcr_is_that_of_jpeg(device):
    pillow = pytest.importorskip("PIL.Image")
    picture = colours(np.uint8)[0]
    assert_near(image.convert_color(picture, "rgb2ycbcr"), np.asarray(pillow.fromarray(picture).convert("YCbCr")), 1)


@pytest.mark.parametrize("name", ["NV12", "NV21", "I420", "YV12", "YUYV", "YVYU", "UYVY"])
def test_video(anywhere, name):
    packed = name[-2:].isalpha()
    frames = noise((2, 6, 10, 2) if packed else (2, 9, 10, 1))  # the planes of chroma end within a row
    for target in "RGB", "BGRA", "GRAY":
        code = f"COLOR_YUV2{target}_{name}"
        assert_near(image.convert_color(frames, code), by_opencv(frames, code), int(target != "GRAY"))
    batch = noise((2, 6, 10, 3))
    encoded = image.convert_color(batch, f"rgb2{name}")
    if name.startswith("NV"):
        planar = by_opencv(batch, "COLOR_RGB2YUV_I420" if name == "NV12" else "COLOR_RGB2YUV_YV12")
        pairs = planar[:, 6:].reshape(2, 2, 15).transpose(0, 2, 1).reshape(2, 3, 10, 1)
        assert_near(encoded, np.concatenate([planar[:, :6], pairs], 1), 1)
    elif hasattr(cv2, f"COLOR_RGB2YUV_{name}"):
        assert_near(encoded, by_opencv(batch, f"COLOR_RGB2YUV_{name}"), 1)
    planar = image.convert_color(batch.transpose(0, 3, 1, 2).copy(), f"rgb2{name}", layout="chw")
    assert_near(planar, encoded.get().transpose(0, 3, 1, 2))


def test_standards_and_ranges_of_video(device):
    red = np.zeros((2, 2, 3), np.uint8) + np.uint8([255, 0, 0])
    for keywords, wanted in (
        ({}, [81, 90, 240]),
        ({"standard": "bt709"}, [63, 102, 240]),
        ({"standard": "bt2020"}, [74, 97, 240]),
        ({"full_range": True}, [76, 85, 255]),
    ):
        frame = image.convert_color(red, "rgb2nv12", **keywords)
        assert frame.get().ravel()[3:].tolist() == wanted
        assert_near(image.convert_color(frame, "nv122rgb", **keywords), red, 1)
    p010 = np.array([[940, 64], [940, 64], [512, 512]], np.uint16) << 6
    assert image.convert_color(p010, "nv12_to_rgb")[0, :, 1].tolist() == [65535, 0]
    assert int(image.convert_color(red, "rgb2gray", standard="bt709")[0, 0]) == 54
    batch = colours(np.float64)
    there = image.convert_color(batch, "rgb2yuv", standard="bt709")
    assert_near(image.convert_color(there, "yuv2rgb", standard="bt709"), batch, 1e-12)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_twist(device, dtype):
    batch, top = noise((3, 5, 7, 4), dtype), white(dtype)
    matrices = np.random.default_rng(0).uniform(-1, 1, (3, 4, 5)) * (1, 1, 1, 1, top)
    exact = np.einsum("nhwc,nkc->nhwk", batch.astype(float), matrices[..., :4]) + matrices[:, None, None, :, 4]
    assert_rounds(image.color_twist(batch, matrices), exact, dtype)
    assert_rounds(image.color_twist(batch[1], matrices[1, :2]), exact[1, ..., :2], dtype)
    affine = matrices[0, :3, 1:]
    exact = np.concatenate([batch[..., :3].astype(float) @ affine[:, :3].T + affine[:, 3], batch[..., 3:]], 3)
    assert_rounds(image.color_twist(batch, bc.asarray(affine)), exact, dtype)
    assert_rounds(image.color_twist(batch[..., :3], affine[:, :3]), exact[..., :3] - affine[:, 3], dtype)


def test_refusals():
    picture = noise((4, 6, 3))
    for error, words, call in [
        (ArgumentError, "rgb2gray", lambda: image.convert_color(picture, "rgb2cmyk")),
        (ArgumentError, "rgb2gray", lambda: image.convert_color(picture, "rgb2xyz_full")),
        (ArgumentTypeError, "COLOR_BGR2HSV", lambda: image.convert_color(picture, cv2.COLOR_BGR2HSV)),
        (ArgumentError, "bt709", lambda: image.convert_color(picture, "rgb2gray", standard="pal")),
        (ShapeError, "has 6 with layout='hwc'", lambda: image.convert_color(picture.transpose(2, 0, 1), "rgb2hsv")),
        (ShapeError, "4 channels", lambda: image.convert_color(picture, "rgba2rgb")),
        (ShapeError, "even height and width", lambda: image.convert_color(picture[:3], "rgb2nv12")),
        (ShapeError, "3 / 2", lambda: image.convert_color(picture[..., 0], "nv122rgb")),
        (DTypeError, "uint8 or uint16", lambda: image.convert_color(picture / 255, "rgb2i420")),
        (ShapeError, r"\(K, 3\) or \(K, 4\)", lambda: image.color_twist(picture, np.eye(2))),
        (ShapeError, "1 of those", lambda: image.color_twist(picture, np.ones((2, 3, 3)))),
    ]:
        with pytest.raises(error, match=words):
            call()
