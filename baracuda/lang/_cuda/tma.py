"""Copies by the tensor memory accelerator (TMA), which one thread starts for a whole block."""

import functools
from typing import Any

from baracuda._compiler import ir
from baracuda.dtypes import INT32, as_dtype
from baracuda.errors import IndexingError, ShapeError
from baracuda.lang._cuda import clusters, mbarriers, operands
from baracuda.lang._front import arithmetic, arrays
from baracuda.lang._front.interpreter import Interpreter
from baracuda.lang._front.intrinsics import intrinsic
from baracuda.lang._front.tensor_maps import TensorMap
from baracuda.lang._front.values import Array, Refusal, Value, constant, limits

_ALIGNMENT, _BOX_ALIGNMENT = 16, 128
_UINT16 = as_dtype("uint16")


def _receivers(t: Interpreter, multicast: Value) -> list[ir.Expression]:
    if multicast is None:
        return []
    clusters.reach_others(t)
    operate, mask = functools.partial(arithmetic.operate, t), arithmetic.integer(t, multicast, "multicast")
    size = t.call(clusters.cluster_size)
    fault = operate(
        "bitwise_or", operate("less", mask, 1), operate("greater_equal", mask, operate("left_shift", 1, size))
    )
    text = "multicast={} is not a set of the cluster's {} blocks"
    operands.forbid(t, fault, text, mask, size, error=IndexingError)
    return [t.builder.convert(mask, _UINT16, wraps=True)]


@intrinsic("tma", 90)
def copy_bulk(t: Interpreter, destination: Any, source: Any, barrier: Any = None, multicast: Any = None) -> None:
    """Start copying one contiguous array to another of its size. Both begin and end at multiples of 16 bytes.

    A copy from global to shared memory reports its bytes to ``barrier``; with ``multicast``, a bit for each rank, it
    goes to several blocks. A copy from shared memory to another block's reports to the barrier of that block. One from
    shared to global memory has no barrier: see ``wait_stores``.
    """
    builder, operate = t.builder, functools.partial(arithmetic.operate, t)
    to = operands.array_in(t, destination, "the destination of copy_bulk", "shared", "global", "cluster")
    origin = operands.array_in(
        t, source, "the source of this copy_bulk", "global" if to.space == "shared" else "shared"
    )
    if to.dtype != origin.dtype:
        raise Refusal(f"copy_bulk cannot convert {origin.dtype} to {to.dtype}")
    if (barrier is None) != (to.space == "global"):
        raise Refusal("a copy to shared memory needs an mbarrier, and one to global memory takes none")
    if multicast is not None and to.space != "shared":
        raise Refusal("only a copy from global memory can have multicast")
    room, size = operands.dense_size(t, to, "the destination"), operands.dense_size(t, origin, "the source")
    text = "copy_bulk cannot copy {} elements into {} places"
    operands.forbid(t, operate("not_equal", size, room), text, size, room, error=ShapeError)
    nbytes = operate("multiply", size, to.dtype.itemsize)
    ragged = operate("not_equal", operate("remainder", nbytes, _ALIGNMENT), 0)
    operands.forbid(t, ragged, "copy_bulk copies a multiple of 16 bytes, not {}", nbytes)
    rest = [] if barrier is None else [mbarriers.place_of(t, barrier), *_receivers(t, multicast)]
    function = {"shared": "lang::bulk_load", "global": "lang::bulk_store", "cluster": "lang::bulk_send"}[to.space]

    def start() -> None:
        operands.require_aligned(t, to, _ALIGNMENT, "the destination of copy_bulk")
        operands.require_aligned(t, origin, _ALIGNMENT, "the source of copy_bulk")
        ends = arrays.element(builder, to), arrays.element(builder, origin)
        builder.run(function, *ends, builder.convert(nbytes, INT32, wraps=True), *rest)

    builder.headers[mbarriers.HEADER] = None
    t.inputs.write_to(to)
    t.choose(operate("greater", size, 0), start, lambda: None)


def _box(t: Interpreter, value: Value, fields: dict[str, Any], what: str) -> ir.Expression:
    """Return the address of the shared array that holds one box."""
    array: Array = operands.array_in(t, value, what, "shared")
    dtype = fields["array"].dtype
    if array.dtype != dtype:
        raise Refusal(f"{what} has {array.dtype}, but the tensor map has {dtype}")
    size, needed = operands.dense_size(t, array, what), constant(fields["box_bytes"], "a box") // dtype.itemsize
    text = f"{what} has {{}} elements, but the tensor map's box has {{}}"
    operands.forbid(t, arithmetic.operate(t, "not_equal", size, needed), text, size, needed, error=ShapeError)
    # The pattern of a swizzle follows the address, and repeats after 8 rows.
    operands.require_aligned(t, array, max(_BOX_ALIGNMENT, 8 * (constant(fields["swizzle"], "a swizzle") or 0)), what)
    return operands.address(t, array, in_window=True)


