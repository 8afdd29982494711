"""Comparing values and gradients with PyTorch's: ``check("softplus", normal((3, 4)), beta=2.0)``.

PyTorch runs on the CPU in float64, on the same (already rounded) inputs, so the reference is as good as exact. It is
imported on first use, and a test that needs it is skipped where it is absent.
"""

import ml_dtypes
import numpy as np
import pytest

import baracuda as bc
from baracuda.dtypes import kind

FLOATS = [np.dtype(each) for each in (np.float16, ml_dtypes.bfloat16, np.float32, np.float64)]


def pytorch():
    torch = pytest.importorskip("torch")
    torch.set_num_threads(1)
    return torch


def normal(shape, dtype=np.float32, seed=0):
    return np.asarray(np.random.default_rng(seed).standard_normal(shape)).astype(dtype)


def is_float(value):
    return isinstance(value, np.ndarray) and kind(value.dtype) == "f"


def assert_close(got, want, dtype=None, ulps=None, label=""):
    """Assert that an array of ours has this dtype, and is within ``ulps`` of the largest finite value of ``want``.

    The default allows half precision one rounding, and the others a short computation's. NaNs and infinities must
    match exactly, and so must integers.
    """
    assert isinstance(got, bc.DeviceArray), f"{label}: got {got!r}, expected an array"
    want = np.asarray(want)
    assert got.shape == want.shape, f"{label}: shape {got.shape}, expected {want.shape}"
    if kind(want.dtype) != "f":
        assert got.dtype == want.dtype, f"{label}: dtype {got.dtype}, expected {want.dtype}"
        np.testing.assert_array_equal(got.get(), want, err_msg=label)
        return
    assert dtype is None or got.dtype == dtype, f"{label}: dtype {got.dtype}, expected {dtype}"
    facts = ml_dtypes.finfo(got.dtype)
    ulps = (0.51 if got.dtype.itemsize == 2 else 16) if ulps is None else ulps
    want = want.astype(np.float64)
    scale = max(abs(want[np.isfinite(want)]).max(initial=0), float(facts.smallest_normal))
    tolerance = ulps * float(facts.eps) * scale
    np.testing.assert_allclose(got.get().astype(np.float64), want, rtol=0, atol=tolerance, err_msg=label)


def _mapped(function, value):
    """Apply a function to the ndarrays in nested tuples, lists and dicts."""
    if isinstance(value, dict):
        return {name: _mapped(function, each) for name, each in value.items()}
    if isinstance(value, tuple | list):
        return type(value)(_mapped(function, each) for each in value)
    return function(value) if isinstance(value, np.ndarray) else value


def flattened(value):
    """Return what nested tuples, lists and dicts hold, in order, without the Nones."""
    if isinstance(value, dict | tuple | list):
        return [leaf for each in (value.values() if isinstance(value, dict) else value) for leaf in flattened(each)]
    return [] if value is None else [value]


def on_device(value):
    return _mapped(bc.asarray, value)


def reference(function, *args, **options):
    """Run a function of PyTorch's on ndarrays. Return its results, flattened, and ``backward(*grads)``.

    That takes a gradient for each floating result, and returns one for each floating array among the arguments.
    """
    torch = pytorch()
    leaves = []

    def tensor(array):
        if not is_float(array):
            return torch.tensor(array.copy())
        leaves.append(torch.tensor(array.astype(np.float64).copy(), requires_grad=True))
        return leaves[-1]

    results = flattened(function(*_mapped(tensor, args), **_mapped(tensor, options)))

    def backward(*grads):
        outputs = [each for each in results if each.is_floating_point()]
        given = [torch.tensor(each.astype(np.float64)) for each in grads]
        found = torch.autograd.grad(outputs, leaves, given, materialize_grads=True, retain_graph=True)
        return [each.numpy() for each in found]

    return [each.detach().numpy() for each in results], backward


def check(name, *args, theirs=None, ulps=None, save=False, ours=None, **options):
    """Assert that ``bc.dnn``'s function of this name, and its ``_backward``, agree with PyTorch.

    ndarrays among the arguments go to the default device. ``theirs`` replaces the function of that name in
    ``torch.nn.functional``, and ``ours`` holds options that only we get. With ``save``, the backward pass is checked
    both with and without what the forward one saved. The gradient is a tuple if several results are floating.
    Gradients that are None are passed over, and so are those of the last arrays if we return fewer.
    """
    label = f"{name} {_mapped(lambda each: f'{each.dtype}{list(each.shape)}', (args, options))} {ours or ''}"
    wanted, their_backward = reference(theirs or getattr(pytorch().nn.functional, name), *args, **options)
    floats = [each for each in flattened((args, options)) if is_float(each)]
    dtype = floats[0].dtype
    args, options = on_device(args), on_device(options | (ours or {}))
    forward, backward = getattr(bc.dnn, name), getattr(bc.dnn, f"{name}_backward")
    ways = [{}]
    if save:
        *results, saved = forward(*args, **options, save=True)
        ways.append({"saved": saved})
    else:
        results = forward(*args, **options)
    for got, want in zip(flattened(results), wanted, strict=True):
        assert_close(got, want, dtype, ulps, label)

    grads = tuple(normal(each.shape, dtype, 100 + seed) for seed, each in enumerate(filter(is_float, wanted)))
    expected = their_backward(*grads)
    for way in ways:
        found = flattened(backward(on_device(grads if len(grads) > 1 else grads[0]), *args, **options, **way))
        assert 0 < len(found) <= len(expected), f"{label}: {len(found)} gradients for {len(expected)} arrays"
        for number, (got, want, array) in enumerate(zip(found, expected, floats, strict=False)):
            assert_close(got, want, array.dtype, ulps, f"gradient {number} {list(way)} of {label}")


def moving_channels(function, inputs=1):
    """Return PyTorch's function as one whose first ``inputs`` arguments, and results, have their channels last."""

    def moved(*args, **options):
        first = [each.movedim(-1, 1) for each in args[:inputs]]
        return [each.movedim(1, -1) for each in flattened(function(*first, *args[inputs:], **options))]

    return moved


def check_channels_last(name, *args, **options):
    theirs = moving_channels(getattr(pytorch().nn.functional, name))
    check(name, *args, theirs=theirs, ours={"channels_last": True}, **options)
