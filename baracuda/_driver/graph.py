"""The driver's graphs: their nodes and edges, and the executables that are made from them."""

import functools
from collections.abc import Sequence
from typing import Any

from baracuda._driver.device import Context
from baracuda._driver.owned import Owned
from baracuda._driver.status import check
from baracuda.errors import CaptureError

_UPDATE_FAILURE = 910


class Template:
    """A ``CUgraph``. A node is its address, as an ``int``."""

    def __init__(self, context: Context, handle: Any) -> None:
        self.context = context
        self.handle = handle
        self.lost = False  # whether a capture into it was invalidated, after which it must not be touched
        self._cuda = context.cuda

    @classmethod
    def create(cls, context: Context) -> "Template":
        """Return an empty graph, which the caller must ``destroy``."""
        return cls(context, check(context.cuda.cuGraphCreate(0), "creating a graph"))

    def destroy(self) -> None:
        if not self.lost:
            self._cuda.cuGraphDestroy(self.handle)

    def node(self, raw: int) -> Any:
        return self._cuda.CUgraphNode(raw)

    def after(self, nodes: Sequence[int], edge_data: bool | None = None) -> tuple[Any, ...]:
        """Return dependencies as the bindings take them. By default, with edge data where CUDA 13 added that."""
        edge_data = _is_13(self._cuda) if edge_data is None else edge_data
        handles = [self.node(each) for each in nodes] or None
        if not edge_data:
            return handles, len(nodes)
        # The driver takes null for ordinary edges, but cuda-bindings up to 12.9.4 and 13.0 refuses it in a capture.
        return handles, [self._cuda.CUgraphEdgeData() for _ in nodes] or None, len(nodes)

    def nodes(self) -> list[int]:
        count = check(self._cuda.cuGraphGetNodes(self.handle), "counting a graph's nodes")[1]
        found = check(self._cuda.cuGraphGetNodes(self.handle, count), "listing a graph's nodes")[0] if count else ()
        return [int(each) for each in found]

    def edges(self) -> list[tuple[int, int]]:
        # Only this form lists the edges that carry data, which libraries make for kernels that start early.
        get = getattr(self._cuda, "cuGraphGetEdges_v2", self._cuda.cuGraphGetEdges)
        count = check(get(self.handle), "counting a graph's edges")[-1]
        if not count:
            return []
        starts, ends = check(get(self.handle, count), "listing a graph's edges")[:2]
        return [(int(start), int(end)) for start, end in zip(starts, ends, strict=True)]

    def kind(self, node: int) -> str:
        """Return a node's type, such as "kernel" or "wait_event"."""
        kind = check(self._cuda.cuGraphNodeGetType(self.node(node)), "inspecting a node")
        return str(kind.name).removeprefix("CU_GRAPH_NODE_TYPE_").lower()

    def remove(self, node: int) -> None:
        check(self._cuda.cuGraphDestroyNode(self.node(node)), "removing a node")

    def add_empty(self, after: Sequence[int]) -> int:
        return int(check(self._cuda.cuGraphAddEmptyNode(self.handle, *self.after(after, False)), "adding a node"))

    def add_child(self, after: Sequence[int], child: "Template") -> int:
        added = self._cuda.cuGraphAddChildGraphNode(self.handle, *self.after(after, False), child.handle)
        return int(check(added, "adding a child graph"))

    def child(self, node: int) -> "Template":
        handle = check(self._cuda.cuGraphChildGraphNodeGetGraph(self.node(node)), "inspecting a child graph")
        return Template(self.context, handle)

    def new_condition(self) -> int:
        made = self._cuda.cuGraphConditionalHandleCreate(self.handle, self.context.handle, 0, 0)
        return int(check(made, "creating a graph's condition"))

    def add_conditional(
        self, after: Sequence[int], kind: str, condition: int, count: int
    ) -> tuple[int, list["Template"]]:
        """Add an "if", "while" or "switch" node. Return it with its ``count`` bodies, which it owns."""
        cuda = self._cuda
        parameters = cuda.CUgraphNodeParams()
        parameters.type = cuda.CUgraphNodeType.CU_GRAPH_NODE_TYPE_CONDITIONAL
        conditional = parameters.conditional
        conditional.handle = cuda.CUgraphConditionalHandle(condition)
        conditional.type = getattr(cuda.CUgraphConditionalNodeType, f"CU_GRAPH_COND_TYPE_{kind.upper()}")
        conditional.size = count
        conditional.ctx = self.context.handle
        node = check(cuda.cuGraphAddNode(self.handle, *self.after(after), parameters), f"adding a node for `{kind}`")
        bodies = [cuda.CUgraph(int(each)) for each in parameters.conditional.phGraph_out]
        return int(node), [Template(self.context, each) for each in bodies]

    def kernel_parameters(self, node: int) -> Any:
        return check(self._cuda.cuGraphKernelNodeGetParams(self.node(node)), "inspecting a kernel node")

    def copy_kernel(self, target: int, source: int) -> None:
        """Make a kernel node launch what one of another graph does."""
        cuda, action = self._cuda, "updating a kernel node"
        check(cuda.cuGraphKernelNodeSetParams(self.node(target), self.kernel_parameters(source)), action)

    def instantiate(self) -> Owned:
        result = self._cuda.cuGraphInstantiate(self.handle, 0)
        if result[0] in (1, 801):  # an invalid value, or not supported
            raise CaptureError(
                f"the driver cannot instantiate this graph ({result[0].name}). The body of a conditional node can hold "
                "only kernels, copies of device memory, memsets and other such nodes"
            )
        # The driver keeps what it needs for the launches that are still under way.
        return Owned(self.context, check(result, "instantiating a graph"), self._cuda.cuGraphExecDestroy)

    def update(self, executable: Owned) -> bool:
        """Give an executable this graph's parameters, or return False if the two differ in more than those."""
        result = self._cuda.cuGraphExecUpdate(executable.handle, self.handle)
        if result[0] == _UPDATE_FAILURE:
            return False
        check(result[:1], "updating a graph")
        return True


@functools.cache
def _is_13(cuda: Any) -> bool:
    return bool(cuda.CUDA_VERSION >= 13000)
