"""``x[mask]``, whose length is left uncounted for as long as possible.

A selection stands for a recorded copy of all of ``x``: the result that a mask with nothing false would give.
Elementwise work on it is done on every element, and assigning it under an equal mask is a ``where``, so
``x[m] += y[m]`` is one map. A use that needs the selected elements side by side counts the mask and compresses the
values, and the selection turns into an ordinary array.
"""

import functools
import math
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from baracuda._array import late
from baracuda._array.compressing import compress_into
from baracuda._array.core import READ_ONLY, DeviceArray
from baracuda._array.elementwise import Fixed, apply, operate, raised
from baracuda._array.masks import Snapshot, frozen, snapshot
from baracuda._array.operands import PYTHON_SCALARS, common_engine, stamp
from baracuda._compiler.layout import MAX_CACHED, Layout, dense_strides
from baracuda._engine.buffer import Buffer
from baracuda._engine.engine import Engine
from baracuda._ops.table import OPS, Op
from baracuda.dtypes import DType
from baracuda.errors import Error, ShapeError

# A deferred selection may hold a copy of its whole source. So only this many wait on a device, and if they could
# hold much of its memory, only as many as one expression needs.
_MAX_DEFERRED = 32
_MAX_DEFERRED_LARGE = 6


def cast(array: DeviceArray, dtype: DType) -> DeviceArray:
    return array if array.dtype == dtype else apply(OPS["copy"], (array,), None, dtype, "unsafe")


def blend(target: DeviceArray, mask: DeviceArray, value: Any) -> None:
    """Record the writing of an array, or a NumPy scalar of the target's dtype, wherever the mask is true."""
    apply(OPS["where"], (mask, cast(value, target.dtype), target), target)


class Deferred:
    """What a selection stands for: those of ``values``, along ``axis``, that the mask picks."""

    __slots__ = ("after", "axis", "engine", "failed", "mask", "origin", "owner", "values", "viewed", "views")

    def __init__(self, owner: "Selection", values: DeviceArray, mask: Snapshot, axis: int) -> None:
        self.owner = weakref.ref(owner, functools.partial(_deferred.pop, id(owner)))
        self.values = values
        self.mask = mask
        self.axis = axis
        self.after = len(values._layout.shape) - axis - 1  # how many axes follow the selected one
        self.engine: Engine = values._layout.engine
        self.failed = False
        self.origin: tuple[weakref.ref[Buffer], int, Layout, int] | None = None  # what ``values`` is a copy of
        self.viewed: tuple[DeviceArray, Any] | None = None  # the selection and the key that it is a view by
        self.views: list[weakref.ref[Selection]] = []

    def condition(self) -> DeviceArray:
        """Return the mask, shaped to broadcast against the values."""
        return self.mask.along(self.axis, self.values.ndim)

    def matches(self, other: "Deferred") -> bool:
        """Whether broadcasting the two sets of values pairs off the elements as it would the selections'."""
        return self.after == other.after and self.mask.equals(other.mask)


# By the selection's id, oldest first. It cannot have a slot of its own, or its class could not be changed.
_deferred: dict[int, Deferred] = {}


def deferred(array: Any) -> Deferred | None:
    """Return what an array stands for, if it is a selection that has not been compressed."""
    return _deferred.get(id(array))


def select(array: DeviceArray, mask: DeviceArray, axis: int = 0, position: int = 0) -> DeviceArray:
    """Return what a mask of the axes from ``axis`` on picks, with those as one axis at ``position``.

    The mask has more than one element, and the array has some.
    """
    layout, buffer = array._layout, array._buffer
    if mask._layout.engine is not layout.engine:
        common_engine((array, mask))
    copied, merged = _arranged(layout, axis, len(mask._layout.shape), position)
    result = defer(frozen(array, copied, merged), snapshot(mask), position)
    if not axis and copied.c_contiguous and stamp(array) and (state := _deferred.get(id(result))) is not None:
        state.origin = weakref.ref(buffer), buffer.version, layout, array._offset
    return result


@functools.lru_cache(MAX_CACHED)
def _arranged(layout: Layout, axis: int, width: int, position: int) -> tuple[Layout, Layout]:
    """Return a dense layout of this shape in which the masked axes come first, as in NumPy; and it with them merged."""
    shape, masked = layout.shape, range(axis, axis + width)
    others = [each for each in range(len(shape)) if each not in masked]
    strides = dense_strides(shape, [*masked, *sorted(others, key=lambda each: -abs(layout.strides[each]))])
    axes = [(shape[each], strides[each]) for each in others]
    axes.insert(position, (math.prod(shape[each] for each in masked), strides[masked[-1]]))
    return layout.restride(shape, strides), layout.restride(*zip(*axes, strict=True))


