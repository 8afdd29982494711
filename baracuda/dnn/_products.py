"""The matrix product of the layers that are written in array code."""

from baracuda._array.core import DeviceArray
from baracuda._array.exchange import card_of
from baracuda.blas._gemm import gemm
from baracuda.dtypes import FLOAT32


def product(a: DeviceArray, b: DeviceArray, tf32: bool) -> DeviceArray:
    """Return ``a @ b``. With ``tf32``, a GPU may round float32 operands to 11 bits, which half precision fits in."""
    if tf32 and a.dtype == FLOAT32 and card_of(a._layout.engine) is not None:
        return gemm(1, a, b, tf32=True)
    return a @ b
