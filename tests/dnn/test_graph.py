import ml_dtypes
import numpy as np
import pytest

import baracuda as bc
from baracuda import dnn
from baracuda.bindings import cudnn
from baracuda.dnn._graph.lowering import Lowering
from baracuda.dnn._graph.table import POINTWISE, REDUCTIONS
from baracuda.dnn._graph.trial import agree
from baracuda.errors import (
    ArgumentError,
    ArgumentTypeError,
    CudnnError,
    DeviceError,
    DTypeError,
    ShapeError,
    UnavailableError,
)
from tests.conftest import open_device
from tests.dnn.support import FLOATS, assert_close, normal, pytorch, reference

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)


def built(describe, *arrays, tf32=False, **how):
    """Return the plan of ``describe(graph, *inputs)``, having had cuDNN check its operations if it is installed."""
    graph = dnn.Graph(tf32=tf32)
    results = describe(graph, *[graph.input(x) if isinstance(x, np.ndarray) else graph.scalar() for x in arrays])
    plan = graph.build(*(results if isinstance(results, tuple) else (results,)), **how)
    try:
        cudnn.library()
    except UnavailableError:
        return plan
    if how.get("fallback"):
        return plan
    lowering = Lowering(plan._steps, plan._results, plan._compute, "by rows")
    assert len(lowering.graph.descriptors()) == len(lowering.graph.operations) > 0
    return plan


def wide(array):
    return array.astype(np.float64)


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_a_convolution_with_its_epilogue(device, rank):
    functional, ones = pytorch().nn.functional, (1,) * rank
    x, w = normal((2, 16, *(9, 6, 5)[:rank]), BFLOAT16), normal((24, 16, *(3, 3, 1)[:rank]), BFLOAT16, 1)
    scale, bias = normal((24, *ones), seed=2), normal((24, *ones), BFLOAT16, 3)

    def describe(graph, x, w, scale, bias, shift):
        return graph.pointwise("silu", graph.conv(x, w, stride=2, padding=1) * scale + bias - shift).astype(BFLOAT16)

    def theirs(x, w, scale, bias, shift):
        return functional.silu(getattr(functional, f"conv{rank}d")(x, w, stride=2, padding=1) * scale + bias - shift)

    plan = built(describe, x, w, scale, bias, 0.0)
    assert plan.uses_cudnn == device.startswith("cuda")
    for shift in 0.5, -3:
        assert_close(plan(x, w, scale, bias, shift), reference(theirs, x, w, scale, bias, shift)[0][0], BFLOAT16)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_a_convolution_and_its_gradients_alone(device, dtype):
    x, w, grad = normal((2, 16, 7, 6), dtype), normal((8, 8, 3, 2), dtype, 1), normal((2, 8, 4, 3), dtype, 2)
    how = {"stride": 2, "padding": (1, 0), "groups": 2}
    (want,), backward = reference(pytorch().nn.functional.conv2d, x, w, **how)
    of_input, of_weight = backward(grad)
    assert_close(built(lambda g, a, b: g.conv(a, b, **how), x, w)(x, w), want, dtype)
    assert_close(built(lambda g, a, b: g.conv_input_gradient(a, b, x.shape, **how), grad, w)(grad, w), of_input, dtype)
    assert_close(built(lambda g, a, b: g.conv_weight_gradient(a, b, w.shape, **how), grad, x)(grad, x), of_weight)


def test_broadcasts_that_cudnn_gets_wrong_are_made_beforehand(device):
    x, w = normal((2, 32, 9, 7), np.float16), normal((32, 32, 3, 3), np.float16, 1)
    (y,), backward = reference(pytorch().nn.functional.conv2d, x, w, padding=1)
    for shape in (2, 1, 9, 1), (7,):
        term = normal(shape, np.float16, 2)
        plan = built(lambda graph, x, w, term: graph.conv(x, w, padding=1) + term, x, w, term)
        assert_close(plan(x, w, term), y + term, np.float16)
    term = normal((32, 32, 3, 1), np.float16, 2)
    plan = built(lambda graph, x, term: graph.conv_weight_gradient(x, x, w.shape, padding=1) + term, x, term)
    assert_close(plan(x, term), backward(x)[1] + term, np.float16)