def put(array: DeviceArray, mask: DeviceArray, value: Any, axis: int = 0, position: int = 0) -> bool:
    """Record the assignment to what ``select`` picks if the value is a selection by an equal mask; return whether."""
    layout, masked = array._layout, mask._layout
    with layout.engine.lock:
        state = _deferred.get(id(value))
        if state is None or state.engine is not layout.engine:
            return False
        views = _spread(state.values._layout, state.after, layout, masked, axis, position)
        if views is None or not (state.mask.is_of(mask) or state.mask.equals(snapshot(mask))):
            return False
        blend(array, mask._view(views[0], flags=READ_ONLY), state.values._view(views[1], flags=READ_ONLY))
        return True


@functools.lru_cache(MAX_CACHED)
def _spread(
    values: Layout, after: int, target: Layout, mask: Layout, axis: int, position: int
) -> tuple[Layout, Layout] | None:
    """Return the layouts in which a mask and a selection's values broadcast to the target, if the values fit it."""
    width = len(mask.shape)
    if after != len(target.shape) - width - position:
        return None
    try:
        strides = list(values.broadcast(_arranged(target, axis, width, position)[1].shape).strides)
    except ShapeError:
        return None
    if values.shape[-1 - after] != mask.size:
        return None
    step = strides.pop(position)
    strides[axis:axis] = (step * each for each in dense_strides(mask.shape, range(width)))
    rest = len(target.shape) - axis - width
    padded = mask.restride(mask.shape + (1,) * rest, mask.strides + (0,) * rest)
    return padded, values.restride(target.shape, tuple(strides))


def defer(values: DeviceArray, mask: Snapshot, axis: int, viewed: tuple[DeviceArray, Any] | None = None) -> DeviceArray:
    """Return the selection that stands for these values. They are new, or a view of those of ``viewed``."""
    selection = object.__new__(Selection)
    selection._base, selection._flags = None, 0
    state = Deferred(selection, values, mask, axis)
    if viewed is not None:
        state.viewed, parent = viewed, viewed[0]
        selection._base = parent if parent._base is None else parent._base
        siblings = _deferred[id(parent)].views
        siblings[:] = [*(each for each in siblings if each() is not None), weakref.ref(selection)]
    _deferred[id(selection)] = state
    state.engine.finish_deferred = _finish_all
    if len(_deferred) > _MAX_DEFERRED_LARGE:
        large = len(_deferred) * values._layout.nbytes > state.engine.backend.total_memory // 16
        if large or len(_deferred) > _MAX_DEFERRED:
            waiting = [each for each in _waiting(state.engine) if each.viewed is None]
            _finish(waiting[: -(_MAX_DEFERRED_LARGE if large else _MAX_DEFERRED)])
    return selection


def _waiting(engine: Engine) -> list[Deferred]:
    return [state for state in list(_deferred.values()) if state.engine is engine and not state.failed]


def _finish_all(engine: Engine) -> None:
    _finish(_waiting(engine))


def _finish(states: list[Deferred]) -> None:
    while states:
        state = states.pop(0)
        try:
            materialize(state.owner())
        except Error:
            state.failed = True  # the error is for whoever uses that selection, and they will meet it again


def materialize(selection: Any) -> None:
    """Turn a selection into an ordinary array, with all that shares its elements. Leave anything else alone."""
    state = deferred(selection)
    if state is None:
        return
    with state.engine.lock:
        if state.viewed is not None:
            materialize(state.viewed[0])
        if deferred(selection) is None:
            return
        if state.viewed is None:
            compress_into(selection, state)
        else:
            view = state.viewed[0][state.viewed[1]]
            selection._buffer, selection._layout, selection._offset = view._buffer, view._layout, view._offset
        selection.__class__ = DeviceArray
        del _deferred[id(selection)]
        for each in state.views:
            materialize(each())


def _is_uniform(operand: Any, after: int) -> bool:
    """Whether an operand is the same for everything selected, however much that is."""
    if type(operand) in PYTHON_SCALARS or isinstance(operand, np.generic | Fixed):
        return True
    if not isinstance(operand, DeviceArray | np.ndarray):
        return False
    return operand.ndim <= after or operand.shape[-1 - after] == 1


def _apply_to_all(state: Deferred, op: Op, operands: Sequence[Any], out: Any, *typing: Any) -> DeviceArray | None:
    """Apply an operation to the unselected elements too, or return None if that cannot stand for it."""
    whole = []
    for operand in (*operands, out):
        other = _deferred.get(id(operand))
        if other is not None:
            if other is not state and not state.matches(other):
                return None
            whole.append(other.values)
        elif operand is None or (operand is not out and _is_uniform(operand, state.after)):
            whole.append(operand)
        else:
            return None
    if out is not None and out._flags:
        return None
    try:
        values = apply(op, whole[:-1], whole[-1], *typing)
    except Error:
        return None  # an unselected element may be the cause; if not, the ordinary path raises it again
    return defer(values, state.mask, values.ndim - state.after - 1) if out is None else out


