"""One row per scalar operation. Its C++ is ``bc::op::<name>``, in ``kernels/``.

A ufunc that is a formula of others needs no row here, only a line in ``kernels/composed.h``.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from baracuda._ops import twins
from baracuda._ops.composed import FORMULAS, rows_in


@dataclass(frozen=True, eq=False)
class Op:
    name: str
    twin: Callable[..., Any]  # NumPy's version, called as twin(*inputs, out=...)
    arity: int
    cost: int  # roughly, in float32 instructions
    vector: bool = False  # whether float32 and float64 have a block form, as in kernels/vector_math.h
    header: str | None = None  # the file of kernels/ to include after prelude.h
    # For a function of a position: how many neighbours share its work. Then it has a block form, as in
    # kernels/random/blocks.h.
    share: int = 0
    routines: tuple[Any, ...] = ()  # for a ufunc made from Python: the ``ir.Routine``s that define it

    def __repr__(self) -> str:
        return f"<op {self.name}>"


def _ufunc(ufunc: np.ufunc, cost: int, *, vector: bool = False, header: str | None = None) -> Op:
    return Op(ufunc.__name__, ufunc, ufunc.nin, cost, vector, header)


def _power(name: str, exponent: float, cost: int) -> tuple[float, Op]:
    return exponent, Op(name, twins.fixed_power(exponent), 1, cost, header="fixed_powers.h")


_PARTS = "float_parts.h"

# These are the exponents whose products and roots stay within 4 ULP.
FIXED_POWERS: dict[float, Op] = dict(
    (
        _power("power_0", 0, 0),
        _power("power_3", 3, 2),
        _power("power_4", 4, 3),
        _power("power_5", 5, 4),
        _power("power_minus_2", -2, 12),
        _power("power_minus_3", -3, 13),
        _power("power_minus_4", -4, 14),
        _power("power_0_5", 0.5, 10),
        _power("power_1_5", 1.5, 11),
        _power("power_2_5", 2.5, 12),
        _power("power_3_5", 3.5, 13),
        _power("power_minus_0_5", -0.5, 18),
        _power("power_minus_1_5", -1.5, 22),
        _power("power_minus_2_5", -2.5, 23),
    )
)

_ROWS = (
    # Selection and conversion
    Op("copy", twins.copy, 1, 0),
    Op("where", twins.where, 3, 1),
    Op("clip", np.clip, 3, 4),
    Op("real", twins.real, 1, 0),
    Op("imag", twins.imag, 1, 0),
    Op("make_complex", twins.make_complex, 2, 0),
    # Arithmetic
    _ufunc(np.add, 1),
    _ufunc(np.subtract, 1),
    _ufunc(np.multiply, 1),
    _ufunc(np.divide, 8),
    _ufunc(np.floor_divide, 50),
    _ufunc(np.remainder, 40),
    _ufunc(np.fmod, 35),
    _ufunc(np.negative, 1),
    _ufunc(np.positive, 0),
    _ufunc(np.conjugate, 1),
    _ufunc(np.absolute, 1),
    _ufunc(np.sign, 3),
    _ufunc(np.heaviside, 3),
    _ufunc(np.reciprocal, 8),
    _ufunc(np.sqrt, 8),
    _ufunc(np.gcd, 200),
    _ufunc(np.lcm, 220),
    # Order
    _ufunc(np.equal, 1),
    _ufunc(np.not_equal, 1),
    _ufunc(np.less, 1),
    _ufunc(np.less_equal, 1),
    _ufunc(np.greater, 1),
    _ufunc(np.greater_equal, 1),
    _ufunc(np.maximum, 2),
    _ufunc(np.minimum, 2),
    _ufunc(np.fmax, 2),
    _ufunc(np.fmin, 2),
    # Logic and bits
    _ufunc(np.logical_and, 1),
    _ufunc(np.logical_or, 1),
    _ufunc(np.logical_xor, 1),
    _ufunc(np.logical_not, 1),
    _ufunc(np.bitwise_and, 1),
    _ufunc(np.bitwise_or, 1),
    _ufunc(np.bitwise_xor, 1),
    _ufunc(np.invert, 1),
    _ufunc(np.left_shift, 2),
    _ufunc(np.right_shift, 2),
    _ufunc(np.bitwise_count, 2),
    # Floating-point representation
    _ufunc(np.isnan, 1),
    _ufunc(np.isinf, 1),
    _ufunc(np.isfinite, 1),
    _ufunc(np.signbit, 1),
    _ufunc(np.copysign, 1),
    _ufunc(np.rint, 1),
    _ufunc(np.floor, 1),
    _ufunc(np.ceil, 1),
    _ufunc(np.trunc, 1),
    _ufunc(np.nextafter, 8, header=_PARTS),
    _ufunc(np.spacing, 8, header=_PARTS),
    _ufunc(np.ldexp, 12, header=_PARTS),
    Op("modf_fraction", twins.one_output(np.modf, 0), 1, 4, header=_PARTS),
    Op("modf_whole", twins.one_output(np.modf, 1), 1, 1, header=_PARTS),
    Op("frexp_mantissa", twins.one_output(np.frexp, 0), 1, 8, header=_PARTS),
    Op("frexp_exponent", twins.one_output(np.frexp, 1), 1, 8, header=_PARTS),
    # Powers and logarithms
    _ufunc(np.power, 60, vector=True),
    _ufunc(np.float_power, 120, vector=True),
    _ufunc(np.cbrt, 20, vector=True),
    _ufunc(np.hypot, 25, vector=True),
    _ufunc(np.exp, 12, vector=True),
    _ufunc(np.exp2, 6, vector=True),
    _ufunc(np.expm1, 20, vector=True),
    _ufunc(np.log, 20, vector=True),
    _ufunc(np.log2, 20, vector=True),
    _ufunc(np.log10, 20, vector=True),
    _ufunc(np.log1p, 25, vector=True),
    _ufunc(np.logaddexp, 45),
    _ufunc(np.logaddexp2, 45),
    *FIXED_POWERS.values(),
    # Angles
    _ufunc(np.sin, 25, vector=True),
    _ufunc(np.cos, 25, vector=True),
    _ufunc(np.tan, 30, vector=True),
    _ufunc(np.arcsin, 25, vector=True),
    _ufunc(np.arccos, 25, vector=True),
    _ufunc(np.arctan, 25, vector=True),
    _ufunc(np.arctan2, 40, vector=True),
    _ufunc(np.sinh, 25, vector=True),
    _ufunc(np.cosh, 20, vector=True),
    _ufunc(np.tanh, 18, vector=True),
    _ufunc(np.arcsinh, 40, vector=True),
    _ufunc(np.arccosh, 40, vector=True),
    _ufunc(np.arctanh, 35, vector=True),
    _ufunc(np.deg2rad, 1),
    _ufunc(np.rad2deg, 1),
    # The one special function that is NumPy's
    Op("i0", twins.i0, 1, 120, header="special/modified_bessel.h"),
)

OPS: dict[str, Op] = {op.name: op for op in _ROWS}
for _name, _formula in FORMULAS.items():
    OPS[_name] = _ufunc(getattr(np, _name), sum(OPS[row].cost for row in rows_in(_formula)))
