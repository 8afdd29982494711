"""Looping over ranges, arrays and tuples, and while a condition holds."""

import ast
import enum
import functools
from collections.abc import Callable, Sequence
from typing import Any

from baracuda._compiler import ir
from baracuda.dtypes import BOOL
from baracuda.errors import ArgumentError
from baracuda.lang._front import arithmetic, arrays, structs
from baracuda.lang._front.flow import Exit, Key
from baracuda.lang._front.interpreter import Interpreter
from baracuda.lang._front.values import (
    Array,
    Host,
    Range,
    Refusal,
    Scalar,
    Series,
    Value,
    as_tuple,
    bounds,
    constant,
    describe,
)

# Writes one round, given its item and the ways out of the loop and out of the round.
Round = Callable[[Value, Exit, Exit], None]

_MOST_UNROLLED = 4096
_BRIEF = 1 << 12  # rounds, in which a loop need not look for Ctrl-C


def series(t: Interpreter, value: Value) -> Series:
    """Return anything that can be looped over, by position."""
    operate = functools.partial(arithmetic.operate, t)
    value = arithmetic.present(t, value)
    if isinstance(value, Series):
        return value
    if isinstance(value, Range):
        start, step = value.start, value.step
        count = arrays.count_of(t, start, value.stop, step)
        return Series(count, lambda k, use: use(operate("add", start, operate("multiply", k, step))))
    if isinstance(value, Array) and value.shape:
        return Series(value.shape[0], lambda k, use: use(subscript(t, value, k, checked=False)))
    if (method := structs.special(t, value, "__iter__")) is not None:
        return series(t, t.call(method))
    value = as_tuple(value)
    if isinstance(value, tuple | str) or (isinstance(value, type) and issubclass(value, enum.Enum)):
        latest = t.hold(listed := tuple(value))
        return Series(len(listed), lambda k, use: use(arithmetic.pick(t, k, latest())), unrolled=True)
    advice = "; pass a tuple" * isinstance(value, Host)
    raise Refusal(f"a kernel cannot loop over {describe(value)}{advice}")


def subscript(t: Interpreter, array: Array, key: Value, checked: bool) -> Value:
    """Return an array's element, or a view of it."""
    view = arrays.view(t, array, key, checked)
    return t.builder.scalar(arrays.element(t.builder, view)) if arrays.names_element(array, key) else view


def items(t: Interpreter, value: Value, what: str = "the number of items") -> tuple[Value, ...]:
    """Return all the items of something whose length is known at compile time."""
    if isinstance(value, tuple):
        return tuple(value)
    whole, block = series(t, value), t.builder.block
    found: list[Callable[..., Value]] = []

    def keep(item: Value) -> None:
        if t.builder.block is not block:
            raise Refusal(f"{what} must be known at compile time, but here it depends on a condition or a length")
        found.append(t.hold(item))

    for position in _positions(whole, what):
        whole.visit(position, keep)
    return tuple(each(last=True) for each in found)


def _positions(whole: Series, what: str) -> range:
    count = constant(whole.count, what)
    if count > _MOST_UNROLLED:
        raise Refusal(f"{count:,} items are too many to write out one by one; the most is {_MOST_UNROLLED:,}")
    return range(count)


def for_each(t: Interpreter, iterable: Value, write: Round, assigned: Sequence[Key] = ()) -> None:
    """``assigned`` are the variables that rounds are expected to change, which saves finding that out."""
    if isinstance(iterable, Range):
        if bounds(iterable.step)[0] >= 0:
            _count(t, iterable.start, iterable.stop, iterable.step, write, assigned)
            return
        if bounds(iterable.step)[1] < 0:
            _count_down(t, iterable, write, assigned)
            return
    whole = series(t, iterable)

    def visit(position: Value, leave: Exit, again: Exit) -> None:
        if whole.irregular:
            whole.visit(position, lambda item: t.once(functools.partial(write, item, leave)))
        else:
            whole.visit(position, lambda item: write(item, leave, again))

    def unroll(leave: Exit) -> None:
        for position in _positions(whole, "the length of a loop that is unrolled"):
            t.once(functools.partial(visit, position, leave))

    if whole.unrolled:
        t.once(unroll)
    else:
        _count(t, 0, whole.count, 1, visit, assigned)


