"""The store that spills, alone and in a worker of this process."""

import collections
import threading
import time

import numpy as np
import pytest

import baracuda as bc
from baracuda._engine.devices import get_engine
from baracuda.errors import ArgumentError, OutOfMemoryError

distributed = pytest.importorskip("distributed")

from distributed.spill import SpillBuffer  # noqa: E402

from baracuda.dask._movers import Mover, PinnedMover  # noqa: E402
from baracuda.dask._spilling import SpillingStore, serving  # noqa: E402
from baracuda.dask._worker import _as_bytes  # noqa: E402

Pair = collections.namedtuple("Pair", "first second")
started, may_end = threading.Event(), threading.Event()


class Bench:
    """A store under a limit that leaves room for four chunks. On the CPU they are too small to be compiled for."""

    def __init__(self, device, host):
        self.engine = engine = get_engine(device)
        self.size = 1 << 15 if device == "cpu" else 1 << 21
        self.nbytes = 8 * self.size
        self.held = set()
        self.calls = []
        mover = Mover(engine) if device == "cpu" else PinnedMover(engine, 12 * self.nbytes, pin_after=1)
        self.store = SpillingStore(engine, mover, host, lambda: self.held, self.calls.append)
        float(bc.ones(3).sum())
        bc.release_memory()
        self.limit = sum(bc.memory_use()[:2]) + 4 * self.nbytes + self.nbytes * 3 // 4

    def chunk(self, value):
        return bc.asarray(self.expected(value))

    def expected(self, value):
        return np.arange(self.size) + float(value)

    def fill(self, keys):
        for key in keys:
            self.store[key] = self.chunk(key)
            self.run_loop()
            assert sum(bc.memory_use()[:2]) <= self.limit

    def run_loop(self):
        while self.calls:
            self.calls.pop()()

    def check(self, keys):
        for key in keys:
            np.testing.assert_array_equal(self.store[key].get(), self.expected(key))
            self.run_loop()
            assert sum(bc.memory_use()[:2]) <= self.limit


@pytest.fixture
def bench(device, tmp_path):
    bench = Bench(device, SpillBuffer(str(tmp_path), 1 << 40))
    spillers = bench.engine.backend.pool.spillers
    spillers.append(bench.store.spill)
    with bc.set_memory_limit(bench.limit):
        yield bench
    spillers.remove(bench.store.spill)
    bench.store.clear()


def test_the_least_recently_used_goes_first(bench):
    bench.fill(range(4))
    bench.store[0]
    bench.fill([4, 5])
    assert bench.store.on_device() == [3, 0, 4, 5]
    assert (len(bench.store), 1 in bench.store, 9 in bench.store) == (6, True, False)
    bench.check(range(6))


def test_what_a_task_holds_stays(bench):
    bench.fill(range(4))
    bench.held = {0, 1}
    bench.fill(range(4, 8))
    assert bench.store.on_device() == [0, 1, 6, 7]
    bench.held = {0, 1, 6, 7}
    with pytest.raises(OutOfMemoryError, match="device_memory_limit"):
        bench.store[2]
    bench.held = set()
    bench.check(range(8))


