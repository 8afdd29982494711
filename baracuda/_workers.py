"""Sharing work among host threads, which pays if it lets go of the interpreter's lock, as copies and codecs do.

No work outlasts its call, even after Ctrl-C, so nothing is left to write to freed memory or to delay an exit.
"""

import contextlib
import itertools
import queue
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Any, TypeVar

from baracuda._host import usable_cores
from baracuda._interrupts import Hold

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_THREADS = 16


def threads_for(count: int, most: int = _MOST_THREADS) -> int:
    return max(1, min(count, usable_cores(), most))


def in_groups(items: Sequence[Item], sizes: Sequence[int], most: int) -> Iterator[list[Item]]:
    """Yield runs of the items whose sizes add up to no more than ``most``, or that have one item."""
    group: list[Item] = []
    total = 0
    for item, size in zip(items, sizes, strict=True):
        if group and total + size > most:
            yield group
            group, total = [], 0
        group.append(item)
        total += size
    if group:
        yield group


def run_together(
    tasks: Sequence[Callable[[], Result]], pool: Executor | None = None, stop: Callable[[], None] = lambda: None
) -> list[Result]:
    """Return each task's result. This thread runs the first, and then any that the pool has not begun.

    A pool that is kept saves starting threads. Once a task fails, no other begins, and ``stop`` may hurry the rest.
    """
    if len(tasks) == 1:
        return [tasks[0]()]
    if pool is None:
        with ThreadPoolExecutor(len(tasks), "baracuda-worker") as own:
            return run_together(tasks, own, stop)
    results: list[Any] = [None] * len(tasks)
    errors: list[BaseException] = []
    # The pool's futures would not do: one that cannot start a thread raises, but may still run the task later.
    left, running = dict(enumerate(tasks)), [threading.RLock() for _ in tasks]

    def run(index: int) -> None:
        with running[index]:
            if (task := left.pop(index, None)) is not None:
                results[index] = task()

    def assist(index: int) -> None:
        with running[index]:
            try:
                run(index)
            except BaseException as error:
                errors.append(error)
                left.clear()
                stop()

    try:
        with Hold(), contextlib.suppress(RuntimeError):  # there may be no threads to be had, as at exit
            for index in range(1, len(tasks)):
                pool.submit(assist, index)
        for index in range(len(tasks)):
            run(index)
        if errors:
            raise errors[0]
    except BaseException:
        with Hold():
            left.clear()
            stop()
            for index in range(len(tasks)):
                run(index)  # which now only waits
        errors.clear()  # a cycle would keep the tasks' memory
        raise
    return results


def share(work: Callable[[Item, int], Result], items: Sequence[Item], threads: int) -> list[Result]:
    """Return ``work(item, number of the thread)`` for each item, or raise the error of the first item that has one."""
    if (threads := min(threads, len(items))) <= 1:
        return [work(item, 0) for item in items]
    results: list[Any] = [None] * len(items)
    errors: dict[int, BaseException] = {}
    turns = itertools.count()

    def run(thread: int) -> None:
        while not errors and not hold.interrupted and (index := next(turns)) < len(items):
            try:
                results[index] = work(items[index], thread)
            except BaseException as error:
                errors[index] = error

    with Hold() as hold:
        started = _start(run, range(1, threads))
        run(0)
        for thread in started:
            thread.join()
    if hold.interrupted:  # by a signal whose handler raised nothing
        hold.interrupted = ()
        run(0)
    if errors:
        try:
            raise errors[min(errors)]
        finally:
            errors.clear()
    return results


def hand_over(work: Callable[[Item, int], None], items: Iterator[Item], threads: int) -> None:
    """Have other threads call ``work(item, number of the thread)``, while this one makes the next items.

    An error on either side stops both, and is raised.
    """
    waiting: queue.SimpleQueue[Item | None] = queue.SimpleQueue()
    errors: list[BaseException] = []

    def run(thread: int) -> None:
        while (item := waiting.get()) is not None:
            try:
                if not errors:
                    work(item, thread)
            except BaseException as error:
                errors.append(error)

    if threads > 1:
        with Hold() as hold:
            started = _start(run, range(threads))
            try:
                while started and not errors and not hold.interrupted and (item := next(items, None)) is not None:
                    waiting.put(item)
            except BaseException as error:
                errors.insert(0, error)
            for _ in started:
                waiting.put(None)
            for thread in started:
                thread.join()
    if errors:
        try:
            raise errors[0]
        finally:
            errors.clear()
    for item in items:  # if there are no threads, or a signal's handler raised nothing
        work(item, 0)


def _start(run: Callable[[int], None], numbers: Iterable[int]) -> list[threading.Thread]:
    started = []
    for number in numbers:
        thread = threading.Thread(target=run, args=(number,), name="baracuda-worker")
        try:
            thread.start()
        except RuntimeError:  # the interpreter is exiting, or the system has no more
            break
        started.append(thread)
    return started
