"""The kernel for one entry, or for a chain of maps that ends in one, made without the planner.

Its source depends only on the operations, the types and the rank, so work whose shapes keep changing costs neither
planning nor compiling.
"""

import functools
from collections.abc import Sequence
from operator import attrgetter
from typing import Any

from baracuda._compiler.kernel import Form, Kernel, Node, Role, Size, Store, Structure
from baracuda._compiler.layout import Layout, Shape, dense_strides
from baracuda._compiler.site import Input, Kind, Site, Source
from baracuda._compiler.target import Order, Target
from baracuda._ops.reductions import SUM
from baracuda.dtypes import DType

_MAP, _REDUCE = Kind.MAP, Kind.REDUCE
_DOWN, _ALONG = attrgetter("down"), attrgetter("along")
# Other kinds than these take a generic kernel up to this much work. Past it, a plan's wide loads repay the planning.
_ALWAYS = (_MAP, _REDUCE)
_MAX_WORK = 1 << 22
_MAX_ADDITIONS = 1 << 16
_FORMS = {Kind.SCAN: Form.SCAN, Kind.SCATTER: Form.SCATTER, Kind.COMPRESS: Form.COMPRESS}
# Which binding a kind's index arrays pick from.
_INDEXED = {Kind.GATHER: 1, Kind.SCATTER: 0}


class Term:
    """A site without its sizes. Hashes by identity."""

    __slots__ = ("counts", "dtypes", "fixes", "inlines", "inputs", "kind", "op", "result")

    def __init__(self, kind: Kind, op: Any, inputs: tuple[Input, ...], result: DType, *dtypes: DType) -> None:
        self.kind = kind
        self.op = op
        self.inputs = inputs
        self.result = result
        self.dtypes = dtypes  # of the output and the array inputs
        self.counts = any(each.source is Source.POSITION for each in inputs)
        self.fixes = any(each.source is Source.FIXED for each in inputs)
        self.inlines = kind is _MAP and not self.counts  # whether another term can compute it


# In postfix order. None loads the next array, and a term takes as many values as it has array inputs.
Terms = tuple[Any, ...]
# The terms, the layouts of the arrays that they load, and their fixed scalars. A map's layouts broadcast to its loop.
Formula = tuple[Terms, tuple[Layout, ...], tuple[Any, ...]]


def terms_of(site: Site) -> Terms:
    key = [site.kind, site.op, site.inputs, site.result, site.out.dtype]
    for each in site.reads:
        key.append(each.dtype)
    return make_terms(*key)


@functools.lru_cache(maxsize=4096)
def make_terms(kind: Kind, op: Any, inputs: tuple[Input, ...], *dtypes: DType) -> Terms:
    """``dtypes`` are those of the result, the output and the array inputs."""
    unvalued = tuple([Input(each.source, each.dtype) for each in inputs])
    if unvalued != inputs:
        return make_terms(kind, op, unvalued, *dtypes)
    return (None,) * (len(dtypes) - 2) + (Term(kind, op, inputs, *dtypes),)


def fixed_scalars(site: Site) -> tuple[Any, ...]:
    return tuple([each.value for each in site.inputs if each.source is Source.FIXED])


def formula_of(site: Site) -> Formula:
    terms = site.terms or terms_of(site)
    return terms, site.reads, fixed_scalars(site) if terms[-1].fixes else ()


