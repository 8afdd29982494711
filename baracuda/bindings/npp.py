"""NPP's arithmetic, statistics, geometry and filters: ``check(function("nppsAbs_32f_Ctx")(x, y, n, context), "abs")``.

These are the entry points that take a ``StreamContext``, which are the only ones in CUDA 13. Every pointer is a
``c_void_p``. NPP comes in several large parts, and each is loaded when one of its functions is first asked for.
"""

import ctypes
import functools
from collections.abc import Iterator
from ctypes import POINTER, Structure, c_double, c_float, c_int, c_size_t, c_uint, c_void_p
from enum import IntEnum
from typing import Any

from baracuda.bindings._failure import failure
from baracuda.bindings._loader import Prototype, load
from baracuda.errors import ArgumentError, NppError

__all__ = [
    "PARTS",
    "PROTOTYPES",
    "Axis",
    "BorderType",
    "Interpolation",
    "LibraryVersion",
    "MaskSize",
    "Point",
    "Rect",
    "RoundMode",
    "Size",
    "Status",
    "StreamContext",
    "check",
    "function",
    "library",
]

_INSTALL = "run `pip install nvidia-npp`, or `pip install nvidia-npp-cu12` if nvidia-smi shows CUDA 12"


class Status(IntEnum):
    """``NPP_*``: those that the functions here return, but for some that NPP 13.2 renumbered. Warnings are positive."""

    INVALID_HOST_POINTER_ERROR = -1032
    INVALID_DEVICE_POINTER_ERROR = -1031
    NOT_SUFFICIENT_COMPUTE_CAPABILITY = -1027
    TEXTURE_BIND_ERROR = -1024
    WRONG_INTERSECTION_ROI_ERROR = -1020
    MEMFREE_ERROR = -1005
    MEMSET_ERROR = -1004
    MEMCPY_ERROR = -1003
    ALIGNMENT_ERROR = -1002
    CUDA_KERNEL_EXECUTION_ERROR = -1000
    ROUND_MODE_NOT_SUPPORTED_ERROR = -213
    RESIZE_NO_OPERATION_ERROR = -201
    OVERFLOW_ERROR = -109
    NOT_EVEN_STEP_ERROR = -108
    QUADRANGLE_ERROR = -58
    RECTANGLE_ERROR = -57
    COEFFICIENT_ERROR = -56
    NUMBER_OF_CHANNELS_ERROR = -53
    DIVISOR_ERROR = -51
    STRIDE_ERROR = -37
    ANCHOR_ERROR = -34
    MASK_SIZE_ERROR = -33
    OUT_OFF_RANGE_ERROR = -11
    DIVIDE_BY_ZERO_ERROR = -10
    MEMORY_ALLOCATION_ERR = -9
    NULL_POINTER_ERROR = -8
    RANGE_ERROR = -7
    SIZE_ERROR = -6
    BAD_ARGUMENT_ERROR = -5
    NO_MEMORY_ERROR = -4
    NOT_IMPLEMENTED_ERROR = -3
    ERROR = -2
    SUCCESS = 0
    NO_OPERATION_WARNING = 1
    DIVIDE_BY_ZERO_WARNING = 6
    AFFINE_QUAD_INCORRECT_WARNING = 28
    WRONG_INTERSECTION_ROI_WARNING = 29
    WRONG_INTERSECTION_QUAD_WARNING = 30
    MISALIGNED_DST_ROI_WARNING = 10000


class Interpolation(IntEnum):
    """``NPPI_INTER_*``"""

    NN = 1
    LINEAR = 2
    CUBIC = 4
    CUBIC2P_BSPLINE = 5
    CUBIC2P_CATMULLROM = 6
    CUBIC2P_B05C03 = 7
    SUPER = 8
    LANCZOS = 16


class MaskSize(IntEnum):
    """``NPP_MASK_*``"""

    SIZE_3_X_3 = 200
    SIZE_5_X_5 = 201
    SIZE_7_X_7 = 400
    SIZE_9_X_9 = 500
    SIZE_11_X_11 = 600
    SIZE_13_X_13 = 700
    SIZE_15_X_15 = 800


class BorderType(IntEnum):
    """``NPP_BORDER_*``. The filters take only ``REPLICATE``."""

    NONE = 0
    CONSTANT = 1
    REPLICATE = 2
    WRAP = 3
    MIRROR = 4


class Axis(IntEnum):
    """``NPP_*``: the axis that a mirror lies along, so the first turns an image upside down."""

    HORIZONTAL_AXIS = 0
    VERTICAL_AXIS = 1
    BOTH_AXIS = 2


