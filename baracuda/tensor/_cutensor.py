"""One step of a contraction, put in the form that cuTENSOR takes. On the CPU, NumPy stands in for it."""

from typing import Any

import numpy as np

from baracuda._array import primitives
from baracuda._array.core import READ_ONLY, DeviceArray
from baracuda._array.elementwise import copy
from baracuda._array.exchange import check_library
from baracuda._array.operands import is_aligned
from baracuda._array.primitives import accumulator
from baracuda._backends.procedures import Procedure
from baracuda._backends.protocol import Task
from baracuda._compiler.layout import Layout
from baracuda._routines import pairwise
from baracuda._routines.arguments import check_fits, layout_like, relabel
from baracuda._routines.conversion import cast
from baracuda._routines.pairwise import Labels, aligned, dense_layout, natural_order, summed_alone, varying
from baracuda.dtypes import DType, kind
from baracuda.errors import DTypeError

# Of every operand, in bytes. cuTENSOR picks its kernel by this, so if it varied, so would the order of a sum.
ALIGNMENT = 256


def contract(
    a: DeviceArray, b: DeviceArray, left: Labels, right: Labels, labels: Labels, dtype: DType, order: Labels | None
) -> DeviceArray:
    """As ``pairwise.contract``, which is left the steps that are empty or sum over no shared mode."""
    if kind(dtype) not in "fc" or dtype.itemsize == 1:
        raise DTypeError(f"cuTENSOR does not contract {dtype}; use backend='native', or a floating-point dtype")
    in_a, in_b = varying(a._layout, left), varying(b._layout, right)
    if not a.size or not b.size or all(label in labels for label in in_a if label in in_b):
        return pairwise.contract(a, b, left, right, labels, dtype, order)

    engine = a._layout.engine
    check_library(engine, "cuTENSOR")
    lengths = dict.fromkeys(labels, 1) | {
        label: n for label, n in zip(left + right, a.shape + b.shape, strict=True) if n > 1
    }
    order = order or natural_order((a._layout, b._layout), (left, right), lengths, labels)
    a, b = summed_alone(a, left, (*in_b, *labels), dtype), summed_alone(b, right, (*in_a, *labels), dtype)
    working = dtype if a.dtype == b.dtype == dtype else accumulator(dtype)
    (a, left), (b, right) = _operand(a, left, working), _operand(b, right, working)
    full = check_fits(dense_layout(engine, working, lengths, labels, order))
    kept = tuple(varying(full, labels))
    out = aligned(full, labels, kept)
    numbers = {label: number for number, label in enumerate(dict.fromkeys(left + right))}
    modes = tuple([tuple([numbers[label] for label in term]) for term in (left, right, kept)])
    if (gpu := getattr(engine.backend, "gpu", None)) is not None:
        with engine.lock:  # planning now makes this statement the one to raise
            engine.backend.activate()
            _on_cuda(gpu, out, a._layout, b._layout, modes)
    return cast(relabel(primitives.call(_CONTRACT, out, (a, b), modes), full), dtype, copy=False)


def _operand(x: DeviceArray, term: Labels, dtype: DType) -> tuple[DeviceArray, Labels]:
    """Return it dense, aligned, and with no mode of length one."""
    kept = tuple(varying(x._layout, term))
    x = x._view(aligned(x._layout, term, kept), flags=READ_ONLY)
    if x.dtype != dtype or not x._layout.dense or not is_aligned(x, ALIGNMENT):
        x = copy(x, layout_like(x._layout, dtype, "K"))
    return x, kept


def _on_host(out: np.ndarray, a: np.ndarray, b: np.ndarray, modes: tuple[Labels, ...]) -> None:
    wide = accumulator(out.dtype)
    left, right, labels = map(list, modes)
    out[...] = np.einsum(np.asarray(a, wide), left, np.asarray(b, wide), right, labels, optimize=True)


def _on_cuda(gpu: Any, out: Layout, a: Layout, b: Layout, modes: tuple[Labels, ...]) -> Task:
    from baracuda.tensor._cutensor_plans import plan_contraction

    return plan_contraction(gpu, (a, b, out), modes, ALIGNMENT)


_CONTRACT = Procedure("cutensor_contract", _on_host, _on_cuda)
