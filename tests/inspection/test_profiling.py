"""A profile's times, bytes, table and trace. Its counts are tested with the engine."""

import collections
import copy
import gc
import io
import itertools
import json
import signal
import threading
import time

import numpy as np
import pytest

import baracuda as bc
from baracuda import _counters
from baracuda._engine import profile
from baracuda._engine.devices import open_engines
from baracuda._inspection import display, profiling
from tests.inspection.markup import HOSTILE, cells, parse


def by_source(p):
    return {line.source: line for line in p.lines}


def slices_of(p):
    """Return a trace's slices by process and track, having checked that those of a track do not overlap."""
    file = io.StringIO()
    p.export_trace(file)
    events = json.loads(file.getvalue())["traceEvents"]
    names = {(each["pid"], each.get("tid")): each["args"]["name"] for each in events if each["ph"] == "M"}
    tracks = collections.defaultdict(list)
    for each in events:
        if each["ph"] == "X":
            assert each["ts"] >= 0 and each["dur"] >= 0
            tracks[names[each["pid"], None], names[each["pid"], each["tid"]]].append(each)
    for (process, _), slices in tracks.items():
        assert process == "host" or all(a["ts"] + a["dur"] <= b["ts"] for a, b in itertools.pairwise(slices))
    return tracks


@pytest.fixture
def ticking(monkeypatch):
    """Make the clock advance by a second each time that it is read."""
    monkeypatch.setattr(time, "perf_counter", map(float, itertools.count()).__next__)


def test_each_cost_goes_to_its_line(device):
    with bc.profile() as p:
        x = bc.asarray(np.arange(1000.0))
        y = bc.sort(x)
        y.get()
        bc.synchronize()
    upload, sort, download, wait = p.lines
    assert (upload.transfers, upload.transferred_bytes, upload.waits) == (1, 8000, 0)
    assert (sort.kernel_bytes, sort.waits, download.waits, download.transfers) == (16_000, 0, 1, 1)
    assert wait.waits == len(open_engines())
    assert min(upload.transfer_seconds, sort.kernel_seconds, download.wait_seconds, wait.wait_seconds) > 0
    assert p.bandwidth == sort.bandwidth == 16_000 / sort.kernel_seconds
    for name in profiling.LineCost._fields[3:]:
        assert getattr(p, name) == pytest.approx(sum(getattr(line, name) for line in p.lines))
    assert (upload.path, sort.number - upload.number) == (__file__, 1)


@pytest.mark.parametrize(
    ("function", "rows"),
    [
        (lambda x: bc.exp(x * 2) + x, 200),
        (lambda x: x[0] + x[99], 3),
        (lambda x: x[::2] + x[1::2], 150),
        (lambda x: x[:50] * x[1:51] * x[2:52], 102),
        (lambda x: x * x[0], 200),
        (lambda x: (x * x).sum(axis=0), 101),
        (lambda x: x.astype("f4") + 1, 150),
        (lambda x: bc.ones_like(x) + 1, 100),
        (lambda x: bc.sort(x[:10]), 20),
    ],
)
def test_bytes_are_those_that_must_move(engine, function, rows):
    x = bc.asarray(np.ones((100, 200)))
    with bc.profile() as p:
        result = function(x)  # noqa: F841
    assert p.kernel_bytes == rows * x[0].nbytes


def test_a_gather_reads_no_more_than_it_takes(device):
    x = bc.asarray(np.ones(10_000))
    index = bc.arange(10)
    bc.synchronize()
    with bc.profile() as p:
        taken = x[index]
    assert p.kernel_bytes == 3 * taken.nbytes


def test_a_value_that_was_left_pending_keeps_its_line(engine):
    x = bc.asarray(np.arange(200.0))
    with bc.profile() as p:
        table = x[:, None] - x
        float(x.sum())
        assert table._buffer.block is None
    assert by_source(p)["table = x[:, None] - x"].kernel_bytes == table.nbytes + x.nbytes


def test_compiling_is_timed_apart_from_the_launch_that_does_it(ticking):
    def launch():
        with _counters.timed("compile", "compile"):
            _counters.report("compiles")
            for _ in range(100):
                time.perf_counter()

    with bc.profile() as p:
        profile.measured(launch, "first", 0, 1, None, [("a.py", 1)])()
    (line,) = p.lines
    assert (line.path, line.launches, line.compiles) == ("a.py", 1, 1)
    assert line.kernel_seconds < 10 < 100 < line.compile_seconds < p.seconds


def test_a_real_compile_is_timed(device, tmp_path, monkeypatch):
    monkeypatch.setenv("BARACUDA_CACHE_DIR", str(tmp_path))
    x = bc.asarray(np.ones(1 << 16, "u2"))
    with bc.profile() as p:
        y = (x ^ 3) - (x | 5) + (x & 9)
    line = p.lines[-1]
    assert line.source.startswith("y = ")
    assert (line.compile_seconds > 0) == (line.compiles > 0) == bool(bc.explain(y + y).launches[0].source)


def test_work_in_a_library_goes_to_the_users_line(engine):
    library = {"__name__": "library"}
    exec(compile("def double(x):\n    return x * 2", "/env/site-packages/library.py", "exec"), library)
    x = bc.asarray([1.0])
    with bc.profile() as p:
        y = library["double"](x)
    assert list(by_source(p)) == ['y = library["double"](x)']

    source = "with bc.profile() as p:\n    z = double(y)"
    library |= {"bc": bc, "y": y}
    exec(compile(source, "/env/site-packages/library.py", "exec"), library)
    assert [line[:2] for line in library["p"].lines] == [("/env/site-packages/library.py", 2)]


