"""``scipy.sparse.linalg``: operators, iterative and direct solvers, and eigenvalues, on the operands' device."""

from baracuda import _absent
from baracuda.errors import ConvergenceError, SingularError
from baracuda.sparse._triangular import spsolve_triangular
from baracuda.sparse.linalg._direct import QR, Cholesky, SuperLU, cholesky, factorized, qr, spilu, splu, spsolve
from baracuda.sparse.linalg._eigen import eigsh
from baracuda.sparse.linalg._gmres import gmres
from baracuda.sparse.linalg._lsmr import lsmr
from baracuda.sparse.linalg._lsqr import lsqr
from baracuda.sparse.linalg._matrices import aslinearoperator, jacobi
from baracuda.sparse.linalg._norm import norm
from baracuda.sparse.linalg._operator import LinearOperator
from baracuda.sparse.linalg._short_recurrences import bicgstab, cg
from baracuda.sparse.linalg._singular import svds

ArpackNoConvergence = ConvergenceError  # SciPy's name

__all__ = [
    "QR",
    "ArpackNoConvergence",
    "Cholesky",
    "ConvergenceError",
    "LinearOperator",
    "SingularError",
    "SuperLU",
    "aslinearoperator",
    "bicgstab",
    "cg",
    "cholesky",
    "eigsh",
    "factorized",
    "gmres",
    "jacobi",
    "lsmr",
    "lsqr",
    "norm",
    "qr",
    "spilu",
    "splu",
    "spsolve",
    "spsolve_triangular",
    "svds",
]

_absent.advise(__name__)
