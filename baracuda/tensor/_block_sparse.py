"""The block-sparse tensor."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import blank, full
from baracuda._array.operands import as_ndarray
from baracuda._compiler.layout import Shape, intern
from baracuda._engine.devices import get_engine
from baracuda._routines.arguments import as_int, as_ints, as_order, check_fits, ordered_layout
from baracuda._routines.conversion import as_array, as_arrays, asarray, host_data, on_host
from baracuda._routines.joining import concatenate
from baracuda._routines.ufuncs import logical_or
from baracuda.dtypes import FLOAT64, DType, as_dtype
from baracuda.errors import ArgumentError, ArgumentTypeError, IndexingError, ShapeError
from baracuda.tensor._blocks import Pattern, Places, distinct_rows, packed_strides, rank_rows


class MissingBlockError(ArgumentError, KeyError):
    """A block-sparse tensor stores no block at a place."""

    __str__ = ArgumentError.__str__  # KeyError's would put the message in quotes


class BlockSparseTensor:
    """A tensor cut into a grid of dense blocks, of which only some are stored. The others are zero.

    ``sections`` lists, for each mode, the lengths that it is cut into. ``blocks`` maps a place in the grid to an array
    of that block's shape, which is copied::

        BlockSparseTensor([(2, 3), (4, 1)], {(0, 0): ones((2, 4)), (1, 1): ones((3, 1))})

    The values can be changed, through ``blocks`` or ``data``. Which blocks there are cannot.
    """

    _pattern: Pattern
    _data: DeviceArray

    def __init__(
        self, sections: Sequence[Sequence[int]], blocks: Mapping[Any, Any], *, dtype: Any = None, device: Any = None
    ) -> None:
        if not isinstance(blocks, Mapping):
            raise ArgumentTypeError(f"blocks must map coordinates to arrays, and is a {type(blocks).__name__}")
        cuts = _as_sections(sections)
        coordinates = _as_coordinates([as_ints(key) for key in blocks], cuts)
        self._pattern = pattern = Pattern(cuts, distinct_rows(coordinates))
        if len(pattern.coordinates) < len(blocks):
            raise ArgumentError("blocks names one place twice")
        given = list(blocks.values())
        values = [given[number] for number in np.argsort(rank_rows(coordinates))]
        dtype = None if dtype is None else as_dtype(dtype)
        hosts = [host_data(each, dtype) for each in values]
        all_on_host = all(each is not None for each in hosts)
        arrays: list[Any] = hosts if all_on_host else as_arrays(*values)
        for number, array in enumerate(arrays):
            if array.shape != pattern.block_shape(number):
                raise ShapeError(
                    f"the block at {self.coordinates[number]} has shape {array.shape}, "
                    f"but the sections make it {pattern.block_shape(number)}"
                )
        if not arrays:
            self._data = blank(intern(get_engine(device), FLOAT64 if dtype is None else dtype, (0,)))
        else:
            join: Any = np.concatenate if all_on_host else concatenate
            self._data = asarray(join([each.reshape(-1) for each in arrays]), dtype, device=device)

    @classmethod
    def from_dense(cls, a: Any, sections: Any, coordinates: Any = None) -> "BlockSparseTensor":
        """Return a copy of some blocks of a dense array.

        A mode's sections may be one integer, for blocks of that length and a shorter last one; and one integer may
        stand for all modes. ``coordinates`` lists the places of the blocks to keep. By default they are those that
        are not all zero, and finding them waits for the device.
        """
        a = as_array(a)
        cuts = _sections_of(a.shape, sections)
        kept = _occupied(a, cuts) if coordinates is None else distinct_rows(_as_coordinates(coordinates, cuts))
        return from_blocks_of(a, Pattern(cuts, kept))

    def to_dense(self, order: str = "C") -> DeviceArray:
        """Return a new dense array."""
        layout = ordered_layout(self._data._layout.engine, self.dtype, self.shape, as_order(order, "C", "CF"))
        dense = full(check_fits(layout), 0)
        for shape, packed, spread in _stacks(self._pattern, dense):
            spread.write(dense, shape, layout.strides, packed.read(self._data, shape, packed_strides(shape)))
        return dense

    def with_data(self, data: Any) -> "BlockSparseTensor":
        """Return a tensor with the same blocks, whose values are ``data``. That is shared, if it is contiguous."""
        array = asarray(as_array(data, self._data._layout.engine), order="C")
        if array.shape != self._data.shape:
            raise ShapeError(f"the blocks take data of shape {self._data.shape}, not {array.shape}")
        return wrap(self._pattern, array)

    @property
    def data(self) -> DeviceArray:
        """The values of all blocks as one flat array: in the order of ``coordinates``, and each in C order."""
        return self._data.view()

    @data.setter
    def data(self, values: Any) -> None:
        self._data[...] = values

    @property
    def blocks(self) -> "Blocks":
        """A mapping from each place in ``coordinates`` to a view of its block. Assigning to one writes the block."""
        return Blocks(self._pattern, self._data)

    @property
    def coordinates(self) -> list[Shape]:
        """The place of each stored block in the grid, sorted."""
        return list(map(tuple, self._pattern.coordinates.tolist()))

    @property
    def sections(self) -> tuple[Shape, ...]:
        """For each mode, the lengths that it is cut into."""
        return self._pattern.sections

    @property
    def shape(self) -> Shape:
        """The shape of the dense tensor."""
        return self._pattern.shape

    @property
    def ndim(self) -> int:
        """The number of modes."""
        return len(self.shape)

    @property
    def dtype(self) -> DType:
        """The dtype of the blocks."""
        return self._data.dtype

    @property
    def device(self) -> str:
        """The name of the device that holds the blocks."""
        return self._data.device

    def __array__(self, *arguments: Any, **options: Any) -> np.ndarray:
        raise ArgumentTypeError("of all functions, only contract takes a BlockSparseTensor; use to_dense() or data")

    def __repr__(self) -> str:
        blocks = f"{len(self._pattern.coordinates)} of {math.prod(map(len, self.sections))} blocks"
        return f"<BlockSparseTensor of shape {self.shape} and dtype {self.dtype} on {self.device}, with {blocks}>"


class Blocks(Mapping[Shape, DeviceArray]):
    def __init__(self, pattern: Pattern, data: DeviceArray) -> None:
        self._pattern, self._data = pattern, data

    def __len__(self) -> int:
        return len(self._pattern.coordinates)

    def __iter__(self) -> Iterator[Shape]:
        return iter(self._pattern.numbers)

    def __getitem__(self, place: Shape) -> DeviceArray:
        if (number := self._pattern.numbers.get(place)) is None:
            raise MissingBlockError(f"no block is stored at {place!r}; for other blocks, make a new tensor")
        start, shape = int(self._pattern.starts[number]), self._pattern.block_shape(number)
        return self._data[start : start + math.prod(shape)].reshape(shape)

    def __setitem__(self, place: Shape, values: Any) -> None:
        self[place][...] = values

    def __repr__(self) -> str:
        return repr(dict(self))


def wrap(pattern: Pattern, data: DeviceArray) -> BlockSparseTensor:
    tensor = BlockSparseTensor.__new__(BlockSparseTensor)
    tensor._pattern, tensor._data = pattern, data
    return tensor


def from_blocks_of(dense: DeviceArray, pattern: Pattern) -> BlockSparseTensor:
    # Not blank, since the planner could not tell that the writes cover it.
    data = full(check_fits(intern(dense._layout.engine, dense.dtype, (pattern.size,))), 0)
    for shape, packed, spread in _stacks(pattern, dense):
        packed.write(data, shape, packed_strides(shape), spread.read(dense, shape, dense._layout.strides))
    return wrap(pattern, data)


def _stacks(pattern: Pattern, dense: DeviceArray) -> Iterator[tuple[Shape, Places, Places]]:
    """Yield each shape of block, and where those lie in the flat data and in a dense array."""
    engine, strides = dense._layout.engine, np.array(dense._layout.strides, np.int64)
    for shape, numbers in pattern.stacks():
        yield shape, Places(pattern.starts[numbers], engine), Places(pattern.corners[numbers] @ strides, engine)


def _occupied(a: DeviceArray, sections: tuple[Shape, ...]) -> np.ndarray:
    if not a.size:
        return np.empty((0, a.ndim), np.int64)
    mask = a != 0
    for axis, lengths in enumerate(sections):
        if len(set(lengths)) == 1:
            mask = mask.reshape(*mask.shape[:axis], len(lengths), lengths[0], *mask.shape[axis + 1 :]).any(axis + 1)
        else:
            mask = logical_or.reduceat(mask, np.cumsum((0, *lengths[:-1])), axis)
    return np.argwhere(mask.get()).astype(np.int64)


def _as_sections(sections: Any) -> tuple[Shape, ...]:
    if not np.iterable(sections) or not all(map(np.iterable, sections := list(sections))):
        raise ArgumentTypeError(f"sections must be a sequence of lengths for each mode, not {sections!r}")
    cuts = tuple([tuple(map(as_int, each)) for each in sections])
    for axis, lengths in enumerate(cuts):
        if min(lengths, default=1) < 1 or sum(lengths) >= 1 << 63:
            raise ShapeError(f"the sections of mode {axis} must be positive and fit 64 bits, and are {lengths}")
    return cuts


def _sections_of(shape: Shape, sections: Any) -> tuple[Shape, ...]:
    given = list(sections) if np.iterable(sections) else [sections] * len(shape)
    if len(given) != len(shape):
        raise ShapeError(f"there are sections for {len(given)} modes, and the array has {len(shape)}")
    cuts = _as_sections([each if np.iterable(each) else _even(n, each) for n, each in zip(shape, given, strict=True)])
    if tuple(map(sum, cuts)) != shape:
        raise ShapeError(f"the sections add up to {tuple(map(sum, cuts))}, and the array has shape {shape}")
    return cuts


def _even(n: int, length: Any) -> Shape:
    if (length := as_int(length)) < 1:
        raise ShapeError(f"the length of a section must be positive, not {length}")
    return tuple([min(length, n - start) for start in range(0, n, length)])


def _as_coordinates(coordinates: Any, sections: tuple[Shape, ...]) -> np.ndarray:
    table = on_host(coordinates) if isinstance(coordinates, DeviceArray) else as_ndarray(coordinates, None)
    if table.shape == (0,):
        table = table.reshape(0, len(sections))
    if table.shape[1:] != (len(sections),) or (table.size and table.dtype.kind not in "iu"):
        raise IndexingError(f"the coordinates of each block must be {len(sections)} integers")
    grid = tuple(map(len, sections))
    if (outside := ((table < 0) | (table >= np.array(grid, np.int64))).any(1)).any():
        raise IndexingError(f"there is no block at {tuple(table[outside][0].tolist())} in a grid of {grid}")
    return table.astype(np.int64)
