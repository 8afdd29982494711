"""The struct of arguments, for targets whose kernels are C++."""

import ctypes
import struct
from collections.abc import Sequence
from typing import Any

from baracuda._array.core import DeviceArray
from baracuda._compiler.render import argument_layout
from baracuda.lang._targets.protocol import Translation


class Arguments:
    """``address`` is the struct's, and ``parameters`` that of a pointer to it, as a GPU's driver wants."""

    def __init__(self, translation: Translation, log: int) -> None:
        codes = ["x" * padding + code for padding, code in argument_layout(translation.function)]
        size = struct.calcsize("=" + "".join(codes))
        self._data = (ctypes.c_uint64 * (size // 8 + 4))()  # with room for the padding at its end
        if translation.logs:
            struct.pack_into("=Q", self._data, size - 8, log)
            codes.pop()
        self._pack = struct.Struct("=" + "".join(codes)).pack_into
        self.address = ctypes.addressof(self._data)
        self._pointer = ctypes.c_void_p(self.address)
        self.parameters = ctypes.addressof(self._pointer)

    def fill(self, arrays: Sequence[DeviceArray], scalars: Sequence[Any]) -> None:
        self._pack(self._data, 0, *[each._buffer.block.ptr + each._offset for each in arrays], *scalars)
