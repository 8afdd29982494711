"""Reading the new values of a matrix whose pattern a solver has analysed."""

from typing import Any

from baracuda._array.core import DeviceArray
from baracuda._routines.conversion import as_arrays
from baracuda.errors import ArgumentError, ShapeError
from baracuda.sparse._coordinates import spread
from baracuda.sparse._formats import as_sparse, is_any_sparse, sparray
from baracuda.sparse._locating import locate
from baracuda.sparse._pattern import Compressed
from baracuda.sparse._products import check_together, engine_of


def values_on(pattern: Compressed, first: sparray, new: Any) -> DeviceArray:
    """Return a value for each entry of ``pattern``, which is that of ``first`` as canonical CSR.

    ``new`` is an array to stand for ``first.data``, or a sparse matrix. That may lack entries, since sums drop zeros.
    """
    if is_any_sparse(new):
        new = as_sparse(new, first.device)
        check_together(engine_of(first), engine_of(new))
    else:
        old, data = as_arrays(first._stored(), new)
        if data.shape != old.shape:
            raise ShapeError(f"the new values must have the shape of the matrix's data, {old.shape}, not {data.shape}")
        new = first._with_data(data)
    if new.shape == first.shape:
        rows = new._as("csr")._canonical()
        if rows._pattern() is pattern:
            return rows._values()
        places, found = locate(pattern, rows._pattern().coords)
        if found.all():
            return spread(rows._stored(), (places,), (pattern.nnz,))
    raise ArgumentError(
        "the new matrix has another pattern of entries, with some where the first had none; make a new solver for it"
    )
