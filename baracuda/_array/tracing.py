"""Recording a composed routine again from its first recording, without running its Python.

A routine such as ``std`` or ``matmul`` checks arguments and works out layouts before it records a few entries. All
of that is the same whenever the layouts are, and it costs ten times as much as the entries do.

Traces are taken and replayed here. Their callers differ in the key that they make of a call, which is most of its cost:

- ``traced``, the quickest, is for one or two arrays and hashable settings, and writes nothing.
- ``replaying.replayed`` takes any arguments, may write to them, and may return several arrays.
- ``repeating.repeatable`` takes lists and small host arrays as settings, and keeps the tables that were uploaded.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from baracuda._array.core import DeviceArray, record, record_pair, record_write
from baracuda._compiler.layout import Layout
from baracuda._compiler.site import Site
from baracuda._engine.buffer import Buffer, Mark, TapeEntry
from baracuda._engine.picking import picker
from baracuda._interrupts import Hold

_MAX_TRACES = 1024


# An array is a number, among the operands, blank arrays and new arrays. A place is a distance from its offset.
_Place = tuple[int, int]


class Trace(NamedTuple):
    steps: tuple[tuple[Site, _Place | None, tuple[_Place, ...], tuple[Any, ...]], ...]  # no place for a new output
    result: int
    layout: Layout
    flags: int
    lone: bool  # whether it is one step, from the only operand to the result
    pair: bool  # whether it is two, with no scalars: from all the operands in order, and from that alone to the result
    blanks: tuple[Layout, ...]  # of the arrays that the routine makes empty, and then fills
    # If each step makes a new array, and the last is the result: its site, what picks its inputs from the buffers so
    # far, its offsets when those of the operands are zero, and its scalars.
    straight: tuple[tuple[Site, Callable[..., Any], tuple[int, ...], tuple[Any, ...]], ...]
    delicate: bool  # whether it writes to its operands more than once, and so must not be cut short
    spent: tuple[tuple[int, ...], ...] = ()  # for each step, the arrays that ``replay`` lets go of after it


def traced(routine: Callable[..., DeviceArray]) -> Callable[..., DeviceArray]:
    """Speed up ``routine(a, b, *settings)``, where ``b`` is an array or None, and the settings are hashable.

    What it records must depend only on the operands' layouts and flags, and on settings that compare equal. It must
    not read a value, and must not warn unless an operand is empty.
    """
    traces: dict[Any, Trace | None] = {}

    @functools.wraps(routine)
    def run(a: DeviceArray, b: DeviceArray | None, *settings: Any) -> DeviceArray:
        key: tuple[Any, ...] = (a._layout, a._flags, settings)
        if b is not None:
            # A trace cannot tell two views of one buffer apart, so it holds only while they are as far from each other.
            key += (b._layout, b._flags, b._offset - a._offset if b._buffer is a._buffer else None)
        trace = traces.get(key)
        if trace is None:
            if is_new(traces, key, _MAX_TRACES) or not a.size or (b is not None and not b.size):
                return routine(a, b, *settings)
            with a._layout.engine.tracing() as entries:
                result = routine(a, b, *settings)
            traces[key] = summarize(entries, [a] if b is None else [a, b], result)
            return result
        if trace.lone:
            site, _, _, scalars = trace.steps[0]
            result = record(site, (a._buffer,), (0, a._offset), scalars)
        elif not trace.pair:
            return replay_result(trace, [a] if b is None else [a, b])
        elif b is None:
            result = record_pair(trace.steps[0][0], (a._buffer,), (0, a._offset), trace.steps[1][0])
        else:
            result = record_pair(
                trace.steps[0][0], (a._buffer, b._buffer), (0, a._offset, b._offset), trace.steps[1][0]
            )
        result._layout, result._flags = trace.layout, trace.flags
        return result

    return run


def is_new(traces: dict[Any, Any], key: Any, most: int) -> bool:
    """Note a key, and return whether it has not come before. A call that is seen only once is not worth a trace."""
    if key in traces:
        return False
    if len(traces) >= most:
        traces.clear()
    traces[key] = None
    return True


def summarize(entries: list[TapeEntry], operands: list[DeviceArray], result: DeviceArray) -> Trace | None:
    """Return None unless the entries use only the operands and each other, and the result is one of those, whole."""
    known = {each._buffer: (number, each._offset) for number, each in enumerate(operands)}
    # One that a flush has given memory meanwhile is not recognized, and the routine is traced again the next time.
    blanks = list(dict.fromkeys(out for _, out, *_ in entries if out.note is Mark.BLANK and out not in known))
    known |= {buffer: (number, 0) for number, buffer in enumerate(blanks, len(operands))}
    numbers = itertools.count(len(operands) + len(blanks))
    steps = []
    for site, out, inputs, offsets, scalars in entries:
        if site.fresh:
            known[out] = next(numbers), 0
        if any(each not in known for each in (out, *inputs)):
            return None
        target, *places = (
            (known[each][0], offset - known[each][1]) for each, offset in zip((out, *inputs), offsets, strict=True)
        )
        steps.append((site, None if site.fresh else target, tuple(places), scalars))
    if result._buffer not in known:
        return None
    number = known[result._buffer][0]
    whole = result is operands[number] if number < len(operands) else result._base is None
    lone = len(steps) == len(operands) == number == 1 and steps[0][1:3] == (None, ((0, 0),))
    count = len(operands)
    chained = [(None, tuple((each, 0) for each in range(count)), ()), (None, ((count, 0),), ())]
    pair = number == count + 1 and [step[1:] for step in steps] == chained
    layouts = tuple(each.layout for each in blanks)
    straight = []
    if not blanks and number == len(operands) + len(steps) - 1 and all(step[1] is None for step in steps):
        for site, _, reads, scalars in steps:
            straight.append((site, picker([each[0] for each in reads]), (0, *[each[1] for each in reads]), scalars))
    delicate = sum(step[1] is not None and step[1][0] < count for step in steps) > 1
    return (
        Trace(tuple(steps), number, result._layout, result._flags, lone, pair, layouts, tuple(straight), delicate)
        if whole
        else None
    )


def summarize_all(
    entries: list[TapeEntry], operands: list[DeviceArray], results: Sequence[DeviceArray | None]
) -> list[Trace | None]:
    """Return a trace for each result that is not None, to ``replay`` in turn on one list; or none if one has none."""
    traces: list[Trace | None] = []
    for result in results:
        trace = None if result is None else summarize(entries, operands, result)
        if trace is None and result is not None:
            return []
        traces.append(trace._replace(steps=()) if trace and any(traces) else trace)  # the first records them all
    return traces


def thrifty(trace: Trace, operands: int) -> Trace:
    """Return a trace whose replay keeps no array past its last use, for a flush would have to store them all."""
    last: dict[int, int] = {}
    made = itertools.count(operands + len(trace.blanks))
    for step, (_, target, places, _) in enumerate(trace.steps):
        last |= dict.fromkeys([next(made) if target is None else target[0], *[number for number, _ in places]], step)
    last.pop(trace.result, None)
    spent: list[list[int]] = [[] for _ in trace.steps]
    for number, step in last.items():
        spent[step].append(number)
    return trace._replace(spent=tuple(map(tuple, spent)))


def replay_result(trace: Trace, arrays: list[DeviceArray]) -> DeviceArray:
    """As ``replay``. Where it can, it makes no array but the result, which halves the cost of a step."""
    steps = trace.straight
    engine = trace.layout.engine
    tape = engine.tape
    if not steps or len(tape) + len(steps) > engine.limit:
        return replay(trace, arrays)
    buffers: tuple[Buffer, ...] = ()
    for each in arrays:
        if each._offset or each._buffer.shared:
            return replay(trace, arrays)
        buffers += (each._buffer,)
    owner: set[None] = set()  # keeps the values alive for another thread's flush, until their readers are recorded
    for site, pick, offsets, scalars in steps[:-1]:
        buffer = Buffer(owner)
        buffer.layout = site.out
        buffer.block = buffer.note = None
        buffer.shared = buffer.version = 0
        tape.append((site, buffer, pick(buffers), offsets, scalars))
        buffers += (buffer,)
    site, pick, offsets, scalars = steps[-1]
    result = record(site, pick(buffers), offsets, scalars)
    result._layout, result._flags = trace.layout, trace.flags
    return result


def replay(trace: Trace, arrays: list[DeviceArray]) -> DeviceArray:
    """Record the steps on these operands, and return the result."""
    if not trace.delicate:
        return _record_steps(trace, arrays)
    with Hold():
        return _record_steps(trace, arrays)


def _record_steps(trace: Trace, arrays: list[DeviceArray]) -> DeviceArray:
    for layout in trace.blanks:
        arrays.append(DeviceArray._over(layout, note=Mark.BLANK))
    spent = iter(trace.spent)
    for site, target, places, scalars in trace.steps:
        buffers, offsets = [], [0]
        for number, distance in places:
            array = arrays[number]
            buffers.append(array._buffer)
            offsets.append(array._offset + distance)
        if target is None:
            arrays.append(record(site, tuple(buffers), tuple(offsets), scalars))
        else:
            array = arrays[target[0]]
            offsets[0] = array._offset + target[1]
            record_write(site, array._buffer, tuple(buffers), tuple(offsets), scalars)
        for number in next(spent, ()):
            arrays[number] = None  # type: ignore[call-overload]
    result = arrays[trace.result]
    result._layout, result._flags = trace.layout, trace.flags
    return result
