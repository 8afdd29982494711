"""What a communicator asks of NCCL, MPI or sockets: transfers of dense memory, and tokens that say what they are."""

import abc
import contextlib
import hashlib
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

from baracuda._array.core import DeviceArray
from baracuda._engine.engine import Engine
from baracuda.dtypes import DType
from baracuda.errors import ClosedError, CommError, CommMismatchError, CommTimeoutError

TOKEN_BYTES = 128
_DIGEST = 16
ABORTED = b"!" * TOKEN_BYTES  # what a rank that has given up sends in place of a token

SEND, RECV = "send", "recv"

# A wait asks again at once for this long, and then pauses for this share of the time so far, up to a bound in seconds.
_EAGER, _SHARE, _LONGEST_PAUSE = 2e-3, 1 / 32, 1e-3


class Transfer(NamedTuple):
    """One operation on C-contiguous arrays, whose bytes it takes as elements of ``dtype``.

    ``kind`` is the name of a communicator's method. A rank that sends or receives nothing lacks that array. The two do
    not overlap, except that they may be the same for "all_reduce", "reduce" and "broadcast".
    """

    kind: str
    label: str  # the user's call, as all ranks must have made it
    source: DeviceArray | None
    target: DeviceArray | None
    dtype: DType
    op: str | None
    peer: int  # or the root

    @property
    def is_collective(self) -> bool:
        return self.kind not in (SEND, RECV)


class Transport(abc.ABC):
    """One rank's end. After its first ``error`` it is aborted, and all that remains is to close it."""

    def __init__(self, engine: Engine, rank: int, size: int, timeout: float, check: bool = True) -> None:
        self.engine, self.rank, self.size, self.timeout = engine, rank, size, timeout
        self.check = check  # whether tokens are exchanged, and so counted
        self.family: object = None  # the same for ranks that were made together, in one process
        self.error: CommError | None = None
        self.closed = False
        self._counts: Counter[tuple[str, int] | None] = Counter()

    @classmethod
    @abc.abstractmethod
    def launch(cls, batch: Mapping[Self, Sequence[Transfer]]) -> None:
        """Start transfers together, after the pending work on their arrays."""

    @abc.abstractmethod
    def drain(self) -> None:
        """Wait until all that was launched has ended, well or not."""

    @abc.abstractmethod
    def split(self, color: int | None, members: Sequence[int]) -> "Transport | None":
        """Return the transport of these ranks, in this order. Every rank is known to be making this call."""

    @abc.abstractmethod
    def abort(self, error: CommError) -> None:
        """Give up, from any thread, unless that has already happened."""

    @abc.abstractmethod
    def close(self) -> None:
        """Finish what was launched, and free everything."""

    def register(self, array: DeviceArray) -> Callable[[], None]:
        """Make an array's memory known to the network, and return what undoes that."""
        return lambda: None

    def require_sound(self) -> None:
        if self.closed:
            raise ClosedError("this communicator is closed")
        if self.error is not None:
            raise self.error._again()

    @contextlib.contextmanager
    def or_abort(self) -> Iterator[None]:
        """Guard a block that cannot be left half done, since the ranks would then be out of step."""
        try:
            yield
        except CommError as error:
            self.abort(error._again())
            raise (self.error or error)._again() from None
        except BaseException as error:
            self.abort(CommError(f"rank {self.rank} aborted, as {type(error).__name__} cut a call short")._again())
            raise

    def late(self, what: str, absent: str = "another rank") -> CommTimeoutError:
        advice = "; one thread must make the calls of several ranks within `with baracuda.comm.group():`"
        return CommTimeoutError(
            f"rank {self.rank} of {self.size} gave up on {what} after {self.timeout:g} s: {absent} is dead, has not "
            f"made the matching call, or needs a longer `timeout`{advice if self.family else ''}"
        )

    def messages(self, kind: str, peer: int) -> int:
        """Return how many sends to a rank, or receives from it, have had a token."""
        return self._counts[kind, peer]

    def token(self, transfers: Sequence[Transfer]) -> bytes:
        """Return what the other ranks must also make of one send or receive, or of the collectives of one launch.

        It is numbered, so that an old one that is still in a network's buffers is never taken for it.
        """
        first = transfers[0]
        line = None if first.is_collective else (first.kind, first.peer)
        self._counts[line] += 1
        text = f"call {self._counts[line]}, {describe(transfers)}".encode()
        digest = hashlib.blake2b(text, digest_size=_DIGEST // 2).hexdigest().encode()
        return (digest + text).ljust(TOKEN_BYTES)[:TOKEN_BYTES]

    def disagreement(self, peer: int, theirs: bytes, ours: bytes) -> CommError:
        """Return the error for a token that is not the one expected."""
        if not theirs.startswith(b"call ", _DIGEST):
            return CommError(f"rank {self.rank} lost {_text(ours)}: rank {peer} has died or aborted")
        return CommMismatchError(
            f"ranks disagree: rank {self.rank} made {_text(ours)}, but rank {peer} made {_text(theirs)}"
        )


def _text(token: bytes) -> str:
    return token[_DIGEST:].decode(errors="replace").rstrip(" \0")


def describe(calls: Sequence[Any]) -> str:
    return calls[0].label if len(calls) == 1 else f"a group of {len(calls)}: {'; '.join(each.label for each in calls)}"


def polling() -> Iterator[float]:
    """Yield the seconds waited so far, for ever, with ever longer pauses."""
    start = time.monotonic()
    while True:
        waited = time.monotonic() - start
        yield waited
        if waited > _EAGER:
            time.sleep(min(waited * _SHARE, _LONGEST_PAUSE))
