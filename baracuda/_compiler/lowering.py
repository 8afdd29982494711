"""Building one kernel's graph from the values that share its loops.

A pending value is a function of its index, so reading it through any view is a substitution.
"""

from collections.abc import Generator, Iterable
from typing import Any, NamedTuple

from baracuda._compiler.graph import ZERO, Graph, Index, Term, combine, copies_under
from baracuda._compiler.kernel import Form, Role, operation_cost
from baracuda._compiler.layout import Shape, dense_strides
from baracuda._compiler.overwriting import Box
from baracuda._compiler.segment import View, overlap, same_view, window_of
from baracuda._compiler.site import Kind, Source
from baracuda._compiler.target import Order, Target
from baracuda._compiler.values import Memory, Value
from baracuda._ops.table import OPS
from baracuda.dtypes import BOOL, INT32, INT64

# With these a kernel's arguments fit the 4 KB that every CUDA device allows, and it compiles in about a second.
_MAX_ADDRESSES = 128
_MAX_TERMS = 1500
# A long reduction writes its body out several times for each element of a pack, so a term in it weighs this much more.
_REDUCTION_COPIES = 8
_HEAVY_FROM = 1 << 16  # elements
_HEAVY_COST = 256  # instructions for each

Place = tuple[Index, ...]
# Steps that yield each value and place that they need, and are sent its term. Chains are too long to recurse on.
Steps = Generator[tuple[Value, Place], Term, Term]


class Conflict(Exception):
    """A value cannot share this kernel. The message says why."""


class Frame(NamedTuple):
    """A kernel's loops: the axes of ``shape`` in ``inner`` run inside the others."""

    shape: Shape  # without axes of length one
    inner: tuple[int, ...] = ()
    order: Order | None = None  # with its axes left out; None if any inner loop is a plain one
    form: Form = Form.MAP

    @property
    def outer(self) -> Shape:
        return tuple(n for axis, n in enumerate(self.shape) if axis not in self.inner)


class Address(NamedTuple):
    offset: int  # in bytes
    index: Index  # type: ignore[assignment]  # in elements, with no constant


class Write(NamedTuple):
    value: Value
    view: View
    address: Address
    term: Term
    inner: bool
    condition: Term | None = None


class Read(NamedTuple):
    memory: Memory
    view: View
    address: Address
    reader: Value | None  # the entry whose operand it is


def squeeze(shape: Shape) -> Shape:
    return tuple(n for n in shape if n != 1)


def index_memories(terms: Iterable[Term]) -> set[Memory]:
    """Return what these terms load their indices from, which a long reduction's kernel must not overwrite.

    Its spare threads load other threads' elements again, and would gather by whatever they found there.
    """
    sources = (each for term in terms if term.role is Role.LOOKUP for each in copies_under(term, 1))
    return {each.detail[0] for each in sources if each.role is Role.LOAD}


def _in_windows(a: View, b: View) -> bool:
    return window_of(a.offset) != window_of(b.offset)


def _address(view: View, place: Place) -> Address:
    index = combine(zip(place, view.layout.strides, strict=True))
    return Address(view.offset + index.constant * view.layout.dtype.itemsize, Index(0, index.terms))


