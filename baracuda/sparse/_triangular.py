"""Solving with a sparse triangular matrix: cuSPARSE on a GPU, and SciPy on the CPU."""

import functools
import importlib
import itertools
from typing import Any, NoReturn

import numpy as np

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.data_errors import is_captured
from baracuda._array.elementwise import blank
from baracuda._array.exchange import check_library
from baracuda._array.operands import runs_kernels
from baracuda._backends.procedures import Procedure
from baracuda._compiler.layout import intern
from baracuda._optional import optional_module
from baracuda._routines.arguments import as_flag, check_fits
from baracuda._routines.conversion import as_arrays, cast
from baracuda._routines.joining import concatenate
from baracuda._routines.searching import flatnonzero, pick
from baracuda.blas._arguments import as_trans
from baracuda.dtypes import FLOAT32, DType, as_dtype
from baracuda.errors import ArgumentTypeError, CaptureError, ShapeError, SingularError
from baracuda.sparse._coordinates import filled, numbers, typed
from baracuda.sparse._formats import as_sparse, sparray
from baracuda.sparse._launching import packed
from baracuda.sparse._new_values import values_on
from baracuda.sparse._pattern import Compressed, Plan
from baracuda.sparse._row_view import Rows
from baracuda.sparse._scipy import scipy_sparse

_ANALYSES_KEPT = 6
# cuSPARSE's workspace has room for all the right-hand sides, which it lays along a short side of its grid.
_MOST_COLUMNS = 1 << 15
_MOST_ELEMENTS = 1 << 30
_generations = itertools.count()


def _solve_on_host(x: np.ndarray, values: np.ndarray, indices: np.ndarray, indptr: np.ndarray, *rest: Any) -> None:
    b, lower = rest
    a = scipy_sparse().csr_array((values, indices, indptr), shape=(len(b), len(b)))
    solve = optional_module("scipy.sparse.linalg").spsolve_triangular
    x[...] = solve(a, b, lower)


@functools.cache
def _cusparse() -> Any:
    return importlib.import_module("baracuda.sparse._cusparse")


_SOLVE = Procedure("sparse triangular solve", _solve_on_host, lambda *_: _cusparse().SOLVE)


def _floating(*dtypes: DType) -> DType:
    return as_dtype(np.result_type(FLOAT32, *map(primitives.accumulator, dtypes)))


