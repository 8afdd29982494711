"""Sparse arrays on a device, with the interface of SciPy's. ``linalg`` has the solvers."""

import importlib as _importlib
import typing as _typing

from baracuda import _absent
from baracuda.sparse._arguments import SparseEfficiencyWarning, SparseWarning
from baracuda.sparse._construction import (
    diags,
    diags_array,
    expand_dims,
    eye,
    eye_array,
    find,
    identity,
    kron,
    kronsum,
    permute_dims,
    random,
    random_array,
    spdiags,
    swapaxes,
    tril,
    triu,
)
from baracuda.sparse._files import load_npz, mmread, mmwrite, save_npz
from baracuda.sparse._formats import bsr_array, coo_array, csc_array, csr_array, issparse, sparray
from baracuda.sparse._formats import unpickle as _unpickle  # noqa: F401
from baracuda.sparse._products import matmul
from baracuda.sparse._sampled import sddmm
from baracuda.sparse._stacking import block_array, block_diag, bmat, hstack, vstack
from baracuda.sparse._triangular import TriangularSolver, spsolve_triangular
from baracuda.sparse._vectors import axpby, dot, gather, rot, scatter

__all__ = [
    "SparseEfficiencyWarning",
    "SparseWarning",
    "TriangularSolver",
    "axpby",
    "block_array",
    "block_diag",
    "bmat",
    "bsr_array",
    "coo_array",
    "csc_array",
    "csr_array",
    "diags",
    "diags_array",
    "dot",
    "expand_dims",
    "eye",
    "eye_array",
    "find",
    "gather",
    "hstack",
    "identity",
    "issparse",
    "kron",
    "kronsum",
    "load_npz",
    "matmul",
    "mmread",
    "mmwrite",
    "permute_dims",
    "random",
    "random_array",
    "rot",
    "save_npz",
    "scatter",
    "sddmm",
    "sparray",
    "spdiags",
    "spsolve_triangular",
    "swapaxes",
    "tril",
    "triu",
    "vstack",
]

if _typing.TYPE_CHECKING:
    from baracuda.sparse import linalg as linalg
else:

    def __getattr__(name: str) -> object:
        if name == "linalg":
            return _importlib.import_module("baracuda.sparse.linalg")
        return _absent.refuse(__name__, name)

    def __dir__() -> list[str]:
        return [*__all__, "linalg"]
