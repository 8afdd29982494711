"""The methods of ``ndarray`` that deal with its bytes and where they lie. ``_routines/memory.py`` does the work."""

from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from baracuda._array import late
from baracuda._array.number_methods import MissingAttributeError
from baracuda.errors import ArgumentError, ArgumentTypeError

if TYPE_CHECKING:
    from baracuda._array.core import DeviceArray
    from baracuda._routines.flags import Flags


class MemoryMethods:
    __slots__ = ()

    def view(self: Any, dtype: Any = None, type: Any = None) -> "DeviceArray":
        """Return a view of the same bytes, as ``dtype`` if one is given.

        Only booleans can be viewed as bool, and a view of booleans as anything else is read-only. The byte order must
        be the machine's.
        """
        if isinstance(dtype, self.__class__.__class__) and issubclass(dtype, MemoryMethods | np.ndarray):
            dtype, type = None, dtype
        if type is not None and not isinstance(self, type):
            raise ArgumentTypeError(f"a DeviceArray cannot be viewed as {type!r}; x.get() gives an ndarray")
        return late.memory.view(self, dtype)

    @property
    def flags(self: Any) -> "Flags":
        """Whether the array is ``c_contiguous``, ``f_contiguous`` or ``writeable``, and has ``owndata``."""
        return late.flags.Flags(self)

    def setflags(self, write: Any = None, align: Any = None, uic: Any = None) -> None:
        """Make the array read-only, or writable again."""
        if uic or (align is not None and not align):
            raise ArgumentError("only the write flag can be changed")
        if write is not None:
            self.flags.writeable = write

    def resize(self: Any, *new_shape: Any, refcheck: bool = True) -> None:
        """Change the shape and size in place, keeping the elements in their order in memory and adding zeros.

        If the size changes, views made earlier keep the old elements, so ``refcheck`` has nothing to guard.
        """
        if new_shape and new_shape[0] is not None:
            late.memory.resize(self, new_shape[0] if len(new_shape) == 1 else new_shape)

    def byteswap(self: Any, inplace: bool = False) -> "DeviceArray":
        """Return the elements with their bytes reversed; those of a complex number, in each part."""
        return late.memory.byteswap(self, inplace)

    def getfield(self: Any, dtype: Any, offset: int = 0) -> "DeviceArray":
        """Return a view, as ``dtype``, of the bytes at an offset in each element."""
        return late.memory.field(self, dtype, offset)

    def setfield(self: Any, val: Any, /, dtype: Any, offset: int = 0) -> None:
        """Write to what ``getfield`` views."""
        late.elementwise.check_writable(self)
        late.memory.field(self, dtype, offset)[...] = val

    @property
    def data(self) -> NoReturn:
        """Absent, as is ``ctypes``: both promise the host's memory, and an array may have none, even on the CPU."""
        raise MissingAttributeError(
            "a DeviceArray has no data or ctypes. x.get() copies it to the host, and DLPack or "
            "__cuda_array_interface__ shares its memory"
        )

    ctypes = data
