"""cuSPARSE's triangular solves, as ``cusparse.h`` declares them. It shares ``DataType`` with ``cublas``.

Handles, descriptors, streams and addresses are ``c_void_p``. An enum's members drop the prefix that they share in C.
"""

import ctypes
import functools
from ctypes import POINTER, c_int, c_int64, c_size_t, c_void_p
from enum import IntEnum
from typing import Any

from baracuda.bindings._failure import failure
from baracuda.bindings._loader import Prototype, load
from baracuda.errors import CusparseError

__all__ = [
    "PROTOTYPES",
    "DiagType",
    "FillMode",
    "IndexBase",
    "IndexType",
    "Operation",
    "Order",
    "SpMatAttribute",
    "SpSMUpdate",
    "SpSVUpdate",
    "Status",
    "check",
    "library",
]


class Status(IntEnum):
    """``CUSPARSE_STATUS_*``"""

    SUCCESS = 0
    NOT_INITIALIZED = 1
    ALLOC_FAILED = 2
    INVALID_VALUE = 3
    ARCH_MISMATCH = 4
    MAPPING_ERROR = 5
    EXECUTION_FAILED = 6
    INTERNAL_ERROR = 7
    MATRIX_TYPE_NOT_SUPPORTED = 8
    ZERO_PIVOT = 9
    NOT_SUPPORTED = 10
    INSUFFICIENT_RESOURCES = 11


class Operation(IntEnum):
    """``CUSPARSE_OPERATION_*``"""

    NON_TRANSPOSE = 0
    TRANSPOSE = 1
    CONJUGATE_TRANSPOSE = 2


class FillMode(IntEnum):
    """``CUSPARSE_FILL_MODE_*``"""

    LOWER = 0
    UPPER = 1


class DiagType(IntEnum):
    """``CUSPARSE_DIAG_TYPE_*``"""

    NON_UNIT = 0
    UNIT = 1


class IndexBase(IntEnum):
    """``CUSPARSE_INDEX_BASE_*``"""

    ZERO = 0
    ONE = 1


class IndexType(IntEnum):
    """``CUSPARSE_*``"""

    INDEX_32I = 2
    INDEX_64I = 3


class Order(IntEnum):
    """``CUSPARSE_ORDER_*``"""

    COL = 1
    ROW = 2


class SpMatAttribute(IntEnum):
    """``CUSPARSE_SPMAT_*``"""

    FILL_MODE = 0
    DIAG_TYPE = 1


class SpSVUpdate(IntEnum):
    """``CUSPARSE_SPSV_UPDATE_*``"""

    GENERAL = 0
    DIAGONAL = 1


class SpSMUpdate(IntEnum):
    """``CUSPARSE_SPSM_UPDATE_*``"""

    GENERAL = 0
    DIAGONAL = 1


def _status_of(*parameters: Any) -> Prototype:
    return Prototype(c_int, list(parameters))


_MADE = POINTER(c_void_p)
_SIZE = POINTER(c_size_t)
_DESTROY = _status_of(c_void_p)
_SET = _status_of(c_void_p, c_void_p)
# A solve takes the handle, its operations, alpha, three operands, a type, an algorithm, and its analysis.
_SPSV = (c_void_p, c_int, *[c_void_p] * 4, c_int, c_int, c_void_p)
_SPSM = (c_void_p, c_int, c_int, *[c_void_p] * 4, c_int, c_int, c_void_p)


def _solve(name: str, problem: tuple[Any, ...]) -> dict[str, Prototype]:
    return {
        f"cusparse{name}_createDescr": _status_of(_MADE),
        f"cusparse{name}_destroyDescr": _DESTROY,
        f"cusparse{name}_bufferSize": _status_of(*problem, _SIZE),
        f"cusparse{name}_analysis": _status_of(*problem, c_void_p),
        f"cusparse{name}_solve": _status_of(*problem),
        f"cusparse{name}_updateMatrix": _status_of(c_void_p, c_void_p, c_void_p, c_int),
    }


PROTOTYPES: dict[str, Prototype] = {
    "cusparseCreate": _status_of(_MADE),
    "cusparseDestroy": _DESTROY,
    "cusparseSetStream": _SET,
    # rows, columns, entries; two arrays of indices and one of values; their types and the base
    "cusparseCreateCsr": _status_of(_MADE, *[c_int64] * 3, *[c_void_p] * 3, *[c_int] * 4),
    "cusparseDestroySpMat": _DESTROY,
    "cusparseSpMatSetValues": _SET,
    "cusparseSpMatSetAttribute": _status_of(c_void_p, c_int, c_void_p, c_size_t),
    "cusparseCreateDnVec": _status_of(_MADE, c_int64, c_void_p, c_int),
    "cusparseDestroyDnVec": _DESTROY,
    "cusparseDnVecSetValues": _SET,
    "cusparseCreateDnMat": _status_of(_MADE, *[c_int64] * 3, c_void_p, c_int, c_int),
    "cusparseDestroyDnMat": _DESTROY,
    "cusparseDnMatSetValues": _SET,
    **_solve("SpSV", _SPSV),
    **_solve("SpSM", _SPSM),
}


@functools.cache
def library() -> ctypes.CDLL:
    """Return cuSPARSE with the prototypes of ``PROTOTYPES`` set, or raise UnavailableError."""
    return load("cusparse", "cuSPARSE", PROTOTYPES)


def check(status: int, action: str) -> None:
    """Raise the error for a ``cusparseStatus_t`` met while doing ``action``, unless it is success."""
    if status == Status.SUCCESS:
        return
    name = f"CUSPARSE_STATUS_{Status(status).name}" if status in list(Status) else f"cuSPARSE's status {status}"
    raise failure(CusparseError, action, name, status, no_memory=status == Status.ALLOC_FAILED)
