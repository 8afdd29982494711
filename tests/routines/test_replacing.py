"""A failed save leaves the old file whole, and a successful one changes nothing but its contents."""

import contextlib
import errno
import os
import signal
import stat
import sys
import tempfile
import threading
from pathlib import Path

import numpy as np
import pytest

import baracuda as bc
from baracuda._routines.replacing import replacing

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's links, limits and /proc")

NOBODY = 65534


def write(path, content):
    with replacing(path) as stream:
        stream.write(content)


def contents(folder):
    return {each.name: each.read_bytes() for each in folder.iterdir()}


@contextlib.contextmanager
def files_of_at_most(nbytes):
    """Have writes past a size fail, as on a full disk. Python ignores the signal that comes with that."""
    import resource

    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (nbytes, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@contextlib.contextmanager
def unprivileged():
    """Permissions do not bind root."""
    if os.geteuid():
        yield
        return
    try:
        os.seteuid(NOBODY)
    except OSError:
        pytest.skip("cannot stop being root")
    try:
        yield
    finally:
        os.seteuid(0)


@pytest.fixture
def open_folder():
    """A folder that any user can reach, which pytest's own are not."""
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o777)
        yield Path(name)


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.npy", bc.save),
        ("a.npz", bc.savez),
        ("a.npz", bc.savez_compressed),
        ("a.txt", bc.savetxt),
        ("a.txt.gz", bc.savetxt),
        ("a.bin", lambda path, x: x.tofile(path)),
        ("a.pickle", lambda path, x: x.dump(path)),
    ],
)
@pytest.mark.parametrize("old", [True, False])
def test_a_full_disk_loses_nothing_and_leaves_nothing(device, tmp_path, name, save, old):
    x = bc.asarray(np.random.default_rng(0).random(10_000))
    if old:
        (tmp_path / name).write_bytes(b"precious")
    with pytest.raises(OSError, match=r"too large|written"), files_of_at_most(20_000):
        save(tmp_path / name, x)
    assert contents(tmp_path) == ({name: b"precious"} if old else {})
    save(tmp_path / name, x)
    assert [each.stat().st_size > 20_000 for each in tmp_path.iterdir()] == [True]


def test_ctrl_c_or_a_bad_format_loses_nothing(tmp_path):
    (path := tmp_path / "kept").write_bytes(b"precious")
    with pytest.raises(KeyboardInterrupt), replacing(path) as stream:
        stream.write(b"half")
        signal.raise_signal(signal.SIGINT)
    with pytest.raises(ValueError, match="fmt"):
        bc.savetxt(path, bc.ones((2, 3)), fmt="%d %d")
    with pytest.raises(LookupError):
        bc.savetxt(path, bc.ones(2), encoding="none such")
    assert contents(tmp_path) == {"kept": b"precious"}


@pytest.mark.parametrize("suffix", ["", ".gz", ".bz2", ".xz", ".lzma"])
def test_savetxt_compresses_and_encodes_as_numpy_does(tmp_path, suffix):
    def text(xp):
        xp.savetxt(path := tmp_path / f"{xp.__name__}.txt{suffix}", xp.eye(2), header="é", encoding="utf-16")
        with np.lib.npyio.DataSource().open(str(path), "rb") as stream:
            return stream.read()

    assert text(bc) == text(np)


def test_a_temporary_file_is_read_by_its_handle(tmp_path):
    with tempfile.NamedTemporaryFile(dir=tmp_path, suffix=".npy") as file:
        with pytest.raises(ValueError):
            bc.savetxt(file.name, bc.ones(2), fmt="%d %d", header="begun")
        assert not file.read()
        for count in 3, 2:  # the second replaces something
            bc.save(file.name, bc.arange(count))
            file.seek(0)
            assert bc.load(file).tolist() == list(range(count))


def test_an_open_file_is_flushed_as_numpy_does(tmp_path):
    with tempfile.NamedTemporaryFile(dir=tmp_path) as file, open(tmp_path / "x.npy", "ab") as appended:
        bc.ones(2).tofile(file)
        bc.save(appended, bc.ones(2))
        assert np.fromfile(file.name).tolist() == np.load(appended.name).tolist() == [1, 1]


