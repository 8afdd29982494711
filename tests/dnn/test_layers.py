"""What holds for all the layers. None of this needs PyTorch."""

import copy
import inspect

import numpy as np
import pytest

import baracuda as bc
from baracuda import dnn, errors
from baracuda._compiler.layout import intern
from baracuda._engine.devices import get_engine
from baracuda.dnn._losses.ctc_walk import plan_walk
from baracuda.dnn._pooling import kernels as pooling
from baracuda.dnn._pooling.windows import Adaptive, Frame, Sliding
from baracuda.dnn._sampling import kernels as sampling
from baracuda.dnn._sampling.taps import Rule
from tests.backends.test_cuda_sort import CompilingOnly
from tests.dnn.support import assert_close, flattened, is_float, normal, on_device
from tests.driver.support import needs_nvrtc

X = normal((2, 4, 6, 6), float)
FOUR, SIX = [normal(4, float, 1), normal(4, float, 2)], [normal(6, float, 1), normal(6, float, 2)]
CLASSES = np.random.default_rng(0).integers(0, 4, (2, 6, 6))
GRID = normal((2, 3, 5, 2), float, 3)

# The function, its arguments, and its options.
CALLS = [
    ("gelu", [X], {}),
    ("mish", [X], {}),
    ("softmax", [X, 1], {}),
    ("log_softmax", [X, 2], {}),
    ("linear", [X, normal((4, 6), float), FOUR[0]], {}),
    ("dropout", [X], {"seed": 1}),
    ("max_pool2d", [X, 3, 2, 1], {}),
    ("avg_pool2d", [X, 3, 2, 1, True, False], {}),
    ("adaptive_max_pool3d", [X, (3, 4, 1)], {"channels_last": True}),
    ("adaptive_avg_pool2d", [X, 4], {}),
    ("batch_norm", [X, None, None, *FOUR, True], {}),
    ("layer_norm", [X, 6, *SIX], {}),
    ("rms_norm", [X, 6, SIX[0]], {}),
    ("group_norm", [X, 3, *SIX], {"channels_last": True}),
    ("local_response_norm", [X, 2, 0.5], {}),
    ("affine_grid", [normal((2, 2, 3), float), X.shape], {}),
    ("grid_sample", [X, GRID, "bicubic", "reflection"], {}),
    ("cross_entropy", [X, CLASSES], {"label_smoothing": 0.2}),
    ("cross_entropy", [X, X * X], {"reduction": "none"}),
    ("nll_loss", [X, CLASSES], {}),
]


def pair(name):
    return getattr(dnn, name), getattr(dnn, f"{name}_backward")


def test_gradients_are_those_of_small_steps(device):
    for name, arguments, options in CALLS:
        forward, backward = pair(name)
        grad = normal(forward(*arguments, **options).shape, float, 4)
        places = [place for place, each in enumerate(arguments) if is_float(each)]
        for place, gradient in zip(places, flattened(backward(grad, *arguments, **options)), strict=True):
            step = 1e-7 * normal(gradient.shape, float, 5)
            ahead, behind = (
                forward(*arguments[:place], arguments[place] + each, *arguments[place + 1 :], **options).get()
                for each in (step, -step)
            )
            assert ((ahead - behind) * grad).sum() / 2 == pytest.approx((gradient.get() * step).sum(), 1e-6), name


def test_repeats_give_the_same_bits_in_new_arrays(device):
    """From its third call with the same layouts, a function's Python is skipped, and on a GPU its work is fused."""
    for name, arguments, options in CALLS:
        forward, backward = pair(name)
        given, rounds = on_device(arguments), []
        for _ in range(4):
            y = forward(*given, **options)
            rounds.append([y, *flattened(backward(bc.cos(y), *given, **options))])
            bc.synchronize()
        for first, *later in zip(*rounds, strict=True):
            assert all(each.tolist() == first.tolist() and each.strides == first.strides for each in later), name
            assert not any(bc.shares_memory(later[-1], each) for each in (given[0], later[-2])), name


