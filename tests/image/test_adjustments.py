"""Operators on each pixel by itself: normalizing, adjusting, looking up, compositing and erasing."""

import colorsys

import numpy as np
import pytest

import baracuda as bc
from baracuda import image
from baracuda.errors import ArgumentError, ArgumentTypeError, DeviceError, DTypeError, ShapeError
from tests.conftest import open_device
from tests.image.pictures import CUDA, DTYPES, assert_near, assert_rounds, devices_fixture, each_image, noise, white

anywhere = devices_fixture("cpu", "planned", CUDA)
every_dtype = pytest.mark.parametrize("dtype", DTYPES, ids=str)
MEAN, STD, LUMA = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225]), np.array([0.299, 0.587, 0.114])


@every_dtype
def test_normalize(anywhere, dtype):
    batch, scale = noise((2, 5, 7, 3), dtype), 1 / white(dtype)
    exact, own = (batch.astype(float) * scale - MEAN) / STD, np.promote_types(dtype, np.float32)
    assert_rounds(image.normalize(batch, MEAN, STD, scale=scale), exact, own, 2)
    planar = image.normalize(batch, tuple(MEAN), bc.asarray(STD), scale=scale, dtype="float16", out_layout="chw")
    assert_rounds(planar, exact.transpose(0, 3, 1, 2), np.float16)
    assert planar.flags.c_contiguous
    given = batch[0].transpose(2, 0, 1)
    back = image.normalize(given, MEAN[:, None, None], STD, scale=scale, layout="chw", out_layout="hwc")
    assert_rounds(back, exact[0], own, 2)
    means = np.array([MEAN, -MEAN])
    assert_rounds(
        image.normalize(batch, means, 2, scale=scale), (batch.astype(float) * scale - means[:, None, None]) / 2, own
    )


def test_convert_dtype(anywhere):
    levels = np.arange(256, dtype=np.uint8).reshape(16, 16)
    assert_near(image.convert_dtype(levels, np.float32), levels / np.float32(255))
    assert_near(image.convert_dtype(levels, np.uint16), levels * np.uint16(257))
    for dtype in DTYPES:
        assert_near(image.convert_dtype(image.convert_dtype(levels, dtype), np.uint8), levels)
    odd = np.array([[-1e30, -0.6, 0.5, 1.5, 2.5, 255.5, np.inf, np.nan]], np.float32)
    assert image.convert_dtype(odd, np.uint8, 1).tolist() == [[0, 0, 0, 2, 2, 255, 255, 0]]
    assert image.convert_dtype(odd, np.int16, -2, 1).tolist() == [[32767, 2, 0, -2, -4, -510, -32768, 0]]
    assert image.convert_dtype(np.array([[True, False]]), np.uint8).tolist() == [[255, 0]]
    assert image.convert_dtype(np.array([[-7, 300, 9]]), np.uint8, 1).tolist() == [[0, 255, 9]]


def turned(rgb, shift):
    hue, saturation, value = colorsys.rgb_to_hsv(*rgb)
    return colorsys.hsv_to_rgb((hue + shift) % 1, saturation, value)


@every_dtype
def test_adjustments_are_their_formulas(anywhere, dtype):
    batch, top = noise((3, 4, 5, 4), dtype), white(dtype)
    batch[0, 0, :, :3] = batch[0, 0, :, :1]
    rgb, factors = batch[..., :3].astype(float), np.array([0, 0.7, 1.9])
    grey, factor = rgb @ LUMA[:, None], factors[:, None, None, None]
    mean = grey.mean((1, 2), keepdims=True)
    least, greatest = rgb.min((1, 2), keepdims=True), rgb.max((1, 2), keepdims=True)
    shifts = [-0.5, 0.1, 1 / 3]
    for got, exact in [
        (image.adjust_brightness(batch, factors), rgb * factor),
        (image.adjust_contrast(batch, bc.asarray(factors)), mean + (rgb - mean) * factor),
        (image.adjust_saturation(batch, factors.tolist()), grey + (rgb - grey) * factor),
        (image.adjust_gamma(batch, factors, 1.1), 1.1 * top * (rgb / top) ** factor),
        (image.adjust_hue(batch, shifts), each_image(lambda a, s: np.apply_along_axis(turned, 2, a, s), rgb, shifts)),
        (image.autocontrast(batch), (rgb - least) / (greatest - least) * top),
        (image.invert(batch), top - rgb),
        (image.solarize(batch, top / 2), np.where(rgb >= top / 2, top - rgb, rgb)),
    ]:
        exact = np.clip(exact, 0, 1) if dtype.kind == "f" else exact
        assert_rounds(got, np.concatenate([exact, batch[..., 3:]], 3), dtype)
    centre = 0.5 if dtype.kind == "f" else (top + 1) / 2
    exact = top / 9 + 1.2 * (centre + factor * (batch.astype(float) - centre))
    assert_rounds(image.brightness_contrast(batch, 1.2, factors, top / 9), exact, dtype)


