import itertools

import numpy as np
import pytest

import baracuda as bc
from baracuda import image
from baracuda.errors import ArgumentError, ArgumentTypeError, DeviceError, DTypeError, IndexingError, ShapeError
from baracuda.image._sampling.filters import goes_down_first
from tests.conftest import open_device
from tests.image.geometry import DTYPES, check, check_as_numpy, noise

Image = pytest.importorskip("PIL.Image")

PILLOW = {"nearest": 0, "lanczos": 1, "linear": 2, "cubic": 3, "box": 4, "hamming": 5}
OPENCV = {"nearest": 0, "linear": 1, "cubic": 2, "area": 3, "lanczos": 4}
SIZES = [
    ((37, 53), (16, 20)),
    ((20, 30), (30, 45)),
    ((48, 64), (24, 32)),
    ((33, 90), (70, 7)),
    ((25, 31), (25, 9)),
    ((64, 40), (20, 22)),
    ((1, 2), (5, 3)),
    ((9, 9), (1, 1)),
]


def by_pillow(picture, size, interpolation="linear"):
    picture = Image.fromarray(picture)
    if int(Image.__version__.split(".")[0]) < 13 and goes_down_first(picture.size[::-1], size):
        picture = picture.resize((picture.width, size[0]), PILLOW[interpolation])  # as later versions do
    return np.asarray(picture.resize(size[::-1], PILLOW[interpolation]))


@pytest.mark.parametrize("interpolation", PILLOW)
def test_antialiased_bytes_are_exactly_pillows(device, interpolation):
    for before, after in [*SIZES, ((300, 400), (5, 6)), ((400, 90), (5, 6))]:
        picture = noise(*before, 3)
        check(image.resize(picture, after, interpolation), by_pillow(picture, after, interpolation))


@pytest.mark.parametrize("interpolation", ["linear", "lanczos"])
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-6), ("uint16", 2)])
def test_antialiased_wide_pixels_are_pillows(device, interpolation, dtype, tolerance):
    for before, after in SIZES:
        picture = noise(*before, dtype=dtype) // 2 + 16384 if dtype == "uint16" else noise(*before, dtype=dtype)
        check(image.resize(picture, after, interpolation), by_pillow(picture, after, interpolation), tolerance)


@pytest.mark.parametrize("interpolation", OPENCV)
@pytest.mark.parametrize(("dtype", "tolerance"), [("uint8", 1), ("int16", 1), ("float32", 2e-5), ("float64", 2e-5)])
def test_without_antialiasing_it_is_opencvs(device, interpolation, dtype, tolerance):
    """OpenCV's places are float32, and for bytes its weights have 11 bits."""
    cv2 = pytest.importorskip("cv2")
    for before, after in SIZES:
        if interpolation == "area" and (before[0] - after[0]) * (before[1] - after[1]) < 0:
            continue  # OpenCV then takes only two pixels along the axis that shrinks
        picture = noise(*before, 3, dtype=dtype)
        expected = cv2.resize(picture, after[::-1], interpolation=OPENCV[interpolation])
        result = image.resize(picture, after, interpolation, antialias=False)
        check(result, expected, tolerance * (interpolation != "nearest"))


def test_area_is_the_mean_of_what_is_covered(device):
    picture = noise(6, 10, dtype="float64")
    expected = picture.repeat(4, 0).repeat(15, 1).reshape(4, 6, 15, 10).mean((1, 3))
    check(image.resize(picture, (4, 15), "area"), expected, 1e-14)


def test_a_very_long_sum_keeps_its_precision(device):
    check(image.resize(np.full((1, 60_000), 201, np.uint8), (1, 1)), np.full((1, 1), 201, np.uint8))


@pytest.mark.parametrize("channels", [1, 2, 4, 7])
def test_every_form_gives_the_same_pixels(device, channels):
    batch = noise(2, 21, 40, channels)
    expected = np.array([[by_pillow(plane, (18, 35)) for plane in each] for each in batch.transpose(0, 3, 1, 2)])
    planar = np.ascontiguousarray(batch.transpose(0, 3, 1, 2))
    check(image.resize(batch, (18, 35)), expected.transpose(0, 2, 3, 1))
    check(image.resize(planar, (18, 35), layout="chw"), expected)
    check(image.resize(planar[1], (18, 35), layout="chw"), expected[1])
    check(image.resize(bc.asarray(batch)[1, :, :, 0], (18, 35)), expected[1, 0])
    check(image.resize(bc.asarray(batch[:, ::-1].copy())[:, ::-1], (18, 35)), expected.transpose(0, 2, 3, 1))
    assert image.resize(batch[:0], (3, 4)).shape == (0, 3, 4, channels)


def test_a_size_may_be_the_shorter_side_or_a_scale(device):
    picture = noise(30, 50, 3)
    assert image.resize(picture, 20).shape == (20, 33, 3)
    check(image.resize(picture, [20], Image.Resampling.BICUBIC), by_pillow(picture, (20, 33), "cubic"))
    assert image.resize(picture, scale=0.5).shape == (15, 25, 3)
    assert image.resize(picture, scale=(2, 0.001)).shape == (60, 1, 3)


