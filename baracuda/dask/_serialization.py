"""Arrays in ``distributed``'s "dask" and "cuda" families of serializers. Importing this registers them."""

from typing import Any

import numpy as np
from distributed.protocol import dask_deserialize, dask_serialize
from distributed.protocol.cuda import cuda_deserialize, cuda_serialize

from baracuda._array.core import DeviceArray
from baracuda._array.exchange import card_of
from baracuda._array.foreign import import_foreign
from baracuda._array.transfer import to_device
from baracuda._backends.cpu import memory
from baracuda._backends.protocol import Block
from baracuda._engine.devices import get_engine
from baracuda._engine.engine import Engine
from baracuda.dask._host_copy import Form, arrive, compact, destination, has_gaps, span

Header = dict[str, Any]


class _DeviceFrame:
    """An array's bytes for a transport that reads device memory. Exporting the array itself would end its fusion."""

    def __init__(self, array: DeviceArray) -> None:
        layout = array._layout
        self.nbytes = span(layout)
        self._owners = array, array._buffer.block
        self.__cuda_array_interface__ = {
            "version": 3,
            "shape": (self.nbytes,),
            "strides": None,
            "typestr": "|u1",
            "data": (array._address() + layout.low if self.nbytes else 0, False),
        }

    def __len__(self) -> int:
        return self.nbytes


def _header(array: DeviceArray) -> Header:
    return {"form": tuple(Form.of(array)), "device": None if array._layout.engine is get_engine() else array.device}


@dask_serialize.register(DeviceArray)
def _to_host_frames(array: DeviceArray) -> tuple[Header, list[Any]]:
    if has_gaps(array):
        array = compact(array)
    layout = array._layout
    engine = layout.engine
    if engine.name == "cpu":
        with engine.lock:
            engine.expose((array._buffer,), writes=False)
            # Holding the array too keeps the engine from computing another value in its memory.
            data = memory.wrap(array._address() + layout.low, span(layout), (array, array._buffer.block)).array
    else:
        data = np.empty(span(layout), np.uint8)
        if data.size:
            engine.download(data, array._buffer, array._offset + layout.low)
    return _header(array), [data.data]


@dask_deserialize.register(DeviceArray)
def _from_host_frames(header: Header, frames: list[Any]) -> Any:
    (frame,) = frames
    return arrive(Form(*header["form"]), np.frombuffer(frame, np.uint8), header["device"])


@cuda_serialize.register(DeviceArray)
def _to_device_frames(array: DeviceArray) -> tuple[Header, list[Any]]:
    engine = array._layout.engine
    if card_of(engine) is None:
        raise NotImplementedError(f"an array on {engine.name}")  # which makes ``distributed`` try the next family
    if has_gaps(array):
        array = compact(array)
    with engine.lock:
        engine.expose((array._buffer,), writes=False)
        engine.backend.activate().synchronize()  # transports know no streams
        return _header(array), [_DeviceFrame(array)]


@cuda_deserialize.register(DeviceArray)
def _from_device_frames(header: Header, frames: list[Any]) -> Any:
    (frame,) = frames
    if not hasattr(frame, "__cuda_array_interface__"):
        return _from_host_frames(header, frames)
    engine = destination(header["device"])
    nbytes = int(np.prod(frame.__cuda_array_interface__["shape"]))
    return Form(*header["form"]).build(engine, nbytes, lambda: _own_copy(frame, engine))


def _own_copy(frame: Any, engine: Engine) -> Block:
    """The frame's memory would escape the pool's limit, and as another library's, work on it would not fuse."""
    foreign = import_foreign(frame)
    assert foreign is not None
    own = compact(foreign) if foreign._layout.engine is engine else to_device(foreign, engine.name)
    with engine.lock:
        engine.expose((own._buffer,))
        return own._buffer.block
