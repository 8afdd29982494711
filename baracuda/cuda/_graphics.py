"""OpenGL's buffers and textures, lent to CUDA with no copy."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from baracuda._array.core import DeviceArray
from baracuda._driver.capturing import refusal
from baracuda._driver.owned import Owned
from baracuda._driver.regions import Region
from baracuda._driver.status import INVALID_VALUE, check
from baracuda._engine.buffer import Failure
from baracuda._interrupts import guarded_context
from baracuda._routines.arguments import whole_number
from baracuda.cuda import _ordering
from baracuda.cuda._backing import shared_array
from baracuda.cuda._cuda_array import CudaArray
from baracuda.cuda._device import Device, DeviceLike
from baracuda.cuda._handle import RawHandle, choice
from baracuda.errors import ArgumentError, ClosedError, ExchangeError, UnavailableError

_ACCESS = {"read_write": 0, "read": 1, "write": 2}
_SURFACE = 4
_TARGETS = {
    "texture_2d": 0x0DE1,
    "texture_3d": 0x806F,
    "texture_rectangle": 0x84F5,
    "texture_cube_map": 0x8513,
    "texture_2d_array": 0x8C1A,
    "renderbuffer": 0x8D41,
}
_NO_CONTEXT = (219, 304, 999)  # what drivers return on a thread that has no OpenGL context
_ALREADY_MAPPED = 208
_NOT_AN_IMAGE, _NOT_A_BUFFER = 212, 213


class GraphicsResource(RawHandle):
    """An OpenGL object that CUDA may map. Its OpenGL context must be current whenever this is used or closed."""

    device: Device
    _read_only = False

    def __init__(self, buffer: int, access: str = "read_write", device: DeviceLike = None) -> None:
        """Register a buffer object. ``access`` is "read_write", "read", or "write", which discards its contents."""
        self._register("cuGraphicsGLRegisterBuffer", device, access, 0, _name(buffer))

    @classmethod
    def image(
        cls, name: int, target: str = "texture_2d", access: str = "read_write", device: DeviceLike = None
    ) -> "GraphicsResource":
        """Register a texture or a renderbuffer. ``target`` is OpenGL's, in lowercase and without ``GL_``."""
        resource, flags = cls.__new__(cls), 0 if access == "read" else _SURFACE
        resource._register(
            "cuGraphicsGLRegisterImage", device, access, flags, _name(name), choice(target, "target", _TARGETS)
        )
        return resource

    @classmethod
    def wrap(cls, raw: Any, device: DeviceLike = None, owner: object = None) -> "GraphicsResource":
        """Use a ``CUgraphicsResource`` that was registered elsewhere: Direct3D's, EGL's or VDPAU's, say."""
        return cls._wrapping_on(Device(device), "CUgraphicsResource", raw, owner)

    def _register(self, function: str, device: DeviceLike, access: str, flags: int, *names: int) -> None:
        flags |= choice(access, "access", _ACCESS)
        self.device, self._read_only = Device(device), access == "read"
        context = _ordering.activate(self.device.ordinal)
        result = getattr(context.cuda, function)(*names, flags)
        if result[0] in _NO_CONTEXT:
            raise UnavailableError(
                f"graphics interop needs an OpenGL context that is current on this thread, and runs on {self.device} "
                f"({result[0].name})"
            )
        if result[0]:
            raise ExchangeError(
                f"OpenGL's object {names[0]} cannot be registered ({result[0].name}); it must exist, have storage, "
                "and if it is an image, have 1, 2 or 4 channels"
            )
        self._resource = Owned(context, result[1], context.cuda.cuGraphicsUnregisterResource)

    @guarded_context
    def mapped(self, shape: Any = None, dtype: DTypeLike = np.uint8, offset: int = 0) -> Iterator[DeviceArray]:
        """Give a buffer's bytes as an array, for a ``with`` block. After it OpenGL has them, and the array raises."""
        with self._mapping() as resource:
            context = resource.context
            result = context.cuda.cuGraphicsResourceGetMappedPointer(resource.handle)
            if result[0] == _NOT_A_BUFFER:
                raise ArgumentError("this resource is an image; use mapped_image")
            ptr, nbytes = check(result, "finding a mapped buffer")
            block = Region(context, ptr, nbytes, wait=False)
            array = shared_array(self.device.ordinal, block, nbytes, shape, dtype, offset, None, self._read_only)
            buffer = array._buffer
            try:
                yield array
            finally:
                with _ordering.access(self.device.ordinal) as card:
                    card.acquire(block)
                    buffer.note = Failure(ClosedError("this array was over a buffer that is no longer mapped"))

    @guarded_context
    def mapped_image(self, layer: int = 0, level: int = 0) -> Iterator[CudaArray]:
        """Give one level of an image's layer or face, for a ``with`` block. Textures of it are for that block too."""
        layer, level = whole_number(layer, "layer"), whole_number(level, "level")
        with self._mapping() as resource:
            find = resource.context.cuda.cuGraphicsSubResourceGetMappedArray
            result = find(resource.handle, layer, level) if max(layer, level) < 1 << 32 else (INVALID_VALUE,)
            if result[0] == _NOT_AN_IMAGE:
                raise ArgumentError("this resource is a buffer; use mapped")
            if result[0] == INVALID_VALUE:
                raise ArgumentError(f"the image has no level {level} of layer {layer}")
            with CudaArray.wrap(check(result, "finding a mapped image"), self.device, resource) as image:
                in_use = image._in_use()
                with _ordering.access(self.device.ordinal) as card:
                    in_use.acquire(card)
                try:
                    yield image
                finally:
                    with _ordering.access(self.device.ordinal) as card:
                        in_use.acquire(card)

    @contextlib.contextmanager
    def _mapping(self) -> Iterator[Owned]:
        """OpenGL's earlier commands come before the current stream's later work, and at the end the reverse."""
        resource = self._open()
        context = _ordering.issue(self.device.ordinal)
        if context.current.get().capture is not None:
            raise refusal("mapping a graphics resource")
        result = context.cuda.cuGraphicsMapResources(1, resource.handle, context.current.stream.handle)
        if result[0] == _ALREADY_MAPPED:
            raise ArgumentError("this resource is mapped already")
        check(result, "mapping a graphics resource")
        try:
            yield resource
        finally:
            _ordering.issue(self.device.ordinal)
            result = context.cuda.cuGraphicsUnmapResources(1, resource.handle, context.current.stream.handle)
            check(result, "unmapping a graphics resource")


def _name(name: int) -> int:
    return whole_number(name, "an OpenGL name", 1, (1 << 32) - 1)
