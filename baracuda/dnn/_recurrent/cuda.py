"""Recurrent layers on cuDNN: choosing its algorithm, gathering the parameters for it, and recording its calls."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import assign, blank, copy
from baracuda._array.primitives import conformed
from baracuda._backends.cuda.card import Card
from baracuda._backends.launching import kernel_only
from baracuda._backends.protocol import Task
from baracuda._backends.sections import sections
from baracuda._compiler.layout import Layout, intern
from baracuda._routines.arguments import check_fits
from baracuda.bindings.cudnn_rnn import Algo
from baracuda.dnn._cudnn.operations import ALIGNMENT
from baracuda.dnn._recurrent.network import GATES, Lengths, Network, Operands
from baracuda.dnn._recurrent.plans import Plan, described
from baracuda.dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, UINT8, DType
from baracuda.errors import CudnnError

_PLANS_KEPT = 256
_MOST_STEPS = 65535

# The last two settings are a method of a plan, and its arguments.
_RUN = kernel_only("cudnn_rnn", lambda *arguments: arguments[-2](*arguments[-1]))


def _ways(
    card: Card, network: Network, dtype: DType, batch: int, lengths: Lengths, training: bool
) -> Iterator[tuple[Network, DType, Algo]]:
    """Yield what to ask cuDNN for, fastest first.

    A persistent algorithm loops over time inside one kernel, and so saves several launches a step. Past its limits,
    cuDNN may plan it and then refuse to run it, so these are the limits within which PyTorch relies on it.
    """
    size, widened = network.hidden_size, network._replace(tf32=True)
    if lengths is None and not network.proj_size and dtype != FLOAT64:
        # Their activations are approximate: float32 states were 1e-5 off, and the standard algorithm's 4e-7.
        is_accurate = dtype != FLOAT32 or network.tf32 or network.kind == "rnn_relu"
        if is_accurate and size <= (128 if training else 192) * (2 if GATES[network.kind] == 1 else 1):
            # There is no persistent kernel for bfloat16.
            small = Algo.PERSIST_STATIC_SMALL_H
            yield (widened, FLOAT32, small) if dtype == BFLOAT16 else (network, dtype, small)
        suits = network.cells == 1 and size <= 1024 and not size % 128 and not network.input_size % 128
        is_large = card.arch in ("sm_80", "sm_90") and card.multiprocessors >= 98
        if dtype == FLOAT16 and suits and is_large and batch <= 128 and not batch % 8:
            yield network, dtype, Algo.PERSIST_STATIC
    yield network, dtype, Algo.STANDARD
    if dtype.itemsize == 2:
        yield widened, FLOAT32, Algo.STANDARD


@functools.lru_cache(_PLANS_KEPT)
def plan_for(
    engine: Any, network: Network, dtype: DType, steps: int, batch: int, lengths: Lengths, training: bool
) -> Plan | None:
    """Return None if cuDNN does not take the network."""
    widest = max(network.input_size, network.directions * GATES[network.kind] * network.hidden_size)
    if steps > _MOST_STEPS or max(steps * batch, network.hidden_size) * widest >= 1 << 31:
        return None
    with engine.lock:
        engine.backend.activate()
        for way in _ways(engine.backend.gpu, network, dtype, batch, lengths, training):
            with contextlib.suppress(CudnnError):
                return Plan(described(engine, *way), steps, batch, lengths, training)
    return None


def _given(states: Sequence[DeviceArray | None], plan: Plan) -> list[DeviceArray]:
    return [
        conformed(x, layout, ALIGNMENT) for x, layout in zip(states, plan.results[1:], strict=False) if x is not None
    ]


def _call(
    method: Callable[..., Task],
    parts: Sequence[Layout],
    arrays: Sequence[DeviceArray],
    states: Sequence[Any],
    *more: bool,
) -> list[DeviceArray]:
    *offsets, total = sections(each.nbytes for each in parts)
    layout = check_fits(intern(parts[0].engine, UINT8, (total,)))
    whole = primitives.call(_RUN, layout, arrays, method, (tuple([each is not None for each in states]), *more))
    return [whole._view(part, offset) for part, offset in zip(parts, offsets, strict=True)]


class CudnnRun:
    """A forward pass, which has ``output`` and ``states``. If the plan is for training, it can be gone back through."""

    def __init__(self, plan: Plan, operands: Operands) -> None:
        self._plan, self._first = plan, operands.states
        weights = blank(plan.rnn.weights)
        for place, parameter in zip(plan.rnn.places, operands.params, strict=True):
            assign(weights._view(*place), parameter)
        self._inputs = conformed(operands.input, plan.input, ALIGNMENT), weights
        arrays = *self._inputs, *_given(operands.states, plan)
        self._output, *states, self._reserve = _call(plan.forward, plan.results, arrays, operands.states)
        # Copies, since the user may write to them, and since a view would keep all of the parts alive.
        self.output = copy(self._output) if self._reserve.size else self._output
        self.states = [copy(each) for each in states]

    def gradients(self, grad: DeviceArray, state_grads: Sequence[DeviceArray | None], of_params: bool) -> Operands:
        plan = self._plan
        arrays = [*self._inputs, self._output, conformed(grad, plan.results[0], ALIGNMENT), self._reserve]
        arrays += _given(self._first, plan) + _given(state_grads, plan)
        given = *self._first, *state_grads
        of_input, *states, weights = _call(plan.backward, plan.gradients, arrays, given, of_params)
        params = [weights._view(layout, weights._offset + offset) for layout, offset in plan.rnn.places]
        return Operands(of_input, states, params if of_params else [])
