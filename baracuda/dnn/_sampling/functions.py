"""The spatial transformer: grids of points from affine maps, and sampling an image at such points."""

from collections.abc import Collection
from typing import Any

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.operands import runs_kernels
from baracuda._array.primitives import accumulator
from baracuda._array.replaying import replayed
from baracuda._compiler.layout import Shape, intern
from baracuda._routines.arguments import as_choice, as_flag, as_shape, check_fits
from baracuda._routines.conversion import cast
from baracuda._routines.joining import stack
from baracuda.dnn._arguments import as_float, as_floats, as_gradient, as_skipped, check_shape, narrow, widen
from baracuda.dnn._options import get_options
from baracuda.dnn._results import over, owning, with_gaps, zeros_beside
from baracuda.dnn._sampling.array_code import ArrayCode
from baracuda.dnn._sampling.kernels import Kernels
from baracuda.dnn._sampling.taps import PADDINGS, TAPS, Rule
from baracuda.errors import ArgumentError, ShapeError


@replayed
def affine_grid(
    theta: Any, size: Any, align_corners: bool | None = None, *, channels_last: bool = False
) -> DeviceArray:
    """Return the grid (N, H, W, 2) to which the maps ``theta``, (N, 2, 3), take an image of ``size`` (N, C, H, W).

    For a volume, those are (N, D, H, W, 3), (N, 3, 4) and (N, C, D, H, W). With ``align_corners``, -1 and 1 are the
    centres of the first and last pixels, and otherwise their outer edges.
    """
    theta, _, ramps = _affine(theta, size, align_corners, channels_last)
    columns = widen(theta).reshape(len(theta), *[1] * len(ramps), *theta.shape[1:])
    grid = columns[..., -1]
    for number, ramp in enumerate(ramps):
        grid = grid + columns[..., number] * ramp
    return cast(grid, theta.dtype, "C")


@replayed
def affine_grid_backward(
    grad: Any, theta: Any, size: Any, align_corners: bool | None = None, *, channels_last: bool = False
) -> DeviceArray:
    """Return the gradient of ``theta``."""
    theta, shape, ramps = _affine(theta, size, align_corners, channels_last)
    grad = as_gradient(grad, shape, theta)
    spatial = tuple(range(1, len(shape) - 1))
    columns = [over(widen(grad) * ramp, spatial).reshape(theta.shape[:2]) for ramp in (*ramps, 1.0)]
    return owning(narrow(stack(columns, -1), theta.dtype))


def _aligned(align_corners: Any) -> bool:
    return align_corners is not None and as_flag(align_corners, "align_corners")


def _affine(theta: Any, size: Any, align_corners: Any, channels_last: bool) -> tuple[DeviceArray, Shape, list[Any]]:
    """Return theta, the grid's shape, and the pixels' coordinates along each axis, from the last."""
    theta, size = as_float(theta, "theta"), as_shape(size)
    lengths = size[1:-1] if as_flag(channels_last, "channels_last") else size[2:]
    if len(lengths) not in (2, 3) or 0 in lengths:
        raise ShapeError(f"size must be the shape of a batch of images or volumes that are not empty, not {size}")
    rank, engine = len(lengths), theta._layout.engine
    check_shape(theta, (size[0], rank, rank + 1), "theta", f"for a size of {size}")
    shape = check_fits(intern(engine, theta.dtype, (size[0], *lengths, rank))).shape
    ramps = []
    for number, n in enumerate(reversed(lengths)):
        odd = primitives.positions(engine, (n, *[1] * (number + 1))) * 2 - (n - 1)
        ramps.append(cast(odd, accumulator(theta.dtype)) / max(1, n - 1 if _aligned(align_corners) else n))
    return theta, shape, ramps


def grid_sample(
    input: Any,
    grid: Any,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
    *,
    channels_last: bool = False,
) -> DeviceArray:
    """Interpolate images (N, C, H, W) at the points (x, y) of a grid (N, H_out, W_out, 2), or volumes at (x, y, z).

    The image spans -1 to 1, and a NaN counts as -1. ``mode`` is "bilinear", "nearest", or for images "bicubic".
    ``padding_mode`` says what lies outside: "zeros", "border" or "reflection". Beside half precision, the grid may be
    float32.
    """
    x, grid, rule, shape = _checked(input, grid, mode, padding_mode, align_corners, channels_last)
    return _sample(x, grid, rule, bool(channels_last), shape)


def grid_sample_backward(
    grad: Any,
    input: Any,
    grid: Any,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
    *,
    channels_last: bool = False,
    skip: str | Collection[str] = (),
) -> tuple[Any, ...]:
    """Return the gradients of the input and the grid, with None for one that ``skip`` names.

    On a GPU, that of the input is faster with ``options(deterministic=False)``.
    """
    x, grid, rule, shape = _checked(input, grid, mode, padding_mode, align_corners, channels_last)
    grad, skip = as_gradient(grad, shape, x), as_skipped(skip, ("input", "grid"))
    wanted, deterministic = ("input" not in skip, "grid" not in skip), get_options().deterministic
    return with_gaps(_sample_backward(grad, x, grid, rule, bool(channels_last), wanted, deterministic), *wanted)


@replayed
def _sample(x: DeviceArray, grid: DeviceArray, rule: Rule, channels_last: bool, shape: Shape) -> DeviceArray:
    if 0 in shape:
        return zeros_beside(x, shape, x.dtype)
    return (Kernels if runs_kernels(x) else ArrayCode)(x, grid, rule, channels_last).interpolated()


@replayed
def _sample_backward(
    grad: DeviceArray,
    x: DeviceArray,
    grid: DeviceArray,
    rule: Rule,
    channels_last: bool,
    wanted: tuple[bool, bool],
    deterministic: bool,
) -> tuple[DeviceArray, ...]:
    way = (Kernels if runs_kernels(x) else ArrayCode)(x, grid, rule, channels_last) if grad.size else None
    gradients = []
    if wanted[0]:
        gradients.append(way.of_input(grad, deterministic) if way else zeros_beside(x, x.shape, x.dtype))
    if wanted[1]:
        gradients.append(
            way.of_grid(grad) if way and rule.mode != "nearest" else zeros_beside(x, grid.shape, grid.dtype)
        )
    return tuple(gradients)


def _checked(
    input: Any, grid: Any, mode: Any, padding: Any, align_corners: Any, channels_last: bool
) -> tuple[DeviceArray, DeviceArray, Rule, Shape]:
    x, grid = as_floats(input=input, grid=grid, required=2, mixed=True)
    rule = Rule(as_choice(mode, "mode", TAPS), as_choice(padding, "padding_mode", PADDINGS), _aligned(align_corners))
    lengths = x.shape[1:-1] if as_flag(channels_last, "channels_last") else x.shape[2:]
    if len(lengths) not in (2, 3) or 0 in lengths:
        raise ShapeError(f"input must be a batch of images or volumes that are not empty, not shape {x.shape}")
    if grid.ndim != x.ndim or grid.shape[0] != len(x) or grid.shape[-1] != len(lengths):
        raise ShapeError(
            f"for an input of shape {x.shape}, grid must have {x.ndim} axes, the first of length {len(x)} and the "
            f"last of length {len(lengths)}, not shape {grid.shape}"
        )
    if mode == "bicubic" and len(lengths) == 3:
        raise ArgumentError("bicubic interpolation is for images, and the input is a batch of volumes")
    points = grid.shape[1:-1]
    shape = (len(x), *points, x.shape[-1]) if channels_last else (*x.shape[:2], *points)
    return x, grid, rule, check_fits(intern(x._layout.engine, x.dtype, shape)).shape
