"""Elementwise operations and reductions."""

import itertools
import operator

import numpy as np
import pytest

import baracuda as bc
from tests.sparse.comparing import FORMATS, SHAPES, assert_same, compare, compare_all, example, examples, upload, values

S = bc.sparse
COMPARISONS = (operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge)
MORE_SHAPES = (*SHAPES, (7,), (2, 3, 4))


def test_two_sparse_arrays(device):
    rng = np.random.default_rng(0)
    for turn, a in enumerate(examples(0, shapes=MORE_SHAPES)):
        format = FORMATS[turn // 3 % 4] if a.ndim == 2 else "coo"
        b = example(rng, format, a.shape, ("float64", "int64")[turn % 2], messy=bool(turn % 3))
        compare(lambda m, a, b: (a + b, a - b, a * b, a - a, a.maximum(b), a.minimum(b)), a, b, structure=a.ndim < 3)
        compare(lambda m, a, b: [each(a, b) for each in COMPARISONS], a, b)
        compare(lambda m, a, b: a / b if a.ndim < 3 and a.nnz and b.nnz else None, a, b)
    a, b = example(rng, "csr", dtype="bool"), example(rng, "csc", dtype="bool")
    compare(lambda m, a, b: (a + b, a * b, a != b), a, b)
    compare(lambda m, a, b: (a == b.T, a != b.T), a, b)
    for refused in lambda m, a, b: a + b.T, lambda m, a, b: a * b.T, lambda m, a, b: a < b.T, lambda m, a, b: -a:
        compare(refused, a, b)


def test_scalars(device):
    functions = [
        lambda m, a: (a * 2, 2.5 * a, np.float32(2) * a, a * np.array(2), a * 1j, a.dot(3), a / 4, a + 0, 0 - a, -a),
        lambda m, a: [each(a, scalar) for each in COMPARISONS for scalar in (0, 1)],
        lambda m, a: (
            a.maximum(-1),
            a.minimum(0),
            (a == np.nan).tocsr(),
            (a != np.nan).tocsr(),
            a**2,
            a.power(3, "float32"),
        ),
        lambda m, a: operator.imul(a, 3),
        lambda m, a: operator.itruediv(a, 2),
        lambda m, a: a + 1,
        lambda m, a: a**0,
    ]
    compare_all(
        functions, examples(1, shapes=[(6, 8), (2, 2), (7,), (2, 3, 4)], dtypes=("float32", "int64", "float32"))
    )
    host = example(np.random.default_rng(1), "csr")
    a, two = upload(host), bc.ones(2).sum()
    assert_same((a * two, two * a, a / two, a > two), (host * 2, host * 2, host / 2, host > 2))
    with pytest.raises(ZeroDivisionError):
        a / 0
    with pytest.warns(S.SparseEfficiencyWarning) as caught:
        assert (a == 0).nnz == (host.toarray() == 0).sum()
    assert caught[0].filename == __file__


def test_dense_operands_on_either_side(device):
    rng = np.random.default_rng(2)
    for a in examples(2, shapes=[(6, 8), (1, 8), (6, 1), (1, 1), (8,)]):
        for shape in (6, 8), (8,), (6, 1), (1, 1), (2, 6, 8), (3,):
            dense = values(rng, shape, "float64")
            compare(lambda m, a, d: (a * d, d * a, a / (d * d + 1), a > d, a.maximum(d)), a, dense)
            compare(lambda m, a, d: (a + d, d + a, a - d, d - a), a, dense)
        dense = values(rng, a.shape, "int32")
        compare(lambda m, a, d=dense: (d * a, d + a, d - a, d < a, d == a, a.multiply(d.tolist())), a)
    compare(lambda m, a, d: (a * d, a + d), example(rng, "coo", (2, 3, 4)), values(rng, (2, 3, 4), "float64"))


def test_scipys_arrays_as_operands(device):
    rng = np.random.default_rng(3)
    a, b = example(rng, "csr"), example(rng, "csr")
    ours = upload(a)
    assert_same((ours + b, b + ours, b - ours, ours * b.todia(), b * ours), (a + b, b + a, b - a, a * b, b * a))
    with pytest.raises(TypeError):
        ours + "text"
    assert (ours == None) is False  # noqa: E711


def test_sparse_operands_broadcast(device):
    rng = np.random.default_rng(4)
    shapes = [(4, 6), (1, 6), (4, 1), (1, 1), (6,)]
    for turn, (left, right) in enumerate(itertools.permutations(shapes, 2)):
        a, b = (example(rng, FORMATS[turn % 4] if len(each) == 2 else "csr", each) for each in (left, right))
        product = upload(a) * upload(b)
        assert S.issparse(product)
        assert_same(product.toarray(), a.toarray() * b.toarray())
    a, b = example(rng, "coo", (3, 1, 4)), example(rng, "coo", (3, 5, 1))
    assert_same((upload(a) * upload(b)).toarray(), a.toarray() * b.toarray())


def test_functions_that_preserve_zero(device):
    names = ["sin", "tan", "arcsin", "arctan", "sinh", "tanh", "arcsinh", "arctanh", "rint", "sign", "expm1", "log1p"]
    names += ["deg2rad", "rad2deg", "floor", "ceil", "trunc", "sqrt"]
    a = example(np.random.default_rng(5), "csr", density=1) / 4
    compare(lambda m, a: [getattr(a, name)() for name in names], a)
    compare(lambda m, a: (abs(a), round(a), round(a, 1), np.sqrt(a), np.abs(a), np.sum(a), np.mean(a, 0)), a)


def test_reductions(device):
    for a in examples(6, shapes=MORE_SHAPES, dtypes=("float64", "int8", "float64")):
        for axis in [None, 0, -1, *[(0, 2), 1] * (a.ndim == 3)]:
            compare(lambda m, a, x=axis: (a.sum(x), a.sum(x, "float32"), a.mean(x) if 0 not in a.shape else 0), a)
            compare(lambda m, a, x=axis: (a.max(x), a.min(x), a.max(x, explicit=True), a.nanmin(x)), a, structure=False)
            dense, ours = a.toarray(), upload(a)
            assert_same(ours.count_nonzero(axis), np.count_nonzero(dense, axis))
            if dense.size and not isinstance(axis, tuple):
                assert_same((ours.argmax(axis), ours.argmin(axis)), (dense.argmax(axis), dense.argmin(axis)))
                compare(lambda m, a, x=axis: a.argmin(x, explicit=True), a)
        if a.ndim == 2:
            for k in 0, 1, -2, 9:  # SciPy reads out of bounds for the diagonal of a BSR array with no rows
                assert_same((ours.diagonal(k), ours.trace(k)), (dense.diagonal(k), dense.trace(k)))
    for axis in 2, (), (0, 0), 0.5:
        compare(lambda m, a, x=axis: a.sum(x), example(np.random.default_rng(6), "csr"))


def test_nans_count_as_in_the_dense_array(device):
    dense = np.array([[0, np.nan, 1], [-1, 0, 0], [2, 3, np.nan]])
    a = S.csr_array(dense)
    for axis in None, 0, 1:
        for name in "max", "min", "nanmax", "nanmin", "argmax", "argmin":
            result = getattr(a, name)(axis)
            assert_same(result.toarray() if S.issparse(result) else result, getattr(np, name)(dense, axis))
    assert_same(a.maximum(a.T).toarray(), np.maximum(dense, dense.T))


def test_long_lines_are_summed_accurately_and_alike_each_time(device):
    rng = np.random.default_rng(7)
    data, rows = rng.random(12_000, "float32"), rng.integers(0, 3, 12_000)
    sums = [S.csr_array((data, rows, np.arange(12_001))).sum(0).get() for _ in range(3)]
    np.testing.assert_allclose(sums[0], np.bincount(rows, data), rtol=5e-7)
    assert sums[0].tobytes() == sums[1].tobytes() == sums[2].tobytes()


def test_sums_along_many_entries(device):
    rng = np.random.default_rng(9)
    for format, dtype in ("csr", "float32"), ("csc", "int8"):
        a = example(rng, format, (150, 140), dtype, density=0.9)
        compare(lambda m, a: [reduce(axis) for reduce in (a.sum, a.mean) for axis in (0, 1)], a)
