"""The struct of arguments, for targets whose kernels are C++."""

import ctypes
import struct
from collections.abc import Callable, Sequence
from typing import Any

from baracuda._array.core import DeviceArray
from baracuda._compiler.render import argument_layout
from baracuda.lang._targets.protocol import Translation


class Arguments:
    """``address`` is the struct's, and ``parameters`` that of a pointer to it, as a GPU's driver wants."""

    def __init__(self, translation: Translation, log: int) -> None:
        codes = ["x" * padding + code for padding, code in argument_layout(translation.function)]
        size = struct.calcsize("=" + "".join(codes))
        self._data = (ctypes.c_uint64 * (size // 8 + 9))()  # with room for the padding at its end
        if translation.logs:
            struct.pack_into("=Q", self._data, size - 8, log)
            codes.pop()
        self.address = ctypes.addressof(self._data)
        self._pointer = ctypes.c_void_p(self.address)
        self.parameters = ctypes.addressof(self._pointer)
        self.fill = _filler(len(translation.written), struct.Struct("=" + "".join(codes)).pack_into, self._data)


def _filler(count: int, pack: Any, data: Any) -> Callable[[Sequence[DeviceArray], Sequence[Any]], None]:
    """Return ``fill(arrays, scalars)``. It is written out, since a loop over the arrays would double its time."""
    addresses = "".join(f"arrays[{n}]._buffer.block.ptr + arrays[{n}]._offset, " for n in range(count))
    return eval(f"lambda arrays, scalars: pack(data, 0, {addresses}*scalars)", {"pack": pack, "data": data})
