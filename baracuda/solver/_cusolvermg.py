"""Calling cuSOLVERMg, which deals the columns of a matrix to a row of GPUs in tiles, as cards are dealt."""

import ctypes
import itertools
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from baracuda._backends.cuda.matmul import DATA_TYPES
from baracuda._compiler.layout import Layout
from baracuda._driver.device import Context, device_handle, get_context
from baracuda._driver.libraries import LibraryObject, per_device
from baracuda._driver.status import check
from baracuda._interrupts import guarded_context
from baracuda._rounding import ceil_div
from baracuda.bindings import cusolver, cusolvermg
from baracuda.bindings.cublas import FillMode, Operation
from baracuda.bindings.cusolver import EigMode
from baracuda.dtypes import INT32, DType
from baracuda.errors import CusolverError, ShapeError

_TILE = 256
_GRIDS_KEPT = 4
_lock = threading.RLock()  # a handle serves one thread at a time


class Whole(NamedTuple):
    """A matrix stored by columns, on the host or on any GPU."""

    address: int
    rows: int
    columns: int
    dtype: DType

    @classmethod
    def at(cls, start: int, stack: Layout, index: int) -> "Whole":
        rows, columns = stack.shape[-2:]
        return cls(start + index * rows * columns * stack.dtype.itemsize, rows, columns, stack.dtype)


def _call(name: str, *arguments: Any) -> None:
    cusolver.check(getattr(cusolvermg.library(), f"cusolverMg{name}")(*arguments), f"cusolverMg{name}")


class _Shares:
    """Memory of one size on each GPU. ctypes takes it as the array of addresses."""

    def __init__(self, contexts: list[Context], nbytes: int) -> None:
        self.blocks = [each.pool.allocate(max(nbytes, 1), each.activate()) for each in contexts]
        self._as_parameter_ = (ctypes.c_void_p * len(contexts))(*[each.ptr for each in self.blocks])


class _Dealt(LibraryObject):
    """A matrix that is spread over a grid. ``arguments`` stand for it in a call."""

    on_device = False

    def __init__(self, grid: "Grid", whole: Whole) -> None:
        super().__init__(grid.context)
        self._grid, self._whole = grid, whole
        if max(whole.rows, whole.columns) >= 1 << 31:
            raise ShapeError(f"cuSOLVERMg takes under 2**31 rows and columns, not {whole.rows, whole.columns}")
        library, m = cusolvermg.library(), whole.rows
        self._tile_bytes = _TILE * m * whole.dtype.itemsize
        self._shares = grid.shares(whole.columns, m * whole.dtype.itemsize)
        make, destroy = library.cusolverMgCreateMatrixDesc, library.cusolverMgDestroyMatrixDesc
        sizes = (m, whole.columns, m, _TILE, DATA_TYPES[whole.dtype], grid.descriptor)
        self.arguments = (self._shares, 1, 1, self.create(make, destroy, cusolver.check, "describing a matrix", *sizes))
        self._copy(gather=False)

    def gather(self) -> None:
        self._copy(gather=True)

    def _copy(self, gather: bool) -> None:
        address, rows, columns, dtype = self._whole
        contexts, total = self._grid.contexts, rows * columns * dtype.itemsize
        self._grid.wait()
        for tile, start in enumerate(range(0, total, self._tile_bytes)):
            turn, owner = divmod(tile, len(contexts))
            places = (self._shares.blocks[owner].ptr + turn * self._tile_bytes, address + start)
            contexts[owner].bind()
            nbytes = min(self._tile_bytes, total - start)
            check(contexts[owner].cuda.cuMemcpy(*places[:: -1 if gather else 1], nbytes), "copying a tile")
        self._grid.wait()


