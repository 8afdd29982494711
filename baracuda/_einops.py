"""Teaches einops our arrays, whichever of the two packages is imported first.

einops has no entry point: it looks through the subclasses of its back ends.
"""

import functools
import sys
from typing import Any

from baracuda._import_watch import after_import


@functools.cache  # which also keeps the class alive
def _define_backend(numpy_backend: Any) -> type:
    class BaracudaBackend(numpy_backend):
        framework_name = "baracuda"

        def __init__(self) -> None:
            self.np = sys.modules["baracuda"]

        def from_numpy(self, x: Any) -> Any:
            return self.np.asarray(x)

        def to_numpy(self, x: Any) -> Any:
            return x.get()

    return BaracudaBackend


def _register(name: str) -> None:
    if numpy_backend := getattr(sys.modules[name], "NumpyBackend", None):
        _define_backend(numpy_backend)


def watch() -> None:
    after_import("einops._backends", _register)
