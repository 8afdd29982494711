"""Reads declarations from a vendor's header, to compare the bindings with."""

import ctypes
import functools
import re
from pathlib import Path

import pytest


@functools.cache
def header(library, name):
    """Return a header's text without comments or ``const``, or skip the test. ``library`` is cuda-pathfinder's name."""
    pathfinder = pytest.importorskip("cuda.pathfinder")
    folder = pathfinder.find_nvidia_header_directory(library)
    if folder is None or not (Path(folder) / name).exists():
        pytest.skip(f"{name} is not installed")
    text = (Path(folder) / name).read_text(errors="replace")
    return re.sub(r"/\*.*?\*/|//[^\n]*|\bconst\b", "", text, flags=re.DOTALL)


def declared_prototype(text, name, c_types):
    """Return a function's result and parameters as the values in ``c_types``, whose keys are spelled as "int*" is."""
    result, parameters = re.search(rf"(\w+[\s*]+)\w+API\s+{name}\s*\((.*?)\)\s*;", text, re.DOTALL).groups()
    unnamed = [
        re.sub(r"\w+\s*(\[\])?$", lambda name: "*" if name[1] else "", each.strip()) for each in parameters.split(",")
    ]
    result, *parameters = (c_types[re.sub(r" ?\* ?", "*", " ".join(each.split()))] for each in (result, *unnamed))
    return result, parameters


def with_plain_addresses(prototype):
    """A header does not say whether an ``int*`` is on the host or the device, so compare both as ``c_void_p``."""
    result, parameters = prototype
    return result, [ctypes.c_void_p if each is ctypes.POINTER(ctypes.c_int) else each for each in parameters]


def assert_enum_matches(text, enum, prefix):
    values = {name: int(value, 0) for name, value in re.findall(r"(\w+)\s*=\s*(0x[\da-fA-F]+|-?[1-9]\d*|0)\b", text)}
    assert {member.name: member.value for member in enum} == {
        member.name: values[prefix + member.name] for member in enum
    }
