"""Connected components by ``kernels/ndimage/label.cuh``."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import apply
from baracuda._backends.launching import instance, job_launcher, kernel_only
from baracuda._backends.protocol import Task
from baracuda._compiler.layout import Layout, Shape, dense_strides, intern
from baracuda._ops.reductions import SUM
from baracuda._ops.table import OPS
from baracuda._rounding import ceil_div
from baracuda._routines.arguments import check_fits
from baracuda.dtypes import INT32, INT64, UINT32
from baracuda.ndimage._operands import Table, dense, on_device

if TYPE_CHECKING:
    from baracuda._backends.cuda.gpu import Gpu

_THREADS = 256


def _earlier_rows(structure: np.ndarray, shape: Shape) -> np.ndarray:
    """Return a ``Row`` for each row of the structure that is before the centre's and not empty."""
    rows, rank = structure.reshape(-1, 3), len(shape) - 1
    neighbours = rows[: len(rows) // 2] @ np.array([1, 2, 4])
    (kept,) = np.nonzero(neighbours)
    steps = kept[:, None] // 3 ** np.arange(rank)[::-1] % 3 - 1
    strides, bits = np.array(dense_strides(shape, range(len(shape)))[:-1], INT64), 1 << np.arange(rank)
    return np.stack([steps @ strides, (steps < 0) @ bits, (steps > 0) @ bits, neighbours[kept]], axis=1)


def roots(x: DeviceArray, structure: np.ndarray) -> DeviceArray:
    """Return the flat index of the first element of each element's component, or -1 for a zero.

    The structure is symmetric, and three long on each axis. The array has an axis and an element.
    """
    engine = x._layout.engine
    moves = [n > 1 for n in x.shape] if x.size > 1 else [True] + [False] * (x.ndim - 1)
    shape = tuple([n for n, moving in zip(x.shape, moves, strict=True) if moving])
    structure = structure[tuple([slice(None) if moving else 1 for moving in moves])]
    rows, joins = _earlier_rows(structure, shape), bool(structure.flat[structure.size // 2 - 1])
    table = on_device(Table.of(rows if len(rows) else np.zeros((1, 4), INT64)), INT64, engine)
    layout = check_fits(intern(engine, INT32 if x.size + _THREADS < 1 << 31 else INT64, x.shape))
    return primitives.call(_ROOTS, layout, (dense(x), table), shape, len(rows), joins)


def numbered(found: DeviceArray) -> tuple[DeviceArray, DeviceArray]:
    """Return the labels that some roots give, and their number."""
    marks = primitives.call(_MARKS, intern(found._layout.engine, UINT32, (ceil_div(found.size, 32),)), (found,))
    totals = primitives.scan(SUM, apply(OPS["bitwise_count"], (marks,)), 0, found.dtype)
    return primitives.call(_LABELS, found._layout, (found, marks, totals)), totals[-1]


def _launcher(gpu: "Gpu", job: str, function: str, fields: Sequence[int], size: int) -> Callable[..., None]:
    return job_launcher(
        gpu, "ndimage/label.cuh", "labelling", job, function, fields, ceil_div(size, _THREADS), _THREADS
    )


def _plan_roots(gpu: "Gpu", out: Layout, x: Layout, _: Layout, shape: Shape, rows: int, joins: bool) -> Task:
    job, fields = instance("Forest", len(shape)), (0, 0, 0, x.size, rows, joins, *shape)
    functions = instance("plant", x.dtype, out.dtype), instance("join", out.dtype), instance("flatten", out.dtype)
    launches = [_launcher(gpu, job, function, fields, x.size) for function in functions]

    def run(out: int, x: int, table: int, _: int) -> None:
        for launch in launches:
            launch(out, x, table)

    return Task(run, launches=len(launches))


def _plan_numbering(function: str) -> Callable[..., Task]:
    def plan(gpu: "Gpu", out: Layout, found: Layout, *_: Layout) -> Task:
        launch = _launcher(gpu, "Numbering", instance(function, found.dtype), (0, 0, 0, 0, found.size), found.size)
        return Task(lambda *addresses: launch(*addresses[:-1]))

    return plan


_ROOTS = kernel_only("connected_components", _plan_roots)
_MARKS = kernel_only("mark_roots", _plan_numbering("mark"))
_LABELS = kernel_only("number_components", _plan_numbering("number"))
