"""From a checked call on arrays of any layout to transfers of dense memory, alone or in a group.

A collective is launched by the statement that makes it, and is never left on the tape. The tape drops what nobody
reads, runs a value again if that is cheaper than storing it, and waits for a read that one rank may never make. Any of
those would leave the other ranks waiting.
"""

import contextlib
import contextvars
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from baracuda._array.core import SCALAR, DeviceArray
from baracuda._array.elementwise import assign, blank, copy
from baracuda._array.operands import overlaps, stamp
from baracuda._compiler.layout import Shape, intern
from baracuda._engine.buffer import Failure, Mark
from baracuda._engine.doubts import is_foreign
from baracuda.comm._transport import RECV, SEND, Transfer, Transport, describe
from baracuda.comm._wire import Wire, wire_for
from baracuda.dtypes import UINT8, DType
from baracuda.errors import CaptureError, CommError, CommMismatchError

_AS_MOVES = {"all_reduce": "all_gather", "reduce": "gather", "reduce_scatter": "all_to_all"}
_IN_PLACE = ("all_reduce", "reduce", "broadcast")
_PLAIN = Wire(None, UINT8)
_UNFILLED = Failure(
    CommError("this array comes from a call in a group, and was used before the group ended, or the group failed")
)

# Holds the open group's calls. It is emptied at the end, since a task that began in the block keeps it.
_group: contextvars.ContextVar[Sequence[list["Call"]]] = contextvars.ContextVar("group", default=())


@dataclass
class Call:
    transport: Transport
    kind: str
    label: str
    x: DeviceArray | None  # None where this rank sends nothing
    out: DeviceArray | None
    shape: Shape | None  # of the result, or None where this rank gets none
    dtype: DType
    op: str | None = None
    peer: int = 0
    waits: bool = False
    # In a group: ``x`` as it was at the call, which is computed only if ``x`` is changed meanwhile.
    earlier: tuple[object, DeviceArray] | None = None
    placeholder: bool = False  # whether ``out`` is ours, and as yet unfilled
    version: int | None = None  # in a group: that of ``out``, if the result will replace any write to its buffer


@contextlib.contextmanager
def group() -> Iterator[None]:
    """Launch the block's calls together at its end, on any communicators. Only then do their results have values.

    Sends and receives in a group cannot wait for each other, and one thread may make the calls of several ranks. If the
    block raises, none is launched. An input that another library shares is read at the end, and others at their call.
    """
    if in_group():
        yield
        return
    holder: list[list[Call]] = [[]]
    reset = _group.set(holder)
    try:
        yield
    finally:
        calls = holder.pop()
        _group.reset(reset)
    _launch_group(calls)


def in_group() -> bool:
    return bool(_group.get())


def submit(call: Call) -> DeviceArray | None:
    """Launch a call, or add it to the open group, and return its result."""
    require_ready(call.transport)
    if not in_group():
        (result,) = _launch([call])
    else:
        if call.x is not None:
            # A copy of another library's memory would be made at once, so that is read when the group ends.
            call.earlier = None if is_foreign(call.x._buffer) else (stamp(call.x), copy(call.x))
        if call.out is None and call.shape is not None:
            layout = intern(call.transport.engine, call.dtype, call.shape)
            call.out, call.placeholder = DeviceArray._over(layout, note=_UNFILLED), True
        if (out := call.out) is not None and out.nbytes == out._buffer.layout.nbytes and not is_foreign(out._buffer):
            call.version = out._buffer.version
        _group.get()[0].append(call)
        result = call.out
    return result


def require_ready(transport: Transport) -> None:
    transport.require_sound()
    transport.engine.check_open()
    if transport.engine.capture is not None:
        with transport.engine.lock:  # the capture may be another thread's
            if transport.engine.capture is not None:
                raise CaptureError(
                    "a collective cannot be captured in a graph, since no timeout could watch its replays; call it "
                    "between two graphs"
                )


def _launch_group(calls: Sequence[Call]) -> None:
    for transport in dict.fromkeys(call.transport for call in calls):
        require_ready(transport)
    _compare_families(calls)
    _compare_messages(calls)
    for call in calls:
        if call.out is not None and call.version not in (None, call.out._buffer.version):
            _refuse_lost_write(call.out, call.label)
        if call.x is not None and call.earlier is not None and stamp(call.x) != call.earlier[0]:
            call.x = call.earlier[1]
        call.earlier = None
    unfilled = [call.out for call in calls if call.placeholder and call.out is not None]
    for engine in {each._layout.engine for each in unfilled}:
        engine.flush()  # what has used them too early fails now
    for call in calls:
        if call.x is not None and call.x._buffer.note is _UNFILLED:
            raise CommError(*_UNFILLED.cause.args)
    for each in unfilled:
        each._buffer.note = Mark.BLANK
    try:
        _launch(calls)
    except BaseException:
        for each in unfilled:
            if type(each._buffer.note) is not Failure:
                each._buffer.note = _UNFILLED
        raise
    for each in unfilled:
        each._flags = 0 if each.ndim else SCALAR


