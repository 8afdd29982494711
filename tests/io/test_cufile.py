import array as arrays
import errno
import io
import os
import signal
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import baracuda as bc
from baracuda._backends.extents import Extent, chunks_of
from baracuda.errors import ArgumentError, ArgumentTypeError, ClosedError, DTypeError, ReadOnlyError
from baracuda.io import CuFile, read_batch, write_batch
from tests.compare import cases
from tests.io.ways import MIB, random_bytes, same_bytes
from tests.routines.test_replacing import files_of_at_most

linux = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's limits, signals or sparse files")

VIEWS = cases(
    lambda a: a, lambda a: a.T, lambda a: a[::-1, 1::2], lambda a: a[2:4], lambda a: a[:0], lambda a: a[1, 2, ...]
)


def readers(file):
    return [file.read, file.raw_read, *(waited(each) for each in (file.pread, file.read_async))]


def writers(file):
    return [file.write, file.raw_write, *(waited(each) for each in (file.pwrite, file.write_async))]


def waited(start):
    return lambda *arguments, **options: start(*arguments, **options).get()


@pytest.mark.parametrize(("nbytes", "offset"), [(0, 0), (1, 0), (4096, 4096), (70_001, 13), (9 * MIB + 5, 4095)])
def test_bytes_go_out_and_come_back(method, tmp_path, nbytes, offset):
    with CuFile(tmp_path / "raw", "w+", method=method) as file:
        for seed, (write, read) in enumerate(zip(writers(file), readers(file), strict=True)):
            host, target = random_bytes(nbytes, seed), bc.zeros(nbytes + 2, "u1")
            assert write(bc.asarray(host), file_offset=offset) == nbytes
            assert (tmp_path / "raw").read_bytes() == bytes(offset) + host.tobytes()
            assert read(target[1:-1], file_offset=offset) == nbytes
            assert same_bytes(target, np.pad(host, 1))


@pytest.mark.parametrize("view", VIEWS)
def test_a_file_holds_any_layout_in_c_order(any_method, tmp_path, view):
    host = np.arange(30, dtype="i4").reshape(5, 6)
    expected = np.zeros_like(host)
    view(expected)[...] = view(host)
    with CuFile(tmp_path / "raw", "w+", method=any_method) as file:
        for write, read in zip(writers(file), readers(file), strict=True):
            write(view(bc.asarray(host)))
            assert (tmp_path / "raw").read_bytes() == view(host).tobytes()
            read(view(target := bc.zeros((5, 6), "i4")))
            assert same_bytes(target, expected)


@pytest.mark.parametrize("step", [1, 2])
def test_what_the_file_does_not_reach_is_left_alone(any_method, tmp_path, step):
    (tmp_path / "raw").write_bytes(bytes(range(10)))
    with CuFile(tmp_path / "raw", method=any_method) as file:
        for read in readers(file):
            target = bc.full(6 * step, 99, "u1")[::step]
            assert (read(target, file_offset=10), read(target, file_offset=1 << 40)) == (0, 0)
            assert (read(target, file_offset=7), target.tolist()) == (3, [7, 8, 9, 99, 99, 99])
            assert (read(target, size=2), target.tolist()) == (2, [0, 1, 9, 99, 99, 99])
        assert (file.raw_read(target, 1, 5, 4), target.tolist()) == (1, [0, 1, 9, 99, 5, 99])


def test_a_long_buffer_takes_a_short_file(method, tmp_path):
    (host := random_bytes(5 * MIB + 3)).tofile(tmp_path / "raw")
    with CuFile(tmp_path / "raw", method=method) as file:
        for read in readers(file):
            assert read(target := bc.zeros(12 * MIB, "u1")) == host.size
            assert same_bytes(target, np.pad(host, (0, target.size - host.size)))


