"""Turns all that a module of ``bindings`` declares into C++ expressions, which hold if its vendor's headers agree.

It finds each thing by itself, and its name in C as follows:

- a function's is its key in ``PROTOTYPES`` or ``NEWER_PROTOTYPES``;
- an enum's docstring gives the pattern of its members', as in "``CUBLAS_OP_*``";
- a struct's docstring begins with it, or with "The start of" and it. A ``*`` there stands for the highest number
  that the header has;
- a constant's is in the comment after it.
"""

import ctypes
import enum
import inspect
import re
from typing import NamedTuple

from baracuda.bindings import nvcomp

_AS_THEMSELVES = {
    None: "void",
    ctypes.c_bool: "bool",
    ctypes.c_char: "char",
    ctypes.c_float: "float",
    ctypes.c_double: "double",
    ctypes.c_void_p: "Address",
    ctypes.c_char_p: "Pointer<char>",
}
_IN_A_UNION = ("devPtr_base", "file_offset", "devPtr_offset", "size")  # of cufile.IOParams
# Fields of which only the place and the size are compared: a sign that the header does not give, or a union.
_LOOSE = {"IOEvents.ret", "StreamContext.nReserved0", "ActivityMarker.objectId", "EventAttributes.message"}


class Fact(NamedTuple):
    subject: str
    expression: str | None  # or None if the headers do not have the subject


class Headers:
    """The names in some preprocessed headers."""

    def __init__(self, text):
        self.names = set(re.findall(r"[A-Za-z_]\w*", text))
        self._spellings = {_plain(name): name for name in sorted(self.names, key=str.isupper)}

    def spelled(self, name):
        """Return the name that differs from this one at most in case and underscores, or None."""
        return name if name in self.names else self._spellings.get(_plain(name))

    def struct(self, structure):
        """Return the name of a struct, or None for one that stands for any of its size."""
        match = re.match(r"(?:The start of )?``(\w+)(\*?)``", structure.__doc__ or "")
        if match is None:
            assert issubclass(structure, ctypes.Union) or structure is nvcomp.Options, f"{structure} has no name in C"
            return None
        versions = [name for name in self.names if re.fullmatch(rf"{match[1]}\d*", name)] if match[2] else []
        return max(versions, key=lambda name: (len(name), name), default=self.spelled(match[1]) or match[1])


def _plain(name):
    return name.replace("_", "").upper()


def _nvcomp_major(headers):
    return 5 if "nvcompBatchedLZ4CompressGetTempSizeAsync" in headers.names else 6


def prototypes_of(module, headers):
    if module is nvcomp:
        return module.prototypes(_nvcomp_major(headers))
    return module.PROTOTYPES | getattr(module, "NEWER_PROTOTYPES", {})


def facts(module, headers):
    classes = [each for each in vars(module).values() if isinstance(each, type) and each.__module__ == module.__name__]
    public = [each for each in classes if each.__name__[0] != "_" and not issubclass(each, ctypes._Pointer)]
    for name, (result, parameters) in prototypes_of(module, headers).items():
        function = _function(result, parameters, headers)
        yield Fact(name, f"fits<{function}, decltype({name})>" if name in headers.names else None)
    for each in [*public, *getattr(module, "PARAMETERS", {}).values()]:
        yield from _members(each, headers) if issubclass(each, enum.Enum) else _fields(each, headers)
    for name, c_name in re.findall(r"^([A-Z]\w*) = [-\d]\w*(?:  # (\w+))?", inspect.getsource(module), re.MULTILINE):
        assert c_name, f"the comment after {name} must be its name in C"
        yield Fact(name, f"{c_name} == {getattr(module, name)}" if c_name in headers.names else None)


def _members(enumeration, headers):
    prefixes = re.findall(r"``(\w+)\*``", enumeration.__doc__ or "")
    assert prefixes, f"the docstring of {enumeration} must give its members' names in C"
    for name, member in enumeration.__members__.items():
        if enumeration is nvcomp.Type and "FLOAT" in name and _nvcomp_major(headers) == 5:
            continue  # it numbers them otherwise, and is never given them
        c_name = next(filter(None, (headers.spelled(prefix + name) for prefix in prefixes)), None)
        yield Fact(f"{enumeration.__name__}.{name}", c_name and f"({c_name}) == {member.value}")


def _fields(structure, headers):
    if (c_name := headers.struct(structure)) is None:
        return
    if c_name not in headers.names:
        yield Fact(structure.__name__, None)
        return
    yield Fact(structure.__name__, f"fits<{_type(structure, headers)}, {c_name}>")
    for name, kind in structure._fields_:
        if name.startswith("_"):
            continue
        subject, field = f"{structure.__name__}.{name}", getattr(structure, name)
        member = f"u.batch.{name}" if c_name == "CUfileIOParams_t" and name in _IN_A_UNION else name
        theirs = f"decltype({c_name}::{member})"
        fits = f"sizeof({theirs}) == {field.size}" if subject in _LOOSE else f"fits<{_type(kind, headers)}, {theirs}>"
        yield Fact(
            subject, f"offsetof({c_name}, {member}) == {field.offset} && {fits}" if name in headers.names else None
        )


def _function(result, parameters, headers):
    return f"Function<{', '.join(_type(each, headers) for each in (result, *parameters))}>"


def _type(kind, headers):
    if kind in _AS_THEMSELVES:
        return _AS_THEMSELVES[kind]
    if issubclass(kind, ctypes._Pointer):
        return f"Pointer<{_type(kind._type_, headers)}>"
    if issubclass(kind, ctypes.Array):
        return f"Array<{_type(kind._type_, headers)}, {kind._length_}>"
    if issubclass(kind, ctypes._CFuncPtr):
        return f"Pointer<{_function(kind._restype_, kind._argtypes_, headers)}>"
    if issubclass(kind, ctypes.Structure | ctypes.Union):
        if (c_name := headers.struct(kind)) is None:
            return f"Words<{ctypes.sizeof(kind)}>"
        return f"Record<{c_name}, {0 if kind.__doc__.startswith('The start of') else ctypes.sizeof(kind)}>"
    return f"Integer<{ctypes.sizeof(kind)}, {str(kind(-1).value < 0).lower()}>"
