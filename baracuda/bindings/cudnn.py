"""cuDNN 9's graph API, as ``cudnn_graph.h`` declares it.

Handles, descriptors, streams and addresses are ``c_void_p``. An enum's members drop the prefix that they share in C.
"""

import contextlib
import ctypes
import functools
from ctypes import POINTER, c_char_p, c_int, c_int64, c_size_t, c_void_p
from enum import IntEnum

from baracuda.bindings._failure import failure
from baracuda.bindings._loader import Prototype, load
from baracuda.errors import CudnnError, UnavailableError

__all__ = [
    "PROTOTYPES",
    "Attribute",
    "AttributeType",
    "BehaviorNote",
    "ConvolutionMode",
    "DataType",
    "DescriptorType",
    "HeurMode",
    "NanPropagation",
    "NumericalNote",
    "PointwiseMode",
    "ReduceTensorOp",
    "RngDistribution",
    "Status",
    "check",
    "library",
]

INSTALL = "run `pip install 'nvidia-cudnn-cu13==9.*'`, or `'nvidia-cudnn-cu12==9.*'` if nvidia-smi shows CUDA 12"
_MAJOR_VERSION = 9
_MESSAGE_BYTES = 2048


class Status(IntEnum):
    """``CUDNN_STATUS_*``"""

    SUCCESS = 0
    NOT_INITIALIZED = 1001
    SUBLIBRARY_VERSION_MISMATCH = 1002
    SERIALIZATION_VERSION_MISMATCH = 1003
    DEPRECATED = 1004
    LICENSE_ERROR = 1005
    RUNTIME_IN_PROGRESS = 1006
    RUNTIME_FP_OVERFLOW = 1007
    SUBLIBRARY_LOADING_FAILED = 1008
    BAD_PARAM = 2000
    BAD_PARAM_NULL_POINTER = 2002
    BAD_PARAM_MISALIGNED_POINTER = 2003
    BAD_PARAM_NOT_FINALIZED = 2004
    BAD_PARAM_OUT_OF_BOUND = 2005
    BAD_PARAM_SIZE_INSUFFICIENT = 2006
    BAD_PARAM_STREAM_MISMATCH = 2007
    BAD_PARAM_SHAPE_MISMATCH = 2008
    BAD_PARAM_DUPLICATED_ENTRIES = 2009
    BAD_PARAM_ATTRIBUTE_TYPE = 2010
    BAD_PARAM_CUDA_GRAPH_MISMATCH = 2011
    BAD_PARAM_DESCRIPTOR_TYPE = 2012
    NOT_SUPPORTED = 3000
    NOT_SUPPORTED_GRAPH_PATTERN = 3001
    NOT_SUPPORTED_SHAPE = 3002
    NOT_SUPPORTED_DATA_TYPE = 3003
    NOT_SUPPORTED_LAYOUT = 3004
    NOT_SUPPORTED_INCOMPATIBLE_CUDA_DRIVER = 3005
    NOT_SUPPORTED_INCOMPATIBLE_CUDART = 3006
    NOT_SUPPORTED_ARCH_MISMATCH = 3007
    NOT_SUPPORTED_RUNTIME_PREREQUISITE_MISSING = 3008
    NOT_SUPPORTED_SUBLIBRARY_UNAVAILABLE = 3009
    NOT_SUPPORTED_SHARED_MEMORY_INSUFFICIENT = 3010
    NOT_SUPPORTED_PADDING = 3011
    NOT_SUPPORTED_BAD_LAUNCH_PARAM = 3012
    NOT_SUPPORTED_CUDA_GRAPH_NATIVE_API = 3013
    NOT_SUPPORTED_INVALID_DYNAMIC_SHAPE = 3014
    INTERNAL_ERROR = 4000
    INTERNAL_ERROR_COMPILATION_FAILED = 4001
    INTERNAL_ERROR_UNEXPECTED_VALUE = 4002
    INTERNAL_ERROR_HOST_ALLOCATION_FAILED = 4003
    INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED = 4004
    INTERNAL_ERROR_BAD_LAUNCH_PARAM = 4005
    INTERNAL_ERROR_TEXTURE_CREATION_FAILED = 4006
    EXECUTION_FAILED = 5000
    EXECUTION_FAILED_CUDA_DRIVER = 5001
    EXECUTION_FAILED_CUBLAS = 5002
    EXECUTION_FAILED_CUDART = 5003
    EXECUTION_FAILED_CURAND = 5004
    INVALID_VALUE = 2001


class DataType(IntEnum):
    """``CUDNN_DATA_*``"""

    FLOAT = 0
    DOUBLE = 1
    HALF = 2
    INT8 = 3
    INT32 = 4
    UINT8 = 6
    BFLOAT16 = 9
    INT64 = 10
    BOOLEAN = 11
    FP8_E4M3 = 12
    FP8_E5M2 = 13


