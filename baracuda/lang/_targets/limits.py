"""CUDA's limits on the shape of a launch, for the targets that keep to them and have no driver to check them."""

import math

from baracuda.errors import ArgumentError, UnsupportedError
from baracuda.lang._targets.protocol import Shape

MOST_THREADS, MOST_BLOCKS = 1024, (1 << 31) - 1  # in a block, and along x
_LARGEST_BLOCK, _LARGEST_GRID = (1024, 1024, 64), (MOST_BLOCKS, 65535, 65535)


def check_shape(shape: Shape, target: str, kernel: str, shared_bytes: int) -> None:
    """``shared_bytes`` is what the kernel's own arrays leave for the launch to ask for."""
    if shape.cooperative or shape.cluster is not None:
        raise UnsupportedError(f"{target} lacks clusters and cooperative launches, which are CUDA's")
    for name, sizes, limits in (("grid", shape.grid, _LARGEST_GRID), ("block", shape.block, _LARGEST_BLOCK)):
        if any(map(int.__gt__, sizes, limits)):
            raise ArgumentError(f"a {name} of {sizes} is beyond the limit of {limits}")
    if (count := math.prod(shape.block)) > MOST_THREADS:
        raise ArgumentError(f"a block of {shape.block} has {count} threads, but can have at most {MOST_THREADS}")
    if shape.shared_memory > shared_bytes:
        raise ArgumentError(f"{kernel!r} can have {shared_bytes} bytes of shared_memory, not {shape.shared_memory}")