def test_links_are_written_through(tmp_path):
    (tmp_path / "inner").mkdir()
    (real := tmp_path / "inner" / "real").write_bytes(b"old")
    (tmp_path / "inner" / "near").symlink_to("real")
    (tmp_path / "far").symlink_to("inner/near")
    (tmp_path / "dangling").symlink_to("inner/new")
    write(tmp_path / "far", b"new")
    write(tmp_path / "dangling", b"made")
    assert (tmp_path / "far").is_symlink() and (tmp_path / "dangling").is_symlink()
    assert contents(tmp_path / "inner") == {"real": b"new", "near": b"new", "new": b"made"}

    os.link(real, tmp_path / "hard")
    for content in b"longer than before", b"less", b"":
        write(real, content)
        assert (tmp_path / "hard").read_bytes() == content


def test_a_file_with_hard_links_survives_a_disk_that_fills_at_the_last_moment(tmp_path):
    (path := tmp_path / "one").write_bytes(b"precious")
    os.link(path, tmp_path / "two")
    with contextlib.ExitStack() as stack, pytest.raises(OSError, match="too large"), replacing(path) as stream:
        stream.write(bytes(1000))
        stream.flush()
        stack.enter_context(files_of_at_most(500))
    assert contents(tmp_path) == {"one": b"precious", "two": b"precious"}


def test_permissions_owner_and_attributes_stay(tmp_path):
    write(path := tmp_path / ("long" * 63), b"old")
    (tmp_path / "plain").touch()
    assert path.stat().st_mode == (tmp_path / "plain").stat().st_mode
    path.chmod(0o640)
    with contextlib.suppress(OSError):
        os.chown(path, NOBODY, NOBODY)
    with contextlib.suppress(OSError):
        os.setxattr(path, "user.origin", b"here")

    def facts():
        status = path.stat()
        return status.st_mode, status.st_uid, status.st_gid, [os.getxattr(path, key) for key in os.listxattr(path)]

    before = facts()
    with replacing(path) as stream:
        assert stat.S_IMODE(os.fstat(stream.fileno()).st_mode) == 0o600
        stream.write(b"new")
    assert (facts(), path.read_bytes()) == (before, b"new")


def test_a_protected_file_is_refused(open_folder):
    (path := open_folder / "kept").write_bytes(b"precious")
    path.chmod(0o444)
    with unprivileged(), pytest.raises(PermissionError, match="kept"):
        write(path, b"new")
    assert contents(open_folder) == {"kept": b"precious"}


@pytest.mark.parametrize("mode", [0o555, 0o777, 0o1777], ids=oct)
def test_a_writable_file_is_written_whatever_its_folder_and_owner(open_folder, mode):
    (path := open_folder / "shared").write_bytes(b"precious")
    path.chmod(0o666)
    open_folder.chmod(mode)
    owner = path.stat().st_uid
    with unprivileged():
        with pytest.raises(ZeroDivisionError), replacing(path) as stream:
            stream.write(b"half")
            stream.write(bytes(1 // 0))
        assert path.read_bytes() == b"precious"
        write(path, b"new")
    assert (contents(open_folder), path.stat().st_uid) == ({"shared": b"new"}, owner)


def test_errors_name_the_file_that_was_asked_for(tmp_path):
    for name, number in ("absent/x", errno.ENOENT), ("", errno.EISDIR), ("new/", errno.EISDIR):
        with pytest.raises(OSError) as caught:
            write(f"{tmp_path}/{name}", b"")
        assert (caught.value.errno, caught.value.filename) == (number, f"{tmp_path}/{name}")
    assert not contents(tmp_path)


def test_pipes_and_descriptors_are_written_to_directly(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    received = []
    reader = threading.Thread(target=lambda: received.append(pipe.read_bytes()), daemon=True)
    reader.start()
    write(pipe, b"through")
    reader.join(10)
    assert received == [b"through"] and pipe.is_fifo()

    with open(tmp_path / "redirected", "w+b") as output:  # as /dev/stdout is after ``> redirected``
        (tmp_path / "stdout").symlink_to(f"/proc/self/fd/{output.fileno()}")
        write(tmp_path / "stdout", b"seen")
        assert output.read() == b"seen"
