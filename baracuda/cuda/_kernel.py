"""Kernels: launching them, their attributes, and their occupancy."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from baracuda import _counters
from baracuda._driver import status
from baracuda._driver.module import Function
from baracuda._routines.arguments import as_choice, whole_number
from baracuda.cuda import _arguments, _relaunch, _settings, _structs
from baracuda.cuda._device import DeviceLike
from baracuda.cuda._geometry import Dimensions, Geometry, Occupancy
from baracuda.cuda._launch import Parts, submit
from baracuda.cuda._passing import Value
from baracuda.cuda._relaunch import Relaunch
from baracuda.cuda._signature import Parameter
from baracuda.cuda._stream import Stream, resolve
from baracuda.cuda._structs import Struct
from baracuda.errors import ArgumentError, ArgumentTypeError, DeviceError, DriverError

if TYPE_CHECKING:
    from baracuda.cuda._module import Module

_KINDS_KEPT = 64


class KernelFacts:
    """What has been learned about one kernel. Its module keeps this, so it refers to neither."""

    def __init__(self, function: Function, geometry: Geometry, parameters: list[Parameter] | None) -> None:
        self.handle = function.handle  # not the Function, which would keep a closed module loaded
        self.geometry = geometry
        self.parameters = parameters
        self.relaunches: dict[tuple[Any, ...], Relaunch] = {}
        self.latest: Relaunch = _relaunch.never
        self.members: dict[tuple[int, np.dtype[Any], bool], dict[str, Parameter]] = {}


class Kernel:
    """A ``__global__`` function, from ``Module.kernel``. It keeps its module alive, and ends when that is closed."""

    def __init__(self, module: "Module", name: str, facts: KernelFacts) -> None:
        self.module = module
        self.name = name
        self.device = module.device
        self.max_threads_per_block = facts.geometry.max_threads
        self._facts = facts
        self._home = str(self.device)
        self._geometry = facts.geometry

    @staticmethod
    def wrap(raw: Any, device: DeviceLike = None, owner: object = None) -> "Kernel":
        """Use a ``CUfunction`` that was loaded elsewhere. It is never unloaded here, and ``owner`` is kept alive."""
        from baracuda.cuda._module import wrap_function  # which imports this module

        return wrap_function(raw, owner, device)

    @property
    def raw(self) -> int:
        """The ``CUfunction``."""
        self.module._open()
        return int(self._facts.handle)

    @property
    def parameter_sizes(self) -> tuple[int | None, ...] | None:
        """Each parameter's bytes, or None for compiled code on a driver older than CUDA 12.4."""
        parameters = self._facts.parameters
        return None if parameters is None else tuple(parameter.nbytes for parameter in parameters)

    def launch(
        self,
        grid: Dimensions,
        block: Dimensions,
        *arguments: Any,
        stream: Stream | None = None,
        shared_memory: int = 0,
        cooperative: bool = False,
        cluster: Dimensions | None = None,
    ) -> None:
        """Queue ``grid`` blocks of ``block`` threads on ``stream``, by default the current one. Does not wait.

        A pointer parameter takes a contiguous array, ``Memory``, ``PinnedMemory`` or None. Any other takes a number, a
        NumPy scalar, a ``Struct``, a ``Texture``, a ``Surface`` or a ``TensorMap``. An empty grid does nothing.

        ``shared_memory`` is each block's bytes of ``extern __shared__`` memory, up to all that the device has. In a
        ``cooperative`` launch all blocks run at once, so the grid can synchronize. ``cluster`` groups that many blocks,
        which can then reach each other's shared memory; the grid still counts blocks.
        """
        if stream is not None:
            target = resolve(stream, self.device)._open()
            current = target.context.current
            if (previous := current.get()) is not target:
                try:
                    current.stream = stream._issued()
                    return self.launch(
                        grid, block, *arguments, shared_memory=shared_memory, cooperative=cooperative, cluster=cluster
                    )
                finally:
                    current.stream = previous
        facts = self._facts
        shape = facts.geometry.known(grid, block, shared_memory, cooperative, cluster)
        if shape is None or _counters.listeners or not facts.latest(self, shape, arguments):
            self._launch_anew(shape, (grid, block, shared_memory, cooperative, cluster), arguments)
        return None

    def _launch_anew(self, shape: Any, given: tuple[Any, ...], arguments: Sequence[Any]) -> None:
        """Launch with a shape, or with kinds of arguments, that differ from the latest."""
        facts, kinds = self._facts, _relaunch.kinds_of(arguments)
        if (relaunch := facts.relaunches.get(kinds)) is not None and not _counters.listeners:
            if shape is None:
                function = self._function()
                configuration = self._geometry.configure(function, *given)
                if 0 not in configuration.grid:
                    shape = self._geometry.remember(given, configuration, function.module.context.cuda)
            if shape is not None and relaunch(self, shape, arguments):
                facts.latest = relaunch
                return
        configuration, checked = self._geometry.configure(self._function(), *given), self._check_all(arguments)
        if 0 not in configuration.grid:
            submit(self, configuration, checked)
        if relaunch is None and facts.parameters is not None:
            if len(facts.relaunches) >= _KINDS_KEPT:
                facts.relaunches.clear()
            facts.relaunches[kinds] = _relaunch.make(self, arguments, facts.parameters)

    def attribute(self, name: str) -> int:
        """Return a ``CU_FUNC_ATTRIBUTE_*``, named without that prefix: ``kernel.attribute("num_regs")``."""
        return self._function().attribute(_attribute_name(name))

    def set_attribute(self, name: str, value: int) -> None:
        """Set an attribute, such as ``"preferred_shared_memory_carveout"``. A launch sets those that it needs."""
        function = self._function()
        value = whole_number(value, "an attribute's value", -1)
        try:
            function.set_attribute(_attribute_name(name), value)
        except (DriverError, OverflowError) as error:
            raise ArgumentError(f"{name!r} of {self.name!r} is read-only, or cannot be {value}: {error}") from None
        self._geometry.refresh(function)

    def occupancy(self, block: Dimensions, shared_memory: int = 0) -> Occupancy:
        """Tell how many blocks of this size run at once."""
        return self._geometry.occupancy(self._function(), block, shared_memory)

    def best_occupancy(self, shared_memory: int | Callable[[int], int] = 0, max_block: int | None = None) -> Occupancy:
        """Find the largest size of block that runs the most threads at once.

        ``shared_memory`` is a block's bytes, or a function from its number of threads to them.
        """
        return self._geometry.best_occupancy(self._function(), shared_memory, max_block)

    def available_shared_memory(self, block: Dimensions, blocks_per_multiprocessor: int = 1) -> int:
        """Return the most ``shared_memory`` with which that many blocks still run on each multiprocessor."""
        return self._geometry.available_shared(self._function(), block, blocks_per_multiprocessor)

    def max_cluster_size(self, block: Dimensions, shared_memory: int = 0) -> int:
        """Return the most blocks that a cluster can have on this device. Up to 8 work on any that has clusters."""
        return self._geometry.largest_cluster(self._function(), block, shared_memory)

    def max_active_clusters(self, cluster: Dimensions, block: Dimensions, shared_memory: int = 0) -> int:
        """Tell how many such clusters run at once."""
        return self._geometry.active_clusters(self._function(), cluster, block, shared_memory)

    def _function(self) -> Function:
        return Function(self.module._activated(), self.name, self._facts.handle)

    def _check_all(self, arguments: Sequence[Any]) -> list[Parts]:
        parameters = self._facts.parameters
        if parameters is None:
            parameters = [Parameter()] * len(arguments)
        if len(arguments) != len(parameters):
            raise ArgumentTypeError(f"{self.name!r} takes {len(parameters)} arguments, but got {len(arguments)}")
        return [self._check(index, *pair) for index, pair in enumerate(zip(arguments, parameters, strict=True))]

    def _check(self, index: int, argument: Any, parameter: Parameter) -> Parts:
        where = f"argument {index + 1} of {self.name!r}"
        if isinstance(argument, Struct):
            _structs.check_size(argument.dtype, parameter, where)
            parts = argument._parts(self._members(index, argument.dtype, where, True), where)
        elif _arguments.is_reference(argument):
            parts = [(0, _arguments.reference_value(argument, parameter, where))]
        else:
            parts = [(0, Value(_arguments.scalar_bytes(argument, parameter, where)))]
            if isinstance(argument, np.void) and argument.dtype.names:
                self._members(index, argument.dtype, where, False)
        for _, value in parts:
            self._check_device(value, where)
        return parts

    def _members(self, index: int, dtype: np.dtype[Any], where: str, all_named: bool) -> dict[str, Parameter]:
        """Check a struct's layout, if the source is at hand, and return its members."""
        known, key = self._facts.members, (index, dtype, all_named)
        if (members := known.get(key)) is None:
            if (declarations := self.module._declarations) is not None:
                members = declarations.members(self.name, index, [path for path, *_ in _structs.fields_of(dtype)])
            if members is not None:
                _structs.check_layout(dtype, members, where, all_named)
            if len(known) >= _KINDS_KEPT:
                known.clear()
            members = known[key] = members or {}
        return members

    def _check_device(self, value: Value, where: str) -> None:
        for _, array in value.arrays:
            if array.device != self._home:
                raise DeviceError(f"{where} is on {array.device}, but the kernel is on {self._home}; move it there")
        if value.context is not None and value.context is not self.module._open().context:
            raise DeviceError(f"{where} is not of the present context of {self._home}, where the kernel is")

    def __repr__(self) -> str:
        return f"<Kernel {self.name!r} on {self.device}>"


def _attribute_name(name: str) -> str:
    known = _settings.members(status.driver().CUfunction_attribute, "CU_FUNC_ATTRIBUTE_")
    return as_choice(str(name).lower(), "a kernel's attribute", known).upper()
