"""Branches, loops and jumps, and what they do to the variables.

A variable is only a name for a value, until paths meet that disagree about it. The IR has no goto, so a jump out of
several loops sets a flag and leaves them one by one, and a block that can be left early is a loop of one round.
"""

import contextlib
import dataclasses
import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from baracuda._compiler import ir
from baracuda.dtypes import BOOL
from baracuda.errors import KernelCompileError
from baracuda.lang._front.builder import Builder
from baracuda.lang._front.containers import contents
from baracuda.lang._front.merging import Merger, Misfit
from baracuda.lang._front.values import (
    Array,
    Bound,
    Mixed,
    Refusal,
    Restart,
    Scalar,
    Sources,
    Struct,
    Unreachable,
    Unusable,
    Value,
    is_number,
    kinds_of,
    now,
)

Key = tuple[int, str]  # a frame's number, and a name in it
Variables = dict[Key, Value]

_CHOSEN: Key = (-1, "chosen")
_MOST_PASSES = 24
_ONE_ROUND = "an array that is made in a loop lasts for one round; copy it into an older one, as in a[:] = b"


class Arrival(NamedTuple):
    block: list[ir.Statement]  # which ends there
    variables: Variables
    jump: list[ir.Statement]


@dataclass(eq=False)
class Exit:
    """The end of the loop whose body is ``region``, or of its round."""

    region: list[ir.Statement]
    statement: Callable[[], ir.Statement] = ir.Break
    arrivals: list[Arrival] = field(default_factory=list)
    flag: ir.Local | None = None


# Opens a loop: returns its statement, and a function that writes a round, given the ways out of the loop and the round.
Opening = Callable[[], tuple[ir.Loop | ir.Repeat, Callable[[Exit, Exit], None]]]


