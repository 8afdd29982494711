"""These bite with CUDA 13.3 or older. Later assemblers do not have the fault."""

import numpy as np
import pytest

import baracuda as bc
from baracuda import lang
from baracuda._driver import nvrtc
from baracuda._driver.miscompiles import is_miscompiled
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
