"""Powers whose exponent is known when they are recorded, and which products and roots compute faster."""

from typing import Any

from baracuda._ops.table import FIXED_POWERS, OPS, Op
from baracuda.dtypes import DType, kind

_WHOLE: dict[Any, Op] = {1: OPS["copy"], 2: OPS["square"], **{n: FIXED_POWERS[n] for n in (0, 3, 4, 5)}}
_NARROW: dict[Any, Op] = {**FIXED_POWERS, **_WHOLE, -1: OPS["reciprocal"]}
# NumPy itself takes a root for a scalar 0.5 in float32 and float64, so that -0.0 gives -0.0 and -inf gives NaN.
_WIDE: dict[Any, Op] = {**_NARROW, 0.5: OPS["sqrt"]}
_COMPLEX: dict[Any, Op] = {2: OPS["square"], 0.5: OPS["sqrt"]}


def specialize_power(dtype: DType, exponent: Any) -> Op | None:
    """Return the unary operation that raises ``dtype`` to the number ``exponent``, if there is one.

    ``dtype`` is that of the loop that ``power`` resolved to, and is also the dtype of the result.
    """
    letter = kind(dtype)
    if letter == "f":
        choices = _WIDE if dtype.itemsize > 2 else _NARROW
    elif letter == "c":
        choices = _COMPLEX
    elif letter == "b":
        return None
    else:
        choices = _WHOLE
    return choices.get(exponent)
