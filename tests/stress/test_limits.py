"""A quick, seeded part of the drivers ``huge``, ``dimensions``, ``absurd`` and ``cache``."""

import contextlib
import random
import sys

import numpy as np
import pytest

import baracuda as bc
from baracuda._backends.cpu import toolchain
from baracuda._backends.cpu.backend import COMPILE_FROM, CpuBackend
from baracuda._compiler.layout import Layout
from baracuda._engine import devices
from baracuda._engine.engine import Engine
from baracuda.errors import UnavailableError
from baracuda.solver._cuda_factors import plan_reflectors
from baracuda.solver._cuda_lu import plan_lu
from baracuda.solver._cusolver import Stack
from baracuda.solver._methods import STANDARD

if sys.platform == "win32":
    pytest.skip("the drivers use POSIX's limits and signals", allow_module_level=True)

from tests.stress import absurd, cache, dimensions, huge
from tests.stress.isolation import Skipped

only_cpu = pytest.mark.parametrize("device", ["cpu"], indirect=True)
needs_compiler = pytest.mark.skipif(toolchain.find_compiler() is None, reason="needs a C++ compiler")


def run_each(run, cases):
    for case in cases:
        with contextlib.suppress(Skipped):
            try:
                run(*case)
            except Exception as error:
                error.add_note(f"in {case}")
                raise


@only_cpu
def test_the_checks_of_huge_arrays_hold_for_small_ones(device):
    names = "map reversed", "sum of short rows", "flat indices", "an axis for each bit", "far apart: update"
    run_each(huge.run, [(name, "2^13") for name in names])


@pytest.mark.gpu
@pytest.mark.parametrize("device", ["cuda"], indirect=True)
def test_strides_and_lengths_past_32_bits(device):
    names = "far apart: map", "far apart: sums", "far apart: matmul", "dnn.conv1d of a line"
    try:
        run_each(huge.run, [(name, "2^31+2^24") for name in names])
    finally:
        bc.release_memory()


@pytest.mark.parametrize("plan", ["lu", "qr"])
def test_matrices_on_which_cusolver_faults_are_refused(plan):
    tall, none = (Layout(None, np.dtype("f4"), shape, (1, 1)) for shape in ((2**30 - 100, 4), (0, 0)))
    with pytest.raises(bc.errors.ShapeError, match=r"under 2\*\*31 elements"):
        plan_lu(None, tall, none, STANDARD) if plan == "lu" else plan_reflectors(None, tall, none, none, STANDARD)
    Stack(1, 2**29 + 2**22, 4, tall.dtype).check_not_too_tall("QR", 3)
    Stack(1, 2**16, 2**16, tall.dtype).check_not_too_tall("LU", 2**16)


@only_cpu
def test_many_dimensions(device):
    cases = [each for each in dimensions.cases(False) if each[1] == 63 and "linalg" not in each[0]]
    run_each(dimensions.run, [*cases, ("xp.fft.ifft(x)", 63), ("bc.ndimage.maximum_filter(x, 3)", 64)])


@only_cpu
@pytest.mark.filterwarnings("ignore")
def test_absurd_sizes(device):
    """NumPy is left out, since only the driver can bound what it would allocate."""
    cases = [each for each in absurd.cases() if each[0].startswith("bc.") and "2**62" in each[1]]
    looped = [each for each in cases if any(name in each[0] for name in ("split", "poly1d", "spawn", "iterate_"))]
    run_each(lambda *case: absurd.run(*case, alone=True), looped + random.Random(0).sample(cases, 40))


@pytest.mark.parametrize("call", [lambda: bc.zeros((2**32, 2**32)), lambda: bc.mgrid[: 2**40, : 2**40]])
@pytest.mark.parametrize("numpys", [ValueError, MemoryError])
def test_an_impossible_size_is_of_either_class_that_numpy_raises(device, call, numpys):
    with pytest.raises(numpys, match="too big"):
        call()


@needs_compiler
def test_processes_killed_while_writing_to_the_cache():
    assert cache.run(cache.killing, "cpu", processes=1, kernels=1, seed=0).startswith("1 killed, 1 half-written")


@needs_compiler
@pytest.mark.parametrize("fusion", [True, False])
def test_work_goes_on_through_numpy_once_no_folder_has_room(monkeypatch, fusion):
    def no_room(*_):
        raise UnavailableError("there is no room")

    monkeypatch.setitem(devices._engines, "filling", Engine("filling", CpuBackend("auto"), fusion=fusion))
    monkeypatch.setattr(toolchain, "build", no_room)
    expected = np.arange(COMPILE_FROM)
    x = bc.asarray(expected, device="filling")
    with pytest.warns(UserWarning, match="through NumPy, since there is no room"):
        x += x * 2 + 1
        assert int(x.sum()) == (3 * expected + 1).sum()
    np.testing.assert_array_equal(x.get(), 3 * expected + 1)
