"""Binary morphology. An element is true if it is not zero.

The ``structure`` is by default the neighbours that share a face. An operation is repeated ``iterations`` times, or
until nothing changes if that is less than 1. Only the elements where ``mask`` is true may change, and those outside
the array are ``border_value``. ``brute_force`` makes no difference to a result.
"""

import itertools
from typing import Any, NamedTuple

import numpy as np

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import full
from baracuda._array.operands import runs_kernels
from baracuda._backends.procedures import Procedure
from baracuda._compiler.layout import intern
from baracuda._routines.arguments import as_int
from baracuda._routines.conversion import as_array, beside
from baracuda._routines.searching import where
from baracuda.dtypes import BOOL
from baracuda.errors import ConvergenceError, DTypeError
from baracuda.ndimage import _components
from baracuda.ndimage._arguments import Output, UsageError, as_output, as_real, chosen_axes, scipy_ndimage
from baracuda.ndimage._operands import Table, as_footprint, dense
from baracuda.ndimage._order import extreme
from baracuda.ndimage._structures import connectivity_structure
from baracuda.ndimage._windows import Window, as_window

Array = DeviceArray

_STEPS_BETWEEN_WAITS = 8


class _Step(NamedTuple):
    """An erosion or a dilation. The structure has all of the array's axes, and is not yet reflected."""

    dilates: bool
    structure: Table
    window: Window
    border: bool

    @property
    def has_centre(self) -> bool:
        """If so, elements change one way only."""
        return bool(self.structure.array[self.window.leads])

    def once(self, x: Array, mask: Array | None) -> Array:
        footprint, operation = self.structure.array, "maximum" if self.dilates else "minimum"
        if footprint.any():
            edges = "constant", self.border, self.window.origins
            result = extreme(x, operation, None, footprint, None, None, *edges, None, reflects=self.dilates)
        else:
            result = full(intern(x._layout.engine, BOOL, x.shape), not self.dilates)
        return result if mask is None else where(mask, result, x)

    def connections(self) -> np.ndarray | None:
        """Return the structure as ``label`` would take it, if it would."""
        shape, structure = self.window.shape, self.structure.array
        if not shape or not set(shape) <= {1, 3} or any(self.window.origins) or (structure != np.flip(structure)).any():
            return None
        return np.pad(structure, [(1, 1) if taps == 1 else (0, 0) for taps in shape])


def _as_step(x: Array, dilates: bool, structure: Any, border_value: Any, origin: Any, axes: Any) -> _Step:
    axes = chosen_axes(axes, x.ndim)
    footprint = connectivity_structure(len(axes), 1) if structure is None else as_footprint(structure, x)
    window = as_window(footprint.shape, axes, x.ndim, origin, "constant", "structure")
    border = border_value if isinstance(border_value, np.bool_) else as_int(border_value)
    return _Step(dilates, Table.of(footprint.reshape(window.shape)), window, bool(border))


def _truth(x: Array) -> Array:
    return x if x.dtype == BOOL else x != 0


def _as_mask(mask: Any, x: Array) -> Array | None:
    if mask is None:
        return None
    mask = beside(mask, x)
    if mask.shape != x.shape:
        raise UsageError(f"mask and input must have equal sizes, and have shapes {mask.shape} and {x.shape}")
    return _truth(mask)


def _as_target(output: Any, x: Array) -> Output:
    """As in SciPy, a dtype is passed over, and the result is then bool."""
    target = as_output(output if isinstance(output, DeviceArray | np.ndarray) else BOOL, x)
    if target.dtype.kind == "c":
        raise DTypeError(f"Complex output type not supported: the output is {target.dtype}")
    return target


def _on_host(out: np.ndarray, x: np.ndarray, *rest: Any) -> None:
    *masks, step, iterations = rest
    function = scipy_ndimage().binary_dilation if step.dilates else scipy_ndimage().binary_erosion
    # SciPy's quicker way writes out of bounds if the structure is longer than the array.
    brute_force = any(taps > n for taps, n in zip(step.window.shape, x.shape, strict=True))
    mask, origins = np.ascontiguousarray(masks[0]) if masks else None, step.window.origins
    function(np.ascontiguousarray(x), step.structure.array, iterations, mask, out, step.border, origins, brute_force)


_REPEATED = Procedure("binary_morphology", _on_host, NotImplemented)


def _flooded(x: Array, step: _Step, mask: Array | None, connections: np.ndarray) -> Array:
    """A change spreads through its whole component of the mask, so the end is known with no iteration."""
    engine, first = x._layout.engine, step.once(x, mask)
    spreading = dense(first if step.dilates else ~first).reshape(-1)
    roots = _components.roots(full(intern(engine, BOOL, x.shape), True) if mask is None else mask, connections)
    roots = roots.reshape(-1)
    # The last entry is that of the root -1, outside the mask.
    reached = full(intern(engine, BOOL, (x.size + 1,)), False)
    table = reached._view(reached._layout.broadcast((x.size, x.size + 1)))
    primitives.scatter(table, (roots,), True, unique=True, where=spreading & (roots >= 0))
    changed = primitives.gather(table, (roots,)).reshape(x.shape)
    return x | changed if step.dilates else x & ~changed


