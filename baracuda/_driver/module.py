"""Loaded machine code, and the kernels in it."""

import itertools
from functools import partial
from typing import TYPE_CHECKING, Any

from baracuda._driver import status
from baracuda._driver.status import check
from baracuda.errors import ArgumentError

if TYPE_CHECKING:
    from baracuda._driver.device import Context


class Module:
    """A cubin, fatbin or PTX in one context. It is unloaded once nothing refers to it and its launches are done."""

    handle: Any = None

    def __init__(self, context: "Context", image: bytes) -> None:
        self.context = context
        handle = check(context.cuda.cuModuleLoadData(image + b"\0"), "loading a module")
        self._unload = partial(_unload, context, handle)
        self.handle = handle

    def function(self, name: str) -> "Function":
        result = self.context.cuda.cuModuleGetFunction(self.handle, name.encode())
        if result[0] == status.NOT_FOUND:
            raise ArgumentError(f'the module has no kernel {name!r}; declare it as extern "C" __global__')
        return Function(self, name, check(result, f"finding kernel {name!r}"))

    def __del__(self) -> None:
        if self.handle is not None:
            self.context.chores.append(self._unload)


def _unload(context: "Context", handle: Any) -> None:
    context.synchronize()
    check(context.cuda.cuModuleUnload(handle), "unloading a module")


class Function:
    """A kernel. It keeps its module loaded."""

    __slots__ = ("_cuda", "handle", "module", "name")

    def __init__(self, module: Module, name: str, handle: Any) -> None:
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
