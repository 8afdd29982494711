"""pyarrow, which is optional, and is imported at first use."""

import contextlib
from collections.abc import Iterator
from typing import Any

from baracuda._optional import optional_module
from baracuda.errors import Error, OutOfMemoryError


def arrow() -> Any:
    return optional_module("pyarrow")


def compute() -> Any:
    return optional_module("pyarrow.compute")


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
