"""Where NumPy gives a scalar we give a 0-d array, which must behave as one."""

import operator

import numpy as np
import pytest

import baracuda as bc


@pytest.fixture
def array(device):
    return bc.asarray([3, 1, 2])


def test_elements_swap(array):
    array[0], array[1] = array[1], array[0]
    assert array.get().tolist() == [1, 3, 2]


def test_an_element_is_a_copy(array):
    first, items = array[0], list(array)
    array[:] = 0
    assert first == 3
    assert items == [3, 1, 2]


def test_taking_and_using_an_element_does_not_wait(array):
    with bc.profile() as profile:
        array[0] += array[1] * array.sum()
    assert profile.transfers == 0
    assert array.get().tolist() == [9, 1, 2]


def test_an_augmented_assignment_rebinds_a_scalar(array):
    total = alias = array[0]
    total += 0.5
    assert (float(total), float(alias), total.dtype) == (3.5, 3, np.float64)
    assert array.get().tolist() == [3, 1, 2]


def test_an_augmented_assignment_changes_a_0d_array(array):
    for cell in array[0, ...], bc.asarray(3):
        alias = cell
        cell += 1
        assert alias == 4
    assert array.get().tolist() == [4, 1, 2]


def test_scalars_hash_as_numbers_and_0d_arrays_do_not(array):
    for scalar in array[0], array.max(), array[0, ...] + 0, array[0, ...][()], array[0][()], array[bc.asarray(0)]:
        assert {3: "three"}[scalar] == "three"
    for cell in array[0, ...], array[0][...], bc.asarray(3):
        with pytest.raises(TypeError, match="unhashable"):
            hash(cell)


def test_a_scalar_cannot_be_changed(array):
    scalar = array[0]
    with pytest.raises(TypeError):
        scalar[()] = 1
    with pytest.raises(TypeError):
        bc.add(1, 1, out=scalar)
    for copied in scalar[...], scalar[None], scalar[True]:
        copied[...] = 9
    assert scalar == 3
    assert scalar.base is None


def test_scalars_convert_to_python_numbers(array):
    scalar = array[2]
    assert (int(scalar), float(scalar), complex(scalar), bool(scalar), scalar.item()) == (2, 2.0, 2 + 0j, True, 2)
    assert "abc"[scalar] == "c"
    assert list(range(scalar)) == [0, 1]
    for refused in operator.index, len, iter:
        with pytest.raises(TypeError):
            refused(scalar * 1.0)


def test_a_scalar_index_gives_a_view_and_a_0d_array_gives_a_copy(array):
    matrix = bc.zeros((3, 2), np.int64)
    matrix[array.argmin()][:] = 1
    matrix[bc.asarray(2)][:] = 2
    assert matrix.get().tolist() == [[0, 0], [1, 1], [0, 0]]


def test_a_scalar_is_strongly_typed(array):
    assert (bc.ones(2, np.int8) + array[0]).dtype == np.int64
