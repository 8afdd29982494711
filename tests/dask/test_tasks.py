"""A task's operations fuse, and its work is launched before it ends, whatever other threads are doing."""

import functools
import threading
import weakref
from types import SimpleNamespace

import numpy as np
import pytest

import baracuda as bc
from baracuda._engine import runner
from baracuda._engine.devices import get_engine
from baracuda._engine.engine import MAX_ENTRIES
from baracuda._engine.scopes import running
from tests.conftest import open_device

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")

N = 1 << 15  # a value of this size may be left pending by a flush
SCHEDULERS = pytest.mark.parametrize("scheduler", ["sync", "threads"])


@pytest.fixture(params=["planned", pytest.param("cuda", marks=pytest.mark.gpu)])
def engine(request, monkeypatch):
    monkeypatch.setattr("baracuda._engine.devices._default", open_device(request.param))
    bc.synchronize()
    return get_engine()


def stored(array):
    return array._buffer.block is not None and array._buffer.note is None


def chunks_of(x, **options):
    (persisted,) = dask.persist(x, **options)
    return [persisted.dask[key] for key in dask.core.flatten(x.__dask_keys__())]


def together(*functions):
    """Run each as a task, in a thread of its own."""
    return dask.compute(*[dask.delayed(each)() for each in functions], scheduler="threads", num_workers=len(functions))


@SCHEDULERS
def test_a_fused_task_is_one_launch_and_stores_only_its_result(engine, scheduler):
    host = np.arange(8 * N, dtype=np.float32) % 7
    x = da.from_array(bc.asarray(host), chunks=N).persist(scheduler=scheduler)
    y = abs(x * 2 - 5) + x * x
    chunks_of(y, scheduler="sync")
    with bc.profile() as p:
        chunks = chunks_of(y, scheduler=scheduler, num_workers=4)
        assert not engine.tape and all(map(stored, chunks))
    assert (p.launches, p.compiles, p.transfers) == (8, 0, 0)
    assert p.peak_bytes <= host.nbytes
    np.testing.assert_array_equal(bc.concatenate(chunks).get(), abs(host * 2 - 5) + host * host)


def test_a_result_is_stored_in_any_container_and_frees_its_inputs(engine):
    blocks = []

    def task():
        x = bc.asarray(np.arange(N, dtype=np.float32))
        blocks.append(weakref.ref(x._buffer))
        named = x + 1
        float((named * 2).sum())  # which leaves it pending, but off the tape
        return SimpleNamespace(named=named, wide=bc.zeros(N), picked=x[x < 3] * 2)

    result = dask.delayed(task)().compute(scheduler="sync")
    assert type(result.picked) is bc.DeviceArray
    assert not engine.tape and all(map(stored, vars(result).values()))
    assert blocks[0]() is None
    assert result.picked.tolist() == [0, 2, 4] and float(result.named[-1]) == N


def test_a_view_of_pending_work_is_stored(engine):
    x = bc.arange(N) * 2
    assert stored(dask.get({"view": (lambda: x[:4],)}, "view"))


@pytest.mark.parametrize("interruption", ["end", "read", "full tape"])
def test_one_task_leaves_anothers_fusion_alone(engine, interruption):
    x = bc.asarray(np.arange(64.0))
    begun, done = threading.Event(), threading.Event()

    def slow():
        half = x * 2
        begun.set()
        assert done.wait(20)
        return half._buffer.block is None, half + 1

    def quick():
        assert begun.wait(20)
        y = x + 5
        if interruption == "read":
            assert float(y[1]) == 6 and x.get()[1] == 1
        elif interruption == "full tape":
            for _ in range(MAX_ENTRIES + 8):
                y = y + 0
            assert len(engine.tape) < MAX_ENTRIES
        return y

    graph = {"slow": (slow,), "quick": (quick,), "done": (lambda y: done.set() or y, "quick")}
    (untouched, first), second = dask.threaded.get(graph, ["slow", "done"], num_workers=2)
    assert untouched
    assert first.tolist() == list(range(1, 128, 2)) and second.tolist() == list(range(5, 69))


