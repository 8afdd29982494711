"""Runs of a file's bytes, each with its place in memory, and how they are cut into a thread's share of work."""

import ctypes
from collections.abc import Iterable
from typing import NamedTuple

from baracuda._backends.ports import Port

CHUNK_BYTES = 4 << 20  # the most that a thread moves at once, and so what a pinned buffer holds


class Extent(NamedTuple):
    port: Port
    offset: int
    address: int
    nbytes: int


class Chunk(NamedTuple):
    """Extents that follow one another in a file, so that one call reads or writes them all."""

    port: Port
    offset: int
    nbytes: int
    parts: list[Extent]


def chunks_of(extents: Iterable[Extent], size: int) -> list[Chunk]:
    """Cut at each multiple of ``size`` in the file, so that no two threads share a page, and join what lies between."""
    groups: list[list[Extent]] = []
    last_port, last_end = None, 0
    for port, offset, address, nbytes in extents:
        while nbytes:
            count = min(nbytes, size - offset % size)
            if port is not last_port or offset != last_end or not offset % size:
                groups.append([])
            groups[-1].append(Extent(port, offset, address, count))
            offset, address, nbytes = offset + count, address + count, nbytes - count
            last_port, last_end = port, offset
    return [Chunk(parts[0].port, parts[0].offset, sum(each.nbytes for each in parts), parts) for parts in groups]


# One type for all sizes, since ctypes makes and keeps a class for each.
_Memory = ctypes.c_char * (1 << 47 if ctypes.sizeof(ctypes.c_void_p) == 8 else (1 << 31) - 1)


def view_of(address: int, nbytes: int) -> memoryview:
    """Return host memory as bytes. The caller keeps it alive."""
    return memoryview(_Memory.from_address(address)).cast("B")[:nbytes]


def move_on_host(reading: bool, chunk: Chunk) -> int:
    """Read or write a chunk whose addresses are the host's, and return the bytes moved."""
    move, done = chunk.port.read if reading else chunk.port.write, 0
    for _, offset, address, nbytes in chunk.parts:
        done += (count := move(view_of(address, nbytes), offset))
        if count < nbytes:
            break
    return done
