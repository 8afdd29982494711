import itertools

import numpy as np
import pytest

import baracuda as bc
from baracuda import image
from baracuda._compiler.layout import intern
from baracuda._engine.devices import get_engine
from baracuda.errors import ArgumentError, ArgumentTypeError, DTypeError, ShapeError, SingularError
from baracuda.image._layout import REFLECT
from baracuda.image._sampling import launching, resizing, warping
from baracuda.image._sampling.filters import FILTERS
from baracuda.image._sampling.sources import Listing
from tests.backends.test_cuda_sort import CompilingOnly
from tests.driver.support import needs_nvrtc
from tests.image.geometry import DTYPES, check, check_as_numpy, noise

BORDERS = {"constant": 0, "replicate": 1, "reflect": 2, "wrap": 3, "reflect101": 4}
NUMPY_BORDERS = {"replicate": "edge", "reflect": "symmetric", "reflect101": "reflect", "wrap": "wrap"}
INTERPOLATIONS = {"nearest": 0, "linear": 1, "cubic": 2, "lanczos": 4}
# Every place is a multiple of 1/32, to which OpenCV rounds them for some filters, and none is a tie.
AFFINE = np.array([[26, 14, -281], [-10, 34, -99]]) / 32
PERSPECTIVE = np.array([[0.9, 0.2, -3.1], [-0.1, 1.1, 2.3], [0.004, -0.003, 1]])
WILD = [np.nan, np.inf, -np.inf, 1e300, -1e38, 2.0**31, -(2.0**31), 2.0**29 + 0.5, -1e9, 4.5]


@pytest.fixture
def cv2():
    return pytest.importorskip("cv2")


@pytest.mark.parametrize("border", BORDERS)
@pytest.mark.parametrize("interpolation", INTERPOLATIONS)
def test_affine_warps_are_opencvs(device, cv2, interpolation, border, monkeypatch):
    if border != "constant":  # Lanczos's taps are enough work to be compiled, for each border and dtype
        monkeypatch.setattr("baracuda._backends.cpu.backend.COMPILE_FROM", 1 << 20)
    for dtype, tolerance in (("uint8", 1), ("float32", 1e-5)):
        picture, fill = noise(23, 31, 3, dtype=dtype), (1, 0, 1) if dtype == "float32" else (10, 200, 255)
        flags = INTERPOLATIONS[interpolation] | cv2.WARP_INVERSE_MAP
        # Far outside an image, OpenCV 5.1's cubic warp disagrees with its own borders.
        framed = cv2.copyMakeBorder(picture, 80, 80, 80, 80, BORDERS[border], value=fill)
        expected = cv2.warpAffine(framed, AFFINE + np.array([0, 0, 80]), (70, 50), None, flags)
        result = image.warp_affine(picture, AFFINE, (50, 70), interpolation, border=border, fill=fill, inverse=True)
        check(result, expected, tolerance * (interpolation != "nearest"))


@pytest.mark.parametrize("upload", [np.asarray, bc.asarray])
def test_forward_matrices_are_opencvs(device, cv2, upload):
    """Before version 5, OpenCV rounds places to 1/32 of a pixel, so the picture is smooth and has no border."""
    y, x = np.mgrid[:30, :40]
    batch = np.stack([np.sin(x / 7 + n) * np.cos(y / 5) for n in range(2)]).astype(np.float32)[..., None]
    for ours, theirs, matrix in (
        (image.warp_affine, cv2.warpAffine, AFFINE),
        (image.warp_perspective, cv2.warpPerspective, PERSPECTIVE),
    ):
        matrices = np.stack([matrix, matrix * [1.1, 0.8, 1]])
        every = np.array([[theirs(each, m, (40, 30), borderMode=1) for m in matrices] for each in batch])[..., None]
        check(ours(batch, upload(matrix), border="replicate"), every[:, 0], 6e-3)
        check(ours(batch, upload(matrices), border="replicate"), every[[0, 1], [0, 1]], 6e-3)
        check(ours(batch[1], upload(matrices), border="replicate"), every[1], 6e-3)
        check(ours(batch[1, ..., 0], upload(matrix), border="replicate"), every[1, 0, ..., 0], 6e-3)


