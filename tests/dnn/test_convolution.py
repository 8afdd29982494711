import functools
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest

import baracuda as bc
from baracuda import dnn
from baracuda.dnn._convolution import cpu, folding
from baracuda.dnn._convolution.directions import convolve_folded
from baracuda.dnn._convolution.problem import as_steps, geometry_of
from baracuda.errors import ArgumentError, ArgumentTypeError, DTypeError, OutOfMemoryError, ShapeError
from tests.dnn.support import FLOATS, assert_close, check, normal, pytorch, reference

pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'")
BFLOAT16 = np.dtype(ml_dtypes.bfloat16)


def allowance(dtype):
    """With a bias, a GPU may round half precision twice."""
    return 1.02 if dtype.itemsize == 2 else 16


def stored_last(array):
    """Return an array of shape (N, C, ...) whose memory has the channels last."""
    return np.moveaxis(np.ascontiguousarray(np.moveaxis(array, 1, -1)), -1, 1)


def random_case(seed, dtype):
    """Return a function's name, its arrays and its options."""
    rng = np.random.default_rng(seed)
    rank, transposed = seed % 3 + 1, rng.random() < 0.4

    def per_axis(*choices):
        return tuple(rng.choice(choices, rank).tolist())

    batch, groups, ins, outs = (int(rng.choice(each)) for each in ([1, 2, 3], [1, 1, 2, 5], [1, 3, 8], [1, 2, 8]))
    kernel, stride, dilation = per_axis(1, 2, 3, 3, 4), per_axis(1, 1, 2, 3), per_axis(1, 1, 2, 3)
    options = {"stride": stride, "padding": per_axis(0, 0, 1, 2, 4), "dilation": dilation, "groups": groups}
    axes = list(zip(kernel, stride, dilation, options["padding"], strict=True))
    if transposed:
        options["output_padding"] = tuple(int(rng.integers(max(s, d))) for _, s, d, _ in axes)
        least = [-(-(2 * p - (k - 1) * d) // s) + 1 for k, s, d, p in axes]
    elif rng.random() < 0.3:
        options |= {"stride": 1, "padding": "same"}
        least = [1] * rank
    else:
        least = [(k - 1) * d + 1 - 2 * p for k, _, d, p in axes]
    x = normal((batch, groups * ins, *[max(n, 1) + int(rng.integers(6)) for n in least]), dtype, seed)
    w = normal((groups * ins, outs, *kernel) if transposed else (groups * outs, ins, *kernel), dtype, seed + 1)
    bias = normal(groups * outs, dtype, seed + 2) if rng.random() < 0.5 else None
    x, w = (stored_last(each) if rng.random() < 0.4 else each for each in (x, w))
    return f"conv{'_transpose' * transposed}{rank}d", (x, w, bias), options


def check_random_cases(seeds, dtype):
    for seed in seeds:
        name, arrays, options = random_case(seed, dtype)
        check(name, *arrays, ulps=allowance(dtype), **options)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_values_and_gradients_match_pytorch(device, dtype):
    first = 100 * FLOATS.index(dtype)
    check_random_cases(range(first, first + 21), dtype)


def test_unequal_padding(device):
    """Left to pad these itself, cuDNN 9.19 gets the weight's gradient wrong."""
    check("conv1d", normal((3, 8, 3), np.float64), normal((2, 8, 2), np.float64), padding="same", dilation=3)
    check("conv2d", normal((3, 3, 3, 2)), normal((2, 3, 4, 2)), padding="same")
    x, w = normal((1, 2, 3, 5, 6), BFLOAT16), normal((2, 1, 1, 2, 3), BFLOAT16)
    check("conv3d", x, w, padding="same", dilation=(2, 1, 1), groups=2)
    x, w = normal((1, 1, 6), np.float64), normal((1, 2, 3), np.float64)
    check("conv_transpose1d", x, w, padding=2, dilation=3, output_padding=1)


def test_the_cpu_works_a_few_outputs_at_a_time(monkeypatch):
    monkeypatch.setattr(bc._engine.devices, "_default", "cpu")
    monkeypatch.setattr(cpu, "_USUAL_ELEMENTS", 1)
    monkeypatch.setattr(cpu, "_ENOUGH_OUTPUTS", 7)
    check_random_cases([seed for seed in range(400, 430) if seed % 3 < 2], np.dtype(np.float64))


def test_products_for_each_tap_match_pytorch(planned_device):
    check("conv1d", normal((2, 4, 7)), normal((6, 2, 3)), normal(6), stride=2, padding=3, dilation=2, groups=2)
    check("conv_transpose2d", normal((2, 3, 3, 2)), normal((3, 2, 2, 1)), stride=(1, 2), dilation=2, output_padding=1)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_a_gpu_manages_without_an_engine(monkeypatch, dtype):
    monkeypatch.setattr(bc._engine.devices, "_default", "cuda")
    monkeypatch.setattr("baracuda.dnn._convolution.cuda.method", lambda *problem: None)
    check("conv2d", normal((2, 4, 5, 6), dtype), normal((6, 2, 2, 1), dtype), stride=2, padding=1, groups=2)


def test_few_channels_are_folded(device, monkeypatch):
    """Only a GPU chooses to, but the steps are array code."""
    monkeypatch.setattr(folding, "_FEWEST_OUTPUTS", 1)
    for shape, kernel, stride, padding in ((2, 3, 9, 12), (3, 7), 2, 3), ((2, 1, 14), (6,), 3, 0):
        x, w = normal(shape, BFLOAT16), normal((32, shape[1], *kernel), BFLOAT16, 1)
        geometry = geometry_of(x.shape, w.shape, as_steps(len(kernel), stride, padding, 1, 1))
        folded, grad = folding.folded_geometry(geometry, x.dtype), normal(geometry.y, BFLOAT16, 2)
        theirs = functools.partial(
            getattr(pytorch().nn.functional, f"conv{len(kernel)}d"), stride=stride, padding=padding
        )
        got = convolve_folded("weight", bc.asarray(x), bc.asarray(grad), geometry, folded)
        assert_close(got, reference(theirs, x, w)[1](grad)[1])
        x[0, 0, ..., 4] = np.inf
        got = convolve_folded("forward", bc.asarray(x), bc.asarray(w), geometry, folded)
        assert_close(got, reference(theirs, x, w)[0][0])


def with_channels_last(function, x, *args, **options):
    return function(x.movedim(-1, 1), *args, **options).movedim(1, -1)


@pytest.mark.parametrize("name", ["conv1d", "conv2d", "conv3d", "conv_transpose2d"])
def test_channels_last_and_no_batch(device, name):
    rank = int(name[-2])
    theirs = functools.partial(with_channels_last, getattr(pytorch().nn.functional, name))
    x, w, bias = normal((2, *(6, 5, 4)[:rank], 8)), normal((8, 8, *(3, 2, 3)[:rank]), seed=1), normal(8, seed=2)
    check(name, x, w, bias, stride=2, padding=1, theirs=theirs, ours={"channels_last": True})
    check(name, np.moveaxis(x[0], -1, 0), w, bias)
    check(name, x[0], w, bias, theirs=lambda x, *rest: theirs(x[None], *rest)[0], ours={"channels_last": True})
    assert getattr(dnn, name)(x, w, bias, channels_last=True).flags.c_contiguous


def test_results_keep_the_order_of_memory(device):
    x, w = normal((2, 8, 5, 5)), normal((16, 8, 3, 3))
    for arrange in np.asarray, stored_last:
        a, b = bc.asarray(arrange(x)), bc.asarray(arrange(w))
        y = dnn.conv2d(a, b)
        of_input, of_weight, of_bias = dnn.conv2d_backward(bc.ones(y.shape, y.dtype), a, b)
        assert y.strides == arrange(np.empty(y.shape, y.dtype)).strides
        assert (of_input.strides, of_weight.strides, of_bias) == (a.strides, b.strides, None)
        bc.synchronize()
        with bc.profile() as profile:
            dnn.conv2d(a, b).get()
        assert profile.launches == 1


@pytest.mark.parametrize("dtype", [BFLOAT16, np.dtype(np.float32)], ids=str)
def test_any_view(device, dtype):
    big, w = normal((4, 16, 9, 12), dtype), normal(16 * 8 * 9 + 1, dtype)
    views = (
        lambda a: a.reshape(-1)[1 : 1 + 2 * 8 * 36].reshape(2, 8, 6, 6),
        lambda a: a.reshape(-1)[3 : 3 + 2 * 8 * 36].reshape(2, 6, 6, 8).transpose(0, 3, 1, 2),
        lambda a: a[::-2, ::2, 1:7, ::-2],
        lambda a: a[1:3, 4:12, :6, :6].transpose(0, 1, 3, 2),
        lambda a: np.broadcast_to(a[:1, :8, :1, :6], (2, 8, 6, 6)),
    )
    weights, grads = w[1:].reshape(16, 8, 3, 3), big[1:3, :, 5:1:-1, 1:5]
    ours = bc.asarray(w)[1:].reshape(16, 8, 3, 3)
    for view in views:
        (want,), backward = reference(pytorch().nn.functional.conv2d, view(big), weights)
        x = view(bc.asarray(big))
        assert_close(dnn.conv2d(x, ours), want, dtype)
        found = dnn.conv2d_backward(bc.asarray(big)[1:3, :, 5:1:-1, 1:5], x, ours)
        for got, wanted in zip(found, backward(grads), strict=False):
            assert_close(got, wanted, dtype)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_bias_and_activation(device, dtype):
    functional = pytorch().nn.functional
    # Sums of eighths are exact, so that rounding moves nothing across ReLU's kink.
    x, w, bias = (
        (np.round(normal(shape, seed=len(shape)) * 0.7) / scale).astype(dtype)
        for shape, scale in (((2, 64, 6, 5), 2), ((64, 64, 3, 3), 4), ((64,), 2))
    )
    for activation in "relu", "gelu":
        for arrange in np.asarray, stored_last:
            check(
                "conv2d",
                *(arrange(x), w, bias),
                padding=1,
                theirs=lambda *args, name=activation, **options: getattr(functional, name)(
                    functional.conv2d(*args, **options)
                ),
                ours={"activation": activation},
                ulps=2 * allowance(dtype),
                save=True,
            )


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_nan_reaches_only_the_outputs_that_see_it(device, dtype):
    x = np.ones((2, 64, 12, 12), dtype)  # enough channels for cuDNN to fuse the bias and ReLU
    x[1, 3, 5, 6] = np.nan
    want = np.full((2, 64, 10, 10), 584.0)
    want[1, :, 3:6, 4:7] = np.nan
    for arrange in np.asarray, stored_last:
        got = dnn.conv2d(arrange(x), np.ones((64, 64, 3, 3), dtype), np.full(64, 8, dtype), activation="relu")
        assert_close(got, want, dtype, ulps=0)


def test_float32_keeps_its_bits_unless_tf32_is_asked_for(device):
    x, w = stored_last(normal((8, 64, 14, 14))), stored_last(normal((64, 64, 3, 3), seed=1))
    check("conv2d", x, w, padding=1)
    check("conv2d", x, w, padding=1, ours={"tf32": True}, ulps=2**13)


def test_empty_arrays(device):
    w, bias = normal((4, 3, 3, 3)), normal(4)
    empty = np.zeros((0, 3, 5, 5), np.float32)
    assert dnn.conv2d(empty, w, bias, activation="relu").get().shape == (0, 4, 3, 3)
    of_input, of_weight, of_bias = dnn.conv2d_backward(np.zeros((0, 4, 3, 3), np.float32), empty, w, bias)
    assert of_input.shape == empty.shape
    assert_close(of_weight, 0 * w, np.float32)
    assert_close(of_bias, 0 * bias, np.float32)
    assert dnn.conv_transpose2d(empty, w[:3], stride=2).shape == (0, 3, 11, 11)
    no_channels = dnn.conv2d(normal((2, 0, 3, 3)), w[:, :0], bias)
    assert_close(no_channels, np.broadcast_to(bias[:, None, None], (2, 4, 1, 1)), np.float32)
    assert dnn.conv2d(normal((2, 3, 3, 3)), w[:0]).shape == (2, 0, 1, 1)


def test_padding_and_strides_that_dwarf_the_input(device):
    x, w = normal((1, 2, 3, 3)), normal((2, 2, 3, 3), seed=1)
    want = np.zeros((1, 2, 3, 3))
    want[0, :, 1, 1] = (x.astype(float) * w).sum((1, 2, 3))
    assert_close(dnn.conv2d(x, w, stride=2**30, padding=2**30), want)
    with pytest.raises((OutOfMemoryError, ShapeError)):
        dnn.conv2d(x, w, padding=2**30)


def test_gradients_can_be_skipped(device):
    arguments = normal((2, 4, 5)), normal((2, 3, 7)), normal((4, 3, 3)), normal(4)
    whole = dnn.conv1d_backward(*arguments)
    for skip, kept in ("input", [1, 2]), (["weight", "bias"], [0]), ({"input", "weight"}, [2]):
        found = dnn.conv1d_backward(*arguments, skip=skip)
        assert [number for number, each in enumerate(found) if each is not None] == kept
        assert all(bc.array_equal(found[number], whole[number]) for number in kept)


def test_a_repeated_call_is_the_same(device):
    def results(seed):
        x, w, bias = (bc.asarray(normal(shape, seed=seed)) for shape in ((7, 4), (6, 4, 2), (6,)))
        how = {"padding": "same", "activation": "tanh", "channels_last": True}
        y, saved = dnn.conv1d(x, w, bias, **how, save=True)
        return y, dnn.conv1d(x, w, bias, **how), *dnn.conv1d_backward(y, x, w, bias, **how, saved=saved)

    first, *_, replayed = [results(seed) for seed in (0, 1, 2, 0)]
    for got, want in zip(replayed, first, strict=True):
        assert got.strides == want.strides and bc.array_equal(got, want)


def test_a_repeated_call_tells_its_operands_apart(device):
    x, w = bc.asarray(normal((3, 3, 3))), bc.asarray(normal((3, 3, 3), seed=1))
    for a, b in (x, x), (x, w), (w, x), (w, w):
        assert_close(dnn.conv1d(a, b)[..., 0], np.einsum("ncl,kcl->nk", a.get(), b.get()))
    with pytest.raises(ArgumentTypeError):
        dnn.conv1d(x, w, stride=1.0)
    assert dnn.conv1d(x, w, stride=[1], padding=[1]).shape == (3, 3, 3)


@pytest.mark.parametrize("name", ["stride", "padding", "dilation", "output_padding"])
def test_a_repeated_call_still_refuses_floats(device, name):
    x, w, how = bc.ones((1, 1, 4, 4)), bc.ones((1, 1, 3, 3)), {"stride": 2}
    for _ in range(2):
        dnn.conv_transpose2d(x, w, **how | {name: (1, 1)})
    with pytest.raises(ArgumentTypeError):
        dnn.conv_transpose2d(x, w, **how | {name: (1, 1.0)})


def test_a_repeated_call_reads_a_setting_that_has_changed(device):
    x, w, stride = bc.ones((1, 1, 6)), bc.ones((1, 1, 1)), pytorch().tensor(1)
    for length in 6, 3, 2:
        assert dnn.conv1d(x, w, stride=stride).shape == (1, 1, length)
        stride += 1


def test_what_was_saved_outlasts_the_result_and_belongs_to_its_call(device):
    x, w = bc.asarray(normal((2, 3, 7))), bc.asarray(normal((4, 3, 3)))
    y, saved = dnn.conv1d(x, w, activation="relu", save=True)
    want = dnn.conv1d_backward(1, x, w, activation="relu", skip="input")[1].get()
    y[...] = 0
    assert bc.array_equal(dnn.conv1d_backward(1, x, w, activation="relu", saved=saved)[1], want)
    with pytest.raises(ArgumentError, match="another call"):
        dnn.conv1d_backward(1, x, w, stride=2, activation="relu", saved=saved)


def test_options_nest_and_are_restored():
    assert dnn.get_options() == dnn.Options(deterministic=True, autotune=False)
    with dnn.options(deterministic=False), dnn.options(autotune=True) as inner:
        assert inner == dnn.get_options() == (False, True)
        with ThreadPoolExecutor(1) as other:
            assert other.submit(dnn.get_options).result() == (True, False)
    try:
        dnn.set_options(autotune=True)
        assert dnn.get_options() == (True, True)
    finally:
        dnn.set_options(autotune=False)
    with pytest.raises(ArgumentTypeError, match="True or False"):
        dnn.set_options(deterministic="no")


def test_later_writes_do_not_change_a_result(device):
    x, w = bc.ones((1, 2, 4), "float32"), bc.ones((1, 2, 2), "float32")
    y = dnn.conv1d(x, w)
    x[...] = w[...] = 0
    assert y.tolist() == [[[4, 4, 4]]]


def test_bad_arguments_are_refused(device):
    x, w = bc.ones((2, 4, 5, 5), "float32"), bc.ones((6, 4, 3, 3), "float32")
    for error, message, call in (
        (ShapeError, r"\(N, C, H, W\) or \(C, H, W\)", lambda: dnn.conv2d(x[0, 0], w)),
        (ShapeError, "2 kernel lengths", lambda: dnn.conv2d(x, w[0])),
        (ShapeError, "2 kernel lengths", lambda: dnn.conv2d(x, w[..., :0])),
        (ShapeError, "has 3 channels", lambda: dnn.conv2d(x[:, :3], w)),
        (ShapeError, "has 5 channels", lambda: dnn.conv2d(x, w, channels_last=True)),
        (ShapeError, "4 groups do not divide 6", lambda: dnn.conv2d(x, w[:, :1], groups=4)),
        (ShapeError, "a result of size", lambda: dnn.conv2d(x, w, dilation=3)),
        (ShapeError, "a result of size", lambda: dnn.conv_transpose2d(x, w[:4], padding=4)),
        (ShapeError, r"bias must have shape \(6,\)", lambda: dnn.conv2d(x, w, w[0, 0, 0])),
        (ShapeError, "grad must have shape", lambda: dnn.conv2d_backward(x, x, w)),
        (DTypeError, "weight is float64", lambda: dnn.conv2d(x, w.astype(float))),
        (DTypeError, "not int32", lambda: dnn.conv2d(x.astype("int32"), w.astype("int32"))),
        (ArgumentError, "stride must be at least 1", lambda: dnn.conv2d(x, w, stride=0)),
        (ArgumentError, "padding must be at least 0", lambda: dnn.conv2d(x, w, padding=(1, -1))),
        (ArgumentError, "or 2 of them", lambda: dnn.conv2d(x, w, dilation=(1, 1, 1))),
        (ArgumentError, "groups must be at least 1", lambda: dnn.conv2d(x, w, groups=0)),
        (ArgumentError, "'same', 'valid'", lambda: dnn.conv2d(x, w, padding="full")),
        (ArgumentError, "stride of 1", lambda: dnn.conv2d(x, w, padding="same", stride=2)),
        (ArgumentError, "does not take", lambda: dnn.conv_transpose2d(x, w[:4], padding="same")),
        (ArgumentError, "output_padding", lambda: dnn.conv_transpose2d(x, w[:4], output_padding=1)),
        (ArgumentError, "activation must be one of", lambda: dnn.conv2d(x, w, activation="swell")),
        (ArgumentError, "skip must be one of", lambda: dnn.conv2d_backward(1, x, w, skip="x")),
        (ArgumentTypeError, "stride must be an integer", lambda: dnn.conv2d(x, w, stride=1.0)),
        (ArgumentTypeError, "output_padding", lambda: dnn.conv_transpose2d(x, w[:4], output_padding=None)),
        (ArgumentTypeError, "weight", lambda: dnn.conv2d(x, None)),
    ):
        with pytest.raises(error, match=message):
            call()
