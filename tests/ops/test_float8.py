"""Every cast and operation of the 8-bit floats, on every value, against ml_dtypes."""

import ml_dtypes
import numpy as np
import pytest

from baracuda._ops.table import FIXED_POWERS, OPS
from baracuda.dtypes import FLOAT8, FLOAT16, FLOAT32, FLOAT64, kind
from tests.ops import reference, samples
from tests.ops.harness import MACHINES, float8_casts, float8_operations, make_runner

# Earlier versions round a float64 or an integer twice, and differ in what becomes of a number that does not fit.
IS_RECENT = tuple(map(int, ml_dtypes.__version__.split(".")[:2])) >= (0, 7)
# They also take the least e8m0 for zero, and make a NaN of a zero that is given a sign.
ONCE_FAULTY = {"float8_e8m0fnu": ("sign", "heaviside", "hypot", "deg2rad"), "float8_e4m3fnuz": ("copysign",)}
# One of each way to encode the special values. The others differ from these only in their constants.
KINDS = [dtype for dtype in FLOAT8 if dtype.name.endswith(("e5m2", "e4m3fn", "e4m3fnuz", "e8m0fnu"))]
EXPONENTS = {op.name: exponent for exponent, op in FIXED_POWERS.items()}

pytestmark = [pytest.mark.parametrize("machine", MACHINES), pytest.mark.filterwarnings("ignore::RuntimeWarning")]


def every_value(dtype):
    return np.arange(256**dtype.itemsize, dtype=f"u{dtype.itemsize}").view(dtype)


def boundaries(source, target):
    """Return each value of ``target`` and each tie between two, also past its ends, and their neighbours."""
    if kind(source) != "b" and source.itemsize <= 2:
        return every_value(source)
    values = every_value(target).astype(np.float64)
    values = np.unique(np.abs(values[np.isfinite(values)]))
    values = np.concatenate([[0], values, [2 * values[-1] - values[-2], 2 * values[-1]]])
    values = np.concatenate([values, (values[1:] + values[:-1]) / 2])
    if kind(source) in "fc":
        values = values.astype(samples.component(source))
        values = np.concatenate([values, np.nextafter(values, np.inf), np.nextafter(values, -np.inf)])
    else:
        values = values[values < 2**64].astype(np.uint64)
        values = np.concatenate([values, values + 1, values - 1])
    values = np.concatenate([values.astype(source), (-values).astype(source), *samples.operands((source,))])
    return values if IS_RECENT else values.astype(np.complex64).real.astype(source)


@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
def test_casts_give_the_bits_of_ml_dtypes(machine):
    cases = [case for dtype in FLOAT8 for case in float8_casts(dtype)]
    # Casts with the other dtypes are the same code for every format.
    run = make_runner(machine, [case for case in cases if {FLOAT16, FLOAT32, FLOAT64, *KINDS[::3]} & {*case.loop}])
    for case in run.cases:
        source, target = case.loop
        values = boundaries(source, target)
        if not IS_RECENT:
            if not np.can_cast(source, target, "unsafe"):
                continue
            size = values.astype(np.complex64).real
            values = values[(size >= 2.0**-126) & (size < (128 if kind(target) in "iu" else 2.0**24))]
        got, expected = run(case, [values]), values.astype(target)
        if target in FLOAT8 and (source.itemsize > 2 or machine == "cpu"):
            wrong = got.view(np.uint8) != expected.view(np.uint8)
        else:
            # A GPU's conversions to and from half precision drop the sign of a NaN.
            wrong = reference.differs(got, expected)
        assert not wrong.any(), f"{case}: {values[wrong][:4]} gave {got[wrong][:4]}, not {expected[wrong][:4]}"


def expected_of(case, inputs):
    if case.name in EXPONENTS:
        # The exponent need not be a float8.
        base = inputs[0].astype(FLOAT32)
        return np.power(base, np.full_like(base, EXPONENTS[case.name])).astype(case.loop[-1])
    if case.name == "ldexp":
        # ml_dtypes wraps a 64-bit exponent, where NumPy saturates it.
        inputs = (inputs[0], np.clip(inputs[1], -9999, 9999))
    return OPS[case.name].twin(*inputs)


@pytest.mark.parametrize("dtype", KINDS, ids=str)
def test_operations_give_the_results_of_ml_dtypes(machine, dtype):
    run = make_runner(machine, float8_operations(dtype))
    complaints = []
    for case in run.cases:
        if not IS_RECENT and case.name in ONCE_FAULTY.get(dtype.name, ()):
            continue
        columns = [every_value(each) if each in FLOAT8 else samples.special_values(each) for each in case.loop[:-1]]
        inputs = [grid.ravel() for grid in np.meshgrid(*(each[:: 5 if case.name == "clip" else 1] for each in columns))]
        got, expected = run(case, inputs), expected_of(case, inputs)
        assert got.dtype == expected.dtype, case
        wrong = reference.differs(got, expected, signed_zeros=case.name not in ("fmax", "fmin", "clip"))
        if case.name == "frexp_exponent":
            wrong &= np.isfinite(inputs[0])
        if case.name in reference.ROUNDED_REAL:
            # Two math libraries may fall on either side of a tie.
            wide = OPS[case.name].twin(*(each.astype(np.float64) for each in inputs))
            for nudge in (1 - 1e-6, 1 + 1e-6):
                wrong &= reference.differs(got, (wide * nudge).astype(dtype))
        if wrong.any():
            shown = [each[wrong][:4] for each in (*inputs, got, expected)]
            complaints.append(f"{case}: {wrong.sum()} wrong: {shown[:-2]} gave {shown[-2]}, not {shown[-1]}")
    assert not complaints, "\n".join(complaints)
