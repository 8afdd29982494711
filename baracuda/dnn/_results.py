"""Steps with which the layers compute and hand over their results."""

from typing import Any

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import assign, full
from baracuda._compiler.layout import Shape, intern
from baracuda._ops.reductions import SUM, Reduction
from baracuda._routines.arguments import as_flag, relabel
from baracuda.dtypes import DType

REDUCTIONS = ("none", "mean", "sum")


def zeros_beside(array: DeviceArray, shape: Shape, dtype: DType) -> DeviceArray:
    return full(intern(array._layout.engine, dtype, shape), 0)


def over(array: DeviceArray, axes: Shape, op: Reduction = SUM) -> DeviceArray:
    """Reduce over sorted axes, of which there may be none, and keep them."""
    return primitives.reduce(op, array, axes, array.dtype, True) if axes else array


def owning(result: DeviceArray) -> DeviceArray:
    """Given a view of all of a new array that nothing else uses, return that array in the view's layout."""
    return result if result._base is None else relabel(result._base, result._layout)


def with_gaps(results: tuple[DeviceArray, ...], *present: bool) -> tuple[Any, ...]:
    """Put None in the place of each result that is not present."""
    remaining = iter(results)
    return tuple([next(remaining) if each else None for each in present])


def one_or_all(results: tuple[DeviceArray, ...]) -> Any:
    return results if len(results) > 1 else results[0]


def written(result: DeviceArray, target: Any, inplace: bool) -> DeviceArray:
    """Return the result, or with ``inplace`` write it to the target and return that."""
    if not as_flag(inplace, "inplace"):
        return result
    assign(target, result)
    return target
