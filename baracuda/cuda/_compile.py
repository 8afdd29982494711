"""Compiling users' CUDA C++."""

import functools
import importlib
from collections.abc import Sequence

from baracuda._driver import nvrtc
from baracuda.cuda._device import Device
from baracuda.errors import ArgumentError, ArgumentTypeError


def nvrtc_version() -> tuple[int, int]:
    """Return NVRTC's version, or raise UnavailableError if it is not installed."""
    return nvrtc.version()


def compile_source(source: str, *, arch: str | None = None, options: Sequence[str] = ()) -> bytes:
    """Compile CUDA C++ with NVRTC, or raise CompileError with its log. Needs no GPU if ``arch`` is given.

    The result is a cubin for an ``arch`` such as ``"sm_90"``, by default the current device's. It is PTX for one such
    as ``"compute_90"``, or one that is newer than NVRTC. ``options`` are NVRTC's, and so are the defaults.
    """
    if not isinstance(source, str):
        raise ArgumentTypeError(f"source must be a str, not {type(source).__name__}")
    if not isinstance(options, list | tuple) or not all(isinstance(option, str) for option in options):
        raise ArgumentTypeError(f"options must be a list of strings, such as ['--use_fast_math'], not {options!r}")
    if any("\0" in text for text in (source, *options)):
        raise ArgumentError("the source or an option contains a NUL character, at which NVRTC would stop reading")
    arch = Device().arch if arch is None else str(arch)
    if any("include" in text for text in (source, *options)):  # the disk cache would miss a change to a header
        return nvrtc.compile_uncached(source, arch, (*options, *_toolkit_headers()))
    return nvrtc.compile_cached([source], arch, options)[0]


@functools.cache
def _toolkit_headers() -> tuple[str, ...]:
    """Return the option that finds ``cuda_fp16.h`` and its like, if they are installed."""
    try:
        folder = importlib.import_module("cuda.pathfinder").find_nvidia_header_directory("cudart")
    except (ImportError, AttributeError, RuntimeError):
        return ()
    return (f"--include-path={folder}",) if folder else ()
