"""Loops whose sizes change at every step run as chains: with no planning, few kernels, and the same bits."""

import numpy as np
import pytest

import baracuda as bc
from baracuda._compiler import by_size
from baracuda._engine import devices, drift, runner, tiers
from baracuda.errors import LaunchError
from tests.benchmarks import programs, unrepeated
from tests.benchmarks.run import as_tuple
from tests.programs import fuzz
from tests.programs.harness import using
from tests.schedules.support import assert_all_same, check, expected, run, set_fusing, signed_noise


@pytest.fixture
def planned(monkeypatch):
    """The number of entries in each segment that is planned."""
    lengths, plan = [], runner.plan_segment
    monkeypatch.setattr(runner, "plan_segment", lambda *each: lengths.append(len(each[0].sites)) or plan(*each))
    return lengths


# The launches in a step. The planner's checks on this device find any race between the threads of a chain.
_LAUNCHES = {
    unrepeated.cholesky_by_columns: 4,
    unrepeated.cholesky_by_rows: 4,
    unrepeated.cholesky_by_outer_products: 3,
    unrepeated.lu: 2,
    unrepeated.back_substitution: 2,
}


@pytest.mark.parametrize("loop", _LAUNCHES, ids=lambda loop: loop.__name__)
def test_a_textbook_loop_is_fused_but_never_planned(new_engine, planned, loop):
    new_engine(tiers=True)
    host = unrepeated.positive_definite(48)
    with bc.profile() as p:
        result = loop(bc, bc.asarray(host)).get()
    np.testing.assert_allclose(result, loop(np, host), rtol=1e-12, atol=1e-14)
    assert not planned
    assert p.launches <= (_LAUNCHES[loop] + 0.3) * len(host) + 8


def test_a_loop_that_reads_at_every_step_is_planned_only_at_its_start(new_engine, planned):
    new_engine(tiers=True)
    x = bc.asarray(np.ones(99))
    for _ in range(3):
        assert [float((x[k:] * 2).sum()) for k in range(40)] == [2 * (99 - k) for k in range(40)]
    assert len(planned) == 3


def test_the_sizes_that_a_small_loop_began_with_are_not_planned_when_it_passes_them_again(
    new_engine, planned, monkeypatch
):
    monkeypatch.setattr(new_engine(tiers=True).backend, "fuses_at_once", lambda work: False)
    x = bc.asarray(np.ones(99))
    for start in 50, 0, 50, 50, 50:
        assert [float((x[k:] * 2).sum()) for k in range(start, 90)] == [2 * (99 - k) for k in range(start, 90)]
    assert not planned


@pytest.mark.parametrize("dtype", ["int8", "float16", "float32", "complex64"])
def test_powers_of_slices_of_new_sizes(dtype):
    host = np.arange(24).reshape(4, 6).astype(dtype) % 3 if dtype != "complex64" else np.full((4, 6), 2j, dtype)
    x = bc.asarray(host)
    for exponent in 2, 2.0, 1, 0:
        for k in range(5):
            ours, theirs = x[k:].T ** exponent, host[k:].T ** exponent
            assert ours.strides == theirs.strides or not theirs.size
            np.testing.assert_array_equal(ours.get(), theirs, strict=True)


def test_a_loop_that_settles_is_planned(new_engine, planned):
    new_engine(tiers=True)
    x = bc.asarray(np.ones(99))
    for k in [*range(8), *[8] * 12]:
        assert float((x[k:] * 2).sum()) == 2 * (99 - k)
    assert len(planned) == 4


def test_a_short_drifting_program_that_is_run_again_and_again_is_planned(new_engine, planned):
    new_engine(tiers=True)
    x = bc.asarray(np.ones(99))
    counts = []
    for _ in range(4):
        lags = [(x[k:] * x[:-k]).sum() for k in range(1, 13)]
        assert [float(each) for each in lags] == list(range(98, 86, -1))
        counts.append(len(planned))
    assert counts == [0, 0, 1, 1]


@pytest.fixture
def idle(new_engine, monkeypatch):
    """Give a function that makes a new device, which computes nothing. Give the list of its launches."""

    def make():
        backend, launches = new_engine(tiers=True, memory=1 << 34).backend, []
        monkeypatch.setattr(backend, "launch", lambda kernel, values: launches.append(kernel))
        return launches

    return make


def _store(*arrays):
    arrays[0]._layout.engine.flush([each._buffer for each in arrays])
    return arrays


