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
from baracuda._interrupts import guarded_context
from baracuda._optional import optional_module
from baracuda._routines.arguments import check_fits
from baracuda._routines.conversion import as_array, cast
from baracuda._routines.joining import concatenate
from baracuda._routines.ranges import arange
from baracuda.bindings import cusolver, cusolversp, cusparse, cusparse_legacy
from baracuda.dtypes import FLOAT32, INT32, INT64, UINT8
from baracuda.errors import SingularError
from baracuda.sparse._coordinates import filled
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
    """What a library keeps for one CSR pattern, with the pattern in 32 bits."""

    def __init__(self, matrix: sparray) -> None:
        self.engine, self.dtype = matrix._values()._layout.engine, matrix.dtype
        card: Any = card_of(self.engine)
        super().__init__(card.context)
        self.card = card
        self.letter = LETTERS[self.dtype]
        library = cusparse_legacy.library()
        make, destroy = library.cusparseCreateMatDescr, library.cusparseDestroyMatDescr
        self.descriptor = self.create(make, destroy, cusparse.check, "describing a sparse matrix")

    def workspace(self, count: int) -> DeviceArray:
        return blank(check_fits(intern(self.engine, UINT8, (max(count, _LEAST_WORKSPACE),))))

    def keep(self, matrix: sparray) -> None:
        pattern = matrix._pattern()
        self.nnz, self._pattern = pattern.nnz, [cast(each, INT32) for each in (pattern.indptr, pattern.indices)]

    @guarded_context
    def addresses(self, name: str, *arrays: DeviceArray) -> Iterator[list[int]]:
        """Give the addresses of these arrays, and then of the row starts and the columns, for work of that name."""
        every = (*arrays, *self._pattern)
        with self.engine.access([each._buffer for each in every]), _counters.timed("kernel", name, 0, self.card.stream):
            yield [each._address() for each in every]
        _counters.report("launches")


class _Factorization(Analysis):
    """The matrix is factorized with its rows and columns in an order that keeps the fill small.

    Cholesky's workspace is tens of kilobytes for each row, and holds nothing between calls. So each call borrows one.
    """

    def __init__(self, matrix: sparray, name: str, graph: sparray, partners: DeviceArray | None = None) -> None:
        """``partners`` lists a row for each column, and then the other rows. By default that is the diagonal."""
        super().__init__(matrix)
        self._library = library = cusolversp.library()
        order = self._nested_dissection(graph)
        self._places = order.argsort()
        self._row_order = order if partners is None else concatenate([partners[order], partners[len(order) :]])
        rows, columns = matrix.tocoo()._pattern().coords
        coords = (self._row_order.argsort()[rows], self._places[columns])
        sources = arange(matrix.nnz, dtype=INT64, device=matrix.device)
        ordered = coo_array((sources, coords), shape=matrix.shape).tocsr()._canonical()
        self._sources = ordered._values()
        self.keep(ordered)
        make, destroy = (getattr(library, f"cusolverSp{verb}Csr{name}Info") for verb in ("Create", "Destroy"))
        with self.engine.access(()):
            self._info = self.create(make, destroy, cusolver.check, "starting a sparse factorization")
        self._name, self._sizes = f"csr{name}", matrix.shape[:1] if name == "chol" else matrix.shape

        own, lent = ctypes.c_size_t(), ctypes.c_size_t()
        start = (*self._sizes, self.nnz, self.descriptor)
        with self.addresses("sparse analysis", self._values(matrix)) as (values, starts, columns_at):
            self._call(f"X{self._name}Analysis", *start, starts, columns_at, self._info)
            self._typed("BufferInfo", *start, values, starts, columns_at, self._info, *map(ctypes.byref, (own, lent)))
        self._workspace_bytes = lent.value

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

    def _borrowing(self, step: str, *arrays: DeviceArray) -> contextlib.AbstractContextManager[list[int]]:
        return self.addresses(f"{self._name}{step}", self.workspace(self._workspace_bytes), *arrays)

    def solve(self, columns: DeviceArray) -> DeviceArray:
        rows = cast(columns[self._row_order].T, self.dtype, "C")  # a copy, which QR overwrites
        count, n = len(rows), len(self._places)
        found = blank(check_fits(intern(self.engine, self.dtype, (count, n))))
        steps = rows.shape[1] * self.dtype.itemsize, n * self.dtype.itemsize
        with self._borrowing("Solve", rows, found) as (workspace, b, x, _, _):
            for i in range(count):
                self._typed("Solve", *self._sizes, b + i * steps[0], x + i * steps[1], self._info, workspace)
        return found.T[self._places]


def _ones(matrix: sparray, name: str) -> sparray:
    announce_host_work(
        matrix._values()._layout.engine,
        f"The ordering for sparse {name}",
        "METIS, which reads the pattern, has no form for a GPU",
    )
    return matrix._with_data(filled(matrix._values(), (matrix.nnz,), 1, FLOAT32))


class DeviceCholesky(_Factorization):
    def __init__(self, matrix: sparray) -> None:
        ones = _ones(matrix, "Cholesky")
        super().__init__(matrix, "chol", ones + ones.T)

    def factorize(self, matrix: sparray) -> None:
        with self._borrowing("Factor", self._values(matrix)) as (workspace, *arrays):
            self._typed("Factor", *self._sizes, self.nnz, self.descriptor, *arrays, self._info, workspace)
            failed = self._has_bad_pivot()
        if failed:
            raise SingularError(NOT_DEFINITE)


def _partners(ones: sparray) -> DeviceArray:
    """Return an order of the rows that fills the diagonal. cuSOLVER does not pivot, and each gap there adds fill."""
    m, n = ones.shape
    if ones.diagonal().all():
        return arange(m, device=ones.device)
    matched = optional_module("scipy.sparse.csgraph").maximum_bipartite_matching(ones.get(), perm_type="row")
    if matched.min() < 0:
        raise SingularError(f"the matrix lacks full rank, since its pattern has rank {(matched >= 0).sum()} of {n}")
    return as_array(np.concatenate([matched, np.setdiff1d(np.arange(m), matched)]), ones._values()._layout.engine)


class DeviceQR(_Factorization):
    """Of a square or tall matrix."""

    def __init__(self, matrix: sparray) -> None:
        ones = _ones(matrix, "QR")
        partners = _partners(ones)
        super().__init__(matrix, "qr", ones.T @ ones, partners)

    def factorize(self, matrix: sparray) -> None:
        no_shift = getattr(self._library, f"cusolverSp{self.letter}csrqrSetup").argtypes[-2]()
        with self._borrowing("Factor", self._values(matrix)) as (workspace, *arrays):
            self._typed("Setup", *self._sizes, self.nnz, self.descriptor, *arrays, no_shift, self._info)
            self._typed("Factor", *self._sizes, self.nnz, None, None, self._info, workspace)
            failed = self._has_bad_pivot()
        if failed:
            raise SingularError("the matrix is singular, or lacks full rank; lsqr gives a least-squares solution")
