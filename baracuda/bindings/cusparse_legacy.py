"""The parts of ``cusparse.h`` that are older than its generic interface: matrix descriptors, and LU on a pattern.

CUDA 13 marks the second deprecated. The statuses are those of ``cusparse``, and indices have 32 bits.
"""

import ctypes
import functools
from ctypes import POINTER, c_int, c_void_p
from enum import IntEnum

from baracuda.bindings._loader import Prototype, load

__all__ = ["PROTOTYPES", "SolvePolicy", "library"]


class SolvePolicy(IntEnum):
    """``CUSPARSE_SOLVE_POLICY_*``"""

    NO_LEVEL = 0
    USE_LEVEL = 1


_ILU = (c_void_p, c_int, c_int, *[c_void_p] * 5)  # handle, rows, entries, descriptor, three arrays, analysis

PROTOTYPES: dict[str, Prototype] = {
    **{f"cusparseCreate{kind}": Prototype(c_int, [POINTER(c_void_p)]) for kind in ("MatDescr", "Csrilu02Info")},
    **{f"cusparseDestroy{kind}": Prototype(c_int, [c_void_p]) for kind in ("MatDescr", "Csrilu02Info")},
    **{f"cusparse{letter}csrilu02_bufferSize": Prototype(c_int, [*_ILU, POINTER(c_int)]) for letter in "SDCZ"},
    **{f"cusparse{letter}csrilu02_analysis": Prototype(c_int, [*_ILU, c_int, c_void_p]) for letter in "SDCZ"},
    **{f"cusparse{letter}csrilu02": Prototype(c_int, [*_ILU, c_int, c_void_p]) for letter in "SDCZ"},
}


@functools.cache
def library() -> ctypes.CDLL:
    """Return cuSPARSE with the prototypes of ``PROTOTYPES`` set, or raise UnavailableError."""
    return load("cusparse", "cuSPARSE", PROTOTYPES)
