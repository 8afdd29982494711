"""A model's inputs, outputs and profiles, and the checks of a call against them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from baracuda._compiler.layout import Shape
from baracuda._routines.arguments import as_int, as_ints
from baracuda.dtypes import DType
from baracuda.errors import ArgumentError, ArgumentTypeError, ShapeError


class TensorInfo(NamedTuple):
    """An input or output. In ``shape``, -1 is a length that varies; it is None if the model does not give the rank.

    A shape tensor is a few integers whose values decide other tensors' shapes. Profiles bound those values.
    """

    name: str
    dtype: DType
    shape: Shape | None
    is_shape_tensor: bool = False


class Range(NamedTuple):
    """The least shape that a profile allows an input, the one that it was tuned for, and the greatest."""

    min: Shape
    opt: Shape
    max: Shape


Profile = dict[str, Range]
Tensors = dict[str, TensorInfo]


def listed(names: Any) -> str:
    return ", ".join(map(repr, names)) or "none"


def check_shape(tensor: TensorInfo, shape: Shape) -> None:
    wanted = tensor.shape
    if wanted is None:
        return
    if len(shape) != len(wanted) or any(n not in (-1, m) for n, m in zip(wanted, shape, strict=True)):
        legend = ", where -1 is any length" if -1 in wanted else ""
        raise ShapeError(f"the input {tensor.name!r} must have shape {wanted}{legend}, not {shape}")


def as_profiles(profiles: Any, inputs: Tensors) -> list[Profile]:
    """Return a ``profiles=`` argument, whose bounds must suit their inputs."""
    found = as_bounds(profiles, inputs)
    for profile in found:
        for name, bounds in profile.items():
            _check_range(bounds, inputs[name])
    return found


def as_bounds(profiles: Any, inputs: Tensors) -> list[Profile]:
    """Check only the form of ``profiles=``: one mapping from inputs' names to (min, opt, max), or a list of them."""
    profiles = [] if profiles is None else [profiles] if isinstance(profiles, Mapping) else profiles
    if not isinstance(profiles, Sequence) or not all(isinstance(each, Mapping) for each in profiles):
        raise ArgumentTypeError(f"profiles must be {{name: (min, opt, max)}} or a list of those, not {profiles!r}")
    return [{name: _as_range(name, given, inputs) for name, given in each.items()} for each in profiles]


def _as_range(name: str, given: Any, inputs: Tensors) -> Range:
    if name not in inputs:
        raise ArgumentError(f"a profile names {name!r}, but the model's inputs are {listed(inputs)}")
    if not isinstance(given, Sequence) or len(given) != 3:
        raise ArgumentError(f"a profile must give {name!r} three shapes, (min, opt, max), not {given!r}")
    return Range(*map(as_ints, given))


def _check_range(bounds: Range, tensor: TensorInfo) -> None:
    name, given = tensor.name, tuple(bounds)
    if tensor.is_shape_tensor:
        count = tensor.shape[0] if tensor.shape else 1
        if {len(each) for each in bounds} != {count}:
            raise ShapeError(f"a profile must give the shape tensor {name!r} {count} values each time, not {given!r}")
    else:
        for shape in bounds:
            check_shape(tensor._replace(shape=tensor.shape or (-1,) * len(bounds.min)), shape)
    ordered = all(low <= best <= high < 1 << 31 for low, best, high in zip(*bounds, strict=True))
    if not ordered or min(bounds.min, default=0) < (-1 << 31 if tensor.is_shape_tensor else 0):
        raise ArgumentError(f"a profile for {name!r} needs 0 <= min <= opt <= max < 2**31, not {given}")


def choose_profile(profiles: Sequence[Profile], chosen: Any, inputs: Tensors, extents: Mapping[str, Shape]) -> int:
    """Return the first profile that allows these shapes, or shape tensors' values. If one is ``chosen``, it must."""
    numbers: Sequence[int] = range(len(profiles))
    if chosen is not None:
        if as_int(chosen) not in range(len(profiles) or 1):
            raise ArgumentError(f"profile must be from 0 to {max(len(profiles) - 1, 0)}, not {chosen}")
        numbers = [as_int(chosen)]
    if not profiles:
        return 0
    faults = []
    for number in numbers:
        for name, (low, _, high) in profiles[number].items():
            extent = extents[name]
            if len(extent) != len(low) or not all(a <= n <= b for a, n, b in zip(low, extent, high, strict=True)):
                what = "values" if inputs[name].is_shape_tensor else "shape"
                faults.append(f"{name!r} has {what} {extent}, and profile {number} takes from {low} to {high}")
                break
        else:
            return number
    raise ShapeError(f"no profile fits: {'; '.join(faults)}")