def test_a_tie_goes_to_the_even_pixel_except_in_a_rotation(device):
    row = np.arange(1, 7, dtype=np.uint8)[None]
    assert image.warp_affine(row, [[1, 0, -0.5], [0, 1, 0]], None, "nearest").tolist() == [[1, 3, 3, 5, 5, 0]]
    assert image.rotate(row, 180, "nearest", center=(2.25, 0)).tolist() == [[6, 5, 4, 3, 2, 1]]


def test_perspective_places_are_exact(device):
    y, x = np.mgrid[:30, :40].astype(float)
    places = np.stack([x, y, np.ones_like(x)], -1) @ PERSPECTIVE.T
    result = image.warp_perspective(np.stack([x, y], -1), PERSPECTIVE, border="replicate", inverse=True)
    check(result, np.clip(places[..., :2] / places[..., 2:], 0, (39, 29)), 1e-12)


@pytest.mark.parametrize("interpolation", INTERPOLATIONS)
def test_remap_is_opencvs(device, cv2, interpolation):
    picture = noise(2, 20, 25, 4)
    maps = (np.random.default_rng(1).integers(-300, 1100, (2, 18, 37, 2)) / 32).astype(np.float32)
    every = np.array([[cv2.remap(each, m, None, INTERPOLATIONS[interpolation]) for m in maps] for each in picture])
    tolerance = interpolation != "nearest"
    check(image.remap(picture, maps, None, interpolation), every[[0, 1], [0, 1]], tolerance)
    check(image.remap(picture, maps[0, ..., 0], maps[0, ..., 1], interpolation), every[:, 0], tolerance)
    flow = maps[1] - np.stack(np.mgrid[:18, :37][::-1], -1)
    check(image.remap(picture[0], flow, None, interpolation, relative=True), every[0, 1], tolerance)


@pytest.mark.parametrize("border", BORDERS)
@pytest.mark.parametrize("interpolation", INTERPOLATIONS)
def test_wild_places_stay_inside_the_image(device, interpolation, border):
    framed = np.zeros((30, 30, 4), np.uint8)
    framed[10:20, 10:20] = 77
    x, y = np.meshgrid(WILD, WILD)
    lost = np.isnan(x) | np.isnan(y)
    if border != "replicate":
        lost |= (x != 4.5) | (y != 4.5) if border == "constant" else np.isinf(x) | np.isinf(y)
    result = image.remap(bc.asarray(framed)[10:20, 10:20], x, y, interpolation, border=border, fill=5)
    check(result, np.where(lost, 5, 77).astype(np.uint8)[..., None].repeat(4, -1))


def test_wild_matrices_on_the_device_give_the_fill(device):
    matrices = bc.asarray([np.zeros((3, 3)), np.full((3, 3), np.nan), np.full((3, 3), 1e300)])
    assert (image.warp_perspective(noise(5, 6), matrices, fill=9) == 9).all()


@pytest.mark.parametrize("interpolation", INTERPOLATIONS)
def test_whole_steps_change_no_pixel(device, interpolation):
    picture = noise(6, 7, dtype="float32")
    picture[2, 3], picture[4, 1] = np.nan, np.inf
    expected = np.pad(picture, ((1, 0), (2, 0)), constant_values=np.nan)[:6, :7]
    check(image.warp_affine(picture, [[1, 0, 2], [0, 1, 1]], None, interpolation, fill=np.nan), expected)
    for quarters in (-1, 2, 5):
        check(image.rotate(picture, 90 * quarters, interpolation, expand=True), np.rot90(picture, quarters))


