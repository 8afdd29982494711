"""Index arrays and grids, against NumPy."""

import itertools

import numpy as np
import pytest

import baracuda as bc
from tests.compare import cases, compare
from tests.conftest import open_device

A = np.arange(6, dtype=np.int32).reshape(2, 3)

GRIDS = cases(
    lambda xp, a: (xp.indices((2, 3)), xp.indices([3], "f4"), xp.indices(()), xp.indices((2, 0, 1), np.int8)),
    lambda xp, a: (xp.indices((2, 3, 1), sparse=True), xp.indices((), sparse=True)),
    lambda xp, a: (xp.mgrid[:3], xp.mgrid[1:2:0.3], xp.mgrid[-1:1:7j], xp.ogrid[2:5:1j], xp.mgrid[0:1:0j]),
    lambda xp, a: (xp.mgrid[:2, 1:7:2], xp.mgrid[0.1:1:0.3, 1:0:4j], xp.mgrid[:2,], xp.mgrid[:0, :2], xp.mgrid[()]),
    lambda xp, a: (xp.ogrid[:2, 7:1:-2, 0:1:3j], xp.ogrid[3:1, :2], xp.ogrid[np.float32(0.1) : 1 : 0.2, :2]),
    lambda xp, a: (xp.mgrid[a.min() : a.max() : 4j, : a[0, 2]], xp.mgrid[np.int8(1) : 4, :2], xp.ogrid[: a[1, 0]]),
    lambda xp, a: (xp.r_[1, 2.5, a[0]], xp.r_[:3, 0, 1:2:3j], xp.r_[a, a], xp.r_[a[0], 7], xp.r_[a[0, 1], [1, 2]]),
    lambda xp, a: (xp.r_["1", a, a], xp.r_["0,2", a[0], :3], xp.r_["1,2,0", a[0], :3], xp.r_["0,3,1", a, a]),
    lambda xp, a: (xp.r_["-1,3,-2", a[0], a[1]], xp.r_[True], xp.r_[np.float32(1), 2], xp.r_[a[0] > 0, True]),
    lambda xp, a: (xp.c_[a[0], a[1]], xp.c_[a, [7, 8]], xp.c_[:2, a], xp.c_[1, 2], xp.c_[a[:1], 0.5], len(xp.c_)),
    lambda xp, a: (xp.s_[1:, ..., 2], xp.s_[::2], xp.index_exp[::2], a[xp.s_[1, ::2]]),
    lambda xp, a: (xp.ix_([0, 1], a[0]), xp.ix_(a[0] > 0, [True, False], []), xp.ix_(), a[xp.ix_([1, 0], [-3, 2])]),
    lambda xp, a: (xp.diag_indices(3), xp.diag_indices(2, 3), xp.diag_indices(0), xp.diag_indices_from(a[:, 1:])),
    lambda xp, a: (xp.tril_indices(3), xp.triu_indices(3, 1), xp.tril_indices_from(a, 1), xp.triu_indices_from(a.T)),
    lambda xp, a: (xp.mask_indices(3, xp.triu, 1), xp.mask_indices(2, xp.tril)),
    lambda xp, a: (xp.unravel_index(a, (2, 3)), xp.unravel_index(a.T, (3, 1, 2), "F"), xp.unravel_index(a.T, 6)),
    lambda xp, a: (xp.unravel_index(a.argmax(), a.shape), xp.unravel_index(3, 5), xp.unravel_index(0, ())),
    lambda xp, a: (xp.unravel_index([2**40], (2**21, 2**20)), xp.unravel_index(a[:0], (0, 2))),
    lambda xp, a: (xp.ravel_multi_index(a, (3, 6)), xp.ravel_multi_index((a.T, 1), (6, 2), order="F")),
    lambda xp, a: (xp.ravel_multi_index((a - 2, a), (2, 4), ("clip", "wrap")), xp.ravel_multi_index((1, 2), (2, 3))),
    lambda xp, a: (xp.ravel_multi_index((a, [0, 1, 2]), (6, 2**40)), xp.ravel_multi_index((a[:0], 9), (0, 1))),
)


