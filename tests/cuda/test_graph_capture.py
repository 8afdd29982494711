"""Capturing array code, and replaying it."""

import gc
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import baracuda as bc
from baracuda import cuda, errors
from baracuda._engine.devices import get_engine
from tests.cuda.slow import kernel, pinned
from tests.driver.support import run_python

pytestmark = pytest.mark.gpu


def captured(function):
    graph = cuda.Graph()
    with graph.capture():
        result = function()
    return graph, result


def test_replays_take_new_values_in_order_with_pending_work():
    x, total = bc.arange(5.0), bc.zeros(5)
    with (graph := cuda.Graph()).capture():
        y = x * 2 + bc.asarray([1, 0, 0, 0, 0])
        total += y
    assert not total.any()
    with pytest.raises(errors.CaptureError, match="not been launched"):
        y.get()
    seen = []
    for stream in None, cuda.Stream(), None:
        x += 1
        graph.launch(stream)
        seen.append(y + 0)
    expected = [2 * (np.arange(5) + n) + [1, 0, 0, 0, 0] for n in (1, 2, 3)]
    assert_array_equal(bc.stack(seen).get(), expected)
    graph.close()
    assert_array_equal(total.get(), sum(expected))
    assert_array_equal(y.get(), expected[-1])


def test_a_stencil_keeps_its_memory_inside_and_between_replays():
    def smooth(u):
        u[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])

    host = np.random.default_rng(0).random((300, 300))
    u = bc.asarray(host)
    graph, _ = captured(lambda: [smooth(u) for _ in range(3)])
    for _ in range(3):
        graph.launch()
        smooth(u)
    for _ in range(12):
        smooth(host)
    assert_array_equal(u.get(), host)


def test_inputs_that_had_no_memory_and_their_pending_readers():
    count, column, placeholder = bc.zeros((400, 400)), bc.arange(400.0)[:, None].copy(), bc.empty(400)
    table = column + count
    float(table.sum())

    def step():
        count[...] += placeholder
        column[...] += 1

    graph, _ = captured(step)
    placeholder[...] = 2
    graph.launch()
    graph.launch()
    assert (float(count.min()), float(column[0, 0]), float(table[0, 0])) == (4, 2, 0)


def test_the_graph_keeps_its_memory_kernels_and_plans():
    host = np.random.default_rng(1).random(1 << 18)
    x = bc.asarray(host)
    graph, y = captured(lambda: abs(bc.fft.fft(bc.sort(x))).sum() + (x * 3).sum())
    engine = get_engine("cuda")
    engine.runner.forget_plans()
    engine.backend.gpu._kernels.clear()
    gc.collect()
    cuda.Device().release_memory()
    others = [bc.full(size, 7.0) for size in (1 << 18, 1 << 19, 1, 64) for _ in range(4)]
    bc.synchronize()
    for _ in range(2):
        graph.launch()
        assert_allclose(float(y), abs(np.fft.fft(np.sort(host))).sum() + 3 * host.sum())
    assert all((each == 7).all() for each in others)


def test_temporaries_share_memory_and_all_of_it_is_given_back():
    x, device = bc.ones((512, 512)), cuda.Device()

    def chain():
        for _ in range(40):
            x[...] = bc.sort(x, axis=1) + 1
            cuda.Stream.current().wait(cuda.Stream.default())  # which ends the fused run

    captured(chain)[0].close()
    device.synchronize()
    before = device.memory_info().used
    graph, _ = captured(chain)
    assert device.memory_info().used - before < 8 * x.nbytes
    graph.launch()
    del graph
    device.synchronize()
    assert (device.memory_info().used, float(x.max())) == (before, 41)


def test_what_is_planned_in_a_capture_works_without_it():
    host = np.random.default_rng(2).integers(0, 9, (2,) * 18)
    x, axes = bc.asarray(host), np.random.default_rng(3).permutation(18).tolist()
    captured(lambda: (bc.ascontiguousarray(x.transpose(axes)), x.sum()))
    assert_array_equal(bc.ascontiguousarray(x.transpose(axes)).get(), host.transpose(axes))
    assert int(x.sum()) == host.sum()


def test_user_kernels_copies_events_and_other_streams():
    source, result, other = pinned(np.ones(8, "f4")), pinned(np.zeros(8, "f4")), cuda.Stream()
    start, end = cuda.Event(), cuda.Event()
    with (graph := cuda.Graph()).capture():
        start.record()
        with other:
            other.wait(start)
            x = cuda.upload(source) + 1
        kernel("scale").launch(1, 8, x, 3, 8, stream=other)
        pending = cuda.download(x - 1, out=result)
        end.record()
    for value in 1, 5:
        source[...] = value
        graph.launch()
        assert_array_equal(pending.result(), np.full(8, 3 * value + 2))
    assert start.elapsed_time(end) > 0


def test_another_library_launches_on_the_captured_stream():
    cupy = pytest.importorskip("cupy")
    x = bc.ones(4, np.uint8)
    address = cupy.from_dlpack(x).data.ptr
    with (graph := cuda.Graph()).capture():
        x *= 2
        cupy.cuda.runtime.memsetAsync(address, 7, 1, cuda.Stream.current().raw)
        x += 1
    graph.launch()
    graph.launch()
    assert x.tolist() == [8, 7, 7, 7]