@pytest.mark.parametrize("angle", [17, -45.5, 90, 133, 1e6 + 0.3])
@pytest.mark.parametrize("expand", [False, True])
def test_rotations_are_pillows(device, angle, expand):
    pillow = pytest.importorskip("PIL.Image")
    picture = noise(21, 34, 3)
    expected = np.asarray(pillow.fromarray(picture).rotate(angle, 0, expand, fillcolor=(1, 2, 3)))
    result = image.rotate(picture, angle, "nearest", expand=expand, fill=(1, 2, 3)).get()
    # Pillow steps in 16-bit fixed point, so it may take the neighbour of a place that is nearly between two pixels.
    assert result.shape == expected.shape and (result != expected).any(-1).mean() < 0.004


@pytest.mark.parametrize("upload", [np.asarray, bc.asarray])
def test_each_image_may_have_its_own_angle(device, upload):
    batch, angles = noise(3, 12, 15, 3), [10.0, 90.0, -200.0]
    expected = [
        image.warp_affine(x, image.get_rotation_matrix_2d((4, 6), a)).get() for x, a in zip(batch, angles, strict=True)
    ]
    check(image.rotate(batch, upload(angles), center=upload((4, 6))), np.stack(expected), 1)
    result = image.rotate([batch[0], batch[1, :4, :5]], upload([0, 90]), expand=True)
    check(result, np.stack([batch[0], image.rotate(np.pad(batch[1, :4, :5], ((4, 4), (5, 5), (0, 0))), 90).get()]), 1)


@pytest.mark.parametrize("upload", [np.asarray, bc.asarray])
def test_matrices_are_opencvs(device, cv2, upload):
    start, end = noise(2, 3, 4, 2, dtype="float32") * 100

    def agree(ours, theirs):
        assert isinstance(ours, type(upload([1]))) and ours.dtype == np.float64
        np.testing.assert_allclose(bc.asnumpy(ours), theirs, rtol=1e-5, atol=1e-9)

    agree(image.get_rotation_matrix_2d((3, 4), upload(25), 2), cv2.getRotationMatrix2D((3, 4), 25, 2))
    agree(
        image.get_rotation_matrix_2d((3, 4), upload([5, 90])), [cv2.getRotationMatrix2D((3, 4), a, 1) for a in (5, 90)]
    )
    agree(
        image.get_affine_transform(upload(start[0, :3]), end[0, :3]), cv2.getAffineTransform(start[0, :3], end[0, :3])
    )
    each = [cv2.getPerspectiveTransform(points, end[0]) for points in start]
    agree(image.get_perspective_transform(upload(start), end[0]), each)
    agree(image.invert_affine_transform(upload(AFFINE)), cv2.invertAffineTransform(AFFINE))


@pytest.mark.parametrize("border", NUMPY_BORDERS)
def test_borders_are_numpys_however_wide(device, border):
    for shape in ((2, 3, 4, 3), (1, 1, 2, 3)):
        batch = noise(*shape)
        expected = np.pad(batch, ((0, 0), (1, 11), (9, 0), (0, 0)), NUMPY_BORDERS[border])
        check(image.pad(batch, ((1, 11), (9, 0)), border=border), expected)
        check(image.copy_make_border(batch, 1, 11, 9, 0, border), expected)


@pytest.mark.parametrize(
    ("dtype", "fill", "stored"),
    [
        ("uint8", 300, 255),
        ("int16", [-1e9, 2.5, np.nan, 4, 5, 6], [-32768, 2, 0, 4, 5, 6]),
        ("int64", -(2**62) - 1, -(2**62) - 1),
        ("float16", -np.inf, -np.inf),
        ("bool", True, True),
    ],
)
def test_a_fill_is_saturated(device, dtype, fill, stored):
    picture = noise(6, 3, 4).astype(dtype)
    expected = np.empty((6, 5, 8), dtype)
    expected.T[...] = stored
    expected[:, 1:4, 2:6] = picture
    check(image.pad(picture, (1, 2), fill=fill, layout="chw"), expected)


