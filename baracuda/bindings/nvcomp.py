"""nvCOMP 5 and 6, as their batched C interface declares them: ``check(library().nvcompGetProperties(...), "asking")``.

Streams and addresses on the device are ``c_void_p``. Every codec's options are 64 bytes, passed by value, and
``options`` fills them. cuda-pathfinder does not know nvCOMP, so this file finds it.
"""

import ctypes
import functools
import os
import struct
import sys
from collections.abc import Iterator
from ctypes import POINTER, Structure, c_bool, c_char, c_int, c_int32, c_size_t, c_uint32, c_uint64, c_void_p
from enum import IntEnum
from pathlib import Path
from typing import Any

from baracuda.bindings._failure import failure
from baracuda.bindings._loader import Prototype, declare
from baracuda.errors import ArgumentError, NvcompError, UnavailableError

__all__ = [
    "CODECS",
    "Alignments",
    "Backend",
    "Crc32KernelConf",
    "Crc32Options",
    "Crc32Spec",
    "Options",
    "Properties",
    "Status",
    "Type",
    "check",
    "library",
    "options",
    "prototypes",
    "version",
]

_INSTALL = (
    "run `pip install 'nvidia-libnvcomp-cu13>=5,<7'`, or `pip install 'nvidia-libnvcomp-cu12>=5,<7'` if nvidia-smi "
    "shows CUDA 12"
)
_MAJORS = (6, 5)

CODECS = ("LZ4", "Snappy", "Zstd", "Deflate", "Gzip", "Gdeflate", "Bitcomp", "ANS", "Cascaded")


class Status(IntEnum):
    """``nvcompError*``, and for success ``nvcomp*``"""

    Success = 0
    InvalidValue = 10
    NotSupported = 11
    CannotDecompress = 12
    BadChecksum = 13
    CannotVerifyChecksums = 14
    OutputBufferTooSmall = 15
    WrongHeaderLength = 16
    Alignment = 17
    ChunkSizeTooLarge = 18
    CannotCompress = 19
    WrongInputLength = 20
    BatchSizeTooLarge = 21
    SubChunkCountTooLarge = 22
    SubChunkCountTooSmall = 23
    OutputBufferAlignmentTooSmall = 24
    CudaError = 1000
    Internal = 10000


class Type(IntEnum):
    """``NVCOMP_TYPE_*``. The floats are as nvCOMP 6 numbers them, which is not as 5 does."""

    CHAR = 0
    UCHAR = 1
    SHORT = 2
    USHORT = 3
    INT = 4
    UINT = 5
    LONGLONG = 6
    ULONGLONG = 7
    FLOAT8_E4M3 = 9
    FLOAT16 = 10
    FLOAT32 = 11
    FLOAT64 = 12
    BITS = 0xFF


class Backend(IntEnum):
    """``NVCOMP_DECOMPRESS_BACKEND_*``"""

    DEFAULT = 0
    HARDWARE = 1
    CUDA = 2


class Properties(Structure):
    """``nvcompProperties_t``"""

    _fields_ = (("version", c_uint32), ("cudart_version", c_uint32))


class Alignments(Structure):
    """``nvcompAlignmentRequirements_t``"""

    _fields_ = (("input", c_size_t), ("output", c_size_t), ("temp", c_size_t))


class Options(Structure):
    """Any ``nvcompBatched*CompressOpts_t`` or ``nvcompBatched*DecompressOpts_t``."""

    _fields_ = (("words", c_uint64 * 8),)


class Crc32Spec(Structure):
    """``nvcompCRC32Spec_t``"""

    _fields_ = (
        *(("poly", c_uint32), ("init", c_uint32), ("ref_in", c_bool), ("ref_out", c_bool), ("xorout", c_uint32)),
        ("reserved", c_char * 16),
    )


class Crc32KernelConf(Structure):
    """``nvcompCRC32KernelConf_t``"""

    _fields_ = (
        *(("kernel_kind", c_int), ("bytes_per_read", c_int32), ("blocks_per_msg", c_int32)),
        ("reserved", c_char * 20),
    )


class Crc32Options(Structure):
    """``nvcompBatchedCRC32Opts_t``"""

    _fields_ = (("spec", Crc32Spec), ("kernel_conf", Crc32KernelConf), ("reserved", c_char * 64))


