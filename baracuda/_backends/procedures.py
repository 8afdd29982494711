"""Work that no generated kernel does: a hand-written kernel or a vendor's library on a GPU, and NumPy on the CPU."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from baracuda._backends.protocol import Task
from baracuda._compiler.layout import Layout

if TYPE_CHECKING:
    pass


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


def _matmul_on_cuda(gpu: Any, out: Layout, a: Layout, b: Layout) -> Task:
    from baracuda._backends.cuda.matmul import plan_matmul

    return plan_matmul(gpu, out.dtype, out.shape, a.shape[-1], out.strides, a.strides, b.strides)


MATMUL = Procedure("matmul", lambda out, a, b: np.matmul(a, b, out=out), _matmul_on_cuda)
