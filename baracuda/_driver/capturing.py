"""Capturing launches into a graph, with the memory that they use.

The capture is relaxed, so loading code and allocating are allowed in it. Waiting is not, so it can be paused: the
driver's capture is ended, and later begun again after the same nodes.
"""

import functools
import itertools
import threading
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

from baracuda._driver.device import Context
from baracuda._driver.graph import Template
from baracuda._driver.memory import Block, rounded
from baracuda._driver.status import check
from baracuda._driver.stream import Stream
from baracuda._interrupts import guarded_context
from baracuda.errors import CaptureError

_numbers = itertools.count(-1, -1)  # apart from the driver's own


def refusal(what: str) -> CaptureError:
    return CaptureError(
        f"{what} is not possible while a graph is being captured, since nothing runs until the graph is launched. "
        "Do it before the capture, or after a launch"
    )


class Lease:
    """A block of a graph's, lent to one array or launch. Later launches of the same capture reuse it after that."""

    __slots__ = ("_block", "_spare", "nbytes", "ptr")

    def __init__(self, block: Block, nbytes: int, spare: dict[int, list[Block]]) -> None:
        self._block = block
        self._spare = spare
        self.ptr = block.ptr
        self.nbytes = nbytes

    @property
    def stream(self) -> Stream:
        return self._block.stream

    @stream.setter
    def stream(self, stream: Stream) -> None:
        self._block.stream = stream

    def __del__(self) -> None:
        if spare := getattr(self, "_spare", None):  # it is empty once the capture has ended
            spare[self._block._size].append(self._block)


class _CapturedStream(Stream):
    __slots__ = ()

    def query(self) -> bool:
        return super().query() if self.capture is None else self._refuse()

    def synchronize(self) -> None:
        return super().synchronize() if self.capture is None else self._refuse()

    def _refuse(self) -> NoReturn:
        raise refusal("waiting for the device")

    def close(self) -> None:
        self.capture = None
        self._join_legacy()


@functools.cache
def _borrowed_stream(context: Context) -> Stream:
    """One serves for all, since a capture is paused while another is under way."""
    return Stream.create(context)


class Capture:
    """Takes the work of the current stream from ``begin`` to ``end``. Its thread holds the device's lock throughout."""

    def __init__(self, template: Template, after: Sequence[int], in_body: bool = False) -> None:
        self.template = template
        self.in_body = in_body  # whether that is the body of a conditional node
        self.number = next(_numbers)
        self.blocks: dict[int, Any] = {}  # all the memory that its nodes use, by id
        self.kept: list[object] = []
        self.context = context = template.context
        self.outer = context.current.stream  # where work goes during a pause
        self.stream = _CapturedStream(context, _borrowed_stream(context).raw)
        self.stream.capture = self
        self._tail = list(after)
        self._spare: dict[int, list[Block]] = {}
        self._leased: set[int] = set()  # the ids of the blocks that are its own
        self._thread = threading.get_ident()
        self._running = False

    def begin(self) -> None:
        context, template = self.context, self.template
        cuda = context.cuda
        context.activate()
        context.tidying.acquire()
        try:
            relaxed = cuda.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
            after = template.after(self._tail, edge_data=True)
            begun = cuda.cuStreamBeginCaptureToGraph(self.stream.handle, template.handle, *after, relaxed)
            check(begun, "beginning a capture")
        except BaseException:
            context.tidying.release()
            raise
        self._running, context.capture, context.current.stream = True, self, self.stream

    def _stop(self) -> None:
        context = self.context
        context.bind()
        try:
            self._tail = self.tail()
        finally:
            result = context.cuda.cuStreamEndCapture(self.stream.handle)
            self._running, context.capture, context.current.stream = False, None, self.outer
            context.tidying.release()
            self.template.lost |= bool(result[0])
        check(result, "capturing a graph")

    def end(self) -> None:
        """Stop for good. The graph has the nodes that were captured, unless this raises."""
        try:
            if self._running:
                self._stop()
        finally:
            self.stream.close()
            self._spare.clear()

    @guarded_context
    def paused(self) -> Iterator[None]:
        """Let the block use the device as if there were no capture, or change the graph by other means."""
        if not self._running:
            yield
            return
        self._stop()
        try:
            yield
        finally:
            if not self.template.lost:
                self.begin()

    def tail(self) -> list[int]:
        """Return the nodes that the next one will depend on."""
        if not self._running:
            return list(self._tail)
        found = check(self.context.cuda.cuStreamGetCaptureInfo(self.stream.handle), "capturing a graph")
        if found[0].name.endswith("INVALIDATED"):
            raise CaptureError("a library waited for the device, or used another stream, and so ended the capture")
        return [int(each) for each in found[3] or ()]

    def is_invalid(self) -> bool:
        """Whether something has been done that the driver does not allow in a capture."""
        try:
            self.tail()
        except CaptureError:
            return True
        return self.template.lost

    def follow(self, nodes: Sequence[int], only: bool = False) -> None:
        """Have what is captured next depend on these nodes too, or ``only`` on them."""
        with self.paused():
            self._tail = list(dict.fromkeys(nodes if only else [*self._tail, *nodes]))

    def allocate(self, nbytes: int) -> Lease:
        spare = self._spare.setdefault(rounded(nbytes), [])
        if spare:
            return Lease(spare.pop(), nbytes, self._spare)
        with self.paused():  # the pool may have to wait, to give memory back
            block = self.context.pool.allocate(nbytes, self.outer)
        self.blocks[id(block)] = block
        self._leased.add(id(block))
        return Lease(block, nbytes, self._spare)

    def is_current(self) -> bool:
        return threading.get_ident() == self._thread and (
            self.context.current.get() is self.stream or not self._running
        )

    def owns(self, block: Any) -> bool:
        return type(block) is Lease and id(block._block) in self._leased

    def use(self, block: Any) -> None:
        """Keep a block for the graph's life. Each launch of the graph is ordered with its other uses."""
        if not self.owns(block):
            self.blocks[id(block)] = block

    def keep(self, *things: object) -> None:
        self.kept += things

    def check_allows(self, node: str) -> None:
        """Raise for a host or an event node, if this is where the driver allows neither."""
        if self.in_body:
            raise CaptureError(f"the body of an if, while or switch node cannot hold {node}; move it outside")

    def await_end(self) -> None:
        """Return once the whole device may be waited for."""
        if threading.get_ident() == self._thread:
            raise refusal("waiting for the device")
        with self.context.tidying:
            pass
