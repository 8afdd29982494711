"""Tells Dask how many bytes an array takes. Importing this registers it."""

from dask.sizeof import sizeof

from baracuda._array.core import DeviceArray


@sizeof.register(DeviceArray)
def size_of(array: DeviceArray) -> int:
    """Return the bytes that sending or spilling it moves. A pending value is not computed for that.

    A view counts its own elements and not its buffer's, and repeats by broadcasting or overlap count once.
    """
    layout = array._layout
    return min(layout.distinct * layout.dtype.itemsize, layout.high - layout.low)
