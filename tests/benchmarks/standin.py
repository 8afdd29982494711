"""Times code written for NumPy three ways: as it is, under ``baracuda run``, and with Baracuda named.

python tests/benchmarks/standin.py [--shrink K] [--only program loop]
"""

import argparse
import inspect
import statistics
import sys
import time
import types
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parent.parent.parent))

import baracuda as bc
from baracuda._standin import importing, policy
from tests.benchmarks import workloads

LOOPS = """
import math
import numpy as np

def elements():
    x = np.zeros(100_000) + 1
    for i in range(1, len(x)):
        x[i] = 0.5 * x[i - 1] + 1

def rows():
    x = np.ones((20_000, 3)) * 2
    for i in range(1, len(x)):
        x[i] += 0.1 * np.sin(x[i - 1])

def scalars():
    total = 0
    for i in range(30_000):
        total += np.exp(-i) * np.random.rand()

def steps(size):
    x, v = np.ones(size), np.zeros(size)
    for _ in range(5000):
        v -= 0.01 * np.sin(x)
        x += 0.01 * v
        np.dot(x, v)

def arrays_of_10():
    steps(10)

def arrays_of_1000():
    steps(1000)

class Counter:
    def __init__(self):
        self.seen = {}
    def add(self, key):
        self.seen[key] = self.seen.get(key, 0) + 1

def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

def plain_python():
    counter, values = Counter(), [0.0] * 50_000
    for i in range(len(values)):
        values[i] = math.sqrt(i) + values[i - 1] / 2
        counter.add(int(values[i]))
    fibonacci(24)
"""


def load(name, source, hooks):
    module = sys.modules[name] = types.ModuleType(name)
    if hooks:
        importing.add_hooks(vars(module))
    exec(importing.compile_with_hooks(source.encode(), name) if hooks else source, vars(module))
    return module


def milliseconds(function, *args, runs=7):
    times = []
    for _ in range(runs + 2):
        start = time.perf_counter()
        kept = function(*args)
        bc.synchronize()
        times.append(time.perf_counter() - start)
        del kept
    return 1000 * statistics.median(times[2:])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shrink", type=int, default=2, help="divide long axes by this")
    parser.add_argument("--only", nargs="+", default=["program", "loop"])
    options = parser.parse_args()
    importing.add_hooks(globals())  # so that results stay where they are
    policy.use_device(policy.DEFAULT_MIN_SIZE)
    if "program" in options.only:
        user = load("user", inspect.getsource(workloads) + "\ndef own(x): return np.array(x)", hooks=True)
        print(f"{'program, ms':<16}{'baracuda':>10}{'run':>10}")
        for name, workload in workloads.WORKLOADS.items():
            if workload.group == "program":
                inputs = workload.inputs(np.random.default_rng(0), options.shrink)
                named = milliseconds(workload.run, bc, *map(bc.asarray, inputs))
                run = milliseconds(user.WORKLOADS[name].run, np, *[user.own(each) for each in inputs])
                print(f"{name:<16}{named:10.3f}{run:10.3f}", flush=True)
    if "loop" in options.only:
        modules = load("loops", LOOPS, hooks=False), load("hooked_loops", LOOPS, hooks=True)
        print(f"{'loop, ms':<16}{'python':>10}{'run':>10}")
        for name in ("plain_python", "scalars", "elements", "rows", "arrays_of_10", "arrays_of_1000"):
            plain, run = (milliseconds(getattr(module, name), runs=3) for module in modules)
            print(f"{name:<16}{plain:10.1f}{run:10.1f}{run / plain:8.1f}x", flush=True)


if __name__ == "__main__":
    main()
