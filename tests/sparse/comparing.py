"""Random sparse arrays, and a comparison of one function's results with SciPy's arrays and with ours."""

import contextlib
import itertools
import math
import warnings

import numpy as np
import pytest

import baracuda as bc

pytest.importorskip("scipy", minversion="1.17")
sp = pytest.importorskip("scipy.sparse")

FORMATS = ("csr", "csc", "coo", "bsr")
DTYPES = ("bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64")
DTYPES += ("float32", "float64", "complex64", "complex128")
SHAPES = ((6, 8), (4, 4), (1, 6), (6, 1), (1, 1), (0, 4), (4, 0))


def values(rng, shape, dtype):
    """Return small whole numbers, some of them zero, whose sums are exact in any order."""
    dtype = np.dtype(dtype)
    drawn = rng.integers(0 if dtype.kind in "bu" else -3, 4, shape)
    return (drawn + 1j * rng.integers(-1, 2, shape) if dtype.kind == "c" else drawn).astype(dtype)


def example(rng, format, shape=(6, 8), dtype="float64", messy=True, density=0.5, index="int32"):
    """Return one of SciPy's arrays. A messy one is unsorted and has duplicates."""
    block = tuple(2 - n % 2 for n in shape) if format == "bsr" else ()
    grid = tuple(n // m for n, m in zip(shape, block, strict=True)) if block else shape
    size = math.prod(grid)
    flat = rng.choice(size, math.ceil(density * size), replace=messy) if size else np.zeros(0, int)
    grid = grid[::-1] if format == "csc" else grid
    coords = [each.astype(index) for each in np.unravel_index(flat if messy else np.sort(flat), grid)]
    data = values(rng, (flat.size, *block), dtype)
    if format == "coo":
        return sp.coo_array((data, tuple(coords)), shape=shape)
    majors = coords[0] if len(grid) == 2 else coords[0] * 0
    order = np.argsort(majors, kind="stable")
    indptr = np.searchsorted(majors[order], np.arange((1, *grid)[-2] + 1)).astype(index)
    return getattr(sp, f"{format}_array")((data, coords[-1][order], indptr), shape=shape)


def examples(seed, formats=FORMATS, shapes=SHAPES, dtypes=("float64",)):
    """Yield an array of each format and shape. The other choices take turns."""
    rng = np.random.default_rng(seed)
    for turn, (shape, format) in enumerate(itertools.product(shapes, formats)):
        if len(shape) == 2 or format == "coo" or (format, len(shape)) == ("csr", 1):
            messy, index = rng.random() < 0.6, rng.choice(["int32", "int32", "int64"])
            density = rng.choice([0, 0.3, 0.5, 0.5, 1, 1])
            yield example(rng, format, shape, dtypes[turn % len(dtypes)], messy, density, index)


def upload(value):
    if sp.issparse(value):
        return getattr(bc.sparse, f"{value.format}_array")(value)
    return bc.asarray(value) if isinstance(value, np.ndarray) else value


def assert_same(ours, theirs, structure=True, counts=True):
    """Compare values, shapes and dtypes; with ``structure``, formats; and with both, counts of entries too."""
    if isinstance(theirs, tuple | list):
        assert len(ours) == len(theirs)
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair, structure, counts)
        return
    if sp.issparse(theirs):
        assert bc.sparse.issparse(ours)
        host = ours.get()
        if structure:
            assert ours.format == theirs.format
            assert ours.nnz == theirs.nnz or not counts
        assert_sound(ours, host)
        ours, theirs = host.toarray(), theirs.toarray()
    elif not isinstance(ours, bc.ndarray):
        assert ours == theirs
        return
    ours, theirs = bc.asnumpy(ours), np.asarray(theirs)
    assert ours.shape == theirs.shape
    assert ours.dtype == theirs.dtype
    if theirs.dtype.kind in "fc":
        np.testing.assert_allclose(ours, theirs, 8 * (tolerance := np.finfo(theirs.dtype).eps), 8 * tolerance)
    else:
        np.testing.assert_array_equal(ours, theirs)


def assert_sound(ours, host):
    """What a result claims of its own order is trusted later, so it must be true."""
    if host.format == "coo":
        places = list(zip(*[each.tolist() for each in host.coords], strict=True))
        assert ours.has_canonical_format == (places == sorted(set(places)))
    else:
        host.check_format(full_check=True)
        assert (ours.has_sorted_indices, ours.has_canonical_format) == (
            host.has_sorted_indices,
            host.has_canonical_format,
        )


@contextlib.contextmanager
def quietly():
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        yield


def compare(function, *hosts, structure=True, counts=None):
    """Call ``function(module, *arrays)`` with SciPy and with ours. If SciPy refuses, so must we, in the same class.

    Many of SciPy's operations add up their operands' duplicates in place, so by default only tidy arrays' counts agree.
    """
    ours = [upload(each) for each in hosts]
    copies = [each.copy() if hasattr(each, "copy") else each for each in hosts]
    for each in filter(sp.issparse, copies):
        if each.ndim == 1:
            each.sum_duplicates()  # converting a vector that has duplicates spoils it, in SciPy 1.17
    if counts is None:
        counts = all(
            each.tocoo().nnz == each.tocoo().tocsr().nnz for each in hosts if sp.issparse(each) and each.ndim == 2
        )
        counts &= all(each.ndim == 2 for each in hosts if sp.issparse(each))
    try:
        with quietly():
            try:
                expected = function(sp, *copies)
            except (ValueError, TypeError, IndexError, NotImplementedError) as error:
                kind = next(c for c in (IndexError, TypeError, ValueError, NotImplementedError) if isinstance(error, c))
                with pytest.raises(kind) as caught:
                    function(bc.sparse, *ours)
                assert isinstance(caught.value, bc.Error)
            else:
                assert_same(function(bc.sparse, *ours), expected, structure, counts)
    except BaseException as error:
        error.add_note(f"line {function.__code__.co_firstlineno}, with {hosts!r}")
        raise


def compare_all(functions, arrays, **options):
    """Compare each function of one array on each of these."""
    for array in arrays:
        for function in functions:
            compare(function, array, **options)
