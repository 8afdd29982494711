"""The transform of ``_callbacks`` through cuFFT, with the callbacks linked into its kernels."""

import ctypes
import functools
from collections.abc import Sequence

import numpy as np

from baracuda._backends.cuda.card import Card
from baracuda._backends.protocol import Task
from baracuda._compiler.layout import Layout
from baracuda._driver import nvrtc
from baracuda._driver.device import Context, architecture
from baracuda._driver.module import Function, Module
from baracuda._rounding import ceil_div
from baracuda.bindings import cufft, cufftxt
from baracuda.bindings.cufft import Status
from baracuda.bindings.cufftxt import CallbackType
from baracuda.cuda._compile import compile_source
from baracuda.errors import CompileError, CufftError
from baracuda.fft._cuda import CufftPlan, Geometry, aligned_size, direction_of, geometry_of, plan_cache
from baracuda.fft._procedure import MAX_ADDRESSES

_ELEMENTS = {"R": "REAL", "C": "COMPLEX", "D": "REAL_DOUBLE", "Z": "COMPLEX_DOUBLE"}
_THREADS = 256


def compile_callback(source: str, arch: str, linked: bool = True) -> bytes:
    """Return LTO-IR for cuFFT to link, or else a kernel that runs the callback on every element."""
    options = ("-dlto", "--relocatable-device-code=true", "-DBC_FFT_LINKED") if linked else ()
    return compile_source(source, arch=arch, options=(*nvrtc.EXACT_OPTIONS, *options))


class CallbackPlan:
    """``kernels`` is empty, unless cuFFT takes no callbacks at these lengths, and they run before and after it."""

    def __init__(self, context: Context, geometry: Geometry, sources: Sequence[str]) -> None:
        arch = architecture(context.ordinal)
        self._images = [compile_callback(source, arch) for source in sources]
        # The argument of a callback is fixed for the life of the plan, so it is a table that each run fills.
        self.addresses = context.pool.allocate(8 * MAX_ADDRESSES, context.current.stream)
        self._argument = ctypes.c_void_p(self.addresses.ptr)
        self.kernels: list[Function] = []
        try:
            self.transform = CufftPlan(context, geometry, functools.partial(self._attach, geometry))
        except CufftError as error:
            if error.status == Status.NVJITLINK_FAILURE:
                raise CompileError(
                    f"cuFFT could not link the callbacks of {geometry}: they must define all that they call, and "
                    "nvJitLink must be no older than NVRTC"
                ) from None
            if error.status != Status.NOT_SUPPORTED:
                raise
            self.kernels = [Module(context, compile_callback(each, arch, False)).function("run") for each in sources]
            self.transform = CufftPlan(context, geometry)

    def _attach(self, geometry: Geometry, raw: int) -> None:
        attach = cufftxt.function("cufftXtSetJITCallback")
        source, target = geometry.type.name.split("2")
        sides = (b"bc_fft_load", f"LD_{_ELEMENTS[source]}"), (b"bc_fft_store", f"ST_{_ELEMENTS[target]}")
        for image, (name, kind) in zip(self._images, sides, strict=True):
            result = attach(raw, name, image, len(image), CallbackType[kind], ctypes.byref(self._argument))
            cufft.check(result, f"attaching a callback to {geometry}")


callback_plans_of = plan_cache(CallbackPlan)


def plan_with_callbacks(card: Card, out: Layout, values: Layout, inverse: bool, sources: tuple[str, ...]) -> Task:
    """The layouts are those of the scratch that cuFFT is given. ``run`` takes the callbacks' arrays too."""
    geometry, direction = geometry_of(out, values), direction_of(out, values, inverse)
    card.context.bind()
    plans = callback_plans_of(card.context)
    workspace = aligned_size(plans(geometry, sources).transform.workspace)
    end_of_input = workspace + aligned_size(values.nbytes)

    def launch(plan: CallbackPlan, side: int, memory: int, count: int) -> None:
        arguments = (ctypes.c_uint64 * 3)(memory, count, plan.addresses.ptr)
        card.launcher(plan.kernels[side], ceil_div(count, _THREADS), _THREADS, arguments)()

    def run(target: int, source: int, *others: int) -> None:
        plan = plans(geometry, sources)
        *arrays, scratch = others
        loaded, results = scratch + workspace, scratch + end_of_input
        card.acquire(plan.addresses)
        card.upload(plan.addresses.ptr, np.array([source, target, *arrays], np.uint64))
        if plan.kernels:
            launch(plan, 0, loaded, values.size)
        plan.transform.execute(card, scratch, workspace, loaded, results, *direction)
        if plan.kernels:
            launch(plan, 1, results, out.size)

    return Task(run, end_of_input + out.nbytes, 1 + len(plans(geometry, sources).kernels))
