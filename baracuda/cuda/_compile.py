"""Compiling users' CUDA C++."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from baracuda import _counters, _disk_cache
from baracuda._driver import nvrtc
from baracuda.cuda import _includes
from baracuda.cuda._device import Device
from baracuda.cuda._fatbin import make_fatbin
from baracuda.cuda._image import Image, restore
from baracuda.errors import ArgumentError, ArgumentTypeError, CompileError

Folders: TypeAlias = "Sequence[str | os.PathLike[str]]"


def nvrtc_version() -> tuple[int, int]:
    """Return NVRTC's version, or raise UnavailableError if it is not installed."""
    return nvrtc.version()


def compile_source(
    source: "str | os.PathLike[str]",
    *,
    arch: str | Sequence[str] | None = None,
    options: Sequence[str] = (),
    include_dirs: Folders = (),
    headers: Mapping[str, str] | None = None,
    names: Sequence[str] = (),
) -> Image:
    """Compile CUDA C++ with NVRTC, or raise CompileError with its log. Needs no GPU if ``arch`` is given.

    ``source`` is the text, or a ``pathlib.Path``. The result is a cubin for an ``arch`` such as ``"sm_90"``, by default
    the current device's. It is PTX for one such as ``"compute_90"``, or one that is newer than NVRTC; a fatbin for a
    list; and LTO-IR with the option ``-dlto``. ``options`` are NVRTC's, and so are the defaults.

    ``headers`` gives the text of files that exist only in memory. ``names`` are C++ names of kernels and variables,
    such as ``"sum<float, 4>"``: templates among them are instantiated, and the result's ``names`` has their symbols.
    """
    program = Program.of(source, options, include_dirs, headers, names)
    if isinstance(arch, list | tuple):
        return make_fatbin([program.compile(str(each)) for each in arch])
    return program.compile(Device().arch if arch is None else str(arch))


class Program(NamedTuple):
    """All that NVRTC is given, but the architecture."""

    source: str
    options: tuple[str, ...] = ()
    headers: tuple[tuple[str, str], ...] = ()
    names: tuple[str, ...] = ()
    filename: str = "kernel.cu"
    fingerprint: str | None = None  # of the files that it could include, when it was made

    @classmethod
    def of(
        cls, source: Any, options: Any = (), include_dirs: Any = (), headers: Any = None, names: Any = ()
    ) -> "Program":
        """Check a user's arguments."""
        filename = "kernel.cu"
        if isinstance(source, os.PathLike):
            filename = os.path.abspath(source)
            source = Path(source).read_text("utf-8-sig", errors="replace")
        if not isinstance(source, str):
            raise ArgumentTypeError(f"source must be a str or a pathlib.Path, not {type(source).__name__}")
        if not isinstance(headers, Mapping | None):
            raise ArgumentTypeError(f"headers must be a dict from files' names to their text, not {headers!r}")
        if isinstance(include_dirs, list | tuple):
            include_dirs = [os.fspath(each) if isinstance(each, os.PathLike) else each for each in include_dirs]
        folders = texts(include_dirs, "include_dirs", "['include']")
        for folder in folders:
            if not os.path.isdir(folder):
                raise ArgumentError(f"{folder!r}, in include_dirs, is not a folder")
        files = texts(list(headers or {}), "the names of headers", "['tile.h']")
        contents = texts(list((headers or {}).values()), "the texts of headers", "['#define TILE 16']")
        options = texts(options, "options", "['--use_fast_math']")
        names = tuple(dict.fromkeys(texts(names, "names", "['sum<float>']")))
        texts([source], "the source", "")
        if any("include" in text for text in (source, *options, *contents)):
            folders += _includes.toolkit_folders()
        options += tuple(f"--include-path={os.path.abspath(folder)}" for folder in folders)
        program = cls(source, options, tuple(zip(files, contents, strict=True)), names, filename)
        return program._replace(fingerprint=program.files_now())

    def files_now(self) -> str | None:
        return _includes.fingerprint(self.source, self.filename, dict(self.headers), self.options)

    def compile(self, arch: str) -> Image:
        """Return the image, from the disk cache if neither the program nor any header has changed."""
        target = nvrtc.target(arch)
        key = _disk_cache.key("program", nvrtc.identity(), target, json.dumps(self))
        if self.fingerprint is not None and (stored := _disk_cache.load(key)) is not None:
            return restore(stored)
        with _counters.timed("compile", "compile"):
            output = nvrtc.compile_program(self.source, arch, self.options, self.headers, self.names, self.filename)
        _counters.report("compiles")
        if not output.image:
            raise CompileError(f"NVRTC made no code for {target} with the options {list(self.options)}", output.log)
        # An option may have named another architecture, and then only the image knows it.
        named = None if any("-arch" in option for option in self.options) else target
        image = Image(output.image, arch=named, names=output.lowered, log=output.log)
        if self.fingerprint is not None and self.files_now() == self.fingerprint:
            _disk_cache.store(key, image._stored())
        return image


def texts(given: Any, what: str, example: str) -> tuple[str, ...]:
    """Check a list of strings that will be handed to C."""
    if not isinstance(given, list | tuple) or not all(isinstance(text, str) for text in given):
        raise ArgumentTypeError(f"{what} must be a list of strings, such as {example}, not {given!r}")
    for text in given:
        if "\0" in text:
            raise ArgumentError(f"there is a NUL character in {what}, at which CUDA would stop reading")
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise ArgumentError(f"{what} cannot be written in UTF-8: {error}") from None
    return tuple(given)
