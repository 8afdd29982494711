import gc
import itertools
import weakref

import ml_dtypes
import numpy as np
import pytest

import baracuda as bc
from baracuda import sparse
from baracuda.errors import ArgumentError, ArgumentTypeError, DeviceError, DTypeError, OutOfMemoryError, ShapeError
from tests.conftest import open_device
from tests.sparse.factors import DTYPES, FORMATS, assert_same, ours, scipy_sparse, untidy, whole_numbers


@pytest.fixture
def rng():
    return np.random.default_rng(5)


@pytest.mark.parametrize("format", FORMATS)
def test_dense_operands_of_any_layout_on_either_side(device, rng, format):
    views = (
        lambda x: x[:12, 0],
        lambda x: x[::-2, 3],
        lambda x: x[:12, :1],
        lambda x: x[1:13],
        lambda x: x.T[:12, ::3],
    )
    x = whole_numbers(rng, (24, 13))
    for index in ("int32", "int64"):
        a = untidy(rng, (12, 12), format, index=index)
        for view in (*views, lambda x: x[:12, :0], lambda x: np.broadcast_to(x[0, :5], (12, 5))):
            assert_same(ours(a) @ view(bc.asarray(x)), a @ view(x))
            assert_same(view(bc.asarray(x)).T @ ours(a), view(x).T @ a)
    a = untidy(rng, (8, 12), format)
    assert_same(ours(a) @ x[:12], a @ x[:12])
    assert_same(x[:5, :8] @ ours(a), x[:5, :8] @ a)
    assert_same(ours(a) @ list(range(12)), a @ list(range(12)))
    assert_same(list(range(8)) @ ours(a), list(range(8)) @ a)
    assert_same(ours(a).T @ x[:8], a.T @ x[:8])


def test_every_pair_of_formats(device, rng):
    for first, second in itertools.product(FORMATS, repeat=2):
        a, b = untidy(rng, (8, 12), first), untidy(rng, (12, 9), second, index="int64" if first == second else "int32")
        assert_same(ours(a) @ ours(b), a @ b)
        assert_same(ours(a) @ b, a @ b)
        assert_same(sparse.matmul(a, ours(b)), a @ b)
    for index in ("int32", "int64"):
        a = ours(untidy(rng, (9, 9), index=index))
        assert (a @ a).indices.dtype == (a @ a).indptr.dtype == index


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype(device, rng, dtype):
    a, x = untidy(rng, (20, 12), dtype=dtype), whole_numbers(rng, (12, 4), dtype)
    if dtype.kind in "iu":
        a.data *= np.iinfo(dtype).max // 2  # so that the sums wrap round
    assert_same(ours(a) @ x[:, 0], a @ x[:, 0])
    assert_same(ours(a) @ x, a @ x)
    assert_same(ours(a) @ ours(a.T), a @ a.T)


def test_mixed_dtypes(device, rng):
    for first, second in ("?d", "bB", "lf", "fl", "fd", "df", "dF", "Fd", "Ll", "f?"):
        # Duplicates are summed after they are cast, so two that are true count twice.
        a, x = untidy(rng, (9, 3), "coo", first), whole_numbers(rng, 3, second)
        a.data, x = (each % 4 if each.dtype.kind == "u" else each for each in (a.data, x))
        assert_same(ours(a) @ x, a @ x)
        assert_same(ours(a) @ scipy_sparse.csr_array(x[:, None]), a @ scipy_sparse.csr_array(x[:, None]))
    a, x = untidy(rng, (9, 3), dtype="int8"), whole_numbers(rng, 3, "float16")
    assert_same(ours(a) @ x, a @ x)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_half_precision_is_summed_in_float32(device, dtype):
    a = ours(scipy_sparse.csr_array(np.ones((2, 4096), np.float32))).astype(dtype)
    assert_same(a @ np.ones(4096, dtype), np.full(2, 4096, dtype))
    assert_same(a @ np.ones(4096, np.float32), np.full(2, 4096, np.float32))
    assert_same((a @ a.T).toarray(), np.full((2, 2), 4096, dtype))


