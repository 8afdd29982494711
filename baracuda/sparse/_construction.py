"""Identities, diagonals, Kronecker products and random arrays; and parts of an array.

Where SciPy would give a DIA array, these give CSR. Those that in SciPy give matrices give arrays.
"""

import math
from collections.abc import Callable, Sequence
from numbers import Number
from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.methods import NO_VALUE
from baracuda._array.operands import common_engine
from baracuda._compiler.layout import Shape
from baracuda._engine.devices import get_engine
from baracuda._routines.arguments import as_axis, as_int, as_ints, check_fits, check_number
from baracuda._routines.conversion import asarray, where_it_is
from baracuda._routines.creation import ones
from baracuda._routines.data_types import result_type
from baracuda._routines.joining import concatenate
from baracuda._routines.manipulation import broadcast_to
from baracuda._routines.ranks import sort_rows
from baracuda.dtypes import BOOL, FLOAT32, FLOAT64, DType, kind
from baracuda.errors import ArgumentError, ArgumentTypeError, ShapeError
from baracuda.sparse._arguments import as_format, as_sparse_shape, as_value_dtype, is_scalar
from baracuda.sparse._conversion import from_entries
from baracuda.sparse._coordinates import MAX_INDEX, Coords, filled, index_dtype, numbers, typed, unraveled
from baracuda.sparse._formats import as_sparse, as_sparse_arrays, bsr_array, coo_array


def _diagonal(values: DeviceArray, offset: int, shape: Shape) -> Coords:
    steps = typed(numbers(values, values.size), index_dtype(max(shape)))
    return (steps + max(-offset, 0), steps + max(offset, 0)) if values.size else (steps, steps)


def _diagonal_length(offset: int, shape: Shape) -> int:
    """Return a negative number if the diagonal lies more than one step outside."""
    return min(shape[0] + offset, shape[1] - offset, *shape)


def _from_diagonals(
    diagonals: Sequence[DeviceArray], offsets: Shape, shape: Shape, dtype: DType, format: str | None
) -> Any:
    if len(set(offsets)) < len(offsets):
        raise ArgumentError(f"offset array contains duplicates: {offsets}")
    places = [_diagonal(values, offset, shape) for values, offset in zip(diagonals, offsets, strict=True)]
    coords = tuple(concatenate(axis) for axis in zip(*places, strict=True))
    entries = from_entries(concatenate([typed(each, dtype) for each in diagonals]), coords, shape)
    return _in_format(entries._without_zeros()._canonical(), format or "csr")


def _in_format(array: Any, format: str | None) -> Any:
    """As ``asformat``, for an array that nothing else holds."""
    return array if format is None else array._as(as_format(format))


def eye_array(
    m: Any, n: Any = None, *, k: int = 0, dtype: Any = float, format: str | None = None, device: Any = None
) -> Any:
    """Return an array of shape ``(m, n)`` with ones on diagonal ``k``."""
    shape, k = as_sparse_shape([_whole(m), _whole(m if n is None else n)], "csr"), as_int(k)
    if (length := _diagonal_length(k, shape)) < 0:
        raise ArgumentError(f"Offset {k} is out of bounds for shape {shape}")
    values = ones(length, as_value_dtype(dtype), device=device)
    return _in_format(from_entries(values, _diagonal(values, k, shape), shape, canonical=True), format or "csr")


def _whole(length: Any) -> int:
    return int(length) if isinstance(length, float | np.floating) and length % 1 == 0 else as_int(length)


def eye(m: Any, n: Any = None, k: int = 0, dtype: Any = float, format: str | None = None, *, device: Any = None) -> Any:
    """As ``eye_array``."""
    return eye_array(m, n, k=k, dtype=dtype, format=format, device=device)


def identity(n: Any, dtype: Any = "d", format: str | None = None, *, device: Any = None) -> Any:
    """Return the identity matrix of order ``n``."""
    return eye_array(n, dtype=dtype, format=format, device=device)


def diags_array(
    diagonals: Any,
    /,
    *,
    offsets: Any = 0,
    shape: Any = None,
    format: str | None = None,
    dtype: Any = NO_VALUE,
    device: Any = None,
) -> Any:
    """Return an array with these diagonals, at ``offsets`` above the main one. Given ``shape``, one may be a scalar.

    Integers become float64, unless ``dtype`` is given; None keeps the dtype of the diagonals.

    >>> diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(3, 3)).toarray().tolist()
    [[2.0, -1.0, 0.0], [-1.0, 2.0, -1.0], [0.0, -1.0, 2.0]]
    """
    given = [where_it_is(each) for each in ([diagonals] if is_scalar(offsets) or is_scalar(diagonals) else diagonals)]
    offsets = as_ints(offsets)
    if len(given) != len(offsets) or not given or any(each.ndim > 1 for each in given):
        raise ShapeError(
            f"Different number of diagonals and offsets: each of the {len(offsets)} offsets needs a vector or a scalar"
        )
    shape = as_sparse_shape((given[0].size + abs(offsets[0]),) * 2 if shape is None else shape, "csc")
    if dtype is None or dtype is NO_VALUE:
        dtypes = [as_value_dtype(each.dtype) for each in given]
        dtype = result_type(*[each if dtype is None or kind(each) in "fc" else FLOAT64 for each in dtypes])
    dtype, device = as_value_dtype(dtype), get_engine(device).name if device else common_engine(given).name
    vectors = []
    for number, (values, offset) in enumerate(zip(given, offsets, strict=True)):
        if (length := _diagonal_length(offset, shape)) < 0:
            raise ArgumentError(f"Offset {offset} (index {number}) out of bounds for shape {shape}")
        if 1 != values.size < length:
            raise ShapeError(
                f"Diagonal length (index {number}: {values.size} at offset {offset}) does not agree with shape {shape}"
            )
        vectors.append(broadcast_to(asarray(values, device=device).reshape(-1)[:length], (length,)))
    return _from_diagonals(vectors, offsets, shape, dtype, format)