@pytest.mark.parametrize("upload", [np.asarray, bc.asarray])
def test_crops(device, upload):
    batch = noise(3, 10, 12, 3)
    padded = np.pad(batch, ((0, 0), (9, 9), (9, 9), (0, 0)))
    tops, lefts = [2, -3, 8], [0, 5, 11]
    every = np.array([[each[9 + y :, 9 + x :][:4, :5] for y, x in zip(tops, lefts, strict=True)] for each in padded])
    check(image.crop(batch, upload(2), 0, 4, 5), every[:, 0])
    check(image.crop(batch[0], -3, upload(5), 4, 5), every[0, 1])
    check(image.crop(batch, upload(tops), lefts, 4, 5), every[range(3), range(3)])
    check(image.crop(batch[1], upload(tops), upload(lefts), 4, 5), every[1])
    check(image.crop(batch, upload([2**62] * 3), 0, 4, 5), np.zeros_like(every[0]))


def test_a_crop_is_a_copy_and_fuses(planned_device):
    picture = bc.asarray(noise(200, 300, 3))
    with bc.profile() as profile:
        (image.flip(image.center_crop(picture, 100)) * 0.5).get()
    assert profile.launches == 1
    for whole in (image.crop(picture, 0, 0, 200, 300), image.flip(picture[:, :1])):
        assert not bc.shares_memory(whole, picture)


def test_center_crop_and_pad_and_stack_take_lists(device):
    pictures = [noise(7, 9, 3), noise(4, 3, 3), noise(1, 12, 3)]
    middles = [pictures[0][2:6, 2:6], np.pad(pictures[1], ((0, 0), (0, 1), (0, 0)))]
    check(image.center_crop(pictures, 4), np.stack([*middles, np.pad(pictures[2][:, 4:8], ((1, 2), (0, 0), (0, 0)))]))
    expected = np.full((3, 7, 13, 3), 9, np.uint8)
    for target, each, top in zip(expected, pictures, (0, 2, 5), strict=True):
        target[top : top + len(each), 1 : 1 + each.shape[1]] = each
    check(image.pad_and_stack(pictures, top=[0, 2, 5], left=1, fill=9), expected)
    check(image.pad_and_stack(pictures, (3, 4), top=bc.asarray([0, 2, 5]), left=1, fill=9), expected[:, :3, :4])


def test_flips(device):
    batch = noise(3, 4, 5, 2)
    for name, code, axes in (("horizontal", 1, 2), ("vertical", 0, 1), ("both", -1, (1, 2))):
        check(image.flip(batch, name), np.flip(batch, axes))
        check(image.flip(batch[0, ..., 0], code), np.flip(batch, axes)[0, ..., 0])
    check(image.flip(batch, layout="chw"), batch[..., ::-1])
    check(image.flip(batch, where=[True, False, True]), np.stack([batch[0, :, ::-1], batch[1], batch[2, :, ::-1]]))


def test_kernels_agree_with_numpy(compiled_device, monkeypatch):
    monkeypatch.setattr(launching, "_ENOUGH_BLOCKS", 1)
    x, y = np.meshgrid([*WILD, *np.linspace(-30, 40, 31)], [*WILD, *np.linspace(-9, 20, 11)])
    if compiled_device != "cpu-jit":
        picture = noise(7, 9, 6, dtype="float32")
        check_as_numpy(lambda *a: image.remap(*a, "lanczos", border="reflect", fill=range(6)), picture, x, y)
    matrices = np.stack([PERSPECTIVE, np.eye(3)])
    check_as_numpy(
        lambda *a: image.warp_perspective(*a, (21, 35), inverse=True, fill=99), noise(2, 20, 30, 4), matrices
    )


