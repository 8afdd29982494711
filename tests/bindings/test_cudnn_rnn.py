import ctypes
import re
from ctypes import POINTER, c_void_p

from baracuda.bindings import cudnn_rnn
from tests.bindings.headers import assert_enum_matches, declared_prototype, header, with_plain_addresses

OBJECTS = [f"cudnn{name}Descriptor_t" for name in ("Tensor", "RNN", "RNNData", "Dropout")]
ENUMS = {
    "cudnnRNNAlgo_t": (cudnn_rnn.Algo, "CUDNN_RNN_ALGO_"),
    "cudnnRNNMode_t": (cudnn_rnn.Mode, "CUDNN_"),
    "cudnnRNNBiasMode_t": (cudnn_rnn.BiasMode, "CUDNN_RNN_"),
    "cudnnDirectionMode_t": (cudnn_rnn.DirectionMode, "CUDNN_"),
    "cudnnRNNInputMode_t": (cudnn_rnn.InputMode, "CUDNN_"),
    "cudnnRNNDataLayout_t": (cudnn_rnn.DataLayout, "CUDNN_RNN_DATA_LAYOUT_"),
    "cudnnForwardMode_t": (cudnn_rnn.ForwardMode, "CUDNN_FWD_MODE_"),
    "cudnnWgradMode_t": (cudnn_rnn.WgradMode, "CUDNN_WGRAD_MODE_"),
    "cudnnMathType_t": (cudnn_rnn.MathType, "CUDNN_"),
}
C_TYPES = {
    **dict.fromkeys((*ENUMS, "cudnnStatus_t", "cudnnDataType_t", "int", "int32_t"), ctypes.c_int),
    **dict.fromkeys((*OBJECTS, "cudnnHandle_t", "void*", "int*", "int32_t*"), c_void_p),
    **{f"{name}*": POINTER(c_void_p) for name in (*OBJECTS, "void*")},
    "uint32_t": ctypes.c_uint32,
    "size_t": ctypes.c_size_t,
    "size_t*": POINTER(ctypes.c_size_t),
}


def headers():
    return "".join(header("cudnn", f"cudnn_{part}.h") for part in ("graph", "ops", "adv"))


def test_prototypes_match_the_headers_and_none_is_deprecated():
    text = headers()
    for name, prototype in cudnn_rnn.PROTOTYPES.items():
        assert with_plain_addresses(prototype) == declared_prototype(text, name, C_TYPES), name
        assert not re.search(rf"CUDNN_DEPRECATED\s+\w+\s+\w+API\s+{name}\(", text)


def test_constants_match_the_headers():
    text = headers()
    for name, (enum, prefix) in ENUMS.items():
        assert_enum_matches(re.search(rf"\{{[^{{}}]*\}}\s*{name}", text)[0], enum, prefix)
    assert 1 << int(re.search(r"CUDNN_RNN_PADDED_IO_ENABLED \(1U << (\d+)\)", text)[1]) == cudnn_rnn.PADDED_IO_ENABLED
