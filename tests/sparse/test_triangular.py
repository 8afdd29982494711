import copy
import gc
import itertools

import numpy as np
import pytest

import baracuda as bc
from baracuda import sparse
from baracuda.errors import ArgumentError, ArgumentTypeError, LinAlgError, ShapeError
from tests.sparse.factors import FORMATS, ours, scipy_sparse, untidy, whole_numbers, with_row_lengths

N = 12


@pytest.fixture
def rng():
    return np.random.default_rng(7)


def solvable(rng, dtype="float64", index="int32", n=N):
    """Return an unsorted COO matrix with duplicates, both triangles, and a diagonal that dominates."""
    a = untidy(rng, (n, n), "coo", dtype, index)
    coords = [np.concatenate([each, np.arange(n, dtype=index)]) for each in a.coords]
    return scipy_sparse.coo_array((np.concatenate([a.data, np.full(n, 20, dtype)]), coords), (n, n))


def triangle(a, lower=True, unit_diagonal=False):
    dense = np.tril(a.toarray()) if lower else np.triu(a.toarray())
    if unit_diagonal:
        np.fill_diagonal(dense, 1)
    return dense


def assert_solves(x, dense, b, dtype):
    expected = np.linalg.solve(dense.astype(complex), b)
    assert (x.shape, x.dtype) == (b.shape, dtype)
    assert np.abs(x.get() - expected).max() <= 32 * np.finfo(dtype).eps * np.abs(expected).max()


@pytest.mark.parametrize(("dtype", "index"), [("f", "int32"), ("d", "int64"), ("F", "int64"), ("D", "int32")])
def test_every_kind_of_solve_before_and_after_an_update(device, rng, dtype, index):
    a, b = solvable(rng, dtype, index), whole_numbers(rng, (N, 5), dtype)
    for lower, unit in itertools.product((True, False), repeat=2):
        solver = sparse.TriangularSolver(ours(a), lower=lower, unit_diagonal=unit)
        assert (solver.shape, solver.dtype) == ((N, N), dtype)
        pending = []
        for scale in (1, 0.5):
            dense = triangle(a * scale, lower, unit)
            for trans, matrix in (("N", dense), ("T", dense.T), ("C", dense.T.conj())):
                pending += [(solver.solve(each, trans), matrix, each) for each in (b, b[:, 1], b[::-1, 0])]
            solver.update(a.data * 0.5)
        del solver
        gc.collect(0)
        for solved in pending:
            assert_solves(*solved, dtype)


def test_formats_dtypes_and_shapes_are_scipys(device, rng):
    from scipy.sparse.linalg import spsolve_triangular

    for format, (first, second) in zip(FORMATS * 2, ("dd", "ff", "fd", "dF", "ll", "bb", "Fl", "df"), strict=True):
        a = scipy_sparse.csr_array(triangle(solvable(rng, first), lower=False))
        for b in (whole_numbers(rng, shape, second) for shape in (N, (N, 1), (N, 3))):
            x = sparse.spsolve_triangular(ours(a.asformat(format)), bc.asarray(b, order="F"), lower=False)
            dtype = np.result_type(first, second, "f")
            assert_solves(x, a.toarray(), b, dtype)
            assert first == "b" or spsolve_triangular(a, b, lower=False).dtype == dtype
    assert sparse.spsolve_triangular(a, np.ones((N, 0))).shape == (N, 0)
    assert sparse.spsolve_triangular(sparse.csr_array((0, 0)), np.ones(0)).shape == (0,)
    assert sparse.spsolve_triangular(sparse.csr_array((2, 2)), [1, 2], unit_diagonal=True).tolist() == [1, 2]
    assert sparse.spsolve_triangular([[2, 0], [1, 1]], [2, 4]).tolist() == [1, 3]


