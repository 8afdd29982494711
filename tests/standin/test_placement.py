"""Where work runs, by the counts of launches and transfers."""

import inspect
import warnings

import numpy as np
import pytest

import baracuda as bc
from baracuda._standin import callees, importing, policy
from tests.benchmarks import workloads

importing.add_hooks(globals())  # so that what the user's functions return here is not taken to go to a library


def counts(function, *args):
    with bc.profile() as profile:
        kept = function(*args)  # or it would never be computed
    del kept
    return profile


@pytest.mark.parametrize("device", ["planned"], indirect=True)
def test_programs_fuse_as_they_do_in_baracuda(hooked):
    user = hooked(inspect.getsource(workloads) + "\ndef tracked(inputs): return [np.array(x) * 1 for x in inputs]")
    for name, workload in workloads.WORKLOADS.items():
        if workload.group == "program":
            inputs = [each[:256] for each in workload.inputs(np.random.default_rng(0), 128)]
            ours = counts(workload.run, bc, *map(bc.asarray, inputs))
            theirs = counts(user.WORKLOADS[name].run, np, *user.tracked(inputs))
            assert theirs.launches == ours.launches, name
            assert theirs.transferred_bytes <= 8, name  # a scalar is read at once


def test_large_work_makes_no_trips(hooked):
    user = hooked("""
        u = np.zeros((40, 40))
        def relax():
            for step in range(100):
                u[1:-1, 1:-1] = (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]) / 4
                u[0] = 1
                u[-1, :] = u[-2, :]
                hot = u > 0.5
                u[hot] *= 0.5 + u[hot]
        def normalize():
            return scale(u - u.mean(axis=1, keepdims=True))
        def scale(x):
            return x / np.sqrt(np.mean(x**2, axis=1)[:, None] + 1e-9)
    """)
    assert counts(user.relax).transfers == counts(user.normalize).transfers == 0


def test_small_work_never_reaches_the_device(hooked):
    with bc.profile() as profile:
        user = hooked("""
            tiny, medium = np.ones(7), np.linspace(0, 1, 63)
            for step in range(5):
                medium[1:] += np.sin(medium[:-1]) * tiny.sum() + np.dot(medium, medium) % 1
        """)
    assert profile.launches == profile.transfers == 0
    assert type(user.tiny) is np.ndarray


def test_broadcasting_small_arrays_is_large_work(hooked):
    user = hooked("x = np.random.rand(20)\ndef pairs(): return abs(x[:, None] - x).max()")
    profile = counts(user.pairs)
    assert profile.launches
    assert profile.transferred_bytes == 21 * 8


def test_loops_over_elements_move_to_the_host_and_back(hooked):
    user = hooked("""
        x = np.zeros((1000, 2)) + 1
        def by_element():
            for i in range(1, 1000):
                x[i, 0] = x[i - 1, 0] + 1
        def by_row():
            for i in range(1, 1000):
                x[i] += np.sqrt(x[i - 1]) / np.linalg.norm(x[i])
        def on_a_small_result():
            y = x.reshape(100, 20).sum(axis=0)
            v = y * 0
            for i in range(1000):
                v += y / 100
                y -= v / 100
        def whole():
            return (x * 2).sum()
    """)
    for loop in (user.by_element, user.by_row, user.on_a_small_result):
        profile = counts(loop)
        assert profile.launches + profile.transfers < 250
        assert counts(user.whole).launches
        assert counts(user.whole).transferred_bytes == 8


def test_an_array_returns_to_the_device_once_a_library_lets_go(hooked):
    user = hooked("""
        x = np.arange(1000.0)
        kept = memoryview(x[::2])
        def total(): return (x + 1).sum()
    """)
    assert [counts(user.total).transferred_bytes for _ in range(2)] == [8008, 8008]
    del user.kept
    assert [counts(user.total).transferred_bytes for _ in range(2)] == [8008, 8]


