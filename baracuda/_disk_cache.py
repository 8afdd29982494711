"""Compiled kernels, kept between processes. Any failure of the disk is a miss, never an error."""

import contextlib
import functools
import hashlib
import os
import re
import shlex
import stat
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from baracuda import config

LIMIT_BYTES = 512 << 20

_SUFFIX = ".bckernel"
_OUR_NAMES = re.compile(r"[0-9a-f]{64}\.bckernel(\.[0-9a-f]{16}\.partial)?")
_CHECKSUM_BYTES = 32
_DISK_BLOCK = 4096
_OPENING_BYTES = 1 << 16
_PLAIN_FILE = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)  # opening a pipe would wait for ever

# Listing the directory costs more than a store, so it is done once a process and then once per this share of the limit.
_TRIMS_PER_LIMIT = 16
_allowance: dict[Path, int] = {}


class _Entry(NamedTuple):
    last_used: int
    nbytes: int
    path: str


class _Kernels(NamedTuple):
    digest: bytes
    stamps: dict[str, tuple[int, int]]


def key(*parts: str) -> str:
    """Return a name for whatever is built from ``parts`` and the files of ``kernels/``."""
    return _digest([_kernels().digest, *(part.encode(errors="surrogatepass") for part in parts)]).hex()


def build_of(path: str) -> str:
    """Return what tells a program or library from others of the same version. A build's id lies near its start."""
    try:
        with open(path, "rb") as file:
            return f"{os.fstat(file.fileno()).st_size} {_digest([file.read(_OPENING_BYTES)]).hex()}"
    except OSError:
        return ""


def load(key: str) -> bytes | None:
    """Return what was stored under ``key``, or None if it is absent or damaged."""
    folder = config.cache_dir()
    path = folder / (key + _SUFFIX)
    try:
        if not _is_private(folder.stat()):
            return None
        # An entry may date from a time when the folder was open to others, or the folder may since have been swapped.
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | _PLAIN_FILE)) as file:
            status = os.fstat(file.fileno())
            if not (stat.S_ISREG(status.st_mode) and _is_private(status)):
                return None
            content = file.read()
    except OSError:
        return None
    data = content[_CHECKSUM_BYTES:]
    if content[:_CHECKSUM_BYTES] != _checksum(key, data):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)
    return data


def store(key: str, data: bytes) -> None:
    """Keep ``data`` under ``key``, if the disk allows."""
    with contextlib.suppress(OSError):
        folder = private_folder()
        # After an upgrade under a running process, its keys name the old headers, but its compiler reads the new.
        if folder is None or _kernels().stamps != _stamps():
            return
        _write_atomically(folder / (key + _SUFFIX), _checksum(key, data) + data)
        _allowance[folder] = _allowance.get(folder, 0) - _on_disk(_CHECKSUM_BYTES + len(data))
        if _allowance[folder] < 0:
            _allowance[folder] = LIMIT_BYTES // _TRIMS_PER_LIMIT
            _trim(LIMIT_BYTES - _allowance[folder])


def private_folder() -> Path | None:
    """Make the cache's folder, and return it unless that fails or others can write to it."""
    folder = config.cache_dir()
    with contextlib.suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if _is_private(folder.stat()):
            return folder
    return None


def usage() -> tuple[int, int]:
    """Return the number of entries, and the bytes of disk that they take."""
    entries = _entries()
    return len(entries), sum(entry.nbytes for entry in entries)


def clear() -> None:
    """Delete every entry, and nothing else."""
    _trim(0)


class Fault(NamedTuple):
    what: str
    cure: str  # a command


def fault() -> Fault | None:
    """Return why nothing can be stored, or None if it can."""
    folder = config.cache_dir()
    elsewhere = 'export BARACUDA_CACHE_DIR="$HOME/baracuda-kernels"'
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not _is_private(folder.stat()):
            if sys.platform != "win32" and folder.stat().st_uid != os.geteuid():
                return Fault(f"{folder} belongs to another user", elsewhere)
            is_common = folder.stat().st_mode & stat.S_ISVTX  # as /tmp is, which others need to write to
            cure = elsewhere if is_common else f"chmod go-w {shlex.quote(str(folder))}"
            return Fault(f"others can write to {folder}", cure)
        probe = folder / (_digest([os.urandom(8)]).hex() + _SUFFIX)
        _write_atomically(probe, bytes(_DISK_BLOCK))
        probe.unlink(missing_ok=True)
    except OSError as error:
        return Fault(f"{folder} cannot be written ({error.strerror})", elsewhere)
    return None


def _digest(parts: Iterable[bytes]) -> bytes:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(len(part).to_bytes(8, "little"))
        digest.update(part)
    return digest.digest()


def _checksum(key: str, data: bytes) -> bytes:
    return _digest([key.encode(), data])


@functools.cache
def _kernels() -> _Kernels:
    root, stamps = config.kernels_dir(), _stamps()
    parts = (part for name in sorted(stamps) for part in (os.fsencode(name), (root / name).read_bytes()))
    return _Kernels(_digest(parts), stamps)


def _stamps(folder: str = "") -> dict[str, tuple[int, int]]:
    """Return the size and the time of each file of ``kernels/``."""
    stamps = {}
    with os.scandir(config.kernels_dir() / folder) as listing:
        for each in listing:
            if each.is_dir():
                stamps.update(_stamps(f"{folder}{each.name}/"))
            elif each.is_file():
                stamps[folder + each.name] = each.stat().st_size, each.stat().st_mtime_ns
    return stamps


def _is_private(status: os.stat_result) -> bool:
    """Entries are executed, so neither a file nor a folder is used if someone else could have written to it."""
    if sys.platform == "win32":
        return True
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def _write_atomically(path: Path, content: bytes) -> None:
    partial = path.with_name(f"{path.name}.{os.urandom(8).hex()}.partial")
    try:
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(content)
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def _on_disk(nbytes: int) -> int:
    return max(1, -(-nbytes // _DISK_BLOCK)) * _DISK_BLOCK


def _entries() -> list[_Entry]:
    folder = config.cache_dir()
    entries = []
    with contextlib.suppress(OSError), os.scandir(folder) as listing:
        if not _is_private(folder.stat()):
            return []
        for file in listing:
            if _OUR_NAMES.fullmatch(file.name) and file.is_file(follow_symlinks=False):
                with contextlib.suppress(OSError):  # another process may be trimming too
                    status = file.stat()
                    entries.append(_Entry(status.st_mtime_ns, _on_disk(status.st_size), file.path))
    return entries


def _trim(limit: int) -> None:
    entries = sorted(_entries())
    total = sum(entry.nbytes for entry in entries)
    for entry in entries:
        if total <= limit:
            break
        with contextlib.suppress(OSError):
            os.unlink(entry.path)
        total -= entry.nbytes
