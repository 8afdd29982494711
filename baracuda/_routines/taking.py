"""Taking and putting elements by index or by mask."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from baracuda._array import primitives
from baracuda._array.advanced_indexing import fit, is_array
from baracuda._array.core import READ_ONLY, DeviceArray
from baracuda._array.elementwise import Fixed, apply, blank, check_writable, copy
from baracuda._array.host_copies import changes_first
from baracuda._array.masks import count_true
from baracuda._array.operands import PYTHON_SCALARS, common_engine
from baracuda._array.reach import check_indices
from baracuda._array.selection import blend
from baracuda._compiler.layout import Shape, broadcast_shapes, intern, memory_order
from baracuda._engine.engine import Engine
from baracuda._ops.reductions import SUM
from baracuda._ops.table import OPS
from baracuda._rounding import ceil_div
from baracuda._routines.arguments import (
    as_axis,
    as_output,
    check_cast,
    check_fits,
    deliver,
    never_scalar,
    relabel,
    with_length,
)
from baracuda._routines.compression import with_codecs
from baracuda._routines.conversion import as_array, as_operands, asarray, cast
from baracuda._routines.data_types import result_type
from baracuda._routines.flat_access import as_values, cycle, fill_cyclically, read_flat, write_flat
from baracuda._routines.index_arguments import as_indices, as_mode, as_numbers, find_outside, in_range
from baracuda._routines.manipulation import flat_or_along, narrow, reshape
from baracuda._routines.searching import as_source, deliver_taken, flatnonzero, pick
from baracuda.dtypes import BOOL, INT64, DType, as_dtype
from baracuda.errors import ArgumentError, ArgumentTypeError, DTypeError, IndexingError, ShapeError, translate

__all__ = [
    "choose",
    "compress",
    "extract",
    "fill_diagonal",
    "place",
    "put",
    "put_along_axis",
    "putmask",
    "select",
    "take_along_axis",
]

_WHERE = OPS["where"]


def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> DeviceArray:
    """Return, from each line of ``arr`` along ``axis``, the elements that the same line of ``indices`` names.

    The other axes broadcast. Finding whether indices on the device are in range takes a wait.
    """
    indices = as_numbers(indices)
    arr = as_source(arr, indices)
    indices, axis, shape = _described_along(arr, indices, axis)
    indices = _checked_along(arr, indices, axis, shape)
    return read_flat(arr, indices) if axis is None else pick_along(arr, indices, axis)


def pick_along(arr: DeviceArray, indices: DeviceArray, axis: int) -> DeviceArray:
    """As ``take_along_axis``, with no wait, for indices known to be in range and an axis counted from the front."""
    shape = _shape_along(arr.shape, indices.shape, axis)
    check_fits(intern(arr._layout.engine, arr.dtype, shape))
    spread = indices._layout.broadcast(shape)
    order = memory_order(shape, [spread])
    if order == sorted(order):
        return primitives.gather(_lines(arr, shape, axis), (indices,))
    # The result lies in memory as the indices do.
    arr, indices = arr.transpose(order), indices.transpose(order)
    result = primitives.gather(_lines(arr, tuple(shape[each] for each in order), order.index(axis)), (indices,))
    strides = tuple(result._layout.strides[order.index(each)] for each in range(len(shape)))
    return relabel(result, result._layout.restride(shape, strides))


@changes_first
def put_along_axis(arr: DeviceArray, indices: Any, values: Any, axis: Any) -> None:
    """Write ``values`` to the elements that ``take_along_axis`` would return. The last write to each wins."""
    check_writable(arr)
    indices, axis, shape = _described_along(arr, as_numbers(indices), axis)
    if not isinstance(values, DeviceArray):
        values = asarray(values, arr.dtype, device=arr.device)
    values = fit(values, shape)
    indices = _checked_along(arr, indices, axis, shape)
    if 0 in shape:
        return
    if axis is None:
        write_flat(arr, indices, reshape(values, -1))
    else:
        unique = shape[axis] == 1 and all(n == m for n, m in zip(shape, arr.shape, strict=True) if n > 1)
        primitives.scatter(_lines(arr, shape, axis), (indices,), values, unique=unique)


def _described_along(arr: DeviceArray, indices: Any, axis: Any) -> tuple[Any, int | None, Shape]:
    """Return the indices, the axis counted from the front or None, and the shape of what they pick."""
    lengths = (arr.size,) if axis is None else arr.shape
    number = 0 if axis is None else as_axis(axis, arr.ndim)
    if indices.dtype.kind not in "iu":
        raise IndexingError(f"`indices` must be an integer array, not of {indices.dtype}")
    if indices.ndim != len(lengths):
        raise ShapeError(f"`indices` must have as many dimensions as the array, {len(lengths)}, not {indices.ndim}")
    common_engine((arr, indices))
    if isinstance(indices, np.ndarray) and indices.dtype.kind == "u":
        indices = indices.astype(INT64)
    return indices, None if axis is None else number, _shape_along(lengths, indices.shape, number)


def _checked_along(arr: DeviceArray, indices: Any, axis: int | None, shape: Shape) -> DeviceArray:
    if 0 not in shape:
        check_indices([(indices, arr.size if axis is None else arr.shape[axis], axis or 0)])
    return as_array(indices, arr._layout.engine)


def _shape_along(array: Shape, indices: Shape, axis: int) -> Shape:
    try:
        return broadcast_shapes([with_length(array, axis, 1), indices])
    except ShapeError:
        raise IndexingError(
            f"shape mismatch: indices of shape {indices} do not broadcast with shape {array} outside axis {axis}"
        ) from None


def _lines(arr: DeviceArray, shape: Shape, axis: int) -> DeviceArray:
    """Return a view that has, at each place in ``shape``, the whole line along ``axis``."""
    layout = arr._layout
    strides = [0 if each == axis or n == 1 else layout.strides[each] for each, n in enumerate(layout.shape)]
    return arr._view(layout.restride((*shape, layout.shape[axis]), (*strides, layout.strides[axis])))


@changes_first
def put(a: DeviceArray, ind: Any, v: Any, mode: Any = "raise") -> None:
    """Write ``v``, repeated as needed, to the positions ``ind`` of the flattened array. The last write to each wins."""
    check_writable(a)
    mode, positions = as_mode(mode), as_indices(ind, "safe")
    if positions.size and not a.size:
        raise IndexingError(f"cannot replace elements of an empty array, of shape {a.shape}")
    values = as_values(v, a)
    if positions.size and values.size:
        write_flat(a, in_range(positions, a.size, mode, a._layout.engine), values)


@changes_first
def putmask(a: DeviceArray, /, mask: Any, values: Any) -> None:
    """Where ``mask`` is true, write the element that ``values`` has at that flat position, repeating it as needed."""
    mask, values = _mask_and_values(a, mask, values)
    if values.size:
        blend(a, mask, cycle(values, a.shape))


@changes_first
def place(arr: DeviceArray, mask: Any, vals: Any) -> None:
    """Write ``vals`` in turn, repeated as needed, to the elements where ``mask`` is true."""
    mask, values = _mask_and_values(arr, mask, vals)
    if values.size == 1:
        blend(arr, mask, reshape(values, ()))
    elif values.size:
        turns = primitives.scan(SUM, reshape(mask, -1), 0, primitives.counting_dtype(max(mask.size, values.size)))
        blend(arr, mask, pick(values, (reshape(turns, arr.shape) - 1) % values.size))
    elif count := count_true(mask):
        raise ArgumentError(f"cannot fill {count} places from an empty array of values")


def _mask_and_values(target: DeviceArray, mask: Any, values: Any) -> tuple[DeviceArray, DeviceArray]:
    check_writable(target)
    mask = as_array(mask, target._layout.engine)
    common_engine((target, mask))
    if mask.size != target.size:
        raise ShapeError(f"mask and data must be the same size, not {mask.size} and {target.size}")
    if is_array(values):
        check_cast(values.dtype, target.dtype, "safe")
    return reshape(cast(mask, BOOL, copy=False), target.shape), as_values(values, target)


@changes_first
def fill_diagonal(a: DeviceArray, val: Any, wrap: bool = False) -> None:
    """Write ``val``, repeated as needed, to the main diagonal. With ``wrap``, it starts again in a tall matrix."""
    check_writable(a)
    check_cubical(a.shape, any_matrix=True)
    values = as_values(val, a)
    if not values.size or not a.size:
        return
    layout = a._layout
    if wrap and a.ndim == 2 and a.shape[0] > a.shape[1]:
        step = a.shape[1] + 1
        write_flat(a, primitives.positions(layout.engine, (ceil_div(a.size, step),)) * step, values, unique=True)
    else:
        fill_cyclically(a._view(layout.restride((min(a.shape),), (sum(layout.strides),))), values)


def check_cubical(shape: Shape, any_matrix: bool = False) -> None:
    """Check that an array of this shape has a main diagonal."""
    if len(shape) < 2:
        raise ShapeError(f"the array must be at least 2-d, not of shape {shape}")
    if len(set(shape)) > 1 and not (any_matrix and len(shape) == 2):
        raise ShapeError(f"all dimensions of the array must be of equal length, not {shape}")


@with_codecs
def compress(condition: Any, a: Any, axis: Any = None, out: Any = None) -> DeviceArray:
    """Return the slices along ``axis``, or the elements of the flattened array, for which a vector is true.

    Those past the end of ``condition`` are dropped. If it is on the device, this waits for their count.
    """
    condition = as_numbers(condition)
    if condition.ndim != 1:
        raise ShapeError(f"condition must be a 1-d array, not of shape {condition.shape}")
    a, axis = flat_or_along(as_source(a, condition), axis)
    engine, length = common_engine((a, condition)), a.shape[axis]
    if isinstance(condition, DeviceArray) and a.ndim == 1 and condition.size <= length:
        chosen = narrow(a, 0, 0, condition.size)[cast(condition, BOOL, copy=False)]
        return chosen if out is None else deliver_taken(chosen, out)
    positions = flatnonzero(condition) if isinstance(condition, DeviceArray) else np.flatnonzero(condition)
    if 0 not in a.shape[:axis]:
        check_indices([(positions, length, axis)])
    return deliver_taken(pick(a, as_array(positions, engine), axis), out)


def extract(condition: Any, arr: Any) -> DeviceArray:
    """Return the elements of the flattened array at which the flattened ``condition`` is true."""
    return compress(as_numbers(condition).reshape(-1), arr)


def choose(a: Any, choices: Any, out: Any = None, mode: Any = "raise") -> DeviceArray:
    """Return at each place the element of ``choices[a]``, with ``a`` and all the choices broadcast together.

    A number in ``a`` that names no choice is an error, which takes a wait to find, unless ``mode`` is "wrap" or "clip".
    """
    mode, selector = as_mode(mode), as_numbers(a)
    check_cast(selector.dtype, INT64, "safe")
    if isinstance(choices, DeviceArray | np.ndarray) and choices.ndim:
        table = as_source(choices, selector)
        operands, count, dtype, shapes = [table], len(table), table.dtype, [table.shape[1:]]
    else:
        table, operands = None, _operands(_as_list(choices, "choices"), selector)
        count, shapes = len(operands), [getattr(each, "shape", ()) for each in operands]
    if not count:
        raise ArgumentError("there must be at least one choice")
    if table is None:
        dtype = as_dtype(result_type(*operands))
    engine = common_engine((selector, *operands, out))
    layout = check_fits(intern(engine, dtype, broadcast_shapes([selector.shape, *shapes])))
    if out is not None and as_output(out).shape != layout.shape:
        raise ArgumentTypeError(f"the output of choose must have shape {layout.shape}, not {as_output(out).shape}")
    if not layout.size:
        return deliver(blank(layout), out)

    selector = _choice_numbers(selector, count, mode, engine)
    if table is not None:
        source = table._layout
        each = source.restride(source.shape[1:], source.strides[1:]).broadcast(layout.shape)
        source = source.restride((*layout.shape, count), (*each.strides, source.strides[0]))
        return deliver(primitives.gather(table._view(source, flags=READ_ONLY), (selector,)), out)
    *others, result = [_as_choice(each, dtype) for each in operands]
    for number, choice in enumerate(others):
        result = apply(_WHERE, (apply(OPS["equal"], (selector, Fixed(number))), choice, result))
    return deliver(copy(as_array(result, engine), layout), out)


def _choice_numbers(selector: Any, count: int, mode: str, engine: Engine) -> DeviceArray:
    if mode != "raise":
        return in_range(selector, count, mode, engine)
    if (found := find_outside([(selector, count)])) is not None:
        raise ArgumentError(f"invalid entry {found[0]} for {count} choices; mode='clip' or 'wrap' would allow it")
    return cast(as_array(selector, engine), INT64, copy=False)


def select(condlist: Any, choicelist: Any, default: Any = 0) -> DeviceArray:
    """Return at each place the element of the first choice whose condition is true, or else of ``default``."""
    conditions, choices = _as_list(condlist, "condlist"), _as_list(choicelist, "choicelist")
    count = len(conditions)
    if count != len(choices):
        raise ArgumentError(f"there must be a choice for each condition, but there are {len(choices)} for {count}")
    if not count:
        raise ArgumentError("select needs at least one condition")
    operands = as_operands(*conditions, *choices, default)
    conditions, choices = operands[:count], operands[count:]
    dtype = as_dtype(result_type(*choices))
    shape = broadcast_shapes([getattr(each, "shape", ()) for each in operands])
    for number, condition in enumerate(conditions):
        if type(condition) is not bool and getattr(condition, "dtype", None) != BOOL:
            raise DTypeError(f"invalid entry {number} in condlist: it must be boolean, not {result_type(condition)}")
    engine = common_engine(operands)
    layout = check_fits(intern(engine, dtype, shape))
    *choices, result = [_as_choice(each, dtype) for each in choices]
    for condition, choice in zip(conditions[::-1], choices[::-1], strict=True):
        result = apply(_WHERE, (condition, choice, result), engine=engine)
    return never_scalar(result if result._layout is layout else copy(result, layout))


def _as_list(items: Any, name: str) -> list[Any]:
    try:
        return list(items)
    except TypeError:
        raise ArgumentTypeError(f"{name} must be a sequence of arrays, not {type(items).__name__}") from None


def _operands(values: Sequence[Any], neighbour: Any) -> list[Any]:
    return as_operands(*values, neighbour if isinstance(neighbour, DeviceArray) else 0)[:-1]


def _as_choice(operand: Any, dtype: DType) -> Any:
    if not isinstance(operand, (*PYTHON_SCALARS, np.generic)):
        return cast(operand, dtype, copy=False)
    try:
        with np.errstate(all="ignore"):
            return np.asarray(operand).astype(dtype)[()]  # an int that is out of range wraps, as it does in NumPy
    except OverflowError as error:
        raise translate(error) from None
