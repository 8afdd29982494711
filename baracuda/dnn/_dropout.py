"""Dropout of elements, and of whole channels."""

from typing import Any, NamedTuple

from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import check_writable, copy
from baracuda._array.primitives import accumulator
from baracuda._array.replaying import replayed
from baracuda._compiler.layout import Shape
from baracuda._routines.arguments import as_flag
from baracuda.dnn._arguments import as_float, as_gradient, as_number, narrow, widen
from baracuda.dnn._masks import Mask, fixed_seed
from baracuda.dnn._results import written
from baracuda.dnn._saved import Saved, recall
from baracuda.errors import ShapeError


class _Dropout(NamedTuple):
    name: str
    rank: int  # the spatial axes, along which the mask does not vary

    def forward(
        self,
        input: Any,
        p: float = 0.5,
        training: bool = True,
        inplace: bool = False,
        *,
        seed: Any = None,
        channels_last: bool = False,
        save: bool = False,
    ) -> Any:
        """Zero each element (in ``dropout1d`` to ``3d``, each channel) with probability ``p``, and scale the rest.

        ``seed`` is an integer, which always gives the same mask, or a ``Generator``, which is drawn from. By default
        the mask comes from the stream that ``bc.random.seed`` sets. What is saved is a place in the stream, not a mask.
        """
        x, p = as_float(input), as_number(p, "p", 0, 1)
        shape, p = self._mask_shape(x, channels_last), p if as_flag(training, "training") else 0
        if as_flag(inplace, "inplace"):
            check_writable(input)
        mask = Mask.draw(seed, x._layout.engine, shape, p) if p else None
        result = written(_masked(x, mask), x, inplace)
        return (result, Saved((self.name, shape, p), (x,), drawn=mask)) if save else result

    def backward(
        self,
        grad: Any,
        input: Any,
        p: float = 0.5,
        training: bool = True,
        inplace: bool = False,
        *,
        seed: Any = None,
        channels_last: bool = False,
        saved: Saved | None = None,
    ) -> DeviceArray:
        """Return the gradient of the input. To find the mask again, this needs ``saved``, or the integer ``seed``."""
        x, p = as_float(input), as_number(p, "p", 0, 1)
        grad = as_gradient(grad, x.shape, x)
        shape, p = self._mask_shape(x, channels_last), p if as_flag(training, "training") else 0
        if saved is not None:
            return _masked(grad, recall(saved, (self.name, shape, p), (x,)).drawn)
        return _masked(grad, Mask.draw(fixed_seed(seed), x._layout.engine, shape, p) if p else None)

    def _mask_shape(self, x: DeviceArray, channels_last: bool) -> Shape:
        channels_last = as_flag(channels_last, "channels_last")
        if not self.rank:
            return x.shape
        if x.ndim - self.rank not in (1, 2):
            raise ShapeError(f"{self.name} takes {self.rank + 1} or {self.rank + 2} axes, not shape {x.shape}")
        first = x.ndim - self.rank - channels_last
        return (*x.shape[:first], *(1,) * self.rank, *x.shape[first + self.rank :])


def _masked(x: DeviceArray, mask: Mask | None) -> DeviceArray:
    return copy(x) if mask is None else _product(x, mask.factors(accumulator(x.dtype)))


@replayed
def _product(x: DeviceArray, factors: DeviceArray) -> DeviceArray:
    return narrow(widen(x) * factors, x.dtype)


_ELEMENTS, _LINES, _PLANES, _VOLUMES = (_Dropout(f"dropout{rank}d" if rank else "dropout", rank) for rank in range(4))
dropout, dropout_backward = _ELEMENTS.forward, _ELEMENTS.backward
dropout1d, dropout1d_backward = _LINES.forward, _LINES.backward
dropout2d, dropout2d_backward = _PLANES.forward, _PLANES.backward
dropout3d, dropout3d_backward = _VOLUMES.forward, _VOLUMES.backward
