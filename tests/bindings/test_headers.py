"""A C++ compiler compares every prototype, enum, struct and constant of ``bindings`` with the vendors' headers."""

import ctypes
import enum
import functools
import importlib
import pkgutil
import re
import subprocess
import sys
import types
from pathlib import Path
from typing import NamedTuple

import pytest

from baracuda import bindings
from baracuda._backends.cpu.toolchain import find_compiler
from baracuda.bindings import _rocm, cufft, nvcomp
from baracuda.bindings._loader import Prototype
from baracuda.cuda._includes import toolkit_folders
from tests.bindings.facts import Headers, facts


class Library(NamedTuple):
    headers: str
    current: str = "CUDART_VERSION >= 13000"  # whether they are new enough that nothing may be missing from them
    amd: bool = False


_CUDNN = "CUDNN_VERSION >= 91900"
LIBRARIES = {
    "cublas": Library("cublas_v2.h"),
    "cublaslt": Library("cublasLt.h"),
    "cublasxt": Library("cublasXt.h"),
    "cudnn": Library("cudnn.h", _CUDNN),
    "cudnn_rnn": Library("cudnn.h", _CUDNN),
    "cufft": Library("cufft.h"),
    "cufftxt": Library("cufftXt.h"),
    "cufile": Library("cufile.h"),
    "cupti": Library("cupti_activity.h cupti_callbacks.h cupti_version.h"),
    "cupti_counters": Library("cupti_profiler_target.h cupti_profiler_host.h cupti_range_profiler.h cupti_target.h"),
    "curand": Library("curand.h"),
    "cusolver": Library("cusolverDn.h"),
    "cusolvermg": Library("cusolverMg.h"),
    "cusolversp": Library("cusolverSp.h cusolverSp_LOWLEVEL_PREVIEW.h"),
    "cusparse": Library("cusparse.h"),
    "cusparse_legacy": Library("cusparse.h"),
    "cutensor": Library("cutensor.h", "true"),
    "nccl": Library("nccl.h", "NCCL_VERSION_CODE >= 22800"),
    "npp": Library("npp.h"),
    "nvcomp": Library(
        " ".join(f"nvcomp/{each.lower()}.h" for each in (*nvcomp.CODECS, "crc32")),
        "NVCOMP_VER_MAJOR >= 6",
    ),
    "nvfatbin": Library("nvFatbin.h"),
    "nvjpeg": Library("nvjpeg.h"),
    "nvtx": Library("nvtx3/nvToolsExt.h"),
    "comgr": Library("amd_comgr/amd_comgr.h", "true", amd=True),
    "hip": Library("hip/hip_runtime_api.h", "true", amd=True),
    "hiprtc": Library("hip/hiprtc.h", "true", amd=True),
}
_MACRO = re.compile(r"^#(?:define|undef) .*\n", re.MULTILINE)
_OVERLOAD = re.compile(r"(static inline cublasStatus_t\s+cublasGemm\w+)\(")
_NVIDIA_START = "#include <cuda_runtime_api.h>\n"
_AMD_START = """
#define __HIP_PLATFORM_AMD__
#define __HIP_DISABLE_CPP_FUNCTIONS__
#if __has_include(<hip/hip_deprecated.h>)
#include <hip/hip_deprecated.h>
#else  // before ROCm 6 there was one layout of the properties, and no suffix
#define hipDeviceProp_tR0000 hipDeviceProp_t
#define hipGetDevicePropertiesR0000 hipGetDeviceProperties
#endif
"""


@functools.cache
def folders(amd):
    if amd:
        return [root / "include" for root in (*_rocm.roots(), Path("/usr")) if (root / "include").is_dir()]
    # A toolkit's headers may be of another version, so they are not mixed with the wheels'.
    wheels = [
        each for path in sys.path for part in ("nvidia/*", "cutensor") for each in Path(path).glob(f"{part}/include")
    ]
    return wheels if any((each / "cuda_runtime_api.h").exists() for each in wheels) else [*map(Path, toolkit_folders())]


def absent(library):
    wanted = [*library.headers.split(), *([] if library.amd else ["cuda_runtime_api.h", "crt/host_defines.h"])]
    return [name for name in wanted if not any((folder / name).exists() for folder in folders(library.amd))]


