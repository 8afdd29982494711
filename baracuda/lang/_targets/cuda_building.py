"""Compiling a Python kernel for CUDA together with the PTX and the C++ that its author wrote."""

import re
from collections.abc import Iterator
from typing import Any

from baracuda._compiler.render import quoted, render_kernel
from baracuda._driver import nvrtc
from baracuda._driver.miscompiles import is_miscompiled
from baracuda.cuda._compile import Program
from baracuda.cuda._link import link
from baracuda.errors import CompileError, KernelCompileError
from baracuda.lang._log import Place
from baracuda.lang._targets.protocol import Translation
from baracuda.lang._targets.waiting import giving_up

# With LTO-IR it is the linker that makes the instructions.
_EXACT_LINKING = ("-fma=0", "-ftz=0", "-prec-div=1", "-prec-sqrt=1")
_SIGNATURE_TEST = """
#include "scalar_types.h"
#include "lang/signatures.h"
static_assert(bc::signatures::agree<{0}, decltype({1})>, "{1} does not have the types that Extern was given");
"""


def source_of(translation: Translation) -> str:
    lines = [f"#define {macro}" for macro in translation.notes.macros]
    if externs := translation.notes.externs:
        lines += ['#include "scalar_types.h"', "namespace bc::lang::linked {"]
        lines += [f'extern "C" __device__ {each._prototype(each.__name__, "void*")};' for each in externs]
        lines.append("}")
    return "\n".join([*lines, render_kernel(giving_up(translation.function), "lang/cuda.cuh")])


def build(translation: Translation, source: str, arch: str) -> bytes:
    notes = translation.notes
    if notes.exact_architecture and re.fullmatch(r"sm_(90|\d{3})", nvrtc.target(arch)):
        arch += "a"
    try:
        return _linked(notes.externs, source, arch) if notes.externs else nvrtc.compile_cubin(source, arch)
    except CompileError as error:
        if isinstance(error, KernelCompileError) or not (places := _culprit(translation, source, arch, str(error))):
            raise
        raise _at(places, error) from None


def _culprit(translation: Translation, source: str, arch: str, log: str) -> tuple[Place, ...] | None:
    """The log names a function, but gives only the assembler's own line for PTX. So that is found by trial."""
    externs, snippets = translation.notes.externs, translation.notes.ptx
    for function, places in externs.items():
        if re.search(rf"['\"]{function.__name__}['\"]", log):
            return tuple(places)
    for text, places in reversed(snippets.items()):
        source = source.replace(f"({quoted(text)} :", '("" :')
        try:
            nvrtc.compile_cubin(source, arch, ["-rdc=true"])
        except CompileError:
            continue
        return tuple(places)
    return next(iter(externs.values()), None)


def _at(places: tuple[Place, ...], error: Exception) -> KernelCompileError:
    return KernelCompileError("\n".join(map(str, (error, *places))), places[-1].filename, places[-1].lineno)


def _linked(externs: dict[Any, tuple[Place, ...]], source: str, arch: str) -> bytes:
    parts = [nvrtc.compile_cubin(source, arch, ["-dlto"]), *_images(externs, arch)]
    image = link(parts, arch=arch, options=_EXACT_LINKING)
    if is_miscompiled(image, nvrtc.capability_of(arch)):
        return link(parts, arch=arch, options=(*_EXACT_LINKING, "-Xptxas=-O0"))
    return image


def _images(externs: dict[Any, tuple[Place, ...]], arch: str) -> Iterator[bytes]:
    """Yield each piece of code once, however many of the functions come from it."""
    for part in dict.fromkeys(part for function in externs for part in function._parts):
        if not isinstance(part, Program):
            yield part
            continue
        users = [function for function in externs if part in function._parts]
        tests = "".join(
            _SIGNATURE_TEST.format(each._prototype("", "bc::signatures::Item<{}>*"), each.__name__)
            for each in users
            if len(each._parts) == 1  # and so is surely defined here
        )
        program = part._replace(
            source=f"{part.source}\n{tests}", options=(*part.options, *nvrtc.EXACT_OPTIONS, "-dlto")
        )
        try:
            yield program._replace(fingerprint=program.files_now()).compile(arch)
        except CompileError as error:
            blamed = next((each for each in users if f'"{each.__name__}' in str(error)), users[0])
            raise _at(externs[blamed], error) from None