def test_planned_kernels_give_the_same_values(planned_device):
    for name, arguments, options in CALLS:
        if name == "grid_sample" and planned_device == "planned":
            continue  # a GPU has a kernel for it
        forward, backward = pair(name)
        found = []
        for device in planned_device, "cpu":
            given = [bc.asarray(each, device=device) if isinstance(each, np.ndarray) else each for each in arguments]
            found.append([forward(*given, **options), *flattened(backward(1.5, *given, **options))])
        for got, want in zip(*found, strict=True):
            np.testing.assert_allclose(got.get(), want.get(), rtol=1e-12, atol=1e-12, err_msg=name)


@pytest.mark.parametrize("planned_device", ["planned"], indirect=True)
def test_launches_and_memory(planned_device):
    x, vector = bc.asarray(normal((4, 48, 4, 48), np.float16)), bc.asarray(normal(48, np.float16))
    for name, arguments, launches in [
        ("gelu", [], (1, 1)),
        ("softmax", [-1], (1, 1)),
        ("dropout", [], (1, 1)),
        ("layer_norm", [48, vector, vector], (1, 2)),
        ("batch_norm", [None, None, vector, vector, True], (1, 1)),
        ("adaptive_avg_pool2d", [1], (1, 1)),
    ]:
        forward, backward = pair(name)
        saves = "save" in inspect.signature(forward).parameters
        with bc.profile() as ahead:
            y, *saved = forward(x, *arguments, save=True) if saves else [forward(x, *arguments)]
            bc.synchronize()
        with bc.profile() as back:
            gradients = backward(y, x, *arguments, **({"saved": saved[0]} if saves else {}))
            bc.synchronize()
        assert (ahead.launches, back.launches) == launches, name
        assert max(ahead.peak_bytes, back.peak_bytes) < 1.2 * x.nbytes, name
        del gradients


@needs_nvrtc
def test_nvrtc_compiles_the_kernels():
    def layout(*shape, dtype=np.float16):
        return intern(get_engine("cpu"), np.dtype(dtype), shape)

    gpu, image, small = CompilingOnly("sm_75"), layout(2, 4, 7, 7), layout(2, 4, 3, 3)
    plan_walk(gpu, layout(2, 3, 10, 9, dtype=np.float32))
    frame = Frame(2, (Sliding(7, 3, 3, 2), Adaptive(7, 3)))
    pooling._plan_greatest(gpu, small, image, frame, 1, True)
    pooling._plan_greatest_gradient(gpu, image, layout(2, 4, 3, 3, dtype=np.int32), small, frame, 1)
    pooling._plan_average(gpu, image, small, frame, 4, True, 0, 0)
    grid, points, rule = layout(2, 2, 9), layout(2, 4, 9), Rule("bilinear", "border", False)
    sampling._plan_interpolate(gpu, points, image, grid, rule)
    sampling._plan_grid_gradient(gpu, layout(2, 3, 3, 2), image, grid, points, rule)
    sampling._plan_image_gradient(gpu, image, grid, points, points, rule, 1)
    assert len(gpu.images) == 7 and all(gpu.images)


def test_a_backward_function_takes_the_arguments_of_its_forward_one():
    for name in dnn.__all__:
        if f"{name}_backward" in dnn.__all__:
            forward, backward = (dict(inspect.signature(each).parameters) for each in pair(name))
            assert ("save" in forward) == ("saved" in backward), name
            assert all(each.__doc__ for each in pair(name)), name
            assert [(key, each.default) for key, each in forward.items() if key != "save"] == [
                (key, each.default) for key, each in backward.items() if key not in ("grad", "saved", "skip")
            ], name


def test_what_was_saved_must_be_from_the_same_call(device):
    y, saved = dnn.layer_norm(X, 6, save=True)
    assert isinstance(saved, dnn.Saved) and repr(saved) == "<saved by layer_norm>"
    assert_close(dnn.layer_norm_backward(X, X, 6, saved=saved)[0], dnn.layer_norm_backward(X, X, 6)[0].get())
    for call in (
        lambda: dnn.layer_norm_backward(1, X[:1], 6, saved=saved),
        lambda: dnn.layer_norm_backward(1, X, 6, eps=0.1, saved=saved),
        lambda: dnn.rms_norm_backward(1, X, 6, saved=saved),
        lambda: dnn.max_pool2d_backward(1, X, 2, saved=saved),
    ):
        with pytest.raises(errors.ArgumentError, match="another call"):
            call()
    for call in lambda: dnn.layer_norm_backward(1, X, 6, saved=y), lambda: copy.deepcopy(saved):
        with pytest.raises(errors.ArgumentTypeError):
            call()


