"""Matrix products on the tensor cores: by a warp from tiles, or by four warps from shared memory."""

from typing import Any

from baracuda._compiler import ir
from baracuda.dtypes import BFLOAT16, FLOAT16, FLOAT32, UINT32, UINT64
from baracuda.lang._cuda import operands, tiles
from baracuda.lang._cuda.tile_memory import span_of
from baracuda.lang._front.interpreter import Interpreter
from baracuda.lang._front.intrinsics import intrinsic
from baracuda.lang._front.values import Array, Refusal, Value, constant

# For the operands' dtype: that of the sums, and the compute capability that it takes.
_SUMS = {
    **dict.fromkeys(("float16", "bfloat16", "float32"), ("float32", 80)),
    **dict.fromkeys(("float8_e4m3fn", "float8_e5m2"), ("float32", 89)),
    **dict.fromkeys(("int8", "uint8"), ("int32", 80)),
    "float64": ("float64", 80),
}
_SPAN, _SIDE = 128, 64  # of a swizzled row, in bytes and in elements
_PATTERN = 8 * _SPAN


def _operand(t: Interpreter, value: Value, order: str, what: str) -> tuple[tiles.Layout, list[ir.Expression]]:
    layout, words = tiles.opened(t, value, what)
    if layout.order == order:
        return layout, words
    if layout.dtype.itemsize != 2:
        raise Refusal(f"{what} must have order={order!r}, since only 16-bit tiles can change theirs")
    lane, across = tiles.lane(t), layout.held[1] // 8
    moved = [
        t.builder.call(UINT32, "lang::tile_transpose", word, lane) for j in range(across) for word in words[j::across]
    ]
    return layout._replace(order=order), moved


def _sums(t: Interpreter, c: Value, shape: tuple[int, int], dtype: str) -> tuple[tiles.Layout, list[ir.Expression]]:
    layout, words = tiles.opened(t, t.call(tiles.tile, shape, dtype) if c is None else c, "c")
    if (layout.shape, layout.dtype.name, layout.order) != (shape, dtype, "C"):
        found = f"{layout.shape} {layout.dtype} in order {layout.order}"
        raise Refusal(f"this product is added to a tile of {shape} {dtype} in order C, not to one of {found}")
    return layout, words


@intrinsic("tiles", 80)
def mma(t: Interpreter, a: Any, b: Any, c: Any = None, *, tf32: bool = False) -> Any:
    """Return the tile ``a @ b + c``. Its dtype is float32; or int32 for int8 and uint8, and float64 for float64.

    Tiles of float32 need ``tf32=True``, as they are first rounded to 10 bits of fraction.
    """
    (left, left_words), (right, right_words) = _operand(t, a, "C", "a"), _operand(t, b, "F", "b")
    if left.dtype != right.dtype or left.dtype.name not in _SUMS:
        raise Refusal(f"mma takes two tiles of one of {', '.join(_SUMS)}, not of {left.dtype} and {right.dtype}")
    sums_dtype, needed = _SUMS[left.dtype.name]
    if 0 < (capability := t.builder.dialect.capability) < needed:
        raise Refusal(f"mma of {left.dtype} needs sm_{needed} or later, and this is for sm_{capability}")
    if left.dtype == FLOAT32 and not constant(tf32, "tf32"):
        raise Refusal("tensor cores round float32 to 10 bits of fraction; allow that with tf32=True")
    (rows, depth), columns, step = left.shape, right.shape[1], 8 * left.per_word
    if depth != right.shape[0] or rows % 16 or depth % step:
        raise Refusal(
            f"mma of {left.dtype} takes shapes (m, k) and (k, n), where m is a multiple of 16 and k of {step}, not "
            f"{left.shape} and {right.shape}"
        )
    layout, words = _sums(t, c, (rows, columns), sums_dtype)
    sums = tiles.scratch(t, layout, words)
    factors = tiles.scratch(t, left, left_words), tiles.scratch(t, right, right_words)
    generics = left.dtype, rows, columns, 2 * depth // step
    t.builder.run("lang::tile_multiply", sums, *factors, tiles.lane(t), generics=generics)
    return tiles.made(t, layout, tiles.elements(t, layout, sums))


