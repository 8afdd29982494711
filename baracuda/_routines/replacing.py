"""Writing a file so that a failure leaves the old one whole.

The new contents go to a file beside the old one, which is renamed over it. Where that would change more than the
contents (other hard links, the owner, a handle of this process's), or is not allowed, the finished contents are copied
over the old ones instead.
"""

import contextlib
import errno
import os
import stat
from collections.abc import Iterator
from typing import IO, Any

from baracuda._interrupts import Hold
from baracuda.errors import translated

_MAX_LINKS = 64
_NAME_KEPT = 40  # characters, which with the rest of a partial file's name fit any file system's 255 bytes
_COPIED_BYTES = 4 << 20
_FORBIDDEN = (errno.EACCES, errno.EPERM, errno.EROFS, errno.EBUSY, errno.EXDEV)
_NO_SYNC = (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP)


@contextlib.contextmanager
def replacing(file: Any) -> Iterator[IO[bytes]]:
    """Give a binary stream whose contents take the place of a named file only if the block succeeds.

    An open file is given as it is, and left open. A pipe, a device or an empty file is written to directly. Do not
    close the stream.
    """
    if hasattr(file, "write"):
        yield file
        return
    with translated():
        name = os.fsdecode(file)
    try:
        old = os.stat(name)
    except FileNotFoundError:
        old = None
    path = _behind_links(name) if old is None or stat.S_ISREG(old.st_mode) else None
    if path is None:
        with open(name, "wb") as stream:
            yield stream
        return
    if old is not None and not old.st_size:
        yield from _fill(name)
        return

    folder, base = os.path.split(path)
    partial = os.path.join(folder, f".{base[:_NAME_KEPT]}.{os.urandom(6).hex()}.partial")
    try:
        if old is None:
            with open(partial, "x+b") as stream:
                yield stream
            os.replace(partial, path)
        else:
            os.close(os.open(name, os.O_WRONLY))  # a rename would get past the file's protection
            yield from _succeed(path, old, partial)
    except OSError as error:
        if error.filename == partial:
            raise OSError(error.errno, error.strerror, name) from None
        raise
    finally:
        with contextlib.suppress(OSError):
            os.unlink(partial)


def _behind_links(path: str) -> str | None:
    """Return the name that symbolic links lead to, or None if it is a folder's or stands for an open descriptor."""
    for _ in range(_MAX_LINKS):
        folder, base = os.path.split(path)
        folder = os.path.realpath(folder)
        if not base or folder == "/dev/fd" or (folder.startswith("/proc/") and folder.endswith("/fd")):
            break
        path = os.path.join(folder, base)
        if not os.path.islink(path):
            return path
        path = os.path.join(folder, os.readlink(path))
    return None


def _fill(name: str) -> Iterator[IO[bytes]]:
    """An empty file has nothing to lose, and is often a temporary one whose maker will read it by an open handle."""
    stream = open(name, "wb")  # noqa: SIM115
    try:
        with stream:
            yield stream
    except BaseException:
        with contextlib.suppress(OSError):
            os.truncate(name, 0)
        raise


def _succeed(path: str, old: os.stat_result, partial: str) -> Iterator[IO[bytes]]:
    try:
        stream = open(partial, "x+b", opener=lambda name, flags: os.open(name, flags, 0o600))  # noqa: SIM115
    except OSError as error:
        if error.errno not in _FORBIDDEN:
            raise
        import tempfile

        with tempfile.TemporaryFile() as elsewhere:
            yield elsewhere
            _overwrite(path, elsewhere)
        return
    with stream:
        yield stream
        stream.flush()
        if old.st_nlink > 1 or _is_held(old) or not _take_after(stream.fileno(), path, old):
            _overwrite(path, stream)
            return
        _sync(stream.fileno())
    try:
        os.replace(partial, path)
    except OSError as error:  # the file is a mount point, or on Windows, is open somewhere
        if error.errno not in _FORBIDDEN:
            raise
        os.chmod(partial, 0o600)
        with open(partial, "rb") as finished:
            _overwrite(path, finished)


def _is_held(old: os.stat_result) -> bool:
    """Whether this process has the file open to read and write, as ``tempfile`` does. A rename would strand that."""
    try:
        import fcntl

        descriptors = os.listdir("/dev/fd")
    except (ImportError, OSError):  # Windows, which refuses such a rename
        return False
    for each in map(int, descriptors):
        with contextlib.suppress(OSError):
            if fcntl.fcntl(each, fcntl.F_GETFL) & os.O_RDWR and os.path.samestat(os.fstat(each), old):
                return True
    return False


def _take_after(descriptor: int, path: str, old: os.stat_result) -> bool:
    """Give a new file the old one's owner, permissions and extended attributes, and tell whether that was allowed."""
    try:
        new = os.fstat(descriptor)
        if (new.st_uid, new.st_gid) != (old.st_uid, old.st_gid):
            os.fchown(descriptor, old.st_uid, old.st_gid)
        wanted, present = _attributes(path), _attributes(descriptor)
        for key in present.keys() - wanted.keys():  # such as the folder's default access list
            os.removexattr(descriptor, key)
        for key, value in wanted.items() - present.items():
            os.setxattr(descriptor, key, value)
        if os.fstat(descriptor).st_mode != old.st_mode and hasattr(os, "fchmod"):
            os.fchmod(descriptor, stat.S_IMODE(old.st_mode))
    except OSError:
        return False
    return True


def _attributes(file: str | int) -> dict[str, bytes]:
    try:
        keys = os.listxattr(file)
    except (AttributeError, OSError):  # the system or the file system has none
        return {}
    return {key: os.getxattr(file, key) for key in keys}


def _sync(descriptor: int) -> None:
    """A disk may report that it is full or broken only now, and a crash must not find the name on unwritten data."""
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in _NO_SYNC:
            raise


def _overwrite(path: str, source: IO[bytes]) -> None:
    """Copy into the old file. What lies past its end goes first, so that a full disk is met before anything is lost."""
    size = source.seek(0, os.SEEK_END)
    with open(path, "wb", buffering=0, opener=lambda name, flags: os.open(name, flags & ~os.O_TRUNC)) as target:
        kept = target.seek(0, os.SEEK_END)
        try:
            if size > kept:
                _copy(source, target, kept, size)
                _sync(target.fileno())
        except BaseException:
            target.truncate(kept)
            raise
        with Hold():
            _copy(source, target, 0, min(kept, size))
            target.truncate(size)


def _copy(source: IO[bytes], target: IO[bytes], start: int, end: int) -> None:
    target.seek(start)
    while start < end:
        source.seek(start)
        start += target.write(source.read(min(_COPIED_BYTES, end - start)))
