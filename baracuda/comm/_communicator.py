"""``Communicator``: checks each call's arguments, and works out its result's shape."""

import functools
import numbers
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Self

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import check_writable
from baracuda._compiler.layout import Shape
from baracuda._engine.section import Footprint
from baracuda._routines.arguments import whole_number
from baracuda._routines.creation import asarray, empty
from baracuda.comm import _calls, _joining, _lifetime
from baracuda.comm._calls import Call, submit
from baracuda.comm._transport import RECV, SEND, Transport
from baracuda.comm._wire import as_op, result_dtype
from baracuda.dtypes import UINT8, DType
from baracuda.errors import ArgumentError, ArgumentTypeError, CommError, DeviceError, DTypeError, ShapeError

DEFAULT_TIMEOUT = 300.0

MOST_INT = (1 << 31) - 1  # of the C ints that NCCL and MPI take


def as_timeout(timeout: Any) -> float:
    seconds = timeout.total_seconds() if hasattr(timeout, "total_seconds") else timeout
    if not isinstance(seconds, numbers.Real) or isinstance(seconds, bool):
        raise ArgumentTypeError(f"timeout must be a number of seconds, not {timeout!r}")
    if not float(seconds) > 0:
        raise ArgumentError(f"timeout must be more than 0 seconds, not {timeout!r}")
    return min(float(seconds), 1e6)  # sockets and threads refuse to wait for ever


