"""What a sparse array holds: values, a pattern and a shape. The classes that add its methods build on this."""

from collections.abc import Sequence
from types import GenericAlias
from typing import Any, ClassVar, Self

from baracuda._array.core import DeviceArray
from baracuda._array.sparse_operands import Sparse
from baracuda._compiler.layout import Layout, Shape
from baracuda._engine.devices import get_engine
from baracuda._routines.conversion import as_array, asarray
from baracuda.dtypes import DType
from baracuda.errors import DeviceError, ShapeError
from baracuda.sparse._arguments import as_value_dtype
from baracuda.sparse._coordinates import Coords, filled
from baracuda.sparse._pattern import Compressed, Pattern, Plan
from baracuda.sparse._validation import Structure

# The class of each format. ``_formats`` fills it in.
FORMATS: dict[str, Any] = {}


def grid_of(format: str, shape: Shape, blocksize: Shape = ()) -> Shape:
    """Return the shape of an array's pattern."""
    if format == "bsr":
        return shape[0] // blocksize[0], shape[1] // blocksize[1]
    return shape[::-1] if format == "csc" else (1, *shape)[-2:] if format == "csr" else shape


class Storage(Sparse):
    format: ClassVar[str]
    maxprint = 50

    _data: DeviceArray
    _shape: Shape
    _structure: Structure
    # The pattern and the layout of the values, when they were last seen to agree.
    _agreed_pattern: Pattern | None = None
    _agreed_layout: Layout | None = None

    def __class_getitem__(cls, item: Any) -> GenericAlias:
        return GenericAlias(cls, item)

    @classmethod
    def _of(cls, data: DeviceArray, pattern: Pattern, shape: Shape) -> Self:
        return object.__new__(cls)._hold(data, Structure(pattern), shape)

    @classmethod
    def _trusted(cls, data: DeviceArray, arrays: Sequence[DeviceArray], shape: Shape, **known: Any) -> Self:
        """Return an array over indices that we computed, and that nothing else will write to. Nothing is checked."""
        kind = Pattern if cls.format == "coo" else Compressed
        return cls._of(data, kind(arrays, grid_of(cls.format, shape, data.shape[1:]), **known), shape)

    def _hold(self, data: DeviceArray, structure: Structure, shape: Shape) -> Self:
        self._data, self._structure, self._shape = data, structure, shape
        self._agreed_pattern = None
        return self

    def _become(self, other: "Storage") -> None:
        """Take another's contents. The old arrays are left as they are, since other arrays may share some."""
        self._hold(other._data, other._structure, other._shape)

    def _pattern(self) -> Any:
        """Return the pattern, having checked whatever the user has changed."""
        pattern = self._structure.current()
        if pattern is not self._agreed_pattern or self._data._layout is not self._agreed_layout:
            self._check_data(pattern)
        return pattern

    def _check_data(self, pattern: Pattern) -> None:
        data, public = self._data, self._structure.public
        as_value_dtype(data.dtype)
        if data.device != pattern.arrays[0].device:
            raise DeviceError(f"the data is on {data.device} and the indices on {pattern.arrays[0].device}")
        if data.ndim != (rank := 3 if self.format == "bsr" else 1):
            raise ShapeError(f"data should be {rank}-D, and has shape {data.shape}")
        if data.shape[0] not in (pattern.nnz, count := public[0].size if public else pattern.nnz):
            raise ShapeError(f"indices and data should have the same length, and have {count} and {data.shape[0]}")
        if rank == 3 and (pattern.shape[0] * data.shape[1], pattern.shape[1] * data.shape[2]) != self._shape:
            raise ShapeError(f"a grid of {pattern.shape} blocks of {data.shape[1:]} does not have shape {self._shape}")
        self._agreed_pattern, self._agreed_layout = pattern, data._layout

    def _stored(self) -> DeviceArray:
        """Return the value of each entry of the pattern, as a view of ``data``."""
        count, data = self._pattern().nnz, self._data
        return data if data._layout.shape[0] == count else data[:count]

    def _values(self) -> DeviceArray:
        """As ``_stored``, but contiguous, and so perhaps a copy."""
        data = self._stored()
        return data if data._layout.c_contiguous else data.copy()

    def _with_data(self, data: DeviceArray) -> Self:
        return self._of(data, self._pattern(), self._shape)

    def _planned(self, plan: Plan) -> Self:
        return self._of(plan.apply(self._stored()), plan.pattern, self._shape)

    def _owning(self, other: Any) -> Any:
        """Return a result that was made from this array, copied if it still shares the values."""
        return other.copy() if other._data._buffer is self._data._buffer else other

    def _canonical(self) -> Self:
        """Return this array if its entries are sorted and distinct, and otherwise an equal one whose entries are."""
        pattern = self._pattern()
        return self if pattern.canonical else self._planned(pattern.remember("canonical", pattern.tidied))

    def _without_zeros(self) -> Self:
        nonzero = self._stored() != 0
        return self._planned(self._pattern().kept(nonzero.any(axis=(1, 2)) if nonzero.ndim > 1 else nonzero))

    def _in_pattern_order(self, coords: Coords) -> Coords:
        """Convert places in the array, which is not BSR, to places in its pattern."""
        if self.format == "csr" and len(coords) == 1:
            return filled(coords[0], coords[0].shape), coords[0]
        return coords[::-1] if self.format == "csc" else coords

    def _index_arrays(self, *values: Any) -> list[DeviceArray]:
        return [asarray(as_array(each, self._data._layout.engine)) for each in values]

    @property
    def data(self) -> DeviceArray:
        """The stored values. Writing to them changes the array."""
        return self._data

    @data.setter
    def data(self, values: Any) -> None:
        self._data = asarray(as_array(values, self._data._layout.engine))

    @property
    def shape(self) -> Shape:
        """The shape of the dense array."""
        return self._shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._shape)

    @property
    def dtype(self) -> DType:
        """The dtype of the values."""
        return self._data.dtype

    @property
    def device(self) -> str:
        """The name of the device, such as "cuda:0" or "cpu"."""
        return self._data.device

    @property
    def nnz(self) -> int:
        """The number of stored values, counting zeros and duplicates."""
        return self._stored().size

    size = nnz

    def copy(self) -> Self:
        """Return an array that can be changed without changing this one."""
        return self._with_data(self._stored().copy())

    def __copy__(self) -> Self:
        return object.__new__(type(self))._hold(self._data, self._structure, self._shape)

    def __deepcopy__(self, memo: Any) -> Self:
        return self.copy()

    def to_device(self, device: Any, /) -> Self:
        """Return this array if it is on ``device``, and otherwise a copy there."""
        if get_engine(device).name == self.device:
            return self
        pattern = self._pattern()
        arrays = [each.to_device(device) for each in pattern.arrays]
        return self._trusted(self._stored().to_device(device), arrays, self._shape, **pattern.order_kept())

    def check_format(self, full_check: bool = True) -> None:
        """Raise if the indices or the values have been changed to something invalid. The check is always full."""
        self._pattern()

    @property
    def has_canonical_format(self) -> bool:
        """Whether the entries are sorted and distinct. It is found from the indices, so setting it does nothing."""
        return self._pattern().canonical

    @has_canonical_format.setter
    def has_canonical_format(self, promise: bool) -> None:
        pass

    def sum_duplicates(self) -> None:
        """Sort the entries, and add up those that have the same place, in place."""
        self._become(self._canonical())

    def eliminate_zeros(self) -> None:
        """Drop the stored zeros, in place. In BSR, these are the blocks that hold nothing else."""
        if (pruned := self._without_zeros())._pattern() is not self._pattern():
            self._become(pruned)
