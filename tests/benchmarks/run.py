#!/usr/bin/env python3
"""Time the workloads side by side in one process, after checking each against NumPy.

    python tests/benchmarks/run.py --libs baracuda cupy torch jax-jit     # on a GPU
    python tests/benchmarks/run.py --libs baracuda numpy --cpu            # on the CPU, at smaller sizes
    python tests/benchmarks/run.py --libs baracuda --check-only           # anywhere

A timed call ends when every result is in device memory: each is exported through
DLPack or the CUDA array interface, so deferred work cannot go uncounted, and the
device is then synchronized. Figures are medians of wall time. At the timed size, the
first library's results must also agree with a peer's.
"""

import argparse
import gc
import importlib
import importlib.util
import json
import os
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def as_tuple(result):
    return result if isinstance(result, tuple) else (result,)


class Library:
    """A NumPy-like module whose arrays have ``get()`` and the CUDA array interface."""

    numpy_dtypes = True

    def __init__(self, name):
        self.xp = importlib.import_module(name)

    def upload(self, array):
        return self.xp.asarray(array)

    def download(self, array):
        return array.get()

    def prepare(self, run):
        return lambda *inputs: run(self.xp, *inputs)

    def force(self, array):
        _ = array.__cuda_array_interface__

    def release(self):
        if self.xp.__name__ == "cupy":
            self.xp.get_default_memory_pool().free_all_blocks()


class OnCpu(Library):
    """NumPy itself, or a NumPy-like module whose arrays are in host memory."""

    def download(self, array):
        return array.get() if hasattr(array, "get") else array

    def force(self, array):
        if not isinstance(array, np.generic):
            array.__dlpack__()


class Torch(Library):
    """PyTorch's eager kernels under NumPy's spellings."""

    numpy_dtypes = False

    def __init__(self):
        torch = self.torch = importlib.import_module("torch")
        torch.Tensor.astype, torch.Tensor.copy = torch.Tensor.to, torch.Tensor.clone

        class Namespace:
            max = staticmethod(torch.amax)
            min = staticmethod(torch.amin)
            sort = staticmethod(lambda a, axis=-1: torch.sort(a, dim=axis).values)
            cumsum = staticmethod(lambda a, axis=0: torch.cumsum(a, axis))
            var = staticmethod(lambda a, **kw: torch.var(a, correction=0, **kw))
            std = staticmethod(lambda a, **kw: torch.std(a, correction=0, **kw))

            def __getattr__(self, name):
                value = self.__dict__[name] = getattr(torch, name)
                return value

        self.xp = Namespace()

    def upload(self, array):
        return self.torch.as_tensor(array, device="cuda")

    def download(self, array):
        return array.cpu().numpy()

    def force(self, array):
        pass

    def release(self):
        self.torch.cuda.empty_cache()


class JaxJit(Library):
    """XLA compiling the whole function. It cannot run code that mutates or reads back."""

    numpy_dtypes = False

    def __init__(self):
        self.jax = importlib.import_module("jax")
        self.jax.config.update("jax_enable_x64", True)
        self.jax.config.update("jax_default_matmul_precision", "highest")
        self.xp = self.jax.numpy

    def download(self, array):
        return np.asarray(array)

    def prepare(self, run):
        return self.jax.jit(super().prepare(run))

    def force(self, array):
        array.block_until_ready()


def open_library(name, cpu):
    if cpu and name != "jax-jit":
        return OnCpu(name)
    return Torch() if name == "torch" else JaxJit() if name == "jax-jit" else Library(name)


def relative_error(have, want):
    wide = np.complex128 if want.dtype.kind == "c" else np.float64
    have, want = have.astype(wide).ravel(), want.astype(wide).ravel()
    return np.linalg.norm(have - want) / np.linalg.norm(want)


def with_inputs(chosen, seed, divisor):
    """Yield each workload's name, itself, three small inputs with NumPy's results, and the inputs to time, if any.

    Making them takes longer than the timing, so all cores do it, and are idle again before any is yielded.
    """

    def make(name):
        workload, rng = chosen[name], np.random.default_rng([seed, *name.encode()])
        small = [workload.inputs(rng, 16) for _ in range(3)]
        trials = [(inputs, as_tuple(workload.run(np, *inputs))) for inputs in small]
        return name, workload, trials, workload.inputs(rng, divisor) if divisor else None

    names, cores = list(chosen), os.cpu_count()
    for start in range(0, len(names), cores):
        with ThreadPoolExecutor(cores) as pool:
            batch = list(pool.map(make, names[start : start + cores]))
        while batch:
            yield batch.pop(0)


def check(library, workload, trials):
    """Compare with NumPy at a small size, on new inputs each time, so that a replay is checked too."""
    run = library.prepare(workload.run)
    for inputs, expected in trials:
        got = as_tuple(run(*map(library.upload, inputs)))
        for want, have in zip(expected, got, strict=True):
            want, have = np.asarray(want), np.asarray(library.download(have))
            if want.shape != have.shape:
                raise AssertionError(f"shape {have.shape}, NumPy gives {want.shape}")
            if library.numpy_dtypes and want.dtype != have.dtype:
                raise AssertionError(f"dtype {have.dtype}, NumPy gives {want.dtype}")
            if not (error := relative_error(have, want)) <= workload.rtol:
                raise AssertionError(f"relative error {error:.1e}")


def sample(library, array):
    flat = array.reshape(-1)
    return np.array(library.download(flat[:: (len(flat) >> 20) | 1]))


