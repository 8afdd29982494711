"""Taking other libraries' arrays with no copy: ``from_dlpack``, and ``borrow``, which lets work on them fuse."""

import dis
import sys
from collections.abc import Sequence
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from baracuda._array import dlpack
from baracuda._array.core import READ_ONLY, SCALAR, DeviceArray
from baracuda._array.dlpack import Memory
from baracuda._array.elementwise import blank, copy
from baracuda._array.exchange import LEGACY_STREAM, card_of, fences_of, fresh_copy
from baracuda._backends.cpu import memory as host_memory
from baracuda._compiler.layout import Layout, dense_strides, intern, overlaps_itself
from baracuda._engine.buffer import Buffer, Mark
from baracuda._engine.devices import get_engine
from baracuda._engine.engine import Engine
from baracuda._interrupts import guarded
from baracuda.dtypes import FACTS, kind
from baracuda.errors import ArgumentError, CopyNeededError, ExchangeError, NoProtocolError

_BYTE = np.dtype(np.uint8)
_IN_HOST_MEMORY = (dlpack.CPU, dlpack.CUDA_HOST)
_IN_GPU_MEMORY = (dlpack.CUDA, dlpack.CUDA_MANAGED)
# The float8 types share one typestr, which so names none of them.
_DTYPES = {dtype.str: dtype for dtype in FACTS if dtype.str[1:] != "V1"}


def from_dlpack(x: Any, /, *, device: Any = None, copy: bool | None = None) -> DeviceArray:
    """Return an array over the memory of ``x``, which has DLPack or the CUDA array interface, or is a capsule.

    The result is on the device of ``x`` unless ``device`` names another. ``copy=True`` always copies, and
    ``copy=False`` raises ExchangeError where a copy is needed. Operations on shared memory run at once, one launch
    each, so that both libraries always see the same values; use ``borrow`` to have them fused.
    """
    may_copy = copy is None or bool(copy)
    target = None if device is None else get_engine(device)
    if isinstance(x, DeviceArray):
        array = x._view(x._layout, flags=READ_ONLY if x._flags & SCALAR else 0)
    else:
        engine, memory = _locate(x, may_copy, may_move=target is not None and may_copy)
        if not _aligned(engine, memory) and may_copy:
            array, copy = _realigned(engine, memory), None
        else:
            array = over_memory(engine, memory)
    if target is not None and target is not array._layout.engine:
        if not may_copy:
            raise CopyNeededError(f"the array is on {array.device}, so placing it on {target.name} needs a copy")
        return array.to_device(target.name)
    return fresh_copy(array) if copy else array


def over_memory(engine: Engine, memory: Memory) -> DeviceArray:
    """Return a shared array over memory that the engine's kernels can reach."""
    return _share([_region(engine, memory)])[0]


def import_foreign(obj: Any) -> DeviceArray | None:
    """Return ``from_dlpack(obj)`` if ``obj`` is an array in a GPU's memory, and otherwise None."""
    if hasattr(type(obj), "__dlpack_device__"):
        on_gpu = obj.__dlpack_device__()[0] in _IN_GPU_MEMORY
    else:
        on_gpu = not isinstance(obj, type) and hasattr(obj, "__cuda_array_interface__")
    return from_dlpack(obj) if on_gpu else None


def _locate(obj: Any, may_copy: bool = False, may_move: bool = False) -> tuple[Engine, Memory]:
    """Return where a foreign array is, with the current stream made to wait for its producer."""
    if dlpack.is_capsule(obj):
        return _locate_capsule(obj)
    if hasattr(type(obj), "resolve_neg") and obj.is_neg():  # PyTorch would export the values without their sign
        if not may_copy:
            raise CopyNeededError("this tensor negates its memory as it is read; call its resolve_neg first")
        obj = obj.resolve_neg()
    if hasattr(type(obj), "__dlpack_device__") and hasattr(obj, "__dlpack__"):
        return _locate_by_dlpack(obj, may_copy, may_move)
    interface = getattr(obj, "__cuda_array_interface__", None)
    if not isinstance(interface, dict):
        raise NoProtocolError(
            f"{type(obj).__name__} has neither __dlpack__ nor __cuda_array_interface__; copy it with baracuda.asarray"
        )
    return _locate_by_interface(obj, interface)


