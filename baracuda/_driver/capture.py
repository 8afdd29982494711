"""Finding out whether a stream is being captured into a graph, and words of memory that outlast any graph."""

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import dataclass

from baracuda._driver.device import Context
from baracuda._driver.status import check
from baracuda._driver.stream import LEGACY, Stream

_SLAB_BYTES = 1 << 16
_WORD_BYTES = 16  # so that all are aligned alike, and share a plan


@dataclass
class Word:
    """A block that is never freed, since nothing says when the last graph that uses it is gone."""

    ptr: int
    nbytes: int
    stream: Stream


def capture_of(stream: Stream) -> int | None:
    """Return the number of the capture that the stream is in, which no other in the process has, or None."""
    if stream.capture is not None:
        return int(stream.capture.number)  # the driver's changes whenever the capture is paused
    if stream.raw == LEGACY:
        return None
    cuda = stream.context.cuda
    stream.context.bind()
    result = cuda.cuStreamGetCaptureInfo(stream.handle)
    check(result[:1], "asking whether a stream is being captured")
    return int(result[2]) if result[1] == cuda.CUstreamCaptureStatus.CU_STREAM_CAPTURE_STATUS_ACTIVE else None


@contextlib.contextmanager
def beside_captures(context: Context) -> Iterator[None]:
    """Let this thread allocate, wait or ask about events, which would otherwise end a capture on any stream."""
    cuda = context.cuda
    context.bind()
    relaxed = cuda.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
    mode = check(cuda.cuThreadExchangeStreamCaptureMode(relaxed), "working beside a capture")
    try:
        yield
    finally:
        cuda.cuThreadExchangeStreamCaptureMode(mode)


@functools.cache
def _unused(context: Context) -> list[int]:
    return []


def zero_word(stream: Stream) -> Word:
    """Return memory that is zero now, and not by any work of the stream's. The caller holds the device's lock."""
    unused = _unused(stream.context)
    if not unused:
        start = _zero_slab(stream.context)
        unused += range(start, start + _SLAB_BYTES, _WORD_BYTES)
    return Word(unused.pop(), _WORD_BYTES, stream)


def _zero_slab(context: Context) -> int:
    cuda, action = context.cuda, "making a counter for a graph"
    with beside_captures(context):
        # Another stream keeps the zeroing out of the graph.
        aside = check(cuda.cuStreamCreate(int(cuda.CUstream_flags.CU_STREAM_NON_BLOCKING)), action)
        try:
            ptr = int(check(cuda.cuMemAlloc(_SLAB_BYTES), action))
            check(cuda.cuMemsetD8Async(ptr, 0, _SLAB_BYTES, aside), action)
            check(cuda.cuStreamSynchronize(aside), action)
        finally:
            cuda.cuStreamDestroy(aside)
    return ptr
