"""Files in the page cache to and from a GPU, beside CuPy and safetensors: ``python -m tests.benchmarks.files``."""

import functools
import tempfile
from pathlib import Path

import numpy as np

import baracuda as bc
from baracuda.errors import CufileError, UnavailableError
from tests.benchmarks.rows import Row, despite_failures, median_seconds, show

GIB = 1 << 30
# The shapes of bfloat16 tensors: a language model's layers, and the opposite case.
CHECKPOINTS = {"1 GiB in 32 tensors": [(4096, 4096)] * 32, "5,000 tensors of 8 KiB": [(64, 64)] * 5000}


def _milliseconds(function):
    return 1e3 * median_seconds(function, budget=0.3, most=5)


def _values(nbytes):
    return bc.arange(nbytes // 4, dtype="i4", device="cuda")


def _load(folder):
    """A load ends when its last element has been read back."""
    import cupy

    bc.save(path := folder / "large.npy", x := _values(2 * GIB))
    assert bc.array_equal(bc.load(path), x)
    times = {
        name: _milliseconds(lambda load=load: int(load(path)[-1]))
        for name, load in (("baracuda", bc.load), ("cupy", cupy.load))
    }
    yield Row("load of a cached 2 GiB .npy", "ms", times, times["cupy"] / 3)
    try:
        forced = _milliseconds(lambda: int(bc.load(path, method="cufile")[-1]))
    except (CufileError, UnavailableError):
        return
    yield Row('load of a cached 2 GiB .npy, method="cufile"', "ms", {"baracuda": forced, "cupy": times["cupy"]})


def _archive(folder):
    import cupy

    bc.savez(path := folder / "archive.npz", x=_values(GIB // 2))

    def load(xp):
        with xp.load(path) as archive:
            int(archive["x"][-1])

    yield Row(
        "load of a cached 512 MiB .npz",
        "ms",
        {xp.__name__: _milliseconds(functools.partial(load, xp)) for xp in (bc, cupy)},
    )


def _save(folder):
    """Each is to a new name, so that none waits for the disk."""
    import cupy

    x, path = _values(GIB // 2), folder / "saved.npy"

    def save(xp, array):
        path.unlink(missing_ok=True)
        xp.save(path, array)

    times = {xp.__name__: _milliseconds(functools.partial(save, xp, xp.asarray(x))) for xp in (bc, cupy)}
    yield Row("save of 512 MiB to a new .npy", "ms", times)


def _checkpoints(folder):
    import safetensors.torch
    import torch

    path = folder / "model.safetensors"
    for name, shapes in CHECKPOINTS.items():
        hosts = {shape: np.ones(shape, bc.bfloat16) for shape in set(shapes)}
        bc.io.save_safetensors(path, {f"layer.{number}": hosts[shape] for number, shape in enumerate(shapes)})
        ours = _milliseconds(lambda: (bc.io.load_safetensors(path, device="cuda"), bc.synchronize()))
        theirs = _milliseconds(lambda: (safetensors.torch.load_file(path, "cuda"), torch.cuda.synchronize()))
        yield Row(f"load of safetensors, {name}", "ms", {"baracuda": ours, "torch": theirs})


def _in_a_folder(case):
    with tempfile.TemporaryDirectory() as folder:
        yield from case(Path(folder))


def rows():
    return despite_failures(_in_a_folder, [_load, _archive, _save, _checkpoints])


if __name__ == "__main__":
    show(rows())
