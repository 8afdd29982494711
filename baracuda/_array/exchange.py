"""The protocols by which other libraries take an array: NumPy's, DLPack, and the CUDA array interface."""

import functools
import operator
import sys
import weakref
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from baracuda._array import containers, dlpack, late
from baracuda._array.host_copies import check_host_copy
from baracuda._engine.buffer import Buffer
from baracuda._engine.engine import Engine
from baracuda._interrupts import rerunnable
from baracuda.dtypes import FACTS
from baracuda.errors import (
    ArgumentError,
    ArgumentTypeError,
    CopyNeededError,
    DeviceError,
    ExchangeError,
    UnavailableError,
    UnsupportedError,
)

if TYPE_CHECKING:
    from baracuda._array.core import DeviceArray
    from baracuda._backends.cuda.card import Card
    from baracuda._backends.cuda.fences import Fences

LEGACY_STREAM = 1
_NO_ORDERING = -1
_AS_STRIDED = np.lib.stride_tricks.as_strided.__code__
_OTHER_GPUS = {"hip": dlpack.ROCM, "wgpu": dlpack.WEBGPU}
_TYPE_STRINGS = {dtype: dtype.str for dtype in FACTS}

# The CUDA array interface has no way to end sharing, so these entries last as long as the buffers that key them.
_published: dict[weakref.ref[Buffer], tuple["Fences", Any]] = {}
_stand_ins: weakref.WeakKeyDictionary[Buffer, dict[Any, tuple[int, "DeviceArray"]]] = weakref.WeakKeyDictionary()


@functools.cache
def card_of(engine: Engine) -> "Card | None":
    """Return the NVIDIA GPU that holds the engine's arrays, or None if they are elsewhere."""
    return cast(Any, engine.backend).gpu if engine.name.startswith("cuda") else None


def in_host_memory(engine: Engine) -> bool:
    return not engine.name.startswith(("cuda", *_OTHER_GPUS))


def check_library(engine: Engine, library: str) -> None:
    """Raise if the engine has a GPU on which this library of NVIDIA's does not run."""
    if card_of(engine) is None and not in_host_memory(engine):
        raise UnsupportedError(
            f"this takes {library}, which does not run on {engine.name}; use the CPU for it, with x.to_device('cpu')"
        )


@functools.cache
def fences_of(card: "Card") -> "Fences":
    from baracuda._backends.cuda.fences import Fences

    if card.context.owner is not None:
        raise ExchangeError(
            f"other libraries work in the primary context, and this array is in an explicit one; move it with "
            f"to_device('cuda:{card.ordinal}')"
        )
    return Fences(card.context, card.total_memory)


def fresh_copy(array: "DeviceArray") -> "DeviceArray":
    """Return a writable copy, which is not a scalar even if it is 0-d."""
    layout = array._layout
    copied = late.elementwise.copy(array, None if layout.shape else layout)
    copied._flags = 0
    return copied


