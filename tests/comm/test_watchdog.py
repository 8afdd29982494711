"""What becomes of arrays while a collective is under way. A test plays the device, by writing to a ticket's memory."""

import signal
import threading

import numpy as np
import pytest

import baracuda as bc
from baracuda import errors
from baracuda._engine.doubts import Doubts
from baracuda._interrupts import Hold
from baracuda.comm._transport import ABORTED, TOKEN_BYTES, Transfer, Transport
from baracuda.comm._watchdog import ENDED, STARTED, Ticket, Watchdog


class Idle(Transport):
    launch = drain = split = close = None

    def __init__(self, engine, timeout):
        super().__init__(engine, 0, 2, timeout)
        self.watchdog, self.aborted = Watchdog(self, lambda: None, lambda: None), threading.Event()

    def abort(self, error):
        self.watchdog.fail(error)
        self.aborted.set()

    def write(self, x, label="a sum"):
        """Return the ticket of a collective into ``x``, and the token that it expects of both ranks."""
        token = self.token([Transfer("all_reduce", label, x, x, x.dtype, "sum", 0)])
        ticket = Ticket(self.watchdog, self._counts[None], label, np.zeros(1, np.uint32))
        ticket.sent.append(np.frombuffer(token, np.uint8).copy())
        ticket.expected.append((np.zeros((2, TOKEN_BYTES), np.uint8), token, 0))
        with self.engine.lock:
            self.engine.expose([x._buffer], source=self.watchdog)
            self.watchdog.watch(ticket)
            self.engine.doubts = self.engine.doubts or Doubts()
            self.engine.doubts.add(ticket, [x._buffer])
        return ticket, np.frombuffer(token, np.uint8)


@pytest.fixture
def x(planned_device):
    return bc.asarray(np.ones(20_000))


@pytest.fixture
def transport(x):
    transport = Idle(x._layout.engine, 30)
    yield transport
    transport.abort(errors.CommError("the test has ended")._again())
    bc.synchronize()
    assert transport.engine.doubts is None


def test_a_failure_reaches_all_that_was_computed_from_it_and_nothing_else(x, transport):
    earlier, other, partly = x * 2, bc.asarray(np.ones(20_000)), bc.zeros(10)
    first, token = transport.write(other)
    first.expected[0][0][:], first.progress[0] = token, ENDED
    ticket, _ = transport.write(x)
    named = x + 1  # which stays pending
    stored, beside = (named * other).sum(), other + 1
    partly[3] = stored
    transport.engine.flush([stored._buffer, partly._buffer, beside._buffer])
    assert not ticket.decided
    waiting = stored * 2

    transport.timeout, ticket.progress[0] = 0.02, STARTED
    assert transport.aborted.wait(10)  # with no help from this thread
    with pytest.raises(errors.CommTimeoutError, match="gave up on a sum"):
        bc.synchronize()
    bc.synchronize()
    for each in (x, named, stored, partly, waiting, x[:5] * 2):
        with pytest.raises(errors.CommTimeoutError):
            each.get()
    assert [each.get()[0] for each in (earlier, other, beside)] == [2, 1, 2]
    assert ticket.sent[0].tobytes() == ABORTED


def test_a_read_waits_for_the_outcome_and_queued_work_is_not_late(x, transport):
    transport.timeout = 0.02
    ticket, token = transport.write(x)
    ticket.expected[0][0][:, :40] = token[:40]  # a token that is half there is not wrong

    def finish():
        ticket.expected[0][0][:], ticket.progress[0] = token, ENDED

    (timer := threading.Timer(0.1, finish)).start()
    assert float(x.sum()) == 20_000 and ticket.decided
    timer.join()


@pytest.mark.parametrize(
    ("theirs", "progress", "error", "words"),
    [
        (b"0" * 16 + b"call 1, a product", STARTED, errors.CommMismatchError, "rank 1 made call 1, a product"),
        (ABORTED, ENDED, errors.CommError, "rank 1 has died or aborted"),
        (b"", ENDED, errors.CommError, "rank 1 has died or aborted"),
    ],
)
def test_a_wrong_token_fails_a_collective_even_if_it_has_ended(x, transport, theirs, progress, error, words):
    ticket, token = transport.write(x)
    ticket.expected[0][0][:] = token, np.frombuffer(theirs.ljust(TOKEN_BYTES, b"\0"), np.uint8)
    ticket.progress[0] = progress
    with pytest.raises(error, match=words):
        (x + 1).get()


@pytest.mark.parametrize("when", ["before", "during"])
def test_ctrl_c_ends_a_wait_for_a_peer_even_where_it_is_held_back(x, transport, monkeypatch, when):
    monkeypatch.setattr("baracuda.comm._watchdog._HEALTH_PERIOD", 0.01)
    ticket, _ = transport.write(x)
    transport.timeout, ticket.progress[0] = 5, STARTED
    if when == "during":
        transport.watchdog._health = lambda: signal.raise_signal(signal.SIGINT)
    with pytest.raises(KeyboardInterrupt) as caught, Hold():  # as at the end of a stream's block, or a loan's
        if when == "before":
            signal.raise_signal(signal.SIGINT)
        with Hold():
            x.get()
    assert not ticket.decided and caught.value.__context__ is None
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