def test_adjustments_are_pillows(device):
    pillow, enhance, ops = (pytest.importorskip(f"PIL.{name}") for name in ("Image", "ImageEnhance", "ImageOps"))
    pixels = noise((9, 11, 3)) // 2 + 30
    picture = pillow.fromarray(pixels)
    for function, enhancer in [
        (image.adjust_brightness, enhance.Brightness),
        (image.adjust_contrast, enhance.Contrast),
        (image.adjust_saturation, enhance.Color),
        (image.adjust_sharpness, enhance.Sharpness),
    ]:
        for factor in 0.4, 1.6:
            assert_near(function(pixels, factor), np.asarray(enhancer(picture).enhance(factor)), 1)  # it truncates
    assert_near(image.autocontrast(pixels), np.asarray(ops.autocontrast(picture)), 1)
    assert_near(image.solarize(pixels, 100), np.asarray(ops.solarize(picture, 100)))
    for bits in 1, 5, 8:
        assert_near(image.posterize(pixels, bits), np.asarray(ops.posterize(picture, bits)))


def test_odd_values(device):
    assert image.invert(np.int16([[-32768, -1, 0, 32767]])).tolist() == [[32767, 32767, 32767, 0]]
    assert image.adjust_gamma(np.float32([[-1, 0.25, 4]]), 0.5).tolist() == [[0, 0.5, 1]]
    spoiled = np.float32([[np.nan, 2, 4, 6, np.inf]])
    assert_near(image.autocontrast(spoiled), np.float32([[np.nan, 0, 0.5, 1, 1]]))
    assert image.autocontrast(np.full((2, 2), 7, np.uint8)).tolist() == [[7, 7], [7, 7]]
    assert image.posterize(np.float32([[0.2, 0.6, 1]]), 2).tolist() == [[0, 0.5, 0.75]]
    batch = np.full((3, 1, 1, 1), 65535, np.uint16)
    for bits in [0, 4, 16], bc.asarray([0, 4, 16]):
        assert image.posterize(batch, bits).ravel().tolist() == [0, 0xF000, 65535]
    assert np.isnan(image.adjust_hue(np.float32([[[np.nan, 0, 1]]]), 0.1).get()).all()


@pytest.mark.parametrize("dtype", DTYPES[:3], ids=str)
def test_lut(anywhere, dtype):
    low, levels = np.iinfo(dtype).min, 1 << 8 * dtype.itemsize
    batch, tables = noise((2, 4, 5, 3), np.uint16).astype(dtype), noise((2, 3, levels), np.float32)
    index, images, channels = batch.astype(int) - low, np.arange(2)[:, None, None, None], np.arange(3)
    assert_near(image.lut(batch, tables), tables[images, channels, index])
    assert_near(image.lut(batch, tables[:, :1]), tables[images, 0, index])
    assert_near(image.lut(batch, tables[0]), tables[0, channels, index])
    assert_near(image.lut(batch[0, ..., 0], tables[0].T), tables[0].T[index[0, ..., 0]])
    assert_near(image.lut(batch, range(low + levels - 1, low - 1, -1)), ~batch)


@every_dtype
def test_compositing(anywhere, dtype):
    front, back, mask = noise((2, 5, 6, 3), dtype), noise((5, 6, 3), dtype, 1), noise((2, 5, 6))
    a, b, share = front.astype(float), back.astype(float), mask[..., None] / 255
    assert_rounds(image.composite(front, back, mask), a * share + b * (1 - share), dtype)
    assert_near(image.composite(back, front, mask[0] > 99), np.where(mask[0, ..., None] > 99, back, front))
    assert_rounds(image.blend(front, back, [0.25, 1]), np.stack([0.75 * a[0] + 0.25 * b, b]), dtype)
    assert_rounds(image.add_weighted(front, 1.5, back, -0.7, 0.25), 1.5 * a - 0.7 * b + 0.25, dtype)


