"""Closing the transports that a program leaves open, so that all that it sent arrives and no kernel outlives it."""

import atexit
import os
import sys
import threading
import weakref
from collections import deque

from baracuda.comm._transport import Transport
from baracuda.errors import CommError, Error

_open: dict[Transport, bool] = {}  # oldest first, which is the same order on every rank
_dropped: deque[Transport] = deque()


def track(owner: object, transport: Transport) -> None:
    """Have the transport closed at exit, or when another is tracked after its owner has gone."""
    while _dropped:
        if (dropped := _dropped.popleft()) in _open:
            # Closing may wait for the other ranks, whose collectors run at other times.
            threading.Thread(target=_close_quietly, args=(dropped,), daemon=True).start()
    _open[transport] = True
    weakref.finalize(owner, _dropped.append, transport).atexit = False


def close(transport: Transport) -> None:
    """Close it if it is open, and raise any failure that the program has not been told of."""
    if _open.pop(transport, False):
        transport.close()
        if transport.error is not None and not transport.error._raised:
            raise transport.error._again()


def _close_quietly(transport: Transport) -> None:
    try:
        close(transport)
    except Error as error:
        print(f"baracuda.comm: {error}", file=sys.stderr)


@atexit.register
def _close_all() -> None:
    try:
        for transport in list(_open):
            if hasattr(sys, "last_value") and not hasattr(sys, "ps1"):  # the program has ended in an exception
                transport.abort(CommError(f"rank {transport.rank} has ended")._again())
            _close_quietly(transport)
    finally:  # Ctrl-C
        for transport in list(_open):
            transport.abort(CommError(f"rank {transport.rank} has ended"))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_open.clear)  # they are the parent's
