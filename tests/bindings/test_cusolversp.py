import ctypes

import pytest

from baracuda.bindings import cusolversp, cusparse_legacy
from baracuda.errors import UnavailableError
from tests.bindings import test_cusolver
from tests.bindings.headers import assert_enum_matches, declared_prototype, header, with_plain_addresses

HANDLES = (
    *("cusolverSpHandle_t", "csrcholInfo_t", "csrqrInfo_t"),
    *("cusparseHandle_t", "cusparseMatDescr_t", "csrilu02Info_t"),
)
C_TYPES = {
    **test_cusolver.C_TYPES,
    **dict.fromkeys(("cusparseStatus_t", "cusparseSolvePolicy_t"), ctypes.c_int),
    **dict.fromkeys(HANDLES, ctypes.c_void_p),
    **{f"{handle}*": ctypes.POINTER(ctypes.c_void_p) for handle in HANDLES},
    "float": ctypes.c_float,
    "double": ctypes.c_double,
    "cuComplex": cusolversp.Complex,
    "cuDoubleComplex": cusolversp.DoubleComplex,
}
HEADERS = {
    cusolversp: [("cusolver", "cusolverSp.h"), ("cusolver", "cusolverSp_LOWLEVEL_PREVIEW.h")],
    cusparse_legacy: [("cusparse", "cusparse.h")],
}


@pytest.mark.parametrize("module", HEADERS)
def test_prototypes_match_the_headers(module):
    declarations = "".join(header(*each) for each in HEADERS[module]).split(";")
    for name, prototype in module.PROTOTYPES.items():
        text = "".join(f"{each};" for each in declarations if name in each)
        assert with_plain_addresses(prototype) == declared_prototype(text, name, C_TYPES), name


def test_enums_match_the_header():
    assert_enum_matches(header("cusparse", "cusparse.h"), cusparse_legacy.SolvePolicy, "CUSPARSE_SOLVE_POLICY_")


@pytest.mark.parametrize("module", HEADERS)
def test_the_libraries_have_every_function(module):
    try:
        library = module.library()
    except UnavailableError:
        pytest.skip("the library is not installed")
    for name, prototype in module.PROTOTYPES.items():
        assert list(getattr(library, name).argtypes) == prototype.parameters
