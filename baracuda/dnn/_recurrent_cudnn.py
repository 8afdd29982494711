"""Recurrent layers on cuDNN: choosing its algorithm, gathering the parameters for it, and recording its calls."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import assign, blank, copy
from baracuda._backends.procedures import Procedure
from baracuda._compiler.layout import Layout, intern
from baracuda._routines.arguments import check_fits
from baracuda.bindings.cudnn_rnn import Algo
from baracuda.dnn._execution import _not_on_host, is_aligned
from baracuda.dnn._recurrent_network import GATES, Lengths, Network, Operands
from baracuda.dnn._recurrent_plans import Plan, described
from baracuda.dtypes import FLOAT32, UINT8, DType
from baracuda.errors import CudnnError
from baracuda.solver._packing import sections

_PLANS_KEPT = 256
_MOST_STEPS = 65535

# The last two arguments are the settings: a plan, and which states are given.
_FORWARD = Procedure("cudnn_rnn", _not_on_host, lambda *arguments: arguments[-2].forward(arguments[-1]))
_BACKWARD = Procedure("cudnn_rnn_backward", _not_on_host, lambda *arguments: arguments[-2].backward(arguments[-1]))


def _algorithms(network: Network, dtype: DType, batch: int, lengths: Lengths, training: bool) -> Iterator[Algo]:
    yield Algo.STANDARD


@functools.lru_cache(_PLANS_KEPT)
def plan_for(
    engine: Any, network: Network, dtype: DType, steps: int, batch: int, lengths: Lengths, training: bool
) -> Plan | None:
    """Return None if cuDNN does not take the network."""
    widest = max(network.input_size, network.directions * GATES[network.kind] * network.hidden_size)
    if steps > _MOST_STEPS or max(steps * batch, network.hidden_size) * widest >= 1 << 31:
        return None
    ways = [(network, dtype)]
    if dtype.itemsize == 2:
        ways.append((network._replace(tf32=True), FLOAT32))
    with engine.lock:
        engine.backend.activate()
        for way in ways:
            for algorithm in _algorithms(*way, batch, lengths, training):
                try:
                    return Plan(described(engine, *way, algorithm), steps, batch, lengths, training)
                except CudnnError:
                    continue
    return None


def _dense(x: DeviceArray, layout: Layout) -> DeviceArray:
    return x if x.dtype == layout.dtype and x._layout.c_contiguous and is_aligned(x) else copy(x, layout)


def _given(states: Sequence[DeviceArray | None], plan: Plan) -> list[DeviceArray]:
    return [_dense(x, layout) for x, layout in zip(states, plan.results[1:], strict=False) if x is not None]


def _call(
    procedure: Procedure, parts: Sequence[Layout], arrays: Sequence[DeviceArray], plan: Plan, states: Sequence[Any]
) -> list[DeviceArray]:
    *offsets, total = sections(each.nbytes for each in parts)
    layout = check_fits(intern(parts[0].engine, UINT8, (total,)))
    whole = primitives.call(procedure, layout, arrays, plan, tuple([each is not None for each in states]))
    return [whole._view(part, offset) for part, offset in zip(parts, offsets, strict=True)]


class CudnnRun:
    """A forward pass, which has ``output`` and ``states``. If the plan is for training, it can be gone back through."""

    def __init__(self, plan: Plan, operands: Operands) -> None:
        self._plan, self._first = plan, operands.states
        weights = blank(plan.rnn.weights)
        for place, parameter in zip(plan.rnn.places, operands.params, strict=True):
            assign(weights._view(*place), parameter)
        self._inputs = _dense(operands.input, plan.input), weights
        arrays = *self._inputs, *_given(operands.states, plan)
        self._output, *states, self._reserve = _call(_FORWARD, plan.results, arrays, plan, operands.states)
        # Copies, since the user may write to them, and since a view would keep all of the parts alive.
        self.output = copy(self._output) if self._reserve.size else self._output
        self.states = [copy(each) for each in states]

    def gradients(self, grad: DeviceArray, state_grads: Sequence[DeviceArray | None]) -> Operands:
        plan = self._plan
        arrays = [*self._inputs, self._output, _dense(grad, plan.results[0]), self._reserve]
        arrays += _given(self._first, plan) + _given(state_grads, plan)
        of_input, *states, weights = _call(_BACKWARD, plan.gradients, arrays, plan, (*self._first, *state_grads))
        params = [weights._view(layout, weights._offset + offset) for layout, offset in plan.rnn.places]
        return Operands(of_input, states, params)
