import ctypes
import functools
import re
from ctypes import POINTER, c_int, c_void_p

import pytest

from baracuda.bindings import npp
from baracuda.errors import ArgumentError, NppError, OutOfMemoryError, UnavailableError
from tests.bindings.headers import header

HEADERS = {
    "nppc": ["nppcore"],
    "nppial": ["nppi_arithmetic_and_logical_operations"],
    "nppidei": ["nppi_data_exchange_and_initialization"],
    "nppig": ["nppi_geometry_transforms"],
    "nppif": ["nppi_filtering_functions"],
    "nppim": ["nppi_morphological_operations"],
    "npps": ["npps_arithmetic_and_logical_operations", "npps_statistics_functions"],
}
STRUCTS = {
    "NppiSize": npp.Size,
    "NppiPoint": npp.Point,
    "NppiRect": npp.Rect,
    "NppLibraryVersion": npp.LibraryVersion,
    "NppStreamContext": npp.StreamContext,
}
C_TYPES = {
    **STRUCTS,
    **dict.fromkeys(("NppStatus", "NppiBorderType", "NppiMaskSize", "NppiAxis", "NppRoundMode", "int"), c_int),
    "NppLibraryVersion*": POINTER(npp.LibraryVersion),
    "cudaStream_t": c_void_p,
    "Npp8u": ctypes.c_uint8,
    "Npp16u": ctypes.c_uint16,
    "Npp16s": ctypes.c_int16,
    "Npp32u": ctypes.c_uint32,
    "Npp32s": ctypes.c_int32,
    "Npp32f": ctypes.c_float,
    "Npp64f": ctypes.c_double,
    "unsigned int": ctypes.c_uint,
    "size_t": ctypes.c_size_t,
    "double": ctypes.c_double,
}


def type_of(declaration):
    return c_void_p if re.search(r"[*\[]", declaration) else C_TYPES[" ".join(declaration.split()[:-1])]


@functools.cache
def declared(part):
    text = "".join(header("npp", f"{name}.h") for name in HEADERS[part])
    found = re.findall(r"\b(Npp\w+[\s*]+)(npp\w+)\s*\(([^;{]*?)\)\s*;", text)
    return {name: (result, parameters) for result, name, parameters in found}


@pytest.mark.parametrize("part", npp.PARTS)
def test_prototypes_match_the_headers(part):
    assert npp.PARTS[part]
    assert not npp.PARTS[part].keys() - declared(part).keys()
    for name, prototype in npp.PARTS[part].items():
        result, parameters = declared(part)[name]
        types = [type_of(each) for each in parameters.split(",") if each.strip() != "void"]
        assert prototype == (C_TYPES["".join(result.split())], types), name


def enumerators():
    values = {}
    for body in re.findall(r"\benum\s*\{(.*?)\}", header("npp", "nppdefs.h"), re.DOTALL):
        value = -1
        for name, given in re.findall(r"(\w+)\s*(?:=\s*(?:\(int\))?\s*(-?\w+))?\s*(?:,|$)", body):
            values[name] = value = value + 1 if not given else values[given] if given in values else int(given, 0)
    return values


def test_constants_match_the_header():
    values = enumerators()
    prefixes = {npp.Interpolation: "NPPI_INTER_", npp.MaskSize: "NPP_MASK_", npp.BorderType: "NPP_BORDER_"}
    for enum, prefix in (prefixes | {npp.Status: "NPP_", npp.Axis: "NPP_", npp.RoundMode: "NPP_RND_"}).items():
        assert {each.name: each.value for each in enum} == {each.name: values[prefix + each.name] for each in enum}


@pytest.mark.parametrize("name", STRUCTS)
def test_structs_match_the_header(name):
    # From 13.2, the reserved word is also the handle of a workspace, for which zero still means none.
    text = re.sub(r"union\s*\{\s*NppWorkspace \w+;\s*Npp32u\s+(\w+);\s*\}", r"int \1", header("npp", "nppdefs.h"))
    body = re.search(rf"\{{([^{{}}]*)\}}\s*{name}\s*;", text)[1]
    fields = [(each.split()[-1], type_of(each)) for each in body.split(";") if each.strip()]
    assert list(STRUCTS[name]._fields_) == fields


def test_every_part_has_its_functions():
    try:
        version = npp.library().nppGetLibVersion().contents
    except UnavailableError:
        pytest.skip("NPP is not installed")
    assert version.major >= 12
    for part, prototypes in npp.PARTS.items():
        name = next(iter(prototypes))
        assert npp.function(name) is getattr(npp.library(part), name)
        assert npp.function(name).argtypes == prototypes[name].parameters


def test_unknown_names_are_refused():
    with pytest.raises(ArgumentError, match="nppiAdd_8u_C1RSfs"):
        npp.function("nppiAdd_8u_C1RSfs")
    with pytest.raises(ArgumentError, match="'nppif'"):
        npp.library("filters")


def test_statuses_become_errors():
    with pytest.raises(NppError, match="testing failed with NPP_SIZE_ERROR") as caught:
        npp.check(-6, "testing")
    assert caught.value.status == npp.Status.SIZE_ERROR
    with pytest.raises(NppError, match="status -77"):
        npp.check(-77, "testing")
    with pytest.raises(OutOfMemoryError):
        npp.check(npp.Status.MEMORY_ALLOCATION_ERR, "testing")


def test_a_warning_is_an_error_if_nothing_was_written():
    npp.check(npp.Status.MISALIGNED_DST_ROI_WARNING, "testing")
    with pytest.raises(NppError, match="NPP_NO_OPERATION_WARNING"):
        npp.check(npp.Status.NO_OPERATION_WARNING, "testing")