class Communicator:
    """One rank of ``size``, which all pass the same bytes from ``unique_id()``. It returns when all have come.

    Every rank makes the same collective calls in the same order, with equal shapes and dtypes. A call returns a new
    array, or fills and returns ``out``, which may be its input. On a GPU it is queued on the current stream.

    A call that other ranks do not answer within ``timeout`` seconds raises ``CommTimeoutError``, and so does reading
    anything that was computed from it. ``check=False`` saves a GPU the two small exchanges that compare the ranks'
    calls and confirm each result; all ranks must then pass it.
    """

    __module__ = "baracuda.comm"

    def __init__(
        self,
        unique_id: bytes,
        rank: int,
        size: int,
        *,
        device: Any = None,
        timeout: float = DEFAULT_TIMEOUT,
        check: bool = True,
    ) -> None:
        size = whole_number(size, "size", 1, MOST_INT)
        rank, timeout = whole_number(rank, "rank", 0, size - 1), as_timeout(timeout)
        self._adopt(_joining.join(unique_id, _joining.engine_for(device), rank, size, timeout, bool(check)))

    @classmethod
    def _over(cls, transport: Transport) -> Self:
        made = cls.__new__(cls)
        made._adopt(transport)
        return made

    def _adopt(self, transport: Transport) -> None:
        self._transport = transport
        self._registrations: set[Registration] = set()
        _lifetime.track(self, transport)

    @property
    def rank(self) -> int:
        """This rank's number, from 0."""
        return self._transport.rank

    @property
    def size(self) -> int:
        """The number of ranks."""
        return self._transport.size

    @property
    def device(self) -> str:
        """Where this rank's arrays must be."""
        return self._transport.engine.name

    @property
    def timeout(self) -> float:
        """The seconds that a call waits for the other ranks. It may be set."""
        return self._transport.timeout

    @timeout.setter
    def timeout(self, timeout: float) -> None:
        self._transport.timeout = as_timeout(timeout)

    def all_reduce(self, x: Any, op: str = "sum", *, out: DeviceArray | None = None) -> DeviceArray:
        """Give every rank the elementwise "sum", "prod", "min", "max" or "mean" of all the ranks' arrays."""
        x = self._array(x)
        return self._reduction("all_reduce", x, op, out, x.shape)

    def reduce(self, x: Any, op: str = "sum", root: int = 0, *, out: DeviceArray | None = None) -> DeviceArray | None:
        """As ``all_reduce``, for ``root`` alone. The others get None, and their ``out`` is left as it is."""
        x, root = self._array(x), self._rank(root, "root")
        return self._reduction("reduce", x, op, out, x.shape if root == self.rank else None, root)

    def reduce_scatter(self, x: Any, op: str = "sum", *, out: DeviceArray | None = None) -> DeviceArray:
        """Give rank ``i`` part ``i`` of ``split(all_reduce(x, op), size)``."""
        x = self._array(x)
        return self._reduction("reduce_scatter", x, op, out, self._part(x))

    def broadcast(self, x: Any, root: int = 0, *, out: DeviceArray | None = None) -> DeviceArray:
        """Give every rank the root's array. Elsewhere ``x``, or if it is None ``out``, gives a shape and dtype."""
        return self._from_root("broadcast", x, root, out)

    def scatter(self, x: Any, root: int = 0, *, out: DeviceArray | None = None) -> DeviceArray:
        """Give rank ``i`` part ``i`` of the root's ``split(x, size)``. Elsewhere ``x`` is as in ``broadcast``."""
        return self._from_root("scatter", x, root, out)

    def all_gather(self, x: Any, *, out: DeviceArray | None = None) -> DeviceArray:
        """Give every rank the ``stack`` of all the ranks' arrays. ``out`` may have their concatenation's shape."""
        return self._gathering("all_gather", x, out, None)

    def gather(self, x: Any, root: int = 0, *, out: DeviceArray | None = None) -> DeviceArray | None:
        """As ``all_gather``, for ``root`` alone. The others get None."""
        return self._gathering("gather", x, out, self._rank(root, "root"))

    def all_to_all(self, x: Any, *, out: DeviceArray | None = None) -> DeviceArray:
        """Give rank ``i`` the concatenation of part ``i`` of every rank's ``split(x, size)``."""
        x = self._array(x)
        self._part(x)
        return self._submit("all_to_all", _label("all_to_all", x.dtype, x.shape), x, out, x.shape, x.dtype)

    def send(self, x: Any, peer: int) -> None:
        """Send an array to a rank, which calls ``recv``. Two ranks that send to each other do so in a ``group``."""
        x = self._array(x)
        self._submit(SEND, _label("a message", x.dtype, x.shape), x, None, None, x.dtype, peer=self._peer(peer))

    def recv(self, out: DeviceArray, peer: int) -> DeviceArray:
        """Fill ``out`` with the next array that a rank sends to this one, and return it."""
        check_writable(out)
        label = _label("a message", out.dtype, out.shape)
        return self._submit(RECV, label, None, out, out.shape, out.dtype, peer=self._peer(peer))

    def send_recv(self, x: Any, dest: int, source: int, *, out: DeviceArray | None = None) -> DeviceArray:
        """Send to one rank while receiving from another, into ``out`` or a new array like ``x``."""
        x, dest, source = self._array(x), self._rank(dest, "dest"), self._rank(source, "source")
        if out is not None:
            check_writable(out)
            self._require_here(out)
        like = x if out is None else out
        with self.group():
            self.send(x, dest)
            label = _label("a message", like.dtype, like.shape)
            return self._submit(RECV, label, None, out, like.shape, like.dtype, peer=source)

    def barrier(self) -> None:
        """Return when every rank has called this, and the collectives before it have ended."""
        x = empty(1, UINT8, device=self.device)
        x[...] = 0
        submit(Call(self._transport, "all_reduce", "barrier", x, x, x.shape, UINT8, "max", waits=True))

    def group(self) -> AbstractContextManager[None]:
        """The same as ``baracuda.comm.group()``."""
        return _calls.group()

    def split(self, color: int | None, key: int = 0) -> "Communicator | None":
        """Return a communicator of the ranks that pass this ``color``, in the order of ``key`` and then of rank.

        Every rank calls it. One that passes None joins none, and gets None.
        """
        self._require_no_group("split")
        color = None if color is None else whole_number(color, "color", 0, MOST_INT)
        key = whole_number(key, "key", -MOST_INT - 1, MOST_INT)
        ours = self._array(np.array([-1 if color is None else color, key]))
        choices = self._submit("all_gather", "split", ours, None, (self.size, 2), ours.dtype).tolist()
        members = [rank for rank, (theirs, _) in enumerate(choices) if theirs == color]
        child = self._transport.split(color, sorted(members, key=lambda rank: choices[rank][1]))
        return None if child is None else self._over(child)

    def register(self, x: DeviceArray) -> "Registration":
        """Let NCCL send and receive straight from an array's memory, where the hardware can. It changes no result."""
        if not isinstance(x, DeviceArray):
            raise ArgumentTypeError(f"only a DeviceArray can be registered, not {type(x).__name__}")
        self._require_here(x)
        _calls.require_ready(self._transport)
        return Registration(self, x)

    def synchronize(self) -> None:
        """Wait for this rank's calls so far, and raise if the communicator has failed."""
        self._require_no_group("synchronize")
        self._transport.drain()
        self._transport.require_sound()

    def close(self) -> None:
        """Finish this rank's calls, and free the communicator. It raises a failure that nothing has raised yet."""
        self._require_no_group("close")
        self._free()

    def finalize(self) -> None:
        """NCCL's name for ``close``."""
        self.close()

    def abort(self) -> None:
        """Give up on the calls that have not ended, and close. Their results then raise. Any thread may call this."""
        self._transport.abort(CommError(f"the communicator of rank {self.rank} was aborted")._again())
        if self._transport.error is not None:
            self._transport.error._raised = True
        self._free()

    def _free(self) -> None:
        try:
            for registration in list(self._registrations):
                registration.close()
        finally:
            _lifetime.close(self._transport)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        if kind is None:
            self.close()
        else:
            self.abort()

    def __reduce__(self) -> Any:
        raise ArgumentTypeError("a communicator cannot be copied or sent to another process; each rank makes its own")

    def __repr__(self) -> str:
        state = ", closed" if self._transport.closed else ", aborted" if self._transport.error else ""
        return f"<Communicator: rank {self.rank} of {self.size} on {self.device}{state}>"

    def _reduction(
        self, kind: str, x: DeviceArray, op: str, out: Any, shape: Shape | None, root: int | None = None
    ) -> Any:
        if isinstance(op, DeviceArray):
            raise ArgumentTypeError(f"the second argument of {kind} is the operation; pass an output as out=")
        op = as_op(op)
        label = _label(f"{kind} ({op})", x.dtype, x.shape, root)
        return self._submit(kind, label, x, out, shape, result_dtype(op, x.dtype), op, root or 0)

    def _from_root(self, kind: str, x: Any, root: int, out: Any) -> DeviceArray:
        root = self._rank(root, "root")
        if x is not None:
            x = self._array(x)
            shape, dtype = self._part(x) if kind == "scatter" else x.shape, x.dtype
        elif root == self.rank or out is None:
            raise ArgumentError(f"{kind} needs x on the root, and elsewhere x or out to give the shape and dtype")
        else:
            check_writable(out)
            shape, dtype = out.shape, out.dtype
        label = _label("scatter, in parts" if kind == "scatter" else kind, dtype, shape, root)
        return self._submit(kind, label, x if root == self.rank else None, out, shape, dtype, peer=root)

    def _gathering(self, kind: str, x: Any, out: Any, root: int | None) -> Any:
        x = self._array(x)
        shape = (self.size, *x.shape)
        if x.ndim and isinstance(out, DeviceArray) and out.shape == (self.size * len(x), *x.shape[1:]):
            shape = out.shape
        label = _label(kind, x.dtype, x.shape, root)
        return self._submit(kind, label, x, out, shape if root in (None, self.rank) else None, x.dtype, peer=root or 0)

    def _submit(
        self,
        kind: str,
        label: str,
        x: DeviceArray | None,
        out: Any,
        shape: Shape | None,
        dtype: DType,
        op: str | None = None,
        peer: int = 0,
    ) -> Any:
        if shape is None:
            out = None
        elif out is not None:
            check_writable(out)
            self._require_here(out)
            if out.shape != shape:
                raise ShapeError(f"the result of {kind} has shape {shape}, but out has shape {out.shape}")
            if out.dtype != dtype:
                raise DTypeError(f"the result of {kind} is {dtype}, but out is {out.dtype}")
        return submit(Call(self._transport, kind, label, x, out, shape, dtype, op, peer))

    def _array(self, x: Any) -> DeviceArray:
        if not isinstance(x, DeviceArray):
            return asarray(x, device=self.device)
        self._require_here(x)
        return x

    def _require_here(self, x: DeviceArray) -> None:
        if (engine := x._layout.engine) is not self._transport.engine:
            engine.check_open()
            self._transport.engine.check_open()
            raise DeviceError(
                f"the array is on {engine.name}, but rank {self.rank} is on {self.device}; move it with to_device"
            )

    def _part(self, x: DeviceArray) -> Shape:
        if not x.ndim or len(x) % self.size:
            raise ShapeError(
                f"an array of shape {x.shape} cannot be split along its first axis among {self.size} ranks"
            )
        return len(x) // self.size, *x.shape[1:]

    def _rank(self, rank: Any, name: str) -> int:
        return whole_number(rank, name, 0, self.size - 1)

    def _peer(self, peer: Any) -> int:
        peer = self._rank(peer, "peer")
        if peer == self.rank and not _calls.in_group():
            raise ArgumentError(f"rank {peer} would wait for itself; put the send and the recv in one group")
        return peer

    def _require_no_group(self, name: str) -> None:
        if _calls.in_group():
            raise ArgumentError(
                f"{name} waits for calls that a group launches only at its end; call it after the group"
            )


def _label(what: str, dtype: DType, shape: Shape, root: int | None = None) -> str:
    return f"{what} of {_name_of(dtype)} {shape}" + ("" if root is None else f" with root {root}")


@functools.cache
def _name_of(dtype: DType) -> str:
    return dtype.name  # which takes NumPy microseconds


class Registration:
    """Keeps an array's memory in place, and known to NCCL, until it or its communicator is closed."""

    __module__ = "baracuda.comm"

    def __init__(self, communicator: Communicator, array: DeviceArray) -> None:
        engine = array._layout.engine
        self._open = communicator._registrations
        self._footprint = Footprint()  # or an assignment might give the array new memory
        with engine.lock:
            engine.expose([array._buffer], writes=False)
            self._footprint.hold(array._buffer, True)
            self._block = array._buffer.block
            self._undo: Callable[[], None] = communicator._transport.register(array) if array.size else lambda: None
        self._open.add(self)

    def close(self) -> None:
        """Wait for the communicator's calls, and let the memory go. Closing twice is harmless."""
        if self in self._open:
            self._open.discard(self)
            try:
                self._undo()
            finally:
                self._footprint.release()
                self._block = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