@pytest.mark.parametrize("format", ["csr", "coo"])
def test_sparse_vectors(device, rng, format):
    x = whole_numbers(rng, (12, 12))
    v = scipy_sparse.coo_array((np.arange(5.0), ([7, 2, 7, 0, 11],)), (12,)).asformat(format)
    for dense in (x, x[0], x[:, :1]):
        assert_same(ours(v) @ dense, v @ dense)
        assert_same(dense.T @ ours(v), dense.T @ v)
    assert_same(ours(v) @ ours(v), v.toarray() @ v.toarray())
    for other in ("csr", "csc", "coo"):
        a = untidy(rng, (12, 12), other)
        assert_same(ours(v) @ ours(a), v @ a)
        assert_same(ours(a) @ ours(v), a @ v)
    nothing = sparse.csr_array(np.zeros(12))
    assert_same(nothing @ ours(v), np.float64(0))


def test_stacks(device, rng):
    shapes = [((2, 3, 4), (4,)), ((2, 3, 4), (4, 5)), ((3, 4), (2, 4, 5)), ((4,), (2, 4, 5)), ((2, 3, 4), (2, 4, 5))]
    for shape_a, shape_b in (*shapes, ((2, 1, 3, 4), (3, 4, 2)), ((0, 3, 4), (4, 2))):
        a, b = (whole_numbers(rng, shape) * (rng.random(shape) < 0.5) for shape in (shape_a, shape_b))
        assert_same(sparse.coo_array(a) @ b, a @ b)
        assert_same(bc.asarray(a) @ sparse.coo_array(b), a @ b)
        product = sparse.coo_array(a) @ sparse.coo_array(b)
        assert product.format == "coo"
        assert_same(product.toarray(), a @ b)


def test_empty_operands(device, rng):
    for format, (m, k, n) in itertools.product(FORMATS[:3], [(0, 4, 3), (4, 0, 3), (4, 3, 0), (0, 0, 0)]):
        a, b = untidy(rng, (m, k), format), untidy(rng, (k, n), format)
        assert_same(ours(a) @ ours(b), a @ b)
        assert_same(ours(a) @ b.toarray(), a @ b.toarray())
        assert_same(a.toarray() @ ours(b), a.toarray() @ b)
    a = scipy_sparse.csr_array(np.eye(5, k=3))
    assert_same(ours(a) @ ours(a), a @ a)
    assert_same(sparse.csr_array((3, 5)) @ np.full(5, np.nan), np.zeros(3))


def test_only_stored_entries_meet_infinities_and_nans(device):
    a = scipy_sparse.coo_array(([0.0, 2, -1, 1, np.inf, 1], ([0, 1, 1, 2, 3, 4], [0, 0, 0, 1, 2, 0])), (6, 4))
    x = np.array([[np.inf, 1], [5, np.nan], [-1, 0], [np.nan, np.nan]])
    for matrix in (a, a.tocsr(), a.tocsc()):
        assert_same(ours(matrix) @ x, np.stack([matrix @ column for column in x.T], 1))
        assert_same(ours(matrix) @ x[:, 0], matrix @ x[:, 0])
        assert_same(ours(matrix) @ scipy_sparse.csr_array(x), matrix @ scipy_sparse.csr_array(x))


@pytest.mark.parametrize("format", FORMATS)
def test_a_product_sees_the_values_of_its_own_moment(device, rng, format):
    a, x = untidy(rng, (8, 12), format), whole_numbers(rng, 12)
    matrix, vector = ours(a), bc.asarray(x)
    first = matrix @ vector
    matrix.data *= 2
    second = matrix @ vector
    matrix.data = matrix.data * 3
    vector += 1
    third = matrix @ vector
    for actual, expected in ((first, a @ x), (second, 2 * a @ x), (third, 6 * a @ (x + 1))):
        assert_same(actual, expected)
    values = weakref.ref(matrix.data._buffer)
    pending = matrix @ vector
    del matrix
    assert_same(pending, 6 * a @ (x + 1))
    gc.collect()
    assert values() is None


def test_a_repeated_product_is_one_launch(device, rng):
    for format in FORMATS:
        a, x = ours(untidy(rng, (12, 12), format)), bc.ones(12)
        (a @ x, x @ a)
        bc.synchronize()
        with bc.profile() as profile:
            results = a @ x, x @ a
            bc.synchronize()
        assert (profile.launches, profile.transfers) == (len(results), 0)


