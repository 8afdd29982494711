"""Ranks in one process."""

import contextlib
import contextvars
import pickle
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import baracuda as bc
from baracuda import errors
from baracuda.bindings import nccl
from baracuda.comm import _starting, _store
from tests.comm import checks
from tests.comm.processes import free_port


def on_each(items, function):
    with ThreadPoolExecutor(len(items)) as threads:
        return [each.result() for each in [threads.submit(function, item) for item in items]]


@contextlib.contextmanager
def ranks(size, timeout=10):
    with contextlib.ExitStack() as stack:
        yield [stack.enter_context(each) for each in bc.comm.from_devices(["cpu"] * size, timeout=timeout)]


@pytest.fixture
def alone(device):
    if device != "cpu":
        try:
            nccl.library()
        except errors.UnavailableError:
            pytest.skip("NCCL is not installed")
    with bc.comm.from_devices([device], timeout=15)[0] as comm:
        yield comm


@pytest.mark.parametrize("check", [checks.SOUND[0], *checks.SOUND[2:], *checks.FAILING], ids=lambda each: each.__name__)
def test_a_thread_for_each_rank(check):
    with ranks(4) as comms:
        on_each(comms, check)


@pytest.mark.parametrize("chosen", [checks.SOUND[1:2], checks.SOUND[:1] + checks.SOUND[2:]], ids=["dtypes", "calls"])
def test_one_rank_by_itself(alone, chosen):
    for check in chosen:
        check(alone)


def test_one_thread_makes_the_calls_of_all_ranks_in_a_group():
    hosts = np.arange(3 * 200_000.0).reshape(3, -1)
    with ranks(3) as comms:
        with bc.comm.group():
            totals = [comm.all_reduce(host) for comm, host in zip(comms, hosts, strict=True)]
            passed = [comm.send_recv(hosts[comm.rank], (comm.rank + 1) % 3, (comm.rank - 1) % 3) for comm in comms]
            for comm in comms:
                comm.barrier()
        for rank in range(3):
            checks.same(totals[rank], hosts.sum(axis=0))
            checks.same(passed[rank], hosts[rank - 1])

        with pytest.raises(errors.CommMismatchError, match=r"rank 0 .* \(1,\), but rank 1 .* \(2,\)"), bc.comm.group():
            lost = [comm.all_reduce(np.ones(comm.rank + 1)) for comm in comms]
        with pytest.raises(errors.CommError, match="the group failed"):
            lost[0].get()
        with pytest.raises(KeyError), bc.comm.group():
            comms[0].barrier()
            raise KeyError
        assert on_each(comms, lambda comm: int(comm.all_reduce(1))) == [3] * 3

        comms[0].timeout = 0.05
        with pytest.raises(errors.CommTimeoutError, match=r"rank 1 or rank 2 is dead.*group\(\)"):
            comms[0].barrier()


@pytest.mark.parametrize(
    "call",
    [
        lambda comm, x: comm.all_reduce(x.astype(np.int64) if comm.rank else x),
        lambda comm, x: comm.all_reduce(x.reshape(2, 2) if comm.rank else x),
        lambda comm, x: comm.all_reduce(x, ("min", "max")[comm.rank]),
        lambda comm, x: comm.broadcast(x, comm.rank),
        lambda comm, x: comm.all_gather(x) if comm.rank else comm.barrier(),
    ],
)
def test_ranks_that_disagree_both_raise(call):
    def attempt(comm):
        with pytest.raises(errors.CommMismatchError, match="ranks disagree"):
            call(comm, bc.ones(4, device="cpu"))

    with ranks(2) as comms:
        on_each(comms, attempt)


def test_a_message_of_another_shape_spoils_only_its_destination():
    with ranks(2) as (sender, receiver):
        sender.send(np.ones(3), 1)
        out = bc.zeros(4, device="cpu")
        with pytest.raises(ValueError, match=r"float64 \(4,\), but rank 0 .* float64 \(3,\)"):
            receiver.recv(out, 0)
        with pytest.raises(errors.CommMismatchError):
            out.get()


def test_a_message_that_would_overrun_its_destination_is_never_launched(alone):
    x, room = bc.ones(8), bc.zeros(8)
    with pytest.raises(errors.CommMismatchError, match=r"sends .* \(8,\), but rank 0 expects .* \(2,\)"):
        alone.send_recv(x, 0, 0, out=room[:2])
    assert not room.any() and alone.send_recv(x, 0, 0).sum() == 8