class RoundMode(IntEnum):
    """``NPP_RND_*``: ties to even, ties away from zero, and toward zero."""

    NEAR = 0
    FINANCIAL = 1
    ZERO = 2


def _ints(names: str) -> list[tuple[str, Any]]:
    return [(name, c_int) for name in names.split()]


class Size(Structure):
    """``NppiSize``"""

    _fields_ = _ints("width height")


class Point(Structure):
    """``NppiPoint``"""

    _fields_ = _ints("x y")


class Rect(Structure):
    """``NppiRect``"""

    _fields_ = _ints("x y width height")


class LibraryVersion(Structure):
    """``NppLibraryVersion``"""

    _fields_ = _ints("major minor build")


class StreamContext(Structure):
    """``NppStreamContext``, which the caller fills."""

    _fields_ = (
        ("hStream", c_void_p),
        *_ints("nCudaDeviceId nMultiProcessorCount nMaxThreadsPerMultiProcessor nMaxThreadsPerBlock"),
        ("nSharedMemPerBlock", c_size_t),
        *_ints("nCudaDevAttrComputeCapabilityMajor nCudaDevAttrComputeCapabilityMinor"),
        ("nStreamFlags", c_uint),
        ("nReserved0", c_int),
    )


_WORDS: dict[str, list[Any]] = {
    "*": [c_void_p],
    "image": [c_void_p, c_int],  # the first pixel, and the bytes from one row to the next
    "bordered": [c_void_p, c_int, Size, Point],  # the same, the whole image's size, and where in it that pixel is
    "clipped": [c_void_p, Size, c_int, Rect],
    "size": [Size],
    "rect": [Rect],
    "window": [Size, Point],  # its size and its anchor
    "length": [c_size_t],
    "int": [c_int],
    "uint": [c_uint],
    "double": [c_double],
}
# What "value" stands for, by the type in the function's name.
_VALUES: dict[str, Any] = {
    "8u": ctypes.c_uint8,
    "16u": ctypes.c_uint16,
    "16s": ctypes.c_int16,
    "32u": c_uint,
    "32s": c_int,
    "16f": c_float,
    "32f": c_float,
    "64f": c_double,
}

_FOUR, _LOGIC, _PIXELS = "Add Sub Mul Div", "And Or Xor", "8u 16u 16s 32f"
_FOUR_C, _LOGIC_C = "AddC SubC MulC DivC", "AndC OrC XorC"
_EDGES = "FilterSobelHoriz FilterSobelVert FilterPrewittHoriz FilterPrewittVert FilterRobertsDown FilterRobertsUp"

