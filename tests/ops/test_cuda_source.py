"""NVRTC accepts every operation, with no GPU present."""

import pytest

from baracuda._driver import nvrtc
from baracuda.dtypes import BFLOAT16, FLOAT8, FLOAT16
from baracuda.errors import UnavailableError
from tests.compare import DTYPES
from tests.ops.harness import cases_of, cuda_source, float8_casts, float8_operations


@pytest.fixture(scope="module")
def architectures():
    try:
        return nvrtc.architectures()
    except UnavailableError as error:
        pytest.skip(str(error))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_operation_compiles(architectures, dtype):
    assert nvrtc.compile_cubin(cuda_source(cases_of(dtype)), "sm_90").startswith(b"\x7fELF")


@pytest.mark.parametrize("position", [0, -1], ids=["oldest", "newest"])
def test_conversions_compile_for_other_architectures(architectures, position):
    halves = {FLOAT16, BFLOAT16}
    cases = [case for dtype in DTYPES for case in cases_of(dtype) if case.name == "cast" and halves & set(case.loop)]
    assert nvrtc.compile_cubin(cuda_source(cases), f"sm_{architectures[position]}").startswith(b"\x7fELF")


def test_float8_compiles(architectures):
    cases = [case for dtype in FLOAT8[-3:] for case in float8_casts(dtype)] + float8_operations(FLOAT8[-2])
    assert nvrtc.compile_cubin(cuda_source(cases), "sm_90").startswith(b"\x7fELF")
