"""Einstein summation."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from baracuda._array import primitives
from baracuda._array.core import READ_ONLY, DeviceArray
from baracuda._array.elementwise import assign, check_writable, copy, full
from baracuda._array.primitives import accumulator
from baracuda._compiler.layout import Layout
from baracuda._ops.reductions import SUM
from baracuda._routines.arguments import CACHE_SIZE, as_ints, as_order, check_cast, check_fits, relabel
from baracuda._routines.conversion import as_arrays, cast
from baracuda._routines.data_types import result_type
from baracuda._routines.manipulation import shape
from baracuda._routines.pairwise import Labels, aligned, contract, dense_layout, natural_order
from baracuda._routines.paths import Network
from baracuda._routines.subscripts import describe, parse, split_arguments
from baracuda.dtypes import DType, as_dtype
from baracuda.errors import ArgumentError, ArgumentTypeError, IndexingError, ShapeError, translate

__all__ = ["einsum", "einsum_path"]

# For each step, the places of its terms among those that are left. Its result goes last.
Path = tuple[tuple[int, ...], ...]


class PathNameError(ArgumentError, KeyError):
    """``optimize`` names no strategy."""

    __str__ = ArgumentError.__str__  # KeyError's would put the message in quotes


class IncompletePathError(ArgumentError, RuntimeError):
    """An explicit path leaves more than one operand."""


class _Plan(NamedTuple):
    views: tuple[Layout, ...]  # of the operands, with one axis for each label
    terms: tuple[Labels, ...]  # of the operands, then of each step's result
    steps: tuple[tuple[int, int], ...]
    labels: Labels
    lengths: dict[int, int]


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
    subscripts, operands = split_arguments(operands)  # type: ignore[assignment]
    if out is None:
        arrays = as_arrays(*operands)
    else:
        check_writable(out)
        arrays = as_arrays(*operands, out)[:-1]
    order = "K" if order == "K" else as_order(order, "K")
    dtype = None if dtype is None else as_dtype(dtype)
    if casting != "safe":
        check_cast(arrays[0].dtype, arrays[0].dtype, casting)
    plan = _plan(subscripts, tuple([each._layout for each in arrays]), _as_path(optimize, len(arrays)))
    if len(arrays) == 1 and out is None and len(plan.labels) == len(plan.lengths):
        layout = aligned(plan.views[0], plan.terms[0], plan.labels)
        return arrays[0]._view(layout) if plan.labels else copy(arrays[0])

    dtypes = tuple([each.dtype for each in arrays])
    dtype = _working_dtype(dtypes, None if out is None else out.dtype, dtype, casting)
    arrays = [
        x if x._layout is view else x._view(view, flags=READ_ONLY) for x, view in zip(arrays, plan.views, strict=True)
    ]
    if out is None:
        if order == "A":
            order = "F" if all(view.f_contiguous for view in plan.views) else "C"
        return _evaluate(plan, arrays, dtype, None if order == "K" else plan.labels[:: 1 if order == "C" else -1])
    if out.ndim != len(plan.labels):
        raise ShapeError(
            f"the output has {out.ndim} dimensions, but the result of {subscripts!r} has {len(plan.labels)}"
        )
    assign(out, _evaluate(plan, arrays, dtype, None))
    return out


def einsum_path(*operands: Any, optimize: Any = "greedy", einsum_call: bool = False) -> tuple[Any, Any]:
    """Return NumPy's order of contraction for operands of these shapes, and a report of its cost. No data is read."""
    subscripts, arrays = split_arguments(operands)
    shapes = [shape(each) for each in arrays]
    parse(subscripts, [len(each) for each in shapes])
    _as_path(optimize, len(arrays))
    stand_ins = [np.broadcast_to(0, each) for each in shapes]
    try:
        path, report = np.einsum_path(subscripts, *stand_ins, optimize=optimize, einsum_call=einsum_call)  # type: ignore[arg-type]
    except (TypeError, ValueError, IndexError) as error:
        raise translate(error) from None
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
    path = tuple([as_ints(step) for step in optimize[1:]])
    for step in path:
        if not step or len(set(step)) < len(step) or not all(0 <= place < count for place in step):
            raise IndexingError(f"the step {step} of the path must pick distinct operands among the {count} left")
        count -= len(step) - 1
    if count > 1:
        raise IncompletePathError(f"the path {optimize!r} leaves {count} operands, and must leave one")
    return path


