"""What makes a new size cheap changes no result: templates, launches that take sizes, and forgetting."""

import itertools

import numpy as np
import pytest

import baracuda as bc
from baracuda._array import masks
from baracuda._compiler import by_size, layout
from baracuda._compiler.generic import terms_of
from baracuda._compiler.site import Site
from baracuda._engine import devices, runner
from baracuda._engine import engine as engine_module
from tests.benchmarks import unrepeated
from tests.programs import fuzz
from tests.programs.harness import using
from tests.schedules.support import assert_all_same, expected, run, set_fusing, signed_noise

_FLOAT = np.dtype(float)
_GENERIC_DEVICES = ["emulated", pytest.param("cuda", marks=pytest.mark.gpu)]


def test_vectors_and_matrices_are_measured_as_any_other_layout_is():
    for rank in 1, 2:
        for shape in itertools.product((0, 1, 2, 3), repeat=rank):
            for strides in itertools.product((-2, 0, 1, 2, 3, 6), repeat=rank):
                quick, general = (make(None, _FLOAT, shape, strides) for make in (layout.intern, layout.Layout))
                assert all(getattr(quick, name) == getattr(general, name) for name in quick.__slots__), quick


def test_results_of_two_dimensions_have_numpys_shapes_and_strides():
    def operands(xp):
        a = xp.ones((3, 3))
        return a, a.T, a[::-1].T, a[:1], a[:, :1], a.T[:1], a[0], a[0, :1], a[0, 0], a[:2], a.T[:, :2], a[:0]

    for (ours, theirs), (other, their_other) in itertools.product(
        zip(operands(bc), operands(np), strict=True), repeat=2
    ):
        try:
            want = np.asarray(theirs + their_other)
        except ValueError:
            with pytest.raises(ValueError, match="broadcast"):
                ours + other
        else:
            got = ours + other
            assert got.shape == want.shape
            assert min(want.shape, default=0) < 2 or got.strides == want.strides


def test_a_template_gives_what_the_constructor_does(engine):
    a = bc.asarray(np.ones((4, 5), np.float32))
    a[1:, :1] = a[1:] @ a[0, :, None] + 1
    results = a * a[0], a.sum(0), a.argmax(1), a @ a[0], a.astype(int), a[a > 1], bc.full(3, 2), a.mean()
    assert len(engine.tape) > len(results)
    for site, *_ in engine.tape:
        options = {"fresh": site.fresh, "result": site.result, "detail": site.detail}
        made = Site(site.kind, site.op, site.out, site.inputs, site.layouts, **options)
        made.terms = terms_of(made)
        for name in {*Site.__slots__, "layouts"} - {"_layouts", "reads", "direct"}:
            assert getattr(site, name) == getattr(made, name), (site.name, name)