def test_the_values_are_copied_until_an_update(device, rng):
    a, b = solvable(rng).tocsr(), whole_numbers(rng, N)
    matrix = ours(a)
    solver = sparse.TriangularSolver(matrix)
    matrix.data *= 2
    assert_solves(solver.solve(b), triangle(a), b, "d")
    for new, scale in ((matrix, 2), (ours((3 * a).tocsc()), 3), (4 * a, 4), (5 * a.data, 5)):
        solver.update(new)
        assert_solves(solver.solve(b), scale * triangle(a), b, "d")
    with pytest.raises(LinAlgError):
        solver.update(0 * a.data)
    with pytest.raises(ShapeError):
        solver.update(a.data[1:])
    for other in (a.T, a[1:, 1:]):
        with pytest.raises(ArgumentError, match="another pattern"):
            solver.update(other)
    assert_solves(solver.solve(b), 5 * triangle(a), b, "d")
    solver.update(2 * scipy_sparse.eye_array(N))
    assert solver.solve(b).tolist() == (b / 2).tolist()


def test_a_zero_or_a_gap_on_the_diagonal_is_singular(device):
    for data, rows, columns in (([1, 1], [0, 1], [0, 0]), ([1, 0], [0, 1], [0, 1]), ([1, 2, -2], [0, 1, 1], [0, 1, 1])):
        a = sparse.coo_array((data, (rows, columns)), shape=(2, 2))
        with pytest.raises(LinAlgError, match="singular"):
            sparse.spsolve_triangular(a, [1, 1])
        assert sparse.spsolve_triangular(a, [0, 1], unit_diagonal=True).tolist() == [0, 1]
    with pytest.raises(LinAlgError):
        sparse.TriangularSolver(sparse.csr_array((3, 3)))


def test_nans_reach_only_the_rows_that_depend_on_them(device):
    a = np.array([[2, 0, 0, 0], [1, 1, 0, 0], [0, 0, 4, 0], [0, 0, np.nan, 1]])
    for value in (np.nan, np.array(-1).view(float)):
        b = np.array([value, 1, 2, 3])
        for x in (sparse.spsolve_triangular(a, b), sparse.spsolve_triangular(a, np.stack([b, b], 1))[:, 1]):
            np.testing.assert_array_equal(x.get(), [value, -value, 0.5, np.nan])


def test_bad_arguments_are_refused(device, rng):
    solver = sparse.TriangularSolver(solvable(rng))
    for b in (np.ones(N + 1), np.ones((N, 1, 1)), 1.0):
        with pytest.raises(ShapeError):
            solver.solve(b)
    with pytest.raises(ArgumentError):
        solver.solve(np.ones(N), "H")
    with pytest.raises(ShapeError):
        sparse.TriangularSolver(sparse.csr_array((2, 3)))
    with pytest.raises(ArgumentError):
        sparse.TriangularSolver(solvable(rng), lower="U")
    with pytest.raises(ArgumentTypeError):
        copy.deepcopy(solver)


def test_many_right_hand_sides_and_many_analyses(device, rng):
    a = solvable(rng, n=4)
    solver = sparse.TriangularSolver(a)
    sides = [whole_numbers(rng, (4, columns)) for columns in (*range(2, 12), 70_000)]
    for x, b in [(solver.solve(b), b) for b in sides]:
        assert_solves(x, triangle(a), b, "d")


@pytest.mark.gpu
def test_a_large_solve_is_the_same_each_time_and_on_any_stream(rng):
    n = 50_000
    a = with_row_lengths(rng, np.minimum(rng.zipf(1.7, n), 2000), n)
    a.data = rng.random(a.nnz)
    a, b = a + scipy_sparse.diags_array(1 + a.sum(0) + a.sum(1)), rng.random((n, 3))
    matrix, lower = sparse.csr_array(a, device="cuda"), scipy_sparse.tril(a)
    for trans, side in itertools.product("NT", (b, b[:, 0])):
        solver = sparse.TriangularSolver(matrix)
        x = solver.solve(side, trans).get()
        np.testing.assert_allclose((lower if trans == "N" else lower.T) @ x, side, atol=1e-14)
        with bc.cuda.Stream():
            np.testing.assert_array_equal(solver.solve(side, trans).get(), x)
        for _ in range(3):
            np.testing.assert_array_equal(sparse.TriangularSolver(matrix).solve(side, trans).get(), x)
