"""Filters, morphology and edges, against OpenCV and SciPy."""

import numpy as np
import pytest

import baracuda as bc
from baracuda import image
from baracuda._array import primitives
from baracuda._compiler.layout import intern
from baracuda.errors import ArgumentError, ArgumentTypeError, DTypeError, ShapeError
from baracuda.image import _canny
from tests.image.pictures import (
    CUDA,
    DTYPES,
    assert_near,
    assert_rounds,
    devices_fixture,
    each_image,
    noise,
    scene,
    white,
)

cv2 = pytest.importorskip("cv2")
ndimage = pytest.importorskip("scipy.ndimage")
anywhere = devices_fixture("cpu", "planned", CUDA)
with_kernels = devices_fixture("emulated", CUDA)
every_way = devices_fixture("cpu", "planned", "emulated", CUDA)
every_dtype = pytest.mark.parametrize("dtype", DTYPES, ids=str)
MODES = {"constant": "constant", "replicate": "edge", "reflect": "symmetric", "reflect101": "reflect", "wrap": "wrap"}


def padded(batch, rows, columns, border="reflect101", fill=0):
    keywords = {"constant_values": fill} if border == "constant" else {}
    return np.pad(batch.astype(float), [(0, 0), rows, columns, (0, 0)], MODES[border], **keywords)


def correlated(batch, kernel, anchor=None, **border):
    (height, width), (row, column) = kernel.shape, anchor or np.array(kernel.shape) // 2
    wide = padded(batch, (row, height - 1 - row), (column, width - 1 - column), **border)
    return np.einsum("nhwcij,ij->nhwc", np.lib.stride_tricks.sliding_window_view(wide, kernel.shape, (1, 2)), kernel)


def test_gaussian_blur_is_opencvs(device):
    for dtype, most in (np.uint8, 1), (np.float32, 1e-6):
        batch = scene((2, 19, 23, 3), dtype)
        for ksize, sigma in (3, None), (7, None), (9, None), ((11, 5), None), (5, 1.3), (None, (0.8, 2.1)), ((1, 3), 2):
            size, (down, across) = np.broadcast_to(ksize or 0, 2)[::-1].tolist(), np.broadcast_to(sigma or 0, 2)
            wanted = np.stack([cv2.GaussianBlur(each, size, sigmaX=across, sigmaY=down) for each in batch])
            assert_near(image.gaussian_blur(batch, ksize, sigma), wanted, most)


def test_each_image_has_its_own_window(anywhere):
    batch = scene((4, 12, 15, 3), np.float32)
    sizes, sigmas, angles = [3, 7, 3, 5], [0.5, 1.5, 0.0, 0.6], [0, 30, 90, -100]
    kernels = [noise(shape, np.float32) - 0.5 for shape in ((3, 3), (2, 5), (3, 3), (1, 1))]
    on_device = bc.asarray(np.c_[sigmas])
    for got, function, *parameters in [
        (image.gaussian_blur(batch, np.c_[sizes], np.c_[sigmas]), image.gaussian_blur, sizes, sigmas),
        (image.gaussian_blur(batch, np.c_[sizes], on_device), image.gaussian_blur, sizes, sigmas),
        (image.gaussian_blur(batch, sigma=on_device), image.gaussian_blur, [None] * 4, sigmas),
        (image.box_blur(batch, np.c_[sizes, sizes[::-1]]), image.box_blur, np.c_[sizes, sizes[::-1]]),
        (image.median_blur(batch, np.c_[[3, 1, 3, 5]]), image.median_blur, [3, 1, 3, 5]),
        (image.motion_blur(batch, 5, angles), image.motion_blur, [5] * 4, angles),
        (image.filter2d(batch, kernels), image.filter2d, kernels),
        (
            image.filter2d(batch, bc.asarray(kernels[0] * np.c_[sizes][..., None])),
            image.filter2d,
            [kernels[0] * each for each in sizes],
        ),
        (
            image.laplacian(batch, [1, 3, 3, 1], scale=sigmas),
            lambda a, k, s: image.laplacian(a, k, scale=s),
            [1, 3, 3, 1],
            sigmas,
        ),
        (image.erode(batch, [each > -0.3 for each in kernels]), image.erode, [each > -0.3 for each in kernels]),
        (
            image.bilateral_filter(batch, [3, 0, 3, 5], bc.asarray(sizes) / 9, 1),
            image.bilateral_filter,
            [3, 0, 3, 5],
            np.divide(sizes, 9),
            [1] * 4,
        ),
    ]:
        assert_near(got, each_image(lambda *each, function=function: function(*each).get(), batch, *parameters), 1e-5)


