"""Grey-scale morphology.

The window is a box of some ``size``, or where a ``footprint`` is true. A ``structure`` gives each of its elements a
height, which an erosion subtracts and a dilation adds.
"""

from typing import Any, NamedTuple

from baracuda._array.core import DeviceArray
from baracuda.dtypes import BOOL, UINT8, DType
from baracuda.errors import ArgumentError
from baracuda.ndimage._arguments import as_output, as_real
from baracuda.ndimage._order import extreme, warn_if_both

Array = DeviceArray


class _Element(NamedTuple):
    size: Any
    footprint: Any
    structure: Any
    mode: Any
    cval: Any
    origin: Any
    axes: Any

    def checked(self) -> "_Element":
        if self.size is None and self.footprint is None and self.structure is None:
            raise ArgumentError("size, footprint, or structure must be specified")
        warn_if_both(self.size, self.footprint, 3)
        return self

    def erode(self, x: Any, output: Any = None) -> Array:
        return extreme(x, "minimum", *self[:3], output, *self[3:])

    def dilate(self, x: Any, output: Any = None) -> Array:
        return extreme(x, "maximum", *self[:3], output, *self[3:], reflects=True)

    def open(self, x: Any, output: Any) -> Array:
        x = as_real(x)
        return self.dilate(self.erode(x, self._between(x)), x.dtype if output is None else output)

    def close(self, x: Any, output: Any) -> Array:
        x = as_real(x)
        return self.erode(self.dilate(x, self._between(x)), x.dtype if output is None else output)

    def _between(self, x: Array) -> DType:
        """SciPy's bools are bytes, which heights may take past 1."""
        return UINT8 if x.dtype == BOOL and self.structure is not None else x.dtype


def _difference(a: Array, b: Array) -> Array:
    return a ^ b if a.dtype == b.dtype == BOOL else a - b


def grey_erosion(
    input: Any,
    size: Any = None,
    footprint: Any = None,
    structure: Any = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: float = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Array:
    """Return the least, over each window, of the elements less their heights."""
    element = _Element(size, footprint, structure, mode, cval, origin, axes).checked()
    return element.erode(input, output)


def grey_dilation(
    input: Any,
    size: Any = None,
    footprint: Any = None,
    structure: Any = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: float = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Array:
    """Return the greatest, over each window reflected, of the elements plus their heights."""
    element = _Element(size, footprint, structure, mode, cval, origin, axes).checked()
    return element.dilate(input, output)


def grey_opening(
    input: Any,
    size: Any = None,
    footprint: Any = None,
    structure: Any = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: float = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Array:
    """Erode and then dilate, which removes peaks that are narrower than the window."""
    element = _Element(size, footprint, structure, mode, cval, origin, axes).checked()
    return element.open(input, output)


def grey_closing(
    input: Any,
    size: Any = None,
    footprint: Any = None,
    structure: Any = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: float = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Array:
    """Dilate and then erode, which fills pits that are narrower than the window."""
    element = _Element(size, footprint, structure, mode, cval, origin, axes).checked()
    return element.close(input, output)


def morphological_gradient(
    input: Any,
    size: Any = None,
    footprint: Any = None,
    structure: Any = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: float = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Array:
    """Return the dilation less the erosion."""
    element = _Element(size, footprint, structure, mode, cval, origin, axes).checked()
    x = as_real(input)
    target = as_output(output, x)
    return target.deliver(_difference(element.dilate(x), element.erode(x, target.dtype)))


def morphological_laplace(
    input: Any,
    size: Any = None,
    footprint: Any = None,
    structure: Any = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: float = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Array:
    """Return the dilation plus the erosion, less twice the input."""
    element = _Element(size, footprint, structure, mode, cval, origin, axes).checked()
    x = as_real(input)
    target = as_output(output, x)
    return target.deliver(element.dilate(x) + element.erode(x, target.dtype) - x - x)


def white_tophat(
    input: Any,
    size: Any = None,
    footprint: Any = None,
    structure: Any = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: float = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Array:
    """Return the input less its opening: the peaks that are narrower than the window."""
    element = _Element(size, footprint, structure, mode, cval, origin, axes).checked()
    x = as_real(input)
    target = as_output(output, x)
    return target.deliver(_difference(x, element.open(x, target.dtype)))


def black_tophat(
    input: Any,
    size: Any = None,
    footprint: Any = None,
    structure: Any = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: float = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Array:
    """Return the closing less the input: the pits that are narrower than the window."""
    element = _Element(size, footprint, structure, mode, cval, origin, axes).checked()
    x = as_real(input)
    target = as_output(output, x)
    return target.deliver(_difference(element.close(x, target.dtype), x))
