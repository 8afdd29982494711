"""Finds a vendor's library, and gives its functions their prototypes."""

import ctypes
import importlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from baracuda.errors import UnavailableError

INSTALL = 'in a clone of Baracuda, run `pip install ".[cuda13]"`, or `".[cuda12]"` if nvidia-smi shows CUDA 12'


class Prototype(NamedTuple):
    result: Any
    parameters: Sequence[Any]


def load(
    name: str, title: str, prototypes: Mapping[str, Prototype], install: str = INSTALL, use_errno: bool = False
) -> ctypes.CDLL:
    """Load the library that cuda-pathfinder calls ``name``. A copy that is already in the process is reused."""
    try:
        found = importlib.import_module("cuda.pathfinder").load_nvidia_dynamic_lib(name)
        library = ctypes.CDLL(found.abs_path, use_errno=use_errno)
    except (ImportError, RuntimeError, OSError) as error:
        is_absent = isinstance(error, ImportError) or type(error).__name__.startswith("DynamicLib")
        reason = "was not found" if is_absent else f"could not be loaded ({error})"
        raise UnavailableError(f"{title} {reason}; {install}") from error
    return declare(library, prototypes, install)


def path_of(name: str) -> str:
    """Return the file of a library that is already loaded, or nothing if cuda-pathfinder cannot tell."""
    try:
        return importlib.import_module("cuda.pathfinder").load_nvidia_dynamic_lib(name).abs_path or ""
    except (ImportError, RuntimeError, OSError):
        return ""


def declare(library: ctypes.CDLL, prototypes: Mapping[str, Prototype], install: str = INSTALL) -> ctypes.CDLL:
    for symbol, prototype in prototypes.items():
        try:
            function = getattr(library, symbol)
        except AttributeError:
            raise UnavailableError(f"{library._name} is too old to have {symbol}; {install}") from None
        function.restype = prototype.result
        function.argtypes = prototype.parameters
    return library
