"""CUDA C++ to machine code, through NVRTC and the disk cache. Needs neither a driver nor a GPU."""

import contextlib
import ctypes
import functools
import os
import re
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

from baracuda import _counters, _disk_cache, config
from baracuda._driver import status
from baracuda._driver.miscompiles import CHECKS, is_miscompiled, loses_negation
from baracuda._workers import share, threads_for
from baracuda.bindings._loader import path_of
from baracuda.errors import ArgumentError, CompileError, NvrtcError, UnavailableError

# Fusion must not change a bit, so arithmetic is IEEE's, one rounding to each operation.
EXACT_OPTIONS = ("--std=c++17", "--fmad=false", "--ftz=false", "--prec-div=true", "--prec-sqrt=true")

_INVALID_OPTION = 5
_COMPILATION = 6
_BUILTINS_MISSING = 7
_MAX_THREADS = 8


@functools.cache
def _library() -> Any:
    nvrtc = status.import_bindings("nvrtc")
    try:
        nvrtc.nvrtcVersion()
    except (RuntimeError, OSError) as error:
        raise UnavailableError(f"NVRTC, CUDA's run-time compiler, was not found; {status.INSTALL_EXTRA}") from error
    return nvrtc


def _check(result: tuple[Any, ...], action: str) -> Any:
    if result[0] == _BUILTINS_MISSING:
        raise UnavailableError(f"NVRTC cannot find its nvrtc-builtins library; {status.INSTALL_EXTRA}")
    if result[0]:
        raise NvrtcError(f"{action} failed with {result[0].name}", int(result[0]))
    return result[1] if len(result) == 2 else result[1:]


@functools.cache
def version() -> tuple[int, int]:
    """Return NVRTC's major and minor version, or raise UnavailableError."""
    major, minor = _check(_library().nvrtcVersion(), "reading NVRTC's version")
    return major, minor


@functools.cache
def identity() -> str:
    """Return what tells this compiler from any other. Its version leaves out the updates, which mend wrong code."""
    return f"{version()} {_disk_cache.build_of(path_of('nvrtc'))}"


@functools.cache
def architectures() -> tuple[int, ...]:
    """Return the compute capabilities that NVRTC compiles for, such as 90, in rising order."""
    return tuple(sorted(_check(_library().nvrtcGetSupportedArchs(), "listing NVRTC's architectures")))


def capability_of(arch: str) -> int:
    """Check an architecture's name, and return its number."""
    match = re.fullmatch(r"(?:sm|compute)_(\d+)[af]?", arch)
    if match is None:
        raise ArgumentError(f"{arch!r} is not an architecture; give one such as 'sm_90'")
    return int(match[1])


def target(arch: str) -> str:
    """Return ``arch`` if NVRTC knows it, or else the newest virtual architecture whose PTX runs on it."""
    capability = capability_of(arch)
    if capability in architectures():
        return arch
    older = [known for known in architectures() if known < capability]
    if not older:
        raise UnavailableError(
            f"NVRTC {version()[0]}.{version()[1]} compiles for sm_{architectures()[0]} and later, not for {arch}; "
            'for an older GPU, run `pip install ".[cuda12]"` in a clone of Baracuda'
        )
    return f"compute_{older[-1]}"


def compile_cubin(source: str, arch: str, options: Sequence[str] = ()) -> bytes:
    """Compile one of our own kernels with exact arithmetic. It may include files of ``kernels/``.

    The result is PTX, which the driver finishes, if ``arch`` is newer than NVRTC.
    """
    return compile_many([source], arch, options)[0]


def compile_many(sources: Sequence[str], arch: str, options: Sequence[str] = ()) -> list[bytes]:
    """Like ``compile_cubin``, with the sources that are not on disk compiled in parallel."""
    # Our kernels use no textures and no device runtime. Not declaring those saves a fifth of a small compile.
    minimal = ("-minimal",) if version() >= (12, 4) else ()
    return compile_cached(sources, arch, (*EXACT_OPTIONS, *minimal, *options))


