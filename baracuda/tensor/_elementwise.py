"""Permutation, elementwise forms and reduction. Each is ordinary array code, and so it fuses."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from baracuda._array.core import READ_ONLY, DeviceArray
from baracuda._array.elementwise import check_writable
from baracuda._array.primitives import accumulator
from baracuda._compiler.layout import Layout, Shape, intern
from baracuda._routines.arguments import CACHE_SIZE, as_choice, check_fits
from baracuda._routines.conversion import as_arrays, cast
from baracuda._routines.data_types import result_type
from baracuda._routines.networks import diagonal, measure
from baracuda._routines.pairwise import Labels, aligned
from baracuda._routines.permuting import permuted
from baracuda._routines.subscripts import Equation, Modes, resolve
from baracuda.dtypes import DType, as_dtype
from baracuda.errors import ArgumentError
from baracuda.tensor._arguments import one_each, split_modes
from baracuda.tensor._operators import REDUCTIONS, apply_binary, apply_unary
from baracuda.tensor._scaling import as_factor, check_output, finish, scaled, widened, widened_by


def permute(
    *operand: Any, alpha: Any = 1, unary: Any = None, out: DeviceArray | None = None, dtype: Any = None
) -> DeviceArray:
    """Return ``alpha * unary(a)`` with its modes in another order: ``permute("nchw->nhwc", a)``.

    Unlike ``transpose``, this moves the elements: the result is a new C-contiguous array. See ``elementwise``.
    """
    modes, values = split_modes(operand)
    _check_single("permute", values)
    return _combine(modes, values, (), as_factor(alpha, "alpha"), (unary,), out, dtype)


def elementwise(
    *operands: Any,
    op: Any = "add",
    scale: Any = 1,
    unary: Any = None,
    out: DeviceArray | None = None,
    dtype: Any = None,
) -> DeviceArray:
    """Combine operands whose modes are matched by name: ``elementwise("ij,ji,j->ij", a, b, c, op=("add", "max"))``.

    Each operand becomes ``scale * unary(operand)``, and ``op`` joins those from left to right. Each option is one
    value for all, or a sequence: ``scale`` and ``unary`` have one for each operand, and ``op`` has one fewer.

    ``op`` is "add", "mul", "max" or "min". ``unary`` is None or a name such as "conj", "exp" or "relu". Either may be
    an elementwise function of arrays. An operand is broadcast along the modes that it lacks, and so is the result
    along modes that only ``out`` has. Without ``out``, the result is a new C-contiguous array.
    """
    return _combine(*split_modes(operands), op, scale, unary, out, dtype)


def _combine(modes: Modes, values: Sequence[Any], op: Any, scale: Any, unary: Any, out: Any, dtype: Any) -> DeviceArray:
    arrays, common = _arrays(values, out, dtype)
    equation, shape = _resolve(modes, tuple([each.shape for each in arrays]), None if out is None else out.shape)
    if lacking := set().union(*equation.terms).difference(equation.output):
        raise ArgumentError(
            f"the output lacks {equation.describe(min(lacking))}; to remove a mode, use reduce or contract"
        )
    if out is not None:
        check_output(out, shape)
    count = len(arrays)
    options = zip(
        arrays, equation.terms, one_each(unary, count, "unary"), one_each(scale, count, "scale"), strict=False
    )
    result, *others = [
        _along(scaled(apply_unary(function, diagonal(x, term)), as_factor(factor, "scale")), term, equation)
        for x, term, function, factor in options
    ]
    for operator, other in zip(one_each(op, count - 1, "op"), others, strict=True):
        result = apply_binary(operator, widened(result), widened(other))
    result = finish(result, 0, None, common, dtype is not None) if out is None else result
    result = permuted(result, check_fits(intern(result._layout.engine, result.dtype, shape)))
    return result if out is None else finish(result, 0, out, common, dtype is not None)


def reduce(
    *operand: Any,
    op: str = "sum",
    alpha: Any = 1,
    beta: Any = 0,
    unary: Any = None,
    out: DeviceArray | None = None,
    dtype: Any = None,
) -> DeviceArray:
    """Return ``alpha * op(unary(a)) + beta * out``, over the modes that the output lacks: ``reduce("ijk->ki", a)``.

    ``op`` is "sum", "prod", "max" or "min", and ``unary`` is as in ``elementwise``. Without ``out``, the result is a
    new C-contiguous array, whose dtype is that of NumPy's function of the same name.
    """
    modes, values = split_modes(operand)
    _check_single("reduce", values)
    (a,), common = _arrays(values, out, dtype)
    equation, shape = _resolve(modes, (a.shape,), None)
    if out is not None:
        check_output(out, shape)
    (term,) = equation.terms
    reduced = [label for label in dict.fromkeys(term) if label not in equation.output]
    terms = widened(apply_unary(unary, diagonal(a, term)))
    if dtype is None and out is not None:
        terms = cast(terms, accumulator(widened_by(terms.dtype, out.dtype)), copy=False)
    loop = _along(terms, term, equation, reduced)
    reduction = REDUCTIONS[as_choice(op, "op", REDUCTIONS)]
    result = scaled(reduction(loop, tuple(range(len(shape), loop.ndim))), as_factor(alpha, "alpha"))
    if out is None and not result._layout.c_contiguous:
        result = cast(result, result.dtype, "C")
    return finish(result, as_factor(beta, "beta"), out, common, dtype is not None)


def _check_single(name: str, operands: Sequence[Any]) -> None:
    if len(operands) != 1:
        raise ArgumentError(f"{name} takes one operand, not {len(operands)}")


def _arrays(values: Sequence[Any], out: Any, dtype: Any) -> tuple[list[DeviceArray], DType]:
    """Return the operands on one device, and ``dtype`` or else their common one."""
    if out is not None:
        check_writable(out)
    arrays = as_arrays(*values, *([] if out is None else [out]))[: len(values)]
    if dtype is None:
        return arrays, arrays[0].dtype if len(arrays) == 1 else result_type(*{each.dtype for each in arrays})
    dtype = as_dtype(dtype)
    # An operand of a higher kind stays so, since an operator such as "abs" may yet bring it down.
    wide = accumulator(dtype)
    return [cast(x, wide, copy=False) if np.can_cast(x.dtype, wide, "same_kind") else x for x in arrays], dtype


@functools.lru_cache(CACHE_SIZE)
def _resolve(modes: Modes, shapes: tuple[Shape, ...], out: Shape | None) -> tuple[Equation, Shape]:
    """Return the equation and the result's shape. ``out`` has a say in that as one more operand."""
    if modes.output is None:
        raise ArgumentError("name the modes of the result: after '->', or as the last argument")
    if out is not None and len(modes.inputs) == len(shapes):
        modes, shapes = Modes((*modes.inputs, modes.output), modes.output), (*shapes, out)
    equation = resolve(modes, [len(shape) for shape in shapes])
    lengths = measure(equation, shapes)
    return equation, tuple([lengths[label] for label in equation.output])


def _along(x: DeviceArray, term: Labels, equation: Equation, extra: Sequence[int] = ()) -> DeviceArray:
    """Return the view whose axes are the output's, and then ``extra``."""
    return x._view(_aligned(x._layout, term, (*equation.output, *extra)), flags=READ_ONLY)


@functools.lru_cache(CACHE_SIZE)
def _aligned(layout: Layout, term: Labels, labels: Labels) -> Layout:
    return aligned(layout, tuple(dict.fromkeys(term)), labels)
