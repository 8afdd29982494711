"""``DeviceArray``, and the short path by which its operators reach the tape."""

from collections.abc import Callable, Sequence
from types import GenericAlias
from typing import Any

import numpy as np

from baracuda._array import late
from baracuda._array.exchange import ExchangeMethods
from baracuda._array.library_methods import LibraryMethods
from baracuda._array.memory_methods import MemoryMethods
from baracuda._array.methods import ArrayMethods
from baracuda._array.number_methods import NumberMethods
from baracuda._compiler.layout import Layout, Shape
from baracuda._compiler.site import Site
from baracuda._engine.buffer import Buffer, new_buffer
from baracuda._ops.table import OPS, Op
from baracuda.dtypes import DType
from baracuda.errors import ArgumentTypeError, ShapeError, translate

READ_ONLY = 1
SCALAR = 2  # stands where NumPy gives a scalar: it is immutable and hashable, and ``+=`` rebinds it

_new = object.__new__
_MULTIPLY = OPS["multiply"]

# For each operation: from the first operand's layout or Python type, and then the second's (or None), to the site and
# the range of scalars that it takes unconverted. Two look-ups take less time than making and hashing a pair does.
# ``elementwise.learn`` fills these.
Shortcuts = dict[Any, dict[Any, tuple[Site, Any, Any]]]
UNSEEN: dict[Any, tuple[Site, Any, Any]] = {}  # stays empty
FRESH: dict[Op, Shortcuts] = {op: {} for op in OPS.values()}
IN_PLACE: dict[Op, Shortcuts] = {op: {} for op in OPS.values()}
# From a layout and an exponent's type and value, to the site that computes that power, and its scalars.
POWERS: dict[Any, tuple[Site, tuple[Any, ...]]] = {}


def record(site: Site, inputs: tuple[Buffer, ...], offsets: tuple[int, ...], scalars: tuple[Any, ...]) -> "DeviceArray":
    """Record an entry that makes a new array, and return the array. ``offsets`` begins with the output's zero."""
    array = _new(DeviceArray)
    array._buffer = buffer = Buffer(array)  # new_buffer, spelled out: a call would cost a tenth of the whole
    array._layout = buffer.layout = layout = site.out
    array._base = buffer.block = buffer.note = None
    array._offset = buffer.shared = buffer.version = 0
    array._flags = 0 if layout.shape else SCALAR
    engine = site.engine
    tape = engine.tape
    for each in inputs:
        if each.shared:
            break
    else:
        if len(tape) < engine.limit:
            tape.append((site, buffer, inputs, offsets, scalars))
            return array
    engine.record((site, buffer, inputs, offsets, scalars))
    return array


def record_pair(first: Site, inputs: tuple[Buffer, ...], offsets: tuple[int, ...], second: Site) -> "DeviceArray":
    """Record an entry of one or two arrays, and one that reads its result, for which no array need be made."""
    engine = first.engine
    if len(engine.tape) >= engine.limit or inputs[0].shared or inputs[-1].shared:
        between = record(first, inputs, offsets, ())
        return record(second, (between._buffer,), (0, 0), ())
    owner: set[None] = set()  # keeps the value alive for another thread's flush, until its reader is recorded
    buffer = Buffer(owner)
    buffer.layout = first.out
    buffer.block = buffer.note = None
    buffer.shared = buffer.version = 0
    engine.tape.append((first, buffer, inputs, offsets, ()))
    return record(second, (buffer,), (0, 0), ())


def record_write(
    site: Site, buffer: Buffer, inputs: tuple[Buffer, ...], offsets: tuple[int, ...], scalars: tuple[Any, ...]
) -> None:
    """Record an entry that writes to an existing buffer. No input may overlap the output, unless it is that view."""
    engine = site.engine
    tape = engine.tape
    for each in inputs:
        if each.shared:
            break
    else:
        if len(tape) < engine.limit and not buffer.shared:
            buffer.version += 1  # with no call between these, no other thread sees the new version before the entry
            tape.append((site, buffer, inputs, offsets, scalars))
            return
    engine.record((site, buffer, inputs, offsets, scalars))


