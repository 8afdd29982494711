"""The product of two dense matrices, computed only where a sparse one has entries."""

from typing import TYPE_CHECKING, Any

import numpy as np

from baracuda._array import primitives
from baracuda._array.elementwise import full
from baracuda._backends.launching import instance
from baracuda._backends.procedures import Procedure
from baracuda._backends.protocol import Task
from baracuda._compiler.layout import Layout, intern
from baracuda._rounding import ceil_div
from baracuda._routines.conversion import as_arrays, cast
from baracuda._routines.data_types import result_type
from baracuda.blas._arguments import as_scalar
from baracuda.dtypes import as_dtype
from baracuda.errors import ShapeError
from baracuda.sparse._launching import launcher, pack_width, packed
from baracuda.sparse._products import scaled, sparse_argument

if TYPE_CHECKING:
    from baracuda._backends.cuda.gpu import Gpu

_LOADS_PER_LANE = 2
_ELEMENTS_AT_ONCE = 1 << 16  # on the CPU, so that the gathered rows stay in its cache


def _sample_on_host(out: np.ndarray, rows: np.ndarray, columns: np.ndarray, a: np.ndarray, b: np.ndarray) -> None:
    step = ceil_div(_ELEMENTS_AT_ONCE, a.shape[1])
    for start in range(0, out.size, step):
        part = slice(start, start + step)
        np.einsum("ij,ij->i", a[rows[part]], b[columns[part]], out=out.reshape(-1)[part])


def _plan_samples(gpu: "Gpu", out: Layout, rows: Layout, columns: Layout, a: Layout, b: Layout) -> Task:
    length = a.shape[1]
    width = pack_width(out.dtype, length)
    lanes = min(32, 1 << ((length - 1) // (width * _LOADS_PER_LANE)).bit_length())
    job, function = instance("Samples", out.dtype, rows.dtype), instance("sample_products", width, lanes)
    launch = launcher(gpu, "dense_products", job, function, out.size * lanes, (*[0] * 5, out.size, length))
    return Task(lambda *addresses: launch(*addresses[:-1]))


_SAMPLE = Procedure("sampled product", _sample_on_host, _plan_samples)


def sddmm(c: Any, a: Any, b: Any, *, alpha: Any = 1, beta: Any = 0) -> Any:
    """Return ``alpha * (a @ b) + beta * c`` at the stored entries of the sparse matrix ``c``, in its format.

    ``a`` and ``b`` are dense matrices. Duplicates in ``c`` are one entry. With ``beta`` zero, its values are not read.
    """
    c = sparse_argument(c, "c", a, b)._canonical()
    values, a, b = as_arrays(c._values(), a, b)
    if not (c.ndim == a.ndim == b.ndim == 2 and a.shape[1] == b.shape[0] and c.shape == (a.shape[0], b.shape[1])):
        raise ShapeError(
            f"c, a and b must have shapes (m, n), (m, k) and (k, n), not {c.shape}, {a.shape} and {b.shape}"
        )
    alpha, beta = as_scalar(alpha, "alpha", values), as_scalar(beta, "beta", values)
    dtype = as_dtype(result_type(a.dtype, b.dtype))
    layout = intern(values._layout.engine, primitives.accumulator(dtype), values.shape)
    if not (a.size and values.size):
        samples = full(layout, 0)
    else:
        samples = primitives.call(
            _SAMPLE, layout, (*c._entries()[0], packed(a, layout.dtype), packed(b.T, layout.dtype))
        )
    return c._with_data(scaled(alpha, cast(samples, dtype, copy=False), beta, values))
