"""The block forms of the math functions: accurate, and indifferent to an element's position and neighbours."""

import ctypes
import functools
import platform

import numpy as np
import pytest

from baracuda._backends.cpu import toolchain
from baracuda._ops.table import OPS
from baracuda.dtypes import FLOAT32, FLOAT64
from tests.ops import reference, samples
from tests.ops.harness import Case, c_type

CASES = [Case(op.name, (dtype,) * (op.arity + 1)) for op in OPS.values() if op.vector for dtype in (FLOAT32, FLOAT64)]
FLAGS = {"native": (), "avx2": ("-mno-avx512f",), "sse": ("-mno-avx",), "scalar": ("-UBC_LIBMVEC",)}

_DRIVER = """
#include "vector_math.h"
template <class T, class Function>
static void in_blocks(T* out, const T* a, const T* b, int total, int step, Function function) {
    alignas(64) T x[64], y[64];
    for (int start = 0; start < total; start += step) {
        const int count = total - start < step ? total - start : step;
        __builtin_memset(x, 0x7f, sizeof x);
        __builtin_memset(y, 0xff, sizeof y);
        __builtin_memcpy(x, a + start, count * sizeof(T));
        __builtin_memcpy(y, b + start, count * sizeof(T));
        function(x, y, count);
        __builtin_memcpy(out + start, x, count * sizeof(T));
    }
}
"""

pytestmark = pytest.mark.parametrize("build", FLAGS)


def _entry(number, case):
    name = c_type(case.loop[0])
    call = f"bc::block::{case.name}(x, {'x, y' if len(case.loop) == 3 else 'x'}, count)"
    return (
        f'extern "C" void run_{number}({name}* out, {name}* a, {name}* b, int total, int step) {{\n'
        f"    in_blocks(out, a, b, total, step, []({name}* x, {name}* y, int count) {{ {call}; }});\n}}\n"
    )


@functools.cache
def library(build):
    if toolchain.find_compiler() is None:
        pytest.skip("there is no C++ compiler")
    if build in ("avx2", "sse") and platform.machine() != "x86_64":
        pytest.skip("this is not an x86-64 machine")
    return toolchain.build([_DRIVER + "".join(map(_entry, range(len(CASES)), CASES))], FLAGS[build])[0]


def run(build, case, inputs, step=64):
    out = np.empty_like(inputs[0])
    pointers = [ctypes.c_void_p(array.ctypes.data) for array in (out, inputs[0], inputs[-1])]
    library(build)[f"run_{CASES.index(case)}"](*pointers, len(out), step)
    return out


@pytest.mark.skipif(not reference.HAS_WIDE_TYPE, reason="long double is too narrow to give true values")
def test_block_forms_are_accurate(build):
    complaints = []
    for case in CASES:
        inputs = samples.operands(case.loop[:-1])
        complaints.append(reference.complaint(case, inputs, run(build, case, inputs)))
    if any(complaints):
        pytest.fail("\n".join(filter(None, complaints)), pytrace=False)


def test_a_result_depends_only_on_its_own_operands(build):
    for case in CASES:
        inputs = samples.operands(case.loop[:-1])
        alone = run(build, case, inputs, step=1)
        order = np.random.default_rng(0).permutation(len(alone))
        for step in (37, 64):
            mixed = run(build, case, [array[order] for array in inputs], step)
            assert not reference.differs(mixed, alone[order]).any(), case
