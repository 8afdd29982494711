#!/usr/bin/env python3
"""Time ``bc.dnn``'s layers beside PyTorch's: ``python -m tests.benchmarks.layers [part of a name ...]``.

A time is a tenth of that of ten calls, which are launched one by one and then waited for: the median of three such
runs. A backward pass is timed alone, given what its forward pass saved. The results must first agree with PyTorch's.
"""

import inspect
import statistics
import sys
import time
from typing import NamedTuple

HALF, SINGLE = "bfloat16", "float32"
ROWS, MAPS, STEM = (16384, 4096), (128, 256, 56, 56), (128, 64, 112, 112)


class Floats(NamedTuple):
    """Normal numbers. With ``last``, a (N, C, ...) has its channels last in memory."""

    shape: tuple
    last: bool = False


class Classes(NamedTuple):
    shape: tuple
    count: int


class Grid(NamedTuple):
    """The points of a slight rotation."""

    size: tuple


def both_orders(label, name, dtype, shape, *arguments):
    return [
        (f"{label}, {order}", name, dtype, Floats(shape, order == "NHWC"), *arguments) for order in ("NCHW", "NHWC")
    ]


def affine(n):
    return Floats((n,)), Floats((n,))


IMAGES, PHOTOS = (32, 32, 256, 256), (64, 3, 512, 512)
# The label, the function, the dtype, and the arguments.
CASES = [
    ("relu", "relu", HALF, Floats(ROWS)),
    ("gelu", "gelu", HALF, Floats(ROWS)),
    ("silu", "silu", HALF, Floats(ROWS)),
    ("softmax", "softmax", HALF, Floats(ROWS), -1),
    ("linear", "linear", HALF, Floats(ROWS), Floats((4096, 4096)), Floats((4096,))),
    ("dropout", "dropout", HALF, Floats(ROWS), 0.1),
    ("layer_norm", "layer_norm", HALF, Floats(ROWS), (4096,), *affine(4096)),
    ("layer_norm, 768", "layer_norm", SINGLE, Floats((65536, 768)), (768,), *affine(768)),
    ("rms_norm", "rms_norm", HALF, Floats(ROWS), (4096,), Floats((4096,)), 1e-6),
    *both_orders("batch_norm", "batch_norm", HALF, MAPS, None, None, *affine(256), True),
    *both_orders("batch_norm", "batch_norm", SINGLE, MAPS, None, None, *affine(256), True),
    ("batch_norm, 7x7", "batch_norm", SINGLE, Floats((128, 2048, 7, 7)), None, None, *affine(2048), True),
    *both_orders("group_norm", "group_norm", HALF, MAPS, 32, *affine(256)),
    ("local_response_norm", "local_response_norm", SINGLE, Floats((128, 96, 55, 55)), 5),
    *both_orders("max_pool 3/2", "max_pool2d", HALF, STEM, 3, 2, 1),
    ("max_pool 2/2", "max_pool2d", SINGLE, Floats(STEM), 2),
    ("max_pool 13/1", "max_pool2d", SINGLE, Floats((32, 512, 20, 20)), 13, 1, 6),
    ("max_pool3d 3/2", "max_pool3d", SINGLE, Floats((8, 64, 32, 56, 56)), 3, 2, 1),
    *both_orders("avg_pool 3/1", "avg_pool2d", HALF, (128, 288, 35, 35), 3, 1, 1),
    *both_orders("global avg_pool", "adaptive_avg_pool2d", HALF, (512, 2048, 7, 7), 1),
    ("adaptive_avg_pool", "adaptive_avg_pool2d", SINGLE, Floats((128, 256, 30, 30)), 7),
    ("grid_sample", "grid_sample", SINGLE, Floats(IMAGES), Grid(IMAGES), "bilinear", "zeros", False),
    ("grid_sample, RGB", "grid_sample", SINGLE, Floats(PHOTOS), Grid(PHOTOS), "bilinear", "zeros", False),
    ("grid_sample, bicubic", "grid_sample", SINGLE, Floats(IMAGES), Grid(IMAGES), "bicubic", "border", False),
    ("cross_entropy", "cross_entropy", HALF, Floats((4096, 50304)), Classes((4096,), 50304)),
    ("cross_entropy, pixels", "cross_entropy", SINGLE, Floats((16, 21, 512, 512)), Classes((16, 512, 512), 21)),
    ("ctc_loss", "ctc_loss", SINGLE, Floats((500, 32, 29)), Classes((32, 100), 29), (500,) * 32, (100,) * 32),
    ("ctc_loss, 5000", "ctc_loss", SINGLE, Floats((200, 32, 5000)), Classes((32, 40), 5000), (200,) * 32, (40,) * 32),
    ("small layer_norm", "layer_norm", SINGLE, Floats((64, 256)), (256,), *affine(256)),
    ("small max_pool", "max_pool2d", SINGLE, Floats((8, 16, 16, 16)), 3, 2, 1),
]  # fmt: skip