@pytest.mark.parametrize("function", GRIDS)
def test_as_in_numpy(device, function):
    compare(function, A)


@pytest.mark.parametrize("function", GRIDS)
def test_as_in_numpy_when_planned(planned_device, function):
    compare(function, A)


def test_triangles_of_every_small_shape(device):
    for n, m, k in itertools.product((0, 1, 4), (0, 2, 5), (-9, -3, -1, 0, 2, 4, 9)):
        compare(lambda xp, n, k, m: (xp.tril_indices(n, k, m), xp.triu_indices(n, k, m)), n, k, m)


@pytest.mark.parametrize(
    "function",
    cases(
        lambda xp, a: xp.indices(3),
        lambda xp, a: xp.indices((2, -1)),
        lambda xp, a: xp.mgrid[3:1, :2],
        lambda xp, a: xp.mgrid[:2:0, :2],
        lambda xp, a: xp.r_[()],
        lambda xp, a: xp.r_[1, "0"],
        lambda xp, a: xp.r_["x,y", 1],
        lambda xp, a: xp.r_[a, 1],
        lambda xp, a: xp.r_[a[0], 2**40],
        lambda xp, a: xp.ix_(a),
        lambda xp, a: a[xp.ix_([2], [0])],
        lambda xp, a: a[xp.triu_indices(3)],
        lambda xp, a: xp.diag_indices_from(a),
        lambda xp, a: xp.diag_indices_from(a[0]),
        lambda xp, a: xp.tril_indices_from(a[0]),
        lambda xp, a: xp.unravel_index(a, (5,)),
        lambda xp, a: xp.unravel_index(a - 1, (9,)),
        lambda xp, a: xp.unravel_index(-1, (9,)),
        lambda xp, a: xp.unravel_index([], (9,)),
        lambda xp, a: xp.unravel_index([0], ()),
        lambda xp, a: xp.unravel_index(0, (2**40, 2**40)),
        lambda xp, a: xp.unravel_index(0, 1, "K"),
        lambda xp, a: xp.ravel_multi_index(a, (3, 5)),
        lambda xp, a: xp.ravel_multi_index((a, -1), (6, 5)),
        lambda xp, a: xp.ravel_multi_index(a, (9,)),
        lambda xp, a: xp.ravel_multi_index(a * 1.0, (9, 9)),
        lambda xp, a: xp.ravel_multi_index(a, (9, 0), "clip"),
        lambda xp, a: xp.ravel_multi_index(a, (9, 9), ("clip",)),
    ),
)
def test_errors(device, function):
    compare(function, A, raises=True)


@pytest.mark.parametrize(
    "function",
    cases(
        lambda: bc.r_["r", 1, 2],
        lambda: bc.mgrid[3],
        lambda: bc.mgrid[1:, :2],
        lambda: bc.mgrid[: 10**8, : 10**8],
        lambda: bc.indices((10**8, 10**8)),
        lambda: bc.tril_indices(10**8),
    ),
)
def test_matrices_and_absurd_grids_are_refused(device, function):
    with pytest.raises(bc.Error):
        function()


def test_a_grid_that_is_only_summed_is_never_stored(planned_device):
    with bc.profile() as profile:
        y, x = bc.mgrid[:300, :400]
        total = (x * y).sum()
        del x, y
        assert int(total) == sum(range(300)) * sum(range(400))
    assert profile.peak_bytes < 300 * 400


def test_results_are_on_the_device_of_the_arguments(device):
    a = bc.asarray(A, device=open_device("cpu/unfused"))
    results = (
        *(bc.r_[:2, a[0], [1]], bc.mgrid[: a[1, 1], :2], *bc.ix_([0], a[0]), *bc.triu_indices_from(a)),
        *(*bc.diag_indices_from(a[:, 1:]), *bc.unravel_index(a, (2, 3)), bc.ravel_multi_index(([1], a), (2, 6))),
    )
    assert {each.device for each in results} == {a.device}