def generic_kernel(
    site: Site, target: Target, formula: Formula | None = None, vectorized: bool = False
) -> Kernel | None:
    """Return a kernel whose bindings are the output and then the arrays read, unless the site needs a plan.

    If ``vectorized``, the source says which strides of the fastest loops are 0 or 1, as a CPU's compiler must know.
    """
    kind, shape = site.kind, site.shape
    rolled = kind is _MAP and bool(site.detail)
    if (rolled or kind not in _ALWAYS) and site.work > _MAX_WORK:
        return None
    if kind is Kind.SCATTER and site.op is SUM and site.work > _MAX_ADDITIONS:
        return None  # a plan counts in shared memory
    terms, layouts, fixed = formula or formula_of(site)
    order = target.order(site) if kind in (_REDUCE, Kind.SCAN, Kind.COMPRESS) else None
    outer, inner, sizes = _rolled_nest(site) if rolled else loop_nest(site, terms[-1], layouts, order)
    if kind is _REDUCE and order is not None and order.short:
        order = None
    layouts = (site.out, *layouts)
    if kind in _INDEXED:
        indexed = layouts[_INDEXED[kind]]
        for axis in range(len(shape), len(indexed.shape)):
            sizes += indexed.shape[axis], indexed.strides[axis] if indexed.shape[axis] > 1 else 0
    reach = max(site.work, *map(abs, sizes), *[(each.high - each.low) // each.dtype.itemsize for each in layouts])
    known: tuple[tuple[int, int], ...] = ()
    if vectorized and kind in _ALWAYS:
        width = 1 + len(layouts) + terms[-1].counts
        slots = [loop * width + column for loop in sorted({outer - 1, outer + inner - 1}) for column in range(1, width)]
        known = tuple([(slot, sizes[slot]) for slot in slots if sizes[slot] in (0, 1)])
    structure = structure_of(terms, outer, inner, order is not None, known, rolled)
    return Kernel(structure, sizes, fixed, (), order, 2 * reach if rolled else reach)


def loop_nest(
    site: Site, term: Term, layouts: Sequence[Layout], order: Order | None, least: int = 1
) -> tuple[int, int, tuple[int, ...]]:
    """Return how many outer loops there are (``least`` or more), how many inner ones, and their extents and strides."""
    kind, shape = site.kind, site.shape
    rank = len(shape)
    out = site.out

    # The commonest cases have nothing to sort or merge.
    if rank <= 2 and not term.counts:
        if kind is _MAP and least == 2:
            down = shape[0] if rank == 2 else 1, out.down, *map(_DOWN, layouts)
            along = shape[-1] if rank else 1, out.along, *map(_ALONG, layouts)
            return 2, 0, down + along if abs(out.down) >= abs(out.along) else along + down
        if kind is _REDUCE and len(site.detail) == 1:
            down = shape[0] if rank == 2 else 1, out.down, *map(_DOWN, layouts)
            along = shape[-1], out.along, *map(_ALONG, layouts)
            return 1, 1, down + along if site.detail[0] == rank - 1 else along + down

    still = (0,) * rank
    columns = [out.strides]
    for each in layouts:
        stretched = kind in _ALWAYS and each.shape and each.shape != shape
        columns.append(each.broadcast(shape).strides if stretched else each.strides or still)
    if term.counts:
        columns.append(dense_strides(shape, range(rank)))
    within = order.axes if order else ()
    if kind is _REDUCE:
        columns[0] = tuple([0 if axis in within else stride for axis, stride in enumerate(columns[0])])
    elif kind is Kind.COMPRESS:
        columns[0] = still
    kept = [axis for axis, n in enumerate(shape) if n > 1 and axis not in within]
    if len(kept) > 1 and kind is not Kind.SCATTER:  # whose writes keep their order
        guide = (site.layouts[0] if order else site.out).strides
        kept.sort(key=lambda axis: -abs(guide[axis]))
    outer = [] if kind is Kind.COMPRESS else _loops(shape, kept, columns, least)
    inner = _loops(shape, within, columns, 1) if order else []
    return len(outer), len(inner), tuple([number for loop in outer + inner for number in loop])


def _rolled_nest(site: Site) -> tuple[int, int, tuple[int, ...]]:
    """As ``loop_nest``, with no loops merged. The sizes end with the place at which each loop begins to read."""
    axes = zip(site.shape, site.out.strides, site.layouts[0].strides, site.detail, strict=True)
    loops = sorted((each for each in axes if each[0] > 1), key=lambda each: -each[1])
    starts = [-shift % n for n, _, _, shift in loops]
    return len(loops), 0, (*[number for loop in loops for number in loop[:3]], *starts)


def _loops(shape: Shape, axes: Sequence[int], columns: Sequence[Shape], least: int) -> list[list[int]]:
    """Return each loop's extent and strides, with loops merged where they can be, and padded to a few ranks."""
    loops: list[list[int]] = []
    for axis in axes:
        n, strides = shape[axis], [each[axis] for each in columns]
        if loops and loops[-1][1:] == [stride * n for stride in strides]:
            n *= loops.pop()[0]
        loops.append([n, *strides])
    rank = 1 << (max(len(loops), least) - 1).bit_length()
    return [[1] + [0] * len(columns)] * (rank - len(loops)) + loops


@functools.lru_cache(maxsize=4096)
def structure_of(
    terms: Terms, outer: int, inner: int, ordered: bool, known: tuple[tuple[int, int], ...] = (), rolled: bool = False
) -> Structure:
    """The sizes are each loop's extent and strides, and then each indexed axis's length and stride.

    ``known`` has the slot and value of each stride that is part of the source.
    """
    last = terms[-1]
    kind, op, result = last.kind, last.op, last.result
    width = 2 + terms.count(None) + last.counts
    loops = range(outer + inner)
    nodes = [Node(Role.VARIABLE, None, (), Size(loop * width), frozenset([loop])) for loop in loops]

    def add(role: Role, dtype: Any, arguments: Sequence[int], detail: Any, bound: Sequence[int] = ()) -> int:
        variables = frozenset().union(*(nodes[each].variables for each in arguments)).difference(bound)
        nodes.append(Node(role, dtype, tuple(arguments), detail, variables))
        return len(nodes) - 1

    def cast(number: int, dtype: Any) -> int:
        return number if nodes[number].dtype == dtype else add(Role.CAST, dtype, [number], None)

    def wrapped(loop: int) -> int:
        shifted = add(Role.SUM, None, [loop], (Size(len(loops) * width + loop), 1))
        return add(Role.WRAP, None, [shifted], Size(loop * width))

    def index(column: int, over: Sequence[int] = loops, indices: Sequence[int] = ()) -> int:
        slots = range(len(loops) * width, len(loops) * width + 2 * len(indices), 2)
        lookups = [add(Role.LOOKUP, None, [each], Size(slot)) for each, slot in zip(indices, slots, strict=True)]
        steps = {loop: dict(known).get(slot := loop * width + 1 + column, Size(slot)) for loop in over}
        steps = {loop: step for loop, step in steps.items() if step != 0}
        places = [wrapped(loop) if rolled and column else loop for loop in steps]
        return add(Role.SUM, None, [*places, *lookups], (0, *steps.values(), *(Size(slot + 1) for slot in slots)))

    listed: dict[Source, list[Any]] = {source: [] for source in Source}
    dtypes = [last.dtypes[0]] * (1 + terms.count(None))  # of the bindings
    bindings = iter(range(1, len(dtypes)))
    stack: list[tuple[int, int]] = []  # a binding that is yet to be loaded, or 0 and a node

    def take_operands(term: Term) -> list[int]:
        split = len(stack) - len(term.dtypes) + 1
        arrays, stack[split:] = zip(stack[split:], term.dtypes[1:], strict=True), []
        operands = []
        for source, dtype, _ in term.inputs:
            if source is Source.POSITION:
                operands.append(add(Role.POSITION, dtype, [index(len(dtypes))], None))
            elif source is not Source.ARRAY:
                role = Role.SCALAR if source is Source.SCALAR else Role.FIXED
                operands.append(add(role, dtype, [], len(listed[source])))
                listed[source].append(dtype)
            else:
                (binding, node), stored = next(arrays)
                if binding:
                    dtypes[binding] = stored
                if kind is not Kind.GATHER or binding > 1:
                    operands.append(cast(add(Role.LOAD, stored, [index(binding)], binding) if binding else node, dtype))
        return operands

    for term in terms[:-1]:
        if term is None:
            stack.append((next(bindings), 0))
        else:
            stack.append((0, cast(add(Role.APPLY, term.result, take_operands(term), term.op), term.dtypes[0])))
    operands = take_operands(last)

    within = tuple(loops[outer:])
    if kind is Kind.GATHER:
        store = Store(0, index(0), add(Role.LOAD, dtypes[1], [index(1, loops, operands)], 1))
    elif kind is Kind.SCATTER:
        value, condition, *indices = operands
        store = Store(
            0, index(0, loops, indices), value, False, None if last.inputs[1][0] is Source.FIXED else condition, op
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
        tuple(dtypes),
        tuple(listed[Source.SCALAR]),
        tuple(listed[Source.FIXED]),
    )
