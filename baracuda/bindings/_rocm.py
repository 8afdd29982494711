"""Finds the libraries of ROCm, AMD's platform."""

import ctypes
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from baracuda.bindings._loader import Prototype, declare
from baracuda.errors import UnavailableError

INSTALL = (
    "install ROCm 6 or later (`conda install -c conda-forge hip-runtime-amd`, or AMD's packages for your system), "
    "and set ROCM_PATH if it is neither in /opt/rocm nor in the active conda environment"
)


def roots() -> list[Path]:
    """Return the folders that may hold ROCm's ``lib`` and ``include``, in the order in which they are tried."""
    chosen = [os.environ.get(name) for name in ("ROCM_PATH", "HIP_PATH", "CONDA_PREFIX")]
    return [Path(each) for each in dict.fromkeys([*chosen, sys.prefix, "/opt/rocm"]) if each]


def _candidates(name: str, versions: Sequence[int]) -> Iterator[str]:
    files = [f"lib{name}.so", *(f"lib{name}.so.{version}" for version in versions)]
    for root in roots():
        yield from (str(path) for file in files if os.path.exists(path := root / "lib" / file))
    yield from files


def load(name: str, title: str, prototypes: Mapping[str, Prototype], versions: Sequence[int] = (7, 6)) -> ctypes.CDLL:
    """Load ``lib<name>`` from the first of the roots that has it, or else from wherever the system's loader looks."""
    reason = "was not found"
    for candidate in _candidates(name, versions):
        try:
            library = ctypes.CDLL(candidate)
        except OSError as error:
            if "libstdc++" in str(error) and (newer := Path(candidate).with_name("libstdc++.so.6")).exists():
                raise UnavailableError(
                    f"{title} needs a newer C++ library than the one that this process has loaded; use the Python of "
                    f"its own environment, or start this one with LD_PRELOAD={newer}"
                ) from error
            if os.sep in candidate:
                reason = f"could not be loaded ({error})"
        else:
            return declare(library, prototypes, INSTALL)
    raise UnavailableError(f"{title} {reason}; {INSTALL}")
