"""What the planner promises to whole programs, as counts of launches, waits, plans and bytes. Nothing is compiled."""

import numpy as np
import pytest

import baracuda as bc
from baracuda._compiler.site import Kind
from baracuda._engine import devices
from baracuda._engine.runner import Runner
from tests.benchmarks import analyses, simulations
from tests.compare import compare, noise, sample
from tests.kernel_interpreter import InterpretingBackend, interpreting_engine
from tests.test_fusion_counts import profiled


@pytest.fixture
def backend(monkeypatch):
    """A new device that plans as a GPU does. Like one, it splits no small map."""
    backend = InterpretingBackend()
    backend.target = backend.target._replace(split_from=1 << 15)
    monkeypatch.setitem(devices._engines, "counted", interpreting_engine("counted", backend))
    monkeypatch.setattr(devices, "_default", "counted")
    return backend


def relax(xp, u):
    u[1:-1, 1:-1] = 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])
    return u


@pytest.mark.parametrize(("side", "launches"), [(70, 1), (200, 2)])
def test_a_stencil_that_overwrites_its_input_is_one_pass(backend, side, launches):
    def bordered_first(xp, u):
        u[0] = 1
        return relax(xp, u)

    host = noise((side, side))
    profile = profiled(relax, host)
    assert profile.launches == launches
    assert profile.kernel_bytes < 2.5 * host.nbytes
    assert profiled(bordered_first, host).kernel_bytes < 2.5 * host.nbytes


def test_updates_of_slices_fuse_with_each_other_and_with_a_sum(backend):
    def energy(xp, u):
        v = 4 * u
        v[1:] -= u[:-1]
        v[:-1] -= u[1:]
        v[:, 1:] -= u[:, :-1]
        v[:, :-1] -= u[:, 1:]
        return xp.sum(u * v)

    host = noise((70, 70))
    profile = profiled(energy, host)
    assert profile.launches == 1
    assert profile.peak_bytes < host.nbytes / 10


def test_ghost_cells_and_gradients_are_not_stored(backend):
    def flux(xp, u):
        ghosted = xp.concatenate([u[:, -1:], u, u[:, :1]], axis=1)
        return (ghosted[:, 2:] - ghosted[:, :-2]) * xp.hypot(*xp.gradient(u))

    host = noise((70, 70))
    profile = profiled(flux, host)
    assert profile.launches == 2  # one is for the differences at the ends
    assert profile.peak_bytes < 1.1 * host.nbytes


def test_boundary_assignments_share_a_launch(backend):
    def reflect(xp, u):
        u[:, -1] = u[:, -2]
        u[0, :] = u[1, :]
        u[:, 0] = -u[:, 1]
        u[-1, :] = 0
        u[3, 4] += 1
        return u

    assert profiled(reflect, noise((100, 80))).launches == 1


def test_small_matrices_share_launches(backend):
    def propagate(xp, f, p):
        for _ in range(10):
            p = f @ p @ f.T + 0.1
        return p

    assert profiled(propagate, noise((4, 4)) / 4, noise((4, 4), seed=1)).launches <= 2


def test_planes_that_are_all_replaced_are_written_once(backend):
    def stream(xp, f):
        f = f * 2
        total = f + 1
        for i in range(5):
            f[:, :, i] = xp.roll(f[:, :, i], i - 2, axis=1)
            f[:, :, i] = xp.roll(f[:, :, i], 1, axis=0)
        filled = xp.zeros_like(f)
        for i in range(5):
            filled[:, :, i] = i * f[:, :, i]
        return filled, total

    assert profiled(stream, noise((70, 70, 5))).launches == 2


@pytest.mark.parametrize("kind", ["rows", "pivots", "nested"])
def test_views_that_move_share_a_plan(backend, kind):
    def loop(xp, d, steps):
        d = d.copy()
        for k in range(steps):
            if kind == "rows":
                d[k] += xp.sum((d - d[k]) ** 2, axis=1) / 1000
            elif kind == "pivots":
                d = xp.minimum(d, d[:, k, None] + d[k])
            else:
                for j in range(3):
                    d[k, (k + j) % 4] = d[j, k] - d[k, j]
            float(d[0, 0])
        return d

    host = noise((48, 48))
    profiled(lambda xp, d: loop(xp, d, 16), host)
    before = backend.compiled
    profiled(lambda xp, d: loop(xp, d, 48), host)
    assert backend.compiled - before <= 1