@every_dtype
def test_general_filters(device, dtype):
    batch, top = noise((2, 7, 9, 2), dtype), white(dtype)
    kernel = np.random.default_rng(0).uniform(-0.3, 0.5, (3, 4))
    down, across = kernel[:, 0], kernel[0]
    assert_rounds(image.filter2d(batch, kernel), correlated(batch, kernel), dtype)
    assert_rounds(
        image.filter2d(batch, kernel, anchor=(2, 0), delta=0.4), correlated(batch, kernel, (2, 0)) + 0.4, dtype
    )
    assert_rounds(image.sep_filter2d(batch, across, down[:, None]), correlated(batch, np.outer(down, across)), dtype)
    assert_rounds(image.box_blur(batch, (2, 5)), correlated(batch, np.full((2, 5), 0.1)), dtype)
    assert_rounds(image.filter2d(batch, -kernel, dtype=np.float64), correlated(batch, -kernel), np.float64, top)


@pytest.mark.parametrize("border", MODES)
def test_borders_of_images_smaller_than_the_window(device, border):
    kernel, keywords = np.random.default_rng(0).random((5, 7)), {"border": border, "fill": 0.5}
    for shape in (1, 1), (2, 3):
        batch = noise((1, *shape, 1), np.float64)
        separable = correlated(batch, np.outer(kernel[:, 0], kernel[0]), **keywords)
        assert_near(image.filter2d(batch, kernel, **keywords), correlated(batch, kernel, **keywords), 1e-12)
        assert_near(image.sep_filter2d(batch, kernel[0], kernel[:, 0], **keywords), separable, 1e-12)
        wanted = correlated(batch, np.full((3, 4), 1 / 12), (0, 3), **keywords)
        assert_near(image.box_blur(batch, (3, 4), anchor=(0, 3), **keywords), wanted, 1e-12)
        windows = np.lib.stride_tricks.sliding_window_view(padded(batch, (2, 2), (2, 2), **keywords), (5, 5), (1, 2))
        assert_near(image.median_blur(batch, 5, **keywords), np.median(windows, (4, 5)))
        assert_near(image.erode(batch, 3, 2, **keywords), windows.min((4, 5)))


def test_box_and_median_are_opencvs(device):
    batch = noise((2, 17, 21, 3))
    for size in 3, 5, 9:
        assert_near(image.box_blur(batch, size), np.stack([cv2.blur(each, (size, size)) for each in batch]))
        assert_near(image.median_blur(batch, size), np.stack([cv2.medianBlur(each, size) for each in batch]))


def test_derivatives_are_opencvs(device):
    picture = noise((14, 17, 3))
    for dx, dy, ksize in (1, 0, 3), (0, 1, 1), (2, 0, 1), (1, 1, 5), (0, 3, 7), (0, 1, -1):
        assert_near(image.sobel(picture, dx, dy, ksize), cv2.Sobel(picture, cv2.CV_32F, dx, dy, ksize=ksize))
    assert_near(image.scharr(picture, 1, 0, dtype=np.int16), cv2.Scharr(picture, cv2.CV_16S, 1, 0))
    wanted = cv2.Sobel(picture, cv2.CV_8U, 1, 0, scale=0.25, delta=127)
    assert_near(image.sobel(picture, 1, 0, scale=0.25, delta=127, dtype=np.uint8), wanted)
    for ksize in 1, 3, 5:
        assert_near(image.laplacian(picture, ksize, scale=2), cv2.Laplacian(picture, cv2.CV_32F, ksize=ksize, scale=2))
    assert_near(image.laplacian(picture, dtype=np.uint8), cv2.Laplacian(picture, cv2.CV_8U))


def test_motion_blur_draws_a_line(device):
    point = np.zeros((9, 9))
    point[4, 4] = 5
    row = np.zeros((9, 9))
    row[4, 2:7] = 1
    assert_near(image.motion_blur(point, 5), row, 1e-12)
    assert_near(image.motion_blur(point, 5, 90), row.T, 1e-12)
    slanted = image.motion_blur(point, 5, 45).get()
    assert slanted.sum() == pytest.approx(5) and slanted[3, 5] > 0.8 and slanted[3, 3] == 0
    assert image.motion_blur(point, 2)[4, 3:6].tolist() == [1.25, 2.5, 1.25]


def test_structuring_elements_are_opencvs():
    for shape in "rect", "cross", "ellipse":
        for size in (1, 1), (3, 3), (5, 5), (4, 6), (1, 5), (7, 1), (11, 20), (31, 31):
            wanted = cv2.getStructuringElement(getattr(cv2, f"MORPH_{shape.upper()}"), size[::-1])
            np.testing.assert_array_equal(image.structuring_element(shape, size), wanted, strict=True)


