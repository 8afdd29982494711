"""``numpy.linalg``, computed on the device that holds the operands."""

from baracuda import _absent
from baracuda.errors import LinAlgError
from baracuda.linalg._eigen import eig, eigh, eigvals, eigvalsh
from baracuda.linalg._factors import cholesky, qr
from baracuda.linalg._norms import cond, matrix_norm, norm, vector_norm
from baracuda.linalg._products import (
    cross,
    diagonal,
    matmul,
    matrix_transpose,
    multi_dot,
    outer,
    tensordot,
    trace,
    vecdot,
)
from baracuda.linalg._singular import lstsq, matrix_rank, pinv, svd, svdvals
from baracuda.linalg._solving import det, inv, matrix_power, slogdet, solve, tensorinv, tensorsolve

__all__ = [
    "LinAlgError",
    "cholesky",
    "cond",
    "cross",
    "det",
    "diagonal",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "inv",
    "lstsq",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "matrix_transpose",
    "multi_dot",
    "norm",
    "outer",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "svd",
    "svdvals",
    "tensordot",
    "tensorinv",
    "tensorsolve",
    "trace",
    "vecdot",
    "vector_norm",
]

_absent.advise(__name__)
