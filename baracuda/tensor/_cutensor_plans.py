"""cuTENSOR's handle and plans, and its plan cache on disk."""

import contextlib
import ctypes
import os
import tempfile
from collections.abc import Callable, Sequence
from ctypes import byref, c_int32, c_int64, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from baracuda import _disk_cache, dtypes
from baracuda._array.primitives import accumulator
from baracuda._backends.cuda.card import Card
from baracuda._backends.cuda.matmul import DATA_TYPES
from baracuda._backends.protocol import Task
from baracuda._compiler.layout import Layout, Shape
from baracuda._driver import device
from baracuda._driver.device import Context
from baracuda._driver.libraries import LibraryObject, per_device, runtime_stream
from baracuda.bindings import cutensor
from baracuda.bindings.cutensor import Algo, JitMode, Operator, PlanAttribute, WorksizePreference, check

_PLANS_KEPT = 64
_PLANS_ON_DISK = 1024


class Tensor(NamedTuple):
    modes: tuple[int, ...]
    shape: Shape
    strides: Shape


def restore(key: str, read: Callable[[bytes], Any]) -> None:
    """Have ``read(path)`` take the file that was saved under ``key``, unless that is absent or damaged.

    cuTENSOR only sees a private copy, so the cache's checksums, atomic writes and limit on size all hold.
    """
    if (data := _disk_cache.load(key)) is not None:
        with contextlib.suppress(OSError), tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "plans")).write_bytes(data)
            read(os.fsencode(path))


def save(key: str, write: Callable[[bytes], int]) -> None:
    """Keep under ``key`` the file that ``write(path)`` makes, if its status is zero and the disk allows."""
    with contextlib.suppress(OSError), tempfile.TemporaryDirectory() as folder:
        if not write(os.fsencode(path := Path(folder, "plans"))):
            _disk_cache.store(key, path.read_bytes())


class Handle(LibraryObject):
    """A ``cutensorHandle_t``. It has no stream of its own, and the device's lock keeps it to one thread at a time."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        library, action = cutensor.library(), "starting cuTENSOR"
        self._as_parameter_ = self.create(library.cutensorCreate, library.cutensorDestroy, check, action)
        check(library.cutensorHandleResizePlanCache(self, _PLANS_ON_DISK), action)
        # cuTENSOR refuses a cache that differs in any of these.
        versions = library.cutensorGetVersion(), library.cutensorGetCudartVersion()
        hardware = device.architecture(context.ordinal), device.attribute(context.ordinal, "MULTIPROCESSOR_COUNT")
        self._key = _disk_cache.key("cutensor plans", *map(str, versions + hardware))
        restore(self._key, lambda path: library.cutensorHandleReadPlanCacheFromFile(self, path, byref(c_uint32())))

    def save_plans(self) -> None:
        save(self._key, lambda path: cutensor.library().cutensorHandleWritePlanCacheToFile(self, path))


_handle_of = per_device(Handle, 1)


class Plan(LibraryObject):
    """The plan of ``out = a * b``, for the tensors ``(a, b, out)``."""

    def __init__(self, context: Context, dtype: dtypes.DType, tensors: tuple[Tensor, ...], alignment: int) -> None:
        super().__init__(context)
        self._library = library = cutensor.library()
        self._handle = handle = _handle_of(context)()
        self._zero_and_one = np.arange(2, dtype=accumulator(dtype))
        data_type, precision = DATA_TYPES[dtype], f"{np.finfo(accumulator(dtype)).bits}F"
        action = f"planning a contraction of shapes {tensors[0].shape} and {tensors[1].shape} in {dtype}"

        def create(name: str, kind: str, *arguments: Any) -> c_void_p:
            made = c_void_p()
            check(getattr(library, f"cutensorCreate{name}")(handle, byref(made), *arguments), action)
            self.own(getattr(library, f"cutensorDestroy{kind}"), made)
            return made

        def described(tensor: Tensor) -> tuple[c_void_p, Any]:
            extents = len(tensor.shape), _array(c_int64, tensor.shape), _array(c_int64, tensor.strides)
            descriptor = create("TensorDescriptor", "TensorDescriptor", *extents, data_type, alignment)
            return descriptor, _array(c_int32, tensor.modes)

        a, b, out = map(described, tensors)
        operands = (*a, Operator.IDENTITY, *b, Operator.IDENTITY, *out, Operator.IDENTITY, *out)
        operation = create("Contraction", "OperationDescriptor", *operands, cutensor.compute_descriptor(precision))
        preference = create("PlanPreference", "PlanPreference", Algo.DEFAULT, JitMode.NONE)
        nbytes = c_uint64()
        wanted = WorksizePreference.DEFAULT
        check(library.cutensorEstimateWorkspaceSize(handle, operation, preference, wanted, byref(nbytes)), action)
        self._as_parameter_ = create("Plan", "Plan", operation, preference, nbytes.value)
        required = PlanAttribute.REQUIRED_WORKSPACE
        check(library.cutensorPlanGetAttribute(handle, self, required, byref(nbytes), ctypes.sizeof(nbytes)), action)
        self.workspace = nbytes.value
        handle.save_plans()

    def execute(self, out: int, a: int, b: int, workspace: int, stream: int) -> None:
        zero = self._zero_and_one.ctypes.data
        one = zero + self._zero_and_one.itemsize
        operands = one, a, b, zero, out, out, workspace if self.workspace else 0, self.workspace
        check(self._library.cutensorContract(self._handle, self, *operands, stream), "contracting")


def _array(element: Any, values: Sequence[int]) -> Any:
    return (element * max(len(values), 1))(*values)


_plans_of = per_device(Plan, _PLANS_KEPT)


def plan_contraction(card: Card, layouts: Sequence[Layout], modes: Sequence[tuple[int, ...]], alignment: int) -> Task:
    """Plan for ``(a, b, out)``, to be run as ``run(out, a, b, scratch)``. The task finds its plan anew at each run."""
    tensors = tuple([Tensor(term, each.shape, each.strides) for term, each in zip(modes, layouts, strict=True)])
    key = layouts[0].dtype, tensors, alignment
    card.context.bind()
    plans = _plans_of(card.context)
    workspace = plans(*key).workspace

    def run(out: int, a: int, b: int, scratch: int) -> None:
        plan = plans(*key)
        if plan.workspace > workspace:  # it was dropped from the cache, and cuTENSOR chose differently this time
            larger = card.allocate(plan.workspace)
            scratch = larger.ptr
        plan.execute(out, a, b, scratch, runtime_stream(card.stream))

    return Task(run, workspace)