def run_compiler(source, amd, *options):
    includes = [f"-I{each}" for each in (Path(__file__).parent, *folders(amd)) if each != Path("/usr/include")]
    command = [*find_compiler().command, "-std=c++17", "-w", *includes, *options, "-xc++", "-"]
    return subprocess.run(command, input=source, capture_output=True, encoding="utf-8", errors="replace")


def disagreements(modules, amd=False):
    """Return what the compiler finds wrong with each of some modules, which are named as ``LIBRARIES`` are."""
    names = dict.fromkeys(name for each in modules for name in LIBRARIES[each].headers.split())
    includes = "".join(f"#include <{name}>\n" for name in (*names, "fits.h"))
    preprocessed = run_compiler((_AMD_START if amd else _NVIDIA_START) + includes, amd, "-E", "-dD", "-P")
    assert not preprocessed.returncode, preprocessed.stderr
    headers = Headers(preprocessed.stdout)
    # The macros go last, so that none is expanded twice. Overloads for C++ are renamed, so that a name has one type.
    source = _OVERLOAD.sub(r"\1_overload(", _MACRO.sub("", preprocessed.stdout))
    source += "".join(_MACRO.findall(preprocessed.stdout)) + 'using namespace ctypes;\n#line 1 "fact"\n'
    listed = [(name, fact) for name, module in modules.items() for fact in facts(module, headers)]
    source += "".join(
        f"static_assert({fact.expression or f'!({LIBRARIES[name].current})'});\n" for name, fact in listed
    )
    done = run_compiler(source, amd, "-fsyntax-only", *["-ferror-limit=0"] * ("clang" in find_compiler().version))
    wrong = {name: {} for name in modules}
    for line, message in re.findall(r"^fact:(\d+):\d+: error: (.*)", done.stderr, re.MULTILINE):
        name, fact = listed[int(line) - 1]
        wrong[name][fact.subject] = f"{message}: {fact.expression}" if fact.expression else "is not in the headers"
    assert any(wrong.values()) or not done.returncode, done.stderr[:3000]
    return wrong


@functools.cache
def all_disagreements(amd):
    """One compile serves all of a vendor's libraries, since most of its time goes to the headers that they share."""
    present = [name for name, library in LIBRARIES.items() if library.amd == amd and not absent(library)]
    return disagreements({name: importlib.import_module(f"baracuda.bindings.{name}") for name in present}, amd)


def require(library):
    if missing := absent(library):
        pytest.skip(f"{missing[0]} is not installed")
    if find_compiler() is None:
        pytest.skip("no C++ compiler")


def test_every_library_is_listed():
    assert {each.name for each in pkgutil.iter_modules(bindings.__path__) if each.name[0] != "_"} == set(LIBRARIES)


@pytest.mark.parametrize("name", LIBRARIES)
def test_the_bindings_match_the_headers(name):
    require(LIBRARIES[name])
    assert not all_disagreements(LIBRARIES[name].amd)[name]


def test_mistakes_are_found():
    require(LIBRARIES["cufft"])
    plan, number = ctypes.c_int, ctypes.POINTER(ctypes.c_int)
    mistaken = types.ModuleType(cufft.__name__)
    vars(mistaken).update(vars(cufft))
    wrong = {
        "cufftDestroy": Prototype(plan, [ctypes.c_int64]),
        "cufftCreate": Prototype(plan, [ctypes.POINTER(ctypes.c_size_t)]),
        "cufftGetVersion": Prototype(plan, [number, number]),
        "cufftSetAutoAllocation": Prototype(plan, [plan, ctypes.c_uint]),
        "cufftSetStream": Prototype(plan, [plan, ctypes.c_int64]),
        "cufftSetWorkArea": Prototype(None, [plan, ctypes.c_void_p]),
    }
    mistaken.PROTOTYPES = cufft.PROTOTYPES | wrong
    mistaken.Direction = enum.IntEnum("Direction", {"FORWARD": 1}, module=cufft.__name__)
    mistaken.Direction.__doc__ = cufft.Direction.__doc__
    fields = {"_fields_": [("y", ctypes.c_float), ("x", ctypes.c_int)], "__doc__": "``cuComplex``"}
    mistaken.Pair = type("Pair", (ctypes.Structure,), fields | {"__module__": cufft.__name__})
    assert set(disagreements({"cufft": mistaken})["cufft"]) == {*wrong, "Direction.FORWARD", "Pair.x", "Pair.y"}