def _repeats(op: Op, array: "DeviceArray", other: Any) -> bool:
    """Whether this is ``[0] * n`` for an integer scalar, which repeats the list, as it does for NumPy's scalars."""
    if op is not _MULTIPLY or not array._flags & SCALAR:
        return False
    return array.dtype.kind in "iu" and isinstance(other, Sequence)


def unary(op: Op) -> Callable[["DeviceArray"], "DeviceArray"]:
    shortcuts = FRESH[op]

    def operator(a: "DeviceArray") -> "DeviceArray":
        found = shortcuts.get(a._layout, UNSEEN).get(None) or late.elementwise.learn(op, a._layout, None)
        if found is not None:
            return record(found[0], (a._buffer,), (0, a._offset), ())
        return late.elementwise.apply(op, (a,))

    return operator


def binary(op: Op, reflected: bool = False) -> Callable[["DeviceArray", Any], "DeviceArray"]:
    """Return the operator of ``a`` and ``b``, or if ``reflected``, of ``b`` and ``a``. Most entries come this way."""
    shortcuts = FRESH[op]

    def operator(a: "DeviceArray", b: Any) -> "DeviceArray":
        first = a._buffer
        if type(b) is DeviceArray and not reflected:
            found = shortcuts.get(a._layout, UNSEEN).get(b._layout) or late.elementwise.learn(op, a._layout, b._layout)
            if found is None:
                return late.elementwise.operate(op, (a, b))
            second = b._buffer
            inputs: Any = (first, second)
            offsets: Any = (0, a._offset, b._offset)
            scalars: Any = ()
        else:
            left: Any = type(b) if reflected else a._layout
            right: Any = a._layout if reflected else type(b)
            found = shortcuts.get(left, UNSEEN).get(right) or late.elementwise.learn(op, left, right)
            if found is None or not found[1] <= b <= found[2]:
                operands = (b, a) if reflected else (a, b)
                return NotImplemented if _repeats(op, a, b) else late.elementwise.operate(op, operands)
            second = first
            inputs = (first,)
            offsets = (0, a._offset)
            scalars = (b,)
        site = found[0]
        engine, layout = site.engine, site.out
        if first.shared or second.shared or not layout.shape or len(engine.tape) >= engine.limit:
            return record(site, inputs, offsets, scalars)
        result = _new(DeviceArray)  # the usual case of ``record``, spelled out, which saves a sixth of the time
        result._buffer = buffer = Buffer(result)
        result._layout = buffer.layout = layout
        result._base = buffer.block = buffer.note = None
        result._offset = result._flags = buffer.shared = buffer.version = 0
        engine.tape.append((site, buffer, inputs, offsets, scalars))
        return result

    return operator


def _in_place(op: Op) -> Callable[["DeviceArray", Any], "DeviceArray"]:
    shortcuts, rebinding = IN_PLACE[op], binary(op)

    def operator(a: "DeviceArray", b: Any) -> "DeviceArray":
        if a._flags:
            if a._flags & SCALAR:
                return rebinding(a, b) if type(b) in _PLAIN else late.elementwise.operate(op, (a, b))
        elif type(b) is DeviceArray:
            found = shortcuts.get(a._layout, UNSEEN).get(b._layout)
            found = found or late.elementwise.learn(op, a._layout, b._layout, True)
            buffer, other = a._buffer, b._buffer
            if found is not None and (b is a or (other is not buffer and not other.shared and other.note is None)):
                site, inputs, offsets = found[0], (buffer, other), (a._offset, a._offset, b._offset)
                engine = site.engine
                if buffer.shared or len(engine.tape) >= engine.limit:
                    record_write(site, buffer, inputs, offsets, ())
                else:
                    buffer.version += 1
                    engine.tape.append((site, buffer, inputs, offsets, ()))
                return a
        else:
            found = shortcuts.get(a._layout, UNSEEN).get(type(b))
            found = found or late.elementwise.learn(op, a._layout, type(b), True)
            if found is not None and found[1] <= b <= found[2]:
                record_write(found[0], a._buffer, (a._buffer,), (a._offset, a._offset), (b,))
                return a
        return late.elementwise.operate(op, (a, b), a)

    return operator


