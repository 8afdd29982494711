"""Fitting polynomials by least squares."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._routines import products, reductions, ufuncs
from baracuda._routines.arguments import check_number
from baracuda._routines.conversion import as_arrays
from baracuda._routines.matrices import vander
from baracuda.errors import ArgumentError, ArgumentTypeError


class Samples(NamedTuple):
    x: DeviceArray
    y: DeviceArray  # a vector, or a column for each fit
    weights: DeviceArray | None

    def weigh(self, rows: DeviceArray) -> DeviceArray:
        if self.weights is None:
            return rows
        return rows * (self.weights if rows.ndim == 1 else self.weights[:, None])


class Fit(NamedTuple):
    coefficients: DeviceArray
    residuals: DeviceArray
    rank: Any
    singular_values: DeviceArray
    rcond: Any


def as_samples(x: Any, y: Any, w: Any) -> Samples:
    """Return the data of a fit as floating arrays on one device."""
    x, y, *weights = (each + 0.0 for each in as_arrays(x, y, *([] if w is None else [w])))
    if x.ndim != 1 or not x.size:
        raise ArgumentTypeError(f"x must be a non-empty vector, not of shape {x.shape}")
    if y.ndim not in (1, 2) or len(y) != len(x):
        raise ArgumentTypeError(
            f"y must be a vector or matrix of the same length as x, {len(x)}, not of shape {y.shape}"
        )
    if weights and weights[0].shape != x.shape:
        raise ArgumentTypeError(
            f"w must be a vector of the same length as x, {len(x)}, not of shape {weights[0].shape}"
        )
    return Samples(x, y, weights[0] if weights else None)


def solve(samples: Samples, design: DeviceArray, norms: DeviceArray, rcond: Any, warn: bool) -> Fit:
    """Fit the columns of a weighted design matrix, which are divided by ``norms`` meanwhile to condition it."""
    from baracuda.linalg import lstsq

    if rcond is None:
        rcond = len(design) * np.finfo(samples.x.dtype).eps
    scaled, residuals, rank, singular_values = lstsq(design / norms, samples.weigh(samples.y), rcond)
    if warn and rank != len(norms):
        message = f"The fit may be poorly conditioned: {len(norms)} coefficients have rank {int(rank)}"
        warnings.warn(message, np.exceptions.RankWarning, stacklevel=3)
    return Fit((scaled.T / norms).T, residuals, rank, singular_values, rcond)


def polyfit(x: Any, y: Any, deg: int, rcond: Any = None, full: bool = False, w: Any = None, cov: Any = False) -> Any:
    """Return the coefficients, highest first, that minimize the squares of ``w * (y - p(x))``. Waits for the rank.

    ``full`` adds the residuals, rank, singular values and ``rcond``. Otherwise ``cov`` adds the coefficients'
    covariance, scaled by the residuals unless it is "unscaled".
    """
    check_number(deg, "deg")
    if deg < 0:
        raise ArgumentError(f"expected deg >= 0, not {deg}")
    samples, terms = as_samples(x, y, w), int(deg) + 1
    design = samples.weigh(vander(samples.x, terms))
    norms = ufuncs.sqrt(reductions.sum(design * design, 0))
    fit = solve(samples, design, norms, rcond, warn=not full)
    if full:
        return tuple(fit)
    if not cov:
        return fit.coefficients

    from baracuda.linalg import inv

    design = design / norms
    covariance = inv(products.dot(design.T, design)) / products.outer(norms, norms)
    if samples.y.ndim == 2:
        covariance = covariance[:, :, None]
    if cov == "unscaled":
        return fit.coefficients, covariance
    if len(design) <= terms:
        raise ArgumentError(f"to scale the covariance takes more than {terms} data points, and there are {len(design)}")
    return fit.coefficients, covariance * (fit.residuals / (len(design) - terms))
