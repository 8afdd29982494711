"""What one statement on small arrays costs, beside PyTorch and CuPy: ``python -m tests.benchmarks.latency``.

Each runs in a loop that ends with a wait for the device, so Baracuda's time includes its flushes and launches.
"""

import importlib
import importlib.util
import time

import numpy as np

import baracuda as bc
from tests.benchmarks.rows import Row, median_seconds, show

_ROUNDS = 500
_RECORDING_LIMIT = 2.0  # microseconds

# Each statement feeds the next round, or the work that nothing reads would never be launched.
STATEMENTS = [
    "float(x.sum())",
    "float((x * 2 + 1).sum())",
    "x = x + y",
    "x += y",
    "x = xp.sin(x)",
    "xp.add(x, y, out=x)",
    "x = xp.where(mask, x, y)",
    "x[1:] += y[:-1]",
    "x[3] = y[5]",
    "x = xp.roll(x, 1)",
    "x = x / xp.linalg.norm(x)",
    "a = a - a.mean(0)",
    "v = a @ v",
    "a = a @ b",
    "x[3].item()",
    "bool((x > 2).any())",
]


def _libraries():
    """Yield each library's name, namespace, upload, and wait."""
    yield "baracuda", bc, bc.asarray, bc.synchronize
    if not bc.zeros(1).device.startswith("cuda"):
        yield "numpy", np, np.array, lambda: None
        return
    if importlib.util.find_spec("torch"):
        torch = importlib.import_module("torch")
        yield "torch", torch, lambda host: torch.as_tensor(host, device="cuda"), torch.cuda.synchronize
    if importlib.util.find_spec("cupy"):
        cupy = importlib.import_module("cupy")
        yield "cupy", cupy, cupy.asarray, cupy.cuda.runtime.deviceSynchronize


def _loop(statement, xp, upload, wait):
    """Return a function that runs the statement ``_ROUNDS`` times on new copies of the same data, and waits."""
    rng = np.random.default_rng(0)
    x, y = rng.random((2, 1000), np.float32)
    a = np.linalg.qr(rng.random((32, 32)))[0].copy()  # so that its powers stay finite
    arrays = [upload(each) for each in (x, y, x > y, a, a, a[0])]
    names = {"xp": xp, "wait": wait}
    body = f"for _ in range({_ROUNDS}): {statement}"
    exec(f"def loop(x, y, mask, a, b, v):\n x = x * 1\n {body}\n wait()", names)
    return lambda: names["loop"](*arrays)


def _recording():
    """Time ``x + y`` alone, in runs too short to fill the tape."""
    x, y = bc.asarray(np.ones(1000, np.float32)), bc.asarray(np.ones(1000, np.float32))
    times = []
    for _ in range(50):
        start = time.perf_counter()
        for _ in range(100):
            x + y
        times.append(time.perf_counter() - start)
        bc.synchronize()
    return float(np.median(times)) * 1e6 / 100


def warm(part, parts):
    for _, *library in _libraries():
        for statement in STATEMENTS[part::parts]:
            loop = _loop(statement, *library)
            for _ in range(4):
                loop()


def rows():
    yield Row("x + y, recorded", "µs", {"baracuda": _recording()}, _RECORDING_LIMIT)
    libraries = list(_libraries())
    for statement in STATEMENTS:
        values = {}
        for name, *library in libraries:
            loop = _loop(statement, *library)
            for _ in range(3):  # until its plans are made
                loop()
            values[name] = median_seconds(loop) * 1e6 / _ROUNDS
        yield Row(statement, "µs", values, values.get("torch") if statement == "float(x.sum())" else None)


if __name__ == "__main__":
    show(rows())