class ConvolutionMode(IntEnum):
    """``CUDNN_*``"""

    CONVOLUTION = 0
    CROSS_CORRELATION = 1


class PointwiseMode(IntEnum):
    """``CUDNN_POINTWISE_*``"""

    ADD = 0
    ADD_SQUARE = 5
    DIV = 6
    MAX = 3
    MIN = 2
    MOD = 7
    MUL = 1
    POW = 8
    SUB = 9
    ABS = 10
    CEIL = 11
    COS = 12
    EXP = 13
    FLOOR = 14
    LOG = 15
    NEG = 16
    RSQRT = 17
    SIN = 18
    SQRT = 4
    TAN = 19
    ERF = 20
    IDENTITY = 21
    RECIPROCAL = 22
    ATAN2 = 23
    RELU_FWD = 100
    TANH_FWD = 101
    SIGMOID_FWD = 102
    ELU_FWD = 103
    GELU_FWD = 104
    SOFTPLUS_FWD = 105
    SWISH_FWD = 106
    GELU_APPROX_TANH_FWD = 107
    RELU_BWD = 200
    TANH_BWD = 201
    SIGMOID_BWD = 202
    ELU_BWD = 203
    GELU_BWD = 204
    SOFTPLUS_BWD = 205
    SWISH_BWD = 206
    GELU_APPROX_TANH_BWD = 207
    CMP_EQ = 300
    CMP_NEQ = 301
    CMP_GT = 302
    CMP_GE = 303
    CMP_LT = 304
    CMP_LE = 305
    LOGICAL_AND = 400
    LOGICAL_OR = 401
    LOGICAL_NOT = 402
    GEN_INDEX = 501
    BINARY_SELECT = 601


class ReduceTensorOp(IntEnum):
    """``CUDNN_REDUCE_TENSOR_*``"""

    ADD = 0
    MUL = 1
    MIN = 2
    MAX = 3
    AMAX = 4
    AVG = 5
    NORM1 = 6
    NORM2 = 7
    MUL_NO_ZEROS = 8


class NanPropagation(IntEnum):
    """``CUDNN_*``"""

    NOT_PROPAGATE_NAN = 0
    PROPAGATE_NAN = 1


class RngDistribution(IntEnum):
    """``CUDNN_RNG_DISTRIBUTION_*``"""

    BERNOULLI = 0
    UNIFORM = 1
    NORMAL = 2


class HeurMode(IntEnum):
    """``CUDNN_HEUR_MODE_*``"""

    INSTANT = 0
    B = 1
    FALLBACK = 2
    A = 3


class NumericalNote(IntEnum):
    """``CUDNN_NUMERICAL_NOTE_*``"""

    TENSOR_CORE = 0
    DOWN_CONVERT_INPUTS = 1
    REDUCED_PRECISION_REDUCTION = 2
    FFT = 3
    NONDETERMINISTIC = 4
    WINOGRAD = 5
    STRICT_NAN_PROP = 9


class BehaviorNote(IntEnum):
    """``CUDNN_BEHAVIOR_NOTE_*``"""

    RUNTIME_COMPILATION = 0


class AttributeType(IntEnum):
    """``CUDNN_TYPE_*``"""

    HANDLE = 0
    DATA_TYPE = 1
    BOOLEAN = 2
    INT64 = 3
    FLOAT = 4
    DOUBLE = 5
    VOID_PTR = 6
    CONVOLUTION_MODE = 7
    HEUR_MODE = 8
    NAN_PROPOGATION = 10
    NUMERICAL_NOTE = 11
    POINTWISE_MODE = 14
    BACKEND_DESCRIPTOR = 15
    REDUCTION_OPERATOR_TYPE = 18
    BEHAVIOR_NOTE = 19
    INT32 = 23
    CHAR = 24
    RNG_DISTRIBUTION = 29


class DescriptorType(IntEnum):
    """``CUDNN_BACKEND_*``"""

    POINTWISE_DESCRIPTOR = 0
    CONVOLUTION_DESCRIPTOR = 1
    ENGINE_DESCRIPTOR = 2
    ENGINECFG_DESCRIPTOR = 3
    ENGINEHEUR_DESCRIPTOR = 4
    EXECUTION_PLAN_DESCRIPTOR = 5
    OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR = 10
    OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR = 11
    OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR = 12
    OPERATION_POINTWISE_DESCRIPTOR = 13
    OPERATIONGRAPH_DESCRIPTOR = 15
    VARIANT_PACK_DESCRIPTOR = 16
    TENSOR_DESCRIPTOR = 17
    MATMUL_DESCRIPTOR = 18
    OPERATION_MATMUL_DESCRIPTOR = 19
    REDUCTION_DESCRIPTOR = 21
    OPERATION_REDUCTION_DESCRIPTOR = 22
    OPERATION_RESHAPE_DESCRIPTOR = 31
    RNG_DESCRIPTOR = 32
    OPERATION_RNG_DESCRIPTOR = 33
    OPERATION_SDPA_FWD_DESCRIPTOR = 41
    OPERATION_SDPA_BWD_DESCRIPTOR = 43


