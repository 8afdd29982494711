"""The transport between CPUs: every collective as messages between pairs of ranks, and NumPy's arithmetic.

MPI's own collectives cannot be given up on, and sum in an order of their choosing. Here a call returns when it is done.
Each line of work is a generator that yields the messages it waits for, so one thread can serve many at once.
"""

import contextlib
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Protocol, Self

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._engine.buffer import Failure
from baracuda._engine.engine import Engine
from baracuda._interrupts import call_under
from baracuda.comm._transport import SEND, TOKEN_BYTES, Transfer, Transport, describe
from baracuda.errors import CommError

COLLECTIVE, DIRECT = LANES = range(2)  # messages are in order within a lane, and the lanes do not hold each other up

_UFUNCS = {"sum": np.add, "prod": np.multiply, "min": np.minimum, "max": np.maximum}


class Message(Protocol):
    @property
    def peer(self) -> int | None: ...

    def advance(self) -> bool:
        """Do what can be done without waiting, and return whether that is all. Raise CommError if the peer is gone."""


class Links(Protocol):
    """Connections to every rank, this one included. One message at a time is under way to a peer in each lane."""

    def send(self, peer: int, lane: int, data: np.ndarray) -> Message: ...

    def receive(self, peer: int, lane: int, data: np.ndarray) -> Message: ...

    def pause(self, messages: Sequence[Any], waited: float) -> None:
        """Let a short time pass, or less if one of the messages can advance."""

    def split(self, transport: "HostTransport", color: int | None, members: Sequence[int]) -> "Links | None": ...

    def abort(self, error: CommError) -> None:
        """Let the peers know, if that can be done."""

    def close(self) -> None: ...


Strand = Iterator[list[Message]]


