"""``nditer``. NumPy's own walks stand-ins that have the operands' strides, and each view it gives is mapped back."""

from typing import Any

import numpy as np

from baracuda._array.core import READ_ONLY, DeviceArray
from baracuda._array.elementwise import assign, blank, check_writable, copy
from baracuda._array.operands import common_engine
from baracuda._compiler.layout import intern
from baracuda._routines.arguments import check_cast, check_fits, never_scalar
from baracuda._routines.conversion import as_array, cast
from baracuda._routines.data_types import result_type
from baracuda.dtypes import as_dtype
from baracuda.errors import ArgumentError, DTypeError, translated

__all__ = ["nditer", "nested_iters"]

# These would have NumPy walk copies of the stand-ins. Casts are made here instead, of whole arrays.
_COPYING = {"buffered", "common_dtype", "copy_if_overlap", "delay_bufalloc", "grow_inner"}
_OPERAND_COPYING = {"contig", "copy", "updateifcopy"}
_WRITING = {"readwrite", "writeonly"}


def _stand_in(array: DeviceArray) -> np.ndarray:
    """Return a host array with a byte for each element. Nothing touches it, so it takes no real memory."""
    layout = array._layout
    span = np.empty((layout.high - layout.low) // array.itemsize or 1, bool)
    return np.ndarray(layout.shape, bool, span, -layout.low // array.itemsize, layout.strides)


def _address(host: np.ndarray) -> int:
    return host.__array_interface__["data"][0]


def _for_each(given: Any, count: int, name: str) -> list[Any]:
    if len(given) != count:
        raise ArgumentError(f"{name} must have an entry for each of the {count} operands, not {len(given)}")
    return list(given)


class _Operands:
    """The arrays that one iterator, or several nested ones, walk."""

    def __init__(self, op: Any, flags: Any, op_flags: Any, op_dtypes: Any, casting: str) -> None:
        given = list(op) if isinstance(op, list | tuple) else [op]
        self.engine = common_engine(given)
        self.flags = [flag for flag in flags or () if flag not in _COPYING]
        flags = set(flags or ())
        if op_flags is None:
            op_flags = [["writeonly", "allocate"] if each is None else ["readonly"] for each in given]
        elif op_flags and isinstance(op_flags[0], str):
            op_flags = [op_flags] * len(given)
        op_flags = [set(each) for each in _for_each(op_flags, len(given), "op_flags")]
        self.op_flags = [sorted(each - _OPERAND_COPYING) for each in op_flags]
        self.originals: list[Any] = [None if each is None else as_array(each, self.engine) for each in given]
        self.dtypes = self._choose_dtypes(op_dtypes, "common_dtype" in flags)
        self.arrays: list[Any] = []
        self.written_back: list[tuple[DeviceArray, DeviceArray]] = []
        for source, array, dtype, own in zip(given, self.originals, self.dtypes, op_flags, strict=True):
            if array is not None:
                if own & _WRITING:
                    check_writable(source)
                if array.dtype != dtype:
                    array = self._converted(array, dtype, own | flags, casting)
                elif "copy_if_overlap" in flags and not own & _WRITING:
                    array = never_scalar(copy(array))
            self.arrays.append(array)
        self.stand_ins = [None if each is None else _stand_in(each) for each in self.arrays]

    def _choose_dtypes(self, asked: Any, common: bool) -> list[Any]:
        count = len(self.originals)
        if not isinstance(asked, list | tuple):
            asked = [asked] * count
        pairs = zip(self.originals, _for_each(asked, count, "op_dtypes"), strict=True)
        known = [getattr(array, "dtype", None) if dtype is None else as_dtype(dtype) for array, dtype in pairs]
        voting = [
            dtype
            for dtype, own in zip(known, self.op_flags, strict=True)
            if dtype is not None and (common or "writeonly" not in own)
        ]
        return [as_dtype(result_type(*voting)) if common or dtype is None else dtype for dtype in known]

    def _converted(self, array: DeviceArray, dtype: Any, flags: set[str], casting: str) -> DeviceArray:
        if not flags & {"buffered", "copy", "updateifcopy"}:
            raise DTypeError(f"walking {array.dtype} as {dtype} needs the flag 'buffered', 'copy' or 'updateifcopy'")
        if "writeonly" not in flags:
            check_cast(array.dtype, dtype, casting)
        converted = never_scalar(cast(array, dtype))
        if flags & _WRITING:
            check_cast(dtype, array.dtype, casting)
            self.written_back.append((array, converted))
        return converted

    def adopt(self, walker: Any) -> None:
        """Allocate the outputs for which NumPy has made stand-ins."""
        self.origins = [_address(each) for each in walker.operands]
        for number, host in enumerate(walker.operands):
            if self.arrays[number] is None:
                layout = intern(self.engine, self.dtypes[number], host.shape, host.strides)
                self.arrays[number] = blank(check_fits(layout))

    def view(self, number: int, host: np.ndarray) -> DeviceArray:
        array = self.arrays[number]
        offset = array._offset + (_address(host) - self.origins[number]) * array.itemsize
        flags = 0 if host.flags.writeable else READ_ONLY
        return array._view(array._layout.restride(host.shape, host.strides), offset, flags)

    def write_back(self) -> None:
        for original, converted in self.written_back:
            assign(original, converted)


def _attribute(name: str) -> Any:
    """Return a property that reads and sets that of NumPy's iterator."""

    def read(self: "nditer") -> Any:
        with translated():
            return getattr(self._walker, name)

    def write(self: "nditer", value: Any) -> None:
        with translated():
            setattr(self._walker, name, value)

    return property(read, write)


def _method(name: str) -> Any:
    def call(self: "nditer", *args: Any) -> Any:
        with translated():
            return getattr(self._walker, name)(*args)

    return call


class nditer:
    """Walks several arrays together, giving views of them: 0-d ones, or with the flag "external_loop", vectors.

    It takes NumPy's flags, but has no buffers: "buffered" only permits casts, and does not change the vectors' length.
    Each step records operations of its own, so prefer whole-array expressions for anything large.
    """

    __module__ = "baracuda"

    def __init__(
        self,
        op: Any,
        flags: Any = None,
        op_flags: Any = None,
        op_dtypes: Any = None,
        order: Any = "K",
        casting: Any = "safe",
        op_axes: Any = None,
        itershape: Any = None,
        buffersize: int = 0,
    ) -> None:
        with translated():
            self._operands = held = _Operands(op, flags, op_flags, op_dtypes, casting)
            walk: Any = np.nditer
            self._walker = walk(held.stand_ins, held.flags, held.op_flags, None, order, casting, op_axes, itershape)
        held.adopt(self._walker)

    @classmethod
    def _over(cls, operands: _Operands, walker: Any) -> "nditer":
        iterator = object.__new__(cls)
        iterator._operands, iterator._walker = operands, walker
        return iterator

    finished = _attribute("finished")
    has_delayed_bufalloc = _attribute("has_delayed_bufalloc")
    has_index = _attribute("has_index")
    has_multi_index = _attribute("has_multi_index")
    index = _attribute("index")
    iterationneedsapi = _attribute("iterationneedsapi")
    iterindex = _attribute("iterindex")
    iterrange = _attribute("iterrange")
    itersize = _attribute("itersize")
    multi_index = _attribute("multi_index")
    ndim = _attribute("ndim")
    nop = _attribute("nop")
    shape = _attribute("shape")
    enable_external_loop = _method("enable_external_loop")
    remove_axis = _method("remove_axis")
    remove_multi_index = _method("remove_multi_index")
    reset = _method("reset")

    @property
    def operands(self) -> tuple[DeviceArray, ...]:
        return tuple(self._operands.arrays)

    @property
    def dtypes(self) -> tuple[Any, ...]:
        return tuple(self._operands.dtypes)

    @property
    def itviews(self) -> tuple[DeviceArray, ...]:
        with translated():
            return tuple(self._operands.view(*pair) for pair in enumerate(self._walker.itviews))

    @property
    def value(self) -> Any:
        views = self[:]
        return views[0] if len(views) == 1 else views

    def __len__(self) -> int:
        return len(self._walker)

    def __getitem__(self, key: Any) -> Any:
        with translated():
            numbers = range(len(self._operands.arrays))[key]
            if isinstance(numbers, range):
                return tuple(self[number] for number in numbers)
            return self._operands.view(numbers, self._walker[numbers])

    def __setitem__(self, key: Any, value: Any) -> None:
        targets = self[key]
        if not isinstance(targets, tuple):
            targets, value = (targets,), (value,)
        for target, each in zip(targets, _for_each(value, len(targets), "the value"), strict=True):
            target[...] = each

    def __iter__(self) -> "nditer":
        return self

    def __next__(self) -> Any:
        if next(self._walker, None) is None:
            self._operands.write_back()
            raise StopIteration
        return self.value

    def iternext(self) -> bool:
        """Move on, and return whether any places are left."""
        if not (more := self._walker.iternext()):
            self._operands.write_back()
        return more

    def copy(self) -> "nditer":
        """Return another iterator that is at the same place."""
        with translated():
            return self._over(self._operands, self._walker.copy())

    def close(self) -> None:
        """Write back the operands that were cast."""
        self._operands.write_back()
        self._operands.written_back = []
        self._walker.close()

    def __enter__(self) -> "nditer":
        return self

    def __exit__(self, *exception: Any) -> None:
        self.close()


def nested_iters(
    op: Any,
    axes: Any,
    flags: Any = None,
    op_flags: Any = None,
    op_dtypes: Any = None,
    order: Any = "K",
    casting: Any = "safe",
    buffersize: int = 0,
) -> tuple[nditer, ...]:
    """Return an ``nditer`` for each group of axes, for nested loops: moving one restarts those after it."""
    with translated():
        held = _Operands(op, flags, op_flags, op_dtypes, casting)
        nest: Any = np.nested_iters
        walkers = nest(held.stand_ins, axes, held.flags, held.op_flags, None, order, casting)
    held.adopt(walkers[0])
    return tuple(nditer._over(held, walker) for walker in walkers)
