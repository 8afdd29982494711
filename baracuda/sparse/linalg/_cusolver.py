"""Cholesky and QR on a GPU, by cusolverSp. The factors are inside the library, which solves one vector at a time."""

import contextlib
import ctypes
from collections.abc import Iterator
from typing import Any

import numpy as np

from baracuda import _counters
from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import blank
from baracuda._array.exchange import card_of
from baracuda._backends.cuda.cublas_calls import LETTERS
from baracuda._compiler.layout import intern
from baracuda._driver.device import Context
from baracuda._driver.libraries import LibraryObject, PerThread, runtime_stream
from baracuda._routines.arguments import check_fits
from baracuda._routines.conversion import as_array, cast
from baracuda._routines.ranges import arange
from baracuda.bindings import cusolver, cusolversp, cusparse, cusparse_legacy
from baracuda.dtypes import FLOAT32, INT32, INT64, UINT8
from baracuda.errors import SingularError
from baracuda.sparse._formats import coo_array, sparray
from baracuda.sparse.linalg._arguments import announce_host_work
from baracuda.sparse.linalg._superlu import NOT_DEFINITE

_LEAST_WORKSPACE = 256


class _Handle(LibraryObject):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        library = cusolversp.library()
        make, destroy = library.cusolverSpCreate, library.cusolverSpDestroy
        self._as_parameter_ = self.create(make, destroy, cusolver.check, "starting cusolverSp")


_handles = PerThread(_Handle)


class Analysis(LibraryObject):
    """What a library keeps for one CSR pattern, with the pattern in 32 bits and the workspace that its calls share."""

    def __init__(self, matrix: sparray) -> None:
        self.engine, self.dtype = matrix._values()._layout.engine, matrix.dtype
        self.card: Any = card_of(self.engine)
        super().__init__(self.card.context)
        self.letter = LETTERS[self.dtype]
        self._workspace = self._bytes(0)
        library = cusparse_legacy.library()
        make, destroy = library.cusparseCreateMatDescr, library.cusparseDestroyMatDescr
        self.descriptor = self.create(make, destroy, cusparse.check, "describing a sparse matrix")

    def _bytes(self, count: int) -> DeviceArray:
        return blank(check_fits(intern(self.engine, UINT8, (max(count, _LEAST_WORKSPACE),))))

    def keep(self, matrix: sparray) -> None:
        pattern = matrix._pattern()
        self.nnz, self._pattern = pattern.nnz, [cast(each, INT32) for each in (pattern.indptr, pattern.indices)]

    def reserve(self, nbytes: int) -> None:
        self._workspace = self._bytes(nbytes)

    @contextlib.contextmanager
    def addresses(self, name: str, *arrays: DeviceArray) -> Iterator[list[int]]:
        """Give the addresses of these arrays, the row starts, the columns and the workspace, for work named so."""
        every = (*arrays, *self._pattern, self._workspace)
        with self.engine.access([each._buffer for each in every]), _counters.timed("kernel", name, 0, self.card.stream):
            yield [each._address() for each in every]
        _counters.report("launches")