class HostTransport(Transport):
    def __init__(self, engine: Engine, rank: int, size: int, timeout: float, links: Links) -> None:
        super().__init__(engine, rank, size, timeout)
        self.links = links
        self._lock = threading.RLock()
        self._others = [each for each in range(size) if each != rank]

    @classmethod
    def launch(cls, batch: Mapping[Self, Sequence[Transfer]]) -> None:
        # The engine's lock is not kept, since the other ranks may be threads that need it.
        views = {transport: transport._expose(transfers) for transport, transfers in batch.items()}
        transports = sorted(batch, key=id)

        def exchange() -> None:
            with contextlib.ExitStack() as stack:
                strands = []
                for transport in transports:
                    transport.require_sound()
                    stack.enter_context(transport.or_abort())
                    strands += transport._strands(views[transport])
                complete(strands)

        try:
            call_under([each._lock for each in transports], exchange)
        except BaseException:
            for transport, transfers in batch.items():
                for each in transfers:
                    if each.target is not None and transport.error is not None:
                        each.target._buffer.note = Failure(transport.error)
            raise
        finally:
            for target in [each.target for transfers in batch.values() for each in transfers]:
                if target is not None:
                    target._buffer.version += 1  # for what other threads learned of the values meanwhile

    def _expose(self, transfers: Sequence[Transfer]) -> list[tuple[Transfer, Any, Any]]:
        def elements(array: DeviceArray | None, transfer: Transfer) -> np.ndarray | None:
            if array is None:
                return None
            memory = np.asarray(_Memory(array)) if array.size else np.empty(0, np.uint8)
            return memory.view(transfer.dtype)

        with self.engine.lock:
            self.engine.expose([each.source._buffer for each in transfers if each.source is not None], writes=False)
            self.engine.expose([each.target._buffer for each in transfers if each.target is not None])
            return [(each, elements(each.source, each), elements(each.target, each)) for each in transfers]

    def _strands(self, work: Sequence[tuple[Transfer, Any, Any]]) -> list[tuple["HostTransport", str, Strand]]:
        lines: dict[Any, list[tuple[Transfer, Any, Any]]] = {}
        for each in work:
            lines.setdefault(None if each[0].is_collective else (each[0].kind, each[0].peer), []).append(each)
        return [
            (self, describe([each[0] for each in items]), self._messages(items) if line else self._collectives(items))
            for line, items in lines.items()
        ]

    def _messages(self, work: Sequence[tuple[Transfer, Any, Any]]) -> Strand:
        for transfer, source, target in work:
            token, peer = self.token([transfer]), transfer.peer
            if transfer.kind == SEND:
                yield [self.links.send(peer, DIRECT, np.frombuffer(token, np.uint8))]
                yield [self.links.send(peer, DIRECT, source.view(np.uint8))]
            else:
                theirs = np.empty(TOKEN_BYTES, np.uint8)
                yield [self.links.receive(peer, DIRECT, theirs)]
                if theirs.tobytes() != token:
                    raise self.disagreement(peer, theirs.tobytes(), token)
                yield [self.links.receive(peer, DIRECT, target.view(np.uint8))]

    def _collectives(self, work: Sequence[tuple[Transfer, Any, Any]]) -> Strand:
        token = self.token([each[0] for each in work])
        tokens = np.empty((self.size, TOKEN_BYTES), np.uint8)
        yield self._exchange([np.frombuffer(token, np.uint8)] * self.size, tokens)
        for peer in self._others:
            if tokens[peer].tobytes() != token:
                raise self.disagreement(peer, tokens[peer].tobytes(), token)
        for transfer, source, target in work:
            yield from (self._move if transfer.op is None else self._reduce)(transfer, source, target)

    def _move(self, transfer: Transfer, source: Any, target: Any) -> Strand:
        kind, size = transfer.kind, self.size
        sends: Any = [None] * size
        receives: Any = [None] * size
        if kind == "gather":
            sends[transfer.peer] = source
        elif source is not None:
            sends = np.split(source, size) if kind in ("all_to_all", "scatter") else [source] * size
        if kind in ("broadcast", "scatter"):
            receives[transfer.peer] = target
        elif target is not None:
            receives = np.split(target, size)
        yield self._exchange(sends, receives)

    def _reduce(self, transfer: Transfer, source: np.ndarray, target: Any) -> Strand:
        """Each rank combines one part, in the order of the ranks, and then hands it to those that want it."""
        parts = np.array_split(source, self.size)
        terms = np.empty((self.size, len(parts[self.rank])), source.dtype)
        yield self._exchange(parts, terms)
        total = target if transfer.kind == "reduce_scatter" else terms[0]
        total[...] = terms[0]
        with np.errstate(all="ignore"):
            for term in terms[1:]:
                _UFUNCS[str(transfer.op)](total, term, out=total)
        if transfer.kind != "reduce_scatter":
            wanted = [transfer.kind == "all_reduce" or each == transfer.peer for each in range(self.size)]
            receives = [None] * self.size if target is None else np.array_split(target, self.size)
            yield self._exchange([total if each else None for each in wanted], receives)

    def _exchange(self, sends: Any, receives: Any) -> list[Message]:
        """Start to send and receive one array, or None, for each rank."""
        if receives[self.rank] is not None:
            receives[self.rank][...] = sends[self.rank]
        return [
            start(peer, COLLECTIVE, arrays[peer].view(np.uint8))
            for start, arrays in ((self.links.receive, receives), (self.links.send, sends))
            for peer in self._others
            if arrays[peer] is not None
        ]

    def share(self, data: bytes, width: int, what: str) -> list[bytes]:
        """Return every rank's bytes, which are at most ``width`` long. This makes no use of the engine."""
        rows = np.empty((self.size, width + 1), np.uint8)
        ours = np.frombuffer((data + b"\1").ljust(width + 1, b"\0"), np.uint8)
        with self._lock, self.or_abort():
            complete([(self, what, iter([self._exchange([ours] * self.size, rows)]))])
        return [row.tobytes().rstrip(b"\0")[:-1] for row in rows]

    def drain(self) -> None:
        pass

    def split(self, color: int | None, members: Sequence[int]) -> Transport | None:
        with self._lock, self.or_abort():
            links = self.links.split(self, color, members)
        if links is None:
            return None
        return HostTransport(self.engine, members.index(self.rank), len(members), self.timeout, links)

    def abort(self, error: CommError) -> None:
        if self.error is None and not self.closed:
            self.error = error
            self.links.abort(error)

    def close(self) -> None:
        with self._lock:
            self.closed = True
            self.links.close()


class _Memory:
    """The bytes of an exposed, C-contiguous array. It keeps them, whatever becomes of the array."""

    def __init__(self, array: DeviceArray) -> None:
        self._block = array._buffer.block
        place = array._address(), False
        self.__array_interface__ = {"version": 3, "shape": (array.nbytes,), "typestr": "|u1", "data": place}


def complete(strands: Sequence[tuple[HostTransport, str, Strand]]) -> None:
    """Run the strands to their ends, or raise."""
    start = time.monotonic()
    awaited: dict[int, list[Message]] = {number: [] for number in range(len(strands))}
    while True:
        for number, messages in list(awaited.items()):
            transport, what, strand = strands[number]
            transport.require_sound()
            left: list[Message] | None = messages
            while left is not None and not (left := [each for each in left if not each.advance()]):
                left = next(strand, None)
            if left is None:
                del awaited[number]
            elif time.monotonic() - start > transport.timeout:
                peers = sorted({each.peer for each in left if each.peer is not None})
                raise transport.late(what, " or ".join(f"rank {each}" for each in peers) or "another rank")
            else:
                awaited[number] = left
        if not awaited:
            return
        links = strands[next(iter(awaited))][0].links
        links.pause([each for messages in awaited.values() for each in messages], time.monotonic() - start)