def test_a_floating_result_is_not_rounded(device):
    picture = noise(30, 50)
    check(image.resize(picture, (9, 11), dtype=np.float32), by_pillow(picture.astype(np.float32), (9, 11)), 1e-4)


@pytest.mark.parametrize("dtype", ["bool", "int32", "int64"])
def test_labels_are_moved_unchanged(device, dtype):
    labels = noise(6, 8) > 127 if dtype == "bool" else noise(6, 8, dtype=dtype)
    check(image.resize(labels, (12, 4), "nearest-exact"), labels.repeat(2, 0)[:, 1::2])


def test_a_nan_spreads_only_as_far_as_the_filter(device):
    picture = noise(16, 16, dtype="float32")
    picture[8, 8] = np.nan
    check(image.resize(picture, (16, 16), "lanczos"), picture)
    check(image.resize(picture, (16, 8)), by_pillow(picture, (16, 8)), 1e-6)


def views_of_one_buffer(pictures):
    whole = bc.asarray(np.concatenate([np.zeros(1, pictures[0].dtype), *[each.ravel() for each in pictures]]))
    ends = itertools.accumulate((each.size for each in pictures), initial=1)
    return [whole[a:b].reshape(each.shape) for (a, b), each in zip(itertools.pairwise(ends), pictures, strict=True)]


@pytest.mark.parametrize("upload", [list, views_of_one_buffer])
def test_a_list_becomes_a_batch(device, upload):
    pictures = [noise(*before, 3, seed=seed) for seed, (before, _) in enumerate(SIZES)]
    expected = np.stack([by_pillow(each, (25, 18), "cubic") for each in pictures])
    check(image.resize(upload(pictures), (25, 18), "cubic"), expected)
    planar = [np.ascontiguousarray(each.transpose(2, 0, 1)) for each in pictures]
    check(image.resize(upload(planar), (25, 18), "cubic", layout="chw"), expected.transpose(0, 3, 1, 2))


def test_a_list_follows_pending_work(device):
    first, second = views_of_one_buffer([noise(8, 8), noise(4, 6)])
    second[...] = 7
    result = image.resize([first * 0 + 3, second], (2, 2)), image.resize([second, second[::-1, ::2]], (2, 2))
    second[...] = 9
    assert [each.get()[:, 0, 0, 0].tolist() for each in result] == [[3, 7], [7, 7]]


def test_long_lists_take_few_launches(compiled_device):
    pictures = [noise(5 + n % 7, 9 + n % 5, 3, seed=n) for n in range(300)]
    expected = np.stack([by_pillow(each, (4, 5)) for each in pictures])
    for arrays, launches in ((views_of_one_buffer(pictures), 2), ([bc.asarray(each) for each in pictures], 3)):
        with bc.profile() as profile:
            result = image.resize(arrays, (4, 5))
        check(result, expected)
        assert profile.launches == (1 if compiled_device == "cpu-jit" else launches)


BOXES = np.array([[3, 5, 20, 30], [0, 0, 37, 53], [30, 50, 7, 3], [10, 10, 1, 1]])


@pytest.mark.parametrize("upload", [np.asarray, bc.asarray])
def test_boxes_are_cropped_and_then_resized(device, upload):
    batch = noise(4, 37, 53, 3)

    def expected(indices, boxes=BOXES):
        parts = [batch[i, y : y + h, x : x + w] for i, (y, x, h, w) in zip(indices, boxes, strict=True)]
        return np.stack([by_pillow(each, (9, 12)) for each in parts])

    check(image.crop_and_resize(batch, upload(BOXES), (9, 12)), expected(range(4)))
    check(image.crop_and_resize(batch[2], upload(BOXES), (9, 12)), expected([2] * 4))
    check(image.crop_and_resize(batch[2], upload(BOXES[0]), (9, 12)), expected([2], BOXES[:1])[0])
    check(image.crop_and_resize(batch, upload(BOXES[0]), (9, 12)), expected(range(4), BOXES[[0] * 4]))
    for source in (batch[:3], list(batch[:3])):
        result = image.crop_and_resize(source, upload(BOXES), (9, 12), indices=upload([2, 0, -1, 1]))
        check(result, expected([2, 0, 2, 1]))
    assert image.crop_and_resize(batch[0], upload(BOXES[:0]), 5).shape == (0, 5, 5, 3)


def test_a_box_need_not_be_whole(device):
    picture = noise(12, 12, 3)
    expected = np.asarray(Image.fromarray(picture[1:11, 2:9]).resize((3, 4), 2, (0.25, 0.5, 6.75, 9.5)))
    check(image.crop_and_resize(picture, (1.5, 2.25, 9, 6.5), (4, 3)), expected)


WILD = [np.nan, np.inf, -np.inf, 1e300, -1e300, -3.0, 0.0, 1e-310, 2.5, 11.0, 3e9]


