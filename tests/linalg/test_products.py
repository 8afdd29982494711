import pytest

from baracuda.linalg._products import _cheapest_splits
from tests.compare import cases, sample
from tests.linalg.support import agree


@pytest.mark.parametrize(
    "function",
    cases(
        lambda la, a, b: (la.multi_dot([a, b]), la.multi_dot((a, b, a)), la.multi_dot([b, a, b, a, b[:, :1]])),
        lambda la, a, b: (la.multi_dot([a[0], b, a]), la.multi_dot([a, b, b[0]]), la.multi_dot([a[0], b, b[0]])),
        lambda la, a, b: la.multi_dot([a, b, a], out=a),
        lambda la, a, b: (la.matmul(a, b), la.outer(a[0], b[0]), la.tensordot(a, b.T), la.tensordot(a, b, axes=1)),
        lambda la, a, b: (la.cross(b, b[::-1]), la.cross(a, b.T, axis=0), la.matrix_transpose(a[None])),
        lambda la, a, b: (la.vecdot(a * 1j, b.T), la.vecdot(a, b[0, :, None], axis=0)),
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