class ExchangeMethods:
    __slots__ = ()

    _typ = property(containers.pandas_type)

    def to_numpy(self) -> np.ndarray:
        """As ``numpy.asarray``. Matplotlib and pandas look for this method."""
        return np.asarray(self)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        """Return a copy on the host, for ``numpy.asarray``."""
        array = cast("DeviceArray", self)
        if copy is not None and not copy:
            raise ArgumentError(
                f"converting an array on {array.device} to NumPy makes a copy; leave out copy=False, or share the "
                "memory of an array on the CPU with numpy.from_dlpack"
            )
        check_host_copy(f"converting an array of shape {array.shape} to NumPy")
        # NumPy's as_strided takes no part in its protocols, and is given strides worked out from ours.
        keeps_strides = sys._getframe().f_back is not None and sys._getframe(1).f_code is _AS_STRIDED
        host = late.transfer.download_in_place(array) if keeps_strides and array.size else array.get()
        return host if dtype is None else host.astype(dtype, copy=False)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, /, *inputs: Any, **options: Any) -> Any:
        """Run NumPy's or SciPy's ufunc as ours of the same name, on the device."""
        return containers.suited_to_caller(late.dispatch.run_ufunc(ufunc, method, inputs, options))

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        """Run NumPy's function as ours of the same name, on the device; or if there is none, on the host."""
        result = late.dispatch.run_function(cast("DeviceArray", self), function, types, args, kwargs)
        return containers.suited_to_caller(result)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        """Version 3. From now on, operations on this array's memory run at once. A scalar gives a copy."""
        array = cast("DeviceArray", self)
        engine = array._layout.engine
        card = card_of(engine)
        if card is None:
            raise AttributeError(f"an array on {engine.name} has no __cuda_array_interface__; use DLPack")
        with engine.lock:
            if array._flags & late.core.SCALAR:
                array = _stand_in(array)
            buffer, layout = array._buffer, array._layout
            engine.expose((buffer,))
            if not buffer.shared or weakref.ref(buffer) not in _published:
                fences = fences_of(card)
                buffer.shared += 1
                _published[weakref.ref(buffer, _unpublish)] = fences, buffer.block
                fences.settle()
            address = buffer.block.ptr + array._offset if layout.size else 0
            return {
                "version": 3,
                "shape": layout.shape,
                "typestr": _TYPE_STRINGS[layout.dtype],
                "data": (address, bool(array._flags & late.core.READ_ONLY)),
                "strides": None if layout.c_contiguous else array.strides,
                "stream": card.stream.raw,
            }

    def __dlpack_device__(self) -> tuple[int, int]:
        """Return DLPack's device type and number."""
        engine = cast("DeviceArray", self)._layout.engine
        if (card := card_of(engine)) is not None:
            return dlpack.CUDA, card.ordinal
        kind, _, ordinal = engine.name.partition(":")
        return (_OTHER_GPUS[kind], int(ordinal or 0)) if kind in _OTHER_GPUS else (dlpack.CPU, 0)

    def __dlpack__(
        self,
        /,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """Return a DLPack capsule, and make the consumer's ``stream`` wait for the array's value.

        Until the consumer lets go, operations on this array's memory run at once.
        """
        array = cast("DeviceArray", self)
        here = array.__dlpack_device__()
        device = here if dl_device is None else _requested_device(dl_device)
        if device[0] in _OTHER_GPUS.values():
            raise ExchangeError(f"an array on {array.device} cannot be shared; copy it with x.to_device('cpu')")
        stream = _consumer_stream(stream, device)
        versioned = max_version is not None and _pair(max_version, "max_version")[0] >= dlpack.VERSION[0]

        reason = "it is on another device" if device != here else _reason_not_to_share(array, versioned)
        if reason and copy is not None and not copy:
            raise CopyNeededError(f"this array on {array.device} cannot be exported with copy=False: {reason}")
        if device != here:
            try:
                array = array.to_device("cpu" if device[0] == dlpack.CPU else f"cuda:{device[1]}")
            except (DeviceError, UnavailableError) as error:
                raise ExchangeError(f"cannot export to DLPack device {device}: {error}") from error
        elif reason or copy:
            array = fresh_copy(array)

        layout, export = array._layout, _Export(array, stream)
        address = array._address() if layout.size else 0
        read_only = bool(array._flags & late.core.READ_ONLY)
        memory = dlpack.Memory(address, layout.dtype, layout.shape, array.strides, read_only, export)
        return dlpack.pack(memory, device, versioned, copied=bool(reason or copy))


class _Export:
    """One DLPack consumer's hold on an array. The buffer is shared for as long as this lives."""

    __slots__ = ("_array", "_fences", "_other_stream")

    def __init__(self, array: "DeviceArray", stream: int) -> None:
        engine = array._layout.engine
        card = card_of(engine)
        self._fences = None if card is None else fences_of(card)
        with engine.lock:
            engine.expose((array._buffer,))
            self._other_stream = card is not None and stream != card.stream.raw
            if card is not None and self._other_stream and stream != _NO_ORDERING:
                card.signal_to(stream)
            if self._fences is not None:
                self._fences.settle()
            array._buffer.shared += 1
            self._array = array  # a buffer whose array has died counts as dead

    @rerunnable
    def __del__(self) -> None:
        if not hasattr(self, "_array"):
            return
        buffer = self._array._buffer
        if self._fences is not None:
            self._fences.take_back(buffer.block, at_once=self._other_stream)
        buffer.version += 1
        buffer.shared -= 1


def _unpublish(reference: weakref.ref[Buffer], published: Any = _published) -> None:  # globals vanish at exit
    fences, block = published.pop(reference)
    fences.take_back(block, at_once=False)


def _stand_in(scalar: "DeviceArray") -> "DeviceArray":
    """Return the copy that consumers get. They keep only the scalar alive, so the scalar must keep the copy."""
    copies = _stand_ins.setdefault(scalar._buffer, {})
    part = scalar.dtype, scalar._offset
    version, copy = copies.get(part) or (scalar._buffer.version, fresh_copy(scalar))
    if version != scalar._buffer.version:  # it is a graph's result, which a launch has overwritten
        late.elementwise.assign(copy, scalar)
    copies[part] = scalar._buffer.version, copy
    return copy


def _reason_not_to_share(array: "DeviceArray", versioned: bool) -> str | None:
    if array._flags & late.core.SCALAR:
        return "a scalar is immutable, and not every consumer honours the read-only flag"
    if array._flags & late.core.READ_ONLY and not versioned:
        return "it is read-only, which a capsule can say only if max_version is at least (1, 0)"
    return None


def _pair(value: Any, name: str) -> tuple[int, int]:
    try:
        first, second = map(operator.index, value)
    except (TypeError, ValueError):
        raise ArgumentTypeError(f"{name} must be a tuple of two integers, not {value!r}") from None
    return first, second


def _requested_device(dl_device: Any) -> tuple[int, int]:
    device = _pair(dl_device, "dl_device")
    if device[0] != dlpack.CUDA and device != (dlpack.CPU, 0):
        raise ExchangeError(f"cannot export to DLPack device {device}; ask for the CPU, (1, 0), or for CUDA, (2, n)")
    return device


def _consumer_stream(stream: Any, device: tuple[int, int]) -> int:
    if stream is None:
        return LEGACY_STREAM
    if not isinstance(stream, int | np.integer):
        raise ArgumentTypeError(f"stream must be an integer handle or None, not {type(stream).__name__}")
    if device[0] == dlpack.CPU and stream != _NO_ORDERING:
        raise ArgumentError(f"the CPU has no streams, so stream must be None, not {stream}")
    if stream == 0 or stream < _NO_ORDERING:
        raise ArgumentError(
            f"DLPack does not allow stream={stream}; pass a stream's handle, 1 for the legacy default stream, "
            "2 for the per-thread one, or -1 for no ordering"
        )
    return int(stream)
