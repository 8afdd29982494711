"""Expression graphs in which equal expressions are one object, and the algebra of the indices in them."""

import math
from collections.abc import Iterable
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

from baracuda._compiler.kernel import Role
from baracuda._compiler.layout import Layout
from baracuda.dtypes import DType

_TERM, _AFTER_REDUCE = itemgetter(0), attrgetter("after_reduce")


class Term:
    """A node while a kernel is being built. Its arguments are terms, and its numbers are all known."""

    __slots__ = ("after_reduce", "arguments", "detail", "dtype", "extent", "index", "role", "serial", "uses")

    def __init__(
        self, serial: int, role: Role, dtype: Any, arguments: tuple["Term", ...], index: "Index | None", detail: Any
    ) -> None:
        self.serial = serial
        self.role = role
        self.dtype = dtype
        self.arguments = arguments
        self.index = index  # an argument that is an index
        self.detail = detail
        self.extent = 0  # a term that serves in an index lies in ``range(extent)``
        self.uses: tuple[Term, ...] = arguments if index is None else (*arguments, *map(_TERM, index.terms))
        self.after_reduce: bool = role is Role.REDUCE or any(map(_AFTER_REDUCE, self.uses))


class Index(NamedTuple):
    """A constant plus multiples of terms."""

    constant: int
    terms: tuple[tuple[Term, int], ...] = ()

    def bounds(self) -> tuple[int, int]:
        """Return its least and greatest value."""
        low = high = self.constant
        for term, coefficient in self.terms:
            if coefficient < 0:
                low += coefficient * (term.extent - 1)
            else:
                high += coefficient * (term.extent - 1)
        return low, high


ZERO = Index(0)


def combine(parts: Iterable[tuple[Index, int]], constant: int = 0) -> Index:
    """Return ``constant`` plus each index times its number."""
    terms: dict[Term, int] = {}
    for index, scale in parts:
        constant += index.constant * scale
        for term, coefficient in index.terms:
            terms[term] = terms.get(term, 0) + coefficient * scale
    # A reshape takes an index apart, and contiguous strides put it together again.
    for quotient in [term for term in terms if term.role is Role.QUOTIENT]:
        for remainder, scale in terms.items():
            matches = remainder.role is Role.REMAINDER and remainder.detail == quotient.detail
            if matches and remainder.index == quotient.index and scale and terms[quotient] == scale * quotient.detail:
                assert remainder.index is not None
                del terms[quotient], terms[remainder]
                return combine([(Index(0, tuple(terms.items())), 1), (remainder.index, scale)], constant)
    pairs = [pair for pair in terms.items() if pair[1]]
    if len(pairs) > 1:
        pairs.sort(key=lambda pair: pair[0].serial)
    return Index(constant, tuple(pairs))


def copies_under(root: Term, count: int) -> dict[Term, int]:
    """Return the values that ``root`` is made of, each with its copies once the loops of folds are written out."""
    copies: dict[Term, int] = {}
    stack = [(root, count)]
    while stack:
        term, count = stack.pop()
        if term not in copies:
            if term.role is Role.FOLD:
                count *= math.prod(variable.extent for variable in term.arguments[1:])
            copies[term] = 0 if term.dtype is None else count
            for each in term.uses:
                stack.append((each, count))
    return copies


class Graph:
    def __init__(self) -> None:
        self._terms: dict[Any, Term] = {}

    def __len__(self) -> int:
        return len(self._terms)

    def term(
        self, role: Role, dtype: Any, arguments: tuple[Term, ...] = (), detail: Any = None, index: Index | None = None
    ) -> Term:
        key = (role, dtype, arguments, detail, index)
        term = self._terms.get(key)
        if term is None:
            term = self._terms[key] = Term(len(self._terms), role, dtype, arguments, index, detail)
        return term

    def cast(self, term: Term, dtype: DType) -> Term:
        return term if term.dtype == dtype else self.term(Role.CAST, dtype, (term,))

    def variable(self, extent: int) -> Index:
        return ZERO if extent == 1 else _ranged(self.term(Role.VARIABLE, None, detail=len(self._terms)), extent)

    def lookup(self, value: Term, extent: int) -> Index:
        return ZERO if extent == 1 else _ranged(self.term(Role.LOOKUP, None, (value,), extent), extent)

    def roll(self, index: Index, shift: int, extent: int) -> Index:
        """Return where the element at ``index`` was before a roll."""
        if not shift:
            return index
        moved = Index(index.constant + extent - shift, index.terms)
        low, high = moved.bounds()
        if high < extent:
            return moved
        if low >= extent:
            return Index(moved.constant - extent, moved.terms)
        return _ranged(self.term(Role.WRAP, None, detail=extent, index=moved), extent)

    def clamp(self, index: Index, extent: int) -> Index:
        """Return the nearest index that lies in ``range(extent)``."""
        low, high = index.bounds()
        if low >= 0 and high < extent:
            return index
        return ZERO if extent == 1 else _ranged(self.term(Role.CLAMP, None, detail=extent, index=index), extent)

    def divide(self, index: Index, divisor: int) -> tuple[Index, Index]:
        """Return the quotient and remainder, without dividing wherever the bounds allow."""
        whole = tuple((term, coefficient // divisor) for term, coefficient in index.terms if not coefficient % divisor)
        rest = Index(index.constant, tuple(pair for pair in index.terms if pair[1] % divisor))
        low, high = rest.bounds()
        carried = low // divisor
        rest, high = Index(rest.constant - carried * divisor, rest.terms), high - carried * divisor
        if high < divisor:
            return Index(carried, whole), rest
        quotient = _ranged(self.term(Role.QUOTIENT, None, detail=divisor, index=rest), high // divisor + 1)
        remainder = _ranged(self.term(Role.REMAINDER, None, detail=divisor, index=rest), divisor)
        return combine([(Index(carried, whole), 1), (quotient, 1)]), remainder

    def unravel(self, flat: Index, layout: Layout) -> tuple[Index, ...]:
        """Return the place, axis by axis, of an element of a dense layout."""
        place = [ZERO] * len(layout.shape)
        axes = sorted((axis for axis, n in enumerate(layout.shape) if n > 1), key=layout.strides.__getitem__)
        for axis in axes[:-1]:
            flat, place[axis] = self.divide(flat, layout.shape[axis])
        if axes:
            place[axes[-1]] = flat
        return tuple(place)


def _ranged(term: Term, extent: int) -> Index:
    term.extent = extent
    return Index(0, ((term, 1),))
