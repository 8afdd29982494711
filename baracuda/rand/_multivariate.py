"""The distributions whose values are vectors, which lie along the last axis of the result."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._compiler.layout import Shape
from baracuda._routines.arguments import as_choice, as_int, as_shape, never_scalar
from baracuda._routines.conversion import asarray, where_it_is
from baracuda._routines.joining import concatenate, stack
from baracuda._routines.manipulation import broadcast_to
from baracuda._routines.searching import where
from baracuda._routines.ufuncs import exp, maximum
from baracuda.errors import ArgumentError, ShapeError, translated
from baracuda.rand._draws import Draws, Reserve, engine_for
from baracuda.rand._parameters import MAX_POPULATION, PROBABILITY, Rule, anywhere, real, refuse, whole
from baracuda.rand._samplers import BINOMIAL, HYPERGEOMETRIC

_CONCENTRATION = Rule(lambda x: ~(x >= 0), "{0} < 0 or {0} is NaN")
# Concentrations this small give one component everything, and only their ratios matter.
_TINY = 1e-290


def _leading(size: Any) -> Shape:
    return () if size is None else as_shape(size)


def multivariate_normal(
    reserve: Reserve, device: str | None, mean: Any, cov: Any, size: Any, check_valid: str, tol: float, method: str
) -> DeviceArray:
    as_choice(method, "method", ("eigh", "svd", "cholesky"))
    as_choice(check_valid, "check_valid", ("warn", "raise", "ignore"))
    mean, cov = real("mean", mean), real("cov", cov)
    if mean.ndim != 1 or cov.shape != mean.shape * 2:
        raise ShapeError(
            f"mean must be a vector, and cov square and as long; they have shapes {mean.shape} and {cov.shape}"
        )
    draws = Draws(reserve, engine_for(device, mean, cov).name, (*_leading(size), *mean.shape))
    root, valid = _root(cov, method, None if check_valid == "ignore" else tol)
    if not valid:
        message = "covariance is not symmetric positive-semidefinite."
        if check_valid == "raise":
            raise ArgumentError(message)
        warnings.warn(message, RuntimeWarning, stacklevel=3)
    return draws.normal() @ root + mean


def _root(cov: Any, method: str, tol: float | None) -> tuple[Any, bool]:
    """Return R with ``R.T @ R == cov``, computed where ``cov`` is, and whether there is one.

    The symmetric root is unique, unlike the vectors that it is made of, so every device gives the same samples.
    """
    linalg: Any = np.linalg
    if isinstance(cov, DeviceArray):
        from baracuda import linalg
    with translated():
        if method == "cholesky":
            return linalg.cholesky(cov).T, True
        if method == "eigh":
            values, vectors = linalg.eigh(cov)
            valid = tol is None or not anywhere(values < -tol)
        else:
            _, values, rows = linalg.svd(cov)
            vectors = rows.T
            valid = tol is None or bool((abs((vectors * values) @ rows - cov) <= tol + tol * abs(cov)).all())
    return (vectors * abs(values) ** 0.5) @ vectors.T, valid


def dirichlet(reserve: Reserve, device: str | None, alpha: Any, size: Any) -> DeviceArray:
    alpha = real("alpha", alpha, _CONCENTRATION)
    if alpha.ndim != 1:
        raise ShapeError(f"alpha must be a vector, not of shape {alpha.shape}")
    draws = Draws(reserve, device, (*_leading(size), *alpha.shape), alpha)
    if not alpha.size:
        return draws.uniform()
    alpha = asarray(alpha, device=draws.engine.name)
    alpha = alpha * maximum(_TINY / maximum(alpha.max(), 5e-324), 1.0)
    # A gamma number is gamma(alpha + 1) * exp(-exponential / alpha), and the second factor may underflow.
    exponents = maximum(draws.exponential() / -alpha, -np.finfo(np.float64).max)
    gammas = draws.gamma(alpha + 1.0) * exp(exponents - exponents.max(-1, keepdims=True)) * (alpha > 0)
    return gammas / maximum(gammas.sum(-1, keepdims=True), 5e-324)


def multinomial(reserve: Reserve, device: str | None, n: Any, pvals: Any, size: Any) -> DeviceArray:
    n, pvals = whole("n", n), real("pvals", pvals, PROBABILITY)
    if not pvals.ndim or not pvals.shape[-1]:
        raise ShapeError(f"pvals must have a last axis that is not empty, and has shape {pvals.shape}")
    others = pvals[..., :-1].sum(-1, keepdims=True)
    refuse(others > 1 + 1e-12, "sum(pvals[..., :-1]) > 1.0; if pvals is float32, normalize it again in float64")
    draws = Draws(reserve, device, size, n, pvals[..., 0])
    pvals, others = (asarray(each, device=draws.engine.name) for each in (pvals, others))
    weights = concatenate([pvals[..., :-1], maximum(1.0 - others, 0.0)], -1)

    def share(draws: Draws, counts: DeviceArray, left: DeviceArray, right: DeviceArray) -> DeviceArray:
        return draws.sample(BINOMIAL, counts, where(left > 0, left / (left + right), 0.0))

    return _divided(reserve, draws, n, weights, share)


def multivariate_hypergeometric(
    reserve: Reserve, device: str | None, colors: Any, nsample: Any, size: Any, method: str
) -> DeviceArray:
    as_choice(method, "method", ("count", "marginals"))
    colors = where_it_is(colors)
    if colors.ndim != 1 or (colors.size and colors.dtype.kind not in "iu"):
        raise ArgumentError(f"colors must be a vector of integers, not {colors.dtype} of shape {colors.shape}")
    try:
        nsample = as_int(nsample)
    except TypeError:
        raise ArgumentError(f"nsample must be an integer, not {nsample!r}") from None
    refuse(colors < 0, "colors must not be negative")
    total = float(colors.sum(dtype=np.float64))
    refuse(total >= MAX_POPULATION, f"sum(colors) must be less than {MAX_POPULATION}, and is {total:.0f}")
    refuse(not 0 <= nsample <= total, f"nsample must be from 0 to sum(colors), which is {total:.0f}, not {nsample}")
    draws = Draws(reserve, engine_for(device, colors).name, _leading(size))
    colors = asarray(colors, np.int64, device=draws.engine.name)

    def share(draws: Draws, counts: DeviceArray, left: DeviceArray, right: DeviceArray) -> DeviceArray:
        return draws.sample(HYPERGEOMETRIC, left, right, counts)

    return _divided(reserve, draws, np.int64(nsample), colors, share)


def _divided(
    reserve: Reserve, draws: Draws, total: Any, weights: DeviceArray, share: Callable[..., Any]
) -> DeviceArray:
    """Divide each total between two halves of the categories, then each half's again, and so on.

    ``share(draws, counts, left, right)`` draws the first half's part of each count, given both halves' weights.
    """
    levels = []
    while (length := weights.shape[-1]) > 1:
        if length % 2:
            weights = concatenate([weights, weights[..., :1] * 0], -1)
        levels.append((length, weights[..., 0::2], weights[..., 1::2]))
        weights = levels[-1][1] + levels[-1][2]
    counts = broadcast_to(asarray(total, device=weights.device)[..., None], (*draws.shape, weights.shape[-1]))
    for length, left, right in reversed(levels):
        first = share(Draws(reserve, weights.device, counts.shape), counts, left, right)
        counts = stack([first, counts - first], -1).reshape(*draws.shape, 2 * counts.shape[-1])[..., :length]
    return never_scalar(counts.copy())
