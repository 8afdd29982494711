"""Modules: device code that is loaded on one device, with its kernels and variables."""

import math
import os
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from baracuda import dtypes
from baracuda._array.core import DeviceArray
from baracuda._compiler.layout import intern
from baracuda._driver import features, images, status
from baracuda._driver import module as driver
from baracuda._driver.owned import Owned
from baracuda._driver.status import check
from baracuda._engine.devices import get_engine
from baracuda.cuda import _ordering, _signature
from baracuda.cuda._compile import Folders, Program, texts
from baracuda.cuda._device import Device, DeviceLike
from baracuda.cuda._geometry import Geometry
from baracuda.cuda._handle import RawHandle, lasting, raw_address
from baracuda.cuda._image import Image, ImageLike, as_image
from baracuda.cuda._kernel import Kernel, KernelFacts
from baracuda.cuda._link import link
from baracuda.cuda._signature import Declarations, Parameter
from baracuda.errors import ArgumentError, ArgumentTypeError, ShapeError

_SOURCE_SUFFIXES = (".cu", ".cuh", ".cpp", ".cc", ".h", ".hpp")


def loadable(
    code: Any, device: DeviceLike, options: Any, include_dirs: Any, headers: Any, names: Any
) -> tuple[Image, Declarations | None]:
    """Return an image that the driver can load, and if ``code`` is source, a way to ask about its types."""
    if isinstance(code, str) and images.is_ptx(encoded := code.encode(errors="replace")):
        code = encoded
    declarations = None
    if isinstance(code, str) or (isinstance(code, os.PathLike) and os.fspath(code).endswith(_SOURCE_SUFFIXES)):
        declarations = Declarations(Program.of(code, options, include_dirs, headers, names), Device(device).arch)
        image = declarations.program.compile(declarations.arch)
    elif not isinstance(code, bytes | bytearray | memoryview | os.PathLike):
        raise ArgumentTypeError(
            f"code must be source as a str, an image as bytes, or a pathlib.Path of either, not {type(code).__name__}"
        )
    elif options or include_dirs or headers or names:
        raise ArgumentError("options, include_dirs, headers and names are for source; an image is already compiled")
    else:
        image = as_image(code)
    if images.needs_linking(image, image.kind):
        arch = Device(device).arch
        specific = image.arch is not None and image.arch.rstrip("af") == arch
        image = link([image], arch=image.arch if specific else arch)
    return image, declarations