class Flow:
    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self.variables: Variables = {}
        self.splits = 0  # how often code has been written for each type that a value may have
        self._exits: list[Exit] = []
        self._held = itertools.count()
        self._partial: set[Key] = set()  # variables that some path has left unassigned

    def hold(self, value: Value) -> Callable[..., Value]:
        """Return a function that gives the value as it is by then, and that is told if that is its ``last`` call.

        Assigning to a struct's field replaces the struct in the variables, so a value that has one waits in a variable.
        """
        if not any(isinstance(each, Struct) and each.is_mutable for each in contents(value)):
            return lambda last=False: value
        self.variables[key := (-1, f"operand {next(self._held)}")] = value
        return lambda last=False: self.variables.pop(key) if last else self.variables[key]

    def choose(self, condition: Value, then: Callable[[], Value], otherwise: Callable[[], Value]) -> Value:
        """Write both arms of a branch on a bool, and return the value of whichever runs."""
        if not isinstance(condition, Scalar):
            return then() if condition else otherwise()
        entry, mark = self.variables, self.builder.mark()
        branch = ir.Branch(condition.code)
        arrivals = []
        arms = (branch.body, then, condition.if_true), (branch.otherwise, otherwise, condition.if_false)
        for block, arm, known in arms:
            self.variables = dict(entry)
            self.assume(known)
            try:
                with self.builder.inside(block), contextlib.suppress(Unreachable):
                    value = arm()
                    arrivals.append(Arrival(block, self.variables | {_CHOSEN: value}, []))
            except KernelCompileError:
                # An option may rule the arm out. Sizes are not tried, since each would then be compiled for.
                if condition.sources and not any("shape" in path for path in condition.sources):
                    raise Restart(condition.sources) from None
                raise
        self._meet(entry, mark, arrivals, [branch], condition.sources)
        return self.variables.pop(_CHOSEN)

    def split(self, value: Value, use: Callable[[Value], Value]) -> Value:
        """Use a value in a branch for each type that it may have."""
        if not isinstance(value, Mixed):
            return use(value)
        self.splits += 1

        def among(keys: list[Any]) -> Value:
            if len(keys) == 1:
                return use(value.options[keys[0]])
            is_first = self.builder.scalar(value.tag.equals(self.builder.tag(keys[0])), bool, value.sources)
            return self.choose(is_first, lambda: among(keys[:1]), lambda: among(keys[1:]))

        return among(list(value.options))

    def assume(self, known: Iterable[Bound]) -> None:
        for code, low, high in known:
            for key, value in self.variables.items():
                if isinstance(value, Scalar) and value.code is code and value.kind is int:
                    least, most = max(low, value.low), min(high, value.high)
                    if least <= most:
                        self.variables[key] = dataclasses.replace(value, low=least, high=most)

    def _meet(
        self, entry: Variables, mark: int, arrivals: list[Arrival], statements: list[Any], sources: Sources = None
    ) -> None:
        """Add the statements that the arrivals come out of, and go on with the variables that they bring."""
        merger = Merger(self.builder, mark, sources)
        self.variables = {}
        for key in dict.fromkeys(key for arrival in arrivals for key in arrival.variables):
            bringing = [arrival for arrival in arrivals if key in arrival.variables]
            values = [arrival.variables[key] for arrival in bringing]
            if len(bringing) < len(arrivals):
                self._partial.add(key)
            if key in entry and all(value is entry[key] for value in values):
                self.variables[key] = entry[key]
                continue
            self.variables[key] = joined = merger.join(values, key[1])
            for arrival, value in zip(bringing, values, strict=True):
                arrival.block.extend(merger.assignments(joined, value))
        for arrival in arrivals:
            arrival.block.extend(arrival.jump)
        self.builder.block.extend([*merger.declarations, *statements])
        if not arrivals:
            raise Unreachable

    def jump(self, exit: Exit) -> None:
        if exit.region is self._exits[-1].region:
            jump = [exit.statement()]
        else:
            exit.flag = exit.flag or self.builder.fresh(BOOL, "leaving")
            jump = [ir.Assign(exit.flag, self.builder.literal(True, BOOL)), ir.Break()]
        exit.arrivals.append(Arrival(self.builder.block, self.variables, jump))
        raise Unreachable

    def _write(self, exits: list[Exit], write: Callable[[], None], ending: list[ir.Statement]) -> list[ir.Statement]:
        """Write a region, whose end leads to its last exit. Return the statements that pass on jumps out of it."""
        region, counts = exits[0].region, [len(each.arrivals) for each in self._exits]
        self._exits += exits
        try:
            with self.builder.inside(region), contextlib.suppress(Unreachable):
                write()
                exits[-1].arrivals.append(Arrival(region, self.variables, ending))
        finally:
            del self._exits[-len(exits) :]
        false = self.builder.literal(False, BOOL)
        region[:0] = [ir.Declare(each.flag, false, mutable=True) for each in exits if each.flag]
        return [
            ir.Branch(each.flag, [each.statement() if each.region is self._exits[-1].region else ir.Break()])
            for each, count in zip(self._exits, counts, strict=True)
            if each.flag and len(each.arrivals) > count
        ]

    def once(self, write: Callable[[Exit], None]) -> None:
        """Write statements that can jump to their own end."""
        entry, mark = self.variables, self.builder.mark()
        self.variables = dict(entry)
        end = Exit([])
        onward = self._write([end], lambda: write(end), [ir.Break()])
        if not onward and all(arrival.block is end.region for arrival in end.arrivals):
            self.builder.block.extend(end.region)
            if not end.arrivals:
                raise Unreachable
            self.variables = end.arrivals[0].variables
        else:
            self._meet(entry, mark, end.arrivals, [ir.Repeat(end.region), *onward])

    def _trial(self) -> Callable[[], None]:
        """Return a function that forgets the jumps, sites and arrays of the code that is written from now on."""
        builder, counts = self.builder, [len(each.arrivals) for each in self._exits]
        sites, arrays = len(builder.sites), dict(builder.arrays)

        def forget() -> None:
            for exit, count in zip(self._exits, counts, strict=True):
                del exit.arrivals[count:]
            del builder.sites[sites:]
            builder.arrays = dict(arrays)

        return forget

    def loop(self, opening: Opening, assigned: Iterable[Key], may_decline: bool = False) -> bool:
        """Write a loop again and again, until its variables can hold all that its rounds leave in them.

        It declines, and writes nothing, if the loop would be simpler with its first round taken out.
        """
        builder, entry, mark = self.builder, self.variables, self.builder.mark()
        seen = {key: [entry[key]] for key in assigned if is_number(entry.get(key))}
        forget, older = self._trial(), set(builder.arrays)
        for _ in range(_MOST_PASSES):
            merger, splits = Merger(builder, mark, widened=True), self.splits
            carried = {key: merger.join(values, key[1], len(values) == 1) for key, values in seen.items()}
            statement, write_round = opening()
            leave, again = Exit(statement.body), Exit(statement.body, ir.Continue)
            with builder.inside(statement.body):
                self.variables = entry | {key: merger.snapshot(value) for key, value in carried.items()}
            onward = self._write([leave, again], lambda: write_round(leave, again), [])  # noqa: B023
            arrivals, held = leave.arrivals + again.arrivals, entry | carried
            misfits = [key for key in entry if not _holds(merger, held[key], key, arrivals)]
            if not misfits:
                break
            for key in misfits:
                seen[key] = [entry[key], held[key], *_brought(key, arrivals)]
                if _has_array(seen[key], builder.arrays.keys() - older):
                    seen[key] = [Unusable(_ONE_ROUND)]
            forget()
        else:
            raise Refusal(f"the type of {misfits[0][1]!r} keeps changing from one round of this loop to the next")
        if may_decline and self.splits > splits and any(_settles(key, entry, again.arrivals) for key in carried):
            forget()
            self.variables = entry
            return False

        inner = Merger(builder, mark)
        new = dict.fromkeys(key for arrival in arrivals for key in arrival.variables if key not in entry)
        left = {key: inner.join(_brought(key, arrivals), key[1]) for key in new}
        for key, value in left.items():
            skipped = key in self._partial or len(_brought(key, again.arrivals)) < len(again.arrivals)
            if skipped and _has_array([value], builder.arrays.keys() - older):
                left[key] = Unusable(_ONE_ROUND)
        for birth in merger.births:  # they may now be what the last round made
            birth.last = now()
        for block, variables, jump in arrivals:
            for owner, joined in ((inner, left), (merger, carried)):
                for key in filter(variables.__contains__, joined):
                    block.extend(owner.assignments(joined[key], variables[key]))
            block.extend(jump)
        first = [each for key, value in carried.items() for each in merger.assignments(value, entry[key])]
        builder.block.extend([*merger.declarations, *inner.declarations, *first, statement, *onward])
        self.variables = held | left
        if isinstance(statement, ir.Repeat) and not leave.arrivals:
            raise Unreachable
        return True


def _brought(key: Key, arrivals: list[Arrival]) -> list[Value]:
    return [arrival.variables[key] for arrival in arrivals if key in arrival.variables]


def _has_array(values: list[Value], names: set[str]) -> bool:
    arrays = (each for each in contents(tuple(values)) if isinstance(each, Array))
    return any(getattr(home, "name", None) in names for array in arrays for home in array.homes)


def _holds(merger: Merger, joined: Value, key: Key, arrivals: list[Arrival]) -> bool:
    try:
        for value in _brought(key, arrivals):
            list(merger.assignments(joined, value))
    except Misfit:
        return False
    return True


def _settles(key: Key, entry: Variables, arrivals: list[Arrival]) -> bool:
    """Whether a variable has a type before the first round that it has after none."""
    later = [kind for value in _brought(key, arrivals) for kind in _kinds(value)]
    return bool(later) and not set(_kinds(entry[key])) <= set(later)


def _kinds(value: Value) -> list[Any]:
    if is_number(value):
        return kinds_of(value)
    parts = value if isinstance(value, tuple) else getattr(value, "fields", {}).values()
    return [(position, kind) for position, part in enumerate(parts) for kind in _kinds(part)]
