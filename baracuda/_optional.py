"""Importing a package that only some functions need."""

import importlib
import sys
from typing import Any

from baracuda.errors import UnavailableError

# For those that pip knows by another name.
_ADVICE = {
    "PIL": "run `pip install pillow`",
    "cudf": "run `pip install cudf-cu13`, or `cudf-cu12` if nvidia-smi shows CUDA 12",
    "cupy": "run `pip install cupy-cuda13x`, or `cupy-cuda12x` if nvidia-smi shows CUDA 12",
}


def optional_module(name: str, user: str = "this function") -> Any:
    """Return a module, or raise an error which says that ``user`` needs it, and how to install it."""
    try:
        return importlib.import_module(name)
    except ImportError as error:
        top = name.partition(".")[0]
        raise UnavailableError(f"{user} needs {top}; " + _ADVICE.get(top, f"run `pip install {top}`")) from error


def current_shell() -> Any:
    """Return IPython's shell if one is running. This imports nothing."""
    return getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
