"""A shader's buffers, and the functions by which it reads and writes elements of them."""

from collections.abc import Iterable
from typing import NamedTuple

from baracuda._backends.wgpu.library import signature, template, type_name, words_for
from baracuda._rounding import ceil_div
from baracuda.dtypes import DType, kind

FIRST_BINDING = 2  # after the arguments and the log
_INSTRUCTIONS = ("add", "bitwise_and", "bitwise_or", "bitwise_xor")  # WGSL's, for integers as wide as a word


class Use(NamedTuple):
    """What a shader does with a pointer or a shared array."""

    dtype: DType
    written: bool = False
    atomics: frozenset[str] = frozenset()  # "load", "cas", or an operation

    def word(self) -> int:
        """Return the bytes in the atomic words that its memory must have, or 0."""
        size = self.dtype.itemsize
        return max(size, 4) if self.atomics or (self.written and size < 4) else 0


class Placement(NamedTuple):
    """Where one launch's pointers lead. WebGPU forbids binding writable memory twice, so the source depends on it."""

    buffers: tuple[int, ...]  # for each pointer
    pages: tuple[int, ...]  # for each buffer: how many bindings it takes


def buffer_definitions(uses: dict[str, Use], placement: Placement, page_bytes: int) -> dict[str, str]:
    """``uses`` has the pointers by name."""
    definitions = {}
    binding = FIRST_BINDING
    for number, pages in enumerate(placement.pages):
        own = {
            name: use for (name, use), buffer in zip(uses.items(), placement.buffers, strict=True) if buffer == number
        }
        word = max(use.word() for use in own.values())
        buffer = f"buffer{number}"
        names = [buffer] if pages == 1 else [f"{buffer}page{page}" for page in range(pages)]
        for name in names:
            declaration = f"var<storage, read_write> {name}: array<{_word_type(word)}>;\n"
            definitions[name] = f"@group(0) @binding({binding}) {declaration}"
            definitions |= _accessors(name, word)
            binding += 1
        if pages > 1:
            definitions |= _paged(_accessors(buffer, word), buffer, names, page_bytes)
        for name, use in own.items():
            definitions |= _pointer(name, use, buffer, word, f"p.start_{name}")
    return definitions


def shared_definitions(name: str, use: Use, length: int) -> dict[str, str]:
    """For a shared array whose elements are atomic, or smaller than a word."""
    word = use.word()
    count = ceil_div(length * use.dtype.itemsize, word)
    declaration = {name: f"var<workgroup> {name}: array<{_word_type(word)}, {count}>;\n"}
    return declaration | _accessors(name, word) | _pointer(name, use, name, word, "0u")


def _word_type(word: int) -> str:
    return f"atomic<u{8 * word}>" if word else "u32"


def _accessors(buffer: str, word: int) -> dict[str, str]:
    words = {"B": buffer, "W": f"u{8 * word}", "SIZE": f"{word}u"}
    return template("atomic buffer" if word else "plain buffer", words)


def _paged(accessors: dict[str, str], buffer: str, pages: Iterable[str], page_bytes: int) -> dict[str, str]:
    """Return accessors that pass each call on to the binding which has that byte."""
    definitions = {}
    for name, text in accessors.items():
        parameters, result = signature(text)
        arguments = ", ".join([f"at % {page_bytes}u", *(each for each, _ in parameters[1:])])
        lines = [text[: text.index("{") + 1], *([f"    var result: {result};"] if result else [])]
        for number, page in enumerate(pages):
            call = f"{'result = ' if result else ''}{name.removesuffix(buffer)}{page}({arguments});"
            lines.append(f"    if at / {page_bytes}u == {number}u {{ {call} }}")
        definitions[name] = "\n".join([*lines, *(["    return result;"] if result else []), "}\n"])
    return definitions


def _pointer(name: str, use: Use, buffer: str, word: int, start: str) -> dict[str, str]:
    size, element = use.dtype.itemsize, type_name(use.dtype)
    words = words_for(element) | {"P": name, "B": buffer, "W": f"u{8 * word}", "WORD": f"{8 * word}u"}
    words |= {"SIZE": f"{size}u", "START": start}
    extent = element if kind(use.dtype) == "c" else {4: "a word", 8: "two words"}.get(size, "less than a word")
    definitions = template("pointer", words) | template(f"pointer to {extent}", words)
    if use.atomics:
        definitions |= template("atomic pointer", words)
    for operation in use.atomics - {"load", "cas"}:
        single = operation in _INSTRUCTIONS and kind(use.dtype) in "iu" and size == word
        definitions |= template("atomic instruction" if single else "atomic loop", words | {"OPERATION": operation})
    return definitions
