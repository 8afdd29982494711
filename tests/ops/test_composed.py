"""A line of ``kernels/composed.h`` is all that a ufunc needs. The other tests here run those that it has."""

import numpy as np

import baracuda as bc
from baracuda._backends.wgpu.library import Library
from baracuda._ops.composed import FORMULAS, Call, parse, rows_in
from baracuda._ops.table import OPS

LINE = "BC_COMPOSED(negated_mean, multiply(add(x, y), cast<T>(-0.5)))\n"


def test_a_line_is_read_as_a_tree():
    (formula,) = parse(f"// {LINE}{LINE}").values()
    assert formula == Call("multiply", (Call("add", ("x", "y")), -0.5))
    assert rows_in(formula) == ["multiply", "add"]


def test_wgsl_rounds_each_call_and_has_only_numpys_loops(monkeypatch):
    monkeypatch.setitem(FORMULAS, "fabs", parse(LINE.replace("x, y", "x, x"))["negated_mean"])
    library = Library(int64=True, float64=True)
    body = "keep_f32(multiply_f32(keep_f32(add_f32(x, x)), from_bits_f32(0xbf000000u /* -0.5 */)))"
    assert f"fn fabs_f32(x: f32) -> f32 {{ return {body}; }}" in library.link("fabs_f32", {})
    assert [library.has(f"fabs_{name}") for name in ("f16", "f64", "i32", "c64")] == [True, True, False, False]


def test_every_row_that_is_one_of_numpys_ufuncs_has_its_name():
    for name, op in OPS.items():
        if isinstance(op.twin, np.ufunc):
            assert name in bc.__all__, f"give {name} a line in baracuda/_routines/ufuncs.py"
            assert getattr(bc, name)._ops == (op,)
