"""Transforms that are planned once, and run many times."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.exchange import card_of
from baracuda._array.operands import as_ndarray, overlaps
from baracuda._compiler.layout import Layout, Shape
from baracuda._engine.devices import get_engine
from baracuda._engine.engine import Engine
from baracuda._routines.arguments import as_engines, as_output, as_shape, check_cast, check_fits, deliver
from baracuda._routines.conversion import as_array, cast, where_it_is
from baracuda.cuda._handle import Handle
from baracuda.dtypes import DType, as_dtype
from baracuda.errors import ArgumentError, ArgumentTypeError, DeviceError, DTypeError, ReadOnlyError, ShapeError
from baracuda.fft._arguments import scale_of, scipy_passes
from baracuda.fft._callbacks import Callback, WithCallbacks
from baracuda.fft._calls import Call, complex_calls, order_of, real_call
from baracuda.fft._problem import Problem
from baracuda.fft._procedure import FFT, TO_REAL, prepare
from baracuda.fft._recording import Form, transform
from baracuda.fft._terms import COMPLEX, converted


class Plan(Handle[Any]):
    """A transform along ``axes``, by default all, of signals of one shape and dtype. Call it to run it.

    A complex ``dtype`` plans ``fftn``, or with ``inverse``, ``ifftn``. A real one plans ``rfftn`` or ``irfftn``. So
    ``shape`` and ``dtype`` are those of the input of a forward plan, and of the output of an inverse one. What cuFFT
    prepares is made now, and kept until ``close()``.

    ``load`` and ``store`` are each a ``Callback``, or just its source. ``devices`` lists GPUs that share the work.
    """

    def __init__(
        self,
        shape: Any,
        dtype: Any,
        axes: Any = None,
        norm: str | None = None,
        *,
        inverse: bool = False,
        load: Callback | str | None = None,
        store: Callback | str | None = None,
        device: Any = None,
        devices: Sequence[Any] | None = None,
    ) -> None:
        shape, dtype = as_shape(shape), as_dtype(dtype)
        if dtype not in COMPLEX and dtype not in COMPLEX.values():
            raise DTypeError(f"a plan transforms float32, float64, complex64 or complex128, not {dtype}")
        passes = scipy_passes(shape, None, axes)
        if not passes:
            raise ShapeError(f"a plan needs at least one axis to transform, and has shape {shape} and axes {axes}")
        scale = scale_of(norm, bool(inverse), math.prod([n for _, n in passes]))
        load, store = (each if each is None or isinstance(each, Callback) else Callback(each) for each in (load, store))
        engines = _engines(device, devices, load, store)
        self._problem = Problem(engines[0], shape, dtype, tuple([axis for axis, _ in passes]), bool(inverse), scale)
        several = len(engines) > 1 and math.prod(shape) > 0 and card_of(engines[0]) is not None
        if load or store:
            if len(engines) > 1:
                raise ArgumentError("cuFFT has no callbacks for a plan on several devices")
            self._resource = WithCallbacks(self._problem, load, store)
        elif several:
            from baracuda.fft._spreading import OnSeveralGpus

            self._resource = OnSeveralGpus(self._problem, engines)
        else:
            self._resource = _Plain(self._problem)
        self._several = several
        self._input: Layout = self._resource.input
        self._output: Layout = self._resource.output

    @property
    def input_shape(self) -> Shape:
        """The shape that a call takes."""
        return self._input.shape

    @property
    def input_dtype(self) -> DType:
        """The dtype that a call takes."""
        return self._input.dtype

    @property
    def output_shape(self) -> Shape:
        """The shape that a call gives."""
        return self._output.shape

    @property
    def output_dtype(self) -> DType:
        """The dtype that a call gives."""
        return self._output.dtype

    @property
    def device(self) -> str:
        """Where its input and output are: the first, if it has several devices."""
        return self._problem.engine.name

    def __call__(self, x: Any, out: Any = None) -> Any:
        """Return the transform of ``x``, C-ordered, or write it to ``out``, which may be ``x`` or an ndarray."""
        runner = self._open()
        x = self._operand(x)
        if out is not None:
            out = self._target(out)
        if not self._several:
            x = as_array(x, self._input.engine)
            if not x._layout.c_contiguous:
                x = cast(x, x.dtype, "C")
        if not isinstance(out, np.ndarray):
            result = runner(x, out)
            return result if result is out else deliver(result, out)
        if self._several:
            runner.to_host(x, out)
        else:
            out[...] = runner(x, None).get()
        return out

    def _operand(self, x: Any) -> Any:
        wanted = self._input
        if type(x) is DeviceArray and x._layout is wanted:
            return x
        typed, x = hasattr(x, "dtype"), where_it_is(x)
        if not typed and np.can_cast(x.dtype, wanted.dtype, "same_kind"):
            x = converted(x, wanted.dtype) if isinstance(x, DeviceArray) else as_ndarray(x, wanted.dtype)
        if x.shape != wanted.shape:
            raise ShapeError(f"this plan takes shape {wanted.shape}, not {x.shape}")
        if as_dtype(x.dtype) != wanted.dtype:
            raise DTypeError(f"this plan takes {wanted.dtype}, not {x.dtype}; use astype")
        return self._here(x) if isinstance(x, DeviceArray) else as_ndarray(x, wanted.dtype)

    def _target(self, out: Any) -> Any:
        if not isinstance(out, np.ndarray):
            out = self._here(as_output(out))
        elif not out.flags.writeable:
            raise ReadOnlyError("output array is read-only")
        if out.shape != self._output.shape:
            raise ShapeError(f"the output has shape {out.shape}, but this plan gives {self._output.shape}")
        check_cast(self._output.dtype, out.dtype, "same_kind")
        return out

    def _here(self, array: DeviceArray) -> DeviceArray:
        if array._layout.engine is not self._input.engine:
            raise DeviceError(f"the plan is for {self.device}, and an array is on {array.device}; use to_device")
        return array

    def _release(self, resource: Any) -> None:
        if self._several:
            resource.close()

    def __repr__(self) -> str:
        sides = " to ".join(f"{side.dtype} {side.shape}" for side in (self._input, self._output))
        direction = "inverse" if self._problem.inverse else "forward"
        return f"<{direction} Plan from {sides} along axes {self._problem.axes} on {self.device}>"


def _engines(device: Any, devices: Any, *callbacks: Callback | None) -> list[Engine]:
    if devices is None:
        arrays = [array for each in callbacks if each for array in each._arrays if isinstance(array, DeviceArray)]
        return [arrays[0]._layout.engine if arrays and device is None else get_engine(device)]
    if device is not None:
        raise ArgumentError("pass device or devices, not both")
    if isinstance(devices, str) or not np.iterable(devices):
        raise ArgumentTypeError(f"devices must be a list, such as ['cuda:0', 'cuda:1'], not {devices!r}")
    return as_engines(devices)


class _Plain:
    """One way to run a plan: as the functions do, while it holds the plans that they would look up."""

    def __init__(self, problem: Problem) -> None:
        self.input, self.output = values, out = tuple(map(check_fits, problem.sides()))
        engine, form, axes = problem.engine, problem.form, problem.axes
        spectrum, order = values if problem.inverse else out, order_of(values) if values.size else []
        if form is Form.FROM_REAL and problem.shape[axes[-1]] == 1:
            form = Form.COMPLEX
        self._dtype = spectrum.dtype if form is Form.COMPLEX else values.dtype
        self._settings = (form, problem.passes, problem.inverse, problem.scale)

        steps: list[tuple[Call, Layout, Layout]] = []
        if form is not Form.COMPLEX and axes[-1] in order:
            call = real_call(order, axes, axes[-1], problem.shape, problem.dtype)
            steps.append((call, out, values))
            order, axes = order if problem.inverse else call.order, tuple(call.others(axes))
        steps += [(call, spectrum, spectrum) for call in complex_calls(order, axes, spectrum.shape, spectrum.dtype)]
        folded = [[call.folded(engine, side.dtype, side.shape) for side in sides] for call, *sides in steps]
        self._kept = [prepare(target, source) for target, source in folded]

        # With nothing to do before or after a single call, that call can write to ``out``.
        self._direct: tuple[Any, ...] | None = None
        whole = len(steps) == 1 and steps[0][0].order == sorted(steps[0][0].order)
        if whole and (folded[0][0].dtype, folded[0][1].dtype) == (out.dtype, values.dtype):
            if form is Form.TO_REAL:
                self._direct = (TO_REAL, *folded[0], problem.scale, False)
            elif problem.scale == 1:
                self._direct = (FFT, *folded[0], problem.inverse)

    def __call__(self, x: DeviceArray, out: DeviceArray | None) -> DeviceArray:
        fits = out is not None and out.dtype == self.output.dtype and out._layout.c_contiguous
        if self._direct is None or out is None or not fits or overlaps(out, x):
            return transform(converted(x, self._dtype), None, *self._settings)
        procedure, target, source, *settings = self._direct
        primitives.call_into(procedure, out._view(target), (x._view(source),), *settings)
        return out
