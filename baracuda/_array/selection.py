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
from baracuda._array.compressing import compressed, select_now
from baracuda._array.core import READ_ONLY, DeviceArray, record, record_write
from baracuda._array.elementwise import Fixed, apply, in_dtype, operate, raised
from baracuda._array.masks import Snapshot, frozen_site, snapshot, thinning
from baracuda._array.operands import PYTHON_SCALARS, common_engine
from baracuda._compiler.by_size import Memo
from baracuda._compiler.layout import Layout, dense_strides
from baracuda._compiler.site import Input, Kind, Site, Source
from baracuda._engine.buffer import Buffer, Mark
from baracuda._engine.engine import Engine
from baracuda._engine.scopes import Scope
from baracuda._interrupts import Hold
from baracuda._ops.exactness import is_exact
from baracuda._ops.table import OPS, Op
from baracuda.dtypes import BOOL, DType, from_argument, to_argument
from baracuda.errors import Error, ShapeError

# A deferred selection may hold a copy of its whole source. So only this many wait on a device, and if they could
# hold much of its memory, only as many as one expression needs.
_MAX_DEFERRED = 32
_MAX_DEFERRED_LARGE = 6
_MAX_SELECTED_NOW = 1 << 20  # elements. Past this, what a deferred selection fuses matters more than the host's time
_WHERE = OPS["where"]
_NUMBERS = frozenset((float, int, np.float64, np.float32))
_NOTHING = object()
_new = object.__new__


def blend(target: DeviceArray, mask: DeviceArray, value: Any) -> None:
    """Record the writing of an array, a Python number or a scalar of the target's dtype, where the mask is true."""
    layout = target._layout
    if type(value) in PYTHON_SCALARS:
        argument = to_argument(value, layout.dtype)
        if layout.size and _is_plain(target, mask) and mask._layout.engine is layout.engine:
            buffer, offset = target._buffer, target._offset
            site = _blend_site[layout, mask._layout, None]
            record_write(site, buffer, (mask._buffer, buffer), (offset, mask._offset, offset), (argument,))
            return
        value = from_argument(argument, layout.dtype)
    apply(_WHERE, (mask, in_dtype(value, layout.dtype), target), target)


def _is_plain(target: DeviceArray, mask: DeviceArray) -> bool:
    """Whether the target can be written, and shares no memory with the mask or with a selection's values."""
    buffer = target._buffer
    return buffer is not mask._buffer and not (target._flags or buffer.shared or buffer.note is Mark.BORROWED)


@Memo
def _blend_site(target: Layout, mask: Layout, values: Layout | None) -> Site:
    """Without ``values``, it writes a scalar."""
    own = Input(Source.ARRAY, target.dtype)
    inputs = Input(Source.ARRAY, BOOL), Input(Source.SCALAR, target.dtype) if values is None else own, own
    layouts = tuple([each.broadcast(target.shape) for each in (mask, values, target) if each is not None])
    return Site(Kind.MAP, _WHERE, target, inputs, layouts, fresh=False)


class Deferred:
    """What a selection stands for: those of ``values``, along ``axis``, that the mask picks."""

    __slots__ = ("after", "axis", "engine", "failed", "mask", "origin", "owner", "values", "viewed", "views")

    # ``defer`` sets these. An ``__init__`` would add a fifth to the cost of each operation on a selection.
    owner: "weakref.ref[Selection]"
    values: DeviceArray
    mask: Snapshot
    axis: int
    after: int  # how many axes follow the selected one
    engine: Engine
    failed: bool
    origin: tuple[weakref.ref[Buffer], int, Layout, int] | None  # what ``values`` is a copy of
    viewed: tuple[DeviceArray, Any] | None  # the selection and the key that it is a view by
    views: "Sequence[weakref.ref[Selection]]"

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
    if thinning.expects(mask) and _can_select_now(layout, mask._layout) and not axis and not position:
        selected = select_now(array, mask)
        thinning.note_selection()
        return selected
    site, merged = _arranged[layout, axis, len(mask._layout.shape), position]
    origin = None
    if not axis and site.out.c_contiguous and not buffer.shared and buffer.note is not Mark.BORROWED:
        origin = weakref.ref(buffer), buffer.version, layout, array._offset
    values = record(site, (buffer,), (0, array._offset), ())
    values._layout = merged
    return defer(values, snapshot(mask), position, None, origin)


def _can_select_now(layout: Layout, mask: Layout) -> bool:
    """On a CPU, work on the selected elements can differ in last bits from that on all, so history must not decide."""
    engine = layout.engine
    plain = layout.c_contiguous and len(mask.shape) == 1 and layout.size <= _MAX_SELECTED_NOW
    return plain and engine.backend.target.queued and not engine.replays


