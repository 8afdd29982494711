"""Conversion among the formats, and to and from dense arrays."""

from typing import Any, Self

from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import assign, check_writable
from baracuda._array.primitives import accumulator
from baracuda._compiler.layout import Shape
from baracuda._routines.arguments import as_order
from baracuda._routines.conversion import cast
from baracuda._routines.creation import zeros
from baracuda._routines.manipulation import broadcast_to
from baracuda._routines.ranks import search
from baracuda._routines.searching import flatnonzero, pick
from baracuda.dtypes import kind
from baracuda.errors import ArgumentError
from baracuda.sparse._arguments import as_blocksize, as_format, as_sparse_shape, as_value_dtype
from baracuda.sparse._coordinates import Coords, index_dtype, keys_of, numbers, put, spread, typed, unraveled
from baracuda.sparse._pattern import Compressed, Pattern, Plan
from baracuda.sparse._scipy import scipy_sparse
from baracuda.sparse._storage import FORMATS, Storage, grid_of

# SciPy's thresholds for the share of a block that is filled: to be worth having, and to try a larger one.
_FILLED, _WELL_FILLED = 0.7, 0.85


def from_entries(values: DeviceArray, coords: Coords, shape: Shape, **known: Any) -> Any:
    """Return a COO array over places that we computed."""
    return FORMATS["coo"]._trusted(values, coords, shape, **known)


def from_dense(dense: DeviceArray) -> Any:
    """Return the elements that are not zero, as a COO array. Waits for their count."""
    shape = as_sparse_shape(dense.shape, "coo")
    as_value_dtype(dense.dtype)
    places = flatnonzero(dense)
    coords = unraveled(places, shape, index_dtype(max(shape)))
    return from_entries(pick(dense.reshape(-1), places), coords, shape, canonical=True)


