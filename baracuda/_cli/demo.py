"""Run a few NumPy programs on the best device present, checked against NumPy and timed beside it."""

import argparse
import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import baracuda as bc
from baracuda import config
from baracuda._backends.cpu.toolchain import find_compiler
from baracuda._cli.options import positive
from baracuda._cli.programs import PROGRAMS, Program
from baracuda._driver.device import product_name, unusable_reason
from baracuda._engine.devices import get_engine
from baracuda._host import usable_cores

_GPU_WORK = 4  # times the CPU's, so that launching is a small part of the time
_MIN_RUNS, _MAX_RUNS = 3, 25
_SECONDS_OF_RUNS = 0.3

_ROW = "{:<16}{:<22}{:>10}{:>11}{:>10}{:>12}{:>10}  {}"
_FOOTNOTE = """
Times are medians, from inputs on the device to a result that is stored there and waited for.
The first call also compiles, unless the kernels are in the disk cache."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", help="cpu, cuda or cuda:N (default: BARACUDA_DEVICE, or the best one present)")
    parser.add_argument("--scale", type=positive(float), default=1.0, help="multiply the work by this (default: 1)")


def run(arguments: argparse.Namespace) -> int:
    device = get_engine(arguments.device).name
    print(f"Baracuda {bc.__version__} on {_describe(device)}, beside NumPy {np.__version__}")
    if device == "cpu" and not (arguments.device or config.device()):
        print(f"Not using a GPU: {unusable_reason()}")
    print()
    print(_ROW.format("program", "input", "NumPy", "Baracuda", "speed-up", "first call", "launches", "result"))
    work = arguments.scale * (1 if device == "cpu" else _GPU_WORK)
    agreements = [_show(program, device, work) for program in PROGRAMS]
    print(_FOOTNOTE)
    print(f"{sum(agreements)} of {len(agreements)} programs agree with NumPy.")
    return 0 if all(agreements) else 1


def _describe(device: str) -> str:
    if device.startswith("cuda:"):
        return f"{device} ({product_name(int(device.removeprefix('cuda:')))})"
    if device == "wgpu" or device.startswith("hip"):
        return device
    if config.cpu_jit() == "never":
        return f"{device} (not compiling, since BARACUDA_CPU_JIT=never)"
    if find_compiler() is None:
        return f"{device} (no C++ compiler was found, so nothing is fused; install g++ or clang++)"
    return f"{device} (cores: {usable_cores()})"


def _show(program: Program, device: str, work: float) -> bool:
    """Print one program's row, and return whether it agrees with NumPy."""
    generator = np.random.default_rng(0)
    dtype: Any = program.dtype
    inputs = [generator.random(shape, dtype) + 0.5 for shape in program.shapes(work)]
    on_device = [bc.asarray(each, device=device) for each in inputs]
    bc.synchronize()

    def ours() -> bc.DeviceArray:
        result = program.run(bc, *on_device)
        get_engine(device).flush((result._buffer,))  # so that no work can stay deferred
        bc.synchronize()
        return result

    start = time.perf_counter()
    first = ours()
    first_seconds = time.perf_counter() - start
    our_seconds = _median_seconds(ours)
    with bc.profile() as profile:
        last = ours()

    expected = program.run(np, *inputs)
    numpy_seconds = _median_seconds(lambda: program.run(np, *inputs))
    fault = _disagreement(first.get(), expected, program) or _disagreement(last.get(), expected, program)

    size = f"{' x '.join(f'{n:,}' for n in inputs[0].shape)} {inputs[0].dtype}"
    times = _duration(numpy_seconds), _duration(our_seconds), f"{numpy_seconds / our_seconds:.1f}x"
    verdict = f"DIFFERS: {fault}" if fault else "agrees"
    print(_ROW.format(program.title, size, *times, _duration(first_seconds), profile.launches, verdict), flush=True)
    return fault is None


def _median_seconds(call: Callable[[], object]) -> float:
    times: list[float] = []
    while len(times) < _MIN_RUNS or (len(times) < _MAX_RUNS and sum(times) < _SECONDS_OF_RUNS):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def _disagreement(got: np.ndarray, expected: np.ndarray, program: Program) -> str | None:
    if (got.shape, got.dtype) != (expected.shape, expected.dtype):
        return f"{got.shape} {got.dtype}, where NumPy gives {expected.shape} {expected.dtype}"
    error, size = np.linalg.norm(got - expected), np.linalg.norm(expected)
    return None if error <= program.tolerance * size else f"relative error {error / (size or 1):.1e}"


def _duration(seconds: float) -> str:
    milliseconds = 1e3 * seconds
    return f"{milliseconds:,.{0 if milliseconds >= 100 else 1 if milliseconds >= 10 else 2}f} ms"
