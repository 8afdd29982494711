"""Launching a graph in its place among the array operations, and finding what went wrong in it."""

import copy
from typing import Any

from baracuda import _counters
from baracuda._array.elementwise import assign
from baracuda._driver.owned import Owned
from baracuda._driver.status import failure
from baracuda._driver.stream import Stream
from baracuda._engine.buffer import Buffer, Failure, Mark
from baracuda.cuda._callbacks import HostFunction
from baracuda.cuda._graphs.contents import Contents, Recording
from baracuda.errors import CaptureError


class Replay:
    """One revision of a graph's contents, instantiated. The caller holds the device's lock."""

    def __init__(self, contents: Contents, earlier: "Replay | None" = None) -> None:
        """If it can, it updates and takes over the ``earlier`` executable."""
        self.contents = contents
        self.revision = contents.revision
        self.updated = earlier is not None and contents.template.update(earlier.executable)
        self.executable: Owned = earlier.executable if earlier and self.updated else contents.template.instantiate()
        self.stream: Stream | None = earlier.stream if earlier else None  # that of the last launch
        self._launch = contents.context.cuda.cuGraphLaunch
        parts = [each for part in contents.parts for each in part.family()]
        self._outputs = {buffer for part in parts for buffer in part.footprint.outputs}
        self._buffers = list({buffer: None for part in parts for buffer in part.footprint.buffers})
        self._written = list(
            {each: None for part in parts for each, writes in part.footprint.buffers.items() if writes}
        )
        blocks = {id(each.block): each.block for each in self._buffers}
        self._blocks = list((blocks | {key: block for part in parts for key, block in part.blocks.items()}).values())
        self.checked = [part.footprint for part in parts if part.footprint.errors]
        self._kept = [each for part in parts for each in part.kept]  # as it is now: a node may be updated
        self.host_functions = [each for each in self._kept if isinstance(each, HostFunction)]

    def launch(self, stream: Stream | None) -> None:
        contents, captured = self.contents, Mark.CAPTURED
        if contents.engine.tape:
            # A value that reads a graph's buffer is never left pending, so nothing else can be waiting.
            contents.engine.flush()
        if (doubts := contents.engine.doubts) is not None:
            with contents.engine.lock:
                doubts.confirm(self._buffers)
        current = contents.card.activate()
        stream = stream or current
        unusual = [each for each in self._buffers if each.note is not captured]
        for buffer in unusual:
            if type(buffer.note) is Failure and buffer not in self._outputs:
                contents.engine.expose([buffer])  # which raises
        if stream is not self.stream or any(block.stream is not stream for block in self._blocks):
            self._move_to(stream)
        for buffer in self._written:  # first, since Ctrl-C may come just after the launch
            buffer.version += 1
        if _counters.listeners:
            with _counters.timed("kernel", "graph", stream=stream):
                (result,) = self._launch(self.executable.handle, stream.handle)
            _counters.report("launches")
        else:
            (result,) = self._launch(self.executable.handle, stream.handle)
        if result:
            raise failure(result, "launching a graph")
        for buffer in unusual:
            if buffer.note is not Mark.BORROWED:
                buffer.note = captured

    def _move_to(self, stream: Stream) -> None:
        for other in {self.stream or stream, *[block.stream for block in self._blocks]} - {stream}:
            stream.wait_stream(other)
        for block in self._blocks:
            block.stream = stream
        self.stream = stream

    def raise_errors(self) -> None:
        """Wait, and raise the first error that depends on data since this was last called."""
        found = []
        for footprint in self.checked:
            if number := footprint.word.item():
                assign(footprint.word, 0)
                found.append(footprint.errors[number - 1])
        if found:
            raise copy.copy(found[0])

    def retire(self) -> None:
        """Have all that its launches use kept until they are done. Safe in a finalizer."""
        # Its blocks are reused only in the stream's order, and code and plans are destroyed only after a wait.
        if (stream := self.stream) is not None and (kept := self._kept):
            context = self.contents.context
            context.chores.append(lambda: context.hold(kept, stream))


def embed(child: Contents, recording: Recording | None) -> None:
    """Make a copy of a graph, as it is now, the next node of a capture."""
    if recording is None or recording.contents is child:
        raise CaptureError("a graph cannot be launched within its own capture")
    if any(part.bodies for part in child.parts):
        raise CaptureError("a graph with if, while or switch nodes cannot be a child; add those nodes to this one")
    section, capture = recording.section, recording.capture
    parts = [each for part in child.parts for each in part.family()]
    outputs: set[Buffer] = {buffer for part in parts for buffer in part.footprint.outputs}
    for part in parts:
        for buffer, written in part.footprint.buffers.items():
            if buffer() is not None:
                section.meet(buffer, reads=buffer not in outputs, writes=written)
    section.engine.flush()
    with capture.paused():
        capture.follow([capture.template.add_child(capture.tail(), child.template)], only=True)
    blocks: dict[int, Any] = {key: block for part in parts for key, block in part.blocks.items()}
    capture.blocks |= blocks
    capture.keep(child, [part.kept for part in parts])  # which the child lets go of if its nodes are updated
    recording.part.children += child.parts
