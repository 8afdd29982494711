"""Where a thread is in its grid, and how it waits for others."""

from collections.abc import Callable
from typing import Any

from baracuda._compiler import ir
from baracuda.dtypes import BOOL, INT32, UINT32
from baracuda.lang._front import arithmetic, operators
from baracuda.lang._front.attributes import Reader
from baracuda.lang._front.interpreter import Interpreter
from baracuda.lang._front.intrinsics import intrinsic
from baracuda.lang._front.values import NARROW, Refusal, Scalar, Value, constant
from baracuda.lang._targets.limits import MOST_BLOCKS, MOST_THREADS

_BUILTINS = {
    (name, axis): ir.Builtin(INT32, False, f"{name}.{letter}")
    for name in ("thread", "block", "block_size", "grid_size")
    for axis, letter in enumerate("xyz")
}


def as_axis(given: Value) -> int:
    axis = constant(given, "an axis")
    if axis not in (0, 1, 2, "x", "y", "z"):
        raise Refusal(f"an axis is 0, 1 or 2, for x, y or z, not {axis!r}")
    return "xyz".index(axis) if isinstance(axis, str) else int(axis)


def require_threads(t: Interpreter) -> None:
    if t.request.scalar:
        raise Refusal("this function works on single numbers, so it has no threads or blocks")


def _block_size(t: Interpreter, axis: int) -> Value:
    require_threads(t)
    size = t.request.shape and t.request.shape.block[axis]
    return t.inputs.launch_size(f"shape.block[{axis}]", size, _BUILTINS["block_size", axis], 1, MOST_THREADS)


def _along_grid(t: Interpreter, axis: int, blocks: str, with_thread: bool) -> Value:
    """Count threads. Nearly every grid has few enough for 32 bits, and the others get a translation of their own."""
    builder, shape, size = t.builder, t.request.shape, _block_size(t, axis)
    narrow = shape is None or shape.grid[axis] * shape.block[axis] < NARROW
    if not narrow and builder.dialect.integer == INT32:
        raise Refusal(f"the grid has 2**30 threads or more, and {builder.dialect.name} lacks 64-bit indices")
    t.inputs.require_once(f"shape.grid[{axis}] * shape.block[{axis}] {'<' if narrow else '>='} {NARROW}")
    dtype = INT32 if narrow else builder.dialect.integer
    code = builder.cast(_BUILTINS[blocks, axis], dtype) * builder.convert(size, dtype)
    if with_thread:
        code += builder.cast(_BUILTINS["thread", axis], dtype)
    return builder.integer(
        code, int(not with_thread), (NARROW - 1 if narrow else MOST_BLOCKS * MOST_THREADS) - with_thread
    )


@intrinsic()
def thread_index(t: Interpreter, axis: int = 0) -> Any:
    """Return the thread's position in its block. The axes 0, 1 and 2 are x, y and z."""
    size = _block_size(t, axis := as_axis(axis))
    return Scalar(_BUILTINS["thread", axis], int, 0, (size if isinstance(size, int) else MOST_THREADS) - 1)


@intrinsic()
def block_index(t: Interpreter, axis: int = 0) -> Any:
    """Return the block's position in the grid."""
    require_threads(t)
    return Scalar(_BUILTINS["block", axis := as_axis(axis)], int, 0, most_blocks(t, axis) - 1)


def most_blocks(t: Interpreter, axis: int) -> int:
    """Nearly every grid is small enough that a block's index times a tile's size fits 32 bits."""
    shape, few = t.request.shape, 1 << 16 if axis else 1 << 22
    small = shape is None or shape.grid[axis] <= few
    t.inputs.require_once(f"shape.grid[{axis}] {'<=' if small else '>'} {few}")
    return few if small else MOST_BLOCKS


@intrinsic()
def block_size(t: Interpreter, axis: int = 0) -> Any:
    """Return the number of threads in a block along an axis. It can be the size of a shared array."""
    return _block_size(t, as_axis(axis))


