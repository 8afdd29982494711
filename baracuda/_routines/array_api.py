"""What the Array API standard adds to NumPy's names."""

import importlib
from types import ModuleType
from typing import Any

import numpy as np

from baracuda._compiler.layout import MAX_DIMENSIONS
from baracuda._engine.devices import get_engine
from baracuda.dtypes import DType
from baracuda.errors import ArgumentError, translated

__all__ = ["__array_api_version__", "__array_namespace_info__"]

_REVISIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")
__array_api_version__ = _REVISIONS[-1]


def namespace(api_version: str | None = None) -> ModuleType:
    if api_version is not None and api_version not in _REVISIONS:
        raise ArgumentError(f"{api_version!r} is not a revision of the Array API standard; use one of {_REVISIONS}")
    return importlib.import_module("baracuda")


class __array_namespace_info__:
    """The standard's way to ask what a library supports. Every device supports the same."""

    __module__ = "baracuda"

    def capabilities(self) -> dict[str, Any]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": MAX_DIMENSIONS}

    def default_device(self) -> str:
        return get_engine().name

    def devices(self) -> tuple[str, ...]:
        """Return the default device, then the others."""
        from baracuda._driver import device

        gpus = device.device_count() if device.unusable_reason() is None else 0
        return tuple(dict.fromkeys([self.default_device(), *(f"cuda:{number}" for number in range(gpus)), "cpu"]))

    def default_dtypes(self, *, device: Any = None) -> dict[str, DType]:
        get_engine(device)
        return dict(np.__array_namespace_info__().default_dtypes())  # type: ignore[arg-type]

    def dtypes(self, *, device: Any = None, kind: Any = None) -> dict[str, DType]:
        """Return the standard's dtypes by name: all, or those of a kind that ``isdtype`` knows."""
        get_engine(device)
        with translated():
            return dict(np.__array_namespace_info__().dtypes(kind=kind))
