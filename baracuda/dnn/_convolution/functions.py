"""Convolutions and transposed convolutions in one to three dimensions, and their gradients."""

from collections.abc import Collection, Sequence
from typing import Any

from baracuda.dnn._convolution.layer import Gradients, backward, forward
from baracuda.dnn._saved import Saved

Ints = int | Sequence[int]


def conv1d(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Ints = 1,
    padding: Ints | str = 0,
    dilation: Ints = 1,
    groups: int = 1,
    *,
    activation: str | None = None,
    channels_last: bool = False,
    tf32: bool = False,
    save: bool = False,
) -> Any:
    """As ``conv2d``, for an input (N, C, L) and a weight (out_channels, C / groups, kL)."""
    settings = activation, channels_last, tf32, 1, stride, padding, dilation, groups
    return forward(input, weight, bias, settings, save)


def conv1d_backward(
    grad: Any,
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Ints = 1,
    padding: Ints | str = 0,
    dilation: Ints = 1,
    groups: int = 1,
    *,
    activation: str | None = None,
    channels_last: bool = False,
    tf32: bool = False,
    skip: str | Collection[str] = (),
    saved: Saved | None = None,
) -> Gradients:
    """Return the gradients of ``conv1d``. See ``conv2d_backward``."""
    settings = activation, channels_last, tf32, 1, stride, padding, dilation, groups
    return backward(grad, input, weight, bias, settings, skip, saved)


def conv2d(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Ints = 1,
    padding: Ints | str = 0,
    dilation: Ints = 1,
    groups: int = 1,
    *,
    activation: str | None = None,
    channels_last: bool = False,
    tf32: bool = False,
    save: bool = False,
) -> Any:
    """Return the activation of a cross-correlation plus a bias, with the arguments of ``torch.nn.functional.conv2d``.

    The input is (N, C, H, W) or (C, H, W), or with ``channels_last``, (N, H, W, C) or (H, W, C), and so is the result.
    The weight is always (out_channels, C / groups, kH, kW). ``stride``, ``padding`` and ``dilation`` are one number or
    one for each axis; ``padding`` may also be "valid", or at stride 1, "same". ``activation`` names a function of this
    module, such as "relu", or is "gelu_tanh". ``tf32`` lets a GPU round float32 operands to 11 significant bits.
    """
    settings = activation, channels_last, tf32, 2, stride, padding, dilation, groups
    return forward(input, weight, bias, settings, save)


def conv2d_backward(
    grad: Any,
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Ints = 1,
    padding: Ints | str = 0,
    dilation: Ints = 1,
    groups: int = 1,
    *,
    activation: str | None = None,
    channels_last: bool = False,
    tf32: bool = False,
    skip: str | Collection[str] = (),
    saved: Saved | None = None,
) -> Gradients:
    """Return the gradients of the input, the weight and the bias, given that of ``conv2d``'s result.

    One that ``skip`` names, and that of an absent bias, is None. An activation's gradient needs the convolution
    again, unless ``saved`` is what the forward call returned after its result when it was given ``save=True``.
    """
    settings = activation, channels_last, tf32, 2, stride, padding, dilation, groups
    return backward(grad, input, weight, bias, settings, skip, saved)


def conv3d(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Ints = 1,
    padding: Ints | str = 0,
    dilation: Ints = 1,
    groups: int = 1,
    *,
    activation: str | None = None,
    channels_last: bool = False,
    tf32: bool = False,
    save: bool = False,
) -> Any:
    """As ``conv2d``, for an input (N, C, D, H, W) and a weight (out_channels, C / groups, kD, kH, kW)."""
    settings = activation, channels_last, tf32, 3, stride, padding, dilation, groups
    return forward(input, weight, bias, settings, save)


def conv3d_backward(
    grad: Any,
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Ints = 1,
    padding: Ints | str = 0,
    dilation: Ints = 1,
    groups: int = 1,
    *,
    activation: str | None = None,
    channels_last: bool = False,
    tf32: bool = False,
    skip: str | Collection[str] = (),
    saved: Saved | None = None,
) -> Gradients:
    """Return the gradients of ``conv3d``. See ``conv2d_backward``."""
    settings = activation, channels_last, tf32, 3, stride, padding, dilation, groups
    return backward(grad, input, weight, bias, settings, skip, saved)


