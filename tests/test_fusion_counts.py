"""What fusion promises, as counts of launches, kernels and bytes."""

import numpy as np
import pytest

import baracuda as bc
from baracuda._compiler.generated import Generated
from baracuda._engine import devices
from tests.benchmarks.workloads import WORKLOADS
from tests.compare import noise, sample
from tests.conftest import open_device
from tests.routines.test_regressions import CASES, check
from tests.schedules.support import fresh_device, on_cases, set_fusing

PROGRAMS = [name for name, workload in WORKLOADS.items() if workload.group == "program"]
OWN_KERNELS = [name for name, workload in WORKLOADS.items() if workload.group != "library"]


@pytest.fixture
def fusing(monkeypatch):
    """Fuse at first sight, however small the work and however long other tests have spent compiling."""
    set_fusing(monkeypatch, True)


@pytest.fixture
def sources(compiled_device, monkeypatch):
    """The set of all kernels that the test uses, whether or not some cache has them."""
    fresh_device(monkeypatch, devices.get_engine(compiled_device).backend)
    seen = set()
    bind = Generated.arguments

    def record(generated, *arguments):
        seen.add(generated.source)
        return bind(generated, *arguments)

    monkeypatch.setattr(Generated, "arguments", record)
    return seen


def inputs_of(name):
    """Return a workload's inputs, with about 100,000 elements or fewer in each."""
    square = name in ("add_row", "add_transposed", "transpose_copy", "heat", "gravity", "softmax") or name.endswith(
        ("_rows", "sum_axis0", "sum_axis1", "argmax_axis0")
    )
    divisor = 1 if WORKLOADS[name].group == "small" else 32 if square else 1024
    return WORKLOADS[name].inputs(np.random.default_rng(0), divisor)


def measured(function, *hosts):
    """Return the profile of a call, and its results."""
    arrays = [bc.asarray(each) for each in hosts]
    with bc.profile() as profile:
        results = function(bc, *arrays)
        bc.synchronize()
    return profile, results


def assert_close(got, want, rtol=1e-5):
    for mine, other in zip(*(each if isinstance(each, tuple) else (each,) for each in (got, want)), strict=True):
        assert (mine.shape, mine.dtype) == (other.shape, other.dtype)
        np.testing.assert_allclose(mine.get(), other, rtol=rtol, atol=rtol * float(np.abs(other).max()))


def profiled(function, *hosts, rtol=1e-5):
    """Return the profile of a call whose results are NumPy's."""
    profile, results = measured(function, *hosts)
    assert_close(results, function(np, *[each.copy() for each in hosts]), rtol)
    return profile


@on_cases(OWN_KERNELS, *PROGRAMS, "var", "unique", "power_iteration")
def test_workload_agrees_with_numpy(compiled_device, fusing, case):
    profiled(WORKLOADS[case].run, *inputs_of(case), rtol=WORKLOADS[case].rtol)


@pytest.mark.parametrize("name", ["option_price", "softmax", "adam_step", "nearest_centre"])
def test_program_is_one_launch(compiled_device, fusing, name):
    profile, _ = measured(WORKLOADS[name].run, *inputs_of(name))
    assert (profile.launches, profile.transfers) == (1, 0)


def test_gravity_stores_no_pairs(compiled_device, fusing):
    (position,) = inputs_of("gravity")
    profile, _ = measured(WORKLOADS["gravity"].run, position)
    assert profile.peak_bytes < len(position) ** 2


@pytest.mark.parametrize("finish", [bc.asnumpy, lambda _: bc.synchronize()], ids=["read", "synchronize"])
def test_gravity_stores_no_pairs_that_have_names(compiled_device, fusing, finish):
    (host,) = inputs_of("gravity")

    def names(xp, position):
        offset = position[None, :, :] - position[:, None, :]
        distance = xp.sum(offset**2, axis=2) + 0.01
        weight = distance**-1.5
        pull = offset * weight[:, :, None]
        return offset, distance, weight, pull, xp.sum(pull, axis=1)

    position = bc.asarray(host)
    with bc.profile() as profile:
        alive = names(bc, position)
        finish(alive[-1])
    assert profile.peak_bytes < len(host) ** 2
    position += 1
    assert_close(alive, names(np, host), 1e-12)


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_longer_first_axis_compiles_nothing(sources, fusing, name):
    hosts = inputs_of(name)
    measured(WORKLOADS[name].run, *hosts)
    first, length = set(sources), len(hosts[0])
    assert first
    for longer in (2 * length, 2 * length + 1, 3 * length + 38):
        grown = [np.resize(each, (longer, *each.shape[1:])) if len(each) == length else each for each in hosts]
        measured(WORKLOADS[name].run, *grown)
        assert len(sources - first) == 0, f"with {longer} rows instead of {length}"


