"""The four formats.

A pickle, in version 1, is a call of ``baracuda.sparse._unpickle(1, state)``. The state is a dict of ``format``,
``shape``, ``data`` and ``indices``, which is ``coords`` for COO and otherwise ``(indices, indptr)``. Those arrays are
DeviceArrays, and are pickled as such.
"""

from collections.abc import Sequence
from typing import Any, NoReturn, Self

from baracuda._absent import Absent
from baracuda._array.core import DeviceArray
from baracuda._array.operands import common_engine
from baracuda._compiler.layout import Shape
from baracuda._routines.joining import concatenate
from baracuda.errors import ArgumentError, ArgumentTypeError, ShapeError
from baracuda.sparse._arguments import as_format, is_scipy_sparse
from baracuda.sparse._building import build, from_parts
from baracuda.sparse._coordinates import Coords, filled
from baracuda.sparse._indexing import Indexing
from baracuda.sparse._storage import FORMATS

_PICKLE_VERSION = 1


class sparray(Indexing):
    """The base of the sparse arrays, which have the interface of SciPy's.

    The first argument of a constructor is a dense array, a sparse one of ours or SciPy's, a shape,
    ``(data, (row, col))``, or for the compressed formats ``(data, indices, indptr)``. The array is made on ``device``:
    by default, where its parts already are, or else on the default device. Invalid indices are refused.
    """

    __module__ = "baracuda.sparse"
    _title: str
    A, getcol, getnnz, getrow, todia, todok, tolil = (Absent() for _ in range(7))

    def __init__(
        self,
        arg1: Any,
        shape: Any = None,
        dtype: Any = None,
        copy: bool = False,
        *,
        maxprint: int | None = None,
        device: Any = None,
    ) -> None:
        self._build(arg1, shape, dtype, copy, None, maxprint, device)

    def _build(self, arg1: Any, shape: Any, dtype: Any, copy: bool, blocksize: Any, maxprint: Any, device: Any) -> None:
        if not hasattr(self, "format"):
            raise ArgumentError("sparray is only a base class; use csr_array, csc_array, coo_array or bsr_array")
        self._become(build(self.format, arg1, shape, dtype, copy, blocksize, device))
        if maxprint is not None:
            self.maxprint = maxprint

    def _rebind(self, place: int, value: Any) -> None:
        arrays = list(self._structure.exposed())
        (arrays[place],) = self._index_arrays(value)
        self._structure = self._structure.rebound(arrays)

    def __len__(self) -> NoReturn:
        raise ArgumentTypeError("sparse array length is ambiguous; use nnz or shape[0]")

    def __bool__(self) -> bool:
        if self._shape != (1, 1):
            raise ShapeError("The truth value of an array with more than one element is ambiguous. Use count_nonzero()")
        return self.nnz != 0

    def __repr__(self) -> str:
        blocks = " (blocksize={}x{})".format(*self._stored().shape[1:]) if self.format == "bsr" else ""
        return (
            f"<{self._title} sparse array of dtype '{self.dtype}' on {self.device}\n"
            f"\twith {self.nnz} stored elements{blocks} and shape {self._shape}>"
        )

    def __str__(self) -> str:
        count, half = self.nnz, self.maxprint // 2
        if not count:
            return repr(self)
        coords, values = self._entries()
        columns = [*coords, values]
        if count > self.maxprint:
            columns = [concatenate((each[:half], each[count - self.maxprint + half :])) for each in columns]
        places = zip(*[each.tolist() for each in columns[:-1]], strict=True)
        lines = [f"  {place}\t{value}" for place, value in zip(places, columns[-1].get(), strict=True)]
        if count > self.maxprint:
            lines.insert(half, "  :\t:")
        return "\n".join([repr(self), "  Coords\tValues", *lines])

    def __reduce__(self) -> tuple[Any, ...]:
        state = {"format": self.format, "shape": self._shape, "data": self._stored(), "indices": self._pattern().arrays}
        return unpickle, (_PICKLE_VERSION, state)


def unpickle(version: int, state: dict[str, Any]) -> sparray:
    if version != _PICKLE_VERSION:
        raise ArgumentError(
            f"this sparse array was pickled in format {version} by a later Baracuda, and this one reads up to "
            f"{_PICKLE_VERSION}; upgrade it"
        )
    return from_parts(as_format(state["format"]), state["data"], state["indices"], state["shape"], None, True, None)


# Pickles hold this name, so it must not follow the file's.
unpickle.__module__, unpickle.__qualname__ = "baracuda.sparse", "_unpickle"


