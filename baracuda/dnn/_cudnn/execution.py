"""Choosing an engine for an operation graph, and recording its runs on the tape."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.primitives import conformed
from baracuda._backends.cuda.card import Card
from baracuda._backends.launching import kernel_only
from baracuda._backends.protocol import Task
from baracuda._backends.sections import sections
from baracuda._compiler.layout import intern
from baracuda._driver.capture import capture_of
from baracuda._driver.event import Event
from baracuda._routines.arguments import check_fits
from baracuda.bindings.cudnn import NumericalNote
from baracuda.dnn._cudnn.engines import ExecutionPlan, execution_plans
from baracuda.dnn._cudnn.operations import ALIGNMENT, OperationGraph
from baracuda.dnn._options import Options
from baracuda.dtypes import UINT8
from baracuda.errors import OutOfMemoryError

_TIMED_PLANS = 10
_TIMED_RUNS = 3


def has_cudnn(engine: Any) -> bool:
    """Whether this is a real CUDA device. The library itself is looked for when it is first needed."""
    return isinstance(getattr(engine.backend, "gpu", None), Card)


def forbidden_notes(options: Options, true_float32: bool = False) -> frozenset[NumericalNote]:
    """Return what rules an engine out. On tensor cores, a product of float32 is one of TF32."""
    notes = {NumericalNote.DOWN_CONVERT_INPUTS, NumericalNote.REDUCED_PRECISION_REDUCTION}
    if options.deterministic:
        notes.add(NumericalNote.NONDETERMINISTIC)
    if true_float32:
        notes.add(NumericalNote.TENSOR_CORE)
    return frozenset(notes)


class Executable:
    """A graph with the engine chosen for it, or CudnnError if there is none. Keep it in a bounded cache.

    It hashes by identity. ``inputs`` and ``outputs`` are the layouts of the graph's tensors.
    """

    def __init__(
        self,
        engine: Any,
        graph: OperationGraph,
        forbidden: frozenset[NumericalNote],
        autotune: bool = False,
        compiles: bool = True,
    ) -> None:
        self.inputs, self.outputs = (
            [check_fits(intern(engine, each.dtype, each.shape, each.strides)) for each in graph.having(role)]
            for role in ("input", "output")
        )
        assert all(each.dense for each in self.outputs)
        *self._offsets, total = sections(each.nbytes for each in self.outputs)
        self._whole = self.outputs[0] if len(self.outputs) == 1 else check_fits(intern(engine, UINT8, (total,)))
        card = engine.backend.gpu
        with engine.lock:
            card.activate()
            plans = execution_plans(card, graph, forbidden, compiles)
            autotune = autotune and capture_of(card.stream) is None  # a stream cannot be waited for in a capture
            self.plan = (
                self._fastest(card, graph, list(itertools.islice(plans, _TIMED_PLANS))) if autotune else next(plans)
            )

    def __call__(self, arrays: Sequence[DeviceArray], scalars: Sequence[np.generic] = ()) -> list[DeviceArray]:
        """Record a run. An array is first copied if it is misaligned, or lacks its input's dtype and strides."""
        operands = [conformed(x, layout, ALIGNMENT) for x, layout in zip(arrays, self.inputs, strict=True)]
        whole = primitives.call(_RUN, self._whole, operands, self, scalars=scalars)
        if len(self.outputs) == 1:
            return [whole]
        return [whole._view(layout, offset) for layout, offset in zip(self.outputs, self._offsets, strict=True)]

    def task(self) -> Task:
        run, offsets = self.plan.run, self._offsets
        if len(offsets) == 1:
            return Task(run, self.plan.workspace)
        return Task(lambda start, *rest: run(*[start + offset for offset in offsets], *rest), self.plan.workspace)

    def _fastest(self, card: Card, graph: OperationGraph, plans: Sequence[ExecutionPlan]) -> ExecutionPlan:
        """Time the plans on zeros, outside the tape."""
        if len(plans) == 1:
            return plans[0]
        blocks = [card.allocate(each.high) for each in (*self.outputs, *self.inputs)]
        for block in blocks:
            card.clear(block.ptr, block.nbytes)
        arguments = (*[each.ptr for each in blocks], *[each.dtype.type(1) for each in graph.having("scalar")])

        def milliseconds(plan: ExecutionPlan) -> float:
            try:
                workspace = card.allocate(max(plan.workspace, 1))
            except OutOfMemoryError:
                return math.inf
            marks = [Event(card.context, timing=True) for _ in range(_TIMED_RUNS + 1)]
            for mark in marks:
                plan.run(*arguments, workspace.ptr)
                mark.record(card.stream)
            marks[-1].synchronize()
            return min(map(Event.milliseconds_since, marks[1:], marks))

        return min(plans, key=milliseconds)


_RUN = kernel_only("cudnn", lambda card, *layouts_and_executable: layouts_and_executable[-1].task())