class Conversions(Storage):
    def _entries(self) -> tuple[Coords, DeviceArray]:
        """Return the place and the value of each stored element."""
        coo = self._as("coo")
        return coo._pattern().coords, coo._stored()

    def _as(self, format: str) -> Any:
        """As ``asformat``, but the result shares the values wherever their order allows."""
        if format == self.format:
            return self
        as_sparse_shape(self._shape, format)
        if format == "bsr":
            return self._blocked(None)
        pattern, values = self._pattern(), self._stored()
        key = ("as", self.format, format, self._shape)
        plan = pattern.remember(key, lambda: self._conversion(format))
        return FORMATS[format]._of(plan.apply(values.reshape(-1)), plan.pattern, self._shape)

    def _conversion(self, format: str) -> Plan:
        pattern, grid = self._pattern(), grid_of(format, self._shape)
        way = -1 if "csc" in (format, self.format) else 1
        if self.format == "bsr":
            coords = self._elements_of_blocks()
            if format == "coo":
                return Plan(Pattern(coords, grid))
            return Compressed.grouping(coords[::way], grid, canonical=pattern.canonical or None)
        if self.format == "coo":
            plan = (pattern if way == 1 else Pattern(pattern.coords[::-1], grid)).tidied()
            coords = plan.pattern.coords
            coords = coords if self.ndim == 2 else (coords[0] * 0, coords[0])
            return plan._replace(pattern=Compressed.of(coords, grid, canonical=True))
        if format != "coo":
            return pattern.transposed()
        coords = pattern.coords[::way] if self.ndim == 2 else (pattern.indices,)
        return Plan(Pattern(coords, grid, **(pattern.order_kept() if way == 1 else {})))

    def _elements_of_blocks(self) -> Coords:
        pattern, (count, height, width) = self._pattern(), self._stored().shape
        dtype = index_dtype(max(self._shape), pattern.dtype)
        rows, columns = (typed(each, dtype).reshape(count, 1, 1) for each in pattern.coords)
        down, across = (typed(numbers(rows, n), dtype) for n in (height, width))
        places = rows * height + down.reshape(height, 1), columns * width + across
        return tuple(broadcast_to(each, (count, height, width)).flatten() for each in places)

    def _blocks_used(self, blocksize: Shape) -> tuple[Pattern, Coords]:
        """Return the pattern of the blocks that hold entries, and the block of each entry."""
        blocks = tuple(each // n for each, n in zip(self._entries()[0], blocksize, strict=True))
        return Pattern(blocks, grid_of("bsr", self._shape, blocksize)).tidied().pattern, blocks

    def _natural_blocksize(self) -> Shape:
        """Return the square block that SciPy would choose."""

        def share(n: int) -> float:
            fits = self.nnz and not self._shape[0] % n and not self._shape[1] % n
            return self.nnz / (n * n * self._blocks_used((n, n))[0].nnz) if fits else 0

        shares = {2: share(2), 3: share(3)}
        if min(shares.values()) > _WELL_FILLED:
            return (6, 6) if share(6) > _FILLED else (3, 3)
        shares[4] = share(4)
        return next(((n, n) for n in (4, 3, 2) if shares[n] > _FILLED), (1, 1))

    def _blocked(self, blocksize: Any) -> Any:
        shape = as_sparse_shape(self._shape, "bsr")
        blocksize = None if blocksize is None else as_blocksize(blocksize, shape)
        if self.format == "bsr" and blocksize in (None, self._stored().shape[1:]):
            return self
        csr = self._as("csr")
        height, width = blocksize = blocksize or csr._natural_blocksize()
        if blocksize == (1, 1):
            return FORMATS["bsr"]._of(csr._stored().reshape(csr.nnz, 1, 1), csr._pattern(), shape)
        csr = csr._canonical()
        (rows, columns), values = csr._entries()
        used, blocks = csr._blocks_used(blocksize)
        distinct, keys = keys_of(used.shape, used.coords, blocks)
        slots = search(distinct, keys, False)
        data = spread(values, (slots, rows % height, columns % width), (used.nnz, height, width))
        return FORMATS["bsr"]._of(data, Compressed.of(used.coords, used.shape, canonical=True), shape)

    def asformat(self, format: str | None, copy: bool = False) -> Any:
        """Return the array as "csr", "csc", "coo" or "bsr". None stands for the format that it has."""
        format = self.format if format is None else as_format(format)
        shares = format in (self.format, "coo") and not copy
        return self._as(format) if shares else self._owning(self._as(format))

    def tocsr(self, copy: bool = False) -> Any:
        """Return the array in CSR format. From COO, duplicates are added up."""
        return self.asformat("csr", copy)

    def tocsc(self, copy: bool = False) -> Any:
        """Return the array in CSC format. From COO, duplicates are added up."""
        return self.asformat("csc", copy)

    def tocoo(self, copy: bool | None = None) -> Any:
        """Return the array in COO format. As in SciPy, by default CSR shares its values and CSC and BSR do not."""
        return self.asformat("coo", self.format in ("csc", "bsr") if copy is None else copy)

    def tobsr(self, blocksize: Any = None, copy: bool = False) -> Any:
        """Return the array in BSR format, by default with the largest square block that its entries mostly fill."""
        blocked = self._blocked(blocksize)
        return self if blocked is self and not copy else self._owning(blocked)

    def toarray(self, order: Any = None, out: Any = None) -> DeviceArray:
        """Return the dense array, on the same device."""
        coords, values = self._canonical()._entries()
        if out is None:
            order = as_order(order, "F" if self.format == "csc" else "C", "CF")
            return put(zeros(self._shape, self.dtype, order, device=self.device), coords, values)
        if order is not None:
            raise ArgumentError("order cannot be specified if out is not None")
        check_writable(out)
        if (out.shape, out.dtype) != (self._shape, self.dtype):
            raise ArgumentError(f"out must be {self.dtype} of shape {self._shape}, not {out.dtype} of {out.shape}")
        assign(out, self.toarray())
        return out

    todense = toarray

    def get(self) -> Any:
        """Return a copy on the host, as SciPy's array of the same format. Half precision becomes float32."""
        values = self._stored()
        data = typed(values, accumulator(values.dtype)).get()
        arrays = tuple(each.get() for each in self._pattern().arrays)
        make = getattr(scipy_sparse(), f"{self.format}_array")
        return make((data, arrays) if self.format == "coo" else (data, *arrays), shape=self._shape)

    def astype(self, dtype: Any, casting: str = "unsafe", copy: bool = True) -> Self:
        """Return the array with another dtype. As in SciPy, duplicates are then added up."""
        dtype = as_value_dtype(dtype)
        if dtype == self.dtype:
            return self.copy() if copy else self
        return self._with_data(cast(self._stored(), dtype, casting=casting))._canonical()

    def conjugate(self, copy: bool = True) -> Self:
        """Return the complex conjugate. Without ``copy``, a real array is returned as it is."""
        if kind(self.dtype) == "c":
            return self._with_data(self._stored().conjugate())
        return self.copy() if copy else self

    conj = conjugate

    @property
    def real(self) -> Self:
        """The real parts, on the same pattern."""
        return self._with_data(self._stored().real)

    @property
    def imag(self) -> Self:
        """The imaginary parts, on the same pattern."""
        return self._with_data(self._stored().imag)

    def nonzero(self) -> Coords:
        """Return the indices of the stored values that are not zero, as one array for each axis."""
        by_rows = self._as("csr") if self.format == "csc" else self
        return tuple(each.copy() for each in by_rows._as("coo")._without_zeros()._pattern().coords)
