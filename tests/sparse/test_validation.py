"""No kernel sees an index that has not been checked, however it got into the array."""

import numpy as np
import pytest

import baracuda as bc
from tests.compare import shared_with_numpy

S = bc.sparse

MALFORMED = [
    ([0, 3], [0, 1, 2], "indices must be < 3"),
    ([0, -1], [0, 1, 2], "indices must be >= 0"),
    ([0, 2**32], [0, 1, 2], "indices must be < 3"),
    (np.array([0, 2**64 - 1], "uint64"), [0, 1, 2], "indices must be >= 0"),
    ([0, 0.5], [0, 1, 2], "whole numbers"),
    ([0, np.nan], [0, 1, 2], "whole numbers"),
    ([0, 1], [1, 1, 2], "start with 0"),
    ([0, 1], [0, 3, 2], "non-decreasing"),
    ([0, 1], [0, -1, 2], "non-decreasing"),
    ([0, 1], [0, 1, 3], "only 2 indices"),
    ([0, 1], [0, 2], "should be 3"),
    ([0, 1, 1], [0, 1, 3], "same length"),
    ([[0, 1]], [0, 1, 2], "1-D"),
]


def test_malformed_indices_are_refused_when_built_or_rebound(device):
    for indices, indptr, message in MALFORMED:
        for place in np.asarray, bc.asarray:
            for make, data, shape in (S.csr_array, (2,), (2, 3)), (S.bsr_array, (2, 2, 2), (4, 6)):
                with pytest.raises(bc.errors.ArgumentError, match=message):
                    make((np.ones(data), place(indices), place(indptr)), shape=shape)
        a = S.csc_array(([1.0, 2.0], [0, 1], [0, 1, 2]), shape=(3, 2))
        a.indices, a.indptr = indices, indptr
        for _ in range(2):
            with pytest.raises(bc.errors.ArgumentError, match=message):
                a.toarray()
        a.indices, a.indptr = [2, 0], [0, 0, 2]
        assert a.toarray().tolist() == [[0, 2], [0, 0], [0, 1]]
    for coords in ([0], [3]), ([-1], [0]), ([0], [0], [0]), ([0, 1], [0, 1]):
        with pytest.raises(bc.errors.ArgumentError):
            S.coo_array(([1.0], tuple(map(bc.asarray, coords))), shape=(2, 3))


def test_writes_to_indices_are_seen_and_checked(device):
    given = bc.asarray([0, 1], "int32")
    a = S.csr_array((bc.asarray([1.0, 2.0]), given, bc.asarray([0, 1, 2], "int32")), shape=(2, 3))
    turned, doubled, copied = a.T, 2 * a, S.csr_array((a.data, given, a.indptr), shape=(2, 3), copy=True)
    assert a.indices is given
    given[0] = 2
    assert a.toarray().tolist() == turned.toarray().T.tolist() == [[0, 0, 1], [0, 2, 0]]
    assert doubled.toarray().tolist() == (2 * copied).toarray().tolist() == [[2, 0, 0], [0, 4, 0]]
    doubled.indices[1:] += 5
    with pytest.raises(ValueError, match="indices must be < 3"):
        doubled.sum(0)

    coo = a.tocoo()
    coo.row[:] = 1
    coo.col = [1, 1]
    assert (coo.has_canonical_format, coo.tocsr().data.tolist(), a.nnz) == (False, [3], 2)


def test_writes_by_another_library_are_seen():
    a = S.csr_array(([1.0], [0], [0, 1]), shape=(1, 2), device="cpu")
    theirs, pattern = shared_with_numpy(a.indices), a._pattern()
    assert a._pattern() is pattern
    theirs[0] = 1
    assert a.toarray().tolist() == [[0, 1]]
    assert pattern.indices.tolist() == [0]
    theirs[0] = 2
    with pytest.raises(ValueError, match="indices must be < 2"):
        a.toarray()


def test_data_must_fit_the_indices(device):
    a, blocks = S.csr_array(np.eye(2)), S.bsr_array(np.eye(4), blocksize=(2, 2))
    for array, data in (a, [1.0]), (a, [1.0] * 3), (a, np.eye(2)), (blocks, np.ones((2, 2, 1))):
        array.data = data
        with pytest.raises(bc.errors.ShapeError):
            array.toarray()
    a.data = [3, 4]
    a.indptr[-1] = 1
    assert (a.nnz, a.sum(), a.data.size) == (1, 3, 2)
    a.prune()
    assert a.data.size == a.indices.size == 1


def test_false_promises_of_order_are_ignored(device):
    a = S.csr_array(([1.0, 2.0, 3.0], [1, 0, 1], [0, 3]))
    a.has_canonical_format = a.has_sorted_indices = True
    assert a.toarray().tolist() == [[2, 4]]


def test_an_unchanged_pattern_is_shared_and_costs_no_wait(device):
    a = S.coo_array((bc.ones(3), (bc.asarray([1, 0, 1]), bc.asarray([0, 1, 0]))))
    csr = a.tocsr()

    def work():
        return a.tocsr(), (2 * csr).T, csr.copy(), csr.tocsc(), csr.sum(0), csr.diagonal(), csr.toarray(), csr.indices

    first = work()
    with bc.profile() as profile:
        again = work()
    assert profile.transfers == 0
    assert all(each._pattern() is csr._pattern() for each in again[:3])
    assert again[3]._pattern() is first[3]._pattern()