def test_patterns_that_cudnn_gets_wrong_are_kept_from_it():
    graph = dnn.Graph()
    x, w, row = (graph.input(shape, "float16") for shape in ((2, 8, 5, 5), (8, 8, 2, 2), (4,)))
    y, square = graph.conv(x, w), -graph.input((8, 8), "float32")
    product = square @ graph.input((8, 8), "float32")
    for result, message in (
        (square @ square, "both operands"),
        ((product, product + 1), "also used"),
        ((square, row), "different shapes"),
        (graph.reduce("sum", y), "deterministic sum"),
        (y + 2 * row, "cannot broadcast"),
        (graph.reduce("max", y, -1), "cannot reduce"),
        (y - graph.reduce("max", y), "result of a reduction"),
        (graph.conv(x, x) * graph.input((2, 2, 3, 3), "float16"), "broadcast a product"),
        (graph.conv(x, w, padding="same"), "more padding on one side"),
    ):
        plan = graph.build(*(result if isinstance(result, tuple) else (result,)), device="cpu")
        with pytest.raises(CudnnError, match=message):
            Lowering(plan._steps, plan._results, plan._compute, "channels last", deterministic=True)


def test_a_trial_tells_misplaced_elements_from_rounding(device):
    graph = dnn.Graph()
    x, row, mask = graph.input((6, 8), "float16"), graph.input((8,), "float32"), graph.input((6, 8), bool)
    plan = graph.build(graph.pointwise("where", mask, graph.pointwise("log", x), row * graph.scalar()), fallback=True)

    def agrees(change):
        return agree(plan._engine.name, plan._arguments, lambda given: map(change, run(given)), run)

    run = plan._evaluate
    assert agrees(lambda y: y.astype(BFLOAT16)) and agrees(bc.nan_to_num)
    assert not any(map(agrees, [lambda y: y[::-1], lambda y: y * 0, lambda y: y * np.nan]))


def test_broadcasts_with_no_product(device):
    x, column = normal((3, 16, 24), np.float16), normal((16, 1), np.float16, 1)
    assert_close(built(lambda graph, x, column: x - 2 * column, x, column)(x, column), wide(x) - 2 * column, np.float16)


def test_an_argument_may_be_a_factor_and_a_term(device):
    x, w = normal((2, 16, 5, 5), np.float16), normal((16, 16, 3, 3), np.float16, 1)
    want = reference(pytorch().nn.functional.conv2d, x, w, padding=1)[0][0] + x
    assert_close(built(lambda graph, x, w: graph.conv(x, w, padding=1) + x, x, w)(x, w), want, np.float16)


def test_a_product_with_several_results(device):
    a, b, bias = normal((3, 40, 32), np.float16), normal((24, 32), np.float16, 1).T, normal(24, np.float16, 2)

    def describe(graph, unused, a, b, bias):
        linear = a @ b + bias
        return graph.pointwise("tanh", 0.125 * linear).astype("float32"), linear

    squashed, linear = built(describe, bias, a, b, bias)(bias, a, b, bias)
    want = wide(a) @ wide(b) + bias
    assert_close(linear, want, np.float16)
    assert_close(squashed, np.tanh(want / 8), np.float32, ulps=2**13)  # cuDNN may round `linear`, as it is stored


def test_operands_of_a_product_are_rounded(device):
    a, b = normal((32, 16)), normal((16, 8), BFLOAT16, 1)
    plan = built(lambda graph, a, b: ((a * 3).astype(BFLOAT16) @ b).astype("float32"), a, b)
    assert_close(plan(a, b), wide((a * 3).astype(BFLOAT16)) @ wide(b), np.float32)


def test_masks(device):
    a, b, mask = normal((2, 16, 8), np.float16), normal((2, 8, 24), np.float16, 1), normal((16, 24), seed=2) > -1
    rows, columns = np.ogrid[:16.0, :24.0]
    arrays = a, b, mask, rows.astype(np.float32), columns.astype(np.float32)
    plan = built(lambda graph, a, b, mask, i, j: graph.pointwise("where", (i >= j) & mask, a @ b, -5), *arrays)
    assert_close(plan(*arrays), np.where((rows >= columns) & mask, wide(a) @ wide(b), -5), np.float16)