@pytest.mark.parametrize("op", ["erode", "dilate", "open", "close", "gradient", "tophat", "blackhat"])
def test_morphology_is_opencvs(device, op):
    picture, code = noise((13, 16, 3)), getattr(cv2, f"MORPH_{op.upper()}")
    corner = np.uint8([[1, 0, 0, 0], [1, 0, 0, 0], [1, 1, 1, 1]])
    for kernel, rounds, anchor in (
        (np.ones((3, 3)), 1, None),
        (np.ones((2, 4)), 3, None),
        (np.ones((3, 2)), 2, (0, 1)),
        (corner, 2, None),
        (corner, 1, (2, 0)),
        (corner, 0, None),
    ):
        keywords = {"anchor": (anchor or (-1, -1))[::-1], "iterations": rounds}
        wanted = cv2.morphologyEx(picture, code, kernel.astype(np.uint8), **keywords)
        assert_near(image.morphology(picture, op, kernel, rounds, anchor=anchor), wanted)
    wanted = cv2.morphologyEx(picture, code, corner, borderType=cv2.BORDER_CONSTANT, borderValue=(90,) * 3)
    assert_near(image.morphology(picture, op, corner, border="constant", fill=90), wanted)


@every_dtype
def test_morphology_of_each_dtype(device, dtype):
    picture, disc = noise((9, 12), np.uint16).astype(np.int16).astype(dtype), image.structuring_element("ellipse", 5)
    wide = picture.astype(np.float32) if dtype == np.float16 else picture
    assert_near(image.dilate(picture, (3, 5)), cv2.dilate(wide, np.ones((3, 5))).astype(dtype))
    assert_near(
        image.morphology(picture, "gradient", disc), cv2.morphologyEx(wide, cv2.MORPH_GRADIENT, disc).astype(dtype)
    )


def test_morphology_of_masks(device):
    mask = noise((9, 12)) > 60
    assert_near(image.erode(mask), ndimage.binary_erosion(mask, np.ones((3, 3)), border_value=1))
    assert image.dilate(mask, iterations=10**12).all()


def bilateral(batch, guide, radius, colour, space, **border):
    sides, (_, height, width, _) = (radius, radius), batch.shape
    wide, guides = padded(batch, sides, sides, **border), padded(guide, sides, sides, **border)
    total = weights = 0
    for i, j in np.ndindex(2 * radius + 1, 2 * radius + 1):
        if (squared := (i - radius) ** 2 + (j - radius) ** 2) <= radius**2:
            distance = abs(guides[:, i : i + height, j : j + width] - guide).sum(3, keepdims=True)
            weight = np.exp(-0.5 * (distance / colour) ** 2 - 0.5 * squared / space**2)
            total, weights = total + weight * wide[:, i : i + height, j : j + width], weights + weight
    return total / weights


def test_bilateral_filter_is_opencvs(device):
    for channels, diameter in (1, 5), (3, 4), (3, 0):
        batch = scene((1, 18, 35, channels))
        wanted = each_image(lambda each, diameter=diameter: cv2.bilateralFilter(each, diameter, 40, 2), batch)
        assert_near(image.bilateral_filter(batch, diameter, 40, 2), wanted, 1)


@every_dtype
def test_joint_bilateral_filter(device, dtype):
    batch, guide = noise((2, 6, 7, 4), dtype), scene((1, 6, 7, 3))
    got = image.joint_bilateral_filter(batch, guide[0], 3, 30, 2, border="replicate")
    assert_rounds(got, bilateral(batch, guide, 1, 30, 2, border="replicate"), dtype)


def test_the_bilateral_kernel(with_kernels):
    batch = scene((2, 35, 37, 3))
    for radius, keywords in (2, {}), (10, {"border": "constant", "fill": 99}), (3, {"border": "wrap"}):
        got = image.bilateral_filter(batch, 2 * radius + 1, 50, 4, **keywords)
        assert_rounds(got, bilateral(batch, batch, radius, 50, 4, **keywords), np.uint8, 2000)
    tiny = batch[:, :2, :1]
    assert_rounds(
        image.bilateral_filter(bc.asarray(batch)[:, :2, :1], 7, 50, 4), bilateral(tiny, tiny, 3, 50, 4), np.uint8
    )
    assert_near(image.bilateral_filter(batch, 5, 0, 4), batch)
    batch, guide = noise((2, 10, 33, 4), np.float64), scene((2, 10, 33, 4), np.float16)
    planar = [each.transpose(0, 3, 1, 2) for each in (batch, guide)]
    got = image.joint_bilateral_filter(*planar, [3, 11], [0.2, 0.5], 3, layout="chw").transpose(0, 2, 3, 1)
    wanted = [bilateral(batch[:1], guide[:1], 1, 0.2, 3), bilateral(batch[1:], guide[1:], 5, 0.5, 3)]
    assert_rounds(got, np.concatenate(wanted), np.float64)


