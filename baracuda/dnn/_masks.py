"""Random masks that are a function of a key and a counter, so that they can be computed again instead of stored."""

import math
import numbers
from typing import Any, NamedTuple

from baracuda._array.core import DeviceArray, record
from baracuda._array.elementwise import blank
from baracuda._array.replaying import replayed
from baracuda._compiler.layout import Shape, intern
from baracuda._engine.engine import Engine
from baracuda._routines.searching import where
from baracuda.dtypes import FLOAT32, UINT64, DType
from baracuda.errors import ArgumentError
from baracuda.rand import default_rng, get_bit_generator
from baracuda.rand._draws import Draws
from baracuda.rand._replays import key_offset
from baracuda.rand._samplers import BITS_64, UNIFORM, site_of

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
        key, low, high = _stream(seed)._reserve(-(-math.prod(shape) >> _SAMPLER.shift))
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


def _stream(seed: Any) -> Any:
    """``seed`` is as for ``default_rng``, except that None stands for the stream of ``bc.random``'s functions."""
    return get_bit_generator() if seed is None else default_rng(seed).bit_generator


def fixed_seed(seed: Any) -> Any:
    """Return the seed of a backward pass that was given nothing saved, if it draws what it drew going forward."""
    if not isinstance(seed, numbers.Integral):
        raise ArgumentError(
            "the backward pass cannot tell which mask dropout drew: pass it `saved`, from a call with save=True, or "
            "give both passes the same integer as `seed`"
        )
    return seed


def draw_key(engine: Engine, seed: Any) -> DeviceArray:
    """Return one key for all the masks inside a larger operation.

    It stays on the device, where cuDNN can read it and a graph's replay can change it.
    """
    return Draws(_stream(seed)._reserve, engine.name, ()).sample(BITS_64, dtype=UINT64)


def dropped(x: DeviceArray, p: float, key: DeviceArray | None, number: int) -> DeviceArray:
    """Zero elements with probability ``p`` and scale the rest. Each ``number`` gives the key another mask."""
    return x if key is None else x * Mask(x._layout.engine, x.shape, p, key, 0, number).factors(x.dtype)


@replayed
def _factors(uniform: DeviceArray, p: float, dtype: DType) -> DeviceArray:
    return where(uniform < p, 0, dtype.type(1 / (1 - p) if p < 1 else 0))
