"""Acting once another package has been imported, without importing it, which would slow every import of Baracuda."""

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_actions: dict[str, Callable[[str], None]] = {}  # by the name of the module that they follow


def after_import(name: str, action: Callable[[str], None]) -> None:
    """Call ``action(name)`` whenever that module has been run, and now if it has been already."""
    _actions[name] = action
    if _Watcher not in sys.meta_path:
        sys.meta_path.insert(0, _Watcher)
    if sys.modules.get(name) is not None:
        action(name)


def later_spec(finder: Any, name: str, path: Sequence[str] | None, target: ModuleType | None) -> ModuleSpec | None:
    """Return what the finders that come after this one make of a module."""
    for later in sys.meta_path[sys.meta_path.index(finder) + 1 :]:
        if hasattr(later, "find_spec") and (spec := later.find_spec(name, path, target)) is not None:
            return spec
    return None


class _Watcher:
    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = later_spec(_Watcher, name, path, target) if name in _actions else None
        if spec is not None and hasattr(spec.loader, "exec_module"):
            spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
        return spec


class _Loader:
    """Stands in for a module's loader until the module is run."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        spec = module.__spec__
        assert spec is not None
        module.__loader__ = spec.loader = self._loader
        self._loader.exec_module(module)
        _actions[spec.name](spec.name)
