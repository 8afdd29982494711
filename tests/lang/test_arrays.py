"""Arrays in kernels: indexing, views, attributes, and local arrays."""

import dataclasses
import functools

import numpy as np
import pytest

import baracuda as bc
from baracuda import lang


@bc.kernel
def saxpy(a, x, y):
    i = bc.lang.global_index()
    if i < x.size:
        y[i] += a * x[i]


def test_saxpy_is_generic_over_dtypes_and_strides(kernel_device):
    x, y = np.linspace(-1, 1, 2000, dtype=np.float32), np.ones(1000, np.float32)
    result = bc.asarray(y)
    saxpy.launch(1000)(0.1, bc.asarray(x)[::-2], result)
    np.testing.assert_array_equal(result.get(), y + 0.1 * x[::-2])
    counts = bc.arange(5, dtype=np.int32)
    saxpy[1, 8](3, counts, counts)
    assert counts.tolist() == [0, 4, 8, 12, 16]


@pytest.mark.parametrize("dtype", [bc.bfloat16, np.complex64])
def test_results_are_those_of_array_code(full_device, dtype):
    x = bc.linspace(-3, 3, 100).astype(dtype)
    y, a = x * x, np.dtype(dtype).type(0.3)
    wanted = y + a * x
    saxpy.launch(100)(a, x, y)
    assert y.get().tobytes() == wanted.get().tobytes()


def survey(a, n, out):
    """Runs as a kernel and as Python."""
    out[0] = a[-1, -2, n] + a[n][0][-n] + a[(1, 2, 3)] + a.T[3, 1, 0]
    out[1] = a.size + a.ndim + len(a) + a.shape[-1] + a.strides[1] + a.itemsize + a.nbytes + len(a[0])
    out[2] = sum(a[1, :, n]) + sum(a[..., n][0]) + a[None, 1][0, 1, 1] + a.transpose(1, 0, 2)[2, 1, 0]
    place = 3
    for start in range(-6, 7, 3):
        for stop in range(-6, 7, 4):
            forward, backward = a[0, 1, start:stop:2], a[1, 0, start:stop:-1]
            out[place] = sum(k * v for k, v in enumerate(forward, 1)) + 1000 * sum(backward) + 0.5 * len(backward)
            place += 1
    for row in a[1]:
        out[30] += max(row[n:])
    table = np.zeros((2, 4), a.dtype)
    table[0] = a[1, 2, 1:]
    table[1, n:] = 7
    table[:, 0] = (n, -n)
    out[31] = sum(k * v for k, v in enumerate(table.ravel())) + table.reshape(-1, 2)[3, 1]
    out[32:35].fill(n)


def test_indexing_and_views_are_numpys(kernel_device):
    whole = np.arange(180, dtype=np.int32).reshape(5, 6, 6)
    wanted, out = np.zeros(36, np.float32), bc.zeros(36, np.float32)
    survey(whole[::-2, ::2].transpose(0, 1, 2)[:, :, 1:], 2, wanted)
    bc.kernel(survey)[1, 1](bc.asarray(whole)[::-2, ::2, 1:], 2, out)
    np.testing.assert_array_equal(out.get(), wanted)


def test_three_dimensional_grids(kernel_device):
    @bc.kernel
    def number(out):
        x, y, z = lang.grid(3)
        assert x == lang.blockIdx.x * lang.blockDim.x + lang.threadIdx.x
        assert lang.gridsize(3) == (8, 6, 4) and lang.grid_size(2) == 2
        if z < out.shape[0] and y < out.shape[1] and x < out.shape[2]:
            out[z, y, x] = 100 * z + 10 * y + x

    out = bc.zeros((3, 5, 7), np.int32)
    number.launch((7, 5, 3), block=(4, 3, 2))(out)
    z, y, x = np.indices(out.shape)
    np.testing.assert_array_equal(out.get(), 100 * z + 10 * y + x)


def test_a_size_that_must_be_constant_becomes_one(kernel_device):
    @bc.kernel
    def sort_rows(rows):
        row = rows[lang.global_index()]
        kept = lang.local_array(rows.shape[1], rows.dtype)
        for i, value in enumerate(row):
            j = i
            while j > 0 and kept[j - 1] > value:
                kept[j] = kept[j - 1]
                j -= 1
            kept[j] = value
        row[:] = kept

    for width in (3, 7):
        values = np.random.default_rng(width).random((4, width), np.float32)
        rows = bc.asarray(values)
        sort_rows[1, 4](rows)
        np.testing.assert_array_equal(rows.get(), np.sort(values))


def test_a_variable_can_hold_either_of_two_arrays(full_device):
    @bc.kernel
    def fibonacci(a, b, rounds):
        for _ in range(rounds):
            a[0] += b[0]
            a, b = b, a

    a, b = bc.ones(1, int), bc.ones(2, int)
    doubled = b * 2
    fibonacci[1, 1](a, b, 5)
    assert (a.tolist(), b.tolist(), doubled.tolist()) == ([13], [8, 1], [2, 2])


def test_scalars_empty_arrays_and_numpys_tables(kernel_device):
    table = np.array([10, 20, 30], np.float32)

    @bc.kernel
    def share(total, nothing, out):
        i = lang.global_index()
        out[i] = table[i] / total + sum(nothing)

    out = bc.zeros(3, np.float32)
    for first in (10, 50):
        table[0] = first
        share[1, 3](bc.ones(5, np.float32).sum(), bc.zeros(0, np.float32), out)
        assert out.tolist() == [first / 5, 4, 6]


@dataclasses.dataclass
class Counter:
    count: int

    def plus(self, other):
        return self.count + other.count

    def __add__(self, amount):
        return Counter(self.count + amount)

    def __iadd__(self, amount):
        self.count += amount
        return self


def test_values_held_in_others_keep_their_meaning(on_cpu):
    tables = {"{odd}": bc.zeros(2)}

    @bc.kernel
    def run(rows, shifted, out, last):
        rows[:] += (rows[1], rows[0])
        shifted[1 : None if last else 0] = shifted[:3] if last else None
        lang.atomic_sub(out if out[1] == 0 else None, 0, 3)
        counter = Counter(1)
        total = functools.partial(counter.plus, other=counter)
        either = counter if last else 0
        either += 4
        out[1] = total() + tables["{odd}"][last]

    rows, shifted, out = bc.arange(4).reshape(2, 2), bc.arange(4), bc.zeros(2)
    run[1, 1](rows, shifted, out, 1)
    assert (rows.tolist(), shifted.tolist(), out.tolist()) == ([[2, 4], [2, 4]], [0, 0, 1, 2], [-3, 10])
    with pytest.raises(IndexError, match=r"index 2 is out of bounds for axis 0 of '\{odd\}'"):
        run[1, 1](rows, shifted, bc.zeros(2), 2)


@pytest.mark.gpu
def test_indices_past_32_bits():
    @bc.kernel
    def mark(x):
        i = lang.global_index()
        if i >= x.size - 2 and i < x.size:
            x[i] = i % 251

    x = bc.zeros(2**31 + 300, np.uint8, device="cuda")
    mark.launch(x.size)(x)
    assert x[-3:].tolist() == [0, (x.size - 2) % 251, (x.size - 1) % 251]
