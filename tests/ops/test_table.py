"""The table is complete, and its typing rules and twins agree with NumPy."""

import itertools

import numpy as np
import pytest

from baracuda._ops.power import specialize_power
from baracuda._ops.table import FIXED_POWERS, OPS
from baracuda._ops.typing_rules import resolve
from baracuda.dtypes import BOOL, COMPLEX64, FLOAT16, FLOAT32, FLOAT64, INT32, INT64, kind
from baracuda.errors import DTypeError
from tests.compare import DTYPES
from tests.ops import reference, samples
from tests.ops.harness import all_cases

OPERANDS = [*DTYPES, int, float, complex]


def example(operand):
    return operand(1) if isinstance(operand, type) else np.ones(1, operand)


def outcome(function, *arguments, **options):
    try:
        with np.errstate(all="ignore"):
            return function(*arguments, **options)
    except TypeError:
        return None


def test_every_elementwise_ufunc_has_a_row():
    ufuncs = {value for value in vars(np).values() if isinstance(value, np.ufunc)}
    wanted = {ufunc.__name__ for ufunc in ufuncs if ufunc.nout == 1 and ufunc.signature is None}
    assert wanted - set(OPS) == {"isnat"}


def test_the_cases_that_each_machine_runs_cover_every_loop_of_every_ufunc():
    covered = {(case.name, case.loop) for case in all_cases()}
    for op in OPS.values():
        for types in getattr(op.twin, "types", ()):
            loop = tuple(map(np.dtype, types.replace("->", "")))
            assert not set(loop) <= set(DTYPES) or (op.name, loop) in covered, (op, types)


@pytest.mark.parametrize("name", [name for name, op in OPS.items() if op not in FIXED_POWERS.values()])
def test_result_dtypes_are_numpys(name):
    op = OPS[name]
    choices = [dtype for dtype in OPERANDS if name != "make_complex" or dtype in (FLOAT16, FLOAT32, FLOAT64)]
    for operands in itertools.product(choices, repeat=min(op.arity, 2)):
        operands = {"where": (BOOL, *operands), "clip": (*operands, operands[-1])}.get(name, operands)
        if name == "clip" and isinstance(operands[0], type):
            continue  # np.clip makes an array of its first argument
        loop = outcome(resolve, op, operands)
        result = outcome(op.twin, *map(example, operands))
        assert (loop is None) == (result is None), operands
        assert loop is None or loop[-1] == np.asarray(result).dtype, operands


def test_twins_write_to_out_even_if_it_is_an_input():
    for case in all_cases():
        if case.name == "cast" or isinstance(OPS[case.name].twin, np.ufunc):
            continue
        twin = OPS[case.name].twin
        inputs = [np.arange(start, start + 4).astype(dtype) for start, dtype in enumerate(case.loop[:-1])]
        with np.errstate(all="ignore"):
            expected = twin(*inputs)
            out = inputs[-1] if case.loop[-1] == case.loop[-2] else np.empty(4, case.loop[-1])
            assert twin(*inputs, out=out) is out
        assert not reference.differs(out, expected).any(), case


def test_dtype_and_casting_choose_the_loop():
    assert resolve(OPS["add"], (INT32, int), FLOAT32) == (FLOAT32,) * 3
    assert resolve(OPS["add"], (FLOAT64, FLOAT64), INT32, "unsafe") == (INT32,) * 3
    assert resolve(OPS["add"], (FLOAT64, float), None, "equiv") == (FLOAT64,) * 3
    assert resolve(OPS["clip"], (INT32, int, int), FLOAT32) == (FLOAT32,) * 4
    assert resolve(OPS["where"], (FLOAT64, INT32, bool)) == (BOOL, INT32, INT32, INT32)
    assert resolve(OPS["less"], (int, int)) == (INT64, INT64, BOOL)


@pytest.mark.parametrize(
    ("name", "operands", "dtype"),
    [
        ("subtract", (BOOL, BOOL), None),
        ("floor", (COMPLEX64,), None),
        ("add", (FLOAT64, FLOAT64), INT32),
        ("clip", (INT32, float, float), INT32),
        ("make_complex", (COMPLEX64, FLOAT32), None),
        ("make_complex", (FLOAT32, FLOAT32), FLOAT32),
        ("power_1_5", (INT32,), None),
    ],
)
def test_a_missing_loop_is_a_dtype_error(name, operands, dtype):
    with pytest.raises(DTypeError):
        resolve(OPS[name], operands, dtype)


@pytest.mark.parametrize("dtype", [dtype for dtype in DTYPES if kind(dtype) in "iuf"], ids=str)
def test_a_specialized_power_has_numpys_special_values(dtype):
    with np.errstate(all="ignore"):
        x = samples.special_values(dtype)
        if kind(dtype) == "f":
            x = np.array([0.0, -0.0, np.inf, -np.inf, np.nan, 1, -1, 4, -4]).astype(dtype)
        for exponent in (1, 2, 2.0, -1, *FIXED_POWERS):
            op = specialize_power(dtype, exponent)
            if kind(dtype) != "f" and (exponent < 0 or exponent % 1):
                assert op is None
                continue
            assert resolve(op, (dtype,)) == (dtype, dtype)
            # In NumPy 2.1 only the operator takes a root for 0.5.
            expected = x**exponent if dtype in (FLOAT32, FLOAT64) else np.power(x, dtype.type(exponent))
            assert not reference.differs(op.twin(x), expected).any(), exponent


@pytest.mark.parametrize("exponent", [6, -5, 0.25, float("nan"), float("inf"), 2j])
def test_other_exponents_are_not_specialized(exponent):
    assert all(specialize_power(dtype, exponent) is None for dtype in DTYPES)
