"""Which of a worker's tasks hold device memory, and a turn alone for one that the others crowded out.

Dask starts as many tasks as it has threads, and cannot know what each will allocate.
"""

import asyncio
import time
from collections.abc import Collection, Hashable
from typing import Any

from distributed.worker_state_machine import ExecuteFailureEvent

from baracuda.dask._host_copy import fetching

_POLL_SECONDS = 0.005
# A running task may be waiting for one that has yet to start, so the worker is not held up for ever.
_PATIENCE_SECONDS = 300


class Turns:
    """Stands in for ``Worker.execute``. All but ``held`` runs on the event loop."""

    def __init__(self, worker: Any) -> None:
        self._state = worker.state
        self._execute = worker.execute
        self._inputs: dict[Hashable, list[Hashable]] = {}  # of each running task
        self._started: set[Hashable] = set()  # those, and any whose result is not yet stored
        self._crowded: set[Hashable] = set()  # those that have had company
        self._retrying: set[Hashable] = set()

    def held(self) -> set[Hashable]:
        return set().union(*self._inputs.copy().values())

    async def execute(self, key: Hashable, **options: Any) -> Any:
        self._started.discard(key)  # from an earlier run of it
        fetching.set(False)  # the fetch that made the task ready may have lent it its context
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while self._retrying and self._any_has_a_thread(self._retrying) and time.monotonic() < deadline:
            await asyncio.sleep(_POLL_SECONDS)
        try:
            event = await self._attempt(key, options)
            if key not in self._crowded or not getattr(event, "exception_text", "").startswith("OutOfMemoryError("):
                return event
            self._retrying.add(key)
            self._started.discard(key)
            deadline = time.monotonic() + _PATIENCE_SECONDS
            while time.monotonic() < deadline:
                # A task stays in ``executing`` until its result is in the store, from where it can spill.
                if not self._any_has_a_thread(self._started):
                    return await self._attempt(key, options)
                await asyncio.sleep(_POLL_SECONDS)
            return event
        finally:
            self._crowded.discard(key)
            self._retrying.discard(key)

    async def _attempt(self, key: Hashable, options: dict[str, Any]) -> Any:
        self._inputs[key] = [dependency.key for dependency in self._state.tasks[key].dependencies]
        self._started = {task.key for task in self._state.executing if task.key in self._started} | {key}
        if len(self._started) > 1:
            self._crowded.update(self._inputs)
        try:
            return self._restore_inputs(key) or await self._execute(key, **options)
        finally:
            del self._inputs[key]

    def _restore_inputs(self, key: Hashable) -> ExecuteFailureEvent | None:
        """Dask would log a failure with its traceback, which would keep the other inputs on the device for good."""
        try:
            self._state.data.restore(self._inputs[key])
        except Exception as error:
            task = self._state.tasks[key]
            stimulus = f"restore-failed-{time.time()}"
            return ExecuteFailureEvent.from_exception(error, key=task.key, run_id=task.run_id, stimulus_id=stimulus)
        return None

    def _any_has_a_thread(self, keys: Collection[Hashable]) -> bool:
        """A task that has seceded waits for others, so it must not be waited for."""
        return any(task.key in keys for task in self._state.executing)
