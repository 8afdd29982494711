"""The engines that cuDNN's heuristics offer for an operation graph, and running one of them."""

import ctypes
import math
from collections.abc import Collection, Iterator
from ctypes import c_void_p
from typing import Any

from baracuda._backends.cuda.card import Card
from baracuda._backends.sections import sections
from baracuda._driver.libraries import LibraryObject
from baracuda._rounding import round_up
from baracuda.bindings import cudnn
from baracuda.bindings.cudnn import Attribute, BehaviorNote, DescriptorType, HeurMode, NumericalNote, Status
from baracuda.dnn._cudnn.handle import Descriptor, cudnn_handle
from baracuda.dnn._cudnn.operations import ALIGNMENT, OperationGraph
from baracuda.errors import CudnnError

_CONFIGURATIONS = 64  # asked of each heuristic
_FAILED_COMPILES = 2  # each takes seconds, and the next is likely to fail too
_MOST_NOTES = 32
_PACKS_KEPT = 16
_WORKSPACE_SHARE = 4  # of the card's whole memory, since what happens to be free must not decide the last bits


class ExecutionPlan(LibraryObject):
    """An engine, compiled for a graph. Runs change its packs and scalars, under the device's lock."""

    def __init__(self, card: Card, graph: OperationGraph, configuration: Descriptor, notes: set[int]) -> None:
        super().__init__(card.context)
        self.notes = notes
        self._card = card
        self._execute = cudnn.library().cudnnBackendExecute
        self._plan = Descriptor(
            DescriptorType.EXECUTION_PLAN_DESCRIPTOR,
            {
                Attribute.EXECUTION_PLAN_HANDLE: cudnn_handle(card),
                Attribute.EXECUTION_PLAN_ENGINE_CONFIG: configuration,
            },
        )
        self.own(self._plan.close)
        sizes = [math.prod(each.shape) * each.dtype.itemsize for each in graph.having("scratch")]
        own = self._plan.numbers(Attribute.EXECUTION_PLAN_WORKSPACE_SIZE, int)
        _, *self._scratch_offsets, self.workspace = sections([*own, *sizes])
        self._uids = [each.uid for role in ("output", "input", "scalar", "scratch") for each in graph.having(role)]
        count = len(graph.having("scalar"))
        self._room = ctypes.create_string_buffer(ALIGNMENT * (count + 1))
        start = round_up(ctypes.addressof(self._room), ALIGNMENT)
        self._scalars = tuple(range(start, start + ALIGNMENT * count, ALIGNMENT))  # addresses, aligned as tensors are
        self._packs: dict[tuple[int, ...], Descriptor] = {}

    def run(self, *arguments: Any) -> None:
        """Take the addresses of the outputs and inputs, NumPy's scalars, and the address of the workspace."""
        if self._scalars:
            first = -1 - len(self._scalars)
            for room, value in zip(self._scalars, arguments[first:], strict=False):
                ctypes.memmove(room, value.tobytes(), value.itemsize)
            arguments = (*arguments[:first], *self._scalars, arguments[-1])
        # A finalized pack cannot be changed, but the pool gives a loop the same few addresses again and again.
        pack = self._packs.get(arguments) or self._pack(arguments)
        if status := self._execute(cudnn_handle(self._card), self._plan._as_parameter_, pack._as_parameter_):
            cudnn.check(status, "running a cuDNN graph")

    def _pack(self, addresses: tuple[int, ...]) -> Descriptor:
        assert not any(address % ALIGNMENT for address in addresses[:-1])
        if len(self._packs) >= _PACKS_KEPT:
            del self._packs[next(iter(self._packs))]
        pointers = [*addresses[:-1], *[addresses[-1] + offset for offset in self._scratch_offsets]]
        self._packs[addresses] = pack = Descriptor(
            DescriptorType.VARIANT_PACK_DESCRIPTOR,
            {
                Attribute.VARIANT_PACK_UNIQUE_IDS: self._uids,
                Attribute.VARIANT_PACK_DATA_POINTERS: list(map(c_void_p, pointers)),
                Attribute.VARIANT_PACK_WORKSPACE: c_void_p(addresses[-1] if self.workspace else None),
            },
        )
        return pack


def configurations(card: Card, graph: OperationGraph) -> Iterator[tuple[Descriptor, set[int], bool]]:
    """Yield the configurations that cuDNN suggests, the likeliest to be fast first.

    With each are its numerical notes, and whether cuDNN would generate its kernel, which takes it a second or more.
    """
    described = Descriptor(
        DescriptorType.OPERATIONGRAPH_DESCRIPTOR,
        {Attribute.OPERATIONGRAPH_OPS: graph.descriptors(), Attribute.OPERATIONGRAPH_HANDLE: cudnn_handle(card)},
    )
    found, refusal = False, None
    for mode in HeurMode.A, HeurMode.FALLBACK:
        try:
            heuristic = Descriptor(
                DescriptorType.ENGINEHEUR_DESCRIPTOR,
                {Attribute.ENGINEHEUR_OPERATION_GRAPH: described, Attribute.ENGINEHEUR_MODE: mode},
            )
            results = heuristic.parts(
                Attribute.ENGINEHEUR_RESULTS, DescriptorType.ENGINECFG_DESCRIPTOR, _CONFIGURATIONS
            )
        except CudnnError as error:
            refusal = refusal or error
            continue
        for configuration in results:
            (engine,) = configuration.parts(Attribute.ENGINECFG_ENGINE, DescriptorType.ENGINE_DESCRIPTOR)
            found = True
            behavior = engine.numbers(Attribute.ENGINE_BEHAVIOR_NOTE, BehaviorNote, _MOST_NOTES)
            notes = engine.numbers(Attribute.ENGINE_NUMERICAL_NOTE, NumericalNote, _MOST_NOTES)
            yield configuration, set(notes), BehaviorNote.RUNTIME_COMPILATION in behavior
    if refusal and not found:
        raise refusal


def execution_plans(
    card: Card, graph: OperationGraph, forbidden: Collection[NumericalNote], compiles: bool
) -> Iterator[ExecutionPlan]:
    """Yield the plans of the engines that have none of these notes, or raise CudnnError if there is no such plan.

    Unless ``compiles``, only those count whose kernels are ready-made.
    """
    found, reasons, attempts = False, [], _FAILED_COMPILES * compiles
    for configuration, notes, generated in configurations(card, graph):
        if generated and not attempts:
            continue
        if against := [note.name for note in forbidden if note in notes]:
            reasons.append(f"an engine is ruled out as {' and '.join(sorted(against))}")
            continue
        try:
            plan = ExecutionPlan(card, graph, configuration, notes)
        except CudnnError as error:
            reasons.append(str(error))
            attempts -= generated and error.status == Status.INTERNAL_ERROR_COMPILATION_FAILED
            continue
        if plan.workspace > card.total_memory // _WORKSPACE_SHARE:
            reasons.append(f"an engine needs {plan.workspace:,} bytes of workspace")
            continue
        found = True
        yield plan
    if not found:
        detail = "".join(f"; {reason}" for reason in list(dict.fromkeys(reasons))[:3])
        raise CudnnError(f"cuDNN has no engine for this graph on {card.arch}{detail}", Status.NOT_SUPPORTED)