class Grid(LibraryObject):
    """A cuSOLVERMg handle for some GPUs. Each factorization returns LAPACK's status."""

    def __init__(self, first: Context, gpus: tuple[int, ...]) -> None:
        super().__init__(first)
        library = cusolvermg.library()
        self.contexts = [get_context(each) for each in gpus]
        for pair in itertools.permutations(dict.fromkeys(self.contexts), 2):
            _enable_peer(*pair)
        first.bind()
        numbers = (ctypes.c_int * len(gpus))(*gpus)
        # The library changes the current device, and what is closed after it needs ours.
        self.own(first.bind)
        make, destroy = library.cusolverMgCreate, library.cusolverMgDestroy
        self._as_parameter_ = ctypes.c_void_p(self.create(make, destroy, cusolver.check, "starting cuSOLVERMg"))
        _call("DeviceSelect", self, len(gpus), numbers)
        make, destroy = library.cusolverMgCreateDeviceGrid, library.cusolverMgDestroyGrid
        row = (1, len(gpus), numbers, cusolvermg.GridMapping.COL_MAJOR)
        self.descriptor = self.create(make, destroy, cusolver.check, "describing the GPUs", *row)

    def shares(self, columns: int, column_bytes: int) -> _Shares:
        return _Shares(self.contexts, ceil_div(columns, _TILE * len(self.contexts)) * _TILE * column_bytes)

    def wait(self) -> None:
        for each in reversed(self.contexts):
            each.bind()
            each.synchronize()

    def _run(self, name: str, dtype: DType, *problem: Any) -> int:
        length, info = ctypes.c_int64(), ctypes.c_int()
        _call(f"{name}_bufferSize", self, *problem, DATA_TYPES[dtype], ctypes.byref(length))
        workspace = _Shares(self.contexts, length.value * dtype.itemsize)
        self.wait()  # the pool orders its memory on our streams, and the library uses others
        try:
            _call(name, self, *problem, DATA_TYPES[dtype], workspace, length.value, ctypes.byref(info))
        except CusolverError as error:
            # This is how the Cholesky factorization reports a matrix that is not positive definite.
            if info.value <= 0 or error.status != cusolver.Status.INTERNAL_ERROR:
                raise
        finally:
            self.wait()
        if info.value < 0:
            raise CusolverError(f"cusolverMg{name} refused its argument number {-info.value}")
        return info.value

    def solve(self, a: Whole, b: Whole, positive: bool) -> int:
        n, factors = a.rows, _Dealt(self, a)
        pivots = () if positive else (self.shares(n, INT32.itemsize),)
        if positive:
            info = self._run("Potrf", a.dtype, FillMode.LOWER, n, *factors.arguments)
        else:
            info = self._run("Getrf", a.dtype, n, n, *factors.arguments, *pivots)
        if info:
            return info
        name, option = ("Potrs", FillMode.LOWER) if positive else ("Getrs", Operation.N)
        x = _Dealt(self, b)
        self._run(name, a.dtype, option, n, b.columns, *factors.arguments, *pivots, *x.arguments)
        x.gather()
        return 0

    def cholesky(self, a: Whole) -> int:
        factor = _Dealt(self, a)
        info = self._run("Potrf", a.dtype, FillMode.LOWER, a.rows, *factor.arguments)
        factor.gather()
        return info

    def eigh(self, a: Whole, values: np.ndarray, vectors: bool) -> int:
        v = _Dealt(self, a)
        problem = (EigMode(vectors), FillMode.LOWER, a.rows, *v.arguments, values.ctypes.data, DATA_TYPES[values.dtype])
        info = self._run("Syevd", a.dtype, *problem)
        if vectors:
            v.gather()
        return info


def _enable_peer(context: Context, peer: Context) -> None:
    cuda = context.cuda
    handles = device_handle(context.ordinal), device_handle(peer.ordinal)
    if check(cuda.cuDeviceCanAccessPeer(*handles), "asking for peer access"):
        context.bind()
        result = cuda.cuCtxEnablePeerAccess(peer.handle, 0)
        if result[0] != cuda.CUresult.CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED:
            check(result, f"letting cuda:{context.ordinal} reach cuda:{peer.ordinal}")


_grids = per_device(Grid, _GRIDS_KEPT)


@guarded_context
def open_grid(gpus: tuple[int, ...]) -> Iterator[Grid]:
    with _lock:
        yield _grids(get_context(gpus[0]))(gpus)
