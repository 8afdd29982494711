"""Building graphs by hand, updating them, conditional nodes, and drawings."""

import numpy as np
import pytest

import baracuda as bc
from baracuda import cuda, errors
from baracuda._driver import nvrtc
from baracuda.cuda._graphs.conditionals import SETTER
from baracuda.cuda._graphs.drawing import quoted
from tests.cuda.slow import held, kernel, pinned
from tests.driver.support import needs_nvrtc, run_python

gpu = pytest.mark.gpu


def test_with_no_gpu_the_error_says_what_is_needed():
    if cuda.device_count():
        pytest.skip("there is a GPU")
    for make in cuda.Graph, lambda: cuda.upload(np.ones(1)), cuda.Stream.per_thread:
        with pytest.raises((errors.UnavailableError, errors.DeviceError), match=r"install|nvidia-smi"):
            make()


def test_a_label_stays_text():
    assert quoted('a"]; b -> c \\N &lt;\n\0') == r'"a\"]; b -> c \\N &amp;lt;\n "'


@needs_nvrtc
def test_the_kernel_that_sets_a_condition_compiles():
    assert b"cudaGraphSetConditional" in nvrtc.compile_many([SETTER], "sm_90")[0]


@gpu
def test_each_kind_of_node():
    source, result, seen = pinned(np.ones(8, "f4")), pinned(np.zeros(8, "f4")), []
    x, y, done = bc.empty(8, "f4"), bc.empty(8, "f4"), cuda.Event()
    child, graph = cuda.Graph(), cuda.Graph()
    child.add_kernel(kernel("scale"), 1, 8, y, 10, 8)
    nodes = [
        graph.add_copy(x, source),
        graph.add_memset(x[:2], 1.5),
        graph.add_kernel(kernel("scale"), 1, 8, x, 2, 8, label='say "hi"'),
        graph.add_copy(y, x),
        graph.add_child(child),
        graph.add_copy(result, y),
        graph.add_host(lambda: seen.append(result[1:3].tolist())),
        graph.add_event_record(done),
        graph.add_memset(cuda.Memory(5), 255),
        graph.add_empty(),
    ]
    kinds = "memcpy memset kernel memcpy graph memcpy host event_record memset empty"
    assert [each.kind for each in nodes] == kinds.split()
    child.close()
    for value in 1, 2, 3:
        source[...] = value
        graph.launch()
        done.synchronize()
    assert seen == [[30, 20], [30, 40], [30, 60]]
    drawing = graph.to_dot()
    assert r'label="say \"hi\"\nscale\ngrid 1, block 8"' in drawing
    assert (drawing.count("->"), drawing.count("subgraph")) == (10, 1)


@gpu
def test_branches_are_ordered_only_where_they_share_what_is_written():
    x, graph = bc.ones(4), cuda.Graph()
    with graph.capture(after=[]):
        left = x + 1
    with graph.capture(after=[]):
        right = x * 5
    assert "->" not in graph.to_dot()
    with graph.capture(after=[]):
        x[...] = left + right
    assert graph.to_dot().count("->") == 2
    graph.launch()
    graph.launch()
    assert x.tolist() == [43] * 4


@gpu
def test_a_wait_node_and_a_failing_host_node():
    stream, event, graph = cuda.Stream(), cuda.Event(), cuda.Graph()
    graph.add_event_wait(event)
    graph.add_host(lambda: 1 / 0)
    graph.instantiate()
    with held(stream):
        event.record(stream)
        graph.launch(other := cuda.Stream())
        assert not other.query()
    with pytest.raises(errors.CallbackError, match="ZeroDivisionError"):
        graph.synchronize()
    graph.synchronize()