def main():
    import torch

    import baracuda as bc
    from baracuda._engine.devices import get_engine

    issue = get_engine("cuda").issue  # left pending, equal calls could share a kernel

    def tensor(argument, dtype):
        if isinstance(argument, Classes):
            return torch.randint(1, argument.count, argument.shape, device="cuda")
        if isinstance(argument, Grid):
            theta = torch.tensor([[0.98, -0.17, 0.013], [0.17, 0.98, 0.021]], device="cuda")
            return torch.nn.functional.affine_grid(theta.expand(argument.size[0], 2, 3), argument.size, False)
        values = torch.randn(argument.shape, dtype=getattr(torch, dtype), device="cuda")
        return values.contiguous(memory_format=torch.channels_last) if argument.last else values

    def copied(value):
        return bc.from_dlpack(value.detach()).copy("K") if isinstance(value, torch.Tensor) else value

    def median_us(function, launch, wait):
        def run(calls):
            start = time.perf_counter()
            for _ in range(calls):
                results = function()
                launch()
                del results
            wait()
            return (time.perf_counter() - start) / calls

        run(3)
        return 1e6 * statistics.median(run(10) for _ in range(3))

    def error_of(ours, theirs):
        ours = torch.from_dlpack((ours[0] if isinstance(ours, tuple) else ours)[...].copy())
        return float((ours.float() - theirs.detach().float()).abs().max() / theirs.detach().abs().max())

    def compare(label, name, dtype, *arguments):
        theirs = [tensor(each, dtype) if isinstance(each, Floats | Classes | Grid) else each for each in arguments]
        if name == "ctc_loss":
            theirs[0] = theirs[0].log_softmax(-1)
        ours = [copied(each) for each in theirs]
        leaves = [each.requires_grad_() for each in theirs if torch.is_tensor(each) and each.is_floating_point()]
        forward, backward = getattr(bc.dnn, name), getattr(bc.dnn, f"{name}_backward")
        saves = {"save": True} if "save" in inspect.signature(forward).parameters else {}
        wanted, found = getattr(torch.nn.functional, name)(*theirs), forward(*ours, **saves)
        saved = {"saved": found[-1]} if saves else {}
        their_grad = torch.randn_like(wanted)
        grad = bc.empty_like(found[0] if saves else found)
        grad[...] = copied(their_grad)
        # PyTorch 2.11's gradient of a padded avg_pool2d is wrong with channels last, so that layout is only timed.
        plain = [each.contiguous() if torch.is_tensor(each) else each for each in theirs]
        result = getattr(torch.nn.functional, name)(*plain)
        references = result, torch.autograd.grad(result, plain[0], their_grad.contiguous())[0]
        passes = [
            (lambda: forward(*ours, **saves), lambda: getattr(torch.nn.functional, name)(*theirs)),
            (
                lambda: backward(grad, *ours, **saved),
                lambda: torch.autograd.grad(wanted, leaves, their_grad, retain_graph=True)[0],
            ),
        ]
        row = f"{label:40}{dtype:10}"
        for (mine, other), reference in zip(passes, references, strict=True):
            error = 0 if name == "dropout" else error_of(mine(), reference)
            assert error < (2e-2 if dtype == HALF else 3e-3), f"{label} is {error:.1e} from PyTorch's"
            times = median_us(mine, issue, bc.synchronize), median_us(other, lambda: None, torch.cuda.synchronize)
            row += f"{times[0]:10.0f}{times[1]:8.0f}{times[1] / times[0]:7.2f}x"
        print(row, flush=True)

    print(
        f"{'times in microseconds':50}" + "".join(f"{each:>10}{'torch':>8}{'':8}" for each in ("forward", "backward"))
    )
    torch.manual_seed(0)
    for label, *case in CASES:
        if not sys.argv[1:] or any(part in label for part in sys.argv[1:]):
            compare(label, *case)
            if "grid_sample" in label:
                with bc.dnn.options(deterministic=False):
                    compare(f"{label}, any order", *case)


if __name__ == "__main__":
    main()
