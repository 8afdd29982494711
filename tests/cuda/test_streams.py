"""Priorities, per-thread streams, wrapped events, callbacks, asynchronous copies and ``await``."""

import asyncio
import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import baracuda as bc
from baracuda import cuda, errors
from tests.cuda.slow import held, kernel, pinned
from tests.driver.support import run_python

pytestmark = pytest.mark.gpu


def test_priorities():
    allowed = cuda.Stream.priority_range()
    assert allowed[0] < allowed[-1] == 0
    for priority in allowed:
        with cuda.Stream(priority=priority) as stream:
            assert (stream.priority, int(bc.arange(5).sum())) == (priority, 10)
    for bad, error in (1, errors.ArgumentError), (-99, errors.ArgumentError), ("high", errors.ArgumentTypeError):
        with pytest.raises(error):
            cuda.Stream(priority=bad)


def test_arrays_move_between_the_per_thread_streams():
    mine, x = cuda.Stream.per_thread(), bc.ones(8, np.float32)
    assert mine.raw == 2
    assert cuda.Stream.wrap(2) is mine is cuda.Stream.per_thread()
    scale = kernel("scale")

    def on_another_thread():
        with cuda.Stream.per_thread() as theirs:
            assert theirs is not mine
            assert theirs.query()  # it does not wait for this thread's
            scale.launch(1, 8, x, 3, 8)
            return theirs.query()

    with ThreadPoolExecutor(1) as thread:
        scale.launch(1, 8, x, 1, 8)
        with held(mine):
            scale.launch(1, 8, x, 2, 8, stream=mine)
            assert not thread.submit(on_another_thread).result()
    assert_array_equal(x.get(), np.full(8, 6))  # the other thread has ended


def test_streams_and_events_are_shared_with_the_runtime_api():
    cupy = pytest.importorskip("cupy")
    runtime, ours, theirs = cupy.cuda.runtime, cuda.Stream(), cupy.cuda.Stream(non_blocking=True)
    start, end = cuda.Event().record(ours), cupy.cuda.Event()
    with held(ours):
        runtime.eventRecord(end.ptr, ours.raw)
        wrapped = cuda.Event.wrap(end)
        cuda.Stream.wrap(theirs).wait(wrapped)
        assert not wrapped.query()
        assert not theirs.done
    assert start.elapsed_time(wrapped) == runtime.eventElapsedTime(start.raw, end.ptr) > 0
    wrapped.close()
    assert end.done
    assert cuda.Event.wrap(start.raw).query()
    with pytest.raises(errors.ArgumentError, match="timing"):
        start.elapsed_time(cuda.Event.wrap(cupy.cuda.Event(disable_timing=True)))


def test_a_wrapper_keeps_its_owner():
    stream, event = cuda.Stream(), cuda.Event(blocking=True)
    wrappers = cuda.Stream.wrap(stream.raw, owner=stream), cuda.Event.wrap(event.raw, owner=event)
    event.close()
    del stream, event
    stream, event = wrappers
    with held(stream):
        assert not event.record(stream).query()
    event.synchronize()
    assert stream.query()


def test_copies_pass_a_kernel_that_is_still_running():
    busy, other, host = cuda.Stream(), cuda.Stream(), pinned(np.arange(1 << 18))
    x, back = bc.zeros(host.shape, host.dtype), pinned(np.zeros_like(host))
    cuda.upload(back, out=x, stream=other)
    with held(busy):
        cuda.download(cuda.upload(host, out=x, stream=other), out=back, stream=other).result()
        assert not busy.query()
        other.wait(busy)
        assert not other.query()
    assert_array_equal(back, host)


def test_a_callback_runs_between_the_work_around_it():
    stream, host = cuda.Stream(), pinned(np.zeros(4))

    def double():
        host[...] *= 2
        return threading.current_thread()

    with stream:
        cuda.download(bc.arange(4.0), out=host)
        called = stream.add_callback(double)
        assert_array_equal(cuda.upload(host).get(), [0, 2, 4, 6])
    assert called.result(0) is not threading.current_thread()


def test_many_callbacks_and_launches_do_not_deadlock():
    stream, x, order = cuda.Stream(), bc.zeros(4), []
    with stream:
        for number in range(1500):
            x += 1
            stream.add_callback(order.append, number)
        assert float(x[0]) == 1500
    assert order == list(range(1500))


@pytest.mark.parametrize("blocking", [True, False])
def test_a_callback_s_exception_is_reported_once(blocking):
    stream = cuda.Stream()
    with pytest.raises(ZeroDivisionError):
        stream.add_callback(lambda: 1 / 0, blocking=blocking).result(5)
    stream.add_callback(lambda: {}["key"], blocking=blocking)
    assert stream.add_callback(lambda: 7, blocking=blocking).result(5) == 7
    with pytest.raises(errors.CallbackError, match="KeyError"):
        stream.synchronize()
    stream.synchronize()


