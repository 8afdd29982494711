"""Times attention and recurrent layers beside PyTorch on a GPU: ``python -m tests.benchmarks.attention attention``.

A time is the median of five rounds of calls, each round ended by a wait. The libraries take turns, on the same values.
"""

import argparse
import contextlib
import statistics
import time
import warnings
from functools import partial

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

import baracuda as bc
from baracuda import dnn
from baracuda._engine.devices import get_engine

ROUND_SECONDS = 0.006
# batch, heads, length, features
SHAPES = [(32, 12, 512, 64), (1, 16, 8192, 128), (8, 16, 2048, 64), (4, 32, 2048, 128)]
KERNELS = {"flash": SDPBackend.FLASH_ATTENTION, "cuDNN": SDPBackend.CUDNN_ATTENTION}
# kind, dtype, steps, batch, hidden size, layers
NETWORKS = [
    ("lstm", "float32", 100, 64, 128, 1),
    ("lstm", "bfloat16", 100, 64, 128, 1),
    ("lstm", "float32", 100, 64, 1024, 2),
    ("lstm", "float16", 100, 64, 512, 1),
    ("lstm", "bfloat16", 100, 64, 1024, 2),
    ("gru", "float16", 100, 64, 128, 2),
    ("gru", "float32", 100, 64, 512, 2),
    ("rnn_tanh", "float64", 100, 64, 256, 1),
]


def seconds(*functions):
    engine = get_engine("cuda")

    def timed(function, calls):
        start = time.perf_counter()
        for _ in range(calls):
            result = function()
            engine.issue()
            del result
        engine.synchronize()
        return (time.perf_counter() - start) / calls

    for function in functions:
        timed(function, 3)
    calls = max(2, min(100, int(ROUND_SECONDS / timed(functions[0], 1))))
    rounds = [[timed(function, calls) for function in functions] for _ in range(5)]
    return [statistics.median(each) for each in zip(*rounds, strict=True)]


def ours(tensor):
    return bc.from_dlpack(tensor.detach()).copy()


def our_attention(arrays, grad, is_causal, deterministic=None):
    if grad is None:
        return dnn.scaled_dot_product_attention(*arrays, is_causal=is_causal)
    with contextlib.nullcontext() if deterministic is None else dnn.options(deterministic=deterministic):
        out, saved = dnn.scaled_dot_product_attention(*arrays, is_causal=is_causal, save=True)
        return out, dnn.scaled_dot_product_attention_backward(grad, *arrays, is_causal=is_causal, saved=saved)


def their_attention(tensors, grad, is_causal, kernel=None):
    with contextlib.nullcontext() if kernel is None else sdpa_kernel(kernel), torch.set_grad_enabled(grad is not None):
        out = torch.nn.functional.scaled_dot_product_attention(*tensors, is_causal=is_causal)
    return out if grad is None else torch.autograd.grad(out, tensors, grad)


def attention(shapes=SHAPES, dtype=torch.bfloat16, kernels=KERNELS):
    for shape in shapes:
        *tensors, grad = (torch.randn(shape, dtype=dtype, device="cuda", requires_grad=True) for _ in range(4))
        *arrays, our_grad = map(ours, (*tensors, grad))
        for is_causal, training in (False, False), (True, False), (False, True), (True, True):
            mine = partial(our_attention, arrays, our_grad if training else None, is_causal)
            theirs = partial(their_attention, tensors, grad if training else None, is_causal)
            runs = {"ours": mine, "PyTorch": theirs} | {name: partial(theirs, each) for name, each in kernels.items()}
            if training:
                other = not dnn.get_options().deterministic
                runs[f"ours with deterministic={other}"] = partial(mine, other)
            times = dict(zip(runs, seconds(*runs.values()), strict=True))
            fastest = min(times[name] for name in ("PyTorch", *kernels))
            print(
                f"{shape} {'causal' if is_causal else 'full'} {'forward and backward' if training else 'forward'}: "
                f"{times['PyTorch'] / times['ours']:.2f}x, {fastest / times['ours']:.2f}x its fastest; "
                + ", ".join(f"{name} {each * 1e6:.0f} us" for name, each in times.items()),
                flush=True,
            )


def single_precision():
    attention([(8, 16, 2048, 64)], torch.float32, {})


def our_network(kind, x, params, layers, grad):
    if grad is None:
        return getattr(dnn, kind)(x, None, params, num_layers=layers)
    *results, saved = getattr(dnn, kind)(x, None, params, num_layers=layers, save=True)
    return results, getattr(dnn, f"{kind}_backward")(grad, x, None, params, num_layers=layers, saved=saved)


def their_network(module, x, grad):
    with torch.set_grad_enabled(grad is not None):
        out = module.train(grad is not None)(x)[0]
    return out if grad is None else torch.autograd.grad(out, (x, *module.parameters()), grad)


def recurrent(networks=NETWORKS):
    torch.backends.cudnn.allow_tf32 = False
    warnings.filterwarnings("ignore", "RNN module weights")  # PyTorch does not gather bfloat16 parameters for cuDNN
    for kind, dtype, steps, batch, hidden, layers in networks:
        placed = {"device": "cuda", "dtype": getattr(torch, dtype)}
        module = getattr(torch.nn, kind.partition("_")[0].upper())(hidden, hidden, layers, **placed)
        x, grad = (torch.randn(steps, batch, hidden, **placed, requires_grad=True) for _ in range(2))
        mine = partial(our_network, kind, ours(x), list(map(ours, module.parameters())), layers)
        for title, our_grad, their_grad in ("forward", None, None), ("forward and backward", ours(grad), grad):
            taken, theirs = seconds(partial(mine, our_grad), partial(their_network, module, x, their_grad))
            print(
                f"{kind} {dtype}, {steps} steps of {batch}, {layers} x {hidden}, {title}: "
                f"{theirs / taken:.2f}x; ours {taken * 1e6:.0f} us, PyTorch {theirs * 1e6:.0f} us",
                flush=True,
            )


if __name__ == "__main__":
    parts = {each.__name__: each for each in (attention, single_precision, recurrent)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    for part in parser.parse_args().parts:
        parts[part]()
