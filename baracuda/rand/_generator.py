"""``Generator``, with the interface of NumPy's."""

from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._routines.arguments import as_choice
from baracuda.errors import ArgumentTypeError
from baracuda.rand import _integers, _multivariate, _shuffling
from baracuda.rand._bit_generator import PCG64, BitGenerator, as_bit_generator
from baracuda.rand._distributions import Distributions
from baracuda.rand._draws import Draws
from baracuda.rand._parameters import as_precision


class Generator(Distributions):
    """Draws from a stream. ``default_rng`` is the usual way to make one.

    A result goes to the device of any argument that is a DeviceArray, or else to ``device``, or else to the default.
    """

    __module__ = "baracuda.rand"

    def __init__(self, bit_generator: Any, *, device: Any = None) -> None:
        stream = as_bit_generator(bit_generator)
        if stream is None:
            raise ArgumentTypeError(
                f"a Generator takes a bit generator, not {type(bit_generator).__name__}; for a seed, use default_rng"
            )
        super().__init__(stream, device)

    @property
    def bit_generator(self) -> BitGenerator:
        """The stream, whose ``state`` can be saved and restored."""
        return self._bit_generator

    def spawn(self, n_children: int) -> "list[Generator]":
        """Return new generators on the same device, which are independent of this one and of each other."""
        return [Generator(each, device=self._device) for each in self._bit_generator.spawn(n_children)]

    def random(self, size: Any = None, dtype: Any = np.float64, out: Any = None) -> DeviceArray:
        """Draw from 0 up to, and not including, 1."""
        return self._standard(Draws.uniform, size, dtype, out)

    def standard_normal(self, size: Any = None, dtype: Any = np.float64, out: Any = None) -> DeviceArray:
        """Draw with mean 0 and standard deviation 1."""
        return self._standard(Draws.normal, size, dtype, out)

    def standard_exponential(
        self, size: Any = None, dtype: Any = np.float64, method: str = "zig", out: Any = None
    ) -> DeviceArray:
        """Draw waiting times whose mean is 1. Both of NumPy's methods give the same numbers."""
        as_choice(method, "method", ("zig", "inv"))
        return self._standard(Draws.exponential, size, dtype, out)

    def standard_gamma(self, shape: Any, size: Any = None, dtype: Any = np.float64, out: Any = None) -> DeviceArray:
        """As ``gamma``, with a scale of 1."""
        return self._standard_gamma(shape, size, as_precision(dtype), out)

    def integers(
        self, low: Any, high: Any = None, size: Any = None, dtype: Any = np.int64, endpoint: bool = False
    ) -> DeviceArray:
        """Draw from ``range(low, high)``, or ``range(low)``. With ``endpoint``, the end is included."""
        return _integers.integers(self._reserve, self._device, low, high, size, dtype, endpoint)

    def choice(
        self, a: Any, size: Any = None, replace: bool = True, p: Any = None, axis: int = 0, shuffle: bool = True
    ) -> Any:
        """Draw items from along an axis of ``a``, or from ``range(a)``, with the probabilities ``p`` or equal ones.

        A sample is in random order, whatever ``shuffle`` says. Items that are not numbers stay in NumPy.
        """
        return _shuffling.choice(self._reserve, self._device, a, size, replace, p, axis)

    def permutation(self, x: Any, axis: int = 0) -> Any:
        """Return ``arange(x)``, or a copy of an array, in a random order along one axis."""
        return _shuffling.permutation(self._reserve, self._device, x, axis)

    def shuffle(self, x: Any, axis: int = 0) -> None:
        """Put an array or a list in a random order along one axis, in place."""
        _shuffling.shuffle(self._reserve, x, axis)

    def permuted(self, x: Any, *, axis: int | None = None, out: Any = None) -> DeviceArray:
        """Return a copy with each line along ``axis`` in its own random order, or by default all elements mixed."""
        return _shuffling.permuted(self._reserve, self._device, x, axis, out)

    def multivariate_normal(
        self,
        mean: Any,
        cov: Any,
        size: Any = None,
        check_valid: str = "warn",
        tol: float = 1e-8,
        *,
        method: str = "svd",
    ) -> DeviceArray:
        """Draw normal vectors with this mean and covariance, which ``method`` factorizes."""
        return _multivariate.multivariate_normal(self._reserve, self._device, mean, cov, size, check_valid, tol, method)

    def multivariate_hypergeometric(
        self, colors: Any, nsample: int, size: Any = None, method: str = "marginals"
    ) -> DeviceArray:
        """Draw how many of each colour are among ``nsample`` items taken without replacement."""
        return _multivariate.multivariate_hypergeometric(self._reserve, self._device, colors, nsample, size, method)


def default_rng(seed: Any = None, *, device: Any = None) -> Generator:
    """Return a generator from a seed, a SeedSequence or a bit generator, or with None a fresh one.

    A Generator is returned as it is, unless ``device`` is given. One of NumPy's is drawn from, for a seed.

    >>> rng = default_rng(7)
    >>> rng.normal(size=(2, 3)).shape
    (2, 3)
    """
    if isinstance(seed, Generator) and device is None:
        return seed
    if isinstance(seed, Distributions):
        return Generator(seed._bit_generator, device=seed._device if device is None else device)
    return Generator(as_bit_generator(seed) or PCG64(seed), device=device)