def test_messages_in_a_group_are_paired_with_those_that_came_before():
    with ranks(2) as (sender, receiver):
        sender.send(np.ones(3), 1)
        with bc.comm.group():
            sender.send(np.ones(4), 1)
            first, second = (receiver.recv(bc.empty(count, device="cpu"), 0) for count in (3, 4))
        assert (first.sum(), second.sum()) == (3, 4)
        with pytest.raises(errors.CommMismatchError, match="rank 0 sends"), bc.comm.group():
            receiver.recv(first, 0)
            sender.send(second, 1)
        assert first.sum() == 3


@pytest.mark.parametrize("in_place", [False, True])
def test_a_write_to_a_result_within_its_group_is_not_lost_in_silence(alone, in_place):
    x = bc.ones(8)
    with pytest.raises(errors.CommError, match="written to before the group ended"), alone.group():
        total = alone.all_reduce(x, out=x if in_place else None)
        total /= 2
    u = bc.zeros(3)
    with alone.group():
        alone.all_reduce(bc.ones(1), out=u[:1])
        u[1:] = 2
    assert u.tolist() == [1, 2, 2]


def test_a_task_that_began_in_a_group_is_not_left_in_it(alone):
    with alone.group():
        inherited = contextvars.copy_context()
    x = bc.arange(5)
    assert inherited.run(alone.all_gather, x[x > 2]).tolist() == [[3, 4]]


def test_another_thread_can_abort_a_call():
    with ranks(2, timeout=30) as (comm, _):
        (timer := threading.Timer(0.05, comm.abort)).start()
        with pytest.raises(errors.CommError, match="was aborted"):
            comm.barrier()
        timer.join()


def test_bad_arguments_are_refused_and_harm_nothing():
    x = bc.ones((3, 2), device="cpu")
    with ranks(2) as comms:
        comm = comms[0]
        for error, words, call in [
            (errors.ArgumentError, "op must be", lambda: comm.all_reduce(x, "xor")),
            (errors.ArgumentTypeError, "out=", lambda: comm.all_reduce(x, x)),
            (errors.ArgumentError, "root must be at most 1", lambda: comm.broadcast(x, 2)),
            (errors.ArgumentTypeError, "peer must be an integer", lambda: comm.send(x, 1.0)),
            (errors.ArgumentError, "wait for itself", lambda: comm.send(x, 0)),
            (errors.ArgumentError, "needs x on the root", lambda: comm.broadcast(None, out=x)),
            (errors.ShapeError, "cannot be split", lambda: comm.reduce_scatter(x)),
            (errors.ShapeError, "cannot be split", lambda: comm.all_to_all(1.0)),
            (errors.ShapeError, r"shape \(2, 3, 2\)", lambda: comm.all_gather(x, out=x)),
            (errors.DTypeError, "out is int64", lambda: comm.all_reduce(x, out=x.astype(np.int64))),
            (errors.DTypeError, None, lambda: comm.all_reduce(["text"])),
            (errors.ReadOnlyError, "read-only", lambda: comm.recv(bc.broadcast_to(x, (2, 3, 2)), 1)),
            (errors.ArgumentTypeError, "DeviceArray", lambda: comm.recv(np.ones(3), 1)),
            (errors.ArgumentError, "color", lambda: comm.split(-1)),
            (errors.ArgumentError, "more than 0", lambda: setattr(comm, "timeout", float("nan"))),
            (errors.ArgumentTypeError, "each rank makes its own", lambda: pickle.dumps(comm)),
            (errors.ArgumentTypeError, "must be a list", lambda: bc.comm.from_devices("cpu")),
            (errors.ArgumentError, "at least one", lambda: bc.comm.from_devices([])),
            (errors.ArgumentError, "no unique id", lambda: bc.comm.Communicator(b"id", 0, 1, device="cpu")),
            (errors.ArgumentError, "damaged", lambda: bc.comm.Communicator(b"tcp id", 0, 1, device="cpu")),
            (errors.DeviceError, "made for a GPU", lambda: bc.comm.Communicator(bytes(128), 0, 1, device="cpu")),
            (errors.ArgumentError, "rank must be", lambda: bc.comm.Communicator(bytes(128), 2, 2)),
        ]:
            with pytest.raises(error, match=words):
                call()
        with pytest.raises(errors.ArgumentError, match="after the group"), comm.group():
            comm.split(0)
        on_each(comms, checks.check_every_collective)


