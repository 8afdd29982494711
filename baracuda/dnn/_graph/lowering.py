"""Turning a ``Graph`` into the operation graph that cuDNN takes, whose tensors all have one number of axes."""

import collections
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._compiler.layout import Layout, Shape, dense_strides, intern
from baracuda.bindings.cudnn import PointwiseMode, Status
from baracuda.dnn._convolution.cuda import TRANSFORMS, add_convolution, with_two_axes
from baracuda.dnn._convolution.geometry import DIRECTIONS, strides_of
from baracuda.dnn._cudnn.execution import Executable, forbidden_notes
from baracuda.dnn._cudnn.operations import OperationGraph, Tensor
from baracuda.dnn._graph.patterns import PRODUCTS, refusal, stretched_tensors
from baracuda.dnn._graph.table import POINTWISE, REDUCTIONS
from baracuda.dnn._graph.tensor import GraphTensor
from baracuda.dnn._options import Options
from baracuda.dtypes import BOOL, FLOAT32, DType
from baracuda.errors import CudnnError

_INT8 = np.dtype(np.int8)


class Lowered(NamedTuple):
    executable: Executable
    inputs: list[tuple[GraphTensor, list[int | None]]]  # with each, which of its axes is each of cuDNN's
    scalars: list[GraphTensor | float]
    number: type
    results: list[tuple[int, Layout]]  # each one's place among cuDNN's outputs, and how the caller sees it

    def run(self, values: Mapping[Any, Any]) -> list[DeviceArray]:
        arrays = [_lifted(values[tensor], axes) for tensor, axes in self.inputs]
        outputs = self.executable(arrays, [self.number(values.get(each, each)) for each in self.scalars])
        return [outputs[place]._view(layout) for place, layout in self.results]


def _lifted(array: DeviceArray, axes: list[int | None]) -> DeviceArray:
    given = array._layout
    shape, strides = (
        tuple([1 if axis is None else each[axis] for axis in axes]) for each in (given.shape, given.strides)
    )
    return array._view(intern(given.engine, _INT8 if given.dtype == BOOL else given.dtype, shape, strides))


def lower(
    engine: Any,
    steps: Sequence[GraphTensor],
    results: Sequence[GraphTensor],
    compute: DType,
    tf32: bool,
    options: Options,
) -> Lowered:
    """Return the first arrangement in memory for which cuDNN has an engine, or raise its reason for the likeliest."""
    exact = not tf32 and any(each._kind in PRODUCTS and each.dtype == FLOAT32 for each in steps)
    forbidden, refusals = forbidden_notes(options, exact) | TRANSFORMS, []
    convolves = any(each._kind == "convolution" for each in steps)
    for order in "channels last" if convolves else "as declared", "by rows":
        try:
            lowering = Lowering(steps, results, compute, order, options.deterministic)
            executable = Executable(engine, lowering.graph, forbidden, options.autotune)
        except CudnnError as error:
            refusals.append(error)
            continue
        outputs, seen = lowering.graph.having("output"), []
        for result, output in zip(results, lowering.outputs, strict=True):
            axes = zip(lowering.axes(result), output.strides, strict=True)
            strides = tuple(stride for axis, stride in axes if axis is not None)
            seen.append((outputs.index(output), intern(engine, result.dtype, result.shape, strides)))
        inputs = [(each, lowering.axes(each)) for each in lowering.inputs]
        return Lowered(executable, inputs, lowering.scalars, compute.type, seen)
    raise refusals[0]