# A row stands for nppi<name>_<type>_<channels>R<ending>_Ctx, for each of its names, types and channels:
# (names, parameters before the context, types, channels, ending). "1" is C1, and "A" is AC4.
_IMAGES: dict[str, list[tuple[str, ...]]] = {
    "nppial": [
        (_FOUR, "image image image size int", "8u 16u 16s", "134A", "Sfs"),
        (_FOUR, "image image image size int", "32s", "13", "Sfs"),
        (_FOUR, "image image image size", "16f 32f 32fc", "134"),
        ("Div_Round", "image image image size int int", "8u 16u 16s", "134A", "Sfs"),
        (_FOUR_C, "image value image size int", "8u 16u 16s 32s", "1", "Sfs"),
        (_FOUR_C, "image * image size int", "8u 16u 16s", "34A", "Sfs"),
        (_FOUR_C, "image value image size", "16f 32f", "1"),
        (_FOUR_C, "image * image size", "16f 32f", "34"),
        ("MulScale", "image image image size", "8u 16u", "134A"),
        ("AbsDiff", "image image image size", "8u 16u 16f 32f", "1"),
        ("AbsDiff", "image image image size", "8u", "34"),
        ("AbsDiffC", "image image size value", "8u 16u 32f", "1"),
        ("Abs", "image image size", "16s 16f 32f", "134"),
        ("Sqr Sqrt Ln Exp", "image image size int", "8u 16u 16s", "13", "Sfs"),
        ("Sqr Sqrt Ln Exp", "image image size", "32f", "13"),
        ("Sqr Sqrt Ln", "image image size", "16f", "13"),
        (_LOGIC, "image image image size", "8u 16u 32s", "134A"),
        (_LOGIC_C, "image value image size", "8u 16u 32s", "1"),
        (f"{_LOGIC_C} LShiftC RShiftC", "image * image size", "8u 16u 32s", "34A"),
        ("Not", "image image size", "8u", "134A"),
        ("LShiftC", "image uint image size", "8u 16u 32s", "1"),
        ("RShiftC", "image uint image size", "8u 8s 16u 16s 32s", "1"),
    ],
    "nppidei": [("Transpose", "image image size", "8u 16u 16s 32s 32f", "134")],
    "nppig": [
        ("Resize", "image size rect image size rect int", f"{_PIXELS} 16f", "134"),
        ("ResizeSqrPixel", "clipped image rect double double double double int", f"{_PIXELS} 64f", "134A"),
        ("Remap", "clipped image image image size int", f"{_PIXELS} 64f", "134A"),
        ("Rotate", "clipped image rect double double double int", "8u 16u 32f", "134A"),
        ("Mirror", "image image size int", f"{_PIXELS} 32s", "134A"),
        ("WarpAffine WarpPerspective", "clipped image rect * int", "8u 16u 32s 16f 32f", "134"),
        ("WarpAffineBack WarpPerspectiveBack", "clipped image rect * int", "8u 16u 32s 32f", "134A"),
    ],
    "nppif": [],
    "nppim": [],
}
# Filters that have a twin, which reads nothing outside its image: "Border" goes before any "32f" in its name.
# (part, names, parameters after the two images and the size, types, channels)
_FILTERS = [
    ("nppif", "FilterBox FilterMin FilterMax", "window", _PIXELS, "134A"),
    ("nppif", "FilterMedian", "window *", _PIXELS, "134A"),
    ("nppif", "FilterGauss FilterLowPass FilterHighPass", "int", _PIXELS, "134A"),
    ("nppif", "FilterGaussAdvanced", "int *", _PIXELS, "134A"),
    ("nppif", "FilterSharpen", "", _PIXELS, "134A"),
    ("nppif", _EDGES, "", "8u 16s 32f", "134A"),
    ("nppif", "FilterSobelHoriz FilterSobelVert FilterLaplace", "int", "8u16s 8s16s", "1"),
    ("nppif", "FilterSobelHorizSecond FilterSobelVertSecond FilterSobelCross", "int", "8u16s 8s16s 32f", "1"),
    ("nppif", "FilterSobelHorizMask FilterSobelVertMask", "int", "32f", "1"),
    ("nppif", "FilterScharrHoriz FilterScharrVert", "", "8u16s 8s16s 32f", "1"),
    ("nppif", "FilterLaplace", "int", "8u 16s 32f", "134A"),
    ("nppif", "Filter", "* window int", "8u 16u 16s", "134A"),
    ("nppif", "Filter", "* window", "32f", "134A"),
    ("nppif", "Filter32f", "* window", "8u 8s 16u 16s 32s 16f 8u16s 8s16s", "134"),
    ("nppif", "FilterRow FilterColumn", "* int int int", "8u 16u 16s", "134A"),
    ("nppif", "FilterRow FilterColumn", "* int int", "32f", "134A"),
    ("nppif", "FilterRow32f FilterColumn32f", "* int int", "8u 16u 16s", "134A"),
    ("nppim", "Erode Dilate", "* window", "8u 16u 32f", "134A"),
]
_IMAGES["nppif"] += [
    ("FilterMedianGetBufferSize", "size size *", _PIXELS, "134A"),
    ("FilterMedianBorderGetBufferSize", "size size * int", _PIXELS, "134A"),
]