class Lowering:
    """A kernel in the making. ``add`` either takes a value whole, or raises Conflict and changes nothing."""

    def __init__(self, frame: Frame, target: Target) -> None:
        self.frame = frame
        self.graph = Graph()
        # The loops, and where their rounds are along each axis of the frame. These differ only after ``splitting``.
        self.loops = self.variables = [self.graph.variable(n) for n in frame.shape]
        self.values: list[Value] = []
        self.writes: list[Write] = []
        self.reads: list[Read] = []
        self.connected = False  # whether a value has used another of this kernel's without a trip through memory
        self._target = target
        self._known: dict[tuple[Value, Place], Term] = {}
        self._copies: dict[Term, int] = {}  # how many times the source will hold each term

    def add(self, value: Value, *, only_if_connected: bool = False) -> None:
        state = dict(self._known), list(self.reads), self.connected
        self.connected = False
        try:
            write = self._lower(value)
            self._check(write)
            order = self.frame.order
            copies = copies_under(write.term, _REDUCTION_COPIES * order.pack if order else 1)
            self._check_length(copies)
            self._check_lookups(write, copies)
            self._check_weight(write)
            if only_if_connected and not self.connected:
                raise Conflict("its loop has another shape")
        except Conflict:
            self._known, self.reads, self.connected = state
            raise
        self._copies = copies | self._copies
        self._keep(write)

    def _keep(self, write: Write) -> None:
        value = write.value
        self.writes = [
            each for each in self.writes if each.value.memory is not value.memory or not same_view(each.view, value.out)
        ]
        self.writes.append(write)
        self.values.append(value)

    def repeat(self, other: "Lowering", kept: set[Value]) -> list[Write]:
        """Take all the values of a kernel that has the same frame, and return the writes of those in ``kept``."""
        for value in other.values:
            self._keep(self._lower(value))
        return [each for each in self.writes if each.value in kept]

    def _place(self, shape: Shape, inner: bool) -> Place:
        chosen = (each for axis, each in enumerate(self.variables) if inner or axis not in self.frame.inner)
        return tuple(ZERO if n == 1 else next(chosen) for n in shape)

    def _lower(self, value: Value) -> Write:
        site, frame, graph = value.site, self.frame, self.graph
        if frame.form in (Form.SCAN, Form.SCATTER, Form.COMPRESS):
            place = self._place(site.shape, True)
            first, *others = self._run(self._inputs(value, place))
            if frame.form is Form.SCAN:
                running = graph.term(Role.SCAN, first.dtype, (first,), site.op)
                return Write(value, value.out, _address(value.out, place), running, True)
            if frame.form is Form.COMPRESS:
                return Write(value, value.out, Address(0, ZERO), first, True, others[0])
            condition = None if site.inputs[1].source is Source.FIXED else others[0]
            address = _address(value.out, self._indexed(place, others[1:], site.out.shape))
            return Write(value, value.out, address, first, False, condition)

        if site.kind is Kind.REDUCE and not self._target.order(site).short:
            if frame_of(value, self._target) != frame:
                raise Conflict("it reduces in another order")
            (body,) = self._run(self._inputs(value, self._place(site.shape, True)))
            self._check_revisit(body)
            term = graph.term(Role.REDUCE, site.out.dtype, (body,), site.op)
            return Write(value, value.out, _address(value.out, self._place(site.out.shape, False)), term, False)

        shape = squeeze(site.out.shape)
        if shape not in (frame.outer, frame.shape):
            raise Conflict("its loop has another shape")
        if value.box and frame.inner and (not self._target.queued or site.work >= self._target.split_from):
            raise Conflict("an update of part of an array is quicker in a plain loop")
        inner = shape != frame.outer
        place = self._place(site.out.shape, inner)
        term = self._run(self._compute(value, place))
        if inner:
            self._check_revisit(term)
        return Write(value, value.out, _address(value.out, place), term, inner)

    def _check_revisit(self, term: Term) -> None:
        if term.after_reduce and not (self.frame.order and self.frame.order.revisits):
            raise Conflict("it needs the result of a reduction that is shared among many threads")

    def _check(self, write: Write) -> None:
        memory = write.value.memory
        # Many threads may load what belongs to the outer loop, and only one of them stores it.
        exclusive = write.inner or self.frame.order is None
        # An entry's own operand in another window is either apart from its output, or the very same elements.
        reads = [
            each
            for each in self.reads
            if not (exclusive and each.reader is write.value and _in_windows(each.view, write.view))
        ]
        others = [(each.view, each.address) for each in reads if each.memory is memory]
        others += [(each.view, each.address) for each in self.writes if each.value.memory is memory]
        for view, address in others:
            same = address == write.address and view.layout.dtype == write.view.layout.dtype
            if not (same and exclusive) and overlap(view, write.view):
                raise Conflict("it overwrites elements that the kernel before uses at another index")
        if self.values and (len(self.reads) + len(self.writes) > _MAX_ADDRESSES * 4 or len(self.graph) > _MAX_TERMS):
            raise Conflict("the kernel before is full")
        addresses = {(each.memory, each.address.offset) for each in self.reads}
        if self.values and len(addresses) + sum(each.value.required for each in self.writes) > _MAX_ADDRESSES:
            raise Conflict("the kernel before is full")

    def _check_length(self, copies: dict[Term, int]) -> None:
        """Work that shares little with a long kernel, as the rounds of a loop do, would only slow its compiling."""
        added = sum(count for term, count in copies.items() if term not in self._copies)
        if self.values and 2 * added > sum(copies.values()) and added + sum(self._copies.values()) > _MAX_TERMS:
            raise Conflict("the kernel before is full")

    def _check_lookups(self, write: Write, copies: dict[Term, int]) -> None:
        if self.frame.order:
            written = {each.value.memory for each in (*self.writes, write) if each.inner}
            if written and not written.isdisjoint(index_memories((*self._copies, *copies))):
                raise Conflict("a reduction's kernel cannot overwrite the indices that it gathers by")

    def _check_weight(self, write: Write) -> None:
        """Beside heavy work on each short row, storing a result is nothing, and a map's schedule does it far better."""
        if self.frame.order and write.inner and not write.term.after_reduce and write.view.layout.size >= _HEAVY_FROM:
            copies = copies_under(write.term, 1)
            applied = [(term, count) for term, count in copies.items() if term.role is Role.APPLY]
            cost = sum(count * operation_cost(term.detail, term.dtype) for term, count in applied)
            if self._target.queued and cost >= _HEAVY_COST and any(term.role is Role.FOLD for term in copies):
                raise Conflict("its loop would slow the heavy work on short rows before it")

    def _run(self, steps: Generator[tuple[Value, Place], Term, Any]) -> Any:
        stack: list[tuple[Any, Any]] = [(steps, None)]
        result = None
        while stack:
            try:
                request = stack[-1][0].send(result)
            except StopIteration as stop:
                result = self._known[stack[-1][1]] = stop.value
                stack.pop()
            else:
                result = self._known.get(request)
                if result is None:
                    stack.append((self._compute(*request), request))
        return result

    def _compute(self, value: Value, place: Place) -> Steps:
        site, graph = value.site, self.graph
        if site.kind is Kind.REDUCE:
            axes = self._target.order(site).axes
            loops = {axis: graph.variable(site.shape[axis]) for axis in axes}
            (body,) = yield from self._inputs(value, tuple(loops.get(axis, each) for axis, each in enumerate(place)))
            variables = tuple(loops[axis].terms[0][0] for axis in axes)
            return graph.term(Role.FOLD, site.out.dtype, (body, *variables), site.op)
        if site.kind is Kind.GATHER:
            (source, view), *indices = value.reads()
            terms = []
            for each in indices:
                terms.append(graph.cast((yield from self._read(*each, place)), INT64))
            return (yield from self._read(source, view, self._indexed(place, terms, view.layout.shape)))
        if site.detail:
            place = tuple(graph.roll(*each) for each in zip(place, site.detail, site.shape, strict=True))
        if value.box is not None:
            return (yield from self._patch(value, value.box, place))
        return (yield from self._apply(value, place))

    def _apply(self, value: Value, place: Place, boxed: Place = ()) -> Steps:
        site, graph = value.site, self.graph
        terms = yield from self._inputs(value, place, boxed)
        term = terms[0] if site.op.name == "copy" else graph.term(Role.APPLY, site.result, tuple(terms), site.op)
        return graph.cast(term, site.out.dtype)

    def _patch(self, value: Value, box: Box, place: Place) -> Steps:
        """Outside the box, its nearest element is computed and not used, so that no load needs a branch."""
        graph, previous = self.graph, value.reads()[-1]
        boxed, tests = [], []
        for index, start, length in zip(place, box.starts, box.lengths, strict=True):
            moved = Index(index.constant - start, index.terms)
            low, high = moved.bounds()
            if high < 0 or low >= length:
                return (yield from self._read(*previous, place))
            boxed.append(graph.clamp(moved, length))
            if boxed[-1] != moved:
                dtype = INT32 if box.whole.size < 1 << 31 else INT64
                pair = tuple(graph.term(Role.POSITION, dtype, index=each) for each in (moved, boxed[-1]))
                tests.append(graph.term(Role.APPLY, BOOL, pair, OPS["equal"]))
        term = yield from self._apply(value, place, tuple(boxed))
        for test in tests:
            outside = yield from self._read(*previous, place)
            term = graph.term(Role.APPLY, term.dtype, (test, term, outside), OPS["where"])
        return term

    def _indexed(self, place: Place, indices: list[Term], shape: Shape) -> Place:
        return (*place, *(self.graph.lookup(*each) for each in zip(indices, shape[len(place) :], strict=True)))

    def _inputs(
        self, value: Value, place: Place, boxed: Place = ()
    ) -> Generator[tuple[Value, Place], Term, list[Term]]:
        """``boxed`` is the place within a patch's box, for those of its reads that have the box's shape."""
        assert value.entry is not None
        graph, site = self.graph, value.site
        reads = iter(value.reads())
        scalar = value.entry.first_scalar
        terms = []
        for source, dtype, fixed in site.inputs:
            if source is Source.ARRAY:
                read, view = next(reads)
                where = boxed if boxed and view.layout.shape != site.shape else place
                terms.append(graph.cast((yield from self._read(read, view, where, value)), dtype))
            elif source is Source.SCALAR:
                terms.append(graph.term(Role.SCALAR, dtype, detail=scalar))
                scalar += 1
            elif source is Source.FIXED:
                terms.append(graph.term(Role.FIXED, dtype, detail=(fixed, None)))
            else:
                flat = combine(zip(place, dense_strides(site.shape, range(len(place))), strict=True))
                terms.append(graph.term(Role.POSITION, dtype, index=flat))
        return terms

    def _read(self, source: Value, view: View, place: Place, reader: Value | None = None) -> Steps:
        dtype = view.layout.dtype
        if source.inline and same_view(view, source.out):
            return (yield source, place)
        address = _address(view, place)
        if source.inline:
            flat = Index(address.offset // dtype.itemsize, address.index.terms)
            return (yield source, self.graph.unravel(flat, source.site.out))
        if source.memory is None:
            return self.graph.term(Role.ZERO, dtype)
        for write in reversed(self.writes):
            if write.value.memory is source.memory and overlap(write.view, view):
                if write.address != address or write.view.layout.dtype != dtype:
                    raise Conflict("it reads elements that the kernel before writes at another index")
                self.connected = True
                return write.term
        self.reads.append(Read(source.memory, view, address, reader))
        return self.graph.term(Role.LOAD, dtype, detail=(source.memory, address.offset), index=address.index)


def frame_of(value: Value, target: Target) -> Frame:
    """Return the loops that a value would have in a kernel of its own; for a short reduction, with its inner one."""
    site = value.site
    shape = squeeze(site.shape)
    if site.kind in (Kind.MAP, Kind.GATHER):
        return Frame(shape)
    if site.kind is Kind.SCATTER:
        return Frame(shape, form=Form.SCATTER)
    order = target.order(site)
    inner = tuple(len(squeeze(site.shape[:axis])) for axis in order.axes)
    if site.kind is Kind.REDUCE and order.short:
        return Frame(shape, inner)
    form = {Kind.REDUCE: Form.REDUCE, Kind.SCAN: Form.SCAN, Kind.COMPRESS: Form.COMPRESS}[site.kind]
    return Frame(shape, inner, order._replace(axes=()), form)
