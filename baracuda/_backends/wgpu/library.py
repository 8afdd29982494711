"""The functions of ``kernels/wgsl/``, and the choice of those that one shader needs.

WGSL has no generics, overloads or includes, so a function's name ends with its types, and a line that starts with ``#``
says how to write out the definitions below it. Of two with one name, the earlier counts.

- ``#for T in floats, S in i32 i64``: once for each choice. After an underscore ``T`` becomes a name such as ``f16``,
  and elsewhere the type that holds it. With it come ``U`` for the unsigned type of its bits, ``W`` for the type that
  computes with it, ``R`` for a complex number's parts, and ``BITS``.
- ``#once``: as they are. ``#unless f64``: the same, but only on an adapter that has no such type.
- ``#template name``: when a shader asks, with its own words.
"""

import functools
import itertools
import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from baracuda import config
from baracuda._ops.composed import FORMULAS, Call, Formula
from baracuda._ops.table import OPS
from baracuda._ops.typing_rules import resolve
from baracuda.dtypes import FACTS, FLOAT8, DType, kind
from baracuda.errors import DTypeError

_GROUPS = {"integers": "i32 u32 i64 u64", "floats": "f32 f64", "complexes": "c64 c128"}
_HOLDERS = {"i8": "i32", "i16": "i32", "u8": "u32", "u16": "u32", "f16": "f32", "bf16": "f32"}
_SUFFIXES = {"i32": "i", "u32": "u", "i64": "li", "u64": "lu"}
_PARTS = {"c64": "f32", "c128": "f64"}
# A function that a type lacks is that of the next wider one, with its result rounded.
_WIDER = _HOLDERS | {"f32": "f64", "c64": "c128"}
_DTYPES = {facts.c_name: dtype for dtype, facts in FACTS.items() if dtype not in FLOAT8}

_DIRECTIVE = re.compile(r"^#(.*)\n", re.MULTILINE)
_DEFINITION = re.compile(r"^(?:@.*\) )?(?:fn|const|struct|var<.*?>) (\w+).*\n(?:[ })].*\n)*", re.MULTILINE)
_COMMENT = re.compile(r"^ *//.*\n", re.MULTILINE)
_PLACEHOLDER = re.compile(r"(_?)(?<![A-Za-z0-9])([A-Z]+)(?![A-Za-z0-9])")
_IDENTIFIER = re.compile(r"\b[A-Za-z]\w*")
_WIDENABLE = re.compile(rf"(\w+)_({'|'.join(_WIDER)})(_i32|_i64)?")
_SIGNATURE = re.compile(r"fn \w+\((.*?)\)(?: -> (\S+))? \{")

Words = Mapping[str, str]


def type_name(dtype: DType) -> str:
    return FACTS[dtype].c_name


def held_as(name: str) -> str:
    """Return the name of the type whose variables hold this one."""
    return _HOLDERS.get(name, name)


def spelled(name: str) -> str:
    """Return WGSL's type for a variable of this one."""
    return f"vec2<{_PARTS[name]}>" if name in _PARTS else held_as(name)


def constant(value: Any) -> str:
    """Spell a NumPy scalar."""
    letter, name = kind(value.dtype), type_name(value.dtype)
    if letter == "b":
        return "true" if value else "false"
    if letter == "c":
        return f"vec2({constant(value.real)}, {constant(value.imag)})"
    if letter in "iu":
        suffix = _SUFFIXES[held_as(name)]
        text = f"{value}{suffix}" if value >= 0 else f"(~{~int(value)}{suffix})"
        return f"copy_{name}({text})" if value.itemsize == 8 else text  # wgpu fails to fold casts of these
    # As bits, since WGSL has no infinity, and would simplify or refuse arithmetic on what it knows.
    bits = f"{int.from_bytes(value.tobytes(), 'little'):#x}{'lu' if value.itemsize == 8 else 'u'}"
    return f"{'decode' if value.itemsize < 4 else 'from_bits'}_{name}({bits} /* {value} */)"


def kept(text: str, dtype: DType) -> str:
    """Hide a float's origin from the compiler, so that it is rounded as it would be if it were stored."""
    return f"keep_{type_name(dtype)}({text})" if kind(dtype) in "fc" and dtype.itemsize > 2 else text


def words_for(name: str) -> dict[str, str]:
    bits = 8 * _DTYPES[name].itemsize
    return {"T": name, "U": f"u{max(bits, 32)}", "W": held_as(name), "BITS": f"{bits}u"}


def signature(definition: str) -> tuple[list[list[str]], str | None]:
    """Return each parameter's name and type, and the result's type."""
    match = _SIGNATURE.match(definition)
    assert match is not None
    return [each.split(": ") for each in match[1].split(", ") if each], match[2]


def _filled(text: str, words: Words) -> str:
    def replace(match: re.Match[str]) -> str:
        word = words.get(match[2], match[2])
        return f"_{word}" if match[1] else spelled(word)

    return _PLACEHOLDER.sub(replace, text) if words else text