def test_large_work_is_planned_by_its_third_run_whatever_came_before(idle, planned):
    idle()
    (x,) = _store(bc.ones(1 << 22, np.int8))
    for rows in range(2000, 2020):
        planned.clear()
        for _ in range(3):
            _store(x[: rows * 2048].reshape(rows, -1).T.copy())
        assert planned == [1]


def test_a_drifting_part_of_a_rerun_program_is_planned_though_other_work_comes_between(new_engine, planned):
    new_engine(tiers=True)
    x = bc.asarray(np.ones(99))
    for _ in range(3):
        lags = [(x[k:] * x[:-k]).sum() for k in range(1, 13)]
        assert [float(each) for each in lags] == list(range(98, 86, -1))
        assert [float(x.max(initial=k)) for k in range(1, 4)] == [1, 2, 3]
        assert [float(each(x)) for each in (bc.sum, bc.min, bc.prod, bc.mean, bc.ptp)] == [99, 1, 1, 1, 0]
    assert 24 in planned


@pytest.mark.parametrize(("name", "full", "small"), [("similarity_rows", 32, 128), ("rolling_signals", 8, 24)])
def test_a_program_settles_alike_whether_or_not_it_has_run_at_another_size(idle, name, full, small):
    workload, counts = programs.WORKLOADS[name], []
    for divisors in [full], [small, full]:
        launches = idle()
        for divisor in divisors:
            inputs = _store(*map(bc.array, workload.inputs(bc.random.default_rng(0), divisor)))
            for _ in range(3):
                launches.clear()
                _store(*as_tuple(workload.run(bc, *inputs)))
        counts.append(len(launches))
    assert counts[0] == counts[1] > 0


@pytest.mark.parametrize("length", [3, 500, 1000, 1400])
def test_a_loop_that_grows_from_nothing_drifts_from_its_start(new_engine, length):
    engine = new_engine(tiers=True)
    a = bc.empty((length, 14))
    products = [a[:, :k] @ a[0, :k] for k in range(1, 14)]
    assert drift.Drift().see([entry[0] for entry in engine.tape]).patience
    assert len(products) == 13


def test_levels_of_a_grid_do_not_drift(new_engine, planned):
    new_engine(tiers=True)
    x = bc.asarray(np.ones(1024))
    while x.size > 1:
        x = (x[::2] + x[1::2]) * 0.5
    assert x.get().tolist() == [1]
    assert planned == [20]


def test_expressions_that_never_repeat_need_few_kernels(new_engine, monkeypatch, planned):
    engine = new_engine(tiers=True)
    structures = set()
    compile_ = engine.backend.compile
    monkeypatch.setattr(engine.backend, "fuses_at_once", lambda work: False)
    monkeypatch.setattr(engine.backend, "launch", lambda kernel, values: None)
    monkeypatch.setattr(engine.backend, "compile", lambda each: structures.add(each[0].structure) or compile_(each))
    cases = [(function, arrays) for function, arrays in unrepeated.expressions(600) if arrays[0].dtype == np.float32]
    for function, arrays in cases:
        result = function(bc, *map(bc.asarray, arrays))
        engine.flush((result._buffer,))
    assert not planned
    assert len(structures) <= 70 < len(cases) / 2


def test_a_small_expression_that_comes_again_by_chance_is_not_planned():
    choice = tiers.Tiers(1e-11)
    assert [sum(choice.should_fuse(key, key, [10], False) for key in range(99)) for _ in range(4)] == [0, 0, 0, 99]


def test_rolls_and_small_histograms_of_new_sizes_need_no_plan(new_engine, planned, monkeypatch):
    set_fusing(monkeypatch, False)
    engine = new_engine(tiers=True)

    def program(xp, a):
        rolled = [xp.roll(a[k:, :, ::-1].T, (k, 1, -2), (0, 1, 2)) for k in range(4)]
        return [*rolled, xp.roll(a, 7), xp.roll(a[:, :1], 3, 0), xp.bincount(a[1:, 0, 0])]

    check(engine.name, program, np.arange(90).reshape(6, 3, 5) % 11)
    assert not planned


def test_chains_stop_when_compiling_has_used_its_allowance(new_engine):
    engine = new_engine(tiers=True)
    x = bc.asarray(np.ones(99))
    parts = [x[k:] * 2 for k in range(20)]
    sites = [entry[0] for entry in engine.tape]
    fresh, spent = tiers.Tiers(1e-11), tiers.Tiers(1e-11)
    spent.spend(1000)
    assert (fresh.judge(sites), spent.judge(sites)) == (tiers.Verdict.DRIFTING, tiers.Verdict.OPEN)
    assert len(parts) == len(sites)


