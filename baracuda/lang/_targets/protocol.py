"""What Python kernels ask of a back end."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from baracuda._array.core import DeviceArray
from baracuda._compiler import ir
from baracuda.dtypes import FACTS, FLOAT64, INT64, DType
from baracuda.lang._log import Place

Triple = tuple[int, int, int]


class Dialect(NamedTuple):
    """What the front end must know of a target. It refuses the rest, at the user's line.

    Of the ``features``, "warps" are groups of 32 threads with shuffles and votes; "pointers" let a variable hold either
    of two arrays, and shared memory be sized at the launch; "interrupts" has long loops ask ``lang::interrupted``.
    The rest are for ``lang/_cuda/``.
    """

    name: str
    features: frozenset[str]
    dtypes: frozenset[DType] = frozenset(FACTS)
    integer: DType = INT64  # holds Python's ints
    real: DType = FLOAT64  # holds Python's floats
    shared_bytes: int = 48 << 10  # for a block's arrays of fixed size
    local_bytes: int = 256 << 10  # for a thread's arrays
    # Given a function, such as "op::exp", and its arguments' dtypes, says why the target lacks it, if it does.
    lacks: Callable[[str, tuple[DType, ...]], str | None] = lambda function, dtypes: None
    capability: int = 0  # CUDA's, such as 90


@dataclass
class Notes:
    """What intrinsics leave for the target. With each call are the user's lines that led to it, for errors to show."""

    macros: dict[str, None] = field(default_factory=dict)  # which turn on parts of the headers
    barriers: dict[tuple[int, ...], tuple[Place, ...]] = field(default_factory=dict)  # in the order of their numbers
    ptx: dict[str, tuple[Place, ...]] = field(default_factory=dict)
    externs: dict[Any, tuple[Place, ...]] = field(default_factory=dict)
    exact_architecture: bool = False  # whether it has instructions that later GPUs may lack


class Translation(NamedTuple):
    """A kernel in the IR, for one set of argument types.

    The parameters are a pointer to each array's element [0, ..., 0], the scalars, and last, if ``logs``, the uint32
    ``first_site`` and the pointer ``log``. Local and shared arrays are declared at the top of the body.
    """

    name: str
    function: ir.Function
    written: tuple[bool, ...]  # for each array
    logs: bool
    calls: frozenset[str]  # the ``lang::`` functions that it uses
    shared_bytes: int
    local_bytes: int
    notes: Notes


class Shape(NamedTuple):
    """A launch's sizes, all positive."""

    grid: Triple
    block: Triple
    shared_memory: int = 0
    cooperative: bool = False
    cluster: Triple | None = None


class Program(Protocol):
    def launch(self, shape: Shape, arrays: Sequence[DeviceArray], scalars: Sequence[Any]) -> None:
        """Queue the kernel, or raise ArgumentError if the shape is beyond the device.

        The caller holds the engine's lock, has activated the back end, and has given each array's buffer its block.
        ``scalars`` are as ``dtypes.to_argument`` gives them, and end with ``first_site``. The target adds ``log``.
        """


class Target(Protocol):
    """A back end's file in this folder has ``open_target(engine)``, which returns one of these.

    One that can compile with no device also has ``compiler_for(arch)``, whose result needs no ``load``.
    """

    dialect: Dialect

    def source(self, translation: Translation) -> str: ...

    def compile(self, translation: Translation, source: str) -> Any:
        """Return the machine code, in any form that ``load`` takes."""

    def load(self, translation: Translation, image: Any) -> Program:
        """If the kernel logs, the target sees to it that ``_log.deliver`` is called by the next wait."""
