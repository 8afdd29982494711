"""The distributions that ``Generator`` and ``RandomState`` share.

Most are array code over a few samplers, and so fuse. NumPy's functions here run wherever their arguments are.
"""

import builtins
import math
from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._engine.devices import get_engine
from baracuda._rounding import ceil_div
from baracuda._routines.arguments import as_int
from baracuda._routines.conversion import cast
from baracuda._routines.searching import where
from baracuda._routines.ufuncs import ceil, exp, expm1, floor, log, log1p, maximum, sqrt
from baracuda.dtypes import FLOAT32, FLOAT64, INT64, DType
from baracuda.errors import ArgumentError, RangeError
from baracuda.rand import _multivariate
from baracuda.rand._bit_generator import ALGORITHM, BitGenerator
from baracuda.rand._draws import Draws, Reserve
from baracuda.rand._parameters import (
    ABOVE_ONE,
    MAX_POPULATION,
    NON_NEGATIVE,
    POISSON_MAX,
    POISSON_MEAN,
    POSITIVE,
    POSITIVE_NUMBER,
    POSSIBLE,
    PROBABILITY,
    UNCERTAIN,
    anywhere,
    as_precision,
    real,
    refuse,
    whole,
)
from baracuda.rand._samplers import BINOMIAL, BITS_32, HYPERGEOMETRIC, POISSON, VON_MISES, ZIPF

quietly = np.errstate(all="ignore")
_LARGEST = {dtype: float(np.finfo(dtype).max) for dtype in (FLOAT32, FLOAT64)}


def _placed(x: DeviceArray, loc: Any, scale: Any) -> DeviceArray:
    """Return ``loc + scale * x``, in ``x``'s dtype."""
    if x.dtype is not FLOAT64:
        with np.errstate(all="ignore"):
            loc, scale = loc.astype(x.dtype), scale.astype(x.dtype)
    if not isinstance(scale, np.generic) or scale != 1:
        x = x * scale
    # Adding zero matters where the scale is zero, since half of the products are then negative zeros.
    return x if isinstance(loc, np.generic) and loc == 0 and isinstance(scale, np.generic) and scale else x + loc


def _as_count(x: DeviceArray) -> DeviceArray:
    return where(x < 2.0**63, cast(x, INT64), np.iinfo(INT64).max)


