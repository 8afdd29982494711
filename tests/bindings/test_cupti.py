"""CUPTI's and NVTX's bindings against their headers, which the CUDA 13 wheels put beside the runtime's."""

import contextlib
import ctypes
import re
import shutil
import subprocess
from ctypes import POINTER, c_void_p

import pytest

from baracuda.bindings import cupti, cupti_counters, nvtx
from baracuda.errors import CuptiError, OutOfMemoryError, UnavailableError
from tests.bindings.headers import assert_enum_matches, declared_prototype, header

ENUMS = ("CUptiResult", "CUpti_ActivityKind", "CUpti_CallbackDomain", "CUpti_ExternalCorrelationKind", "int")
C_TYPES = {
    **dict.fromkeys(ENUMS, ctypes.c_int),
    **dict.fromkeys(("CUpti_SubscriberHandle", "CUcontext", "void*", "uint8_t*", "nvtxDomainHandle_t"), c_void_p),
    **dict.fromkeys(("CUpti_SubscriberHandle*", "CUpti_Activity**"), POINTER(c_void_p)),
    **dict.fromkeys(("uint64_t", "nvtxRangeId_t"), ctypes.c_uint64),
    "uint32_t": ctypes.c_uint32,
    "uint32_t*": POINTER(ctypes.c_uint32),
    "uint64_t*": POINTER(ctypes.c_uint64),
    "size_t": ctypes.c_size_t,
    "size_t*": POINTER(ctypes.c_size_t),
    "char*": ctypes.c_char_p,
    "char**": POINTER(ctypes.c_char_p),
    "void": None,
    "CUpti_CallbackFunc": cupti.Callback,
    "CUpti_BuffersCallbackRequestFunc": cupti.BufferRequested,
    "CUpti_BuffersCallbackCompleteFunc": cupti.BufferCompleted,
    "nvtxEventAttributes_t*": POINTER(nvtx.EventAttributes),
}
COUNTER_HEADERS = ("cupti_profiler_target.h", "cupti_profiler_host.h", "cupti_range_profiler.h", "cupti_target.h")


def headers(*names):
    return "\n".join(header("cudart", name) for name in names)


@pytest.fixture
def text():
    return headers("cupti_activity.h", "cupti_callbacks.h", "cupti_result.h", "cupti_version.h")


@pytest.fixture
def library():
    try:
        return cupti.library()
    except UnavailableError:
        pytest.skip("CUPTI is not installed")


@pytest.fixture
def answers(library):
    """Whether CUPTI works here. Since 13.5, none of it does without a driver."""
    return not library.cuptiGetVersion(ctypes.byref(ctypes.c_uint32()))


def test_prototypes_and_constants_match_the_headers(text):
    for name, prototype in cupti.PROTOTYPES.items():
        assert prototype == declared_prototype(text, name, C_TYPES), name
    for name, prototype in nvtx.PROTOTYPES.items():
        result, parameters = declared_prototype(headers("nvtx3/nvToolsExt.h"), name, C_TYPES | {"": None})
        assert prototype == (result, [] if parameters == [None] else parameters), name
    assert_enum_matches(text, cupti.Status, "CUPTI_ERROR_")
    assert_enum_matches(text, cupti.ActivityKind, "CUPTI_ACTIVITY_KIND_")
    assert_enum_matches(text, cupti.Domain, "CUPTI_CB_DOMAIN_")


def test_structures_match_the_headers(text, tmp_path):
    if shutil.which("g++") is None:
        pytest.skip("there is no C++ compiler")
    headers("crt/host_defines.h")  # which the others include

    def latest(stem):
        return re.search(rf"\}}\s*(CUpti_{stem}\d*)\s*;", text)[1]

    structures = {
        latest(name): getattr(cupti, name) for name in cupti.__all__ if re.match("Activity(?!Kind|Api)", name)
    }
    structures |= {"CUpti_ActivityAPI": cupti.ActivityApi, "CUpti_CallbackData": cupti.CallbackData}
    structures["nvtxEventAttributes_t"] = nvtx.EventAttributes
    facts = [
        f"CUPTI_ACTIVITY_FLAG_FLUSH_FORCED == {cupti.FLUSH_FORCED}",
        f"CUPTI_EXTERNAL_CORRELATION_KIND_CUSTOM2 == {cupti.CUSTOM2}",
        f"CUPTI_AutoRange == {cupti_counters.AUTO_RANGE} && CUPTI_KernelReplay == {cupti_counters.KERNEL_REPLAY}",
        f"NVTX_VERSION == {nvtx.VERSION} && NVTX_COLOR_ARGB == {nvtx.COLOR_ARGB}",
        f"NVTX_MESSAGE_TYPE_ASCII == {nvtx.MESSAGE_TYPE_ASCII}",
    ]
    for name, structure in cupti_counters.PARAMETERS.items():
        c_name = re.search(rf"CUPTIAPI {name}\s*\(\s*(\w+)", headers(*COUNTER_HEADERS))[1]
        structures[c_name] = structure
    for c_name, structure in structures.items():
        for name, _ in structure._fields_:
            field = getattr(structure, name)
            facts.append(f"offsetof({c_name}, {name}) == {field.offset} && sizeof({c_name}::{name}) == {field.size}")
    includes = ["cstddef", "cupti_activity.h", "cupti_callbacks.h", *COUNTER_HEADERS, "nvtx3/nvToolsExt.h"]
    source = tmp_path / "layout.cpp"
    source.write_text(
        "\n".join([*(f"#include <{each}>" for each in includes), *(f"static_assert({each});" for each in facts)])
    )
    folder = pytest.importorskip("cuda.pathfinder").find_nvidia_header_directory("cudart")
    command = ["g++", "-std=c++17", "-fsyntax-only", f"-I{folder}", source]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[:3000]


def test_statuses_become_errors(answers):
    if answers:
        with pytest.raises(CuptiError, match="testing failed with CUPTI_ERROR_INVALID_PARAMETER") as caught:
            cupti.check(1, "testing")
        assert caught.value.status == 1
    else:
        with pytest.raises(UnavailableError, match="testing needs a driver"):
            cupti.check(cupti.Status.UNKNOWN, "testing")
    with pytest.raises(OutOfMemoryError):
        cupti.check(8, "testing")
    with pytest.raises(UnavailableError, match="NVreg_RestrictProfilingToAdminUsers"):
        cupti.check(35, "testing")


def test_a_chips_metrics_are_listed_and_checked_with_no_device(answers):
    from baracuda.cuda._counters import _Catalogue

    if not answers:
        pytest.skip("this CUPTI needs a driver")
    with contextlib.closing(_Catalogue("GH100")) as catalogue:
        assert "dram__bytes_read" in catalogue.names(None)
        assert "dram__bytes_read.sum" in catalogue.names("dram__bytes_read")
        assert len(catalogue.configuration(["dram__bytes_read.sum", "sm__inst_executed.sum"])) > 0
        with pytest.raises(ValueError, match=r"no metric 'dram__byte_read'; the nearest are \['dram__bytes_read'"):
            catalogue.configuration(["dram__byte_read.sum"])
        with pytest.raises(ValueError, match=r"not a whole metric's name; the nearest are \['dram__bytes_read\."):
            catalogue.configuration(["dram__bytes_read"])
