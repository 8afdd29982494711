"""Files beside streams, graphs and the end of the process."""

import os
import subprocess
import sys
import threading

import numpy as np
import pytest

import baracuda as bc
from baracuda.errors import CaptureError
from baracuda.io import CuFile
from tests.io.ways import MIB, random_bytes, same_bytes

pytestmark = pytest.mark.gpu


@pytest.fixture
def gate():
    """Holds a stream back until it is set."""
    opened = threading.Event()
    yield opened
    opened.set()


def test_a_stream_takes_files_in_its_order_and_the_caller_does_not_wait(gpu_method, tmp_path, gate):
    host = random_bytes(40 * MIB + 7)
    source, target, stream = bc.asarray(host), bc.zeros(host.size, "u1"), bc.cuda.Stream()
    with CuFile(tmp_path / "raw", "w+", method=gpu_method) as file:
        # The first use allocates, which may wait for the device.
        file.write_async(source, stream, 1, file_offset=host.size + 2).get()
        held = stream.add_callback(gate.wait, 5)
        written = file.raw_write_async(source, stream, file_offset=3)
        read = file.raw_read_async(target, stream, file_offset=3)
        assert not (written.done() or read.done()) and os.pread(file.fileno(), 99, 0) == bytes(99)
        gate.set()
        assert same_bytes(target, host)  # on the default stream, with no wait of ours
        assert (held.result(), read.check_bytes_done(), written.check_bytes_done()) == (True, host.size, host.size)


def test_a_read_comes_after_another_streams_work(gpu_method, tmp_path, gate):
    (host := random_bytes(9 * MIB)).tofile(tmp_path / "raw")
    x = bc.zeros(host.size, "u1")
    x += 1
    bc.synchronize()
    with CuFile(tmp_path / "raw", method=gpu_method) as file, bc.cuda.Stream() as stream:
        for read in file.read, file.pread:
            with bc.cuda.Stream() as other:
                other.add_callback(gate.wait, 0.05)
                x += 1
            read(x)
            assert same_bytes(x, host)
        assert file.raw_read_async(x, stream.raw).get() == host.size


def test_memory_is_not_reused_while_a_file_needs_it(gpu_method, tmp_path):
    with CuFile(tmp_path / "raw", "w", method=gpu_method) as file:
        for row in range(20):
            file.pwrite(bc.full(MIB, row, "u1"), file_offset=row * MIB)
    assert np.array_equal(np.fromfile(tmp_path / "raw", "u1"), np.arange(20).repeat(MIB))


def test_a_graph_takes_a_loaded_array_as_a_constant_and_refuses_the_rest(gpu_method, tmp_path):
    np.save(path := tmp_path / "x.npy", np.arange(100_000.0))
    x, graph = bc.zeros(100_000), bc.cuda.Graph()
    with CuFile(path, "r+", method=gpu_method) as file, graph.capture():
        x += bc.load(path, method=gpu_method)
        for call in file.read, file.write, file.pread, file.write_async, lambda x: bc.save(path, x):
            with pytest.raises(CaptureError):
                call(x)
    graph.launch(), graph.launch()
    assert np.array_equal(x.get(), 2 * np.load(path))


def test_a_file_that_grows_meanwhile_is_read_as_it_is_by_then(gpu_method, tmp_path, gate):
    x, stream = bc.full(4, 9, "u1"), bc.cuda.Stream()
    with CuFile(tmp_path / "raw", "w+", method=gpu_method) as file:
        assert file.read_async(x, stream).get() == 0
        stream.add_callback(gate.wait, 5)
        read = file.read_async(x, stream)
        os.write(file.fileno(), b"\1\2")
        gate.set()
        assert (read.get(), x.tolist()) == (2, [1, 2, 9, 9])


def test_the_default_works_whether_cufile_takes_the_file_or_not(tmp_path, monkeypatch):
    """It is tried only beside the kernel's module, so the test claims that there is one."""
    monkeypatch.setattr("baracuda._driver.cufile.is_direct", lambda: True)
    monkeypatch.chdir(tmp_path)
    x = bc.asarray(host := random_bytes(9 * MIB + 1), device="cuda")
    with CuFile("raw", "w+") as file:
        file.write(x), file.pwrite(x, file_offset=host.size).get()
        assert file._port.registration is not None
        for read in file.read, file.pread:
            os.fsync(file.fileno()), os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            read(back := bc.zeros((2, host.size), "u1", device="cuda"))
            assert same_bytes(back, np.stack([host, host]))
    assert os.listdir() == ["raw"]


def test_sizes_past_32_bits(gpu_method, tmp_path):
    size, marks = (1 << 32) + 9, [0, (1 << 31) - 1, 1 << 31, (1 << 32) - 1, 1 << 32, (1 << 32) + 8]
    mapped = np.lib.format.open_memmap(tmp_path / "sparse.npy", "w+", "u1", (size,))
    mapped[marks] = range(1, 7)
    mapped.flush()
    x = bc.load(tmp_path / "sparse.npy", method=gpu_method)
    assert (x.size, [int(x[each]) for each in marks], int(bc.count_nonzero(x))) == (size, [1, 2, 3, 4, 5, 6], 6)
    with CuFile(tmp_path / "tail", "w", method=gpu_method) as file:
        file.raw_write(x, dev_offset=1 << 32)
    assert list((tmp_path / "tail").read_bytes()) == [5, 0, 0, 0, 0, 0, 0, 0, 6]
    del x
    bc.release_memory()


def test_a_process_that_closes_nothing_ends_cleanly_with_its_writes_done(gpu_method, tmp_path):
    program = f"""
import baracuda as bc
x = bc.ones(40 << 20, "u1", device="cuda")
bc.save("saved.npy", x, method={gpu_method!r})
bc.io.CuFile("dropped", "w", method={gpu_method!r}).pwrite(x)
kept = bc.io.CuFile("kept", "w", method={gpu_method!r})
kept.pwrite(x)
"""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    run = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, env=environment, capture_output=True, timeout=30
    )
    assert (run.returncode, run.stdout, run.stderr) == (0, b"", b"")
    sizes = {each.name: each.stat().st_size for each in tmp_path.iterdir()}
    assert sizes == {"saved.npy": 40 * MIB + 128, "dropped": 40 * MIB, "kept": 40 * MIB}
