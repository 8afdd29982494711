"""Launching a chain, or a lone entry, on a generic kernel.

Where a chain's operands lie among its entries follows from its terms, so the code that finds them is written out once
for each. For ``x -= a * 2`` it is roughly::

    (site0, _, (b1,), (_, o1), (c0,)), (site1, out, (b0, _), (start, o0, _), ()), = members
    l1, = site0.reads
    l0, _ = site1.reads

``b`` is a buffer, ``o`` its offset, ``l`` its layout, ``k`` its block, and ``c`` a scalar. The text holds only such
names. Vectors and matrices are then launched with their sizes as arguments, so that a new size needs nothing made or
kept. Other work is bound to its sites, which takes several times as long.
"""

import time
from collections.abc import Callable, Iterator
from operator import itemgetter
from typing import Any

from baracuda._backends.protocol import Backend, Direct
from baracuda._compiler.by_size import remember
from baracuda._compiler.generic import Terms, fixed_scalars
from baracuda._compiler.layout import Layout
from baracuda._compiler.site import Kind, count_scalars
from baracuda._engine.buffer import Buffer, TapeEntry

Members = tuple[TapeEntry, ...]
# The buffers, offsets, layouts and scalars that a chain's terms take. The offsets begin with that of its output.
Operands = tuple[tuple[Buffer, ...], tuple[int, ...], tuple[Layout, ...], tuple[Any, ...]]

_MAX_FORMS = 2048
_BINDING_SECONDS = 2e-3  # a chain that takes longer than this to bind has been compiled
_SITE = itemgetter(0)


class Form:
    """The functions for all chains with some terms."""

    __slots__ = ("launch", "operands")

    operands: Callable[[Members], Operands]
    # Takes the members and the current stream. If anything is out of the ordinary, it does nothing and returns False.
    launch: Callable[[Members, Any], bool]

    def __init__(self, terms: Terms, backend: Backend) -> None:
        make = getattr(backend, "sizeless", None)
        names: dict[str, Any] = {"run": make and make(terms), "backend": backend, "fixed_scalars": fixed_scalars}
        exec(compile("\n".join(_write(terms, names["run"] is not None)), __file__ + ":form", "exec"), names)
        self.operands, self.launch = names.pop("operands"), names.pop("launch")


class ChainKernels(dict[Terms, Form]):
    """The form of each chain that has been met lately. ``spend`` is told the seconds that a compile took."""

    def __init__(self, backend: Backend, spend: Callable[[float], None]) -> None:
        self._backend = backend
        self._spend = spend
        self._directs: dict[tuple[Any, ...], Direct] = {}  # by a chain's terms and sites

    def __missing__(self, terms: Terms) -> Form:
        if len(self) >= _MAX_FORMS:
            self.clear()
        form = self[terms] = Form(terms, self._backend)
        return form

    def forget(self) -> None:
        self._directs.clear()

    def direct(self, members: Members, terms: Terms, layouts: tuple[Layout, ...]) -> Direct:
        key = (*terms, *map(_SITE, members))
        if (direct := self._directs.get(key)) is not None:
            return direct
        fixed: tuple[Any, ...] = ()
        for site in key[len(terms) :]:
            if site.terms[-1].fixes:
                fixed += fixed_scalars(site)
        start = time.perf_counter()
        direct = self._backend.direct(key[-1], (terms, layouts, fixed))
        assert direct is not None
        if (seconds := time.perf_counter() - start) > _BINDING_SECONDS:
            self._spend(seconds)
        return remember(self._directs, key, direct)


def _tuple(items: Any) -> str:
    return "(" + "".join(f"{item}, " for item in items) + ")"


def _write(terms: Terms, launches: bool) -> Iterator[str]:
    arrays = range(terms.count(None))
    entries: list[str] = []
    reads: list[str] = []
    scalars: list[str] = []
    fixed: list[str] = []
    stack: list[int | None] = []  # an array's number, or None for a value that the chain computes
    loads = iter(arrays)
    for place, term in enumerate(terms, 1):
        if term is None:
            stack.append(next(loads))
            continue
        site, split = f"site{len(entries)}", len(stack) - len(term.dtypes) + 1
        taken, stack[split:] = stack[split:], [None]
        b, o, layouts = (["_" if each is None else f"{letter}{each}" for each in taken] for letter in "bol")
        own = [f"c{len(scalars) + n}" for n in range(count_scalars(term.inputs))]
        out, start = ("out", "start") if place == len(terms) else "__"
        entries.append(_tuple([site, out, _tuple(b), _tuple([start, *o]), _tuple(own)]))
        reads += [f" {_tuple(layouts)} = {site}.reads"] * (taken.count(None) < len(taken))
        scalars += own
        fixed += [f"*fixed_scalars({site})"] * term.fixes
    unpacking = [f" {_tuple(entries)} = members", *reads]

    def each(text: str, *first: str) -> list[str]:
        return [*first, *[text.format(number) for number in arrays]]

    yield "def operands(members):"
    yield from unpacking
    yield f" return {', '.join(map(_tuple, [each('b{}'), each('o{}', 'start'), each('l{}'), scalars]))}"

    yield "def launch(members, stream):"
    if not launches:
        yield " return False"
        return
    yield from unpacking
    unusual = [f"len({site}.shape) > 2", *[f"len({site}.detail) != 1"] * (terms[-1].kind is Kind.REDUCE)]
    unusual += each("b{0}.note is not None or (k{0} := b{0}.block).stream is not stream", "out.note is not None")
    yield f" if {' or '.join(unusual)}: return False"
    yield " if (block := out.block) is None: block = backend.allocate(out.layout.nbytes)"
    yield " elif block.stream is not stream: return False"
    yield f" layout = {site}.out"
    dynamic = [*each("k{0}.ptr + o{0}", "block.ptr + start"), 0, *scalars]
    strides = [_tuple(each(f"l{{}}.{name}", f"layout.{name}")) for name in ("down", "along")]
    yield f" if not run({site}, {_tuple(dynamic)}, {', '.join(strides)}, {_tuple(fixed)}): return False"
    yield " out.block = block"
    yield " return True"
