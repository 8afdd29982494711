"""Teaches Dask our arrays, whichever of the two packages is imported first.

Dask has no entry point for a chunk type. Importing it here would slow every import of Baracuda, so a finder watches
for its packages instead.
"""

import contextlib
import importlib
import sys
import warnings
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# For each package, the modules of ours that register with it as they are imported. A worker may import any of ours
# first, to unpickle a task, and that one is then unfinished as these run. So they import each other as modules.
_FOLLOWERS = {
    "dask": ("baracuda.dask._tasks", "baracuda.dask._tokens", "baracuda.dask._sizes"),
    "dask.array": ("baracuda.dask._chunks", "baracuda.dask._backend", "baracuda.dask._detours"),
    "distributed": ("baracuda.dask._serialization", "baracuda.dask._rechunking"),
}


def _follow(package: str) -> None:
    """A program may well use the two packages apart, so nothing here may make its import fail."""
    failures = []
    for name in _FOLLOWERS[package]:
        try:
            importlib.import_module(name)
        except Exception as error:
            failures.append(repr(error))
    if failures:
        with contextlib.suppress(UserWarning):  # under ``-W error``
            warnings.warn(
                f"Baracuda's arrays may not work in this release of {package} ({failures[0]}); they need Dask 2025.1 "
                "or later",
                stacklevel=2,
            )


class _Loader:
    """Stands in for a package's loader until the package is run."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        _follow(module.__name__)


class _Watcher:
    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in _FOLLOWERS:
            return None
        for finder in sys.meta_path[sys.meta_path.index(_Watcher) + 1 :]:
            if hasattr(finder, "find_spec") and (spec := finder.find_spec(name, path, target)) is not None:
                if hasattr(spec.loader, "exec_module"):
                    spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
                return spec
        return None


def watch() -> None:
    if _Watcher not in sys.meta_path:  # after a reload, two would call each other
        sys.meta_path.insert(0, _Watcher)
    for package in _FOLLOWERS:
        if sys.modules.get(package) is not None:
            _follow(package)
