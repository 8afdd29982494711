"""The module as a whole: its names, and how its work is planned."""

import inspect

import numpy as np
import pytest

import baracuda as bc
from tests.linalg.support import agree, positive_definite


def _parameters(function):
    parameters = inspect.signature(function).parameters.values()
    return [(each.kind is each.POSITIONAL_ONLY or each.name, each.kind, repr(each.default)) for each in parameters]


def test_every_name_of_numpy_s_is_here_with_its_signature():
    assert set(bc.linalg.__all__) == set(np.linalg.__all__)
    for name in set(np.linalg.__all__) - {"LinAlgError"}:
        assert _parameters(getattr(bc.linalg, name)) == _parameters(getattr(np.linalg, name)), name


@pytest.mark.parametrize("dtype", ["f4", "c16"])
def test_the_planner_takes_results_packed_in_one_array(planned_device, dtype):
    def function(la, a):
        solved = la.inv(a), la.det(a), la.solve(a[0], a), la.cholesky(a), la.cond(a.real, 1), *la.qr(a)
        return *solved, *la.svd(a), *la.eigh(a), *la.eig(a), *la.lstsq(a.reshape(-1, 3), a.reshape(-1, 3)[:, 0] ** 2)

    agree(function, positive_definite((4, 3, 3), dtype) + np.triu(np.ones((3, 3), dtype), 1) * 3)


def test_a_norm_fuses_with_what_it_measures(planned_device):
    a, b = bc.asarray(np.ones((2, 1 << 17)))
    with bc.profile() as profile:
        length = float(bc.linalg.norm(a + b))
    assert length == pytest.approx(2 * 2**8.5, 1e-15)
    assert profile.launches <= 2 and profile.peak_bytes < a.nbytes
