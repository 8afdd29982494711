"""Loops whose shapes keep changing, and what they hold as they go: ``python -m tests.stress.endurance cpu``.

Caches fill and empty in turn, so a loop is flat if the most that it holds in its last third is no more, within a
margin, than the most that it held before. Now and then a step is compared with NumPy's.
"""

import collections
import gc
import random
import sys
import time
import types
from pathlib import Path

import numpy as np

import baracuda as bc
from baracuda import _counters, _disk_cache
from baracuda._compiler.by_size import MAX_CACHED
from baracuda._engine.buffer import Buffer
from baracuda._engine.devices import get_engine
from tests.stress import harness

_SIDE = 1000
_SAMPLES = 30
_CHECK_EVERY = 997
_CONTAINERS = (dict, set, list, collections.deque)
# How much each may rise, beyond a tenth. The other measures are the counts of entries in caches.
TOTALS = {"rss": 16 << 20, "pool": 4 << 20, "disk": 4 << 20, "objects": 20_000, "buffers": 500, "compiles": 20}
_ENTRY_MARGIN = 2000


class Arrays:
    def __init__(self, xp):
        host = np.random.default_rng(0).integers(0, 100, _SIDE * _SIDE).astype(float)
        self.flat = xp.asarray(host)
        self.table = self.flat.reshape(_SIDE, _SIDE)
        self.out = xp.zeros((_SIDE, _SIDE))
        self.history = collections.deque(maxlen=50)


def slices(xp, x, rng):
    i, j, rows, columns = rng.randrange(900), rng.randrange(900), rng.randrange(1, 40), rng.randrange(1, 100)
    x.out[:rows, j : j + columns] = x.table[i : i + rows, :columns] * 2 + 1
    return x.out[:rows, j : j + columns]


def shapes(xp, x, rng):
    shape = [rng.randrange(1, 3000)] if rng.random() < 0.2 else [rng.randrange(1, 8) for _ in range(rng.randrange(5))]
    return (xp.full(shape, 3.0) + x.flat[7]).sum(axis=rng.randrange(len(shape)) if shape else None)


def masks(xp, x, rng):
    start = rng.randrange(100_000)
    values = x.flat[start : start + rng.randrange(2, 3000)]
    return values[values > rng.randrange(100)] + 1


def scalars(xp, x, rng):
    return xp.clip(x.flat[:64] * rng.random(), rng.random(), 50) ** rng.uniform(1, 2) + rng.randrange(1 << 40)


def transforms(xp, x, rng):
    return xp.fft.rfft(x.flat[: rng.randrange(2, 600)])


def products(xp, x, rng):
    m, n, k = rng.randrange(1, 50), rng.randrange(1, 50), rng.randrange(1, 50)
    return x.table[:m, :k] @ x.table[:k, :n]


def routines(xp, x, rng):
    values = x.flat[: rng.randrange(9, 2000)]
    turn = rng.randrange(5)
    if turn < 2:
        return xp.roll(values, rng.randrange(999)) if turn else xp.concatenate([values, values[: rng.randrange(9)]])
    return xp.sort(values) if turn == 2 else xp.cumsum(values) if turn == 3 else values.std()


def uploads(xp, x, rng):
    return xp.asarray(np.ones(rng.randrange(1, 1 << rng.randrange(1, 16))))[-3:] + 1


def history(xp, x, rng):
    """Values that keep their names for a while, and are large enough to be left pending."""
    rows, columns = rng.randrange(130, 200), rng.randrange(130, 200)
    table = x.flat[:rows, None] - x.flat[:columns]
    x.history.append(table)
    return table[rng.randrange(rows)] + 1


_WEIGHTS = {
    slices: 30,
    shapes: 20,
    masks: 5,
    scalars: 20,
    transforms: 1,
    products: 9,
    routines: 9,
    uploads: 5,
    history: 1,
}


def mixed(xp, x, rng):
    return rng.choices(list(_WEIGHTS), _WEIGHTS.values())[0](xp, x, rng)


LOOPS = {each.__name__: each for each in (mixed, *_WEIGHTS)}


