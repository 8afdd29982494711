"""The public ``Graph`` and its nodes."""

import sys
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

from baracuda._array.core import DeviceArray
from baracuda._driver import features
from baracuda._driver.capturing import refusal
from baracuda._driver.graph import Template
from baracuda._engine.devices import get_engine
from baracuda._interrupts import guarded_context
from baracuda._routines.arguments import whole_number
from baracuda.cuda import _ordering
from baracuda.cuda._device import Device, DeviceLike
from baracuda.cuda._event import Event
from baracuda.cuda._graphs import conditionals, copies, drawing
from baracuda.cuda._graphs.conditionals import Body
from baracuda.cuda._graphs.contents import Contents, Part, Recording, recording_on
from baracuda.cuda._graphs.nodes import After, KernelNode, Node, buffers_of
from baracuda.cuda._graphs.rebinding import Names, names_of_frame
from baracuda.cuda._graphs.replay import Replay, embed
from baracuda.cuda._handle import Handle, lasting, raw_address
from baracuda.cuda._kernel import Kernel
from baracuda.cuda._stream import Stream, resolve
from baracuda.errors import ArgumentError, ArgumentTypeError, CaptureError, DeviceError


class Graph(Handle[Contents]):
    """Work that is recorded once, and then launched any number of times at the cost of one launch.

    Fill it with ``capture`` and the ``add_*`` methods; nothing runs until ``launch``. Each addition follows the nodes
    in its ``after``, by default all that are there, and any that writes an array which it uses or uses one which it
    writes. The graph keeps the memory, kernels and plans that it uses. ``with graph:`` closes it.
    """

    _replay: Replay | None = None

    def __init__(self, device: DeviceLike = None) -> None:
        self.device = Device(device)
        features.require("a graph", cuda=(12, 3), names=["cuStreamBeginCaptureToGraph"], ordinal=self.device.ordinal)
        self._take(Contents(get_engine(self.device)))

    def _take(self, contents: Contents) -> None:
        self._resource, contents.graph = contents, weakref.ref(self)

    @classmethod
    def wrap(
        cls, raw: Any, device: DeviceLike = None, owner: object = None, *, arrays: Sequence[DeviceArray] = ()
    ) -> "Graph":
        """Use a ``CUgraph`` or ``cudaGraph_t`` made elsewhere. It keeps ``owner`` alive, and never destroys the graph.

        Its launches are ordered with other work on the ``arrays``, whose memory stays where it is.
        """
        raw, wrapped, buffers = raw_address(raw, "CUgraph"), cls(device), buffers_of(arrays)
        context, engine = wrapped._open().context, wrapped._open().engine
        contents = Contents(engine, Template(context, context.cuda.CUgraph(raw)), lasting(owner))
        with engine.access(buffers):
            contents.adopt_nodes(buffers)
        wrapped._take(contents)
        return wrapped

    @classmethod
    def current(cls, device: DeviceLike = None) -> "Graph | None":
        """Return the graph that this thread is capturing, or None."""
        recording = recording_on(get_engine(Device(device)))
        return None if recording is None else recording.contents.graph()

    @property
    def raw(self) -> int:
        """The ``CUgraph``, which is also a ``cudaGraph_t``."""
        return int(self._open().template.handle)

    @property
    def raw_executable(self) -> int:
        """The ``CUgraphExec``. It is valid until the graph is changed or closed."""
        with self._open().engine.lock:
            return self._instantiated().executable.raw

    @property
    def node_count(self) -> int:
        """How many nodes the driver's graph has, without those inside child graphs and bodies."""
        with self._at_rest() as contents:
            return len(contents.template.nodes())

    def _open(self) -> Contents:
        contents = super()._open()
        if contents.broken:
            raise CaptureError("a capture into this graph failed in a way that the driver cannot undo; make a new one")
        return contents

    @guarded_context
    def _at_rest(self) -> Iterator[Contents]:
        contents = self._open()
        with contents.engine.lock:
            if contents.engine.capture is not None:
                raise refusal("inspecting, updating or waiting for a graph")
            contents.context.activate()
            yield contents

    def capture(self, *, after: After = None, label: str | None = None) -> AbstractContextManager[Node]:
        """Return a context in which array code, library calls and launches are added to the graph, and do not run.

        Arrays from outside are its inputs: write to them to give a replay new values. Those that are made in the block
        and outlive it are its outputs, which each replay overwrites. Python's numbers and NumPy's arrays are fixed as
        they are now. Other threads that use the device wait until the block ends.
        """
        return self._capture(Node, after, label, names_of_frame(sys._getframe(1)))

    @guarded_context
    def _capture(self, kind: Any, after: Any, label: str | None, names: Names | None = None) -> Iterator[Any]:
        contents = self._open()
        if not isinstance(label, str | None):
            raise ArgumentTypeError(f"a label must be a str, not {type(label).__name__}")
        part = Part(label)
        with self.device, contents.adding(part, self._parts(after), names):
            yield kind(contents, part)

    def _parts(self, after: Any) -> list[Part] | None:
        if after is None:
            return None
        nodes = after if isinstance(after, list | tuple) else [after]
        if not all(isinstance(each, Node) for each in nodes):
            raise ArgumentTypeError(f"after must be a node or a list of nodes, not {after!r}")
        found = [each._open() for each in nodes]
        if any(contents is not self._resource for contents, _ in found):
            raise ArgumentError("a node in `after` belongs to another graph")
        return [part for _, part in found]

    def _add(self, launch: Callable[[], object], after: Any, label: str | None, kind: Any = Node) -> Any:
        with self._capture(kind, after, label) as node:
            launch()
        return node

    def add_kernel(
        self,
        kernel: Kernel,
        grid: Any,
        block: Any,
        *arguments: Any,
        after: After = None,
        label: str | None = None,
        **options: Any,
    ) -> KernelNode:
        """Add a launch. The other arguments and the options are those of ``Kernel.launch``."""
        if not isinstance(kernel, Kernel):
            raise ArgumentTypeError(f"add_kernel takes a Kernel, not {type(kernel).__name__}")
        self._check_device(kernel.device, "kernel")
        node: KernelNode = self._add(
            lambda: kernel.launch(grid, block, *arguments, **options), after, label, KernelNode
        )
        node._kernel, node._options = kernel, options
        return node

    def add_copy(self, target: Any, source: Any, *, after: After = None, label: str | None = None) -> Node:
        """Add a copy between arrays of one shape and dtype. One on the host must be pinned and C-contiguous."""
        return self._add(lambda: copies.copy(target, source, self._open()), after, label)

    def add_memset(self, target: Any, value: Any = 0, *, after: After = None, label: str | None = None) -> Node:
        """Add the filling of an array with a number, or of ``Memory`` with a byte."""
        return self._add(lambda: copies.fill(target, value, self._open()), after, label)

    def add_host(
        self, function: Callable[..., Any], *arguments: Any, after: After = None, label: str | None = None
    ) -> Node:
        """Add a call of a Python function, which cannot use the device. See ``Stream.add_callback``."""
        return self._add(lambda: Stream.current(self.device).add_callback(function, *arguments), after, label)

    def add_event_record(self, event: Event, *, after: After = None, label: str | None = None) -> Node:
        """Add the recording of an event, which streams can wait for and which can be timed."""
        self._check_device(_event(event).device, "event")
        return self._add(event.record, after, label)

    def add_event_wait(self, event: Event, *, after: After = None, label: str | None = None) -> Node:
        """Add a wait for an event, as it was last recorded before the launch."""
        return self._add(lambda: Stream.current(self.device).wait(_event(event)), after, label)

    def add_child(self, graph: "Graph", *, after: After = None, label: str | None = None) -> Node:
        """Add a copy of another graph as it is now, which may not have if, while or switch nodes."""
        if not isinstance(graph, Graph):
            raise ArgumentTypeError(f"add_child takes a Graph, not {type(graph).__name__}")
        self._check_device(graph.device, "child graph")
        return self._add(graph.launch, after, label)

    def add_empty(self, *, after: After = None, label: str | None = None) -> Node:
        """Add a node that only joins others."""
        return self._add(lambda: None, after, label)

    def add_if(
        self,
        condition: DeviceArray,
        then: Body,
        otherwise: Body | None = None,
        *,
        after: After = None,
        label: str | None = None,
    ) -> Node:
        """Add the array code that ``then`` runs, for replays in which an array of one element is not zero.

        A body is called once, now, and updates arrays in place. Like ``add_while`` and ``add_switch``, this can be
        called within a capture or another body.
        """
        return self._conditional(lambda at: conditionals.add_if(at, condition, then, otherwise), after, label)

    def add_while(
        self,
        condition: DeviceArray | Body,
        body: Body,
        *,
        limit: int | None = None,
        after: After = None,
        label: str | None = None,
    ) -> Node:
        """Add a loop that the device runs while ``condition`` is not zero, for at most ``limit`` rounds.

        The condition is an array of one element that the body updates, or a function that computes one.
        """
        most = None if limit is None else min(whole_number(limit, "limit"), sys.maxsize)
        return self._conditional(lambda at: conditionals.add_while(at, condition, body, most), after, label)

    def add_switch(
        self, index: DeviceArray, cases: Sequence[Body], *, after: After = None, label: str | None = None
    ) -> Node:
        """Add a choice of ``cases[index]`` by an integer array of one element. Any other index runs none."""
        return self._conditional(lambda at: conditionals.add_switch(at, index, cases), after, label)

    def _conditional(self, add: Callable[[Recording], None], after: Any, label: str | None) -> Node:
        contents = self._open()
        recording = recording_on(contents.engine)
        if recording is None or recording.contents is not contents:
            return self._add(lambda: self._conditional(add, None, None), after, label)
        if after is not None or label is not None:
            raise ArgumentError("within a capture, work is in the order of the code; leave out `after` and `label`")
        add(recording)
        return Node(contents, recording.part)

    def _check_device(self, device: Device, what: str) -> None:
        if device != self.device:
            raise DeviceError(f"the {what} is on {device}, but the graph is on {self.device}")

    def instantiate(self) -> None:
        """Do now what the first launch after a change would have to."""
        with self._at_rest():
            self._instantiated()

    def _instantiated(self) -> Replay:
        contents, replay = self._open(), self._replay
        if replay is None or replay.contents is not contents or replay.revision != contents.revision:
            contents.context.activate()
            self._replay = None
            if replay is not None:
                replay.retire()
            self._replay = replay = Replay(contents, replay)
        return replay

    def launch(self, stream: Stream | None = None, *, check: bool = True) -> None:
        """Queue one replay on ``stream``, by default the current one, after the pending work on its arrays.

        It waits only if the graph has work that can fail on some values, such as indexing by an array, and then raises
        what that work would have. With ``check=False`` that is left to ``synchronize``. Within a capture, this adds a
        child graph.
        """
        contents = self._open()
        target = None if stream is None else resolve(stream, self.device)._open()
        with contents.engine.lock:
            if contents.engine.capture is not None:
                embed(contents, recording_on(contents.engine))
                return
            replay = self._instantiated()
            replay.launch(target)
            if check and replay.checked:
                replay.raise_errors()

    def synchronize(self) -> None:
        """Wait for the graph's launches, and raise the first error from their values or their host functions."""
        with self._at_rest():
            replay = self._replay
        if replay is not None and replay.stream is not None:
            replay.stream.synchronize()
            with self._at_rest():
                replay.raise_errors()
            for host in replay.host_functions:
                host.failures.raise_first()
            _ordering.after_wait(self.device.ordinal)

    def update(self, other: "Graph") -> bool:
        """Take over the work and the arrays of another graph, which is closed.

        Return True if the two differ only in their nodes' parameters, so that the executable was updated in place.
        Otherwise it is instantiated anew.
        """
        if not isinstance(other, Graph):
            raise ArgumentTypeError(f"a graph is updated from a Graph, not from {type(other).__name__}")
        if other is self:
            raise ArgumentError("a graph cannot be updated from itself; capture the new work in another")
        self._check_device(other.device, "other graph")
        with self._at_rest() as old:
            self._take(other._open())
            old.closed, other._resource = True, None
            other._retire()
            return self._instantiated().updated

    def to_dot(self) -> str:
        """Return a drawing of the nodes and their edges, in Graphviz's language."""
        with self._at_rest() as contents:
            return drawing.to_dot(contents)

    def close(self) -> None:
        """Give up the graph and its memory. Its launches still finish, and its outputs stay valid."""
        if self._resource is not None:
            with self._resource.engine.lock:
                if (recording := recording_on(self._resource.engine)) and recording.contents is self._resource:
                    raise refusal("closing a graph")
                self._resource.closed = True
                self._retire()
                super().close()

    def _retire(self) -> None:
        replay, self._replay = self._replay, None
        if replay is not None:
            replay.retire()

    __del__ = _retire

    def __repr__(self) -> str:
        state = "closed" if self._resource is None or self.closed else hex(int(self._resource.template.handle))
        return f"<Graph {state} on {self.device}>"


def _event(event: Any) -> Event:
    if not isinstance(event, Event):
        raise ArgumentTypeError(f"expected an Event, not {type(event).__name__}")
    return event
