"""Teaches Dask our arrays, whichever of the two is imported first. It has no entry point for a chunk type."""

import contextlib
import importlib
import warnings

from baracuda._import_watch import after_import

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


def watch() -> None:
    for package in _FOLLOWERS:
        after_import(package, _follow)