def test_files_take_their_turn_among_pending_work(any_method, tmp_path):
    np.arange(4, dtype="i8").tofile(tmp_path / "in")
    with CuFile(tmp_path / "in", method=any_method) as source, CuFile(tmp_path / "out", "w", method=any_method) as sink:
        for read, write in (
            (source.read, sink.write),
            (source.pread, sink.pwrite),
            (source.read_async, sink.write_async),
        ):
            x = bc.full(4, 10, "i8")
            before = x + 1
            x *= 2
            read(x)
            after = x + 1
            write(x * 3)
            write(x, file_offset=32)
            x[:] = -1
            assert (before.tolist(), after.tolist()) == ([11] * 4, [1, 2, 3, 4])
            bc.synchronize()
            assert np.fromfile(tmp_path / "out", "i8").tolist() == [0, 3, 6, 9, 0, 1, 2, 3]


def test_indices_that_are_read_are_checked_again(method, tmp_path):
    np.array([0, 1 << 40]).tofile(tmp_path / "raw")
    values, index = bc.arange(3), bc.arange(2)
    assert values[index].tolist() == [0, 1]
    with CuFile(tmp_path / "raw", method=method) as file:
        file.read(index)
    with pytest.raises(IndexError):
        values[index]


def test_any_byte_but_zero_is_true(any_method, tmp_path):
    (tmp_path / "raw").write_bytes(bytes([0, 1, 2, 255]))
    with CuFile(tmp_path / "raw", method=any_method) as file:
        for read in readers(file):
            read(mask := bc.ones(5, bool))
            assert (int(mask.sum()), mask.get().view("u1").tolist()) == (4, [0, 1, 1, 1, 1])


def test_the_hosts_buffers_serve_too(tmp_path):
    with CuFile(tmp_path / "raw", "w+b") as file:
        assert [file.write(b"ab"), file.write(np.arange(6, dtype="u1")[::2], None, 2), file.write([True], 1, 5)] == [
            2,
            3,
            1,
        ]
        for target in bytearray(6), arrays.array("h", [0] * 3), np.zeros((3, 2), "u1").T, np.zeros(12, "u1")[::2]:
            assert file.pread(target).get() == 6
            assert bytes(memoryview(target)) == b"ab\0\2\4\1"


def test_another_librarys_array_is_filled_in_place(method, tmp_path):
    class Foreign:
        def __init__(self, array):
            self.array = array

        def __dlpack__(self, **options):
            return self.array.__dlpack__(**options)

        def __dlpack_device__(self):
            return self.array.__dlpack_device__()

    np.arange(3.0).tofile(tmp_path / "raw")
    with CuFile(tmp_path / "raw", method=method) as file:
        for read in readers(file):
            read(Foreign((own := bc.zeros(6))[::2]))
            assert own.tolist() == [0, 0, 1, 0, 2, 0]


def test_flags_mean_what_they_do_to_open(method, tmp_path):
    path, one = tmp_path / "raw", bc.ones(2, "u1")
    for flags, expected in ("x", b"\1\1"), ("a", b"\1\1\1\1"), ("r+", b"\1\1\1\1"), ("w", b"\1\1"):
        with CuFile(path, flags, method=method) as file:
            file.write(one)
        assert path.read_bytes() == expected
    with CuFile(path, "a+", method=method) as file:
        file.pwrite(one * 2), file.write_async(one * 3), file.write(b"\4")
        write_batch([(file, one * 5), (file, one * 6)])
        assert (file.read(back := bytearray(20)), list(back[:11])) == (11, [1, 1, 2, 2, 3, 3, 4, 5, 5, 6, 6])
        assert file.open_flags() == os.O_RDWR | os.O_CREAT | os.O_APPEND
        with pytest.raises(ArgumentError, match="at its end"):
            file.write(one, file_offset=1)
    with pytest.raises(FileExistsError):
        CuFile(path, "x")
    with pytest.raises(FileNotFoundError):
        CuFile(tmp_path / "absent", "r+")
    with pytest.raises(OSError):
        CuFile(tmp_path)


