import ctypes
import os
import re
import subprocess
import sys
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_void_p
from pathlib import Path

import pytest

from baracuda._backends.cpu.toolchain import find_compiler
from baracuda.bindings import _rocm, comgr, hip, hiprtc
from baracuda.errors import UnavailableError
from tests.bindings.headers import assert_enum_matches, declared_prototype

HANDLES = ("hipDeviceptr_t", "hipStream_t", "hipModule_t", "hipFunction_t", "hiprtcProgram")
C_TYPES = {
    **dict.fromkeys(("hipError_t", "hiprtcResult", "hipFunction_attribute", "int"), c_int),
    **dict.fromkeys((*HANDLES, "void*"), c_void_p),
    **{f"{name}*": POINTER(c_void_p) for name in (*HANDLES, "void*")},
    **dict.fromkeys(("hipDeviceProp_t*", "hipDeviceProp_tR0000*"), POINTER(hip.DeviceProperties)),
    "int*": POINTER(c_int),
    "unsigned int": ctypes.c_uint,
    "unsigned char": ctypes.c_ubyte,
    "size_t": c_size_t,
    "size_t*": POINTER(c_size_t),
    "char*": c_char_p,
    "char**": POINTER(c_char_p),
}


def header(*names):
    """Return the text of those that exist, as ``declared_prototype`` takes it."""
    folders = [root / "include/hip" for root in (*_rocm.roots(), Path("/usr"))]
    folder = next((each for each in folders if (each / "hiprtc.h").exists()), None)
    if folder is None:
        pytest.skip("HIP's headers are not installed")
    text = "".join((folder / name).read_text(errors="replace") for name in names if (folder / name).exists())
    text = re.sub(r"/\*.*?\*/|//[^\n]*|\bconst\b|__dparm\(.*?\)", "", text, flags=re.DOTALL)
    return re.sub(r"\b(hip\w+\s*\()", r" THEAPI \1", text)


def runtime_header():
    text = header("hip_deprecated.h", "hip_runtime_api.h")
    # Before ROCm 6 there was one layout of the properties, and no suffix.
    return text if "R0000" in text else re.sub("hipGetDeviceProperties|hipDeviceProp_t", r"\g<0>R0000", text)


@pytest.mark.parametrize("binding", [hip, hiprtc], ids=["hip", "hiprtc"])
def test_prototypes_match_the_header(binding):
    text = runtime_header() if binding is hip else header("hiprtc.h")
    for name, prototype in binding.PROTOTYPES.items():
        if prototype.parameters:
            assert prototype == declared_prototype(text, name, C_TYPES), name
        else:
            assert re.search(rf"hipError_t\s+THEAPI {name}\((void)?\);", text)


def test_constants_match_the_header():
    assert_enum_matches(runtime_header(), hip.Status, "hipError")
    attributes = re.findall(r"HIP_FUNC_ATTRIBUTE_(\w+)", header("driver_types.h"))
    assert [attributes[each] for each in hip.FunctionAttribute] == [each.name for each in hip.FunctionAttribute]
    assert_enum_matches(header("hiprtc.h"), hiprtc.Status, "HIPRTC_ERROR_")


def test_the_properties_lie_as_in_the_header():
    text, ours = runtime_header(), hip.DeviceProperties
    if (compiler := find_compiler()) is None:
        pytest.skip("no C++ compiler")
    source = "using size_t = __SIZE_TYPE__;"
    for name in ("hipDeviceArch_t", "hipDeviceProp_tR0000"):
        source += re.search(rf"typedef struct[^{{;]*{{[^}}]*}} {name};", text)[0]
    source += f"static_assert(sizeof(hipDeviceProp_tR0000) == {ctypes.sizeof(ours)});"
    for name in (name for name, _ in ours._fields_ if not name.startswith("_")):
        source += f"static_assert(__builtin_offsetof(hipDeviceProp_tR0000, {name}) == {getattr(ours, name).offset});"
        source += f"static_assert(sizeof(hipDeviceProp_tR0000::{name}) == {getattr(ours, name).size});"
    subprocess.run([*compiler.command, "-std=c++17", "-fsyntax-only", "-xc++", "-"], input=source.encode(), check=True)


def test_the_code_object_manager_matches_its_header():
    paths = [path for root in _rocm.roots() if (path := root / "include/amd_comgr/amd_comgr.h").exists()]
    if not paths:
        pytest.skip("amd_comgr.h is not installed")
    text = re.sub(r"/\*.*?\*/|\bconst\b|AMD_COMGR_VERSION_\w+", "", paths[0].read_text(), flags=re.DOTALL)
    assert re.search(r"{\s*uint64_t handle;\s*} amd_comgr_metadata_node_t;", text)
    node = "amd_comgr_metadata_node_t"
    c_types = C_TYPES | {"amd_comgr_status_t": c_int, node: ctypes.c_uint64, f"{node}*": POINTER(ctypes.c_uint64)}
    for name, prototype in comgr.PROTOTYPES.items():
        assert prototype == declared_prototype(text, name, c_types), name


# conda's runtime needs conda's C++ library, so it is tried in a process that starts with that.
_WITH_THE_REAL_RUNTIME = """
import baracuda as bc
from baracuda._backends.hip import devices
from baracuda.bindings import hip, hiprtc

print(devices.runtime_version()[0] in range(6, 20), devices.device_count())
for attempt in lambda: hip.check(100, "a"), lambda: hip.check(2, "b"), lambda: hiprtc.check(6, "c"), \\
        lambda: bc.zeros(1, device="hip"):
    try:
        attempt()
    except bc.Error as error:
        print(type(error).__name__, error)
"""


def test_the_real_runtime_loads_and_says_what_is_missing():
    root = next((root for root in _rocm.roots() if (root / "lib/libamdhip64.so").exists()), None)
    if root is None:
        pytest.skip("the HIP runtime is not installed")
    environment = os.environ | {"LD_PRELOAD": " ".join(map(str, root.glob("lib/libstdc++.so.6")))}
    command = [sys.executable, "-c", _WITH_THE_REAL_RUNTIME]
    lines = subprocess.check_output(command, env=environment | {"HIP_VISIBLE_DEVICES": "-1"}, text=True).splitlines()
    assert lines[:2] == ["True 0", "HipError a failed with hipErrorNoDevice"]
    assert lines[2].startswith("OutOfMemoryError b failed with hipErrorOutOfMemory")
    assert lines[3] == "HipError c failed with HIPRTC_ERROR_COMPILATION"
    assert lines[4].startswith("UnavailableError the HIP runtime finds no AMD GPU")


def test_the_roots_are_tried_in_order(monkeypatch, tmp_path):
    for name in ("ROCM_PATH", "HIP_PATH", "CONDA_PREFIX"):
        monkeypatch.setenv(name, str(tmp_path / name))
    assert [root.name for root in _rocm.roots()[:3]] == ["ROCM_PATH", "HIP_PATH", "CONDA_PREFIX"]
    with pytest.raises(UnavailableError, match=r"Something was not found; install ROCm.*hip-runtime-amd"):
        _rocm.load("something", "Something", {})
    (tmp_path / "HIP_PATH/lib").mkdir(parents=True)
    (tmp_path / "HIP_PATH/lib/libsomething.so.6").write_bytes(b"damaged")
    with pytest.raises(UnavailableError, match=r"could not be loaded \(.*HIP_PATH/lib/libsomething.so.6"):
        _rocm.load("something", "Something", {})
