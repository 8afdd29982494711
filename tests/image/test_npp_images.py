"""NPP's geometry and filters against SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import baracuda as bc
from baracuda.errors import ArgumentError, DTypeError, ShapeError, SingularError
from baracuda.image import npp

ndimage = pytest.importorskip("scipy.ndimage")

DTYPES = ("uint8", "uint16", "int16", "float32")
WARPED = ("uint8", "uint16", "float32")
SHAPES = ((37, 53, 1), (21, 70, 3), (19, 33, 4), (1, 1, 1), (2, 3, 3))
MODES = {"replicate": "nearest", "reflect": "reflect", "reflect101": "mirror", "wrap": "wrap", "constant": "constant"}
KERNEL = np.random.default_rng(0).normal(0.05, 0.1, (3, 5)).astype("float32")
SOBEL = np.array([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]])
LAPLACE_5 = [[-1, -3, -4, -3, -1], [-3, 0, 6, 0, -3], [-4, 6, 20, 6, -4], [-3, 0, 6, 0, -3], [-1, -3, -4, -3, -1]]


def picture(shape, dtype):
    low, high = (-1000, 1000) if dtype == "float32" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return np.random.default_rng(shape).uniform(low, high, shape).astype(dtype)


def by_plane(function, image):
    return np.stack([function(plane) for plane in np.moveaxis(image.astype("float64"), -1, 0)], -1)


def assert_near(result, exact, image, slack=2e-6, dtype=None):
    """Allow for rounding to an integer, and for float32's error as a share of the greatest pixel."""
    assert result.dtype == (dtype or image.dtype)
    tolerance = slack * np.abs(image.astype("float64")).max()
    if result.dtype.kind != "f":
        exact, tolerance = np.clip(exact, np.iinfo(result.dtype).min, np.iinfo(result.dtype).max), tolerance + 0.5
    assert_allclose(result.get().astype("float64"), exact, 0, tolerance, strict=True)


def sampled(image, x, y, order, fill):
    return by_plane(lambda p: ndimage.map_coordinates(p, [y, x], order=order, mode="grid-constant", cval=fill), image)


@pytest.mark.parametrize("dtype", [*DTYPES, "int32"])
def test_mirror_and_transpose(device, dtype):
    for image in (picture(shape, dtype) for shape in SHAPES):
        for direction, axes in (("horizontal", 1), ("vertical", 0), ("both", (0, 1))):
            assert_array_equal(npp.flip(image, direction).get(), np.flip(image, axes), strict=True)
        assert_array_equal(npp.transpose(image).get(), image.swapaxes(0, 1), strict=True)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("interpolation", "order"), [("nearest", 0), ("linear", 1)])
def test_resize(device, dtype, interpolation, order):
    for image in (picture(shape, dtype) for shape in SHAPES):
        for size in ((16, 128), (64, 32), (8, 4)):  # powers of two, so that no position is halfway between pixels
            y, x = np.meshgrid(
                *[((np.arange(new) + 0.5) * old / new - 0.5).clip(0, old - 1) for new, old in zip(size, image.shape)],  # noqa: B905
                indexing="ij",
            )
            assert_near(npp.resize(image, size, interpolation), sampled(image, x, y, order, 0), image, 2e-5)


def test_resize_writes_every_pixel_at_any_ratio(device):
    for old, new in np.random.default_rng(2).integers(1, 200, (60, 2)).tolist():
        ramps = np.stack([*np.indices((old, new)), np.ones((old, new))], -1).astype("float32") + new
        y, x = (((np.arange(b) + 0.5) * a / b - 0.5).clip(0, a - 1) for a, b in ((old, new), (new, old)))
        expected = np.stack(np.broadcast_arrays(y[:, None], x, 1), -1) + new
        assert_allclose(npp.resize(ramps, (new, old)).get(), expected, 0, 1e-3)
        assert_allclose(npp.resize(ramps, (new, old), "nearest").get(), expected, 0, 0.501)


