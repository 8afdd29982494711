import numpy as np
import pytest

import baracuda as bc
from baracuda._engine.devices import get_engine
from baracuda.sparse.linalg._basis import Basis
from tests.conftest import open_device
from tests.sparse.linalg.support import DTYPES, normal

CASES = [
    ("emulated", np.complex64, 300, 5),
    ("cpu", np.complex64, 300, 5),
    *[pytest.param("cuda", dtype, 70_001, 5, marks=pytest.mark.gpu) for dtype in DTYPES],
    pytest.param("cuda", np.float64, 400, 300, marks=pytest.mark.gpu),
]


@pytest.mark.parametrize(("device", "dtype", "length", "rows"), CASES)
def test_vectors_come_out_orthonormal_with_their_coefficients(device, dtype, length, rows):
    given = normal((rows, length), dtype)
    given[3] = given[0] + given[3] / 2000  # which one pass cannot orthogonalize
    given[-1] = 0
    basis = Basis(get_engine(open_device(device)), np.dtype(dtype), rows, length)
    for index, vector in enumerate(given):
        basis.put(index, bc.asarray(vector, device=device))
    bc.synchronize()
    vectors = basis._stores[0].get()[:, :length].astype(complex)
    coefficients = np.array([np.pad(row, (0, rows - len(row))) for row in basis.coefficients(0, rows)])
    bound = 20 * np.finfo(dtype).eps
    assert abs(vectors.conj() @ vectors.T - np.diag([1] * (rows - 1) + [0])).max() < bound
    assert abs(coefficients @ vectors - given).max() < bound * abs(given).max()
