import numpy as np
import pytest

import baracuda as bc
from baracuda.bindings.cudnn_rnn import Algo
from baracuda.dnn._recurrent import cuda, stack
from baracuda.dnn._recurrent.network import GATES, Network
from baracuda.errors import ArgumentError, ArgumentTypeError, CudnnError, DTypeError, ShapeError
from tests.dnn.support import FLOATS, assert_close, check, flattened, normal, on_device, pytorch

MODULES = {
    "rnn_tanh": ("RNN", {}),
    "rnn_relu": ("RNN", {"nonlinearity": "relu"}),
    "gru": ("GRU", {}),
    "lstm": ("LSTM", {}),
}


@pytest.fixture(autouse=True)
def only_cudnn_on_a_gpu(monkeypatch):
    stepped = stack.SteppedRun

    def checked(network, operands, *others):
        assert not str(operands.input.device).startswith("cuda"), "a network fell back to array code"
        return stepped(network, operands, *others)

    monkeypatch.setattr(stack, "SteppedRun", checked)


def ulps(dtype):
    """cuDNN rounds half-precision states and gates at every step."""
    return 32 if np.dtype(dtype).itemsize > 2 else 4


def arguments(kind, dtype=np.float32, shape=(5, 3, 4), hidden=6, layers=1, directions=1, biases=True, proj=0):
    """Return the input, the states, the parameters and the options."""
    network = Network(kind, shape[-1], hidden, proj, layers, directions, biases, False)
    shapes = [each for cell in range(network.cells) for each in network.parameters(cell).values()]
    params = [(normal(each, seed=seed) * 0.6 / hidden**0.5).astype(dtype) for seed, each in enumerate(shapes, 10)]
    states = [normal(each, dtype, seed) for seed, each in enumerate(network.state_shapes(shape[1]), 1)]
    options = {"has_biases": biases, "num_layers": layers, "bidirectional": directions == 2}
    return normal(shape, dtype), tuple(states) if kind == "lstm" else states[0], params, options


def module_of(kind):
    """Return PyTorch's layer as a function with the arguments of ours."""

    def run(x, hx, params, has_biases=True, num_layers=1, bidirectional=False, batch_first=False, lengths=None):
        torch, (name, more) = pytorch(), MODULES[kind]
        hidden, width = params[1].shape[0] // GATES[kind], params[1].shape[1]
        more = more | {"bias": has_biases, "batch_first": batch_first, "bidirectional": bidirectional}
        more |= {"proj_size": width} if width != hidden else {}
        module = getattr(torch.nn, name)(x.shape[-1], hidden, num_layers, **more, dtype=torch.float64)
        named = dict(zip(dict(module.named_parameters()), params, strict=True))
        if lengths is None:
            return torch.func.functional_call(module, named, (x, hx))
        packed = torch.nn.utils.rnn.pack_padded_sequence(x, lengths, batch_first, enforce_sorted=False)
        out, states = torch.func.functional_call(module, named, (packed, hx))
        return torch.nn.utils.rnn.pad_packed_sequence(out, batch_first, total_length=x.shape[batch_first])[0], states

    return run


def agree(kind, x, hx, params, options, **more):
    check(kind, x, hx, params, theirs=module_of(kind), ulps=ulps(x.dtype), save=True, **options, **more)


@pytest.mark.parametrize("kind", GATES)
def test_every_dtype(device, kind):
    for dtype in FLOATS:
        agree(kind, *arguments(kind, dtype, layers=2, directions=2 if dtype.itemsize > 2 else 1))


@pytest.mark.parametrize("kind", GATES)
def test_no_biases_no_states_and_other_layouts(device, kind):
    x, hx, params, options = arguments(kind, biases=False, directions=2)
    agree(kind, x, None, params, options)
    agree(kind, x.transpose(1, 0, 2).copy(), hx, params, options, batch_first=True)
    alone = tuple(each[:, 0] for each in hx) if kind == "lstm" else hx[:, 0]
    agree(kind, x[:, 0], alone, params, options, batch_first=True)


@pytest.mark.parametrize("kind", GATES)
def test_lengths(device, kind):
    x, hx, params, options = arguments(kind, layers=2, directions=2)
    x[2:, 0] = x[4:, 1] = x[1:, 2] = np.nan
    agree(kind, x, hx, params, options, lengths=[2, 4, 1])
    x, hx, params, options = arguments(kind, np.float16, (4, 4, 3))
    agree(kind, x, hx, params, options, lengths=np.array([1, 4, 3, 4]), batch_first=True)


def test_projections(device):
    agree("lstm", *arguments("lstm", layers=2, directions=2, proj=3))
    agree("lstm", *arguments("lstm", np.float64, layers=2, biases=False, proj=2), lengths=[5, 1, 3])
    agree("lstm", *arguments("lstm", FLOATS[1], proj=4))


