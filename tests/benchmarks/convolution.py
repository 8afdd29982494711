"""Times ResNet-50's convolutions beside PyTorch's on a GPU: ``python -m tests.benchmarks.convolution``.

A time is the median of rounds of calls, each round ended by a wait, so it includes Python. Both libraries keep the
results of a few calls, which we launch together, as we would a network's layers. Both have their default settings,
unless a switch says otherwise. The totals count each shape as often as the network has it.
"""

import argparse
import collections
import statistics
import time

import baracuda as bc
from baracuda import dnn
from baracuda._engine.devices import get_engine

ROUNDS = 3
ROUND_SECONDS = 0.003
PASSES = ("forward", "input", "weight")


def resnet_50():
    """Return how often each (channels, size, filters, kernel, stride) occurs."""
    layers, channels, size = [(3, 224, 64, 7, 2)], 64, 56
    for width, blocks, stride in (64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2):
        layers.append((channels, size, 4 * width, 1, stride))
        for step in [stride] + [1] * (blocks - 1):
            layers += [(channels, size, width, 1, 1), (width, size, width, 3, step)]
            channels, size = 4 * width, size // step
            layers.append((width, size, channels, 1, 1))
    return collections.Counter(layers)


def seconds(function, issue, wait, together):
    def timed(groups):
        start = time.perf_counter()
        for _ in range(groups):
            results = [function() for _ in range(together)]
            issue()
            del results
        wait()
        return (time.perf_counter() - start) / groups

    timed(1)
    groups = max(1, int(ROUND_SECONDS / timed(1)))
    return statistics.median(timed(groups) for _ in range(ROUNDS)) / together


def calls(torch, layer, batch, dtype, memory_format):
    """Return our function and PyTorch's for each pass, on the same values."""
    channels, size, filters, kernel, stride = layer
    outputs, padding = size // stride, kernel // 2
    shapes = (batch, channels, size, size), (filters, channels, kernel, kernel), (batch, filters, outputs, outputs)
    tx, tw, tg = (torch.randn(each, device="cuda", dtype=dtype).to(memory_format=memory_format) for each in shapes)
    x, w, g = (bc.from_dlpack(each).copy("K") for each in (tx, tw, tg))
    steps = [stride] * 2, [padding] * 2, [1, 1], False, [0, 0], 1
    backward = torch.ops.aten.convolution_backward.default
    return (
        (
            lambda: dnn.conv2d(x, w, None, stride, padding),
            lambda: torch.nn.functional.conv2d(tx, tw, None, stride, padding),
        ),
        (
            lambda: dnn.conv2d_backward(g, x, w, None, stride, padding, skip="weight")[0],
            lambda: backward(tg, tx, tw, None, *steps, [True, False, False])[0],
        ),
        (
            lambda: dnn.conv2d_backward(g, x, w, None, stride, padding, skip="input")[1],
            lambda: backward(tg, tx, tw, None, *steps, [False, True, False])[1],
        ),
    )


def compare(torch, batch, dtype, order, together):
    engine = get_engine("cuda")
    memory_format = torch.channels_last if order == "last" else torch.contiguous_format
    totals = {name: [0.0, 0.0] for name in PASSES}
    print(f"\nbatch {batch}, {dtype}, channels {order}: ours and PyTorch's in us, for each of {PASSES}")
    for layer, count in resnet_50().items():
        row = f"{count} x {layer!s:24}"
        for name, (ours, theirs) in zip(PASSES, calls(torch, layer, batch, dtype, memory_format), strict=True):
            got, want = torch.from_dlpack(ours()).float(), theirs().float()
            assert (got - want).norm() < 0.01 * want.norm(), (layer, name)
            times = (
                seconds(ours, engine.issue, engine.synchronize, together),
                seconds(theirs, tuple, torch.cuda.synchronize, together),
            )
            totals[name] = [total + count * each for total, each in zip(totals[name], times, strict=True)]
            row += f" | {times[0] * 1e6:6.0f} {times[1] * 1e6:6.0f} {times[1] / times[0]:5.2f}x"
        print(row, flush=True)
    totals["all"] = [sum(each) for each in zip(*totals.values(), strict=True)]
    for name, (ours, theirs) in totals.items():
        print(
            f"total {name:8} {ours * 1e3:7.2f} ms   PyTorch {theirs * 1e3:7.2f} ms   {theirs / ours:.2f}x", flush=True
        )


def main():
    import torch

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=int, nargs="+", default=[128])
    parser.add_argument("--dtype", default="bfloat16")
    parser.add_argument("--channels", nargs="+", choices=("last", "first"), default=["last", "first"])
    parser.add_argument("--nondeterministic", action="store_true", help="allow us the engines that PyTorch may use")
    parser.add_argument("--autotune", action="store_true", help="have both libraries time their engines")
    parser.add_argument("--together", type=int, default=4, help="how many calls are recorded before they are launched")
    given = parser.parse_args()
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = given.autotune
    dnn.set_options(deterministic=not given.nondeterministic, autotune=given.autotune)
    print(torch.cuda.get_device_name(), "PyTorch", torch.__version__, "cuDNN", torch.backends.cudnn.version(), given)
    for batch in given.batch:
        for order in given.channels:
            compare(torch, batch, getattr(torch, given.dtype), order, given.together)


if __name__ == "__main__":
    main()