class _Factorization(Analysis):
    """The matrix is factorized with its columns, and for Cholesky its rows, in an order that keeps the fill small."""

    def __init__(self, matrix: sparray, name: str, graph: sparray, symmetric: bool) -> None:
        super().__init__(matrix)
        self._library = library = cusolversp.library()
        self._order = self._nested_dissection(graph)
        self._places = self._order.argsort()
        rows, columns = matrix.tocoo()._pattern().coords
        coords = (self._places[rows] if symmetric else rows, self._places[columns])
        sources = arange(matrix.nnz, dtype=INT64, device=matrix.device)
        ordered = coo_array((sources, coords), shape=matrix.shape).tocsr()._canonical()
        self._sources = ordered._values()
        self.keep(ordered)
        make, destroy = (getattr(library, f"cusolverSp{verb}Csr{name}Info") for verb in ("Create", "Destroy"))
        with self.engine.access(()):
            self._info = self.create(make, destroy, cusolver.check, "starting a sparse factorization")
        self._name, self._sizes = f"csr{name}", matrix.shape[:1] if symmetric else matrix.shape

        own, lent = ctypes.c_size_t(), ctypes.c_size_t()
        start = (*self._sizes, self.nnz, self.descriptor)
        with self.addresses("sparse analysis", self._values(matrix)) as (values, starts, columns_at, _):
            self._call(f"X{self._name}Analysis", *start, starts, columns_at, self._info)
            self._typed("BufferInfo", *start, values, starts, columns_at, self._info, *map(ctypes.byref, (own, lent)))
        self.reserve(lent.value)

    def _nested_dissection(self, graph: sparray) -> DeviceArray:
        """Return the order that METIS finds for a symmetric pattern."""
        pattern = graph.tocsr()._canonical()._pattern()
        starts, columns = (each.get().astype(np.int32) for each in (pattern.indptr, pattern.indices))
        order = np.empty(graph.shape[0], np.int32)
        arrays = (starts.ctypes.data, columns.ctypes.data, None, order.ctypes.data)
        with self.engine.access(()):
            self._call("XcsrmetisndHost", len(order), len(columns), self.descriptor, *arrays)
        return as_array(order, self.engine)

    def _values(self, matrix: sparray) -> DeviceArray:
        return matrix._values()[self._sources]

    def _call(self, name: str, *arguments: Any) -> None:
        handle, function = _handles(self.context), getattr(self._library, f"cusolverSp{name}")
        cusolver.check(self._library.cusolverSpSetStream(handle, runtime_stream(self.card.stream)), "setting a stream")
        status = function(handle, *arguments)
        if status == cusolver.Status.ALLOC_FAILED:
            self.context.pool.release()  # the library allocates the factors itself
            status = function(handle, *arguments)
        cusolver.check(status, f"cusolverSp{name}")

    def _typed(self, step: str, *arguments: Any) -> None:
        self._call(f"{self.letter}{self._name}{step}", *arguments)

    def _has_bad_pivot(self) -> bool:
        position = ctypes.c_int()
        self._typed("ZeroPivot", self._info, 0.0, ctypes.byref(position))
        return position.value >= 0

    def _solve_rows(self, rows: DeviceArray) -> DeviceArray:
        """``rows`` is a new array of right-hand sides, which QR overwrites."""
        count, n = len(rows), len(self._order)
        found = blank(check_fits(intern(self.engine, self.dtype, (count, n))))
        steps = rows.shape[1] * self.dtype.itemsize, n * self.dtype.itemsize
        with self.addresses(f"{self._name}Solve", rows, found) as (b, x, _, _, workspace):
            for i in range(count):
                self._typed("Solve", *self._sizes, b + i * steps[0], x + i * steps[1], self._info, workspace)
        return found.T[self._places]


def _ones(matrix: sparray, name: str) -> sparray:
    announce_host_work(
        matrix._values()._layout.engine,
        f"The ordering for sparse {name}",
        "METIS, which reads the pattern, has no form for a GPU",
    )
    return matrix._with_data(cast(matrix._values().real * 0 + 1, FLOAT32))


class DeviceCholesky(_Factorization):
    def __init__(self, matrix: sparray) -> None:
        ones = _ones(matrix, "Cholesky")
        super().__init__(matrix, "chol", ones + ones.T, symmetric=True)

    def factorize(self, matrix: sparray) -> None:
        with self.addresses("csrcholFactor", self._values(matrix)) as (*arrays, workspace):
            self._typed("Factor", *self._sizes, self.nnz, self.descriptor, *arrays, self._info, workspace)
            failed = self._has_bad_pivot()
        if failed:
            raise SingularError(NOT_DEFINITE)

    def solve(self, columns: DeviceArray) -> DeviceArray:
        return self._solve_rows(cast(columns[self._order].T, self.dtype, "C"))


class DeviceQR(_Factorization):
    """Of a square or tall matrix."""

    def __init__(self, matrix: sparray) -> None:
        ones = _ones(matrix, "QR")
        if not (counts := ones.sum(axis=0)).all():
            raise SingularError(f"the matrix lacks full rank, since its column {int(counts.argmin())} is zero")
        super().__init__(matrix, "qr", ones.T @ ones, symmetric=False)

    def factorize(self, matrix: sparray) -> None:
        no_shift = getattr(self._library, f"cusolverSp{self.letter}csrqrSetup").argtypes[-2]()
        with self.addresses("csrqrFactor", self._values(matrix)) as (*arrays, workspace):
            self._typed("Setup", *self._sizes, self.nnz, self.descriptor, *arrays, no_shift, self._info)
            self._typed("Factor", *self._sizes, self.nnz, None, None, self._info, workspace)
            failed = self._has_bad_pivot()
        if failed:
            raise SingularError("the matrix is singular, or lacks full rank; lsqr gives a least-squares solution")

    def solve(self, columns: DeviceArray) -> DeviceArray:
        return self._solve_rows(cast(columns.T, self.dtype, "C"))
