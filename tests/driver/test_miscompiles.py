"""These bite with CUDA 13.3 or older. Later assemblers do not have the fault."""

import numpy as np
import pytest

import baracuda as bc
from baracuda import lang
from baracuda._driver import nvrtc
from baracuda._driver.miscompiles import is_miscompiled, loses_negation
from baracuda.errors import UnavailableError

SOURCE = """
extern "C" __global__ void run(int* p, int n) {
    const int kept = max(min(p[threadIdx.x], n), 0);
    if (kept %s n) p[99] = 5;
    p[threadIdx.x] = kept;
}
"""


def test_the_faulty_instruction_is_found_and_avoided():
    try:
        version = nvrtc.version()
    except UnavailableError as error:
        pytest.skip(str(error))
    faulty, sound = (nvrtc.compile_program(SOURCE % test, "sm_90", ()).image for test in ("!=", ">="))
    assert is_miscompiled(faulty, 90) or not (12, 6) <= version <= (13, 3)
    assert not is_miscompiled(sound, 90)
    assert not is_miscompiled(nvrtc.compile_cubin(SOURCE % "!=", "sm_90"), 90)


EXTREMES = """
#include "prelude.h"
using namespace bc;
extern "C" __global__ void run(%s* all, int n) {
    const auto p = all + threadIdx.x;
    const auto x = p[0], y = p[1], z = p[2];
    %s;
}
"""


@pytest.mark.parametrize(
    ("dtype", "statement", "lost"),
    [
        ("i32", "p[3] = min(min(-x, y), z)", True),
        ("i16", "p[3] = op::maximum(op::maximum(x, op::subtract(i16(0), y)), z)", True),
        ("i32", 'i32 m = x; _Pragma("unroll 1") for (int k = 0; k < n; ++k) m = min(m, -p[k]); p[0] = m', False),
        ("i32", "i32 m = x; for (int k = 0; k < n; ++k) m = min(m, -p[k]); p[0] = m", True),
        ("i32", "p[3] = max(min(-x, y), z)", False),
        ("i32", "p[3] = min(min(op::negative(x), y), z)", False),
        ("i16", "p[3] = op::maximum(op::maximum(op::absolute(x), op::negative(y)), z)", False),
    ],
)
def test_a_negation_that_the_assembler_would_lose_is_found_and_ours_make_none(dtype, statement, lost):
    try:
        output = nvrtc.compile_program(EXTREMES % (dtype, statement), "sm_90", nvrtc.EXACT_OPTIONS)
    except UnavailableError as error:
        pytest.skip(str(error))
    fuses = dtype == "i32" or nvrtc.version() >= (13, 0)  # 12.6 keeps 16-bit extremes apart
    assert loses_negation(output.image, output.ptx, 90, (13, 0)) == lost or (lost and not fuses)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [np.int16, np.int32])
def test_extremes_of_negated_integers(dtype):
    def extremes(xp, x):
        a, b, c = x[:3]
        return (-x).min(axis=0), xp.maximum(xp.maximum(-a, b), c), xp.minimum(xp.minimum(a - (a + b), c), a)

    host = np.random.default_rng(0).integers(-99, 99, (8, 1 << 15), dtype)
    for actual, expected in zip(extremes(bc, bc.asarray(host, device="cuda")), extremes(np, host), strict=True):
        np.testing.assert_array_equal(actual.get(), expected)


@bc.kernel
def clamps(x, n, kept, differs):
    i = lang.thread_index()
    kept[i] = value = max(min(x[i], n), np.int32(0))
    if value != n:
        differs[i] = 1


@pytest.mark.gpu
def test_a_clamped_integer_is_compared_with_its_bound():
    host = np.arange(-4, 12, dtype=np.int32)
    x = bc.asarray(host, device="cuda")
    kept, differs = bc.zeros_like(x), bc.zeros_like(x)
    clamps[1, len(x)](x, np.int32(3), kept, differs)
    assert kept.tolist() == host.clip(0, 3).tolist()
    assert differs.tolist() == (host < 3).tolist()
