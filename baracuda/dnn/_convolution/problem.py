"""Checking the arguments of a convolution or of its transpose."""

import functools
from typing import Any, NamedTuple

from baracuda._compiler.layout import Layout, Shape
from baracuda._routines.arguments import CACHE_SIZE, as_choice, as_int
from baracuda.dnn._arguments import per_axis
from baracuda.dnn._convolution.geometry import Geometry, reach
from baracuda.errors import ArgumentError, ShapeError


class Steps(NamedTuple):
    """The arguments that place the windows, with a number for each spatial axis."""

    stride: Shape
    padding: Shape | str
    dilation: Shape
    groups: int
    output_padding: Shape | None  # None unless the convolution is transposed


def as_steps(rank: int, stride: Any, padding: Any, dilation: Any, groups: Any) -> Steps:
    usual = type(stride) is type(padding) is type(dilation) is type(groups) is int
    return (_usual_steps if usual else _as_steps)(rank, stride, padding, dilation, groups)


def as_transposed_steps(rank: int, stride: Any, padding: Any, dilation: Any, groups: Any, output_padding: Any) -> Steps:
    if isinstance(padding, str) and padding == "same":
        raise ArgumentError("a transposed convolution does not take padding='same'. Give numbers")
    steps = as_steps(rank, stride, padding, dilation, groups)
    extra = per_axis(output_padding, rank, "output_padding")
    if any(each >= max(s, d) for each, s, d in zip(extra, steps.stride, steps.dilation, strict=True)):
        raise ArgumentError(
            f"output_padding {extra} must be less than the stride {steps.stride} or the dilation {steps.dilation}"
        )
    return steps._replace(output_padding=extra)


def _as_steps(rank: int, stride: Any, padding: Any, dilation: Any, groups: Any) -> Steps:
    stride, dilation = per_axis(stride, rank, "stride", 1), per_axis(dilation, rank, "dilation", 1)
    if (groups := as_int(groups)) < 1:
        raise ArgumentError(f"groups must be at least 1, not {groups}")
    if not isinstance(padding, str):
        padding = per_axis(padding, rank, "padding")
    elif as_choice(padding, "padding, unless it is numbers,", ("same", "valid")) == "valid":
        padding = (0,) * rank
    elif max(stride) > 1:
        raise ArgumentError(f"padding='same' needs a stride of 1, not {stride}. Give the padding as numbers")
    return Steps(stride, padding, dilation, groups, None)


_usual_steps = functools.lru_cache(CACHE_SIZE)(_as_steps)


@functools.lru_cache(CACHE_SIZE)
def geometry_of(given: Shape, weight: Shape, steps: Steps) -> Geometry:
    """``given`` is the input's shape as (N, C, ...). It is the geometry's ``y`` if the convolution is transposed."""
    stride, padding, dilation, groups, output_padding = steps
    transposed, rank = output_padding is not None, len(stride)
    meaning = "(in_channels, out_channels / groups, ...)" if transposed else "(out_channels, in_channels / groups, ...)"
    if len(weight) != rank + 2 or not all(weight[2:]):
        raise ShapeError(f"weight must have shape {meaning}, with {rank} kernel lengths of 1 or more, not {weight}")
    if weight[0] % groups:
        raise ShapeError(f"weight has shape {weight}, read as {meaning}, but {groups} groups do not divide {weight[0]}")
    batch, channels, *lengths = given
    if channels != (wanted := weight[0] if transposed else weight[1] * groups):
        raise ShapeError(
            f"input has {channels} channels, but with groups={groups} a weight of shape {weight}, read as {meaning}, "
            f"takes {wanted}. Channels are the axis after the batch, or the last one with channels_last=True"
        )
    windows = tuple(map(reach, weight[2:], dilation))
    if isinstance(padding, str):
        before = tuple((window - 1) // 2 for window in windows)
        return Geometry(given, weight, (batch, weight[0], *lengths), stride, dilation, before)
    axes = list(zip(lengths, windows, stride, padding, strict=True))
    if output_padding is None:
        results = [(n + 2 * p - window) // s + 1 for n, window, s, p in axes]
        geometry = Geometry(given, weight, (batch, weight[0], *results), stride, dilation, padding)
    else:
        results = [(n - 1) * s + window - 2 * p + e for (n, window, s, p), e in zip(axes, output_padding, strict=True)]
        geometry = Geometry((batch, weight[1] * groups, *results), weight, given, stride, dilation, padding)
    if min(results) < 1:
        raise ShapeError(
            f"an input of size {tuple(lengths)} with padding {padding}, stride {stride} and a window of {windows} "
            f"would give a result of size {tuple(results)}"
        )
    return geometry


def check_rank(layout: Layout, rank: int, channels_last: bool) -> None:
    if len(layout.shape) not in (rank + 1, rank + 2):
        axes = ("L", "H, W", "D, H, W")[rank - 1]
        axes = f"{axes}, C" if channels_last else f"C, {axes}"
        raise ShapeError(f"input must have shape (N, {axes}) or ({axes}), not {layout.shape}")
