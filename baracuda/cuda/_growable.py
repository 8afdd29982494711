"""An array that grows without a copy."""

import threading
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from baracuda._array.core import DeviceArray
from baracuda._compiler.layout import Layout, intern
from baracuda._driver.virtual import AddressRange
from baracuda._routines.arguments import whole_number
from baracuda._routines.conversion import asarray
from baracuda.cuda import _ordering
from baracuda.cuda._backing import dense_layout, sole_array
from baracuda.cuda._device import Device, DeviceLike
from baracuda.cuda._handle import CountedHandle
from baracuda.cuda._memory import Memory
from baracuda.errors import OutOfMemoryError, ShapeError

_SPARE_SHARE = 8  # mapping is slow, so each growth adds at least this fraction


class GrowableArray(CountedHandle[Any]):
    """Zeros of that ``shape``, whose first axis can grow to ``max_rows``, or by default until the device is full.

    Its elements never move, so earlier views, and kernels and graphs that hold its address, stay valid.
    """

    def __init__(
        self, shape: Any, dtype: DTypeLike = np.float64, *, max_rows: int | None = None, device: DeviceLike = None
    ) -> None:
        rows = self._describe(shape, dtype, max_rows, device)
        capacity = self.device.total_memory
        if self._max_rows is not None:
            capacity = min(capacity, self._max_rows * self._row.nbytes)
        self._resource = addresses = AddressRange(_ordering.activate(self.device.ordinal), capacity)
        self._whole: Any = sole_array(self._flat(0), addresses)
        self.resize(rows)

    def _describe(self, shape: Any, dtype: DTypeLike, max_rows: int | None, device: DeviceLike) -> int:
        """Check the arguments, and return the rows that they ask for."""
        self.device = Device(device)
        layout = dense_layout(self.device.ordinal, shape, dtype)
        if not layout.shape:
            raise ShapeError("a GrowableArray needs an axis to grow along; give a shape such as (0,)")
        self._row = intern(layout.engine, layout.dtype, layout.shape[1:])
        self._max_rows = None if max_rows is None else whole_number(max_rows, "max_rows")
        self._rows = 0
        self._lock = threading.Lock()
        return layout.shape[0]

    @classmethod
    def wrap(
        cls,
        raw: Any,
        shape: Any,
        dtype: DTypeLike = np.float64,
        *,
        max_rows: int,
        device: DeviceLike = None,
        owner: object = None,
    ) -> Self:
        """Use the values at a ``CUdeviceptr``, where there is memory for ``max_rows``. See ``Memory.wrap``."""
        grown = cls.__new__(cls)
        max_rows = whole_number(max_rows, "max_rows")
        grown._rows = grown._describe(shape, dtype, max_rows, device)
        if grown._rows > max_rows:
            raise ShapeError(f"the shape has {grown._rows:,} rows, but max_rows is {max_rows:,}")
        memory = Memory.wrap(raw, max_rows * grown._row.nbytes, grown.device, owner)
        grown._resource, grown._whole = memory._open(), memory.array(dtype=grown._row.dtype)
        return grown

    @property
    def raw(self) -> int:
        """The address of the first element."""
        return self._open().ptr

    @property
    def array(self) -> DeviceArray:
        """A view of the rows that there are now."""
        return self._view(0, self._rows)

    def __len__(self) -> int:
        return self._rows

    def resize(self, rows: int) -> None:
        """Change the number of rows. New ones are zero. Dropping rows keeps their memory for later ones."""
        rows = whole_number(rows, "rows")
        with self._lock:
            self._open()
            if rows > self._rows:
                self._make_room(rows)
                self._view(self._rows, rows)[...] = 0
            self._rows = rows

    def append(self, row: Any) -> None:
        """Add one row."""
        self.extend(self._converted(row)[None])

    def extend(self, rows: Any) -> None:
        """Add the rows of an array."""
        rows = self._converted(rows)
        if not rows.shape or rows.shape[1:] != self._row.shape:
            raise ShapeError(f"each row has shape {self._row.shape}, so rows of shape {rows.shape} cannot be added")
        with self._lock:
            stop = self._rows + len(rows)
            self._make_room(stop)
            self._view(self._rows, stop)[...] = rows
            self._rows = stop

    def _converted(self, values: Any) -> DeviceArray:
        self._open()
        return asarray(values, self._row.dtype, device=self.device)

    def _flat(self, nbytes: int) -> Layout:
        return intern(self._row.engine, self._row.dtype, (nbytes // self._row.dtype.itemsize,))

    def _view(self, start: int, stop: int) -> DeviceArray:
        self._open()
        row = self._row
        return self._whole._view(intern(row.engine, row.dtype, (stop - start, *row.shape)), start * row.nbytes)

    def _make_room(self, rows: int) -> None:
        addresses, needed = self._open(), rows * self._row.nbytes
        if self._max_rows is not None and rows > self._max_rows:
            raise OutOfMemoryError(f"this array was made for at most {self._max_rows:,} rows, not {rows:,}")
        if needed <= self._whole.nbytes:
            return
        whole = self._whole
        with _ordering.access(self.device.ordinal, [whole._buffer]):
            spare = min(addresses.nbytes + addresses.nbytes // _SPARE_SHARE, addresses.capacity)
            try:
                addresses.grow(max(needed, spare))
            except OutOfMemoryError:
                addresses.grow(needed)
            # All views share one buffer, so that the planner sees how they overlap.
            whole._layout = whole._buffer.layout = self._flat(addresses.nbytes)

    def close(self) -> None:
        """Let go of the memory, which is freed once the last view is gone."""
        self._whole = None
        super().close()

    def __repr__(self) -> str:
        shape = "closed" if self.closed else (self._rows, *self._row.shape)
        return f"<GrowableArray {shape} of {self._row.dtype} on {self.device}>"
