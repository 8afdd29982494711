"""The operations, beyond maps, that the engine records. Callers have checked and normalized the arguments."""

import functools
import math
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from baracuda._array.core import READ_ONLY, SCALAR, DeviceArray, record, record_write
from baracuda._array.data_errors import confined, has_unchecked_indices
from baracuda._array.elementwise import apply, assign, blank, check_writable, copy, full, in_dtype
from baracuda._array.operands import common_engine, is_aligned, overlaps, stamp
from baracuda._backends.ordering import ARGSORT, SORT
from baracuda._backends.procedures import MATMUL, Procedure
from baracuda._compiler.by_size import remember
from baracuda._compiler.layout import Layout, Shape, dense_strides, intern, memory_order
from baracuda._compiler.site import Input, Kind, Site, Source
from baracuda._compiler.target import SHORT_REDUCTION, Order
from baracuda._compiler.template import Template
from baracuda._engine.buffer import Buffer, new_buffer
from baracuda._engine.engine import Engine
from baracuda._ops.reductions import AND, MAX, MIN, OR, PROD, SUM, XOR, Reduction
from baracuda._ops.table import OPS
from baracuda._rounding import round_up
from baracuda.dtypes import BOOL, FLOAT8, FLOAT32, INT32, INT64, DType, kind, to_argument
from baracuda.errors import ShapeError

_MAX_TEMPLATES = 4096
# A scatter is sparse if its target has this many elements for each write. Past a size, no table shadows such a target.
_SPARSE = 8
_MAX_IDLE_TABLE = 1 << 27
_MAX_TINY_PRODUCT = 1 << 15  # multiplications
_COMPRESS_APART_FROM = 1 << 14
_CAPACITY_BITS = 4  # so the memory is at most an eighth too large
_DENSE = 2
_REMEMBERED_FROM = 1 << 14
_STAGED_FROM = 1 << 16
_IN_STAGES = (SUM, PROD, MAX, MIN)
_SHORT_LINE_BYTES = 64
_sites: dict[Any, Site] = {}
_ranges: weakref.WeakKeyDictionary[Buffer, tuple[Any, tuple[int, int]]] = weakref.WeakKeyDictionary()
# By a scatter's first index array: what the scatter was, and once it has come again, which of its writes count.
_last_writes: weakref.WeakKeyDictionary[Buffer, tuple[Any, DeviceArray | None]] = weakref.WeakKeyDictionary()


def _site(make: Callable[..., Site], *key: Any) -> Site:
    return _sites.get((make, key)) or remember(_sites, (make, key), make(*key))


def _record(site: Site, *arrays: DeviceArray) -> DeviceArray:
    if not site.out.size:
        return blank(site.out)
    return record(site, tuple([each._buffer for each in arrays]), (0, *[each._offset for each in arrays]), ())


def _like(layout: Layout, dtype: DType, shape: Shape) -> Layout:
    """Return a dense layout whose axes lie in memory in the order of ``layout``'s."""
    if len(shape) < 2:
        return intern(layout.engine, dtype, shape)
    return intern(layout.engine, dtype, shape, dense_strides(shape, memory_order(layout.shape, [layout])))


def _array(dtype: DType) -> Input:
    return Input(Source.ARRAY, dtype)


def _reshaped(array: DeviceArray, layout: Layout) -> DeviceArray:
    """Give a new array, which nothing else has seen, another layout over the same elements."""
    array._layout = layout
    array._flags = 0 if layout.shape else SCALAR
    return array


def accumulator(dtype: DType) -> DType:
    """Return the dtype in which sums and products of this one are kept."""
    return FLOAT32 if kind(dtype) == "f" and dtype.itemsize <= 2 else dtype


def counting_dtype(greatest: int) -> DType:
    """Return the narrower of int32 and int64 that holds a count or a position."""
    return INT32 if greatest < 1 << 31 else INT64


def positions(engine: Engine, shape: Shape) -> DeviceArray:
    """Return the int64 array in which each element is its own flat index. Fused, it needs no memory."""
    return _record(_site(_positions_site, engine, shape))


def _positions_site(engine: Engine, shape: Shape) -> Site:
    return Site(Kind.MAP, OPS["copy"], intern(engine, INT64, shape), (Input(Source.POSITION, INT64),), ())