class Distributions:
    """Parameters broadcast with each other, and to ``size`` if that is given. With neither, the result is a scalar."""

    _reversed_range_allowed = False

    def __init__(self, bit_generator: BitGenerator, device: Any) -> None:
        self._bit_generator = bit_generator
        self._device = None if device is None else get_engine(device).name

    def __repr__(self) -> str:
        return f"{type(self).__name__}({ALGORITHM}{f', device={self._device!r}' if self._device else ''})"

    def __reduce__(self) -> tuple[Any, ...]:
        from baracuda.rand._pickling import reduce

        return reduce(self)

    @property
    def _reserve(self) -> Reserve:
        return self._bit_generator._reserve

    def _draws(self, size: Any, *parameters: Any) -> Draws:
        return Draws(self._bit_generator._reserve, self._device, size, *parameters)

    def _standard(self, draw: Any, size: Any, dtype: Any, out: Any) -> DeviceArray:
        draws, dtype = self._draws(size), as_precision(dtype)
        draws.fill(out, dtype)
        return draws.done(draw(draws, dtype), out)

    def _standard_gamma(self, shape: Any, size: Any, dtype: DType, out: Any) -> DeviceArray:
        shape = real("shape", shape, NON_NEGATIVE)
        draws = self._draws(size, shape)
        draws.fill(out, dtype)
        return draws.done(cast(draws.gamma(shape), dtype, copy=False), out)

    @quietly
    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None, *, dtype: Any = np.float64) -> DeviceArray:
        """Draw from ``low`` up to ``high``, which only rounding can reach."""
        low, high = real("low", low), real("high", high)
        draws = self._draws(size, low, high)
        width, dtype = high - low, as_precision(dtype)
        usual = type(width) is np.float64 and 0 < width <= _LARGEST[dtype]
        if not usual and anywhere(np.signbit(width) | ~(width <= _LARGEST[dtype])):
            if anywhere(~(abs(width) <= _LARGEST[dtype])):
                raise RangeError(f"high - low range exceeds valid bounds: it is not finite in {dtype}")
            refuse(not self._reversed_range_allowed, "high - low < 0")
        return draws.done(_placed(draws.uniform(dtype), low, width))

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None, *, dtype: Any = np.float64) -> DeviceArray:
        """Draw with mean ``loc`` and standard deviation ``scale``."""
        loc, scale = real("loc", loc), real("scale", scale, NON_NEGATIVE)
        draws = self._draws(size, loc, scale)
        return draws.done(_placed(draws.normal(as_precision(dtype)), loc, scale))

    def lognormal(self, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> DeviceArray:
        """Draw numbers whose logarithms are normal, with this mean and standard deviation."""
        mean, sigma = real("mean", mean), real("sigma", sigma, NON_NEGATIVE)
        draws = self._draws(size, mean, sigma)
        return draws.done(exp(_placed(draws.normal(), mean, sigma)))

    def standard_cauchy(self, size: Any = None) -> DeviceArray:
        """Draw with a density proportional to ``1 / (1 + x**2)``."""
        draws = self._draws(size)
        return draws.done(draws.normal() / draws.normal())

    def standard_t(self, df: Any, size: Any = None) -> DeviceArray:
        """Draw from Student's distribution with ``df`` degrees of freedom."""
        df = real("df", df, POSITIVE)
        draws = self._draws(size, df)
        return draws.done(draws.normal() / sqrt(draws.chisquare(df) / df))

    def exponential(self, scale: Any = 1.0, size: Any = None) -> DeviceArray:
        """Draw waiting times whose mean is ``scale``."""
        scale = real("scale", scale, NON_NEGATIVE)
        draws = self._draws(size, scale)
        return draws.done(draws.exponential() * scale)

    def laplace(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> DeviceArray:
        """Draw with a density proportional to ``exp(-abs(x - loc) / scale)``."""
        loc, scale = real("loc", loc), real("scale", scale, NON_NEGATIVE)
        draws = self._draws(size, loc, scale)
        return draws.done(_placed(draws.exponential() - draws.exponential(), loc, scale))

    def logistic(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> DeviceArray:
        """Draw with the distribution function ``1 / (1 + exp((loc - x) / scale))``."""
        loc, scale = real("loc", loc), real("scale", scale, NON_NEGATIVE)
        draws = self._draws(size, loc, scale)
        return draws.done(_placed(log(expm1(draws.exponential())), loc, scale))

    def gumbel(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> DeviceArray:
        """Draw with the distribution function ``exp(-exp((loc - x) / scale))``."""
        loc, scale = real("loc", loc), real("scale", scale, NON_NEGATIVE)
        draws = self._draws(size, loc, scale)
        return draws.done(_placed(-log(draws.exponential()), loc, scale))

    def rayleigh(self, scale: Any = 1.0, size: Any = None) -> DeviceArray:
        """Draw the lengths of normal vectors in the plane."""
        scale = real("scale", scale, NON_NEGATIVE)
        draws = self._draws(size, scale)
        return draws.done(sqrt(draws.exponential() * 2.0) * scale)

    @quietly
    def weibull(self, a: Any, size: Any = None) -> DeviceArray:
        """Draw with the distribution function ``1 - exp(-x**a)``. For ``a`` of zero, the result is zero."""
        a = real("a", a, NON_NEGATIVE)
        draws = self._draws(size, a)
        return draws.done((draws.exponential() * (a != 0)) ** (1 / a))

    def pareto(self, a: Any, size: Any = None) -> DeviceArray:
        """Draw with the distribution function ``1 - (1 + x)**-a``, which is Lomax's."""
        a = real("a", a, POSITIVE)
        draws = self._draws(size, a)
        return draws.done(expm1(draws.exponential() / a))

    def power(self, a: Any, size: Any = None) -> DeviceArray:
        """Draw from 0 to 1 with the distribution function ``x**a``."""
        a = real("a", a, POSITIVE)
        draws = self._draws(size, a)
        return draws.done(exp(draws.exponential() / -a))

    @quietly
    def triangular(self, left: Any, mode: Any, right: Any, size: Any = None) -> DeviceArray:
        """Draw with a density that rises from ``left`` to ``mode``, and falls to ``right``."""
        left, mode, right = real("left", left), real("mode", mode), real("right", right)
        draws = self._draws(size, left, mode, right)
        refuse((left > mode) | (mode > right) | (left == right), "left > mode, mode > right or left == right")
        width, u = right - left, draws.uniform()
        peak = (mode - left) / width
        rising, falling = sqrt(u * peak) * width + left, sqrt((1.0 - u) * ((right - mode) / width)) * -width + right
        return draws.done(where(u <= peak, rising, falling))

    @quietly
    def wald(self, mean: Any, scale: Any, size: Any = None) -> DeviceArray:
        """Draw from the inverse Gaussian distribution."""
        mean, scale = real("mean", mean, POSITIVE), real("scale", scale, POSITIVE)
        draws = self._draws(size, mean, scale)
        # Michael, Schucany and Haas, 1976. The two roots are the mean times this ratio, and the mean over it.
        half = draws.normal() ** 2 * (mean / scale / 2)
        ratio = 1.0 + half + sqrt(half) * sqrt(half + 2.0)
        return draws.done(where(draws.uniform() * (ratio + 1.0) < 1.0, ratio, 1.0 / ratio) * mean)

    def vonmises(self, mu: Any, kappa: Any, size: Any = None) -> DeviceArray:
        """Draw angles from -pi to pi, with a density proportional to ``exp(kappa * cos(x - mu))``."""
        mu, kappa = real("mu", mu), real("kappa", kappa, NON_NEGATIVE)
        draws = self._draws(size, mu, kappa)
        angle = draws.sample(VON_MISES, kappa) + mu
        return draws.done(where(abs(angle) > math.pi, (angle + math.pi) % (2 * math.pi) - math.pi, angle))

    def gamma(self, shape: Any, scale: Any = 1.0, size: Any = None) -> DeviceArray:
        """Draw with a density proportional to ``x**(shape - 1) * exp(-x / scale)``."""
        shape, scale = real("shape", shape, NON_NEGATIVE), real("scale", scale, NON_NEGATIVE)
        draws = self._draws(size, shape, scale)
        return draws.done(draws.gamma(shape) * scale)

    @quietly
    def beta(self, a: Any, b: Any, size: Any = None) -> DeviceArray:
        """Draw from 0 to 1 with a density proportional to ``x**(a - 1) * (1 - x)**(b - 1)``."""
        a, b = real("a", a, POSITIVE), real("b", b, POSITIVE)
        draws = self._draws(size, a, b)
        # A gamma number is gamma(a + 1) * exp(-exponential / a), and for a small shape the second factor underflows.
        least = np.minimum(a, b)
        exponent = (draws.exponential() * (least / a) - draws.exponential() * (least / b)) / least
        # The odds would overflow where the result is subnormal, so there both terms are scaled down.
        far = exponent > 600.0
        one, odds = where(far, math.exp(-100.0), 1.0), exp(where(far, exponent - 100.0, exponent))
        return draws.done(one / (draws.gamma(b + 1) / draws.gamma(a + 1) * odds + one))

    def chisquare(self, df: Any, size: Any = None) -> DeviceArray:
        """Draw sums of the squares of ``df`` standard normal numbers."""
        df = real("df", df, POSITIVE)
        draws = self._draws(size, df)
        return draws.done(draws.chisquare(df))

    def noncentral_chisquare(self, df: Any, nonc: Any, size: Any = None) -> DeviceArray:
        """As ``chisquare``, for normal numbers whose means have squares that add up to ``nonc``."""
        df, nonc = real("df", df, POSITIVE), real("nonc", nonc, NON_NEGATIVE)
        draws = self._draws(size, df, nonc)
        return draws.done(draws.chisquare(df, nonc))

    def f(self, dfnum: Any, dfden: Any, size: Any = None) -> DeviceArray:
        """Draw ratios of two ``chisquare`` numbers, each over its degrees of freedom."""
        dfnum, dfden = real("dfnum", dfnum, POSITIVE), real("dfden", dfden, POSITIVE)
        draws = self._draws(size, dfnum, dfden)
        return draws.done(draws.chisquare(dfnum) * dfden / (draws.chisquare(dfden) * dfnum))

    def noncentral_f(self, dfnum: Any, dfden: Any, nonc: Any, size: Any = None) -> DeviceArray:
        """As ``f``, with ``noncentral_chisquare`` above the line."""
        dfnum, dfden = real("dfnum", dfnum, POSITIVE), real("dfden", dfden, POSITIVE)
        nonc = real("nonc", nonc, NON_NEGATIVE)
        draws = self._draws(size, dfnum, dfden, nonc)
        return draws.done(draws.chisquare(dfnum, nonc) * dfden / (draws.chisquare(dfden) * dfnum))

    def binomial(self, n: Any, p: Any, size: Any = None) -> DeviceArray:
        """Draw numbers of successes in ``n`` trials, each of probability ``p``."""
        n, p = whole("n", n), real("p", p, PROBABILITY)
        draws = self._draws(size, n, p)
        return draws.done(draws.sample(BINOMIAL, n, p))

    @quietly
    def negative_binomial(self, n: Any, p: Any, size: Any = None) -> DeviceArray:
        """Draw numbers of failures before ``n`` successes, each of probability ``p``."""
        n, p = real("n", n, POSITIVE_NUMBER), real("p", p, POSSIBLE)
        draws = self._draws(size, n, p)
        odds = (1 - p) / p
        refuse(~(odds * (n + 10 * np.sqrt(n)) <= POISSON_MAX), "n too large or p too small: a count could overflow")
        return draws.done(_as_count(draws.sample(POISSON, draws.gamma(n) * odds)))

    def poisson(self, lam: Any = 1.0, size: Any = None) -> DeviceArray:
        """Draw numbers of events, of which ``lam`` are expected."""
        lam = real("lam", lam, POISSON_MEAN)
        draws = self._draws(size, lam)
        return draws.done(draws.sample(POISSON, lam, dtype=INT64))

    @quietly
    def geometric(self, p: Any, size: Any = None) -> DeviceArray:
        """Draw numbers of trials up to and including the first success."""
        p = real("p", p, POSSIBLE)
        draws = self._draws(size, p)
        return draws.done(_as_count(maximum(ceil(draws.exponential() / -np.log1p(-p)), 1.0)))

    def hypergeometric(self, ngood: Any, nbad: Any, nsample: Any, size: Any = None) -> DeviceArray:
        """Draw numbers of good items among ``nsample`` taken without replacement. Each kind has fewer than 10**9."""
        ngood, nbad, nsample = whole("ngood", ngood), whole("nbad", nbad), whole("nsample", nsample)
        draws = self._draws(size, ngood, nbad, nsample)
        refuse(np.maximum(ngood, nbad) >= MAX_POPULATION, f"both ngood and nbad must be less than {MAX_POPULATION}")
        refuse(ngood + nbad < nsample, "ngood + nbad < nsample")
        return draws.done(draws.sample(HYPERGEOMETRIC, ngood, nbad, nsample))

    @quietly
    def logseries(self, p: Any, size: Any = None) -> DeviceArray:
        """Draw ``k`` from 1 on, with a probability proportional to ``p**k / k``."""
        p = real("p", p, UNCERTAIN)
        draws = self._draws(size, p)
        # Kemp, 1981: a geometric number whose chance of success is (1 - p) to a uniform power.
        success = exp(draws.uniform() * np.log1p(-p))
        return draws.done(_as_count(floor(draws.exponential() / -log1p(-success)) + 1.0))

    def zipf(self, a: Any, size: Any = None) -> DeviceArray:
        """Draw ``k`` from 1 up to the largest int64, with a probability proportional to ``k**-a``."""
        a = real("a", a, ABOVE_ONE)
        draws = self._draws(size, a)
        return draws.done(draws.sample(ZIPF, a))

    def dirichlet(self, alpha: Any, size: Any = None) -> DeviceArray:
        """Draw vectors that add up to 1, with a density proportional to ``prod(x**(alpha - 1))``."""
        return _multivariate.dirichlet(self._reserve, self._device, alpha, size)

    def multinomial(self, n: Any, pvals: Any, size: Any = None) -> DeviceArray:
        """Draw how many of ``n`` trials have each outcome. The last takes the probability that the others leave."""
        return _multivariate.multinomial(self._reserve, self._device, n, pvals, size)

    def bytes(self, length: int) -> builtins.bytes:
        """Return random bytes, which are computed on the host. They are not fit for cryptography."""
        if (length := as_int(length)) < 0:
            raise ArgumentError(f"length must be non-negative, not {length}")
        words = Draws(self._reserve, "cpu", ceil_div(length, 4)).sample(BITS_32)
        return words.get().astype("<u4", copy=False).tobytes()[:length]
