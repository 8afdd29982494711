"""Histograms, equalization and thresholds, against NumPy and OpenCV."""

import numpy as np
import pytest

import baracuda as bc
from baracuda import image
from baracuda.errors import ArgumentError, ShapeError
from tests.image.pictures import CUDA, DTYPES, assert_near, devices_fixture, each_image, noise, scene, white

cv2 = pytest.importorskip("cv2")
anywhere = devices_fixture("cpu", "planned", CUDA)
with_kernels = devices_fixture("emulated", CUDA)


def each_channel(function, batch):
    return np.stack([each_image(function, np.ascontiguousarray(each)) for each in np.moveaxis(batch, 3, 0)], 3)[..., 0]


def by_numpy(batch, bins, limits, mask=None):
    mask = np.broadcast_to(True if mask is None else mask, batch.shape[:3])
    batch = batch.astype(np.float32) if batch.dtype == np.float16 else batch
    return np.array(
        [
            [np.histogram(each[own], bins, limits)[0] for each in np.moveaxis(pixels, 2, 0)]
            for pixels, own in zip(batch, mask, strict=True)
        ]
    )


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_histogram(anywhere, dtype):
    batch, mask, top = noise((2, 9, 11, 3), dtype), noise((2, 9, 11)) > 99, white(dtype)
    whole = (0, 1) if dtype.kind == "f" else (np.iinfo(dtype).min, top + 1)
    batch[0, 0, :4, 0] = (0, 1, np.nan, -np.inf) if dtype.kind == "f" else (0, top, whole[0], top // 2)
    for bins in 256, 16, 10:
        assert_near(image.histogram(batch, bins), by_numpy(batch, bins, whole))
    limits = top / 4, top / 2
    assert_near(image.histogram(batch, 7, limits, mask=mask), by_numpy(batch, 7, limits, mask))
    bins = 65536 if dtype == np.uint16 else 256
    assert_near(image.histogram(batch[0, ..., 0], bins, mask=mask[0]), by_numpy(batch, bins, whole, mask)[0, 0])


def test_the_kernel_takes_any_view(with_kernels):
    host = noise((3, 70, 91, 3))
    host[1] = 200
    batch = bc.asarray(host)
    for key in np.s_[:], np.s_[::-1, 3:60:2, 5:-2], np.s_[1:, ::-1, 1:3], np.s_[:1, :1, :1]:
        assert_near(image.histogram(batch[key]), by_numpy(host[key], 256, (0, 256)))
    host = noise((2, 2, 30, 37), np.uint16)
    wanted = by_numpy(host.transpose(0, 2, 3, 1)[:, :, 3:], 65536, (0, 65536))
    assert_near(image.histogram(bc.asarray(host)[..., 3:], 65536, layout="chw"), wanted)


@pytest.mark.gpu
def test_large_histograms():
    for dtype, channels in (np.uint8, 1), (np.uint8, 4), (np.uint8, 5), (np.uint16, 3):
        host, bins = noise((3, 500, 701, channels), dtype), white(dtype) + 1
        batch = bc.asarray(host, device="cuda")
        for key in np.s_[:], np.s_[:, 1:, ::-2]:
            assert_near(image.histogram(batch[key], bins), by_numpy(host[key], bins, (0, bins)))


def test_equalization_is_opencvs(anywhere):
    batch = scene((3, 21, 34, 2))
    batch[1, ..., 0], batch[2, ..., 1] = 77, batch[2, ..., 1] > 120
    assert_near(image.equalize_hist(batch), each_channel(cv2.equalizeHist, batch))


def test_equalization_of_other_dtypes(device):
    ranks = np.random.default_rng(0).permutation(16).reshape(4, 4)
    assert_near(image.equalize_hist(ranks.astype(np.uint16) * 3 + 900), ranks.astype(np.uint16) * 4369)
    assert_near(image.equalize_hist(ranks.astype(np.int16) - 5), (ranks * 4369 - 32768).astype(np.int16))
    for dtype in DTYPES[3:]:
        values = np.append(ranks**2 - 40.0, [np.nan] * 4).reshape(5, 4).astype(dtype)
        assert_near(image.equalize_hist(values), np.append(ranks / 15, [np.nan] * 4).reshape(5, 4).astype(dtype), 1e-7)
        for value in 0.3, np.nan:
            assert_near(image.equalize_hist(np.full((2, 2), value, dtype)), np.full((2, 2), value, dtype))


@pytest.mark.parametrize(
    ("shape", "limit", "tiles"),
    [((32, 48), 40, (8, 8)), ((33, 48), 2, (2, 3)), ((45, 37), 0, (4, 1)), ((3, 2), 2, (8, 8))],
)
def test_clahe_is_opencvs(anywhere, shape, limit, tiles):
    batch = scene((2, *shape, 2))
    assert_near(image.clahe(batch, limit, tiles), each_channel(cv2.createCLAHE(limit, tiles[::-1]).apply, batch))


def test_clahe_of_other_dtypes(device):
    picture = scene((30, 41, 1), np.uint16)[..., 0]
    wanted = cv2.createCLAHE(300, (2, 1)).apply(picture)
    assert_near(image.clahe(picture, 300, (1, 2)), wanted)
    assert_near(image.clahe((picture ^ 0x8000).view(np.int16), 300, (1, 2)), (wanted ^ 0x8000).view(np.int16), 1)
    picture = scene((30, 41, 1))[..., 0]
    picture[0, :2] = 0, 255
    assert_near(image.clahe(picture / 255, 3, 2), cv2.createCLAHE(3, (2, 2)).apply(picture) / 255, 1 / 255)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_threshold_is_opencvs(anywhere, dtype):
    batch, top = noise((5, 6, 7, 3), dtype), white(dtype)
    limits = [float(batch[0, 0, 0, 0]), float(np.float16(top * 0.37)) + 0.75 * (top > 1), -20000, top, 2.0 * top][
        : 4 if dtype == np.int16 else 5
    ]
    batch, wide = batch[: len(limits)], np.float32 if dtype == np.float16 else dtype
    for name in "binary", "binary_inv", "trunc", "tozero", "tozero_inv":
        code = getattr(cv2, f"THRESH_{name.upper()}")
        wanted = each_image(
            lambda a, t, code=code: cv2.threshold(a.astype(wide), t, top * 0.75, code)[1], batch, limits
        )
        assert_near(image.threshold(batch, limits, top * 0.75, name), wanted.astype(dtype))
    assert_near(image.threshold(batch, bc.asarray(limits), top * 0.75, name), wanted.astype(dtype))
    assert_near(image.threshold(batch[0], limits[0]), (batch[0] > limits[0]).astype(dtype) * dtype.type(top))


def test_a_nan_passes_no_threshold(device):
    results = [
        float(image.threshold(np.full((1, 1), np.nan), 0.5, type=name)[0, 0])
        for name in ("binary", "binary_inv", "tozero", "trunc")
    ]
    np.testing.assert_array_equal(results, [0, 0, 0, np.nan])


@pytest.mark.parametrize("method", ["otsu", "triangle"])
def test_found_thresholds_are_opencvs(anywhere, method):
    rng, code = np.random.default_rng(0), getattr(cv2, f"THRESH_{method.upper()}")
    batch = np.stack([rng.beta(*rng.uniform(0.5, 6, 2), (30, 40, 1)) * 256 for _ in range(12)]).astype(np.uint8)
    batch[0], batch[1], batch[2], batch[3] = 0, 255, 90, (batch[3] > 99) * 255
    assert_near(image.threshold(batch, method), each_image(lambda each: cv2.threshold(each, 0, 255, code)[1], batch))
    wanted = np.float32([[cv2.threshold(each, 0, 255, code)[0]] for each in batch])
    assert_near(getattr(image, f"threshold_{method}")(batch), wanted)


@pytest.mark.parametrize("dtype", DTYPES[1:], ids=str)
def test_otsu_parts_two_classes(device, dtype):
    bright = noise((20, 20)) > 170
    picture = (bright * 900 + noise((20, 20), seed=1) + (-2000 if dtype.kind != "u" else 5)).astype(dtype)
    assert_near(image.threshold(picture, "otsu", 1), bright.astype(dtype))
    assert_near(image.threshold(picture, image.threshold_otsu(picture), 1), bright.astype(dtype))


@pytest.mark.parametrize("method", ["mean", "gaussian"])
def test_adaptive_threshold_is_opencvs(device, method):
    batch, code = scene((3, 20, 31, 1)), getattr(cv2, f"ADAPTIVE_THRESH_{method.upper()}_C")
    sizes, offsets = [3, 11, 3], [2.5, -1.5, 0]
    for name, kind in ("binary", cv2.THRESH_BINARY), ("binary_inv", cv2.THRESH_BINARY_INV):
        wanted = each_image(
            lambda a, size, c, kind=kind: cv2.adaptiveThreshold(a, 200, code, kind, size, c), batch, sizes, offsets
        )
        assert_near(image.adaptive_threshold(batch, np.c_[sizes], offsets, method, name, 200), wanted)
    step = np.float16([[0, 0, 1, 1]])
    assert image.adaptive_threshold(step, 3, 0.1, method).tolist() == [[1, 0, 1, 1]]


def test_refusals():
    picture = noise((4, 6))
    for error, words, call in [
        (ArgumentError, "65536", lambda: image.histogram(picture, 0)),
        (ArgumentError, "range", lambda: image.histogram(picture, 4, (3, 1))),
        (ShapeError, "does not fit", lambda: image.histogram(picture, mask=picture.T)),
        (ArgumentError, "clip_limit", lambda: image.clahe(picture, -1)),
        (ArgumentError, "too many", lambda: image.clahe(picture, 2, 100000)),
        (ArgumentError, "tozero_inv", lambda: image.threshold(picture, 1, type="above")),
        (ArgumentError, "triangle", lambda: image.threshold(picture, "li")),
        (ArgumentError, "odd", lambda: image.adaptive_threshold(picture, 4)),
        (ArgumentError, "at least 3", lambda: image.adaptive_threshold(picture, 1)),
    ]:
        with pytest.raises(error, match=words):
            call()
