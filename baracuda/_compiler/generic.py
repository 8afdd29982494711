"""The kernel for one map or reduction by itself, made without the planner.

Its source depends only on the operation, the types and the rank, so work whose shapes keep changing costs neither
planning nor compiling.
"""

import functools
from collections.abc import Sequence
from typing import Any

from baracuda._compiler.kernel import Form, Kernel, Node, Role, Size, Store, Structure
from baracuda._compiler.layout import Layout
from baracuda._compiler.site import Kind, Site, Source
from baracuda._compiler.target import Order, Target


def generic_kernel(site: Site, target: Target) -> Kernel | None:
    """Return a kernel whose bindings are the output and then the array inputs, if the site is of a common kind."""
    order = None
    if site.kind is Kind.REDUCE:
        order = target.order(site)
    elif site.kind is not Kind.MAP or site.detail or any(each.source is Source.POSITION for each in site.inputs):
        return None
    layouts = (site.out, *site.layouts)
    reduced = order.axes if order else ()
    guide = layouts[order is not None].strides
    kept = [axis for axis, n in enumerate(site.shape) if n > 1 and axis not in reduced]
    kept.sort(key=lambda axis: -abs(guide[axis]))
    outer = _loops(site, kept, layouts)
    inner = _loops(site, reduced, site.layouts) if order else []
    structure = _structure(
        site.op,
        tuple((each.source, each.dtype) for each in site.inputs),
        site.result,
        tuple(each.dtype for each in layouts),
        len(outer),
        len(inner),
        order is not None and not order.short,
    )
    sizes = tuple(number for loop in outer + inner for number in loop)
    fixed = tuple(each.value for each in site.inputs if each.source is Source.FIXED)
    reach = max(site.work, *((each.high - each.low) // each.dtype.itemsize for each in layouts))
    return Kernel(structure, sizes, fixed, (), _long(order), reach)


def _long(order: Order | None) -> Order | None:
    return None if order is None or order.short else order


def _loops(site: Site, axes: Sequence[int], layouts: Sequence[Layout]) -> list[list[int]]:
    """Return each loop's extent and strides, with loops merged where they can be, and padded to a few ranks."""
    loops: list[list[int]] = []
    for axis in axes:
        n, strides = site.shape[axis], [each.strides[axis] for each in layouts]
        if loops and loops[-1][1:] == [stride * n for stride in strides]:
            n *= loops.pop()[0]
        loops.append([n, *strides])
    rank = 1 << max(len(loops) - 1, 0).bit_length()
    return [[1] + [0] * len(layouts)] * (rank - len(loops)) + loops


@functools.lru_cache(maxsize=4096)
def _structure(
    op: Any, inputs: tuple[Any, ...], result: Any, dtypes: tuple[Any, ...], outer: int, inner: int, long: bool
) -> Structure:
    nodes: list[Node] = []

    def add(role: Role, dtype: Any, arguments: Sequence[int], detail: Any, bound: Sequence[int] = ()) -> int:
        variables = frozenset().union(*(nodes[each].variables for each in arguments)).difference(bound)
        nodes.append(Node(role, dtype, tuple(arguments), detail, variables))
        return len(nodes) - 1

    def cast(number: int, dtype: Any) -> int:
        return number if nodes[number].dtype == dtype else add(Role.CAST, dtype, [number], None)

    # The slot of each loop's extent, which its strides follow. An inner loop has none for the output.
    starts = [loop * (1 + len(dtypes)) for loop in range(outer)]
    starts += [outer * (1 + len(dtypes)) + loop * len(dtypes) for loop in range(inner)]
    nodes += [Node(Role.VARIABLE, None, (), Size(start), frozenset([loop])) for loop, start in enumerate(starts)]

    def index(binding: int) -> int:
        loops = range(outer + inner if binding else outer)
        return add(Role.SUM, None, loops, (0, *(Size(starts[loop] + binding + (loop < outer)) for loop in loops)))

    listed: dict[Source, list[Any]] = {source: [] for source in Source}
    operands = []
    for source, dtype in inputs:
        number = len(listed[source])
        listed[source].append(dtype)
        if source is Source.ARRAY:
            operands.append(cast(add(Role.LOAD, dtypes[number + 1], [index(number + 1)], number + 1), dtype))
        else:
            operands.append(add(Role.SCALAR if source is Source.SCALAR else Role.FIXED, dtype, [], number))
    within = tuple(range(outer, outer + inner))
    if not inner:
        value = add(Role.APPLY, result, operands, op)
    elif long:
        value = add(Role.REDUCE, result, operands, op, within)
    else:
        value = add(Role.FOLD, result, [*operands, *within], op, within)
    store = Store(0, index(0), cast(value, dtypes[0]))
    return Structure(
        Form.REDUCE if long else Form.MAP,
        tuple(nodes),
        (store,),
        tuple(range(outer)),
        within if long else (),
        dtypes,
        tuple(listed[Source.SCALAR]),
        tuple(listed[Source.FIXED]),
    )
