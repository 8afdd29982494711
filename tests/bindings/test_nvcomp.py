import ctypes
import re
import struct
from ctypes import c_size_t
from pathlib import Path

import pytest

from baracuda.bindings import nvcomp
from baracuda.errors import ArgumentError, UnavailableError

OPERATIONS = [codec + way for codec in nvcomp.CODECS for way in ("Compress", "Decompress")]
NUMBERS = {
    **{name: getattr(ctypes, f"c_{name}") for name in ("int", "bool", "char", "double", "size_t")},
    **{f"{name}_t": getattr(ctypes, f"c_{name}") for name in ("uint8", "int32", "uint32", "uint64")},
}


@pytest.fixture(scope="module")
def library():
    try:
        return nvcomp.library()
    except UnavailableError as error:
        assert "pip install 'nvidia-libnvcomp-cu13" in str(error)
        pytest.skip("nvCOMP is not installed")


@pytest.fixture(scope="module")
def text(library):
    files = sorted((Path(library._name).parent.parent / "include").glob("nvcomp/*.h"))
    if not files:
        pytest.skip("nvCOMP's headers are not installed")
    whole = "".join(each.read_text() for each in (*files, files[0].parent.parent / "nvcomp.h"))
    return re.sub(r"/\*.*?\*/|//[^\n]*|\bconst\b", "", whole, flags=re.DOTALL)


def declared_struct(text, name):
    fields = []
    body = re.search(rf"\{{([^{{}}]*)\}}\s*{name};", text)[1]
    for kind, field, count in re.findall(r"(\w+)\s+(\w+)(?:\[(\d+)\])?;", body):
        is_enum = re.search(rf"enum[^{{}}]*\{{[^{{}}]*\}}\s*{kind};", text) or kind == "bitcompMode_t"
        member = NUMBERS.get(kind) or (ctypes.c_int if is_enum else declared_struct(text, kind))
        fields.append((field, member * int(count) if count else member))
    return type(name, (ctypes.Structure,), {"_fields_": fields})


def leaves(structure, start=0):
    for name, kind in structure._fields_:
        offset = start + getattr(structure, name).offset
        yield from leaves(kind, offset) if hasattr(kind, "_fields_") else [(name, offset, kind)]


@pytest.mark.parametrize("operation", OPERATIONS)
def test_options_match_the_header(text, operation):
    declared = declared_struct(text, f"nvcompBatched{operation}Opts_t")
    assert ctypes.sizeof(declared) == ctypes.sizeof(nvcomp.Options)
    values, expected = {}, bytearray(64)
    for name, offset, kind in leaves(declared):
        if name != "reserved":
            values[name] = (1 << 8 * ctypes.sizeof(kind) - 2) + 1 + len(values)
            struct.pack_into(kind._type_, expected, offset, values[name])
    assert bytes(nvcomp.options(nvcomp.version() // 1000, operation, **values)) == expected


def test_the_library_takes_options_by_value(library):
    major, most = nvcomp.version() // 1000, c_size_t()
    ask = library.nvcompBatchedDeflateCompressGetMaxOutputChunkSize
    nvcomp.check(ask(1000, nvcomp.options(major, "DeflateCompress", algorithm=1), ctypes.byref(most)), "testing")
    assert most.value > 1000
    found = nvcomp.Alignments()
    wide = nvcomp.options(major, "LZ4Compress", data_type=nvcomp.Type.INT)
    nvcomp.check(library.nvcompBatchedLZ4CompressGetRequiredAlignments(wide, ctypes.byref(found)), "testing")
    assert found.input == 4


def test_a_missing_or_unknown_version_is_refused(library, monkeypatch):
    monkeypatch.setattr(nvcomp, "_MAJORS", (9,))
    with pytest.raises(UnavailableError, match=r"is nvCOMP [56], and only .*pip install"):
        nvcomp.library.__wrapped__()
    monkeypatch.setattr(nvcomp, "_places", lambda stem: [("libnvcomp.so.0", 0)])
    with pytest.raises(UnavailableError, match="not found"):
        nvcomp.library.__wrapped__()


def test_an_option_of_another_version_is_refused():
    with pytest.raises(ArgumentError, match="delta"):
        nvcomp.options(5, "BitcompCompress", delta=1.0)
