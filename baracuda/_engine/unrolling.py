"""The replay of a much-used plan, written out as straight-line Python.

Making a key, looking it up and walking the plan's lists take several times as long as a launch. The function written
here instead compares the tape with one key, entry by entry, and then launches. For ``float((x * 2).sum())`` it is
roughly::

    site, b1, inputs, offsets, scalars = tape[0]
    if site is not site0 or offsets != (0, 0): return False
    b0, = inputs
    c0, = scalars
    ...
    k0 = b0.block
    if k0 is None or b0.layout is not layout0 or k0.ptr % 16 != 0: return False
    if b1() is not None: return False
    k1 = backend.allocate(4)
    run0((k0.ptr, k1.ptr, 0, c0))
    b2.block = k1
    del tape[:2]

``b`` is a buffer, ``k`` a slot's block, ``w`` the base of a windowed buffer, ``v`` that of one of ``windows``, and
``c`` a scalar. The text holds only such names and integers. It checks all that ``Signature`` puts in a key, and does
what ``Replay`` does. At first a long segment is compared a field at a time instead, which takes little text.
"""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from operator import iadd, itemgetter
from sys import is_finalizing
from typing import Any

from baracuda._backends.protocol import Direct
from baracuda._compiler.kernel import Form, Kernel
from baracuda._compiler.planner import Plan
from baracuda._compiler.segment import ALIGNMENT, WINDOW, Entry, Existing, Segment, window_of
from baracuda._engine.buffer import Buffer, Mark, TapeEntry, collector
from baracuda._engine.landing import Landing
from baracuda._engine.picking import picker
from baracuda._engine.replay import Replay
from baracuda._interrupts import Hold

Names = dict[str, Any]  # the objects that the text refers to
# Python takes 80 µs to compile the lines for one entry, which then save 0.2 µs a run over comparing columns. So a
# segment this long gets them only after this many runs.
_BY_COLUMNS_FROM = 24
_BY_ENTRIES_AFTER = 400
_OUTPUT, _INPUTS = itemgetter(1), itemgetter(2)


def unroll(replay: Replay, segment: Segment, context: Names) -> Callable[..., bool]:
    """Return ``run(replay, wanted)``, which runs the first entries of the tape if they match, and tells whether.

    ``context`` has the ``tape``, the ``backend``, the ``recipes``, the ``landing``, and the function to ``resume``
    with after a failed launch. The caller sees to the segment's demand, and that the tape is long enough.
    """
    return _write(replay, segment, context, by_columns=len(segment.sites) >= _BY_COLUMNS_FROM)


def _write(replay: Replay, segment: Segment, context: Names, by_columns: bool) -> Callable[..., bool]:
    names = _COMMON | context
    entries = segment.entries()
    windowed = {each.number for each in segment.existing if each.windowed}
    existing = {each.number for each in segment.existing}
    if by_columns:
        live = itertools.compress(itertools.count(), segment.live)
        named = sorted(existing.union(live, segment.wanted, dict(replay.plan.results)))
        matching = _match_columns(segment, entries, windowed, named, names)
    else:
        matching = _match_entries(entries, existing, windowed, names)
    body = [
        *matching,
        *_match_existing(segment.existing, names),
        *_match_demands(segment, by_columns, names),
        *_prepare(replay, segment, context["landing"]),
        *_launch(replay, entries, windowed, names),
    ]
    if by_columns:
        names["turns"] = itertools.count(1)
        names["rewrite"] = functools.partial(_write, segment=segment, context=context, by_columns=False)
        body.append(f"if next(turns) == {_BY_ENTRIES_AFTER}: replay.unrolled = rewrite(replay)")
    body.append("return True")
    exec(compile("\n".join(["def run(replay, wanted):", *_indented(body)]), __file__ + ":run", "exec"), names)
    return names.pop("run")


def _used_by(entries: list[TapeEntry]) -> set[Buffer]:
    return set(map(_OUTPUT, entries)).union(*map(_INPUTS, entries))


def _untouched(buffers: tuple[Buffer, ...]) -> bool:
    for buffer in buffers:  # noqa: SIM110 (a generator would take three times as long)
        if buffer.block is not buffer.note:  # only None can be both
            return False
    return True


def _any_alive(buffers: tuple[Buffer, ...]) -> bool:
    for buffer in buffers:  # noqa: SIM110
        if buffer() is not None:
            return True
    return False


_COMMON: Names = {
    "BLANK": Mark.BLANK,
    "PINNED": (Mark.BORROWED, Mark.CAPTURED),
    "Hold": Hold,
    "any_alive": _any_alive,
    "collector": collector,
    "extend": iadd,
    "is_finalizing": is_finalizing,
    "reduce": functools.reduce,
    "untouched": _untouched,
    "used_by": _used_by,
}


def _indented(lines: Iterable[str]) -> list[str]:
    return [" " + line for line in lines]


def _tuple(items: Iterable[Any]) -> str:
    return "(" + "".join(f"{item}, " for item in items) + ")"


