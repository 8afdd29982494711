"""What a graph is made of: the driver's nodes, in parts, with all that those use."""

import contextlib
import threading
from collections.abc import Iterator, Sequence
from typing import Any, cast

from baracuda._backends.cuda.card import Card
from baracuda._driver.capturing import Capture
from baracuda._driver.graph import Template
from baracuda._driver.owned import Owned
from baracuda._driver.status import check
from baracuda._engine.buffer import Buffer
from baracuda._engine.engine import Engine
from baracuda._engine.section import Footprint, Section
from baracuda._interrupts import guarded_context
from baracuda.cuda._graphs.rebinding import Bindings, Names
from baracuda.errors import ArgumentError, CaptureError, LibraryError


class Part:
    """The nodes of one capture or one ``add_*`` call, of which ``node`` is the last."""

    def __init__(self, label: str | None = None) -> None:
        self.label = label
        self.node = 0
        self.footprint = Footprint()
        self.blocks: dict[int, Any] = {}
        self.kept: list[object] = []
        self.children: list[Part] = []  # the parts of the graphs that it embeds
        self.lineage = 0  # a bit for itself, and one for each part that it follows
        self.bodies: dict[int, tuple[str, list[Template]]] = {}  # by conditional node
        self.unfinished = 0  # how many conditional nodes have been begun, and not completed

    def family(self) -> Iterator["Part"]:
        yield self
        for child in self.children:
            yield from child.family()

    def uses(self) -> dict[int, bool]:
        """Return the ids of its blocks, and whether it may write to each."""
        buffers = self.footprint.buffers
        return dict.fromkeys(self.blocks, True) | {id(each.block): written for each, written in buffers.items()}


class Recording:
    """A capture that is under way, at the top of a graph or in the body of a conditional node."""

    def __init__(self, contents: "Contents", part: Part, capture: Capture, section: Section) -> None:
        self.contents = contents
        self.part = part
        self.capture = capture
        self.section = section


class _Open(threading.local):
    def __init__(self) -> None:
        self.recordings: list[Recording] = []


_open = _Open()


def recording_on(engine: Engine) -> Recording | None:
    """Return the innermost capture that this thread has under way on a device."""
    return next((each for each in reversed(_open.recordings) if each.section is engine.capture), None)


