"""Recurrent layers in array code, a time step at a time. Half precision is widened once, and not rounded in between."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import assign, blank, full
from baracuda._compiler.layout import Shape, intern
from baracuda._routines import ufuncs
from baracuda._routines.joining import concatenate, stack
from baracuda._routines.searching import where
from baracuda.dnn._activation_table import quick_sigmoid
from baracuda.dnn._arguments import widen
from baracuda.dnn._products import product
from baracuda.dnn._recurrent.network import GATES, Network, Operands

Arrays = Sequence[DeviceArray]
# Given the new states' gradients, it returns those of each gate's two terms, and of the old states by other ways.
Reverse = Callable[[Arrays], tuple[Arrays, Arrays, Sequence[Any]]]


# A step takes each gate's term from the input and from the hidden state, and the states. It returns the new states.


def _tanh_step(inputs: Arrays, hiddens: Arrays, states: Arrays) -> tuple[Arrays, Reverse]:
    h = ufuncs.tanh(inputs[0] + hiddens[0])

    def reverse(grads: Arrays) -> tuple[Arrays, Arrays, Sequence[Any]]:
        gates = [grads[0] * (1 - h * h)]
        return gates, gates, [0]

    return [h], reverse


def _relu_step(inputs: Arrays, hiddens: Arrays, states: Arrays) -> tuple[Arrays, Reverse]:
    h = ufuncs.maximum(inputs[0] + hiddens[0], 0)

    def reverse(grads: Arrays) -> tuple[Arrays, Arrays, Sequence[Any]]:
        gates = [where(h <= 0, 0, grads[0])]
        return gates, gates, [0]

    return [h], reverse


def _gru_step(inputs: Arrays, hiddens: Arrays, states: Arrays) -> tuple[Arrays, Reverse]:
    reset, update = quick_sigmoid(inputs[0] + hiddens[0]), quick_sigmoid(inputs[1] + hiddens[1])
    new = ufuncs.tanh(inputs[2] + reset * hiddens[2])
    gap = states[0] - new

    def reverse(grads: Arrays) -> tuple[Arrays, Arrays, Sequence[Any]]:
        of_new = grads[0] * (1 - update) * (1 - new * new)
        both = of_new * hiddens[2] * reset * (1 - reset), grads[0] * gap * update * (1 - update)
        return [*both, of_new], [*both, of_new * reset], [grads[0] * update]

    return [new + update * gap], reverse


def _lstm_step(inputs: Arrays, hiddens: Arrays, states: Arrays) -> tuple[Arrays, Reverse]:
    i, f, o = (quick_sigmoid(inputs[gate] + hiddens[gate]) for gate in (0, 1, 3))
    g, old = ufuncs.tanh(inputs[2] + hiddens[2]), states[1]
    c = f * old + i * g
    squashed = ufuncs.tanh(c)

    def reverse(grads: Arrays) -> tuple[Arrays, Arrays, Sequence[Any]]:
        of_c = grads[1] + grads[0] * o * (1 - squashed * squashed)
        gates = [
            of_c * g * i * (1 - i),
            of_c * old * f * (1 - f),
            of_c * i * (1 - g * g),
            grads[0] * squashed * o * (1 - o),
        ]
        return gates, gates, [0, of_c * f]

    return [o * squashed, c], reverse


_STEPS = {"rnn_tanh": _tanh_step, "rnn_relu": _relu_step, "gru": _gru_step, "lstm": _lstm_step}


class _Moment(NamedTuple):
    time: int
    before: DeviceArray  # the hidden state
    unprojected: DeviceArray
    reverse: Reverse


class _Cell:
    """One direction of one layer. A sequence's states stand still wherever ``live``, of (steps, batch, 1), is false."""

    def __init__(self, network: Network, number: int, params: Arrays, live: DeviceArray | None) -> None:
        names = network.parameters(number)
        own = params[number * len(names) : (number + 1) * len(names)]
        self.params = dict(zip(names, map(widen, own), strict=True))
        self.network, self.live, self.backwards = network, live, bool(number % network.directions)
        self.moments: list[_Moment] = []

    def _times(self, a: DeviceArray, b: DeviceArray) -> DeviceArray:
        return product(a, b, self.network.tf32)

    def _linear(self, x: DeviceArray, suffix: str) -> DeviceArray:
        terms = self._times(x, self.params[f"weight_{suffix}"].T)
        return terms + self.params[f"bias_{suffix}"] if self.network.has_biases else terms

    def _gates(self, terms: DeviceArray) -> Arrays:
        size = self.network.hidden_size
        return [terms[:, start : start + size] for start in range(0, terms.shape[1], size)]

    def _if_live(self, time: int, value: DeviceArray, otherwise: Any) -> DeviceArray:
        return value if self.live is None else where(self.live[time], value, otherwise)

    def run(self, x: DeviceArray, states: Arrays, out: DeviceArray, keep: bool) -> Arrays:
        """Fill ``out``, and return the last states."""
        steps, batch, _ = x.shape
        self.rows = x.reshape(steps * batch, x.shape[2])
        inputs = self._linear(self.rows, "ih")
        for time in range(steps)[:: -1 if self.backwards else 1]:
            terms = inputs[time * batch : (time + 1) * batch], self._linear(states[0], "hh")
            (h, *rest), reverse = _STEPS[self.network.kind](self._gates(terms[0]), self._gates(terms[1]), states)
            if keep:
                self.moments.append(_Moment(time, states[0], h, reverse))
            if self.network.proj_size:
                h = self._times(h, self.params["weight_hr"].T)
            assign(out[time], self._if_live(time, h, 0))
            states = [self._if_live(time, new, old) for new, old in zip((h, *rest), states, strict=True)]
        return states

    def gradients(self, out_grad: DeviceArray, grads: Arrays, of_params: bool) -> Operands:
        """Given the gradients of the output and the last states, return those of what ``run`` was given."""
        network, (steps, batch, _) = self.network, out_grad.shape
        gates = GATES[network.kind] * network.hidden_size
        of_inputs = _like(out_grad, (steps, batch, gates))
        of_hiddens = _like(out_grad, of_inputs.shape) if network.kind == "gru" else of_inputs
        of_outputs = _like(out_grad, out_grad.shape)
        for time, _, _, reverse in reversed(self.moments):
            of_h, *rest = (self._if_live(time, each, 0) for each in (grads[0] + out_grad[time], *grads[1:]))
            if network.proj_size:
                assign(of_outputs[time], of_h)
                of_h = self._times(of_h, self.params["weight_hr"])
            from_input, from_hidden, direct = reverse([of_h, *rest])
            concatenate(from_input, 1, of_inputs[time])
            if of_hiddens is not of_inputs:
                concatenate(from_hidden, 1, of_hiddens[time])
            earlier = self._times(of_hiddens[time], self.params["weight_hh"]) + direct[0], *direct[1:]
            grads = [self._if_live(time, new, old) for new, old in zip(earlier, grads, strict=True)]

        of_inputs, of_hiddens, of_outputs = (x.reshape(-1, x.shape[2]) for x in (of_inputs, of_hiddens, of_outputs))
        of_rows = self._times(of_inputs, self.params["weight_ih"])
        params = self._of_params(of_inputs, of_hiddens, of_outputs) if of_params else []
        return Operands(of_rows.reshape(steps, batch, of_rows.shape[1]), grads, params)

    def _of_params(self, of_inputs: DeviceArray, of_hiddens: DeviceArray, of_outputs: DeviceArray) -> Arrays:
        """Each argument has a row for each step of each sequence."""
        network, moments = self.network, self.moments[:: -1 if self.backwards else 1]
        params = [
            self._times(of_inputs.T, self.rows),
            self._times(of_hiddens.T, concatenate([each.before for each in moments])),
        ]
        if network.has_biases:
            params += [of_inputs.sum(0), of_hiddens.sum(0)]
        if network.proj_size:
            unprojected = concatenate([each.unprojected for each in moments])
            params.append(self._times(of_outputs.T, unprojected))
        return params


