"""An operation graph as plain data, which needs neither cuDNN nor a GPU until it is planned."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from baracuda._compiler.layout import Shape, dense_strides
from baracuda.bindings.cudnn import Attribute, ConvolutionMode, DescriptorType, PointwiseMode, ReduceTensorOp
from baracuda.dnn._cudnn.handle import DATA_TYPES, Descriptor
from baracuda.dtypes import FLOAT32, FLOAT64, DType

ALIGNMENT = 16  # the most, in bytes, that any engine asks of an address
_DIRECTIONS = {
    "forward": ("FORWARD", DescriptorType.OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR, "X W Y"),
    "input": ("BWD_DATA", DescriptorType.OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR, "DX W DY"),
    "weight": ("BWD_FILTER", DescriptorType.OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR, "X DW DY"),
}


@dataclass(frozen=True, eq=False)
class Tensor:
    """An edge of a graph. Its role is "input", "output", "scalar" (passed by value) or "virtual" (never stored).

    A "scratch" tensor is stored, densely, in the run's workspace.
    """

    uid: int
    role: str
    dtype: DType
    shape: Shape
    strides: Shape  # in elements


class Node(NamedTuple):
    """What a ``Descriptor`` is made from. A value may also be a ``Tensor``, a dtype or another node."""

    kind: DescriptorType
    attributes: Mapping[Attribute, Any]


class OperationGraph:
    """Tensors and operations. A run takes the inputs and scalars, and gives the outputs, in the order of their making.

    Each method that adds an operation takes the tensor for its result first, and returns it.
    """

    def __init__(self, compute: DType = FLOAT32) -> None:
        self.compute = compute
        self.tensors: list[Tensor] = []
        self.operations: list[Node] = []

    def tensor(self, role: str, dtype: DType, shape: Shape, strides: Shape | None = None) -> Tensor:
        """Without ``strides`` it is C-contiguous."""
        made = Tensor(len(self.tensors) + 1, role, dtype, shape, strides or dense_strides(shape, range(len(shape))))
        self.tensors.append(made)
        return made

    def having(self, role: str) -> list[Tensor]:
        return [each for each in self.tensors if each.role == role]

    def add(self, kind: DescriptorType, attributes: Mapping[Attribute, Any]) -> None:
        self.operations.append(Node(kind, attributes))

    def pointwise(
        self, out: Tensor, mode: PointwiseMode, *inputs: Tensor, compute: DType | None = None, **settings: Any
    ) -> Tensor:
        """``settings`` are ``POINTWISE_*`` attributes, as in ``axis=2``. A ``_BWD`` mode takes ``dy`` and ``x``."""
        how = {
            Attribute.POINTWISE_MODE: mode,
            Attribute.POINTWISE_MATH_PREC: compute or self.compute,
            **{Attribute[f"POINTWISE_{name.upper()}"]: value for name, value in settings.items()},
        }
        names = ("DX", "DY", "X") if mode.name.endswith("_BWD") else ("Y", "X", "B", "T")
        tensors = zip(names, (out, *inputs), strict=False)
        self.add(
            DescriptorType.OPERATION_POINTWISE_DESCRIPTOR,
            {
                Attribute.OPERATION_POINTWISE_PW_DESCRIPTOR: Node(DescriptorType.POINTWISE_DESCRIPTOR, how),
                **{Attribute[f"OPERATION_POINTWISE_{name}DESC"]: tensor for name, tensor in tensors},
            },
        )
        return out

    def matmul(self, out: Tensor, a: Tensor, b: Tensor) -> Tensor:
        how = Node(DescriptorType.MATMUL_DESCRIPTOR, {Attribute.MATMUL_COMP_TYPE: self.compute})
        self.add(
            DescriptorType.OPERATION_MATMUL_DESCRIPTOR,
            {
                Attribute.OPERATION_MATMUL_ADESC: a,
                Attribute.OPERATION_MATMUL_BDESC: b,
                Attribute.OPERATION_MATMUL_CDESC: out,
                Attribute.OPERATION_MATMUL_DESC: how,
            },
        )
        return out

    def reduction(self, out: Tensor, operator: ReduceTensorOp, x: Tensor, deterministic: bool = False) -> Tensor:
        """Reduce the axes along which ``out`` has length 1. No engine's notes tell that it does so with atomics."""
        how: dict[Attribute, Any] = {
            Attribute.REDUCTION_OPERATOR: operator,
            Attribute.REDUCTION_COMP_TYPE: self.compute,
        }
        if deterministic:
            how[Attribute.REDUCTION_IS_DETERMINISTIC] = True
        self.add(
            DescriptorType.OPERATION_REDUCTION_DESCRIPTOR,
            {
                Attribute.OPERATION_REDUCTION_DESC: Node(DescriptorType.REDUCTION_DESCRIPTOR, how),
                Attribute.OPERATION_REDUCTION_XDESC: x,
                Attribute.OPERATION_REDUCTION_YDESC: out,
            },
        )
        return out

    def reshape(self, out: Tensor, x: Tensor) -> Tensor:
        """View the same memory with the shape and strides of ``out``, which may transpose it."""
        attributes = {Attribute.OPERATION_RESHAPE_XDESC: x, Attribute.OPERATION_RESHAPE_YDESC: out}
        self.add(DescriptorType.OPERATION_RESHAPE_DESCRIPTOR, attributes)
        return out

    def convolution(self, direction: str, x: Tensor, w: Tensor, y: Tensor, *steps: Shape) -> None:
        """Compute ``y`` ("forward"), ``x`` ("input") or ``w`` ("weight") from the other two.

        ``steps`` are the stride, the dilation, and the padding on each side. The shapes imply the groups.
        """
        name, kind, tensors = _DIRECTIONS[direction]
        stride, dilation, padding = steps
        how = {
            Attribute.CONVOLUTION_COMP_TYPE: self.compute,
            Attribute.CONVOLUTION_CONV_MODE: ConvolutionMode.CROSS_CORRELATION,
            Attribute.CONVOLUTION_SPATIAL_DIMS: len(stride),
            Attribute.CONVOLUTION_PRE_PADDINGS: padding,
            Attribute.CONVOLUTION_POST_PADDINGS: padding,
            Attribute.CONVOLUTION_DILATIONS: dilation,
            Attribute.CONVOLUTION_FILTER_STRIDES: stride,
        }
        number = np.float64 if self.compute == FLOAT64 else np.float32
        values = {
            **dict(zip(tensors.split(), (x, w, y), strict=True)),
            "CONV_DESC": Node(DescriptorType.CONVOLUTION_DESCRIPTOR, how),
            "ALPHA": number(1),
            "BETA": number(0),
        }
        self.add(kind, {Attribute[f"OPERATION_CONVOLUTION_{name}_{key}"]: value for key, value in values.items()})

    def descriptors(self) -> list[Descriptor]:
        """Return cuDNN's descriptors of the operations. It checks each by itself, which needs no GPU."""
        tensors = {each: _describe(each) for each in self.tensors}

        def convert(value: Any) -> Any:
            if isinstance(value, Node):
                return Descriptor(value.kind, {name: convert(each) for name, each in value.attributes.items()})
            if isinstance(value, Tensor):
                return tensors[value]
            return DATA_TYPES[value] if isinstance(value, np.dtype) else value

        return [convert(each) for each in self.operations]


def _describe(tensor: Tensor) -> Descriptor:
    return Descriptor(
        DescriptorType.TENSOR_DESCRIPTOR,
        {
            Attribute.TENSOR_DATA_TYPE: DATA_TYPES[tensor.dtype],
            Attribute.TENSOR_DIMENSIONS: tensor.shape,
            Attribute.TENSOR_STRIDES: tensor.strides,
            Attribute.TENSOR_UNIQUE_ID: tensor.uid,
            Attribute.TENSOR_BYTE_ALIGNMENT: ALIGNMENT,
            Attribute.TENSOR_IS_VIRTUAL: tensor.role == "virtual",
            Attribute.TENSOR_IS_BY_VALUE: tensor.role == "scalar",
        },
    )
