"""Rows that take each path through the kernels, on the devices that run them."""

import numpy as np
import pytest

import baracuda as bc
from baracuda import sparse
from baracuda._driver import nvrtc
from baracuda._engine import devices
from baracuda.errors import OutOfMemoryError, UnavailableError
from baracuda.sparse import _sparse_products
from tests.conftest import open_device
from tests.sparse.factors import assert_same, ours, scipy_sparse, whole_numbers, with_row_lengths


@pytest.fixture(params=["emulated", pytest.param("cuda", marks=pytest.mark.gpu)])
def kernels(request, monkeypatch):
    monkeypatch.setattr(devices, "_default", open_device(request.param))


def row_lengths(rng):
    """Rows that are empty, short, near a tile's length, and many tiles long, in several arrangements."""
    yield [3] * 700
    yield [0] * 4000 + [1] + [0] * 2500
    yield [*rng.integers(0, 3, 300), 200, 0, 0, 700, *rng.integers(0, 70, 40), 5000]
    yield [*rng.integers(96, 400, 20), 2048, 2049, 100, 6000]
    yield from ([length, 1, length] for length in (31, 32, 33, 128, 129, 895, 896, 897, 1791, 1792))


def test_rows_of_every_length_times_a_vector(kernels):
    rng = np.random.default_rng(1)
    for lengths in (*row_lengths(rng), [2, 60_000, 3]):
        a, x = with_row_lengths(rng, lengths, 50), whole_numbers(rng, 50)
        assert_same(ours(a) @ x, a @ x)


def test_rows_of_every_length_times_a_matrix(kernels):
    rng = np.random.default_rng(2)
    for number, lengths in enumerate(row_lengths(rng)):
        a, x = with_row_lengths(rng, lengths, 50), whole_numbers(rng, (50, (2, 6, 38)[number % 3]))
        assert_same(ours(a) @ x, a @ x)
        if number < 4:
            assert_same(ours(a) @ bc.asarray(x.T.copy()).T[::-1], a @ x[::-1])


def test_rows_of_every_class_times_a_sparse_matrix(kernels):
    rng = np.random.default_rng(3)
    lengths = [0, *(2**power + step for power in range(12) for step in (0, 1)), 0, 3000, *rng.integers(0, 9, 300)]
    a = with_row_lengths(rng, lengths, 60)
    for width, most in ((4, 4), (3000, 6), (500, None)):
        b = with_row_lengths(rng, rng.integers(0, most, 60) if most else [1] * 60, width)
        assert_same(ours(a) @ ours(b), a @ b)
    for a, b in (([[1.0, -1]], [[1.0], [1]]), ([[1.0, 0]], [[0.0], [1]])):
        a, b = scipy_sparse.csr_array(a), scipy_sparse.csr_array(b)
        assert_same(ours(a) @ ours(b), a @ b)


@pytest.mark.parametrize("width", [300, 5000])
def test_rows_that_come_out_dense_have_scipys_very_bits(kernels, width):
    rng = np.random.default_rng(8)
    a, b = with_row_lengths(rng, [70, 0, 2, 33, 129], 40), with_row_lengths(rng, rng.integers(0, 400, 40), width)
    b.sum_duplicates()
    b.data = rng.random(b.nnz)
    tidy = sparse.csr_array._trusted(bc.asarray(b.data), ours(b)._pattern().arrays, b.shape, canonical=True)
    with bc.profile() as profile:
        assert_same(ours(a) @ tidy, a @ b)
    assert profile.launches <= 7


def test_a_profile_sees_both_waits_of_a_sparse_product(kernels):
    a = ours(with_row_lengths(np.random.default_rng(3), [3] * 20, 20))
    a @ a
    with bc.profile() as profile:
        a @ a
    assert profile.waits == 2


def test_a_product_in_batches_is_the_same(kernels, monkeypatch):
    monkeypatch.setattr(_sparse_products, "MOST_TERMS", 900)
    rng = np.random.default_rng(9)
    a = with_row_lengths(rng, [*rng.integers(0, 9, 300), 3000, *[0] * 2000, 5], 60)
    b = with_row_lengths(rng, rng.integers(0, 6, 60), 100)
    assert_same(ours(a) @ ours(b), a @ b)


@pytest.mark.gpu
def test_a_product_too_large_for_the_card_is_refused():
    column = sparse.csr_array(np.ones((10**6, 1)), device="cuda")
    with pytest.raises(OutOfMemoryError, match="at least 1,000,000,000,000 entries"):
        column @ column.T
    assert (column.T @ column).data.tolist() == [10**6]