# The fields of the options, in order, each with its code for ``struct``. The rest of the 64 bytes is reserved.
_CASCADED = "data_type:i mode:i terminal_codec_flags:Q coarse_grained_encoding_flags:Q"
_FIELDS_6 = {
    "LZ4Compress": "data_type:i bitshuffle_mode:i",
    "LZ4Decompress": "backend:i sort_before_hw_decompress:i data_type:i bitshuffle_mode:i",
    "SnappyCompress": "",
    "SnappyDecompress": "backend:i sort_before_hw_decompress:i",
    "ZstdCompress": "",
    "ZstdDecompress": "backend:i",
    "DeflateCompress": "algorithm:i",
    "DeflateDecompress": "backend:i sort_before_hw_decompress:i",
    "GzipCompress": "algorithm:i",
    "GzipDecompress": "backend:i algorithm:i sort_before_hw_decompress:i",
    "GdeflateCompress": "algorithm:i",
    "GdeflateDecompress": "backend:i",
    "BitcompCompress": "algorithm:i data_type:i delta:d mode:i",
    "BitcompDecompress": "backend:i",
    "ANSCompress": "type:i data_type:i max_sub_chunk_count:B states_per_lane:B histogram_reduction_log2:B",
    "ANSDecompress": "backend:i data_type:i max_sub_chunk_count:B states_per_lane:B skip_validate:B",
    "CascadedCompress": f"{_CASCADED} fine_grained_encoding_flags:Q compression_level:B",
    "CascadedDecompress": f"backend:i padding:i {_CASCADED}",
}
_FIELDS_5 = _FIELDS_6 | {
    "BitcompCompress": "algorithm:i data_type:i",
    "ANSCompress": "type:i data_type:i max_sub_chunk_count:B",
    "ANSDecompress": "backend:i data_type:i max_sub_chunk_count:B",
    "CascadedCompress": "internal_chunk_bytes:Q type:i num_RLEs:i num_deltas:i use_bp:i",
    "CascadedDecompress": "backend:i",
}


def options(major: int, operation: str, **values: float) -> Options:
    """Return the options of an operation such as "LZ4Compress", with the header's names. Other fields are zero."""
    codes = dict(each.split(":") for each in (_FIELDS_5 if major == 5 else _FIELDS_6)[operation].split())
    if unknown := values.keys() - codes:
        raise ArgumentError(f"nvCOMP {major}'s options for {operation} are {list(codes)}, and not {sorted(unknown)}")
    packed = struct.pack("".join(codes.values()), *[values.get(name, 0) for name in codes])
    return Options.from_buffer_copy(packed.ljust(ctypes.sizeof(Options), b"\0"))


def prototypes(major: int) -> dict[str, Prototype]:
    """Return the functions of a major version. nvCOMP 6 renamed ``GetTempSizeAsync``, and gave it a stream."""
    table, size, place = c_void_p, c_size_t, POINTER(c_size_t)
    temp_size, stream = ("GetTempSizeAsync", []) if major == 5 else ("GetTempSize", [c_void_p])
    each_codec: dict[str, list[Any]] = {
        "CompressGetRequiredAlignments": [Options, POINTER(Alignments)],
        "DecompressGetRequiredAlignments": [Options, POINTER(Alignments)],
        # the number of chunks, the largest, options, where to put the answer, and the total
        f"Compress{temp_size}": [size, size, Options, place, size, *stream],
        f"Decompress{temp_size}": [size, size, Options, place, size, *stream],
        "CompressGetMaxOutputChunkSize": [size, Options, place],
        # inputs, their sizes, the largest, their number, workspace, its size, outputs, their sizes, options, statuses
        "CompressAsync": [table, table, size, size, c_void_p, size, table, table, Options, table, c_void_p],
        "GetDecompressSizeAsync": [table, table, table, size, c_void_p],
        # inputs, their sizes, the outputs' room and sizes, a count, workspace, its size, outputs, options, statuses
        "DecompressAsync": [table, table, table, table, size, c_void_p, size, table, Options, table, c_void_p],
    }
    parameters: dict[str, list[Any]] = {
        "nvcompGetProperties": [POINTER(Properties)],
        "nvcompBatchedCRC32GetHeuristicConf": [table, size, POINTER(Crc32KernelConf), size, c_void_p],
        "nvcompBatchedCRC32Async": [table, table, size, table, Crc32Options, c_int, table, c_void_p],
        **{
            f"nvcompBatched{codec}{name}": each
            for codec in CODECS
            for name, each in each_codec.items()
            if not (major == 5 and codec == "Gzip" and name.startswith("Compress"))  # which came in 5.3
        },
    }
    return {name: Prototype(c_int, each) for name, each in parameters.items()}


