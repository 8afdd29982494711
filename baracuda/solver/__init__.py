"""Factorizations, linear systems and eigenproblems under the names of ``scipy.linalg``, in the input's own precision.

Leading axes are a stack of matrices. No input is ever overwritten. ``method`` forces one of a GPU's routines, and
``devices`` spreads a matrix over several GPUs.
"""

from baracuda import _absent
from baracuda.errors import LinAlgError
from baracuda.solver._cholesky import Cholesky, cho_factor, cho_solve, cholesky
from baracuda.solver._exponential import expm
from baracuda.solver._general import eig, eigvals
from baracuda.solver._hermitian import eigh, eigvalsh
from baracuda.solver._lu import LU, lu, lu_factor, lu_solve
from baracuda.solver._qr import QR, qr
from baracuda.solver._singular import lstsq, svd, svdvals
from baracuda.solver._structured import block_diag, circulant, hankel, toeplitz
from baracuda.solver._subspaces import null_space, orth, pinv
from baracuda.solver._systems import det, inv, solve, solve_triangular

__all__ = [
    "LU",
    "QR",
    "Cholesky",
    "LinAlgError",
    "block_diag",
    "cho_factor",
    "cho_solve",
    "cholesky",
    "circulant",
    "det",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "expm",
    "hankel",
    "inv",
    "lstsq",
    "lu",
    "lu_factor",
    "lu_solve",
    "null_space",
    "orth",
    "pinv",
    "qr",
    "solve",
    "solve_triangular",
    "svd",
    "svdvals",
    "toeplitz",
]

_absent.advise(__name__)