def test_a_registered_array_keeps_its_memory(alone):
    x = bc.arange(100_000.0)
    with alone.register(x):
        address = x._address()
        x[1:] = x[:-1] + 1
        checks.same(alone.all_reduce(x), np.arange(100_000.0))
        assert x._address() == address
    assert x._buffer.note is None


def test_ranks_meet_by_a_unique_id_which_serves_once():
    identity = bc.comm.unique_id("cpu")

    def join(rank):
        with bc.comm.Communicator(identity, rank, 3, device="cpu", timeout=10) as comm:
            checks.check_every_collective(comm)

    on_each(range(3), join)
    with pytest.raises(errors.CommError, match="has been used"):
        join(0)


def test_the_store_of_a_unique_id_keeps_nothing_for_a_stranger():
    _, host, port, secret = bc.comm.unique_id("cpu").decode().split()
    with contextlib.closing(_store.Client(host, int(port), 10, patient=False)) as client:
        with pytest.raises(errors.CommError, match="nothing answers"):
            client.set("junk", b"1")
            client.get("junk", "a stranger")
        client.set(f"{secret}/0", b"1")
        assert client.get(f"{secret}/0", "rank 0") == b"1"
        client.set(f"{secret}/done", b"")


def test_a_job_spans_machines_even_if_the_name_of_rank_0s_stands_for_loopback(monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: "first")
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_: [(0, 0, 0, "", ("127.0.1.1", 0))])
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    assert not _starting._on_one_machine("first.example", 4)
    assert _starting._on_one_machine("first.example", 2) and _starting._on_one_machine("localhost", 4)


def test_an_absent_rank_is_an_error_at_start_up(monkeypatch):
    with pytest.raises(errors.CommTimeoutError, match="no word of rank 1"):
        bc.comm.Communicator(bc.comm.unique_id("cpu"), 0, 2, device="cpu", timeout=0.1)
    monkeypatch.delenv("WORLD_SIZE", raising=False)
    with pytest.raises(errors.ArgumentError, match="WORLD_SIZE is not set"):
        bc.comm.from_env(device="cpu")
    port = free_port()
    for name, value in {"WORLD_SIZE": 2, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}.items():
        monkeypatch.setenv(name, str(value))
    for rank in range(2):
        monkeypatch.setenv("RANK", str(rank))
        with pytest.raises(errors.CommTimeoutError, match=f"no word of rank {1 - rank}"):
            bc.comm.init(device="cpu", timeout=0.1)
    with socket.create_server(("127.0.0.1", port)), pytest.raises(errors.CommTimeoutError):  # it never answers
        bc.comm.init(device="cpu", timeout=0.1)


@pytest.mark.gpu
def test_what_nccl_cannot_do_is_refused(monkeypatch):
    try:
        nccl.library()
    except errors.UnavailableError:
        pytest.skip("NCCL is not installed")
    with pytest.raises(errors.DeviceError, match="cuda:0 is named twice"):
        bc.comm.from_devices([0, "cuda:0"])
    with pytest.raises(errors.DeviceError, match="both cuda:0 and cpu"):
        bc.comm.from_devices(["cpu", "cuda:0"])
    with contextlib.closing(bc.cuda.Context()) as context, pytest.raises(errors.DeviceError, match="primary"):
        bc.comm.from_devices([context])
    with bc.comm.from_devices(["cuda:0"], timeout=15)[0] as comm:
        x = bc.ones(4, device="cuda:0")
        with pytest.raises(errors.DeviceError, match="on cpu, but rank 0 is on cuda:0"):
            comm.all_reduce(x.to_device("cpu"))
        with pytest.raises(errors.CaptureError, match="collective"), bc.cuda.Graph().capture():
            comm.all_reduce(x)
        with bc.profile() as profile:
            comm.all_reduce(x).get()
        assert profile.launches == 1
        for _ in range(3000):  # which uses up the memory for tokens
            x = comm.send_recv(x, 0, 0)
        assert x.sum() == 4


def test_what_another_thread_read_during_a_call_is_not_remembered():
    x = bc.zeros(8, device="cpu")
    bc.synchronize()
    with ranks(2) as (sender, receiver), ThreadPoolExecutor(1) as threads:
        before = x._buffer.version
        received = threads.submit(receiver.recv, x, 0)
        while x._buffer.version == before and not received.done():
            time.sleep(0.001)
        assert [x[i].item() for i in range(8)] == [0] * 8
        sender.send(bc.ones(8, device="cpu"), 1)
        received.result()
    assert [x[i].item() for i in range(8)] == [1] * 8
