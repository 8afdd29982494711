"""Teaches einops our arrays, whichever of the two packages is imported first.

einops has no entry point: it looks through the subclasses of its back ends. Importing it here would slow every import
of Baracuda, so a finder that finds nothing watches for it instead.
"""

import functools
import sys
from typing import Any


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


def _register() -> bool:
    numpy_backend = getattr(sys.modules.get("einops._backends"), "NumpyBackend", None)
    return numpy_backend is not None and bool(_define_backend(numpy_backend))


class _Watcher:
    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> None:
        if name.startswith("einops."):  # the package imports more of its modules after the back ends
            _register()


def watch() -> None:
    if not _register():
        sys.meta_path.insert(0, _Watcher)