def _engine_of(device_type: int, ordinal: int) -> Engine:
    if device_type not in _IN_HOST_MEMORY + _IN_GPU_MEMORY:
        raise _unknown_device(device_type)
    return get_engine("cpu" if device_type in _IN_HOST_MEMORY else f"cuda:{ordinal}")


def _unknown_device(device_type: int) -> ExchangeError:
    return ExchangeError(f"DLPack device type {device_type} is neither the CPU nor CUDA; move the array to one")


def _locate_capsule(capsule: Any) -> tuple[Engine, Memory]:
    """A bare capsule names no stream, so its producer is taken to have used the default one."""
    engine = _engine_of(*dlpack.device_of(capsule))
    if (card := card_of(engine)) is not None:
        with engine.lock:
            card.wait_for(LEGACY_STREAM)
    return engine, dlpack.unpack(capsule)


def _locate_by_dlpack(obj: Any, may_copy: bool, may_move: bool) -> tuple[Engine, Memory]:
    device_type, ordinal = map(int, obj.__dlpack_device__())
    requests: dict[str, Any] = {"max_version": dlpack.VERSION} | ({} if may_copy else {"copy": False})
    if may_move and device_type not in _IN_HOST_MEMORY + _IN_GPU_MEMORY:
        requests["dl_device"] = dlpack.CPU, 0
    engine = _engine_of(*requests.get("dl_device", (device_type, ordinal)))
    card = card_of(engine)
    options = {} if card is None else {"stream": card.stream_handle()}
    try:
        try:
            capsule = _capsule_of(obj, requests | options, may_copy)
        except TypeError:  # a producer from before DLPack 1.0
            if "dl_device" in requests:
                raise _unknown_device(device_type) from None
            capsule = obj.__dlpack__(**options)
    except BufferError as error:
        raise ExchangeError(f"{type(obj).__name__} refused to share its memory: {error}") from error
    return engine, dlpack.unpack(capsule)


def _capsule_of(obj: Any, options: dict[str, Any], may_copy: bool) -> Any:
    """NumPy copies what it cannot share, such as a field of a structured array, only if it is told to."""
    try:
        return obj.__dlpack__(**options)
    except BufferError:
        if not may_copy:
            raise
    return obj.__dlpack__(**options, copy=True)


def _locate_by_interface(obj: Any, interface: dict[str, Any]) -> tuple[Engine, Memory]:
    from baracuda._backends.cuda.card import ordinal_of

    if missing := [key for key in ("shape", "typestr", "data") if key not in interface]:
        raise ExchangeError(f"the __cuda_array_interface__ of {type(obj).__name__} lacks {', '.join(missing)}")
    if interface.get("mask") is not None:
        raise ExchangeError("masked arrays cannot be imported; pass the data and the mask as two arrays")
    dtype = _DTYPES.get(interface["typestr"]) or _DTYPES.get("|" + interface["typestr"][1:])
    if dtype is None:
        raise ExchangeError(f"typestr {interface['typestr']!r} is not a supported dtype in the native byte order")
    stream = interface.get("stream")
    if stream == 0:
        raise ExchangeError("the CUDA array interface does not allow stream 0; 1 is the legacy default stream")
    shape = tuple(map(int, interface["shape"]))
    strides = interface.get("strides") or [step * dtype.itemsize for step in dense_strides(shape, range(len(shape)))]
    if len(strides) != len(shape) or min(shape, default=0) < 0:
        raise ExchangeError(f"shape {shape} and strides {tuple(strides)} do not describe an array")
    address, read_only = interface["data"]

    engine = get_engine("cuda" if 0 in shape else f"cuda:{ordinal_of(address)}")
    card = card_of(engine)
    if card is not None and stream is not None:
        with engine.lock:
            card.wait_for(int(stream))
    return engine, Memory(int(address or 0), dtype, shape, tuple(map(int, strides)), bool(read_only), obj)


