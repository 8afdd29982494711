"""The random operations of the engine. Each is a pure function of an element's position, a key and a counter.

So a draw fuses like any other map, and may be computed late, in pieces, twice or never without changing a value.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from baracuda._compiler.layout import Layout
from baracuda._compiler.site import Input, Kind, Site, Source
from baracuda._ops.table import Op
from baracuda._routines.arguments import CACHE_SIZE
from baracuda.dtypes import FLOAT32, FLOAT64, INT64, UINT32, UINT64, DType
from baracuda.rand import _rejection, _twins


@dataclass(frozen=True, eq=False)
class Sampler:
    op: Op
    dtype: DType
    shift: int  # one block of 128 bits serves 2**shift elements
    parameters: tuple[DType, ...]


def _sampler(name: str, header: str, cost: int, dtype: DType, shift: int, *parameters: DType) -> Sampler:
    twin = _as_twin(getattr(_rejection if header == "rejection" else _twins, name))
    share = 1 << shift if header in ("uniform", "normal") else 0
    return Sampler(
        Op(name, twin, 4 + len(parameters), cost, False, f"random/{header}.h", share), dtype, shift, parameters
    )


def _as_twin(operation: Callable[..., np.ndarray]) -> Callable[..., np.ndarray]:
    def twin(positions: Any, key: Any, low: Any, high: Any, *parameters: Any, out: np.ndarray) -> np.ndarray:
        positions, *arrays = (_flat(each, out) for each in (positions, *parameters))
        stream = (int(each.item(0)) for each in (key, low, high))
        out[...] = operation(positions, *stream, *arrays).reshape(out.shape)
        return out

    return twin


def _flat(operand: Any, like: np.ndarray) -> np.ndarray:
    return (operand if operand.shape == like.shape else np.full(like.shape, operand)).reshape(-1)


BITS_32 = _sampler("random_u32", "uniform", 24, UINT32, 2)
BITS_64 = _sampler("random_u64", "uniform", 16, UINT64, 1)
UNIFORM = {
    FLOAT32: _sampler("uniform_f32", "uniform", 24, FLOAT32, 2),
    FLOAT64: _sampler("uniform_f64", "uniform", 18, FLOAT64, 1),
}
EXPONENTIAL = {
    FLOAT32: _sampler("exponential_f32", "normal", 55, FLOAT32, 2),
    FLOAT64: _sampler("exponential_f64", "normal", 40, FLOAT64, 1),
}
NORMAL = {
    FLOAT32: _sampler("normal_f32", "normal", 60, FLOAT32, 2),
    FLOAT64: _sampler("normal_f64", "normal", 50, FLOAT64, 1),
}
# These take the least value and the span up to the greatest. The first is for a span of up to 32 bits.
INTEGER_32 = _sampler("integer_32", "uniform", 20, UINT64, 1, UINT64, UINT64)
INTEGER_64 = _sampler("integer_64", "uniform", 40, UINT64, 0, UINT64, UINT64)
SHUFFLED = _sampler("shuffled", "shuffle", 200, INT64, 0, *[INT64] * 5)

GAMMA = _sampler("random_gamma", "rejection", 200, FLOAT64, 0, FLOAT64)
VON_MISES = _sampler("random_von_mises", "rejection", 300, FLOAT64, 0, FLOAT64)
ZIPF = _sampler("random_zipf", "rejection", 300, INT64, 0, FLOAT64)
POISSON = _sampler("random_poisson", "rejection", 300, FLOAT64, 0, FLOAT64)
BINOMIAL = _sampler("random_binomial", "rejection", 400, INT64, 0, INT64, FLOAT64)
HYPERGEOMETRIC = _sampler("random_hypergeometric", "rejection", 600, INT64, 0, INT64, INT64, INT64)


@functools.lru_cache(CACHE_SIZE)
def site_of(sampler: Sampler, out: Layout, positions: Layout | None, *operands: Layout | None) -> Site:
    """``operands`` are the key, the counter's halves and the parameters.

    None stands for a scalar, or for the positions of ``out``'s own elements.
    """
    inputs = [Input(Source.POSITION if positions is None else Source.ARRAY, INT64)]
    for layout, dtype in zip(operands, (UINT64, UINT64, UINT64, *sampler.parameters), strict=True):
        inputs.append(Input(Source.SCALAR if layout is None else Source.ARRAY, dtype))
    layouts = tuple(each.broadcast(out.shape) for each in (positions, *operands) if each is not None)
    return Site(Kind.MAP, sampler.op, out, tuple(inputs), layouts, result=sampler.dtype)
