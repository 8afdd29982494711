"""nvJPEG's decoders, which here give only the components as they are stored.

Which one decodes a file depends on the file alone, and never on its batch, since they round differently.
"""

import ctypes
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from baracuda._driver.device import Context
from baracuda._driver.libraries import per_device, runtime_stream
from baracuda._driver.stream import Stream
from baracuda._rounding import ceil_div
from baracuda._workers import hand_over, share, threads_for
from baracuda.bindings.nvjpeg import Backend, Image, OutputFormat, Status, Subsampling, check
from baracuda.errors import NvjpegError
from baracuda.image._codecs.library import Library
from baracuda.image._codecs.markers import PROGRESSIVE, Frame

_DECODING = "decoding JPEG"
_MOST_LANES = 16
# One thread cannot keep an H200's seven engines busy. More than two gain nothing, and each takes 0.3 s to set up.
_MOST_FEEDERS, _FILES_PER_FEEDER, _PIXELS_PER_FEEDER = 2, 8, 8_000_000
_KEPT_PIXELS = 1 << 26  # nvJPEG's memory for a larger image is given back at once
_KERNELS_FROM = 1_000_000  # pixels, from which kernels read Huffman codes faster than a host thread does


class Job(NamedTuple):
    data: bytes
    frame: Frame
    planes: Image


def decode_planes(context: Context, frames: Sequence[Frame], parts: Iterator[list[Job]]) -> list[Job]:
    """Decode each part while the next is being made, wait for all, and return the jobs that nvJPEG refused.

    ``frames`` are those that the parts may have. No queued work may be using a part's planes when it is given.
    """
    try:
        rest = _by_engines(context, frames, parts) if _has_engines(context) else list(itertools.chain(*parts))
        return _lanes_of(context)().decode(_largest_first(rest)) if rest else []
    finally:
        if max(map(_pixels, frames)) > _KEPT_PIXELS:
            _engines_of(context).cache_clear()
            _lanes_of(context).cache_clear()


def _pixels(frame: Frame) -> int:
    return frame.height * frame.width


def _largest_first(jobs: list[Job]) -> list[Job]:
    """In this order nvJPEG's memory grows once, and threads end together."""
    return sorted(jobs, key=lambda job: _pixels(job.frame), reverse=True)


def _suits_engines(frame: Frame) -> bool:
    return frame.process != PROGRESSIVE and len(frame.names) != 4


