"""Reading the elements of an array one by one, as ``for t in times`` and ``data[starts[i] : ends[i]]`` do.

Each would be a wait. So once a few in one page of an unchanged buffer have been read, the page is copied to the host.
An element is a pending copy, which leads back to its page; so does integer arithmetic on elements.
"""

import operator
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._compiler.site import Kind, Site, Source
from baracuda._engine.buffer import Buffer, TapeEntry
from baracuda._ops.table import OPS
from baracuda.dtypes import DType, from_argument

_PAGE = 4096  # bytes, which take hardly longer to download than one element does
_MAX_PAGES = 16  # of one buffer
_READS_FOR_A_PAGE = 3  # of different elements, since a loop that watches one wants to wait
_LOOKS_BACK = 32  # entries
_MAX_DEPTH = 3
_COPY = OPS["copy"]
_ARITHMETIC: dict[Any, Callable[..., int]] = {
    OPS["add"]: operator.add,
    OPS["subtract"]: operator.sub,
    OPS["multiply"]: operator.mul,
    OPS["floor_divide"]: operator.floordiv,
    OPS["minimum"]: min,
    OPS["maximum"]: max,
}

# A version, and for each page by its offset: its elements, or else the offsets of those that have been read.
_pages: weakref.WeakKeyDictionary[Buffer, tuple[int, dict[int, Any]]] = weakref.WeakKeyDictionary()

_Formula = Callable[[], Any]  # gives a Python number, or None if only the device can


def known_item(scalar: DeviceArray) -> Any:
    """Return the value of a pending 0-d array if the host can tell it, and otherwise None."""
    buffer, engine = scalar._buffer, scalar._layout.engine
    try:
        site, out, inputs, offsets, _ = engine.tape[-1]
    except IndexError:
        return None
    # Most reads go on to wait, and must lose no time here: ``float(x.sum())``, or one element that a loop watches.
    if out is buffer and not _is_followed(site):
        return None
    with engine.lock:
        if engine.capture is not None:
            return None
        source = inputs[0] if out is buffer and site.op is _COPY and inputs else None
        if source is not None and (source.block is None or _visit(source, source.version, offsets[1]) is None):
            return None
        tape = engine.tape[-_LOOKS_BACK:]
        formula = _formula(tape, len(tape), buffer, scalar._layout.dtype, _MAX_DEPTH)
        return None if formula is None else formula()


def _is_followed(site: Site) -> bool:
    return site.op is _COPY or (site.op in _ARITHMETIC and site.result.kind in "iu")


def _formula(tape: list[TapeEntry], before: int, scalar: Buffer, dtype: DType, depth: int) -> _Formula | None:
    """Nothing is read until the whole of it is known to consist of elements and numbers."""
    if scalar.version or scalar.layout.shape or scalar.layout.dtype != dtype:
        return None
    place = next((place for place in reversed(range(before)) if tape[place][1] is scalar), None)
    if place is None:
        return None
    site, _, inputs, offsets, scalars = tape[place]
    if site.kind is not Kind.MAP or not site.fresh or not _is_followed(site):
        return None
    if any(each.dtype != dtype for each in site.inputs) or any(each.dtype != dtype for each in site.reads):
        return None
    if site.op is _COPY and inputs:
        source, version = inputs[0], inputs[0].version
        if source.block is None or source.note is not None or source.shared or source.layout.dtype != dtype:
            return None
        # The version comes first, so that another thread's write is either on the tape by now, or changes it.
        if _is_overwritten(source, tape[place]):
            return None
        return lambda: _element(source, version, offsets[1])
    if not depth or site.result != dtype or site.op is _COPY:
        return None
    arrays, numbers, terms = iter(inputs), iter(scalars), []
    for kind, _, fixed in site.inputs:
        if kind is Source.POSITION:
            return None
        if kind is not Source.ARRAY:
            terms.append(int(from_argument(fixed if kind is Source.FIXED else next(numbers), dtype)).__int__)
        elif term := _formula(tape, place, next(arrays), dtype, depth - 1):
            terms.append(term)
        else:
            return None
    return lambda: _computed(_ARITHMETIC[site.op], [term() for term in terms], dtype)


def _is_overwritten(source: Buffer, reader: TapeEntry) -> bool:
    for entry in source.layout.engine.tape[::-1]:
        if entry is reader:
            return False
        if entry[1] is source:
            break
    return True


def _computed(function: Callable[..., int], operands: list[Any], dtype: DType) -> int | None:
    """What wraps round, or divides by zero, is left to the device."""
    if None in operands or (function is operator.floordiv and not operands[1]):
        return None
    value, half = function(*operands), 1 << (8 * dtype.itemsize - 1)
    return value if 0 <= value + half * (dtype.kind == "i") < 2 * half else None


def _visit(source: Buffer, version: int, offset: int) -> dict[int, Any] | None:
    """Count a read. Return the buffer's pages if the element's is among them, or has earned a place."""
    start = offset - offset % _PAGE
    known = _pages.get(source)
    if known is None or known[0] != version:
        known = _pages[source] = version, {}
    pages = known[1]
    if (page := pages.get(start)) is None:
        if len(pages) == _MAX_PAGES:
            del pages[next(iter(pages))]
        page = pages[start] = set()
    if isinstance(page, set):
        page.add(offset)
        if len(page) < _READS_FOR_A_PAGE:
            return None
    return pages


def _element(source: Buffer, version: int, offset: int) -> Any:
    if (pages := _visit(source, version, offset)) is None:
        return None
    layout, start = source.layout, offset - offset % _PAGE
    if isinstance(page := pages[start], set):
        page = np.empty(min(_PAGE, layout.nbytes - start) // layout.dtype.itemsize, layout.dtype)
        layout.engine.download(page, source, start)
        if source.version != version:
            return None
        pages[start] = page
    return page.item((offset - start) // layout.dtype.itemsize)
