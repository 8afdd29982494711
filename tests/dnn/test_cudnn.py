"""What only cuDNN itself can show: loading, the choice of engines, streams and threads, and very large tensors."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import baracuda as bc
from baracuda import dnn
from baracuda._engine import devices
from tests.dnn.support import FLOATS, assert_close, check, normal

pytestmark = pytest.mark.gpu


@pytest.fixture(autouse=True)
def on_the_gpu(monkeypatch):
    monkeypatch.setattr(devices, "_default", "cuda")


def test_it_loads_and_compiles_without_pytorch():
    program = """
import sys
import baracuda as bc
x, w = bc.ones((2, 8, 4, 4), "float16", device="cuda"), bc.ones((8, 8, 3, 3), "float16", device="cuda")
graph = bc.dnn.Graph()
plan = graph.build(graph.pointwise("floor", graph.conv(graph.input(x), graph.input(w)) / 10))
print(float(bc.dnn.conv2d(x, w).max()), float(plan(x, w).max()), "torch" in sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=120, check=False)
    assert done.stdout.split() == ["72.0", "7.0", "False"], done.stderr


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_every_rerun_gives_the_same_bits(dtype):
    shapes = (32, 32, 28, 28), (32, 32, 3, 3), (32, 32, 14, 14)
    x, w, grad = (bc.asarray(normal(shape, dtype)) for shape in shapes)
    first = dnn.conv2d_backward(grad, x, w, stride=2, padding=1)
    for _ in range(10):
        again = dnn.conv2d_backward(grad, x, w, stride=2, padding=1)
        assert bc.array_equal(again[0], first[0]) and bc.array_equal(again[1], first[1])


def test_other_engines_give_the_same_values():
    for dtype in FLOATS[1:3]:
        with dnn.options(deterministic=False, autotune=True):
            check("conv2d", normal((4, 16, 9, 9), dtype), normal((16, 16, 3, 3), dtype, 1), padding=1)


def test_a_bias_and_relu_take_no_launch_of_their_own():
    x, w, bias = (bc.asarray(normal(shape, FLOATS[1])) for shape in ((2, 12, 12, 64), (64, 3, 3, 64), (64,)))
    for activation in None, "relu":
        bc.synchronize()
        with bc.profile() as profile:
            dnn.conv2d(x, w.transpose(0, 3, 1, 2), bias, padding=1, activation=activation, channels_last=True).get()
        assert profile.launches == 1


def test_threads_and_streams():
    def work(number):
        with bc.cuda.Stream():
            x, w = bc.full((8, 16, 32, 32), number, "float32"), bc.ones((16, 16, 1, 1), "float32") / 16
            for _ in range(20):
                x = dnn.conv2d(x, w) + 1
            return x.get()

    with ThreadPoolExecutor(3) as pool:
        for number, result in enumerate(pool.map(work, range(6))):
            np.testing.assert_array_equal(result, number + 20)


def test_plans_outlive_a_release_of_memory():
    x, w = bc.ones((2, 8, 4, 4), "float32"), bc.ones((8, 8, 3, 3), "float32")
    for _ in range(4):
        assert_close(dnn.conv2d(x, w), np.full((2, 8, 2, 2), 72.0), ulps=0)
        bc.release_memory()


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("batch", [1, 8])
def test_more_than_2_to_the_31_elements(batch, channels_last):
    if devices.get_engine("cuda").backend.total_memory < 64 << 30:
        pytest.skip("this needs a GPU with 64 GiB")
    x = bc.zeros((batch, 16400 // batch, 16384, 8) if channels_last else (batch, 8, 16400 // batch, 16384), "bfloat16")
    x = x.transpose(0, 3, 1, 2) if channels_last else x
    assert x.size > 2**31
    # Only the far corner is not zero, so a small problem has the same answers.
    corner, w = np.zeros((1, 8, 6, 6), x.dtype), normal((8, 8, 3, 3), x.dtype)
    corner[..., 1:, 1:] = normal((8, 5, 5), x.dtype)
    x[-1:, :, -6:, -6:] = corner
    small = [bc.asarray(each, "float64", device="cpu") for each in (corner, w)]

    def assert_matches(got, want):
        assert_close(got[-1:, :, -6:, -6:], want.get())
        assert int(bc.count_nonzero(got)) == int(bc.count_nonzero(want))

    assert_matches(dnn.conv2d(x, w, padding=1), dnn.conv2d(*small, padding=1))
    wanted = dnn.conv2d_backward(small[0], *small, padding=1)
    assert_matches(dnn.conv2d_backward(x, x, w, padding=1, skip="weight")[0], wanted[0])
    assert_close(dnn.conv2d_backward(x, x, w, padding=1, skip="input")[1], wanted[1].get())
    del x
    bc.release_memory()