@gpu
def test_updates():
    x, y, graph = bc.ones(8, "f4"), bc.ones(64, "f4"), cuda.Graph()
    node = graph.add_kernel(kernel("scale"), 1, 8, x, 2, 8)
    graph.launch()
    executable = graph.raw_executable
    node.update(2, 32, y, 3, 64)
    graph.launch()
    assert (float(x.sum()), float(y.sum()), graph.raw_executable) == (16, 192, executable)

    def adding(*numbers):
        other = cuda.Graph()
        for number in numbers:
            with other.capture():
                x[...] += number
        return other

    graph = adding(1)
    graph.launch()
    assert graph.update(other := adding(10))
    assert other.closed
    graph.launch()
    assert not graph.update(adding(100, 1000))
    graph.launch()
    assert float(x[0]) == 1113


@gpu
def test_a_parent_keeps_what_an_updated_child_let_go_of():
    source = 'extern "C" __global__ void fetch(const double* from, double* to) { *to = *from; }'
    fetch, out, child, parent = cuda.Module(source).kernel("fetch"), bc.zeros(1), cuda.Graph(), cuda.Graph()
    first = cuda.PinnedMemory(8)
    first.view(float)[0] = 5
    node = child.add_kernel(fetch, 1, 1, first, out)
    parent.add_child(child)
    first.close()
    node.update(1, 1, bc.ones(1), out)
    child.launch()
    assert out.item() == 1
    bc.synchronize()
    others = [pinned([9.0]) for _ in range(4)]  # which would take its memory
    parent.launch()
    assert (out.item(), len(others)) == (5, 4)


@gpu
def test_a_graph_made_elsewhere():
    x, original = bc.ones(8, "f4"), cuda.Graph()
    original.add_kernel(kernel("scale"), 1, 8, x, 2, 8)
    with cuda.Graph.wrap(original.raw, arrays=[x], owner=original) as wrapped:
        x += 1
        wrapped.launch()
        original.close()
        wrapped.add_empty()
        wrapped.launch()
    assert x.tolist() == [8] * 8


@gpu
def test_a_node_made_elsewhere():
    from cuda.bindings import driver

    x, graph = bc.zeros(8, "i4"), cuda.Graph()
    first = graph.add_memset(x, 1)
    fill = driver.CUDA_MEMSET_NODE_PARAMS()
    fill.dst, fill.value, fill.elementSize, fill.width, fill.height = x._address(), 7, 4, 4, 1
    context = driver.cuCtxGetCurrent()[1]
    status, raw = driver.cuGraphAddMemsetNode(driver.CUgraph(graph.raw), None, 0, fill, context)
    assert not status
    node = cuda.Node.wrap(raw, graph, arrays=[x])
    assert (node.raw, node.kind, cuda.Node.wrap(first.raw, graph).raw) == (int(raw), "memset", first.raw)
    with graph.capture(after=node):
        x *= 2
    graph.launch()
    assert x.tolist() == [14] * 4 + [2] * 4
    assert graph.to_dot().count("->") == 2
    for call, error in [
        (lambda: cuda.Node.wrap(raw, cuda.Graph()), errors.ArgumentError),
        (lambda: cuda.Node.wrap(raw, graph, arrays=[x]), errors.ArgumentError),
        (lambda: cuda.Node.wrap(raw, graph.raw), errors.ArgumentTypeError),
    ]:
        with pytest.raises(error):
            call()


@gpu
def test_bad_additions_leave_the_graph_as_it_was():
    x, graph, stranger = bc.ones(8, "f4"), cuda.Graph(), cuda.Graph()
    graph.add_kernel(kernel("scale"), 1, 8, x, 2, 8)
    for call, error in [
        (lambda: graph.add_kernel(kernel("scale"), 1, 8, x), errors.ArgumentTypeError),
        (lambda: graph.add_kernel(print, 1, 1), errors.ArgumentTypeError),
        (lambda: graph.add_copy(x, np.ones(8, "f4")), errors.ArgumentError),
        (lambda: graph.add_copy(x, bc.ones(7, "f4")), errors.ShapeError),
        (lambda: graph.add_memset(bc.ones(1, device="cpu")), errors.DeviceError),
        (lambda: graph.add_host(3), errors.ArgumentTypeError),
        (lambda: graph.add_empty(after=stranger.add_empty()), errors.ArgumentError),
        (lambda: graph.add_empty(after=[1]), errors.ArgumentTypeError),
        (lambda: graph.add_child(graph), errors.CaptureError),
        (lambda: graph.add_if(x, list), errors.ShapeError),
        (lambda: graph.add_if(True, list), errors.ArgumentTypeError),
        (lambda: graph.add_switch(x[0], [list]), errors.DTypeError),
        (lambda: graph.update(graph), errors.ArgumentError),
    ]:
        with pytest.raises(error):
            call()
    graph.launch()
    assert (graph.node_count, x.tolist()) == (1, [2] * 8)