class Contents:
    """It changes only under the device's lock."""

    def __init__(self, engine: Engine, template: Template | None = None, owner: object = None) -> None:
        self.engine = engine
        self.card: Card = cast(Any, engine.backend).gpu
        self.context = self.card.context
        self.graph: Any = None  # a weak reference to the public object
        self.parts: list[Part] = []
        self.revision = 0
        self.broken = self.closed = False
        self._leaves: list[Part] = []
        self._lasting: dict[int, object] = {}
        self._users: dict[int, tuple[list[Part], list[Part]]] = {}  # by block: its last writer, and readers since
        self._wrapped = template is not None
        if template is None:
            self._start_afresh()
        else:
            self.template, self._owned = template, Owned(self.context, template, None, owner)

    def _start_afresh(self) -> None:
        self.context.activate()
        self.template = Template.create(self.context)
        self._owned = Owned(self.context, self.template, Template.destroy)

    @guarded_context
    def adding(self, part: Part, after: Sequence[Part] | None, names: Names | None = None) -> Iterator[Recording]:
        """Make a part of what the block launches. It follows ``after``, by default all the others."""
        with self.engine.lock:
            if self.engine.capture is not None:
                raise CaptureError(
                    f"a graph is already being captured on {self.engine.name}. Within a capture, launch kernels and "
                    "other graphs as usual"
                )
            before = list(self._leaves if after is None else dict.fromkeys(after))
            nodes = [each.node for each in before]
            try:
                with self.recording(part, self.template, nodes, names) as recording:
                    yield recording
                    if part.unfinished:
                        raise CaptureError("the capture cannot go on after an if, while or switch node has failed")
                tail = recording.capture.tail()
                part.node = tail[0] if len(tail) == 1 and tail[0] not in nodes else self.template.add_empty(tail)
                self.append(part, before)
            except BaseException:
                self._discard(part)
                raise

    @guarded_context
    def recording(
        self, part: Part, template: Template, after: Sequence[int], names: Names | None, parent: Section | None = None
    ) -> Iterator[Recording]:
        """Capture the block into ``template``. The caller holds the lock, and has paused the ``parent``'s capture."""
        bindings = Bindings(names)
        self.context.activate()
        capture = Capture(template, after, in_body=parent is not None)
        section = Section(self.engine, capture, parent)
        part.footprint, succeeded = section.footprint, False
        recording = Recording(self, part, capture, section)
        try:
            section.begin()
        except BaseException:
            capture.end()
            raise
        self.context.lasting.begin_keeping(self._lasting)
        _open.recordings.append(recording)
        try:
            capture.begin()
            yield recording
            bindings.check(section)
            section.settle()
            capture.end()
            succeeded = True
        except LibraryError as error:
            if capture.is_invalid():  # the library failed only because of the capture
                raise CaptureError(
                    f"a library call waits for the device, and so cannot be captured: {error}"
                ) from error
            raise
        finally:
            with contextlib.suppress(CaptureError):  # the first error says more
                capture.end()
            section.end(succeeded)
            _open.recordings.remove(recording)
            self.context.lasting.end_keeping()
            self.card.stream = self.context.current.stream
            if template.lost:
                self.template.lost = True
                self.context.chores.extend(self.context.reclaimers)  # a library's handle may be left unusable
            part.blocks |= capture.blocks
            part.kept += capture.kept

    def append(self, part: Part, before: list[Part]) -> None:
        """Take in a finished part, and make it follow those that write what it uses or use what it writes."""
        part.lineage = 1 << len(self.parts)
        for each in before:
            part.lineage |= each.lineage
        self._order(part)
        self._leaves = [each for each in self._leaves if each.lineage & ~part.lineage] + [part]
        self.parts.append(part)
        self.revision += 1

    def replace(self, part: Part, trial: Part) -> None:
        """Make a part that is one kernel node launch what ``trial``, of another graph, does."""
        self.template.copy_kernel(part.node, trial.node)
        part.footprint, part.blocks, part.kept = trial.footprint, trial.blocks, trial.kept
        self._users.clear()
        parts, self.parts = self.parts, []
        for each in parts:  # its new arrays may be ones that other parts use
            for number, earlier in enumerate(self.parts):
                if each.lineage >> number & 1:
                    each.lineage |= earlier.lineage
            self._order(each)
            self.parts.append(each)
        self.revision += 1

    def adopt_nodes(self, buffers: Sequence[Buffer]) -> None:
        """Take account of the nodes of a graph that was made elsewhere, and which may write these buffers."""
        followed = {start for start, _ in self.template.edges()}
        for node in [each for each in self.template.nodes() if each not in followed]:
            part = Part()
            part.node, part.lineage = node, 1 << len(self.parts)
            for buffer in buffers:
                part.footprint.hold(buffer, True)
                self._users.setdefault(id(buffer.block), ([], []))[0].append(part)
            self.parts.append(part)
        self._leaves = list(self.parts)

    def adopt_node(self, node: int, buffers: Sequence[Buffer]) -> Part:
        """Return a part for one node that other code added, and which may write these buffers."""
        if node not in self.template.nodes():
            raise ArgumentError(f"{node:#x} is not a node of this graph, outside its children and bodies")
        edges = self.template.edges()
        if buffers and node in ancestors([each.node for each in self.parts], edges):
            raise ArgumentError(
                "the graph has already ordered this node. Name its arrays when it is first wrapped, or in Graph.wrap"
            )
        if known := next((each for each in self.parts if each.node == node), None):
            return known
        part, earlier = Part(), ancestors([node], edges)
        part.node = node
        for buffer in buffers:
            part.footprint.hold(buffer, True)
        self.append(part, [each for each in self.parts if each.node in earlier])
        return part

    def _order(self, part: Part) -> None:
        hazards: list[Part] = []
        for block, written in part.uses().items():
            writers, readers = self._users.setdefault(block, ([], []))
            hazards += writers + readers if written else writers
            if written:
                self._users[block] = [part], []
            else:
                readers.append(part)
        first: list[int] = []
        for other in sorted(hazards, key=lambda each: -each.lineage):
            if other.lineage & ~part.lineage:
                first = first or self._first_nodes(part)
                self._connect(other.node, first)
                part.lineage |= other.lineage

    def _first_nodes(self, part: Part) -> list[int]:
        edges = self.template.edges()
        own = ancestors([part.node], edges) - ancestors([each.node for each in self.parts], edges)
        return list(own - {end for start, end in edges if start in own})

    def _connect(self, start: int, ends: list[int]) -> None:
        template = self.template
        starts = [template.node(start)] * len(ends)
        check(self.context.cuda.cuGraphAddDependencies(template.handle, starts, *template.after(ends)), "adding edges")

    def _discard(self, part: Part) -> None:
        """Take out the nodes of a part that failed."""
        if self.context.dead:
            return
        if not self.parts and not self._wrapped:
            self._start_afresh()
        elif self.template.lost or part.bodies or part.unfinished:  # the driver has no way to remove a condition
            self.broken = True
        else:
            sound = ancestors([each.node for each in self.parts], self.template.edges())
            for node in set(self.template.nodes()) - sound:
                self.template.remove(node)
        part.footprint.release()
        part.blocks.clear()


def ancestors(nodes: Sequence[int], edges: Sequence[tuple[int, int]]) -> set[int]:
    """Return these nodes, and all that they depend on."""
    sources: dict[int, list[int]] = {}
    for start, end in edges:
        sources.setdefault(end, []).append(start)
    found, waiting = set(nodes), list(nodes)
    while waiting:
        for source in sources.get(waiting.pop(), ()):
            if source not in found:
                found.add(source)
                waiting.append(source)
    return found
