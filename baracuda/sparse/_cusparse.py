"""cuSPARSE's analysis of a triangular CSR matrix, and the solves that use it."""

import ctypes
import itertools
import weakref
from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import blank
from baracuda._backends.cuda.card import Card
from baracuda._backends.cuda.matmul import DATA_TYPES
from baracuda._backends.protocol import Task
from baracuda._compiler.layout import Layout, intern
from baracuda._driver.device import Context
from baracuda._driver.libraries import LibraryObject, PerThread, runtime_stream
from baracuda._engine.buffer import Buffer
from baracuda._routines.arguments import check_fits
from baracuda.bindings import cusparse
from baracuda.bindings.cusparse import DiagType, FillMode, IndexBase, IndexType, Operation, Order, SpMatAttribute, check
from baracuda.dtypes import INT32, UINT8

_DEFAULT_ALGORITHM = 0
_LEAST_WORKSPACE = 256


class Handle(LibraryObject):
    """A ``cusparseHandle_t``."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        library = cusparse.library()
        self._as_parameter_ = self.create(library.cusparseCreate, library.cusparseDestroy, check, "starting cuSPARSE")


_handles = PerThread(Handle)


def cusparse_handle(card: Card) -> Handle:
    """Return this thread's handle, set to the current stream."""
    handle = _handles(card.context)
    check(cusparse.library().cusparseSetStream(handle, runtime_stream(card.stream)), "setting a stream")
    return handle


class Analysis(LibraryObject):
    """What cuSPARSE has worked out for one matrix, dtype and number of right-hand sides.

    A recorded solve names it by ``number``, and has its workspace as an input. It lives as long as that memory.
    """

    def __init__(self, card: Card, vector: bool) -> None:
        super().__init__(card.context)
        self.number = np.int64(next(_numbers))
        self._card, self._library = card, cusparse.library()
        self._routine, self._dense = ("SpSV", "DnVec") if vector else ("SpSM", "DnMat")
        self._problem: tuple[Any, ...] = ()
        self._generation = 0
        _by_number[self.number] = self

    def _make(self, make: str, destroy: str, *arguments: Any) -> int:
        functions = (getattr(self._library, f"cusparse{name}") for name in (make, destroy))
        return self.create(next(functions), next(functions), check, f"cusparse{make}", *arguments)

    def _call(self, name: str, *arguments: Any) -> None:
        check(getattr(self._library, f"cusparse{name}")(*arguments), f"cusparse{name}")

    def describe(self, arrays: list[DeviceArray], lower: bool) -> int:
        """Take ``indptr``, the indices, the values, ``b`` and ``x``, and return the bytes of workspace needed."""
        _, indices, values, b, _ = arrays
        *matrix, given, found = (each._address() for each in arrays)
        n, dtype = b.shape[0], DATA_TYPES[values.dtype]
        index = IndexType.INDEX_32I if indices.dtype == INT32 else IndexType.INDEX_64I
        a = self._make("CreateCsr", "DestroySpMat", n, n, values.size, *matrix, index, index, IndexBase.ZERO, dtype)
        for attribute, setting in (
            (SpMatAttribute.FILL_MODE, FillMode.LOWER if lower else FillMode.UPPER),
            (SpMatAttribute.DIAG_TYPE, DiagType.NON_UNIT),
        ):
            self._call("SpMatSetAttribute", a, attribute, ctypes.byref(ctypes.c_int(setting)), 4)
        operations = [Operation.NON_TRANSPOSE]
        if self._dense == "DnVec":
            sides = [self._make("CreateDnVec", "DestroyDnVec", n, at, dtype) for at in (given, found)]
        else:
            operations.append(Operation.NON_TRANSPOSE)
            shape = (n, b.shape[1], b.shape[1])
            sides = [self._make("CreateDnMat", "DestroyDnMat", *shape, at, dtype, Order.ROW) for at in (given, found)]
        kept = self._make(f"{self._routine}_createDescr", f"{self._routine}_destroyDescr")
        self._problem = (*operations, values.dtype.type(1).tobytes(), a, *sides, dtype, _DEFAULT_ALGORITHM, kept)
        size = ctypes.c_size_t()
        self._call(f"{self._routine}_bufferSize", cusparse_handle(self._card), *self._problem, ctypes.byref(size))
        return size.value

    def analyse(self, workspace: int, generation: int) -> None:
        self._call(f"{self._routine}_analysis", cusparse_handle(self._card), *self._problem, workspace)
        self._generation = generation

    def solve(self, x: int, values: int, b: int, generation: int) -> None:
        """The workspace has a copy of the values, which is renewed if it is of another generation."""
        handle = cusparse_handle(self._card)
        a, given, found, _, _, descriptor = self._problem[-6:]
        self._call("SpMatSetValues", a, values)
        if generation != self._generation:
            self._call(f"{self._routine}_updateMatrix", handle, descriptor, values, cusparse.SpSVUpdate.GENERAL)
            self._generation = generation
        self._call(f"{self._dense}SetValues", given, b)
        self._call(f"{self._dense}SetValues", found, x)
        self._call(f"{self._routine}_solve", handle, *self._problem)


_numbers = itertools.count()
_by_number: weakref.WeakValueDictionary[np.int64, Analysis] = weakref.WeakValueDictionary()
_by_workspace: weakref.WeakKeyDictionary[Buffer, Analysis] = weakref.WeakKeyDictionary()


def analyse(matrix: list[DeviceArray], b: Layout, lower: bool, generation: int) -> tuple[DeviceArray, np.int64]:
    """Return the workspace and the number of a new analysis. ``matrix`` is ``indptr``, the indices and the values."""
    engine = b.engine
    arrays = [*matrix, blank(b), blank(b)]
    with engine.access([each._buffer for each in arrays]):
        analysis = Analysis(engine.backend.gpu, len(b.shape) == 1)
        size = max(analysis.describe(arrays, lower), _LEAST_WORKSPACE)
        workspace = blank(check_fits(intern(engine, UINT8, (size,))))
        engine.expose([workspace._buffer])
        analysis.analyse(workspace._address(), generation)
    _by_workspace[workspace._buffer] = analysis
    return workspace, analysis.number


def _solve(x: int, values: int, indices: int, indptr: int, b: int, workspace: int, *scalars: Any) -> None:
    number, generation, _ = scalars
    _by_number[number].solve(x, values, b, generation)


SOLVE = Task(_solve)
