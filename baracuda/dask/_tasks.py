"""Each of Dask's tasks fuses its own operations, and launches them before it returns.

Dask's callbacks and plugins run in other threads than its tasks do, and too late to make one fail. So this wraps the
call of a task itself, which is the one step that all its schedulers share.
"""

import contextlib
import functools
import os
from typing import Any

from dask._task_spec import Task

from baracuda._array.core import DeviceArray
from baracuda._array.selection import finish_own
from baracuda._compiler.segment import Demand
from baracuda._engine.devices import open_engines
from baracuda._engine.scopes import Scope, here, running
from baracuda.errors import Error

_call = Task.__call__


@functools.wraps(_call)
def _call_in_scope(task: Task, *args: Any, **kwargs: Any) -> Any:
    scope = None
    try:
        if here.scope is not None:  # it is a part of a fused task
            return _call(task, *args, **kwargs)
        here.scope = scope = Scope()
        running.add(scope)
        for engine in open_engines():
            engine.limit = 0  # so that every entry goes through ``Engine.record``, which notes whose it is
        result = _call(task, *args, **kwargs)
        if type(result) is DeviceArray and result._buffer.block is None:  # it may view what was pending before
            scope.adopt(result._buffer, result._layout.engine)
        _settle(scope)
        return result
    except Exception as error:
        result = None  # or the traceback would keep it pending, for the next ``synchronize`` to try
        if scope is not None:
            _abandon(scope)
        # Dask hides its own frames from the user, but would show this one. A bare raise does not add it again.
        error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
        raise
    finally:
        if scope is not None:
            here.scope = None
            running.discard(scope)
            scope.written.clear()


def _settle(scope: Scope) -> None:
    """Store whatever outlives the task, which is its result in any kind of container."""
    for engine in list(scope.written):
        with engine.lock:
            if engine.finish_deferred is not None:
                finish_own(engine, scope)
            engine.settle(scope.readable(engine))


def _abandon(scope: Scope) -> None:
    """Take a failed task's entries off the tape. Its traceback keeps intermediates alive, which need not be stored."""
    for engine in list(scope.written):
        with engine.lock, contextlib.suppress(Error):
            engine.flush(demand=Demand.LEAST)


def _forget_other_threads() -> None:
    running.intersection_update({here.scope})


Task.__call__ = _call_in_scope
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_other_threads)