def test_threads_lose_no_count_and_have_tracks_of_their_own(device):
    def work():
        for _ in range(50):
            bc.asarray([1.0]).get()

    with bc.profile() as p:
        threads = [threading.Thread(target=work, name=f"worker {number}") for number in range(3)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert (p.transfers, p.waits, len(p.lines)) == (300, 150, 1)
    assert {track: len(slices) for (_, track), slices in slices_of(p).items()} == {each.name: 150 for each in threads}


def test_a_long_profile_keeps_its_totals_in_bounded_memory(monkeypatch):
    monkeypatch.setattr(profiling, "MAX_EVENTS", 20)
    monkeypatch.setattr(profiling, "MAX_LINES", 70)
    x = bc.asarray([0.0], device="cpu")
    with bc.profile() as p:
        for number in range(100):
            exec(compile("x += 1", f"cell {number}", "exec"), {"x": x})
    assert (p.launches, p.kernel_bytes, len(p.lines)) == (100, 1600, 71)
    assert p.lines[-1][:4] == ("(other lines)", 0, "", 30)
    assert [len(each) for each in slices_of(p).values()] == [20, 20]
    assert len(str(p).splitlines()) == 63
    assert "11 cheaper lines" in str(p)


def test_a_closed_profile_leaves_nothing_behind(engine):
    with bc.profile() as p:
        with pytest.raises(ValueError, match="open already"), p:
            pass
        x = bc.ones(3) + 1
    assert not (_counters.listeners or _counters.timers or profile.watchers or profile.running.lines)
    before = str(p)
    (x + 1).get()
    assert str(p) == before


def test_a_profile_can_be_copied_and_prints_in_ascii(device):
    with bc.profile() as p:
        float((bc.asarray(np.arange(100.0)) + bc.ones(100) + bc.zeros(100) + bc.arange(100)).sum())
    copied = copy.deepcopy(p)
    assert (copied.lines, copied.launches, copied.transfers, str(copied)) == (p.lines, p.launches, 2, str(p))
    assert str(p).isascii()


def test_ctrl_c_as_a_profile_opens_closes_it(engine, monkeypatch):
    watch = profile.watch
    monkeypatch.setattr(profile, "watch", lambda watcher: (watch(watcher), signal.raise_signal(signal.SIGINT)))
    with pytest.raises(KeyboardInterrupt), bc.profile():
        pass
    assert not (_counters.listeners or _counters.timers or profile.watchers)
    assert engine.limit > 0


def test_a_profile_that_is_dropped_while_open_closes(engine):
    bc.profile().__enter__()
    gc.collect()
    assert not (_counters.listeners or _counters.timers or profile.watchers)
    assert engine.limit > 0


def test_the_trace_ties_each_kernel_to_its_launch(device, tmp_path):
    with bc.profile() as p:
        x = bc.asarray(np.arange(100.0))
        bc.sort(x).get()
    tracks = slices_of(p)
    host = [each for each in tracks["host", "MainThread"] if each["cat"] not in ("compile", "plan")]
    assert [each["name"] for each in host] == ["upload", "launch sort", "wait for a value", "download"]
    (kernel,) = tracks[device, "kernels" if device == "cpu" else "default stream"]
    assert (kernel["name"], kernel["bind_id"], kernel["args"]["bytes"]) == ("sort", host[1]["bind_id"], 1600)
    assert kernel["args"]["source"] == "bc.sort(x).get()"
    assert kernel["ts"] >= host[1]["ts"]

    p.export_trace(tmp_path / "trace.json")
    assert any(each["ph"] == "C" for each in json.loads((tmp_path / "trace.json").read_text())["traceEvents"])
    with pytest.raises(TypeError, match="path or a text file, not to int"):
        p.export_trace(1)
    with pytest.raises(bc.Error, match="path or a text file, not to BytesIO"):
        p.export_trace(io.BytesIO())


def test_an_empty_profile_has_views():
    with bc.profile() as p:
        pass
    assert (p.lines, p.bandwidth, slices_of(p)) == ([], 0, {})
    assert cells(parse(p._repr_html_()))[-1][0] == str(p).splitlines()[-1].split()[0] == "total"


def test_file_names_and_source_stay_text(engine, tmp_path):
    path = tmp_path / "a&b 'é'.py"
    source = f"x.get()  # {HOSTILE}"
    path.write_text(source, "utf-8")
    x = bc.asarray([1.0])
    with bc.profile() as p:
        exec(compile(source, str(path), "exec"), {"x": x})
    assert cells(parse(p._repr_html_()))[1][:2] == [f"{path.name}:1", source]
    assert "$" not in p._repr_html_()
    assert {each["args"]["source"] for each in slices_of(p)["host", "MainThread"]} == {source}


def test_units():
    assert [display.duration(each) for each in (0, 2.5e-6, 0.9996, 12.34, 5000)] == [
        *("0.00 ns", "2.50 µs", "1.00 s", "12.3 s", "5,000 s")
    ]
    assert [display.byte_count(each) for each in (0, 999, 1000, 4.2e12)] == ["0 B", "999 B", "1.00 kB", "4.20 TB"]
