"""nvJPEG, as ``nvjpeg.h`` declares it: ``check(library().nvjpegCreateSimple(byref(handle)), "starting nvJPEG")``.

Handles, states, streams and addresses are ``c_void_p``. An enum's members drop the prefix that they share.
"""

import ctypes
import functools
from ctypes import POINTER, c_int, c_size_t, c_uint, c_void_p
from enum import IntEnum, IntFlag
from typing import Any

from baracuda.bindings._failure import failure
from baracuda.bindings._loader import Prototype, load
from baracuda.errors import NvjpegError

__all__ = [
    "PROTOTYPES",
    "Backend",
    "Encoding",
    "Flags",
    "Image",
    "InputFormat",
    "OutputFormat",
    "Status",
    "Subsampling",
    "check",
    "library",
]

_INSTALL = "run `pip install nvidia-nvjpeg`, or `pip install nvidia-nvjpeg-cu12` if nvidia-smi shows CUDA 12"


class Status(IntEnum):
    """``NVJPEG_STATUS_*``"""

    SUCCESS = 0
    NOT_INITIALIZED = 1
    INVALID_PARAMETER = 2
    BAD_JPEG = 3
    JPEG_NOT_SUPPORTED = 4
    ALLOCATOR_FAILURE = 5
    EXECUTION_FAILED = 6
    ARCH_MISMATCH = 7
    INTERNAL_ERROR = 8
    IMPLEMENTATION_NOT_SUPPORTED = 9
    INCOMPLETE_BITSTREAM = 10


class Backend(IntEnum):
    """``NVJPEG_BACKEND_*``. Huffman codes are read by the host (``HYBRID``), by kernels, or by the JPEG engines."""

    DEFAULT = 0
    HYBRID = 1
    GPU_HYBRID = 2
    HARDWARE = 3
    GPU_HYBRID_DEVICE = 4
    HARDWARE_DEVICE = 5
    LOSSLESS_JPEG = 6


class Flags(IntFlag):
    """``NVJPEG_FLAGS_*``, for ``nvjpegCreateEx``."""

    HW_DECODE_NO_PIPELINE = 1
    ENABLE_MEMORY_POOLS = 2
    BITSTREAM_STRICT = 4
    REDUCED_MEMORY_DECODE = 8
    REDUCED_MEMORY_DECODE_ZERO_COPY = 16
    UPSAMPLING_WITH_INTERPOLATION = 32


class Subsampling(IntEnum):
    """``NVJPEG_*``, of ``nvjpegChromaSubsampling_t``."""

    CSS_444 = 0
    CSS_422 = 1
    CSS_420 = 2
    CSS_440 = 3
    CSS_411 = 4
    CSS_410 = 5
    CSS_GRAY = 6
    CSS_410V = 7
    CSS_UNKNOWN = -1


class OutputFormat(IntEnum):
    """``NVJPEG_OUTPUT_*``. Those that end in I are interleaved, and the others planar."""

    UNCHANGED = 0
    YUV = 1
    Y = 2
    RGB = 3
    BGR = 4
    RGBI = 5
    BGRI = 6


class InputFormat(IntEnum):
    """``NVJPEG_INPUT_*``"""

    RGB = 3
    BGR = 4
    RGBI = 5
    BGRI = 6


class Encoding(IntEnum):
    """``NVJPEG_ENCODING_*``, whose values are the markers that begin such frames."""

    UNKNOWN = 0
    BASELINE_DCT = 0xC0
    EXTENDED_SEQUENTIAL_DCT_HUFFMAN = 0xC1
    PROGRESSIVE_DCT_HUFFMAN = 0xC2
    LOSSLESS_HUFFMAN = 0xC3


class Image(ctypes.Structure):
    """``nvjpegImage_t``: the address of each plane, and the bytes from one of its rows to the next."""

    _fields_ = (("channel", c_void_p * 4), ("pitch", c_size_t * 4))


def _takes(*parameters: Any) -> Prototype:
    return Prototype(c_int, list(parameters))


_P = c_void_p
_MADE, _INT, _UINT, _SIZE, _IMAGE = (POINTER(each) for each in (c_void_p, c_int, c_uint, c_size_t, Image))

