"""Copies between host arrays and a card.

The driver stages pageable memory on one thread, at a fifth of the speed that eight reach on an H200's host. So a large
copy is split among lanes: each is a thread that fills one pinned buffer while the bus drains the other.
"""

import ctypes
import functools
from collections.abc import Callable
from concurrent import futures
from typing import NamedTuple

import numpy as np

from baracuda._backends.cuda.lanes import Lane
from baracuda._backends.extents import CHUNK_BYTES
from baracuda._driver.device import Context
from baracuda._driver.event import Event
from baracuda._driver.pinned import PinnedBlock, is_pageable
from baracuda._driver.status import INVALID_VALUE, check, failure
from baracuda._driver.stream import Stream
from baracuda._workers import run_together, threads_for
from baracuda.errors import OutOfMemoryError

SMALL_BYTES = 64 << 10
STAGED_BYTES = 24 << 20  # below this, waking the lanes' threads takes longer than they save
# Lanes speed a download up by faulting in its new pages. Below this, glibc hands out pages that it has used before.
STAGED_DOWNLOAD_BYTES = 32 << 20

_LEAST_PER_LANE = 4 << 20
_LANDING_BYTES = 256
_MAX_LANES = 16
# Past this many, a lane adds less than its pinned memory costs, unless it has this much to copy.
_CHEAP_LANES, _LEAST_PER_FURTHER_LANE = 8, 32 << 20
_PAGE = 4096


class Chunk(NamedTuple):
    offset: int
    nbytes: int


def split(nbytes: int, lanes: int) -> list[list[Chunk]]:
    """Give each of at most ``lanes`` lanes one run of the bytes, so that threads fault in different pages."""
    count = lanes * max(2, -(-nbytes // (lanes * CHUNK_BYTES)))
    size = -(-nbytes // (count * _PAGE)) * _PAGE
    chunks = [Chunk(offset, min(size, nbytes - offset)) for offset in range(0, nbytes, size)]
    each = count // lanes
    return [chunks[first : first + each] for first in range(0, len(chunks), each)]


class _Lane(Lane):
    def upload(self, ptr: int, host: np.ndarray, chunks: list[Chunk], stream: Stream) -> None:
        copy = self._context.cuda.cuMemcpyHtoDAsync
        source = host.ctypes.data
        self._context.bind()
        for offset, nbytes in chunks:
            buffer, drained = self.next_buffer()
            ctypes.memmove(buffer, source + offset, nbytes)
            check(copy(ptr + offset, buffer, nbytes, stream.handle), "copying to the device")
            drained.record(stream)

    def download(self, ptr: int, host: np.ndarray, chunks: list[Chunk], stream: Stream) -> None:
        copy = self._context.cuda.cuMemcpyDtoHAsync
        destination = host.ctypes.data

        def request(offset: int, nbytes: int) -> tuple[int, Event]:
            buffer, filled = self.next_buffer()
            check(copy(buffer, ptr + offset, nbytes, stream.handle), "copying from the device")
            filled.record(stream)
            return buffer, filled

        self._context.bind()
        ahead = request(*chunks[0])
        for following, (offset, nbytes) in enumerate(chunks, 1):
            buffer, filled = ahead
            if following < len(chunks):
                ahead = request(*chunks[following])
            filled.synchronize()
            ctypes.memmove(destination + offset, buffer, nbytes)


_LaneCopy = Callable[[_Lane, int, np.ndarray, list[Chunk], Stream], None]


class Transfers:
    """One card's staging memory and threads. Used by one thread at a time, with the context current."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._cuda = context.cuda
        self._small = PinnedBlock(context, SMALL_BYTES)
        self._small_bytes = np.asarray(self._small).data
        self.landing = PinnedBlock(context, _LANDING_BYTES)  # kernels write to it, so a download from it only waits
        self._landing_bytes = np.asarray(self.landing).data
        self._lanes: list[_Lane] = []
        self._workers = _new_workers()

    def upload(self, ptr: int, host: np.ndarray, stream: Stream) -> None:
        # The driver has read pageable memory by the time it returns, but reads pinned memory later.
        nbytes = host.nbytes
        copy = self._cuda.cuMemcpyHtoDAsync
        if nbytes <= SMALL_BYTES:
            if nbytes:  # a pageable duplicate costs less than asking whether the array is pinned
                check(copy(ptr, host.tobytes(), nbytes, stream.handle), "copying to the device")
            return
        address = host.ctypes.data
        pageable = is_pageable(self._cuda, address)
        if pageable and nbytes >= STAGED_BYTES and self._stage(_Lane.upload, ptr, host, stream):
            return
        result = copy(ptr, address, nbytes, stream.handle)
        if result[0] == INVALID_VALUE and not pageable:  # only its start is pinned
            result = copy(ptr, host.tobytes(), nbytes, stream.handle)
        check(result, "copying to the device")
        if not pageable:
            stream.synchronize()

    def download(self, host: np.ndarray, ptr: int, stream: Stream) -> None:
        nbytes = host.nbytes
        cuda = self._cuda
        if nbytes <= SMALL_BYTES:
            handle, offset = stream.handle, ptr - self.landing.ptr
            if 0 <= offset < _LANDING_BYTES:
                result, landed = 0, np.ndarray(host.shape, host.dtype, self._landing_bytes, offset)
            else:
                try:
                    result = cuda.cuMemcpyDtoHAsync(self._small.ptr, ptr, nbytes, handle)[0] if nbytes else 0
                    landed = np.ndarray(host.shape, host.dtype, self._small_bytes)  # made while the device works
                except BaseException:  # Ctrl-C. The copy could otherwise overwrite a later one, on another stream
                    cuda.cuStreamSynchronize(handle)
                    raise
            if result := result or cuda.cuStreamSynchronize(handle)[0]:
                raise failure(result, "copying from the device")
            host[...] = landed
            return
        address = host.ctypes.data
        staged = nbytes >= STAGED_DOWNLOAD_BYTES and is_pageable(cuda, address)
        if staged and self._stage(_Lane.download, ptr, host, stream):
            return
        queued = cuda.cuMemcpyDtoHAsync(address, ptr, nbytes, stream.handle)
        if queued[0] == INVALID_VALUE and not is_pageable(cuda, address):  # only its start is pinned
            self.download(unpinned := np.empty_like(host), ptr, stream)
            host[...] = unpinned
            return
        check(queued, "copying from the device")
        stream.synchronize()

    def release(self) -> None:
        """Drop the staging memory and the threads, which would otherwise outlast a context that is being ended."""
        self._lanes.clear()
        idle, self._workers = self._workers, _new_workers()
        idle.shutdown()

    def _stage(self, copy: _LaneCopy, ptr: int, host: np.ndarray, stream: Stream) -> bool:
        """Copy through the lanes, or return False if the host has no memory to pin."""
        lanes = max(min(_CHEAP_LANES, host.nbytes // _LEAST_PER_LANE), host.nbytes // _LEAST_PER_FURTHER_LANE)
        shares = split(host.nbytes, threads_for(lanes, _MAX_LANES))
        try:
            while len(self._lanes) < len(shares):
                self._lanes.append(_Lane(self._context))
        except OutOfMemoryError:
            return False

        pairs = zip(self._lanes, shares, strict=False)
        run_together(
            [functools.partial(copy, lane, ptr, host, chunks, stream) for lane, chunks in pairs], self._workers
        )
        return True


def _new_workers() -> futures.ThreadPoolExecutor:
    return futures.ThreadPoolExecutor(_MAX_LANES, "baracuda-copy")