def roll(array: DeviceArray, shifts: Shape) -> DeviceArray:
    """Return a copy rolled along each axis by its entry in ``shifts``."""
    shifts = tuple(shift % (n or 1) for shift, n in zip(shifts, array.shape, strict=True))
    return _record(_site(_roll_site, array._layout, shifts), array)


def _roll_site(layout: Layout, shifts: Shape) -> Site:
    out = _like(layout, layout.dtype, layout.shape)
    if any(n > 1 and not stride for n, stride in zip(layout.shape, layout.strides, strict=True)):
        # As in NumPy's copies, and unlike in its ufuncs, a broadcast axis becomes the fastest.
        order = sorted(range(len(layout.shape)), key=lambda axis: -abs(layout.strides[axis]))
        out = intern(layout.engine, layout.dtype, layout.shape, dense_strides(layout.shape, order))
    return Site(Kind.MAP, OPS["copy"], out, (_array(layout.dtype),), (layout,), detail=shifts if any(shifts) else None)


def reduce(op: Reduction, array: DeviceArray, axes: Shape, dtype: DType, keepdims: bool = False) -> DeviceArray:
    """Cast to ``dtype`` and reduce over ``axes``, which are sorted and not negative.

    Half precision accumulates in float32. A position counts along ``axes`` in C order.
    """
    wide = accumulator(dtype)
    if wide != dtype:
        result = reduce(op, in_dtype(array, dtype), axes, wide, keepdims)
        return result if op.positional else in_dtype(result, dtype)
    if 1 < len(axes) < array.ndim and array.size >= _STAGED_FROM and op in _IN_STAGES:
        array = _fold_short_lines(op, array, axes, dtype)
    site = _site(_reduce_site, op, array._layout, axes, dtype)
    if site.work:
        result = record(site, (array._buffer,), (0, array._offset), ())
    elif op.identity is None and any(array.shape[axis] == 0 for axis in axes):
        if op.positional:
            raise ShapeError(f"attempt to get {op.name} of an empty sequence")
        raise ShapeError(f"zero-size array to reduction operation {op.name} which has no identity")
    else:
        result = full(site.out, 0 if op.identity is None else op.identity_as(dtype))
    out = site.out
    if not keepdims and len(axes) == len(out.shape):
        out = intern(out.engine, out.dtype, (), ())
    elif not keepdims:
        kept = [axis for axis in range(len(out.shape)) if axis not in axes]
        out = out.restride(tuple([out.shape[axis] for axis in kept]), tuple([out.strides[axis] for axis in kept]))
    return _reshaped(result, out)