@pytest.mark.parametrize("dtype", WARPED)
@pytest.mark.parametrize(("interpolation", "order"), [("nearest", 0), ("linear", 1)])
def test_warps(device, dtype, interpolation, order):
    size = (30, 45)
    matrices = [
        [[0.875, 0.25, -3.1], [-0.375, 1.125, 4.3], [0, 0, 1]],
        [[-2, 0, 40.3], [0, 0.25, -1.1], [0, 0, 1]],
        [[1, 0, 900], [0, 1, 0], [0, 0, 1]],
        [[1.1, 0.2, -2.3], [0.1, 0.9, -1.2], [0.004, 0.007, 1]],
        [[1, 0, -30], [0, 1, -20], [0.031, 0.001, -1.0003]],  # with the horizon in view
        [[-1.1, -0.2, 2.3], [-0.1, -0.9, 1.2], [-0.004, -0.007, -1]],
    ]
    for image in (picture(shape, dtype) for shape in SHAPES):
        for back in np.array(matrices):
            x, y, w = np.tensordot(back, [*np.indices(size)[::-1], np.ones(size)], 1)
            x, y = x / w, y / w
            clear = (abs(x % 1 - 0.5) > 1e-4) & (abs(y % 1 - 0.5) > 1e-4) | bool(order)
            clear &= abs(w) > 0.25  # nearer the horizon, dividing by w magnifies float32's error in a position
            expected = sampled(image, x, y, order, 9)[clear]
            results = [npp.warp_perspective(image, np.linalg.inv(back), size, interpolation, fill=9)]
            if back[2, 2] == 1 and not back[2, 0]:
                results.append(npp.warp_affine(image, back[:2], size, interpolation, fill=9, inverse=True))
            for result in results:
                assert_near(result[bc.asarray(clear)], expected, image, 5e-5)


@pytest.mark.parametrize("dtype", WARPED)
def test_rotate(device, dtype):
    image = picture((31, 31, 3), dtype)
    assert_array_equal(npp.rotate(image, 90, "nearest").get(), np.rot90(image))
    image = image[:20]
    expected = by_plane(lambda p: ndimage.rotate(p, 25, reshape=False, order=1, mode="grid-constant", cval=3), image)
    assert_near(npp.rotate(image, 25, fill=3), expected, image, 5e-5)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("interpolation", "order"), [("nearest", 0), ("linear", 1)])
def test_remap(device, dtype, interpolation, order):
    for image in (picture(shape, dtype) for shape in SHAPES):
        rng = np.random.default_rng(1)
        y, x = ((rng.integers(-48, 16 * n + 48, (23, 41)) + 0.5) / 16 for n in image.shape[:2])
        expected = sampled(image, x, y, order, 5)
        x[0, :4], expected[0, :4] = (np.nan, np.inf, -np.inf, 1e30), 5
        assert_near(npp.remap(image, x, y, interpolation, fill=5), expected, image)


FILTERS = {
    "box": (lambda x, **k: npp.box_blur(x, (3, 7), **k), lambda p, **k: ndimage.uniform_filter(p, (3, 7), **k)),
    "box 3": (lambda x, **k: npp.box_blur(x, 3, **k), lambda p, **k: ndimage.uniform_filter(p, 3, **k)),
    "min": (lambda x, **k: npp.min_filter(x, (5, 3), **k), lambda p, **k: ndimage.minimum_filter(p, (5, 3), **k)),
    "max": (lambda x, **k: npp.max_filter(x, 3, **k), lambda p, **k: ndimage.maximum_filter(p, 3, **k)),
    "median": (lambda x, **k: npp.median_blur(x, 3, **k), lambda p, **k: ndimage.median_filter(p, 3, **k)),
    "median 5 by 7": (
        lambda x, **k: npp.median_blur(x, (5, 7), **k),
        lambda p, **k: ndimage.median_filter(p, (5, 7), **k),
    ),
    "gauss": (
        lambda x, **k: npp.gaussian_blur(x, 7, 1.3, **k),
        lambda p, **k: ndimage.gaussian_filter(p, 1.3, radius=3, **k),
    ),
    "general": (lambda x, **k: npp.filter2d(x, KERNEL, **k), lambda p, **k: ndimage.correlate(p, KERNEL, **k)),
}
SIGNED = {
    "sobel x": (lambda x, **k: npp.sobel(x, 1, 0, **k), lambda p, **k: ndimage.correlate(p, SOBEL, **k)),
    "sobel y": (lambda x, **k: npp.sobel(x, 0, 1, **k), lambda p, **k: ndimage.correlate(p, SOBEL.T, **k)),
    "laplace": (npp.laplacian, lambda p, **k: 9 * p - ndimage.correlate(p, np.ones((3, 3)), **k)),
    "laplace 5": (lambda x, **k: npp.laplacian(x, 5, **k), lambda p, **k: ndimage.correlate(p, LAPLACE_5, **k)),
}


