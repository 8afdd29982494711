"""Runs single scalar operations over arrays, with none of the engine in between."""

import ctypes
import functools
import itertools
import struct
from typing import NamedTuple

import numpy as np
import pytest

from baracuda._backends.cpu import toolchain
from baracuda._ops.table import OPS
from baracuda._ops.typing_rules import resolve
from baracuda.dtypes import FACTS, FLOAT8, INT32, INT64, UINT64, kind
from baracuda.errors import DTypeError
from tests.compare import DTYPES

MACHINES = ["cpu", pytest.param("card", marks=pytest.mark.gpu)]


class Case(NamedTuple):
    name: str  # a row of the table, or "cast"
    loop: tuple

    def __str__(self):
        return f"{self.name}({', '.join(map(str, self.loop[:-1]))}) -> {self.loop[-1]}"


def _operation_cases(dtypes):
    cases = []
    mixed = [(INT64, UINT64), (UINT64, INT64), *itertools.product(dtypes, (INT32, INT64))]
    for op in OPS.values():
        if op.name == "i0":
            continue  # NumPy's is too rough to judge it by, so tests/special does
        for operands in [(dtype,) * op.arity for dtype in dtypes] + (mixed if op.arity == 2 else []):
            try:
                cases.append(Case(op.name, resolve(op, operands)))
            except DTypeError:
                continue
    return list(dict.fromkeys(cases))


@functools.cache
def all_cases():
    return [Case("cast", pair) for pair in itertools.product(DTYPES, repeat=2)] + _operation_cases(DTYPES)


def float8_casts(dtype):
    pairs = [(dtype, other) for other in FACTS] + [(other, dtype) for other in DTYPES]
    return [Case("cast", pair) for pair in pairs]


def float8_operations(dtype):
    return [case for case in _operation_cases([dtype]) if dtype in case.loop]


def cases_of(dtype):
    """Return the cases whose last input has ``dtype``, or, for ldexp, whose first has."""
    return [case for case in all_cases() if case.loop[0 if case.name == "ldexp" else -2] == dtype]


def c_type(dtype):
    return "bool" if dtype.kind == "b" else f"bc::{FACTS[dtype].c_name}"


def _preamble(cases):
    headers = ["prelude.h"]
    if any(kind(dtype) == "c" for case in cases for dtype in case.loop):
        headers.append("complex.h")
    if any(dtype in FLOAT8 for case in cases for dtype in case.loop):
        headers.append("float8.h")
    headers += sorted({OPS[case.name].header for case in cases if case.name != "cast"} - {None})
    includes = "".join(f'#include "{header}"\n' for header in headers)
    return includes + "struct Arguments { void* data[4]; int count; int which; };\n"


def _statement(case):
    *inputs, output = map(c_type, case.loop)
    function = f"bc::cast<{output}>" if case.name == "cast" else f"bc::op::{case.name}"
    loads = [
        f"((bc::u8*)a.data[{k}])[i] != 0" if name == "bool" else f"(({name}*)a.data[{k}])[i]"
        for k, name in enumerate(inputs, 1)
    ]
    call = f"{function}({', '.join(loads)})"
    return f"static_assert(bc::is_same<decltype({call}), {output}>); (({output}*)a.data[0])[i] = {call};"


def cpu_source(cases):
    loop = '_Pragma("GCC ivdep") for (int i = 0; i < a.count; ++i)'
    return _preamble(cases) + "".join(
        f'extern "C" void run_{number}(const Arguments* p) {{ const Arguments a = *p;\n'
        f"{loop} {{ {_statement(case)} }} }}\n"
        for number, case in enumerate(cases)
    )


def cuda_source(cases):
    branches = "".join(f"case {number}: {{ {_statement(case)} break; }}\n" for number, case in enumerate(cases))
    return (
        f'{_preamble(cases)}extern "C" __global__ void run(Arguments a) {{\n'
        "for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < a.count; i += gridDim.x * blockDim.x)\n"
        f"switch (a.which) {{\n{branches}}}\n}}\n"
    )


def _pack(pointers, count, which):
    return ctypes.create_string_buffer(struct.pack("4Pii", *pointers, *[0] * (4 - len(pointers)), count, which), 40)


class CpuRunner:
    """Runs each case as an optimized, and where possible vectorized, loop."""

    def __init__(self, cases):
        self.cases = cases
        (self.library,) = toolchain.build([cpu_source(cases)])

    def __call__(self, case, inputs):
        out = np.empty(len(inputs[0]), case.loop[-1])
        pointers = [array.ctypes.data for array in (out, *inputs)]
        self.library[f"run_{self.cases.index(case)}"](_pack(pointers, len(out), 0))
        return out


class GpuRunner:
    """Runs each case on a card, or on the emulator."""

    def __init__(self, gpu, cases):
        self.gpu = gpu
        self.cases = cases
        gpu.activate()
        (self.kernel,) = gpu.build([cuda_source(cases)])

    def __call__(self, case, inputs):
        out = np.empty(len(inputs[0]), case.loop[-1])
        blocks = [self.gpu.allocate(array.nbytes) for array in (out, *inputs)]
        for block, array in zip(blocks[1:], inputs, strict=True):
            self.gpu.upload(block.ptr, array)
        arguments = _pack([block.ptr for block in blocks], len(out), self.cases.index(case))
        self.gpu.launcher(self.kernel, 2, 64, arguments)()
        self.gpu.download(out, blocks[0].ptr)
        return out


def make_runner(machine, cases):
    """Return the runner for "cpu", "emulator" or "card"."""
    if machine == "card":
        from baracuda._backends.cuda.card import Card

        return GpuRunner(Card(0), cases)
    if toolchain.find_compiler() is None:
        pytest.skip("there is no C++ compiler")
    if machine == "emulator":
        from tests.emulator import Emulator

        return GpuRunner(Emulator(), cases)
    return CpuRunner(cases)