def _like(x: DeviceArray, shape: Shape) -> DeviceArray:
    return blank(intern(x._layout.engine, x.dtype, shape))


def _or_zeros(network: Network, states: Sequence[DeviceArray | None], like: DeviceArray) -> Arrays:
    return [
        full(intern(like._layout.engine, like.dtype, shape), 0) if state is None else widen(state)
        for state, shape in zip(states, network.state_shapes(like.shape[1]), strict=True)
    ]


class SteppedRun:
    """A forward pass, which has ``output`` and ``states``. With ``keep``, it can be gone back through."""

    def __init__(self, network: Network, operands: Operands, live: DeviceArray | None, keep: bool) -> None:
        self._network = network
        self._cells = [_Cell(network, number, operands.params, live) for number in range(network.cells)]
        x = widen(operands.input)
        first, last = _or_zeros(network, operands.states, x), []
        for start in range(0, network.cells, network.directions):
            out = _like(x, (*x.shape[:2], network.directions * network.width))
            for number, half in enumerate(self._halves(out), start):
                last.append(self._cells[number].run(x, [each[number] for each in first], half, keep))
            x = out
        self.output, self.states = x, [stack(each) for each in zip(*last, strict=True)]

    def _halves(self, x: DeviceArray) -> Arrays:
        width = self._network.width
        return [x[..., start : start + width] for start in range(0, x.shape[2], width)]

    def gradients(self, grad: DeviceArray, state_grads: Sequence[DeviceArray | None], of_params: bool) -> Operands:
        network, grad = self._network, widen(grad)
        last = _or_zeros(network, state_grads, grad)
        found: list[Operands] = []
        for start in range(0, network.cells, network.directions)[::-1]:
            layer = [
                self._cells[number].gradients(half, [each[number] for each in last], of_params)
                for number, half in enumerate(self._halves(grad), start)
            ]
            grad = sum((each.input for each in layer[1:]), layer[0].input)
            found[:0] = layer
        states = [stack(each) for each in zip(*[cell.states for cell in found], strict=True)]
        return Operands(grad, states, [each for cell in found for each in cell.params])