def conv_transpose1d(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Ints = 1,
    padding: Ints = 0,
    output_padding: Ints = 0,
    groups: int = 1,
    dilation: Ints = 1,
    *,
    activation: str | None = None,
    channels_last: bool = False,
    tf32: bool = False,
    save: bool = False,
) -> Any:
    """As ``conv_transpose2d``, for an input (N, C, L) and a weight (C, out_channels / groups, kL)."""
    settings = activation, channels_last, tf32, 1, stride, padding, dilation, groups, output_padding
    return forward(input, weight, bias, settings, save)


def conv_transpose1d_backward(
    grad: Any,
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Ints = 1,
    padding: Ints = 0,
    output_padding: Ints = 0,
    groups: int = 1,
    dilation: Ints = 1,
    *,
    activation: str | None = None,
    channels_last: bool = False,
    tf32: bool = False,
    skip: str | Collection[str] = (),
    saved: Saved | None = None,
) -> Gradients:
    """Return the gradients of ``conv_transpose1d``. See ``conv2d_backward``."""
    settings = activation, channels_last, tf32, 1, stride, padding, dilation, groups, output_padding
    return backward(grad, input, weight, bias, settings, skip, saved)


def conv_transpose2d(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Ints = 1,
    padding: Ints = 0,
    output_padding: Ints = 0,
    groups: int = 1,
    dilation: Ints = 1,
    *,
    activation: str | None = None,
    channels_last: bool = False,
    tf32: bool = False,
    save: bool = False,
) -> Any:
    """Return the transpose of ``conv2d`` applied to the input, as ``torch.nn.functional.conv_transpose2d`` does.

    The weight is (C, out_channels / groups, kH, kW). An axis of length ``n`` becomes one of
    ``(n - 1) * stride - 2 * padding + dilation * (k - 1) + 1 + output_padding``. See ``conv2d`` for the rest.
    """
    settings = activation, channels_last, tf32, 2, stride, padding, dilation, groups, output_padding
    return forward(input, weight, bias, settings, save)


def conv_transpose2d_backward(
    grad: Any,
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Ints = 1,
    padding: Ints = 0,
    output_padding: Ints = 0,
    groups: int = 1,
    dilation: Ints = 1,
    *,
    activation: str | None = None,
    channels_last: bool = False,
    tf32: bool = False,
    skip: str | Collection[str] = (),
    saved: Saved | None = None,
) -> Gradients:
    """Return the gradients of ``conv_transpose2d``. See ``conv2d_backward``."""
    settings = activation, channels_last, tf32, 2, stride, padding, dilation, groups, output_padding
    return backward(grad, input, weight, bias, settings, skip, saved)


def conv_transpose3d(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Ints = 1,
    padding: Ints = 0,
    output_padding: Ints = 0,
    groups: int = 1,
    dilation: Ints = 1,
    *,
    activation: str | None = None,
    channels_last: bool = False,
    tf32: bool = False,
    save: bool = False,
) -> Any:
    """As ``conv_transpose2d``, for an input (N, C, D, H, W) and a weight with three kernel axes."""
    settings = activation, channels_last, tf32, 3, stride, padding, dilation, groups, output_padding
    return forward(input, weight, bias, settings, save)


def conv_transpose3d_backward(
    grad: Any,
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Ints = 1,
    padding: Ints = 0,
    output_padding: Ints = 0,
    groups: int = 1,
    dilation: Ints = 1,
    *,
    activation: str | None = None,
    channels_last: bool = False,
    tf32: bool = False,
    skip: str | Collection[str] = (),
    saved: Saved | None = None,
) -> Gradients:
    """Return the gradients of ``conv_transpose3d``. See ``conv2d_backward``."""
    settings = activation, channels_last, tf32, 3, stride, padding, dilation, groups, output_padding
    return backward(grad, input, weight, bias, settings, skip, saved)