def test_bad_requests_are_refused_and_change_nothing(method, tmp_path):
    (path := tmp_path / "raw").write_bytes(b"precious")
    x = bc.zeros(4, "u1")
    for flags, options in ("rw", {}), ("wt", {}), ("", {}), ("w", {"method": "fast"}):
        with pytest.raises(ArgumentError):
            CuFile(path, flags, **options)
    with CuFile(path, "r+", method=method) as file:
        for call in *readers(file), *writers(file):
            for options in {"size": 5}, {"size": -1}, {"file_offset": -1}, {"file_offset": 1 << 63}:
                with pytest.raises(ArgumentError):
                    call(x, **options)
            for buf, error in ("text", ArgumentTypeError), (np.array([None]), DTypeError):
                with pytest.raises(error):
                    call(buf)
        for buf, error in (
            (b"abc", ReadOnlyError),
            (bc.broadcast_to(x, (2, 4)), ReadOnlyError),
            (x[0], ArgumentTypeError),
        ):
            with pytest.raises(error):
                file.read(buf)
        with pytest.raises(ArgumentTypeError):
            file.read([1, 2])
        with pytest.raises(ArgumentError, match="from byte 3"):
            file.raw_read(x, 2, 0, 3)
    with CuFile(path) as file, pytest.raises(io.UnsupportedOperation, match="'r'"):
        file.write(x)
    file.close()
    with pytest.raises(ClosedError):
        file.read(x)
    assert (file.closed, path.read_bytes(), x.tolist()) == (True, b"precious", [0] * 4)


@linux
def test_a_full_disk_is_an_error_that_is_not_lost(method, tmp_path):
    x = bc.ones(9 * MIB, "u1")
    bc.synchronize()
    with CuFile(tmp_path / "raw", "w", method=method) as file:
        for write in writers(file):
            with files_of_at_most(5 * MIB), pytest.raises((OSError, bc.errors.CufileError)) as caught:
                write(x)
            assert method == "cufile" or caught.value.errno == errno.EFBIG
        assert file.write(x) == x.size
    with files_of_at_most(MIB), pytest.raises((OSError, bc.errors.CufileError)):  # noqa: SIM117
        with CuFile(tmp_path / "raw", "w", method=method) as file:
            file.pwrite(x)


@linux
def test_ctrl_c_leaves_no_thread_at_work(method, tmp_path):
    (host := random_bytes(24 * MIB)).tofile(tmp_path / "raw")
    with CuFile(tmp_path / "raw", method=method) as file:
        target = bc.empty(host.size, "u1")
        with pytest.raises(KeyboardInterrupt):
            file.read(target, progress=lambda done, total: signal.raise_signal(signal.SIGINT))
        stacks = [traceback.extract_stack(frame) for frame in sys._current_frames().values()]
        assert not any(entry.name == "_take" for stack in stacks for entry in stack)
        assert file.read(target) == host.size and same_bytes(target, host)


@linux
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_reads_with_threads_of_its_own(tmp_path):
    (host := random_bytes(9 * MIB)).tofile(tmp_path / "raw")
    with CuFile(tmp_path / "raw") as file:
        file.read(np.empty_like(host))
        if not (child := os.fork()):
            signal.alarm(10)
            os._exit(file.read(target := np.empty_like(host)) != host.size or not np.array_equal(target, host))
    assert os.waitpid(child, 0)[1] == 0


def test_closing_lets_a_read_that_has_begun_finish(method, tmp_path):
    (host := random_bytes(3 * MIB)).tofile(tmp_path / "raw")
    file = CuFile(tmp_path / "raw", method=method)
    descriptor = file.fileno()
    file.read(target := bc.empty(host.size, "u1"), progress=lambda done, total: file.close())
    assert same_bytes(target, host)
    with pytest.raises(OSError):
        os.fstat(descriptor)


