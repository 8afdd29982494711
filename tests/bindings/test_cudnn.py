import ctypes
import re
from ctypes import POINTER, c_void_p
from enum import IntEnum

import pytest

from baracuda.bindings import cudnn
from baracuda.errors import CudnnError, OutOfMemoryError, UnavailableError
from tests.bindings.headers import assert_enum_matches, declared_prototype, header

OBJECTS = ("cudnnHandle_t", "cudnnBackendDescriptor_t")
ENUMS = {
    "cudnnStatus_t": cudnn.Status,
    "cudnnDataType_t": cudnn.DataType,
    "cudnnConvolutionMode_t": cudnn.ConvolutionMode,
    "cudnnPointwiseMode_t": cudnn.PointwiseMode,
    "cudnnReduceTensorOp_t": cudnn.ReduceTensorOp,
    "cudnnNanPropagation_t": cudnn.NanPropagation,
    "cudnnRngDistribution_t": cudnn.RngDistribution,
    "cudnnBackendHeurMode_t": cudnn.HeurMode,
    "cudnnBackendNumericalNote_t": cudnn.NumericalNote,
    "cudnnBackendBehaviorNote_t": cudnn.BehaviorNote,
    "cudnnBackendAttributeType_t": cudnn.AttributeType,
    "cudnnBackendDescriptorType_t": cudnn.DescriptorType,
    "cudnnBackendAttributeName_t": cudnn.Attribute,
}
C_TYPES = {
    **dict.fromkeys(ENUMS, ctypes.c_int),
    **dict.fromkeys((*OBJECTS, "void*", "cudaStream_t"), c_void_p),
    **{f"{name}*": POINTER(c_void_p) for name in OBJECTS},
    "int64_t": ctypes.c_int64,
    "int64_t*": POINTER(ctypes.c_int64),
    "size_t": ctypes.c_size_t,
    "char*": ctypes.c_char_p,
    "void": None,
}


@pytest.fixture
def library():
    try:
        return cudnn.library()
    except UnavailableError as error:
        assert "pip install 'nvidia-cudnn-cu13" in str(error)
        pytest.skip("cuDNN is not installed")


def test_prototypes_match_the_header():
    text = header("cudnn", "cudnn_graph.h")
    for name, prototype in cudnn.PROTOTYPES.items():
        if bare := re.search(rf"(\w+) CUDNNWINAPI\s+{name}\(void\);", text):
            assert prototype == (C_TYPES[bare[1]], [])
        else:
            assert prototype == declared_prototype(text, name, C_TYPES), name


def test_constants_match_the_header():
    text = header("cudnn", "cudnn_graph.h").replace("CUDNN_DEPRECATED_ENUM", "")
    declared = {each for each in vars(cudnn).values() if isinstance(each, type) and issubclass(each, IntEnum)}
    assert declared == {IntEnum, *ENUMS.values()}
    for name, enum in ENUMS.items():
        assert_enum_matches(re.search(rf"\{{[^{{}}]*\}}\s*{name}", text)[0], enum, enum.__doc__.strip("`*"))


def test_the_library_loads(library):
    assert library.cudnnGetVersion() // 10000 == 9
    assert library.cudnnGetCudartVersion() >= 11000


def test_errors_carry_the_librarys_reason(library):
    tensor = c_void_p()
    cudnn.check(library.cudnnBackendCreateDescriptor(cudnn.DescriptorType.TENSOR_DESCRIPTOR, tensor), "testing")
    status = library.cudnnBackendFinalize(tensor)
    with pytest.raises(CudnnError, match=r"testing failed with CUDNN_STATUS_BAD_PARAM\w* \(.+\)") as caught:
        cudnn.check(status, "testing")
    assert caught.value.status == status
    library.cudnnBackendDestroyDescriptor(tensor)


def test_statuses_become_errors(library):
    with pytest.raises(CudnnError, match="status 99"):
        cudnn.check(99, "testing")
    with pytest.raises(OutOfMemoryError):
        cudnn.check(cudnn.Status.INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED, "testing")
    with pytest.raises(UnavailableError, match=r"baracuda\[cudnn13\]"):
        cudnn.check(cudnn.Status.SUBLIBRARY_LOADING_FAILED, "testing")
