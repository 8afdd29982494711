import ctypes
import re

import pytest

from baracuda.bindings import cusparse
from baracuda.errors import CusparseError, OutOfMemoryError, UnavailableError
from tests.bindings.headers import assert_enum_matches, declared_prototype, header

ENUMS = [each for each in map(vars(cusparse).get, cusparse.__all__) if isinstance(each, type)]
SCALARS = {"int64_t": ctypes.c_int64, "size_t": ctypes.c_size_t}


def test_prototypes_match_the_header():
    text = header("cusparse", "cusparse.h")
    pointers = re.findall(r"typedef struct \w+\s*\*\s*(\w+);", text)
    c_types = {
        **dict.fromkeys(["cudaDataType", *re.findall(r"typedef enum\s*{[^}]*}\s*(\w+);", text)], ctypes.c_int),
        **dict.fromkeys(["void*", "cudaStream_t", *pointers], ctypes.c_void_p),
        **{f"{name}*": ctypes.POINTER(ctypes.c_void_p) for name in pointers},
        **SCALARS,
        **{f"{name}*": ctypes.POINTER(c_type) for name, c_type in SCALARS.items()},
    }
    for symbol, prototype in cusparse.PROTOTYPES.items():
        nearby = text[re.search(rf"\b{symbol}\s*\(", text).start() - 100 :]
        assert tuple(prototype) == declared_prototype(nearby, symbol, c_types), symbol


def test_enums_match_the_header():
    text = header("cusparse", "cusparse.h")
    for enum in set(ENUMS) - {cusparse.SpMatAttribute}:
        assert_enum_matches(text, enum, enum.__doc__.strip("`*"))
    # The header leaves these to be counted, and newer ones add more.
    members = re.findall(r"CUSPARSE_SPMAT_(\w+)", re.search(r"{([^{}]*)}\s*cusparseSpMatAttribute_t", text)[1])
    assert [(each.value, each.name) for each in cusparse.SpMatAttribute] == list(enumerate(members))[:2]


def test_the_library_has_every_symbol():
    try:
        library = cusparse.library()
    except UnavailableError as error:
        assert "too old" not in str(error)
        pytest.skip("cuSPARSE is not installed")
    assert all(getattr(library, name).argtypes == each.parameters for name, each in cusparse.PROTOTYPES.items())


def test_a_status_becomes_a_typed_error():
    cusparse.check(0, "nothing")
    with pytest.raises(CusparseError, match="solving failed with CUSPARSE_STATUS_INSUFFICIENT_RESOURCES") as caught:
        cusparse.check(11, "solving")
    assert caught.value.status == 11
    with pytest.raises(CusparseError, match="status 99"):
        cusparse.check(99, "solving")
    with pytest.raises(OutOfMemoryError):
        cusparse.check(cusparse.Status.ALLOC_FAILED, "solving")
