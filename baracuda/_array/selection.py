"""``x[mask]``, whose length is left uncounted for as long as possible.

A selection stands for a recorded copy of all of ``x``. Elementwise work on it is done on every element, and assigning
it under the same mask is a ``where``, so ``x[m] += y[m]`` is one map. Any other use counts the mask and compresses
the values, and the selection turns into an ordinary array.
"""

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from baracuda._array import primitives
from baracuda._array.core import READ_ONLY, DeviceArray
from baracuda._array.elementwise import Fixed, apply, copy, operate, raised
from baracuda._array.operands import PYTHON_SCALARS, common_engine
from baracuda._compiler import liveness
from baracuda._compiler.layout import Layout, intern
from baracuda._engine.buffer import Buffer, Mark, new_buffer
from baracuda._engine.engine import Engine
from baracuda._ops.reductions import SUM
from baracuda._ops.table import OPS, Op
from baracuda.dtypes import INT32, INT64, DType
from baracuda.errors import Error

# A deferred selection may hold a copy of its whole source. So only this many wait on a device, and if they could
# hold much of its memory, only as many as one expression needs.
_MAX_DEFERRED = 16
_MAX_DEFERRED_LARGE = 6
# Compressing visits every element, where a gather would skip the rows that are not selected.
_MAX_ROW = 32


class _Identity(NamedTuple):
    """Two masks with equal identities have equal elements."""

    buffer: Buffer
    version: int
    layout: Layout
    offset: int


def _identify(mask: DeviceArray) -> _Identity | None:
    """Return None if another library could write to the mask without our knowing."""
    buffer = mask._buffer
    if buffer.shared or buffer.note is Mark.BORROWED:
        return None
    return _Identity(buffer, buffer.version, mask._layout, mask._offset)


_counts: weakref.WeakKeyDictionary[Buffer, tuple[Any, int]] = weakref.WeakKeyDictionary()


def count_true(mask: DeviceArray) -> int:
    """Return how many elements of a boolean array are true. This waits, unless it is unchanged since last time."""
    return _count(mask, _identify(mask))


def _count(mask: DeviceArray, identity: _Identity | None) -> int:
    if not mask.size:
        return 0
    if mask._layout.engine.capture is not None:
        identity = None  # a replay may have another count
    if identity is not None and (known := _counts.get(identity.buffer)) and known[0] == identity[1:]:
        return known[1]
    count = int(primitives.reduce(SUM, mask, tuple(range(mask.ndim)), INT32 if mask.size < 1 << 31 else INT64))
    if identity is not None:
        _counts[identity.buffer] = identity[1:], count
    return count


def nonzero_positions(mask: DeviceArray) -> DeviceArray:
    """Return the flat int64 positions, in C order, at which a boolean array is true."""
    return primitives.compress(None, mask, count_true(mask))


def cast(array: DeviceArray, dtype: DType) -> DeviceArray:
    return array if array.dtype == dtype else apply(OPS["copy"], (array,), None, dtype, "unsafe")


def pad(mask: DeviceArray, axes: int) -> DeviceArray:
    """Return a view with more axes, of length one, at the end."""
    layout = mask._layout
    if not axes:
        return mask
    return mask._view(layout.restride(layout.shape + (1,) * axes, layout.strides + (0,) * axes), flags=READ_ONLY)


def blend(target: DeviceArray, mask: DeviceArray, value: Any) -> None:
    """Record the writing of an array, or a NumPy scalar of the target's dtype, wherever the mask is true."""
    apply(OPS["where"], (mask, cast(value, target.dtype), target), target)


class _Deferred:
    """What a selection stands for. ``values`` has the mask's axes, and perhaps one more."""

    __slots__ = ("failed", "identity", "mask", "owner", "values")

    def __init__(self, owner: "Selection", values: DeviceArray, mask: DeviceArray, identity: _Identity) -> None:
        self.owner = weakref.ref(owner, functools.partial(_deferred.pop, id(owner)))
        self.values = values
        self.mask = mask
        self.identity = identity
        self.failed = False

    @property
    def row_axes(self) -> int:
        return self.values.ndim - self.mask.ndim