def test_other_scalars_and_offsets_compile_nothing(sources, fusing):
    for start, scale, shift in ((0, 2.0, 1), (16, -0.3, 0), (4000, 1.0, 77)):

        def affine(xp, a, start=start, scale=scale, shift=shift):
            return xp.maximum(a[start : start + 3001] * scale + shift, scale)

        profiled(affine, noise(9000))
    assert len(sources) == 1


def test_layer_norm_is_one_launch(compiled_device, fusing):
    def layer_norm(xp, x, gain, bias):
        centred = x - x.mean(axis=-1, keepdims=True)
        return centred / xp.sqrt(x.var(axis=-1, keepdims=True) + 1e-5) * gain + bias

    hosts = noise((6, 50, 768), np.float32), noise(768, np.float32, 1), noise(768, np.float32, 2)
    profile = profiled(layer_norm, *hosts)
    assert profile.launches == 1
    assert profile.peak_bytes < 1.1 * hosts[0].nbytes


def test_several_outputs_share_a_launch(compiled_device, fusing):
    assert profiled(lambda xp, a, b: (a + b, a - b, a * b), noise(5000), noise(5000, seed=1)).launches == 1
    assert profiled(lambda xp, a: (a.min(), a.max(), (a * a).sum()), noise(5000)).launches == 1


@pytest.mark.parametrize(
    "view", [lambda xp, a: xp.roll(a, 3, 1), lambda xp, a: a[::-1], lambda xp, a: a.T], ids=["roll", "slice", "T"]
)
def test_a_view_of_a_pending_value_is_not_stored(compiled_device, fusing, view):
    host = noise((300, 300))
    profile = profiled(lambda xp, a: view(xp, a * 2 + 1) + a, host)
    assert profile.launches == 1
    assert profile.peak_bytes < 1.5 * host.nbytes


def test_masked_update_is_one_launch(compiled_device, fusing):
    def update(xp, x, y, mask):
        x[mask] += y[mask]
        return x

    profile = profiled(update, noise(9001), noise(9001, seed=1), sample(9001, bool))
    assert (profile.launches, profile.transfers, profile.peak_bytes) == (1, 0, 0)


def test_stencil_is_one_pass_and_its_border(compiled_device, fusing):
    def relax(xp, u):
        u[1:-1, 1:-1] = 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])
        return u

    host = noise((300, 400))
    profile = profiled(relax, host)
    assert profile.launches <= 2
    assert profile.kernel_bytes < 2.2 * host.nbytes


def test_boundary_assignments_keep_their_order(compiled_device, fusing):
    def reflect(xp, u):
        u[:, -1] = u[:, -2]
        u[0, :] = u[1, ::-1]
        u[:, 0] = -u[::-1, -1]
        return u

    profiled(reflect, noise((1500, 1100)), rtol=0)


def test_independent_rounds_do_not_pile_up_in_one_kernel(monkeypatch):
    monkeypatch.setattr(devices, "_default", open_device("emulated"))
    labels, tables = bc.asarray(np.zeros(5000, int)), [bc.asarray(noise((5000, 10), seed=i)) for i in range(6)]
    scores = [(table.argmin(axis=1) == labels).mean() for table in tables]
    assert max(launch.operations.count("argmin") for launch in bc.explain(scores[-1]).launches) == 1
    del scores
    # Light ones still share a launch.
    sums = [table.sum() for table in tables]
    assert len(bc.explain(sums[-1]).launches) == 1


def cholesky(xp, a):
    lower = xp.zeros_like(a)
    for j in range(len(a)):
        lower[j, j] = xp.sqrt(a[j, j] - xp.sum(lower[j, :j] ** 2))
        lower[j + 1 :, j] = (a[j + 1 :, j] - lower[j + 1 :, :j] @ lower[j, :j]) / lower[j, j]
    return lower


def test_shrinking_slices_compile_few_kernels(sources, monkeypatch):
    backend = devices.get_engine(None).backend
    # As on a real GPU, whose threshold the test devices lower to nothing.
    monkeypatch.setattr(backend, "fuses_at_once", lambda work: work >= 1 << 14)
    factor = noise((90, 90))
    profiled(cholesky, factor @ factor.T + 90 * np.eye(90), rtol=1e-12)
    assert len(sources) <= 20


@pytest.mark.parametrize("size", [(40, 50), (400, 300)], ids=["small", "large"])
def test_a_transposed_factor_is_not_copied(device, size):
    a, b = noise(size), noise((size[0], 8), seed=1)
    profile = profiled(lambda xp, a, b: a.T @ b, a, b)
    assert profile.launches == 1
    # cuBLAS is lent the same workspace either way.
    assert profile.peak_bytes == profiled(lambda xp, a, b: a @ b, a.T.copy(), b).peak_bytes


@on_cases(CASES, "input_changed_after_use", "same_array_passed_twice", "outputs_keep_their_own_shapes")
def test_regression(compiled_device, fusing, case):
    check(case)
