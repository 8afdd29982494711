"""A built graph, which runs on cuDNN or in array code."""

from collections.abc import Sequence
from typing import Any

from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import copy, full
from baracuda._compiler.layout import intern
from baracuda._driver.capture import capture_of
from baracuda._routines.arguments import check_fits, never_scalar
from baracuda._routines.conversion import asarray, cast
from baracuda.blas import matmul
from baracuda.dnn._arguments import as_number, check_shape, narrow, widen
from baracuda.dnn._convolution.directions import convolve
from baracuda.dnn._convolution.geometry import leans_to_channels_last
from baracuda.dnn._cudnn.execution import has_cudnn
from baracuda.dnn._graph.lowering import Lowered, lower
from baracuda.dnn._graph.patterns import refusal
from baracuda.dnn._graph.table import POINTWISE, REDUCTIONS
from baracuda.dnn._graph.tensor import GraphTensor
from baracuda.dnn._graph.trial import agree
from baracuda.dnn._options import get_options, options
from baracuda.dtypes import BOOL, FLOAT32, FLOAT64
from baracuda.errors import ArgumentTypeError, CudnnError, DeviceError, DTypeError


class GraphPlan:
    """What ``Graph.build`` returns. Call it with the graph's arguments, in the order in which they were declared.

    It gives a new array for each result, in a tuple if there are several. They may have any order in memory.
    """

    def __init__(
        self, engine: Any, tensors: Sequence[GraphTensor], results: Sequence[GraphTensor], tf32: bool, fallback: bool
    ) -> None:
        self._engine, self._results, self._tf32, self._options = engine, results, tf32, get_options()
        self._arguments = [each for each in tensors if each._kind in ("input", "scalar")]
        needed = set(results)
        for each in reversed(tensors):
            if each in needed:
                needed.update(each._operands)
        self._steps = [each for each in tensors if each in needed]
        self._compute = FLOAT64 if any(each.dtype == FLOAT64 for each in self._steps) else FLOAT32
        self._layouts = [check_fits(intern(engine, each.dtype, each.shape)) for each in results]
        self._lowered: Lowered | None = None
        if has_cudnn(engine):
            try:
                self._lowered = lower(engine, self._steps, results, self._compute, tf32, self._options)
                self._try(self._lowered)
            except CudnnError as error:
                self._lowered = None
                if not fallback:
                    raise CudnnError(f"{error}. {_ADVICE}", error.status) from None

    @property
    def uses_cudnn(self) -> bool:
        """Whether a call is one run of a cuDNN engine, and not array code."""
        return self._lowered is not None

    def __call__(self, *arguments: Any) -> Any:
        if len(arguments) != len(self._arguments):
            raise ArgumentTypeError(f"the graph takes {len(self._arguments)} arguments, not {len(arguments)}")
        values = {
            tensor: self._checked(number, tensor, value)
            for number, (tensor, value) in enumerate(zip(self._arguments, arguments, strict=True))
        }
        results = self._evaluate(values) if self._lowered is None else self._lowered.run(values)
        return results[0] if len(results) == 1 else tuple(results)

    def _try(self, lowered: Lowered) -> None:
        """Raise CudnnError unless cuDNN's kernel agrees with array code."""
        if capture_of(self._engine.backend.gpu.stream) is not None:
            return  # a stream cannot be waited for in a capture
        if not agree(self._engine.name, self._arguments, lowered.run, self._evaluate):
            raise refusal("cuDNN accepts this graph, but its kernel gave wrong values for random arguments")

    def _checked(self, number: int, tensor: GraphTensor, value: Any) -> Any:
        name = f"argument {number}"
        if tensor._kind == "scalar":
            return as_number(value, name)
        if not isinstance(value, DeviceArray):
            value = asarray(value, device=self._engine.name)
        elif value._layout.engine is not self._engine:
            raise DeviceError(f"{name} is on {value.device}, but the graph was built for {self._engine.name}")
        check_shape(value, tensor.shape, name)
        if value.dtype != tensor.dtype:
            raise DTypeError(f"{name} was declared as {tensor.dtype}, but is {value.dtype}. Convert it with astype")
        return value

    def _evaluate(self, given: dict[GraphTensor, Any]) -> list[DeviceArray]:
        values: dict[GraphTensor, DeviceArray] = {}
        with options(**self._options._asdict()):
            for tensor in self._steps:
                if tensor._kind in ("scalar", "constant"):
                    values[tensor] = full(intern(self._engine, self._compute, ()), given.get(tensor, tensor._detail))
                elif tensor._kind == "input":
                    values[tensor] = given[tensor]
                else:
                    values[tensor] = self._step(tensor, [values[each] for each in tensor._operands])
        return [never_scalar(copy(values[x], layout)) for x, layout in zip(self._results, self._layouts, strict=True)]

    def _step(self, tensor: GraphTensor, operands: list[DeviceArray]) -> DeviceArray:
        kind, detail, compute = tensor._kind, tensor._detail, self._compute
        if kind == "cast":
            return narrow(operands[0], tensor.dtype)
        if kind == "matmul":
            a, b = (narrow(each, tensor.dtype) for each in operands)
            return matmul(a, b, dtype=compute, tf32=self._tf32)
        if kind == "convolution":
            a, b = (narrow(each, tensor.dtype) for each in operands)
            last, tf32 = any(leans_to_channels_last(x._layout) for x in (a, b)), self._tf32
            if self.uses_cudnn and a.dtype.itemsize == 2:  # in a trial, the product stays unrounded, as cuDNN's does
                a, b, tf32 = widen(a), widen(b), True
            return convolve(detail[0], a, b, detail[1], last, tf32)
        wide = [each if each.dtype == BOOL else cast(each, compute, copy=False) for each in operands]
        if kind == "reduce":
            return REDUCTIONS[detail[0]].twin(wide[0], axis=detail[1], keepdims=True)
        return POINTWISE[detail[0]].twin(*wide, *detail[1])


_ADVICE = (
    "cuDNN fuses pointwise operations and a final reduction around one convolution or matrix product, mostly in half "
    "precision or TF32, with channels or row lengths that are multiples of 8; some sums also need "
    "dnn.options(deterministic=False). Split the graph, or build it with fallback=True to run it as array code"
)
