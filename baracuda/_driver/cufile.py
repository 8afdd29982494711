"""cuFile's session, and the files that are registered with it. Calls expect a context to be current."""

import atexit
import contextlib
import ctypes
import errno
import functools
import os
import tempfile
import threading
import weakref
from collections.abc import Sequence
from typing import Any

from baracuda._driver.status import process
from baracuda.bindings import cufile
from baracuda.bindings.cufile import check, failure
from baracuda.errors import UnavailableError

BATCH_ENTRIES = 64  # cuFile's own limit is 128, unless its configuration lowers that

_LOG_PATH = "CUFILE_LOGFILE_PATH"
_MODULES = "/proc/modules"
_PATIENCE_SECONDS = 1

_opening = threading.Lock()
_handles: weakref.WeakSet["Handle"] = weakref.WeakSet()


@functools.cache
def is_direct() -> bool:
    """Whether the kernel has GPUDirect Storage's module. Without it, cuFile copies through the host as we do."""
    return os.path.exists("/proc/driver/nvidia-fs/version")


def session() -> ctypes.CDLL:
    """Return the library with its driver open, or raise UnavailableError or CufileError."""
    with _opening:
        library, code = _open()
    if code:
        raise failure(code, "starting cuFile")
    return library


@functools.cache
def _open() -> tuple[ctypes.CDLL, int]:
    """A failure is kept too, since each attempt takes long."""
    library = cufile.library()
    if not os.access(_MODULES, os.R_OK):  # as in some sandboxes, where cuFile 1.17 to 1.20 would loop for ever
        raise UnavailableError(f"cuFile cannot start on a system that has no {_MODULES}; pass method='staging'")
    with contextlib.ExitStack() as stack:
        if _LOG_PATH not in os.environ:  # it would make cufile.log in the working folder
            folder = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
            os.environ[_LOG_PATH] = os.path.join(folder, "cufile.log")
            stack.callback(os.environ.pop, _LOG_PATH)
        code = library.cuFileDriverOpen().err
    if not code:
        atexit.register(_close, library)
    return library, code


def _close(library: ctypes.CDLL) -> None:
    """Left to itself, cuFile closes after ``main``, and calls CUDA when that may be gone."""
    if process.forked:
        return
    for handle in list(_handles):
        handle.close()
    library.cuFileDriverClose_v2()


def _reopen(descriptor: int, writes: bool) -> int:
    """Return a descriptor for cuFile alone, which bypasses the page cache if cuFile can.

    It reads a block before it changes part of one.
    """
    access = os.O_RDWR if writes else os.O_RDONLY
    for flags in (access | os.O_DIRECT, access)[not is_direct() :]:
        with contextlib.suppress(OSError):
            return os.open(f"/proc/self/fd/{descriptor}", flags)
    return os.dup(descriptor)


class Handle:
    """A registered file."""

    def __init__(self, descriptor: int, writes: bool) -> None:
        self._library = library = session()
        own = _reopen(descriptor, writes)
        description, raw = cufile.Descr(cufile.OPAQUE_FD), ctypes.c_void_p()
        description.handle.fd = own
        try:
            check(library.cuFileHandleRegister(raw, description), "registering a file with cuFile")
        except BaseException:
            os.close(own)
            raise
        self.raw = raw.value or 0
        self.queued: weakref.WeakSet[Any] = weakref.WeakSet()  # what has ``wait``, and must end before the handle does
        self._release: Any = weakref.finalize(self, _deregister, library, self.raw, own)
        self._release.atexit = False
        _handles.add(self)

    def move(self, reading: bool, address: int, nbytes: int, offset: int) -> int:
        """Read or write, and return the bytes moved, which fall short only at the end of a file that is read."""
        call, done = self._library.cuFileRead if reading else self._library.cuFileWrite, 0
        while done < nbytes:
            ctypes.set_errno(0)
            count = call(self.raw, address + done, nbytes - done, offset + done, 0)
            if not counted(count, reading, ctypes.get_errno()):
                break
            done += count
        return done

    def queue(self, reading: bool, address: int, words: int, stream: int) -> None:
        """``words`` is the address of four that outlast the work: the size, both offsets, and the count to be."""
        call = self._library.cuFileReadAsync if reading else self._library.cuFileWriteAsync
        check(call(self.raw, address, words, words + 8, words + 16, words + 24, stream), "queuing cuFile's work")

    def close(self) -> None:
        if not process.forked:
            for each in list(self.queued):
                each.wait()
        self._release()


def _deregister(library: ctypes.CDLL, raw: int, descriptor: int) -> None:
    if not process.forked:
        library.cuFileHandleDeregister(raw)
    os.close(descriptor)


def counted(count: int, reading: bool, number: int = 0) -> int:
    """Return what a read or write did, unless that is a failure. ``number`` is ``errno``."""
    if count < 0 or not (count or reading):
        code = -count if count < -1 else number or errno.EIO
        raise failure(code, f"{'reading' if reading else 'writing'} with cuFile")
    return count


class Batch:
    """A context for batches of up to ``size`` entries, one after another. Setting one up takes long."""

    def __init__(self, size: int) -> None:
        self._library, self._raw = session(), ctypes.c_void_p()
        check(self._library.cuFileBatchIOSetUp(self._raw, size), "setting up a batch for cuFile")

    def move(self, reading: bool, entries: Sequence[tuple[Handle, int, int, int]]) -> list[int]:
        """Do the ``move`` of each handle, address, size and offset."""
        library, total = self._library, len(entries)
        opcode = cufile.Opcode.READ if reading else cufile.Opcode.WRITE
        parameters, events = (cufile.IOParams * total)(), (cufile.IOEvents * total)()
        for index, (handle, address, nbytes, offset) in enumerate(entries):
            parameters[index] = cufile.IOParams(cufile.BATCH, address, offset, 0, nbytes, handle.raw, opcode, index + 1)
        check(library.cuFileBatchIOSubmit(self._raw, total, parameters, 0), "submitting a batch to cuFile")
        ended: dict[int, int] = {}
        while len(ended) < total:
            room, patience = ctypes.c_uint(total), cufile.Timespec(_PATIENCE_SECONDS, 0)
            waited = library.cuFileBatchIOGetStatus(self._raw, total - len(ended), room, events, patience)
            check(waited, "waiting for cuFile's batch")
            for event in events[: room.value]:
                if event.status not in (cufile.Status.WAITING, cufile.Status.PENDING):
                    ended[event.cookie - 1] = max(event.ret, 0) if event.status == cufile.Status.COMPLETE else 0
        # Going on alone with whatever fell short either finishes it, finds the end of the file, or gives the reason.
        return [
            (done := ended[index]) + handle.move(reading, address + done, nbytes - done, offset + done)
            for index, (handle, address, nbytes, offset) in enumerate(entries)
        ]

    def __enter__(self) -> "Batch":
        return self

    def __exit__(self, *exception: object) -> None:
        self._library.cuFileBatchIODestroy(self._raw)
