"""The product of a vector with a vector or a matrix, recorded at little cost even if its sizes are new.

Textbook algorithms take these of slices that grow or shrink at every step.
"""

import functools

from baracuda._array.core import SCALAR, DeviceArray, record_pair
from baracuda._compiler.by_size import Memo
from baracuda._compiler.layout import Layout, intern
from baracuda._compiler.site import Input, Site, Source
from baracuda._compiler.template import Template
from baracuda._ops.reductions import SUM
from baracuda._ops.table import OPS
from baracuda.dtypes import COMPLEX64, COMPLEX128, FLOAT32, FLOAT64, DType

_DTYPES = frozenset((FLOAT32, FLOAT64, COMPLEX64, COMPLEX128))


def vector_product(a: DeviceArray, b: DeviceArray) -> DeviceArray | None:
    """Return ``a @ b``, or None if this is not a plain case."""
    left, right = a._layout, b._layout
    if len(left.shape) * len(right.shape) > 2 or (found := _sites[left, right]) is None:
        return None
    multiplying, summing, layout = found
    result = record_pair(multiplying, (a._buffer, b._buffer), (0, a._offset, b._offset), summing)
    result._layout = layout
    result._flags = 0 if layout.shape else SCALAR
    return result


@Memo
def _sites(a: Layout, b: Layout) -> tuple[Site, Site, Layout] | None:
    engine, dtype = a.engine, a.dtype
    if not (a.shape and b.shape and a.size and b.size) or (k := a.shape[-1]) != b.shape[0]:
        return None
    if b.engine is not engine or b.dtype is not dtype or dtype not in _DTYPES:
        return None
    backend, m, n = engine.backend, a.size // k, b.size // k
    if backend.multiplies(dtype, m, n, k) or m * n * dtype.itemsize > backend.total_memory:
        return None
    if len(a.shape) == len(b.shape):
        products, sums, result = intern(engine, dtype, (k,)), intern(engine, dtype, (1,)), intern(engine, dtype, ())
    else:
        shape = (m * n, k)
        if len(a.shape) == 2:
            down, along = a.strides
        else:
            along, down = b.strides
            b = intern(engine, dtype, shape, (down, along))
        products = intern(engine, dtype, shape, (1, m * n) if 0 < abs(down) < abs(along) else (k, 1))
        sums, result = intern(engine, dtype, (m * n, 1)), intern(engine, dtype, (m * n,))
    multiplying, summing = _templates(dtype, len(products.shape))
    return multiplying.site(products, (a, b)), summing.site(sums, (products,)), result


@functools.cache
def _templates(dtype: DType, rank: int) -> tuple[Template, Template]:
    operand = Input(Source.ARRAY, dtype)
    multiplying = Template(OPS["multiply"], (operand, operand), (dtype,) * 3)
    return multiplying, Template(SUM, (operand,), (dtype, dtype), axes=(rank - 1,))
