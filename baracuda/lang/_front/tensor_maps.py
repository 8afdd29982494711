"""Tensor maps as a kernel sees them."""

import dataclasses
import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from baracuda.dtypes import as_dtype
from baracuda.errors import ArgumentError


@dataclasses.dataclass(frozen=True)
class TensorMap:
    """A ``bc.cuda.TensorMap`` in a kernel. ``box`` is the shape of what one copy moves."""

    array: Any
    box: tuple[int, ...]
    box_bytes: int
    swizzle: int | None
    im2col: bool
    _address: Any

    @property
    def shape(self) -> Any:
        return self.array.shape

    @property
    def dtype(self) -> Any:
        return self.array.dtype


class TensorMapType:
    """Stands for a tiled ``bc.cuda.TensorMap`` among the arguments of ``Kernel.compile``, where there is no GPU."""

    def __init__(self, dtype: Any, box: int | Sequence[int], swizzle: int | None = None) -> None:
        sizes = tuple(box) if isinstance(box, Sequence) else (box,)
        if not 1 <= len(sizes) <= 5 or not all(type(size) is int and 1 <= size <= 256 for size in sizes):
            raise ArgumentError(f"a box is one to five integers from 1 to 256, not {box!r}")
        if swizzle not in (None, 32, 64, 128):
            raise ArgumentError(f"swizzle must be None, 32, 64 or 128, not {swizzle!r}")
        self._array = np.empty((1,) * len(sizes), as_dtype(dtype))
        self._form = sizes, swizzle, False
        self.box_bytes = math.prod(sizes) * self._array.itemsize


def is_tensor_map(value: Any) -> bool:
    module = sys.modules.get("baracuda.cuda._tensor_map")  # which a kernel for another device need not load
    return isinstance(value, TensorMapType) or (module is not None and isinstance(value, module.TensorMap))