def _settled(x: Array, step: _Step, mask: Array | None, iterations: int) -> Array:
    """Repeat until nothing changes, or ``iterations`` times. A cycle is found by comparing with a state kept aside."""
    kept = x
    for count in itertools.count(1):
        before, x = x, step.once(x, mask)
        if count == iterations:
            break
        if count % _STEPS_BETWEEN_WAITS or 0 < iterations <= 4 * _STEPS_BETWEEN_WAITS:
            continue
        if not (x != before).any():
            break
        if iterations < 1 and not step.has_centre:
            if not (x != kept).any():
                raise ConvergenceError("the result goes round a cycle, and never stops changing; give iterations")
            kept = kept if count & (count - 1) else x
    return x


def _repeated(x: Array, step: _Step, iterations: Any, mask: Array | None) -> Array:
    """Return a new array."""
    x, iterations = _truth(x), as_int(iterations)
    if not x.size:
        return x.copy()
    if not runs_kernels(x) and x.ndim and iterations < 1 << 31 and (iterations > 0 or step.has_centre):
        scipy_ndimage()
        operands = (x,) if mask is None else (x, mask)
        return primitives.call(_REPEATED, intern(x._layout.engine, BOOL, x.shape), operands, step, max(iterations, 0))
    if iterations < 1 and step.has_centre and (connections := step.connections()) is not None:
        return dense(_flooded(x, step, mask, connections))
    return dense(_settled(x, step, mask, iterations))


def _in_turn(
    dilations: tuple[bool, ...],
    input: Any,
    structure: Any,
    iterations: Any,
    mask: Any,
    output: Any,
    border_value: Any,
    origin: Any,
    axes: Any,
) -> Array:
    x = as_real(beside(input, mask))
    step = _as_step(x, False, structure, border_value, origin, axes)
    mask, target = _as_mask(mask, x), _as_target(output, x)
    for dilates in dilations:
        x = _repeated(x, step._replace(dilates=dilates), iterations, mask)
    return target.deliver(x)


def binary_erosion(
    input: Any,
    structure: Any = None,
    iterations: int = 1,
    mask: Any = None,
    output: Any = None,
    border_value: int = 0,
    origin: Any = 0,
    brute_force: bool = False,
    *,
    axes: Any = None,
) -> Array:
    """Return where all of the structure lies on true elements."""
    return _in_turn((False,), input, structure, iterations, mask, output, border_value, origin, axes)


def binary_dilation(
    input: Any,
    structure: Any = None,
    iterations: int = 1,
    mask: Any = None,
    output: Any = None,
    border_value: int = 0,
    origin: Any = 0,
    brute_force: bool = False,
    *,
    axes: Any = None,
) -> Array:
    """Return what the structure covers when it is put on every true element."""
    return _in_turn((True,), input, structure, iterations, mask, output, border_value, origin, axes)


def binary_opening(
    input: Any,
    structure: Any = None,
    iterations: int = 1,
    output: Any = None,
    origin: Any = 0,
    mask: Any = None,
    border_value: int = 0,
    brute_force: bool = False,
    *,
    axes: Any = None,
) -> Array:
    """Erode and then dilate, which removes what is smaller than the structure."""
    return _in_turn((False, True), input, structure, iterations, mask, output, border_value, origin, axes)


def binary_closing(
    input: Any,
    structure: Any = None,
    iterations: int = 1,
    output: Any = None,
    origin: Any = 0,
    mask: Any = None,
    border_value: int = 0,
    brute_force: bool = False,
    *,
    axes: Any = None,
) -> Array:
    """Dilate and then erode, which fills gaps that are smaller than the structure."""
    return _in_turn((True, False), input, structure, iterations, mask, output, border_value, origin, axes)


def binary_propagation(
    input: Any,
    structure: Any = None,
    mask: Any = None,
    output: Any = None,
    border_value: int = 0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Array:
    """Dilate inside the mask until nothing changes."""
    return _in_turn((True,), input, structure, -1, mask, output, border_value, origin, axes)


def binary_fill_holes(
    input: Any, structure: Any = None, output: Any = None, origin: Any = 0, *, axes: Any = None
) -> Array:
    """Make true the false elements that cannot be reached from outside the array."""
    x = as_array(input)
    target, nothing = _as_target(output, x), full(intern(x._layout.engine, BOOL, x.shape), False)
    return target.deliver(~_repeated(nothing, _as_step(x, True, structure, 1, origin, axes), -1, ~_truth(x)))


def binary_hit_or_miss(
    input: Any,
    structure1: Any = None,
    structure2: Any = None,
    output: Any = None,
    origin1: Any = 0,
    origin2: Any = None,
    *,
    axes: Any = None,
) -> Array:
    """Return where ``structure1`` lies on true elements, and ``structure2``, by default its complement, on none."""
    x = as_real(input)
    target, count = _as_target(output, x), len(chosen_axes(axes, x.ndim))
    structure1 = connectivity_structure(count, 1) if structure1 is None else as_footprint(structure1, x)
    hits = _as_step(x, False, structure1, 0, origin1, axes)
    structure2 = ~structure1 if structure2 is None else structure2
    misses = _as_step(x, False, structure2, 1, origin1 if origin2 is None else origin2, axes)
    return target.deliver(dense(_repeated(x, hits, 1, None) & _repeated(~_truth(x), misses, 1, None)))