PROTOTYPES: dict[str, Prototype] = {
    "nvjpegGetProperty": _takes(c_int, _INT),
    "nvjpegCreateSimple": _takes(_MADE),
    "nvjpegCreateEx": _takes(c_int, _P, _P, c_uint, _MADE),  # back end, two allocators or None, flags
    "nvjpegDestroy": _takes(_P),
    "nvjpegGetHardwareDecoderInfo": _takes(_P, _UINT, _UINT),
    "nvjpegJpegStateCreate": _takes(_P, _MADE),
    "nvjpegJpegStateDestroy": _takes(_P),
    # handle, data, length, and where to put the components' number, subsampling, widths and heights
    "nvjpegGetImageInfo": _takes(_P, _P, c_size_t, _INT, _INT, _INT, _INT),
    "nvjpegDecode": _takes(_P, _P, _P, c_size_t, c_int, _IMAGE, _P),
    "nvjpegDecodeBatchedInitialize": _takes(_P, _P, c_int, c_int, c_int),  # handle, state, images, threads, format
    "nvjpegDecodeBatchedPreAllocate": _takes(_P, _P, c_int, c_int, c_int, c_int, c_int),
    "nvjpegDecodeBatchedSupported": _takes(_P, _P, _INT),  # which gives zero for yes
    "nvjpegDecodeBatched": _takes(_P, _P, POINTER(c_void_p), _SIZE, _IMAGE, _P),
    # Decoding in phases
    "nvjpegBufferPinnedCreate": _takes(_P, _P, _MADE),
    "nvjpegBufferPinnedDestroy": _takes(_P),
    "nvjpegBufferDeviceCreate": _takes(_P, _P, _MADE),
    "nvjpegBufferDeviceDestroy": _takes(_P),
    "nvjpegStateAttachPinnedBuffer": _takes(_P, _P),
    "nvjpegStateAttachDeviceBuffer": _takes(_P, _P),
    "nvjpegJpegStreamCreate": _takes(_P, _MADE),
    "nvjpegJpegStreamDestroy": _takes(_P),
    "nvjpegJpegStreamParse": _takes(_P, _P, c_size_t, c_int, c_int, _P),
    "nvjpegJpegStreamParseHeader": _takes(_P, _P, c_size_t, _P),
    "nvjpegDecodeParamsCreate": _takes(_P, _MADE),
    "nvjpegDecodeParamsDestroy": _takes(_P),
    "nvjpegDecodeParamsSetOutputFormat": _takes(_P, c_int),
    "nvjpegDecodeParamsSetROI": _takes(_P, c_int, c_int, c_int, c_int),
    "nvjpegDecodeParamsSetAllowCMYK": _takes(_P, c_int),
    "nvjpegDecoderCreate": _takes(_P, c_int, _MADE),
    "nvjpegDecoderDestroy": _takes(_P),
    "nvjpegDecoderJpegSupported": _takes(_P, _P, _P, _INT),  # which also gives zero for yes
    "nvjpegDecoderStateCreate": _takes(_P, _P, _MADE),
    "nvjpegDecodeJpegHost": _takes(_P, _P, _P, _P, _P),  # handle, decoder, state, parameters, parsed file
    "nvjpegDecodeJpegTransferToDevice": _takes(_P, _P, _P, _P, _P),  # handle, decoder, state, parsed file, stream
    "nvjpegDecodeJpegDevice": _takes(_P, _P, _P, _IMAGE, _P),
    # Encoding
    "nvjpegEncoderStateCreate": _takes(_P, _MADE, _P),
    "nvjpegEncoderStateDestroy": _takes(_P),
    "nvjpegEncoderParamsCreate": _takes(_P, _MADE, _P),
    "nvjpegEncoderParamsDestroy": _takes(_P),
    "nvjpegEncoderParamsSetQuality": _takes(_P, c_int, _P),
    "nvjpegEncoderParamsSetEncoding": _takes(_P, c_int, _P),
    "nvjpegEncoderParamsSetOptimizedHuffman": _takes(_P, c_int, _P),
    "nvjpegEncoderParamsSetSamplingFactors": _takes(_P, c_int, _P),
    # handle, state, parameters, image, its subsampling or format, width, height, stream
    "nvjpegEncodeYUV": _takes(_P, _P, _P, _IMAGE, c_int, c_int, c_int, _P),
    "nvjpegEncodeImage": _takes(_P, _P, _P, _IMAGE, c_int, c_int, c_int, _P),
    "nvjpegEncodeRetrieveBitstream": _takes(_P, _P, _P, _SIZE, _P),
    "nvjpegEncodeRetrieveBitstreamDevice": _takes(_P, _P, _P, _SIZE, _P),
}


@functools.cache
def library() -> ctypes.CDLL:
    """Return nvJPEG with the prototypes of ``PROTOTYPES`` set, or raise UnavailableError."""
    return load("nvjpeg", "nvJPEG", PROTOTYPES, _INSTALL)


def check(status: int, action: str) -> None:
    """Raise the error for an ``nvjpegStatus_t`` met while doing ``action``, unless it is success."""
    if status == Status.SUCCESS:
        return
    name = next((f"NVJPEG_STATUS_{each.name}" for each in Status if each == status), f"nvJPEG's status {status}")
    raise failure(NvjpegError, action, name, status, no_memory=status == Status.ALLOCATOR_FAILURE)
