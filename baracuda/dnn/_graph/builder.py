"""Building one of cuDNN's operation graphs."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.primitives import accumulator
from baracuda._compiler.layout import Shape, broadcast_shapes
from baracuda._engine.devices import get_engine
from baracuda._routines.arguments import as_axes, as_choice, as_flag, as_shape
from baracuda.dnn._arguments import FLOATS, as_number
from baracuda.dnn._convolution.functions import Ints
from baracuda.dnn._convolution.geometry import Geometry
from baracuda.dnn._convolution.problem import as_steps, geometry_of
from baracuda.dnn._graph.plan import GraphPlan
from baracuda.dnn._graph.table import POINTWISE, REDUCTIONS
from baracuda.dnn._graph.tensor import GraphTensor
from baracuda.dtypes import BOOL, FLOAT32, FLOAT64, DType, as_dtype
from baracuda.errors import ArgumentError, ArgumentTypeError, DTypeError, ShapeError

_MOST_AXES = 8  # CUDNN_DIM_MAX


class Graph:
    """Operations that cuDNN is to run together, without storing what passes between them.

    Declare the arguments with ``input`` and ``scalar``, add operations, and ``build`` the results that are wanted.
    Values are carried in float32, or in float64 if an input has it. One is rounded to its own dtype only by ``astype``,
    as an operand of a convolution or matrix product, and as a result. ``tf32`` lets those two round float32 operands.
    """

    def __init__(self, *, tf32: bool = False) -> None:
        self._tf32 = as_flag(tf32, "tf32")
        self._tensors: list[GraphTensor] = []
        self._device: Any = None

    def input(self, like: Any, dtype: Any = None) -> GraphTensor:
        """Declare the next argument, from a shape and a dtype or from an example array.

        An example also gives its order in memory, so that a transposed matrix is not copied, and the default device.
        """
        if isinstance(like, DeviceArray | np.ndarray):
            shape, dtype = like.shape, like.dtype if dtype is None else dtype
            order = sorted(range(like.ndim), key=lambda axis: -abs(like.strides[axis]))
        elif dtype is None:
            raise ArgumentTypeError("input takes an example array, or a shape and a dtype")
        else:
            shape = as_shape(like)
            order = list(range(len(shape)))
        if (dtype := as_dtype(dtype)) != BOOL:
            dtype = _as_float_dtype(dtype)
        _check_shape(shape)
        if self._device is None and isinstance(like, DeviceArray):
            self._device = like.device
        return GraphTensor(self, "input", (), tuple(order), shape, dtype)

    def scalar(self) -> GraphTensor:
        """Declare that the next argument is a number on the host. Like a Python float, it widens nothing."""
        return GraphTensor(self, "scalar", (), None, (), FLOAT32)

    def conv(
        self,
        input: GraphTensor,
        weight: GraphTensor,
        stride: Ints = 1,
        padding: Ints | str = 0,
        dilation: Ints = 1,
        groups: int = 1,
    ) -> GraphTensor:
        """Add ``conv1d``, ``conv2d`` or ``conv3d``, as the input's shape (N, C, ...) says."""
        self._check_factors(input, weight)
        geometry = _geometry(input.shape, weight.shape, stride, padding, dilation, groups)
        return self._convolution("forward", input, weight, geometry)

    def conv_input_gradient(
        self,
        grad: GraphTensor,
        weight: GraphTensor,
        input_shape: Sequence[int],
        stride: Ints = 1,
        padding: Ints | str = 0,
        dilation: Ints = 1,
        groups: int = 1,
    ) -> GraphTensor:
        """Add the gradient of ``conv`` for an input of this shape, which is also a transposed convolution."""
        self._check_factors(grad, weight)
        geometry = _geometry(as_shape(input_shape), weight.shape, stride, padding, dilation, groups)
        return self._convolution("input", weight, grad, geometry)

    def conv_weight_gradient(
        self,
        grad: GraphTensor,
        input: GraphTensor,
        weight_shape: Sequence[int],
        stride: Ints = 1,
        padding: Ints | str = 0,
        dilation: Ints = 1,
        groups: int = 1,
    ) -> GraphTensor:
        """Add the gradient of ``conv`` for a weight of this shape."""
        self._check_factors(grad, input)
        geometry = _geometry(input.shape, as_shape(weight_shape), stride, padding, dilation, groups)
        return self._convolution("weight", input, grad, geometry)

    def matmul(self, a: GraphTensor, b: GraphTensor) -> GraphTensor:
        """Add the product of two matrices, or of stacks of them that broadcast."""
        self._check_factors(a, b)
        if min(a.ndim, b.ndim) < 2 or a.shape[-1] != b.shape[-2]:
            raise ShapeError(f"matmul takes shapes (..., m, k) and (..., k, n), not {a.shape} and {b.shape}")
        shape = (*broadcast_shapes((a.shape[:-2], b.shape[:-2])), a.shape[-2], b.shape[-1])
        return GraphTensor(self, "matmul", (a, b), None, shape, a.dtype)

    def pointwise(self, name: str, *operands: GraphTensor | float, **parameters: float) -> GraphTensor:
        """Add an operation on tensors and numbers that broadcast, such as "exp", "maximum", "where" or "gelu".

        An activation takes its parameters by PyTorch's names, and ``"<activation>_backward"`` takes ``(grad, x)``.
        """
        row = POINTWISE[as_choice(name, "a pointwise operation", POINTWISE)]
        kinds, result = row.signature[:-1], row.signature[-1]
        if len(operands) != len(kinds):
            raise ArgumentTypeError(f"{name} takes {len(kinds)} operands, not {len(operands)}")
        if unknown := parameters.keys() - row.parameters.keys():
            raise ArgumentTypeError(f"{name} has the parameters {list(row.parameters)}, not {sorted(unknown)}")
        values = tuple(as_number(parameters.get(key, default), key) for key, (_, default) in row.parameters.items())
        tensors = tuple(map(self._operand, operands, kinds))
        dtypes = {each.dtype for each in tensors if each.dtype != BOOL and each._kind not in ("scalar", "constant")}
        dtype = (
            BOOL if result == "b" else dtypes.pop() if len(dtypes) == 1 else FLOAT64 if FLOAT64 in dtypes else FLOAT32
        )
        shape = broadcast_shapes([each.shape for each in tensors])
        return GraphTensor(self, "pointwise", tensors, (name, values), shape, dtype)

    def reduce(self, name: str, x: GraphTensor, axis: int | Sequence[int] | None = None) -> GraphTensor:
        """Add "sum", "prod", "min", "max" or "max_abs".

        The axes stay, with length 1. The result of half precision is float32.
        """
        as_choice(name, "a reduction", REDUCTIONS)
        x = self._operand(self._own(x), "f")
        axes = tuple(range(x.ndim)) if axis is None else as_axes(axis, x.ndim)
        shape = tuple(1 if number in axes else n for number, n in enumerate(x.shape))
        return GraphTensor(self, "reduce", (x,), (name, axes), shape, accumulator(x.dtype))

    def build(self, *results: GraphTensor, device: Any = None, fallback: bool = False) -> GraphPlan:
        """Return what computes these results from the arguments declared so far, under the ``options`` now in force.

        If cuDNN has no engine for the graph this raises CudnnError, or with ``fallback``, uses array code on the GPU.
        """
        if not results:
            raise ArgumentTypeError("build takes the tensors that are to be computed")
        for each in results:
            if self._own(each).dtype == BOOL:
                raise DTypeError("a result cannot be boolean, as cuDNN packs those into bits. Convert it with astype")
        engine = get_engine(self._device if device is None else device)
        return GraphPlan(engine, self._tensors, results, self._tf32, as_flag(fallback, "fallback"))

    def _cast(self, x: GraphTensor, dtype: Any) -> GraphTensor:
        return GraphTensor(self, "cast", (x,), None, x.shape, _as_float_dtype(dtype))

    def _convolution(self, direction: str, a: GraphTensor, b: GraphTensor, geometry: Geometry) -> GraphTensor:
        if direction != "forward" and b.shape != geometry.y:
            raise ShapeError(f"grad must have the shape of the convolution's result, {geometry.y}, not {b.shape}")
        return GraphTensor(self, "convolution", (a, b), (direction, geometry), geometry.result(direction), a.dtype)

    def _own(self, tensor: Any) -> GraphTensor:
        if not isinstance(tensor, GraphTensor):
            raise ArgumentTypeError(f"expected a graph's tensor, not {type(tensor).__name__}. Declare it with input")
        if tensor._graph is not self:
            raise ArgumentError(f"{tensor} belongs to another graph")
        return tensor

    def _operand(self, value: Any, kind: str) -> GraphTensor:
        if isinstance(value, int | float | np.integer | np.floating):
            value = GraphTensor(self, "constant", (), as_number(value, "an operand"), (), FLOAT32)
        if (self._own(value).dtype == BOOL) != (kind == "b"):
            wanted = "boolean, as a comparison is" if kind == "b" else "floating. Convert it with astype"
            raise DTypeError(f"an operand is {value.dtype}, and must be {wanted}")
        return value

    def _check_factors(self, a: Any, b: Any) -> None:
        if self._own(a).dtype != self._own(b).dtype or a.dtype == BOOL:
            raise DTypeError(f"the operands must have one floating dtype, not {a.dtype} and {b.dtype}. Use astype")


def _as_float_dtype(spelling: Any) -> DType:
    if (dtype := as_dtype(spelling)) not in FLOATS:
        raise DTypeError(f"a graph computes with float16, bfloat16, float32 and float64, not {dtype}")
    return dtype


def _check_shape(shape: Shape) -> None:
    if len(shape) > _MOST_AXES or min(shape, default=1) < 1:
        raise ShapeError(f"a graph's tensor has at most {_MOST_AXES} axes and is not empty, so cannot be {shape}")


def _geometry(x: Shape, w: Shape, *steps: Any) -> Geometry:
    if not 3 <= len(x) <= 5:
        raise ShapeError(f"a convolution's input must have shape (N, C, ...) with 1 to 3 spatial axes, not {x}")
    _check_shape(x)
    _check_shape(w)
    return geometry_of(x, w, as_steps(len(x) - 2, *steps))
