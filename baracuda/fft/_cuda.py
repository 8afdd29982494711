"""The transforms of ``_procedure`` through cuFFT."""

import ctypes
import functools
import math
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from baracuda._backends.cuda.card import Card
from baracuda._backends.protocol import Task
from baracuda._compiler.layout import Layout, Shape
from baracuda._driver import status
from baracuda._driver.device import Context
from baracuda._driver.libraries import LibraryObject, per_device, runtime_stream
from baracuda._driver.memory import ALIGNMENT
from baracuda._rounding import round_up
from baracuda.bindings import cufft
from baracuda.bindings.cufft import Direction, Status, Type
from baracuda.dtypes import COMPLEX64, COMPLEX128, FLOAT32, FLOAT64
from baracuda.errors import CufftError, OutOfMemoryError
from baracuda.fft._hermitian import Run, completer

T = TypeVar("T")

# A plan holds tables and code on the device, but no workspace.
PLANS_KEPT = 64

_TYPES = {
    (FLOAT32, COMPLEX64): Type.R2C,
    (COMPLEX64, FLOAT32): Type.C2R,
    (COMPLEX64, COMPLEX64): Type.C2C,
    (FLOAT64, COMPLEX128): Type.D2Z,
    (COMPLEX128, FLOAT64): Type.Z2D,
    (COMPLEX128, COMPLEX128): Type.Z2Z,
}
_REFUSALS = (Status.NOT_SUPPORTED, Status.NVJITLINK_FAILURE)


class Geometry(NamedTuple):
    """All that a plan depends on. Both directions share one."""

    type: Type
    lengths: Shape
    batch: int
    interleaved: bool  # whether the batch is the fastest axis, and not the slowest
    whole: bool  # whether real data's half spectrum goes in the first half of each line of a whole one

    def __str__(self) -> str:
        return f"a {self.type.name} transform of {'x'.join(map(str, self.lengths))} points in a batch of {self.batch}"


def geometry_of(out: Layout, values: Layout) -> Geometry:
    outer, *lengths, inner = (values if out.dtype.kind == "c" else out).shape
    whole = values.dtype.kind != "c" and out.shape[-2] > lengths[-1] // 2 + 1
    return Geometry(_TYPES[values.dtype, out.dtype], tuple(lengths), outer * inner, inner > 1, whole)


def make_plan(raw: int, geometry: Geometry, workspaces: Any) -> int:
    """Give a new plan its geometry, and return cuFFT's status."""
    rank = len(geometry.lengths)
    lengths = (ctypes.c_longlong * rank)(*geometry.lengths)
    # Without enclosing lengths, cuFFT takes the data as packed, and ignores the stride and the distance.
    enclosing = lengths if geometry.interleaved or geometry.whole else None
    side = (enclosing, geometry.batch, 1) if geometry.interleaved else (enclosing, 1, math.prod(geometry.lengths))
    problem = (rank, lengths, *side, *side, int(geometry.type), geometry.batch)
    return int(cufft.library().cufftMakePlanMany64(raw, *problem, workspaces))


