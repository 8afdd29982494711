import numpy as np
import pytest

import baracuda as bc
from baracuda import dnn
from tests.dnn.support import FLOATS, assert_close, check, check_channels_last, normal, pytorch


def parameters(shape, dtype):
    return normal(shape, dtype, 1), normal(shape, dtype, 2)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_values_and_gradients(device, dtype):
    x, (weight, bias) = normal((3, 6, 5, 6), dtype), parameters(6, dtype)
    check("layer_norm", x, (5, 6), *parameters((5, 6), dtype), save=True)
    check("rms_norm", x, [6], weight, 1e-3, save=True)
    for run in check, check_channels_last:
        run("batch_norm", x, None, None, weight, bias, True, save=True)
        run("group_norm", x, 2, weight, bias, save=True)
        run("local_response_norm", x, 3, alpha=0.5, k=2)


def test_optional_arrays_and_other_shapes(device):
    weight, bias = parameters(4, np.float32)
    for shape in (5, 4), (1, 4, 4), (2, 4, 1, 3, 4), (0, 4, 4):
        x = normal(shape)
        check("layer_norm", x, [4], save=True)
        check("layer_norm", x, [4], bias=bias, eps=0.1)
        check("rms_norm", x, [4], eps=0.1)
        check("group_norm", x, 1, weight, bias)
        check("batch_norm", x, None, None, training=True)
    for _ in range(3):
        check("layer_norm", normal(4), [4], weight, bias)
    for size in 1, 2, 5, 20:
        check("local_response_norm", normal((2, 4, 3)), size, 0.7, 1.5)
    assert dnn.layer_norm_backward(1, normal(4), 4, None, bias)[1] is None
    assert dnn.local_response_norm_backward(1, normal((0, 4, 3)), 2).shape == (0, 4, 3)


def test_float32_parameters_beside_half_precision(device):
    x = normal((4, 6, 3), np.float16)
    check("batch_norm", x, None, None, *parameters(6, np.float32), True)
    tiny = np.full(8, 1e-3, np.float16)
    assert_close(dnn.rms_norm(tiny, 8), tiny / np.sqrt(tiny.astype(float) ** 2 + 2.0**-23), np.float16)


def test_running_statistics(device):
    torch = pytorch()
    theirs, ours = [torch.zeros(4).double(), torch.ones(4).double()], [bc.zeros(4), bc.ones(4)]
    for step in range(4):
        x = 2 * normal((5, 4, 3), float, step) + 1
        torch.nn.functional.batch_norm(torch.tensor(x), *theirs, training=True, momentum=0.3)
        dnn.batch_norm(bc.asarray(x), *ours, training=True, momentum=0.3)
        dnn.batch_norm_backward(1, x, *ours, training=True, momentum=0.3)
    dnn.batch_norm(x[:0], *ours, training=True)
    for got, want in zip(ours, theirs, strict=True):
        assert_close(got, want.numpy())

    def inference(x, weight, bias):
        return torch.nn.functional.batch_norm(x, *theirs, weight, bias)

    weight, bias = parameters(4, float)
    running = {"running_mean": ours[0], "running_var": ours[1]}
    check("batch_norm", x, weight=weight, bias=bias, theirs=inference, ours=running, save=True)


@pytest.mark.parametrize("rows", [100, 17_000])
def test_large_means_and_outliers_cost_no_accuracy(device, rows):
    x = normal((rows, 3))
    x[:, 0] += 1e4
    x[:, 1] = 1e6 + 0.3
    x[: rows // 16, 2] += 1e3  # the part from which a long mean is first estimated
    mean, variance = bc.zeros(3, np.float32), bc.zeros(3, np.float32)
    y = dnn.batch_norm(x, mean, variance, training=True, momentum=1)
    np.testing.assert_allclose(mean.get(), x.mean(0, float), rtol=2e-6)
    np.testing.assert_allclose(variance.get(), x.var(0, float, ddof=1), rtol=1e-5)
    assert not y[:, 1].any()


def test_a_gradient_in_another_order_than_the_input(device):
    x, grad = bc.asarray(np.asfortranarray(normal((3, 4, 5)))), normal((3, 4, 5), seed=1)
    for _ in range(3):
        found = dnn.group_norm_backward(bc.asarray(grad), x, 2)[0]
        assert_close(found, dnn.group_norm_backward(grad, x.copy("C"), 2)[0].get())
        assert found.strides == x.strides


def test_strided_views(device):
    host = normal((4, 6, 10))
    views = bc.asarray(host).transpose(1, 0, 2)[::-1, :, ::2], bc.asarray(host.transpose(1, 0, 2)[::-1, :, ::2].copy())
    for name, arguments in ("layer_norm", [(4, 5)]), ("group_norm", [2]), ("batch_norm", [None] * 4 + [True]):
        got, want = (getattr(dnn, name)(x, *arguments) for x in views)
        assert_close(got, want.get())
        got, want = (getattr(dnn, f"{name}_backward")(bc.cos(x), x, *arguments)[0] for x in views)
        assert_close(got, want.get())