@gpu
def test_if_and_switch():
    x, choice, graph = bc.zeros(3), bc.array(0), cuda.Graph()

    def adds(place, amount):
        return lambda: x[place : place + 1].__iadd__(amount)

    with graph.capture():
        graph.add_if(choice > 0, adds(0, 1))
        graph.add_if(choice == 1, adds(1, 1), adds(1, 10))
        y = x * 2
    graph.add_switch(choice, [adds(2, 1), adds(2, 10), lambda: None])
    for value in 0, 1, 2, -1, 1 << 32:
        choice[...] = value
        graph.launch()
    assert (x.tolist(), y.tolist()[:2]) == ([3, 41, 11], [6, 82])
    assert graph.to_dot().count("subgraph") == 6


@gpu
def test_a_loop_with_a_branch_inside():
    n, steps, graph = bc.array(27), bc.array(0), cuda.Graph()

    def collatz():
        graph.add_if(n % 2, lambda: bc.add(3 * n, 1, out=n), lambda: bc.floor_divide(n, 2, out=n))
        steps[...] += 1

    with graph.capture():
        steps[...] = 0
        graph.add_while(lambda: n != 1, collatz, limit=500)
    for start, expected in (27, 111), (1, 0), (6, 8), (0, 500):
        n[...] = start
        graph.launch()
        assert int(steps) == expected


@gpu
def test_a_loop_with_library_calls_and_fresh_draws():
    host = np.random.default_rng(0).random((64, 64))
    a, graph, rng = bc.asarray(host), cuda.Graph(), bc.random.default_rng(0)
    with graph.capture():
        v, going, draws, count = bc.ones((64, 2)), bc.ones(1, bool), bc.zeros(100), bc.zeros(1, int)

        def iterate():
            w = a @ v
            w /= bc.linalg.norm(w)
            going[...] = abs(w - v).max() > 1e-12
            v[...] = w
            draws[count] = rng.random()
            count[...] += 1

        graph.add_while(going, iterate)
    graph.launch()
    np.testing.assert_allclose(host @ v.get(), abs(np.linalg.eigvals(host)).max() * v.get())
    assert 5 < int(count[0]) == len(set(draws.tolist())) - 1


@gpu
def test_bodies_that_would_mislead_are_refused():
    x, flag, made = bc.zeros(3), bc.array(True), []

    def rebind():
        nonlocal x
        x = x + 1

    def leak(graph):
        with graph.capture():
            graph.add_if(flag, lambda: made.append(x + 1))
            return made[0] * 2

    for build, message in [
        (lambda graph: graph.add_while(flag, lambda: x.fill(1)), "never end"),
        (lambda graph: graph.add_if(flag, lambda: x + 1), "would be lost"),
        (lambda graph: graph.add_if(flag, lambda: cuda.Event().record()), "cannot hold"),
        (leak, "made in the body"),
        (lambda graph: graph.add_if(flag, rebind), "`x`"),
    ]:
        with pytest.raises(errors.CaptureError, match=message):
            build(cuda.Graph())
    assert int(bc.arange(4).sum()) == 6


@gpu
def test_exit_with_live_graphs_is_silent():
    program = """
        import baracuda as bc
        x, graph = bc.ones(4), bc.cuda.Graph()
        with graph.capture():
            y = x + 1
        graph.add_host(print, "called")
        graph.launch()
        pending = bc.cuda.download(y)
    """
    assert run_python(program) == "called\n"