def test_only_a_callback_that_does_not_block_may_use_arrays():
    stream = cuda.Stream()
    with stream:
        x = bc.arange(4) + 1
        refused = stream.add_callback(x.get)
        allowed = stream.add_callback(lambda: int(x.sum()), blocking=False)
        assert_array_equal(x.get(), [1, 2, 3, 4])
    assert isinstance(refused.exception(5), errors.CallbackError)
    assert allowed.result(5) == 10


def test_callbacks_that_are_queued_at_exit_run():
    program = """
        import time, baracuda as bc
        stream = bc.cuda.Stream()
        stream.add_callback(lambda: (time.sleep(0.2), print("first")))
        stream.add_callback(print, "second", blocking=False)
    """
    assert run_python(program).split() == ["first", "second"]


def test_copies_do_not_wait_and_keep_their_memory():
    stream, host = cuda.Stream(), pinned(np.arange(1 << 18))
    cuda.download(cuda.upload(host, stream=stream), stream=stream).result()
    with held(stream):
        arrived, alive = cuda.upload(host, stream=stream), weakref.ref(host)
        pending = cuda.download(arrived, stream=stream)
        del host, arrived
        gc.collect()
        assert not pending.done()
        assert alive() is not None
    assert_array_equal(pending.result(), np.arange(1 << 18))
    cuda.Device().synchronize()
    assert alive() is None


def test_copies_of_every_layout():
    stream, values = cuda.Stream(), np.arange(24, dtype=np.float32).reshape(4, 6)
    for case in values, values.T, values[::2, ::-1], values[:0], values[1, 1, ...], values > 7:
        for host in case, pinned(case):
            for out in None, bc.empty(case.shape[::-1], case.dtype).T:
                x = cuda.upload(host, out=out, stream=stream)
                assert out is None or x is out
                for landing in None, np.empty_like(case), pinned(np.zeros_like(case)):
                    pending = cuda.download(x, out=landing, stream=stream)
                    assert_array_equal(pending.result(), case, strict=True)
                    assert landing is None or pending.result() is landing
    x = bc.asarray(values)
    pending, doubled = cuda.download(x, stream=stream), x * 2
    cuda.upload(pinned(values + 1), out=x, stream=stream)
    for got, expected in (pending.result(), values), (doubled.get(), 2 * values), (x.get(), values + 1):
        assert_array_equal(got, expected)


def test_bad_copies_are_refused():
    x = bc.zeros(4)
    for call, error in [
        (lambda: cuda.upload([1.0]), errors.ArgumentTypeError),
        (lambda: cuda.upload(np.zeros(5), out=x), errors.ShapeError),
        (lambda: cuda.upload(np.zeros(4, "f4"), out=x), errors.DTypeError),
        (lambda: cuda.upload(np.zeros(4), out=bc.broadcast_to(x, 4)), errors.ReadOnlyError),
        (lambda: cuda.upload(np.zeros(4), stream=3), errors.ArgumentTypeError),
        (lambda: cuda.download(np.zeros(4)), errors.ArgumentTypeError),
        (lambda: cuda.download(x, out=np.broadcast_to(0.0, 4)), errors.ReadOnlyError),
        (lambda: cuda.download(bc.zeros(4, device="cpu")), errors.DeviceError),
    ]:
        with pytest.raises(error):
            call()


def test_a_pipeline_reuses_its_memory():
    streams, host = [cuda.Stream() for _ in range(3)], pinned(np.ones(1 << 19))
    reserved = []
    for _ in range(12):
        chunk = cuda.upload(host, stream=streams[0])
        with streams[1]:
            chunk = chunk * 2
        assert cuda.download(chunk, stream=streams[2]).result()[-1] == 2
        del chunk
        reserved.append(sum(cuda.Device().memory_info()[2:]))
    assert reserved[-1] <= reserved[3]


def test_await_leaves_the_loop_free_and_can_be_cancelled():
    stream, x = cuda.Stream(), bc.arange(6)
    cuda.download(x, stream=stream).result()

    async def main():
        with held(stream):
            things = [stream, stream.record(), cuda.download(x, stream=stream), stream.add_callback(lambda: 5)]
            tasks = [asyncio.ensure_future(each) for each in things]
            for thing in things[:3]:
                with pytest.raises(TimeoutError):
                    await asyncio.wait_for(thing, 0.01)
            await cuda.Stream().record()  # another stream's is not stuck behind them
            assert not any(task.done() for task in tasks)
        results = await asyncio.gather(*tasks)
        assert (results[2].tolist(), results[3]) == (list(range(6)), 5)
        assert_array_equal(await cuda.download(x + 1, out=np.empty(6, x.dtype)), np.arange(1, 7))

    asyncio.run(main())


def test_each_task_has_its_own_current_stream():
    async def work(number):
        with cuda.Stream() as stream:
            x = bc.full(4, number)
            for _ in range(3):
                await asyncio.sleep(0)
                assert cuda.Stream.current() is stream
                x += 1
                await stream
            return (await cuda.download(x)).tolist()

    async def main():
        results = await asyncio.gather(*map(work, range(4)))
        assert cuda.Stream.current() is cuda.Stream.default()
        return results

    assert asyncio.run(main()) == [[number + 3] * 4 for number in range(4)]