@intrinsic()
def grid_size(t: Interpreter, axis: int = 0) -> Any:
    """Return the number of blocks in the grid along an axis."""
    require_threads(t)
    return Scalar(_BUILTINS["grid_size", axis := as_axis(axis)], int, 1, most_blocks(t, axis))


@intrinsic()
def global_index(t: Interpreter, axis: int = 0) -> Any:
    """Return the thread's position in the grid: ``block_index(axis) * block_size(axis) + thread_index(axis)``."""
    return _along_grid(t, as_axis(axis), "block", True)


@intrinsic()
def global_size(t: Interpreter, axis: int = 0) -> Any:
    """Return the number of threads in the grid along an axis, which is the step of a loop over a longer array."""
    return _along_grid(t, as_axis(axis), "grid_size", False)


def _for_axes(t: Interpreter, function: Callable[..., Any], ndim: Value) -> Value:
    if (count := constant(ndim, "ndim")) not in (1, 2, 3):
        raise Refusal(f"a grid has one to three dimensions, not {count!r}")
    values = tuple(t.call(function, axis) for axis in range(count))
    return values if count > 1 else values[0]


@intrinsic()
def grid(t: Interpreter, ndim: int) -> Any:
    """Return ``global_index`` for the first ``ndim`` axes: one number, or a tuple ``(x, y)`` or ``(x, y, z)``."""
    return _for_axes(t, global_index, ndim)


@intrinsic()
def gridsize(t: Interpreter, ndim: int) -> Any:
    """Return ``global_size`` for the first ``ndim`` axes: one number, or a tuple."""
    return _for_axes(t, global_size, ndim)


class Axes:
    """CUDA's spelling of an index or a size, with ``x``, ``y`` and ``z``."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.x: Any = Reader(function, 0)
        self.y: Any = Reader(function, 1)
        self.z: Any = Reader(function, 2)


threadIdx, blockIdx, blockDim, gridDim = map(Axes, (thread_index, block_index, block_size, grid_size))


def _barrier_number(t: Interpreter) -> ir.Expression:
    require_threads(t)
    # Code can be written twice for one call, and all that a thread can tell is which call it is in.
    barriers, call = t.notes.barriers, tuple(id(frame.node) for frame in t.frames)
    barriers.setdefault(call, t.places())
    return t.builder.literal(list(barriers).index(call), UINT32)


@intrinsic()
def barrier(t: Interpreter) -> None:
    """Wait until every thread of the block that has not returned is here. Each then sees what the others wrote."""
    t.builder.run("lang::barrier", _barrier_number(t))


@intrinsic()
def barrier_count(t: Interpreter, condition: Any) -> Any:
    """As ``barrier``, and return the number of the block's threads whose condition is true."""
    vote = t.builder.convert(operators.truth(t, condition), BOOL)
    return t.builder.integer(t.builder.call(INT32, "lang::barrier_count", _barrier_number(t), vote), 0, MOST_THREADS)


@intrinsic()
def barrier_any(t: Interpreter, condition: Any) -> Any:
    """As ``barrier``, and return whether any thread's condition is true."""
    return arithmetic.truth(t, t.call(barrier_count, condition))


@intrinsic()
def barrier_all(t: Interpreter, condition: Any) -> Any:
    """As ``barrier``, and return whether every thread's condition is true."""
    return arithmetic.negate(t, t.call(barrier_any, arithmetic.negate(t, operators.truth(t, condition))))


@intrinsic()
def fence(t: Interpreter, scope: str = "device") -> None:
    """Have the "block", the "device" or the "system" see this thread's earlier writes before its later ones."""
    functions = {"block": "lang::fence_block", "device": "lang::fence", "system": "lang::fence_system"}
    if (scope := constant(scope, "a scope")) not in functions:
        raise Refusal(f"a fence's scope is 'block', 'device' or 'system', not {scope!r}")
    t.builder.run(functions[scope])
