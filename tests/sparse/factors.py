"""Operands for the tests of products. Their values are small whole numbers, so that sums in any order are exact."""

import numpy as np
import pytest

from baracuda import sparse

scipy_sparse = pytest.importorskip("scipy.sparse")

FORMATS = ("csr", "csc", "coo", "bsr")
DTYPES = [np.dtype(code) for code in "?bhilBHILfdFD"]


def whole_numbers(rng, shape, dtype="float64"):
    values = rng.integers(-3, 4, shape)
    if np.dtype(dtype).kind == "c":
        values = values + 1j * rng.integers(-3, 4, shape)
    return values.astype(dtype)


def with_row_lengths(rng, lengths, columns, dtype="float64", index="int32"):
    """Return SciPy's CSR matrix with rows of these lengths, which are unsorted and hold duplicates and zeros."""
    indptr = np.cumulative_sum(np.asarray(lengths), include_initial=True).astype(index)
    indices = rng.integers(0, max(columns, 1), indptr[-1]).astype(index)
    return scipy_sparse.csr_array((whole_numbers(rng, indptr[-1], dtype), indices, indptr), (len(lengths), columns))


def untidy(rng, shape, format="csr", dtype="float64", index="int32"):
    """Return SciPy's matrix in this format, with some empty rows and its entries in no order."""
    lengths = rng.integers(0, 5, shape[format == "csc"]) * (0 not in shape)
    if format == "csc":
        return with_row_lengths(rng, lengths, shape[0], dtype, index).T
    if format == "bsr":
        block = (2 - shape[0] % 2, 1 if shape[1] % 3 else 3)
        grid = with_row_lengths(rng, lengths[:: block[0]], shape[1] // block[1], index=index)
        return scipy_sparse.bsr_array((whole_numbers(rng, (grid.nnz, *block), dtype), grid.indices, grid.indptr), shape)
    matrix = with_row_lengths(rng, lengths, shape[1], dtype, index)
    if format == "coo":
        matrix, order = matrix.tocoo(), rng.permutation(matrix.nnz)
        return scipy_sparse.coo_array((matrix.data[order], (matrix.row[order], matrix.col[order])), shape)
    return matrix


def ours(matrix):
    return getattr(sparse, f"{matrix.format}_array")(matrix)


def assert_same(actual, expected):
    """Compare a result with SciPy's: its class, shape, dtype and values, and a sparse one's pattern."""
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    if not scipy_sparse.issparse(expected):
        np.testing.assert_array_equal(actual.get(), expected)
        return
    assert actual.format == expected.format
    actual = actual.get()
    if expected.format in ("csr", "csc") and expected.ndim == 2:
        expected = expected.sorted_indices()
        for name in ("indptr", "indices", "data"):
            np.testing.assert_array_equal(getattr(actual, name), getattr(expected, name))
    else:
        assert getattr(actual, "blocksize", None) == getattr(expected, "blocksize", None)
        np.testing.assert_array_equal(actual.toarray(), expected.toarray())
