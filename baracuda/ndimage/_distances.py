"""Distance transforms: how far each element that is not zero is from the nearest that is."""

import functools
import math
from typing import TYPE_CHECKING, Any

import numpy as np

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import assign, blank
from baracuda._array.operands import runs_kernels
from baracuda._backends.launching import instance, job_launcher, kernel_only
from baracuda._backends.procedures import Procedure
from baracuda._backends.protocol import Task
from baracuda._compiler.layout import Layout, Shape, intern
from baracuda._ops.reductions import MAX, MIN
from baracuda._rounding import ceil_div
from baracuda._routines import ufuncs as u
from baracuda._routines.arguments import check_fits
from baracuda._routines.conversion import as_array, cast
from baracuda._routines.searching import where
from baracuda.dtypes import FLOAT64, INT32, DType
from baracuda.errors import ArgumentError, ShapeError
from baracuda.ndimage._arguments import Output, UsageError, as_number, as_output, per_axis, scipy_ndimage
from baracuda.ndimage._launching import THREADS, bits_of, index_type
from baracuda.ndimage._operands import as_footprint, dense
from baracuda.ndimage._places import coordinates, take
from baracuda.ndimage._structures import connectivity_structure

if TYPE_CHECKING:
    from baracuda._backends.cuda.gpu import Gpu

Array = DeviceArray

_METRICS = {"taxicab": "Taxicab", "cityblock": "Taxicab", "manhattan": "Taxicab", "chessboard": "Chessboard"}
_LONGEST = 1 << 30


def _cost(metric: str, steps: Array, further: Array | None = None) -> Array:
    """As in ``kernels/ndimage/nearest.cuh``."""
    own = steps * steps if metric == "Euclidean" else abs(steps)
    if further is None:
        return own
    return u.maximum(own, further) if metric == "Chessboard" else further + own


def _plan(gpu: "Gpu", out: Layout, costs: Layout, metric: str, axis: int) -> Task:
    fields = 0, 0, 0, out.size, out.shape[axis], out.strides[axis]
    function, blocks = instance("nearest", metric, index_type(out.size, 0)), ceil_div(out.size, THREADS)
    launch = job_launcher(gpu, "ndimage/nearest.cuh", "distances", "Job", function, fields, blocks, THREADS)
    return Task(lambda out, costs, spacing, _: launch(out, costs, bits_of(spacing)))


_NEAREST = kernel_only("distance_transform", _plan)


def _moves_on_gpu(background: Array, metric: str, spacings: list[float]) -> list[Array]:
    """Return the steps along each axis to the nearest background. Scans do the longest axis, whatever the distances."""
    shape, layout = background.shape, check_fits(intern(background._layout.engine, INT32, background.shape))
    *others, first = sorted(range(len(shape)), key=shape.__getitem__)
    here, backwards = cast(coordinates(background, first), INT32), (*[slice(None)] * first, slice(None, None, -1))
    behind = primitives.scan(MAX, where(background, here, -_LONGEST), first, INT32) - here
    ahead = primitives.scan(MIN, where(background, here, 2 * _LONGEST - 1)[backwards], first, INT32)[backwards] - here
    moves = {first: dense(where(-behind <= ahead, behind, ahead))}
    costs = where(abs(moves[first]) < shape[first], _cost(metric, moves[first] * spacings[first]), np.inf)
    for axis in others:
        costs, spacing = dense(costs), np.float64(spacings[axis])
        steps = primitives.call(_NEAREST, layout, (costs,), metric, axis, scalars=(spacing,))
        places = primitives.positions(layout.engine, shape) + steps * np.int64(layout.strides[axis])
        moves = {each: take(dense(earlier).reshape(-1), places) for each, earlier in moves.items()} | {axis: steps}
        costs = _cost(metric, steps * spacing, take(costs.reshape(-1), places))
    return [moves[axis] for axis in range(len(shape))]


def _indices_on_host(out: np.ndarray, background: np.ndarray, metric: str, spacings: tuple[float, ...]) -> None:
    ndimage, wanted = scipy_ndimage(), {"return_distances": False, "return_indices": True}
    if metric == "Euclidean":
        out[...] = ndimage.distance_transform_edt(np.ascontiguousarray(~background), spacings, **wanted)
    else:
        out[...] = ndimage.distance_transform_cdt(np.ascontiguousarray(~background), metric.lower(), **wanted)


_INDICES = Procedure("distance_transform", _indices_on_host, NotImplemented)