def test_tasks_that_share_arrays_still_see_program_order(engine):
    x, box = bc.asarray(np.ones(64)), []
    recorded, written = threading.Event(), threading.Event()

    def reader():
        early = x * 3
        box.append(x + 1)
        recorded.set()
        assert written.wait(20)
        return early

    def writer():
        assert recorded.wait(20)
        x[...] = box[0] * 10
        seen = float(x[0])
        written.set()
        return seen

    early, seen = together(reader, writer)
    assert seen == 20 and early.tolist() == [3] * 64


def test_a_failure_is_its_own_tasks(device, monkeypatch):
    monkeypatch.setattr(runner, "STRICT", False)
    x = bc.asarray(np.ones(N, np.float32))
    bc.synchronize()
    bc.release_memory()  # what other tests have left cached might be room enough
    bc.set_memory_limit(sum(bc.memory_use()[:2]) + (64 << 20))
    try:
        with pytest.raises(MemoryError) as failure:
            dask.delayed(lambda: x[:, None] * x)().compute(scheduler="threads")
        assert failure.tb and not get_engine().tape and not get_engine().recipes.outstanding()
        assert float(dask.delayed(lambda: (x + 1).sum())().compute(scheduler="threads")) == 2 * N
    finally:
        bc.set_memory_limit(None)


def test_a_task_that_raises_leaves_nothing_behind(engine):
    def task():
        x = bc.arange(N) * 2
        raise KeyError(x.shape)

    with pytest.raises(KeyError):
        dask.delayed(task)().compute(scheduler="threads")
    assert not engine.tape and not running
    bc.ones(3) + 1
    assert engine.limit == MAX_ENTRIES  # recording is back on its short path


@pytest.mark.gpu
def test_a_kernels_error_is_its_own_tasks():
    @bc.kernel
    def poke(x, at):
        x[at] = 1

    def task(at):
        x = bc.zeros(4, device="cuda")
        poke[1, 1](x, at)
        return x

    with pytest.raises(IndexError):
        dask.delayed(task)(9).compute(scheduler="threads")
    assert dask.delayed(task)(2).compute(scheduler="threads").tolist() == [0, 0, 1, 0]


def test_tasks_on_a_worker(engine):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=1, threads_per_worker=4, processes=False, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        bare = client.submit(lambda: [bc.arange(N) * 2 + 1])
        distributed.wait(bare, timeout=30)
        assert not engine.tape and stored(cluster.workers[0].data[bare.key][0])

        with dask.config.set({"array.backend": "baracuda"}):
            y = da.arange(8 * N, chunks=N).persist()
        distributed.wait([y, y[:N].map_blocks(lambda x: x * x + x - 1).persist()], timeout=30)
        z = y.map_blocks(lambda x: x * x + x - 1, meta=y._meta)
        with bc.profile() as p:
            distributed.wait(z := z.persist(), timeout=30)
        assert p.launches == 8
        assert int(z[-1].compute()) == (8 * N) * (8 * N - 1) - 1


def test_interleaved_tasks_share_one_plan(engine):
    """Each step of every task is recorded before the next step of any."""
    inputs = [bc.asarray(np.full(8, each, np.int16)) for each in range(4)]
    barrier = threading.Barrier(len(inputs), timeout=20)

    def task(x, wait):
        for _ in range(3):
            x = x * 3 - 1
            wait()
        return x

    for _ in range(2):
        together(lambda: task(inputs[0], int))
    with bc.profile() as p:
        results = together(*[functools.partial(task, each, barrier.wait) for each in inputs])
    assert (p.launches, p.compiles) == (4, 0)
    assert [int(each[0]) for each in results] == [27 * each - 13 for each in range(4)]