def diags(
    diagonals: Any,
    offsets: Any = 0,
    shape: Any = None,
    format: str | None = None,
    dtype: Any = NO_VALUE,
    *,
    device: Any = None,
) -> Any:
    """As ``diags_array``."""
    return diags_array(diagonals, offsets=offsets, shape=shape, format=format, dtype=dtype, device=device)


def spdiags(
    data: Any, diags: Any, m: Any = None, n: Any = None, format: str | None = None, *, device: Any = None
) -> Any:
    """Return an array whose diagonal ``diags[i]`` has ``data[i, j]`` in column ``j``. ``m`` may be the shape."""
    rows, offsets = asarray(data, device=device), as_ints(diags)
    rows = rows.reshape(1, rows.size) if rows.ndim < 2 else rows
    if rows.shape[:-1] != (len(offsets),):
        raise ShapeError(f"data of shape {rows.shape} does not have one row for each of {len(offsets)} offsets")
    shape = as_sparse_shape((rows.shape[1],) * 2 if m is None else m if n is None else (m, n), "csc")
    dtype = as_value_dtype(rows.dtype)
    if not offsets:
        return _in_format(coo_array(shape, dtype=dtype, device=rows.device), format or "csr")
    vectors = [row[max(k, 0) :][: max(_diagonal_length(k, shape), 0)] for row, k in zip(rows, offsets, strict=True)]
    return _from_diagonals(vectors, offsets, shape, dtype, format)


def kron(A: Any, B: Any, format: str | None = None) -> Any:
    """Return the Kronecker product: by default as BSR if ``B`` is at least half full, and otherwise as COO."""
    a, b = as_sparse_arrays((A, B))
    rank = max(a.ndim, b.ndim)
    matrices = a.ndim == b.ndim == 2
    a, b = (each.reshape((1,) * (rank - each.ndim) + each.shape) for each in (a, b))
    shape = as_sparse_shape([n * m for n, m in zip(a.shape, b.shape, strict=True)], "coo")
    if format in (None, "bsr") and matrices and a.nnz and 2 * b.nnz >= math.prod(b.shape) > 0:
        a = a._as("csr")
        blocks, pattern = a._stored().reshape(a.nnz, 1, 1) * b.toarray("C"), a._pattern()
        check_fits(blocks._layout)
        return bsr_array._trusted(blocks, pattern.arrays, shape, **pattern.order_kept())
    (outer, x), (inner, y) = a._entries(), b._entries()
    dtype = index_dtype(max(shape), outer[0].dtype)
    values = x[:, None] * y
    check_fits(values._layout)
    coords = tuple(
        (typed(i, dtype)[:, None] * (n if x.size else 0) + typed(j, dtype)).reshape(-1)
        for i, j, n in zip(outer, inner, b.shape, strict=True)
    )
    return _in_format(from_entries(values.reshape(-1), coords, shape), format)


def kronsum(A: Any, B: Any, format: str | None = None) -> Any:
    """Return ``kron(I, A) + kron(B, I)`` for square matrices, by default as CSR."""
    a, b = as_sparse_arrays((A, B))
    for name, each in ("A", a), ("B", b):
        if each.ndim != 2 or each.shape[0] != each.shape[1]:
            raise ShapeError(f"kronsum requires 2D square inputs, and {name} has shape {each.shape}")
    like_a, like_b = (eye_array(each.shape[0], dtype=result_type(a.dtype, b.dtype), device=a.device) for each in (a, b))
    return _in_format(kron(like_b, a, "coo") + kron(b, like_a, "coo"), format)


