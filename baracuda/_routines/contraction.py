"""Einstein summation."""

import functools
from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import assign, check_writable, copy
from baracuda._array.tracing import traced
from baracuda._compiler.layout import Shape
from baracuda._routines.arguments import CACHE_SIZE, as_order, check_cast
from baracuda._routines.conversion import as_arrays
from baracuda._routines.data_types import result_type
from baracuda._routines.manipulation import shape
from baracuda._routines.networks import Path, Plan, as_path, diagonal, evaluate, make_plan
from baracuda._routines.pairwise import aligned
from baracuda._routines.subscripts import read, resolve, split_arguments
from baracuda.dtypes import DType, as_dtype
from baracuda.errors import ArgumentError, ArgumentTypeError, ShapeError, translated

__all__ = ["einsum", "einsum_path"]


class PathNameError(ArgumentError, KeyError):
    """``optimize`` names no strategy."""

    __str__ = ArgumentError.__str__  # KeyError's would put the message in quotes


def einsum(
    *operands: Any,
    out: Any = None,
    optimize: Any = False,
    dtype: Any = None,
    order: Any = "K",
    casting: str = "safe",
) -> DeviceArray:
    """Return the product of the operands, summed over the labels that the output lacks: ``einsum("ij,jk->ik", a, b)``.

    Without "->", the output has the axes of "...", then the labels that occur once, in alphabetical order. The labels
    may instead follow each operand, as a list of integers. One operand with nothing to sum gives a view.

    The operands are always contracted in pairs, in a cheap order, unless ``optimize`` is a path from ``einsum_path``.
    """
    usual = out is None and dtype is None and type(optimize) is bool and order == "K" and casting == "safe"
    if usual and tuple(map(type, operands)) == (str, DeviceArray, DeviceArray):
        return _of_two(operands[1], operands[2], operands[0])
    return _einsum(operands, out, optimize, dtype, order, casting)


@traced
def _of_two(a: DeviceArray, b: DeviceArray, subscripts: str) -> DeviceArray:
    return _einsum((subscripts, a, b), None, False, None, "K", "safe")


def _einsum(arguments: tuple[Any, ...], out: Any, optimize: Any, dtype: Any, order: Any, casting: str) -> DeviceArray:
    subscripts, operands = split_arguments(arguments)
    if out is None:
        arrays = as_arrays(*operands)
    else:
        check_writable(out)
        arrays = as_arrays(*operands, out)[:-1]
    order = "K" if order == "K" else as_order(order, "K")
    dtype = None if dtype is None else as_dtype(dtype)
    if casting != "safe":
        check_cast(arrays[0].dtype, arrays[0].dtype, casting)
    plan = _plan(subscripts, tuple([each.shape for each in arrays]), _as_path(optimize, len(arrays)))
    labels = plan.equation.output
    arrays = list(map(diagonal, arrays, plan.equation.terms))
    if len(arrays) == 1 and out is None and len(labels) == len(plan.lengths):
        return arrays[0]._view(aligned(arrays[0]._layout, plan.terms[0], labels)) if labels else copy(arrays[0])

    dtypes = tuple([each.dtype for each in arrays])
    dtype = _working_dtype(dtypes, None if out is None else out.dtype, dtype, casting)
    if out is None:
        if order == "A":
            order = "F" if all(each._layout.f_contiguous for each in arrays) else "C"
        return evaluate(plan, arrays, dtype, None if order == "K" else labels[:: 1 if order == "C" else -1])
    if out.ndim != len(labels):
        raise ShapeError(f"the output has {out.ndim} dimensions, but the result of {subscripts!r} has {len(labels)}")
    assign(out, evaluate(plan, arrays, dtype, None))
    return out


def einsum_path(*operands: Any, optimize: Any = "greedy", einsum_call: bool = False) -> tuple[Any, Any]:
    """Return NumPy's order of contraction for operands of these shapes, and a report of its cost. No data is read."""
    subscripts, arrays = split_arguments(operands)
    shapes = [shape(each) for each in arrays]
    resolve(read(subscripts), [len(each) for each in shapes])
    _as_path(optimize, len(arrays))
    stand_ins = [np.broadcast_to(0, each) for each in shapes]
    with translated():
        path, report = np.einsum_path(subscripts, *stand_ins, optimize=optimize, einsum_call=einsum_call)  # type: ignore[arg-type]
    return list(arrays) if einsum_call else path, report


def _as_path(optimize: Any, count: int) -> Path | None:
    """Check ``optimize``, and return the path if it is one."""
    if optimize is None or isinstance(optimize, bool):
        return None
    name = optimize[0] if isinstance(optimize, list | tuple) and optimize else optimize
    if not isinstance(name, str):
        raise ArgumentTypeError(
            f"optimize must be a bool, 'greedy', 'optimal' or a path from einsum_path: {optimize!r}"
        )
    if name in ("greedy", "optimal"):
        return None
    if name != "einsum_path" or name is optimize:
        raise PathNameError(f"optimize must name 'greedy' or 'optimal', not {name!r}")
    return as_path(optimize[1:], count)


@functools.lru_cache(CACHE_SIZE)
def _working_dtype(dtypes: tuple[DType, ...], out: DType | None, dtype: DType | None, casting: str) -> DType:
    """NumPy adds to the output, so that is read as the operands are, as well as written."""
    inputs = dtypes if out is None else (*dtypes, out)
    dtype = as_dtype(result_type(*inputs)) if dtype is None else dtype
    for each in inputs:
        check_cast(each, dtype, casting)
    if out is not None:
        check_cast(dtype, out, casting)
    return dtype


@functools.lru_cache(CACHE_SIZE)
def _plan(subscripts: str, shapes: tuple[Shape, ...], path: Path | None) -> Plan:
    return make_plan(resolve(read(subscripts), [len(each) for each in shapes]), shapes, path or "auto")
