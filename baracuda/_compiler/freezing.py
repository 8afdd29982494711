"""From a kernel's graph to its ``Kernel``: loops are ordered and merged, and large numbers become arguments."""

import math
from operator import attrgetter
from typing import Any, NamedTuple

from baracuda._compiler.graph import Index, Term
from baracuda._compiler.kernel import Form, Kernel, Node, Number, Role, Size, Store, Structure
from baracuda._compiler.lowering import Lowering, Write, squeeze
from baracuda._compiler.segment import ALIGNMENT
from baracuda._compiler.site import Kind
from baracuda._compiler.target import SHORT_REDUCTION, Order
from baracuda._compiler.values import Memory

_NONE: frozenset[int] = frozenset()
_SERIAL = attrgetter("serial")


class Frozen(NamedTuple):
    kernel: Kernel
    bindings: list[tuple[Memory, int]]  # with a byte offset
    scalars: list[int]  # their numbers in the segment


def used_terms(writes: list[Write]) -> list[Term]:
    """Return all that these writes need, in the order in which it was made."""
    stack = [term for each in writes for term in (each.term, each.condition) if term is not None]
    stack += [term for each in writes for term, _ in each.address.index.terms]
    seen = set(stack)
    while stack:
        for term in stack.pop().uses:
            if term not in seen:
                seen.add(term)
                stack.append(term)
    return sorted(seen, key=_SERIAL)


Part = tuple[Lowering, list[Write]]  # a kernel in the making, and those of its writes that matter


def freeze(parts: list[Part], specialize: bool) -> Frozen:
    """Several parts, which must be maps, make a sequence. If ``specialize``, small numbers are part of the source."""
    return _Freezer(specialize).frozen(parts)


class _Nest(NamedTuple):
    form: Form
    order: Order | None
    outer: tuple[int, ...]
    inner: tuple[int, ...]
    stores: tuple[Store, ...]