@pytest.mark.parametrize(
    ("name", "dtype"), [(n, d) for n in FILTERS | SIGNED for d in DTYPES if n in FILTERS or d != "uint16"]
)
def test_filters(device, name, dtype):
    ours, theirs = (FILTERS | SIGNED)[name]
    cases = [*[(shape, "replicate") for shape in SHAPES], *zip(SHAPES[:3] * 2, list(MODES)[1:], strict=False)]
    for shape, border in cases:
        image = picture(shape, dtype)
        expected = by_plane(lambda plane, mode=MODES[border]: theirs(plane, mode=mode, cval=7), image)
        wide = "int16" if name in SIGNED and dtype == "uint8" else None
        assert_near(ours(image, border=border, fill=7), expected, image, 2e-5 if name in SIGNED else 2e-6, wide)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        *[("box_blur", [3]), ("median_blur", [3]), ("filter2d", [KERNEL]), ("sobel", [0, 1]), ("flip", [-1])],
        *[("gaussian_blur", each) for each in ([5], [(0, 0), 0.8], [3, 2])],
        ("warp_affine", [[[1, 0, 2], [0, 1, -1], [0, 0, 1]], None, "bilinear"]),
    ],
)
def test_a_call_means_what_it_does_in_bc_image(device, name, arguments):
    host = picture((9, 11, 3), "float32")
    assert_near(
        getattr(npp, name)(host, *arguments), getattr(bc.image, name)(host, *arguments).get().astype(float), host, 2e-5
    )


def test_a_flat_image_stays_flat(device):
    white = bc.full((9, 9, 3), 255, "uint8")
    for result in (
        npp.box_blur(white, 7),
        *[npp.gaussian_blur(white, n, 1.1) for n in (1, 5)],
        npp.resize(white, (7, 20)),
    ):
        assert int(result.min()) == 255


OPERATORS = {
    "mirror": npp.flip,
    "transpose": npp.transpose,
    "resize": lambda x, **k: npp.resize(x, (16, 32), "nearest", **k),
    "rotate": lambda x, **k: npp.rotate(x, 180, "nearest", **k),
    "sobel": lambda x, **k: npp.sobel(x, 1, 0, border="replicate", **k),
    "median": lambda x, **k: npp.median_blur(x, 3, border="wrap", **k),
    "max": lambda x, **k: npp.max_filter(x, 5, **k),
    "min": lambda x, **k: npp.min_filter(x, 3, **k),
    "median 5": lambda x, **k: npp.median_blur(x, 5, **k),
    "laplace": lambda x, **k: npp.laplacian(x, border="replicate", **k),
    "box": lambda x, **k: npp.box_blur(x, 3, border="replicate", **k),
}


@pytest.mark.parametrize("name", OPERATORS)
def test_every_form_and_view_gives_what_its_planes_do(device, name):
    function, host = OPERATORS[name], picture((3, 21, 27, 4), "uint8")
    batch = bc.asarray(host)

    def check(result, pixels, planar=False):
        planes = [[function(bc.asarray(p, device="cpu")).get() for p in np.moveaxis(each, -1, 0)] for each in pixels]
        assert result.flags.c_contiguous
        assert_array_equal(result.get(), planes if planar else np.moveaxis(planes, 1, -1))

    for key in (..., np.s_[::-2, 3:-3, 5:-1], np.s_[:, ::-1], np.s_[..., 1:], np.s_[..., :2], np.s_[:, :7, :, 2:3]):
        check(function(batch[key]), host[key])
    shifted = bc.asarray(np.append(np.uint8(0), host))[1:].reshape(host.shape)
    check(function(shifted), host)
    check(function(batch.transpose(0, 3, 1, 2), layout="chw"), host, True)
    check(function(batch[1].transpose(2, 0, 1).copy(), layout="chw")[None], host[1:2], True)
    assert function(batch[:0]).shape == (0, *function(batch[0]).shape)


