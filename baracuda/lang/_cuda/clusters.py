"""Clusters: groups of blocks that run together, and can reach each other's shared memory."""

import dataclasses
from typing import Any

from baracuda._compiler import ir
from baracuda.dtypes import INT32
from baracuda.errors import IndexingError
from baracuda.lang._cuda import operands
from baracuda.lang._front import arithmetic
from baracuda.lang._front.interpreter import Interpreter
from baracuda.lang._front.intrinsics import intrinsic
from baracuda.lang._front.values import Scalar, Value
from baracuda.lang._threads import as_axis, most_blocks, require_threads

_MOST_BLOCKS = 16


def _register(t: Interpreter, name: str, low: int, high: int) -> Scalar:
    require_threads(t)
    local = operands.variable(t, t.builder.literal(0, INT32))
    operands.assemble(t, f"mov.u32 %0, %%{name};", [("=r", local)])
    return t.builder.integer(local, low, high)


@intrinsic("clusters", 90)
def cluster_rank(t: Interpreter, axis: int | None = None) -> Any:
    """Return the block's position in its cluster: along an axis, or as one number in which x changes fastest."""
    name = "cluster_ctarank" if axis is None else f"cluster_ctaid.{'xyz'[as_axis(axis)]}"
    return _register(t, name, 0, _MOST_BLOCKS - 1)


@intrinsic("clusters", 90)
def cluster_size(t: Interpreter, axis: int | None = None) -> Any:
    """Return the number of blocks in a cluster: along an axis, or in all."""
    return _register(
        t, "cluster_nctarank" if axis is None else f"cluster_nctaid.{'xyz'[as_axis(axis)]}", 1, _MOST_BLOCKS
    )


@intrinsic("clusters", 90)
def cluster_index(t: Interpreter, axis: int = 0) -> Any:
    """Return the cluster's position in the grid."""
    return _register(t, f"clusterid.{'xyz'[as_axis(axis)]}", 0, most_blocks(t, as_axis(axis)) - 1)


@intrinsic("clusters", 90)
def cluster_count(t: Interpreter, axis: int = 0) -> Any:
    """Return the number of clusters in the grid along an axis."""
    return _register(t, f"nclusterid.{'xyz'[as_axis(axis)]}", 1, most_blocks(t, as_axis(axis)))


def _run(t: Interpreter, *functions: str) -> None:
    require_threads(t)
    t.builder.headers["lang/clusters.cuh"] = None
    for function in functions:
        t.builder.run(f"lang::cluster_{function}")


@intrinsic("clusters", 90)
def cluster_barrier(t: Interpreter) -> None:
    """Wait until every thread of the cluster that has not returned is here. Each then sees what the others wrote."""
    _run(t, "arrive", "wait")


@intrinsic("clusters", 90)
def cluster_arrive(t: Interpreter) -> None:
    """The first half of ``cluster_barrier``, which does not wait."""
    _run(t, "arrive")


@intrinsic("clusters", 90)
def cluster_wait(t: Interpreter) -> None:
    """The second half, which must follow each ``cluster_arrive``."""
    _run(t, "wait")


def reach_others(t: Interpreter) -> None:
    """Note that the kernel touches other blocks' shared memory."""
    _run(t)
    t.notes.macros["BC_CLUSTERS"] = None
    if t.request.checked:
        t.notes.macros["BC_ATTENDANCE"] = None


def checked_rank(t: Interpreter, rank: Value) -> ir.Expression:
    reach_others(t)
    rank, size = arithmetic.integer(t, rank, "a rank"), t.call(cluster_size)
    for fault in (arithmetic.operate(t, "less", rank, 0), arithmetic.operate(t, "greater_equal", rank, size)):
        text = "rank {} is out of bounds for a cluster of {} blocks"
        operands.forbid(t, fault, text, rank, size, error=IndexingError)
    return t.builder.convert(rank, INT32, wraps=True)


@intrinsic("clusters", 90)
def cluster_shared(t: Interpreter, array: Any, rank: Any) -> Any:
    """Return a shared array, or a view of one, as it is in the block of the cluster that has this rank."""
    array = operands.array_in(t, array, "the array of cluster_shared", "shared")
    memory = t.builder.let(t.builder.call(array.memory.type, "lang::in_block", array.memory, checked_rank(t, rank)))
    return dataclasses.replace(array, memory=memory, space="cluster")