def _arithmetic(name: str) -> tuple[Callable[["DeviceArray", Any], "DeviceArray"], ...]:
    return binary(OPS[name]), binary(OPS[name], reflected=True), _in_place(OPS[name])


class DeviceArray(ArrayMethods, LibraryMethods, MemoryMethods, NumberMethods, ExchangeMethods):
    """An array on a device, with the interface of ``numpy.ndarray``.

    Make one with ``asarray``, ``zeros`` and the like, and read it with ``get``. Operations on it are recorded, and
    run fused when a value is needed.
    """

    __slots__ = ("__weakref__", "_base", "_buffer", "_flags", "_layout", "_offset")
    __module__ = "baracuda"
    # Makes ``ndarray + DeviceArray`` call our reflected operator.
    __array_priority__ = 100.0

    _base: "DeviceArray | None"  # the array that the buffer was made for, unless that is this one
    _buffer: Buffer
    _flags: int
    _layout: Layout
    _offset: int  # in bytes

    def __init__(
        self, shape: Any, dtype: Any = None, buffer: Any = None, offset: int = 0, strides: Any = None, order: Any = None
    ) -> None:
        """As ``empty``; or given a contiguous DeviceArray as ``buffer``, view its bytes."""
        late.memory.construct(self, shape, dtype, buffer, offset, strides, order)

    def __class_getitem__(cls, item: Any) -> GenericAlias:
        if isinstance(item, tuple) and len(item) not in (1, 2):
            raise ArgumentTypeError(f"DeviceArray takes a shape's type and a dtype's, not {len(item)} arguments")
        return GenericAlias(cls, item)

    @staticmethod
    def _over(layout: Layout, block: Any = None, note: Any = None) -> "DeviceArray":
        """Return an array that is the whole of a new buffer. ``layout`` is dense."""
        array = _new(DeviceArray)
        array._buffer = new_buffer(array, layout, block, note)
        array._layout = layout
        array._base = None
        array._offset = array._flags = 0
        return array

    def _view(self, layout: Layout, offset: int | None = None, flags: int = 0) -> "DeviceArray":
        """Return a view of the same buffer, at a byte offset. A view of a scalar is of a copy, as in NumPy."""
        source = late.elementwise.copy(self) if self._flags & SCALAR and not flags & READ_ONLY else self
        view = _new(DeviceArray)
        view._buffer = source._buffer
        view._layout = layout
        view._base = source if source._base is None else source._base
        view._offset = source._offset if offset is None else offset - self._offset + source._offset
        view._flags = self._flags & READ_ONLY | flags
        return view

    def _apply(self, *arguments: Any) -> "DeviceArray | None":
        """See ``Selection``. Another thread may have made one ordinary since the caller looked at its type."""
        return None

    def _address(self) -> int:
        """Return the address of the first element. It holds while the buffer is accessed or shared."""
        return self._buffer.block.ptr + self._offset

    @property
    def shape(self) -> Shape:
        return self._layout.shape

    @shape.setter
    def shape(self, shape: Any) -> None:
        late.memory.set_shape(self, shape)

    @property
    def dtype(self) -> DType:
        return self._layout.dtype

    @property
    def ndim(self) -> int:
        return len(self._layout.shape)

    @property
    def size(self) -> int:
        return self._layout.size

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self._layout.nbytes

    @property
    def strides(self) -> Shape:
        """The bytes from one element to the next along each axis."""
        return tuple(stride * self.itemsize for stride in self._layout.strides)

    @property
    def base(self) -> "DeviceArray | None":
        """The array whose elements this one views, or None."""
        return None if self._flags & SCALAR else self._base

    @property
    def device(self) -> str:
        """The name of the device, such as "cuda:0" or "cpu"."""
        return self._layout.engine.name

    def get(self) -> np.ndarray:
        """Return a copy on the host, waiting for whatever computes it."""
        return late.transfer.download(self)

    def to_device(self, device: Any, /, *, stream: Any = None) -> "DeviceArray":
        """Return this array if it is on ``device``, and otherwise a copy there."""
        return late.transfer.to_device(self, device, stream)

    def __len__(self) -> int:
        if not self._layout.shape:
            raise ArgumentTypeError("len() of unsized object")
        return self._layout.shape[0]

    def _number(self, convert: Callable[[Any], Any]) -> Any:
        if self._layout.shape:
            raise ArgumentTypeError("only 0-dimensional arrays can be converted to Python scalars")
        try:
            return convert(late.transfer.read_item(self))
        except (TypeError, ValueError, OverflowError) as error:
            raise translate(error) from None

    def __float__(self) -> float:
        return self._number(float)

    def __int__(self) -> int:
        return self._number(int)

    def __complex__(self) -> complex:
        return self._number(complex)

    def __index__(self) -> int:
        if self._layout.shape or self.dtype.kind not in "iu":
            raise ArgumentTypeError("only integer scalar arrays can be converted to a scalar index")
        return late.indexing.read_index(self)

    def __bool__(self) -> bool:
        if self.size != 1:
            what = "an array with more than one element" if self.size else "an empty array"
            raise ShapeError(f"The truth value of {what} is ambiguous. Use a.any(), a.all() or a.size")
        return bool(late.transfer.read_item(self))

    def __hash__(self) -> int:
        if not self._flags & SCALAR:
            raise ArgumentTypeError("unhashable type: 'baracuda.DeviceArray'")
        value = self.get().item()
        return hash(value) if value == value else id(self)

    __add__, __radd__, __iadd__ = _arithmetic("add")
    __sub__, __rsub__, __isub__ = _arithmetic("subtract")
    __mul__, __rmul__, __imul__ = _arithmetic("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _arithmetic("divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _arithmetic("floor_divide")
    __mod__, __rmod__, __imod__ = _arithmetic("remainder")
    __rpow__, __ipow__ = _arithmetic("power")[1:]
    __and__, __rand__, __iand__ = _arithmetic("bitwise_and")
    __or__, __ror__, __ior__ = _arithmetic("bitwise_or")
    __xor__, __rxor__, __ixor__ = _arithmetic("bitwise_xor")
    __lshift__, __rlshift__, __ilshift__ = _arithmetic("left_shift")
    __rshift__, __rrshift__, __irshift__ = _arithmetic("right_shift")
    __lt__ = binary(OPS["less"])
    __le__ = binary(OPS["less_equal"])
    __gt__ = binary(OPS["greater"])
    __ge__ = binary(OPS["greater_equal"])
    __eq__ = binary(OPS["equal"])  # type: ignore[assignment]
    __ne__ = binary(OPS["not_equal"])  # type: ignore[assignment]
    __neg__ = unary(OPS["negative"])
    __pos__ = unary(OPS["positive"])
    __abs__ = unary(OPS["absolute"])
    __invert__ = unary(OPS["invert"])

    def __pow__(self, exponent: Any) -> "DeviceArray":
        if type(exponent) is int or type(exponent) is float:
            found = POWERS.get((self._layout, type(exponent), exponent))
            if found is not None:
                return record(found[0], (self._buffer,), (0, self._offset), found[1])
        return late.elementwise.raised(self, exponent)

    def __divmod__(self, other: Any) -> tuple["DeviceArray", "DeviceArray"]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple["DeviceArray", "DeviceArray"]:
        return other // self, other % self


_PLAIN = (DeviceArray, float, int)