def _operator(name: str, ordinary: Callable[..., Any], in_place: bool = False) -> Callable[..., Any]:
    """Return an operator that, beside a number or a selection by the same mask, is simply that of the values."""
    whole = getattr(DeviceArray, name)

    def operator(array: DeviceArray, *other: Any) -> Any:
        if (state := _deferred.get(id(array))) is not None:
            with state.engine.lock:
                if other and type(other[0]) is not float and type(other[0]) is not int:
                    partner = _deferred.get(id(other[0]))
                    alike = partner is not None and partner.mask is state.mask and partner.after == state.after
                    operands = (partner.values,) if partner is not None and alike else None
                else:
                    operands = other
                if operands is not None and id(array) in _deferred and not array._flags:
                    try:
                        values = whole(state.values, *operands)
                    except Error:
                        pass  # as in ``_apply_to_all``
                    else:
                        axis = len(values._layout.shape) - state.after - 1
                        return array if in_place else defer(values, state.mask, axis)
        state = partner = operands = None  # which would keep the values alive while they are compressed
        return ordinary(array, *other)

    return operator


def _unary(method: str, name: str) -> Callable[..., Any]:
    return _operator(f"__{method}__", lambda a: apply(OPS[name], (a,)))


def _binary(method: str, name: str) -> Callable[..., Any]:
    return _operator(f"__{method}__", lambda a, b: operate(OPS[name], (a, b)))


def _arithmetic(method: str, name: str) -> tuple[Callable[..., Any], ...]:
    op = OPS[name]
    reflected = _operator(f"__r{method}__", lambda b, a: operate(op, (a, b)))
    return _binary(method, name), reflected, _operator(f"__i{method}__", lambda a, b: operate(op, (a, b), a), True)


class Selection(DeviceArray):
    """A DeviceArray whose ``_buffer``, ``_layout`` and ``_offset`` are unset until something asks for one."""

    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        if name in ("_buffer", "_layout", "_offset"):
            materialize(self)
        return object.__getattribute__(self, name)

    def _apply(self, op: Op, operands: Sequence[Any], out: Any, dtype: Any, casting: str) -> DeviceArray | None:
        """Stand in for ``elementwise.apply``, or make every operand an ordinary array and return None."""
        state = _deferred.get(id(self))
        if state is not None:
            engine = state.engine
            with engine.lock:
                result = _apply_to_all(state, op, operands, out, dtype, casting) if id(self) in _deferred else None
            if result is not None:
                return result
        del state
        for each in (*operands, out):
            materialize(each)
        return None

    # Another thread may materialize the selection at any moment, so each of these allows for that.

    @property
    def dtype(self) -> DType:
        state = _deferred.get(id(self))
        return self._layout.dtype if state is None else state.values.dtype

    @property
    def ndim(self) -> int:
        state = _deferred.get(id(self))
        return len(self._layout.shape) if state is None else state.values.ndim

    @property
    def device(self) -> str:
        state = _deferred.get(id(self))
        return self._layout.engine.name if state is None else state.values.device

    def __getitem__(self, key: Any) -> DeviceArray:
        return late.selection_indexing.getitem(self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        late.selection_indexing.setitem(self, key, value)

    # DeviceArray's own operators begin by reading the layout.
    __add__, __radd__, __iadd__ = _arithmetic("add", "add")
    __sub__, __rsub__, __isub__ = _arithmetic("sub", "subtract")
    __mul__, __rmul__, __imul__ = _arithmetic("mul", "multiply")
    __truediv__, __rtruediv__, __itruediv__ = _arithmetic("truediv", "divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _arithmetic("floordiv", "floor_divide")
    __mod__, __rmod__, __imod__ = _arithmetic("mod", "remainder")
    __pow__ = _operator("__pow__", raised)
    __rpow__, __ipow__ = _arithmetic("pow", "power")[1:]
    __and__, __rand__, __iand__ = _arithmetic("and", "bitwise_and")
    __or__, __ror__, __ior__ = _arithmetic("or", "bitwise_or")
    __xor__, __rxor__, __ixor__ = _arithmetic("xor", "bitwise_xor")
    __lshift__, __rlshift__, __ilshift__ = _arithmetic("lshift", "left_shift")
    __rshift__, __rrshift__, __irshift__ = _arithmetic("rshift", "right_shift")
    __lt__ = _binary("lt", "less")
    __le__ = _binary("le", "less_equal")
    __gt__ = _binary("gt", "greater")
    __ge__ = _binary("ge", "greater_equal")
    __eq__ = _binary("eq", "equal")
    __ne__ = _binary("ne", "not_equal")
    __neg__ = _unary("neg", "negative")
    __pos__ = _unary("pos", "positive")
    __abs__ = _unary("abs", "absolute")
    __invert__ = _unary("invert", "invert")
    __hash__ = DeviceArray.__hash__
