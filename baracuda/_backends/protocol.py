"""What the engine asks of a back end."""

from __future__ import annotations  # or each closure would build and keep its own

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from baracuda._compiler.generic import Formula
from baracuda._compiler.kernel import Kernel
from baracuda._compiler.layout import Layout
from baracuda._compiler.site import Site
from baracuda._compiler.target import Target
from baracuda.dtypes import DType
from baracuda.errors import UnavailableError


class StoppedCompiling(UnavailableError):
    """A back end can compile no more, and from now on runs each entry in another way. Nothing has been launched."""


class Block(Protocol):
    """Device memory. It goes back to its pool, or to its foreign owner, when the last reference is dropped."""

    ptr: int
    nbytes: int
    stream: Any  # the stream that used it last; None where there are no streams


class Pool(Protocol):
    """Where a device's blocks come from."""

    limit: int | None  # on the bytes that are used and cached together

    def used_bytes(self) -> int: ...

    def cached_bytes(self) -> int: ...


class Task(NamedTuple):
    """Work that is compiled and sized, so that running it only launches.

    ``run`` takes the address of each operand's first element (the output's first), any scalars, then the address of
    ``scratch`` bytes of memory, which is aligned to 256 bytes and holds garbage.
    """

    run: Callable[..., None]
    scratch: int = 0
    launches: int = 1


class Direct(NamedTuple):
    """A way to run any entry of one site, with no planning.

    ``run`` takes the blocks and byte offsets of the output and the array inputs, the scalars, and the address of
    ``scratch`` bytes. An input either is the very view that is written, or does not overlap it.
    """

    run: Callable[[Sequence[Any], Sequence[int], Sequence[Any], int], None]
    scratch: int = 0
    launches: int = 1


# Launches a map, or a reduction along one axis, of at most two dimensions and any sizes. It takes the last site of a
# chain; the values that a ``Program`` takes, with 0 for the scratch; ``Layout.down`` of the output and each input;
# ``Layout.along`` of those; and the fixed scalars. If it has no kernel yet, it does nothing and returns False.
Sizeless = Callable[[Site, tuple[Any, ...], tuple[int, ...], tuple[int, ...], tuple[Any, ...]], bool]


class Program(NamedTuple):
    """A generated kernel, ready to launch.

    ``run`` takes one sequence: the address of each binding, the address of ``scratch`` bytes, then the scalars.
    """

    run: Callable[..., None]
    scratch: int = 0
    launches: int = 1

    def as_direct(self) -> Direct:
        """For a kernel whose bindings are an entry's output and array inputs."""
        launch = self.run

        def run(blocks: Sequence[Block], offsets: Sequence[int], scalars: Sequence[Any], scratch: int) -> None:
            launch((*[block.ptr + offset for block, offset in zip(blocks, offsets, strict=True)], scratch, *scalars))

        return Direct(run, self.scratch, self.launches)


class Backend(Protocol):
    """The engine calls ``activate`` before a run of other calls, and holds the device's lock throughout.

    One that cannot run every site also has ``vet(site)``, which raises as such a site is made. One that calls no
    map or reduction opaque may have ``sizeless(terms)``, which returns a ``Sizeless`` or None.
    """

    target: Target
    total_memory: int
    seconds_per_element: float  # roughly what an operation takes unfused, which is what fusing it can save
    ordered_scatter: bool  # whether the last write to a repeated index wins by itself

    @property
    def pool(self) -> Pool: ...

    def activate(self) -> Any:
        """Prepare this thread to use the device, and return its current stream, or None."""

    def allocate(self, nbytes: int) -> Block: ...

    def acquire(self, block: Block) -> None:
        """Order what follows after the block's last use on another stream."""

    def upload(self, block: Block, host: np.ndarray) -> None:
        """Fill the block from a C-contiguous array."""

    def download(self, host: np.ndarray, block: Block, offset: int) -> None:
        """Fill a C-contiguous array from the block, and wait for it."""

    def synchronize(self) -> None: ...

    def release_memory(self) -> None: ...

    def fuses_at_once(self, work: int) -> bool:
        """Whether a loop of this many elements is worth compiling the first time that it is seen."""

    def direct(self, site: Site, formula: Formula | None = None) -> Direct | None:
        """Return a way to run the site with no planning. There must be one if the target calls it opaque.

        With a ``formula``, the site is the last of a chain, and the inputs are all that the chain reads.
        """

    def source(self, kernel: Kernel) -> str: ...

    def compile(self, kernels: Sequence[Kernel]) -> list[Program]: ...

    def multiplies(self, dtype: DType, m: int, n: int, k: int) -> bool:
        """Whether a library computes this matrix product better than a generated sum of products."""

    def takes_matrix(self, layout: Layout) -> bool:
        """Whether that library reads the last two axes of ``layout`` in place."""