def test_a_modules_own_parameters(device):
    torch = pytorch()
    torch.manual_seed(0)
    module, x = torch.nn.LSTM(4, 6, 2, bidirectional=True), normal((5, 3, 4))
    output, states = module(torch.tensor(x))
    for params in module.state_dict(), (each.detach().numpy() for each in module.parameters()):
        with_arrays = {name: each.numpy() for name, each in params.items()} if isinstance(params, dict) else params
        found = bc.dnn.lstm(x, None, with_arrays, num_layers=2, bidirectional=True)
        for got, want in zip(found, (output, *states), strict=True):
            assert_close(got, want.detach().numpy(), np.float32)


def test_gradients_and_states_may_be_left_out(device):
    x, (h, c), params, _ = on_device(arguments("lstm"))
    grad, zeros = bc.asarray(normal((5, 3, 6))), bc.zeros_like(h)
    for short, whole in (
        (grad, (grad, zeros, zeros)),
        ((None, None, c), (grad * 0, zeros, c)),
        (1, (grad * 0 + 1, 0, 0)),
    ):
        found, wanted = (bc.dnn.lstm_backward(each, x, (h, c), params) for each in (short, whole))
        for got, want in zip(flattened(found), flattened(wanted), strict=True):
            assert_close(got, want.get())
    assert bc.dnn.lstm_backward(grad, x, None, params)[1] == (None, None)
    of_h, of_c = bc.dnn.lstm_backward(grad, x, (None, c), params)[1]
    assert of_h is None
    of_input, *skipped = bc.dnn.lstm_backward(grad, x, (h, c), params, skip=("hx", "params"))
    assert skipped == [None, None]
    assert bc.array_equal(of_input, bc.dnn.lstm_backward(grad, x, (h, c), params)[0])
    assert_close(of_c, bc.dnn.lstm_backward(grad, x, (zeros, c), params)[1][1].get())


def test_dropout_falls_between_layers(device):
    # Identity weights show the mask: the second layer's output is what is left of the first's.
    eye, x = np.eye(8, dtype=np.float32), np.ones((6, 50, 8), np.float32)
    params, options = [eye, 0 * eye] * 2, {"has_biases": False, "num_layers": 2, "dropout": 0.25}
    output, states = bc.dnn.rnn_relu(x, None, params, **options, seed=1)
    assert np.unique(output.get()).tolist() == [0, np.float32(4 / 3)]
    assert abs(float((output == 0).mean()) - 0.25) < 0.04
    assert (states[0] == 1).all()
    assert (bc.dnn.rnn_relu(x, None, params, **options, train=False)[0] == 1).all()
    assert bc.array_equal(
        output.get(), bc.dnn.rnn_relu(bc.asarray(x, device="cpu"), None, params, **options, seed=1)[0].get()
    )
    with pytest.raises(ArgumentError, match="saved"):
        bc.dnn.rnn_relu_backward(1, x, None, params, **options)


def test_gradients_with_dropout(device):
    from baracuda.dnn._masks import draw_key, dropped

    x, hx, params, options = arguments("lstm", layers=3, directions=2)
    ones = bc.ones((5, 3, 12))
    masks = [dropped(ones, 0.4, draw_key(ones._layout.engine, 7), layer).get() for layer in range(3)]

    def layer_by_layer(x, hx, params, **_):
        torch, states = pytorch(), []
        for layer, mask in enumerate(masks):
            first = tuple(each[2 * layer : 2 * layer + 2] for each in hx)
            x = x * torch.tensor(mask) if layer else x
            x, last = module_of("lstm")(x, first, params[8 * layer : 8 * layer + 8], bidirectional=True)
            states.append(last)
        return x, *map(torch.cat, zip(*states, strict=True))

    check("lstm", x, hx, params, theirs=layer_by_layer, ulps=32, save=True, ours={"dropout": 0.4, "seed": 7}, **options)


@pytest.mark.parametrize("kind", ["rnn_tanh", "lstm"])
def test_saved_never_changes_an_answer(device, kind):
    forward, backward = getattr(bc.dnn, kind), getattr(bc.dnn, f"{kind}_backward")
    for changed in range(4):
        x, hx, params, _ = on_device(arguments(kind))
        output, *_, saved = forward(x, hx, params, save=True)
        backward(2, x, hx, params, saved=saved)[0].get()
        [output, x, flattened(hx)[0], params[1]][changed][...] *= 2
        found, wanted = backward(1, x, hx, params, saved=saved), backward(1, x, hx, params)
        assert all(map(bc.array_equal, flattened(found), flattened(wanted)))
    with pytest.raises(ArgumentError, match="another call"):
        backward(1, x, hx, params, lengths=[1, 2, 3], saved=saved)