def _plus(*terms: str | int) -> str:
    return " + ".join(str(term) for term in terms if term) or "0"


def _unless(mismatches: list[str]) -> list[str]:
    return [f"if {' or '.join(mismatches)}: return False"] if mismatches else []


def _scalars(entry: Entry) -> list[str]:
    return [f"c{number}" for number in entry.scalars]


def _match_entries(entries: list[Entry], existing: set[int], windowed: set[int], names: Names) -> Iterator[str]:
    """Check the sites, the offsets, and which operands are the same buffer. Name the buffers and scalars."""
    named: set[int] = set()
    based: set[str] = set()
    for entry in entries:
        names[f"site{entry.position}"] = entry.site
        targets, mismatches = [], []
        for place, view in enumerate((entry.out, *entry.reads)):
            name = f"b{view.buffer}"
            if view.buffer in named:
                targets.append(f"operand{place}")
                mismatches.append(f"operand{place} is not {name}")
            else:
                named.add(view.buffer)
                targets.append(name)
                if view.buffer not in existing:
                    mismatches.append(f"{name}.block is not {name}.note")  # only None can be both
        yield f"site, {targets[0]}, inputs, offsets, scalars = tape[{entry.position}]"
        yield from _unless([f"site is not site{entry.position}"])
        if entry.reads:
            yield f"{_tuple(targets[1:])} = inputs"
        if scalars := _scalars(entry):
            yield f"{_tuple(scalars)} = scalars"
        yield from _unless(mismatches)
        yield from _match_offsets(entry, "offsets", windowed, based)


def _match_offsets(entry: Entry, found: str, windowed: set[int], based: set[str]) -> Iterator[str]:
    """Check one entry's offsets, and name the bases that are not yet in ``based``."""
    offsets = []
    for place, view in enumerate((entry.out, *entry.reads)):
        window = window_of(view.offset)
        start, base = f"w{view.buffer}" * (view.buffer in windowed), f"v{window}" * (window > 0)
        distance = view.offset - window * WINDOW
        if start and start not in based:
            yield f"{start} = {found}[{place}] & {-ALIGNMENT}"
        if base and base not in based:
            yield f"{base} = ({found}[{place}] - ({_plus(start, distance)})) & {-ALIGNMENT}"
        based.update((start, base))
        offsets.append(_plus(start, base, distance))
    yield from _unless([f"{found} != {_tuple(offsets)}"])


def _match_columns(
    segment: Segment, entries: list[Entry], windowed: set[int], named: list[int], names: Names
) -> Iterator[str]:
    """As ``_match_entries``, a field of all the entries at a time. Of the ``buffers``, it names only some."""
    numbers = segment.outputs + segment.inputs
    places = dict(zip(numbers, itertools.count()))
    made = sorted(places.keys() - {each.number for each in segment.existing})
    still, moving = {}, []
    for entry in entries:
        views = (entry.out, *entry.reads)
        if any(view.buffer in windowed or window_of(view.offset) for view in views):
            moving.append(entry)
        else:
            still[entry.position] = tuple([view.offset for view in views])
    names.update(
        known_sites=list(segment.sites),
        known_offsets=tuple(still.values()),
        pick_still=picker(list(still)),
        pick_buffers=picker([places[number] for number in range(len(places))]),
        pick_operands=picker(numbers),
        pick_made=picker(made),
        pick_named=picker(named),
    )
    # Extending a list takes half the time of ``zip`` or ``chain``, which make an iterator for each entry.
    yield f"fields = reduce(extend, tape[:{len(entries)}], [])"
    yield from _unless(["fields[::5] != known_sites"])
    yield "offsets = tuple(fields[3::5])"
    yield from _unless(["pick_still(offsets) != known_offsets"])
    yield "operands = tuple(reduce(extend, fields[2::5], fields[1::5]))"
    yield "buffers = pick_buffers(operands)"
    yield from _unless(["pick_operands(buffers) != operands", "not untouched(pick_made(buffers))"])
    yield f"{_tuple(f'b{number}' for number in named)} = pick_named(buffers)"
    if scalars := [name for entry in entries for name in _scalars(entry)]:
        yield f"{_tuple(scalars)} = reduce(extend, filter(None, fields[4::5]), [])"
    based: set[str] = set()
    for entry in moving:
        yield from _match_offsets(entry, f"offsets[{entry.position}]", windowed, based)


def _match_existing(existing: tuple[Existing, ...], names: Names) -> Iterator[str]:
    for number, layout, alignment, pinned, _ in existing:
        name = f"b{number}"
        names[f"layout{number}"] = layout
        if alignment is None:
            state = [f"{name}.note is not BLANK"]
        else:
            state = [f"{name}.block is None", f"{name}.block.ptr % {ALIGNMENT} != {alignment}"]
            if pinned:
                state.append(f"not ({name}.shared if {name}.note is None else {name}.note in PINNED)")
            else:
                state += [f"{name}.note is not None", f"{name}.shared"]
        yield from _unless([f"{name}.layout is not layout{number}", *state])
    buffers = [f"b{each.number}" for each in existing]
    if len(buffers) > 4:
        yield from _unless([f"len({{{', '.join(buffers)}}}) < {len(buffers)}"])
    else:
        yield from _unless([f"{one} is {other}" for one, other in itertools.combinations(buffers, 2)])


