"""cuDNN's handle for each thread and device, and its backend descriptors."""

import ctypes
from collections.abc import Mapping, Sequence
from ctypes import c_bool, c_double, c_float, c_int, c_int64, c_void_p
from typing import Any

import numpy as np

from baracuda._backends.cuda.card import Card
from baracuda._driver.device import Context
from baracuda._driver.libraries import LibraryObject, PerThread, runtime_stream
from baracuda.bindings import cudnn
from baracuda.bindings.cudnn import Attribute, AttributeType, DataType, DescriptorType
from baracuda.dtypes import BFLOAT16, BOOL, FLOAT16, FLOAT32, FLOAT64, INT32, INT64, UINT8, DType

DATA_TYPES: dict[DType, DataType] = {
    FLOAT16: DataType.HALF,
    BFLOAT16: DataType.BFLOAT16,
    FLOAT32: DataType.FLOAT,
    FLOAT64: DataType.DOUBLE,
    BOOL: DataType.BOOLEAN,
    np.dtype(np.int8): DataType.INT8,
    UINT8: DataType.UINT8,
    INT32: DataType.INT32,
    INT64: DataType.INT64,
}


class Handle(LibraryObject):
    """A ``cudnnHandle_t``, and the stream that it was last given."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._library = cudnn.library()
        self.renew()

    def renew(self) -> None:
        """Become a new handle. The old one lives on, since plans may refer to it."""
        library = self._library
        self._stream: int | None = None
        self._as_parameter_ = self.create(library.cudnnCreate, library.cudnnDestroy, cudnn.check, "starting cuDNN")

    def point_at(self, stream: int) -> None:
        if self._stream != stream:
            cudnn.check(self._library.cudnnSetStream(self, stream), "setting cuDNN's stream")
            self._stream = stream


_handles = PerThread(Handle)


def cudnn_handle(card: Card) -> Handle:
    """Return this thread's handle, set to the current stream. Call it while planning too, to fail before any launch."""
    handle = _handles(card.context)
    handle.point_at(runtime_stream(card.stream))
    return handle


class Descriptor:
    """A backend descriptor, finalized if it is given attributes. It keeps the descriptors among them alive.

    An attribute's value, or each of a sequence, has a Python type that stands for its cuDNN type: see ``_TYPES``.
    """

    _as_parameter_: int | None = None

    def __init__(self, kind: DescriptorType, attributes: Mapping[Attribute, Any] | None = None) -> None:
        self._library = library = cudnn.library()
        self._action = f"making cuDNN's {kind.name.lower().replace('_', ' ')}"
        self.attributes = attributes
        made = c_void_p()
        cudnn.check(library.cudnnBackendCreateDescriptor(kind, made), self._action)
        self._as_parameter_ = made.value
        if attributes is not None:
            for attribute, value in attributes.items():
                self._set(attribute, value if isinstance(value, list | tuple) else (value,))
            cudnn.check(library.cudnnBackendFinalize(self), self._action)

    def _set(self, attribute: Attribute, values: Sequence[Any]) -> None:
        kind, c_type = _TYPES[type(values[0])]
        packed = (c_type * len(values))(*[getattr(each, "_as_parameter_", each) for each in values])
        if status := self._library.cudnnBackendSetAttribute(self, attribute, kind, len(values), packed):
            cudnn.check(status, f"{self._action}, at {attribute.name},")

    def _get(self, attribute: Attribute, kind: AttributeType, room: ctypes.Array[Any]) -> int:
        count = c_int64()
        status = self._library.cudnnBackendGetAttribute(self, attribute, kind, len(room), count, room)
        cudnn.check(status, f"reading cuDNN's {attribute.name}")
        return min(count.value, len(room))

    def numbers(self, attribute: Attribute, python_type: type, most: int = 1) -> list[int]:
        """Return an attribute's integers, or the values of its enums, some of which may be newer than our bindings."""
        kind, c_type = _TYPES[python_type]
        room = (c_type * most)()
        return list(room[: self._get(attribute, kind, room)])

    def parts(self, attribute: Attribute, kind: DescriptorType, most: int = 1) -> list["Descriptor"]:
        """Return the descriptors in an attribute."""
        parts = [Descriptor(kind) for _ in range(most)]
        for part in parts:
            part.attributes = {attribute: self}
        room = (c_void_p * most)(*[part._as_parameter_ for part in parts])
        return parts[: self._get(attribute, AttributeType.BACKEND_DESCRIPTOR, room)]

    def close(self) -> None:
        if self._as_parameter_:
            self._library.cudnnBackendDestroyDescriptor(self)
            self._as_parameter_ = None

    __del__ = close


_TYPES: dict[type, tuple[AttributeType, Any]] = {
    bool: (AttributeType.BOOLEAN, c_bool),
    int: (AttributeType.INT64, c_int64),
    float: (AttributeType.DOUBLE, c_double),
    np.float64: (AttributeType.DOUBLE, c_double),
    np.float32: (AttributeType.FLOAT, c_float),
    Handle: (AttributeType.HANDLE, c_void_p),
    Descriptor: (AttributeType.BACKEND_DESCRIPTOR, c_void_p),
    DataType: (AttributeType.DATA_TYPE, c_int),
    cudnn.BehaviorNote: (AttributeType.BEHAVIOR_NOTE, c_int),
    cudnn.ConvolutionMode: (AttributeType.CONVOLUTION_MODE, c_int),
    cudnn.HeurMode: (AttributeType.HEUR_MODE, c_int),
    cudnn.NanPropagation: (AttributeType.NAN_PROPOGATION, c_int),
    cudnn.NumericalNote: (AttributeType.NUMERICAL_NOTE, c_int),
    cudnn.PointwiseMode: (AttributeType.POINTWISE_MODE, c_int),
    cudnn.ReduceTensorOp: (AttributeType.REDUCTION_OPERATOR_TYPE, c_int),
    cudnn.RngDistribution: (AttributeType.RNG_DISTRIBUTION, c_int),
    c_void_p: (AttributeType.VOID_PTR, c_void_p),
}
