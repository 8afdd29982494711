"""Dask over data four times the device-memory limit, with Baracuda's chunks and with CuPy's.

Each library has a ``distributed`` cluster of one worker process with one thread, and gets the same graph, chunks and
limit. Baracuda's limit binds all that its pool holds.

CuPy's worker spills as dask-cuda's does by default: a ``zict.Buffer`` keeps stored results within the limit, least
recently used first, and a task's temporaries come on top of that. It copies through CuPy's pool of pinned memory, which
is slow to fill and then quick. One more run spills to ordinary memory, as ``distributed``'s serializer for CuPy does.

    python -m tests.benchmarks.out_of_core
"""

import contextlib
import functools
import importlib
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from tests.benchmarks.rows import Row, despite_failures, show

MIB = 1 << 20
CHUNKS = 16  # of which the limit holds a quarter
SPEEDUP = 1.5
RUNS = 2  # after the first, and the best counts
# Kernels' code and a library's handles are the driver's, and outside any pool.
DRIVER_SLACK = 16 * MIB


def generate(library, size, block_id):
    xp = importlib.import_module(library)
    return xp.sin(xp.arange(size, dtype=np.float32) * np.float32(100 / size) + np.float32(block_id[0]))


@functools.cache
def _on_host(size):
    return np.linspace(-1, 1, size, dtype=np.float32)


def load(library, size, block_id):
    """Stand for a reader that is never the bottleneck: every chunk is uploaded from one ordinary array."""
    return importlib.import_module(library).asarray(_on_host(size)) + np.float32(block_id[0] / CHUNKS)


def to_host(chunk):
    return np.asarray(chunk.get())


def finish(client, result):
    return float(client.compute(result.map_blocks(to_host, meta=np.empty((), result.dtype))).result())


def streamed(client, x):
    return finish(client, (np.exp(-x * x / 2) * np.cos(3 * x) + np.sqrt(abs(x))).mean())


def persisted(client, x):
    """Store it all, and read it twice: the share of values that lie over one standard deviation from the mean."""
    x = client.persist(x)
    mean = x.mean()
    deviation = np.sqrt((x * x).mean() - mean * mean)
    return finish(client, (abs(x - mean) > deviation).mean(dtype=np.float32))


class Case(NamedTuple):
    name: str
    source: Callable
    work: Callable
    chunk_bytes: int

    @property
    def limit(self):
        return self.chunk_bytes * CHUNKS // 4

    def run(self, client, library):
        import dask.array as da

        size = self.chunk_bytes // 4
        source = functools.partial(self.source, library, size)
        # A new name each time, or the scheduler might still have the last run's results.
        name = f"chunk-{time.monotonic_ns():x}"
        x = da.map_blocks(source, chunks=((size,) * CHUNKS,), meta=np.empty(0, np.float32), name=name)
        start = time.perf_counter()
        result = self.work(client, x)
        seconds = time.perf_counter() - start
        for _ in range(200):  # the next run starts with an empty store
            if not on_worker(client, lambda dask_worker: len(dask_worker.data)):
                break
            time.sleep(0.005)
        return seconds, result


CASES = (
    Case("persisted and spilled", generate, persisted, 256 * MIB),
    Case("made on the GPU", generate, streamed, 1024 * MIB),
    Case("streamed from the host", load, streamed, 128 * MIB),
)


class _Spilled(NamedTuple):
    array: np.ndarray


def cupy_store():
    import cupy
    import cupyx
    import zict

    def weight(key, value):
        return value.nbytes if isinstance(value, cupy.ndarray) else 0

    def spill(value):
        if weight(None, value) < MIB:
            return value
        return _Spilled(value.get(out=cupyx.empty_pinned(value.shape, value.dtype) if store.pins else None))

    def restore(value):
        return cupy.asarray(value.array) if isinstance(value, _Spilled) else value

    class Store(zict.Buffer):
        pins = True

    store = Store({}, zict.Func(spill, restore, {}), 0, weight)
    return store


def limit_cupy(limit, pins, dask_worker):
    import cupy

    cupy.get_default_memory_pool().free_all_blocks()
    dask_worker.data.n, dask_worker.data.pins = limit, pins


def cupy_pool_bytes():
    import cupy

    return cupy.get_default_memory_pool().total_bytes()


def start_watching(dask_worker):
    """Empty the pool, and from now on note the least memory that the driver calls free."""
    import baracuda as bc

    bc.release_memory()
    pool = dask_worker.data.engine.backend.pool
    pool.peak_bytes = pool.reserved_bytes
    free = [bc.cuda.mem_info()[0] + pool.reserved_bytes]
    done = threading.Event()

    def watch():
        while not done.wait(0.001):
            free.append(bc.cuda.mem_info()[0])

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()

    def stop():
        done.set()
        watcher.join()
        return pool.peak_bytes, free[0] - min(free)

    dask_worker.stop_watching = stop


def on_worker(client, function, *arguments):
    (result,) = client.run(function, *arguments).values()
    return result


def rows_of(case, clients):
    import baracuda as bc

    ours, theirs = clients["baracuda"], clients["cupy"]
    ours.register_plugin(bc.dask.WorkerSetup(case.limit))
    on_worker(theirs, limit_cupy, case.limit, True)
    name = f"{case.chunk_bytes * CHUNKS >> 30} GiB {case.name}"
    first = {library: case.run(client, library) for library, client in clients.items()}
    np.testing.assert_allclose(first["baracuda"][1], first["cupy"][1], rtol=1e-3)
    yield Row(f"{name}, first run", "ms", {library: 1e3 * seconds for library, (seconds, _) in first.items()})
    runs = [{library: case.run(client, library)[0] for library, client in clients.items()} for _ in range(RUNS)]
    times = {library: 1e3 * min(run[library] for run in runs) for library in clients}
    yield Row(name, "ms", times, times["cupy"] / SPEEDUP)

    on_worker(ours, start_watching)
    case.run(ours, "baracuda")
    by_pool, by_driver = on_worker(ours, lambda dask_worker: dask_worker.stop_watching())
    peaks = {"baracuda": by_pool / MIB, "cupy": on_worker(theirs, cupy_pool_bytes) / MIB}
    yield Row(f"{name}, pool's peak", "MiB", peaks, case.limit / MIB)
    yield Row(f"{name}, driver's peak", "MiB", {"baracuda": by_driver / MIB}, (case.limit + DRIVER_SLACK) / MIB)

    if case.work is persisted:
        on_worker(theirs, limit_cupy, case.limit, False)
        times = {"baracuda": 1e3 * first["baracuda"][0], "cupy": 1e3 * case.run(theirs, "cupy")[0]}
        yield Row(f"{name}, nothing pinned yet", "ms", times, times["cupy"] / SPEEDUP)


def rows():
    from distributed import Client, LocalCluster

    import baracuda as bc

    options = {"n_workers": 1, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    starters = {
        "baracuda": functools.partial(bc.dask.LocalCUDACluster, device="cuda:0", **options),
        "cupy": functools.partial(LocalCluster, data=cupy_store, **options),
    }
    with contextlib.ExitStack() as stack:

        def start(library):
            client = Client(stack.enter_context(starters[library]()), set_as_default=False)
            stack.callback(client.close)
            client.submit(
                lambda: importlib.import_module("dask.array") and float(generate(library, 8, [0]).sum())
            ).result()
            return client

        with ThreadPoolExecutor() as threads:
            clients = dict(zip(starters, threads.map(start, starters), strict=True))
        yield from despite_failures(functools.partial(rows_of, clients=clients), CASES)


if __name__ == "__main__":
    show(rows())
