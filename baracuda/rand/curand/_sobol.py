"""Sobol's sequence as array code, so that it fuses with what consumes it and is the same on every device.

Point ``i`` is the first point, xor the direction of each bit of ``i``'s Gray code. That is linear in the bits of ``i``,
so a point is the xor of one row for its high bits and one for its low bits, from two short tables.
"""

from collections.abc import Callable
from typing import Any, Literal, Self

import numpy as np

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import blank
from baracuda._array.transfer import upload
from baracuda._compiler.layout import intern
from baracuda._engine.devices import get_engine
from baracuda._ops.reductions import XOR
from baracuda._routines.arguments import check_fits, whole_number
from baracuda._routines.conversion import cast
from baracuda._routines.searching import where
from baracuda.dtypes import FLOAT64, DType
from baracuda.errors import ArgumentError
from baracuda.rand._parameters import as_precision
from baracuda.rand.curand import _directions
from baracuda.rand.curand._arguments import as_seed

_LAST_DIRECT = 32  # for more points than this, the two tables have fewer rows than the result


class Sobol:
    """Sobol's quasi-random points in ``d`` dimensions, up to 20,000, in the manner of ``scipy.stats.qmc.Sobol``.

    ``scramble`` is True for a random scrambling, chosen by ``seed`` or else by the system; False for none, which gives
    the points of cuRAND and SciPy; or "curand" for the one fixed scrambling of cuRAND's scrambled generators. ``bits``
    is 32 or 64, and there are ``2**bits`` points. They are evenly spread in runs whose length is a power of two.
    """

    def __init__(
        self,
        d: int,
        *,
        scramble: bool | Literal["curand"] = True,
        bits: int = 32,
        seed: int | None = None,
        device: Any = None,
    ) -> None:
        d, bits = whole_number(d, "d", 1, _directions.MAX_DIMENSIONS), whole_number(bits, "bits")
        if bits not in (32, 64):
            raise ArgumentError(f"bits must be 32 or 64, not {bits}")
        if isinstance(scramble, str) and scramble == "curand":
            if seed is not None:
                raise ArgumentError("cuRAND's scrambling is fixed, and takes no seed; use scramble=True")
            directions, first = _directions.scrambled_by_curand(d, bits)
        elif not isinstance(scramble, bool | np.bool_):
            raise ArgumentError(f"scramble must be True, False or 'curand', not {scramble!r}")
        elif scramble:
            directions, first = _directions.scrambled(_directions.plain(d, bits), as_seed(seed))
        else:
            directions, first = _directions.plain(d, bits), np.zeros(d, f"u{bits // 8}")
        engine = get_engine(device)
        self._directions, self._first = upload(np.ascontiguousarray(directions.T), engine), upload(first, engine)
        self._bit_numbers = upload(np.arange(bits, dtype=first.dtype), engine)
        self._lows = self._first[None]  # the first points, as many as the last draw needed
        self._next = 0

    @property
    def d(self) -> int:
        """The number of dimensions."""
        return self._first.size

    @property
    def bits(self) -> int:
        """The binary digits of each coordinate: 32 or 64."""
        return len(self._directions)

    @property
    def device(self) -> str:
        """The name of the device that the points are made on."""
        return self._first.device

    @property
    def num_generated(self) -> int:
        """How many points have been drawn or skipped."""
        return self._next

    def random(self, n: int = 1, dtype: Any = FLOAT64) -> DeviceArray:
        """Return the next ``n`` points, with shape ``(n, d)``, in [0, 1). Digits that ``dtype`` lacks are dropped."""
        dtype = as_precision(dtype)
        kept = min(self.bits, np.finfo(dtype).nmant + 1)
        return self._draw(n, dtype, lambda words: cast(words >> (self.bits - kept), dtype) * 2.0**-kept)

    def random_base2(self, m: int, dtype: Any = FLOAT64) -> DeviceArray:
        """Return the next ``2**m`` points, which must bring the number generated to a power of two."""
        if (m := whole_number(m, "m")) > self.bits:
            raise ArgumentError(f"m must be at most bits, {self.bits}, not {m}")
        with self._first._layout.engine.lock:
            if (self._next + (1 << m)).bit_count() != 1:
                raise ArgumentError(
                    f"{self._next} points and 2**{m} more are not a power of two, and so not balanced; use random"
                )
            return self.random(1 << m, dtype)

    def random_raw(self, n: int = 1) -> DeviceArray:
        """Return the next ``n`` points times ``2**bits``, as uint32 or uint64."""
        return self._draw(n, self._first.dtype, lambda words: words)

    def standard_normal(self, n: int = 1, dtype: Any = FLOAT64) -> DeviceArray:
        """Return the normal quantiles of the next ``n`` points. Each is moved to the middle of its cell first."""
        from baracuda.special import ndtri  # importing it takes longer than all the rest of this package does

        dtype = as_precision(dtype)

        def quantiles(words: DeviceArray) -> DeviceArray:
            # Near one a float has few digits to spare, so the upper half mirrors the lower.
            upper = words >> (self.bits - 1) == 1
            lower = ndtri((cast(where(upper, ~words, words), dtype) + 0.5) * 2.0**-self.bits)
            return where(upper, -lower, lower)

        return self._draw(n, dtype, quantiles)

    def fast_forward(self, n: int) -> Self:
        """Skip ``n`` points, at no cost."""
        with self._first._layout.engine.lock:
            self._next += self._available(n)
        return self

    def reset(self) -> Self:
        """Go back to the first point. The scrambling stays the same."""
        with self._first._layout.engine.lock:
            self._next = 0
        return self

    def _available(self, n: Any) -> int:
        n = whole_number(n, "n")
        if self._next + n > 1 << self.bits:
            raise ArgumentError(f"there are 2**{self.bits} points, and {self._next} are used, so not {n} more")
        return n

    def _draw(self, n: Any, dtype: DType, convert: Callable[[DeviceArray], DeviceArray]) -> DeviceArray:
        engine = self._first._layout.engine
        with engine.lock:
            n = self._available(n)
            layout = check_fits(intern(engine, dtype, (n, self.d)))
            points = convert(self._words(self._next, n)) if n else blank(layout)
            self._next += n
        return points

    def _words(self, start: int, n: int) -> DeviceArray:
        """``start`` is only ever a scalar operand, so one plan serves for all draws of ``n``."""
        if n <= _LAST_DIRECT:
            return self._rows(self._counting(n) + start) ^ self._first
        low_bits = (n.bit_length() + 1) // 2
        mask = (1 << low_bits) - 1
        if len(self._lows) != mask + 1:
            self._lows = self._rows(self._counting(mask + 1)) ^ self._first
        highs = self._rows((self._counting((n >> low_bits) + 2) + (start >> low_bits)) << low_bits)
        places = primitives.positions(self._first._layout.engine, (n, 1)) + (start & mask)
        return _pick(self._lows, places & mask) ^ _pick(highs, places >> low_bits)

    def _counting(self, n: int) -> DeviceArray:
        return cast(primitives.positions(self._first._layout.engine, (n,)), self._first.dtype)

    def _rows(self, numbers: DeviceArray) -> DeviceArray:
        """Return, for each number, the xor of the directions of its Gray code."""
        digits = (numbers ^ numbers >> 1)[:, None] >> self._bit_numbers & 1
        return primitives.reduce(XOR, digits[:, :, None] * self._directions, (1,), self._first.dtype)

    def __repr__(self) -> str:
        return f"<Sobol of {self.d} dimensions and {self.bits} bits on {self.device}, at point {self._next}>"


def _pick(table: DeviceArray, rows: DeviceArray) -> DeviceArray:
    """``table[rows[:, 0]]``, without waiting to check the range."""
    (count, d), (down, along) = table.shape, table._layout.strides
    return primitives.gather(table._view(table._layout.restride((len(rows), d, count), (0, along, down))), (rows,))
