import itertools

import numpy as np
import pytest

import baracuda as bc
from baracuda import dnn
from tests.conftest import open_device
from tests.dnn.support import FLOATS, assert_close, check, check_channels_last, normal

PADDINGS = ("zeros", "border", "reflection")


@pytest.mark.parametrize("mode", ["bilinear", "nearest", "bicubic"])
def test_every_rule(device, mode):
    x, grid = normal((2, 3, 5, 4), float), 1.5 * normal((2, 4, 6, 2), float, 1)
    grid[0, 0] = [[-1, -1], [1, 1], [0, 0], [-1, 3], [0.5, 0.25], [7.3, -9.1]]
    for padding, aligned in itertools.product(PADDINGS, (False, True)):
        # A point's rounding is magnified by its distance from the corner.
        check("grid_sample", x, grid, mode, padding, aligned, ulps=128)
        check("grid_sample", x[..., :1], grid, mode, padding, aligned, ulps=128)


def test_volumes_and_channels_last(device):
    x, grid = normal((2, 3, 4, 5, 3)), normal((2, 2, 3, 4, 3), seed=1)
    for mode, padding in ("bilinear", "zeros"), ("bilinear", "reflection"), ("nearest", "border"):
        check("grid_sample", x, grid, mode, padding, False)
    check_channels_last("grid_sample", x, grid, align_corners=True)
    check_channels_last("grid_sample", x[:, 0], grid[:, 0, ..., :2], "bicubic", align_corners=True)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_dtypes(device, dtype):
    check("grid_sample", normal((2, 3, 5, 4), dtype), normal((2, 4, 6, 2), dtype, 1), align_corners=False)
    for aligned in False, True:
        check("affine_grid", normal((2, 2, 3), dtype), (2, 1, 4, 5), aligned)
    check("affine_grid", normal((1, 3, 4), dtype), (1, 2, 3, 1, 5), False)


def test_the_identity_map_gives_the_image_back(device):
    x = normal((1, 5, 7, 2), float)
    for aligned in False, True:
        grid = dnn.affine_grid(np.eye(2, 3)[None], x.shape, aligned, channels_last=True)
        assert_close(dnn.grid_sample(x, grid, "bicubic", align_corners=aligned, channels_last=True), x)


def test_wild_points_read_nothing_outside(device):
    x = bc.arange(1.0, 7).reshape(1, 1, 2, 3)
    grid = np.array([[[[np.nan, np.nan], [np.inf, 1], [-1e300, -1], [1e30, -np.inf]]]])
    for mode in "bilinear", "nearest", "bicubic":
        found = [dnn.grid_sample(x, grid, mode, padding, True).ravel().tolist() for padding in PADDINGS]
        assert found[:2] == [[1, 0, 0, 0], [1, 6, 1, 3]] and all(1 <= each <= 6 for each in found[2])
        assert all(bc.isfinite(each).all() for each in dnn.grid_sample_backward(1, x, grid, mode, "reflection"))


def test_empty_batches_and_skipped_gradients(device):
    check("grid_sample", normal((0, 2, 3, 3)), normal((0, 2, 2, 2)), align_corners=False)
    x, grid = normal((1, 2, 3, 3)), normal((1, 2, 2, 2))
    both = dnn.grid_sample_backward(1, x, grid)
    for number, name in enumerate(("input", "grid")):
        found = dnn.grid_sample_backward(1, x, grid, skip=name)
        assert found[number] is None and found[1 - number].tolist() == both[1 - number].tolist()


@pytest.mark.parametrize("name", ["emulated", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_the_kernels_agree_with_array_code(name):
    rules = [("bilinear", "reflection", False), ("bicubic", "zeros", True)]
    x, grid, grad = normal((2, 9, 5, 12), float), normal((2, 7, 3, 2), float, 1), normal((2, 7, 3, 6), float, 2)
    for rule, deterministic in zip(rules, (False, True), strict=True):
        found = []
        for device in open_device(name), "cpu":
            image, points, flow = (bc.asarray(each, device=device) for each in (x, grid, grad))
            arguments = image[:, ::-1, :, ::2], points, *rule
            with dnn.options(deterministic=deterministic):
                gradients = dnn.grid_sample_backward(flow, *arguments, channels_last=True)
            found.append([dnn.grid_sample(*arguments, channels_last=True), *gradients])
        for got, want in zip(*found, strict=True):
            assert_close(got, want.get())


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_order_of_the_points_does_not_change_the_gradient(dtype):
    x, grid, grad = normal((1, 3, 3, 3), dtype), normal((1, 1, 9999, 2), dtype), normal((1, 3, 1, 9999), dtype, 1)
    grad[0, 1] *= 1e-20
    grad[0, 2, 0, 4], grid[0, 0, 4] = np.inf, -0.9
    found, again = (
        dnn.grid_sample_backward(grad[..., ::step], bc.asarray(x, device="cuda"), grid[:, :, ::step])[0]
        for step in (1, -1)
    )
    np.testing.assert_array_equal(found.get(), again.get())
    want = dnn.grid_sample_backward(*[bc.asarray(each, float, device="cpu") for each in (grad, x, grid)])[0].get()
    for channel in range(3):
        assert_close(found[0, channel], want[0, channel], ulps=64)
