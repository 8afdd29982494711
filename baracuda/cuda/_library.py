"""Libraries: device code that is loaded once, for every device."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

from numpy.typing import DTypeLike

from baracuda._array.core import DeviceArray
from baracuda._driver import module as driver
from baracuda._driver.owned import Owned
from baracuda.cuda import _ordering
from baracuda.cuda._compile import Folders
from baracuda.cuda._device import Device, DeviceLike
from baracuda.cuda._handle import RawHandle
from baracuda.cuda._image import Image, ImageLike
from baracuda.cuda._kernel import Kernel
from baracuda.cuda._module import Module, loadable
from baracuda.cuda._signature import Declarations


class Library(RawHandle):
    """A ``CUlibrary``: code that belongs to no context, and reaches each device when it is first used there.

    The arguments are those of ``Module``. Source is compiled for the current device, so for devices of several
    architectures give a fatbin or PTX. Closing a library closes its modules.
    """

    image: Image | None = None
    _declarations: Declarations | None = None

    def __init__(
        self,
        code: "str | ImageLike",
        *,
        options: Sequence[str] = (),
        include_dirs: Folders = (),
        headers: Mapping[str, str] | None = None,
        names: Sequence[str] = (),
    ) -> None:
        self.image, self._declarations = loadable(code, None, options, include_dirs, headers, names)
        self._modules: dict[Device, Module] = {}
        context = _ordering.activate(Device().ordinal)
        text = self.image + b"\0"
        handle = driver.loaded(context, context.cuda.cuLibraryLoadData(text, [], [], 0, [], [], 0), self.image)
        self._resource = Owned(context, handle, context.cuda.cuLibraryUnload, text, wait=True)

    @classmethod
    def wrap(cls, raw: Any, owner: object = None) -> Self:
        """Use a ``CUlibrary`` that was loaded elsewhere. It is never unloaded here, and ``owner`` is kept alive."""
        context = _ordering.activate(Device().ordinal)
        library = cls._wrapping(context, context.cuda.CUlibrary, raw, owner)
        library._modules = {}
        return library

    def module(self, device: DeviceLike = None) -> Module:
        """Return the library's code on a device, by default the current one."""
        resource, device = self._open(), Device(device)
        if device not in self._modules or self._modules[device].closed:
            context = _ordering.activate(device.ordinal)
            handle = driver.loaded(context, context.cuda.cuLibraryGetModule(resource.handle), self.image)
            part = Owned(context, handle, None, resource, wait=True)
            self._modules[device] = Module.__new__(Module)._start(part, self.image, self._declarations)
        return self._modules[device]

    def kernel(self, name: str, device: DeviceLike = None) -> Kernel:
        """See ``Module.kernel``."""
        return self.module(device).kernel(name)

    def variable(
        self, name: str, dtype: DTypeLike | None = None, shape: Any = None, device: DeviceLike = None
    ) -> DeviceArray:
        """See ``Module.variable``. Each device has its own copy, unless the variable is ``__managed__``."""
        return self.module(device).variable(name, dtype, shape)

    def close(self) -> None:
        """Wait for the devices that used the library, and unload it."""
        while self._modules:
            self._modules.popitem()[1].close()
        super().close()
