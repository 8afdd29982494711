"""Every operation and cast, in every dtype, against NumPy."""

import functools

import numpy as np
import pytest

from baracuda.dtypes import FLOAT64, kind
from tests.compare import DTYPES
from tests.ops import reference, samples
from tests.ops.harness import MACHINES, Case, cases_of, make_runner

pytestmark = pytest.mark.skipif(not reference.HAS_WIDE_TYPE, reason="long double is too narrow to give true values")
every_dtype = pytest.mark.parametrize("dtype", DTYPES, ids=str)


@functools.cache
def runner(machine, dtype):
    return make_runner(machine, cases_of(dtype))


@every_dtype
@pytest.mark.parametrize("machine", MACHINES)
def test_results_are_numpys(machine, dtype):
    run = runner(machine, dtype)
    complaints = []
    for case in run.cases:
        inputs = samples.operands(case.loop[:-1])
        complaints.append(reference.complaint(case, inputs, run(case, inputs)))
    if any(complaints):
        pytest.fail("\n".join(filter(None, complaints)), pytrace=False)


@pytest.mark.parametrize("dtype", [dtype for dtype in DTYPES if kind(dtype) in "fc"], ids=str)
def test_vectorized_and_scalar_code_give_the_same_bits(dtype):
    vectorized, scalar = runner("cpu", dtype), runner("emulator", dtype)
    for case in vectorized.cases:
        inputs = samples.operands(case.loop[:-1])
        assert not reference.differs(vectorized(case, inputs), scalar(case, inputs)).any(), case


@pytest.mark.parametrize("machine", MACHINES)
@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ("int8", [0, 0, 0, 0, -1, 44]),
        ("uint16", [0, 0, 0, 0, 65535, 300]),
        ("int32", [-(2**31)] * 4 + [-1, 300]),
        ("uint32", [0, 0, 0, 0, 2**32 - 1, 300]),
        ("int64", [-(2**63)] * 4 + [-1, 300]),
        ("uint64", [2**63, 0, 2**63, 0, 2**64 - 1, 300]),
    ],
)
def test_casts_out_of_range_are_those_of_x86(machine, target, expected):
    values = np.tile([np.nan, np.inf, -np.inf, 1e30, -1.5, 300.5], 23)
    got = runner(machine, FLOAT64)(Case("cast", (FLOAT64, np.dtype(target))), [values])
    assert got.tolist() == expected * 23
