"""Work that no generated kernel does: a hand-written kernel or a vendor's library on a GPU, and NumPy on the CPU."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from baracuda._backends.protocol import Task
from baracuda._compiler.layout import Layout
from baracuda.dtypes import kind

if TYPE_CHECKING:
    from baracuda._backends.cuda.gpu import Gpu


@dataclass(frozen=True, eq=False)
class Procedure:
    """The operation of a CALL site. It fills one new array or updates an old one, and changes no input.

    ``on_host(out, *inputs, *scalars, *settings)`` takes ndarrays. ``on_cuda(gpu, out, *inputs, *settings)`` takes their
    layouts, runs once for each site, and imports what it needs, so that the CPU never loads CUDA's modules. Scalars
    are NumPy's, and may differ at each run.
    """

    name: str
    on_host: Callable[..., Any]
    on_cuda: Callable[..., Task]


def sortable(values: np.ndarray) -> np.ndarray:
    """Widen the floats that NumPy's sorts do not treat as they do float32's, whose NaNs go last."""
    return values.astype(np.float32) if kind(values.dtype) == "f" and values.itemsize < 4 else values


def _sort_on_host(out: np.ndarray, values: np.ndarray) -> None:
    from baracuda._backends.cpu.sorting import sort

    keys = sortable(values)
    if keys is values:
        sort(out, keys)
    else:
        sort(keys, keys)
        out[...] = keys


def _argsort_on_host(out: np.ndarray, values: np.ndarray) -> None:
    from baracuda._backends.cpu.sorting import argsort

    argsort(out, sortable(values))


def _sort_on_cuda(gpu: "Gpu", out: Layout, values: Layout, indices: bool = False) -> Task:
    from baracuda._backends.cuda.sort import plan_sort

    length = values.shape[-1]
    return plan_sort(gpu, values.dtype, values.size // length, length, indices)


def _matmul_on_cuda(gpu: Any, out: Layout, a: Layout, b: Layout) -> Task:
    from baracuda._backends.cuda.matmul import plan_matmul

    return plan_matmul(gpu, out.dtype, out.shape, a.shape[-1], out.strides, a.strides, b.strides)


SORT = Procedure("sort", _sort_on_host, _sort_on_cuda)
ARGSORT = Procedure("argsort", _argsort_on_host, lambda gpu, out, values: _sort_on_cuda(gpu, out, values, True))
MATMUL = Procedure("matmul", lambda out, a, b: np.matmul(a, b, out=out), _matmul_on_cuda)
