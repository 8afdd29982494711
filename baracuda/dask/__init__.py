"""Dask over DeviceArrays: for data larger than a card, and for several cards.

Arrays work as chunks, and pass between workers, with no import of this module. It starts and sets up workers.
"""

import importlib
from typing import TYPE_CHECKING, Any

from baracuda.errors import UnavailableError

if TYPE_CHECKING:
    from baracuda.dask._cluster import LocalCUDACluster
    from baracuda.dask._worker import WorkerSetup

__all__ = ["LocalCUDACluster", "WorkerSetup", "dask_setup"]

# This package is imported in the middle of Dask's own import, so it must not import Dask in turn.
_HOMES = {"LocalCUDACluster": "_cluster", "WorkerSetup": "_worker"}


async def dask_setup(worker: Any) -> None:
    """Give a worker the default ``WorkerSetup``. ``dask worker --preload baracuda.dask`` calls this."""
    await worker.plugin_add(plugin=_load("WorkerSetup")(), catch_errors=False)


def _load(name: str) -> Any:
    try:
        for package in ("dask", "distributed"):
            importlib.import_module(package)
    except ImportError as error:
        raise UnavailableError(f"{name} needs Dask ({error}); run `pip install 'dask[array,distributed]'`") from None
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return _load(name)

    def __dir__() -> list[str]:
        return __all__
