"""A pytest plugin that notes the kinds of CUDA kernel that each test runs, in the folder of ``--kernel-log``.

A kernel's traits are the files of ``kernels/`` that it includes, the functions of theirs that it calls, and for
generated code the schedule that wrote it, with each switch of that schedule.
"""

import enum
import functools
import json
import os
import re
import sys
import time
from pathlib import Path

import pytest

from baracuda._backends.cuda import backend
from baracuda._backends.cuda.card import Card
from baracuda._driver import memory
from baracuda.fft import _cuda_callbacks
from baracuda.lang._targets.cuda import CudaProgram, CudaTarget
from baracuda.lang._targets.cuda_building import source_of

# Kernels load whole aligned packs, of which the last may end past the array, but never in another page.
PACK_BYTES = 16
# Each of these counts as a kind of its own, since its launches cannot be seen from here.
_IN_OTHER_PROCESSES = "tests/lang/test_cuda_hardware.py::test_on_a_gpu"

_schedules = {}  # the traits of each generated source
_sources = {}  # by the id of the loaded kernel or program
_seen = set()
_threads = [0]


def pytest_addoption(parser):
    parser.addoption("--kernel-log", type=Path, help="the folder for the notes")
    parser.addoption("--exact-allocations", action="store_true", help="so that memcheck knows where an array ends")


def pytest_configure(config):
    if config.option.exact_allocations:
        memory._MASKS, memory.LARGEST_CARVED = (PACK_BYTES - 1,) * len(memory._MASKS), 0
    for name, module in list(sys.modules.items()):
        if name.startswith(backend.__package__) and hasattr(module, "generate"):
            module.generate = _noting_schedule(module.generate)
    Card.build, Card.launcher = _noting_source(Card.build), _noting_launches(Card.launcher)
    CudaTarget.load, CudaProgram.launch = _noting_program(CudaTarget.load), _noting_program_launch(CudaProgram.launch)
    _cuda_callbacks.compile_callback = _noting_compile(_cuda_callbacks.compile_callback)  # cuFFT launches those


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    _seen.clear()
    _threads[0], start = 0, time.perf_counter()
    result = yield
    note = {"test": item.nodeid, "seconds": time.perf_counter() - start, "threads": _threads[0]}
    note["traits"] = sorted({trait for source in _seen.copy() for trait in traits_of(source)})
    note["traits"] += [item.name] * item.nodeid.startswith(_IN_OTHER_PROCESSES)
    with (item.config.option.kernel_log / f"{os.getpid()}.jsonl").open("a", encoding="utf-8") as file:
        print(json.dumps(note), file=file)
    return result


def read(folder):
    """Return the note of each test that passed."""
    return [json.loads(line) for file in folder.glob("*.jsonl") for line in file.read_text("utf-8").splitlines()]


@functools.lru_cache(maxsize=4096)
def traits_of(source):
    files = re.findall(r'#include "(.+)"', source)
    calls = [name for name in re.findall(r"\b(?:\w+::)+\w+(?=[<(])", source) if "op::" not in name]
    entries = [f"{files[-1]}: {name}" for name in re.findall(r"(\w+)(?:<.*>)?\(job\)", source) if files]
    return {*files, *calls, *entries, *_schedules.get(source, ())}


def _noting_schedule(generate):
    def noted(write, structure, choice):
        result = generate(write, structure, choice)
        name = f"{write.__module__.rpartition('.')[2]}.{write.__name__}"
        fields = choice._asdict().items() if hasattr(choice, "_asdict") else ()
        switches = [f"{name}: {field}={value}" for field, value in fields if isinstance(value, bool | enum.Enum)]
        _schedules[result.source] = [name, *switches]
        return result

    return noted


def _noting_source(build):
    def noted(card, sources):
        kernels = build(card, sources)
        _sources.update(zip(map(id, kernels), sources, strict=True))
        return kernels

    return noted


def _noting_launches(launcher):
    def noted(card, kernel, blocks, threads, arguments):
        launch, source = launcher(card, kernel, blocks, threads, arguments), _sources.get(id(kernel), "")

        def run(blocks=blocks):
            _seen.add(source)
            _threads[0] += blocks * threads
            launch(blocks)

        return run

    return noted


def _noting_program(load):
    def noted(target, translation, image):
        program = load(target, translation, image)
        _sources[id(program)] = source_of(translation)
        return program

    return noted


def _noting_program_launch(launch):
    def noted(program, *arguments):
        _seen.add(_sources[id(program)])
        launch(program, *arguments)

    return noted


def _noting_compile(compile_source):
    def noted(source, *arguments, **options):
        _seen.add(source)
        return compile_source(source, *arguments, **options)

    return noted