@pytest.mark.parametrize(("aperture", "low", "high"), [(3, 60.5, 250), (5, 3000, 700), (7, 8000, 30000)])
def test_canny_is_opencvs(every_way, aperture, low, high):
    cases = (1, False), (3, True)
    for channels, l2 in [cases[aperture // 2 % 2]] if every_way == "emulated" else cases:
        batch = scene((2, 70, 65, channels))
        batch[1, 10:30, 20:40] = noise((20, 20, channels)) // 128 * 60  # with many ties
        wanted = each_image(lambda each, l2=l2: cv2.Canny(each, low, high, apertureSize=aperture, L2gradient=l2), batch)
        assert 0.02 < (wanted > 0).mean() < 0.5
        assert_near(image.canny(batch, low, high, aperture, l2), wanted)


def test_canny_of_other_dtypes_and_shapes(every_way):
    batch = scene((2, 30, 33, 1))
    wanted = each_image(cv2.Canny, batch, [30, 100], [200, 300])
    for dtype in DTYPES if every_way != "emulated" else [np.float16]:
        assert_near(image.canny(batch.astype(dtype), [30, 100], bc.asarray([200, 300])), wanted)
    for shape in (1, 1), (1, 40), (35, 1), (2, 2):
        thin = noise(shape)
        assert_near(image.canny(thin, 100, 500), cv2.Canny(thin, 100, 500))


def followed(classes):
    given = bc.asarray(classes)
    return primitives.call(_canny._HYSTERESIS, intern(given._layout.engine, given.dtype, given.shape), (given,))


def test_hysteresis_follows_any_path(with_kernels):
    side = 37 if with_kernels == "emulated" else 1501
    classes = np.stack([noise((side, side), float, seed) < share for seed, share in enumerate((0.2, 0.4, 0.6, 0, 1))])
    classes = classes.astype(np.uint8)
    classes[:3][noise((3, side, side), float, 9) < 0.003] = 2
    classes[3, ::2], classes[3, 1::4, -1], classes[3, 3::4, 0], classes[3, -1, side // 2] = 1, 1, 1, 2  # a snake
    for shape in classes.shape, (5 * side, 1, side), (5 * side, side, 1):
        given = classes.reshape(shape)
        wanted = ndimage.binary_propagation(given == 2, np.ones((1, 3, 3)), given > 0)
        assert_near(followed(given), wanted * np.uint8(255))


def test_refusals():
    batch = noise((3, 4, 6, 3))
    for error, words, call in [
        (ArgumentError, "odd", lambda: image.gaussian_blur(batch, 4)),
        (ArgumentError, "needs ksize", lambda: image.gaussian_blur(batch)),
        (ArgumentError, "needs ksize", lambda: image.gaussian_blur(batch, sigma=1e9)),
        (ArgumentTypeError, "whole pixels", lambda: image.gaussian_blur(batch, 1.5)),
        (ShapeError, r"\(3, 1\)", lambda: image.gaussian_blur(batch, 3, [1, 2, 3])),
        (ArgumentError, "from 1 to", lambda: image.box_blur(batch, 0)),
        (ArgumentError, "1023", lambda: image.median_blur(batch, 100001)),
        (ArgumentError, "anchor", lambda: image.box_blur(batch, 3, anchor=(3, 0))),
        (ArgumentError, "reflect101", lambda: image.box_blur(batch, 3, border="zero")),
        (ArgumentError, "one number", lambda: image.box_blur(batch, 3, fill=(1, 2, 3))),
        (ShapeError, "2-D", lambda: image.filter2d(batch, [1, 2, 1])),
        (ShapeError, "3 of them", lambda: image.filter2d(batch, [np.ones((3, 3)), np.ones((5, 5))])),
        (DTypeError, "int64", lambda: image.filter2d(batch, [[1]], dtype=int)),
        (DTypeError, "int64", lambda: image.box_blur(batch.astype(int), 3)),
        (ArgumentError, "not both 0", lambda: image.sobel(batch, 0, 0)),
        (ArgumentError, "Scharr", lambda: image.scharr(batch, 1, 1)),
        (ArgumentError, "odd", lambda: image.laplacian(batch, 2)),
        (ArgumentError, "finite", lambda: image.motion_blur(batch, 3, np.inf)),
        (ArgumentError, "not zero", lambda: image.erode(batch, np.zeros((3, 3)))),
        (ArgumentError, "negative", lambda: image.erode(batch, 3, -1)),
        (ArgumentError, "blackhat", lambda: image.morphology(batch, "thin")),
        (ArgumentError, "at most 1023", lambda: image.bilateral_filter(batch, 0, 10, 1e6)),
        (ShapeError, "does not fit", lambda: image.joint_bilateral_filter(batch, batch[:2], 3, 1, 1)),
        (ArgumentError, "3, 5 or 7", lambda: image.canny(batch, 1, 2, 9)),
    ]:
        with pytest.raises(error, match=words):
            call()