def _swizzled(t: Interpreter, value: Value, what: str) -> tuple[Array, tuple[int, ...], tuple[int, ...]]:
    """Return an operand in shared memory, with its shape and strides."""
    array = operands.array_in(t, value, what, "shared")
    if array.dtype not in (FLOAT16, BFLOAT16) or len(array.shape) not in (2, 3) or span_of(array) != _SPAN:
        raise Refusal(f"{what} must be a swizzled matrix of float16 or bfloat16, with rows of {_SIDE}")
    operands.require_aligned(t, array, _PATTERN, what)
    return array, constant(array.shape, f"the shape of {what}"), constant(array.strides, f"the strides of {what}")


def _descriptors(t: Interpreter, array: Array, transposed: bool, panel_bytes: int = _PATTERN) -> list[ir.Expression]:
    """Return what tells the instruction where each 16 of the 64 terms are. It counts in units of 16 bytes."""
    builder = t.builder
    swizzle, groups, panels = 1 << 62, _PATTERN // 16 << 32, (panel_bytes // 16 if transposed else 1) << 16
    start = builder.let(operands.address(t, array, in_window=True) >> builder.literal(4, UINT32))
    first = builder.let(builder.cast(start & builder.literal(0x3FFF, UINT32), UINT64))
    step = _SPAN if transposed else 2
    return [first + builder.literal(swizzle | groups | panels | k * step, UINT64) for k in range(4)]


@intrinsic("warpgroups", 90)
def warpgroup_mma(t: Interpreter, a: Any, b: Any, c: Any = None) -> Any:
    """Return this warp's 16 rows of ``a @ b + c``, which four warps compute together, the first a multiple of 4.

    ``a`` is a swizzled shared array of 64 by 64. ``b`` is the transpose of one of n by 64, or is n / 64 panels of 64 by
    64 that stand side by side, where n is at most 256. ``c`` is a float32 tile of 16 by n.
    """
    builder = t.builder
    if builder.dialect.capability != 90:
        raise Refusal(f"warpgroup_mma is only on sm_90, and this is for sm_{builder.dialect.capability}; use mma")
    operands.require_whole(t, 128, "warpgroup_mma")
    (left, left_shape, left_strides), (right, shape, strides) = _swizzled(t, a, "a"), _swizzled(t, b, "b")
    by_rows = strides[-1] == 1
    columns = shape[-1] * (shape[0] if len(shape) == 3 else 1)
    panel_bytes = 2 * strides[0] if len(shape) == 3 else _PATTERN
    fits = shape[-2] == _SIDE and (by_rows or len(shape) == 2) and panel_bytes > 0 and not panel_bytes % _PATTERN
    if left_shape != (_SIDE, _SIDE) or not fits or columns % 8 or not 0 < columns <= 256 or left.dtype != right.dtype:
        raise Refusal(
            "warpgroup_mma takes one dtype, in shapes (64, 64) and either (n / 64, 64, 64) or the transpose of "
            f"(n, 64), for n of 8, 16, ... 256; not {left.dtype} {left_shape} and {right.dtype} {shape}"
        )
    layout, words = _sums(t, c, (16, columns), "float32")
    sums, count, half = [operands.variable(t, each) for each in words], len(words), len(words) // 2
    # The instruction takes both of a lane's rows for each 8 columns in turn.
    registers = ", ".join(f"%{row + j + k}" for j in range(0, half, 2) for row in (0, half) for k in (0, 1))
    kind, flips = "f16" if left.dtype == FLOAT16 else "bf16", (left_strides[-1] != 1, by_rows)
    name = f"wgmma.mma_async.sync.aligned.m64n{columns}k16.f32.{kind}.{kind}"
    steps = [
        f"{name} {{{registers}}}, %{count + k}, %{count + 4 + k}, 1, 1, 1, {flips[0]:d}, {flips[1]:d};"
        for k in range(4)
    ]
    lines = [
        "wgmma.fence.sync.aligned;",
        *steps,
        "wgmma.commit_group.sync.aligned;",
        "wgmma.wait_group.sync.aligned 0;",
    ]
    places = _descriptors(t, left, flips[0]) + _descriptors(t, right, flips[1], panel_bytes)
    operands.assemble(t, "\n".join(lines), [*(("+f", each) for each in sums), *(("l", each) for each in places)])
    t.notes.macros["BC_TMA"] = None
    t.notes.exact_architecture = True
    return tiles.made(t, layout, sums)