def test_compositing_is_pillows(device):
    pillow = pytest.importorskip("PIL.Image")
    back, front, mask = noise((16, 16, 4)), noise((16, 16, 4), seed=1), np.arange(256, dtype=np.uint8).reshape(16, 16)
    back[:2, :, 3] = front[1:3, :, 3] = 0
    below, above, opaque = (
        pillow.fromarray(back),
        pillow.fromarray(front),
        pillow.fromarray(back[..., :3]).convert("RGBA"),
    )
    assert_near(image.composite(front, back, mask), np.asarray(pillow.composite(above, below, pillow.fromarray(mask))))
    assert_near(image.alpha_composite(back, front), np.asarray(pillow.alpha_composite(below, above)), 1)
    assert_near(
        image.alpha_composite(back[..., :3], front), np.asarray(pillow.alpha_composite(opaque, above))[..., :3], 1
    )
    hidden = np.float32([[np.nan, 1]]), np.float32([[2, np.inf]]), np.uint8([[0, 255]])
    assert image.composite(*hidden).tolist() == [[2, 1]]


def test_erase(anywhere):
    batch, paint = noise((2, 6, 8, 3)), noise((2, 6, 8, 3), seed=1)
    boxes = np.array([[[1, 2, 3, 4], [-2, 6, 4, 1 << 40]], [[0, 0, 0, 5], [5, -(1 << 40), 9, (1 << 40) + 1]]])
    inside = np.zeros((2, 6, 8, 1), bool)
    inside[0, 1:4, 2:6] = inside[0, :2, 6:] = inside[1, 5:, :1] = True
    for given in boxes, bc.asarray(boxes):
        assert_near(image.erase(batch, given, (1.4, 300, -2)), np.where(inside, np.uint8([1, 255, 0]), batch))
    assert_near(image.erase(batch, boxes, bc.asarray(paint)), np.where(inside, paint, batch))
    assert_near(image.erase(batch[0], boxes[0], 9), np.where(inside[0], np.uint8(9), batch[0]))
    wanted = batch.copy()
    wanted[0, 1:4, 2:6] = 0
    assert_near(image.erase(batch, boxes[:, 0]), wanted)
    assert_near(image.erase(batch, []), batch)
    dots = [(*divmod(place, 8), 1, 1) for place in range(40)]
    assert image.erase(np.ones((6, 8)), dots).ravel().tolist() == [0] * 40 + [1] * 8
    assert np.isnan(float(image.erase(np.ones((1, 1)), (0, 0, 1, 1), np.nan)[0, 0]))


def test_refusals():
    batch = bc.asarray(noise((2, 4, 6, 3)), device="cpu")
    elsewhere = bc.ones(2, device=open_device("planned"))
    for error, words, call in [
        (ArgumentError, "std must not be zero", lambda: image.normalize(batch, 0, (1, 0, 1))),
        (
            ShapeError,
            r"mean must be a number or have shape \(3,\) or \(2, 3\)",
            lambda: image.normalize(batch, (1, 2), 1),
        ),
        (DTypeError, "complex64", lambda: image.convert_dtype(batch, np.complex64)),
        (
            ShapeError,
            r"factor must be a number or have shape \(2,\)",
            lambda: image.adjust_brightness(batch, [1, 2, 3]),
        ),
        (ArgumentError, "factor must be at least 0, not -1", lambda: image.adjust_contrast(batch, [1, -1])),
        (ArgumentError, "not nan", lambda: image.adjust_gamma(batch, np.nan)),
        (ArgumentTypeError, "real number", lambda: image.adjust_gamma(batch, "2")),
        (ArgumentTypeError, "real number", lambda: image.adjust_gamma(batch, None)),
        (ArgumentError, "at most 0.5", lambda: image.adjust_hue(batch, 90)),
        (ArgumentError, "whole", lambda: image.posterize(batch, 2.5)),
        (DeviceError, "to_device", lambda: image.adjust_brightness(batch, elsewhere)),
        (ShapeError, r"\(256,\)", lambda: image.lut(batch, np.zeros(255))),
        (DTypeError, "integers", lambda: image.lut(batch / 2, np.zeros(256))),
        (DTypeError, "one dtype", lambda: image.blend(batch, batch / 2, 0.5)),
        (ShapeError, "one shape", lambda: image.blend(batch, batch[:, 1:], 0.5)),
        (ShapeError, "does not fit", lambda: image.composite(batch, batch, np.ones((4, 5), bool))),
        (ShapeError, "foreground needs 4", lambda: image.alpha_composite(batch, batch)),
        (ShapeError, "top, left, height, width", lambda: image.erase(batch, np.ones((3, 4), int))),
        (ArgumentError, "negative", lambda: image.erase(batch, (1, 1, -1, 1))),
        (ArgumentTypeError, "whole", lambda: image.erase(batch, (0.1, 0.1, 0.5, 0.5))),
    ]:
        with pytest.raises(error, match=words):
            call()
