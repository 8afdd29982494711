"""CUDA C++ to machine code for an AMD GPU, through hiprtc and the disk cache. Needs no GPU."""

import ctypes
import functools
import os
import re
from collections.abc import Sequence
from typing import Any

from baracuda import _counters, _disk_cache, config
from baracuda.bindings import comgr, hiprtc
from baracuda.errors import ArgumentError, CompileError, UnavailableError

OPTIONS = (
    "-std=c++17",
    "-O3",
    # Fusion must not change a bit, so arithmetic is IEEE's, one rounding to each operation.
    "-ffp-contract=off",
    "-fno-gpu-flush-denormals-to-zero",
    "-fhip-fp32-correctly-rounded-divide-sqrt",
    # Kernels move elements as words of other types, and shuffle the padding of a struct along with its members.
    "-fno-strict-aliasing",
    *("-Xclang", "-no-enable-noundef-analysis"),
    # kernels/cuda_on_hip.h takes the place of HIP's header, which is nine tenths of a small compile.
    "--hiprtc-no-builtin-header",
)

_ARCHITECTURE = re.compile(r"gfx[0-9a-f]{3,4}(:sramecc[+-])?(:xnack[+-])?")


def check_architecture(arch: str) -> None:
    """Take "gfx90a", or with features, "gfx90a:sramecc+:xnack-". hiprtc would crash on one that it does not know."""
    if not isinstance(arch, str) or not _ARCHITECTURE.fullmatch(arch):
        raise ArgumentError(f"{arch!r} is not an architecture of AMD's; give one such as 'gfx90a'")
    hiprtc.library()
    library, node = comgr.library(), ctypes.c_uint64()
    if library.amd_comgr_get_isa_metadata(f"amdgcn-amd-amdhsa--{arch}".encode(), ctypes.byref(node)):
        raise UnavailableError(f"this hiprtc does not compile for {arch}; check the name, or install a later ROCm")
    library.amd_comgr_destroy_metadata(node)


@functools.cache
def identity() -> str:
    """Return what tells this compiler from another. ``hiprtcVersion`` is that of the interface, and seldom changes."""
    library = hiprtc.library()
    major, minor = ctypes.c_int(), ctypes.c_int()
    hiprtc.check(library.hiprtcVersion(ctypes.byref(major), ctypes.byref(minor)), "reading hiprtc's version")
    # The code itself is made by comgr, which is packaged apart.
    paths = path_of(library.hiprtcVersion), path_of(comgr.library().amd_comgr_get_isa_metadata)
    return " ".join([f"{major.value}.{minor.value}", *paths, *map(_disk_cache.build_of, paths)])


def path_of(function: Any) -> str:
    """Return the real path of the library that holds a function. In ROCm, its name has the release and the build."""
    found = (ctypes.c_char_p * 4)()  # a Dl_info, which starts with the path
    ctypes.CDLL(None).dladdr(ctypes.cast(function, ctypes.c_void_p), found)
    return os.path.realpath(os.fsdecode(found[0] or b""))


def compile_many(sources: Sequence[str], arch: str) -> list[bytes]:
    """Return a code object for each source, which may include files of ``kernels/``."""
    check_architecture(arch)
    # One at a time, since the library under hiprtc holds one lock throughout a compile.
    images = {source: _compile_cached(source, arch) for source in dict.fromkeys(sources)}
    return [images[source] for source in sources]


def _compile_cached(source: str, arch: str) -> bytes:
    key = _disk_cache.key("hiprtc", identity(), arch, *OPTIONS, source)
    if (image := _disk_cache.load(key)) is None:
        with _counters.timed("compile", "compile"):
            image = _compile(f'#include "cuda_on_hip.h"\n#line 1\n{source}', arch)
        _counters.report("compiles")
        _disk_cache.store(key, image)
    return image


def _compile(source: str, arch: str) -> bytes:
    library = hiprtc.library()
    flags = [os.fsencode(flag) for flag in (f"--offload-arch={arch}", *OPTIONS, f"-I{config.kernels_dir()}")]
    program = ctypes.c_void_p()
    created = library.hiprtcCreateProgram(ctypes.byref(program), source.encode(), b"kernel.hip", 0, None, None)
    hiprtc.check(created, "creating a hiprtc program")
    try:
        status = library.hiprtcCompileProgram(program, len(flags), (ctypes.c_char_p * len(flags))(*flags))
        if status in (hiprtc.Status.COMPILATION, hiprtc.Status.INVALID_OPTION):
            log = _read(program, library.hiprtcGetProgramLogSize, library.hiprtcGetProgramLog)
            raise CompileError(f"hiprtc could not compile for {arch}:", log.decode(errors="replace").rstrip("\0\n"))
        hiprtc.check(status, f"compiling for {arch}")
        return _read(program, library.hiprtcGetCodeSize, library.hiprtcGetCode)
    finally:
        library.hiprtcDestroyProgram(ctypes.byref(program))


def _read(program: ctypes.c_void_p, get_size: Any, get_content: Any) -> bytes:
    size = ctypes.c_size_t()
    hiprtc.check(get_size(program, ctypes.byref(size)), "sizing hiprtc's output")
    content = ctypes.create_string_buffer(size.value + 1)
    if size.value:
        hiprtc.check(get_content(program, content), "reading hiprtc's output")
    return content.raw[: size.value]