class TriangularSolver:
    """Solves ``A @ x = b`` many times for one square sparse ``A``, of which only the chosen triangle is read.

    The values are copied, so a later change to ``A`` has no effect until ``update``. With ``unit_diagonal`` the
    diagonal is taken to be ones; otherwise a zero or a gap in it raises LinAlgError. Making one waits for the device.
    """

    def __init__(self, A: Any, *, lower: bool = True, unit_diagonal: bool = False) -> None:
        self._lower, self._unit_diagonal = as_flag(lower, "lower"), as_flag(unit_diagonal, "unit_diagonal")
        A = as_sparse(A)
        if A.ndim != 2 or A.shape[0] != A.shape[1]:
            raise ShapeError(f"A must be a square matrix but its shape is {A.shape}.")
        self._given = A._with_data(A._values())
        self._analyses: dict[Any, tuple[DeviceArray, np.int64]] = {}
        entries = A._as("csr")._canonical()
        self._pattern = entries._pattern()
        rows, columns = self._pattern.coords
        n = A.shape[0]

        # The matrix that is solved with has sorted rows and a whole diagonal. Ones for it follow the given values.
        places = numbers(rows, n)
        on_diagonal = places + rows.size if self._unit_diagonal else flatnonzero(rows == columns)
        if on_diagonal.size < n:
            raise SingularError(f"A is singular: {n - on_diagonal.size} of the entries on its diagonal are not stored.")
        inside = flatnonzero(rows > columns if self._lower else rows < columns)
        parts = [(inside, pick(rows, inside), pick(columns, inside)), (on_diagonal, *[typed(places, rows.dtype)] * 2)]
        sources, rows, columns = map(concatenate, zip(*(parts if self._lower else parts[::-1]), strict=True))
        plan = Compressed.grouping((rows, columns), A.shape)
        self._triangle, self._rows = plan.pattern, Rows(Plan(plan.pattern))
        self._sources, self._on_diagonal = plan.apply(sources), on_diagonal
        self._take(entries._values())

    @property
    def shape(self) -> tuple[int, ...]:
        """That of the matrix."""
        return self._given.shape

    @property
    def dtype(self) -> DType:
        """That of the solution, unless the right-hand side has a wider one."""
        return self._state[1].dtype

    @functools.cached_property
    def _transposed_rows(self) -> Rows:
        """When cuSPARSE transposes for itself, the last bits of a solution differ from one analysis to the next."""
        return Rows(self._triangle.transposed())

    def _take(self, values: DeviceArray) -> None:
        values = cast(values, _floating(values.dtype), copy=False)
        if self._unit_diagonal:
            values = concatenate([values, filled(values, self.shape[:1], 1)])
        elif (zeros := pick(values, self._on_diagonal) == 0).any():
            raise SingularError(f"A is singular: zero entry on diagonal, in row {int(zeros.argmax())}.")
        self._state = (np.int64(next(_generations)), pick(values, self._sources))

    def update(self, A: Any) -> None:
        """Take new values, and keep the analysis. After an error, the old values remain.

        ``A`` is a sparse matrix within the first one's pattern, or an array to stand for the first one's ``data``.
        """
        self._take(values_on(self._pattern, self._given, A))

    def solve(self, b: Any, trans: Any = "N") -> DeviceArray:
        """Return ``x`` for a vector or a matrix of columns. ``trans`` is "N", "T", or "C" for the adjoint of ``A``.

        On a GPU, the first solve of each kind and number of columns analyses the matrix.
        """
        generation, values = self._state
        values, b = as_arrays(values, b)
        trans, n = as_trans(trans, values.dtype, "trans"), self.shape[0]
        if b.ndim not in (1, 2) or b.shape[0] != n:
            raise ShapeError(f"b must be a vector or a matrix with {n} rows, as A has, but its shape is {b.shape}.")
        layout = check_fits(intern(b._layout.engine, _floating(values.dtype, b.dtype), b.shape))
        if not b.size:
            return blank(layout)
        check_library(layout.engine, "cuSPARSE")
        if is_captured(b):  # cuSPARSE's analysis has a copy of the values, which only the host knows when to renew
            raise CaptureError("a sparse triangular solve cannot be captured in a graph; call it between launches")
        if trans == "C":
            return self.solve(b.conj(), "T").conj()
        if b.shape[1:] == (1,):
            return self.solve(b[:, 0], trans).reshape(n, 1)
        most = max(1, min(_MOST_COLUMNS, _MOST_ELEMENTS // n))
        if b.size > n * most:
            return concatenate([self.solve(b[:, i : i + most], trans) for i in range(0, b.shape[1], most)], axis=1)

        b, transposed = packed(b, layout.dtype), trans == "T"
        rows, lower = self._transposed_rows if transposed else self._rows, self._lower != transposed
        matrix = [cast(rows.arranged(values), layout.dtype, copy=False), rows.indices, rows.indptr]
        if not runs_kernels(b):
            scipy_sparse()
            return primitives.call(_SOLVE, layout, (*matrix, b), lower)
        key = (layout.dtype, layout.shape, transposed)
        found = self._analyses.pop(key, None)
        workspace, number = found or _cusparse().analyse(matrix[::-1], layout, lower, generation)
        if len(self._analyses) >= _ANALYSES_KEPT:
            self._analyses.pop(next(iter(self._analyses)), None)
        self._analyses[key] = workspace, number
        return primitives.call(_SOLVE, layout, (*matrix, b, workspace), scalars=(number, generation))

    def __reduce__(self) -> NoReturn:
        raise ArgumentTypeError("a TriangularSolver cannot be pickled or copied; keep the matrix, and make another")

    def __repr__(self) -> str:
        triangle = ("unit " if self._unit_diagonal else "") + ("lower" if self._lower else "upper")
        return f"<TriangularSolver of a {triangle} triangle of shape {self.shape} and dtype {self.dtype}>"


def spsolve_triangular(
    A: Any,
    b: Any,
    lower: bool = True,
    overwrite_A: bool = False,
    overwrite_b: bool = False,
    unit_diagonal: bool = False,
) -> DeviceArray:
    """Return the ``x`` of ``A @ x = b``. Nothing is overwritten. For several solves, keep a ``TriangularSolver``."""
    A = as_sparse(A, b.device if isinstance(b, DeviceArray) and not isinstance(A, sparray | DeviceArray) else None)
    return TriangularSolver(A, lower=lower, unit_diagonal=unit_diagonal).solve(b)
