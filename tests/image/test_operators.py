"""What holds for every operator: the forms of images, new results, and how few kernels they take."""

import numpy as np
import pytest

import baracuda as bc
from baracuda import image
from baracuda._compiler.layout import intern
from baracuda._engine.devices import get_engine
from baracuda.errors import ArgumentTypeError, DTypeError, ShapeError
from baracuda.image import _bilateral, _canny, _counting, _normalizing
from tests.backends.test_cuda_sort import CompilingOnly
from tests.driver.support import needs_nvrtc
from tests.image.pictures import CUDA, assert_near, devices_fixture, launches, scene

pytest.importorskip("scipy")
anywhere = devices_fixture("cpu", "planned", CUDA)
planning = devices_fixture("planned", CUDA)

# With the kernels that each launches for a batch of uint8, if all of them are generated
OPERATORS = {
    "normalize": (lambda x, **k: image.normalize(x, (1, 2, 3), (4, 5, 6), scale=0.5, dtype="float16", **k), 1),
    "convert_dtype": (lambda x, **k: image.convert_dtype(x, np.uint8, **k), 1),
    **{
        code: (lambda x, code=code, **k: image.convert_color(x, code, **k), 1)
        for code in ("rgb2gray", "rgb2bgra", "rgb2hsv", "hls2rgb", "rgb2lab", "luv2rgb", "rgb2yuv")
    },
    "color_twist": (lambda x, **k: image.color_twist(x, np.arange(12).reshape(3, 4) / 16, **k), 1),
    "adjust_brightness": (lambda x, **k: image.adjust_brightness(x, 1, **k), 1),
    "adjust_contrast": (lambda x, **k: image.adjust_contrast(x, 1.3, **k), None),
    "adjust_saturation": (lambda x, **k: image.adjust_saturation(x, 1.3, **k), 1),
    "adjust_hue": (lambda x, **k: image.adjust_hue(x, 0.2, **k), 1),
    "adjust_gamma": (lambda x, **k: image.adjust_gamma(x, 2.2, **k), 2),
    "adjust_sharpness": (lambda x, **k: image.adjust_sharpness(x, 2, **k), None),
    "brightness_contrast": (lambda x, **k: image.brightness_contrast(x, 1.1, 0.9, **k), 1),
    "autocontrast": (image.autocontrast, None),
    "invert": (image.invert, 1),
    "solarize": (lambda x, **k: image.solarize(x, 100, **k), 1),
    "posterize": (lambda x, **k: image.posterize(x, 3, **k), 1),
    "lut": (lambda x, **k: image.lut(x, np.arange(768.0).reshape(3, 256), **k), 1),
    "blend": (lambda x, **k: image.blend(x, x, 0.5, **k), 1),
    "composite": (lambda x, **k: image.composite(x, x // 2, x, **k), 1),
    "erase": (lambda x, **k: image.erase(x, (1, 2, 3, 4), (5, 6, 7), **k), None),
    "threshold": (lambda x, **k: image.threshold(x, 120, **k), 1),
    "otsu": (lambda x, **k: image.threshold(x, "otsu", **k), None),
    "adaptive_threshold": (lambda x, **k: image.adaptive_threshold(x, 3, **k), 2),
    "equalize_hist": (image.equalize_hist, None),
    "clahe": (lambda x, **k: image.clahe(x, 2, 2, **k), None),
    "gaussian_blur": (lambda x, **k: image.gaussian_blur(x, (3, 5), **k), 1),
    "box_blur": (lambda x, **k: image.box_blur(x, 1, **k), None),
    "median_blur": (lambda x, **k: image.median_blur(x, 3, **k), 1),
    "motion_blur": (lambda x, **k: image.motion_blur(x, 3, 90, **k), 1),
    "sobel": (lambda x, **k: image.sobel(x, 1, 0, **k), 1),
    "laplacian": (image.laplacian, 1),
    "erode": (lambda x, **k: image.erode(x, 3, 2, **k), 1),
    "dilate": (lambda x, **k: image.dilate(x, 1, **k), None),
    "bilateral_filter": (lambda x, **k: image.bilateral_filter(x, 3, 30, 2, **k), None),
    "canny": (lambda x, **k: image.canny(x, 50, 150, **k), None),
}


@pytest.mark.parametrize("name", OPERATORS)
def test_every_form_gives_the_same_pixels_in_a_new_array(device, name):
    function, host = OPERATORS[name][0], scene((2, 9, 11, 3))
    batch = bc.asarray(host)
    result = function(batch)
    wanted = result.get()
    assert result.flags.c_contiguous and result.flags.writeable and not bc.shares_memory(result, batch)
    planar = function(bc.asarray(host.transpose(0, 3, 1, 2).copy()), layout="chw")
    assert planar.flags.c_contiguous
    assert_near(planar, wanted.transpose(0, 3, 1, 2))
    larger = np.zeros((3, 19, 12, 4), np.uint8)
    larger[1:, :0:-2, 1:, 2::-1] = host
    assert_near(function(bc.asarray(larger)[1:, :0:-2, 1:, 2::-1]), wanted)
    assert_near(function(batch[1]), wanted[1, ..., 0] if wanted.shape[3] == 1 else wanted[1])
    assert_near(function(batch[:0]), wanted[:0])
    assert function(batch[:1, :1, :1]).get().shape == (1, 1, 1, wanted.shape[3])
    assert_near(batch, host)


@pytest.mark.parametrize("name", OPERATORS)
def test_a_call_that_comes_again_reads_its_own_pixels(anywhere, name):
    function, host = OPERATORS[name][0], scene((4, 5, 6, 3))
    frames, wanted = bc.asarray(host), function(host).get()
    results = [function(each) for each in frames]
    frames[...] = 0
    assert_near(bc.stack(results).reshape(wanted.shape), wanted)


@pytest.mark.parametrize("layout", ["hwc", "chw"])
def test_a_list_of_grey_images_is_a_batch(anywhere, layout):
    host = scene((2, 5, 6, 1))
    listed = [bc.asarray(host[0, ..., 0]), host[1, ..., 0]]
    batch = host if layout == "hwc" else host.transpose(0, 3, 1, 2)
    for function in (
        image.flip,
        image.histogram,
        lambda x, **k: image.box_blur(x, 3, **k),
        lambda x, **k: image.blend(x, x, 0.5, **k),
        lambda x, **k: image.composite(x, x, bc.ones((5, 6), bool), **k),
    ):
        assert_near(function(listed, layout=layout), function(batch, layout=layout).get())
    with pytest.raises(ShapeError, match="pad_and_stack"):
        image.invert([listed[0], listed[0][1:]], layout=layout)
    with pytest.raises(DTypeError, match="image 1 is float64"):
        image.invert([listed[0], listed[0] / 255], layout=layout)


def test_a_planar_image_keeps_its_axis_of_channels():
    planar = scene((5, 6, 3)).transpose(2, 0, 1)
    for result in image.convert_color(planar, "rgb2gray", layout="chw"), image.canny(planar, 5, 9, layout="chw"):
        assert result.shape == (1, 5, 6)


def test_a_flip_that_moves_nothing_is_still_a_copy(device):
    flat = bc.arange(12, dtype=np.uint8)
    for shape, direction in ((4, 1, 3), "horizontal"), ((1, 12), "vertical"):
        image.flip(flat.reshape(shape), direction)[...] = 0
        assert flat.tolist() == list(range(12))


def test_one_number_may_come_as_an_array():
    picture = scene((4, 8, 3))
    for number in np.array(2), bc.asarray(2), np.array([2]):
        assert image.resize(picture, number).shape == (2, 4, 3)
    wanted = image.gaussian_blur(picture, sigma=1, border="constant", fill=9).get()
    assert_near(image.gaussian_blur(picture, [0, 0], 1, border="constant", fill=(9, 9, 9)), wanted)


def test_a_repeated_call_is_replayed_but_only_with_equal_arguments(anywhere, monkeypatch):
    picture, kernel = bc.ones((3, 3, 3)), np.ones((1, 1))
    for weight in 1, 1, 1, 2, 2, 2, 1:
        kernel[0, 0] = weight
        assert float(image.filter2d(picture, kernel).mean()) == weight
        assert image.normalize(picture, [0, 1, weight], std=1)[0, 0].tolist() == [1, 0, 1 - weight]
        assert float(image.blend(picture, picture * 3 if weight > 1 else picture, 0.5).mean()) == weight
        image.box_blur(picture, 3)
    with pytest.raises(ArgumentTypeError):
        image.box_blur(picture, 3.0)
    monkeypatch.setattr(_normalizing, "as_batch", None)
    with bc.profile() as profile:
        result = image.normalize(picture, [0, 1, 2], std=1)
    assert profile.transfers == 0 and result[2, 2].tolist() == [1, 0, -1]


@pytest.mark.gpu
def test_operators_run_in_a_graph_and_on_a_stream():
    def pipeline(x):
        edges = image.canny(image.equalize_hist(image.bilateral_filter(x, 3, 30, 2)), 50, 150)
        return image.normalize(image.composite(x, image.gaussian_blur(x, 3), edges), (1, 2, 3), 2)

    batch, second = bc.asarray(scene((2, 40, 50, 3)), device="cuda"), scene((2, 40, 50, 3), seed=1)
    wanted = pipeline(bc.asarray(second, device="cuda")).get()
    assert_near(pipeline(bc.asarray(second, device="cuda")), wanted)
    with bc.cuda.Stream():
        assert_near(pipeline(bc.asarray(second, device="cuda")), wanted)
    graph = bc.cuda.Graph()
    with graph.capture():
        result = pipeline(batch)
    batch[...] = second
    graph.launch()
    assert_near(result, wanted)


def large_batch(device):
    """Return one that is large enough to be fused at first sight, and to take a launch for each loop."""
    return bc.tile(bc.asarray(scene((2, 40, 48, 3))), (1, 1, 1, 1) if device == "planned" else (8, 16, 16, 1))


@pytest.mark.parametrize("name", [name for name, (_, count) in OPERATORS.items() if count])
def test_launches(planning, name):
    function, count = OPERATORS[name]
    batch = large_batch(planning)
    assert launches(lambda: function(batch)) == count


def test_a_chain_is_one_kernel_and_new_numbers_compile_nothing(planning):
    batch = large_batch(planning)

    def chain(number):
        brighter = image.adjust_brightness(batch, number)
        return image.normalize(image.solarize(brighter, 99 * number), (1, 2, number), (number, 2, 3), out_layout="chw")

    for function in (
        chain,
        lambda number: image.color_twist(batch, np.eye(3) * number),
        lambda number: image.adjust_hue(batch, number / 9),
    ):
        assert launches(lambda function=function: function(1.5)) == 1
        with bc.profile() as profile:
            function(2.0).get()
        assert (profile.launches, profile.compiles) == (1, 0)


@pytest.mark.gpu
@pytest.mark.parametrize("name", OPERATORS)
def test_large_batches_agree_with_the_cpu(name):
    function, host = OPERATORS[name][0], np.tile(scene((3, 67, 113, 3)), (1, 5, 3, 1))
    got, wanted = (function(bc.asarray(host, device=each)).get().astype(float) for each in ("cuda", "cpu"))
    inexact = name in ("rgb2lab", "luv2rgb", "adjust_contrast", "adjust_gamma", "bilateral_filter")  # by exp and sums
    assert abs(got - wanted).max() <= inexact


@needs_nvrtc
def test_nvrtc_compiles_the_kernels():
    def layout(dtype, *shape):
        return intern(get_engine("cpu"), np.dtype(dtype), shape)

    gpu, pixels = CompilingOnly("sm_75"), layout(np.uint8, 2, 9, 9, 3)
    _counting._plan(gpu, layout(np.int64, 2, 1, 1, 3, 256), layout(np.uint8, 2, 1, 1, 9, 9, 3))
    _bilateral._plan(gpu, pixels, pixels, pixels, layout(np.float32, 1, 4), layout(np.int32, 22), 1, False)
    _canny._plan_following(gpu, layout(np.uint8, 2, 9, 9), layout(np.uint8, 2, 9, 9))
    _canny._plan_ridges(gpu, layout(np.uint8, 2, 9, 9), pixels, layout(np.int32, 1), layout(np.int32, 1), 3, True)
    assert len(gpu.images) == 6 and all(gpu.images)
