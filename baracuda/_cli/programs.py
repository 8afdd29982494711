"""The demo's programs: plain NumPy, written once for a namespace ``xp``."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Program(NamedTuple):
    title: str
    run: Callable[..., Any]
    shapes: Callable[[float], list[tuple[int, ...]]]  # of the inputs, for work in proportion to the argument
    dtype: type[np.floating[Any]]
    tolerance: float  # on the error's norm, relative to the result's


def option_prices(xp: Any, spot: Any, strike: Any, years: Any) -> Any:
    """Black-Scholes prices of European calls."""

    def normal_cdf(d: Any) -> Any:
        return 0.5 * (1.0 + xp.tanh(0.7978845608 * (d + 0.044715 * d * d * d)))

    rate, volatility = 0.02, 0.3
    spread = volatility * xp.sqrt(years)
    d1 = (xp.log(spot / strike) + (rate + volatility**2 / 2) * years) / spread
    return spot * normal_cdf(d1) - strike * xp.exp(-rate * years) * normal_cdf(d1 - spread)


def heat(xp: Any, start: Any) -> Any:
    """Ten Jacobi steps on a plate whose edges are held fixed."""
    u = start.copy()
    for _ in range(10):
        u[1:-1, 1:-1] = 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])
    return u


def gravity(xp: Any, position: Any) -> Any:
    """The acceleration of each body, from every other."""
    offset = position[None, :, :] - position[:, None, :]
    squared = xp.sum(offset**2, axis=2) + 0.01
    return xp.sum(offset / (squared * xp.sqrt(squared))[:, :, None], axis=1)


def nearest_centre(xp: Any, points: Any, centres: Any) -> Any:
    """The assignment step of k-means."""
    return xp.argmin(xp.sum((points[:, None, :] - centres[None, :, :]) ** 2, axis=2), axis=1)


def softmax(xp: Any, scores: Any) -> Any:
    weights = xp.exp(scores - xp.max(scores, axis=1, keepdims=True))
    return weights / xp.sum(weights, axis=1, keepdims=True)


def _length(base: int, factor: float) -> int:
    return max(4, round(base * factor))


PROGRAMS = (
    Program("option prices", option_prices, lambda work: [(_length(4_000_000, work),)] * 3, np.float32, 1e-5),
    Program("heat equation", heat, lambda work: [(_length(2000, math.sqrt(work)),) * 2], np.float32, 1e-6),
    Program("n-body gravity", gravity, lambda work: [(_length(1200, math.sqrt(work)), 3)], np.float64, 1e-12),
    Program("nearest centre", nearest_centre, lambda work: [(_length(50_000, work), 8), (16, 8)], np.float64, 0.0),
    Program("softmax", softmax, lambda work: [(_length(4000, work), 1024)], np.float32, 1e-5),
)