def test_any_number_on_the_host_can_be_a_gradient(device):
    for number in 2, 2.0, np.int64(2), np.float64(2), np.float16(2):
        assert_close(dnn.relu_backward(number, X.astype(np.float32)), 2.0 * (X > 0), np.float32)


SAVING = [
    ("layer_norm", [6]),
    ("batch_norm", [None, None, None, None, True]),
    ("max_pool1d", [2]),
    ("cross_entropy", [CLASSES[:, 0]]),
    ("conv1d", [X[0, :, :4, :2]]),
    ("ctc_loss", [[1, 2, 3, 4], [2] * 4, [1] * 4]),
    ("rnn_tanh", [None, [X[0, 0], X[0, 1]], False]),
]


@pytest.mark.parametrize(("name", "arguments"), SAVING, ids=[name for name, _ in SAVING])
def test_saved_work_is_passed_over_once_the_input_is_another(device, name, arguments):
    options = {"activation": "relu"} if name == "conv1d" else {}
    (forward, backward), arguments = pair(name), on_device(arguments)
    host, other = X[:, :, 0].copy(), X[:, :, 1].copy()
    grad = normal(flattened(forward(bc.asarray(host), *arguments, **options))[0].shape, float, 5)
    want = flattened(backward(grad, bc.asarray(other), *arguments, **options))[0].get()

    def check(x, change):
        saved = forward(x, *arguments, **options, save=True)[-1]
        bc.synchronize()
        found = backward(grad, change(x) if change else bc.asarray(other), *arguments, **options, saved=saved)
        assert_close(flattened(found)[0], want)

    check(bc.asarray(host), None)
    check(bc.asarray(host), lambda x: bc.positive(bc.asarray(other), out=x))
    if device == "cpu":
        check(bc.from_dlpack(host), lambda x: np.copyto(host, other) or x)


def test_saved_work_is_used_only_with_the_same_targets_and_statistics(device):
    x, targets, grad = bc.asarray(X[0]), np.arange(6) % 5 + 1, bc.asarray(X[1])
    _, saved = dnn.ctc_loss(x, targets, [4] * 6, [1] * 6, save=True)

    def launches(**options):
        bc.synchronize()
        with bc.profile() as profile:
            found = dnn.ctc_loss_backward(1, x, targets, [4] * 6, [1] * 6, **options)
            found.get()
        return profile.launches

    assert launches(saved=saved) < launches()
    for given in (targets[::-1], [4] * 6, [1] * 6), (targets, [3] * 6, [1] * 6):
        assert_close(dnn.ctc_loss_backward(1, x, *given, saved=saved), dnn.ctc_loss_backward(1, x, *given).get())
    running = bc.zeros(6), bc.ones(6)
    _, saved = dnn.batch_norm(x, *running, eps=0, save=True)
    running[1][...] = 4
    assert_close(dnn.batch_norm_backward(grad, x, *running, eps=0, saved=saved)[0], X[1] / 2)


