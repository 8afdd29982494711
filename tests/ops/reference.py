"""What each scalar operation must return: NumPy's very bits, or a value near the true one."""

import platform
import warnings

import ml_dtypes
import numpy as np

from baracuda._ops.composed import FORMULAS
from baracuda._ops.table import FIXED_POWERS, OPS
from baracuda.dtypes import BFLOAT16, COMPLEX128, FLOAT16, kind
from tests.ops.samples import component

ULP_LIMIT = 4
HAS_WIDE_TYPE = np.finfo(np.longdouble).nmant >= 63
_IS_X86 = platform.machine() == "x86_64"

ROUNDED_REAL = {op.name for op in OPS.values() if op.vector} | {op.name for op in FIXED_POWERS.values()}
ROUNDED_REAL |= {"logaddexp", "logaddexp2", "deg2rad", "rad2deg"}
_ROUNDED_COMPLEX = ROUNDED_REAL | {"multiply", "divide", "reciprocal", "sqrt", "absolute", "sign"}
for _name, _formula in FORMULAS.items():  # one is exact only if it is an exact row, called on the operands alone
    for _inexact in (ROUNDED_REAL, _ROUNDED_COMPLEX):
        if _formula.row in _inexact or not set(_formula.operands) <= {"x", "y"}:
            _inexact.add(_name)
_ARITHMETIC = {"multiply", "square", "divide", "reciprocal", "power", "float_power"}


def complaint(case, inputs, got):
    """Return a description of the first few wrong results, or None if there are none."""
    expected = right_answer(case, inputs)
    with np.errstate(all="ignore"):
        if _is_rounded(case):
            wrong = _too_far(case, inputs, got, expected)
            if case.name == "reciprocal" and kind(got.dtype) == "c":  # NumPy 2.6 made that of zero infinite, not NaN
                wrong &= (inputs[0] != 0) | np.isfinite(got)
        else:
            assert expected.dtype == got.dtype, case
            wrong = differs(got, expected, signed_zeros=_fixes_sign_of_zero(case)) & _is_defined(case, inputs)
        shown = [
            f"  {[array[i] for array in inputs]} gave {got[i]!r}, not {expected[i]!r}"
            for i in np.flatnonzero(wrong)[:4]
        ]
    return "\n".join([f"{case}: {wrong.sum()} wrong", *shown]) if shown else None


def right_answer(case, inputs):
    """Return NumPy's result where it must be matched, and otherwise the true value, in long doubles."""
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore", np.exceptions.ComplexWarning)
        return true_value(case.name, inputs) if _is_rounded(case) else _numpys(case, inputs)


def _is_rounded(case):
    rounded = {"f": ROUNDED_REAL, "c": _ROUNDED_COMPLEX}.get(kind(case.loop[0]), ())
    return case.name in rounded and kind(case.loop[-1]) in "fc"


def differs(a, b, signed_zeros=True):
    """Compare bit for bit, except that all NaNs are alike."""
    if kind(a.dtype) == "c":
        return differs(a.real, b.real, signed_zeros) | differs(a.imag, b.imag, signed_zeros)
    if kind(a.dtype) != "f":
        return a.view(f"u{a.itemsize}") != b.view(f"u{b.itemsize}")
    with np.errstate(invalid="ignore"):
        same = (a == b) & ((np.signbit(a) == np.signbit(b)) | (not signed_zeros))
        return ~(same | (np.isnan(a) & np.isnan(b)))


def _numpys(case, inputs):
    if case.name == "cast":
        return inputs[0].astype(case.loop[-1])
    if case.name == "power":
        inputs = (inputs[0], np.maximum(inputs[1], 0))
    if case.name == "ldexp" and case.loop[0] == BFLOAT16:
        # ml_dtypes wraps a 64-bit exponent, where NumPy saturates it.
        inputs = (inputs[0], np.clip(inputs[1], -9999, 9999))
    return OPS[case.name].twin(*inputs)


def _fixes_sign_of_zero(case):
    # Between 0.0 and -0.0, NumPy's choice depends on the length of the array, or on its own version.
    if case.name in ("maximum", "minimum"):
        return _IS_X86
    return case.name not in ("fmax", "fmin", "clip") and (case.name, case.loop[0]) != ("nextafter", FLOAT16)


def _is_defined(case, inputs):
    """Say where NumPy's result is not left to the platform."""
    source, target = case.loop[0], case.loop[-1]
    if case.name == "cast" and kind(source) in "fc" and kind(target) in "iu":
        value = inputs[0].real.astype(np.float64)
        fits = (value > np.iinfo(target).min - 1.0) & (value < np.iinfo(target).max + 1.0)
        # ml_dtypes gives 0 for whatever does not fit.
        wraps = _IS_X86 and source != BFLOAT16
        return fits | (wraps & (np.abs(value) < (2.0**63 if target.itemsize == 8 else 2.0**31)))
    if case.name == "power":
        return inputs[1] >= 0
    if case.name == "reciprocal" and kind(source) in "iu":
        return inputs[0] != 0
    if case.name == "frexp_exponent":
        return np.isfinite(inputs[0])
    return True