class CufftPlan(LibraryObject):
    """A cuFFT plan, destroyed once nothing refers to it. The device's lock keeps it to one thread at a time.

    ``configure`` is given the new plan before its geometry is.
    """

    def __init__(self, context: Context, geometry: Geometry, configure: Callable[[int], None] | None = None) -> None:
        super().__init__(context)
        self._library = library = cufft.library()
        self._execute = getattr(library, f"cufftExec{geometry.type.name}")
        self._action = f"running {geometry}"
        self._setting: tuple[int, int] | None = None
        try:
            self._make(geometry, configure)
        except (CufftError, OutOfMemoryError) as error:
            if isinstance(error, CufftError) and error.status in _REFUSALS:
                raise
            # cuFFT allocates for itself, our pool may hold all that there is, and more than one status can mean so.
            self.discard()
            context.pool.release()
            self._make(geometry, configure)

    def _make(self, geometry: Geometry, configure: Callable[[int], None] | None) -> None:
        library, action = self._library, f"planning {geometry}"
        workspace = ctypes.c_size_t()
        self.raw = self.create(library.cufftCreate, library.cufftDestroy, cufft.check, action, kind=ctypes.c_int)
        cufft.check(library.cufftSetAutoAllocation(self.raw, 0), action)
        if configure is not None:
            configure(self.raw)
        cufft.check(make_plan(self.raw, geometry, ctypes.byref(workspace)), action)
        self.workspace = workspace.value

    def execute(self, card: Card, scratch: int, nbytes: int, source: int, target: int, *direction: int) -> None:
        """Queue the transform, given ``nbytes`` of scratch. Only one from complex to complex takes a direction."""
        if not self.workspace:
            scratch = 0  # cuFFT refuses an input at the address of the work area, even of an empty one
        elif self.workspace > nbytes:  # it was dropped from the cache, and cuFFT chose differently this time
            larger = card.allocate(self.workspace)
            scratch = larger.ptr
        stream = runtime_stream(card.stream)
        if self._setting != (stream, scratch):
            self._setting = None
            cufft.check(self._library.cufftSetStream(self.raw, stream), "setting a stream")
            cufft.check(self._library.cufftSetWorkArea(self.raw, scratch), "setting a workspace")
            self._setting = (stream, scratch)
        if result := self._execute(self.raw, source, target, *direction):
            cufft.check(result, self._action)


def plan_cache(make: Callable[..., T]) -> Callable[[Context], "functools._lru_cache_wrapper[T]"]:
    """As ``per_device``, where a plan that a user still holds is found again after the cache has dropped it.

    So a task need never hold its plan, which would then last as long as the engine's caches keep the task.
    """
    alive: weakref.WeakValueDictionary[Any, T] = weakref.WeakValueDictionary()

    def find_or_make(*key: Any) -> T:
        plan = alive.get(key)
        if plan is None:
            plan = alive[key] = make(*key)
        return plan

    return per_device(find_or_make, PLANS_KEPT)


plans_of = plan_cache(CufftPlan)


def aligned_size(nbytes: int) -> int:
    return round_up(nbytes, ALIGNMENT)


def direction_of(out: Layout, values: Layout, inverse: bool) -> tuple[int, ...]:
    return (int(Direction.INVERSE if inverse else Direction.FORWARD),) if values.dtype == out.dtype else ()


def plan_transform(card: Card, out: Layout, values: Layout, inverse: bool, stage: Run | None = None) -> Task:
    """Plan the transform, to be run as ``run(out, values, scratch)``. ``stage`` copies an input that it overwrites."""
    geometry, context = geometry_of(out, values), card.context
    context.bind()
    plans = plans_of(context)
    workspace = aligned_size(plans(geometry).workspace)
    direction = direction_of(out, values, inverse)
    alignment = max(values.dtype.itemsize, out.dtype.itemsize)  # real data too must lie as complex data would
    complete = completer(card, out) if geometry.whole else None

    def move(target: int, source: int, nbytes: int) -> None:
        result = context.cuda.cuMemcpyDtoDAsync(target, source, nbytes, card.stream.handle)
        status.check(result, "aligning the data of a transform")

    # What only the launch can know is met from the pool, which may have the blocks back once the work is queued.
    def run(target: int, source: int, scratch: int) -> None:
        plan = plans(geometry)
        if stage is not None:
            stage(scratch + workspace, source)
            source = scratch + workspace
        elif source % alignment:
            aligned = card.allocate(values.nbytes)
            move(aligned.ptr, source, values.nbytes)
            source = aligned.ptr
        if target % alignment:
            result = card.allocate(out.nbytes)
            plan.execute(card, scratch, workspace, source, result.ptr, *direction)
            move(target, result.ptr, out.nbytes)
        else:
            plan.execute(card, scratch, workspace, source, target, *direction)
        if complete is not None:
            complete(target, target)

    return Task(run, workspace + (0 if stage is None else values.nbytes))
