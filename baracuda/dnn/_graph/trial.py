"""Trying cuDNN's kernel for a graph on random arguments, since it accepts some graphs that it then gets wrong.

Its faults misplace elements, so they are large and many. The bounds are loose enough to pass any rounding.
"""

from collections.abc import Callable, Sequence
from typing import Any

from baracuda._array.core import DeviceArray
from baracuda._routines import ufuncs as u
from baracuda._routines.conversion import cast
from baracuda._routines.searching import where
from baracuda.dnn._arguments import widen
from baracuda.dnn._graph.tensor import GraphTensor
from baracuda.dtypes import BFLOAT16, BOOL, FLOAT32
from baracuda.rand import Generator, default_rng

Run = Callable[[dict[GraphTensor, Any]], Sequence[DeviceArray]]

_DRAWS = 3  # a result of a few elements can miss by chance, as when a sum cancels
_TOLERANCE = 1 / 16  # of an element's size plus the mean size
_FLUSHED = 1e-30  # cuDNN may flush subnormal numbers to zero
_MISSES_ALLOWED = 1 / 16  # an element at a jump, as of ``floor`` or a comparison, may fall on either side


def agree(device: str, arguments: Sequence[GraphTensor], tried: Run, trusted: Run) -> bool:
    """Whether two ways to run a graph give about the same results. This waits for the device."""
    rng = default_rng(0, device=device)
    draws = ({each: _drawn(rng, each, number) for number, each in enumerate(arguments)} for _ in range(_DRAWS))
    return any(all(map(_is_near, tried(values), trusted(values))) for values in draws)


def _drawn(rng: Generator, argument: GraphTensor, number: int) -> Any:
    if argument._kind == "scalar":
        return 0.75 + number / 8
    values = rng.standard_normal(argument.shape, FLOAT32)
    # Rounded to what TF32 holds exactly.
    return values > 0 if argument.dtype == BOOL else cast(cast(values, BFLOAT16), argument.dtype)


def _is_near(got: DeviceArray, want: DeviceArray) -> bool:
    got, want = widen(got), widen(want)
    counts = u.isfinite(want)  # the arguments may be outside the graph's domain
    size = where(counts, abs(want), 0)
    near = abs(got - want) <= (size + size.mean()) * _TOLERANCE + _FLUSHED
    return int((counts & ~near).sum()) <= int(counts.sum()) * _MISSES_ALLOWED
