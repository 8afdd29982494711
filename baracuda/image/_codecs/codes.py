"""Checking the Huffman codes of sequential scans on the device, by ``kernels/image/jpeg_codes.cuh``."""

import enum
import functools
import struct
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from baracuda import _counters
from baracuda._backends.launching import job_launcher, read_back
from baracuda._workers import share, threads_for
from baracuda.image._codecs.markers import Jpeg, Tables

if TYPE_CHECKING:
    from baracuda._backends.cuda.gpu import Gpu

_THREADS = 512
_SCAN = struct.Struct("3q2i")
_TABLE_BYTES = 16 + 256
_BYTES_PER_THREAD = 12 << 20


HostMemory = Callable[[int], np.ndarray]  # gives at least so many bytes, in which to gather an upload


def ordinary_memory(nbytes: int) -> np.ndarray:
    return np.empty(nbytes, np.uint8)


class Verdict(enum.IntEnum):
    WHOLE = 0
    STRAY_BYTES = 1  # before a restart marker, which libjpeg skips
    BAD_CODE = 2
    CUT_SHORT = 3
    BAD_MARKER = 4


def judge(gpu: "Gpu", jpegs: Sequence[Jpeg], host_memory: HostMemory = ordinary_memory) -> list[int]:
    """Return the worst ``Verdict`` on each file's ``sequential`` scans. It waits for the device."""
    scans = [(index, scan) for index, jpeg in enumerate(jpegs) for scan in jpeg.sequential]
    worst = [0] * len(jpegs)
    if not scans:
        return worst
    codings: dict[Tables, int] = {}
    end = len(scans) * _SCAN.size
    packed = []
    for _, scan in scans:
        if scan.tables not in codings:
            codings[scan.tables] = end
            packed.append(_coding(scan.tables))
            end += len(packed[-1])
    rows, places = [], []
    for _, scan in scans:
        places.append(end := -(-end // 16) * 16)
        rows.append(_SCAN.pack(end, codings[scan.tables], scan.end - scan.start, scan.blocks, scan.blocks_per_interval))
        end += scan.end - scan.start + 16  # its marker, and the rest of a word

    gathered, head = host_memory(end)[:end], b"".join(rows + packed)
    gathered[: len(head)] = np.frombuffer(head, np.uint8)

    def gather(run: range, thread: int) -> None:
        for number in run:
            index, scan = scans[number]
            place, length = places[number], scan.end + 2 - scan.start
            gathered[place : place + length] = np.frombuffer(jpegs[index].data, np.uint8, length, scan.start)

    threads = threads_for(min(len(scans), end // _BYTES_PER_THREAD), 4)
    share(gather, [range(first, len(scans), threads) for first in range(threads)], threads)
    memory, verdicts, found = gpu.allocate(end), gpu.allocate(4 * len(scans)), np.empty(len(scans), np.int32)
    with _counters.timed("transfer", "upload", end):
        gpu.upload(memory.ptr, gathered)
    _counters.report("transfer", end)
    launch = job_launcher(gpu, "image/jpeg_codes.cuh", "jpeg", "Check", "check", [0] * 3, len(scans), _THREADS)
    with _counters.timed("kernel", "JPEG check", stream=gpu.activate()):
        launch(memory.ptr, memory.ptr, verdicts.ptr)
    _counters.report("launches")
    read_back(gpu, found, verdicts.ptr, "JPEG check")
    for (index, _), verdict in zip(scans, found.tolist(), strict=True):
        worst[index] = max(worst[index], verdict)
    return worst


@functools.lru_cache(64)
def _coding(tables: Tables) -> bytes:
    """Return the kernel's ``Coding``, without its unused tables."""
    blocks = [((0, dc), (1, ac)) for count, dc, ac in tables for _ in range(count)]
    # A reader cannot find its place among blocks that are coded alike, and need not.
    period = next(each for each in range(1, len(blocks) + 1) if blocks == blocks[:each] * (len(blocks) // each))
    used = list(dict.fromkeys(table for block in blocks for table in block))
    table_of = bytes(used.index(table) for block in blocks[:period] for table in block)
    head = struct.pack("2B20s8s", period, len(used), table_of, bytes(for_ac for for_ac, _ in used))
    return head + b"".join([table.ljust(_TABLE_BYTES, b"\0") for _, table in used])