class Attribute(IntEnum):
    """``CUDNN_ATTR_*``"""

    POINTWISE_MODE = 0
    POINTWISE_MATH_PREC = 1
    POINTWISE_NAN_PROPAGATION = 2
    POINTWISE_RELU_LOWER_CLIP = 3
    POINTWISE_RELU_UPPER_CLIP = 4
    POINTWISE_RELU_LOWER_CLIP_SLOPE = 5
    POINTWISE_ELU_ALPHA = 6
    POINTWISE_SOFTPLUS_BETA = 7
    POINTWISE_SWISH_BETA = 8
    POINTWISE_AXIS = 9
    CONVOLUTION_COMP_TYPE = 100
    CONVOLUTION_CONV_MODE = 101
    CONVOLUTION_DILATIONS = 102
    CONVOLUTION_FILTER_STRIDES = 103
    CONVOLUTION_POST_PADDINGS = 104
    CONVOLUTION_PRE_PADDINGS = 105
    CONVOLUTION_SPATIAL_DIMS = 106
    ENGINEHEUR_MODE = 200
    ENGINEHEUR_OPERATION_GRAPH = 201
    ENGINEHEUR_RESULTS = 202
    ENGINECFG_ENGINE = 300
    ENGINECFG_WORKSPACE_SIZE = 303
    EXECUTION_PLAN_HANDLE = 400
    EXECUTION_PLAN_ENGINE_CONFIG = 401
    EXECUTION_PLAN_WORKSPACE_SIZE = 402
    EXECUTION_PLAN_JSON_REPRESENTATION = 405
    OPERATION_CONVOLUTION_FORWARD_ALPHA = 700
    OPERATION_CONVOLUTION_FORWARD_BETA = 701
    OPERATION_CONVOLUTION_FORWARD_CONV_DESC = 702
    OPERATION_CONVOLUTION_FORWARD_W = 703
    OPERATION_CONVOLUTION_FORWARD_X = 704
    OPERATION_CONVOLUTION_FORWARD_Y = 705
    OPERATION_CONVOLUTION_BWD_DATA_ALPHA = 706
    OPERATION_CONVOLUTION_BWD_DATA_BETA = 707
    OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC = 708
    OPERATION_CONVOLUTION_BWD_DATA_W = 709
    OPERATION_CONVOLUTION_BWD_DATA_DX = 710
    OPERATION_CONVOLUTION_BWD_DATA_DY = 711
    OPERATION_CONVOLUTION_BWD_FILTER_ALPHA = 712
    OPERATION_CONVOLUTION_BWD_FILTER_BETA = 713
    OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC = 714
    OPERATION_CONVOLUTION_BWD_FILTER_DW = 715
    OPERATION_CONVOLUTION_BWD_FILTER_X = 716
    OPERATION_CONVOLUTION_BWD_FILTER_DY = 717
    OPERATION_POINTWISE_PW_DESCRIPTOR = 750
    OPERATION_POINTWISE_XDESC = 751
    OPERATION_POINTWISE_BDESC = 752
    OPERATION_POINTWISE_YDESC = 753
    OPERATION_POINTWISE_ALPHA1 = 754
    OPERATION_POINTWISE_ALPHA2 = 755
    OPERATION_POINTWISE_DXDESC = 756
    OPERATION_POINTWISE_DYDESC = 757
    OPERATION_POINTWISE_TDESC = 758
    OPERATIONGRAPH_HANDLE = 800
    OPERATIONGRAPH_OPS = 801
    TENSOR_BYTE_ALIGNMENT = 900
    TENSOR_DATA_TYPE = 901
    TENSOR_DIMENSIONS = 902
    TENSOR_STRIDES = 903
    TENSOR_UNIQUE_ID = 906
    TENSOR_IS_VIRTUAL = 907
    TENSOR_IS_BY_VALUE = 908
    VARIANT_PACK_UNIQUE_IDS = 1000
    VARIANT_PACK_DATA_POINTERS = 1001
    VARIANT_PACK_WORKSPACE = 1003
    ENGINE_OPERATION_GRAPH = 1300
    ENGINE_GLOBAL_INDEX = 1301
    ENGINE_NUMERICAL_NOTE = 1303
    ENGINE_BEHAVIOR_NOTE = 1305
    MATMUL_COMP_TYPE = 1500
    MATMUL_PADDING_VALUE = 1503
    OPERATION_MATMUL_ADESC = 1520
    OPERATION_MATMUL_BDESC = 1521
    OPERATION_MATMUL_CDESC = 1522
    OPERATION_MATMUL_DESC = 1523
    REDUCTION_OPERATOR = 1600
    REDUCTION_COMP_TYPE = 1601
    REDUCTION_IS_DETERMINISTIC = 1602
    OPERATION_REDUCTION_XDESC = 1610
    OPERATION_REDUCTION_YDESC = 1611
    OPERATION_REDUCTION_DESC = 1612
    OPERATION_RESHAPE_XDESC = 2200
    OPERATION_RESHAPE_YDESC = 2201
    RNG_DISTRIBUTION = 2300
    RNG_BERNOULLI_DIST_PROBABILITY = 2305
    OPERATION_RNG_YDESC = 2310
    OPERATION_RNG_SEED = 2311
    OPERATION_RNG_DESC = 2312
    OPERATION_RNG_OFFSET_DESC = 2313
    OPERATION_SDPA_FWD_QDESC = 2800
    OPERATION_SDPA_FWD_KDESC = 2801
    OPERATION_SDPA_FWD_VDESC = 2802
    OPERATION_SDPA_FWD_ODESC = 2803
    OPERATION_SDPA_FWD_STATSDESC = 2804
    OPERATION_SDPA_FWD_SCALEDESC = 2805