def test_bad_arguments(device):
    image = bc.zeros((8, 8), "uint8")
    refused = [
        (DTypeError, "not float64", lambda: npp.box_blur(image.astype("float64"), 3)),
        (ArgumentError, "odd", lambda: npp.box_blur(image, (3, 4))),
        (ArgumentError, "at most 7", lambda: npp.median_blur(image, 9)),
        (ArgumentError, "at most 5 by 7", lambda: npp.median_blur(image.astype("float32"), 7)),
        (ArgumentError, "sigma", lambda: npp.gaussian_blur(image, 3, -1)),
        (ArgumentError, "one sigma", lambda: npp.gaussian_blur(image, 3, (1, 2))),
        (ArgumentError, "border", lambda: npp.sobel(image, 1, 0, border="none")),
        (ArgumentError, "3 or 5", lambda: npp.laplacian(image, 7)),
        (ShapeError, "matrix", lambda: npp.filter2d(image, [1, 2, 1])),
        (ArgumentError, "interpolation", lambda: npp.resize(image, (4, 4), "best")),
        (ShapeError, "65535 pixels", lambda: npp.resize(image, (1, 70_000))),
        (ShapeError, "2 GiB", lambda: npp.resize(image, (50_000, 50_000))),
        (ShapeError, "2 GiB", lambda: npp.flip(bc.broadcast_to(image[0, 0], (50_000, 50_000)))),
        (SingularError, "inverse", lambda: npp.warp_affine(image, [[1, 2, 0], [2, 4, 0]])),
        (ArgumentError, "matrix", lambda: npp.warp_affine(image, [[1, 0, np.nan], [0, 1, 0]])),
        (ShapeError, r"\(3, 3\)", lambda: npp.warp_perspective(image, np.eye(2))),
        (ShapeError, "one shape", lambda: npp.remap(image, np.ones((2, 2)), np.ones((2, 3)))),
    ]
    for error, words, call in refused:
        with pytest.raises(error, match=words):
            call()
    assert int(npp.max_filter(image + 1, 3).sum()) == 64


@pytest.mark.gpu
@pytest.mark.parametrize("name", OPERATORS)
@pytest.mark.parametrize("shape", [(65_531, 9), (7, 65_529), (517, 771, 3)])
def test_large_images_come_out_as_on_the_cpu(name, shape):
    host = picture(shape, "uint8")
    on_gpu, on_cpu = (OPERATORS[name](bc.asarray(host, device=each)).get() for each in ("cuda", "cpu"))
    assert_array_equal(on_gpu, on_cpu)


def pipeline(image):
    return npp.mean(npp.median_blur(npp.flip(npp.add(image, image, 1)), 5).astype("float32"))


@pytest.mark.gpu
def test_calls_follow_the_current_stream():
    host = picture((900, 901), "uint8")
    expected = float(pipeline(bc.asarray(host, device="cpu")))
    image = bc.asarray(host, device="cuda")
    for _ in range(3):
        with bc.cuda.Stream():
            result = pipeline(image.astype("int32").cumsum(0).astype("uint8") * 0 + image)
        assert float(result) == pytest.approx(expected, 1e-5)


@pytest.mark.gpu
def test_calls_can_be_captured():
    hosts = picture((2, 90, 91), "uint8")
    image, graph = bc.asarray(hosts[0], device="cuda"), bc.cuda.Graph()
    with graph.capture():
        result = pipeline(npp.filter2d(npp.rotate(image, 180, "nearest"), [[0, 1, 0]], border="replicate"))
    for host in hosts:
        image[...] = bc.asarray(host, device="cuda")
        graph.launch()
        assert float(result) == pytest.approx(float(pipeline(bc.asarray(host[::-1, ::-1], device="cpu"))), 1e-5)
