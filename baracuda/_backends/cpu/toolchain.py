"""Turns C++ source into loaded libraries, with the system's compiler."""

import _ctypes
import contextlib
import ctypes
import functools
import itertools
import json
import os
import platform
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import weakref
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from baracuda import _counters, _disk_cache, config
from baracuda._backends.loaded import Loaded
from baracuda.errors import CompileError, UnavailableError

_LOADING = "baracuda-library-"
_ABANDONED_SECONDS = 60
_ROOM_BYTES = 1 << 20  # more than a compile takes
_SEARCH_PATHS = ("CPATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH", "COMPILER_PATH", "GCC_EXEC_PREFIX", "SDKROOT")
_INCLUDE = re.compile(r'\binclude\b(?: (<math\.h>)| "(\w[\w/]*\.\w+)")?')
_FEATURE_FIELDS = ("vendor_id", "model", "flags", "Features", "CPU implementer", "CPU part", "cpu\t", "isa")

# The compiler would fold these with its own arithmetic, so a result would depend on what was fused with what.
_INEXACT = (
    *("exp", "exp2", "exp10", "expm1", "log", "log2", "log10", "log1p", "pow", "cbrt", "hypot", "erf", "erfc"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
    *("sincos", "lgamma", "tgamma"),
)
_REQUIRED_FLAGS = (
    *("-std=c++17", "-O3", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math", "-fwrapv"),
    *("-fno-strict-aliasing", "-fno-exceptions", "-fno-rtti", "-fno-threadsafe-statics", "-fPIC", "-shared", "-pipe"),
    *(f"-fno-builtin-{name}{suffix}" for name in _INEXACT for suffix in ("", "f")),
    *(["-static"] if sys.platform == "win32" else []),  # Python does not look on the PATH for the compiler's own DLLs
)
_PROBE = """
#include "prelude.h"
extern "C" double probe(double x) { return bc::op::exp(bc::cast<double>(bc::cast<bc::f16>(x))); }
"""

_loaded: Loaded[tuple[str, tuple[str, ...]], ctypes.CDLL] = Loaded(256)  # by source and extra flags


class _NoRoomError(UnavailableError):
    def __init__(self, failure: object) -> None:
        super().__init__(
            f"neither the temporary folder nor the kernel cache can hold a compiled kernel ({failure}): free some "
            "space, or set TMPDIR to a folder that can be written"
        )


class Compiler(NamedTuple):
    command: tuple[str, ...]
    version: str
    flags: tuple[str, ...]


@functools.cache
def find_compiler() -> Compiler | None:
    """Return the first of ``$CXX``, g++, clang++ and c++ that makes a library which this process can load."""
    for spelling in (os.environ.get("CXX", ""), "g++", "clang++", "c++"):
        with contextlib.suppress(OSError, ValueError):
            words = shlex.split(spelling.replace("\\", "/") if sys.platform == "win32" else spelling)
            words = [spelling] if os.path.isfile(spelling) else words  # a path may have spaces
            program = shutil.which(words[0]) if words else None
            if program and (compiler := _examine((program, *words[1:]))):
                return compiler
    return None


def build(sources: Sequence[str], extra_flags: Sequence[str] = ()) -> list[ctypes.CDLL]:
    """Compile and load each source, in parallel and through the caches. A source may include files of ``kernels/``.

    A library is unloaded when its last reference goes, so keep it for as long as an address in it is in use.
    """
    extra = tuple(extra_flags)
    keys = [(source, extra) for source in sources]
    return _loaded.fetch(keys, lambda missing: _build_missing([source for source, _ in missing], extra))


def _build_missing(sources: list[str], extra_flags: tuple[str, ...]) -> list[ctypes.CDLL]:
    compiler = find_compiler()
    if compiler is None:
        raise UnavailableError("no working C++ compiler was found: install g++ or clang++, or name one in $CXX")
    compiler = compiler._replace(flags=compiler.flags + extra_flags)
    keys = {source: "" if _has_other_headers(source) else _cache_key(compiler, source) for source in sources}

    libraries = {}
    for source in sources:
        if keys[source] and (image := _disk_cache.load(keys[source])):
            # One that does not load came from a system with other libraries, and is replaced below.
            with contextlib.suppress(UnavailableError):
                libraries[source] = _load(image)

    def compile_and_load(source: str) -> ctypes.CDLL:
        image = _compile(compiler, source)
        if keys[source]:
            _disk_cache.store(keys[source], image)
        return _load(image)

    uncached = [source for source in sources if source not in libraries]
    executor = ThreadPoolExecutor(thread_name_prefix="baracuda-compile")
    try:
        built: Iterator[ctypes.CDLL] = map(compile_and_load, uncached)
        if len(uncached) > 1:
            with contextlib.suppress(RuntimeError):  # no threads are to be had once the interpreter is exiting
                built = executor.map(compile_and_load, uncached)
        for source in uncached:
            with _counters.timed("compile", "compile"):
                libraries[source] = next(built)
            _counters.report("compiles")
    finally:
        executor.shutdown(wait=False, cancel_futures=True)
    return [libraries[source] for source in sources]


def _cache_key(compiler: Compiler, subject: str) -> str:
    machine = (_cpu_features(), _glibc_minor_version(), [os.environ.get(name) for name in _SEARCH_PATHS])
    return _disk_cache.key("cpu", repr(compiler), repr(machine), subject)


def _has_other_headers(source: str) -> bool:
    """Whether it may include a file whose changes no key would show, as a user's FFT callback can."""
    return any(
        not (standard or (name and (config.kernels_dir() / name).is_file()))
        for standard, name in _INCLUDE.findall(source)
    )


@functools.cache
def _cpu_features() -> str:
    """Text that differs between any two processors for which native code could differ."""
    try:
        with open("/proc/cpuinfo", encoding="utf-8") as lines:
            first_processor = itertools.takewhile(str.strip, lines)
            features = "".join(line for line in first_processor if line.startswith(_FEATURE_FIELDS))
    except OSError:
        features = ""
    return f"{platform.system()} {platform.machine()} {features or platform.node()}"


def _glibc_minor_version() -> str | None:
    try:
        return (os.confstr("CS_GNU_LIBC_VERSION") or "").split(".")[1]
    except (AttributeError, IndexError, OSError, ValueError):
        return None


def _optional_flags() -> list[tuple[str, ...]]:
    """Return groups of flags, each of which is used if the compiler takes it."""
    x86 = platform.machine().lower() in ("x86_64", "amd64")
    groups: list[tuple[str, ...]] = [("-march=native",), ("-mprefer-vector-width=512",)] if x86 else [("-mcpu=native",)]
    if x86 and sys.platform == "win32":
        groups[0] += ("-Wa,-muse-unaligned-vector-move",)  # GCC there spills AVX registers to an unaligned stack
    groups.append(("-fno-gnu-unique",))  # unique symbols are shared between libraries, and prevent unloading
    groups.append(("-fno-semantic-interposition",))
    # GCC 12 splits a loop that copies structs (complex numbers, halves) into memcpy calls in the wrong order.
    groups.append(("-fno-tree-loop-distribution", "-fno-tree-loop-distribute-patterns"))
    groups.append(("-nodefaultlibs", "-Wl,-z,defs", "-lm", "-lc", "-lgcc"))  # libstdc++ is most of a link's time
    if x86 and (minor := _glibc_minor_version()):
        groups.append((f"-DBC_LIBMVEC={minor}", "-lmvec"))
    return groups


def _examine(command: tuple[str, ...]) -> Compiler | None:
    """Find the best flags that work for a compiler, or return None if none do."""
    status, version = _run([*command, "--version"])
    if status != 0:
        return None
    groups = _optional_flags()
    plain = Compiler(command, f"{version.strip()}\n{_disk_cache.build_of(command[0])}", _REQUIRED_FLAGS)
    best = plain._replace(flags=sum(groups, _REQUIRED_FLAGS))
    key = _cache_key(best, "working flags")
    if remembered := _disk_cache.load(key):
        return plain._replace(flags=tuple(json.loads(remembered)))
    verdicts = [_works(best)]
    if not verdicts[0]:
        if not _works(plain):
            return None
        best = plain
        for group in groups:
            verdicts.append(_works(trial := best._replace(flags=best.flags + group)))
            best = trial if verdicts[-1] else best
    if None not in verdicts:
        _disk_cache.store(key, json.dumps(best.flags).encode())
    return best


def _works(compiler: Compiler) -> bool | None:
    """Return None if a full disk leaves that unknown, so that it does not cost every later process its flags."""
    try:
        probe = _load(_compile(compiler, _PROBE))["probe"]  # as an attribute it would make a cycle, and linger
    except _NoRoomError:
        return None
    except (CompileError, UnavailableError, AttributeError):
        return False
    probe.restype = ctypes.c_double
    return probe(ctypes.c_double(0)) == 1


def _run(command: list[str], folder: str | None = None) -> tuple[int, str]:
    environment = None if folder is None else os.environ | {"TMPDIR": folder}
    # In a session of its own, the compiler does not see the terminal's Ctrl-C, which would look like a failure.
    with subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=environment,
        start_new_session=True,
    ) as process:
        try:
            output, _ = process.communicate()
        except BaseException:
            with contextlib.suppress(OSError):
                if sys.platform == "win32":
                    process.terminate()
                else:
                    os.killpg(process.pid, signal.SIGTERM)
            raise
    return process.returncode, output.decode(errors="replace")


def _workplaces() -> Iterator[Path | None]:
    """Yield the parents to try for a folder of our own. The temporary folder may be full, read-only or noexec."""
    yield None
    if folder := _disk_cache.private_folder():
        yield folder


def _compile(compiler: Compiler, source: str) -> bytes:
    failures = []
    for parent in _workplaces():
        try:
            return _compile_in(parent, compiler, source)
        except OSError as error:
            failures.append(str(error))
    raise _NoRoomError(failures[0])


def _compile_in(parent: Path | None, compiler: Compiler, source: str) -> bytes:
    with tempfile.TemporaryDirectory(prefix="baracuda-", dir=parent, ignore_cleanup_errors=True) as folder:
        text, library = Path(folder, "kernel.cpp"), Path(folder, "kernel.so")
        text.write_text(source, encoding="utf-8")
        # The source comes first: a linker drops the libraries that nothing before them needs.
        arguments = [str(text), "-o", str(library), "-I", str(config.kernels_dir()), *compiler.flags]
        try:
            status, log = _run([*compiler.command, *arguments], folder)
        except OSError as error:
            raise UnavailableError(f"cannot run {compiler.command[0]} ({error}): name a compiler in $CXX") from error
        if status != 0 or not library.exists():
            library.write_bytes(bytes(_ROOM_BYTES))  # which raises if it was the disk that failed
            raise CompileError(f"{compiler.command[0]} failed with status {status}", log)
        return library.read_bytes()


def _load(image: bytes) -> ctypes.CDLL:
    """Load a library from a private copy, which neither a read-only cache nor its eviction can disturb."""
    failures, written = [], False
    for parent in _workplaces():
        try:
            with tempfile.TemporaryDirectory(prefix=_LOADING, dir=parent, ignore_cleanup_errors=True) as folder:
                path = Path(folder, "kernel.so")
                path.write_bytes(image)
                written = True
                library = ctypes.CDLL(str(path))
        except OSError as error:
            failures.append(str(error))
            continue
        weakref.finalize(library, _unload, library._handle, folder).atexit = False  # other threads may be running it
        if sys.platform == "win32":
            _remove_abandoned(Path(folder).parent)
        return library
    if not written:
        raise _NoRoomError(failures[0])
    raise UnavailableError(
        f"a compiled kernel could not be loaded ({failures[0]}): set TMPDIR to a folder that allows execution"
    )


def _unload(handle: int, folder: str) -> None:
    if sys.platform == "win32":
        _ctypes.FreeLibrary(handle)
        shutil.rmtree(folder, ignore_errors=True)
    else:
        _ctypes.dlclose(handle)


@functools.cache
def _remove_abandoned(parent: Path) -> None:
    """Windows deletes no library while it is loaded, so each process leaves its last ones to the next."""
    for folder in parent.glob(f"{_LOADING}*"):
        with contextlib.suppress(OSError):
            if time.time() - folder.stat().st_mtime > _ABANDONED_SECONDS:  # a newer one may be about to be loaded
                shutil.rmtree(folder)
