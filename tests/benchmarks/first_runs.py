"""Work that is seen for the first time, beside CuPy: ``python -m tests.benchmarks.first_runs``. Needs a GPU.

"Cold" is a new process with empty kernel caches, and "warm" the next process with the caches that it left.
"""

import importlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from tests.benchmarks import unrepeated
from tests.benchmarks.rows import Row, show

LIBRARIES = ("baracuda", "cupy")
SIZES = {200: unrepeated.LOOPS, 2000: unrepeated.LOOPS[:4]}
EXPRESSIONS = 2000
# CuPy compiles for over a minute, so a cold run is stopped after this many seconds, and its time is then a lower bound.
DEADLINE = 25
_WARMERS = 6

_FIRST_RESULT = "import {} as xp; print(float((xp.arange(1000.0) * 2 + 1).sum()))"
_EXPRESSIONS = "from tests.benchmarks.first_runs import time_expressions; print(time_expressions{})"


def time_loop(library, loop, host):
    """Return the seconds until the result is computed, and the result."""
    xp = importlib.import_module(library)
    a = xp.asarray(host)
    float(a[0, 0])
    start = time.perf_counter()
    result = loop(xp, a)
    float(result.ravel()[-1])
    return time.perf_counter() - start, result.get()


def time_expressions(library, part=0, parts=1):
    """Return the seconds that it takes to compute each of that share, and read it back."""
    xp = importlib.import_module(library)
    chosen = unrepeated.expressions(EXPRESSIONS)[part::parts]
    cases = [(run, [xp.asarray(each) for each in arrays]) for run, arrays in chosen]
    start = time.perf_counter()
    for run, arrays in cases:
        run(xp, *arrays).get()
        if time.perf_counter() - start > DEADLINE:
            break
    return time.perf_counter() - start


def in_new_process(code, cache):
    """Return the seconds from its start to the number that it prints, and that number."""
    folders = {name: os.path.join(cache, name) for name in ("BARACUDA_CACHE_DIR", "CUPY_CACHE_DIR", "CUDA_CACHE_PATH")}
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, "-uc", code], env=os.environ | folders, stdout=subprocess.PIPE) as child:
        printed = child.stdout.readline()
        return time.perf_counter() - start, float(printed)


def _row(name, unit, values, factor=1.0):
    return Row(name, unit, values, factor and factor * values["cupy"])


def warm(part=0, parts=1):
    for loop in unrepeated.LOOPS[part::parts]:
        for library in LIBRARIES:
            time_loop(library, loop, unrepeated.positive_definite(150))


def loop_rows(sizes=SIZES):
    """The first run is the first at its size. A smaller matrix has had the kernels compiled.

    A long loop's sites are kept only as its sizes come again, so its second run is timed apart too.
    """
    for n in sizes:
        host = unrepeated.positive_definite(n)
        for loop in SIZES[n]:
            first, second, later, results = {}, {}, {}, []
            for library in LIBRARIES:
                first[library], result = time_loop(library, loop, host)
                second[library] = time_loop(library, loop, host)[0]
                runs = 5 if n < 500 else 3
                later[library] = statistics.median(time_loop(library, loop, host)[0] for _ in range(runs))
                results.append(result)
            np.testing.assert_allclose(*results, rtol=1e-9, atol=1e-12)
            for name, seconds in (("first run", first), ("second", second), ("later", later)):
                title = f"{loop.__name__.replace('_', ' ')}, n = {n}, {name}"
                yield _row(title, "ms", {library: 1e3 * each for library, each in seconds.items()})


def start_rows():
    cold, warmed = {}, {}
    for library in LIBRARIES:
        with tempfile.TemporaryDirectory() as cache:
            code = _FIRST_RESULT.format(library)
            cold[library], warmed[library] = (in_new_process(code, cache)[0] for _ in range(2))
    yield _row("process start to first result, cold", "s", cold)
    yield _row("process start to first result, warm", "s", warmed)


def expression_rows():
    """The cold runs are side by side, with other processes that fill CuPy's cache for its warm run."""

    def seconds(library, cache, *share):
        return in_new_process(_EXPRESSIONS.format((library, *share)), cache)[1]

    with tempfile.TemporaryDirectory() as kept, tempfile.TemporaryDirectory() as other, ThreadPoolExecutor(8) as pool:
        warmers = [pool.submit(seconds, "cupy", kept, part, _WARMERS) for part in range(_WARMERS)]
        cold = dict(zip(LIBRARIES, pool.map(seconds, LIBRARIES, (kept, other)), strict=True))
        if max(each.result() for each in warmers) > DEADLINE:
            list(pool.map(seconds, ["cupy"] * _WARMERS, [kept] * _WARMERS, range(_WARMERS), [_WARMERS] * _WARMERS))
        warmed = {library: seconds(library, kept) for library in LIBRARIES}
    name = f"{EXPRESSIONS:,} expressions that never repeat"
    stopped = " (CuPy stopped unfinished)" if cold["cupy"] > DEADLINE else ""
    yield Row(f"{name}, cold{stopped}", "s", cold, min(DEADLINE, 1.5 * cold["cupy"]))
    yield _row(f"{name}, warm", "s", warmed, None)


def rows():
    yield from start_rows()
    warm()
    yield from loop_rows()
    yield from expression_rows()


if __name__ == "__main__":
    show(rows())
