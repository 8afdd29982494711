"""What one fused kernel computes, apart from how a back end schedules it.

``Structure`` holds all that source may depend on. Extents, strides and offsets are left out, so that one compiled
kernel serves them all.
"""

import enum
import math
from itertools import islice
from typing import Any, NamedTuple

from baracuda._compiler.target import Order
from baracuda.dtypes import DType


class Size(NamedTuple):
    """An integer that is known only at launch: ``Kernel.sizes[slot]``."""

    slot: int


Number = int | Size


class Role(enum.IntEnum):
    # Indices, which have no dtype
    VARIABLE = enum.auto()  # runs from 0 up to ``detail``
    SUM = enum.auto()  # the arguments times the numbers ``detail[1:]``, plus ``detail[0]``
    QUOTIENT = enum.auto()  # by ``detail``
    REMAINDER = enum.auto()
    WRAP = enum.auto()  # the remainder of something that is less than twice ``detail``
    CLAMP = enum.auto()  # the nearest index in ``range(detail)``
    LOOKUP = enum.auto()  # a value as an index, counted from ``detail`` if it is negative
    # Values
    POSITION = enum.auto()  # an index as a value
    ZERO = enum.auto()
    SCALAR = enum.auto()  # the kernel's scalar number ``detail``
    FIXED = enum.auto()  # ``Kernel.fixed[detail]``
    LOAD = enum.auto()  # from binding ``detail``
    CAST = enum.auto()
    APPLY = enum.auto()  # the Op ``detail``
    FOLD = enum.auto()  # the Reduction ``detail`` of the first argument, in order, over the others (variables)
    REDUCE = enum.auto()  # the Reduction ``detail`` over the inner variables, in the kernel's order
    SCAN = enum.auto()  # the same, running


class Node(NamedTuple):
    role: Role
    dtype: Any
    arguments: tuple[int, ...]  # earlier nodes
    detail: Any
    variables: frozenset[int]  # those that it depends on


class Store(NamedTuple):
    binding: int
    index: int  # type: ignore[assignment]
    value: int
    inner: bool = False  # whether it happens for each value of the inner variables
    condition: int | None = None
    combine: Any = None  # a Reduction, to combine with what is there


class Form(enum.IntEnum):
    MAP = enum.auto()  # the outer loop's rounds are independent; any inner loop is short, and only stores
    REDUCE = enum.auto()
    SCAN = enum.auto()
    SCATTER = enum.auto()  # a map whose store may hit one place twice
    COMPRESS = enum.auto()  # the one store goes to the next free place wherever its condition holds
    SEQUENCE = enum.auto()  # small maps, each of which ends before the next begins


class Structure(NamedTuple):
    form: Form
    nodes: tuple[Node, ...]
    stores: tuple[Store, ...]
    outer: tuple[int, ...]  # variables, from slowest to fastest
    inner: tuple[int, ...]
    bindings: tuple[DType, ...]
    scalars: tuple[DType, ...]
    fixed: tuple[DType, ...]
    # For a sequence: each map's outer and inner variables, and how many of the stores are its own.
    maps: tuple[tuple[tuple[int, ...], tuple[int, ...], int], ...] = ()

    def phases(self) -> list["Structure"]:
        """Return the maps of a sequence, in order. They share its nodes and arguments."""
        stores = iter(self.stores)
        return [
            self._replace(form=Form.MAP, outer=outer, inner=inner, stores=tuple(islice(stores, count)), maps=())
            for outer, inner, count in self.maps
        ]

    def reachable(self, roots: list[int]) -> list[int]:
        """Return these nodes and all that they use, in an order in which they can be computed."""
        seen = set(roots)
        stack = list(seen)
        while stack:
            for argument in self.nodes[stack.pop()].arguments:
                if argument not in seen:
                    seen.add(argument)
                    stack.append(argument)
        return sorted(seen)

    def stages(self) -> list[list[int]]:
        """Group the REDUCE nodes into passes over the inner loop, each needing only the passes before it."""
        stages: list[list[int]] = []
        depths: list[int] = []
        for number, node in enumerate(self.nodes):
            depth = max((depths[each] for each in node.arguments), default=0)
            if node.role is Role.REDUCE:
                if depth == len(stages):
                    stages.append([])
                stages[depth].append(number)
                depth += 1
            depths.append(depth)
        return stages

    def passes(self) -> list[tuple[list[int], list[Store]]]:
        """Return each pass's reductions and stores. Stores come last, since they may overwrite what passes read."""
        stages = self.stages()
        stores = [store for store in self.stores if store.inner]
        if set(stages[-1]) & set(self.reachable([store.value for store in stores])):
            stages.append([])
        return [(stage, stores if stage is stages[-1] else []) for stage in stages]

    def state_bytes(self) -> int:
        """Return room enough for the running state of any one of the REDUCE nodes."""
        reduced = [node for node in self.nodes if node.role is Role.REDUCE]
        return max(node.detail.words * max(8, self.nodes[node.arguments[0]].dtype.itemsize) for node in reduced)

    def cost(self) -> int:
        """Return roughly the instructions in one round of the loops, with folds counted in full."""
        total = 0
        for node in self.nodes:
            if node.role in (Role.APPLY, Role.LOAD):
                folded = [self.nodes[each].detail for each in node.variables.difference(self.outer, self.inner)]
                repeats = math.prod(each if isinstance(each, int) else 8 for each in folded)
                total += repeats * (1 if node.role is Role.LOAD else operation_cost(node.detail, node.dtype))
        return total

    def step(self, index: int, variable: int) -> Number | None:
        """Return how far a SUM moves when ``variable`` grows by one, or None if that varies."""
        node = self.nodes[index]
        step: Number = 0
        for argument, coefficient in zip(node.arguments, node.detail[1:], strict=True):
            if argument == variable:
                step = coefficient
            elif variable in self.nodes[argument].variables:
                return None
        return step


def operation_cost(op: Any, dtype: DType) -> int:
    return op.cost * max(1, dtype.itemsize // 4)


class Kernel(NamedTuple):
    structure: Structure
    sizes: tuple[int, ...]
    fixed: tuple[Any, ...]
    alignments: tuple[int, ...]  # each binding's address modulo 16
    order: Order | None
    reach: int  # no index is this far from zero
    span: int = 0  # for a scatter whose places all lie in ``range(span)``; otherwise 0
    origins: tuple[tuple[int, int], ...] = ()  # for each binding: the first that has its memory, and its byte offset

    def value(self, number: Number) -> int:
        return number if isinstance(number, int) else self.sizes[number.slot]

    def extent(self, *variables: int) -> int:
        """Return the number of rounds in a loop over these variables."""
        total = 1
        for variable in variables:
            total *= self.value(self.structure.nodes[variable].detail)
        return total
