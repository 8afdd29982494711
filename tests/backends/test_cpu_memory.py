import weakref

import numpy as np
import pytest

from baracuda import _counters, _host
from baracuda._backends.cpu import memory
from baracuda.errors import OutOfMemoryError

MEGABYTE = 1 << 20


@pytest.mark.parametrize("nbytes", [0, 1, 63, 4096, (128 << 10) - 1, 128 << 10, 5 * MEGABYTE + 3])
def test_a_block_is_aligned_and_its_array_covers_it(nbytes):
    block = memory.allocate(nbytes)
    assert block.ptr % 64 == 0
    assert (block.nbytes, block.stream, block.array.shape, block.array.dtype) == (nbytes, None, (nbytes,), np.uint8)
    assert nbytes == 0 or block.array.ctypes.data == block.ptr
    assert np.ndarray((nbytes // 4,), np.int32, block.array, 0, (4,)).flags.writeable


def test_large_blocks_are_reused_but_not_under_a_view():
    memory.release()
    block = memory.allocate(MEGABYTE)
    ptr, view = block.ptr, np.ndarray((8,), np.int64, block.array, 64, (8,))[::2]
    del block
    other = memory.allocate(MEGABYTE)
    assert other.ptr != ptr
    del view
    assert len(memory._idle) == 1
    assert memory.allocate(MEGABYTE - 100).ptr == ptr


def test_idle_memory_is_bounded(monkeypatch):
    blocks = [memory.allocate(128 << 10) for _ in range(200)]
    blocks.clear()
    assert len(memory._idle) == memory._MAX_IDLE_BLOCKS
    monkeypatch.setattr(memory, "total_memory", lambda: 80 * MEGABYTE)
    for size in range(1, 20):
        memory.allocate(size * MEGABYTE)
        assert 0 < sum(storage.size for storage in memory._idle.values()) <= 10 * MEGABYTE
    memory.release()
    assert not memory._idle


def test_wrapped_memory_is_shared_and_keeps_its_owner():
    owner = np.zeros(4, np.uint8)
    watch = weakref.ref(owner)
    view = memory.wrap(owner.ctypes.data + 1, 2, owner).array
    del owner
    view[:] = 7
    assert watch().tolist() == [0, 7, 7, 0]
    del view
    assert watch() is None
    assert memory.wrap(0, 0, None).array.size == 0


@pytest.mark.parametrize("nbytes", [1 << 60, 1 << 70])
def test_exhaustion(nbytes):
    memory.allocate(MEGABYTE)
    with pytest.raises(OutOfMemoryError, match=f"{nbytes:,}"):
        memory.allocate(nbytes)
    assert not memory._idle


def test_sizes_are_reported():
    reports = []

    class Listener:
        def count(self, what, amount):
            reports.append((what, amount))

    _counters.listeners.append(Listener())
    try:
        memory.allocate(10)
        memory.allocate(MEGABYTE)
    finally:
        _counters.listeners.pop()
    assert reports == [("memory", amount) for amount in (10, -10, MEGABYTE, -MEGABYTE)]


@pytest.mark.parametrize(
    "files",
    [
        {
            "own": "0::/a/b\n",
            "a/b/cpu.max": "max 100000",
            "a/cpu.max": "50000 100000",
            "a/b/memory.max": "4096",
            "a/memory.max": "max",
        },
        {
            "own": "3:cpu,cpuacct:/a\n2:memory:/not/mounted\n",
            "cpu,cpuacct/a/cpu.cfs_quota_us": "100000",
            "cpu,cpuacct/a/cpu.cfs_period_us": "100000",
            "cpu,cpuacct/cpu.cfs_quota_us": "-1",
            "cpu,cpuacct/cpu.cfs_period_us": "100000",
            "memory/memory.limit_in_bytes": "4096",
        },
    ],
    ids=["version 2", "version 1"],
)
def test_container_limits_bind(files, monkeypatch, tmp_path):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(_host, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(_host, "_OWN_CGROUPS", tmp_path / "own")
    assert _host.usable_cores.__wrapped__() == 1
    assert _host.total_memory.__wrapped__() == 4096