def test_sampled_products_of_long_rows(kernels):
    rng = np.random.default_rng(4)
    c = scipy_sparse.coo_array(np.tri(5, 7))
    a, b = whole_numbers(rng, (5, 302)), whole_numbers(rng, (7, 302)).T
    assert_same(sparse.sddmm(ours(c), a, b).data, (a @ b)[c.coords])


def every_kernel():
    kernels = {
        "Cutting<i32>": ["cut_rows"],
        "Partials<bool, i64>": ["add_partials"],
        "Factors<bf16, f32, i32>": ["times_vector<4, 128, 8>", "long_rows_times_vector<1, 2>", "times_matrix<2, 2>"],
        "Places<i64>": ["locate"],
        "Samples<c64, i32>": ["sample_products<2, 4>"],
        "Counting<TermsOfRows<i32>>": ["total_chunks", "count_offsets"],
        "Census<i64>": ["classify_rows"],
        "ShortRows<c128, i64>": ["sum_short_rows<u64>"],  # which takes all the shared memory that there is
        "Windows<c128, i32>": ["sum_in_windows<4, 512>"],
        "Sorting<u32, i8, i32>": ["expand_terms", "sum_runs", "place_sums"],
        "Packing<u16, i32, i64>": ["pack_rows<2>"],
    }
    files = ("dense_products", "locate", "short_rows", "long_rows")
    source = "".join(f'#include "sparse/{file}.cuh"\n' for file in files)
    source += "using namespace sparse;\n"
    for job, functions in kernels.items():
        source += "".join(
            f"__global__ void run_{each.split('<')[0]}({job} job) {{ {each}(job); }}\n" for each in functions
        )
    return source


def test_nvrtc_compiles_every_kernel():
    try:
        oldest = nvrtc.architectures()[0]
    except UnavailableError as error:
        pytest.skip(str(error))
    assert nvrtc.compile_cubin(every_kernel(), f"sm_{oldest}").startswith(b"\x7fELF")


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["?", "b", "f", "D"])
def test_long_rows_in_other_dtypes_and_with_wide_indices(dtype, monkeypatch):
    monkeypatch.setattr(devices, "_default", open_device("cuda"))
    rng = np.random.default_rng(5)
    a = with_row_lengths(rng, [*rng.integers(0, 300, 200), 9000, 0, 150_000], 80, dtype, "int64")
    for x in (whole_numbers(rng, shape, dtype) for shape in (80, (80, 7), (80, 72), (80, 2))):
        assert_same(ours(a) @ x, a @ x)
    b = with_row_lengths(rng, rng.integers(0, 9, 80), 900, dtype, "int64")
    expected = a @ b
    assert_same(ours(a) @ ours(b), expected)
    full = scipy_sparse.csr_array(whole_numbers(rng, (80, 600), dtype))
    assert_same(ours(a[:201]) @ ours(full), a[:201] @ full)
    for spread in (1 << 25, 1 << 52) if dtype in "bD" else ():
        wide = sparse.csr_array((b.data, b.indices * spread, b.indptr), shape=(80, 900 * spread))
        product = ours(a) @ wide
        assert_same(product.indices, expected.sorted_indices().indices * spread)
        assert_same(product.data, expected.sorted_indices().data)


@pytest.mark.gpu
def test_large_products_are_accurate_and_the_same_each_time(monkeypatch):
    monkeypatch.setattr(devices, "_default", open_device("cuda"))
    rng = np.random.default_rng(6)
    n = 30_000
    a = with_row_lengths(rng, np.minimum(rng.zipf(1.9, n), n), n, "float32")
    a.data, x = rng.random(a.nnz, np.float32), rng.random((n, 16), np.float32)
    exact = a.astype(float)
    for product in (
        lambda a, x: a @ x[:, 0],
        lambda a, x: x[:, 0] @ a,
        lambda a, x: a.tocoo() @ x,
        lambda a, x: a.T @ x,
        lambda a, x: a @ a @ x[:, 0],
    ):
        first, *others = (product(ours(a), bc.asarray(x)).get() for _ in range(3))
        np.testing.assert_allclose(first, product(exact, x), rtol=2e-6)
        assert all(each.tobytes() == first.tobytes() for each in others)


@pytest.mark.gpu
def test_many_entries_times_three_columns():
    rng = np.random.default_rng(10)
    a, x = with_row_lengths(rng, [1100] * 4000, 500, "float32"), whole_numbers(rng, (500, 3), "int16")
    assert_same(sparse.csr_array(a, device="cuda") @ x, a @ x)
    assert_same(x.T @ sparse.csr_array(a, device="cuda").T, x.T @ a.T)