def by_pytorch(name, arrays, parameters):
    torch, forward = pytorch(), name.removesuffix("_backward")
    renamed = {
        "add_square": lambda a, b: a + b**2,
        "power": torch.pow,
        "equal": torch.eq,
        "gelu_tanh": lambda x: torch.nn.functional.gelu(x, approximate="tanh"),
    }
    theirs = renamed.get(forward) or getattr(torch, forward, None) or getattr(torch.nn.functional, forward)
    if forward == name:
        return wide(reference(theirs, *arrays, **parameters)[0][0])
    return reference(theirs, arrays[1], **parameters)[1](arrays[0])[0]


@pytest.mark.parametrize("name", POINTWISE)
def test_each_pointwise_operation(device, name):
    """It follows a product with the identity, since cuDNN compiles that several times faster than it does alone."""
    row, identity = POINTWISE[name], np.eye(16, dtype=np.float16)
    arrays = [(np.round(normal((2, 8, 16), seed=seed) * 4) / 4 + 0.125).astype(np.float16) for seed in range(3)]
    if name in ("sqrt", "rsqrt", "log", "power"):
        arrays[0] = abs(arrays[0])
    parameters = {key: default * 0.75 for key, (_, default) in row.parameters.items()}

    def operands(*inputs):
        return [x > 0 if kind == "b" else x for x, kind in zip(inputs, row.signature[:-1], strict=False)]

    def describe(graph, identity, first, *others):
        return graph.pointwise(name, *operands(first @ identity, *others), **parameters).astype("float32")

    got = built(describe, identity, *arrays)(identity, *arrays)
    # On a GPU these are the hardware's quick approximations, as the docs say.
    ulps = 128 if name in ("tan", "tanh", "tanh_backward") and device != "cpu" else 16
    assert_close(got, by_pytorch(name, operands(*arrays), parameters), np.float32, ulps)


@pytest.mark.parametrize("name", REDUCTIONS)
def test_each_reduction(device, name):
    a, b = normal((2, 16, 8), np.float16) / 2, normal((2, 8, 24), np.float16, 1)
    product = wide(a) @ wide(b)
    want = getattr(abs(product) if name == "max_abs" else product, name.removesuffix("_abs"))(1, keepdims=True)
    with dnn.options(deterministic=False):
        plan = built(lambda graph, a, b: graph.reduce(name, a @ b, 1), a, b)
    for _ in range(2):
        assert_close(plan(a, b), want, np.float32)


def test_a_sum_gives_the_same_bits_every_time(device):
    a, b = normal((4096, 16), np.float16), normal((16, 64), np.float16, 1)
    plan = built(lambda graph, a, b: graph.reduce("sum", a @ b, 0), a, b)
    assert len({plan(a, b).get().tobytes() for _ in range(10)}) == 1
    assert_close(plan(a, b), (wide(a) @ wide(b)).sum(0, keepdims=True), np.float32, ulps=64)  # a sum of 4,096 terms


def test_float32_is_not_rounded_unless_that_is_asked_for(device):
    x, w = normal((2, 16, 3, 3)), normal((16, 16, 3, 3), seed=1)
    plan = built(lambda graph, x, w: abs(graph.conv(x, w)), x, w, fallback=True)
    assert_close(plan(x, w)[..., 0, 0], abs(np.tensordot(wide(x), wide(w), ((1, 2, 3),) * 2)), np.float32)
    a = x.reshape(18, 16)
    for tf32, ulps in (False, 16), (True, 2**13):
        plan = built(lambda graph, a, b: abs(a @ b), a, a.T, tf32=tf32, fallback=not tf32)
        assert_close(plan(a, a.T), abs(wide(a) @ wide(a.T)), np.float32, ulps)


