"""Procedures with several results, which lie in the one array that a procedure fills. The last are status words."""

import functools
import importlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import assign, blank
from baracuda._array.exchange import check_library
from baracuda._backends.procedures import Procedure
from baracuda._backends.protocol import Task
from baracuda._backends.sections import sections
from baracuda._compiler.layout import Layout, intern
from baracuda._routines.arguments import check_fits, relabel
from baracuda.dtypes import UINT8

_PLANS_KEPT = 512
Parts = tuple[Layout, ...]


class _Plan(NamedTuple):
    whole: Layout
    offsets: list[int]
    task: Any  # None on the CPU


@functools.lru_cache(_PLANS_KEPT)
def _plan(module: str, name: str, parts: Parts, operands: Parts, settings: tuple[Any, ...]) -> _Plan:
    engine = parts[0].engine
    check_library(engine, "cuSOLVER")
    *offsets, total = sections(part.nbytes for part in parts)
    whole = check_fits(intern(engine, UINT8, (total,)))
    gpu = getattr(engine.backend, "gpu", None)
    if gpu is None:
        return _Plan(whole, offsets, None)
    planner = getattr(importlib.import_module(f"baracuda.solver.{module}"), f"plan_{name}")
    with engine.lock:
        gpu.activate()
        task = planner(gpu, *parts[:-1], *operands, *settings)
    info_bytes = parts[-1].nbytes

    def run(start: int, *addresses: int) -> None:
        gpu.clear(start + offsets[-1], info_bytes)
        task.run(*[start + offset for offset in offsets], *addresses)

    return _Plan(whole, offsets, task._replace(run=run))


class Packed:
    """A procedure. Its host form, and the task of ``plan_<name>`` in ``module``, take the parts and then the operands.

    The status words start at zero, and a ``LinAlgError`` from the host form sets them all. Recording plans the task,
    so that what a library lacks or refuses is raised by the statement that asks for it.
    """

    def __init__(self, name: str, host_form: Callable[..., None], module: str) -> None:
        self.host_form = host_form
        self._plan = functools.partial(_plan, module, name)
        self._procedure = Procedure(name, self._on_host, self._on_cuda)

    def _on_host(self, out: np.ndarray, *arguments: Any) -> None:
        *operands, parts, settings = arguments
        results: list[np.ndarray] = [
            np.ndarray(part.shape, part.dtype, out, offset, [step * part.dtype.itemsize for step in part.strides])
            for part, offset in zip(parts, sections(part.nbytes for part in parts), strict=False)
        ]
        results[-1][...] = 0
        try:
            self.host_form(*results, *operands, *settings)
        except np.linalg.LinAlgError:
            results[-1][...] = 1

    def _on_cuda(self, gpu: Any, out: Layout, *arguments: Any) -> Task:
        return self._plan(arguments[-2], arguments[:-2], arguments[-1]).task

    def fill(self, parts: Parts, operands: Sequence[DeviceArray], *settings: Any) -> tuple[DeviceArray, DeviceArray]:
        """Return the first of two parts, as an array that owns its memory, and the status words."""
        whole, offsets, _ = self._plan(parts, tuple([each._layout for each in operands]), settings)
        packed = primitives.call(self._procedure, whole, operands, parts, settings)
        info = packed._view(parts[1], offsets[1])
        return relabel(packed, parts[0]), info

    def update(
        self, start: DeviceArray, parts: Parts, operands: Sequence[DeviceArray], *settings: Any
    ) -> list[DeviceArray]:
        """Return views of all the parts. The first begins as a copy of ``start``, as the libraries work in place."""
        whole, offsets, _ = self._plan(parts, tuple([each._layout for each in operands]), settings)
        packed = blank(whole)
        views = [packed._view(part, at) if part.size else blank(part) for part, at in zip(parts, offsets, strict=True)]
        assign(views[0], start)
        primitives.call_into(self._procedure, packed, operands, parts, settings)
        return views
