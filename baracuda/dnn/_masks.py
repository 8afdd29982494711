"""Random masks that are a function of a key and a counter, so that they can be computed again instead of stored."""

import math
from typing import Any, NamedTuple

from baracuda._array.core import DeviceArray, record
from baracuda._array.elementwise import blank
from baracuda._compiler.layout import Shape, intern
from baracuda._engine.engine import Engine
from baracuda._routines.searching import where
from baracuda.blas._replay import replayed
from baracuda.dtypes import FLOAT32, DType
from baracuda.rand import default_rng, get_bit_generator
from baracuda.rand._replays import key_offset
from baracuda.rand._samplers import UNIFORM, site_of

_SAMPLER = UNIFORM[FLOAT32]


class Mask(NamedTuple):
    """It drops the elements at which ``random(shape, float32)``, drawn from the same stream, is below ``p``."""

    engine: Engine
    shape: Shape
    p: float
    key: Any  # an array, if it was drawn in a graph, each of whose replays has its own
    low: int
    high: int

    @classmethod
    def draw(cls, seed: Any, engine: Engine, shape: Shape, p: float) -> "Mask":
        """``seed`` is as for ``default_rng``, except that None stands for the stream of ``bc.random``'s functions."""
        stream = get_bit_generator() if seed is None else default_rng(seed).bit_generator
        key, low, high = stream._reserve(-(-math.prod(shape) >> _SAMPLER.shift))
        offset = key_offset(engine)
        return cls(engine, shape, p, key if offset is None else offset + key, low, high)

    def factors(self, dtype: DType) -> DeviceArray:
        """Return 0 for an element that is dropped, and ``1 / (1 - p)`` for the others."""
        out, key = intern(self.engine, FLOAT32, self.shape), self.key
        if not out.size:
            uniform = blank(out)
        elif isinstance(key, DeviceArray):
            site = site_of(_SAMPLER, out, None, key._layout, None, None)
            uniform = record(site, (key._buffer,), (0, key._offset), (self.low, self.high))
        else:
            uniform = record(site_of(_SAMPLER, out, None, None, None, None), (), (0,), (key, self.low, self.high))
        return _factors(uniform, self.p, dtype)


@replayed
def _factors(uniform: DeviceArray, p: float, dtype: DType) -> DeviceArray:
    return where(uniform < p, 0, dtype.type(1 / (1 - p) if p < 1 else 0))
