"""LU on a GPU. The host chooses the pivots once, and the device then solves, and factorizes new values."""

import ctypes
from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._routines.conversion import as_array, cast
from baracuda._routines.joining import concatenate
from baracuda._routines.sorting import searchsorted
from baracuda.bindings import cusparse, cusparse_legacy
from baracuda.errors import LinAlgError
from baracuda.sparse._coordinates import filled, raveled, spread
from baracuda.sparse._cusparse import cusparse_handle
from baracuda.sparse._formats import as_sparse, coo_array, sparray
from baracuda.sparse._triangular import TriangularSolver
from baracuda.sparse.linalg._arguments import announce_host_work
from baracuda.sparse.linalg._cusolver import Analysis
from baracuda.sparse.linalg._factor import trial_column
from baracuda.sparse.linalg._superlu import superlu

# Old pivots serve new values while the backward error of a solution is within this many roundings.
_MOST_ROUNDINGS = 1000


class _Elimination(Analysis):
    """cuSPARSE's incomplete LU, which is complete on a pattern that has room for the fill.

    cusolverRf does the same work, but only in float64 and on the legacy stream, and it is slower.
    """

    def __init__(self, both: sparray) -> None:
        super().__init__(both)
        self.keep(both)
        self._library = library = cusparse_legacy.library()
        make, destroy = library.cusparseCreateCsrilu02Info, library.cusparseDestroyCsrilu02Info
        # Destroying the info uses a stream that it ran on. Our own are kept anyway, and here the owners of others.
        self._lenders: dict[int, object] = {}
        self.own(self._lenders.clear)
        self._rows, size = both.shape[0], ctypes.c_int()
        with self.addresses("sparse analysis", both._values()) as arrays:
            self._info = self.create(make, destroy, cusparse.check, "starting a sparse factorization")
            self._call("_bufferSize", arrays, ctypes.byref(size))
        self._workspace = self.workspace(size.value)  # it holds the analysis
        self._run("_analysis", both._values())

    def _call(self, step: str, arrays: list[int], *rest: Any) -> None:
        name = f"cusparse{self.letter}csrilu02{step}"
        self._lenders[id(self.card.stream._owner)] = self.card.stream._owner
        start = (cusparse_handle(self.card), self._rows, self.nnz, self.descriptor)
        cusparse.check(getattr(self._library, name)(*start, *arrays, self._info, *rest), name)

    def _run(self, step: str, values: DeviceArray) -> None:
        with self.addresses(f"csrilu02{step}", self._workspace, values) as (workspace, *arrays):
            self._call(step, arrays, cusparse_legacy.SolvePolicy.USE_LEVEL, workspace)

    def eliminate(self, values: DeviceArray) -> None:
        self._run("", values)


class _Pivots:
    """One choice of pivots. ``both`` holds U, and L but for its ones, on a pattern that also covers the matrix's."""

    def __init__(self, matrix: sparray, options: dict[str, Any]) -> None:
        engine = matrix._values()._layout.engine
        announce_host_work(engine, "The choice of pivots for sparse LU", "SuperLU makes it while it factorizes")
        host = superlu(matrix.get(), **options)
        self.perm_r, self.perm_c = (as_array(each.astype(np.int64), engine) for each in (host.perm_r, host.perm_c))
        self._row_order, self._column_order = self.perm_r.argsort(), self.perm_c.argsort()
        rows, columns = matrix.tocoo()._pattern().coords
        moved = (self.perm_r[rows], self.perm_c[columns])
        L, U = (as_sparse(each, matrix.device).tocoo() for each in (host.L, host.U))
        in_L, in_U = L._pattern().coords, U._pattern().coords
        values = concatenate([L._values() * (in_L[0] > in_L[1]), U._values(), filled(matrix._values(), (matrix.nnz,))])
        coords = tuple(concatenate(parts) for parts in zip(in_L, in_U, moved, strict=True))
        self.both = coo_array((values, coords), shape=matrix.shape).tocsr()._canonical()
        self._lower = TriangularSolver(self.both, lower=True, unit_diagonal=True)
        self._upper = TriangularSolver(self.both, lower=False)
        self._places = searchsorted(raveled(self.both._pattern().coords, matrix.shape), raveled(moved, matrix.shape))
        self._elimination: _Elimination | None = None

    def refactor(self, matrix: sparray) -> bool:
        """Return whether these pivots served."""
        self._elimination = self._elimination or _Elimination(self.both)
        values = spread(matrix._values(), [self._places], (self.both.nnz,))
        self._elimination.eliminate(values)
        self.both = self.both._with_data(values)
        try:
            self._upper.update(self.both)
        except LinAlgError:
            return False
        self._lower.update(self.both)
        # A small pivot spoils the factors. So does fill that the first values cancelled, which SciPy does not report.
        trial = trial_column(matrix)
        b = matrix @ trial
        x = self.solve(b, "N")
        bound = abs(matrix).sum(axis=1)[:, None] * (_MOST_ROUNDINGS * np.finfo(matrix.dtype).eps)
        return bool((abs(b - matrix @ x) <= bound * abs(trial).max()).all())

    def solve(self, columns: DeviceArray, trans: str) -> DeviceArray:
        if trans == "N":
            return self._upper.solve(self._lower.solve(columns[self._row_order]))[self.perm_c]
        kind = "C" if trans == "H" else "T"
        return self._lower.solve(self._upper.solve(columns[self._column_order], kind), kind)[self.perm_r]


class DeviceLU:
    _pivots: _Pivots

    def __init__(self, **options: Any) -> None:
        self._options = options

    def factorize(self, matrix: sparray) -> None:
        if not hasattr(self, "_pivots") or self._options.get("incomplete") or not self._pivots.refactor(matrix):
            self._pivots = _Pivots(matrix, self._options)

    def solve(self, columns: DeviceArray, trans: str = "N") -> DeviceArray:
        return self._pivots.solve(columns, trans)

    def triangle(self, name: str) -> sparray:
        both = self._pivots.both.tocoo()
        rows, columns = both._pattern().coords
        inside = rows >= columns if name == "L" else rows <= columns
        values = both._values().copy()
        if name == "L":
            values[rows == columns] = 1
        return coo_array((values[inside], (rows[inside], columns[inside])), shape=both.shape).tocsc()

    def permutation(self, name: str) -> DeviceArray:
        return cast(getattr(self._pivots, name), np.int32)