def test_an_allocation_of_another_size_spills_in_the_middle_of_a_flush(bench):
    bench.fill(range(4))
    assert bc.sort(bc.arange(bench.size // 2, 0, -1))[0] == 1
    large = bc.empty(3 * bench.size)
    large[:2] = 5
    assert large[1] == 5
    assert bench.store.on_device() == [3]
    del large
    bench.check(range(4))


def test_what_can_never_fit_spills_nothing(bench):
    bench.fill(range(4))
    with pytest.raises(OutOfMemoryError):
        bc.asarray(np.zeros(bench.limit // 8 + 1))
    assert len(bench.store.on_device()) == 4


def test_a_value_is_copied_out_again_only_if_it_was_written_to(bench):
    bench.fill(range(8))
    bench.check([*range(8), *range(8)])
    assert bench.store.spilled_bytes == 8 * bench.nbytes
    bench.store[0][:2] = -1
    bench.check(range(1, 8))
    assert bench.store.spilled_bytes == 9 * bench.nbytes
    assert bench.store[0][:3].tolist() == [-1, -1, 2]


def test_values_go_on_to_disk(bench):
    bench.store.host.n = 2 * bench.nbytes + 1000
    bench.fill(range(10))
    assert {0, 1, 2, 3} <= set(bench.store.disk)
    assert bench.store.spilled_total.memory >= 4 * bench.nbytes
    bench.check(range(10))
    while bench.store.fast:
        assert bench.store.evict() >= 0
    bench.check(range(10))
    bench.store.clear()
    assert bench.store.spilled_total.disk == len(bench.store.host) == 0


def test_a_gpu_copies_ahead_and_notices_a_later_write(bench):
    bench.fill(range(8))
    bench.store.clear()  # which leaves host memory that has been used, and so is worth pinning
    before = bench.store.spilled_bytes
    bench.fill(range(4))
    assert bench.store.spilled_bytes - before == (0 if bench.engine.name == "cpu" else bench.nbytes)
    bench.store[0][-2:] = -1
    bench.check(range(1, 4))
    bench.fill(range(4, 8))
    assert bench.store[0][-3:].tolist() == [bench.size - 3, -1, -1]


def test_more_than_may_be_pinned(bench):
    for _ in range(2):
        bench.fill(range(18))
        bench.check(range(18))


def test_nested_values_and_views_come_back_as_they_were(bench):
    x = bench.chunk(0)
    cycle = [1]
    cycle.append(cycle)
    bench.store["nested"] = {"pair": Pair(x[::-1], "text"), "list": [x[:8] + 1, bc.broadcast_to(x[:3], (10**9, 3))]}
    bench.store["scalar"] = (x[5], x[:0])
    bench.store["other"] = cycle
    del x
    while bench.store.spill():
        bench.run_loop()
    assert bench.store.on_device() == []
    got = bench.store["nested"]
    assert (got["pair"].second, got["pair"].first.strides) == ("text", (-8,))
    np.testing.assert_array_equal(got["pair"].first.get(), bench.expected(0)[::-1])
    assert (got["list"][0].tolist(), got["list"][1][-1].tolist()) == (list(range(1, 9)), [0, 1, 2])
    assert (hash(bench.store["scalar"][0]), bench.store["scalar"][1].shape) == (5, (0,))
    assert bench.store["other"] is cycle


def test_a_small_view_lets_its_buffer_go(bench):
    before = bc.memory_use().used
    for key in range(8):
        bench.store[key] = bench.chunk(key)[:10]
    assert bc.memory_use().used - before < bench.nbytes
    assert bench.store.spilled_bytes == 0
    assert bench.store[7][0] == 7


def test_serving_takes_no_device_memory(bench):
    bench.fill(range(10, 22))
    bench.store.clear()
    bench.fill(range(8))
    token = serving.set(True)
    values = [bench.store[key] for key in range(8)]
    serving.reset(token)
    assert bench.store.restored_bytes == 0
    bench.store.clear()
    bench.fill(range(10, 14))
    for key, value in enumerate(values):
        received = distributed.protocol.deserialize(*distributed.protocol.serialize(value))
        np.testing.assert_array_equal(received.get(), bench.expected(key))


@pytest.mark.parametrize(
    ("limit", "nbytes"),
    [(0.5, 500), (1.0, 1000), ("0.25", 250), ("10%", 100), ("1.5 kB", 1500), (2e3, 2000), (0, None), (None, None)],
)
def test_limits(limit, nbytes):
    assert _as_bytes(limit, 1000) == nbytes


@pytest.mark.parametrize("limit", [-1, 1, 1.5, "much", True, float("nan"), [3]])
def test_bad_limits(limit):
    with pytest.raises(ArgumentError, match="device_memory_limit"):
        bc.dask.WorkerSetup(limit)


def test_setting_up_a_worker_that_already_has_results(device):
    size = 1 << 15 if device == "cpu" else 1 << 20
    started.clear()
    may_end.clear()
    float(bc.ones(3).sum())
    bc.release_memory()
    limit = sum(bc.memory_use()[:2]) + 36 * size
    options = {"processes": False, "n_workers": 1, "threads_per_worker": 2, "dashboard_address": "127.0.0.1:0"}
    # Left to itself, a worker in this process would serve HTTP on the machine's outward address.
    with distributed.Client(host="127.0.0.1", protocol="tcp", **options) as client:
        (worker,) = client.cluster.workers.values()
        chunks = [client.submit(bc.full, size, float(value)) for value in range(8)]
        distributed.wait(chunks, timeout=20)
        client.register_plugin(bc.dask.WorkerSetup(limit))
        assert sum(bc.memory_use()[:2]) <= bc.memory_use().limit == limit

        holder = client.submit(_hold, chunks[0])
        assert started.wait(20)
        for value, chunk in enumerate(chunks):
            assert client.submit(lambda x: float(x[-1]), chunk).result(20) == value
            assert chunks[0].key in worker.data.on_device()
        may_end.set()
        assert holder.result(20)

        # Each of these fits, but no two do.
        totals = client.map(_add_slowly, [chunks[first : first + 3] for first in (0, 3, 5, 1)])
        assert [total.result(20) for total in totals] == [3, 12, 18, 6]

        with pytest.raises(OutOfMemoryError, match="smaller chunks"):
            client.submit(len, chunks).result(20)
        # That failure holds on to none of the inputs that did fit.
        for first in (0, 3, 5):
            assert client.submit(len, chunks[first : first + 3]).result(20) == 3
        with pytest.raises(OutOfMemoryError):
            client.gather(chunks)  # this client shares the worker's limit
        client.unregister_worker_plugin("baracuda")
        assert bc.memory_use().limit is None
        assert client.submit(len, chunks, key="again").result(20) == 8
    assert not get_engine().backend.pool.spillers


def _add_slowly(chunks):
    time.sleep(0.02)
    return sum(float(chunk[0]) for chunk in chunks)


def _hold(chunk):
    started.set()
    return may_end.wait(20)
