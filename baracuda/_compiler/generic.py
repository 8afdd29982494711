"""The kernel for one entry by itself, made without the planner.

Its source depends only on the operation, the types and the rank, so work whose shapes keep changing costs neither
planning nor compiling.
"""

import functools
from collections.abc import Sequence
from typing import Any

from baracuda._compiler.kernel import Form, Kernel, Node, Role, Size, Store, Structure
from baracuda._compiler.layout import Shape, dense_strides
from baracuda._compiler.site import Kind, Site, Source
from baracuda._compiler.target import Target
from baracuda._ops.reductions import SUM

# Other kinds than these take a generic kernel up to this much work. Past it, a plan's wide loads repay the planning.
_ALWAYS = (Kind.MAP, Kind.REDUCE)
_MAX_WORK = 1 << 22
_FORMS = {Kind.SCAN: Form.SCAN, Kind.SCATTER: Form.SCATTER, Kind.COMPRESS: Form.COMPRESS}
# Which binding a kind's index arrays pick from.
_INDEXED = {Kind.GATHER: 1, Kind.SCATTER: 0}


def generic_kernel(site: Site, target: Target) -> Kernel | None:
    """Return a kernel whose bindings are the output and then the array inputs, unless the site needs a plan."""
    kind, shape = site.kind, site.shape
    if (kind is Kind.MAP and site.detail) or (kind not in _ALWAYS and site.work > _MAX_WORK):
        return None
    if kind is Kind.SCATTER and site.op is SUM:
        return None  # a plan counts in shared memory
    order = target.order(site) if kind in (Kind.REDUCE, Kind.SCAN, Kind.COMPRESS) else None
    within = order.axes if order else ()
    layouts = (site.out, *site.layouts)
    columns = [each.strides for each in layouts]
    if kind is Kind.REDUCE:
        columns[0] = tuple(0 if axis in within else stride for axis, stride in enumerate(columns[0]))
    elif kind is Kind.COMPRESS:
        columns[0] = (0,) * len(shape)
    if any(each.source is Source.POSITION for each in site.inputs):
        columns.append(dense_strides(shape, range(len(shape))))

    kept = [axis for axis, n in enumerate(shape) if n > 1 and axis not in within]
    if kind is not Kind.SCATTER:  # whose writes keep their order
        guide = columns[order is not None]
        kept.sort(key=lambda axis: -abs(guide[axis]))
    outer = [] if kind is Kind.COMPRESS else _loops(shape, kept, columns)
    inner = _loops(shape, within, columns) if order else []
    if kind is Kind.REDUCE and order is not None and order.short:
        order = None
    structure = _structure(
        kind,
        site.op,
        tuple((each.source, each.dtype) for each in site.inputs),
        site.result,
        tuple(each.dtype for each in layouts),
        len(outer),
        len(inner),
        order is not None,
    )
    sizes = [number for loop in outer + inner for number in loop]
    if kind in _INDEXED:
        indexed = layouts[_INDEXED[kind]]
        for axis in range(len(shape), len(indexed.shape)):
            sizes += indexed.shape[axis], indexed.strides[axis] if indexed.shape[axis] > 1 else 0
    fixed = tuple(each.value for each in site.inputs if each.source is Source.FIXED)
    reach = max(site.work, *map(abs, sizes), *((each.high - each.low) // each.dtype.itemsize for each in layouts))
    return Kernel(structure, tuple(sizes), fixed, (), order, reach)


def _loops(shape: Shape, axes: Sequence[int], columns: Sequence[Shape]) -> list[list[int]]:
    """Return each loop's extent and strides, with loops merged where they can be, and padded to a few ranks."""
    loops: list[list[int]] = []
    for axis in axes:
        n, strides = shape[axis], [each[axis] for each in columns]
        if loops and loops[-1][1:] == [stride * n for stride in strides]:
            n *= loops.pop()[0]
        loops.append([n, *strides])
    rank = 1 << max(len(loops) - 1, 0).bit_length()
    return [[1] + [0] * len(columns)] * (rank - len(loops)) + loops


@functools.lru_cache(maxsize=4096)
def _structure(
    kind: Kind,
    op: Any,
    inputs: tuple[Any, ...],
    result: Any,
    dtypes: tuple[Any, ...],
    outer: int,
    inner: int,
    ordered: bool,
) -> Structure:
    """The sizes are each loop's extent and strides, and then each indexed axis's length and stride."""
    width = 1 + len(dtypes) + any(source is Source.POSITION for source, _ in inputs)
    loops = range(outer + inner)
    nodes = [Node(Role.VARIABLE, None, (), Size(loop * width), frozenset([loop])) for loop in loops]

    def add(role: Role, dtype: Any, arguments: Sequence[int], detail: Any, bound: Sequence[int] = ()) -> int:
        variables = frozenset().union(*(nodes[each].variables for each in arguments)).difference(bound)
        nodes.append(Node(role, dtype, tuple(arguments), detail, variables))
        return len(nodes) - 1

    def cast(number: int, dtype: Any) -> int:
        return number if nodes[number].dtype == dtype else add(Role.CAST, dtype, [number], None)

    def index(column: int, over: Sequence[int] = loops, indices: Sequence[int] = ()) -> int:
        slots = range(len(loops) * width, len(loops) * width + 2 * len(indices), 2)
        lookups = [add(Role.LOOKUP, None, [each], Size(slot)) for each, slot in zip(indices, slots, strict=True)]
        strides = [*(Size(loop * width + 1 + column) for loop in over), *(Size(slot + 1) for slot in slots)]
        return add(Role.SUM, None, [*over, *lookups], (0, *strides))

    listed: dict[Source, list[Any]] = {source: [] for source in Source}
    operands = []
    for source, dtype in inputs:
        number = len(listed[source])
        listed[source].append(dtype)
        if source is Source.POSITION:
            operands.append(add(Role.POSITION, dtype, [index(len(dtypes))], None))
        elif source is not Source.ARRAY:
            operands.append(add(Role.SCALAR if source is Source.SCALAR else Role.FIXED, dtype, [], number))
        elif number or kind is not Kind.GATHER:
            operands.append(cast(add(Role.LOAD, dtypes[number + 1], [index(number + 1)], number + 1), dtype))

    within = tuple(loops[outer:])
    if kind is Kind.GATHER:
        store = Store(0, index(0), add(Role.LOAD, dtypes[1], [index(1, loops, operands)], 1))
    elif kind is Kind.SCATTER:
        value, condition, *indices = operands
        store = Store(
            0, index(0, loops, indices), value, False, None if inputs[1][0] is Source.FIXED else condition, op
        )
    elif kind is Kind.COMPRESS:
        store = Store(0, index(0, ()), operands[0], True, operands[1])
    elif kind is Kind.SCAN:
        store = Store(0, index(0), add(Role.SCAN, result, [*operands, *within], op), True)
    else:
        if kind is Kind.MAP:
            value = add(Role.APPLY, result, operands, op)
        elif ordered:
            value = add(Role.REDUCE, result, operands, op, within)
        else:
            value = add(Role.FOLD, result, [*operands, *within], op, within)
        store = Store(0, index(0, loops[:outer]), cast(value, dtypes[0]))
    return Structure(
        _FORMS.get(kind, Form.REDUCE if ordered else Form.MAP),
        tuple(nodes),
        (store,),
        tuple(loops[:outer]),
        within if ordered else (),
        dtypes,
        tuple(listed[Source.SCALAR]),
        tuple(listed[Source.FIXED]),
    )
