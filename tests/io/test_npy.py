"""``load``, ``save`` and their kin on arrays that are large enough to go straight to the device, and on bad files."""

import contextlib
import gzip
import io
import os
import pickle
import struct
import sys
import threading
import tracemalloc
import zipfile
import zlib

import numpy as np
import pytest

import baracuda as bc
from baracuda._routines import npz, progress
from baracuda.errors import ArgumentError, ArgumentTypeError, ClosedError, DTypeError, FormatError, LimitError
from tests.compare import cases
from tests.io.ways import MIB, Trickle, random_bytes, same_bytes


def saved(host, save=np.save):
    save(stream := io.BytesIO(), host)
    return stream.getvalue()


def header(shape, descr="<f8"):
    np.lib.format.write_array_header_1_0(
        stream := io.BytesIO(), {"descr": descr, "fortran_order": False, "shape": shape}
    )
    return stream.getvalue()


def zipped(content, compression=zipfile.ZIP_STORED, name="x.npy"):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", compression) as archive:
        archive.writestr(name, content)
    return stream.getvalue()


@pytest.mark.parametrize("view", cases(lambda a: a, lambda a: a.T, lambda a: a[::-1, ::2], lambda a: a[100:]))
def test_large_arrays_are_written_and_read_as_numpy_does(any_method, tmp_path, view):
    host = random_bytes(301 * 203 * 4).view("i4").reshape(301, 203)
    bc.save(path := tmp_path / "x.npy", view(bc.asarray(host)), method=any_method)
    assert path.read_bytes() == saved(view(host))
    ours, theirs = bc.load(path, method=any_method), np.load(path)
    assert same_bytes(ours, theirs) and ours.strides == theirs.strides and ours.flags.writeable
    view(bc.asarray(host)).tofile(path)
    assert same_bytes(bc.fromfile(path, "i4", method=any_method), view(host).ravel())


@pytest.mark.parametrize("dtype", [">i2", ">f8", ">c8"])
def test_big_endian_files_give_native_arrays(method, tmp_path, dtype):
    host = np.asfortranarray((np.arange(40_000) * (1 + 2j if "c" in dtype else 1)).astype(dtype).reshape(200, 200))
    native = host.astype(dtype[1:])
    np.save(tmp_path / "x.npy", host), host.tofile(tmp_path / "raw")
    assert same_bytes(loaded := bc.load(tmp_path / "x.npy", method=method), native) and loaded.flags.f_contiguous
    assert same_bytes(bc.fromfile(tmp_path / "raw", dtype, method=method), native.ravel())


def test_bfloat16_and_stray_booleans(method, tmp_path):
    host = random_bytes(200_000).view(bc.bfloat16)
    bc.save(tmp_path / "x.npy", bc.asarray(host), method=method)
    assert same_bytes(bc.load(tmp_path / "x.npy", method=method), host)
    np.save(tmp_path / "x.npy", (raw := random_bytes(100_000) % 3).view(bool))
    assert same_bytes(bc.load(tmp_path / "x.npy", method=method), raw != 0)


@pytest.mark.parametrize("kind", ["buffered", "raw", "append", "memory", "gzip", "trickle"])
def test_an_open_file_holds_one_array_after_another(method, tmp_path, kind):
    hosts, path = [random_bytes(count, count) for count in (3, MIB + 1, 0, 70_000)], tmp_path / "many"
    held = {"memory": io.BytesIO(), "trickle": Trickle()}.get(kind)

    def opening(mode):
        if held is not None:
            getattr(held, "inner", held).seek(0)
            return contextlib.nullcontext(held)
        mode = mode.replace("w", "a") if kind == "append" else mode
        return gzip.open(path, mode, 0) if kind == "gzip" else open(path, mode, -(kind != "raw"))

    with opening("wb") as stream:
        for host in hosts:
            stream.write(b"<")
            bc.save(stream, bc.asarray(host), method=method)
    with opening("rb") as stream:
        for host in hosts:
            assert stream.read(1) == b"<" and same_bytes(bc.load(stream, method=method), host)
        with pytest.raises(EOFError) as caught:
            bc.load(stream)
        assert isinstance(caught.value, FormatError)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="no pipes")