@Memo
def _arranged(layout: Layout, axis: int, width: int, position: int) -> tuple[Site, Layout]:
    """Return the site of a copy in which the masked axes come first, as in NumPy; and its layout with them merged."""
    shape, masked = layout.shape, range(axis, axis + width)
    others = [each for each in range(len(shape)) if each not in masked]
    strides = dense_strides(shape, [*masked, *sorted(others, key=lambda each: -abs(layout.strides[each]))])
    axes = [(shape[each], strides[each]) for each in others]
    axes.insert(position, (math.prod(shape[each] for each in masked), strides[masked[-1]]))
    return frozen_site[layout, layout.restride(shape, strides)], layout.restride(*zip(*axes, strict=True))


def put(array: DeviceArray, mask: DeviceArray, value: Any, axis: int = 0, position: int = 0) -> bool:
    """Record the assignment to what ``select`` picks if the value is a selection by an equal mask; return whether."""
    layout, masked = array._layout, mask._layout
    with layout.engine.lock:
        state = _deferred.get(id(value))
        if state is None or state.engine is not layout.engine:
            return False
        values = state.values
        views = _spread[values._layout, state.after, layout, masked, axis, position]
        if views is None or not (state.mask.is_of(mask) or state.mask.equals(snapshot(mask))):
            return False
        padded, spread, site = views
        buffer, offset = array._buffer, array._offset
        if site is not None and values._buffer is not buffer and _is_plain(array, mask):
            inputs = mask._buffer, values._buffer, buffer
            record_write(site, buffer, inputs, (offset, mask._offset, values._offset, offset), ())
        else:
            blend(array, mask._view(padded, flags=READ_ONLY), values._view(spread, flags=READ_ONLY))
        return True


@Memo
def _spread(
    values: Layout, after: int, target: Layout, mask: Layout, axis: int, position: int
) -> tuple[Layout, Layout, Site | None] | None:
    """Return the layouts in which a mask and a selection's values broadcast to the target, if the values fit it.

    If they need no cast, there is also the site that writes them.
    """
    width = len(mask.shape)
    if after != len(target.shape) - width - position:
        return None
    try:
        strides = list(values.broadcast(_arranged[target, axis, width, position][1].shape).strides)
    except ShapeError:
        return None
    if values.shape[-1 - after] != mask.size:
        return None
    step = strides.pop(position)
    strides[axis:axis] = (step * each for each in dense_strides(mask.shape, range(width)))
    rest = len(target.shape) - axis - width
    padded = mask.restride(mask.shape + (1,) * rest, mask.strides + (0,) * rest)
    spread = values.restride(target.shape, tuple(strides))
    plain = values.dtype == target.dtype and mask.engine is target.engine
    return padded, spread, _blend_site[target, padded, spread] if plain else None


def defer(
    values: DeviceArray, mask: Snapshot, axis: int, viewed: tuple[DeviceArray, Any] | None = None, origin: Any = None
) -> DeviceArray:
    """Return the selection that stands for these values. They are new, or a view of those of ``viewed``."""
    selection, state, layout = _new(Selection), Deferred(), values._layout
    selection._base, selection._flags = None, 0
    key = id(selection)
    state.owner = weakref.ref(selection, functools.partial(_deferred.pop, key))
    state.values, state.mask, state.engine = values, mask, layout.engine
    state.axis, state.after = axis, len(layout.shape) - axis - 1
    state.origin, state.viewed = origin, viewed
    state.failed, state.views = False, ()
    if viewed is not None:
        parent = viewed[0]
        selection._base = parent if parent._base is None else parent._base
        whole = _deferred[id(parent)]
        whole.views = [*[each for each in whole.views if each() is not None], weakref.ref(selection)]
    _deferred[key] = state
    state.engine.finish_deferred = _finish_all
    if len(_deferred) > _MAX_DEFERRED_LARGE:
        large = len(_deferred) * layout.nbytes > state.engine.backend.total_memory // 16
        if large or len(_deferred) > _MAX_DEFERRED:
            waiting = [each for each in _waiting(state.engine) if each.viewed is None]
            _finish(waiting[: -(_MAX_DEFERRED_LARGE if large else _MAX_DEFERRED)])
    return selection


def _waiting(engine: Engine) -> list[Deferred]:
    return [state for state in list(_deferred.values()) if state.engine is engine and not state.failed]


def _finish_all(engine: Engine) -> None:
    _finish(_waiting(engine))