def _statements(xp, a, b):
    """Few kernels, at many sizes and strides. The long reductions are split among blocks."""
    pairs = [(a[0, 0, ...], b[1, 1, ...]), (a[3], b[5, ::-1]), (a[:9, 1:], b[:9, :1]), (a.T, b.T), (a[:, 2], b[:1, 3])]
    pairs += [(a[:1], b[0]), (a[:, :1], b[0]), (a[::-2].T, b[0, 0, ...]), (a[:1, :1], b[:5, :1])]
    products = [(a[1, :7], b[2, :7]), (a[:, :5], b[0, :5]), (a[:9, 0], b[:9, :4]), (a[7:], b[0]), (a[1], b[2])]
    products += [(a.ravel(), b.ravel()), (a.reshape(3, -1), b.ravel()[: a.size // 3])]
    return [*(x * y / 3 for x, y in pairs), *(x @ y for x, y in products)]


@pytest.mark.parametrize("compiled_device", _GENERIC_DEVICES, indirect=True)
def test_a_launch_that_takes_its_sizes_gives_the_bits_of_one_that_is_bound(compiled_device, monkeypatch):
    hosts = signed_noise((600, 67)), signed_noise((600, 67), seed=1)
    with using(compiled_device, chained=True):
        with bc.profile():  # which binds every launch
            bound = run(compiled_device, _statements, *hosts)
        monkeypatch.setattr(runner.Runner, "_run_one", None)
        assert_all_same(run(compiled_device, _statements, *hosts), bound, "with sizes as arguments")
    for got, want in zip(bound, expected(_statements, *hosts), strict=True):
        np.testing.assert_allclose(got, want, atol=1e-4 * max(1, abs(want).max()))


@pytest.mark.gpu
@pytest.mark.parametrize("seed", range(0, 48, 6))
def test_random_programs_as_chains_on_a_gpu(seed, capsys):
    arguments = ["cuda", str(seed), "6", "--chained", "--failures", "1", "--seconds", "5", "--statements", "12"]
    assert not fuzz.main(arguments), capsys.readouterr().out


@pytest.mark.gpu
@pytest.mark.parametrize("loop", unrepeated.LOOPS, ids=lambda loop: loop.__name__)
def test_long_textbook_loops_give_the_same_bits_each_time_on_a_gpu(loop):
    host = unrepeated.positive_definite(700)
    results = [loop(bc, bc.asarray(host, device="cuda")).get() for _ in range(3)]
    with bc.profile():
        results.append(loop(bc, bc.asarray(host, device="cuda")).get())
    np.testing.assert_allclose(results[0], loop(np, host), rtol=1e-9, atol=1e-12)
    assert_all_same(results[1:], results[:1] * 3, "a later run against the first")


@pytest.fixture
def forgetful(monkeypatch):
    for name, value in {"_SPARED": 8, "_BATCH": 1, "_forgotten": set(), "_forgotten_again": set()}.items():
        monkeypatch.setattr(by_size, name, value)
    by_size.keep()


@pytest.fixture
def idle(new_engine, monkeypatch):
    """A new device that computes nothing. Give the list of its launches."""
    launches = []
    monkeypatch.setattr(new_engine(tiers=True).backend, "launch", lambda kernel, values: launches.append(kernel))
    return launches


def _layouts_of(engine):
    return sum(each.engine is engine for each in list(layout._interned.values()))


def test_the_caches_have_a_bound_in_all(monkeypatch):
    for name, value in {"MAX_IN_ALL": 100, "_COUNTED_EVERY": 4, "_large": {}}.items():
        monkeypatch.setattr(by_size, name, value)
    memos, totals = [by_size.Memo(lambda n: -n) for _ in range(10)], []
    for n in range(100):
        assert [memo[n,] for memo in memos] == [-n] * 10
        totals.append(sum(map(len, memos)))
    by_size.keep()
    assert 90 <= max(totals) <= 100 + 4 * len(memos)


def test_a_long_loop_keeps_its_sizes_only_once_they_have_come_again(idle, forgetful):
    x, engine, counts = bc.zeros(600), devices.get_engine(), []
    for _ in range(4):
        for k in range(1, 600):
            x[k:] += x[0] * 2
        bc.synchronize()
        counts.append(_layouts_of(engine))
    assert counts[0] < 200 < counts[1] < 600 <= counts[2] == counts[3]


def test_forgetting_between_the_halves_of_an_update_adds_no_launch(idle, forgetful, monkeypatch):
    monkeypatch.setattr(engine_module, "MAX_ENTRIES", 96)
    x, y = bc.empty(400), bc.empty(())
    devices.get_engine().update_limit()
    for k in range(400):
        x[k:] += y
    bc.synchronize()
    assert len(idle) == 400


@pytest.mark.parametrize(
    "statement", ["x[k:][x[k:] < 0] = -x[k:][x[k:] < 0]", "x[k:][m[k:]] = 2 * x[k:][m[k:]] + x[k:][m[k:]]"]
)
def test_forgetting_within_a_masked_update_adds_no_wait(engine, statement, monkeypatch):
    host = signed_noise(9)
    want, got = {"x": host.copy(), "m": host > 0}, {"x": bc.asarray(host), "m": bc.asarray(host > 0)}
    record = engine.record

    def record_and_forget(entry):
        record(entry)
        for cache in by_size._journal:
            cache.clear()

    monkeypatch.setattr(engine, "record", record_and_forget)
    with bc.profile() as p:
        for names in want, got:
            exec(f"for k in range(3): {statement}", names)
    assert not p.transfers
    assert_all_same([got["x"].get()], [want["x"]], "updated")


@pytest.mark.parametrize("other", ["x[1:] <= 0", "x[1:] < 1", "x[:0:-1] < 0", "x[1:].view(int) < 0", "0 < x[1:]"])
def test_masks_that_are_computed_almost_alike_are_told_apart(engine, other):
    host = np.array([5, -1, -0.0, 0.5, 2, 3, 0])
    x = bc.asarray(host)
    assert not masks.snapshot(x[1:] < 0).equals(masks.snapshot(eval(other)))


def test_forgetting_spares_the_plans_of_other_work(idle, forgetful, monkeypatch):
    for bound in "MAX_CACHED", "MAX_IN_ALL":
        monkeypatch.setattr(by_size, bound, 1 << 30)  # what other tests have left must not fill a cache
    x, planned, plan = bc.asarray(np.ones(600)), [], runner.plan_segment
    monkeypatch.setattr(runner, "plan_segment", lambda *each: planned.append(1) or plan(*each))
    for _ in range(2):
        steady = x * 2 + 1
        bc.synchronize()
        for k in range(1, len(x) * (len(planned) == 1)):
            x[k:] += 1
        bc.synchronize()
        planned.append(0)
    assert planned == [1, 0, 0] and steady.shape == x.shape


def test_random_programs_survive_forgetting(forgetful, monkeypatch, capsys):
    monkeypatch.setattr(by_size, "_MAX_FORGOTTEN", 0)
    assert not fuzz.main(["planned", "600", "8", "--chained", "--tape", "3", "--failures", "1"]), (
        capsys.readouterr().out
    )


def _thinning(xp, x, rows):
    sums = []
    while len(x) > 40:
        x = x + 1
        stay = x < 64
        x, rows = x[stay], rows[stay]
        sums.append((x / 3).sum())
    x[x > 50] += 1
    rows[x > 60] = 0
    return x, rows, *sums


@pytest.mark.parametrize("compiled_device", ["planned", *_GENERIC_DEVICES[1:]], indirect=True)
def test_a_loop_that_drops_elements_selects_at_once_with_the_same_bits(compiled_device, monkeypatch):
    hosts, launches, results = (np.arange(56.0)[::-1] + 8.1, signed_noise((56, 3))), [], []
    set_fusing(monkeypatch, False)
    for start in 99, masks._THINNING_FROM:
        monkeypatch.setattr(masks, "_THINNING_FROM", start)
        with bc.profile() as p:
            results.append(run(compiled_device, _thinning, *hosts))
        launches.append(p.launches)
    assert_all_same(*results, "deferred against selected at once")
    for got, want in zip(results[0], expected(_thinning, *hosts), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-14)
    assert launches[1] <= launches[0] - 15


@pytest.mark.parametrize("compiled_device", _GENERIC_DEVICES, indirect=True)
def test_generic_selections_of_new_sizes(compiled_device, monkeypatch):
    def program(xp, a, m):
        return [*(a[:n][m[:n]] for n in (2, 33, 8192, 8193, 20000)), a[::-3][m[::3]], xp.compress(m[:1], a)]

    set_fusing(monkeypatch, False)
    hosts = signed_noise(20000), signed_noise(20000, seed=1) > -0.5
    assert_all_same(run(compiled_device, program, *hosts), expected(program, *hosts), "selected")


def test_masked_updates_in_such_a_loop_still_need_no_wait(engine):
    x = bc.asarray(np.arange(30.0))
    with bc.profile() as p:
        for _ in range(12):
            low = x < 5
            x[low] += x[low]
            x = (x + 1)[x < x.max()]
            assert len(x)
    assert p.transfers == 12


def test_updates_by_one_mask_after_such_a_loop_fuse_again(engine):
    x = bc.asarray(np.arange(30.0))
    while len(x) > 20:
        x = x[x < x.max()]
    m = x > 3
    for _ in range(2):
        with bc.profile() as p:
            for _ in range(16):
                x[m] += x[m]
            bc.synchronize()
    assert p.launches <= 2
    assert x.tolist() == [k * 2**32 if k > 3 else k for k in range(20)]


def test_what_is_traced_never_waits_for_a_count(engine):
    x = bc.asarray(np.arange(30.0))
    while len(x) > 20:
        x = x[x < x.max()]
    assert masks.thinning.expects(x > 3)
    with engine.tracing(), bc.profile() as p:
        x[x > 3] += 1
    assert not p.transfers
    assert x.tolist() == [k + (k > 3) for k in range(20)]