PROTOTYPES: dict[str, Prototype] = {
    "cudnnGetVersion": Prototype(c_size_t, []),
    "cudnnGetCudartVersion": Prototype(c_size_t, []),
    "cudnnGetLastErrorString": Prototype(None, [c_char_p, c_size_t]),
    "cudnnCreate": Prototype(c_int, [POINTER(c_void_p)]),
    "cudnnDestroy": Prototype(c_int, [c_void_p]),
    "cudnnSetStream": Prototype(c_int, [c_void_p, c_void_p]),
    "cudnnBackendCreateDescriptor": Prototype(c_int, [c_int, POINTER(c_void_p)]),
    "cudnnBackendDestroyDescriptor": Prototype(c_int, [c_void_p]),
    "cudnnBackendFinalize": Prototype(c_int, [c_void_p]),
    # descriptor, attribute, its type, the count of values, the values
    "cudnnBackendSetAttribute": Prototype(c_int, [c_void_p, c_int, c_int, c_int64, c_void_p]),
    # descriptor, attribute, its type, room for values, their count, the values
    "cudnnBackendGetAttribute": Prototype(c_int, [c_void_p, c_int, c_int, c_int64, POINTER(c_int64), c_void_p]),
    # handle, execution plan, variant pack
    "cudnnBackendExecute": Prototype(c_int, [c_void_p, c_void_p, c_void_p]),
}

_NO_MEMORY = (Status.INTERNAL_ERROR_HOST_ALLOCATION_FAILED, Status.INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED)
_INCOMPLETE = (Status.SUBLIBRARY_LOADING_FAILED, Status.SUBLIBRARY_VERSION_MISMATCH)


@functools.cache
def library() -> ctypes.CDLL:
    """Return cuDNN with the prototypes of ``PROTOTYPES`` set, or raise UnavailableError."""
    # cuDNN opens these by their bare names when an engine needs them, which finds a wheel's copy once it is loaded.
    for name in "cublasLt", "nvrtc":
        with contextlib.suppress(UnavailableError):
            load(name, name, {})
    found = load("cudnn", "cuDNN 9", PROTOTYPES, INSTALL)
    version = found.cudnnGetVersion()
    if version // 10000 != _MAJOR_VERSION:
        raise UnavailableError(f"cuDNN 9 is needed, and the one that was found has version {version}; {INSTALL}")
    return found


def check(status: int, action: str) -> None:
    """Raise the error for a ``cudnnStatus_t`` met while doing ``action``, with cuDNN's reason, unless it is success."""
    if status == Status.SUCCESS:
        return
    name = next((f"CUDNN_STATUS_{each.name}" for each in Status if each == status), f"cuDNN's status {status}")
    message = ctypes.create_string_buffer(_MESSAGE_BYTES)
    library().cudnnGetLastErrorString(message, _MESSAGE_BYTES)
    if reason := " ".join(message.value.decode(errors="replace").split()):
        name = f"{name} ({reason})"
    if status in _INCOMPLETE:
        raise UnavailableError(
            f"{action} failed with {name}: part of cuDNN is missing or of another version; {INSTALL}"
        )
    raise failure(CudnnError, action, name, status, no_memory=status in _NO_MEMORY)
