"""Settings. Each is read from its ``BARACUDA_`` variable in the environment when it is needed."""

import contextlib
import os
import re
import sys
from pathlib import Path

from baracuda.errors import ArgumentError

__all__ = ["host_copies", "set_host_copies"]

_HOST_COPY_MODES = ("allow", "warn", "error")
_SIZE = re.compile(r"\s*(?P<number>\d{1,30}(\.\d{0,30})?(e\+?\d\d?)?)\s*(?P<unit>[a-z%]*)\s*")
_host_copies: str | None = None


def _choice(name: str, *allowed: str) -> str:
    value = os.environ.get(name, "").strip().lower() or allowed[0]
    if value not in allowed:
        raise ArgumentError(f"{name}={os.environ[name]!r} is not understood; use one of {', '.join(allowed)}")
    return value


def device() -> str | None:
    """The default device's name, or None to choose the best one present."""
    return os.environ.get("BARACUDA_DEVICE", "").strip().lower() or None


def fusion() -> bool:
    """Whether operations are deferred and fused."""
    return _choice("BARACUDA_FUSION", "1", "0") == "1"


def cpu_jit() -> str:
    """Whether the CPU back end compiles: "auto", "always" or "never"."""
    return _choice("BARACUDA_CPU_JIT", "auto", "always", "never")


def host_copies() -> str:
    """What an implicit copy to the host does, such as that in ``numpy.asarray(x)``: "allow", "warn" or "error"."""
    return _host_copies or _choice("BARACUDA_HOST_COPIES", *_HOST_COPY_MODES)


def set_host_copies(mode: str | None) -> contextlib.AbstractContextManager[object]:
    """Set ``host_copies`` for all threads: from now on, or in a ``with`` statement, until its end.

    None goes back to what ``BARACUDA_HOST_COPIES`` says.
    """
    global _host_copies
    if mode is not None and mode not in _HOST_COPY_MODES:
        raise ArgumentError(f"host copies cannot be set to {mode!r}; use one of {', '.join(_HOST_COPY_MODES)}")
    restore = contextlib.ExitStack()
    restore.callback(set_host_copies, _host_copies)
    _host_copies = mode
    return restore


def memory_limit(total: int) -> int | None:
    """The cap, in bytes, with which a device that has ``total`` starts."""
    text = os.environ.get("BARACUDA_MEMORY_LIMIT", "").strip()
    return as_bytes(text, total, "BARACUDA_MEMORY_LIMIT") if text else None


def as_bytes(size: object, total: int, name: str) -> int:
    """Read a whole number of bytes, or text such as "1.5 GB", "4GiB" or "50%" of ``total``."""
    units = {"%": total / 100, "b": 1, "": 1}
    for power, letter in enumerate("kmgt", 1):
        units |= {f"{letter}b": 1000**power, f"{letter}ib": 1024**power, letter: 1024**power}
    match = None if isinstance(size, bool) else _SIZE.fullmatch(str(size).lower())
    if match and match["unit"] in units:
        nbytes = float(match["number"]) * units[match["unit"]]
        if match["unit"] or nbytes.is_integer():  # a bare 0.5 is surely not meant as bytes
            return int(nbytes)
    raise ArgumentError(f"{name} cannot be {size!r}; give a whole number of bytes, or text such as '4 GiB' or '50%'")


def cache_dir() -> Path:
    """Where compiled kernels are kept."""
    if chosen := os.environ.get("BARACUDA_CACHE_DIR"):
        return Path(os.path.expanduser(chosen))
    base = os.environ.get("LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME")
    return Path(base or os.path.expanduser("~/.cache")) / "baracuda"


def kernels_dir() -> Path:
    """Where the hand-written device source is: inside an installed package, or beside it in a checkout."""
    package = Path(__file__).parent
    installed = package / "_kernels"
    return installed if installed.is_dir() else package.parent / "kernels"