def _coordinates(t: Interpreter, at: Value, array: Array, least: int) -> list[tuple[str, ir.Expression]]:
    """Return them in the hardware's order, which is the reverse of NumPy's."""
    position = operands.integers(t, at, len(array.shape), "the position of a box")
    codes = [operands.within(t, each, least, limits(INT32)[1], "a box's coordinate") for each in position]
    step = _ALIGNMENT // array.dtype.itemsize
    fault = arithmetic.operate(t, "not_equal", arithmetic.operate(t, "bitwise_and", position[-1], step - 1), 0)
    operands.forbid(
        t, fault, f"a box's last coordinate must be a multiple of {step}, or 16 bytes, not {{}}", position[-1]
    )
    return [("r", each) for each in reversed(codes)]


def _listed(first: int, count: int) -> str:
    return "{" + ", ".join(f"%{first + n}" for n in range(count)) + "}"


@intrinsic("tma", 90)
def tma_load(
    t: Interpreter, destination: Any, tensor_map: Any, at: Any, barrier: Any, multicast: Any = None, offsets: Any = None
) -> None:
    """Start copying the box that begins ``at`` a position to a shared array, and report ``box_bytes`` to the barrier.

    What lies outside the map's array is its ``fill``. ``multicast`` is as for ``copy_bulk``. With an im2col map,
    ``offsets`` is the position in the filter.
    """
    fields = operands.fields_of(t, tensor_map, TensorMap, "the second argument of tma_load")
    rank, unfolds = len(fields["array"].shape), constant(fields["im2col"], "the kind of a tensor map")
    if offsets is not None and not unfolds:
        raise Refusal("offsets are for an im2col map, and this one is tiled")
    given = [
        ("r", _box(t, destination, fields, "the destination of tma_load")),
        ("l", fields["_address"].code),
        ("r", operands.address(t, mbarriers.memory_of(t, barrier), in_window=True)),
        *_coordinates(t, at, fields["array"], limits(INT32)[0]),
    ]
    name = f"cp.async.bulk.tensor.{rank}d.shared::cluster.global.{'im2col' if unfolds else 'tile'}"
    name, places = f"{name}.mbarrier::complete_tx::bytes", f"[%0], [%1, {_listed(3, rank)}], [%2]"
    if unfolds:
        places += f", {_listed(len(given), rank - 2)}"
        most = {3: 0xFFFF, 4: 0xFF, 5: 0x1F}[rank]
        for each in operands.integers(t, (0,) * (rank - 2) if offsets is None else offsets, rank - 2, "offsets")[::-1]:
            given.append(("h", t.builder.cast(operands.within(t, each, 0, most, "an offset"), _UINT16)))
    for mask in _receivers(t, multicast):
        name, places = f"{name}.multicast::cluster", f"{places}, %{len(given)}"
        given.append(("h", mask))
    operands.assemble(t, f"{name} {places};", given)


@intrinsic("tma", 90)
def tma_store(t: Interpreter, tensor_map: Any, at: Any, source: Any) -> None:
    """Start copying a shared array to the box that begins ``at`` a position. What falls past the array is dropped."""
    fields = operands.fields_of(t, tensor_map, TensorMap, "the first argument of tma_store")
    if constant(fields["im2col"], "the kind of a tensor map"):
        raise Refusal("tma_store takes a tiled map, not an im2col one")
    t.inputs.write_to(array := fields["array"])
    box, rank = _box(t, source, fields, "the source of tma_store"), len(array.shape)
    text = f"cp.async.bulk.tensor.{rank}d.global.shared::cta.tile.bulk_group [%1, {_listed(2, rank)}], [%0];"
    operands.assemble(t, text, [("r", box), ("l", fields["_address"].code), *_coordinates(t, at, array, 0)])


@intrinsic("tma", 90)
def fence_async(t: Interpreter, memory: str = "shared") -> None:
    """Let TMA and ``warpgroup_mma`` see what this thread has written: to its block's "shared" memory, or to "all".

    It goes before the barrier that they follow.
    """
    if (memory := constant(memory, "the memory of fence_async")) not in ("shared", "all"):
        raise Refusal(f"fence_async is for 'shared' memory or for 'all', not {memory!r}")
    t.builder.headers[mbarriers.HEADER] = None
    t.builder.run(f"lang::fence_async_{memory}")


@intrinsic("tma", 90)
def commit_stores(t: Interpreter) -> None:
    """Make a group of the copies to global memory that this thread has started since the last one."""
    t.builder.headers[mbarriers.HEADER] = None
    t.builder.run("lang::commit_stores")


@intrinsic("tma", 90)
def wait_stores(t: Interpreter, pending: int | None = None) -> None:
    """Wait for all of this thread's copies to global memory, or for all but its latest ``pending`` groups."""
    t.builder.headers[mbarriers.HEADER] = None
    if pending is None:
        t.call(commit_stores)
    t.builder.run("lang::wait_stores", generics=(0 if pending is None else operands.count_of_groups(t, pending),))