@pytest.mark.gpu
@pytest.mark.parametrize(("dtype", "channels"), list(itertools.product(DTYPES, [1, 2, 5])))
def test_every_dtype_on_a_gpu(dtype, channels):
    batch = noise(2, 30, 44, channels, dtype=dtype)
    check_as_numpy(lambda x: image.rotate(x, 33, "cubic", fill=1), batch)
    check_as_numpy(
        lambda x: image.warp_perspective(x, PERSPECTIVE, layout="chw", border="wrap"), batch.transpose(0, 3, 1, 2)
    )


@pytest.mark.gpu
@pytest.mark.parametrize("interpolation", ["nearest", "linear", "cubic"])
def test_tiles_of_many_bands(interpolation, monkeypatch):
    monkeypatch.setattr(launching, "_ENOUGH_BLOCKS", 1)
    cv2, batch = pytest.importorskip("cv2"), noise(2, 203, 121, 3)
    flags = INTERPOLATIONS[interpolation]
    expected = np.stack(
        [cv2.warpAffine(each, AFFINE, (121, 203), None, flags | cv2.WARP_INVERSE_MAP) for each in batch]
    )
    check(image.warp_affine(batch, AFFINE, None, interpolation, inverse=True), expected, 1)
    expected = np.stack([cv2.resize(each, (242, 406), interpolation=flags) for each in batch])
    check(image.resize(batch, (406, 242), interpolation, antialias=False), expected, 1)


def test_bad_arguments_are_refused():
    picture, batch, line = noise(4, 5, 3), noise(2, 4, 5, 3), [(0, 0), (1, 1), (2, 2), (0, 5)]
    for error, text, call in [
        (ShapeError, r"\(2, 3\)", lambda: image.warp_affine(picture, np.eye(2))),
        (ArgumentError, "warp_perspective", lambda: image.warp_affine(picture, PERSPECTIVE)),
        (ArgumentError, "finite", lambda: image.warp_affine(picture, AFFINE * np.inf)),
        (SingularError, "no inverse", lambda: image.warp_affine(picture, np.ones((2, 3)))),
        (ShapeError, "3 entries", lambda: image.warp_affine(batch, [AFFINE] * 3)),
        (ArgumentError, "border", lambda: image.rotate(picture, 5, border="clamp")),
        (ArgumentError, "3 channels", lambda: image.rotate(picture, 5, fill=(1, 2))),
        (ArgumentError, "angle", lambda: image.rotate(picture, np.nan)),
        (ShapeError, "different numbers", lambda: image.rotate(batch, [1, 2], center=np.ones((3, 2)))),
        (DTypeError, "int32", lambda: image.rotate(picture.astype(np.int32), 5)),
        (ShapeError, "without map_y", lambda: image.remap(picture, picture[..., 0])),
        (ShapeError, "both", lambda: image.remap(picture, picture[0], picture[..., 0])),
        (ArgumentTypeError, "integer", lambda: image.crop(picture, 0.5, 0, 2, 2)),
        (ArgumentError, "negative", lambda: image.pad(picture, -1)),
        (ArgumentError, "top, bottom", lambda: image.pad(picture, (1, 2, 3, 4))),
        (ArgumentError, "direction", lambda: image.flip(picture, 2)),
        (ShapeError, "2 images", lambda: image.flip(batch, where=[True])),
        (SingularError, "source", lambda: image.get_affine_transform(line[:3], line[1:])),
        (SingularError, "destination", lambda: image.get_perspective_transform(picture[:, 0, :2], line[::-1])),
    ]:
        with pytest.raises(error, match=text):
            call()


@needs_nvrtc
def test_nvrtc_compiles_the_kernels():
    gpu, batch = CompilingOnly("sm_75"), intern(get_engine("cpu"), np.dtype(np.uint8), (2, 9, 9, 4))
    rule = resizing._Rule(FILTERS["cubic"][True], (4, 4), np.dtype(np.int32), True)
    resizing._plan(gpu, batch, {}, batch, Listing(False, True, True), rule)
    warping._plan(gpu, batch, {}, batch, None, warping._Rule(2, REFLECT, b"\0", True, True))
    assert len(gpu.images) == 3 and all(gpu.images)