# By the selection's id, oldest first. It cannot have a slot of its own, or its class could not be changed.
_deferred: dict[int, _Deferred] = {}


def can_select(array: DeviceArray, key: Any) -> bool:
    """Whether ``key`` is a mask of the elements of ``array``, or of its short rows."""
    if not isinstance(key, DeviceArray) or key.dtype.kind != "b" or not key.shape:
        return False
    shape = array.shape
    return key.shape == shape or (key.shape == shape[:-1] and shape[-1] <= _MAX_ROW)


def select(array: DeviceArray, mask: DeviceArray) -> DeviceArray:
    """Return ``array[mask]``, given ``can_select``."""
    engine = common_engine((array, mask))
    identity = _identify(mask)
    if identity is None or not array.size:
        result = object.__new__(DeviceArray)
        result._base, result._flags = None, 0
        _compress_into(result, array, mask, count_true(mask))
        return result
    result = _defer(copy(array), copy(mask), identity)
    _bound(engine)
    return result


def put(array: DeviceArray, mask: DeviceArray, value: Any) -> bool:
    """Record ``array[mask] = value`` if the value is a selection by that mask, and return whether it was."""
    with array._layout.engine.lock:
        state = _deferred.get(id(value))
        if state is None or state.identity != _identify(mask) or state.values.shape != array.shape:
            return False
        blend(array, pad(mask, state.row_axes), state.values)
        return True


def _defer(values: DeviceArray, mask: DeviceArray, identity: _Identity) -> DeviceArray:
    selection = object.__new__(Selection)
    selection._base, selection._flags = None, 0
    _deferred[id(selection)] = _Deferred(selection, values, mask, identity)
    values._layout.engine.finish_deferred = _finish_all
    return selection


def _waiting(engine: Engine) -> list[_Deferred]:
    return [state for state in list(_deferred.values()) if state.identity.layout.engine is engine and not state.failed]


def _bound(engine: Engine) -> None:
    if len(_deferred) > _MAX_DEFERRED_LARGE:
        waiting = _waiting(engine)
        large = sum(state.values.nbytes for state in waiting) > engine.backend.total_memory // 16
        _finish(waiting[: -(_MAX_DEFERRED_LARGE if large else _MAX_DEFERRED)])


def _finish_all(engine: Engine) -> None:
    _finish(_waiting(engine))


def _finish(states: list[_Deferred]) -> None:
    while states:
        state = states.pop(0)
        try:
            _materialize(state.owner())
        except Error:
            state.failed = True  # the error is for whoever uses that selection, and they will meet it again


def _materialize(selection: Any) -> None:
    """Turn a selection into an ordinary array. Leave anything else alone."""
    state = _deferred.get(id(selection))
    if state is None:
        return
    with state.identity.layout.engine.lock:
        if id(selection) not in _deferred:
            return
        buffer = state.values._buffer
        if buffer.block is None and buffer.note is None and state.values.size >= liveness.PARK_FROM:
            # The count's flush would store a value that nothing has read yet. This unused reader lets it stay
            # pending, so that the compress reads its sources instead.
            copy(state.values)
        _compress_into(selection, state.values, state.mask, _count(state.mask, state.identity))
        selection.__class__ = DeviceArray
        del _deferred[id(selection)]


def _compress_into(result: DeviceArray, values: DeviceArray, mask: DeviceArray, count: int) -> None:
    """Give a buffer, a layout and an offset to an array that has none."""
    engine = values._layout.engine
    layout = intern(engine, values.dtype, (count, *values.shape[mask.ndim :]))
    if layout.size:
        condition = pad(mask, values.ndim - mask.ndim)._layout.broadcast(values.shape)
        site = primitives.compress_site(values._layout, condition, layout.size)
        buffer = new_buffer(result, site.out)
        engine.record((site, buffer, (values._buffer, mask._buffer), (0, values._offset, mask._offset), ()))
    else:
        buffer = new_buffer(result, layout, note=Mark.BLANK)
    result._buffer, result._layout, result._offset = buffer, layout, 0


def _is_uniform(operand: Any, row_axes: int) -> bool:
    """Whether an operand is the same for everything selected, however much that is."""
    if type(operand) in PYTHON_SCALARS or isinstance(operand, np.generic | Fixed):
        return True
    if not isinstance(operand, DeviceArray | np.ndarray):
        return False
    return operand.ndim <= row_axes or (operand.ndim == row_axes + 1 and operand.shape[0] == 1)


