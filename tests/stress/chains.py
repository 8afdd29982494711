"""Chains of 100,000 operations, which must reach no limit of recursion: ``python -m tests.stress.chains cpu``.

Each is then explained, printed, pickled, copied, compared with NumPy's, and dropped. All of that happens on a thread
with a small stack and a low limit of recursion, so a shorter chain shows the same faults.
"""

import copy
import functools
import gc
import pickle
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np

import baracuda as bc
from tests.stress import harness

_STACK_BYTES = 1 << 20
_RECURSION_LIMIT = 250


def _chain(step, start):
    return lambda xp, length: [functools.reduce(functools.partial(step, xp), range(length), start(xp))]


def _vector(xp):
    return xp.asarray(np.arange(24.0))


def _matrix(xp):
    return _vector(xp).reshape(6, 4)


def _view(xp, x, i):
    return (x[::-1], x.T, x.reshape(x.shape), x[None][0])[i % 4]


def _update(xp, x, i):
    x[i % 23 + 1] += x[i % 23] % 3
    return x


def _masked(xp, x, i):
    x[x > i % 24] -= i % 3 - 1
    return x


def _viewed_selection(xp, x, i):
    return x[:, ::-1]


def _named(xp, length):
    """Every value keeps its name, and is large enough to be left pending."""
    row = xp.asarray(np.arange(130.0))
    recent = [row[:, None] - row]
    for i in range(length):
        recent.append(recent[-1] + 1 if i % 2 else -recent[-1])
        if i % 50 == 0:
            float(recent[-1][0, 0])
        del recent[:-300]
    return recent[::150]


def _fan(xp, length):
    """The other way about: all read one array, which is then overwritten."""
    x = _vector(xp)
    values = [x + i for i in range(length)]
    x += 1
    return [xp.stack(values), sum(values)]


def _fan_of_views(xp, length):
    selection = (x := _matrix(xp))[x[:, 0] > 3]
    views = [selection[:, i % 4] for i in range(length)]
    selection += 1
    return views[:: length // 3 + 1]


CHAINS = {
    "elementwise": _chain(lambda xp, x, i: x + i % 3 if i % 2 else -x, _vector),
    "scalars": _chain(lambda xp, x, i: (x + i) % 11, lambda xp: _vector(xp)[3]),
    "views": _chain(_view, _matrix),
    "views of values": _chain(lambda xp, x, i: (x + 1)[::-1].T, _matrix),
    "rolls": _chain(lambda xp, x, i: xp.roll(x, 1, i % 2), _matrix),
    "updates": _chain(_update, _vector),
    "indices": _chain(lambda xp, x, i: x[x] if i % 9 else (x * 5 + 1) % 24, lambda xp: xp.arange(24)),
    "masked updates": _chain(_masked, _vector),
    "work on a selection": _chain(lambda xp, x, i: x + 1, lambda xp: (x := _vector(xp))[x > 3]),
    "selections of selections": _chain(lambda xp, x, i: x[x > 3 + i // 20_000], _vector),
    "views of a selection": _chain(_viewed_selection, lambda xp: (x := _matrix(xp))[x[:, 0] > 3]),
    "reductions": _chain(lambda xp, x, i: x - x.max(axis=i % 2, keepdims=True) + i % 5, _matrix),
    "named values": _named,
    "fan": _fan,
    "fan of views": _fan_of_views,
}


def check(name, length):
    expected = CHAINS[name](np, length)
    arrays = CHAINS[name](bc, length)
    references = list(map(weakref.ref, arrays))
    str(bc.explain(arrays[-1]))
    for array, right in zip(arrays, expected, strict=True):
        for value in copy.deepcopy(array), pickle.loads(pickle.dumps(array)), array:
            np.testing.assert_array_equal(value.get(), right)
        assert str(array) == str(right)
        assert array.base is None or array.base.base is None
    del arrays, array, value
    CHAINS[name](bc, length // 10)  # and one that is dropped unread
    bc.synchronize()
    gc.collect()
    assert not any(each() is not None for each in references)


def check_with_little_stack(name, length):
    """Also raise what a finalizer does."""
    size, limit, unraised = threading.stack_size(_STACK_BYTES), sys.getrecursionlimit(), []

    def run():
        sys.setrecursionlimit(_RECURSION_LIMIT)
        try:
            check(name, length)
        finally:
            sys.setrecursionlimit(limit)

    try:
        with mock.patch.object(sys, "unraisablehook", unraised.append), ThreadPoolExecutor(1) as pool:
            pool.submit(run).result()
    finally:
        threading.stack_size(size)
    assert not unraised, unraised[0].exc_value


if __name__ == "__main__":
    options = harness.parse(__doc__, CHAINS, ("--length", 100_000, "of each chain"))
    deadline, faults = time.monotonic() + options.seconds, 0
    for name in options.names or CHAINS:
        if time.monotonic() > deadline:
            print(f"{name}: not run")
            continue
        began = time.process_time()
        try:
            check_with_little_stack(name, options.length)
            print(f"{name}: {options.length} steps in {time.process_time() - began:.1f} core-seconds")
        except Exception as error:
            faults += 1
            print(f"FAULT {name}: {harness.describe(error)}")
    sys.exit(bool(faults))
