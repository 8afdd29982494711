"""A call of a recurrent layer: checking it, and running its layers with dropout between them, on cuDNN or in steps."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import full
from baracuda._compiler.layout import intern
from baracuda._routines.arguments import as_flag, as_int, check_fits
from baracuda._routines.conversion import asnumpy, beside
from baracuda._routines.joining import concatenate
from baracuda._routines.searching import where
from baracuda.dnn._arguments import as_floats, as_gradient, as_number, as_skipped, check_shape, narrow, widen
from baracuda.dnn._cudnn.execution import has_cudnn
from baracuda.dnn._masks import draw_key, dropped, fixed_seed
from baracuda.dnn._recurrent.cuda import CudnnRun, plan_for
from baracuda.dnn._recurrent.network import GATES, Lengths, Network, Operands
from baracuda.dnn._recurrent.steps import SteppedRun
from baracuda.dnn._saved import Saved, recall
from baracuda.errors import ArgumentError, ArgumentTypeError, DTypeError, ShapeError

Run = CudnnRun | SteppedRun
Gradients = tuple[DeviceArray | None, Any, list[DeviceArray] | None]


class Arguments(NamedTuple):
    """As the public functions are given them."""

    input: Any
    hx: Any
    params: Any
    has_biases: Any
    num_layers: Any
    dropout: Any
    train: Any
    bidirectional: Any
    batch_first: Any
    lengths: Any
    seed: Any
    tf32: Any


def _as_list(value: Any, name: str, meaning: str) -> list[Any]:
    if isinstance(value, Mapping):
        return list(value.values())
    if hasattr(value, "shape") or isinstance(value, str) or not np.iterable(value):
        raise ArgumentTypeError(f"{name} must be {meaning}, not {type(value).__name__}")
    return list(value)


def _states(kind: str, hx: Any) -> list[Any]:
    if kind != "lstm":
        return [hx]
    states = [None, None] if hx is None else _as_list(hx, "hx", "None or the pair (h_0, c_0)")
    if len(states) != 2:
        raise ArgumentError(f"hx must be the pair (h_0, c_0), and has {len(states)} items")
    return states


def _network(kind: str, given: Arguments, input_size: int, params: Sequence[DeviceArray]) -> Network:
    """Find the sizes from the parameters, and check all of those."""
    layers, directions = as_int(given.num_layers), 1 + as_flag(given.bidirectional, "bidirectional")
    has_biases, tf32 = as_flag(given.has_biases, "has_biases"), as_flag(given.tf32, "tf32")
    if layers < 1:
        raise ArgumentError(f"num_layers must be at least 1, not {layers}")
    each, cells = 4 if has_biases else 2, layers * directions
    projects = kind == "lstm" and len(params) == (each + 1) * cells
    if len(params) != (each + projects) * cells:
        raise ArgumentError(
            f"num_layers={layers}, bidirectional={directions == 2} and has_biases={has_biases} call for {each * cells} "
            f"parameters{f', or {(each + 1) * cells} with projections' * (kind == 'lstm')}, not {len(params)}"
        )
    recurrent = params[1].shape
    if len(recurrent) != 2 or recurrent[0] % GATES[kind] or 0 in recurrent:
        raise ShapeError(f"weight_hh_l0 must be a matrix of {GATES[kind]} * hidden_size rows, not of shape {recurrent}")
    hidden_size = recurrent[0] // GATES[kind]
    if projects and recurrent[1] >= hidden_size:
        raise ShapeError(f"a projection must be narrower than the hidden size, {hidden_size}, not {recurrent[1]} wide")
    network = Network(kind, input_size, hidden_size, recurrent[1] * projects, layers, directions, has_biases, tf32)
    wanted = [(cell, *item) for cell in range(cells) for item in network.parameters(cell).items()]
    for (cell, name, shape), parameter in zip(wanted, params, strict=True):
        if parameter.shape != shape:
            name += f"_l{cell // directions}{'_reverse' * (cell % directions)}"
            check_shape(parameter, shape, name, f"for {input_size} features and a hidden size of {hidden_size}")
    return network


def _lengths(value: Any, steps: int, batch: int) -> Lengths:
    if value is None:
        return None
    lengths = np.atleast_1d(asnumpy(value))
    if lengths.size and lengths.dtype.kind not in "iu":
        raise DTypeError(f"lengths must be integers, not {lengths.dtype}")
    if lengths.shape != (batch,):
        raise ShapeError(f"lengths must have one integer for each of the {batch} sequences, not shape {lengths.shape}")
    if batch and not 1 <= lengths.min() <= lengths.max() <= steps:
        raise ArgumentError(f"lengths must be from 1 to {steps}, and are from {lengths.min()} to {lengths.max()}")
    return None if (lengths == steps).all() else tuple(lengths.tolist())


class Stack:
    """Checked arguments. Inside, sequences are (steps, batch, features), and states have a batch axis."""

    def __init__(self, kind: str, given: Arguments) -> None:
        params = _as_list(given.params, "params", "a sequence of arrays, in the order of PyTorch's `parameters()`")
        if given.input is None or any(each is None for each in params):
            raise ArgumentTypeError("the input and the parameters must be arrays, not None")
        states = dict(zip(("h_0", "c_0"), _states(kind, given.hx), strict=False))
        named = {"input": given.input, **states, **{f"params[{number}]": each for number, each in enumerate(params)}}
        self._arrays = x, *others = as_floats(**named)
        first, params = others[: len(states)], others[len(states) :]
        if x.ndim not in (2, 3):
            raise ShapeError(f"the input must have an axis each for time, features and any batch, not shape {x.shape}")
        self._batched, self._batch_first = x.ndim == 3, as_flag(given.batch_first, "batch_first")
        x = self._inward(x)
        steps, batch, features = x.shape
        if not steps or not features:
            raise ShapeError(f"the input needs at least one step and one feature, and has {steps} and {features}")
        self._network = network = _network(kind, given, features, params)
        self._engine, self._dtype = x._layout.engine, x.dtype
        self._output = check_fits(intern(self._engine, x.dtype, (steps, batch, network.directions * network.width)))
        self._state_shapes = [shape if self._batched else shape[::2] for shape in network.state_shapes(batch)]
        for name, state, shape in zip(states, first, self._state_shapes, strict=True):
            check_shape(state, shape, name, f"layers * directions, {'batch, ' * self._batched}features")

        self._lengths = _lengths(given.lengths, steps, batch)
        self._live = None
        if self._lengths is not None:
            self._live = beside(np.arange(steps)[:, None, None] < np.array(self._lengths)[:, None], x)
        dropout = as_number(given.dropout, "dropout", 0, 1)
        self._dropout = dropout if as_flag(given.train, "train") and network.layers > 1 else 0.0
        self._seed = given.seed
        self._operands = Operands(self._unpadded(x), self._with_batch(first), params)
        self._settings = kind, network, self._dropout, self._batch_first, self._lengths

    def _inward(self, x: DeviceArray) -> DeviceArray:
        return x[:, None] if not self._batched else x.transpose(1, 0, 2) if self._batch_first else x

    def _outward(self, x: DeviceArray) -> DeviceArray:
        x = narrow(x, self._dtype)
        return x[:, 0] if not self._batched else x.transpose(1, 0, 2) if self._batch_first else x

    def _with_batch(self, states: Sequence[DeviceArray | None]) -> list[DeviceArray | None]:
        return [each if each is None or self._batched else each[:, None] for each in states]

    def _joined(self, stages: Sequence[Sequence[Any]]) -> list[DeviceArray]:
        """Return whole states, as the user has them, from those of each stage."""
        states = [each[0] if len(each) == 1 else concatenate(each) for each in zip(*stages, strict=True)]
        return [narrow(each if self._batched else each[:, 0], self._dtype) for each in states]

    def _unpadded(self, x: DeviceArray) -> DeviceArray:
        """Padding may hold anything, and a NaN there would reach the parameters' gradients through a product."""
        return x if self._live is None else where(self._live, x, 0)

    def _stages(self) -> list[Network]:
        """Dropout is our own, so that it is the same on every device. Each layer then runs by itself."""
        network = self._network
        return [network.layer(number) for number in range(network.layers)] if self._dropout else [network]

    def _share(self, states: Sequence[DeviceArray | None], stage: int) -> Sequence[DeviceArray | None]:
        if not self._dropout:
            return states
        rows = slice(stage * self._network.directions, (stage + 1) * self._network.directions)
        return [None if each is None else each[rows] for each in states]

    def _between(self, x: DeviceArray, key: DeviceArray | None, stage: int) -> DeviceArray:
        return dropped(widen(x), self._dropout, key, stage) if stage else x

    def _run(self, key: DeviceArray | None, keep: bool) -> list[Run]:
        (x, states, params), stages = self._operands, self._stages()
        each, runs = len(params) // len(stages), []
        for stage, network in enumerate(stages):
            own = params[stage * each : (stage + 1) * each]
            operands = Operands(self._between(x, key, stage), self._share(states, stage), own)
            plan = None
            if has_cudnn(self._engine):
                plan = plan_for(self._engine, network, self._dtype, *self._output.shape[:2], self._lengths, keep)
            run = SteppedRun(network, operands, self._live, keep) if plan is None else CudnnRun(plan, operands)
            runs.append(run)
            x = run.output
        return runs

    def _zeros(self, shape: tuple[int, ...]) -> DeviceArray:
        return full(intern(self._engine, self._dtype, shape), 0)

    def forward(self, save: bool) -> tuple[Any, ...]:
        key, runs = draw_key(self._engine, self._seed) if self._dropout else None, None
        if self._output.size:
            runs = self._run(key, bool(save))
            results = self._outward(runs[-1].output), *self._joined([each.states for each in runs])
        else:
            results = self._outward(full(self._output, 0)), *map(self._zeros, self._state_shapes)
        return (*results, Saved(self._settings, self._arrays, runs or (), key)) if save else results

    def _given_gradients(self, grad: Any) -> tuple[DeviceArray, list[DeviceArray | None]]:
        x, count = self._arrays[0], 1 + len(self._state_shapes)
        grads = list(grad) if isinstance(grad, tuple) else [grad, *[None] * (count - 1)]
        if len(grads) != count:
            raise ArgumentError(f"grad must be the output's, or a tuple for all {count} results, not for {len(grads)}")
        output = as_gradient(0 if grads[0] is None else grads[0], (*x.shape[:-1], self._output.shape[2]), x)
        states = [
            None if each is None else as_gradient(each, shape, x, f"the gradient of {name}")
            for each, shape, name in zip(grads[1:], self._state_shapes, ("h_n", "c_n"), strict=False)
        ]
        return self._unpadded(self._inward(output)), self._with_batch(states)

    def backward(self, grad: Any, saved: Any, skip: Any) -> Gradients:
        skip = as_skipped(skip, ("input", "hx", "params"))
        grad, last = self._given_gradients(grad)
        runs, key = recall(saved, self._settings, self._arrays)
        if saved is None and self._dropout:
            key = draw_key(self._engine, fixed_seed(self._seed))
        if self._output.size:
            found: list[Operands] = []
            for stage, run in reversed(list(enumerate(runs or self._run(key, True)))):
                found.insert(0, run.gradients(grad, self._share(last, stage), "params" not in skip))
                grad = self._between(found[0].input, key, stage)
            of_input, states = self._outward(self._unpadded(grad)), self._joined([each.states for each in found])
            params = [narrow(each, self._dtype) for stage in found for each in stage.params]
        else:
            of_input, states = self._zeros(self._arrays[0].shape), list(map(self._zeros, self._state_shapes))
            params = [self._zeros(each.shape) for each in self._operands.params]
        first = [None if given is None else each for each, given in zip(states, self._operands.states, strict=True)]
        of_hx = None if "hx" in skip else tuple(first) if len(first) > 1 else first[0]
        return None if "input" in skip else of_input, of_hx, None if "params" in skip else params
