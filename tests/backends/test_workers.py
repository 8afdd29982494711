"""Work that is shared among host threads ends with its call."""

import contextlib
import functools
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from baracuda import _workers as workers


@pytest.mark.parametrize("failing", [0, 1])
def test_an_error_is_raised_only_when_every_task_has_ended(failing):
    begun, stopped, ended = threading.Barrier(2, timeout=60), threading.Event(), []

    def task(index):
        begun.wait()
        if index == failing:
            raise MemoryError
        stopped.wait(60)
        time.sleep(0.01)
        ended.append(stopped.is_set())

    with ThreadPoolExecutor(1) as pool:
        with pytest.raises(MemoryError):
            workers.run_together([functools.partial(task, index) for index in range(2)], pool, stopped.set)
        assert ended == [True]


def test_each_task_runs_once_when_no_thread_can_start(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    free, runs = threading.Event(), []
    with ThreadPoolExecutor(4) as pool:
        pool.submit(free.wait, 60)  # its thread later finds the task whose submission failed
        monkeypatch.setattr(threading.Thread, "start", refuse)
        results = workers.run_together([lambda index=index: runs.append(index) or index for index in range(3)], pool)
        free.set()
    assert results == runs == [0, 1, 2]


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("trouble", [None, "making", "working", "Ctrl-C", "a harmless signal"])
def test_work_that_is_handed_over_ends_with_the_call(threads, trouble):
    done, before = [], threading.active_count()

    def items():
        for item in range(20):
            if item == 7 and trouble == "making":
                raise ValueError
            if item == 7 and trouble in ("Ctrl-C", "a harmless signal"):
                signal.raise_signal(signal.SIGINT)
            yield item

    def work(item, thread):
        if item == 7 and trouble == "working":
            raise KeyError
        done.append(item)

    error = {"making": ValueError, "working": KeyError, "Ctrl-C": KeyboardInterrupt}.get(trouble)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler if error else lambda *_: None)
    try:
        with pytest.raises(error) if error else contextlib.nullcontext():
            workers.hand_over(work, items(), threads)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert threading.active_count() <= before
    assert len(done) < 20 if error else sorted(done) == list(range(20))