def finish_own(engine: Engine, scope: Scope) -> None:
    """Count and compress the selections that were made in a scope."""
    for state in _waiting(engine):
        if getattr(state.values._buffer, "scope", None) is scope:
            materialize(state.owner())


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
        if state.views:
            with Hold():  # a view that was left behind would no longer share the elements
                _make_ordinary(selection, state)
                for each in state.views:
                    materialize(each())
        else:
            _make_ordinary(selection, state)


def _make_ordinary(selection: Any, state: Deferred) -> None:
    key = id(selection)
    if state.viewed is None:
        (buffer, layout), offset = compressed(selection, state), 0
    else:
        view = state.viewed[0][state.viewed[1]]
        buffer, layout, offset = view._buffer, view._layout, view._offset
    # The state's values may be gone by now, so nothing here may be a call, at which Ctrl-C could land.
    selection._buffer, selection._layout, selection._offset = buffer, layout, offset
    selection.__class__ = DeviceArray
    del _deferred[key]


def _is_uniform(operand: Any, after: int) -> bool:
    """Whether an operand is the same for everything selected, however much that is."""
    if type(operand) in PYTHON_SCALARS or isinstance(operand, np.generic | Fixed):
        return True
    if not isinstance(operand, DeviceArray | np.ndarray):
        return False
    return operand.ndim <= after or operand.shape[-1 - after] == 1


def _may_be_compiled(state: Deferred, *operands: Any) -> bool:
    """Whether a CPU might compile work on all of the elements, which it would leave to NumPy if few were selected."""
    if not (least := state.engine.backend.target.compiled_from):
        return False
    sizes = [each.size for each in operands if isinstance(each, DeviceArray | np.ndarray)]
    return math.prod(sizes) >= least and not state.engine.replays


def _rounds_alike(state: Deferred, op: Op, operands: Sequence[Any], dtype: DType | None) -> bool:
    """Whether work on all of the elements gives the bits of that on the selected ones. This may count them."""
    if op is OPS["power"] and type(operands[1]) in (int, float) and operands[1] == 2:
        op = OPS["square"]
    dtypes = [dtype, *[getattr(each, "dtype", None) for each in operands]]
    is_complex = complex in map(type, operands) or any(each is not None and each.kind == "c" for each in dtypes)
    if is_exact(op, is_complex):
        return True
    try:
        work = math.prod(np.broadcast_shapes(*[getattr(each, "shape", ()) for each in operands]))
    except ValueError:
        return False
    least = state.engine.backend.target.compiled_from
    return work < least or work // state.mask.flat.size * state.mask.count() >= least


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
        if _may_be_compiled(state, *whole) and not _rounds_alike(state, op, whole, typing[0]):
            return None
        values = apply(op, whole[:-1], whole[-1], *typing)
    except Error:
        return None  # an unselected element may be the cause; if not, the ordinary path raises it again
    return defer(values, state.mask, values.ndim - state.after - 1) if out is None else out


def on_values(whole: Callable[..., Any], ordinary: Callable[..., Any], in_place: bool = False) -> Callable[..., Any]:
    """Return an elementwise function of a selection, and perhaps a second operand.

    Beside a number, a selection by the same mask, or an array that is the same for all that is selected, it is simply
    ``whole`` of the values. Otherwise it is ``ordinary``.
    """

    def operator(array: DeviceArray, other: Any = _NOTHING) -> Any:
        if (state := _deferred.get(id(array))) is not None:
            with state.engine.lock:
                operand = other
                if type(other) is Selection:
                    partner = _deferred.get(id(other))
                    alike = partner is not None and partner.mask is state.mask and partner.after == state.after
                    operand = partner.values if partner is not None and alike else None
                elif type(other) is DeviceArray:
                    operand = other if len(other._layout.shape) <= state.after else None
                elif type(other) not in _NUMBERS and other is not _NOTHING:
                    operand = None
                if state.engine.backend.target.compiled_from and _may_be_compiled(state, state.values, operand):
                    operand = None
                if operand is not None and id(array) in _deferred and not (in_place and array._flags):
                    try:
                        values = whole(state.values) if other is _NOTHING else whole(state.values, operand)
                    except Error:
                        pass  # as in ``_apply_to_all``
                    else:
                        axis = len(values._layout.shape) - state.after - 1
                        return array if in_place else defer(values, state.mask, axis)
        state = partner = operand = None  # which would keep the values alive while they are compressed
        return ordinary(array) if other is _NOTHING else ordinary(array, other)

    return operator


def _operator(name: str, ordinary: Callable[..., Any], in_place: bool = False) -> Callable[..., Any]:
    return on_values(getattr(DeviceArray, name), ordinary, in_place)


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