class Lowering:
    """``graph`` is cuDNN's. ``outputs`` are its tensors for the results.

    ``inputs`` and ``scalars`` are what its tensors with those roles stand for.
    """

    def __init__(
        self,
        steps: Sequence[GraphTensor],
        results: Sequence[GraphTensor],
        compute: DType,
        order: str,
        deterministic: bool = False,
    ) -> None:
        self.graph = OperationGraph(compute)
        self.inputs: list[GraphTensor] = []
        self.scalars: list[GraphTensor | float] = []
        self._order, self._deterministic = order, deterministic
        self._rank = max(3, *(each.ndim for each in steps))
        ranks = {each.ndim for each in steps if each._kind == "convolution"}
        if ranks - {self._rank}:
            raise CudnnError("a tensor has more axes than a convolution in its graph", Status.NOT_SUPPORTED)
        self._adds_height, self._convolves = ranks == {3}, bool(ranks)
        self._multiplies = any(each._kind in PRODUCTS for each in steps)

        self._results = collections.Counter(results)
        self._readers = collections.defaultdict(list)
        for step in steps:
            for operand in step._operands:
                self._readers[operand].append(step)
        self._stretched = stretched_tensors(steps, self._readers, results)
        self._made: dict[GraphTensor, Tensor] = {}
        for step in steps:
            only_multiplied = not self._results[step] and all(each._kind in PRODUCTS for each in self._readers[step])
            if step not in self._made and not (step._kind == "input" and only_multiplied):
                self._made[step] = self._add(step)
        self.outputs = [self._output(each) for each in results]

    def axes(self, tensor: GraphTensor) -> list[int | None]:
        axes: list[int | None] = [*[None] * (self._rank - tensor.ndim), *range(tensor.ndim)]
        return [*axes[:2], None, axes[2]] if self._adds_height else axes

    def _tensor(self, role: str, dtype: DType, like: GraphTensor) -> Tensor:
        if role == "input":
            self.inputs.append(like)
        declared = role == "input" and self._order == "as declared" and like not in self._stretched
        like = self._stretched.get(like, like)
        axes = self.axes(like)
        shape: Shape = tuple(1 if axis is None else like.shape[axis] for axis in axes)
        strides = strides_of(shape, self._order == "channels last")
        if declared:
            added = len(axes) - like.ndim
            strides = dense_strides(shape, [*range(added), *[added + axis for axis in like._detail]])
        return self.graph.tensor(role, dtype, shape, strides)

    def _scalar(self, source: GraphTensor | float) -> Tensor:
        self.scalars.append(source)
        return self.graph.tensor("scalar", self.graph.compute, (1,) * (self._rank + self._adds_height))

    def _destination(self, step: GraphTensor) -> Tensor:
        """Return the tensor that an operation writes. It does the rounding of a cast that is its only reader."""
        readers, wanted = self._readers[step], self._results[step]
        if (
            not wanted
            and len(readers) == 1
            and readers[0]._kind == "cast"
            and step._kind != "cast"
            and step.dtype != BOOL
        ):
            self._made[readers[0]] = made = self._destination(readers[0])
            return made
        if wanted == 1 and not readers:
            return self._tensor("output", step.dtype, step)
        rounded = step._kind == "cast" or step.dtype == BOOL or all(each._kind in PRODUCTS for each in readers)
        return self._tensor("virtual", step.dtype if rounded else self.graph.compute, step)

    def _output(self, result: GraphTensor) -> Tensor:
        made = self._made[result]
        if made.role == "output":
            return made
        return self._converted(self._tensor("output", result.dtype, result), made)

    def _converted(self, out: Tensor, x: Tensor) -> Tensor:
        if out.role == "output" and out.dtype == x.dtype and self._multiplies and self._results.total() > 1:
            raise refusal(f"cuDNN gives wrong values when a {out.dtype} result is also used within its graph")
        return self.graph.pointwise(out, PointwiseMode.IDENTITY, x)

    def _add(self, step: GraphTensor) -> Tensor:
        graph, kind, detail = self.graph, step._kind, step._detail
        if kind in ("scalar", "constant"):
            return self._scalar(step if kind == "scalar" else detail)
        if kind == "input" and step.dtype != BOOL:
            return self._tensor("input", step.dtype, step)
        if kind == "input":  # cuDNN's booleans are bits, and ours are bytes
            mask = self._tensor("input", _INT8, step)
            return graph.pointwise(self._tensor("virtual", BOOL, step), PointwiseMode.CMP_NEQ, mask, self._scalar(0.0))
        if kind in PRODUCTS:
            return self._product(step)
        operands = [self._made[each] for each in step._operands]
        if kind == "reduce":
            how = REDUCTIONS[detail[0]]
            if self._deterministic and how.rounds and self._convolves:
                raise refusal("cuDNN's deterministic sum of a convolution is not reliable")
            return graph.reduction(
                self._destination(step), how.operator, operands[0], self._deterministic and how.rounds
            )
        if kind == "cast":
            return self._converted(self._destination(step), *operands)
        row = POINTWISE[detail[0]]
        if row.mode is PointwiseMode.BINARY_SELECT:
            operands = [*operands[1:], operands[0]]
        settings = {name: value for (name, _), value in zip(row.parameters.values(), detail[1], strict=True)}
        compute = None if "f" in row.signature else BOOL
        return graph.pointwise(self._destination(step), row.mode, *operands, compute=compute, **settings)

    def _product(self, step: GraphTensor) -> Tensor:
        # cuDNN confuses the uses of a tensor that is a factor and something else too, so each factor has its own.
        operands = [
            self._tensor("input", each.dtype, each) if each._kind == "input" else self._made[each]
            for each in step._operands
        ]
        tensors = [
            made
            if made.dtype == step.dtype
            else self.graph.pointwise(self._tensor("virtual", step.dtype, given), PointwiseMode.IDENTITY, made)
            for made, given in zip(operands, step._operands, strict=True)
        ]
        out = self._destination(step)
        if step._kind == "matmul":
            return self.graph.matmul(out, *tensors)
        direction, geometry = step._detail[0], with_two_axes(step._detail[1])
        tensors.insert(DIRECTIONS.index(direction), out)
        add_convolution(self.graph, direction, geometry, *tensors)
        return out