def test_operators(device):
    x, y = normal((4, 8)), normal(8, seed=1)

    def formula(x, y):
        return (2 - x) / (1 + abs(y)) + 2 / (abs(x) + 1) ** 2 * -y

    def test(x, y):
        return ~((x < y) | (x >= 0.5)) & (y > -1)

    plan = built(lambda graph, x, y: graph.pointwise("where", test(x, y), formula(x, y), 1), x, y)
    assert_close(plan(x, y), np.where(test(x, y), formula(wide(x), wide(y)), 1), np.float32)


def test_results_are_new_arrays_and_arguments_may_be_views(device):
    x = normal((8, 16))
    plan = built(lambda graph, x: (x, x), x, fallback=True)
    given = bc.asarray(normal(8 * 16 + 1))[1:].reshape(16, 8).T
    first, second = plan(given)
    want = given.get()
    given[...] = first[...] = 0
    np.testing.assert_array_equal(second.get(), want)


def two_products(graph, a, b):
    return graph.pointwise("exp", graph.reduce("max", a @ b, -1) - a @ b) @ b.astype("float64")


def test_array_code_runs_what_cudnn_cannot(device):
    a, b = normal((3, 5), np.float64), normal((5, 5), np.float64, 1)
    plan = built(two_products, a, b, fallback=True)
    assert not plan.uses_cudnn
    assert_close(plan(a, b), np.exp((a @ b).max(-1, keepdims=True) - a @ b) @ b, np.float64)


@pytest.mark.gpu
def test_an_unsupported_graph_is_refused_when_it_is_built():
    with pytest.raises(CudnnError, match=r"(?s)cuDNN.*fallback=True"):
        built(two_products, normal((3, 5), np.float64), normal((5, 5), np.float64), device="cuda")


def test_bad_graphs_are_refused(device):
    graph = dnn.Graph()
    x, w, half = graph.input((2, 4, 5), "float32"), graph.input((3, 4, 2), "float32"), graph.input((5, 2), "float16")
    for error, message, call in (
        (ArgumentTypeError, "a shape and a dtype", lambda: graph.input((2, 3))),
        (DTypeError, "not int32", lambda: graph.input((2, 3), "int32")),
        (ShapeError, "not empty", lambda: graph.input((2, 0), "float32")),
        (ShapeError, "at most 8 axes", lambda: graph.input((1,) * 9, "float32")),
        (ShapeError, "broadcast", lambda: x + w),
        (ShapeError, "matmul takes", lambda: x @ w),
        (ShapeError, "1 to 3 spatial axes", lambda: graph.conv(half, half)),
        (ShapeError, "grad must have", lambda: graph.conv_weight_gradient(x, x, w.shape)),
        (DTypeError, "one floating dtype", lambda: x @ half),
        (DTypeError, "must be boolean", lambda: graph.pointwise("where", x, x, x)),
        (DTypeError, "must be floating", lambda: (x > 0) + 1),
        (DTypeError, "cannot be boolean", lambda: graph.build(x > 0)),
        (ArgumentError, "must be one of", lambda: graph.pointwise("cbrt", x)),
        (ArgumentError, "must be one of", lambda: graph.reduce("median", x)),
        (ArgumentError, "another graph", lambda: x + dnn.Graph().scalar()),
        (ArgumentTypeError, "takes 1 operands", lambda: graph.pointwise("exp", x, x)),
        (ArgumentTypeError, "has the parameters", lambda: graph.pointwise("elu", x, beta=1)),
        (ArgumentTypeError, "Declare it with input", lambda: x + np.ones(5)),
        (ArgumentTypeError, "no value", lambda: bool(x > 0)),
        (ArgumentTypeError, "takes the tensors", graph.build),
    ):
        with pytest.raises(error, match=message):
            call()


def test_bad_arguments_are_refused(device):
    x = normal((4, 8))
    plan = built(lambda graph, x, scale: x * scale, x, 1.0)
    for error, message, arguments in (
        (ArgumentTypeError, "takes 2 arguments", (x,)),
        (ShapeError, "argument 0 must have shape", (x.T, 1)),
        (DTypeError, "declared as float32", (wide(x), 1)),
        (ArgumentTypeError, "argument 1 must be a real number", (x, x)),
        (DeviceError, "was built for", (bc.asarray(x, device=open_device("planned")), 1)),
    ):
        with pytest.raises(error, match=message):
            plan(*arguments)