def cache_sizes():
    """Return the length of each container that the package's modules, or the default engine's parts, hold."""
    modules = [(name, module) for name, module in list(sys.modules.items()) if name.startswith("baracuda.")]
    waiting, seen, sizes = [(*each, 0) for each in [*modules, ("engine", get_engine())]], set(), {}
    for name, thing, depth in waiting:
        if id(thing) in seen or (depth and isinstance(thing, types.ModuleType | type)):
            continue
        seen.add(id(thing))
        kind = type(thing)
        if kind is collections.deque and thing.maxlen:
            continue
        if isinstance(thing, _CONTAINERS) or kind.__module__ in ("weakref", "_weakrefset"):
            sizes[name] = len(thing) if hasattr(kind, "__len__") else 0
        elif hasattr(kind, "cache_info"):
            sizes[name] = thing.cache_info().currsize
        elif kind is types.FunctionType and thing.__closure__ and thing.__module__.startswith("baracuda"):
            cells = zip(thing.__code__.co_freevars, thing.__closure__, strict=True)
            waiting += [(f"{name}.{each}", cell.cell_contents, depth + 1) for each, cell in cells]
        elif not depth or (depth < 5 and kind.__module__.startswith("baracuda.")):
            parts = getattr(thing, "__dict__", {}).items()
            waiting += [(f"{name}.{key}", part, depth + 1) for key, part in parts if not key.startswith("__")]
    return sizes


def measure():
    gc.collect()
    kinds = collections.Counter(map(type, gc.get_objects()))
    sizes = {
        "objects": kinds.total(),
        "buffers": kinds[Buffer],
        "compiles": _counters.compiles,
        "disk": _disk_cache.usage()[1],
    }
    if harness.is_real():
        sizes["pool"] = sum(bc.memory_use()[:2])
    if (statm := Path("/proc/self/statm")).exists():
        sizes["rss"] = int(statm.read_text().split()[1]) * 4096
    return sizes | cache_sizes()


def run(step, steps, seed=0, seconds=float("inf"), samples=_SAMPLES):
    """Return the steps that were taken, and measures from evenly spaced points among them."""
    ours, theirs, rng = Arrays(bc), Arrays(np), random.Random(seed)
    deadline, measures, done = time.monotonic() + seconds, [], 0
    while done < steps and time.monotonic() < deadline:
        for done in range(done + 1, min(steps, done - steps // -samples) + 1):  # noqa: B020
            if done % _CHECK_EVERY:
                ours.history.append(step(bc, ours, rng))
                if done % 16 == 0:  # most are never read
                    ours.history[-1].get()
            else:
                state = rng.getstate()
                expected = step(np, theirs, rng)
                rng.setstate(state)
                np.testing.assert_allclose(step(bc, ours, rng).get(), expected, rtol=1e-9, atol=1e-7)
                if time.monotonic() > deadline:
                    break
        measures.append(measure())
    return done, measures


def growth(measures):
    """Return the measures that are not flat, with their most before the last third and in it."""
    split, grown = 2 * len(measures) // 3, {}
    for name in measures[-1]:
        early, late = (max(each.get(name, 0) for each in part) for part in (measures[:split], measures[split:]))
        if late > 1.1 * early + TOTALS.get(name, _ENTRY_MARGIN):
            grown[name] = early, late
    return grown


def _summary(measures):
    thirds = [measures[len(measures) * each // 3 : len(measures) * (each + 1) // 3] for each in range(3)]
    for name in TOTALS.keys() & measures[0].keys():
        unit, shift = (" MiB", 20) if TOTALS[name] >> 20 else ("", 0)
        yield f"{name} " + "/".join(str(max(each[name] for each in part) >> shift) for part in thirds) + unit


if __name__ == "__main__":
    options = harness.parse(__doc__, LOOPS, ("--steps", 1_000_000, "of each loop, unless its share of the time ends"))
    chosen, flat = options.names or list(LOOPS), True
    for name in chosen:
        began = time.process_time()
        done, measures = run(LOOPS[name], options.steps, options.seed, options.seconds / len(chosen))
        print(f"{name}: {done} steps in {time.process_time() - began:.0f} core-seconds")
        if len(measures) >= 3:
            print("    MiB of RSS:", *[each.get("rss", 0) >> 20 for each in measures])
            print(f"    the most in each third: {', '.join(sorted(_summary(measures)))}")
            if grown := growth(measures):
                filling = all(name not in TOTALS and late <= MAX_CACHED for name, (_, late) in grown.items())
                flat &= filling
                print("    caches that are short of their bound:" if filling else "    GROWING", grown)
    sys.exit(not flat)
