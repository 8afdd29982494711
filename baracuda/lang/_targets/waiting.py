"""Loops in which a thread may be waiting for another, and what each kind of target must add to them."""

import copy
from collections.abc import Callable

import numpy as np

from baracuda._compiler import ir
from baracuda.dtypes import BOOL, INT32, UINT32, UINT64, DType
from baracuda.lang._front import pruning
from baracuda.lang._front.builder import LOG, compare

# Given a loop and a counter of its own, returns what must begin each round.
Opening = Callable[[ir.Repeat, ir.Local], list[ir.Statement]]

_OBSERVERS = ("lang::atomic", "lang::mbarrier_test")
_PATIENCE = 1 << 12  # rounds between two looks at the log, which may be in the host's memory


def with_turns(body: list[ir.Statement]) -> tuple[list[ir.Statement], bool]:
    """Have each such loop give way to a block's other threads on the CPU. Also return whether there is any."""
    read = {id(each) for each in pruning.expressions(body)}

    def opening(loop: ir.Repeat, before: ir.Local) -> list[ir.Statement]:
        state = _waiting_state(loop, read)
        return [] if state is None else [ir.Evaluate(ir.call(None, "lang::spin", before, *state))]

    return _with_openings(body, UINT64, opening)


def giving_up(function: ir.Function, error: ir.Expression | None = None) -> ir.Function:
    """Have each such loop end once there is an error. The thread that met it has returned, and may hold a lock.

    ``error`` is a uint32 that is zero until then. By default it is the first word of the log.
    """
    if not any(isinstance(each, ir.Fail) for each in pruning.walk(function.body)):
        return function
    read = {id(each) for each in pruning.expressions(function.body)}
    zero, one, patience = (ir.Constant(UINT32, False, np.uint32(each)) for each in (0, 1, _PATIENCE))
    if error is None:
        error = ir.call(UINT32, "lang::atomic_load", ir.element(LOG, ir.Constant(INT32, False, np.int32(0))))

    def opening(loop: ir.Repeat, rounds: ir.Local) -> list[ir.Statement]:
        if not _observes(loop, read):
            return []
        look = ir.Branch(compare("!=", error, zero), [ir.Return()])
        due = compare("==", ir.Binary(UINT32, False, "%", rounds, patience), zero)
        return [ir.Assign(rounds, ir.Binary(UINT32, False, "+", rounds, one)), ir.Branch(due, [look])]

    return function._replace(body=_with_openings(function.body, UINT32, opening)[0])


def _with_openings(body: list[ir.Statement], dtype: DType, opening: Opening) -> tuple[list[ir.Statement], bool]:
    counters: list[ir.Local] = []

    def rewritten(block: list[ir.Statement]) -> list[ir.Statement]:
        result: list[ir.Statement] = []
        for statement in block:
            if isinstance(statement, ir.Branch | ir.Loop | ir.Repeat):
                original, statement = statement, copy.copy(statement)
                statement.body = rewritten(statement.body)
                counter = ir.Local(dtype, False, f"round{len(counters)}")
                if isinstance(statement, ir.Branch):
                    statement.otherwise = rewritten(statement.otherwise)
                elif isinstance(original, ir.Repeat) and (first := opening(original, counter)):
                    counters.append(counter)
                    result.append(ir.Declare(counter, ir.Constant(dtype, False, dtype.type(0)), mutable=True))
                    statement.body[:0] = first
            result.append(statement)
        return result

    return rewritten(body), bool(counters)


def _observes(loop: ir.Repeat, read: set[int]) -> bool:
    """Whether a loop uses what an atomic operation, or the test of an mbarrier, finds."""
    return any(
        isinstance(each.value, ir.Call) and each.value.function.startswith(_OBSERVERS) and id(each.local) in read
        for each in pruning.walk(loop.body)
        if isinstance(each, ir.Declare)
    )


def _waiting_state(loop: ir.Repeat, read: set[int]) -> list[ir.Expression] | None:
    """If a loop may be waiting, return whether it stores, and then the variables that it changes."""
    if not any(
        isinstance(each, ir.Call) and each.function == "lang::interrupted"
        for each in pruning.expressions(loop.body[:1])
    ):
        return None  # it has one round, and stands for a jump
    statements = list(pruning.walk(loop.body))
    inner = {id(each.local) for each in statements if isinstance(each, ir.Declare)}
    targets = {id(each.target): each.target for each in statements if isinstance(each, ir.Assign)}
    carried = [each for key, each in targets.items() if isinstance(each, ir.Local) and key not in inner]
    stores = any(isinstance(each, ir.Element) for each in targets.values())
    waits = _observes(loop, read) or not (carried or stores)
    return [ir.Constant(BOOL, False, np.bool_(stores)), *carried] if waits else None