class _compressed(sparray):
    @property
    def indices(self) -> DeviceArray:
        """The column of each entry, or for CSC its row. If this is changed, it is checked again when next used."""
        return self._structure.exposed()[0]

    @indices.setter
    def indices(self, value: Any) -> None:
        self._rebind(0, value)

    @property
    def indptr(self) -> DeviceArray:
        """Where the entries of each row start, or for CSC each column, and where the last ends."""
        return self._structure.exposed()[1]

    @indptr.setter
    def indptr(self, value: Any) -> None:
        self._rebind(1, value)

    @property
    def has_sorted_indices(self) -> bool:
        """Whether each row's entries are in order. It is found from the indices, so setting it does nothing."""
        return self._pattern().sorted

    @has_sorted_indices.setter
    def has_sorted_indices(self, promise: bool) -> None:
        pass

    def sorted_indices(self) -> Self:
        """Return a copy with each row's entries in order."""
        return self._owning(self._planned(self._pattern().tidied(merge=False)))

    def sort_indices(self) -> None:
        """Put each row's entries in order, in place. Duplicates stay."""
        if not self.has_sorted_indices:
            self._become(self.sorted_indices())

    def prune(self) -> None:
        """Drop whatever ``data`` and ``indices`` hold past the end of the last row."""
        if self._stored() is not self._data:
            self._become(self.copy())


class csr_array(_compressed):
    """A sparse matrix or vector, stored row by row. See ``sparray`` for the arguments.

    >>> csr_array(([1.0, 2.0], ([0, 1], [2, 0])), shape=(2, 3)).toarray().tolist()
    [[0.0, 0.0, 1.0], [2.0, 0.0, 0.0]]
    """

    __module__ = "baracuda.sparse"
    format, _title = "csr", "Compressed Sparse Row"


class csc_array(_compressed):
    """A sparse matrix, stored column by column. See ``sparray`` for the arguments."""

    __module__ = "baracuda.sparse"
    format, _title = "csc", "Compressed Sparse Column"


class bsr_array(_compressed):
    """A sparse matrix of dense blocks, stored row by row. ``data`` has one block for each index."""

    __module__ = "baracuda.sparse"
    format, _title = "bsr", "Block Sparse Row"

    def __init__(
        self,
        arg1: Any,
        shape: Any = None,
        dtype: Any = None,
        copy: bool = False,
        blocksize: Any = None,
        *,
        maxprint: int | None = None,
        device: Any = None,
    ) -> None:
        self._build(arg1, shape, dtype, copy, blocksize, maxprint, device)

    @property
    def blocksize(self) -> Shape:
        """The rows and columns of each block."""
        return self._data.shape[1:]


class coo_array(sparray):
    """A sparse array with any number of axes, stored as a list of places and values. Duplicates add up."""

    __module__ = "baracuda.sparse"
    format, _title = "coo", "COOrdinate"

    @property
    def coords(self) -> Coords:
        """The index of each entry along each axis. If these are changed, they are checked again when next used."""
        return self._structure.exposed()

    @coords.setter
    def coords(self, value: Any) -> None:
        if not (arrays := self._index_arrays(*value)):
            raise ShapeError("coords must hold one array for each axis")
        self._structure = self._structure.rebound(arrays)

    @property
    def row(self) -> DeviceArray:
        """The indices along the last axis but one. For a vector, they are zero and read-only."""
        if self.ndim > 1:
            return self.coords[-2]
        zeros = filled(self.col, self.col.shape)
        zeros.setflags(write=False)
        return zeros

    @row.setter
    def row(self, value: Any) -> None:
        if self.ndim < 2:
            raise ShapeError("cannot set row attribute of a 1-dimensional sparse array")
        self._rebind(-2, value)

    @property
    def col(self) -> DeviceArray:
        """The indices along the last axis."""
        return self.coords[-1]

    @col.setter
    def col(self, value: Any) -> None:
        self._rebind(-1, value)


FORMATS.update(csr=csr_array, csc=csc_array, coo=coo_array, bsr=bsr_array)


def issparse(x: Any) -> bool:
    """Whether this is one of this module's sparse arrays. SciPy's are not."""
    return isinstance(x, sparray)


def is_any_sparse(value: Any) -> bool:
    return isinstance(value, sparray) or is_scipy_sparse(value)


def as_sparse(x: Any, device: Any = None) -> Any:
    """Return one of ours as it is. Convert one of SciPy's, or a dense array, onto ``device``."""
    if isinstance(x, sparray):
        return x
    return (FORMATS.get(x.format, csr_array) if is_scipy_sparse(x) else coo_array)(x, device=device)


def as_sparse_arrays(values: Sequence[Any]) -> list[Any]:
    """Return several arguments as sparse arrays on one device."""
    device = common_engine([each.data if isinstance(each, sparray) else each for each in values]).name
    return [as_sparse(each, device) for each in values]
