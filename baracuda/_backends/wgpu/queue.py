"""All that is sent to WebGPU's one queue: copies, dispatches and waits."""

import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from baracuda._backends.wgpu.adapter import Adapter
from baracuda._backends.wgpu.memory import Pool
from baracuda.errors import LaunchError, UnavailableError

_LOG_WORDS = 1 << 18
_LOG_HEADER = 16
_OVERRUN = 15  # the word of the log that ``check_loops`` sets
_OVERRUN_MESSAGE = (
    "a kernel's results are wrong: Mesa's software driver (llvmpipe) cuts a thread's loops short after 65,535 rounds "
    "in all. Spread the work over more threads or more launches"
)
_ARGUMENT_BYTES = 1 << 14
# A copy goes through a temporary buffer, and work that is queued keeps its buffers alive.
_PIECE_BYTES = 1 << 25
_MAX_QUEUED = 256


class Queue:
    def __init__(self, adapter: Adapter) -> None:
        self.adapter = adapter
        self.pool = Pool(adapter)
        self.deliver: Callable[[np.ndarray], None] | None = None  # takes what Python kernels have logged
        self.log = adapter.device.create_buffer(
            size=min(4 * _LOG_WORDS, adapter.page_bytes), usage="STORAGE|COPY_SRC|COPY_DST"
        )
        self._arguments = adapter.device.create_buffer(size=_ARGUMENT_BYTES, usage="UNIFORM|COPY_DST")
        self._device = adapter.device
        self._queue = adapter.device.queue
        self._piece = min(_PIECE_BYTES, adapter.largest_buffer)
        self._queued = 0
        self._logged = False  # whether a shader that may write the log has run since it was read
        self._process = os.getpid()

    def check_process(self) -> None:
        if os.getpid() != self._process:
            raise UnavailableError(
                "wgpu cannot be used in a process that was forked after it was opened; start processes with "
                "multiprocessing.get_context('spawn')"
            )

    def upload(self, buffer: Any, data: np.ndarray) -> None:
        """Fill a buffer, from its start, with these bytes. WebGPU copies whole words."""
        whole = data.size & -4
        for start in range(0, whole, self._piece):
            self._queue.write_buffer(buffer, start, data[start : min(start + self._piece, whole)])
        if whole < data.size:
            self._queue.write_buffer(buffer, whole, data[whole:].tobytes().ljust(4, b"\0"))
        self._count(1 + (data.size >> 20))

    def download(self, data: np.ndarray, buffer: Any, offset: int) -> None:
        first, end = offset & -4, offset + data.size
        for start in range(first, end, self._piece):
            stop = min(start + self._piece, end)
            piece = self._read(buffer, start, (stop - start + 3) & -4)
            data[max(start - offset, 0) : stop - offset] = piece[max(offset - start, 0) : stop - start]
        self._read_log()

    def synchronize(self) -> None:
        self._read(self.log, 0, 4)
        self._read_log()

    def copy(self, moves: Iterable[tuple[Any, int, Any, int, int]]) -> None:
        """Each move is a source and its offset, a destination and its offset, and a size."""
        encoder = self._device.create_command_encoder()
        for move in moves:
            encoder.copy_buffer_to_buffer(*move)
        self._queue.submit([encoder.finish()])

    def dispatch(
        self, pipeline: Any, layout: Any, entries: list[Any], arguments: bytes, blocks: Sequence[int], logs: bool
    ) -> None:
        self._queue.write_buffer(self._arguments, 0, arguments)
        own = [{"binding": 0, "resource": self._arguments}, {"binding": 1, "resource": self.log}]
        group = self._device.create_bind_group(layout=layout, entries=own + entries)
        encoder = self._device.create_command_encoder()
        work = encoder.begin_compute_pass()
        work.set_pipeline(pipeline)
        work.set_bind_group(0, group)
        work.dispatch_workgroups(*blocks)
        work.end()
        self._logged |= logs
        self._queue.submit([encoder.finish()])
        self._count(1)

    def _count(self, amount: int) -> None:
        self._queued += amount
        if self._queued >= _MAX_QUEUED:
            self._read(self.log, 0, 4)

    def _read(self, buffer: Any, offset: int, size: int) -> np.ndarray:
        """This waits for all that was queued."""
        self._queued = 0
        try:
            return np.frombuffer(self._queue.read_buffer(buffer, offset, size), np.uint8)
        except self.adapter.failures as error:
            raise LaunchError(f"the wgpu device failed: {error}") from error

    def _read_log(self) -> None:
        if not self._logged:
            return
        words = self._read(self.log, 0, 4 * _LOG_HEADER).view(np.uint32).copy()
        self._logged = False
        if not words.any():
            return
        words = self._read(self.log, 0, self.log.size).view(np.uint32).copy()
        self._queue.write_buffer(self.log, 0, bytes(words.nbytes))
        overrun = bool(words[_OVERRUN])
        try:
            if self.deliver is not None and words[:2].any():
                self.deliver(words)
        except Exception as error:
            if overrun:  # either may have caused the other
                error.add_note(f"Also, {_OVERRUN_MESSAGE}")
            raise
        if overrun:
            raise LaunchError(_OVERRUN_MESSAGE)