def test_a_pipe_and_the_null_device(method, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe.npy")
    x = bc.asarray(host := random_bytes(300_000))
    threading.Thread(target=bc.save, args=(pipe, x), daemon=True).start()
    assert same_bytes(bc.load(pipe), host)
    with open(os.devnull, "wb") as null:
        bc.save(null, x)


@pytest.mark.parametrize(("count", "offset"), [(-1, 0), (-1, 3), (30_000, 1), (10**7, 0), (0, 0), (5, 10**6)])
def test_fromfile_reads_what_numpy_does_and_stops_where_it_does(method, tmp_path, count, offset):
    random_bytes(200_003).tofile(path := tmp_path / "raw")
    with open(path, "rb") as ours, open(path, "rb") as theirs:
        ours.read(2), theirs.read(2)
        assert same_bytes(
            bc.fromfile(ours, "i4", count, "", offset, method=method), np.fromfile(theirs, "i4", count, "", offset)
        )
        assert ours.tell() == theirs.tell()


@pytest.mark.parametrize("save", [bc.save, bc.savez, lambda path, x: x.tofile(path)])
def test_the_host_never_holds_the_whole_array(device, tmp_path, save):
    x = bc.asarray(host := random_bytes(16 * MIB))
    own = host.size if device == "cpu" else 0
    bc.release_memory()
    tracemalloc.start()
    try:
        save(tmp_path / "x", x)
        assert tracemalloc.get_traced_memory()[1] < 6 * MIB
        (path,) = tmp_path.iterdir()
        with contextlib.ExitStack() as stack:
            back = bc.load(path) if path.suffix else bc.fromfile(path, "u1")
            back = stack.enter_context(back)["arr_0"] if path.suffix == ".npz" else back
        assert tracemalloc.get_traced_memory()[1] < own + 6 * MIB
    finally:
        tracemalloc.stop()
    assert same_bytes(back, host)


def test_fromfile_takes_no_memory_for_what_is_not_there(tmp_path):
    (tmp_path / "raw").write_bytes(b"abc")
    assert bc.fromfile(tmp_path / "raw", "u1", 1 << 50).tolist() == [97, 98, 99]


def test_a_file_that_shrinks_while_it_is_read(method, tmp_path, monkeypatch):
    monkeypatch.setattr("baracuda._array.file_transfer._READERS", 1)
    np.save(path := tmp_path / "x.npy", random_bytes(3 * MIB))
    with pytest.raises(FormatError, match="cut short"):
        bc.load(path, method=method, progress=lambda done, total: os.truncate(path, 2 * MIB))


@pytest.mark.parametrize("save", [np.save, np.savez, np.savez_compressed])
def test_every_cut_and_every_flipped_byte_is_a_format_error_or_harmless(tmp_path, save):
    host = np.arange(6, dtype="i2")
    whole = saved(host, save)

    def read(content):
        loaded = bc.load(io.BytesIO(content), device="cpu")
        return [loaded] if isinstance(loaded, bc.DeviceArray) else list(loaded.values())

    for length in range(len(whole)):
        with pytest.raises(FormatError):
            read(whole[:length])
    for place, bit in np.ndindex(len(whole), 2):
        with contextlib.suppress(FormatError, LimitError, DTypeError):
            arrays = read(whole[:place] + bytes([whole[place] ^ (1, 255)[bit]]) + whole[place + 1 :])
            assert save is np.save or all(same_bytes(each, host) for each in arrays)  # only a zip file has a checksum


def test_damage_is_still_the_class_that_numpy_raises(tmp_path):
    whole = saved(random_bytes(100_000), np.savez_compressed)
    for content, kind in (
        (whole[:-30], zipfile.BadZipFile),
        (b"junk", ValueError),
        (saved(np.ones(9))[:-1], ArgumentError),
    ):
        with pytest.raises(kind) as caught:
            bc.load(io.BytesIO(content))
        assert isinstance(pickle.loads(pickle.dumps(caught.value)), FormatError)
    with pytest.raises(pickle.UnpicklingError):
        bc.load(io.BytesIO(b"junk"), allow_pickle=True)
    with (
        pytest.raises(FormatError),
        gzip.open(io.BytesIO(gzip.compress(saved(random_bytes(100_000)))[:-999])) as stream,
    ):
        bc.load(stream)
    with bc.load(io.BytesIO(whole)) as archive, pytest.raises(KeyError):
        archive["other"]
    with pytest.raises(ClosedError):
        archive["arr_0"]


@pytest.mark.parametrize("shape", [(-1,), (-2, -3), (True,), (1,) * 65, (0, 1 << 62, 1 << 62), (1 << 70,)])
def test_impossible_shapes(shape):
    with pytest.raises(FormatError, match="corrupt header"):
        bc.load(io.BytesIO(header(shape) + bytes(64)))


def test_absurd_claims_are_refused_before_anything_is_allocated(device, tmp_path):
    vast = header((1 << 20, 1 << 20)) + bytes(64)
    (path := tmp_path / "x.npy").write_bytes(vast)
    lying = bytearray(zipped(header((1 << 28,)) + bytes(64), zipfile.ZIP_DEFLATED))
    struct.pack_into("<I", lying, lying.rindex(b"PK\1\2") + 24, (1 << 31) + 128)
    with bc.profile() as profile:
        for source in path, Trickle(vast), io.BytesIO(zipped(vast)), io.BytesIO(zipped(vast, zipfile.ZIP_DEFLATED)):
            with pytest.raises(LimitError, match="max_bytes="):
                bc.load(source)["x"]
        for source in path, io.BytesIO(lying):
            with pytest.raises(FormatError):
                bc.load(source, max_bytes=1 << 60)["x"]
        with pytest.raises(LimitError, match="max_header_size="):
            bc.load(io.BytesIO(b"\x93NUMPY\2\0\xff\xff\xff\xff"))
    assert profile.peak_bytes == 0


def test_limits_can_be_raised_and_lowered(monkeypatch):
    plain = saved(np.zeros(100))
    monkeypatch.setattr("baracuda._routines.claims.MAX_UNVERIFIED_BYTES", 799)
    assert bc.load(io.BytesIO(plain)).size == bc.load(io.BytesIO(zipped(plain)))["x"].size == 100
    for opening in lambda: Trickle(plain), lambda: io.BytesIO(zipped(plain, zipfile.ZIP_DEFLATED)):
        with pytest.raises(LimitError, match=r"800 bytes.*799.*max_bytes="):
            bc.load(opening())["x"]
        loaded = bc.load(opening(), max_bytes=800)
        assert (loaded if isinstance(loaded, bc.DeviceArray) else loaded["x"]).size == 100
    with pytest.raises(LimitError):
        bc.load(io.BytesIO(plain), max_bytes=799)
    with pytest.raises(LimitError):
        bc.load(io.BytesIO(zipped(bytes(900), zipfile.ZIP_DEFLATED, "notes")))["notes"]
    with pytest.raises(LimitError):
        bc.load(io.BytesIO(zipped(plain, zipfile.ZIP_BZIP2)))["x"]
    assert bc.load(io.BytesIO(zipped(b"some words", name="notes")))["notes"] == b"some words"
    with pytest.raises(LimitError):
        bc.load(io.BytesIO(plain), max_header_size=117)
    assert bc.load(io.BytesIO(plain), max_header_size=118, max_bytes=1e9).size == 100


def test_a_large_entry_is_summed_in_parallel(device, tmp_path):
    np.savez(path := tmp_path / "x.npz", first=[1], x=(host := random_bytes(9 * MIB + 1)))
    with bc.load(path) as archive:
        assert same_bytes(archive["x"], host)
        with open(path, "r+b") as stream:
            stream.seek(7 * MIB)
            stream.write(b"rot")
        with pytest.raises(zipfile.BadZipFile, match="CRC"):
            archive["x"]
    for first, second in (b"", b"a"), (b"abc", b""), (b"abc", bytes(range(200)) * 999):
        shifted = npz._product(zlib.crc32(first), npz._power_of_x(8 * len(second)))
        assert shifted ^ zlib.crc32(second) == zlib.crc32(first + second)


def test_objects_and_later_versions_of_the_format(tmp_path):
    bc.savez(path := tmp_path / "x.npz", x={"a": "line\n"}, allow_pickle=True)
    with bc.load(path, allow_pickle=True) as trusted, bc.load(path) as wary:
        assert trusted["x"].item() == {"a": "line\n"}
        with pytest.raises(ArgumentError, match="allow_pickle"):
            wary["x"]
    assert bc.load(io.BytesIO(pickle.dumps(np.arange(2))), allow_pickle=True).tolist() == [0, 1]
    for version in (2, 0), (3, 0):
        np.lib.format.write_array(stream := io.BytesIO(), np.eye(2), version)
        assert bc.load(io.BytesIO(stream.getvalue())).trace() == 2


def test_a_function_hears_of_progress_on_the_calling_thread(method, tmp_path):
    np.save(path := tmp_path / "x.npy", random_bytes(20 * MIB))
    heard = []
    bc.load(path, method=method, progress=lambda *amounts: heard.append((*amounts, threading.get_ident())))
    assert heard == sorted(set(heard)) and {each[1:] for each in heard} == {(20 * MIB, threading.get_ident())}
    assert heard[-1][0] == 20 * MIB
    with pytest.raises(ArgumentTypeError, match="progress"):
        bc.load(path, progress="yes")


@pytest.mark.parametrize("read", [bc.loadtxt, bc.genfromtxt])
@pytest.mark.parametrize("name", ["x.txt", "x.txt.gz"])
def test_text_reports_progress(tmp_path, monkeypatch, read, name):
    monkeypatch.setattr("baracuda._routines.text_files._STEP_CHARACTERS", 100)
    np.savetxt(path := tmp_path / name, np.arange(50))
    heard = []
    assert read(path, progress=lambda *amounts: heard.append(amounts)).tolist() == list(range(50))
    assert len(heard) > 5 and heard[-1] == (path.stat().st_size,) * 2
    assert read(["1", "2"], progress=lambda *amounts: heard.append(amounts)).size == 2 and heard[-1] == (2, None)


@pytest.mark.parametrize(
    ("asked", "long", "terminal", "shown"),
    [(None, 1, 1, True), (None, 0, 1, False), (None, 1, 0, False), (False, 1, 1, False), (True, 0, 0, True)],
)
def test_a_bar_is_for_long_reads_that_someone_watches(tmp_path, monkeypatch, asked, long, terminal, shown):
    pytest.importorskip("tqdm")
    monkeypatch.setattr(sys, "stderr", screen := io.StringIO())
    monkeypatch.setattr(screen, "isatty", lambda: terminal, raising=False)
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0 if long else 1000)
    np.save(path := tmp_path / "weights.npy", np.zeros(3 * MIB, "u1"))
    bc.load(path, device="cpu", progress=asked)
    assert ("weights.npy" in screen.getvalue() and "3.15M" in screen.getvalue()) if shown else not screen.getvalue()
