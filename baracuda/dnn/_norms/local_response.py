"""Local response normalization."""

from typing import Any

from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import copy
from baracuda._array.replaying import replayed
from baracuda._routines import ufuncs as u
from baracuda._routines.arguments import as_flag
from baracuda.dnn._arguments import as_float, as_gradient, as_number, narrow, per_axis, widen
from baracuda.dnn._pooling.windows import Frame, Sliding
from baracuda.dnn._results import over
from baracuda.errors import ShapeError


@replayed
def local_response_norm(
    input: Any, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0, *, channels_last: bool = False
) -> DeviceArray:
    """Divide each element of (N, C, ...) by ``(k + alpha * m) ** beta``.

    ``m`` is the mean square of the ``size`` channels around it, with zeros beyond the first and last.
    """
    x, frame, rate, beta, k = _checked(input, size, alpha, beta, k, channels_last)
    return narrow(widen(x) * _base(x, frame, rate, k) ** -beta, x.dtype) if x.size else copy(x)


@replayed
def local_response_norm_backward(
    grad: Any,
    input: Any,
    size: int,
    alpha: float = 1e-4,
    beta: float = 0.75,
    k: float = 1.0,
    *,
    channels_last: bool = False,
) -> DeviceArray:
    """Return the gradient of the input of ``local_response_norm``."""
    x, frame, rate, beta, k = _checked(input, size, alpha, beta, k, channels_last)
    grad = as_gradient(grad, x.shape, x)
    if not x.size:
        return copy(x)
    base = _base(x, frame, rate, k)
    direct = widen(grad) * base**-beta
    holders = frame.holders(direct * widen(x) / base)
    indirect = over(holders.masked(holders.values(), 0), holders.table_axes).reshape(x.shape)
    return narrow(direct - widen(x) * indirect * (2 * rate * beta), x.dtype)


def _checked(
    input: Any, size: Any, alpha: Any, beta: Any, k: Any, channels_last: bool
) -> tuple[DeviceArray, Frame, float, float, float]:
    x, (size,) = as_float(input), per_axis(size, 1, "size", 1)
    if x.ndim < 2:
        raise ShapeError(f"input must have a batch axis and a channel axis, not shape {x.shape}")
    axis = x.ndim - 1 if as_flag(channels_last, "channels_last") else 1
    channels = x.shape[axis]
    before, after = min(size // 2, channels), min((size - 1) // 2, channels)
    frame = Frame(axis, (Sliding(channels, channels, before + 1 + after, 1, before),))
    return x, frame, as_number(alpha, "alpha") / size, as_number(beta, "beta"), as_number(k, "k")


def _base(x: DeviceArray, frame: Frame, rate: float, k: float) -> DeviceArray:
    members = frame.members(x)
    squares = over(members.masked(u.square(widen(members.values())), 0), frame.member_axes)
    return squares.reshape(x.shape) * rate + k