def compile_cached(sources: Sequence[str], arch: str, options: Sequence[str]) -> list[bytes]:
    """Compile with just these options; with ``-dlto``, to LTO-IR. The cache sees no header but ``kernels/``'s."""
    settings = "nvrtc", identity(), CHECKS, target(arch), *options
    keys = {source: _disk_cache.key(*settings, source) for source in sources}
    images = {source: image for source, key in keys.items() if (image := _disk_cache.load(key)) is not None}
    missing = [source for source in keys if source not in images]
    threads = threads_for(len(missing), _MAX_THREADS)
    with _counters.timed("compile", "compile") if missing else contextlib.nullcontext():
        compiled = share(lambda source, _: _compile(source, arch, options), missing, threads)
    for source, image in zip(missing, compiled, strict=True):
        _counters.report("compiles")
        _disk_cache.store(keys[source], image)
        images[source] = image
    return [images[source] for source in sources]


def _compile(source: str, arch: str, options: Sequence[str]) -> bytes:
    output, capability = compile_program(source, arch, options), capability_of(arch)
    if is_miscompiled(output.image, capability) or loses_negation(output.image, output.ptx, capability, version()):
        return compile_program(source, arch, (*options, "--ptxas-options=-O0")).image
    return output.image


class Output(NamedTuple):
    image: bytes
    log: str
    lowered: dict[str, str]  # the symbol of each name expression
    ptx: bytes = b""  # what the image was assembled from, if it is a cubin


def compile_program(
    source: str,
    arch: str,
    options: Sequence[str],
    headers: Sequence[tuple[str, str]] = (),
    names: Sequence[str] = (),
    filename: str = "kernel.cu",
) -> Output:
    """Run NVRTC once. ``headers`` are pairs of a name and a text, and ``names`` are C++ name expressions."""
    nvrtc = _library()
    chosen = target(arch)
    flags = [f"--gpu-architecture={chosen}", *options, f"--include-path={config.kernels_dir()}"]
    texts, files = [text.encode() for _, text in headers], [os.fsencode(name) for name, _ in headers]
    created = nvrtc.nvrtcCreateProgram(source.encode(), os.fsencode(filename), len(headers), texts, files)
    program = _check(created, "creating an NVRTC program")
    try:
        for name in names:
            _check(nvrtc.nvrtcAddNameExpression(program, name.encode()), f"adding the name {name!r}")
        result = nvrtc.nvrtcCompileProgram(program, len(flags), [_encoded(flag) for flag in flags])
        log = _read(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog).decode(errors="replace")
        log = log.rstrip("\0\n")
        if result[0] in (_COMPILATION, _INVALID_OPTION):
            raise CompileError(f"NVRTC could not compile for {chosen}:", log)
        _check(result, "compiling")
        ptx = b""
        if "-dlto" in options or "--dlink-time-opt" in options:
            image = _read(program, nvrtc.nvrtcGetLTOIRSize, nvrtc.nvrtcGetLTOIR)
        elif chosen.startswith("compute"):
            image = _read(program, nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX)
        else:
            image = _read(program, nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN)
            ptx = _read(program, nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX)
        lowered = {
            name: _check(nvrtc.nvrtcGetLoweredName(program, name.encode()), f"lowering {name!r}").decode()
            for name in names
        }
        return Output(image, log, lowered, ptx)
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _encoded(flag: str) -> bytes:
    """On Windows, NVRTC opens files by names in the system's code page. A folder with none there has a short name."""
    if sys.platform == "win32" and not flag.isascii():
        with contextlib.suppress(UnicodeEncodeError):
            return flag.encode("mbcs")
        option, equals, folder = flag.partition("=")
        short = ctypes.create_unicode_buffer(len(folder) + 1024)
        if ctypes.windll.kernel32.GetShortPathNameW(folder, short, len(short)):
            return os.fsencode(option + equals + short.value)
    return os.fsencode(flag)


def _read(program: Any, get_size: Any, get_content: Any) -> bytes:
    content = bytearray(_check(get_size(program), "sizing NVRTC's output"))
    if content:
        _check(get_content(program, content), "reading NVRTC's output")
    return bytes(content)
