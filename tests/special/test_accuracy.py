"""Each elementwise function against mpmath, and its special values against SciPy."""

import numpy as np
import pytest

import baracuda as bc
from baracuda._array.elementwise import apply
from baracuda._driver import nvrtc
from baracuda._ops.table import OPS
from tests.compare import assert_same
from tests.driver.support import needs_nvrtc

pytest.importorskip("mpmath")
from tests.special import accuracy, make_tables

POINTS = 8
DTYPES = (np.float32, np.float64)
# The platform's exp, log and erf set the error of these, and CUDA has an erfinv of its own for float32.
FROM_THE_PLATFORM = ("erf", "erfinv", "log_ndtr", "expit", "log_expit", "logit", "xlogy", "xlog1py", "entr")


def evaluate(operands):
    """Apply each function to its operands. These are padded to one length, so that the functions share kernels."""
    length = max(len(each[0]) for each in operands.values())
    arrays = {name: [bc.asarray(np.resize(x, length)) for x in each] for name, each in operands.items()}
    results = {name: getattr(bc.special, name)(*each) for name, each in arrays.items()}
    bc.synchronize()
    return {name: result.get()[: len(operands[name][0])] for name, result in results.items()}


def check_accuracy(names, dtype):
    results = evaluate({name: accuracy.arguments(name, dtype, POINTS) for name in names})
    errors = {name: accuracy.worst_error(name, dtype, POINTS, result) for name, result in results.items()}
    limits = {name: 4 if name in FROM_THE_PLATFORM else 1.5 for name in names}
    assert not {name: error for name, error in errors.items() if not error[0] <= limits[name]}


@pytest.mark.parametrize("dtype", DTYPES)
def test_generated_code_is_accurate(compiled_device, dtype):
    check_accuracy(accuracy.TRUE, dtype)


@pytest.mark.parametrize("dtype", DTYPES)
def test_small_work_is_accurate(device, dtype):
    check_accuracy([*(name for name in FROM_THE_PLATFORM if name not in ("erfinv", "log_ndtr")), "betaln"], dtype)


def check_special_values(names, dtype):
    scipy = pytest.importorskip("scipy.special")
    pytest.importorskip("scipy", minversion="1.17")
    values = np.array([0, -0.0, np.inf, -np.inf, np.nan, 1, -1, 2, -2, 3, -3, 0.5, -0.5, 1.5], dtype)
    operands = {name: [x.ravel() for x in np.meshgrid(*[values] * getattr(scipy, name).nin)] for name in names}
    for name, result in evaluate(operands).items():
        expected = getattr(scipy, name)(*operands[name])
        exact = ~np.isfinite(expected) | (expected == 0)
        assert_same(result[exact], expected[exact])
        np.testing.assert_allclose(result, expected, rtol=64 * np.finfo(dtype).eps, err_msg=name)


@pytest.mark.parametrize("dtype", DTYPES)
def test_special_values_are_scipys(compiled_device, dtype):
    check_special_values(accuracy.TRUE, dtype)


@pytest.mark.parametrize("dtype", DTYPES)
def test_special_values_of_small_work_are_scipys(device, dtype):
    check_special_values([name for name in FROM_THE_PLATFORM if name not in ("erfinv", "log_ndtr")], dtype)


def test_factorials_are_exact(device):
    n = np.arange(1.0, 23.0)
    assert_same(bc.special.gamma(n + 1).get(), np.cumprod(n))


@pytest.mark.parametrize("dtype", DTYPES)
def test_numpys_i0_is_accurate_up_to_its_overflow(device, dtype):
    result = apply(OPS["i0"], accuracy.arguments("i0", dtype, POINTS)).get()
    assert accuracy.worst_error("i0", dtype, POINTS, result)[0] <= 4
    result = apply(OPS["i0"], (np.array([713.9, 714, np.nan], dtype),)).get()
    assert_same(result[1:], np.array([np.inf, np.nan], dtype))
    assert np.isfinite(result[0]) == (dtype == np.float64)


def test_numpys_i0_compiles_for_narrow_floats(compiled_device):
    hosts = [np.linspace(-5, 5, 41).astype(dtype) for dtype in (np.float16, bc.bfloat16, bc.float8_e4m3fn)]
    results = [apply(OPS["i0"], (host,)) for host in hosts]
    for host, result in zip(hosts, results, strict=True):
        assert_same(result.get(), np.i0(host.astype(np.float64)).astype(host.dtype))


@needs_nvrtc
def test_nvrtc_compiles_every_function():
    headers = "".join(f'#include "special/{name}.h"\n' for name in [*make_tables.FAMILIES, "logistic", "entropy"][1:])
    calls = "".join(
        f"{x}[0] = bc::op::{name}({', '.join([f'{x}[0]'] * getattr(bc.special, name).nin)});\n"
        for name in accuracy.TRUE
        for x in "ab"
    )
    kernel = (
        f'extern "C" __global__ void run(float* a, double* b, bc::c64* z) {{ {calls} *z = bc::op::xlogy(*z, *z); }}'
    )
    assert nvrtc.compile_cubin(f'#include "complex.h"\n{headers}{kernel}', "sm_90").startswith(b"\x7fELF")


def test_tables_are_what_their_script_makes():
    assert make_tables.header("common") == (make_tables.FOLDER / "common_tables.h").read_text("utf-8")
