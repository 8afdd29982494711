import contextlib
import gc
import multiprocessing
import os
import pickle

import numpy as np
import pytest

import baracuda as bc
from baracuda import cuda, errors

pytestmark = pytest.mark.gpu

SPAWN = multiprocessing.get_context("spawn")
PATIENCE = 60
kept = []  # in a worker


def add_one(x):
    x += 1
    bc.synchronize()
    return x


def shift(a, b):
    a[1:] = b[:-1]
    return bc.shares_memory(a, b), a


def fill_and_leave(x, event, inbox, outbox):
    inbox.get(timeout=PATIENCE)
    cuda.Stream.current().wait(event)
    outbox.put(x.get())
    y, long = inbox.get(timeout=PATIENCE), cuda.share(bc.zeros(1 << 26, device="cuda"))
    y[...] = 1
    for _ in range(300):  # so that the last write is still queued when the process ends
        long += 1
    y[...] = 9


def make_and_wait(connection):
    x = cuda.share(bc.arange(5, device="cuda"))
    event = cuda.SharedEvent().record()
    connection.send((x, event))
    connection.send((x, event))
    connection.recv()


def keep(event):
    kept.append(event)


def record_kept():
    return kept[0].record()


def make_event():
    return cuda.SharedEvent().record()


def reset():
    cuda.Device().reset()


def open_handles(memory, event):
    cuda.SharedEvent.open(event).synchronize()
    return cuda.IpcMemory.open(memory).array(3, np.int64).get().tolist()


@pytest.fixture(scope="module")
def pool():
    with SPAWN.Pool(1) as pool:
        yield lambda function, *arguments: pool.apply_async(function, arguments).get(PATIENCE)


def test_a_pool_works_on_shared_arrays_and_on_copies_of_others(pool):
    private, x = bc.zeros(6, device="cuda"), bc.arange(12.0, device="cuda").reshape(3, 4) * 2
    column = x[::-1, 1]
    assert cuda.share(x) is cuda.share(x) is x
    expected = np.arange(12.0).reshape(3, 4) * 2
    expected[:, 1] += 1
    returned = pool(add_one, column)
    np.testing.assert_array_equal(x.get(), expected)
    assert bc.shares_memory(returned, x)
    assert set(pool(add_one, private).get()) == {1}
    assert set(private.get()) == {0}
    assert not bc.shares_memory(pickle.loads(pickle.dumps(x)), x)

    long = cuda.share(bc.arange(1 << 20, device="cuda"))
    assert pool(shift, long, long[:])[0]
    np.testing.assert_array_equal(long.get()[1:], np.arange((1 << 20) - 1))
    assert pool(add_one, cuda.share(bc.zeros((0, 2), device="cuda"))).shape == (0, 2)


def test_arrays_that_are_dropped_in_flight_keep_their_own_values(pool):
    gc.collect()
    descriptors = len(os.listdir("/proc/self/fd"))
    returned = [pool(add_one, cuda.share(bc.full(100, value, device="cuda"))) for value in range(30)]
    assert [set(each.get()) for each in returned] == [{value + 1} for value in range(30)]
    del returned
    gc.collect()
    cuda.Device().synchronize()
    assert len(os.listdir("/proc/self/fd")) < descriptors + 10


def test_an_event_lasts_while_another_process_has_it(pool):
    pool(keep, cuda.SharedEvent())
    gc.collect()
    cuda.Device().synchronize()
    returned = pool(record_kept)
    returned.synchronize()
    assert returned.query()


def test_bare_handles(pool):
    memory, event = cuda.IpcMemory(24), cuda.SharedEvent()
    memory.array(dtype=np.int64)[...] = 7
    assert pool(open_handles, memory.ipc_handle, event.record().ipc_handle) == [7] * 3
    with pytest.raises(errors.ExchangeError, match="another process"):
        cuda.IpcMemory.open(memory.ipc_handle)
    with pytest.raises(errors.ArgumentError, match="64 bytes"):
        cuda.SharedEvent.open(b"short")


def test_an_event_raises_once_its_maker_has_reset_the_device(pool):
    event = pool(make_event)
    event.synchronize()
    pool(reset)
    with pytest.raises(errors.ExchangeError, match="reset"):
        event.query()
    event.close()


def test_an_array_whose_address_is_out_cannot_move():
    x = bc.ones(3, device="cuda")
    capsule = x.__dlpack__()
    with pytest.raises(errors.ExchangeError, match="share a copy"):
        cuda.share(x)
    del capsule


def test_a_process_takes_arguments_queues_and_events():
    x, y = (cuda.share(bc.zeros(4, device="cuda")) for _ in range(2))
    server = multiprocessing.get_context("forkserver")
    event, inbox, outbox = cuda.SharedEvent(), server.Queue(), server.Queue()
    child = server.Process(target=fill_and_leave, args=(x, event, inbox, outbox), daemon=True)
    child.start()
    x += 5
    event.record()
    del x, event
    gc.collect()
    cuda.Device().close()
    inbox.put("recorded")
    assert outbox.get(timeout=PATIENCE).tolist() == [5] * 4
    inbox.put(y[1:3])
    child.join(PATIENCE)
    assert (child.exitcode, y.get().tolist()) == (0, [0, 9, 9, 0])


def test_an_array_outlives_the_process_that_made_it():
    ours, theirs = SPAWN.Pipe()
    child = SPAWN.Process(target=make_and_wait, args=(theirs,), daemon=True)
    with contextlib.closing(theirs):
        child.start()
    x, event = ours.recv()
    event.synchronize()
    assert ours.poll(PATIENCE)
    child.kill()
    child.join(PATIENCE)
    x *= 2
    assert x.get().tolist() == [0, 2, 4, 6, 8]
    late, late_event = ours.recv()
    for call in (event.query, late.get, late_event.query):
        with pytest.raises(errors.ExchangeError, match="ended"):
            call()
    event.close()
    assert event.closed