def test_an_array_that_must_stay_on_the_host_is_not_uploaded_for_little_work(hooked):
    user = hooked(
        "def work(): return table[np.arange(10)].shape, table @ np.ones(10), table.sum()", table=np.ones((2000, 10))
    )
    assert counts(user.work).transferred_bytes == 0


def test_what_is_computed_from_a_librarys_array_can_move(hooked):
    user = hooked("scaled = table / 2\ndef total(): return (scaled * scaled).sum()", table=np.ones(1000))
    assert [counts(user.total).transferred_bytes for _ in range(2)] == [8008, 8]


def test_a_clock_waits_for_the_work_before_it(hooked):
    with bc.profile() as profile:
        user = hooked(
            """
            import time
            x = np.ones(1000) * 2
            before = profile.launches
            time.perf_counter()
            after = profile.launches
            """,
            profile=profile,
        )
    assert user.before == 0 < user.after


def test_printing_downloads_only_what_is_shown(hooked):
    user = hooked("x = np.arange(5000.0) * 2\ndef show(): return str(x), x[:2].tolist(), x[7], x.flags.c_contiguous")
    assert counts(user.show).transferred_bytes == (6 + 2 + 1) * 8


def test_data_passed_through_scipy_stays_on_the_device(hooked):
    user = hooked(
        """
        x = np.arange(1000.0)
        def fit(): return optimize.brentq(lambda mean, x: (x - mean).sum(), 0, 999, args=(x,))
        """,
        optimize=pytest.importorskip("scipy.optimize"),
    )
    assert user.fit() == 499.5
    assert counts(user.fit).transferred_bytes < 1000


def test_an_array_too_large_for_the_device_stays_on_the_host(hooked, device, monkeypatch):
    monkeypatch.setattr(bc.zeros(1)._layout.engine.backend, "total_memory", 16_000)
    with bc.profile() as profile:
        assert hooked("total = (np.ones(1000) * 2).sum()").total == 2000
    assert profile.launches == profile.transfers == 0


def test_a_missing_library_sends_its_work_to_the_host_and_warns_once(hooked, monkeypatch):
    def absent(*args):
        raise bc.errors.UnavailableError("install cuFFT")

    monkeypatch.setattr(callees.classify(np.fft.fft), "device", absent)
    monkeypatch.setattr(policy, "_warned", set())
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        user = hooked("firsts = [np.fft.fft(np.ones(100))[0] for _ in range(2)]")
    assert user.firsts == [100, 100]
    assert [str(each.message) for each in caught] == ["numpy.fft.fft runs on the host: install cuFFT"]


def test_a_write_that_fails_midway_is_not_made_again(hooked, monkeypatch):
    def failing(*args, **kwargs):
        bc.add(*args, **kwargs)
        raise bc.errors.LaunchError("failed after it was recorded")

    monkeypatch.setattr(callees.classify(np.add), "device", failing)
    user = hooked("x = np.zeros(100)\ndef bump(): np.add(x, 1, out=x)")
    with pytest.raises(bc.errors.LaunchError):
        user.bump()
    assert user.x.max() == 1


def test_device_random_draws_large_arrays_there(hooked, monkeypatch):
    source = """
        np.random.seed(1)
        rng = np.random.default_rng(1)
        first = rng.random(), np.random.rand()
        draws = [rng.normal(3, 2, (100, 100)), rng.normal(3, 2, size=10_000), 3 + 2 * np.random.randn(100, 100)]
        moments = [(x.mean(), x.std()) for x in draws]
    """
    numpys = hooked(source)
    monkeypatch.setattr(policy, "device_random", True)
    with bc.profile() as profile:
        ours = hooked(source)
    assert profile.transferred_bytes < 1000
    assert ours.first == numpys.first
    assert ours.moments == hooked(source).moments != numpys.moments
    assert len(set(ours.moments)) == 3
    np.testing.assert_allclose(ours.moments, [(3, 2)] * 3, atol=0.1)