@pytest.mark.parametrize("interpolation", ["nearest", "linear", "area"])
def test_wild_boxes_stay_inside_the_image(device, interpolation):
    framed = np.zeros((31, 31, 3), np.uint8)
    framed[10:21, 10:21] = 77
    boxes = bc.asarray([(a, a, b, b) for a in WILD for b in WILD])
    assert (image.crop_and_resize(bc.asarray(framed)[10:21, 10:21], boxes, 3, interpolation) == 77).all()


def test_kernels_agree_with_numpy(compiled_device):
    boxes = np.array([(a, 1.5, b, 30) for a in WILD[::2] for b in WILD[::2]])
    check_as_numpy(lambda x, b: image.crop_and_resize(x, b, (5, 35), "cubic"), noise(19, 40, 3), boxes, exact=True)
    if compiled_device != "cpu-jit":
        picture = noise(2, 6, 21, 40, dtype="int16")
        check_as_numpy(lambda x: image.resize(x, (19, 33), antialias=False, layout="chw"), picture)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("channels", [1, 2, 4, 5])
def test_every_dtype_on_a_gpu(dtype, channels):
    for interpolation, antialias in (("linear", False), ("cubic", True)):
        for start in (0, 1):  # the second is not aligned

            def resized(flat, start=start, interpolation=interpolation, antialias=antialias):
                batch = flat[start:][: 2 * 30 * 44 * channels].reshape(2, 30, 44, channels)
                return image.resize(batch, (21, 37), interpolation, antialias=antialias, dtype="float32")

            picture = noise(2 * 30 * 44 * channels + 1, dtype=dtype)
            scale = float(abs(picture.astype(float)).max())
            check(resized(bc.asarray(picture)), resized(bc.asarray(picture, device="cpu")).get(), 2e-6 * scale)


@pytest.mark.gpu
def test_an_image_past_32_bits():
    whole = bc.zeros((50_000, 50_000), np.uint8)
    whole[25_000:] = 200
    assert image.resize(whole, (2, 1), "area").get().tolist() == [[0], [200]]
    assert image.resize([whole], (2, 1), antialias=False).get().ravel().tolist() == [0, 200]
    assert image.crop(whole, 49_999, 49_999, 1, 2).get().tolist() == [[200, 0]]


def test_bad_arguments_are_refused():
    picture = noise(4, 5, 3)
    elsewhere = bc.asarray(picture, device=open_device("planned"))
    for error, text, call in [
        (ArgumentTypeError, "either size or scale", lambda: image.resize(picture)),
        (ArgumentTypeError, "whole pixels", lambda: image.resize(picture, (2.5, 3))),
        (ArgumentError, "from 1 to", lambda: image.resize(picture, (0, 3))),
        (ArgumentError, "positive", lambda: image.resize(picture, scale=0)),
        (ArgumentError, "interpolation", lambda: image.resize(picture, 3, "best")),
        (ArgumentError, "layout", lambda: image.resize(picture, 3, layout="whc")),
        (MemoryError, "bytes", lambda: image.resize(picture, (1 << 27, 1 << 27))),
        (DTypeError, "int64", lambda: image.resize(picture.astype(np.int64), 3)),
        (ShapeError, "must have shape", lambda: image.resize(picture[0, 0], 3)),
        (ShapeError, "rows, columns and channels", lambda: image.resize(picture[:0], 3)),
        (ShapeError, "empty", lambda: image.resize([], (3, 3))),
        (ShapeError, "differ in size", lambda: image.resize([picture, picture[1:]], 3)),
        (ShapeError, "image 1 has 1", lambda: image.resize([picture, picture[..., 0]], (3, 3))),
        (DTypeError, "image 1 is float64", lambda: image.resize([picture, picture / 2], (3, 3))),
        (DeviceError, "to_device", lambda: image.resize([bc.asarray(picture), elsewhere], (3, 3))),
        (ShapeError, "boxes", lambda: image.crop_and_resize(picture, [1, 2, 3], 3)),
        (ShapeError, "2 images", lambda: image.crop_and_resize([picture] * 2, BOXES, 3)),
        (ArgumentError, "negative", lambda: image.crop_and_resize(picture, [1, 2, -3, 1], 3)),
        (IndexingError, "index 1", lambda: image.crop_and_resize(picture, BOXES[:1], 3, indices=[1])),
        (ShapeError, "1 indices", lambda: image.crop_and_resize(picture, BOXES, 3, indices=[0])),
    ]:
        with pytest.raises(error, match=text):
            call()


@pytest.mark.gpu
def test_a_graph_replays_a_pipeline():
    @bc.cuda.graphed
    def prepared(first, second):
        return image.rotate(image.resize([first, second], (8, 8)), [90, 180])

    for seed in range(4):
        hosts = [noise(30, 40, 3, seed=seed), noise(25, 20, 3, seed=seed)]
        expected = np.stack([np.rot90(by_pillow(each, (8, 8)), n + 1) for n, each in enumerate(hosts)])
        np.testing.assert_array_equal(prepared(*map(bc.asarray, hosts)).get(), expected)
