"""Sharing a batch among host threads. Pillow, nvJPEG and file reads all let go of the interpreter's lock."""

import itertools
import os
import queue
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from baracuda._interrupts import Hold

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_THREADS = 16


def threads_for(count: int, most: int = _MOST_THREADS) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, min(count, cores, most))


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


def share(work: Callable[[Item, int], Result], items: Sequence[Item], threads: int) -> list[Result]:
    """Return ``work(item, number of the thread)`` for each item, or raise the error of the first item that has one.

    No thread outlasts the call, even after Ctrl-C, so nothing is left to write to freed memory or to delay an exit.
    """
    if threads == 1:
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

    An error on either side stops both, and is raised. As with ``share``, no thread outlasts the call.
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
        thread = threading.Thread(target=run, args=(number,), name="baracuda-image")
        try:
            thread.start()
        except RuntimeError:  # the interpreter is exiting, or the system has no more
            break
        started.append(thread)
    return started
