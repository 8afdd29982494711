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
what ``Replay`` does.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator
from operator import itemgetter
from sys import is_finalizing
from typing import Any

from baracuda._backends.protocol import Direct
from baracuda._compiler.kernel import Form, Kernel
from baracuda._compiler.planner import Plan
from baracuda._compiler.segment import WINDOW, Entry, Existing, Segment, window_of
from baracuda._compiler.site import Source
from baracuda._engine.buffer import Buffer, Mark, TapeEntry, collector
from baracuda._engine.interrupts import Hold
from baracuda._engine.landing import Landing
from baracuda._engine.replay import Replay
from baracuda._engine.signature import ALIGNMENT

Names = dict[str, Any]  # the objects that the text refers to
_OUTPUT, _INPUTS = itemgetter(1), itemgetter(2)


def unroll(replay: Replay, segment: Segment, context: Names) -> Callable[..., bool]:
    """Return ``run(replay, wanted)``, which runs the first entries of the tape if they match, and tells whether.

    ``context`` has the ``tape``, the ``backend``, the ``recipes``, the ``landing``, and the function to ``resume``
    with after a failed launch. The caller sees to the segment's demand, and that the tape is long enough.
    """
    names = _COMMON | context
    entries = segment.entries()
    windowed = {each.number for each in segment.existing if each.windowed}
    body = [
        *_match_entries(entries, {each.number for each in segment.existing}, windowed, names),
        *_match_existing(segment.existing, names),
        *_match_demands(segment),
        *_prepare(replay, segment, context["landing"]),
        *_launch(replay, entries, windowed, names),
        "return True",
    ]
    exec(compile("\n".join(["def run(replay, wanted):", *_indented(body)]), __file__ + ":run", "exec"), names)
    return names.pop("run")


def _used_by(entries: list[TapeEntry]) -> set[Buffer]:
    return set(map(_OUTPUT, entries)).union(*map(_INPUTS, entries))


_COMMON: Names = {
    "BLANK": Mark.BLANK,
    "PINNED": (Mark.BORROWED, Mark.CAPTURED),
    "Hold": Hold,
    "collector": collector,
    "is_finalizing": is_finalizing,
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
    count = sum(each.source is Source.SCALAR for each in entry.site.inputs)
    return [f"c{entry.first_scalar + number}" for number in range(count)]


def _match_entries(entries: list[Entry], existing: set[int], windowed: set[int], names: Names) -> Iterator[str]:
    """Check the sites, the offsets, and which operands are the same buffer. Name the buffers and scalars."""
    named: set[int] = set()
    based: set[str] = set()
    for entry in entries:
        names[f"site{entry.position}"] = entry.site
        views = (entry.out, *entry.reads)
        targets, mismatches = [], []
        for place, view in enumerate(views):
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
        offsets = []
        for place, view in enumerate(views):
            window = window_of(view.offset)
            start, base = f"w{view.buffer}" * (view.buffer in windowed), f"v{window}" * (window > 0)
            distance = view.offset - window * WINDOW
            if start and start not in based:
                yield f"{start} = offsets[{place}] & {-ALIGNMENT}"
            if base and base not in based:
                yield f"{base} = (offsets[{place}] - ({_plus(start, distance)})) & {-ALIGNMENT}"
            based.update((start, base))
            offsets.append(_plus(start, base, distance))
        yield from _unless([*mismatches, f"offsets != {_tuple(offsets)}"])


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


def _match_demands(segment: Segment) -> Iterator[str]:
    """Check what is wanted, and what is live. As in ``Signature``, the rest of the tape is read after the dead."""
    count = len(segment.sites)
    buffers = [f"b{number}" for number in range(len(segment.live))]
    wanted = _tuple(buffers[number] for number in segment.wanted)
    yield from _unless([f"wanted != {wanted} and tuple(filter({_tuple(buffers)}.__contains__, wanted)) != {wanted}"])
    dead = [name for name, live in zip(buffers, segment.live, strict=True) if not live]
    yield from _unless([f"{name}() is not None" for name in dead])
    yield f"later = used_by(tape[{count}:]) if len(tape) > {count} else ()"
    if dead:
        collecting = "collector.args[0] == 'start' or is_finalizing()"
        yield from _unless([collecting, f"later and not later.isdisjoint({_tuple(dead)})"])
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