def _match_demands(segment: Segment, by_columns: bool, names: Names) -> Iterator[str]:
    """Check what is wanted, and what is live. As in ``Signature``, the rest of the tape is read after the dead."""
    count = len(segment.sites)
    buffers = [f"b{number}" for number in range(len(segment.live))]
    wanted = _tuple(buffers[number] for number in segment.wanted)
    every = "buffers" if by_columns else _tuple(buffers)
    yield from _unless([f"wanted != {wanted} and tuple(filter({every}.__contains__, wanted)) != {wanted}"])
    dead = [number for number, live in enumerate(segment.live) if not live]
    if by_columns:
        names["pick_dead"] = picker(dead)
        gone, alive = "pick_dead(buffers)", ["any_alive(pick_dead(buffers))"]
    else:
        gone, alive = _tuple(buffers[each] for each in dead), [f"{buffers[each]}() is not None" for each in dead]
    yield from _unless(alive)
    yield f"later = used_by(tape[{count}:]) if len(tape) > {count} else ()"
    if dead:
        collecting = "collector.args[0] == 'start' or is_finalizing()"
        yield from _unless([collecting, f"later and not later.isdisjoint({gone})"])
    yield from _unless(
        [f"{name}() is None and {name} not in later" for name in itertools.compress(buffers, segment.live)]
    )


def _prepare(replay: Replay, segment: Segment, landing: Landing) -> Iterator[str]:
    plan = replay.plan
    yield "stream = backend.activate()"
    for slot, number in enumerate(plan.existing):
        yield f"k{slot} = b{number}.block"
        yield f"if k{slot}.stream is not stream: backend.acquire(k{slot})"
    for slot, nbytes in enumerate(replay.allocations, len(plan.existing)):
        allocation = f"backend.allocate({nbytes})"
        for number in segment.wanted:
            if (number, slot) in plan.results and landing.holds(nbytes) and _is_only_stored(plan, slot):
                allocation = f"landing.lend(b{number}, stream) if landing.awaited is b{number} else {allocation}"
        yield f"k{slot} = {allocation}"


def _is_only_stored(plan: Plan, slot: int) -> bool:
    """Whether one generated kernel writes this slot, with no atomics, and nothing else uses it."""
    if any(each == slot for each, _ in plan.windows):
        return False
    users = [step.work for step in plan.steps for each, _ in step.bindings if each == slot]
    return len(users) == 1 and isinstance(users[0], Kernel) and users[0].structure.form is not Form.SCATTER


def _launch(replay: Replay, entries: list[Entry], windowed: set[int], names: Names) -> list[str]:
    plan = replay.plan
    bases = [f"w{number}" * (number in windowed) for number in plan.existing] + [""] * len(replay.allocations)
    blocks = [f"k{slot}" for slot in range(len(bases))]
    end = len(plan.existing) + len(plan.allocations)
    blocks[end:end] = [blocks[slot] for slot, _ in plan.windows]
    bases[end:end] = [_plus(bases[slot], f"v{window}") for slot, window in plan.windows]
    scratch = f"{blocks[-1]}.ptr" if replay.scratch else "0"
    launches = []
    for number, (step, runnable) in enumerate(zip(plan.steps, replay.runnables, strict=True)):
        names[f"run{number}"] = runnable.run
        if isinstance(runnable, Direct):
            assert isinstance(step.work, Entry)
            operands = _tuple(blocks[slot] for slot, _ in step.bindings)
            offsets = _tuple(_plus(bases[slot], offset) for slot, offset in step.bindings)
            arguments = f"{operands}, {offsets}, {_tuple(_scalars(step.work))}, {scratch}"
        else:
            addresses = [_plus(f"{blocks[slot]}.ptr", bases[slot], offset) for slot, offset in step.bindings]
            arguments = _tuple([*addresses, scratch, *(f"c{each}" for each in step.scalars)])
        launches += [f"step = {number}", f"run{number}({arguments})"]

    lines = []
    if launches:
        state = f"[*{_tuple(blocks)}], [*{_tuple(map(_plus, bases))}]"
        lines += ["try:", *_indented(launches), "except Exception as error:"]
        lines += _indented([f"resume(replay, {len(entries)}, {state}, step, error)", "return True"])
    for number, slot in plan.results:
        lines += [f"b{number}.block = k{slot}", f"b{number}.note = None"]
    if plan.parked:
        lines.append("replay.park(tape, recipes)")
    lines.append(f"del tape[:{len(entries)}]")
    return lines if replay.repeatable else ["with Hold():", *_indented(lines)]
