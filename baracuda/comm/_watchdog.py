"""Watches launched collectives, and gives up on one that is late, or about which the ranks disagree.

A collective's kernel waits for its peers for ever, and so does whatever waits for that kernel, perhaps while holding a
lock of the driver's. So nothing here calls CUDA: the device reports by writing to host memory.
"""

import contextlib
import sys
import threading
import time
from collections import deque
from collections.abc import Callable

import numpy as np

from baracuda._interrupts import give_way
from baracuda.comm._transport import ABORTED, Transport, polling
from baracuda.errors import CommError

STARTED, ENDED = 1, 2

_PERIOD = 0.005
_LINGER = 0.25  # how long the thread outlasts its work, since starting one takes longer than a collective
_LAST_WORDS = 0.05  # for a token to arrive whole, and for ours to get out before the connections are cut
_AFTER_CRASH = 5.0  # the timeout once the program has ended in an exception
_HEALTH_PERIOD = 1.0


class Ticket:
    """One launch: an ``Outcome`` for the engine. Its arrays view the host memory that the device uses."""

    def __init__(self, watchdog: "Watchdog", number: int, what: str, progress: np.ndarray) -> None:
        self.source: object = watchdog
        self.number, self.what = number, what
        self.progress = progress  # one word, which the stream sets to STARTED and then ENDED
        self.sent: list[np.ndarray] = []  # our tokens
        self.expected: list[tuple[np.ndarray, bytes, int]] = []  # rows of tokens, what each must be, the first's rank
        self.started: float | None = None
        self.decided = False
        self.error: CommError | None = None
        self._watchdog = watchdog

    def poll(self) -> None:
        self._watchdog.poll()

    def wait(self) -> None:
        self._watchdog.wait(self)


class Watchdog:
    """``failure`` returns an error that the library has met, and ``health`` raises one that the device has."""

    def __init__(
        self, transport: Transport, failure: Callable[[], CommError | None], health: Callable[[], None]
    ) -> None:
        self._transport, self._failure, self._health = transport, failure, health
        self._tickets: deque[Ticket] = deque()
        self._lock = threading.RLock()
        self._watching = False

    def watch(self, ticket: Ticket) -> None:
        """Take a ticket whose work is about to be launched."""
        with self._lock:
            self._transport.require_sound()
            self._tickets.append(ticket)
            if not self._watching:
                # It is no daemon, so the process cannot end while a kernel waits. At exit, waiters do its job.
                with contextlib.suppress(RuntimeError):
                    threading.Thread(target=self._run, name="baracuda-comm-watchdog", daemon=False).start()
                    self._watching = True

    @property
    def is_watching(self) -> bool:
        return self._watching

    def wait(self, ticket: Ticket) -> None:
        checked = 0.0
        for waited in polling():
            if not ticket.decided:
                self.poll(closely=waited > _PERIOD)
            if ticket.decided:
                return
            if waited > checked + _HEALTH_PERIOD:  # after a fault, the stream never gets there
                checked = waited
                give_way()
                with self._transport.or_abort():
                    self._health()

    def drain(self) -> None:
        for ticket in list(self._tickets)[-1:]:
            self.wait(ticket)

    def poll(self, closely: bool = True) -> None:
        """Decide the tickets that have ended, and abort if the next one cannot end well."""
        with self._lock:
            error = self._confirm()
            if error is None and closely and self._tickets:
                error = self._trouble(self._tickets[0])
        if error is not None:
            self._transport.abort(error)

    def fail(self, error: CommError) -> bool:
        """Fail all that has not ended well, before its kernels are let go. Return False if that was already done."""
        with self._lock:
            if self._transport.error is not None:
                return False
            self._confirm()
            self._transport.error = error
            while self._tickets:
                ticket = self._tickets.popleft()
                # An aborted kernel stops waiting but goes on sending, so a peer may finish with garbage. It is told
                # by the token that follows the data.
                for token in ticket.sent:
                    token[:] = np.frombuffer(ABORTED, np.uint8)
                ticket.error, ticket.decided = error, True
            return True

    def _confirm(self) -> CommError | None:
        while self._tickets and (ticket := self._tickets[0]).progress[0] == ENDED:
            if any(rows.tobytes() != token * len(rows) for rows, token, _ in ticket.expected):
                return self._disagreement(ticket, ended=True)
            self._tickets.popleft().decided = True
        return None

    def _trouble(self, ticket: Ticket) -> CommError | None:
        now, timeout = time.monotonic(), self._transport.timeout
        if ticket.started is None and ticket.progress[0]:
            ticket.started = now  # the work that was queued before it does not count
        if hasattr(sys, "last_value") and not threading.main_thread().is_alive():
            timeout = min(timeout, _AFTER_CRASH)
        failure = self._failure()
        if failure is not None or self._disagreement(ticket, ended=False):
            time.sleep(_LAST_WORDS)
            return self._disagreement(ticket, ended=False) or failure
        if ticket.started is not None and now - ticket.started > timeout:
            return self._transport.late(ticket.what)
        return None

    def _disagreement(self, ticket: Ticket, ended: bool) -> CommError | None:
        for rows, token, first in ticket.expected:
            seen = rows.copy()
            wrong = seen != np.frombuffer(token, np.uint8)
            if not ended:
                wrong &= seen != 0  # no byte of a token is zero, so such a byte is still to come
            if wrong.any():
                row = int(wrong.any(axis=1).argmax())
                return self._transport.disagreement(first + row, seen[row].tobytes(), token)
        return None

    def _run(self) -> None:
        busy = time.monotonic()
        while True:
            time.sleep(_PERIOD)
            self.poll()
            with self._lock:
                if self._tickets and threading.main_thread().is_alive():
                    busy = time.monotonic()
                elif self._tickets:
                    # A device that has faulted never starts the work, and nobody is left to notice.
                    if self._tickets[0].started is None and time.monotonic() - busy > self._transport.timeout:
                        self._tickets[0].started = busy
                elif time.monotonic() - busy > _LINGER:
                    self._watching = False
                    return