def measure(library, workload, host_inputs, synchronize, most):
    """Return the median time, and a sample of each result at this full size."""
    inputs = [library.upload(array) for array in host_inputs]
    run = library.prepare(workload.run)

    def once():
        start = time.perf_counter()
        results = as_tuple(run(*inputs))
        for result in results:
            library.force(result)
        synchronize()
        return time.perf_counter() - start

    once()
    repeats = min(most, max(5, int(0.2 / min(once(), once()))))
    seconds = statistics.median(once() for _ in range(repeats))
    return seconds, [sample(library, result) for result in as_tuple(run(*inputs))]


def open_gpu():
    """Return a device-wide synchronize, and the measured copy bandwidth in bytes a second."""
    from cuda.bindings import driver

    def call(function, *args):
        status, *values = function(*args)
        if status:
            raise RuntimeError(f"{function.__name__}: {status!r}")
        return values[0] if values else None

    call(driver.cuInit, 0)
    call(driver.cuCtxSetCurrent, call(driver.cuDevicePrimaryCtxRetain, call(driver.cuDeviceGet, 0)))
    size = 1 << 30
    source, target = call(driver.cuMemAlloc, size), call(driver.cuMemAlloc, size)
    noise = np.random.default_rng().random(size // 8)
    call(driver.cuMemcpyHtoD, source, noise.ctypes.data, size)
    times = []
    for _ in range(20):
        start = time.perf_counter()
        call(driver.cuMemcpyDtoD, target, source, size)
        call(driver.cuCtxSynchronize)
        times.append(time.perf_counter() - start)
    call(driver.cuMemFree, source)
    call(driver.cuMemFree, target)
    return lambda: call(driver.cuCtxSynchronize), 2 * size / statistics.median(times)


def summarize(rows, names):
    first = names[0]
    for group in dict.fromkeys(row["group"] for row in rows):
        members = [row["ms"] for row in rows if row["group"] == group]
        for other in names[1:]:
            ratios = [ms[other] / ms[first] for ms in members if first in ms and other in ms]
            if ratios:
                print(
                    f"{group:8} {first} is {statistics.geometric_mean(ratios):5.2f}x {other}"
                    f" (worst {min(ratios):.2f}x; {len(ratios)} of {len(members)} ran on both)"
                )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--libs", nargs="+", default=["baracuda", "cupy", "torch"], help="the first is the subject")
    parser.add_argument("--only", nargs="+", help="workload or group names")
    parser.add_argument("--workloads", type=Path, default=Path(__file__).with_name("workloads.py"))
    parser.add_argument("--check-only", action="store_true")
    parser.add_argument("--cpu", action="store_true", help="time on the CPU, with long axes a quarter as long")
    parser.add_argument("--skip", nargs="+", default=[], metavar="LIB:WORKLOAD")
    parser.add_argument("--repeats", type=int, default=50, help="the most timed calls of each")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--json", type=Path)
    args = parser.parse_args()
    if args.cpu:
        os.environ["BARACUDA_DEVICE"] = "cpu"

    spec = importlib.util.spec_from_file_location("chosen_workloads", args.workloads)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    chosen = {n: w for n, w in module.WORKLOADS.items() if not args.only or {n, w.group} & set(args.only)}
    if not chosen:
        parser.error("--only matches no workload")
    synchronize, bandwidth = (lambda: None, None) if args.check_only or args.cpu else open_gpu()
    libraries = {name: open_library(name, args.cpu) for name in args.libs}
    if bandwidth:
        print(f"copy bandwidth {bandwidth / 1e9:.0f} GB/s; times in ms")
    print(f"{'':18}{'floor':>9}" + "".join(f"{name:>10}" for name in libraries))

    gc.freeze()  # or each collection walks all of PyTorch and JAX
    rows, failures = [], []
    divisor = None if args.check_only else 4 if args.cpu else 1
    for name, workload, trials, host_inputs in with_inputs(chosen, args.seed, divisor):
        row = {"name": name, "group": workload.group, "ms": {}, "floor_ms": None}
        if bandwidth and workload.traffic:
            row["floor_ms"] = 1e3 * workload.traffic * host_inputs[0].nbytes / bandwidth
        cells, samples = [], {}
        for label, library in libraries.items():
            if f"{label}:{name}" in args.skip:
                cells.append("skipped")
                continue
            try:
                check(library, workload, trials)
                if args.check_only:
                    cells.append("ok")
                    continue
                seconds, samples[label] = measure(library, workload, host_inputs, synchronize, args.repeats)
                row["ms"][label] = 1e3 * seconds
                cells.append(f"{row['ms'][label]:.3f}")
            except Exception as error:
                cells.append("fails")
                failures.append((label, name, f"{type(error).__name__}: {error}".splitlines()[0][:100]))
            gc.collect()
            library.release()
        if (ours := samples.pop(args.libs[0], None)) and samples:
            error = min(np.max(list(map(relative_error, ours, theirs))) for theirs in samples.values())
            if not error <= 30 * workload.rtol:
                failures.append((args.libs[0], name, f"at full size, {error:.1e} from the nearest peer"))
                del row["ms"][args.libs[0]]
                cells[0] = "wrong"
        floor = f"{row['floor_ms']:.3f}" if row["floor_ms"] else ""
        print(f"{name:18}{floor:>9}" + "".join(f"{cell:>10}" for cell in cells), flush=True)
        rows.append(row)

    for failure in failures:
        print(*failure)
    summarize(rows, args.libs)
    if args.json:
        args.json.write_text(json.dumps({"bandwidth": bandwidth, "rows": rows}, indent=1))
    failed = sum(label == args.libs[0] for label, *_ in failures)
    failed += sum(f"{args.libs[0]}:{name}" in args.skip for name in chosen)
    print(f"{args.libs[0]}: {len(rows) - failed} of {len(rows)} workloads agree with NumPy")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
