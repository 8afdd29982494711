"""What every allocator does when memory runs short, and how it spells sizes."""

import contextlib
import gc
import inspect
import sys
import traceback

_RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


def collect_garbage() -> None:
    """Free the arrays that only cycles hold, or the last error of an interactive session.

    A notebook keeps that error's frames for ``%debug``, so a cell that ran out of memory would starve the next one.
    """
    error = getattr(sys, "last_value", None)
    seen = set()
    while isinstance(error, BaseException) and id(error) not in seen:
        seen.add(id(error))
        for frame, _ in traceback.walk_tb(error.__traceback__):
            if not frame.f_code.co_flags & _RESUMABLE:  # clearing would close one that is only suspended
                with contextlib.suppress(RuntimeError):  # it is still running
                    frame.clear()
                    frame.f_locals  # noqa: B018  # before Python 3.13 this is a copy, which reading refreshes
        error = error.__cause__ or error.__context__
    gc.collect()


def describe(nbytes: int) -> str:
    """Spell a size for a message."""
    for unit, shift in (("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if nbytes >> shift:
            return f"{nbytes / (1 << shift):,.2f} {unit}"
    return f"{nbytes} bytes"


def advice(used: int, limit: int | None) -> str:
    """Return the end of a message about an allocation that failed."""
    capped = "" if limit is None else f", of the {describe(limit)} that set_memory_limit allows"
    return (
        f"live arrays take {describe(used)}{capped}. Delete arrays that are no longer needed (a notebook also keeps "
        "those that it has shown: `%reset -f out`), or work in smaller pieces"
    )
