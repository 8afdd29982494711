"""A real cluster of two worker processes. Starting one takes seconds, so each test checks much."""

import os
import signal
import time

import numpy as np
import pytest

import baracuda as bc
from baracuda.errors import ArgumentError, ArgumentTypeError, DeviceError, OutOfMemoryError

distributed = pytest.importorskip("distributed")
dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
psutil = pytest.importorskip("psutil")

from baracuda.dask import _cluster  # noqa: E402

TIMEOUT = 60


def workloads(xr, wrap):
    """Return results by name, over NumPy's arrays or Dask's."""
    random = np.random.default_rng(0)
    x, y = wrap(random.normal(size=(240, 12)), (60, 12)), wrap(random.normal(size=(12, 30)), (12, 15))
    u, s, v = np.linalg.svd(x, full_matrices=False) if isinstance(x, np.ndarray) else da.linalg.svd(x)

    def smooth(a):
        return np.roll(a, 1, 0) + a + np.roll(a, -1, 0)

    labelled = xr.DataArray(x, dims=("time", "place"), coords={"season": ("time", np.arange(240) // 20 % 3)})
    return {
        "sum": x.sum(axis=0),
        "std": x.std(),
        "max": x.max(axis=1),
        "matmul": x @ y,
        "singular values": s,
        "factors": (u * s) @ v,
        "overlap": smooth(x) if isinstance(x, np.ndarray) else x.map_overlap(smooth, {0: 1}, boundary="periodic"),
        "group-by": labelled.groupby("season").mean().data,
    }


def to_host(chunk):
    assert type(chunk) is bc.DeviceArray
    return chunk.get()


def die_once(chunk, marker, block_id):
    """Kill the worker that gets the last chunk, as a driver's fault or the system would."""
    if block_id[0] == 3 and not marker.exists():
        marker.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return chunk


def check_workloads(client, xr, after_upload):
    def wrap(host, chunks):
        return after_upload(da.from_array(host, chunks).map_blocks(bc.asarray))

    results = workloads(xr, wrap)
    futures = client.compute([each.map_blocks(to_host, meta=np.empty((0,) * each.ndim)) for each in results.values()])
    for future, (name, expected) in zip(futures, workloads(xr, lambda host, chunks: host).items(), strict=True):
        np.testing.assert_allclose(future.result(TIMEOUT), expected, atol=1e-11, err_msg=name)


def describe():
    return bc.empty(0).device, bc.memory_use().limit, os.getpid()


def watch_pool():
    """Note the most that the worker's pool holds after any allocation."""
    engine = bc.empty(0)._layout.engine
    allocate, pool = engine.backend.allocate, engine.backend.pool
    engine.most = 0

    def watched(nbytes):
        block = allocate(nbytes)
        engine.most = max(engine.most, pool.used_bytes() + pool.cached_bytes())
        return block

    engine.backend.allocate = watched


def check_out_of_core(client, size, limit):
    """Two workers hold four times their limits, and send it to each other and to the client."""
    client.run(watch_pool)
    count = 8 * limit // (8 * size)
    x = da.arange(count * size, chunks=size, dtype=np.float64).map_blocks(bc.asarray).persist()
    distributed.wait(x, TIMEOUT)
    assert float(client.compute((x + x[::-1]).min()).result(TIMEOUT)) == count * size - 1
    with dask.config.set({"array.chunk-size": 8 * size}):
        columns = x[: count // 2 * size].reshape(-1, 64).rechunk((-1, 2), method="p2p")
        tops = client.compute(columns.max(axis=0).map_blocks(to_host, meta=np.empty(0))).result(TIMEOUT)
    np.testing.assert_array_equal(tops, np.arange(count // 2 * size - 64, count // 2 * size))
    parts = client.gather(distributed.futures_of(x))
    assert sorted(float(part[-1]) for part in parts) == [size * (each + 1) - 1 for each in range(count)]
    scattered = client.scatter(parts[: count // 2], hash=False)
    lasts = client.gather(client.map(lambda part: float(part[-1]), scattered))
    assert lasts == [float(part[-1]) for part in parts[: count // 2]]
    with pytest.raises(OutOfMemoryError):
        client.submit(lambda: bc.asarray(np.zeros(limit // 8 + 1))).result(TIMEOUT)
    figures = client.run(lambda dask_worker: (dask_worker.data.engine.most, dask_worker.data.spilled_bytes)).values()
    assert all(limit // 2 < most <= limit for most, _ in figures)
    assert sum(spilled for _, spilled in figures) >= 6 * limit


def test_two_workers(device, tmp_path):
    xr = pytest.importorskip("xarray")
    size, limit = (1 << 15, 2 << 20) if device == "cpu" else (1 << 20, 64 << 20)
    options = {"device": device, "local_directory": str(tmp_path)}
    listening = {each.laddr for each in psutil.Process().net_connections()}
    with (
        dask.config.set({"distributed.worker.multiprocessing-method": "fork"}),
        bc.dask.LocalCUDACluster(n_workers=2, device_memory_limit=limit, dashboard_address=":0", **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        before = client.run(describe)
        assert [each[:2] for each in before.values()] == [(options["device"], limit)] * 2
        workers = [psutil.Process(each[2]) for each in before.values()]
        assert all("spawn_main" in " ".join(worker.cmdline()) for worker in workers)
        sockets = [each for process in (psutil.Process(), *workers) for each in process.net_connections()]
        assert {each.laddr.ip for each in sockets if each.status == "LISTEN" and each.laddr not in listening} == {
            "127.0.0.1"
        }

        check_workloads(client, xr, lambda x: x)
        check_out_of_core(client, size, limit)

        marker = tmp_path / "killed"
        check_workloads(client, xr, lambda x: x.map_blocks(die_once, marker, meta=x._meta))
        assert marker.exists()
        deadline = time.monotonic() + TIMEOUT
        while len(after := client.run(describe)) < 2 and time.monotonic() < deadline:
            time.sleep(0.05)
        assert [each[:2] for each in after.values()] == [(options["device"], limit)] * 2
        assert len(set(after.values()) - set(before.values())) == 1
    assert not any(psutil.pid_exists(each[2]) for each in after.values())


def test_workers_take_the_gpus_in_turn(monkeypatch):
    """Only their specifications are made, so no GPU is needed."""
    monkeypatch.setattr(_cluster, "_choose_gpus", lambda *_: [_cluster._Gpu(name, f"GPU-{name}") for name in "025"])
    with bc.dask.LocalCUDACluster(n_workers=0, dashboard_address=":0", env={"A": "b"}) as cluster:

        def add():
            cluster.worker_spec.update(new := cluster.new_worker_spec())
            (options,) = (each["options"] for each in new.values())
            assert options["env"]["A"] == "b"
            return options["env"]["CUDA_VISIBLE_DEVICES"], options["plugins"][0].device

        assert [add() for _ in range(3)] == [("0,2,5", "GPU-0"), ("2,5,0", "GPU-2"), ("5,0,2", "GPU-5")]
        del cluster.worker_spec[1]
        assert [add(), add()] == [("2,5,0", "GPU-2"), ("0,2,5", "GPU-0")]
        cluster.worker_spec.clear()


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"n_workers": -1}, ArgumentError),
        ({"n_workers": 1.5}, ArgumentTypeError),
        ({"threads_per_worker": 0}, ArgumentError),
        ({"processes": False}, ArgumentError),
        ({"device_memory_limit": "lots"}, ArgumentError),
        ({"device": "tpu"}, DeviceError),
        ({"device": "cpu", "CUDA_VISIBLE_DEVICES": "0"}, ArgumentError),
        ({"CUDA_VISIBLE_DEVICES": [0, 0]}, bc.Error),
        ({"device": "cuda:99"}, bc.Error),
    ],
)
def test_bad_arguments_start_nothing(options, error):
    with pytest.raises(error):
        bc.dask.LocalCUDACluster(**options)
