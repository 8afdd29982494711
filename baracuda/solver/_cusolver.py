"""Calling cuSOLVER: a handle for each thread and device, and routines that know the size of their workspace."""

import ctypes
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from baracuda._backends.cuda.addresses import split_stack
from baracuda._backends.cuda.card import Card
from baracuda._backends.cuda.cublas_calls import LETTERS
from baracuda._backends.cuda.matmul import DATA_TYPES
from baracuda._backends.protocol import Task
from baracuda._compiler.layout import Layout
from baracuda._driver.device import Context
from baracuda._driver.libraries import LibraryObject, PerThread, runtime_stream
from baracuda.bindings import cusolver
from baracuda.bindings.cublas import DataType
from baracuda.dtypes import DType
from baracuda.errors import CaptureError, CusolverError, ShapeError
from baracuda.solver._arguments import real_dtype

INFO_BYTES = 4
_INT32_MAX = 2**31 - 1
_WIDEST_PANEL = 1024
# The batched routines count in 32 bits, and the Jacobi ones take over 8 KB of workspace for the smallest matrix.
BATCH_MATRICES = 1 << 14
_BATCH_ELEMENTS = 1 << 26
# The host steers these routines' iterations.
_WAITING = ("syevd", "gesvd", "gesvdp", "geev", "syevj", "heevj", "gesvdj")

# Gives a routine's own arguments from the addresses of its arrays, which are null by default, as a query takes them.
Arguments = Callable[..., Sequence[Any]]


class Stack(NamedTuple):
    """Column-major matrices that follow one another."""

    length: int
    rows: int
    columns: int
    dtype: DType

    @classmethod
    def of(cls, layout: Layout) -> "Stack":
        *batch, rows, columns = layout.shape
        return cls(math.prod(batch), rows, columns, layout.dtype)

    @property
    def type(self) -> DataType:
        return DATA_TYPES[self.dtype]

    @property
    def short_side(self) -> int:
        return min(self.rows, self.columns)

    @property
    def step(self) -> int:
        return self.rows * self.columns * self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.length * self.step

    def vectors(self, dtype: DType | None = None) -> "Stack":
        """Return the stack with a number for each row or column of the short side, by default a real one."""
        return Stack(self.length, self.short_side, 1, real_dtype(self.dtype) if dtype is None else dtype)

    def at(self, start: int, index: int) -> int:
        """Return the address of a matrix, or null if they have no elements."""
        return start + index * self.step if self.step else 0

    def typed(self, real: str, complex: str | None = None) -> str:
        """Return the name of a routine for this dtype."""
        return LETTERS[self.dtype] + (complex if complex and self.dtype.kind == "c" else real)

    def check_countable(self, what: str) -> None:
        if self.rows * self.columns > _INT32_MAX:
            raise ShapeError(f"{what} takes matrices of under 2**31 elements, not of shape {self.rows, self.columns}")

    def check_not_too_tall(self, what: str, columns: int) -> None:
        """getrf and geqrf take 64-bit sizes, but fault on a tall matrix, as if a panel's offsets had 32 bits."""
        if self.rows * min(max(columns, 1), _WIDEST_PANEL) > _INT32_MAX:
            raise ShapeError(
                f"{what} on a GPU takes matrices of under 2**31 elements in their first {_WIDEST_PANEL:,} columns, not "
                f"of shape {self.rows, self.columns}; factorize it in blocks of rows, or on the CPU"
            )

    def batches(self, most: int = BATCH_MATRICES) -> list[tuple[int, int]]:
        self.check_countable("a batched routine")
        return split_stack(self.length, self.rows * self.columns, most, _BATCH_ELEMENTS)


class _Handle(LibraryObject):
    """A cuSOLVER handle, and the default options of each kind of routine."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._as_parameter_ = self._create("")
        self.options = {kind: self._create(kind) for kind in ("Params", "GesvdjInfo", "SyevjInfo")}

    def _create(self, kind: str) -> int:
        make, destroy = (cusolver.function(f"cusolverDn{verb}{kind}") for verb in ("Create", "Destroy"))
        return self.create(make, destroy, cusolver.check, "starting cuSOLVER")


_handles = PerThread(_Handle)


def handle(card: Card) -> _Handle:
    """Return this thread's handle, set to the current stream."""
    cusolver.library()
    solver = _handles(card.context)
    call("cusolverDnSetStream", solver, runtime_stream(card.stream))
    return solver


