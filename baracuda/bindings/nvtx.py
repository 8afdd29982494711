"""NVTX's marks and ranges, as ``nvToolsExt.h`` declares them, from NVIDIA's shared library."""

import contextlib
import ctypes
import functools
import os
import sys
from collections.abc import Iterator
from ctypes import POINTER, c_char_p, c_int, c_int32, c_uint16, c_uint32, c_uint64, c_void_p
from pathlib import Path

from baracuda.bindings._loader import INSTALL, Prototype, declare
from baracuda.errors import UnavailableError

__all__ = ["COLOR_ARGB", "MESSAGE_TYPE_ASCII", "PROTOTYPES", "VERSION", "EventAttributes", "library"]

VERSION = 3  # NVTX_VERSION
COLOR_ARGB = 1  # NVTX_COLOR_ARGB
MESSAGE_TYPE_ASCII = 1  # NVTX_MESSAGE_TYPE_ASCII

# The second and the last are what CUDA called it before 12.9.
_FILES = ("libnvtx3interop.so.1", "libnvToolsExt.so.1", "nvtx3interop.dll", "nvToolsExt64_1.dll")


class EventAttributes(ctypes.Structure):
    """``nvtxEventAttributes_t``"""

    _fields_ = (
        ("version", c_uint16),
        ("size", c_uint16),
        ("category", c_uint32),
        ("colorType", c_int32),
        ("color", c_uint32),
        ("payloadType", c_int32),
        ("reserved0", c_int32),
        ("payload", c_uint64),
        ("messageType", c_int32),
        ("message", c_char_p),
    )


_EVENT = [POINTER(EventAttributes)]
# Each has a twin that takes a domain first.
_CALLS = {
    "MarkEx": Prototype(None, _EVENT),
    "RangePushEx": Prototype(c_int, _EVENT),
    "RangePop": Prototype(c_int, []),
    "RangeStartEx": Prototype(c_uint64, _EVENT),
    "RangeEnd": Prototype(None, [c_uint64]),
}

PROTOTYPES: dict[str, Prototype] = {
    "nvtxDomainCreateA": Prototype(c_void_p, [c_char_p]),
    **{f"nvtx{name}": each for name, each in _CALLS.items()},
    **{f"nvtxDomain{name}": Prototype(each.result, [c_void_p, *each.parameters]) for name, each in _CALLS.items()},
}


@functools.cache
def library() -> ctypes.CDLL:
    """Return NVTX with the prototypes of ``PROTOTYPES`` set, or raise UnavailableError."""
    for path in _candidates():
        with contextlib.suppress(OSError):
            return declare(ctypes.CDLL(path), PROTOTYPES)
    cure = "on Windows it is not in NVIDIA's wheels, so install the CUDA toolkit" if os.name == "nt" else INSTALL
    raise UnavailableError(f"NVTX was not found; {cure}")


def _candidates() -> Iterator[str]:
    """Look in NVIDIA's wheels, then leave it to the system. cuda-pathfinder does not know this library."""
    for folder in sys.path:
        for name in _FILES:
            yield from map(str, sorted(Path(folder).glob(f"nvidia/*/[lb]i[bn]/{name}")))
    # Python on Windows does not search the PATH for a library.
    folders = os.get_exec_path() if os.name == "nt" else [""]
    yield from (os.path.join(folder, name) for folder in folders for name in _FILES)
