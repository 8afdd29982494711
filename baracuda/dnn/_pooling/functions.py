"""Max and average pooling: the public functions, and the checks of their arguments."""

from typing import Any, NamedTuple

from baracuda._array.core import DeviceArray
from baracuda._array.operands import runs_kernels
from baracuda._routines.arguments import as_flag, as_int
from baracuda.dnn._arguments import as_float, as_gradient, per_axis
from baracuda.dnn._pooling import kernels, pools
from baracuda.dnn._pooling.windows import Frame, Sliding, adaptive
from baracuda.dnn._saved import Saved, recall
from baracuda.errors import ArgumentError, ShapeError


class _Pooling(NamedTuple):
    """The functions for ``rank`` spatial axes. An input is (N, C, ...), or (C, ...) with no batch."""

    rank: int

    def max_pool(
        self,
        input: Any,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        dilation: Any = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
        *,
        channels_last: bool = False,
        save: bool = False,
    ) -> Any:
        """Return the greatest element of each window, and with ``return_indices`` its flat place in its channel.

        Of equal elements the first is taken, and of NaNs, which beat everything, the last.
        """
        x, frame = self._sliding(input, kernel_size, stride, padding, dilation, ceil_mode, channels_last)
        return _greatest(f"max_pool{self.rank}d", x, frame, return_indices, save)

    def max_pool_backward(
        self,
        grad: Any,
        input: Any,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        dilation: Any = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
        *,
        channels_last: bool = False,
        saved: Saved | None = None,
    ) -> DeviceArray:
        """Return the gradient of the input. Each window's goes to the one element that it took."""
        x, frame = self._sliding(input, kernel_size, stride, padding, dilation, ceil_mode, channels_last)
        return _greatest_backward(f"max_pool{self.rank}d", grad, x, frame, saved)

    def avg_pool(
        self,
        input: Any,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
        *,
        channels_last: bool = False,
    ) -> DeviceArray:
        """Return the sum of each window over its size, or over ``divisor_override``. The padding is zeros."""
        x, frame = self._sliding(input, kernel_size, stride, padding, 1, ceil_mode, channels_last)
        return _way(x, frame, True).average(x, frame, *_counting(count_include_pad, divisor_override))

    def avg_pool_backward(
        self,
        grad: Any,
        input: Any,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
        *,
        channels_last: bool = False,
    ) -> DeviceArray:
        """Return the gradient of the input, of which only the shape and dtype are used."""
        x, frame = self._sliding(input, kernel_size, stride, padding, 1, ceil_mode, channels_last)
        grad = as_gradient(grad, frame.result_shape(x.shape), x)
        return _way(x, frame, True).average_backward(grad, x, frame, *_counting(count_include_pad, divisor_override))

    def adaptive_max_pool(
        self,
        input: Any,
        output_size: Any,
        return_indices: bool = False,
        *,
        channels_last: bool = False,
        save: bool = False,
    ) -> Any:
        """As ``max_pool``, with the windows that give ``output_size``. A None in it keeps that axis's length."""
        x, frame = self._adaptive(input, output_size, channels_last)
        return _greatest(f"adaptive_max_pool{self.rank}d", x, frame, return_indices, save)

    def adaptive_max_pool_backward(
        self,
        grad: Any,
        input: Any,
        output_size: Any,
        return_indices: bool = False,
        *,
        channels_last: bool = False,
        saved: Saved | None = None,
    ) -> DeviceArray:
        """Return the gradient of the input. Each window's goes to the one element that it took."""
        x, frame = self._adaptive(input, output_size, channels_last)
        return _greatest_backward(f"adaptive_max_pool{self.rank}d", grad, x, frame, saved)

    def adaptive_avg_pool(self, input: Any, output_size: Any, *, channels_last: bool = False) -> DeviceArray:
        """Return the means of the windows that give ``output_size``. A size of 1 is global pooling."""
        x, frame = self._adaptive(input, output_size, channels_last)
        return _way(x, frame, True).average(x, frame, False, None)

    def adaptive_avg_pool_backward(
        self, grad: Any, input: Any, output_size: Any, *, channels_last: bool = False
    ) -> DeviceArray:
        """Return the gradient of the input, of which only the shape and dtype are used."""
        x, frame = self._adaptive(input, output_size, channels_last)
        return _way(x, frame, True).average_backward(
            as_gradient(grad, frame.result_shape(x.shape), x), x, frame, False, None
        )

    def _spatial(self, input: Any, channels_last: bool) -> tuple[DeviceArray, int, tuple[int, ...]]:
        """Return the input, the first of its spatial axes, and their lengths."""
        x, rank = as_float(input), self.rank
        first = x.ndim - rank - as_flag(channels_last, "channels_last")
        lengths = x.shape[first : first + rank]
        if x.ndim - rank not in (1, 2) or 0 in lengths:
            raise ShapeError(
                f"input must have an axis of channels, perhaps a batch axis, and {rank} spatial axes that are not "
                f"empty, not shape {x.shape}"
            )
        return x, first, lengths

    def _sliding(
        self, input: Any, size: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: bool, channels_last: bool
    ) -> tuple[DeviceArray, Frame]:
        x, first, lengths = self._spatial(input, channels_last)
        sizes = per_axis(size, self.rank, "kernel_size", 1)
        unset = stride is None or (isinstance(stride, tuple | list) and not stride)
        strides = sizes if unset else per_axis(stride, self.rank, "stride", 1)
        others = per_axis(padding, self.rank, "padding"), per_axis(dilation, self.rank, "dilation", 1)
        axes = [
            _slide(*each, as_flag(ceil_mode, "ceil_mode"))
            for each in zip(lengths, sizes, strides, *others, strict=True)
        ]
        return x, Frame(first, tuple(axes))

    def _adaptive(self, input: Any, output_size: Any, channels_last: bool) -> tuple[DeviceArray, Frame]:
        x, first, lengths = self._spatial(input, channels_last)
        if isinstance(output_size, tuple | list) and len(output_size) == self.rank:
            output_size = [n if size is None else size for size, n in zip(output_size, lengths, strict=True)]
        return x, Frame(first, tuple(map(adaptive, lengths, per_axis(output_size, self.rank, "output_size"))))