def _refuse_lost_write(out: DeviceArray, label: str) -> None:
    """A buffer's version also moves when it is exported, or spoiled by an earlier call."""
    note = out._buffer.note
    if not is_foreign(out._buffer) and (type(note) is not Failure or note.cause is _UNFILLED.cause):
        raise CommError(
            f"the result of {label} was written to before the group ended, and has no value until then; move that "
            "statement after the group"
        )


def _compare_families(calls: Sequence[Call]) -> None:
    """Ranks in one process write straight to each other's arrays, so they must be known to agree beforehand."""
    made: dict[Transport, list[Call]] = {}
    for call in calls:
        if call.transport.family is not None and call.kind not in (SEND, RECV):
            made.setdefault(call.transport, []).append(call)
    first: dict[object, Transport] = {}
    for transport, theirs in made.items():
        other = first.setdefault(transport.family, transport)
        if describe(made[other]) != describe(theirs):
            raise CommMismatchError(
                f"ranks disagree: rank {other.rank} made {describe(made[other])}, but rank {transport.rank} made "
                f"{describe(theirs)}"
            )


def _compare_messages(calls: Sequence[Call]) -> None:
    """So must a send and its receive, if both are here: NCCL would copy all that is sent to a shorter array."""
    numbers: dict[tuple[Transport, str, int], int] = {}
    halves: dict[object, Call] = {}
    for call in calls:
        transport, line = call.transport, (call.transport, call.kind, call.peer)
        if call.kind in (SEND, RECV) and transport.check:
            number = numbers[line] = numbers.get(line, transport.messages(call.kind, call.peer)) + 1
            ends = (transport.rank, call.peer) if call.kind == SEND else (call.peer, transport.rank)
            other = halves.setdefault((transport.family or transport, ends, number), call)
            if other.label != call.label:
                sent, expected = (call, other) if call.kind == SEND else (other, call)
                raise CommMismatchError(
                    f"ranks disagree: rank {ends[0]} sends {sent.label}, but rank {ends[1]} expects {expected.label}"
                )


def _launch(calls: Sequence[Call]) -> list[DeviceArray | None]:
    wires = [_wire(call) for call in calls]
    sources = [_source(call, wire) for call, wire in zip(calls, wires, strict=True)]
    users: dict[object, list[tuple[Call, DeviceArray]]] = {}
    for call, source in zip(calls, sources, strict=True):
        for array in (source, call.out):
            if array is not None:
                users.setdefault(_memory_of(array), []).append((call, array))

    batches: dict[type[Transport], dict[Transport, list[Transfer]]] = {}
    targets = []
    for call, wire, source in zip(calls, wires, sources, strict=True):
        direct = call.out is not None and wire.decode is None and _is_free(call, call.out, users)
        target = call.out if direct else _staging(call, wire, source)
        kind = _AS_MOVES[call.kind] if call.op and not wire.op else call.kind
        transfer = Transfer(kind, call.label, source, target, wire.dtype, wire.op, call.peer)
        batches.setdefault(type(call.transport), {}).setdefault(call.transport, []).append(transfer)
        targets.append(target)
    for kind_of_transport, batch in batches.items():
        kind_of_transport.launch(batch)

    results = list(map(_deliver, calls, wires, targets))
    for call in calls:
        # Another library would read its array without learning of a failure.
        if call.waits or (call.out is not None and is_foreign(call.out._buffer)):
            call.transport.drain()
            call.transport.require_sound()
    return results


def _wire(call: Call) -> Wire:
    return _PLAIN if call.op is None or call.x is None else wire_for(call.op, call.x.dtype, call.transport.size)


def _source(call: Call, wire: Wire) -> DeviceArray | None:
    if call.x is None:
        return None
    x = call.x if wire.encode is None else wire.encode(call.x)
    return x if x._layout.c_contiguous else copy(x, intern(x._layout.engine, x.dtype, x.shape))


def _memory_of(array: DeviceArray) -> object:
    """Return what is equal for arrays that may overlap."""
    return array._layout.engine if is_foreign(array._buffer) else array._buffer


def _is_free(call: Call, out: DeviceArray, users: dict[object, list[tuple[Call, DeviceArray]]]) -> bool:
    """Whether the transport can write straight to ``out``."""
    if not out._layout.c_contiguous:
        return False
    others = users[_memory_of(out)]
    same = [user is call and array._buffer is out._buffer and array._offset == out._offset for user, array in others]
    if sum(same) > 1 and call.kind not in _IN_PLACE:
        return False
    return not any(overlaps(out, array) for (_, array), own in zip(others, same, strict=True) if not own)


def _staging(call: Call, wire: Wire, source: DeviceArray | None) -> DeviceArray | None:
    if call.shape is None:
        return None
    shape = (call.transport.size, *call.shape) if call.op and not wire.op else call.shape
    return blank(intern(call.transport.engine, call.dtype if source is None else source.dtype, shape))


def _deliver(call: Call, wire: Wire, target: DeviceArray | None) -> DeviceArray | None:
    if target is None or target is call.out:
        return target
    result = target if wire.decode is None else wire.decode(target)
    if call.out is None:
        result._flags = 0 if result.ndim else SCALAR
        return result
    assign(call.out, result if result.shape == call.out.shape else result.reshape(call.out.shape))
    return call.out
