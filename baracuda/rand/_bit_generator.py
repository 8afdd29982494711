"""The state of a stream: a key, and the counter of its next block."""

import copy
import math
import os
import threading
from typing import Any, Self

import numpy as np
from numpy.random import SeedSequence

from baracuda._routines.arguments import as_int, check_count
from baracuda._routines.conversion import asnumpy, host_data
from baracuda.dtypes import UINT64
from baracuda.errors import ArgumentError, ArgumentTypeError, translated
from baracuda.rand._draws import Draws
from baracuda.rand._samplers import BITS_64

ALGORITHM = "Philox4x32-10"
_STATE_VERSION = 1
_WORD = (1 << 64) - 1

# One lock serves every stream, since it is held for two statements. A forked child must not inherit it held.
_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


class BitGenerator:
    """A stream of Philox4x32-10. ``seed`` is None for a fresh one, integers that are not negative, or a SeedSequence.

    Threads may share one: no two draws get the same numbers.
    """

    __module__ = "baracuda.rand"
    capsule = None  # Dask knows a bit generator by this name. NumPy's holds functions in C, which this has none of
    _family = 0  # which of a seed's streams this class takes

    def __init__(self, seed: Any = None) -> None:
        self._seed(seed)

    def _seed(self, seed: Any) -> None:
        if not isinstance(seed, SeedSequence):
            with translated():
                seed = SeedSequence(_entropy(seed))
        key, high = seed.generate_state(2 * self._family + 2, np.uint64)[-2:].tolist()
        with _lock:
            self._key, self._counter = key, high << 64
            self._seed_seq: SeedSequence | None = seed

    def _reserve(self, blocks: int) -> tuple[int, int, int]:
        """Take the next blocks, and return the key and the low and high halves of the first one's counter."""
        with _lock:
            key, counter = self._key, self._counter
            self._counter = counter & ~_WORD | counter + blocks & _WORD
        return key, counter & _WORD, counter >> 64

    @property
    def seed_seq(self) -> SeedSequence | None:
        """What it was seeded from, unless it was given a key."""
        return self._seed_seq

    @property
    def state(self) -> dict[str, Any]:
        """A dict of strings and integers. Assign it to any bit generator, in any later release, to go on from here."""
        with _lock:
            position = {"key": self._key, "counter": self._counter}
        return {"bit_generator": ALGORITHM, "version": _STATE_VERSION, "state": position}

    @state.setter
    def state(self, state: dict[str, Any]) -> None:
        if not isinstance(state, dict):
            raise ArgumentTypeError(f"state must be a dict from a bit generator's `state`, not {type(state).__name__}")
        if state.get("bit_generator") != ALGORITHM:
            raise ArgumentError(
                f"state must be for {ALGORITHM}, and this one is for {state.get('bit_generator')!r}. "
                "NumPy's streams cannot be continued here; seed again"
            )
        if state.get("version") != _STATE_VERSION:
            raise ArgumentError(
                f"this state has version {state.get('version')!r}, and this Baracuda reads up to {_STATE_VERSION}; "
                "upgrade it"
            )
        position = state.get("state")
        if not isinstance(position, dict) or not {"key", "counter"} <= position.keys():
            raise ArgumentError(f"state['state'] must hold a key and a counter, not {position!r}")
        key, counter = _unsigned("key", position["key"], 64), _unsigned("counter", position["counter"], 128)
        with _lock:
            self._key, self._counter = key, counter

    def advance(self, delta: int) -> Self:
        """Skip this many blocks of 128 bits, each of which is two float64 or four float32, and return this stream."""
        delta = as_int(delta)
        with _lock:
            self._counter = (self._counter + delta) % (1 << 128)
        return self

    def jumped(self, jumps: int = 1) -> Self:
        """Return a copy that is ``jumps * 2**64`` blocks ahead, and so never meets this stream."""
        return copy.deepcopy(self).advance(as_int(jumps) << 64)

    def spawn(self, n_children: int) -> list[Self]:
        """Return new streams that are independent of this one, of each other, and of those spawned before."""
        if self._seed_seq is None:
            raise ArgumentTypeError("a stream that was given a key cannot spawn; use jumped(), or give it a seed")
        if as_int(n_children) < 0:
            raise ArgumentError(f"n_children must be non-negative, not {n_children}")
        with _lock, translated():
            seeds = self._seed_seq.spawn(check_count(as_int(n_children), "streams"))
        return [type(self)(each) for each in seeds]

    def random_raw(self, size: Any = None, output: bool = True) -> Any:
        """Return the next bits as uint64 on the default device, or if not ``output`` skip them."""
        draws = Draws(self._reserve, None, size)
        if output:
            return draws.done(draws.sample(BITS_64, dtype=UINT64))
        self._reserve(math.prod(draws.shape) + 1 >> 1)
        return None

    def __reduce__(self) -> tuple[Any, ...]:
        from baracuda.rand._pickling import reduce

        return reduce(self)


def _entropy(seed: Any) -> Any:
    """Read the parts of a seed that are on a device, each by itself, since the others may exceed any dtype."""
    if type(seed) in (list, tuple):
        return type(seed)(map(_entropy, seed))
    return asnumpy(seed).tolist() if hasattr(seed, "device") and host_data(seed) is None else seed


def _unsigned(name: str, value: Any, bits: int) -> int:
    value = as_int(value)
    if not 0 <= value < 1 << bits:
        raise ArgumentError(f"{name} must be from 0 to 2**{bits} - 1, not {value}")
    return value


class Philox(BitGenerator):
    """A stream from a seed, or from a ``key`` of 64 bits. ``counter``, of 128 bits, is that of its first block."""

    __module__ = "baracuda.rand"
    _family = 1

    def __init__(self, seed: Any = None, counter: int | None = None, key: int | None = None) -> None:
        if seed is not None and key is not None:
            raise ArgumentError("seed and key cannot be both used")
        if key is None:
            super().__init__(seed)
        else:
            self._key, self._counter, self._seed_seq = _unsigned("key", key, 64), 0, None
        if counter is not None:
            self._counter = _unsigned("counter", counter, 128)


# NumPy's other names, so that code written for it runs. As there, one seed gives each of them its own stream.


class PCG64(BitGenerator):
    """The stream that ``default_rng`` makes from a seed. Despite the name, it is Philox4x32-10."""

    __module__ = "baracuda.rand"


class MT19937(BitGenerator):
    """The stream that ``RandomState`` and ``seed`` make from a seed. Despite the name, it is Philox4x32-10."""

    __module__ = "baracuda.rand"
    _family = 2


class PCG64DXSM(BitGenerator):
    """Another of a seed's streams. Despite the name, it is Philox4x32-10."""

    __module__ = "baracuda.rand"
    _family = 3


class SFC64(BitGenerator):
    """Another of a seed's streams. Despite the name, it is Philox4x32-10."""

    __module__ = "baracuda.rand"
    _family = 4


def as_bit_generator(source: Any) -> BitGenerator | None:
    """Return a bit generator itself, or one seeded by a draw from one of NumPy's generators. Otherwise None."""
    if isinstance(source, BitGenerator):
        return source
    if isinstance(source, np.random.BitGenerator):
        source = np.random.Generator(source)
    if isinstance(source, np.random.Generator | np.random.RandomState):
        return PCG64(int.from_bytes(source.bytes(16), "little"))
    return None
