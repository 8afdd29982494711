"""pyarrow and its neighbours, which are optional, and are imported at first use."""

import contextlib
import importlib
from collections.abc import Iterator
from typing import Any

from baracuda.errors import Error, OutOfMemoryError, UnavailableError

_ADVICE = {
    "pyarrow": "install Baracuda's extra `io`, or run `pip install pyarrow`",
    "pandas": "run `pip install pandas`",
    "cudf": "run `pip install cudf-cu13`, or `cudf-cu12` if nvidia-smi shows CUDA 12",
    "cupy": "cuDF installs it",
}


def package(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        top = name.partition(".")[0]
        raise UnavailableError(f"this function needs {top}; {_ADVICE[top]}") from error


def arrow() -> Any:
    return package("pyarrow")


def compute() -> Any:
    return package("pyarrow.compute")


@contextlib.contextmanager
def arrow_errors(ours: type[Error], what: str) -> Iterator[None]:
    """Raise ``ours`` for what pyarrow refuses in the block. The system's own errors pass."""
    theirs = arrow().ArrowException
    try:
        yield
    except Error:
        raise
    except MemoryError as error:
        raise OutOfMemoryError(f"{what}: the host is out of memory") from error
    except (theirs, OSError, UnicodeError) as error:
        if getattr(error, "errno", None) is not None:
            raise
        raise ours(f"{what}: {error}") from error
