import numpy as np
import pytest

import baracuda as bc
from baracuda import dnn, errors
from baracuda.dnn._activation_table import ACTIVATIONS
from tests.dnn.support import FLOATS, assert_close, check, normal, pytorch, reference

KINKS = [0.0, -0.0, 0.5, -0.5, 1, -1, 3, -3, 6, 20, 21, -20]
CALLS = [(name, {}) for name in ACTIVATIONS if name not in ("gelu_tanh", "threshold")] + [
    ("gelu", {"approximate": "tanh"}),
    ("threshold", {"threshold": 0.5, "value": -2}),
    ("leaky_relu", {"negative_slope": -0.3}),
    ("hardtanh", {"min_val": -3, "max_val": 0.5}),
    ("elu", {"alpha": 0.3}),
    ("celu", {"alpha": 2.5}),
    ("softplus", {"beta": 2, "threshold": 6}),
    ("hardshrink", {"lambd": 1}),
    ("softshrink", {"lambd": 1}),
]


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_values_and_gradients(device, dtype):
    x = np.concatenate([3 * normal(60, float), KINKS]).astype(dtype)
    for name, options in CALLS:
        # PyTorch's hardsigmoid has the slope 1/6 rounded to float32.
        check(name, x, ulps=1e9 if (name, dtype) == ("hardsigmoid", float) else None, **options)


def test_each_element_far_from_zero_and_not_finite(device):
    x = np.array([-np.inf, -1e9, -1e4, -100, 100, 1e4, 1e9, np.inf, np.nan], np.float32)
    for name, options in CALLS:
        (want,), backward = reference(getattr(pytorch().nn.functional, name), x, **options)
        got = getattr(dnn, name)(x, **options).get()
        np.testing.assert_allclose(got, want, rtol=1e-6, atol=1e-37, err_msg=name)
        got = getattr(dnn, f"{name}_backward")(1, x, **options).get()
        np.testing.assert_allclose(got[1:-2], backward(np.ones(9))[0][1:-2], rtol=1e-6, atol=1e-37, err_msg=name)


def test_in_place_writes_the_input_each_time(device):
    for _ in range(3):
        whole = bc.asarray([[-1.0, 2], [3, -4]])
        column = whole[:, 1]
        assert dnn.relu(column, inplace=True) is column
        assert whole.tolist() == [[-1, 2], [3, 0]]
    with pytest.raises(errors.ArgumentTypeError):
        dnn.relu(np.ones(2), inplace=True)


def test_scalars_and_empty_arrays(device):
    for _ in range(3):
        assert float(dnn.relu(-2.0)) == 0 and float(dnn.relu_backward(3, 2.0)) == 3
        assert dnn.gelu(bc.ones((0, 3))).shape == dnn.gelu_backward(1, bc.ones((0, 3))).shape == (0, 3)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_softmax(device, dtype):
    x = (5 * normal((3, 40, 4), float)).astype(dtype)
    x[0, 3, 1], x[1, 2, 2] = -np.inf, 3e4
    for name in "softmax", "log_softmax":
        for dim in 1, -1:
            check(name, x, dim)


def test_softmax_arguments(device):
    x = normal((2, 3), np.float16)
    for name in "softmax", "log_softmax":
        forward, backward = getattr(dnn, name), getattr(dnn, f"{name}_backward")
        assert forward(x).tolist() == forward(x, axis=1).tolist() == forward(x, dim=-1).tolist()
        assert forward(x, dtype=float).tolist() == forward(x.astype(float)).tolist()
        assert_close(backward(x.astype(float), x, dtype=float), backward(x, x).get(), np.float16, 1)
        assert bc.isnan(forward(np.full(3, -np.inf))).all()
        for shape in (0, 3), (3, 0), ():
            assert forward(bc.ones(shape)).shape == backward(1, bc.ones(shape)).shape == shape


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_linear(device, dtype):
    weight, bias = normal((5, 8), dtype, 1), normal(5, dtype, 2)
    for shape in (8,), (3, 8), (2, 3, 8), (0, 8):
        check("linear", normal(shape, dtype), weight)
        # cuBLASLt may round a 16-bit product before it adds the bias.
        check("linear", normal(shape, dtype), weight, bias, ulps=1.01 if dtype.itemsize == 2 else None)


def test_linear_skips_gradients(device):
    x, weight = bc.ones((3, 8)), bc.ones((5, 8))
    for _ in range(3):
        of_input, of_weight, of_bias = dnn.linear_backward(1, x, weight, skip="input")
        assert of_input is of_bias is None and (of_weight == 3).all()
        assert dnn.linear_backward(1, x, weight, skip=["input", "weight"]) == (None,) * 3
