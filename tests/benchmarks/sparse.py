"""Times ``bc.sparse``'s products beside CuPy's: ``python -m tests.benchmarks.sparse vector matrix sparse others``.

A time is the median of five rounds of calls, each round ended by a wait. Both libraries have the same CSR matrix, and
each result is first compared with CuPy's, and with a second run's. CuPy's time with a dense matrix is its better one
of C and Fortran order. Ours is in C order for X, and in Fortran order for F.
"""

import argparse
import functools

import cupy
import cupyx.scipy.sparse
import cupyx.scipy.sparse.linalg

import baracuda as bc
from baracuda import sparse
from tests.benchmarks.blas import seconds

DTYPES = ("float32", "float64")


def uniform_numbers(*shape):
    return bc.random.default_rng(sum(shape)).random(shape)


def poisson(n):
    side = round(n**0.5)
    rows = bc.arange(n)[:, None]
    steps = bc.asarray([-side, -1, 0, 1, side])
    columns = rows + steps
    inside = (columns >= 0) & (columns < n) & (abs(columns % side - rows % side) <= 1)
    return (rows * n + columns)[inside]


def uniform(n, per_row):
    return (uniform_numbers(n * per_row) * n * n).astype(int)


def power_law(n, least):
    """Row lengths follow Pareto's law with exponent 1.2, up to a tenth of the columns."""
    lengths = bc.minimum(least * (1 - uniform_numbers(n)) ** (-1 / 1.2), n // 10).astype(int)
    rows = bc.repeat(bc.arange(n), lengths)
    return rows * n + (uniform_numbers(rows.size) * n).astype(int)


@functools.cache
def pattern(kind, n, *settings):
    places = bc.unique(kind(n, *settings))
    return (places % n).astype("int32"), bc.searchsorted(places, bc.arange(n + 1) * n).astype("int32")


def theirs(array):
    return cupy.from_dlpack(array.copy()).copy()


def matrices(case, dtype):
    """Return a title, our matrix and CuPy's."""
    kind, n = case[:2]
    indices, indptr = pattern(*case)
    arrays = ((uniform_numbers(indices.size) + 1).astype(dtype), indices, indptr)
    title = f"{kind.__name__} {n:,} rows, {indices.size:,} entries, {dtype}"
    return title, sparse.csr_array(arrays, (n, n)), cupyx.scipy.sparse.csr_matrix(tuple(map(theirs, arrays)), (n, n))


def values_of(function):
    result = function()
    result = result if isinstance(result, bc.ndarray | cupy.ndarray) else result.data
    return theirs(result) if isinstance(result, bc.ndarray) else result


def compare(title, ours, *peers):
    found, expected = values_of(ours), values_of(peers[0])
    assert float(abs(found - expected).max()) <= 1e-4 * float(abs(expected).max()), title
    assert (values_of(ours) == found).all(), title
    note = "" if (values_of(peers[0]) == expected).all() else "   CuPy's bits vary"
    mine, peer = seconds(ours), min(map(seconds, peers))
    print(f"{title:75} {mine * 1e6:8.1f} us   CuPy {peer * 1e6:8.1f} us   {peer / mine:5.2f}x{note}", flush=True)


LARGE = [(poisson, 10**6), (uniform, 10**6, 32), (power_law, 10**6, 4), (uniform, 20_000, 1000)]
SMALL = [(uniform, 1000, 10)]


def times_vector(case, dtype):
    title, a, peer = matrices(case, dtype)
    x = uniform_numbers(case[1]).astype(dtype)
    y = theirs(x)
    compare(f"A @ x    {title}", lambda: a @ x, lambda: peer @ y)
    compare(f"A.T @ x  {title}", lambda: a.T @ x, lambda: peer.T @ y)


def times_matrix(case, dtype, columns):
    title, a, peer = matrices(case, dtype)
    x = uniform_numbers(case[1], columns).astype(dtype)
    y = theirs(x)
    by_columns = cupy.asfortranarray(y)
    compare(f"A @ X{columns:<3} {title}", lambda: a @ x, lambda: peer @ y, lambda: peer @ by_columns)
    if case in (LARGE[0], SMALL[0]):
        x = bc.asfortranarray(x)
        compare(f"A @ F{columns:<3} {title}", lambda: a @ x, lambda: peer @ by_columns)


def times_sparse(case, dtype):
    title, a, peer = matrices(case, dtype)
    compare(f"A @ A    {title}", lambda: a @ a, lambda: peer @ peer)


def vector():
    for case in LARGE + SMALL:
        for dtype in DTYPES:
            times_vector(case, dtype)


def matrix():
    for case in LARGE + SMALL:
        for dtype in DTYPES:
            for columns in (3, 64):
                times_matrix(case, dtype, columns)


def both_sparse():
    for case in [(poisson, 10**6), (uniform, 10**5, 16), (power_law, 10**5, 3), (uniform, 5000, 100), *SMALL]:
        for dtype in DTYPES:
            times_sparse(case, dtype)


def others():
    title, a, peer = matrices(LARGE[0], "float64")
    b = uniform_numbers(a.shape[0])
    solver, y = sparse.TriangularSolver(a + 8 * sparse.eye_array(b.size)), theirs(b)
    peer = cupyx.scipy.sparse.tril(peer + 8 * cupyx.scipy.sparse.eye(b.size), format="csr")
    compare(f"solve    {title}", lambda: solver.solve(b), lambda: cupyx.scipy.sparse.linalg.spsolve_triangular(peer, y))
    title, a, _ = matrices(LARGE[1], "float32")
    x = uniform_numbers(a.shape[0], 64).astype("float32")
    print(f"{'sddmm 64 ' + title:75} {seconds(lambda: sparse.sddmm(a, x, x.T).data) * 1e6:8.1f} us", flush=True)


if __name__ == "__main__":
    parts = {"vector": vector, "matrix": matrix, "sparse": both_sparse, "others": others}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    for part in parser.parse_args().parts:
        parts[part]()
