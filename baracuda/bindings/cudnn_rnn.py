"""cuDNN's recurrent networks, as ``cudnn_adv.h`` declares them, with the descriptors of ``cudnn_ops.h`` that they take.

Handles, descriptors and device addresses are ``c_void_p``. An enum's members drop the prefix that they share in C.
Statuses, data types and the handle are in ``cudnn``.
"""

import ctypes
import functools
from ctypes import POINTER, c_int, c_int32, c_size_t, c_uint32, c_void_p
from enum import IntEnum

from baracuda.bindings import cudnn
from baracuda.bindings._loader import Prototype, load

__all__ = [
    "PADDED_IO_ENABLED",
    "PROTOTYPES",
    "Algo",
    "BiasMode",
    "DataLayout",
    "DirectionMode",
    "ForwardMode",
    "InputMode",
    "MathType",
    "Mode",
    "WgradMode",
    "library",
]

PADDED_IO_ENABLED = 1  # CUDNN_RNN_PADDED_IO_ENABLED


class Algo(IntEnum):
    """``CUDNN_RNN_ALGO_*``"""

    STANDARD = 0
    PERSIST_STATIC = 1
    PERSIST_DYNAMIC = 2
    PERSIST_STATIC_SMALL_H = 3


class Mode(IntEnum):
    """``cudnnRNNMode_t``: ``CUDNN_*``"""

    RNN_RELU = 0
    RNN_TANH = 1
    LSTM = 2
    GRU = 3


class BiasMode(IntEnum):
    """``cudnnRNNBiasMode_t``: ``CUDNN_RNN_*``"""

    NO_BIAS = 0
    SINGLE_INP_BIAS = 1
    DOUBLE_BIAS = 2
    SINGLE_REC_BIAS = 3


class DirectionMode(IntEnum):
    """``cudnnDirectionMode_t``: ``CUDNN_*``"""

    UNIDIRECTIONAL = 0
    BIDIRECTIONAL = 1


class InputMode(IntEnum):
    """``cudnnRNNInputMode_t``: ``CUDNN_*``"""

    LINEAR_INPUT = 0
    SKIP_INPUT = 1


class DataLayout(IntEnum):
    """``CUDNN_RNN_DATA_LAYOUT_*``"""

    SEQ_MAJOR_UNPACKED = 0
    SEQ_MAJOR_PACKED = 1
    BATCH_MAJOR_UNPACKED = 2


class ForwardMode(IntEnum):
    """``CUDNN_FWD_MODE_*``"""

    INFERENCE = 0
    TRAINING = 1


class WgradMode(IntEnum):
    """``CUDNN_WGRAD_MODE_*``"""

    ADD = 0
    SET = 1


class MathType(IntEnum):
    """``cudnnMathType_t``: ``CUDNN_*``. Only ``FMA_MATH`` rules out TF32."""

    DEFAULT_MATH = 0
    TENSOR_OP_MATH = 1
    TENSOR_OP_MATH_ALLOW_CONVERSION = 2
    FMA_MATH = 3


_MADE = POINTER(c_void_p)
_CREATE = Prototype(c_int, [_MADE])
_DESTROY = Prototype(c_int, [c_void_p])
_INTS = POINTER(c_int)
_DATA = (c_void_p, c_void_p)  # its descriptor and its address
_SPACES = (c_size_t, c_void_p) * 3  # the size and address of the weights, the workspace and the reserve

PROTOTYPES: dict[str, Prototype] = {
    "cudnnCreateTensorDescriptor": _CREATE,
    "cudnnDestroyTensorDescriptor": _DESTROY,
    # descriptor, data type, rank, lengths, strides
    "cudnnSetTensorNdDescriptor": Prototype(c_int, [c_void_p, c_int, c_int, _INTS, _INTS]),
    "cudnnCreateRNNDescriptor": _CREATE,
    "cudnnDestroyRNNDescriptor": _DESTROY,
    # descriptor, algorithm, four modes, data type, precision, math type, three sizes, layers, dropout, flags
    "cudnnSetRNNDescriptor_v8": Prototype(c_int, [c_void_p, *[c_int] * 8, *[c_int32] * 4, c_void_p, c_uint32]),
    "cudnnCreateRNNDataDescriptor": _CREATE,
    "cudnnDestroyRNNDataDescriptor": _DESTROY,
    # descriptor, data type, layout, steps, batch, width, lengths, what padding is filled with
    "cudnnSetRNNDataDescriptor": Prototype(c_int, [c_void_p, *[c_int] * 5, _INTS, c_void_p]),
    # handle, network, mode, x's descriptor, the workspace's size, the reserve's
    "cudnnGetRNNTempSpaceSizes": Prototype(c_int, [c_void_p, c_void_p, c_int, c_void_p, *[POINTER(c_size_t)] * 2]),
    "cudnnGetRNNWeightSpaceSize": Prototype(c_int, [c_void_p, c_void_p, POINTER(c_size_t)]),
    # handle, network, cell, the weights, which matrix, then the descriptor and address of it and of its bias
    "cudnnGetRNNWeightParams": Prototype(
        c_int, [c_void_p, c_void_p, c_int32, c_size_t, c_void_p, c_int32, *(c_void_p, _MADE) * 2]
    ),
    # handle, network, mode, lengths on the device, x, y, then for h and for c: descriptor, first, last
    "cudnnRNNForward": Prototype(c_int, [c_void_p, c_void_p, c_int, c_void_p, *_DATA * 2, *[c_void_p] * 6, *_SPACES]),
    # handle, network, lengths, y, dy, dx, then for h and for c: descriptor, first, the last's gradient, the first's
    "cudnnRNNBackwardData_v8": Prototype(c_int, [*[c_void_p] * 3, *_DATA, c_void_p, *_DATA, *[c_void_p] * 8, *_SPACES]),
    # handle, network, mode, lengths, x, the first h, y. The weights are their gradient
    "cudnnRNNBackwardWeights_v8": Prototype(c_int, [c_void_p, c_void_p, c_int, c_void_p, *_DATA * 3, *_SPACES]),
}


@functools.cache
def library() -> ctypes.CDLL:
    """Return cuDNN with the prototypes of ``PROTOTYPES`` set, or raise UnavailableError."""
    cudnn.library()  # which checks the version, and loads what cuDNN depends on
    return load("cudnn", "cuDNN 9", PROTOTYPES, cudnn.INSTALL)