class _Freezer:
    def __init__(self, specialize: bool) -> None:
        self._small = SHORT_REDUCTION if specialize else 1
        self._list: list[Node] = []
        self._numbers: dict[Term, int] = {}
        self._sizes: list[int] = []
        self._strides: dict[int, Size] = {}
        self._bindings: dict[tuple[Memory, int, Any], int] = {}
        self._scalars: list[Term] = []
        self._fixed: list[Term] = []
        self._reach = 1

    def frozen(self, parts: list[Part]) -> Frozen:
        nests = [self._nest(*part) for part in parts]
        form, order, outer, inner, _ = nests[0] if len(nests) == 1 else (Form.SEQUENCE, None, (), (), ())
        structure = Structure(
            form,
            tuple(self._list),
            tuple(store for nest in nests for store in nest.stores),
            outer,
            inner,
            tuple(dtype for _, _, dtype in self._bindings),
            tuple(term.dtype for term in self._scalars),
            tuple(term.dtype for term in self._fixed),
            tuple((nest.outer, nest.inner, len(nest.stores)) for nest in nests if len(nests) > 1),
        )
        bindings = [(memory, offset) for memory, offset, _ in self._bindings]
        alignments = tuple((_alignment(memory) + offset) % ALIGNMENT for memory, offset in bindings)
        reach = max([self._reach, *map(abs, self._sizes)])
        low, high = self._writes[0].address.index.bounds()
        span = high + 1 if form is Form.SCATTER and low == 0 else 0
        fixed = tuple(term.detail[0] for term in self._fixed)
        firsts: dict[Memory, int] = {}
        origins = tuple((firsts.setdefault(memory, each), offset) for each, (memory, offset) in enumerate(bindings))
        kernel = Kernel(structure, tuple(self._sizes), fixed, alignments, order, reach, span, origins)
        return Frozen(kernel, bindings, [term.detail for term in self._scalars])

    def _nest(self, lowering: Lowering, writes: list[Write]) -> _Nest:
        self._lowering, self._writes, self._terms = lowering, writes, used_terms(writes)
        self._indices = [term.index for term in self._terms if term.index is not None]
        self._indices += [each.address.index for each in writes]
        self._nodes: dict[Node, int] = {}  # not shared with the maps before, which may store what this one loads
        frame = lowering.frame
        bounds = (abs(bound) + 1 for index in self._indices for bound in index.bounds())
        self._reach = max(self._reach, math.prod(frame.shape), *bounds)

        variables = [each.terms[0][0] for each in lowering.loops if each.terms]
        form, order = frame.form, frame.order
        inner = [variables[axis] for axis in frame.inner]
        outer = [each for each in variables if each not in inner]
        looped = any(each.inner for each in writes)
        if form is Form.REDUCE and not any(term.role is Role.REDUCE for term in self._terms):
            form, order = Form.MAP, None
        if form is Form.MAP and (not looped or (frame.order and all(each.inner for each in writes))):
            outer, inner = outer + inner if looped else outer, []
            writes = [each._replace(inner=False) for each in writes]
        if form is not Form.SCATTER:
            weights = self._weights(variables, form)
            outer.sort(key=lambda variable: -weights.get(variable, 0))

        outer_nodes = self._loops(outer, short=False)
        inner_nodes = self._loops(inner, short=form is Form.MAP)
        for term in self._terms:
            if term.role is Role.FOLD:
                self._loops(list(term.arguments[1:]), short=True)
        for term in self._terms:
            if term.role is not Role.VARIABLE:
                self._numbers[term] = self._node(term, inner_nodes)
        return _Nest(form, order, outer_nodes, inner_nodes, tuple(self._store(each, form) for each in writes))

    def _weights(self, variables: list[Term], form: Form) -> dict[Term, int]:
        """Return the strides by which to order the outer loops: those of what is reduced, or else stored."""
        if form is Form.MAP:
            largest = max(self._writes, key=lambda each: each.view.layout.nbytes)
            return {term: abs(coefficient) for term, coefficient in largest.address.index.terms}
        site = next(
            each.site
            for each in self._lowering.values
            if each.site.kind not in (Kind.MAP, Kind.GATHER) and squeeze(each.site.shape) == self._lowering.frame.shape
        )
        strides = [
            abs(stride) or 1 << 63 for stride, n in zip(site.layouts[0].strides, site.shape, strict=True) if n > 1
        ]
        return dict(zip(variables, strides, strict=True))

    def _loops(self, variables: list[Term], short: bool) -> tuple[int, ...]:
        """Make nodes for nested loops. One that every index treats as a continuation of the next is merged into it."""
        tables = [dict(index.terms) for index in self._indices] if len(variables) > 1 else []
        merged: list[tuple[Term, int]] = []
        for variable in reversed(variables):
            if merged and all(each.get(variable, 0) == each.get(merged[-1][0], 0) * merged[-1][1] for each in tables):
                merged[-1] = (merged[-1][0], merged[-1][1] * variable.extent)
            else:
                merged.append((variable, variable.extent))
        numbers = []
        for variable, extent in reversed(merged):
            detail = extent if short and extent <= self._small else self._size(extent)
            self._numbers[variable] = len(self._list)
            numbers.append(len(self._list))
            self._list.append(Node(Role.VARIABLE, None, (), detail, frozenset([len(self._list)])))
        return tuple(numbers)

    def _size(self, value: int) -> Size:
        self._sizes.append(value)
        return Size(len(self._sizes) - 1)

    def _stride(self, value: int) -> Number:
        if abs(value) <= self._small:
            return value
        if value not in self._strides:
            self._strides[value] = self._size(value)
        return self._strides[value]

    def _add(self, role: Role, dtype: Any, arguments: tuple[int, ...], detail: Any, bound: tuple[int, ...] = ()) -> int:
        nodes, variables = self._list, _NONE
        for each in arguments:
            if not (own := nodes[each].variables) <= variables:
                variables = variables | own if variables else own
        node = Node(role, dtype, arguments, detail, variables.difference(bound) if bound else variables)
        number = self._nodes.setdefault(node, len(nodes))
        if number == len(nodes):
            nodes.append(node)
        return number

    def _index(self, index: Index) -> int:
        # A variable that was merged into another is always zero.
        arguments, strides = [], []
        for term, scale in index.terms:
            if term in self._numbers:
                arguments.append(self._numbers[term])
                strides.append(self._stride(scale))
        constant = self._size(index.constant) if index.constant else 0
        return self._add(Role.SUM, None, tuple(arguments), (constant, *strides))

    def _binding(self, memory: Memory, offset: int, dtype: Any) -> int:
        return self._bindings.setdefault((memory, offset, dtype), len(self._bindings))

    def _node(self, term: Term, inner: tuple[int, ...]) -> int:
        role, detail = term.role, term.detail
        arguments = tuple([self._numbers[each] for each in term.arguments if each in self._numbers])
        if term.index is not None:
            arguments = (self._index(term.index),)
        if term.dtype is None:
            detail = self._size(detail)
        elif role is Role.LOAD:
            detail = self._binding(detail[0], detail[1], term.dtype)
        elif role in (Role.SCALAR, Role.FIXED):
            listed = self._scalars if role is Role.SCALAR else self._fixed
            detail = len(listed)
            listed.append(term)
        elif role is Role.SCAN:
            arguments += inner
        bound = arguments[1:] if role is Role.FOLD else inner if role is Role.REDUCE else ()
        return self._add(role, term.dtype, arguments, detail, bound)

    def _store(self, write: Write, form: Form) -> Store:
        assert write.value.memory is not None
        return Store(
            self._binding(write.value.memory, write.address.offset, write.view.layout.dtype),
            self._index(write.address.index),
            self._numbers[write.term],
            write.inner,
            None if write.condition is None else self._numbers[write.condition],
            write.value.site.op if form is Form.SCATTER else None,
        )


def _alignment(memory: Memory) -> int:
    return (memory.existing.alignment or 0) if memory.existing else 0