def test_an_empty_batch(device):
    x, hx, params, _ = arguments("gru", shape=(5, 0, 4))
    assert [each.shape for each in bc.dnn.gru(x, hx, params)] == [(5, 0, 6), (1, 0, 6)]
    found = flattened(bc.dnn.gru_backward(1, x, hx, params))
    assert [each.shape for each in found] == [each.shape for each in (x, hx, *params)]
    assert not any(each.any() for each in found)


def test_bad_arguments():
    x, hx, params, _ = arguments("lstm")
    for error, match, given, options in (
        (ShapeError, "axis each", (x[0, 0], hx, params), {}),
        (ShapeError, "at least one step", (x[:0], hx, params), {}),
        (ShapeError, "weight_ih_l0 must have shape", (x[..., :3], hx, params), {}),
        (ShapeError, "weight_hh_l0", (x, hx, params[::-1]), {}),
        (ShapeError, "weight_ih_l1", (x, None, params * 2), {"num_layers": 2}),
        (ShapeError, "c_0", (x, (hx[0], hx[1][0]), params), {}),
        (ShapeError, "narrower", (x, hx, [*params, params[1][:6]]), {}),
        (ArgumentError, "call for 8 parameters", (x, hx, params), {"bidirectional": True}),
        (ArgumentError, "num_layers", (x, hx, params), {"num_layers": 0}),
        (ArgumentError, "pair", (x, hx[:1], params), {}),
        (ArgumentTypeError, "pair", (x, hx[0], params), {}),
        (ArgumentTypeError, "params", (x, hx, params[0]), {}),
        (ArgumentTypeError, "None", (x, hx, [*params[:2], None, None]), {}),
        (DTypeError, "float32, but input is float64", (x.astype(float), hx, params), {}),
        (ArgumentError, "dropout", (x, hx, params), {"dropout": -0.1}),
        (ArgumentError, "from 1 to 5", (x, hx, params), {"lengths": [0, 1, 2]}),
        (ArgumentError, "from 1 to 5", (x, hx, params), {"lengths": [6, 1, 2]}),
        (ShapeError, "3 sequences", (x, hx, params), {"lengths": [1, 2]}),
        (DTypeError, "integers", (x, hx, params), {"lengths": [1.0, 2, 3]}),
    ):
        with pytest.raises(error, match=match):
            bc.dnn.lstm(*given, **options)
    with pytest.raises(ArgumentError, match="all 3 results"):
        bc.dnn.lstm_backward((1, 1), x, hx, params)
    with pytest.raises(ShapeError, match="h_n"):
        bc.dnn.lstm_backward((1, x, None), x, hx, params)


@pytest.mark.gpu
@pytest.mark.parametrize("kind", ["rnn_tanh", "gru", "lstm"])
@pytest.mark.parametrize("hidden", [64, 256])
def test_larger_networks(monkeypatch, kind, hidden):
    """These sizes reach the tensor cores, where float32 must not become TF32, and cuDNN's other algorithms."""
    monkeypatch.setattr(bc._engine.devices, "_default", "cuda:0")
    for dtype in FLOATS:
        x, hx, params, options = arguments(kind, dtype, (24, 16, 128), hidden, layers=1 + (hidden == 64))
        agree(kind, x, hx, params, options)
        backward = getattr(bc.dnn, f"{kind}_backward")
        first, again = (flattened(backward(1, x, hx, params, **options)) for _ in range(2))
        assert all(map(bc.array_equal, first, again))


@pytest.mark.gpu
def test_tf32_is_close(monkeypatch):
    monkeypatch.setattr(bc._engine.devices, "_default", "cuda:0")
    for hidden in 64, 256:
        x, hx, params, options = arguments("lstm", np.float32, (24, 16, 128), hidden)
        check(
            "lstm", x, hx, params, theirs=module_of("lstm"), ulps=ulps(np.float16) << 13, ours={"tf32": True}, **options
        )


@pytest.mark.gpu
def test_a_call_that_cudnn_abandons_does_not_spoil_later_ones(monkeypatch):
    monkeypatch.setattr(bc._engine.devices, "_default", "cuda:0")
    x, hx, params, _ = on_device(arguments("lstm", np.float16, (50, 64, 128), 512))
    before = [each.get() for each in flattened(bc.dnn.lstm_backward(1, x, hx, params))]
    with monkeypatch.context() as patch, pytest.raises(CudnnError, match="NOT_SUPPORTED"):
        # This algorithm runs the forward pass of such a network, and refuses the backward one midway.
        patch.setattr(cuda, "_ways", lambda card, *way: [(*way[:2], Algo.PERSIST_STATIC_SMALL_H)])
        bc.dnn.lstm_backward(1, *arguments("lstm", np.float32, (50, 16, 192), 192)[:3])[0].get()
    for _ in range(4):
        assert all(
            map(np.array_equal, before, [each.get() for each in flattened(bc.dnn.lstm_backward(1, x, hx, params))])
        )