@pytest.mark.parametrize("positional", [True, False], ids=["pread", "as on Windows"])
def test_threads_share_a_file(method, tmp_path, monkeypatch, positional):
    if not positional:
        monkeypatch.delattr(os, "preadv", raising=False)
    rows = random_bytes(8 * 300_001).reshape(8, -1)
    source, target = bc.asarray(rows), bc.zeros(rows.shape, "u1")
    with CuFile(tmp_path / "raw", "w+", method=method) as file, ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda row: writers(file)[row % 4](source[row], file_offset=row * 300_001), range(8)))
        list(pool.map(lambda row: readers(file)[row % 4](target[row], file_offset=row * 300_001), range(8)))
    assert (tmp_path / "raw").read_bytes() == rows.tobytes() and same_bytes(target, rows)


@linux
def test_offsets_past_32_bits(method, tmp_path):
    host = random_bytes(10_000)
    with CuFile(tmp_path / "sparse", "w+", method=method) as file:
        for write, read, offset in zip(writers(file), readers(file), [(1 << n) - 5 for n in (31, 32)] * 2, strict=True):
            write(bc.asarray(host), file_offset=offset)
            assert os.pread(file.fileno(), host.size, offset) == host.tobytes()
            read(target := bc.zeros(host.size, "u1"), file_offset=offset)
            assert same_bytes(target, host)


def test_a_batch_spans_files_devices_and_layouts(method, tmp_path):
    hosts = [random_bytes(count, count) for count in [*range(70), 2 * MIB + 1]]
    paths = [tmp_path / str(each.size) for each in hosts]
    sizes = [each.size for each in hosts]
    assert write_batch(zip(paths, map(bc.asarray, hosts), strict=True), method=method) == sizes
    assert [each.read_bytes() for each in paths] == [each.tobytes() for each in hosts]

    targets = [(np if count % 3 == 1 else bc).zeros(count * 2, "u1")[:: 1 + (count < 4)] for count in sizes]
    assert read_batch(zip(paths, targets, strict=True), method=method) == sizes
    for target, host in zip(targets, hosts, strict=True):
        assert bc.asnumpy(target).tobytes() == host.tobytes().ljust(target.size, b"\0")

    with CuFile(paths[-1], method=method) as file:
        rows, offsets = bc.zeros((150, 5), "u1"), [5 * row if row % 7 else 9001 * row for row in range(150)]
        assert read_batch([(file, *pair) for pair in zip(rows, offsets, strict=True)], method=method) == [5] * 150
    assert same_bytes(rows, np.array([hosts[-1][offset : offset + 5] for offset in offsets]))
    assert read_batch([]) == []


def test_a_batch_replaces_each_path_once_or_not_at_all(method, tmp_path):
    (path := tmp_path / "raw").write_bytes(b"precious")
    x = bc.asarray([1, 2], "u1")
    for bad, error in ((tmp_path / "absent" / "raw", x), OSError), ((path, x, -1), ArgumentError), (path, TypeError):
        with pytest.raises(error):
            write_batch([(path, x), bad], method=method)
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"precious"]
    write_batch([(path, x, 2), (f"{tmp_path}/./raw", x + 2)], method=method)
    assert path.read_bytes() == bytes([3, 4, 1, 2])


def test_chunks_cover_each_byte_once_and_never_span_a_boundary():
    rng, ports = np.random.default_rng(0), ["one", "two"]
    for _ in range(100):
        extents, offset = [], 0
        for address in range(0, 1000, 100):
            offset += int(rng.choice([0, 0, 0, 3]))
            extents.append(Extent(ports[rng.random() < 0.2], offset, address, int(rng.integers(40))))
            offset += extents[-1].nbytes
        chunks = chunks_of(extents, 16)

        def places(parts):
            return [
                (part.port, part.offset + each, part.address + each) for part in parts for each in range(part.nbytes)
            ]

        assert places(part for chunk in chunks for part in chunk.parts) == places(extents)
        for port, start, nbytes, parts in chunks:
            assert [each[:2] for each in places(parts)] == [(port, each) for each in range(start, start + nbytes)]
            assert start // 16 == (start + nbytes - 1) // 16
