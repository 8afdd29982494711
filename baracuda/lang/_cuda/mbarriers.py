"""Barriers in shared memory, which count threads that arrive and bytes that are copied."""

import dataclasses
from typing import Any

from baracuda._compiler import ir
from baracuda.dtypes import BOOL, INT32, INT64, UINT64
from baracuda.errors import DeadlockError
from baracuda.lang._cuda import clusters, operands
from baracuda.lang._front import arithmetic, arrays
from baracuda.lang._front.builder import LOG
from baracuda.lang._front.interpreter import Interpreter
from baracuda.lang._front.intrinsics import intrinsic
from baracuda.lang._front.values import Refusal, Value, constant
from baracuda.lang._threads import require_threads

HEADER = "lang/mbarriers.cuh"
_MOST = (1 << 20) - 1  # arrivals or bytes
_PATIENCE = 10.0  # seconds


@dataclasses.dataclass(frozen=True)
class MBarrier:
    """What ``mbarrier`` returns. Its phases are numbered from 0.

    One ends when it has had all its arrivals, and all the bytes that they announced have been copied.
    """

    _memory: Any

    def __getitem__(self, index: Any) -> "MBarrier":
        """Return one of an array of barriers."""
        return MBarrier(self._memory[(*index, ...) if isinstance(index, tuple) else (index, ...)])

    def arrive(self, expect_bytes: Any = None, rank: Any = None) -> None:
        """Count one arrival, and have the phase wait for so many more bytes. ``rank`` names another block's barrier."""
        _arrive(self, expect_bytes, rank)

    def wait(self, phase: Any = 0, timeout: float | None = None) -> None:
        """Wait for the end of a phase, which is the current one or the one before. Only its parity matters.

        After ``timeout`` seconds it is a DeadlockError. That is 10 by default, or never in a kernel that is unchecked.
        """
        _wait(self, phase, timeout)

    def test(self, phase: Any = 0) -> Any:
        """Return whether a phase has ended, after a short wait at most."""
        return _test(self, phase)


@intrinsic("tma", 90)
def mbarrier(t: Interpreter, arrivals: Any = 1, shape: Any = ()) -> Any:
    """Return an ``MBarrier`` whose phases each take so many arrivals, or an array of them.

    All of the block's threads call this, once, and wait for each other in it.
    """
    require_threads(t)
    builder, memory = t.builder, arrays.named(arrays.declare(t, shape, UINT64, "shared"), "mbarrier")
    count = builder.convert(arrays.product(builder, memory.shape, INT32), INT32)
    builder.headers[HEADER] = None
    arrivals = operands.within(t, arrivals, 1, _MOST, "the arrivals of an mbarrier")
    builder.run("lang::mbarrier_init", arrays.element(builder, memory), count, arrivals)
    return operands.struct(t, MBarrier, _memory=memory)


def memory_of(t: Interpreter, barrier: Value) -> Any:
    memory = operands.fields_of(t, barrier, MBarrier, "a barrier")["_memory"]
    if memory.shape:
        raise Refusal("this is an array of mbarriers; index it")
    return memory


def place_of(t: Interpreter, barrier: Value) -> ir.Expression:
    return arrays.element(t.builder, memory_of(t, barrier))


def _parity(t: Interpreter, phase: Value) -> ir.Expression:
    return t.builder.convert(arithmetic.operate(t, "bitwise_and", arithmetic.integer(t, phase, "a phase"), 1), INT32)


@intrinsic()
def _arrive(t: Interpreter, barrier: Any, nbytes: Any, rank: Any) -> None:
    expected = [] if nbytes is None else [operands.within(t, nbytes, 0, _MOST, "expect_bytes")]
    if rank is None:
        t.builder.run("lang::mbarrier_arrive", place_of(t, barrier), *expected)
    else:
        t.builder.run("lang::mbarrier_arrive_in", place_of(t, barrier), clusters.checked_rank(t, rank), *expected)


@intrinsic()
def _test(t: Interpreter, barrier: Any, phase: Any) -> Any:
    return t.builder.scalar(t.builder.call(BOOL, "lang::mbarrier_test", place_of(t, barrier), _parity(t, phase)), bool)


@intrinsic()
def _wait(t: Interpreter, barrier: Any, phase: Any, timeout: Any) -> None:
    builder, place, parity = t.builder, place_of(t, barrier), _parity(t, phase)
    if timeout is None and not t.request.checked:
        builder.run("lang::mbarrier_wait", place, parity)
        return
    seconds = _PATIENCE if timeout is None else constant(timeout, "a timeout")
    if not 0 <= seconds <= 1e9:
        raise Refusal(f"a timeout is from 0 to 1e9 seconds, not {seconds}")
    patience = builder.literal(int(seconds * 1e9), INT64)
    gave_up = builder.let(builder.call(BOOL, "lang::mbarrier_wait", place, parity, patience, LOG))
    text = f"deadlock: an mbarrier lacked arrivals or bytes for {seconds:g} s, in a phase of parity {{}}"
    builder.fail_if(gave_up, DeadlockError, text, parity)