def _moves(background: Array, metric: str, spacings: list[float]) -> list[Array]:
    if max(background.shape) >= _LONGEST:
        raise ShapeError(f"an axis must have under {_LONGEST:,} elements, and the shape is {background.shape}")
    here = [cast(coordinates(background, axis), INT32) for axis in range(background.ndim)]
    if not background.size:
        return [cast(background, INT32)] * background.ndim
    if not runs_kernels(background):
        scipy_ndimage()
        layout = check_fits(intern(background._layout.engine, INT32, (background.ndim, *background.shape)))
        found = primitives.call(_INDICES, layout, (background,), metric, tuple(spacings))
        return [found[axis] - own for axis, own in enumerate(here)]
    # With no background, SciPy points to the place before the first row, or for other metrics to the element itself.
    lost = [-own - (axis == 0) if metric == "Euclidean" else 0 for axis, own in enumerate(here)]
    exists = background.any()
    return [where(exists, *pair) for pair in zip(_moves_on_gpu(background, metric, spacings), lost, strict=True)]


def _target(given: Any, wanted: bool, name: str, x: Array, dtype: DType, shape: Shape) -> Output | None:
    if not isinstance(given, DeviceArray | np.ndarray):
        return Output(dtype) if wanted else None
    if not wanted:
        raise UsageError(f"return_{name} must be True if {name} is supplied")
    if given.dtype != dtype or given.shape != shape:
        raise UsageError(f"{name} must be {dtype} of shape {shape}, and is {given.dtype} of shape {given.shape}")
    return as_output(given, x, shape)


def _transform(x: Array, metric: str, spacings: list[float], wanted: tuple[bool, bool], given: tuple[Any, Any]) -> Any:
    if not any(wanted):
        raise UsageError("at least one of return_distances/return_indices must be True")
    distances = _target(given[0], wanted[0], "distances", x, FLOAT64 if metric == "Euclidean" else INT32, x.shape)
    indices = _target(given[1], wanted[1], "indices", x, INT32, (x.ndim, *x.shape))
    background = dense(x == 0)
    moves, results = _moves(background, metric, spacings), []
    if distances is not None:
        steps = [move * spacing for move, spacing in zip(moves, spacings, strict=True)]
        cost = functools.reduce(lambda total, each: _cost(metric, each, total), steps[1:], _cost(metric, steps[0]))
        found = u.sqrt(cost) if metric == "Euclidean" else where(background.any(), cost, -1)
        results.append((distances, distances.deliver(dense(found))))
    if indices is not None:
        stacked = blank(check_fits(intern(x._layout.engine, INT32, (x.ndim, *x.shape))))
        for axis, move in enumerate(moves):
            assign(stacked[axis], move + coordinates(x, axis))
        results.append((indices, indices.deliver(stacked)))
    fresh = tuple([result for target, result in results if target.array is None])
    return fresh if len(fresh) == 2 else fresh[0] if fresh else None


def _with_an_axis(input: Any) -> Array:
    x = as_array(input)
    return x if x.ndim else x.reshape(1)


def distance_transform_edt(
    input: Any,
    sampling: Any = None,
    return_distances: bool = True,
    return_indices: bool = False,
    distances: Any = None,
    indices: Any = None,
) -> Any:
    """Return the exact Euclidean distance, in float64, from each element to the nearest zero.

    ``sampling`` is the spacing of the elements, along all axes or each. With ``return_indices``, also return that
    zero's index along each axis. Either result may be given an array to fill, and is then not returned.
    """
    x = _with_an_axis(input)
    spacings = [abs(as_number(each, "sampling")) for each in per_axis(1 if sampling is None else sampling, x.ndim)]
    if not all(map(math.isfinite, spacings)):
        raise ArgumentError(f"sampling must be finite, and is {sampling}")
    return _transform(x, "Euclidean", spacings, (return_distances, return_indices), (distances, indices))


def distance_transform_cdt(
    input: Any,
    metric: Any = "chessboard",
    return_distances: bool = True,
    return_indices: bool = False,
    distances: Any = None,
    indices: Any = None,
) -> Any:
    """As ``distance_transform_edt``, in int32, by the metric "chessboard" or "taxicab", or the structure of either.

    With no zero, every distance is -1.
    """
    x = _with_an_axis(input)
    if not isinstance(metric, str):
        structure, known = as_footprint(metric, x), (("taxicab", 1), ("chessboard", x.ndim))
        metric = next(
            (name for name, k in known if np.array_equal(structure, connectivity_structure(x.ndim, k))), metric
        )
    if not isinstance(metric, str) or metric not in _METRICS:
        raise ArgumentError(f"invalid metric provided: it must be one of {', '.join(_METRICS)}, or its structure")
    return _transform(x, _METRICS[metric], [1.0] * x.ndim, (return_distances, return_indices), (distances, indices))
