"""The switches that decide which of cuDNN's engines may run."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import NamedTuple

import numpy as np

from baracuda.errors import ArgumentTypeError


class Options(NamedTuple):
    """With ``deterministic``, no engine runs whose last bits depend on timing.

    With ``autotune``, the first call with new shapes times the likeliest engines, and keeps the fastest. The choice,
    and so the last bits, may then differ from one process to the next.
    """

    deterministic: bool = True
    autotune: bool = False


_everywhere = Options()
_in_block: ContextVar[dict[str, bool] | None] = ContextVar("baracuda.dnn.options", default=None)


def get_options() -> Options:
    """Return the options in force for this thread."""
    changes = _in_block.get()
    return _everywhere._replace(**changes) if changes else _everywhere


def set_options(*, deterministic: bool | None = None, autotune: bool | None = None) -> None:
    """Change the options that are given, for every thread. A ``with options(...)`` block takes precedence."""
    global _everywhere
    _everywhere = _everywhere._replace(**_given(deterministic=deterministic, autotune=autotune))


@contextlib.contextmanager
def options(*, deterministic: bool | None = None, autotune: bool | None = None) -> Iterator[Options]:
    """Change the options that are given, for the calls that this thread makes in the block."""
    token = _in_block.set((_in_block.get() or {}) | _given(deterministic=deterministic, autotune=autotune))
    try:
        yield get_options()
    finally:
        _in_block.reset(token)


def _given(**switches: bool | None) -> dict[str, bool]:
    for name, value in switches.items():
        if not isinstance(value, bool | np.bool_ | None):
            raise ArgumentTypeError(f"{name} must be True or False, not {value!r}")
    return {name: bool(value) for name, value in switches.items() if value is not None}
