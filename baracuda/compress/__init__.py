"""Lossless compression and CRC-32: by nvCOMP on a GPU, and by the usual libraries on the CPU.

``bc.compress`` is NumPy's function of that name, and has this package's functions as attributes.
"""

import sys as _sys
from types import ModuleType as _ModuleType

from baracuda._routines.compression import (
    codecs,
    compress,
    compress_batch,
    crc32,
    crc32_batch,
    decompress,
    decompress_batch,
)

__all__ = ["codecs", "compress", "compress_batch", "crc32", "crc32_batch", "decompress", "decompress_batch"]


class _KeepingTheFunction(_ModuleType):
    """The class of ``baracuda`` until this import ends, when Python tries to bind the package over the function.

    It does not stay, since Python finds attributes more quickly on a plain module.
    """

    def __setattr__(self, name: str, value: object) -> None:
        if name == "compress" and value is _sys.modules.get(__name__):
            super().__setattr__("__class__", _ModuleType)
        else:
            super().__setattr__(name, value)


_sys.modules["baracuda"].__class__ = _KeepingTheFunction
