"""Loading and storing tiles, and the swizzle that keeps their rows in different banks of shared memory."""

import functools
from typing import Any

from baracuda._compiler import ir
from baracuda.errors import IndexingError
from baracuda.lang._cuda import operands, tiles
from baracuda.lang._front import arithmetic, arrays
from baracuda.lang._front.interpreter import Interpreter
from baracuda.lang._front.intrinsics import intrinsic
from baracuda.lang._front.values import Array, Refusal, Value, constant

_CHUNK = 16  # bytes, which a swizzle moves together and ldmatrix reads for one row


def _matrix(t: Interpreter, value: Value, what: str) -> Array:
    array = operands.array_in(t, value, what, "global", "shared", "cluster")
    if len(array.shape) != 2:
        raise Refusal(f"{what} must have 2 dimensions, not {len(array.shape)}")
    return array


def span_of(array: Array) -> int:
    """Return the bytes in a line of a swizzled array, which may have been transposed."""
    step, pitch = sorted(constant(array.strides[-2:], "the strides of a swizzled array"))
    if step != 1 or (span := pitch * array.dtype.itemsize) not in (32, 64, 128):
        raise Refusal(f"a swizzled array has contiguous rows of 32, 64 or 128 bytes, not strides of {array.strides}")
    if pitch not in (length for length, stride in zip(array.shape, array.strides, strict=True) if stride == 1):
        raise Refusal("a swizzled array must have whole rows; give a position in it instead of slicing it")
    return int(span)


@intrinsic()
def swizzle(t: Interpreter, array: Any, row: Any, column: Any) -> Any:
    """Return the column in which a swizzled array keeps an element. Its rows have 32, 64 or 128 bytes."""
    array, operate = _matrix(t, array, "a swizzled array"), functools.partial(arithmetic.operate, t)
    span = span_of(array)
    if array.strides[1] != 1:
        raise Refusal("swizzle takes the array itself, and not its transpose")
    row, column = operands.integers(t, (row, column), 2, "a position")
    chunk = operate("floor_divide", operate("bitwise_and", row, 7), 128 // span)
    return operate("bitwise_xor", column, operate("multiply", chunk, _CHUNK // array.dtype.itemsize))


def _corner(t: Interpreter, array: Array, layout: tiles.Layout, at: Value, clips: bool) -> list[Value]:
    operate, corner = functools.partial(arithmetic.operate, t), list(operands.integers(t, at, 2, "a tile's position"))
    for axis, (first, size, length) in enumerate(zip(corner, layout.shape, array.shape, strict=True)):
        if clips:  # so that it fits the array's indices
            corner[axis] = operate("minimum", operate("maximum", first, -size), length)
            continue
        text = f"a tile of {size} from index {{}} is out of bounds for axis {axis} with size {{}}"
        for fault in (operate("less", first, 0), operate("greater", first, operate("subtract", length, size))):
            operands.forbid(t, fault, text, first, length, error=IndexingError)
    return corner


def _window(t: Interpreter, array: Array, layout: tiles.Layout, corner: list[Value]) -> list[ir.Expression]:
    pairs = (pair if layout.order == "C" else pair[::-1] for pair in (corner, array.strides, array.shape))
    return [t.builder.convert(each, array.index, wraps=True) for pair in pairs for each in pair]


def _line_axis(array: Array, layout: tiles.Layout) -> int | None:
    """If ldmatrix can load the tile, return the axis along which the array is contiguous."""
    size, strides = array.dtype.itemsize, array.strides
    if array.space != "shared" or size > 2 or any(type(each) is not int for each in strides) or 1 not in strides:
        return None
    axis = 1 if strides[1] == 1 else 0
    transposes = axis != (layout.order == "C")
    return None if strides[1 - axis] * size % _CHUNK or (transposes and size != 2) else axis


@intrinsic("tiles", 80)
def load_tile(
    t: Interpreter,
    array: Any,
    shape: Any = None,
    at: Any = (0, 0),
    *,
    order: str = "C",
    swizzled: bool = False,
    fill: Any = None,
) -> Any:
    """Return the ``Tile`` of a matrix that begins ``at`` a row and column. By default it is the whole matrix.

    The right operand of ``mma`` is best loaded with ``order="F"``, whatever the array's own order. With a ``fill``, the
    tile may reach outside the matrix, and has that value there.
    """
    builder, array = t.builder, _matrix(t, array, "the array of load_tile")
    layout = tiles.checked_layout(t, array.shape if shape is None else shape, array.dtype, order)
    span = span_of(array) if constant(swizzled, "swizzled") else 0
    corner = _corner(t, array, layout, at, fill is not None)
    window, origin = _window(t, array, layout, corner), arrays.element(builder, array)
    words, lane, generics = tiles.scratch(t, layout), tiles.lane(t), (array.dtype, *layout.held, span)

    def by_elements() -> None:
        padding = arithmetic.convert(t, 0 if fill is None else fill, array.dtype)
        builder.run(
            "lang::tile_load", words, lane, origin, padding, *window, generics=(*generics, int(fill is not None))
        )

    if fill is not None or (axis := _line_axis(array, layout)) is None:
        by_elements()
    else:
        right = layout.order == "F"
        form = (*generics, array.strides[1 - axis], int(axis == right), int(right))
        # Shared arrays are aligned, so the offsets decide. The compiler can nearly always tell which way this goes.
        offsets = arithmetic.operate(t, "bitwise_or", array.offset, corner[axis])
        misplaced = arithmetic.operate(t, "bitwise_and", offsets, _CHUNK // array.dtype.itemsize - 1)
        t.choose(
            arithmetic.truth(t, misplaced),
            by_elements,
            lambda: builder.run("lang::tile_load_shared", words, lane, origin, *window[:2], generics=form),
        )
    return tiles.made(t, layout, tiles.elements(t, layout, words))


@intrinsic("tiles", 80)
def store_tile(
    t: Interpreter, array: Any, tile: Any, at: Any = (0, 0), *, swizzled: bool = False, clip: bool = False
) -> None:
    """Write a tile to a matrix, in the matrix's dtype. With ``clip``, what falls outside the matrix is dropped."""
    array = _matrix(t, array, "the array of store_tile")
    if tiles.opened(t, tile, "the second argument of store_tile")[0].dtype != array.dtype:
        tile = t.call(tiles.Tile.astype, tile, array.dtype)
    (layout, words), clips = tiles.opened(t, tile, "a tile"), bool(constant(clip, "clip"))
    span = span_of(array) if constant(swizzled, "swizzled") else 0
    window = _window(t, array, layout, _corner(t, array, layout, at, clips))
    t.inputs.write_to(array)
    given = tiles.scratch(t, layout, words), tiles.lane(t), arrays.element(t.builder, array)
    t.builder.run("lang::tile_store", *given, *window, generics=(array.dtype, *layout.held, span, int(clips)))