def test_alpha_beta_and_out(device, rng):
    a, x, y = untidy(rng, (12, 12), dtype="float32"), *whole_numbers(rng, (2, 12, 3), "float32")
    matrix, out = ours(a), bc.asarray(y, order="F")
    assert_same(sparse.matmul(matrix, x, alpha=0.5), 0.5 * (a @ x))
    assert_same(sparse.matmul(matrix, x, alpha=1j), 1j * (a @ x))
    assert_same(sparse.matmul(matrix, matrix, alpha=2), 2 * (a @ a))
    assert sparse.matmul(matrix, x, alpha=2, beta=bc.asarray(np.float32(-1)), out=out) is out
    assert_same(out, y := 2 * (a @ x) - y)
    assert_same(sparse.matmul(matrix, out, beta=1, out=out), y := a @ y + y)
    assert_same(sparse.matmul(matrix, x * np.nan, alpha=0, beta=2, out=out), 2 * y)
    out[...] = np.nan
    assert_same(sparse.matmul(x.T, matrix, out=out.T), x.T @ a)
    with pytest.raises(DTypeError):
        sparse.matmul(matrix, x, alpha=1j, out=out)
    with pytest.raises(ShapeError):
        sparse.matmul(matrix, x, out=out[:, :2])
    assert_same(out.T, x.T @ a)
    flags = a.astype(bool)
    assert_same(sparse.matmul(ours(flags), x > 0), flags @ (x > 0))
    assert_same(sparse.matmul(ours(a.astype("int8")), x.astype("int8"), alpha=0.5), (a @ x).astype(float) / 2)


def test_bad_operands_are_refused(device, rng):
    a = ours(untidy(rng, (4, 6)))
    for other in (np.ones(5), np.ones((5, 2)), bc.ones((2, 6, 2)), a, 2, np.float64(2), bc.asarray(2.0)):
        with pytest.raises(ShapeError):
            a @ other
        with pytest.raises(ShapeError):
            other @ a
    for call in (lambda: a @ object(), lambda: None @ a, lambda: a @ ["x"] * 6):
        with pytest.raises(TypeError):
            call()
    for operands in ((a, None), (np.eye(2), np.eye(2))):
        with pytest.raises(ArgumentTypeError):
            sparse.matmul(*operands)
    with pytest.raises(ArgumentError, match="beta scales out"):
        sparse.matmul(a, np.ones(6), beta=1)
    with pytest.raises(ArgumentError, match="own pattern"):
        sparse.matmul(a, a.T, out=bc.ones((4, 4)))
    with pytest.raises(DeviceError):
        a @ bc.ones(6, device=open_device("planned"))
    with pytest.raises(OutOfMemoryError):
        sparse.coo_array(([1.0], ([0], [0])), shape=(1 << 45, 2)) @ np.ones(2)

    class Operator:
        def __rmatmul__(self, other):
            return "asked"

    assert a @ Operator() == "asked"


@pytest.mark.parametrize("format", FORMATS)
def test_sampled_products(device, rng, format):
    c = untidy(rng, (8, 12), format)
    stored = c.copy()
    stored.data[...] = 1
    stored = stored.toarray() != 0
    for k, dtype in ((5, "float64"), (64, "float32"), (3, "complex128"), (6, "int16"), (0, "float64")):
        a, b = whole_numbers(rng, (8, k), dtype), whole_numbers(rng, (k, 12), dtype)
        sampled = sparse.sddmm(ours(c), a, b)
        assert (sampled.format, sampled.nnz) == (format, stored.sum())
        assert_same(sampled.toarray(), a @ b * stored)
        assert_same(sparse.sddmm(c, bc.asarray(a), b, alpha=2, beta=-1).toarray(), 2 * a @ b * stored - c.toarray())
    with pytest.raises(ShapeError):
        sparse.sddmm(ours(c), np.ones((8, 2)), np.ones((3, 12)))
    with pytest.raises(ArgumentTypeError):
        sparse.sddmm(np.ones((8, 12)), a, b)
