"""Linking device code with nvJitLink. Needs neither a driver nor a GPU."""

import functools
from collections.abc import Sequence
from typing import Any

from baracuda import _disk_cache
from baracuda._driver import status
from baracuda._driver.images import Kind
from baracuda.bindings._loader import path_of
from baracuda.errors import LinkError, UnavailableError

_INPUT_TYPES = {"archive": "LIBRARY"}  # the rest have the names of our kinds


@functools.cache
def _library() -> Any:
    library = status.import_bindings("nvjitlink")
    try:
        library.version()
    except Exception as error:  # the class differs between versions of the bindings
        raise UnavailableError(
            f"nvJitLink 12.3 or later, CUDA's linker, cannot be loaded ({error}); {status.INSTALL_EXTRA}. "
            "To link on a machine with no driver, upgrade cuda-bindings too"
        ) from error
    return library


def version() -> tuple[int, int]:
    """Return nvJitLink's major and minor version, or raise UnavailableError."""
    major, minor = _library().version()
    return major, minor


@functools.cache
def identity() -> str:
    """Return what tells this linker from any other, updates included."""
    return f"{version()} {_disk_cache.build_of(path_of('nvJitLink'))}"


def link(inputs: Sequence[tuple[str, Kind, bytes]], options: Sequence[str]) -> tuple[bytes, str]:
    """Link named images. Return the cubin, or with ``-ptx`` the PTX, and the linker's remarks."""
    library = _library()
    try:
        handle = library.create(len(options), list(options))
    except library.nvJitLinkError as error:
        raise LinkError(f"nvJitLink refused the options {list(options)}: {error}") from None
    try:
        action = "link"
        for name, kind, image in inputs:
            action = f"read {name}"
            data = image.rstrip(b"\0") + b"\0" if kind == "ptx" else bytes(image)
            library.add_data(
                handle, getattr(library.InputType, _INPUT_TYPES.get(kind, kind.upper())), data, len(data), name
            )
        action = "link"
        library.complete(handle)
        return _get(handle, "linked_ptx" if "-ptx" in options else "linked_cubin"), _log(handle, "info_log")
    except library.nvJitLinkError as error:
        raise LinkError(f"nvJitLink could not {action}: {error}", _log(handle, "error_log")) from None
    finally:
        library.destroy(handle)


def _get(handle: int, what: str) -> bytes:
    library = _library()
    content = bytearray(getattr(library, f"get_{what}_size")(handle))
    if content:
        getattr(library, f"get_{what}")(handle, content)
    return bytes(content)


def _log(handle: int, what: str) -> str:
    return _get(handle, what).decode(errors="replace").replace("\0", "").rstrip()
