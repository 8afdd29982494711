"""Functions that build arrays."""

import itertools
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

import baracuda as bc
from tests.sparse.comparing import FORMATS, assert_same, compare, compare_all, example, examples, upload

S = bc.sparse


def test_identities_and_diagonals(device):
    for format in "csr", "csc", "coo":
        compare(lambda m, f=format: [m.eye_array(3, n, k=k, format=f) for n in (None, 2, 5) for k in (0, 1, -3)])
        compare(lambda m, f=format: (m.eye(2, dtype="int8", format=f), m.identity(0, format=f), m.eye(2, 3, 1, "F", f)))
        compare(lambda m, f=format: m.diags_array([-1, 2, -1], offsets=[-1, 0, 1], shape=(4, 5), format=f))
        compare(lambda m, v, f=format: m.diags([v, v[1:], [7]], [0, 2, -1], format=f, dtype=None), np.arange(4))
        compare(lambda m, v, f=format: (m.diags(v, -2, format=f), m.diags(v, shape=(3, 5), format=f)), np.ones(4, "f"))
        compare(lambda m, d, f=format: m.spdiags(d, [0, -1, 2], 5, 3, f), np.arange(12).reshape(3, 4))
    assert S.eye_array(3).format == S.diags_array([1.0, 2.0]).format == "csr"
    for diagonals, offsets in ([[1, 2]], 0), ([[1], [2]], [0]), ([[1, 2]], [0]), ([1, 1], [0, 0]), ([1], [5]):
        compare(lambda m, d=diagonals, k=offsets: m.diags_array(d, offsets=k, shape=(3, 3)))
    with pytest.raises(ValueError, match="Format dia is unknown"):
        S.eye(3, format="dia")


def test_kronecker_products(device):
    arrays = list(examples(0, shapes=[(2, 4), (3, 3)], dtypes=("float64", "int64", "float64")))
    for a, b in zip(arrays, arrays[3:] + arrays[:3], strict=True):
        compare(lambda m, a, b: (m.kron(a, b), m.kron(a, b, "csc"), m.kron(a, b.toarray())), a, b)
        compare(lambda m, a, b: m.kronsum(a, b), a, b)
    rng = np.random.default_rng(0)
    compare(lambda m, a, b: (m.kron(a, b), m.kron(b, a)), example(rng, "coo", (2, 3, 2)), example(rng, "csr", (4,)))


def test_stacking(device):
    rng = np.random.default_rng(1)
    for first, second in [*zip(FORMATS, FORMATS, strict=True), *itertools.pairwise(FORMATS)]:
        a, b = example(rng, first, (4, 6)), example(rng, second, (4, 6), "int32")
        compare(lambda m, a, b: (m.vstack([a, b, a]), m.hstack([a, b]), m.hstack([a, b], "csr", "float32")), a, b)
        compare(lambda m, a, b: (m.block_array([[a, b], [b, a]]), m.bmat([[a, None], [None, b.T]], "csc")), a, b)
        compare(lambda m, a, b: (m.block_diag([a, 3, b.T, [[1, 2]]]), m.hstack([a, b.toarray()])), a, b)
        compare(lambda m, a, b: m.vstack([a, b.T]), a, b)
    vector, empty = example(rng, "csr", (6,)), example(rng, "csr", (0, 6))
    compare(
        lambda m, v, e: (m.vstack([v, e, v]), m.hstack([v, v]), m.hstack([e.T.tocsr()] * 2), m.vstack([v.tocoo(), v])),
        vector,
        empty,
    )
    compare(lambda m, v: m.block_array([v, v]), vector)
    compare(lambda m, v: m.vstack([v] * 40), vector)


def test_triangles_and_find(device):
    functions = [lambda m, a: (m.tril(a), m.triu(a, 1), m.tril(a, -2, "csr"), m.triu(a, 32))]
    functions += [lambda m, a: [each.tolist() for each in m.find(a)]]
    compare_all(functions, examples(2))


@pytest.mark.parametrize("how", [{"density": "a"}, {"density": None}, {"density": np.ones(2)}, {"data_rvs": 3}])
def test_random_names_a_bad_argument(how):
    with pytest.raises(bc.Error, match=r"density|sampler"):
        S.random(3, 3, **how)


def test_random_takes_any_kind_of_density():
    assert [S.random(4, 4, density=each).nnz for each in (Decimal("0.5"), Fraction(1, 2), np.float32(0.5))] == [8] * 3


def test_random(device):
    a = S.random_array((60, 50), density=0.2, rng=1)
    assert (a.format, a.nnz, a.count_nonzero(), a.dtype) == ("coo", 600, 600, np.float64)
    assert_same(S.random(60, 50, 0.2, rng=bc.random.default_rng(1)), a.get())
    assert 0 <= a.data.min() < 0.02
    assert 0.98 < a.data.max() < 1
    assert abs(a.row.mean() - 29.5) < 3
    assert abs(a.col.mean() - 24.5) < 3
    for dtype in "bool", "int8", "float32", "complex64":
        b = S.random_array((4, 6), density=1, format="csc", dtype=dtype, rng=np.random.default_rng(0))
        assert (b.format, b.nnz, b.dtype) == ("csc", 24, dtype)
    assert S.random(2, 2, 0.5, data_rvs=np.arange, random_state=0).data.tolist() == [0, 1]
    huge = S.random_array((2**40, 2**40), density=2.0**-77, rng=0, data_sampler=lambda size: bc.ones(size))
    assert huge.count_nonzero() == 8
    assert upload(huge.get()).has_canonical_format
    with pytest.raises(ValueError, match="density"):
        S.random(2, 2, 1.5)
