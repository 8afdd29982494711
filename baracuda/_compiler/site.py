"""What is the same each time that one line of array code runs: the operation, the layouts, the types."""

import enum
from typing import Any, NamedTuple

from baracuda._compiler.layout import Layout, Shape
from baracuda.dtypes import DType


class Kind(enum.Enum):
    """What a site does. Inputs are listed in order; "loop" is the site's ``shape``."""

    MAP = "map"  # out = op(inputs). ``detail``: None, or the amount to roll the inputs by along each axis
    REDUCE = "reduce"  # out, with ``detail``'s axes of length one, = op over them
    SCAN = "scan"  # out = running op along axis ``detail``
    GATHER = "gather"  # (source, *indices); source has the loop's axes, then one for each index
    SCATTER = "scatter"  # (value, condition, *indices); out is shaped as a gather's source; op: see scatter()
    COMPRESS = "compress"  # (value, condition); out is flat, and exactly as long as the condition's count
    CALL = "call"  # op is a Procedure, and ``detail`` its settings

    __hash__ = object.__hash__  # an Enum's own is written in Python


class Source(enum.Enum):
    ARRAY = "array"
    SCALAR = "scalar"  # differs from entry to entry
    FIXED = "fixed"  # follows from the layouts, like the count in a mean, so that equal work can be recognized
    POSITION = "position"  # the element's flat index in the loop

    __hash__ = object.__hash__


_CALL = Kind.CALL
_LOOPS_OVER_INPUT = (Kind.REDUCE, Kind.SCATTER, Kind.COMPRESS)


class Input(NamedTuple):
    source: Source
    dtype: DType  # the type that the operation takes; an array is cast to it
    value: Any = None  # for FIXED, as ``dtypes.to_argument`` gives it


def count_scalars(inputs: tuple[Input, ...]) -> int:
    return sum(each.source is Source.SCALAR for each in inputs)


class Site:
    """An entry on the tape is a site, with the buffers, offsets and scalars of one use. Hashes by identity."""

    __slots__ = (
        "_layouts",
        "detail",
        "direct",
        "engine",
        "fresh",
        "inputs",
        "kind",
        "op",
        "out",
        "reads",
        "result",
        "shape",
        "terms",
        "work",
    )

    def __init__(
        self,
        kind: Kind,
        op: Any,
        out: Layout,
        inputs: tuple[Input, ...],
        layouts: tuple[Layout, ...],
        *,
        fresh: bool = True,
        result: DType | None = None,
        detail: Any = None,
    ) -> None:
        self.kind = kind
        self.op = op
        self.out = out
        self.inputs = inputs
        self.reads = layouts  # as ``layouts``, except that a map's from a ``Template`` need only broadcast to the loop
        self._layouts: tuple[Layout, ...] | None = layouts
        self.fresh = fresh  # whether the output is the whole of a new buffer
        self.result = out.dtype if result is None else result  # the operation's own type, before the cast to out
        self.detail = detail
        self.engine = out.engine
        loop = layouts[-1] if kind in _LOOPS_OVER_INPUT else out
        self.shape: Shape = loop.shape
        self.work = max(loop.size, layouts[0].size) if kind is _CALL and layouts else loop.size
        self.terms: Any = None  # the engine's note of how it joins a chain
        self.direct: Any = None  # the engine's note of how to run it alone
        if (vet := getattr(out.engine, "vet", None)) is not None:
            vet(self)

    @property
    def layouts(self) -> tuple[Layout, ...]:
        """The layouts of the array inputs, broadcast to the loop. Work that is never planned seldom needs them."""
        if self._layouts is None:
            self._layouts = tuple([each.broadcast(self.shape) for each in self.reads])
        return self._layouts

    @property
    def name(self) -> str:
        if self.kind is Kind.MAP:
            return "roll" if self.detail else self.op.name
        if self.kind in (Kind.CALL, Kind.REDUCE):
            return self.op.name
        return self.kind.value if self.op is None else f"{self.op.name} {self.kind.value}"
