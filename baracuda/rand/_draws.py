"""One call of a generator's method: its device, the shape of its result, and the draws that it records."""

from collections.abc import Callable
from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray, record
from baracuda._array.elementwise import assign, blank, check_writable
from baracuda._array.operands import common_engine
from baracuda._array.transfer import upload
from baracuda._compiler.layout import Layout, Shape, broadcast_shapes, intern
from baracuda._engine.devices import get_engine
from baracuda._engine.engine import Engine
from baracuda._routines.arguments import as_shape, check_fits, never_scalar, relabel
from baracuda.dtypes import FLOAT64, DType
from baracuda.errors import ArgumentError, DTypeError, ShapeError
from baracuda.rand._replays import key_offset
from baracuda.rand._samplers import EXPONENTIAL, GAMMA, NORMAL, POISSON, UNIFORM, Sampler, site_of

Reserve = Callable[[int], tuple[int, int, int]]
_ARRAYS = (DeviceArray, np.ndarray)


def engine_for(device: str | None, *parameters: Any) -> Engine:
    """Return the engine of the parameters that are on a device, or else that of ``device``."""
    placed = any(isinstance(each, DeviceArray) for each in parameters)
    return common_engine(parameters) if placed else get_engine(device)


class Draws:
    """``parameters`` are scalars and arrays. The result goes to their device, or else to ``device``."""

    __slots__ = ("_reserve", "_sized", "engine", "shape")

    def __init__(self, reserve: Reserve, device: str | None, size: Any, *parameters: Any) -> None:
        self._reserve = reserve
        self._sized = size is not None
        arrays = [each for each in parameters if isinstance(each, _ARRAYS)] if parameters else []
        self.engine = engine_for(device, *arrays) if arrays else get_engine(device)
        self.shape: Shape = broadcast_shapes([each.shape for each in arrays]) if arrays else ()
        if size is not None:
            shape = as_shape(size)
            if self.shape and broadcast_shapes([shape, self.shape]) != shape:
                raise ShapeError(f"size {shape} is not compatible with parameters that broadcast to shape {self.shape}")
            self.shape = shape

    def sample(
        self, sampler: Sampler, *parameters: Any, dtype: DType | None = None, positions: DeviceArray | None = None
    ) -> DeviceArray:
        """Record a draw, cast to ``dtype``. Given ``positions``, which count from zero, elements share numbers."""
        out = check_fits(intern(self.engine, sampler.dtype if dtype is None else dtype, self.shape))
        if not out.size:
            return blank(out)
        operands: list[Any] = []
        for parameter, wanted in zip(parameters, sampler.parameters, strict=True):
            if isinstance(parameter, np.ndarray) and parameter.ndim:
                parameter = upload(parameter, self.engine)
            elif not isinstance(parameter, DeviceArray):
                parameter = float(parameter) if wanted is FLOAT64 else int(parameter)
            operands.append(parameter)
        offset = key_offset(self.engine)
        key, low, high = self._reserve(-(-(out if positions is None else positions).size >> sampler.shift))
        layouts: list[Layout | None] = []
        buffers, offsets, scalars = [], [0], []
        for each in positions, key if offset is None else offset + key, low, high, *operands:
            if isinstance(each, DeviceArray):
                layouts.append(each._layout)
                buffers.append(each._buffer)
                offsets.append(each._offset)
            else:
                layouts.append(None)
                scalars.append(each)
        site = site_of(sampler, out, *layouts)
        return record(site, tuple(buffers), tuple(offsets), tuple(scalars[positions is None :]))

    def uniform(self, dtype: DType = FLOAT64) -> DeviceArray:
        return self.sample(UNIFORM[dtype])

    def normal(self, dtype: DType = FLOAT64) -> DeviceArray:
        return self.sample(NORMAL[dtype])

    def exponential(self, dtype: DType = FLOAT64) -> DeviceArray:
        """In float64 it is never zero or infinite, so it also stands for the logarithm of a uniform number."""
        return self.sample(EXPONENTIAL[dtype])

    def gamma(self, shape: Any) -> DeviceArray:
        return self.sample(GAMMA, shape)

    def chisquare(self, df: Any, nonc: Any = None) -> DeviceArray:
        return self.gamma(df / 2 if nonc is None else self.sample(POISSON, nonc / 2) + df / 2) * 2.0

    def fill(self, out: Any, dtype: DType) -> None:
        """Take the shape and device of ``out``, if there is one, which must suit the call as NumPy requires."""
        if out is None:
            return
        check_writable(out)
        if not (out._layout.c_contiguous or out._layout.f_contiguous):
            raise ArgumentError(
                "the output must be contiguous; assign to a view instead: `out[...] = rng.random(shape)`"
            )
        if out.dtype != dtype:
            raise DTypeError(f"the output has dtype {out.dtype}, and the draw {dtype}; pass dtype=")
        if (self.shape if self._sized else broadcast_shapes([self.shape, out.shape])) != out.shape:
            raise ShapeError(f"the output has shape {out.shape}, but the size or the parameters have {self.shape}")
        self.shape, self.engine = out.shape, out._layout.engine

    def done(self, result: DeviceArray, out: Any = None) -> DeviceArray:
        """Return a new array as the call's result. With no axes and no ``size``, it stands for a scalar."""
        if out is not None:
            assign(out, result)
            return out
        return never_scalar(result) if self._sized else relabel(result, result._layout)