class Module(RawHandle):
    """Device code, loaded on one device. ``with module:`` closes it, after which its kernels cannot be launched.

    ``code`` is CUDA C++ or PTX as a ``str``; a cubin, fatbin, PTX or LTO-IR as ``bytes``; or a ``pathlib.Path`` of any
    of these. The other arguments are for source, and are those of ``compile_source``. Code that is relocatable, or
    LTO-IR, is linked first.
    """

    device: Device
    image: Image | None
    """What was loaded, with the compiler's ``log``. None for a module that was loaded elsewhere."""

    def __init__(
        self,
        code: "str | ImageLike",
        *,
        options: Sequence[str] = (),
        device: DeviceLike = None,
        include_dirs: Folders = (),
        headers: Mapping[str, str] | None = None,
        names: Sequence[str] = (),
    ) -> None:
        image, declarations = loadable(code, device, options, include_dirs, headers, names)
        context = _ordering.activate(Device(device).ordinal)
        handle = driver.load(context, image)
        self._start(Owned(context, handle, context.cuda.cuModuleUnload, wait=True), image, declarations)

    def _start(self, resource: Owned, image: Image | None = None, declarations: Declarations | None = None) -> Self:
        self.device = Device(resource.context.ordinal)
        self.image = image
        self._declarations = declarations
        self._kernels: dict[str, KernelFacts] = {}
        self._variables: dict[str, DeviceArray] = {}  # their bytes, by symbol. Every launch counts as using them
        self._types: dict[str, tuple[str, Parameter]] = {}
        self._resource = resource
        return self

    @classmethod
    def wrap(cls, raw: Any, device: DeviceLike = None, owner: object = None) -> Self:
        """Use a ``CUmodule`` that was loaded elsewhere. It is never unloaded here, and ``owner`` is kept alive."""
        context = _ordering.activate(Device(device).ordinal)
        handle = context.cuda.CUmodule(raw_address(raw, "Module"))
        return cls.__new__(cls)._start(Owned(context, handle, None, lasting(owner), wait=owner is not None))

    def kernel(self, name: str) -> Kernel:
        """Return a kernel by its symbol, which for one that is ``extern "C"`` is its name.

        In a module made from source, or from what ``compile_source`` returned for those ``names``, C++ names such as
        ``"physics::step"`` and ``"sum<float>"`` work too.
        """
        resource = self._named(name)
        if name not in self._kernels:
            declared = self._declarations and self._declarations.kernel(name)
            for symbol in self._symbols(name, declared):
                if (function := driver.find_function(resource, symbol, name)) is not None:
                    break
            else:
                raise ArgumentError(
                    f'the module has no kernel {name!r}; declare it as extern "C" __global__, or if it is a template, '
                    "list it in names= when compiling"
                )
            self._learn(function, declared[1] if declared else None)
        return Kernel(self, name, self._kernels[name])

    def kernel_names(self) -> list[str]:
        """Return the names of all the kernels: as they were given in ``names``, or else their symbols."""
        resource = self._activated()
        features.require("listing a module's kernels", cuda=(12, 4))
        given = {symbol: name for name, symbol in (self.image.names if self.image else {}).items()}
        return sorted(given.get(symbol, symbol) for symbol in driver.function_names(resource))

    def variable(self, name: str, dtype: DTypeLike | None = None, shape: Any = None) -> DeviceArray:
        """Return an array over a ``__device__``, ``__constant__`` or ``__managed__`` variable, to read or to write.

        In a module made from source, the dtype and shape of numbers and arrays of them are the declared ones. Otherwise
        the default is a vector of bytes. The array keeps the code loaded, and operations on it run at once.
        """
        resource = self._named(name)
        if name not in self._types:
            declared = self._declarations and self._declarations.variable(name)
            symbols = self._symbols(name.removeprefix("&"), declared)
            symbol = next((each for each in symbols if self._map_variable(resource, each)), None)
            if symbol is None:
                raise ArgumentError(f"the module has no variable {name!r}; declare it __device__ or __constant__")
            self._types[name] = symbol, declared[1] if declared else Parameter()
        symbol, declared_type = self._types[name]
        return _typed(self._variables[symbol], name, declared_type, dtype, shape)

    def close(self) -> None:
        """Wait for the device, and unload the code once no array views a variable of it."""
        if self.closed or status.process.forked:
            super().close()
            return
        with _ordering.access(self.device.ordinal):  # another thread may be launching from it
            self._variables.clear()
            super().close()

    def _named(self, name: Any) -> Owned:
        if not isinstance(name, str):
            raise ArgumentTypeError(f"a name must be a str, not {type(name).__name__}")
        texts([name], "the name", "")
        return self._activated()

    def _symbols(self, name: str, declared: tuple[str, Any] | None) -> list[str]:
        given = self.image.names if self.image else {}
        return list(filter(None, (given.get(name), given.get(f"&{name}"), declared and declared[0], name)))

    def _learn(self, function: driver.Function, declared: list[Parameter] | None) -> None:
        parameters = _signature.combine(declared, function.parameter_sizes())
        self._kernels.setdefault(function.name, KernelFacts(function, Geometry(function, self.device), parameters))

    def _map_variable(self, resource: Owned, symbol: str) -> bool:
        if symbol not in self._variables:
            result = resource.context.cuda.cuModuleGetGlobal(resource.handle, symbol.encode())
            if result[0] == status.NOT_FOUND:
                return False
            address, nbytes = map(int, check(result, f"finding variable {symbol!r}"))
            with _ordering.access(self.device.ordinal) as card:
                resource.context.synchronize()  # launches so far may have used it, on any stream
                layout = intern(get_engine(self.device), dtypes.UINT8, (nbytes,))
                whole = DeviceArray._over(layout, card.wrap(address, nbytes, resource))
                whole._buffer.shared = 1
                self._variables.setdefault(symbol, whole)
        return True

    def __repr__(self) -> str:
        return f"<Module {'closed' if self.closed else hex(self.raw)} on {self.device}>"


def _typed(whole: DeviceArray, name: str, declared: Parameter, dtype: DTypeLike | None, shape: Any) -> DeviceArray:
    own = dtypes.UINT64 if declared.pointer else declared.dtype
    chosen = dtypes.as_dtype(dtype) if dtype is not None else dtypes.UINT8 if own is None else own
    if whole.nbytes % chosen.itemsize or whole._address() % chosen.itemsize:
        raise ShapeError(f"the {whole.nbytes} bytes of {name!r} are not whole, aligned elements of {chosen}")
    flat = whole.view(chosen)
    if shape is None and own is not None and chosen == np.dtype(own) and math.prod(declared.shape) == flat.size:
        shape = declared.shape
    return flat if shape is None else flat.reshape(shape)


def wrap_function(raw: Any, owner: object, device: DeviceLike) -> Kernel:
    """See ``Kernel.wrap``."""
    cuda = _ordering.activate(Device(device).ordinal).cuda
    handle = cuda.CUfunction(raw_address(raw, "Kernel"))
    owner = owner.module if isinstance(owner, Kernel) else owner
    module = Module.wrap(check(cuda.cuFuncGetModule(handle), "finding a kernel's module"), device, owner)
    name = "kernel"
    if features.lacking(cuda=(12, 3)) is None:
        name = check(cuda.cuFuncGetName(handle), "reading a kernel's name").decode()
    module._learn(driver.Function(module._open(), name, handle), None)
    return Kernel(module, name, module._kernels[name])