def _check_capturable(card: Card, name: str, waits: bool = False) -> None:
    """A wait inside the library would cost the whole graph, and not only this capture."""
    if card.capture is not None and (waits or name.endswith(_WAITING)):
        raise CaptureError(f"{name} waits for the device, so a graph cannot hold it; call it between launches")


class Routine:
    """``cusolverDnX<name>``, of the 64-bit interface, for one problem. It needs ``workspace`` bytes on the device.

    ``last`` follows the other arguments of both the query and the routine, and ``report`` those of the routine.
    """

    def __init__(
        self,
        card: Card,
        name: str,
        arguments: Arguments,
        sized_by: Arguments | None = None,
        last: Sequence[Any] = (),
        report: Sequence[Any] = (),
    ) -> None:
        self._card, self._arguments, self._last = card, arguments, (*last, *report)
        self._name = f"cusolverDnX{name}"
        solver, on_device, on_host = handle(card), ctypes.c_size_t(), ctypes.c_size_t()
        sizes = ctypes.byref(on_device), ctypes.byref(on_host)
        call(f"{self._name}_bufferSize", solver, solver.options["Params"], *(sized_by or arguments)(), *sizes, *last)
        self.workspace, self._on_host = on_device.value, on_host.value

    def __call__(self, *addresses: int, workspace: int, info: int) -> None:
        _check_capturable(self._card, self._name, waits=self._on_host > 0)
        solver = handle(self._card)
        host = np.empty(self._on_host, np.uint8)
        spaces = (workspace, self.workspace, host.ctypes.data if host.size else None, host.size)
        call(self._name, solver, solver.options["Params"], *self._arguments(*addresses), *spaces, info, *self._last)
        if host.size:
            self._card.stream.synchronize()  # nothing promises that the library is done with that memory on return


class TypedRoutine:
    """As ``Routine``, for ``cusolverDn<name>`` of the 32-bit interface. A Jacobi one takes ``options``."""

    def __init__(
        self,
        card: Card,
        name: str,
        itemsize: int,
        arguments: Arguments,
        options: str | None = None,
        last: Sequence[Any] = (),
    ) -> None:
        self._card, self._arguments, self._options, self._after_options = card, arguments, options, last
        self._name = f"cusolverDn{name}"
        solver, length = handle(card), ctypes.c_int()
        call(f"{self._name}_bufferSize", solver, *arguments(), ctypes.byref(length), *self._last(solver))
        if length.value < 0:
            raise CusolverError(f"{self._name} needs more workspace than its 32-bit interface can count")
        self._length = length.value
        self.workspace = length.value * itemsize

    def _last(self, solver: _Handle) -> tuple[Any, ...]:
        return () if self._options is None else (solver.options[self._options], *self._after_options)

    def __call__(self, *addresses: int, workspace: int, info: int) -> None:
        _check_capturable(self._card, self._name)
        solver = handle(self._card)
        call(self._name, solver, *self._arguments(*addresses), workspace, self._length, info, *self._last(solver))


class Sweep:
    """Calls of a routine that together cover a stack: ``make(count)`` takes that many matrices, up to ``most``.

    It is called with the start of each of ``stacks``, and gives the routine the addresses at which its part begins.
    """

    def __init__(self, stacks: Sequence[Stack], make: Callable[[int], Routine | TypedRoutine], most: int = 1) -> None:
        self._stacks = stacks
        self._batches = stacks[0].batches(most) if most > 1 else [(i, 1) for i in range(stacks[0].length)]
        self._routines = {count: make(count) for count in {count for _, count in self._batches}}
        self.workspace = max(each.workspace for each in self._routines.values())
        self.launches = len(self._batches)

    def __call__(self, *arguments: int) -> None:
        """Takes the starts, and then the status words and the workspace."""
        *starts, info, workspace = arguments
        for first, count in self._batches:
            addresses = [stack.at(start, first) for stack, start in zip(self._stacks, starts, strict=True)]
            self._routines[count](*addresses, workspace=workspace, info=info + first * INFO_BYTES)

    def task(self) -> Task:
        return Task(self, self.workspace, self.launches)


def call(name: str, *arguments: Any) -> None:
    cusolver.check(cusolver.function(name)(*arguments), name)
