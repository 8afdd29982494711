import numpy as np
import pytest

import baracuda as bc
from baracuda import dnn
from baracuda._engine.devices import get_engine
from baracuda.dnn._pooling.windows import Sliding, adaptive
from tests.conftest import open_device
from tests.dnn.support import FLOATS, assert_close, check, check_channels_last, normal, pytorch, reference


def tied(shape, dtype=np.float32):
    return np.random.default_rng(0).integers(-2, 2, shape).astype(dtype)


def random_windows(count):
    rng = np.random.default_rng(0)
    for number in range(count):
        rank = 1 + number % 3
        size, dilation = rng.integers(1, 5, rank), rng.integers(1, 3, rank)
        shape = (2, 3, *(size * dilation + rng.integers(0, 5, rank)).tolist())
        options = {"stride": rng.integers(1, 5, rank).tolist(), "padding": rng.integers(0, size // 2 + 1).tolist()}
        yield rank, shape, size.tolist(), dilation.tolist(), options | {"ceil_mode": bool(rng.integers(2))}


def test_sliding_windows_of_every_kind(device):
    for number, (rank, shape, size, dilation, options) in enumerate(random_windows(24 if device == "cpu" else 9)):
        check(f"max_pool{rank}d", tied(shape), size, dilation=dilation, return_indices=True, save=True, **options)
        check(f"avg_pool{rank}d", normal(shape), size, count_include_pad=bool(number % 2), **options)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_dtypes_and_channel_orders(device, dtype):
    x = normal((2, 8, 8, 8), dtype)
    for run in check, check_channels_last:
        run("max_pool2d", x, 3, 2, 1, return_indices=True, save=True)
        run("avg_pool2d", x, 3, 2, 1, count_include_pad=False)
        if dtype != np.float16:
            continue
        run("max_pool2d", x, 2, save=True)
        run("avg_pool2d", x, (2, 4), divisor_override=3)
        run("adaptive_avg_pool2d", x, 1)
        run("adaptive_max_pool2d", x, (3, None), save=True)


def test_windows_far_larger_than_the_array(device):
    check("max_pool1d", normal((2, 3)), 4, 1, 2, 2, return_indices=True)
    check("avg_pool2d", normal((2, 3, 4)), (5, 7), 1, (2, 3), count_include_pad=False)
    x, size = bc.asarray(normal((1, 40, 40))), 1 << 30
    assert dnn.max_pool2d(x, size, padding=size // 2).item() == x.max().item()
    assert_close(
        dnn.avg_pool2d(x, size, padding=size // 2, divisor_override=1), x.get().sum((1, 2), float)[:, None, None]
    )


def test_adaptive_windows(device):
    for shape, size in ((2, 2, 7), 3), ((2, 5), 8), ((1, 2, 10, 6), (4, 3)), ((2, 2, 5, 4, 7), (1, 3, 9)):
        rank = np.size(size)
        check(f"adaptive_max_pool{rank}d", tied(shape), size, return_indices=True, save=True)
        check(f"adaptive_avg_pool{rank}d", normal(shape), size)


def test_nan_and_infinities(device):
    x = normal((1, 3, 6, 6))
    x[0, 0], x[0, 1, 1:3, 1:3], x[0, 2, 0, 0], x[0, 2, 5, 5] = -np.inf, np.nan, np.inf, -np.inf
    check("max_pool2d", x, 3, 2, 1, return_indices=True, save=True)
    check("max_pool2d", x, 6, return_indices=True, save=True)
    check("avg_pool2d", x, 3, 1, 1)


def test_large_windows(device):
    x = tied((1, 1, 34, 35))
    for size in 11, 33:  # a GPU's kernel takes only the first
        check("max_pool2d", x, size, 7, 5, return_indices=True, save=True)
        check("avg_pool2d", x, size, 7, 5, count_include_pad=False)


def test_views_keep_their_channel_order(device):
    host = normal((2, 9, 18, 4))
    (want,), backward = reference(pytorch().nn.functional.max_pool2d, host.transpose(0, 3, 1, 2)[..., ::-2], 3, 2, 1)
    x = bc.asarray(host).transpose(0, 3, 1, 2)[..., ::-2]
    for _ in range(3):
        y, gradient = dnn.max_pool2d(x, 3, 2, 1), dnn.max_pool2d_backward(1, x, 3, 2, 1)
        assert y.tolist() == want.tolist() and gradient.tolist() == backward(np.ones_like(want))[0].tolist()
        assert y.strides[1] == gradient.strides[1] == 4


def test_empty_batches(device):
    check("max_pool2d", normal((0, 2, 4, 4)), 3, 1, 1, return_indices=True, save=True)
    check("avg_pool1d", normal((0, 2, 4)), 2)
    assert dnn.adaptive_avg_pool1d_backward(1, bc.ones((1, 2)), 0).tolist() == [[0, 0]]


def test_changing_the_results_leaves_what_was_saved(device):
    x = bc.asarray([[1.0, 2, 4, 3]])
    y, indices, saved = dnn.max_pool1d(x, 2, return_indices=True, save=True)
    y[...] = indices[...] = 0
    assert dnn.max_pool1d_backward(1, x, 2, saved=saved).tolist() == [[0, 1, 1, 0]]


def test_holders_are_the_inverse_of_members():
    engine = get_engine("cpu")
    cases = [adaptive(length, windows) for length in range(1, 10) for windows in range(1, 10)]
    cases += [Sliding(9, 3, size, stride, 1, gap) for size in (2, 3, 7) for stride in (1, 2, 4) for gap in (1, 2)]
    for axis in cases:
        members, holders = axis.members(engine).tolist(), axis.holders(engine).tolist()
        pairs = sorted((window, place) for window, row in enumerate(members) for place in row if place >= 0)
        assert pairs == sorted((window, place) for place, row in enumerate(holders) for window in row if window >= 0)


@pytest.mark.parametrize("name", ["emulated", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_the_kernels_agree_with_array_code(name):
    host = tied((2, 6, 7, 9))
    host[0, 0, :3], host[1, 2, 3:5, 4] = -np.inf, np.nan
    for function, arguments, last in [
        ("max_pool2d", [(3, 7), (2, 1), 1, (2, 1), True], False),
        ("adaptive_avg_pool3d", [(4, 3, 9)], True),
    ]:
        found = []
        for device in open_device(name), "cpu":
            x = bc.asarray(host if not last else np.nan_to_num(host[..., :8], neginf=0), device=device)
            y = getattr(dnn, function)(x, *arguments, channels_last=last)
            grad = bc.asarray(normal(y.shape), device=device)
            found.append([y, getattr(dnn, f"{function}_backward")(grad, x, *arguments, channels_last=last)])
        for got, want in zip(*found, strict=True):
            assert_close(got, want.get())


@pytest.mark.gpu
def test_a_view_that_is_not_aligned():
    host = normal(1 + 5 * 8, np.float16)
    found, want = (
        dnn.max_pool1d(bc.asarray(host, device=each)[1:].reshape(5, 8), 2, 1, channels_last=True)
        for each in ("cuda", "cpu")
    )
    assert found.tolist() == want.tolist()
