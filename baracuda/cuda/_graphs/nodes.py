"""The public handles on a graph's nodes."""

import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from baracuda._array.core import DeviceArray
from baracuda._engine.buffer import Buffer
from baracuda.cuda._graphs.contents import Contents, Part
from baracuda.cuda._handle import lasting, raw_address
from baracuda.cuda._kernel import Kernel
from baracuda.errors import ArgumentError, ArgumentTypeError, ClosedError

if TYPE_CHECKING:
    from baracuda.cuda._graphs.graph import Graph

After: TypeAlias = "Node | Sequence[Node] | None"


def buffers_of(arrays: Any) -> list[Buffer]:
    if not isinstance(arrays, Sequence) or not all(isinstance(each, DeviceArray) for each in arrays):
        raise ArgumentTypeError("arrays must be a list of arrays on the device")
    return [each._buffer for each in arrays]


class Node:
    """What one ``add_*`` call or one capture put in a graph. Pass it as another's ``after``."""

    def __init__(self, contents: Contents, part: Part) -> None:
        self._contents = weakref.ref(contents)
        self._part = weakref.ref(part)

    @staticmethod
    def wrap(raw: Any, graph: "Graph", owner: object = None, *, arrays: Sequence[DeviceArray] = ()) -> "Node":
        """Use a ``CUgraphNode`` that other code added to ``graph``, which keeps ``owner`` alive.

        The node and the graph's launches are ordered with other work on the ``arrays``, which the node may write.
        """
        from baracuda.cuda._graphs.graph import Graph

        raw, buffers = raw_address(raw, "CUgraphNode"), buffers_of(arrays)
        if not isinstance(graph, Graph):
            raise ArgumentTypeError(f"a node is wrapped with the Graph that it is in, not {type(graph).__name__}")
        with graph._at_rest() as contents, contents.engine.access(buffers):
            part = contents.adopt_node(raw, buffers)
            part.kept.append(lasting(owner))
            return Node(contents, part)

    def _open(self) -> tuple[Contents, Part]:
        contents, part = self._contents(), self._part()
        if contents is None or part is None or contents.closed:
            raise ClosedError("this node's graph is closed, or has been updated from another")
        if not part.lineage:
            raise ArgumentError("this node is not in a graph: its capture has failed, or has not ended yet")
        return contents, part

    @property
    def raw(self) -> int:
        """The ``CUgraphNode``. For a capture, that of its last node."""
        return self._open()[1].node

    @property
    def kind(self) -> str:
        """The type of that node: "kernel", "memcpy", "memset", "host", "graph", "conditional", "empty" and so on."""
        contents, part = self._open()
        return contents.template.kind(part.node)

    def __repr__(self) -> str:
        part = self._part()
        return f"<{type(self).__name__} {part.node:#x}>" if part else f"<{type(self).__name__} of a closed graph>"


class KernelNode(Node):
    """A node from ``Graph.add_kernel``."""

    _kernel: Kernel
    _options: dict[str, Any]

    def update(self, grid: Any, block: Any, *arguments: Any, shared_memory: int | None = None) -> None:
        """Give the kernel another grid, block and arguments, from the graph's next launch on. Its options stay."""
        options = self._options if shared_memory is None else self._options | {"shared_memory": shared_memory}
        contents, part = self._open()
        scratch, trial = Contents(contents.engine), Part(part.label)
        with contents.engine.lock:
            with scratch.adding(trial, None):
                self._kernel.launch(grid, block, *arguments, **options)
            if {self.kind, scratch.template.kind(trial.node)} != {"kernel"}:
                raise ArgumentError("a node cannot be updated to or from an empty grid")
            contents.replace(part, trial)
        self._options = options
