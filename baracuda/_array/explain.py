"""``bc.explain``: the kernels that would compute an array."""

import sys
from typing import Any, NamedTuple

from baracuda._array import late
from baracuda._array.core import DeviceArray
from baracuda._compiler.kernel import Kernel
from baracuda._compiler.planner import Plan, plan_segment
from baracuda._compiler.segment import Segment
from baracuda._engine.buffer import Buffer
from baracuda.errors import ArgumentTypeError


class Launch(NamedTuple):
    """One kernel or library call."""

    operations: tuple[str, ...]
    shape: tuple[int, ...]  # of its longest loop
    reason: str  # why it is not fused with the launch before; empty for the first
    source: str  # empty for a library call, or an operation that NumPy runs


class Planned(NamedTuple):
    """What a drawing is made from. It keeps no array's memory alive."""

    segment: Segment
    plan: Plan
    scalars: list[Any]
    names: dict[int, str]  # of the buffers that have any, by number


class Explanation:
    """The ``launches`` that reading an array would make. Printing it shows their source too; a notebook draws them."""

    _planned: Planned | None = None

    def __init__(self, device: str, launches: tuple[Launch, ...], planned: Planned | None = None) -> None:
        self.device = device
        self.launches = launches
        self._planned = planned

    def __reduce__(self) -> tuple[Any, ...]:
        return Explanation, (self.device, self.launches)  # a plan belongs to this process's device

    def __repr__(self) -> str:
        if not self.launches:
            return f"nothing is pending on {self.device}"
        count = len(self.launches)
        lines = [f"{count} launch{'es' if count > 1 else ''} on {self.device}"]
        for number, launch in enumerate(self.launches, 1):
            lines.append(f"{number}. {', '.join(launch.operations)} over {launch.shape}")
            if launch.reason:
                lines.append(f"   not fused: {launch.reason}")
        return "\n".join(lines)

    def __str__(self) -> str:
        sources = [f"// kernel {i}\n{each.source}" for i, each in enumerate(self.launches, 1) if each.source]
        return "\n\n".join([repr(self), *sources])

    def _repr_html_(self) -> str:
        return late.graph_drawing.as_html(self)


def explain(x: DeviceArray, /) -> Explanation:
    """Return the kernels that would compute ``x``, their source, and why each fusion stopped. Nothing is run.

    This is the fused plan. Small work runs unfused the first time that it is seen, with the same results.
    """
    if not isinstance(x, DeviceArray):
        raise ArgumentTypeError(f"explain takes a DeviceArray, not {type(x).__name__}")
    engine = x._layout.engine
    with engine.lock:
        signature = engine.preview(x._buffer)
        if signature is None:
            return Explanation(engine.name, ())
        segment = signature.segment()
        if signature.irregular:
            reason = "some of this work needs an array that was never computed, so each operation runs by itself"
            return Explanation(engine.name, tuple(Launch((s.name,), s.shape, reason, "") for s in segment.sites))
        launches = []
        plan = plan_segment(segment, engine.backend.target)
        for number, step in enumerate(plan.steps):
            sites = [segment.sites[position] for position in step.positions]
            source = engine.backend.source(step.work) if isinstance(step.work, Kernel) else ""
            shape = max(sites, key=lambda site: site.work).shape
            launches.append(Launch(tuple(site.name for site in sites), shape, step.reason if number else "", source))
        names = _names(signature.buffers, x._buffer, sys._getframe(1).f_globals)
    return Explanation(engine.name, tuple(launches), Planned(segment, plan, signature.scalars, names))


def _names(buffers: list[Buffer], result: Buffer, variables: dict[Any, Any]) -> dict[int, str]:
    """Only global variables are looked at. Asking a function for its own would keep their values alive."""
    names: dict[Buffer, str] = {}
    arrays = [(str(name), value) for name, value in list(variables.items()) if type(value) is DeviceArray]
    for name, array in sorted(arrays, key=lambda pair: -pair[1].size):  # an array goes before a view of it
        if not name.startswith("_"):
            names.setdefault(array._buffer, name)
    names.setdefault(result, "result")
    return {number: names[buffer] for number, buffer in enumerate(buffers) if buffer in names}
