"""Whole programs beside CuPy: their peak memory, and how that and their times grow with the size and the steps.

    python -m tests.benchmarks.scaling [name ...]

``run.py --workloads tests/benchmarks/programs.py`` is what checks their results.
"""

import functools
import importlib
import inspect
import math
import sys

import numpy as np

from tests.benchmarks import programs, workloads
from tests.benchmarks.rows import Row, despite_failures, median_seconds, show
from tests.benchmarks.run import as_tuple, open_gpu

TENFOLD = 11  # the most that ten times the work may cost
MIB = 1 << 20
# CuPy's pool rounds each block up to this, and ours to a little more: a few blocks' worth is not a difference.
ROUNDING_MIB = 0.01
SORTS = ("sort", "unique", "group_by")
# Their results, or what they keep of each step, grow with the steps.
HISTORIES = ("wave_history", "similarity_rows", "spring_chain", "bootstrap")


@functools.cache
def _everything():
    chosen = {name: each for name, each in workloads.WORKLOADS.items() if each.group == "program" or name in SORTS}
    return programs.WORKLOADS | chosen


def _inputs(xp, workload, divisor=1):
    """Make them on the device, which is quicker, and leave none pending."""
    made = [xp.array(each) for each in workload.inputs(xp.random.default_rng(0), divisor)]
    if xp.__name__ == "baracuda":
        made[0]._layout.engine.flush([each._buffer for each in made])
    return made


def _call(xp, workload, inputs, **settings):
    """Return a function that runs the program, and waits until its results are in device memory."""
    synchronize, _ = _gpu()

    def call():
        for result in as_tuple(workload.run(xp, *inputs, **settings)):
            _ = result.__cuda_array_interface__
        synchronize()

    return call


_gpu = functools.cache(open_gpu)


def _seconds(call):
    """A plan that is used for the third time is made quicker still, which takes a while."""
    call(), call()
    return median_seconds(call, budget=0.03, least=2, most=7)


def _our_peak(bc, call):
    with bc.profile(cupti=False) as profile:
        call()
    return profile.peak_bytes / MIB


def _cupys_peak(cupy, call):
    pool = cupy.get_default_memory_pool()

    class Watch(cupy.cuda.MemoryHook):
        most = start = pool.used_bytes()

        def malloc_postprocess(self, **details):
            self.most = max(self.most, pool.used_bytes())

    with Watch() as watch:
        call()
    return (watch.most - watch.start) / MIB


def _steps(workload):
    steps = inspect.signature(workload.run).parameters.get("steps")
    return steps and steps.default


def _smaller(name, workload):
    """Return the divisor of the long axes that gives about a tenth of the work, and the true ratio; or None."""
    shapes = {k: [each.shape for each in workload.inputs(_Shapes(), k)] for k in (1, 3, 10)}
    if shapes[1] == shapes[10]:
        return None
    pairwise = name in ("gravity", "molecular_dynamics", "sinkhorn")
    ratios = {k: (math.prod(shapes[1][0]) / math.prod(shapes[k][0])) ** (1 + pairwise) for k in (3, 10)}
    return min(ratios.items(), key=lambda pair: abs(pair[1] - 10))


class _Shapes:
    """Stands for a generator where only the shapes matter. Its arrays are never computed."""

    def __getattr__(self, name):
        return getattr(importlib.import_module("baracuda").random.default_rng(0), name)


def _rows_of(name):
    bc, cupy = map(importlib.import_module, ("baracuda", "cupy"))
    workload = _everything()[name]
    most = _cupys_peak(cupy, _call(cupy, workload, _inputs(cupy, workload)))
    cupy.get_default_memory_pool().free_all_blocks()

    inputs = _inputs(bc, workload)
    ours = _call(bc, workload, inputs)
    seconds, peak = _seconds(ours), _our_peak(bc, ours)
    yield Row(f"peak memory: {name}", "MiB", {"baracuda": peak, "cupy": most}, most + ROUNDING_MIB)

    if smaller := _smaller(name, workload):
        divisor, ratio = smaller
        growth = seconds / _seconds(_call(bc, workload, _inputs(bc, workload, divisor))) * 10 / ratio
        size = inputs[0].size
        allowance = np.log(size) / np.log(size / 10) if name in SORTS else 1
        yield Row(f"ten times the size: {name}", "x", {"baracuda": growth}, TENFOLD * allowance)
    if steps := _steps(workload):
        if name in HISTORIES:
            steps //= 10
            seconds = _seconds(_call(bc, workload, inputs, steps=steps))
        longer = _call(bc, workload, inputs, steps=10 * steps)
        growth = _seconds(longer) / seconds
        yield Row(f"ten times the steps: {name}", "x", {"baracuda": growth}, TENFOLD)
        if name not in HISTORIES:
            yield Row(f"memory for ten times the steps: {name}", "x", {"baracuda": _our_peak(bc, longer) / peak}, 1.1)


def warm(part=0, parts=1):
    for _ in rows(list(_everything())[part::parts]):
        pass


def rows(names=()):
    return despite_failures(_rows_of, names or list(_everything()))


if __name__ == "__main__":
    show(rows(sys.argv[1:]))
