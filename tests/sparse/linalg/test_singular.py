"""``svds``, against the dense decomposition."""

import numpy as np
import pytest

import baracuda as bc
from baracuda.sparse import linalg
from tests.conftest import open_device
from tests.sparse.linalg.support import assert_close, general, normal, ours, sp


def check(A, dense, k, **options):
    u, s, vh = linalg.svds(A, k, **options)
    values = np.linalg.svdvals(dense)[::-1]
    assert_close(s, values[:k] if options.get("which") == "SM" else values[-k:])
    assert_close(u * s, dense @ vh.get().conj().T)
    assert_close(s[:, None] * vh, u.get().conj().T @ dense)
    for each in u.T, vh:
        assert_close(each @ each.conj().T, np.eye(k, dtype=dense.dtype))


@pytest.mark.parametrize(("shape", "dtype"), [((24, 14), np.float64), ((14, 24), np.complex64)])
def test_triplets_at_either_end(device, shape, dtype):
    A = general(*shape, dtype, diagonal=2)
    check(ours(A), A.toarray(), 3)
    check(A, A.toarray(), 2, which="SM", random_state=np.random.RandomState(1))
    check(linalg.LinearOperator(shape, ours(A).dot, ours(A).T.conj().dot, dtype=dtype), A.toarray(), 1, v0=normal(14))


def test_repeated_values_low_rank_and_extreme_scales(device):
    low = np.tile(normal((9, 2)), 3)
    for dense in np.eye(9, 6) * [3, 3, 3, 1, 1, 0], low, 0 * low, low * 1e200, low * 1e-200:
        check(sp.csr_array(dense), dense, 3)


def test_what_is_returned_and_where():
    A = bc.asarray(np.arange(12).reshape(4, 3), device=open_device("planned"))
    s = linalg.svds(A, 2, return_singular_vectors=False)
    assert s.device == "planned"
    assert_close(s, np.linalg.svdvals(A.get())[1::-1])
    A = A.get()
    assert (
        linalg.svds(A, 1, return_singular_vectors="u")[2] is linalg.svds(A, 1, return_singular_vectors="vh")[0] is None
    )
    for options in {"k": 3}, {"k": 0}, {"which": "LA"}, {"solver": "x"}, {"tol": -1}, {"return_singular_vectors": "v"}:
        with pytest.raises(bc.errors.ArgumentError):
            linalg.svds(A, **{"k": 1} | options)
