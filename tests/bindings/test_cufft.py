import ctypes
import enum
import re

import pytest

from baracuda.bindings import cufft
from baracuda.errors import CufftError, OutOfMemoryError, UnavailableError
from tests.bindings.headers import assert_enum_matches, declared_prototype, header

ADDRESSES = ("void*", "cudaStream_t", "cufftReal*", "cufftDoubleReal*", "cufftComplex*", "cufftDoubleComplex*")
C_TYPES = {
    **dict.fromkeys(("int", "cufftResult", "cufftHandle", "cufftType"), ctypes.c_int),
    **dict.fromkeys(("int*", "cufftHandle*"), ctypes.POINTER(ctypes.c_int)),
    **dict.fromkeys(ADDRESSES, ctypes.c_void_p),
    "long long int": ctypes.c_longlong,
    "long long int*": ctypes.POINTER(ctypes.c_longlong),
    "size_t*": ctypes.POINTER(ctypes.c_size_t),
}


@pytest.mark.parametrize("name", cufft.PROTOTYPES)
def test_prototypes_match_the_header(name):
    assert cufft.PROTOTYPES[name] == declared_prototype(header("cufft", "cufft.h"), name, C_TYPES)


def test_constants_match_the_header():
    text = header("cufft", "cufft.h")
    assert re.search(r"typedef\s+int\s+cufftHandle\s*;", text)
    assert_enum_matches(text, cufft.Type, "CUFFT_")
    assert_enum_matches(re.sub(r"#define (\w+) ", r"\1 = ", text), cufft.Direction, "CUFFT_")
    last = cufft.Status.NVJITLINK_FAILURE if "CUFFT_NVJITLINK_FAILURE" in text else cufft.Status.NOT_SUPPORTED
    statuses = enum.IntEnum("Status", {each.name: each.value for each in cufft.Status if each <= last})
    assert_enum_matches(text, statuses, "CUFFT_")


def test_the_library_loads():
    try:
        library = cufft.library()
    except UnavailableError:
        pytest.skip("cuFFT is not installed")
    version = ctypes.c_int()
    cufft.check(library.cufftGetVersion(ctypes.byref(version)), "reading the version")
    assert version.value >= 11000


def test_statuses_become_errors():
    with pytest.raises(CufftError, match="testing failed with CUFFT_INVALID_SIZE") as caught:
        cufft.check(8, "testing")
    assert caught.value.status == cufft.Status.INVALID_SIZE
    with pytest.raises(CufftError, match="status 99"):
        cufft.check(99, "testing")
    with pytest.raises(OutOfMemoryError):
        cufft.check(2, "testing")
