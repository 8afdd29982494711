"""Which rows give the same bits in a kernel as their twins do in NumPy."""

import functools

import numpy as np

from baracuda._ops.composed import FORMULAS, rows_in
from baracuda._ops.table import FIXED_POWERS, OPS, Op

_ROUNDED = {"logaddexp", "logaddexp2", "i0", *[op.name for op in FIXED_POWERS.values()]}
_EXACT_IF_COMPLEX = {"copy", "where", "add", "subtract", "negative", "conjugate", "real", "imag", "equal", "not_equal"}


def is_exact(op: Op, is_complex: bool) -> bool:
    if OPS.get(op.name) is not op:
        return False  # a special function, or a ufunc made from Python
    if op.name in FORMULAS:
        return all(is_exact(OPS[row], is_complex) for row in rows_in(FORMULAS[op.name]))
    if is_complex:
        return op.name in _EXACT_IF_COMPLEX or (op.name == "multiply" and _numpy_fuses_products())
    return not op.vector and op.name not in _ROUNDED


@functools.cache
def _numpy_fuses_products() -> bool:
    """Kernels multiply complex numbers with fused operations, as NumPy does on a processor that has them."""
    z = np.full(4, (1 + 2.0**-30) * (1 + 1j))
    return bool((z * z).real.all())
