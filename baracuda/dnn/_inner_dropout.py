"""Dropout inside a larger operation, whose backward pass draws the same masks again instead of storing them.

One key is drawn for the call. It stays on the device, where cuDNN can read it and a graph's replay can change it.
"""

from typing import Any

from baracuda._array.core import DeviceArray
from baracuda._engine.engine import Engine
from baracuda.dnn._masks import Mask
from baracuda.dtypes import UINT64
from baracuda.errors import ArgumentError
from baracuda.rand import default_rng, get_bit_generator
from baracuda.rand._draws import Draws
from baracuda.rand._samplers import BITS_64


def draw_key(engine: Engine, seed: Any) -> DeviceArray:
    """``seed`` is what ``default_rng`` takes, except that None stands for the stream of ``bc.random``'s functions."""
    stream = get_bit_generator() if seed is None else default_rng(seed).bit_generator
    return Draws(stream._reserve, engine.name, ()).sample(BITS_64, dtype=UINT64)


def draw_key_again(engine: Engine, seed: Any) -> DeviceArray:
    """Return the key that a forward pass drew, for a backward pass that was given nothing saved."""
    if not hasattr(seed, "__index__"):
        raise ArgumentError(
            "with dropout, the backward pass must drop what the forward one did: pass it `saved`, from a call with "
            "save=True, or give both the same integer as `seed`"
        )
    return draw_key(engine, seed)


def dropped(x: DeviceArray, p: float, key: DeviceArray | None, number: int) -> DeviceArray:
    """Zero elements with probability ``p`` and scale the rest. Each ``number`` gives the key another mask."""
    return x if key is None else x * Mask(x._layout.engine, x.shape, p, key, 0, number).factors(x.dtype)
