"""Ending a context, so that whatever still refers to it raises instead of handing the driver a stale handle."""

import contextlib
from collections import deque
from collections.abc import Callable
from typing import Any, NoReturn

from baracuda._driver import device, status
from baracuda._driver.device import Context
from baracuda._driver.owned import Owned
from baracuda._driver.status import check
from baracuda.errors import ClosedError, Error


class _Refusal:
    """Stands for the bindings, or for any function of theirs. Only a call raises, since finalizers look them up."""

    def __init__(self, message: str) -> None:
        self._message = message

    def __getattr__(self, name: str) -> "_Refusal":
        return self

    def __call__(self, *arguments: Any) -> NoReturn:
        raise ClosedError(self._message)


def end(context: Context, message: str) -> None:
    """Destroy what we can of all that is in a context, and have any later use raise ``ClosedError(message)``.

    It goes on through failures, since one reason to end a context is that a kernel has faulted.
    """
    _attempt(context.bind)
    _attempt(context.synchronize)
    context.chores.extend(context.reclaimers)
    _drain(context)
    for stream in list(context.streams):
        _attempt(stream.close)
    _drain(context)
    # Virtual memory, pools and green contexts belong to the device, so they would outlast the context.
    Owned.end_all(context)
    _drain(context)

    context.dead = True
    context.owner = None
    context.cuda = context._set_current = _Refusal(message)
    context.chores = deque(maxlen=0)
    context.reclaimers.clear()
    context._held.clear()


def reset(context: Context, message: str) -> None:
    """End a primary context, and have the driver destroy all that it holds, for every library in this process."""
    cuda, handle = status.driver(), device.device_handle(context.ordinal)
    end(context, message)
    with device._opening:
        del device._contexts[context.ordinal]
        check(cuda.cuDevicePrimaryCtxReset(handle), f"resetting the primary context of cuda:{context.ordinal}")
        cuda.cuDevicePrimaryCtxRelease(handle)  # the next Context retains it anew


def _drain(context: Context) -> None:
    _attempt(context.tidy)
    while context.chores:
        _attempt(lambda: context.chores.popleft()())


def _attempt(step: Callable[[], object]) -> None:
    with contextlib.suppress(Error, IndexError):
        step()