def _choices(directive: str) -> Iterator[Words]:
    letters, options = [], []
    for clause in directive.removeprefix("for ").split(", "):
        letter, _, *listed = clause.split()
        letters.append(letter)
        options.append([each for name in listed for each in _GROUPS.get(name, name).split()])
    for names in itertools.product(*options):
        words = words_for(names[0]) | dict(zip(letters, names, strict=True))
        parts = [_PARTS[name] for name in names if name in _PARTS]
        yield words | {"R": parts[-1]} if parts else words


@functools.cache
def _sections() -> list[tuple[str, list[tuple[str, str]]]]:
    """Return each directive, with the names and texts of its definitions."""
    sections = []
    for path in sorted((config.kernels_dir() / "wgsl").glob("*.wgsl")):
        pieces = ["once", *_DIRECTIVE.split(_COMMENT.sub("", path.read_text()))]
        for directive, text in zip(pieces[::2], pieces[1::2], strict=True):
            sections.append((directive, [(match[1], match[0]) for match in _DEFINITION.finditer(text)]))
    return sections


def template(name: str, words: Words) -> dict[str, str]:
    """Return a template's definitions, by name."""
    definitions = next(each for directive, each in _sections() if directive == f"template {name}")
    return {_filled(own, words): _filled(text, words) for own, text in definitions}


def _composed(name: str) -> str | None:
    """Return the function of this name, if it is one loop of a formula in ``kernels/composed.h``."""
    row, _, own = name.rpartition("_")
    if row not in FORMULAS or own not in _DTYPES:
        return None
    try:
        *operands, result = resolve(OPS[row], [_DTYPES[own]] * OPS[row].arity)
    except DTypeError:
        return None
    if function_name(row, tuple(operands)) != name:
        return None
    parameters = ", ".join(f"{each}: {spelled(own)}" for each in "xy"[: len(operands)])
    value, _ = _evaluated(FORMULAS[row], _DTYPES[own])
    return f"fn {name}({parameters}) -> {spelled(type_name(result))} {{ return {value}; }}\n"


def _evaluated(formula: Formula, dtype: DType) -> tuple[str, DType]:
    """Return a formula's text and dtype, for operands of this one."""
    if not isinstance(formula, Call):
        return formula if isinstance(formula, str) else constant(dtype.type(formula)), dtype
    texts, dtypes = zip(*(_evaluated(each, dtype) for each in formula.operands), strict=True)
    result = resolve(OPS[formula.row], dtypes)[-1]
    return kept(f"{function_name(formula.row, dtypes)}({', '.join(texts)})", result), result


class Library:
    """What can be written for an adapter that has, or lacks, WGSL's 64-bit types."""

    def __init__(self, int64: bool, float64: bool) -> None:
        # float64's functions work on its bits.
        self._absent = frozenset(() if int64 and float64 else ("f64",) if int64 else ("f64", "i64", "u64"))
        self.dtypes = frozenset(
            np.dtype(dtype) for name, dtype in _DTYPES.items() if _PARTS.get(name, name) not in self._absent
        )
        self._sources: dict[str, tuple[str, Words]] = {}
        for directive, definitions in _sections():
            word, _, rest = directive.partition(" ")
            if word == "template" or (word == "unless" and rest not in self._absent):
                continue
            for words in _choices(directive) if word == "for" else [{}]:
                for name, text in definitions:
                    self._sources.setdefault(_filled(name, words), (text, words))
        self._definitions: dict[str, str] = {}
        self.has = functools.lru_cache(4096)(self._has)

    def _has(self, name: str) -> bool:
        return bool(self._definition(name)) and self._absent.isdisjoint(_IDENTIFIER.findall(self.link(name, {})))

    def _definition(self, name: str) -> str | None:
        if name not in self._definitions:
            text = _filled(*self._sources[name]) if name in self._sources else _composed(name) or self._widened(name)
            if text is None:
                return None
            self._definitions[name] = text
        return self._definitions[name]

    def _widened(self, name: str) -> str | None:
        if not (match := _WIDENABLE.fullmatch(name)):
            return None
        own, wider = match[2], _WIDER[match[2]]
        callee = f"{match[1]}_{wider}{match[3] or ''}"
        if (definition := self._definition(callee)) is None:
            return None
        parameters, result = signature(definition)
        narrow, wide = spelled(own), spelled(wider)
        declared = ", ".join(f"{each}: {narrow if type_ == wide else type_}" for each, type_ in parameters)
        call = f"{callee}({', '.join(f'{type_}({each})' for each, type_ in parameters)})"
        if result == wide:
            result, call = narrow, f"narrow_{own}({call})" if own in _HOLDERS else f"{narrow}({call})"
        return f"fn {name}({declared}) -> {result} {{ return {call}; }}\n"

    def link(self, text: str, own: Mapping[str, str]) -> str:
        """Return the definitions that ``text`` needs, from a shader's own and the library's."""
        found: dict[str, str | None] = {}
        waiting = [text]
        while waiting:
            for name in _IDENTIFIER.findall(waiting.pop()):
                if name not in found:
                    found[name] = definition = own.get(name) or self._definition(name)
                    waiting += [definition] if definition else []
        return "".join(filter(None, found.values()))


def function_name(operation: str, dtypes: tuple[DType, ...]) -> str:
    """Return the name of a row of the operation table, for operands of these dtypes."""
    operands = dtypes[1:] if operation == "where" else dtypes
    return "_".join([operation, *dict.fromkeys(map(type_name, operands))])