def _places(stem: str) -> Iterator[tuple[str, int]]:
    """Yield each file to try, and a mode: a copy that is already loaded, then those of wheels, then the system's."""
    names = [f"{stem}64_{major}.dll" if os.name == "nt" else f"lib{stem}.so.{major}" for major in _MAJORS]
    if hasattr(os, "RTLD_NOLOAD"):
        yield from ((name, os.RTLD_NOLOAD) for name in names)
    roots = [*(Path(each, "nvidia", wheel) for each in sys.path for wheel in ("libnvcomp", "nvcomp")), Path(sys.prefix)]
    for root in roots:
        for folder in ("lib64", "lib", "bin", ""):
            found = [*(root / folder).glob(f"lib{stem}.so.*"), *(root / folder).glob(f"{stem}64_*.dll")]
            yield from ((str(path), ctypes.DEFAULT_MODE) for path in sorted(found, key=lambda p: p.name not in names))
    yield from ((name, ctypes.DEFAULT_MODE) for name in names)


def _opened(stem: str) -> Iterator[ctypes.CDLL]:
    for place, mode in _places(stem):
        try:
            yield ctypes.CDLL(place, mode)
        except OSError:
            continue


def _version_of(found: ctypes.CDLL) -> int:
    properties = Properties()
    if hasattr(found, "nvcompGetProperties"):
        found.nvcompGetProperties(ctypes.byref(properties))
    return int(properties.version)


@functools.cache
def library() -> ctypes.CDLL:
    """Return nvCOMP with its version's ``prototypes`` set, or raise UnavailableError."""
    fault = "nvCOMP was not found"
    for found in _opened("nvcomp"):
        major = _version_of(found) // 1000
        if major in _MAJORS:
            return declare(found, prototypes(major), _INSTALL)
        fault = f"{found._name} is {f'nvCOMP {major}' if major else 'an old nvCOMP'}, and only 5 and 6 are supported"
    raise UnavailableError(f"{fault}; {_INSTALL}")


@functools.cache
def version() -> int:
    """Return the library's version, such as 5300 for 5.3.0."""
    return _version_of(library())


class _Page(Structure):
    _fields_ = (("data", c_void_p), ("nbytes", c_size_t))


# The header declares GDeflate for the CPU only as C++ that throws, which ctypes cannot catch. These are the functions
# of NVIDIA's libdeflate that it wraps.
_GDEFLATE = {
    "libdeflate_alloc_gdeflate_compressor": Prototype(c_void_p, [c_int]),
    "libdeflate_free_gdeflate_compressor": Prototype(None, [c_void_p]),
    "libdeflate_gdeflate_compress": Prototype(c_size_t, [c_void_p, c_void_p, c_size_t, POINTER(_Page), c_size_t]),
    "libdeflate_alloc_gdeflate_decompressor": Prototype(c_void_p, []),
    "libdeflate_free_gdeflate_decompressor": Prototype(None, [c_void_p]),
    "libdeflate_gdeflate_decompress": Prototype(
        c_int, [c_void_p, POINTER(_Page), c_size_t, c_void_p, c_size_t, POINTER(c_size_t)]
    ),
}


@functools.cache
def _cpu_library() -> ctypes.CDLL:
    for found in _opened("nvcomp_cpu"):
        if all(hasattr(found, name) for name in _GDEFLATE):
            return declare(found, _GDEFLATE, _INSTALL)
    raise UnavailableError(f"GDeflate on the CPU takes nvCOMP's library for the CPU, which was not found; {_INSTALL}")


def check(status: int, action: str) -> None:
    """Raise the error for a ``nvcompStatus_t`` met while doing ``action``, unless it is success."""
    if status != Status.Success:
        name = next((f"nvcompError{each.name}" for each in Status if each == status), f"nvCOMP's status {status}")
        raise failure(NvcompError, action, name, status, no_memory=False)
