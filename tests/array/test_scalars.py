"""Where NumPy gives a scalar we give a 0-d array, which must behave as one."""

import math
import operator
import statistics
from fractions import Fraction

import numpy as np
import pytest

import baracuda as bc
from tests.compare import cases, compare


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


@pytest.mark.parametrize(
    "statement",
    [
        *["a[0] = s", "a[...] = s", "a[a[:1].argmax()] = s", "a.fill(s)", "a[:] = [s, s // s]"],
        *["a = xp.array([[s], [s]], a.dtype)", "a[[0]] = s", "a[a == 0] = s", "a[0] = xp.asarray(s)"],
    ],
)
def test_a_scalar_that_signed_integers_cannot_hold_is_refused_where_numpy_refuses_it(device, statement):
    def store(xp, a, values):
        names = {"xp": xp, "a": a, "s": values[0]}
        exec(statement, names)
        return names["a"]

    for value in np.int64(2**31), np.int64(2**31 - 1), np.int64(-(2**31) - 1), np.uint64(2**64 - 1):
        compare(store, np.zeros(2, np.int32), np.array([value]), raises=None)


def test_a_scalar_that_is_known_to_fit_is_stored_with_no_wait(array):
    narrow = bc.zeros(2, np.int32)
    with bc.profile() as profile:
        narrow[0], narrow[1] = array.argmin(), array.sum().astype(np.int32)
    assert profile.transfers == 0
    assert narrow.tolist() == [1, 6]


@pytest.mark.gpu
def test_a_graph_finds_at_its_launch_that_a_scalar_does_not_fit():
    wide, narrow = bc.ones(2, np.int64, device="cuda"), bc.zeros(1, np.int32, device="cuda")
    graph = bc.cuda.Graph()
    with graph.capture():
        narrow[0] = wide.sum()
    graph.launch()
    assert narrow.tolist() == [2]
    wide[0] = 2**31
    with pytest.raises(OverflowError):
        graph.launch()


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


def test_a_scalar_takes_an_assignment_under_a_mask(array):
    scalar = array[0]
    earlier, part = scalar + 0, scalar.real
    scalar[scalar > 5] = 7
    assert scalar == 3
    scalar[scalar < 5] = 8
    assert scalar == 8
    scalar[scalar > 0] -= 2
    assert (scalar, earlier, array[0], hash(scalar), scalar.base) == (6, 3, 3, hash(6), None)
    assert part is scalar or part == 3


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


@pytest.mark.parametrize(
    "function",
    cases(
        lambda xp, i, x: (x[0].is_integer(), x[1].is_integer(), x[2].is_integer(), i[0].bit_count(), x[0].hex()),
        lambda xp, i, x: (x[0].as_integer_ratio(), x[0].astype("f2").as_integer_ratio(), i[0].denominator),
        lambda xp, i, x: (math.floor(x[0]), math.ceil(x[0]), math.trunc(x[0]), math.floor(i[0]), math.sqrt(i[1])),
        lambda xp, i, x: (f"{x[0]:.2f} {i[0]:+04d} {x[1]} {i[1]!s}", "%d %g" % (i[0], x[0]), hex(i[1])),  # noqa: UP031
        lambda xp, i, x: ([None] * i[1], i[1] * (1, 2), "ab" * i[1], i[1] * "ab", [1, 2] * i[1, ...], [1, 2] + i[1]),
        lambda xp, i, x: (statistics.fmean(x[:2]), statistics.median(i), sorted(i), max(x), divmod(i[0], 2)),
        lambda xp, i, x: (Fraction(*x[0].as_integer_ratio()), Fraction(i[0].numerator, 2) == -3.5, math.gcd(i[1], 6)),
    ),
)
def test_scalars_do_what_numbers_do(device, function):
    compare(function, np.array([-7, 3]), np.array([-2.375, 4, np.inf]))


@pytest.mark.parametrize(
    "function",
    cases(
        lambda xp, x: x.is_integer(),
        lambda xp, x: x[0].bit_count(),
        lambda xp, x: x[0].numerator,
        lambda xp, x: x[0].as_integer_ratio(),
        lambda xp, x: x[1].as_integer_ratio(),
        lambda xp, x: math.floor(x[0]),
        lambda xp, x: math.ceil(x[1]),
        lambda xp, x: math.floor(x),
    ),
)
def test_what_numbers_cannot_do(device, function):
    compare(function, np.array([np.nan, np.inf]), raises=True)


def test_a_large_integer_is_rounded_exactly(device):
    assert math.floor(bc.asarray([2**62 + 1])[0]) == 2**62 + 1
