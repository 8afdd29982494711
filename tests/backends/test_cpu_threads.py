import ctypes
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from baracuda._backends.cpu import threads, toolchain

pytestmark = pytest.mark.skipif(toolchain.find_compiler() is None, reason="needs a C++ compiler")

SOURCE = """
extern "C" int usleep(unsigned);
struct Visit { long long times, begin, end; };

extern "C" void visit(const void* arguments, long long begin, long long end) {
    Visit* visits = (Visit*)arguments;
    for (long long i = begin; i < end; ++i) visits[i] = {visits[i].times + 1, begin, end};
}

// Item i notes whether all items were running at the same time.
extern "C" void meet(const void* arguments, long long begin, long long) {
    long long* arrivals = (long long*)arguments;
    __atomic_fetch_add(arrivals, 1, __ATOMIC_SEQ_CST);
    for (int tries = 0; tries < 100000 && __atomic_load_n(arrivals, __ATOMIC_SEQ_CST) < 4; ++tries) usleep(100);
    arrivals[1 + begin] = __atomic_load_n(arrivals, __ATOMIC_SEQ_CST) == 4;
}
"""


@pytest.fixture(autouse=True)
def four_threads(monkeypatch):
    monkeypatch.setattr(threads, "usable_cores", lambda: 4)


def call(name, array, items, grain):
    (library,) = toolchain.build([SOURCE])
    threads.parallel_for(ctypes.cast(library[name], ctypes.c_void_p).value, array.ctypes.data, items, grain)


def check_cover(items, grain):
    visits = np.zeros((items + 1, 3), np.int64)
    call("visit", visits, items, grain)
    times, begin, end = visits[:-1].T
    assert (times == 1).all()
    assert not visits[-1].any()
    assert (begin % grain == 0).all()
    assert (end - begin >= min(grain, items)).all()


def four_run_at_once():
    arrivals = np.zeros(5, np.int64)
    call("meet", arrivals, 4, 1)
    return arrivals[1:].all()


@pytest.mark.parametrize("items", [0, 1, 7, 8, 15, 16, 1000, 100_003])
@pytest.mark.parametrize("grain", [1, 8, 333])
def test_every_item_is_visited_once(items, grain):
    check_cover(items, grain)


def test_sleeping_workers_are_woken():
    assert all(four_run_at_once() for _ in range(5))


def test_concurrent_callers():
    check_cover(100, 1)
    with ThreadPoolExecutor(3) as executor:
        list(executor.map(check_cover, range(1, 2000), [3] * 2000))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_fork_and_exit():
    program = """
import os, threading
from tests.backends.test_cpu_threads import check_cover, four_run_at_once, threads
threads.usable_cores = lambda: 4
assert four_run_at_once()
def keep_busy():
    while True:
        check_cover(100_000, 10)
threading.Thread(target=keep_busy, daemon=True).start()
for _ in range(5):
    if os.fork() == 0:
        os._exit(0 if four_run_at_once() else 1)
    assert os.wait()[1] == 0
"""
    assert subprocess.run([sys.executable, "-c", program], cwd=Path(__file__).parents[2], timeout=120).returncode == 0
