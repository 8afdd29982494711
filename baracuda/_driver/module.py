"""Loaded machine code, and the kernels in it."""

import itertools
from functools import partial
from typing import TYPE_CHECKING, Any

from baracuda._driver import images, status
from baracuda._driver.status import check
from baracuda.errors import ArgumentError, ImageError

if TYPE_CHECKING:
    from baracuda._driver.device import Context
    from baracuda._driver.owned import Owned

_LOG_BYTES = 1 << 14
_BAD_IMAGE = {
    images.INVALID_IMAGE: "it is damaged",
    209: "it has no code for this device; compile it for the device's architecture, or as PTX",
    218: "its PTX is not valid, or is for a newer device",
    300: "it is damaged, or from a newer CUDA than the driver's",
}


class Module:
    """A cubin, fatbin or PTX in one context. It is unloaded once nothing refers to it and its launches are done."""

    handle: Any = None

    def __init__(self, context: "Context", image: bytes) -> None:
        self.context = context
        handle = check(context.cuda.cuModuleLoadData(image + b"\0"), "loading a module")
        self._unload = partial(_unload, context, handle)
        self.handle = handle

    def function(self, name: str) -> "Function":
        if (function := find_function(self, name, name)) is None:
            raise ArgumentError(f'the module has no kernel {name!r}; declare it as extern "C" __global__')
        return function

    def __del__(self) -> None:
        if self.handle is not None:
            self.context.chores.append(self._unload)


def _unload(context: "Context", handle: Any) -> None:
    context.synchronize()
    check(context.cuda.cuModuleUnload(handle), "unloading a module")


def load(context: "Context", image: bytes) -> Any:
    """Load a user's image, and return the ``CUmodule``."""
    log = bytearray(_LOG_BYTES)
    names = context.cuda.CUjit_option
    options = [names.CU_JIT_ERROR_LOG_BUFFER, names.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES]
    result = context.cuda.cuModuleLoadDataEx(image + b"\0", len(options), options, [log, len(log)])
    return _accepted(result, log.partition(b"\0")[0].decode(errors="replace"))


def loaded(context: "Context", result: tuple[Any, ...], image: bytes | None) -> Any:
    """Check a call that loads a library's code. Those have no log, so a bad image is loaded again to get one."""
    if int(result[0]) in _BAD_IMAGE and image is not None:
        context.cuda.cuModuleUnload(load(context, image))
    return _accepted(result, "")


def _accepted(result: tuple[Any, ...], log: str) -> Any:
    if reason := _BAD_IMAGE.get(int(result[0])):
        raise ImageError(
            f"the driver refused the image with {result[0].name}: {reason}\n{log}".rstrip(), int(result[0])
        )
    return check(result, "loading device code")


def find_function(module: "Module | Owned", symbol: str, name: str) -> "Function | None":
    result = module.context.cuda.cuModuleGetFunction(module.handle, symbol.encode())
    return None if result[0] == status.NOT_FOUND else Function(module, name, check(result, f"finding kernel {name!r}"))


def function_names(module: "Owned") -> list[str]:
    cuda, action = module.context.cuda, "listing a module's kernels"
    count = check(cuda.cuModuleGetFunctionCount(module.handle), action)
    functions = check(cuda.cuModuleEnumerateFunctions(count, module.handle), action) if count else []
    return [check(cuda.cuFuncGetName(function), action).decode() for function in functions]


class Function:
    """A kernel. It keeps its module loaded."""

    __slots__ = ("_cuda", "handle", "module", "name")

    def __init__(self, module: "Module | Owned", name: str, handle: Any) -> None:
        self.module = module
        self.name = name
        self.handle = handle
        self._cuda = module.context.cuda

    def attribute(self, name: str) -> int:
        """Return ``CU_FUNC_ATTRIBUTE_<name>``."""
        return int(check(self._cuda.cuFuncGetAttribute(self._attribute(name), self.handle), f"reading {name}"))

    def set_attribute(self, name: str, value: int) -> None:
        check(self._cuda.cuFuncSetAttribute(self.handle, self._attribute(name), value), f"setting {name} to {value}")

    def parameter_sizes(self) -> list[int] | None:
        """Return each parameter's bytes, or None if the driver or the bindings are older than CUDA 12.4."""
        sizes = []
        for index in itertools.count():
            try:
                result = self._cuda.cuFuncGetParamInfo(self.handle, index)
            except (AttributeError, RuntimeError):
                return None
            if result[0] == status.INVALID_VALUE:
                break
            sizes.append(int(check(result, f"reading the parameters of {self.name!r}")[1]))
        return sizes

    def _attribute(self, name: str) -> Any:
        return getattr(self._cuda.CUfunction_attribute, f"CU_FUNC_ATTRIBUTE_{name}")