def test_what_is_remembered_of_drift_is_bounded(new_engine, monkeypatch):
    for module, name in (drift, "_MAX_SEGMENTS"), (by_size, "MAX_CACHED"):
        monkeypatch.setattr(module, name, 8)
    engine = new_engine(tiers=True)
    x = bc.asarray(np.ones(99))
    for k in list(range(30)) * 2:
        float((x[k:] * 2).sum())
    assert len(engine.runner._tiers._drift._sightings) <= 8
    assert len(engine.runner._chains._directs) <= 8


def _hazards(xp, a, b):
    kept = a[0] * 2  # it has a name
    early = a[1] + 1
    a[1] = 0
    b[0] = early
    del early
    a[2, 1:] = a[2, :-1] * 3 + 1  # the write overlaps the read
    a[3] = a[3] * a[3, 2]
    a[4:, 0] /= a[3, 0]
    twice = b[1] + 1
    b[2] = twice * twice
    del twice
    b[3] = (b[4] + 1)[::-1]
    b[5] = (a[5] / 3).astype(np.float32) + xp.arange(7)
    return kept, (a[:5] * 2).mean(axis=0) / 4


def test_a_chain_never_reads_what_it_should_not(new_engine):
    hosts = np.arange(1.0, 50).reshape(7, 7), np.arange(51.0, 100).reshape(7, 7)
    engine = new_engine()
    with using(engine.name, chained=True):
        assert_all_same(run(engine.name, _hazards, *hosts), expected(_hazards, *hosts), "chained")


def test_a_failed_chain_spoils_only_what_depends_on_it(new_engine, lenient, monkeypatch):
    engine = new_engine()
    x = bc.asarray(np.ones(9))
    launch = engine.backend.launch

    def refuse_sums(kernel, values):
        if any(getattr(node.detail, "name", "") == "sum" for node in kernel.structure.nodes):
            raise RuntimeError("refused")
        launch(kernel, values)

    monkeypatch.setattr(engine.backend, "launch", refuse_sums)
    with using(engine.name, chained=True):
        bad, good = (x * 2).sum() + 1, x * 2 + 1
        assert good.get().tolist() == [3] * 9
        with pytest.raises(LaunchError, match="refused"):
            bad.get()


def test_random_programs_as_chains(capsys):
    assert not fuzz.main(["planned", "500", "12", "--chained", "--failures", "1"]), capsys.readouterr().out


def _statements(xp, a, b):
    """Few kernels, at many sizes and strides."""
    views = [(a[0, 0, ...], b[1, 1, ...]), (a[3], b[5, ::-1]), (a[:9, 1:], b[:9, :1]), (a.T, b.T), (a[:, 2], b[:, 3])]
    products = [(a[1], b[2]), (a[:, :5], b[0, :5]), (a[7:], b[0]), (a[:, 0], b[:, :3]), (a[:, 1], b)]
    return [*(x * y / 3 for x, y in views), *(x @ y for x, y in products), xp.roll(a.T[::-1], (3, -5), (0, 1))]


@pytest.mark.parametrize("compiled_device", ["emulated", pytest.param("cuda", marks=pytest.mark.gpu)], indirect=True)
def test_compiled_chains_give_the_bits_of_a_plan(compiled_device, monkeypatch):
    hosts = signed_noise((601, 67)), signed_noise((601, 67), seed=1)
    with using(compiled_device, chained=True), bc.profile() as p:
        chained = run(compiled_device, _statements, *hosts)
    assert p.launches == 11
    for got, want in zip(chained, expected(_statements, *hosts), strict=True):
        np.testing.assert_allclose(got, want, atol=1e-5 * abs(want).max())
    if devices.get_engine(compiled_device).name.startswith("cuda"):  # elsewhere, compiling the plan takes too long
        set_fusing(monkeypatch, True)
        assert_all_same(chained, run(compiled_device, _statements, *hosts), "chained against planned")


@pytest.mark.gpu
@pytest.mark.parametrize("loop", unrepeated.LOOPS, ids=lambda loop: loop.__name__)
def test_textbook_loops_on_a_gpu(loop):
    host = unrepeated.positive_definite(300)
    with bc.profile() as p:
        results = [loop(bc, bc.asarray(host, device="cuda")).get() for _ in range(3)]
    np.testing.assert_allclose(results[0], loop(np, host), rtol=1e-9, atol=1e-12)
    assert_all_same(results[1:], results[:1] * 2, "a later run against the first")
    assert p.compiles <= 30
