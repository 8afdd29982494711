"""The array back end that ``dask.config.set({"array.backend": "baracuda"})`` names."""

from collections.abc import Callable
from typing import Any

import numpy as np
from dask.array import Array
from dask.array.backends import ArrayBackendEntrypoint, array_creation_dispatch

from baracuda._array.containers import has_mask
from baracuda._array.core import DeviceArray
from baracuda._routines.conversion import array, check_numeric
from baracuda._routines.creation import empty
from baracuda.errors import ArgumentTypeError

_NAME = "baracuda"
# Dask's own back end makes chunks of whatever type it is shown.
_NUMPY: Any = array_creation_dispatch.dispatch("numpy")


def to_chunk(data: Any) -> DeviceArray:
    """Return a copy on the device. Memory that is shared with a library such as CuPy would not let work fuse."""
    if has_mask(data):
        raise ArgumentTypeError("a DeviceArray has no mask; use dask.array.ma.filled first")
    return data if isinstance(data, DeviceArray) else array(data)


def _filled(name: str) -> Any:
    def create(*args: Any, meta: Any = None, **kwargs: Any) -> Array:
        if meta is None and is_numeric(kwargs.get("dtype")):
            meta = empty(0)
        return getattr(_NUMPY, name)(*args, **kwargs, **({} if meta is None else {"meta": meta}))

    create.__name__ = name
    return staticmethod(create)


def is_numeric(dtype: Any) -> bool:
    """Dates, strings and objects stay NumPy's, since xarray asks for those whatever the back end is."""
    try:
        check_numeric(np.dtype(dtype))
    except TypeError:
        return False
    return True


class Backend(ArrayBackendEntrypoint):
    ones, zeros, empty, full = map(_filled, ("ones", "zeros", "empty", "full"))

    @staticmethod
    def arange(*args: Any, like: Any = None, **kwargs: Any) -> Array:
        if like is None and is_numeric(kwargs.get("dtype")):
            like = empty(0)
        return _NUMPY.arange(*args, like=like, **kwargs)

    @property
    def RandomState(self) -> type:
        from baracuda.rand import RandomState

        return RandomState

    @property
    def default_bit_generator(self) -> type:
        from baracuda.rand import PCG64

        return PCG64

    @classmethod
    def to_backend_dispatch(cls) -> Callable[[Any], DeviceArray]:
        return to_chunk

    @staticmethod
    def to_backend(data: Array, **kwargs: Any) -> Array:
        if isinstance(data._meta, DeviceArray):
            return data
        return data.map_blocks(to_chunk, **{"meta": to_chunk(data._meta), **kwargs})


array_creation_dispatch.register_backend(_NAME, Backend())