_REAL, _FLOATS, _BITS = "32f 64f", "32f 64f 32fc 64fc", "8u 16u 32u"
# A row stands for npps<name>_<type>_<ending>_Ctx: (names, parameters before the context, types, ending).
_SIGNALS = [
    (_FOUR, "* * * length int", "8u 16u 16s 32s", "Sfs"),
    (_FOUR, "* * * length", _FLOATS),
    ("Div_Round", "* * * length int int", "8u 16u 16s", "Sfs"),
    (f"{_FOUR_C} SubCRev", "* value * length int", "8u 16u 16s", "Sfs"),
    ("AddC SubC MulC SubCRev", "* value * length int", "32s", "Sfs"),
    (f"{_FOUR_C} SubCRev", "* value * length", _REAL),
    ("Abs", "* * length", f"16s 32s {_REAL}"),
    ("Sqr Sqrt", "* * length int", "8u 16u 16s", "Sfs"),
    ("Sqr Sqrt", "* * length", _FLOATS),
    ("Exp Ln", "* * length int", "16s 32s", "Sfs"),
    ("Exp Ln Arctan", "* * length", _REAL),
    (_LOGIC, "* * * length", _BITS),
    (_LOGIC_C, "* value * length", _BITS),
    ("Not", "* * length", _BITS),
    ("LShiftC RShiftC", "* int * length", f"{_BITS} 16s 32s"),
]
# Each of these has a twin that gives the size of its last argument, which is scratch memory.
_STATISTICS = [
    ("Sum Mean", "* length * *", _FLOATS),
    ("Sum Mean", "* length * int *", "16s 32s", "Sfs"),
    ("StdDev Norm_Inf Norm_L1 Norm_L2", "* length * *", _REAL),
    ("MeanStdDev", "* length * * *", _REAL),
    ("Min Max", "* length * *", f"16s 32s {_REAL}"),
    ("MinIndx MaxIndx MinMax", "* length * * *", f"16s 32s {_REAL}"),
    ("NormDiff_Inf NormDiff_L1 NormDiff_L2 DotProd", "* * length * *", _REAL),
    ("DotProd", "* * length * *", "32fc 64fc 32f64f 16s64s"),
]


def _family(prefix: str, names: str, words: str, types: str, endings: list[str]) -> Iterator[tuple[str, Prototype]]:
    for code in types.split():
        parameters = [each for word in words.split() for each in (_WORDS.get(word) or [_VALUES[code]])]
        prototype = Prototype(c_int, [*parameters, StreamContext])
        for name in names.split():
            for ending in endings:
                yield "_".join(filter(None, (prefix + name, code, ending, "Ctx"))), prototype


def _images(names: str, words: str, types: str, channels: str, ending: str = "") -> Iterator[tuple[str, Prototype]]:
    return _family("nppi", names, words, types, [f"{'AC4' if c == 'A' else 'C' + c}R{ending}" for c in channels])


def _parts() -> dict[str, dict[str, Prototype]]:
    parts = {part: dict(pair for row in rows for pair in _images(*row)) for part, rows in _IMAGES.items()}
    for part, names, words, types, channels in _FILTERS:
        twins = " ".join(name.replace("32f", "") + "Border" + "32f" * ("32f" in name) for name in names.split())
        parts[part].update(_images(names, f"image image size {words}", types, channels))
        parts[part].update(_images(twins, f"bordered image size {words} int", types, channels))
    signals = parts.setdefault("npps", {})
    for names, words, types, *ending in (*_SIGNALS, *_STATISTICS):
        signals.update(_family("npps", names, words, types, ending or [""]))
    for names, _, types, *ending in _STATISTICS:
        sizers = " ".join(name.replace("_", "") + "GetBufferSize" for name in names.split())
        signals.update(_family("npps", sizers, "length *", types, ending or [""]))
    return {"nppc": {"nppGetLibVersion": Prototype(POINTER(LibraryVersion), [])}, **parts}


# By the name of the part that holds them.
PARTS: dict[str, dict[str, Prototype]] = _parts()
PROTOTYPES: dict[str, Prototype] = {name: each for part in PARTS.values() for name, each in part.items()}


@functools.cache
def library(part: str = "nppc") -> ctypes.CDLL:
    """Return one of ``PARTS`` with its prototypes set, or raise UnavailableError."""
    if part not in PARTS:
        raise ArgumentError(f"part must be one of {', '.join(map(repr, PARTS))}, not {part!r}")
    return load(part, "NPP", PARTS[part], _INSTALL)


def function(name: str) -> Any:
    """Return one of ``PROTOTYPES``, from whichever part holds it."""
    for part, prototypes in PARTS.items():
        if name in prototypes:
            return getattr(library(part), name)
    raise ArgumentError(f"{name!r} is not among the functions of NPP that are bound; see PROTOTYPES")


def check(status: int, action: str) -> None:
    """Raise the error for an ``NppStatus`` met while doing ``action``, unless the work was done.

    Most warnings say that nothing was written, or not what was asked for, so they are errors too.
    """
    if status in (Status.SUCCESS, Status.DIVIDE_BY_ZERO_WARNING, Status.MISALIGNED_DST_ROI_WARNING):
        return
    name = next((f"NPP_{each.name}" for each in Status if each == status), f"NPP's status {status}")
    no_memory = status in (Status.MEMORY_ALLOCATION_ERR, Status.NO_MEMORY_ERROR)
    raise failure(NppError, action, name, status, no_memory=no_memory)
