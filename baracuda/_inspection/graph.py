"""A plan as a graph small enough to draw: the arrays that it reads, and each launch's operations."""

import dataclasses
from collections import Counter

from baracuda._array.explain import Planned
from baracuda._compiler.site import Kind, Source
from baracuda._compiler.values import Value, number_values
from baracuda._inspection.display import counted, shorten
from baracuda.dtypes import from_argument

MAX_LAUNCHES = 12
_MAX_NODES = 24  # in one launch; more are summed up as one
_MAX_INPUTS = 5  # that one launch is the first to read
_MAX_CHAIN = 40  # characters
# The reductions that share a name with an elementwise operation.
_REDUCTIONS = {"maximum": "max", "minimum": "min"}


@dataclasses.dataclass(eq=False)
class Node:
    label: str
    launch: int  # which it is part of; for an input, which first reads it
    sources: list["Node"] = dataclasses.field(default_factory=list)
    detail: str = ""  # what is in memory; empty for a value that never is
    is_input: bool = False


def graph_of(planned: Planned) -> list[Node]:
    """Return the nodes of the first launches, each after its sources."""
    nodes = _Builder(planned).nodes
    for launch in range(MAX_LAUNCHES):
        inputs = [node for node in nodes if node.launch == launch and node.is_input]
        if len(inputs) > _MAX_INPUTS:
            others = inputs[_MAX_INPUTS - 1 :]
            nodes = _merge(nodes, others, counted(len(others), "more array"), "")
        operations = [node for node in nodes if node.launch == launch and not node.is_input]
        nodes = _join_chains(nodes, operations)
        left = [node for node in nodes if node.launch == launch and not node.is_input]
        if len(left) > _MAX_NODES:
            names = Counter(part.partition("(")[0] for node in left for part in node.label.split(" → "))
            common = ", ".join(f"{count} {name}" for name, count in names.most_common(3))
            label = f"{counted(len(operations), 'operation')}: {common}{', …' * (len(names) > 3)}"
            nodes = _merge(nodes, left, label, counted(sum(bool(node.detail) for node in left), "result"))
    return nodes


def _merge(nodes: list[Node], group: list[Node], label: str, detail: str) -> list[Node]:
    """Let the last of a group stand for all of it."""
    merged = group[-1]
    merged.label, merged.detail = label, detail
    merged.sources = [source for node in group for source in node.sources if source not in group]
    for node in nodes:
        node.sources = list(dict.fromkeys(merged if source in group else source for source in node.sources))
    return [node for node in nodes if node is merged or node not in group]


def _join_chains(nodes: list[Node], operations: list[Node]) -> list[Node]:
    """Write on one line the operations that only hand a value from each to the next."""
    readers = Counter(source for node in nodes for source in node.sources)
    for node in operations:
        if len(node.sources) == 1 and (source := node.sources[0]) in operations:
            label = f"{source.label} → {node.label}"
            if readers[source] == 1 and not source.detail and len(label) <= _MAX_CHAIN:
                nodes = _merge(nodes, [source, node], label, node.detail)
    return nodes


class _Builder:
    def __init__(self, planned: Planned) -> None:
        self.nodes: list[Node] = []
        self._planned = planned
        segment, plan = planned.segment, planned.plan
        entries = segment.entries()
        kept = {buffer for buffer, _ in plan.contents}
        values, self._last = number_values(segment, entries, kept, entries[0].site.engine.backend.target)
        self._layouts = {each.number: each.layout for each in segment.existing}
        self._layouts |= {entry.out.buffer: entry.site.out for entry in entries if entry.site.fresh}
        self._known: dict[Value, list[Node]] = {}

        launches = [[value for value in values if value.position in step.positions] for step in plan.steps]
        self._stored = {self._last[buffer] for buffer in kept}
        for own in launches:  # a launch loads whatever it reads and does not compute
            self._stored.update(source for value in own for source in value.sources if source not in own)
        for number, own in enumerate(launches[:MAX_LAUNCHES]):
            for value in own:
                self._add(value, number)

    def _add(self, value: Value, launch: int) -> None:
        reads = [(source, view.buffer) for source, view in value.reads()]
        if value.previous is not None:
            reads.append((value.previous, value.out.buffer))
        sources = [node for source, buffer in reads for node in self._find(source, buffer, launch)]
        node = Node(self._label(value), launch, list(dict.fromkeys(sources)))
        if value in self._stored or value.previous is not None:
            node.detail = self._describe(value.out.buffer)
            if name := self._planned.names.get(value.out.buffer):
                node.detail = f"{shorten(name, 20)}: {node.detail}"
        self._known[value] = [node]
        self.nodes.append(node)

    def _find(self, value: Value, buffer: int, launch: int) -> list[Node]:
        """Return the nodes that a value comes from."""
        if value not in self._known:
            if value.entry is not None:  # no launch so far has it by name, but this one computes it
                found = [node for each, view in value.reads() for node in self._find(each, view.buffer, launch)]
                self._known[value] = list(dict.fromkeys(found))
            elif value.memory is None:  # nothing has been written to it
                self._known[value] = []
            else:
                name = shorten(self._planned.names.get(buffer, "array"), 20)
                self.nodes.append(Node(name, launch, [], self._describe(buffer), is_input=True))
                self._known[value] = self.nodes[-1:]
        return self._known[value]

    def _describe(self, buffer: int) -> str:
        layout = self._layouts[buffer]
        shape = tuple(n for n in layout.shape if n > 1) if layout.size == 1 else layout.shape
        return shorten(f"{layout.dtype} {shape if shape else 'scalar'}", 40)

    def _label(self, value: Value) -> str:
        """Return the operation's name, with its operands if any is a number."""
        assert value.entry is not None
        site = value.site
        scalars = iter(self._planned.scalars[value.entry.first_scalar :])
        operands = []
        for each in site.inputs:
            if each.source in (Source.ARRAY, Source.POSITION):
                operands.append("·" if each.source is Source.ARRAY else "index")
            else:
                number = from_argument(next(scalars) if each.source is Source.SCALAR else each.value, each.dtype)
                operands.append(f"{number.item():.4g}" if each.dtype.kind in "fc" else str(number))
        name = _REDUCTIONS.get(site.name, site.name) if site.kind is Kind.REDUCE else site.name
        if name == "copy":
            cast = bool(site.layouts) and site.layouts[0].dtype != site.out.dtype
            name = (
                f"to {site.out.dtype}" if cast else "fill" if not site.layouts else "copy" if site.fresh else "assign"
            )
        return name if set(operands) <= {"·"} else shorten(f"{name}({', '.join(operands)})", _MAX_CHAIN)