def _widened(array):
    return array.astype(np.clongdouble) if kind(array.dtype) == "c" else array.astype(np.float64).astype(np.longdouble)


def true_value(name, inputs):
    wide = [_widened(array) for array in inputs]
    if name == "log1p" and wide[0].dtype.kind == "c":
        # NumPy adds 1 first, which loses a small argument.
        (z,) = wide
        result = np.where((np.abs(z) < 0.25) & (z != 0), 2 * np.arctanh(z / (2 + z)), np.log1p(z))
        result.imag = np.copysign(result.imag, z.imag)
        return result
    if name in ("power", "float_power") and wide[0].dtype.kind == "f":
        # glibc's powl(-inf, -2**63) is inf.
        return np.where(np.isinf(wide[0]), np.power(*(array.astype(np.float64) for array in wide)), np.power(*wide))
    exponents = {op.name: exponent for exponent, op in FIXED_POWERS.items()}
    if name in exponents:
        return np.power(wide[0], np.full_like(wide[0], exponents[name]))
    return OPS[name].twin(*wide)


def ulp(size, dtype):
    """Return the gap between neighbouring values of ``dtype`` around ``size``."""
    info = ml_dtypes.finfo(component(dtype))
    exponent = np.frexp(np.maximum(size, float(info.tiny)))[1]
    return np.ldexp(np.longdouble(1), exponent - 1 - info.nmant)


def _rounded(true, dtype):
    return true.astype(np.float64).astype(dtype) if dtype.itemsize == 2 else true.astype(dtype)


def errors_in_ulp(got, true, size=None):
    """Return the normwise error, counting as exact each component that is the true one rounded."""
    rounded = _rounded(true, got.dtype)
    if kind(got.dtype) == "c":
        gaps = [
            np.where(differs(part(got), part(rounded), signed_zeros=False), part(_widened(got)) - part(true), 0)
            for part in (np.real, np.imag)
        ]
        gap = np.hypot(*gaps)
        finite_size = np.hypot(*(np.where(np.isfinite(part), part, 0) for part in (true.real, true.imag)))
    else:
        gap = np.where(differs(got, rounded, signed_zeros=False), np.abs(_widened(got) - true), 0)
        finite_size = np.where(np.isfinite(true), np.abs(true), 0)
    return gap / ulp(finite_size if size is None else np.fmax(finite_size, size), got.dtype)


def _too_far(case, inputs, got, true):
    name, dtype = case.name, case.loop[0]
    size = None
    if name.startswith("logaddexp"):
        # The sum can cancel, so the error is measured against its larger term.
        size = np.abs(np.nan_to_num(np.maximum(*map(_widened, inputs)), posinf=0, neginf=0))
    errors = errors_in_ulp(got, true, size)
    if kind(dtype) != "c":
        wrong_zero = (true == 0) & (got == 0) & (np.signbit(got) != np.signbit(true))
        return ~(errors <= ULP_LIMIT) | wrong_zero
    return _complex_too_far(case, inputs, got, true, errors)


def _complex_too_far(case, inputs, got, true, errors):
    name, dtype = case.name, case.loop[0]
    z = _widened(inputs[0])
    if name in ("power", "float_power") and dtype == COMPLEX128:
        # exp(w log z) magnifies the rounding of its argument, here as in NumPy.
        errors = errors / np.fmax(1, np.abs(_widened(inputs[1])) * np.fmax(1, np.abs(np.log(z))))
    wrong = ~(errors <= ULP_LIMIT)
    if name in _ARITHMETIC:
        # Outside this range NumPy's formulas overflow too, and which parts become NaN depends on its build.
        limit = np.sqrt(np.finfo(dtype).max) / 2 if name != "power" and name != "float_power" else 1e3
        sizes = [np.abs(_widened(array)) for array in inputs]
        return wrong & np.all([(size < limit) & ((size > 1 / limit) | (size == 0)) for size in sizes], axis=0)
    if name in ("expm1", "exp2"):
        # C99 has neither, and NumPy's formulas make NaN of inf * 0. Its exp2 also rounds the angle.
        return wrong & np.isfinite(z) & (np.abs(z.real) < 5000) & ((np.abs(z.imag) < 200) | (name == "expm1"))
    if name in ("arcsin", "arccos", "arcsinh", "arccosh"):
        # NumPy's versions disagree on the sign of an infinity beside a NaN, which C99 leaves open,
        # and on arccosh(0 + NaN i), which C17 changed.
        wrong &= ~(np.isnan(true) & np.isinf(true) & np.isnan(got) & np.isinf(got))
        wrong &= ~((name == "arccosh") & (z.real == 0) & np.isnan(z.imag) & np.isnan(got.real))
    if kind(got.dtype) == "c":
        # The sign of a zero tells which side of a branch cut a result is on.
        for part in (np.real, np.imag):
            flipped = (part(true) == 0) & (part(got) == 0) & (np.signbit(part(got)) != np.signbit(part(true)))
            wrong |= flipped & ~np.isnan(z) & ~np.isnan(true)
    return wrong
