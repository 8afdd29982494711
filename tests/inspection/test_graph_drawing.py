"""``bc.explain`` as a drawing."""

import copy
import itertools
import pickle
import weakref

import numpy as np
import pytest

import baracuda as bc
from baracuda._inspection.graph import MAX_LAUNCHES, graph_of
from tests.inspection.markup import HOSTILE, SVG, parse, words


def outline(explanation):
    nodes = graph_of(explanation._planned)
    return [
        (None if n.is_input else n.launch, n.label, [nodes.index(each) for each in n.sources], n.detail) for n in nodes
    ]


def drawn(explanation):
    """Return the parsed view, having checked that its nodes are within the picture and clear of each other."""
    root = parse(explanation._repr_html_())
    (svg,) = root.iter(f"{SVG}svg")
    boxes = [[float(each.get(name)) for name in ("x", "y", "width", "height")] for each in svg.iter(f"{SVG}rect")]
    nodes = [box for box in boxes if box[0] > 1]
    for x, y, width, height in nodes:
        assert y >= 0 and x + width <= float(svg.get("width")) and y + height <= float(svg.get("height"))
    for a, b in itertools.combinations(nodes, 2):
        assert any(a[i] + a[i + 2] <= b[i] or b[i] + b[i + 2] <= a[i] for i in (0, 1))
    return root


def test_operations_are_grouped_by_launch(engine):
    names = {"bc": bc, "x": bc.asarray(np.ones((300, 200), "f4"))}
    explanation = eval("bc.explain(bc.sort(1 - bc.exp(x) * x).max())", names)
    assert outline(explanation) == [
        (None, "x", [], "float32 (300, 200)"),
        (0, "exp", [0], ""),
        (0, "multiply → subtract(1, ·)", [1, 0], "float32 (300, 200)"),
        (1, "sort", [2], "float32 (300, 200)"),
        (2, "max", [3], "result: float32 scalar"),
    ]
    root = drawn(explanation)
    for part in ("Kernel 1", "Call 2", "Kernel 3", "Not fused: sort runs by itself."):
        assert part in words(root)
    sources = [each.find("pre").text for each in root.iter("details") if each.get("open") is None]
    assert sources == [each.source for each in explanation.launches if each.source]


def test_a_stencil_stores_only_its_array(engine):
    u = bc.asarray(np.ones(50_000))
    u[1:-1] = 0.5 * (u[2:] + u[:-2])
    assert outline(bc.explain(u)) == [
        (None, "result", [], "float64 (50000,)"),
        (0, "add → multiply(0.5, ·)", [0], ""),
        (0, "assign", [1, 0], "result: float64 (50000,)"),
        (1, "add → multiply(0.5, ·)", [0], ""),
        (1, "assign", [3, 0], "result: float64 (50000,)"),
    ]


def assigned(x):
    x = x.copy()
    x[x > 0] = 1
    x[[1, 2]] = 5
    empty = bc.empty(x.size + 1)
    empty[1:] = x
    return empty


@pytest.mark.parametrize(
    "function",
    [
        assigned,
        lambda x: (x + x) * (x + x),
        lambda x: bc.cumsum(x[bc.argsort(x)]).astype("c8") * 1j,
        lambda x: bc.pad(bc.roll(x, 3), 2) + bc.arange(x.size + 4),
        lambda x: bc.where(x > 0, True, x.astype("f2") < np.float16(2)),
        lambda x: bc.random.default_rng(0).normal(size=x.size) + x.std(),
        lambda x: bc.zeros(3) + bc.empty(3),
    ],
)
@pytest.mark.parametrize("like_cpu", [False, True])
def test_every_kind_of_work_can_be_drawn(new_engine, like_cpu, function):
    new_engine(like_cpu)
    explanation = bc.explain(function(bc.asarray(np.ones(20_000))))
    titles = [each.text for each in drawn(explanation).iter(f"{SVG}text") if each.text.startswith(("Kernel", "Call"))]
    assert len(titles) == len(explanation.launches)


def test_large_graphs_stay_small(engine):
    arrays = [bc.asarray(np.ones(100)) for _ in range(40)]
    total = sum(each * each for each in arrays)
    explanation = bc.explain(total)
    assert [label for _, label, *_ in outline(explanation)][-2:] == [
        "36 more arrays",
        "80 operations: 40 multiply, 40 add",
    ]
    for _ in range(50):
        total = bc.sort(total + 1)
    explanation = bc.explain(total)
    assert f"and {len(explanation.launches) - MAX_LAUNCHES} more" in words(drawn(explanation))
    assert len(explanation._repr_html_()) < 60_000


def test_names_stay_text(engine):
    names = {"bc": bc, HOSTILE[:19]: bc.asarray([1.0]), 7: None}
    assert HOSTILE[:19] in words(drawn(eval(f"bc.explain(globals()[{HOSTILE[:19]!r}] + 1)", names)))


def test_an_explanation_keeps_no_memory_and_outlives_the_work(engine):
    x = bc.asarray(np.ones(10))
    block = weakref.ref(x._buffer.block)
    y = x + 1
    explanation = bc.explain(y)
    y.get()
    assert "nothing is pending" in words(parse(bc.explain(y)._repr_html_()))
    del x, y
    assert block() is None
    assert "add(·, 1)" in words(drawn(explanation))


def test_an_explanation_can_be_copied_and_sent(device):
    explanation = bc.explain(bc.ones(5) + 1)
    for twin in (copy.deepcopy(explanation), pickle.loads(pickle.dumps(explanation))):
        assert str(twin) == str(explanation) and "add" in twin._repr_html_()
