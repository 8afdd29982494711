import ctypes
import re

import pytest

from baracuda.bindings import nvjpeg
from baracuda.errors import NvjpegError, OutOfMemoryError, UnavailableError
from tests.bindings.headers import assert_enum_matches, declared_prototype, header

HANDLES = "Handle JpegState JpegStream JpegDecoder DecodeParams BufferPinned BufferDevice EncoderState EncoderParams"
ENUMS = "Status Backend OutputFormat InputFormat ChromaSubsampling JpegEncoding"
ADDRESSES = ("cudaStream_t", "unsigned char*", "nvjpegDevAllocator_t*", "nvjpegPinnedAllocator_t*")
PLAIN = {
    **dict.fromkeys(("int", "libraryPropertyType", *(f"nvjpeg{each}_t" for each in ENUMS.split())), ctypes.c_int),
    **dict.fromkeys((*ADDRESSES, *(f"nvjpeg{each}_t" for each in HANDLES.split())), ctypes.c_void_p),
    "unsigned int": ctypes.c_uint,
    "size_t": ctypes.c_size_t,
    "nvjpegImage_t": nvjpeg.Image,
}
C_TYPES = PLAIN | {f"{name}*": ctypes.POINTER(each) for name, each in PLAIN.items()}


def test_prototypes_match_the_header():
    text = header("nvjpeg", "nvjpeg.h")
    assert {name: declared_prototype(text, name, C_TYPES) for name in nvjpeg.PROTOTYPES} == nvjpeg.PROTOTYPES


def test_constants_and_the_image_match_the_header():
    text = header("nvjpeg", "nvjpeg.h")
    for enum, prefix in (
        (nvjpeg.Status, "STATUS_"),
        (nvjpeg.Backend, "BACKEND_"),
        (nvjpeg.Subsampling, ""),
        (nvjpeg.OutputFormat, "OUTPUT_"),
        (nvjpeg.InputFormat, "INPUT_"),
        (nvjpeg.Encoding, "ENCODING_"),
    ):
        assert_enum_matches(text, enum, f"NVJPEG_{prefix}")
    flags = re.findall(r"#define NVJPEG_FLAGS_(\w+)\s+\(?1(?:\s*<<\s*(\d))?", text)
    assert {name: 1 << int(shift or 0) for name, shift in flags} == dict(nvjpeg.Flags.__members__)
    assert "#define NVJPEG_MAX_COMPONENT 4" in text
    fields = "unsignedchar*channel[NVJPEG_MAX_COMPONENT];size_tpitch[NVJPEG_MAX_COMPONENT];"
    assert f"{{{fields}}}nvjpegImage_t;" in "".join(text.split())


def test_the_library_loads():
    try:
        library = nvjpeg.library()
    except UnavailableError:
        pytest.skip("nvJPEG is not installed")
    major = ctypes.c_int()
    nvjpeg.check(library.nvjpegGetProperty(0, ctypes.byref(major)), "reading the version")
    assert major.value >= 12


def test_statuses_become_errors():
    with pytest.raises(NvjpegError, match="testing failed with NVJPEG_STATUS_BAD_JPEG") as caught:
        nvjpeg.check(3, "testing")
    assert caught.value.status == nvjpeg.Status.BAD_JPEG
    with pytest.raises(NvjpegError, match="status 99"):
        nvjpeg.check(99, "testing")
    with pytest.raises(OutOfMemoryError):
        nvjpeg.check(5, "testing")