@functools.lru_cache(CACHE_SIZE)
def _working_dtype(dtypes: tuple[DType, ...], out: DType | None, dtype: DType | None, casting: str) -> DType:
    """NumPy adds to the output, so that is read as the operands are, as well as written."""
    read = dtypes if out is None else (*dtypes, out)
    dtype = as_dtype(result_type(*read)) if dtype is None else dtype
    for each in read:
        check_cast(each, dtype, casting)
    if out is not None:
        check_cast(dtype, out, casting)
    return dtype


@functools.lru_cache(CACHE_SIZE)
def _plan(subscripts: str, layouts: tuple[Layout, ...], path: Path | None) -> _Plan:
    written, labels = parse(subscripts, [len(each.shape) for each in layouts])
    views = [_diagonal(layout, term) for layout, term in zip(layouts, written, strict=True)]
    terms = [tuple(dict.fromkeys(term)) for term in written]
    lengths: dict[int, int] = {}
    for view, term in zip(views, terms, strict=True):
        for label, n in zip(term, view.shape, strict=True):
            if lengths.get(label, 1) == 1:
                lengths[label] = n
            elif n not in (1, lengths[label]):
                raise ShapeError(
                    f"operands of shapes {', '.join(str(each.shape) for each in layouts)} do not fit {subscripts!r}: "
                    f"{describe(label)} has lengths {lengths[label]} and {n}"
                )

    varying = [
        frozenset(label for label, n in zip(term, view.shape, strict=True) if n != 1)
        for view, term in zip(views, terms, strict=True)
    ]
    network = Network(varying, frozenset(labels), lengths)
    left = list(range(len(terms)))
    for step in path or (tuple(left),):
        joined = network.contract([left[place] for place in sorted(step)])
        left = [*(number for place, number in enumerate(left) if place not in step), joined]
    # Keeping the order of the output, and then of the operands, tends to save a transposition later.
    ranking = dict.fromkeys((*labels, *lengths))
    terms += [tuple([label for label in ranking if label in term]) for term in network.terms[len(terms) : -1]]
    return _Plan(tuple(views), (*terms, labels), tuple(network.steps), labels, lengths)


def _diagonal(layout: Layout, term: Labels) -> Layout:
    """Return the view in which the axes that share a label are one."""
    lengths: dict[int, int] = {}
    strides = dict.fromkeys(term, 0)
    for label, n, stride in zip(term, layout.shape, layout.strides, strict=True):
        if lengths.setdefault(label, n) != n:
            raise ShapeError(
                f"the axes labelled {describe(label)} in an operand of shape {layout.shape} differ in length"
            )
        strides[label] += stride
    return layout.restride(tuple(lengths.values()), tuple(strides.values()))


def _evaluate(plan: _Plan, arrays: Sequence[DeviceArray], dtype: DType, order: Labels | None) -> DeviceArray:
    terms, labels = plan.terms, plan.labels
    if len(arrays) == 2:
        return contract(arrays[0], arrays[1], terms[0], terms[1], labels, dtype, order)
    if 0 in plan.lengths.values():
        out = _result_layout(plan, dtype, order)
        return relabel(full(out, 0), out)
    if len(arrays) == 1:
        summed = sorted(label for label in terms[0] if label not in labels)
        loop = arrays[0]._view(aligned(plan.views[0], terms[0], (*labels, *summed)), flags=READ_ONLY)
        result = (
            primitives.reduce(SUM, loop, tuple(range(len(labels), loop.ndim)), dtype) if summed else cast(loop, dtype)
        )
    else:
        # Partial results in half precision would be rounded, and could overflow, where NumPy's are not.
        wide = accumulator(dtype)
        pending = dict(enumerate(arrays if wide == dtype else [cast(each, dtype, copy=False) for each in arrays]))
        for number, (i, j) in enumerate(plan.steps, len(arrays)):
            wanted = order if number == len(terms) - 1 else None
            result = contract(pending.pop(i), pending.pop(j), terms[i], terms[j], terms[number], wide, wanted)
            pending[number] = result
    if order is None:
        return cast(result, dtype, copy=False)
    out = _result_layout(plan, dtype, order)
    return result if result.dtype == dtype and result._layout.same_elements(out) else copy(result, out)


def _result_layout(plan: _Plan, dtype: DType, order: Labels | None) -> Layout:
    if order is None:
        order = natural_order(plan.views, plan.terms[: len(plan.views)], plan.lengths, plan.labels)
    return check_fits(dense_layout(plan.views[0].engine, dtype, plan.lengths, plan.labels, order))