def test_a_tape_is_cut_between_steps(backend):
    hosts = noise((130, 130)) / 10 + 1, noise((130, 130), seed=1) / 10 + 1
    profile = profiled(lambda xp, u, v: simulations.gray_scott(xp, u, v, 20), *hosts)
    assert profile.launches == 21  # one makes the first state


@pytest.mark.parametrize(
    ("program", "shapes"),
    [
        (simulations.mandelbrot, [(20, 20)]),
        (simulations.bouncing_particles, [(50, 3), (50, 3)]),
        (simulations.ray_marching, [(50, 3)]),
        (simulations.lattice_boltzmann, [(8, 16, 9)]),
        (analyses.gaussian_mixture, [(50, 4)]),
    ],
)
def test_work_under_masks_never_waits(backend, program, shapes):
    rng = np.random.default_rng(0)
    profile = profiled(lambda xp, *inputs: program(xp, *inputs, steps=2), *(rng.random(each) + 0.5 for each in shapes))
    assert profile.waits == len(devices.open_engines())  # at the end


def test_a_selection_that_waits_its_turn_is_not_stored_whole(backend):
    def split(xp, x, labels):
        first, second = x[labels == 0], 2 * x[labels == 1]
        return first[1:] + 0, second[1:] + 0

    host = noise((500, 40))
    assert profiled(split, host, np.arange(500) % 50).peak_bytes < host.nbytes / 4


def test_a_loop_over_groups_counts_each_apart_from_the_mean_of_the_last(backend, monkeypatch):
    def means(xp, x, labels):
        return [x[labels == k].mean(axis=0) for k in range(6)]

    host, labels = sample((4200, 4)), np.repeat(np.arange(6), np.arange(1, 7) * 200)
    compare(means, host, labels)
    x, labels = bc.asarray(host), bc.asarray(labels)
    sums = []
    original = Runner.run

    def run(self, count, *rest):
        sums.append(sum(entry[0].kind is Kind.REDUCE for entry in self._tape[:count]))
        original(self, count, *rest)

    monkeypatch.setattr(Runner, "run", run)
    means(bc, x, labels)
    assert max(sums) == 1


def test_indices_that_are_in_range_by_construction_need_no_check(backend):
    def deposit(xp, x, field):
        cell = xp.floor(x * 100).astype(int) % 16
        near = xp.clip(cell + 1, 0, 15)
        return xp.bincount(cell, minlength=16), field[cell - 1] + field[near] + field[(3 * cell) & 15]

    def resample(xp, x, field):
        labels = abs(x[:, None] - field).argmin(axis=1)
        return xp.bincount(labels, minlength=16), field[xp.minimum(xp.searchsorted(xp.sort(field), x), 15)]

    for program in deposit, resample:
        assert profiled(program, noise(100), noise(16)).transfers == 0
    compare(resample, noise(100), noise(16, seed=1))
    compare(lambda xp, x: x[xp.searchsorted(x, x + 9)], np.arange(4), raises=True)
    compare(lambda xp, x: x[1:][x.argmax(keepdims=True)], np.arange(4), raises=True)


@pytest.mark.parametrize(
    "index",
    [
        "i % 17",
        "i % 16 + 1",
        "i % -18",
        "-(i % 18)",
        "xp.minimum(i, 15)",
        "xp.where(i > 0, i % 16, 16)",
        "(i % 16 * 2**60 + 2**62) // 2**60 - 12",
        "(i % 16).astype('i1') * 100 // 100 * 16",
        "(i % 256).astype('i1') // 2",
        "abs(xp.minimum(i, 0) * 0 + -(2**63)) // 2**62 * 9",
        "(i % 3).view('i1') + 14",
        "overwritten(i % 16)",
    ],
)
def test_indices_that_only_look_bounded_are_checked(backend, index):
    def overwritten(cells):
        cells[3] = 16
        return cells

    for xp in np, bc:
        with pytest.raises(IndexError):
            xp.zeros(16)[eval(index, {"xp": xp, "i": xp.asarray(np.arange(-300, 300)), "overwritten": overwritten})]