def _by_engines(context: Context, frames: Sequence[Frame], parts: Iterator[list[Job]]) -> list[Job]:
    """Return the jobs that are left."""
    sizes = [_pixels(each) for each in frames if _suits_engines(each)]
    count = threads_for(min(len(sizes) // _FILES_PER_FEEDER, sum(sizes) // _PIXELS_PER_FEEDER), _MOST_FEEDERS)
    feeders = [*map(_engines_of(context), range(count))]
    rest: list[Job] = []

    def batches() -> Iterator[list[Job]]:
        for part in parts:
            taken: list[Job] = []
            for job in part:
                (taken if feeders[0].takes(job) else rest).append(job)
            yield from _deal(taken, count)

    hand_over(lambda batch, thread: rest.extend(feeders[thread].decode(batch)), batches(), count)
    return rest


def _deal(jobs: list[Job], count: int) -> list[list[Job]]:
    jobs = _largest_first(jobs)
    return [jobs[first::count] for first in range(min(count, len(jobs)))]


def _succeeded(status: int) -> bool:
    """Any failure but a lack of memory may be the file's fault, so Pillow gets the last word on it."""
    if status == Status.ALLOCATOR_FAILURE:
        check(status, _DECODING)
    return status == Status.SUCCESS


@functools.cache
def _has_engines(context: Context) -> bool:
    try:
        _engines_of(context)(0)
    except NvjpegError:
        return False
    return True


class _Engines(Library):
    """The fixed-function decoders of the A100, H100 and their successors. They take files of one scan."""

    def __init__(self, context: Context, number: int) -> None:
        super().__init__(context, Backend.HARDWARE)
        self.stream = self.make_stream()
        self._state = self.make("JpegState")
        # Whatever the size, this has it pool its memory, which makes a batch of varied sizes four times as fast.
        least = 1, 1, 1, Subsampling.CSS_444, OutputFormat.RGBI
        check(self.calls.nvjpegDecodeBatchedPreAllocate(self.handle, self._state, *least), _DECODING)
        self._parsed = self.make("JpegStream")
        self._refuses = ctypes.c_int()

    def takes(self, job: Job) -> bool:
        calls = self.calls
        return not (
            not _suits_engines(job.frame)
            or calls.nvjpegJpegStreamParseHeader(self.handle, job.data, len(job.data), self._parsed)
            or calls.nvjpegDecodeBatchedSupported(self.handle, self._parsed, self._refuses)
            or self._refuses.value
        )

    def decode(self, jobs: list[Job]) -> list[Job]:
        """Return those that failed. One status stands for a whole batch, so then each is tried alone."""
        self.context.bind()
        if self._decode(jobs):
            return []
        return [job for job in jobs if len(jobs) == 1 or not self._decode([job])]

    def _decode(self, jobs: list[Job]) -> bool:
        calls, count, stream = self.calls, len(jobs), self.stream
        files = (ctypes.c_char_p * count)(*[job.data for job in jobs])
        lengths = (ctypes.c_size_t * count)(*[len(job.data) for job in jobs])
        planes = (Image * count)(*[job.planes for job in jobs])
        addresses = ctypes.cast(files, ctypes.POINTER(ctypes.c_void_p))
        try:
            return _succeeded(
                calls.nvjpegDecodeBatchedInitialize(self.handle, self._state, count, 1, OutputFormat.UNCHANGED)
                or calls.nvjpegDecodeBatched(
                    self.handle, self._state, addresses, lengths, planes, runtime_stream(stream)
                )
            )
        finally:
            stream.synchronize()


class _Lane(NamedTuple):
    """What one host thread decodes with."""

    stream: Stream
    parsed: int
    parameters: int
    decoders: dict[Backend, tuple[int, int]]  # each with its state
    pinned: int
    memory: int


class _Lanes(Library):
    """The decoders that every GPU has, which use host threads and kernels."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._lanes: list[_Lane] = []

    def _new_lane(self) -> _Lane:
        pinned, memory = self.make("BufferPinned", None), self.make("BufferDevice", None)
        parameters = self.make("DecodeParams")
        check(self.calls.nvjpegDecodeParamsSetOutputFormat(parameters, OutputFormat.UNCHANGED), _DECODING)
        decoders = {}
        for backend in (Backend.HYBRID, Backend.GPU_HYBRID):
            decoder = self.make("Decoder", backend)
            decoders[backend] = decoder, self.make("DecoderState", decoder, destroyed_as="JpegState")
        return _Lane(self.make_stream(), self.make("JpegStream"), parameters, decoders, pinned, memory)

    def decode(self, jobs: Sequence[Job]) -> list[Job]:
        count = threads_for(ceil_div(len(jobs), 2), _MOST_LANES)
        while len(self._lanes) < count:
            self._lanes.append(self._new_lane())
        done = share(lambda job, thread: self._decode(self._lanes[thread], job), jobs, count)
        return [job for job, succeeded in zip(jobs, done, strict=True) if not succeeded]

    def _decode(self, lane: _Lane, job: Job) -> bool:
        self.context.bind()
        calls, handle, stream = self.calls, self.handle, runtime_stream(lane.stream)
        if not _succeeded(calls.nvjpegJpegStreamParse(handle, job.data, len(job.data), 0, 0, lane.parsed)):
            return False
        decoder, state = lane.decoders[self._backend(lane, job.frame)]
        try:
            return _succeeded(
                calls.nvjpegStateAttachPinnedBuffer(state, lane.pinned)
                or calls.nvjpegStateAttachDeviceBuffer(state, lane.memory)
                or calls.nvjpegDecodeJpegHost(handle, decoder, state, lane.parameters, lane.parsed)
                or calls.nvjpegDecodeJpegTransferToDevice(handle, decoder, state, lane.parsed, stream)
                or calls.nvjpegDecodeJpegDevice(handle, decoder, state, job.planes, stream)
            )
        finally:
            lane.stream.synchronize()  # the next file reuses the pinned memory

    def _backend(self, lane: _Lane, frame: Frame) -> Backend:
        if frame.process == PROGRESSIVE or _pixels(frame) < _KERNELS_FROM:
            return Backend.HYBRID
        refuses, decoder = ctypes.c_int(), lane.decoders[Backend.GPU_HYBRID][0]
        failed = self.calls.nvjpegDecoderJpegSupported(decoder, lane.parsed, lane.parameters, refuses)
        return Backend.HYBRID if failed or refuses.value else Backend.GPU_HYBRID


_engines_of = per_device(_Engines, _MOST_FEEDERS)
_lanes_of = per_device(_Lanes, 1)
