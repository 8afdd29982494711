import ctypes
import re
from ctypes import POINTER, c_void_p

from baracuda.bindings import cufile
from tests.bindings.headers import assert_enum_matches, declared_prototype, header

C_TYPES = {
    **dict.fromkeys(("CUfileHandle_t", "CUfileBatchHandle_t", "CUstream", "CUfileFSOps_t*"), c_void_p),
    **dict.fromkeys(("void*", "size_t*", "off_t*", "ssize_t*"), c_void_p),
    **dict.fromkeys(("CUfileHandle_t*", "CUfileBatchHandle_t*"), POINTER(c_void_p)),
    **dict.fromkeys(("unsigned", "unsigned int"), ctypes.c_uint),
    "void": None,
    "size_t": ctypes.c_size_t,
    "ssize_t": ctypes.c_ssize_t,
    "off_t": ctypes.c_int64,
    "int*": POINTER(ctypes.c_int),
    "unsigned*": POINTER(ctypes.c_uint),
    "CUfileError_t": cufile.Result,
    "CUfileDescr_t*": POINTER(cufile.Descr),
    "CUfileIOParams_t*": POINTER(cufile.IOParams),
    "CUfileIOEvents_t*": POINTER(cufile.IOEvents),
    "struct timespec*": POINTER(cufile.Timespec),
}


def test_prototypes_match_the_header():
    text = header("cufile", "cufile.h")
    assert "#define cuFileDriverClose cuFileDriverClose_v2" in text
    text = re.sub(r"(cuFile\w+\()", r" THEAPI \1", text).replace("(void)", "(void nothing)")
    for name, prototype in cufile.PROTOTYPES.items():
        result, parameters = declared_prototype(text, name.removesuffix("_v2"), C_TYPES)
        assert prototype == (result, list(filter(None, parameters))), name


def test_codes_match_the_header():
    text = header("cufile", "cufile.h")
    assert f"#define CUFILEOP_BASE_ERR {cufile.BASE_ERROR}" in text
    codes = {name: cufile.BASE_ERROR + int(n) for n, name in re.findall(r"BASE_ERR \+ (\d+),\s*CU_FILE_(\w+)", text)}
    assert {each.name: each.value for each in cufile.OpError}.items() <= codes.items()
    assert_enum_matches(text, cufile.Status, "CUFILE_")
    assert re.search(r"CUFILE_READ = 0,\s*CUFILE_WRITE\s*}", text) and list(cufile.Opcode) == [0, 1]
    assert f"TYPE_OPAQUE_FD = {cufile.OPAQUE_FD}," in text and f"CUFILE_BATCH = {cufile.BATCH}," in text


def test_structures_have_the_headers_fields_in_order():
    text = header("cufile", "cufile.h")
    for name, structure, nesting in (
        ("CUfileError_t", cufile.Result, ()),
        ("CUfileIOParams_t", cufile.IOParams, ("batch", "u")),
        ("CUfileIOEvents_t", cufile.IOEvents, ()),
    ):
        body = text[: re.search(rf"}}\s*{name};", text).start()].rpartition("typedef struct")[2]
        fields = [each for each in re.findall(r"(\w+)\s*;", body) if each not in nesting]
        assert fields == [each[0] for each in structure._fields_]
    assert (cufile.Descr.handle.offset, cufile.Descr.fs_ops.offset, ctypes.sizeof(cufile.IOParams)) == (8, 16, 64)