def test_needing_the_host_is_refused_and_harms_nothing():
    x, stream = bc.arange(8.0), cuda.Stream()
    mask = x > 2
    assert len(x[mask]) == 5
    needs = [
        *(x.get, lambda: float(x.sum()), lambda: repr(x + 1), lambda: len(x[mask]), lambda: x[x > 1]),
        *(lambda: bc.unique(x), bc.synchronize, stream.synchronize, cuda.Device().synchronize, stream.query),
        *(cuda.Event().synchronize, lambda: cuda.download(x), x.__dlpack__, lambda: x.to_device("cpu")),
        *(lambda: cuda.Memory(8).copy_to(np.empty(1)), lambda: captured(lambda: None), cuda.Device().release_memory),
    ]
    graph = cuda.Graph()
    with stream:
        for number, need in enumerate(needs, 1):
            with pytest.raises(errors.CaptureError), graph.capture():
                x += 100
                lost = x + 1
                _kept = need()
            assert cuda.Stream.current() is stream
            with graph.capture():
                x[0] += 1
            assert (graph.node_count, float(x.sum())) == (number, 28)
        graph.launch()
        assert float(x.sum()) == 28 + len(needs)
    with pytest.raises(errors.CaptureError, match="failed"):
        lost.get()


def test_a_capture_that_another_library_invalidates():
    program = """
        import baracuda as bc
        from cuda.bindings import driver
        x, graph = bc.ones(4), bc.cuda.Graph()
        try:
            with graph.capture():
                x += 1
                driver.cuStreamSynchronize(bc.cuda.Stream.current().raw)
                x += 1
        except bc.errors.CaptureError:
            with graph.capture():
                x += 2
            graph.launch()
            print(x.sum())
    """
    assert run_python(program).strip() == "12.0"


def test_rebinding_is_refused():
    x = kept = bc.zeros(4)
    with pytest.raises(errors.CaptureError, match="`x`"), cuda.Graph().capture():
        x = x + 1
    u, v = bc.zeros(4), bc.ones(4)
    with pytest.raises(errors.CaptureError, match="binds that name"), cuda.Graph().capture():
        v[...] = u + 1
        u, v = v, u
    state = [[bc.zeros(4)]]
    with pytest.raises(errors.CaptureError, match="replaces it"), cuda.Graph().capture():
        state[0][0] = state[0][0] + 1
    assert not kept.any()


def test_masks_work_where_their_count_is_not_needed():
    x, mask = bc.zeros(4), bc.asarray([True, False, False, False])
    with (graph := cuda.Graph()).capture():
        x[mask] += 1
        x[x > 1] = -1
    graph.launch()
    mask[1] = True
    graph.launch()
    assert x.tolist() == [-1, 1, 0, 0]


def test_a_bad_index_is_found_at_the_replay():
    x, index, counts = bc.arange(5.0), bc.asarray([0, 1, -1]), bc.zeros(5)
    x[index]  # its range is now known

    def step():
        counts[index] += 1
        bc.add.at(counts, index, 1)
        return x[index] + bc.take(x, index)

    graph, y = captured(step)
    graph.launch()
    index[1] = 1 << 40
    with pytest.raises(IndexError, match="size 5"):
        graph.launch()
    graph.launch(check=False)
    index[1] = 2
    graph.launch(check=False)
    with pytest.raises(IndexError):
        graph.synchronize()
    graph.launch()
    assert (y.tolist(), counts.tolist()) == ([0, 4, 8], [10, 2, 4, 0, 10])


def test_facts_about_an_output_do_not_outlive_a_replay():
    x, source = bc.arange(5), bc.asarray([0, 1])
    graph, (index, mask) = captured(lambda: (source + 0, x < source[1]))
    graph.launch()
    assert (x[index].tolist(), len(x[mask])) == ([0, 1], 1)
    source[1] = 9
    graph.launch()
    assert len(x[mask]) == 5
    with pytest.raises(IndexError):
        x[index]


def test_another_library_sees_a_scalar_result_of_each_replay():
    cupy = pytest.importorskip("cupy")
    x = bc.ones(4)
    graph, total = captured(x.sum)
    for expected in 4, 8:
        graph.launch()
        assert float(cupy.asarray(total)) == expected
        x += 1


def test_hot_plans_replay_on_new_values():
    def step(u):
        u[1:-1] = 0.5 * (u[:-2] + u[2:])
        u[u > 0.9] *= 0.5
        return (u * 2).max()

    host = np.random.default_rng(4).random(1 << 16)
    u = bc.asarray(host)
    for _ in range(8):  # until the plan is unrolled, and its result lands on the host
        assert float(step(u)) == step(host)
    for _ in range(6):
        graph, top = captured(lambda: step(u))
        for _ in range(2):
            graph.launch()
            assert float(top) == step(host)
            assert float(step(u)) == step(host)
    assert_array_equal(u.get(), host)


def test_one_graph_feeds_another():
    x = bc.ones(4)
    first, y = captured(lambda: x + 1)
    second, z = captured(lambda: y * 3)
    with pytest.raises(errors.CaptureError):
        second.launch()
    both, _ = captured(lambda: (first.launch(), second.launch()))
    both.launch()
    assert z.tolist() == [6] * 4
    x += 1
    first.launch(cuda.Stream())
    second.launch(cuda.Stream())
    assert z.tolist() == [9] * 4


def test_another_thread_s_work_stays_out():
    x, y = bc.zeros(4), bc.zeros(4)
    thread = threading.Thread(target=y.__iadd__, args=(1,))
    with (graph := cuda.Graph()).capture():
        x += 1
        thread.start()
        thread.join(0.05)
    thread.join()
    for _ in range(3):
        graph.launch()
    assert (x.tolist(), y.tolist()) == ([3] * 4, [1] * 4)


def test_a_profile_counts_a_replay_as_one_launch():
    x = bc.ones(100)
    graph, y = captured(lambda: bc.sort(x * 2).cumsum())
    with bc.profile() as profile:
        graph.launch()
    assert (profile.launches, float(y[-1])) == (1, 200)