def _count_down(t: Interpreter, steps: Range, write: Round, assigned: Sequence[Key]) -> None:
    negative = functools.partial(arithmetic.operate, t, "negative")

    def mirrored(counter: Value, leave: Exit, again: Exit) -> None:
        write(negative(counter), leave, again)

    _count(t, negative(steps.start), negative(steps.stop), negative(steps.step), mirrored, assigned)


def _count(t: Interpreter, start: Value, stop: Value, step: Value, write: Round, assigned: Sequence[Key]) -> None:
    builder = t.builder
    if bounds(start)[0] >= bounds(stop)[1]:
        return

    def rolled(first: Value, may_decline: bool) -> bool:
        low, high = bounds(first)[0], bounds(stop)[1] - 1
        # The counter takes one step past the end.
        dtype = builder.storage(int, min(low, bounds(stop)[0]), max(high + bounds(step)[1], bounds(first)[1]))
        ends = [builder.let(builder.convert(each, dtype)) for each in (first, stop, step)]

        def opening() -> Any:
            loop = ir.Loop(builder.fresh(dtype, "k"), ends[0], ends[1], ends[2])

            def write_round(leave: Exit, again: Exit) -> None:
                if high - low > _BRIEF:
                    _poll(t)
                write(builder.integer(loop.counter, low, max(low, high)), leave, again)

            return loop, write_round

        return t.loop(opening, assigned, may_decline)

    def peeled(leave: Exit) -> None:
        t.choose(arithmetic.operate(t, "less", start, stop), lambda: None, lambda: t.jump(leave))
        t.once(functools.partial(write, start, leave))
        rolled(arithmetic.operate(t, "add", start, step), False)

    if not rolled(start, True):
        t.once(peeled)


def repeat(t: Interpreter, write: Callable[[Exit, Exit], None], assigned: Sequence[Key]) -> None:
    """Write rounds until one of them leaves."""

    def write_round(leave: Exit, again: Exit) -> None:
        _poll(t)
        write(leave, again)

    def opening() -> Any:
        return ir.Repeat(), write_round

    def peeled(leave: Exit) -> None:
        t.once(functools.partial(write, leave))
        t.loop(opening, assigned)

    if not t.loop(opening, assigned, may_decline=True):
        t.once(peeled)


def _poll(t: Interpreter) -> None:
    if "interrupts" in t.builder.dialect.features:
        t.builder.add(ir.Branch(ir.call(BOOL, "lang::interrupted"), [ir.Return()]))


def make_range(t: Interpreter, *ends: Value) -> Range:
    if not 1 <= len(ends) <= 3:
        raise Refusal(f"range() takes one to three integers, not {len(ends)}")
    numbers = [arithmetic.integer(t, each, "an argument of range()") for each in ends]
    start, stop, step = (0, numbers[0], 1) if len(ends) == 1 else (*numbers, 1)[:3]
    zero, message = arithmetic.operate(t, "equal", step, 0), "range() arg 3 must not be zero"
    if zero is True:
        raise Refusal(message)
    if isinstance(zero, Scalar):
        # Even an unchecked kernel tests this, since the loop would never end.
        t.builder.fail_if(zero.code, ArgumentError, message)
        if bounds(step)[0] == 0:
            step = arithmetic.operate(t, "maximum", step, 1)
    return Range(start, stop, step)


def keys_assigned(t: Interpreter, names: list[str]) -> list[Key]:
    return [key for key in map(t.key_of, names) if key is not None]


def target_names(generators: list[ast.comprehension]) -> frozenset[str]:
    return frozenset(each.id for part in generators for each in ast.walk(part.target) if isinstance(each, ast.Name))