REFUSED = {
    errors.DTypeError: [
        lambda: dnn.relu([1, 2]),
        lambda: dnn.softmax(X + 1j, 1),
        lambda: dnn.relu_backward(X.astype(np.float32), X),
        lambda: dnn.layer_norm(X, 6, SIX[0].astype(np.float32)),
        lambda: dnn.cross_entropy(X, CLASSES > 0),
        lambda: dnn.nll_loss(X, X),
        lambda: dnn.ctc_loss(X[0], [[1.0]] * 6, [4] * 6, [1] * 6),
        lambda: dnn.ctc_loss(X[0], [[1]] * 6, [4.0] * 6, [1] * 6),
    ],
    errors.ArgumentTypeError: [
        lambda: dnn.relu(None),
        lambda: dnn.linear(X, None),
        lambda: dnn.grid_sample(X, None),
        lambda: dnn.layer_norm(None, 6, SIX[0]),
        lambda: dnn.elu(X, "1"),
        lambda: dnn.elu(X, np.ones(2)),
        lambda: dnn.softmax(X),
        lambda: dnn.softmax(X, 1, axis=1),
        lambda: dnn.max_pool2d(X, 2.0),
        lambda: dnn.dropout(X, seed="1"),
        lambda: dnn.batch_norm(X, *FOUR, training=True),
    ],
    errors.AxisError: [lambda: dnn.log_softmax(X, 4)],
    errors.ShapeError: [
        lambda: dnn.relu_backward(X[0], X),
        lambda: dnn.linear(X, X[0, 0, :, :5]),
        lambda: dnn.linear(X, X[0, 0], FOUR[0]),
        lambda: dnn.max_pool1d(X, 2),
        lambda: dnn.max_pool2d(X, 7),
        lambda: dnn.adaptive_avg_pool2d(X[:, :, :0], 1),
        lambda: dnn.dropout1d(X),
        lambda: dnn.layer_norm(X, (6, 4)),
        lambda: dnn.layer_norm(X, ()),
        lambda: dnn.group_norm(X, 2, SIX[0]),
        lambda: dnn.batch_norm(X[:1, :, 0, 0], None, None, training=True),
        lambda: dnn.local_response_norm(FOUR[0], 2),
        lambda: dnn.affine_grid(X[0, :2, :2, :3], (3, 1, 4, 4)),
        lambda: dnn.grid_sample(X, GRID[:1]),
        lambda: dnn.cross_entropy(X, CLASSES[0]),
        lambda: dnn.cross_entropy(X, CLASSES.astype(float)),
        lambda: dnn.cross_entropy(X[:, :0], CLASSES),
        lambda: dnn.ctc_loss(X[0], [1] * 5, [4] * 6, [1] * 6),
        lambda: dnn.ctc_loss(X[0], [[1]] * 6, [4] * 5, [1] * 6),
    ],
    errors.ArgumentError: [
        lambda: dnn.gelu(X, "fast"),
        lambda: dnn.relu(bc.asarray(X), 0.2),
        lambda: dnn.dropout(X, 0.5, "False"),
        lambda: dnn.batch_norm(X, None, None, None, None, 0.1),
        lambda: dnn.max_pool2d(X, 2, channels_last="no"),
        lambda: dnn.avg_pool2d(X, 2, 2, 0, False, np.ones(2)),
        lambda: dnn.grid_sample(X, GRID, align_corners="no"),
        lambda: dnn.elu(X, 10**400),
        lambda: dnn.relu_backward(10**400, X),
        lambda: dnn.celu(X, 0),
        lambda: dnn.hardtanh(X, 1, -1),
        lambda: dnn.dropout(X, 1.5),
        lambda: dnn.dropout(X, float("nan")),
        lambda: dnn.max_pool2d(X, 2, 0),
        lambda: dnn.max_pool2d(X, 2, padding=2),
        lambda: dnn.max_pool2d(X, (2, 2, 2)),
        lambda: dnn.avg_pool2d(X, 2, divisor_override=0),
        lambda: dnn.batch_norm(X, None, None),
        lambda: dnn.group_norm(X, 3),
        lambda: dnn.layer_norm(X, 6, eps=-1),
        lambda: dnn.grid_sample(X, GRID, "area"),
        lambda: dnn.grid_sample(X[..., None], np.ones((2, 1, 1, 1, 3)), "bicubic"),
        lambda: dnn.linear_backward(1, X, X[0, 0], skip="x"),
        lambda: dnn.cross_entropy(X, CLASSES, reduction="max"),
        lambda: dnn.cross_entropy(X, X, ignore_index=0),
        lambda: dnn.ctc_loss(X[0], [[1]] * 6, [5] * 6, [1] * 6),
        lambda: dnn.ctc_loss(X[0], [[1]] * 6, [4] * 6, [2] * 6),
        lambda: dnn.ctc_loss(X[0], [[1]] * 6, [4] * 6, [1] * 6, blank=6),
    ],
    errors.OutOfMemoryError: [
        lambda: dnn.adaptive_avg_pool2d(X, 1 << 25),
        lambda: dnn.affine_grid(X[0, :1, :2, :3], (1, 1, 1 << 25, 1 << 25)),
    ],
}


@pytest.mark.parametrize("error", REFUSED, ids=lambda each: each.__name__)
def test_bad_arguments(device, error):
    for call in REFUSED[error]:
        with pytest.raises(error):
            call()
