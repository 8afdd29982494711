"""The shapes in which a kernel can be launched, and how fully each uses the device."""

import contextlib
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from baracuda._driver import features
from baracuda._driver.module import Function
from baracuda._driver.status import check
from baracuda._rounding import round_up
from baracuda._routines.arguments import whole_number
from baracuda.cuda._device import Device
from baracuda.cuda._launch import Configuration, Triple
from baracuda.errors import ArgumentError

Dimensions = int | Sequence[int]

_PORTABLE_CLUSTER = 8
_SHAPES_KEPT = 256


class Occupancy(NamedTuple):
    """How many of a kernel's blocks run at once."""

    block: int  # the threads in each
    blocks_per_multiprocessor: int
    blocks: int  # on the whole device: the least grid that fills it, and the most for a cooperative launch
    fraction: float  # of the warps that a multiprocessor can hold


class Geometry:
    """One kernel's limits. Methods take its ``Function``, with the context current, so as not to keep it loaded."""

    def __init__(self, function: Function, device: Device) -> None:
        self.name, self.device = function.name, device
        self.max_threads = function.attribute("MAX_THREADS_PER_BLOCK")
        self.max_grid = [device.attribute(f"max_grid_dim_{axis}") for axis in "xyz"]
        self.max_block = [device.attribute(f"max_block_dim_{axis}") for axis in "xyz"]
        static = function.attribute("SHARED_SIZE_BYTES")
        self.max_shared = device.attribute("max_shared_memory_per_block_optin") - static
        self.refresh(function)

    def refresh(self, function: Function) -> None:
        """Read the attributes that can be set."""
        self.allowed_shared = function.attribute("MAX_DYNAMIC_SHARED_SIZE_BYTES")
        self.fixed_cluster: tuple[int, ...] | None = None
        self.clustered = False
        if self.device.compute_capability >= (9, 0):
            sizes = tuple(function.attribute(f"REQUIRED_CLUSTER_{side}") for side in ("WIDTH", "HEIGHT", "DEPTH"))
            self.fixed_cluster = sizes if all(sizes) else None
            self.clustered = all(sizes) or bool(function.attribute("CLUSTER_SIZE_MUST_BE_SET"))
        self._most_blocks = 0 if self.clustered else self.max_grid[0]  # in a launch with no options
        self._shapes: dict[tuple[Any, ...], Any] = {}

    def known(self, grid: Any, block: Any, shared_memory: Any, cooperative: Any, cluster: Any) -> Any:
        """Return the driver's seven sizes, or its ``CUlaunchConfig``, for a shape that needs no checks; or None."""
        if type(grid) is type(block) is type(shared_memory) is int and cluster is None and not cooperative:
            fits = 0 < grid <= self._most_blocks and 0 < block <= self.max_threads
            if fits and 0 <= shared_memory <= self.allowed_shared:
                return grid, 1, 1, block, 1, 1, shared_memory
        try:
            shape = self._shapes.get((grid, block, shared_memory, cooperative, cluster))
        except TypeError:
            return None
        if shape is not None:
            for sizes in (grid, block, shared_memory, cluster):  # a float would be found as the integer that it equals
                if isinstance(sum(sizes) if type(sizes) is tuple else sizes, float):
                    return None
        return shape

    def remember(self, given: tuple[Any, ...], configuration: Configuration, cuda: Any) -> Any:
        """Have ``known`` answer for these arguments of its, which ``configure`` passed, and return that answer."""
        shape = configuration.for_driver(cuda)
        if len(self._shapes) >= _SHAPES_KEPT:
            self._shapes.clear()
        with contextlib.suppress(TypeError):  # a list
            self._shapes[given] = shape
        return shape

    def configure(
        self, function: Function, grid: Any, block: Any, shared_memory: Any, cooperative: bool, cluster: Any
    ) -> Configuration:
        """Check a launch's shape, and set the attributes that it needs."""
        grid = _dimensions(grid, "grid", 0, self.max_grid)
        block, shared_memory = self._block(block), self._shared(function, shared_memory)
        most = None
        if cluster is not None or self.clustered:
            cluster = self._cluster(function, cluster, block, shared_memory)
            if any(blocks % size for blocks, size in zip(grid, cluster, strict=True)):
                raise ArgumentError(f"a grid of {grid} blocks is not a whole number of clusters of {cluster}")
            if cooperative:
                most = self.active_clusters(function, cluster, block, shared_memory) * math.prod(cluster)
        if cooperative:
            features.require("a cooperative launch", ordinal=self.device.ordinal, attribute="COOPERATIVE_LAUNCH")
            most = self.occupancy(function, block, shared_memory).blocks if most is None else most
            if math.prod(grid) > most:
                raise ArgumentError(
                    f"all blocks of a cooperative launch run at once, and {self.device} holds {most} of these, not "
                    f"{math.prod(grid)}; see Kernel.occupancy, and loop over the work inside the kernel"
                )
        return Configuration(grid, block, shared_memory, bool(cooperative), cluster)

    def occupancy(self, function: Function, block: Any, shared_memory: Any) -> Occupancy:
        threads, shared_memory = math.prod(self._block(block)), self._shared(function, shared_memory)
        ask = function.module.context.cuda.cuOccupancyMaxActiveBlocksPerMultiprocessor
        blocks = int(check(ask(function.handle, threads, shared_memory), "working out occupancy"))
        rounded = round_up(threads, self.device.attribute("warp_size"))
        fraction = blocks * rounded / self.device.attribute("max_threads_per_multiprocessor")
        return Occupancy(threads, blocks, blocks * self.device.multiprocessors, fraction)

    def best_occupancy(self, function: Function, shared_memory: int | Callable[[int], int], limit: Any) -> Occupancy:
        most = self.max_threads if limit is None else min(self.max_threads, whole_number(limit, "max_block", 1))
        warp = self.device.attribute("warp_size")
        needs = {
            block: whole_number(shared_memory(block) if callable(shared_memory) else shared_memory, "shared_memory")
            for block in (most, *range(most - most % warp, 0, -warp))
        }
        self._shared(function, min(needs.values()))
        choices = [self.occupancy(function, block, need) for block, need in needs.items() if need <= self.max_shared]
        return max(choices, key=lambda choice: choice.block * choice.blocks_per_multiprocessor)

    def available_shared(self, function: Function, block: Any, blocks: Any) -> int:
        blocks = whole_number(blocks, "blocks_per_multiprocessor", 1)
        if (most := self.occupancy(function, block, 0).blocks_per_multiprocessor) < blocks:
            raise ArgumentError(f"a multiprocessor holds at most {most} such blocks of {self.name!r}, not {blocks}")
        # The driver's own answer leaves out the memory that it reserves in each block, so search its occupancies.
        low, high = 0, self.max_shared
        while low < high:
            middle = (low + high + 1) // 2
            if self.occupancy(function, block, middle).blocks_per_multiprocessor >= blocks:
                low = middle
            else:
                high = middle - 1
        return low

    def largest_cluster(self, function: Function, block: Any, shared_memory: Any) -> int:
        features.require("a cluster of blocks", ordinal=self.device.ordinal, capability=(9, 0))
        block, shared_memory = self._block(block), self._shared(function, shared_memory)
        if self.fixed_cluster is not None:
            return math.prod(self.fixed_cluster)
        function.set_attribute("NON_PORTABLE_CLUSTER_SIZE_ALLOWED", 1)
        cuda = function.module.context.cuda
        config = Configuration((self.device.multiprocessors, 1, 1), block, shared_memory).native(cuda)
        return int(check(cuda.cuOccupancyMaxPotentialClusterSize(function.handle, config), "sizing a cluster"))

    def active_clusters(self, function: Function, cluster: Any, block: Any, shared_memory: Any) -> int:
        block, shared_memory = self._block(block), self._shared(function, shared_memory)
        cluster = self._cluster(function, cluster, block, shared_memory)
        cuda = function.module.context.cuda
        config = Configuration(cluster, block, shared_memory, False, cluster).native(cuda)
        return int(check(cuda.cuOccupancyMaxActiveClusters(function.handle, config), "counting clusters"))

    def _block(self, given: Any) -> Triple:
        block = _dimensions(given, "block", 1, self.max_block)
        if math.prod(block) > self.max_threads:
            raise ArgumentError(
                f"a block of {block} has {math.prod(block)} threads, but {self.name!r} can have at most "
                f"{self.max_threads}; use more, smaller blocks"
            )
        return block

    def _shared(self, function: Function, given: Any) -> int:
        nbytes = whole_number(given, "shared_memory")
        if nbytes > self.max_shared:
            raise ArgumentError(f"{self.name!r} can have {self.max_shared} bytes of shared_memory, not {nbytes}")
        if nbytes > self.allowed_shared:
            function.set_attribute("MAX_DYNAMIC_SHARED_SIZE_BYTES", self.max_shared)
            self.allowed_shared = self.max_shared
        return nbytes

    def _cluster(self, function: Function, given: Any, block: Triple, shared_memory: int) -> Triple:
        features.require("a cluster of blocks", ordinal=self.device.ordinal, capability=(9, 0))
        if given is None and self.fixed_cluster is None:
            raise ArgumentError(f"{self.name!r} was compiled for clusters of any size, so give cluster=")
        cluster = _dimensions(self.fixed_cluster if given is None else given, "cluster", 1, self.max_grid)
        if self.fixed_cluster not in (None, cluster):
            raise ArgumentError(f"{self.name!r} was compiled for clusters of {self.fixed_cluster}, not {cluster}")
        if math.prod(cluster) > _PORTABLE_CLUSTER:
            function.set_attribute("NON_PORTABLE_CLUSTER_SIZE_ALLOWED", 1)
            if math.prod(cluster) > (most := self.largest_cluster(function, block, shared_memory)):
                raise ArgumentError(f"a cluster of these blocks has at most {most}, not {math.prod(cluster)}")
        return cluster


def _dimensions(given: Any, name: str, least: int, limits: Sequence[int]) -> Triple:
    sizes = [
        whole_number(size, f"a {name} size", least) for size in (given if isinstance(given, Sequence) else [given])
    ]
    if not 1 <= len(sizes) <= 3:
        raise ArgumentError(f"a {name} has one to three dimensions, not {given!r}")
    if any(size > limit for size, limit in zip(sizes, limits, strict=False)):
        raise ArgumentError(f"a {name} of {given!r} is beyond the device's limit of {tuple(limits)}")
    x, y, z = (*sizes, 1, 1)[:3]
    return x, y, z
