import numpy as np
import pytest

import baracuda as bc
from tests.compare import cases, compare, noise, sample

COUNTS = [1, 0, 2, 4, 1]


@pytest.mark.parametrize(
    "function",
    cases(
        lambda xp, a, w: (xp.average(a), xp.average(a, 1, returned=True), xp.average(a, (0, 1), None, True)),
        lambda xp, a, w: (xp.average(a, weights=a * a), xp.average(a, 1, w, True), xp.average(a, -1, COUNTS)),
        lambda xp, a, w: xp.average(a, (1, 0), (a * a).T, True, keepdims=True),
        lambda xp, a, w: (xp.average(a.astype("i1"), 1, w.astype("f4")), xp.average(a.astype("f4"), 1, w.astype("u1"))),
        lambda xp, a, w: (xp.average(a > 0, 0, np.arange(3), True), xp.average(2, weights=3), xp.average(a * 1j, 1, w)),
        lambda xp, a, w: (xp.mean(a, 1, out=xp.zeros(3, int)), xp.var(a, 1, int, xp.zeros(3))),
        lambda xp, a, w: (xp.std(a, 1, correction=1), xp.ptp(a, 1, xp.zeros(3, "f4")), xp.ptp(a, keepdims=True)),
        lambda xp, a, w: (xp.bincount(COUNTS, w, 7), xp.bincount(np.array(COUNTS, "u1"))),
    ),
)
def test_averages(device, function):
    compare(function, sample((3, 5)), noise(5), ulps=8, atol=1e-15)


@pytest.mark.parametrize(
    "function",
    cases(
        lambda xp, a, w: (xp.cov(a), xp.cov(a, rowvar=False, bias=True), xp.cov(a[0]), xp.cov(a[0], a[1], ddof=2)),
        lambda xp, a, w: (xp.cov(a, w), xp.cov(a.T, w, False), xp.cov(a + 1j * a[::-1])),
        lambda xp, a, w: (xp.cov(a, fweights=COUNTS), xp.cov(a, aweights=w), xp.cov(a, None, True, True, 2, COUNTS, w)),
        lambda xp, a, w: (xp.cov(a, fweights=xp.asarray(COUNTS), ddof=0), xp.cov(a, ddof=9, aweights=w)),
        lambda xp, a, w: (xp.cov(a[:0]), xp.cov([]), xp.cov(a[:, :1]), xp.cov(a.astype("i1")), xp.cov(2.0)),
        lambda xp, a, w: (xp.corrcoef(a), xp.corrcoef(a[0], w), xp.corrcoef(w), xp.corrcoef(a.T, rowvar=False)),
        lambda xp, a, w: (xp.corrcoef(a + 1j * a[::-1]), xp.corrcoef(w, xp.ones(5)), xp.corrcoef(a[:0])),
    ),
)
def test_covariances(device, function):
    compare(function, sample((3, 5)), noise(5), ulps=8, atol=1e-14)


def test_single_precision_covariance(device):
    compare(lambda xp, a: (xp.cov(a, dtype="f4"), xp.corrcoef(a, dtype="f4")), noise((3, 50)), atol=1e-6)


def test_planned(planned_device):
    def both(xp, a, w):
        return xp.average(a, 1, w, True), xp.cov(a, aweights=w), xp.corrcoef(a)

    compare(both, noise((3, 70)), noise(70, seed=1), ulps=8, atol=1e-14)


@pytest.mark.parametrize(
    "function",
    cases(
        lambda xp, a, w: xp.average(a, weights=w),
        lambda xp, a, w: xp.average(a, 0, w),
        lambda xp, a, w: xp.average(a, 1, w * 0),
        lambda xp, a, w: xp.average(a, 0, [1, -1, 0]),
        lambda xp, a, w: xp.average(a, 2),
        lambda xp, a, w: xp.ptp(a, 1, xp.zeros(4)),
        lambda xp, a, w: xp.var(a, ddof=None),
        lambda xp, a, w: xp.cov(a[None]),
        lambda xp, a, w: xp.cov(a, w[1:]),
        lambda xp, a, w: xp.cov(a, ddof=0.5),
        lambda xp, a, w: xp.cov(a, fweights=w),
        lambda xp, a, w: xp.cov(a, fweights=[1, 2]),
        lambda xp, a, w: xp.cov(a, fweights=[1, 1, 1, 1, -1]),
        lambda xp, a, w: xp.cov(a, aweights=-w),
        lambda xp, a, w: xp.cov(a, aweights=w * 0),
        lambda xp, a, w: xp.cov(a, aweights=w[None]),
        lambda xp, a, w: xp.cov(a, dtype=int),
    ),
)
def test_errors(device, function):
    compare(function, sample((3, 5)), noise(5), raises=True)


def test_too_few_observations_are_warned_of(device):
    with pytest.warns(RuntimeWarning, match="Degrees of freedom"):
        bc.cov([1.0])


def test_arguments_from_the_host_are_only_uploaded(device):
    a = bc.asarray(sample((3, 5)))
    with bc.profile() as profile:
        bc.average(a, 1, COUNTS), bc.cov(a, fweights=COUNTS), bc.bincount(COUNTS)
    assert profile.transfers == 3
