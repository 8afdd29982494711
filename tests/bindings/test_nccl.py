import ctypes
import re

import pytest

from baracuda.bindings import nccl
from baracuda.errors import CommError, NcclError, UnavailableError
from tests.bindings.headers import declared_prototype, header

PLAIN = {
    **dict.fromkeys(("int", "ncclResult_t", "ncclDataType_t", "ncclRedOp_t"), ctypes.c_int),
    **dict.fromkeys(("void*", "ncclComm_t", "cudaStream_t"), ctypes.c_void_p),
    "char*": ctypes.c_char_p,
    "unsigned int": ctypes.c_uint,
    "size_t": ctypes.c_size_t,
    "ncclUniqueId": nccl.UniqueId,
    "ncclConfig_t": nccl.Config,
}
C_TYPES = {f"{name}*": ctypes.POINTER(each) for name, each in PLAIN.items()} | PLAIN


def test_prototypes_match_the_header():
    text = re.sub(r"\s(nccl\w+\()", r" NCCLAPI \1", header("nccl", "nccl.h"))
    expected = dict(nccl.PROTOTYPES)
    for name in ("ncclGroupStart", "ncclGroupEnd"):
        assert re.search(rf"ncclResult_t\s+NCCLAPI {name}\(\);", text)
        assert expected.pop(name) == (ctypes.c_int, [])
    assert {name: declared_prototype(text, name, C_TYPES) for name in expected} == expected


def test_constants_and_structs_match_the_header():
    text = header("nccl", "nccl.h")
    values = {name.upper(): int(value) for name, value in re.findall(r"nccl(\w+)\s*=\s*(\d+)\b", text)}
    for member in (*nccl.Result, *nccl.RedOp, *nccl.DataType):
        assert values[member.name.replace("_", "")] == member
    assert f"#define NCCL_UNIQUE_ID_BYTES {ctypes.sizeof(nccl.UniqueId)}" in text
    assert f"#define NCCL_SPLIT_NOCOLOR {nccl.SPLIT_NOCOLOR}" in text
    assert "#define NCCL_CONFIG_UNDEF_INT INT_MIN" in text
    body = re.search(r"struct ncclConfig_v\d+ \{(.*?)\}", text, re.DOTALL)[1]
    fields = [(name, C_TYPES[kind.replace(" *", "*").strip()]) for kind, name in re.findall(r"([\w *]+?)(\w+);", body)]
    common = min(len(fields), len(nccl.Config._fields_))  # each release adds to the end
    assert fields[:common] == list(nccl.Config._fields_[:common])
    config = nccl.Config(blocking=0)
    assert (config.size, config.blocking, config.maxCTAs, config.netName) == (ctypes.sizeof(config), 0, -(2**31), None)
    assert hex(config.magic) in text


def test_the_library_loads_and_statuses_become_errors():
    try:
        library = nccl.library()
    except UnavailableError:
        pytest.skip("NCCL is not installed")
    version = ctypes.c_int()
    nccl.check(library.ncclGetVersion(ctypes.byref(version)), "reading the version")
    assert version.value >= 21900
    nccl.check(nccl.Result.IN_PROGRESS, "testing")
    with pytest.raises(NcclError, match="testing failed in NCCL: remote process exited") as caught:
        nccl.check(6, "testing")
    assert caught.value.status == nccl.Result.REMOTE_ERROR and isinstance(caught.value, CommError)