def _apply_to_all(state: _Deferred, op: Op, operands: Sequence[Any], out: Any, *typing: Any) -> DeviceArray | None:
    """Apply an operation to the unselected elements too, or return None if that cannot stand for it."""
    whole = []
    for operand in (*operands, out):
        other = _deferred.get(id(operand))
        if other is not None:
            if other.identity != state.identity or other.row_axes != state.row_axes:
                return None
            whole.append(other.values)
        elif operand is None or (operand is not out and _is_uniform(operand, state.row_axes)):
            whole.append(operand)
        else:
            return None
    if out is not None and out._flags:
        return None
    try:
        values = apply(op, whole[:-1], whole[-1], *typing)
    except Error:
        return None  # an unselected element may be the cause; if not, the ordinary path raises it again
    return _defer(values, state.mask, state.identity) if out is None else out


def _unary(name: str) -> Callable[..., Any]:
    return lambda a: apply(OPS[name], (a,))


def _binary(name: str) -> Callable[..., Any]:
    return lambda a, b: operate(OPS[name], (a, b))


def _arithmetic(name: str) -> tuple[Callable[..., Any], ...]:
    op = OPS[name]
    return _binary(name), lambda b, a: operate(op, (a, b)), lambda a, b: operate(op, (a, b), a)


class Selection(DeviceArray):
    """A DeviceArray whose ``_buffer``, ``_layout`` and ``_offset`` are unset until something asks for one."""

    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        if name in ("_buffer", "_layout", "_offset"):
            _materialize(self)
        return object.__getattribute__(self, name)

    def _apply(self, op: Op, operands: Sequence[Any], out: Any, dtype: Any, casting: str) -> DeviceArray | None:
        """Stand in for ``elementwise.apply``, or make every operand an ordinary array and return None."""
        state = _deferred.get(id(self))
        if state is not None:
            engine = state.identity.layout.engine
            with engine.lock:
                result = _apply_to_all(state, op, operands, out, dtype, casting) if id(self) in _deferred else None
            if result is not None:
                _bound(engine)
                return result
        del state
        for each in (*operands, out):
            _materialize(each)
        return None

    # Another thread may materialize the selection at any moment, so each of these allows for that.

    @property
    def dtype(self) -> DType:
        state = _deferred.get(id(self))
        return self._layout.dtype if state is None else state.values.dtype

    @property
    def ndim(self) -> int:
        state = _deferred.get(id(self))
        return len(self._layout.shape) if state is None else 1 + state.row_axes

    @property
    def device(self) -> str:
        state = _deferred.get(id(self))
        return self._layout.engine.name if state is None else state.values.device

    # DeviceArray's own operators begin by reading the layout.
    __add__, __radd__, __iadd__ = _arithmetic("add")
    __sub__, __rsub__, __isub__ = _arithmetic("subtract")
    __mul__, __rmul__, __imul__ = _arithmetic("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _arithmetic("divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _arithmetic("floor_divide")
    __mod__, __rmod__, __imod__ = _arithmetic("remainder")
    __pow__ = raised
    __rpow__, __ipow__ = _arithmetic("power")[1:]
    __and__, __rand__, __iand__ = _arithmetic("bitwise_and")
    __or__, __ror__, __ior__ = _arithmetic("bitwise_or")
    __xor__, __rxor__, __ixor__ = _arithmetic("bitwise_xor")
    __lshift__, __rlshift__, __ilshift__ = _arithmetic("left_shift")
    __rshift__, __rrshift__, __irshift__ = _arithmetic("right_shift")
    __lt__ = _binary("less")
    __le__ = _binary("less_equal")
    __gt__ = _binary("greater")
    __ge__ = _binary("greater_equal")
    __eq__ = _binary("equal")
    __ne__ = _binary("not_equal")
    __neg__ = _unary("negative")
    __pos__ = _unary("positive")
    __abs__ = _unary("absolute")
    __invert__ = _unary("invert")
    __hash__ = DeviceArray.__hash__