def _aligned(engine: Engine, memory: Memory) -> bool:
    """Whether kernels can load the elements where they are."""
    size = memory.dtype.itemsize
    alignment = size // 2 if kind(memory.dtype) == "c" and card_of(engine) is None else size
    steps = [stride for stride, n in zip(memory.strides, memory.shape, strict=True) if n > 1]
    return 0 in memory.shape or not (memory.address % alignment or any(step % size for step in steps))


def _realigned(engine: Engine, memory: Memory) -> DeviceArray:
    """Return a C-ordered copy, made a byte at a time."""
    shape = (*memory.shape, memory.dtype.itemsize)
    source = over_memory(engine, memory._replace(dtype=_BYTE, shape=shape, strides=(*memory.strides, 1)))
    packed = copy(source, intern(engine, _BYTE, shape))
    with engine.access((packed._buffer,)):
        return DeviceArray._over(intern(engine, memory.dtype, memory.shape), packed._buffer.block)


class _Region(NamedTuple):
    """Foreign memory that kernels can address: the bytes from ``start`` up to ``stop``."""

    start: int
    stop: int
    layout: Layout
    memory: Memory


def _region(engine: Engine, memory: Memory) -> _Region:
    size = memory.dtype.itemsize
    if not _aligned(engine, memory):
        raise CopyNeededError(
            f"{memory.dtype} elements at address {memory.address:#x} with strides {memory.strides} are not aligned to "
            f"their size of {size} bytes, so they cannot be used in place; copy them with from_dlpack(x, copy=True)"
        )
    layout = intern(engine, memory.dtype, memory.shape, tuple(stride // size for stride in memory.strides))
    return _Region(memory.address + layout.low, memory.address + layout.high, layout, memory)


def _share(regions: Sequence[_Region]) -> list[DeviceArray]:
    """Return views of one new shared buffer that spans ``regions``, whose elements have one dtype and line up."""
    first = regions[0].layout
    engine, dtype = first.engine, first.dtype
    if not first.size:
        whole = blank(intern(engine, dtype, first.shape))
        whole._flags = READ_ONLY if regions[0].memory.read_only else 0
        return [whole._view(whole._layout)]
    start = min(region.start for region in regions)
    nbytes = max(region.stop for region in regions) - start
    wrap = host_memory.wrap if (card := card_of(engine)) is None else card.wrap
    with engine.lock:
        engine.backend.activate()
        block = wrap(start, nbytes, [region.memory.owner for region in regions])
    whole = DeviceArray._over(intern(engine, dtype, (nbytes // dtype.itemsize,)), block)
    whole._buffer.shared = 1
    views = [
        whole._view(layout, memory.address - start, READ_ONLY if memory.read_only or overlaps_itself(layout) else 0)
        for _, _, layout, memory in regions
    ]
    whole._flags = max(view._flags for view in views)  # it can be reached as ``base``
    return views


class _Loan:
    """A buffer in an open ``borrow`` block. Work on it is deferred from ``defer`` until ``settle``."""

    def __init__(self, view: DeviceArray) -> None:
        self.view = view  # keeps the buffer live, so that writes to it are not dropped
        self.buffer: Buffer = view._buffer
        self.deferred = False

    def overlaps(self, other: "_Loan") -> bool:
        mine, theirs = self.buffer.block, other.buffer.block
        return mine.ptr < theirs.ptr + theirs.nbytes and theirs.ptr < mine.ptr + mine.nbytes

    def defer(self) -> None:
        self.deferred = True
        self.buffer.note = Mark.BORROWED
        self.buffer.shared -= 1

    def settle(self) -> None:
        if self.deferred:
            self.deferred = False
            self.buffer.shared += 1
            if self.buffer.note is Mark.BORROWED:  # a failure stays, to be raised by whoever reads the array
                self.buffer.note = None


# The loans of every open block, on any thread. An engine's lock guards its list.
_open_loans: dict[Engine, list[_Loan]] = {}


@guarded
class borrow:
    """Use other libraries' arrays in place, with operations on them fused as on our own.

    ``with borrow(t, u) as (x, y):`` gives a DeviceArray over each argument's memory. For one argument, ``as x`` and
    ``as (x,)`` both name the array. The owners must leave the memory alone inside the block. At its end all work on
    it is launched, and whatever is then queued on any stream waits for that work. The arrays stay usable afterwards,
    as if from ``from_dlpack``.
    """

    __module__ = "baracuda"

    def __init__(self, *arrays: Any) -> None:
        self._arrays = arrays
        self._loans: dict[Engine, list[_Loan]] = {}

    def __enter__(self) -> Any:
        if self._loans:
            raise ArgumentError("this borrow block is already open; call baracuda.borrow again to nest another")
        views: dict[int, DeviceArray] = {}
        regions: dict[int, _Region] = {}
        for place, array in enumerate(self._arrays):
            if isinstance(array, DeviceArray):
                views[place] = from_dlpack(array)
            else:
                regions[place] = _region(*_locate(array))
        loans = []
        for places in _clusters(regions):
            shared = _share([regions[place] for place in places])
            views.update(zip(places, shared, strict=True))
            if shared[0].size:
                loans.append(_Loan(shared[0]))
        try:
            for loan in loans:
                self._open(loan)
        except BaseException:
            self.__exit__()
            raise
        if len(views) == 1 and not _unpacks_result(sys._getframe(2)):  # past the frame of ``guarded``
            return views[0]
        return tuple(views[place] for place in range(len(views)))

    def _open(self, loan: _Loan) -> None:
        engine = loan.buffer.layout.engine
        with engine.lock:
            others = _open_loans.setdefault(engine, [])
            # The planner takes different buffers to be disjoint, so those that are not must both be eager.
            rivals = [other for other in others if other.overlaps(loan)]
            _settle(engine, rivals)
            if engine not in self._loans:
                engine.borrowed += 1
            self._loans.setdefault(engine, []).append(loan)
            others.append(loan)
            if not rivals:
                loan.defer()

    def __exit__(self, *exception: object) -> None:
        if not self._loans:
            return
        engine, loans = self._loans.popitem()
        try:
            with engine.lock:
                try:
                    _settle(engine, loans)
                finally:
                    engine.borrowed -= 1
                    _open_loans[engine] = [loan for loan in _open_loans[engine] if loan not in loans]
                    if (card := card_of(engine)) is not None:
                        fences_of(card).hand_over()
        finally:
            self.__exit__()  # the other devices, even if this one failed


def _settle(engine: Engine, loans: Sequence[_Loan]) -> None:
    """Launch all work on these loans, and make them eager. The caller holds the lock."""
    if not loans:
        return
    try:
        engine.expose([loan.buffer for loan in loans])
    finally:
        for loan in loans:
            loan.settle()


def _clusters(regions: dict[int, _Region]) -> list[list[int]]:
    """Group the keys of regions that overlap, and that can be views of one buffer."""
    clusters: list[list[int]] = []
    latest: dict[Any, tuple[list[int], int]] = {}  # for each kind of region, the last cluster and where it stops
    for place, (start, stop, layout, _) in sorted(regions.items(), key=lambda item: item[1].start):
        alike = (layout.engine, layout.dtype, start % layout.dtype.itemsize) if layout.size else place
        cluster, reach = latest.get(alike, ([], 0))
        if start >= reach:
            cluster = []
            clusters.append(cluster)
        cluster.append(place)
        latest[alike] = cluster, max(reach, stop)
    return clusters


def _unpacks_result(frame: FrameType) -> bool:
    """Whether the statement now running in ``frame`` unpacks what it is given, as ``with ... as (x,)`` does.

    Unpacking an array would silently take its first row if it had only one, and ``x * 2`` of a tuple repeats it,
    so no one result is safe under both spellings.
    """
    code = frame.f_code.co_code
    following = (dis.opname[code[at]] for at in range(frame.f_lasti + 2, len(code), 2))
    return next((name for name in following if name != "CACHE"), "") in ("UNPACK_SEQUENCE", "UNPACK_EX")