def _slide(length: int, size: int, stride: int, padding: int, dilation: int, ceil_mode: bool) -> Sliding:
    if 2 * padding > size:
        raise ArgumentError(f"padding must be at most half of kernel_size, and they are {padding} and {size}")
    span = (size - 1) * dilation + 1
    steps = (length + 2 * padding - span + (stride - 1) * ceil_mode) // stride
    if ceil_mode and steps * stride >= length + padding:
        steps -= 1  # no window starts after the last element
    if steps < 0:
        raise ShapeError(f"a window that spans {span} does not fit an axis of {length} with a padding of {padding}")
    return Sliding(length, steps + 1, size, stride, padding, dilation)


def _counting(with_padding: Any, divisor: Any) -> tuple[bool, int | None]:
    if divisor is not None and not 0 < abs(divisor := as_int(divisor)) < 1 << 63:
        raise ArgumentError(f"divisor_override must fit an int64 and not be zero, and is {divisor}")
    return as_flag(with_padding, "count_include_pad"), divisor


def _way(x: DeviceArray, frame: Frame, averages: bool) -> Any:
    return kernels if runs_kernels(x) and kernels.suits(x._layout, frame, averages) else pools


def _greatest(name: str, x: DeviceArray, frame: Frame, return_indices: bool, save: bool) -> Any:
    results = _way(x, frame, False).greatest(x, frame, as_flag(return_indices, "return_indices"), bool(save))
    if save:
        return *results[:-1], Saved((name, frame), (x,), results[-1:])
    return results if return_indices else results[0]


def _greatest_backward(name: str, grad: Any, x: DeviceArray, frame: Frame, saved: Saved | None) -> DeviceArray:
    grad, way = as_gradient(grad, frame.result_shape(x.shape), x), _way(x, frame, False)
    *_, places = recall(saved, (name, frame), (x,)).work or way.greatest(x, frame, False, True)
    return way.greatest_backward(grad, x, frame, places)


_1D, _2D, _3D = _Pooling(1), _Pooling(2), _Pooling(3)
max_pool1d, max_pool1d_backward = _1D.max_pool, _1D.max_pool_backward
max_pool2d, max_pool2d_backward = _2D.max_pool, _2D.max_pool_backward
max_pool3d, max_pool3d_backward = _3D.max_pool, _3D.max_pool_backward
avg_pool1d, avg_pool1d_backward = _1D.avg_pool, _1D.avg_pool_backward
avg_pool2d, avg_pool2d_backward = _2D.avg_pool, _2D.avg_pool_backward
avg_pool3d, avg_pool3d_backward = _3D.avg_pool, _3D.avg_pool_backward
adaptive_max_pool1d, adaptive_max_pool1d_backward = _1D.adaptive_max_pool, _1D.adaptive_max_pool_backward
adaptive_max_pool2d, adaptive_max_pool2d_backward = _2D.adaptive_max_pool, _2D.adaptive_max_pool_backward
adaptive_max_pool3d, adaptive_max_pool3d_backward = _3D.adaptive_max_pool, _3D.adaptive_max_pool_backward
adaptive_avg_pool1d, adaptive_avg_pool1d_backward = _1D.adaptive_avg_pool, _1D.adaptive_avg_pool_backward
adaptive_avg_pool2d, adaptive_avg_pool2d_backward = _2D.adaptive_avg_pool, _2D.adaptive_avg_pool_backward
adaptive_avg_pool3d, adaptive_avg_pool3d_backward = _3D.adaptive_avg_pool, _3D.adaptive_avg_pool_backward
