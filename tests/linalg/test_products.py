import inspect

import numpy as np
import pytest

import baracuda as bc
from baracuda.linalg._products import _cheapest_splits
from tests.compare import cases, sample
from tests.linalg.support import agree, positive_definite


@pytest.mark.parametrize(
    "function",
    cases(
        lambda la, a, b: (la.multi_dot([a, b]), la.multi_dot((a, b, a)), la.multi_dot([b, a, b, a, b[:, :1]])),
        lambda la, a, b: (la.multi_dot([a[0], b, a]), la.multi_dot([a, b, b[0]]), la.multi_dot([a[0], b, b[0]])),
        lambda la, a, b: la.multi_dot([a, b, a], out=a),
        lambda la, a, b: (la.matmul(a, b), la.outer(a[0], b[0]), la.tensordot(a, b.T), la.tensordot(a, b, axes=1)),
        lambda la, a, b: (la.cross(b, b[::-1]), la.cross(a, b.T, axis=0), la.matrix_transpose(a[None])),
        lambda la, a, b: (la.diagonal(a[None], offset=1), la.trace(a[None]), la.trace(b, offset=-1, dtype="f4")),
    ),
)
def test_products(device, function):
    agree(function, sample((3, 4)), sample((4, 3), seed=1))


@pytest.mark.parametrize(
    "function",
    cases(
        lambda la, a: la.multi_dot([a]),
        lambda la, a: la.multi_dot(3),
        lambda la, a: la.multi_dot([a, a, a]),
        lambda la, a: la.multi_dot([a, a[0], a]),
        lambda la, a: la.outer(a, a[0]),
        lambda la, a: la.cross(a[:, :2], a[:, :2]),
        lambda la, a: la.cross(a, a, axis=2),
        lambda la, a: la.trace(a[0]),
        lambda la, a: la.matrix_transpose(a[0]),
    ),
)
def test_errors(device, function):
    agree(function, sample((3, 4)), raises=True)


def test_a_chain_is_multiplied_in_the_cheapest_order():
    splits = _cheapest_splits([30, 35, 15, 5, 10, 20, 25])
    assert [splits[0, 6], splits[0, 3], splits[3, 6]] == [3, 1, 5]


def _parameters(function):
    return [(each.name, each.kind, repr(each.default)) for each in inspect.signature(function).parameters.values()]


def test_every_name_of_numpy_s_is_here_with_its_signature():
    assert set(bc.linalg.__all__) == set(np.linalg.__all__)
    for name in set(np.linalg.__all__) - {"LinAlgError"}:
        assert _parameters(getattr(bc.linalg, name)) == _parameters(getattr(np.linalg, name)), name


@pytest.mark.parametrize("dtype", ["f4", "c16"])
def test_the_planner_takes_results_packed_in_one_array(planned_device, dtype):
    def function(la, a):
        solved = la.inv(a), la.det(a), la.solve(a[0], a), la.cholesky(a), la.cond(a, 1), *la.qr(a)
        return *solved, *la.svd(a), *la.eigh(a), *la.eig(a), *la.lstsq(a.reshape(-1, 3), a.reshape(-1, 3)[:, 0] ** 2)

    agree(function, positive_definite((4, 3, 3), dtype) + np.triu(np.ones((3, 3), dtype), 1) * 3)