def _fold_short_lines(op: Reduction, array: DeviceArray, axes: Shape, dtype: DType) -> DeviceArray:
    """Reduce the nearest axis first, if it is short and the next is kept. Neighbours in memory then stay together."""
    shape, strides = array.shape, array._layout.strides
    if math.prod([shape[axis] for axis in axes]) <= SHORT_REDUCTION:
        return array  # its order must not depend on the number of results, which a selection does not know yet
    moving = sorted((axis for axis, n in enumerate(shape) if n > 1 and strides[axis]), key=lambda i: abs(strides[i]))
    if [axis in axes for axis in moving[:2]] != [True, False] or not any(axis in axes for axis in moving[2:]):
        return array
    short = shape[moving[0]] <= min(SHORT_REDUCTION, _SHORT_LINE_BYTES // array.itemsize)
    return reduce(op, array, (moving[0],), dtype, keepdims=True) if short else array


def reduction_order(array: DeviceArray, axes: Shape) -> Order:
    """Return how the device would go over a non-empty array to reduce it."""
    return array._layout.engine.backend.target.order(_site(_reduce_site, SUM, array._layout, axes, array.dtype))


def _reduce_site(op: Reduction, layout: Layout, axes: Shape, dtype: DType) -> Site:
    whole = len(axes) == len(layout.shape)
    shape = (1,) * len(axes) if whole else tuple([1 if axis in axes else n for axis, n in enumerate(layout.shape)])
    out = intern(layout.engine, INT64, shape) if op.positional else _like(layout, dtype, shape)
    return _reducing(op, axes, dtype, out.dtype, layout.dtype).site(out, (layout,))


@functools.lru_cache(_MAX_TEMPLATES)
def _reducing(op: Reduction, axes: Shape, working: DType, *dtypes: DType) -> Template:
    return Template(op, (_array(working),), dtypes, axes=axes)


def scan(op: Reduction, array: DeviceArray, axis: int, dtype: DType) -> DeviceArray:
    """Cast to ``dtype`` and return the running results along ``axis``. Half precision accumulates in float32."""
    assert not op.positional
    if accumulator(dtype) != dtype:
        return in_dtype(scan(op, in_dtype(array, dtype), axis, FLOAT32), dtype)
    return _record(_site(_scan_site, op, array._layout, axis, dtype), array)


def _scan_site(op: Reduction, layout: Layout, axis: int, dtype: DType) -> Site:
    return Site(Kind.SCAN, op, _like(layout, dtype, layout.shape), (_array(dtype),), (layout,), detail=axis)


def value_range(array: DeviceArray) -> tuple[int, int]:
    """Return the least and greatest element of a non-empty integer array. This waits, unless it is unchanged."""
    buffer = array._buffer
    state = stamp(array)
    known = _ranges.get(buffer)
    if known is not None and known[0] == state:
        return known[1]
    axes = tuple(range(array.ndim))
    least, greatest = reduce(MIN, array, axes, array.dtype), reduce(MAX, array, axes, array.dtype)
    extremes = int(least), int(greatest)
    if state:
        _ranges[buffer] = state, extremes
    return extremes


def gather(source: DeviceArray, indices: Sequence[DeviceArray]) -> DeviceArray:
    """Return the C-ordered ``out[p] = source[*p, indices[0][p], indices[1][p], ...]``.

    ``source`` has the axes of the result (with stride zero where it does not vary), then one for each index.
    The indices broadcast to the result, may be negative, and must be in range: see ``value_range``.
    """
    if has_unchecked_indices(common_engine((source, *indices))):
        indices = confined(indices, source.shape[-len(indices) :])[0]
    return _record(gather_site(source._layout, *[each._layout for each in indices]), source, *indices)


def gather_site(source: Layout, *indices: Layout) -> Site:
    return _site(_gather_site, source, *indices)


def _gather_site(source: Layout, *indices: Layout) -> Site:
    shape = source.shape[: -len(indices)]
    inputs = (_array(source.dtype), *[_array(INT64)] * len(indices))
    layouts = (source, *(each.broadcast(shape) for each in indices))
    return Site(Kind.GATHER, None, intern(source.engine, source.dtype, shape), inputs, layouts)


def scatter(
    target: DeviceArray,
    indices: Sequence[DeviceArray],
    value: Any,
    op: Reduction | None = None,
    *,
    unique: bool = False,
    where: Any = True,
) -> None:
    """Record ``target[*p, indices[0][p], ...] = value[p]``, with ``target`` and ``indices`` as in ``gather``.

    ``value`` is a scalar, or an array that broadcasts to the loop. The last write to a place wins; pass ``unique``
    if none is written twice, which is faster. With an ``op`` that ``combines`` allows, values are combined with what
    is there instead. Given either of those, ``where`` may be a boolean array that says which writes happen.
    """
    check_writable(target)
    engine = common_engine((target, value, *indices))
    value, *indices = (
        copy(each) if isinstance(each, DeviceArray) and overlaps(target, each) else each for each in (value, *indices)
    )
    varies = isinstance(value, DeviceArray) and value._layout.distinct > 1
    if op is None and varies and not unique and not engine.backend.ordered_scatter:
        _scatter_in_order(target, indices, value)
    else:
        _scatter(target, indices, value, where, op)


def scatter_to(vector: DeviceArray, index: DeviceArray, value: Any, op: Reduction | None = None, **how: Any) -> None:
    """As ``scatter``, for ``vector[index] = value``."""
    scatter(vector._view(vector._layout.broadcast(index.shape + vector.shape)), (index,), value, op, **how)


def _scatter_in_order(target: DeviceArray, indices: Sequence[DeviceArray], value: DeviceArray) -> None:
    """Finding the last writes costs more than making them, so indices that come again unchanged keep the answer."""
    layout, first = target._layout, indices[0]._buffer
    stamps = [(weakref.ref(each._buffer), stamp(each)) for each in indices]
    state = (layout, stamps) if all(known for _, known in stamps) and layout.size >= _REMEMBERED_FROM else None
    seen, last = _last_writes.get(first, (None, None))
    if state is not None and seen == state:
        if last is None:
            last = _last_writers(target, indices)
            layout.engine.flush((last._buffer,))  # while pending, it would keep its own key alive
            if last._buffer.note is None:  # or it has failed
                _last_writes[first] = state, last
        _scatter(target, indices, value, last, None)
        return
    if state is not None:
        _last_writes[first] = state, None
    count, *lengths = layout.shape
    dense = len(lengths) == len(indices) == 1 and not layout.strides[0] and lengths[0] <= _DENSE * count
    if dense and count >= _REMEMBERED_FROM and layout.strides[1] and not has_unchecked_indices(layout.engine):
        _take_last_writes(target, indices[0], value)
    else:
        _scatter(target, indices, value, _last_writers(target, indices), None)


def _take_last_writes(target: DeviceArray, index: DeviceArray, value: DeviceArray) -> None:
    """Where a vector gets about as many writes as it has elements, each element fetches the last of its own."""
    layout = target._layout
    count, length = layout.shape
    turns = full(intern(layout.engine, counting_dtype(count), (length,)), -1)
    _scatter(
        turns._view(turns._layout.broadcast(layout.shape)), (index,), positions(layout.engine, (count,)), True, MAX
    )
    step = value._layout.broadcast((count,)).strides
    fetched = gather(value._view(value._layout.restride((length, count), (0, *step)), flags=READ_ONLY), (turns,))
    vector = target._view(layout.restride((length,), layout.strides[1:]))
    assign(vector, apply(OPS["where"], (turns >= 0, in_dtype(fetched, layout.dtype), vector)))


def combines(engine: Engine, op: Reduction, dtype: DType) -> bool:
    """Whether ``scatter`` takes this reduction. Where writes are not in order, it must be one atomic instruction."""
    atomic = dtype.itemsize >= 4 and op in (SUM, MAX, MIN, AND, OR, XOR)
    return kind(dtype) != "c" and (atomic or engine.backend.ordered_scatter)


def _scatter(target: DeviceArray, indices: Sequence[DeviceArray], value: Any, condition: Any, op: Any) -> None:
    if has_unchecked_indices(target._layout.engine):
        indices, valid = confined(indices, target.shape[-len(indices) :])
        condition = valid & condition if isinstance(condition, DeviceArray) else valid
    operands = (value, condition, *indices)
    site = _site(_scatter_site, op, target._layout, *[getattr(each, "_layout", None) for each in operands])
    arrays = [each for each in operands if isinstance(each, DeviceArray)]
    scalars = () if isinstance(value, DeviceArray) else (to_argument(value, target.dtype),)
    if site.work:
        offsets = (target._offset, *[each._offset for each in arrays])
        record_write(site, target._buffer, tuple([each._buffer for each in arrays]), offsets, scalars)


def _scatter_site(op: Any, target: Layout, value: Layout | None, condition: Layout | None, *indices: Layout) -> Site:
    shape = target.shape[: -len(indices)]
    inputs = (
        Input(Source.SCALAR if value is None else Source.ARRAY, target.dtype),
        Input(Source.FIXED, BOOL, True) if condition is None else _array(BOOL),
        *[_array(INT64)] * len(indices),
    )
    layouts = tuple(each.broadcast(shape) for each in (value, condition, *indices) if each is not None)
    return Site(Kind.SCATTER, op, target, inputs, layouts, fresh=False)


def _last_writers(target: DeviceArray, indices: Sequence[DeviceArray]) -> DeviceArray:
    """Return which places in a scatter's loop are the last to write their element."""
    layout, rank = target._layout, target.ndim - len(indices)
    engine = layout.engine
    # Only the axes along which an index varies, or the target does not, can repeat a place.
    loop = layout.shape[:rank]
    varying = [any(each._layout.broadcast(loop).strides[axis] for each in indices) for axis in range(rank)]
    shape = tuple(n if varying[axis] or not layout.strides[axis] else 1 for axis, n in enumerate(loop))
    owned = tuple(n if layout.strides[axis] else 1 for axis, n in enumerate(shape)) + layout.shape[rank:]
    indices = [
        each._view(each._layout.restride(shape, each._layout.broadcast(loop).strides), flags=READ_ONLY)
        for each in indices
    ]
    turn = positions(engine, shape)
    if math.prod(owned) > max(_MAX_IDLE_TABLE, _SPARSE * turn.size):
        return _last_by_sorting(intern(engine, INT64, owned).broadcast(shape + layout.shape[rank:]), indices)
    table = blank(intern(engine, counting_dtype(turn.size), owned))
    table = table._view(table._layout.broadcast(shape + layout.shape[rank:]))
    if table._buffer.layout.size <= _SPARSE * turn.size:
        assign(table._view(table._buffer.layout), 0)
    else:
        _scatter(table, indices, 0, True, None)
    _scatter(table, indices, turn, True, MAX)
    return gather(table, indices) == turn


def _last_by_sorting(table: Layout, indices: Sequence[DeviceArray]) -> DeviceArray:
    """The same for a few writes to a large array, without the memory of a table that has this layout."""
    engine, shape = table.engine, indices[0].shape
    places = full(intern(engine, INT64, shape), 0)
    for axis, (n, stride) in enumerate(zip(table.shape, table.strides, strict=True)):
        if axis >= len(shape):
            places = places + in_dtype(indices[axis - len(shape)], INT64) % n * stride
        elif stride:
            places = places + positions(engine, (n,) + (1,) * (len(shape) - axis - 1)) * stride
    flat = intern(engine, INT64, (places.size,))
    pairs = flat.broadcast(flat.shape * 2)
    places = copy(places, intern(engine, INT64, shape))
    order = sort(places._view(flat), indices=True)
    ordered = gather(places._view(pairs), (order,))
    ends = (ordered != roll(ordered, (-1,))) | (positions(engine, flat.shape) == flat.size - 1)
    last = blank(intern(engine, BOOL, shape))
    _scatter(last._view(intern(engine, BOOL, pairs.shape, pairs.strides)), (order,), ends, True, None)
    return last


def compress(values: DeviceArray | None, condition: DeviceArray, count: int) -> DeviceArray:
    """Return, flat and in C order, the ``count`` values where a boolean array of the same shape is true.

    Without ``values``, return the flat positions. ``count`` must be exact.
    """
    engine = common_engine((values, condition))
    result = blank(intern(engine, INT64 if values is None else values.dtype, (count,)))
    if count:
        result._buffer = compress_for(result, values, condition, count)
    return result


def compress_for(owner: DeviceArray, values: DeviceArray | None, condition: DeviceArray, count: int) -> Buffer:
    """Return a buffer, for ``owner`` to view, of what ``compress`` gives. ``count`` is not zero."""
    engine = condition._layout.engine
    if values is None:
        values = positions(engine, condition.shape)
    # A loop has a new count in each round. Rounded up, and launched by itself, it needs no new plan.
    apart = engine.backend.target.queued and values.size >= _COMPRESS_APART_FROM
    grain = 1 << max(count.bit_length() - _CAPACITY_BITS, 0) if apart else 1
    site = _site(_compress_site, values._layout, condition._layout, round_up(count, grain))
    buffer = new_buffer(owner, site.out)
    engine.record((site, buffer, (values._buffer, condition._buffer), (0, values._offset, condition._offset), ()))
    if not apart:
        return buffer
    del values  # or the flush would store the positions
    engine.flush((buffer,))
    if (doubts := engine.doubts) is not None:
        with engine.lock:
            doubts.confirm((buffer,))  # they do not follow the memory to another buffer
    return new_buffer(owner, intern(engine, site.out.dtype, (count,)), buffer.block, buffer.note)


def _compress_site(values: Layout, condition: Layout, count: int) -> Site:
    out = intern(values.engine, values.dtype, (count,))
    return Site(Kind.COMPRESS, None, out, (_array(values.dtype), _array(BOOL)), (values, condition))


def conformed(array: DeviceArray, layout: Layout, alignment: int = 1) -> DeviceArray:
    """Return the array if a procedure can read it with this layout and alignment, and otherwise a copy that it can."""
    given = array._layout
    fits = given is layout or (given.dtype == layout.dtype and given.same_elements(layout))
    if fits and is_aligned(array, alignment):
        return array
    assert layout.dense, "only a dense layout can be given to a copy"
    return copy(array, layout)


def call(
    procedure: Procedure, out: Layout, arrays: Sequence[DeviceArray], *settings: Any, scalars: Sequence[np.generic] = ()
) -> DeviceArray:
    """Return the new array, with the dense layout ``out``, that a procedure fills.

    The settings are hashable, and each new value of one is planned anew. That is not so for the scalars.
    """
    if arrays:
        common_engine(arrays)
    if not out.size:
        return blank(out)
    site, *operands = _call(procedure, out, True, arrays, 0, scalars, settings)
    return record(site, *operands)


def call_site(procedure: Procedure, out: Layout, layouts: tuple[Layout, ...], *settings: Any) -> Site:
    """Return the site that ``call`` records when there are no scalars, for a caller that records it again and again."""
    return _site(_call_site, procedure, out, True, layouts, (), settings)


def call_into(
    procedure: Procedure,
    out: DeviceArray,
    arrays: Sequence[DeviceArray],
    *settings: Any,
    scalars: Sequence[np.generic] = (),
) -> None:
    """As ``call``, for a procedure that reads and writes ``out`` in place. No input may overlap ``out``."""
    check_writable(out)
    common_engine((out, *arrays))
    assert not any(overlaps(out, each) for each in arrays)
    if out.size:
        site, *operands = _call(procedure, out._layout, False, arrays, out._offset, scalars, settings)
        record_write(site, out._buffer, *operands)


def _call(
    procedure: Procedure,
    out: Layout,
    fresh: bool,
    arrays: Sequence[DeviceArray],
    offset: int,
    scalars: Sequence[np.generic],
    settings: tuple[Any, ...],
) -> tuple[Any, ...]:
    layouts, types = tuple([each._layout for each in arrays]), tuple(map(type, scalars))
    return (
        _site(_call_site, procedure, out, fresh, layouts, types, settings),
        tuple([each._buffer for each in arrays]),
        (offset, *[each._offset for each in arrays]),
        tuple([to_argument(each, each.dtype) for each in scalars]),
    )


def _call_site(
    procedure: Procedure, out: Layout, fresh: bool, layouts: tuple[Layout, ...], types: tuple[type, ...], settings: Any
) -> Site:
    inputs = (*[_array(each.dtype) for each in layouts], *[Input(Source.SCALAR, np.dtype(each)) for each in types])
    return Site(Kind.CALL, procedure, out, inputs, layouts, fresh=fresh, detail=settings)


def sort(array: DeviceArray, indices: bool = False) -> DeviceArray:
    """Return, C-ordered, the array sorted along its last axis, or the indices that sort it stably."""
    if not array._layout.c_contiguous:
        array = copy(array, intern(array._layout.engine, array.dtype, array.shape))
    out = intern(array._layout.engine, INT64 if indices else array.dtype, array.shape)
    return call(ARGSORT if indices else SORT, out, (array,))


def matmul(a: DeviceArray, b: DeviceArray, dtype: DType) -> DeviceArray:
    """Return, C-ordered, the products in ``dtype`` of (..., m, k) and (..., k, n) with equal leading axes."""
    engine = common_engine((a, b))
    shape, k = a.shape[:-1] + b.shape[-1:], a.shape[-1]
    if not k or 0 in shape:
        return full(intern(engine, dtype, shape), 0)
    if dtype in FLOAT8:
        return in_dtype(matmul(a, b, FLOAT32), dtype)
    # Calling a library takes far longer than such a product, and generated code shares launches with its neighbours.
    tiny = engine.backend.target.queued and k <= SHORT_REDUCTION and math.prod(shape) * k <= _MAX_TINY_PRODUCT
    if not tiny and engine.backend.multiplies(dtype, shape[-2], shape[-1], k):
        a, b = _library_operand(a, dtype), _library_operand(b, dtype)
        return call(MATMUL, intern(engine, dtype, shape), (a, b))
    *batch_a, row, inner_a = a._layout.strides
    *batch_b, inner_b, column = b._layout.strides
    a = a._view(a._layout.restride((*shape, k), (*batch_a, row, 0, inner_a)))
    b = b._view(b._layout.restride((*shape, k), (*batch_b, 0, column, inner_b)))
    wide = accumulator(dtype)
    total = reduce(SUM, apply(OPS["multiply"], (a, b), None, wide, "unsafe"), (len(shape),), wide)
    return total if total._layout.c_contiguous and wide == dtype else copy(total, intern(engine, dtype, shape))


def _library_operand(array: DeviceArray, dtype: DType) -> DeviceArray:
    layout = array._layout
    if layout.dtype == dtype and layout.engine.backend.takes_matrix(layout):
        return array
    # A matrix that is broadcast over the batch is copied once.
    shape = tuple(n if stride else 1 for n, stride in zip(layout.shape[:-2], layout.strides, strict=False))
    shape += layout.shape[-2:]
    copied = copy(array._view(layout.restride(shape, layout.strides)), intern(layout.engine, dtype, shape))
    return copied._view(copied._layout.broadcast(layout.shape))