def random_array(
    shape: Any,
    *,
    density: float = 0.01,
    format: str | None = "coo",
    dtype: Any = None,
    rng: Any = None,
    data_sampler: Callable[..., Any] | None = None,
    random_state: Any = None,
    device: Any = None,
) -> Any:
    """Return an array with ``round(density * size)`` entries, at distinct places that are equally likely.

    ``rng`` is anything that ``bc.random.default_rng`` takes; with None, ``bc.random.seed`` decides. The values are
    those of ``data_sampler(size=count)``: by default uniform on [0, 1), or for integers on their whole range.
    """
    from baracuda import rand

    shape, dtype = as_sparse_shape(shape, as_format(format or "coo")), as_value_dtype(dtype)
    if not isinstance(density, Number):  # which a Decimal is
        check_number(density, "density")
    if np.ndim(density) or np.iscomplexobj(density) or not 0 <= density <= 1:
        raise ArgumentError(f"density expected to be 0 <= density <= 1, not {density}")
    if data_sampler is not None and not callable(data_sampler):
        raise ArgumentTypeError(f"the sampler must be a function, not {data_sampler!r}")
    if rng is not None and random_state is not None:
        raise ArgumentError("pass rng or its older name random_state, not both")
    seed = random_state if rng is None else rng
    generator = rand.default_rng(int(rand.randint(MAX_INDEX)) if seed is None else seed, device=device)
    size = math.prod(shape)
    count, narrow = round(density * size), index_dtype(max(shape))
    if size <= MAX_INDEX:
        places = sort_rows(generator.choice(size, count, replace=False))
        coords = unraveled(places, shape, narrow)
    else:
        coords = tuple(typed(each, narrow) for each in _distinct_places(generator, shape, count))
    values = _uniform(generator, count, dtype) if data_sampler is None else data_sampler(size=count)
    values = asarray(values, dtype, device=coords[0].device, copy=True)
    if values.shape != (count,):
        raise ShapeError(f"the sampler was asked for {count} values, and gave an array of shape {values.shape}")
    return _in_format(from_entries(values, coords, shape, canonical=True), format)


def _distinct_places(generator: Any, shape: Shape, count: int) -> Coords:
    """Draw from more places than an integer can number. Two draws are then so rarely equal that we start again."""
    while True:
        coords = tuple(generator.integers(n, size=count) for n in shape)
        distinct = from_entries(filled(coords[0], (count,), True, BOOL), coords, shape)._canonical()
        if distinct.nnz == count:
            return distinct._pattern().coords


def _uniform(generator: Any, count: int, dtype: DType) -> DeviceArray:
    if kind(dtype) == "b":
        return typed(generator.random(count) >= 0, dtype)
    if kind(dtype) in "iu":
        return generator.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, count, dtype)
    if kind(dtype) == "c":
        return generator.random(count) + 1j * generator.random(count)
    return generator.random(count, FLOAT64 if dtype == FLOAT64 else FLOAT32)


def random(
    m: Any,
    n: Any,
    density: float = 0.01,
    format: str | None = "coo",
    dtype: Any = None,
    rng: Any = None,
    data_rvs: Callable[[int], Any] | None = None,
    *,
    random_state: Any = None,
    device: Any = None,
) -> Any:
    """As ``random_array``, for a matrix whose values are ``data_rvs(count)``."""
    return random_array(
        (_whole(m), _whole(m if n is None else n)),
        density=density,
        format=format,
        dtype=dtype,
        rng=rng,
        data_sampler=(lambda size: data_rvs(size)) if callable(data_rvs) else data_rvs,
        random_state=random_state,
        device=device,
    )


def _triangle(A: Any, k: int, format: str | None, lower: bool) -> Any:
    coo = as_sparse(A)._as("coo")
    if coo.ndim != 2:
        raise ShapeError(f"a triangle requires two dimensions, and the array has shape {coo.shape}")
    rows, columns = coo._pattern().coords
    above, k = columns - rows, as_int(k)
    return coo._owning(_in_format(coo._planned(coo._pattern().kept(above <= k if lower else above >= k)), format))


def tril(A: Any, k: int = 0, format: str | None = None) -> Any:
    """Return the entries on and below diagonal ``k``, by default as COO."""
    return _triangle(A, k, format, lower=True)


def triu(A: Any, k: int = 0, format: str | None = None) -> Any:
    """Return the entries on and above diagonal ``k``, by default as COO."""
    return _triangle(A, k, format, lower=False)


def find(A: Any) -> tuple[DeviceArray, DeviceArray, DeviceArray]:
    """Return the rows, the columns and the values of the elements that are not zero, in C order."""
    found = as_sparse(A)._as("coo")._canonical()._without_zeros().copy()
    return found.row, found.col, found.data


def expand_dims(A: Any, /, *, axis: int = 0) -> Any:
    """Return a COO array with a new axis of length one."""
    array = as_sparse(A)
    axis = as_axis(axis, array.ndim + 1)
    return array.reshape((*array.shape[:axis], 1, *array.shape[axis:]), copy=True)


def permute_dims(A: Any, axes: Any = None, copy: bool = False) -> Any:
    """Return the array with its axes in this order: as COO, unless that is the order that they have."""
    array = as_sparse(A)
    same = array.ndim == 1 if axes is None else as_ints(axes) == tuple(range(array.ndim))
    return (array if same else array._as("coo")).transpose(axes, copy)


def swapaxes(A: Any, axis1: int, axis2: int) -> Any:
    """Return a copy with two axes exchanged."""
    array = as_sparse(A)
    axes, first, second = list(range(array.ndim)), as_axis(axis1, array.ndim), as_axis(axis2, array.ndim)
    axes[first], axes[second] = second, first
    return permute_dims(array, axes, copy=True)
