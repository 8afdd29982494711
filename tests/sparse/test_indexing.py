"""Selecting and assigning."""

import numpy as np
import pytest

import baracuda as bc
from tests.sparse.comparing import assert_same, compare, example, examples, quietly, sp, upload, values

S = bc.sparse
at = np.s_
ROWS, MASK = np.array([4, 0, 4, -1]), np.arange(48).reshape(6, 8) % 5 == 0

KEYS = [
    *(at[2, 3], at[-1, -8], at[2], at[:, 3], at[1, 2:7], at[::2, 1], at[...], at[None, 2], at[1, None, 3], at[..., 1]),
    *(at[1:4], at[:, 2:5], at[1:5, 3:], at[::-1], at[:, ::-3], at[5:0:-2, 1::2], at[3:3], at[:, 9:], at[-100:100]),
    *(at[ROWS], at[:, ROWS], at[ROWS, 1:6], at[1:, [7, 7, 0]], at[ROWS, 2], at[3, ROWS], at[[], :], at[[1, 2]]),
    *(at[ROWS, ROWS], np.ix_(ROWS, [1, 7, 1]), at[ROWS.reshape(2, 2), ROWS.reshape(2, 2)], at[[[1], [2]], [0, 3]]),
    *(at[MASK], at[MASK[:, 0]], at[:, MASK[0]], at[MASK[:, 1].tolist(), 2:]),
]
REFUSED = [at[6], at[0, -9], at[[0, 6]], at[:, [-9]], at[0, 0, 0], at[..., ...], at[MASK[0]], at[[0, 1], [0, 1, 2]]]


def on_device(key):
    return tuple(map(upload, key)) if isinstance(key, tuple) else upload(key)


def test_selecting(device):
    for turn, a in enumerate(examples(0, ("csr", "csc", "coo"), [(6, 8)] * 2)):
        for key in KEYS + REFUSED:
            compare(lambda m, a, key=key, moved=turn % 2: a[on_device(key) if moved and m is S else key], a)


def test_selecting_from_blocks_vectors_and_more_axes(device):
    rng = np.random.default_rng(1)
    keys = {
        (6, 8): KEYS,
        (8,): [at[3], at[-1], at[2:6], at[::-2], at[ROWS], at[None], at[:, None], at[MASK[0]], at[ROWS.reshape(2, 2)]],
        (5, 6, 8): [
            at[1],
            at[1, 2, 3],
            at[ROWS, :, ROWS],
            at[:, ROWS, ROWS],
            at[2, ::2, ROWS],
            at[:, MASK],
            at[None, ROWS],
        ],
    }
    for format, shape in ("bsr", (6, 8)), ("csr", (8,)), ("coo", (8,)), ("coo", (5, 6, 8)):
        host = example(rng, format, shape)
        a, dense = upload(host), host.toarray()
        for key in keys[shape]:
            selected = a[key]
            assert_same(selected.toarray() if S.issparse(selected) else selected, dense[key])


def test_sparse_masks_device_integers_and_iteration(device):
    for a in examples(2, ("csr", "csc", "coo"), [(6, 8)]):
        for mask in sp.csc_array(MASK), upload(sp.csc_array(MASK)):
            assert_same(upload(a)[mask], a[MASK])
        compare(lambda m, a: list(a), a, structure=a.format != "csc")
        assert_same(upload(a)[bc.arange(3).sum()], a[3])
    assert [float(each) for each in S.csr_array([0, 2, 0])] == [0, 2, 0]
    for key in 1.5, "x", [0.5], slice(0.5, 2), upload(a):
        with pytest.raises(bc.Error):
            upload(a)[key]


def test_assigning(device):
    rng = np.random.default_rng(3)
    for host in examples(3, shapes=[(6, 8)]):
        for turn, key in enumerate(KEYS):
            a, dense = upload(host), host.toarray()
            shape = dense[key].shape
            new = values(rng, shape[-1:] if turn % 4 == 0 else shape, "float64")
            # Where a place is named twice, SciPy's sparse values do not clear what an earlier one wrote.
            distinct = np.unique(np.arange(48).reshape(6, 8)[key]).size == dense[key].size
            value = [7, new, upload(new), S.coo_array(new) if shape and distinct else new][rng.integers(4)]
            dense[key] = 7 if isinstance(value, int) else new
            with quietly():
                a[key] = value
            assert (a.format, a.dtype) == (host.format, host.dtype)
            assert_same(a, sp.coo_array(dense), structure=False)


def test_assigning_stores_what_scipy_stores(device):
    def assign(m, a, row):
        a[0] = 0
        a[1:3] = m.csr_array(row)
        a[[5, 5], [1, 2]] = [3, 4]
        return a

    for a in examples(4, ("csr", "csc", "coo"), [(6, 8)] * 2):
        a.sum_duplicates()
        compare(assign, a, np.eye(1, 8))


def test_assigning_to_stored_places_keeps_the_pattern_and_a_failure_changes_nothing(device):
    a = S.csr_array(np.eye(3))
    pattern, data = a._pattern(), a.data
    a[1, 1] = 5
    a.setdiag([4.0])
    assert a._pattern() is pattern
    for key, value in (at[0, 1], [1, 2]), (at[[0, 3], 0], 1), (at[0], S.eye(2)), (at[0, 0], "x"):
        with pytest.raises(bc.Error):
            a[key] = value
    assert data.tolist() == a.data.tolist() == [4, 5, 1]
    with pytest.warns(S.SparseEfficiencyWarning):
        a[0, 1] = 2


def test_setdiag(device):
    def setdiag(m, a, new, k):
        a.setdiag(new, k)
        return a

    blocks = S.bsr_array(np.eye(4), blocksize=(2, 2))
    assert_same(setdiag(S, blocks, 2, 1), sp.bsr_array(np.eye(4) + 2 * np.eye(4, k=1), blocksize=(2, 2)))
    for a in examples(5, ("csr", "csc", "coo"), [(6, 8), (4, 2)]):
        for new, k in (9, 0), (np.arange(9.0), 1), ([1, 2], -1), (0, -3), (1, 8), ([], 0):
            compare(setdiag, a, new, k, structure=False)


@pytest.mark.parametrize("format", ["csr", "csc", "coo", "bsr"])
def test_zeroing_long_rows_and_columns_does_not_make_them_dense(device, format):
    n, fixed = 1000, [*range(0, 700, 7), -1]
    a = bc.sparse.diags_array([1.0, 2.0, 3.0], offsets=[-1, 0, 1], shape=(n, n)).asformat(format)
    stored, free = a.nnz, bc.ones(n)
    free[fixed] = 0
    expected = free * (a @ free)
    a[fixed, :] = 0
    a[:, fixed] = 0.0
    assert a.format == format and a.nnz <= stored and bc.array_equal(a @ bc.ones(n), expected)
    a[:] = 0
    assert a.count_nonzero() == 0
