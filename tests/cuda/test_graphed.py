"""Functions that run as graphs."""

import numpy as np
import pytest

import baracuda as bc
from baracuda import cuda, errors
from baracuda.cuda._graphs.functions import GRAPHS_KEPT

gpu = pytest.mark.gpu


def test_arrays_on_the_cpu_are_refused():
    with pytest.raises((errors.UnavailableError, errors.DeviceError), match=r"NVIDIA|install|nvidia-smi"):
        cuda.graphed(abs)(bc.ones(2, device="cpu"))


@gpu
def test_rebinding_a_result_is_a_loop():
    calls, weight = [], bc.ones(3)

    @cuda.graphed
    def step(x, *, rate):
        calls.append(rate)
        x = x * rate + weight
        return x, {"total": x.sum(), "rate": rate}

    x, history = bc.zeros(3), []
    for _ in range(4):
        x, report = step(x, rate=2)
        history.append(report["total"])
    assert [float(each) for each in history] == [3, 9, 21, 45]
    weight += 1
    assert step(x, rate=2)[0].tolist() == [32] * 3
    assert step(x[:1], rate=2.0)[0].tolist() == [32] * 3
    assert calls == [2, 2.0]
    weight = bc.zeros(3)
    assert step(x, rate=2)[0].tolist() == [30] * 3


@gpu
def test_a_name_with_another_array_is_captured_again():
    table, calls = bc.arange(6.0).reshape(3, 2), []
    state = {"w": table[0]}
    add = cuda.graphed(lambda x: (calls.append(None), x + state["w"])[1])
    for row in 0, 1, 1, 2:
        state["w"] = table[row]
        assert add(bc.ones(2)).tolist() == [2 * row + 1, 2 * row + 2]
    assert len(calls) == 3


@gpu
def test_an_argument_that_is_also_found_elsewhere():
    kept = bc.ones(2)
    assert cuda.graphed(lambda x: x + kept)(kept).tolist() == [2, 2]
    for function in lambda x: x.__iadd__(1) + kept, lambda x: kept.__iadd__(1) + x:
        with pytest.raises(errors.ArgumentError, match="elsewhere"):
            cuda.graphed(function)(kept)
    assert kept.tolist() == [1, 1]


@gpu
def test_a_kernel_takes_a_scalar_that_is_an_argument():
    kernel = cuda.Module('extern "C" __global__ void add(double* x, const double* y) { *x += *y; }').kernel("add")
    add, x = cuda.graphed(lambda x, y: kernel.launch(1, 1, x, y)), bc.ones(1)
    for _ in range(3):
        add(x, x.sum())
    assert x.tolist() == [8]


@gpu
def test_arguments_are_updated_in_place_and_scalars_are_not():
    @cuda.graphed
    def advance(state, time):
        state[0] += state[1]
        time += 1
        return state[0], time

    x, start = bc.arange(6.0), bc.zeros(2).sum()
    state, time = [x[::2], bc.ones(3)], start
    for _ in range(3):
        same, time = advance(state, time)
    assert same is state[0]
    assert (x.tolist(), float(start), float(time)) == ([3, 1, 5, 3, 7, 5], 0, 3)
    with pytest.raises(errors.ArgumentError, match="overlaps"):
        advance([x[:3], x[1:4]], time)


@gpu
def test_it_can_loop_on_the_device_and_be_called_in_a_capture():
    @cuda.graphed
    def root(a):
        x = a + 1
        cuda.Graph.current().add_while(lambda: (abs(x * x - a) > 1e-9).any(), lambda: bc.divide(x + a / x, 2, out=x))
        return x

    np.testing.assert_allclose(root(bc.asarray([4.0, 9.0])).get(), [2, 3])
    np.testing.assert_allclose(cuda.graphed(lambda a: root(a * a) + 1)(bc.asarray([5.0, 6.0])).get(), [6, 7])
    assert cuda.Graph.current() is None


@gpu
def test_few_graphs_are_kept():
    calls, x = [], bc.ones(2)
    add = cuda.graphed(lambda x, number: (calls.append(number), x + number)[1])
    for number in [*range(GRAPHS_KEPT + 1), GRAPHS_KEPT, 0]:
        assert add(x, number).tolist() == [1 + number] * 2
    assert calls == [*range(GRAPHS_KEPT + 1), 0]


@gpu
def test_what_a_replay_would_not_repeat_is_refused():
    class Model:
        weight = None

        @cuda.graphed
        def step(self, x):
            self.weight = self.weight + x

    def replace(state):
        state[0] = state[0] + 1

    model, x = Model(), bc.ones(2)
    model.weight = x
    for call, error in [
        (lambda: model.step(x), errors.CaptureError),
        (lambda: cuda.graphed(replace)([x]), errors.CaptureError),
        (lambda: cuda.graphed(abs)(np.ones(2)), errors.ArgumentTypeError),
        (lambda: cuda.graphed(lambda x: iter([x]))(x), errors.ArgumentTypeError),
    ]:
        with pytest.raises(error):
            call()
