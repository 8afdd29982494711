"""The pseudo-random generators.

A draw changes the generator, so it cannot be an entry on the tape, which may be dropped or reordered. It is queued at
once into new memory, as an upload is, and that needs no flush.
"""

import math
from typing import Any

import numpy as np

from baracuda._array.core import SCALAR, DeviceArray
from baracuda._array.elementwise import blank, full
from baracuda._array.exchange import check_library
from baracuda._compiler.layout import Layout, intern
from baracuda._engine.devices import get_engine
from baracuda._routines.arguments import as_shape, check_fits, relabel
from baracuda._routines.conversion import cast
from baracuda.bindings import curand
from baracuda.bindings.curand import Ordering, RngType, Status
from baracuda.cuda._handle import Handle
from baracuda.dtypes import FLOAT64, INT64, UINT32, DType
from baracuda.errors import ArgumentError, ArgumentTypeError, CaptureError, CurandError, UnavailableError
from baracuda.rand._parameters import as_precision
from baracuda.rand._twins import GOLDEN_RATIO
from baracuda.rand.curand._arguments import as_seed, as_word
from baracuda.rand.curand._state import DeviceState, HostState, State

_ALGORITHMS = {each.name.removeprefix("PSEUDO_").lower(): each for each in RngType if each < RngType.QUASI_SOBOL32}
_ORDERINGS = {each.name.removeprefix("PSEUDO_").lower(): each for each in Ordering if each < Ordering.QUASI_DEFAULT}
# The count is a size_t, but nothing promises that each kernel counts in 64 bits. A draw in pieces is the same draw.
_PIECE = 1 << 30
_MAX_POISSON_MEAN = 400_000
_NORMAL_POISSON_MEAN = 2000  # from here up, cuRAND rounds normal variates


class Generator(Handle[list[State]]):
    """One of cuRAND's generators, which gives the numbers that a C program making the same calls would get.

    ``algorithm`` is "xorwow", "mrg32k3a", "mtgp32", "mt19937" or "philox4_32_10". With no ``seed``, one is taken from
    the system. ``offset`` is where to start in the sequence, and must be 0 for the two Mersenne Twisters. ``ordering``
    is "default", "best", "legacy", "seeded" or "dynamic", as far as cuRAND allows for the algorithm and device.

    The exception is Philox, for which those numbers are correlated if the program mixes distributions or dtypes. Here
    the first kind of draw has cuRAND's numbers, and each other kind has an independent sequence.

    Parameters of distributions are numbers, not arrays. A ``size`` of None gives a scalar.
    """

    def __init__(
        self,
        algorithm: str = "xorwow",
        seed: int | None = None,
        *,
        offset: int = 0,
        ordering: str = "default",
        device: Any = None,
    ) -> None:
        for name, value, known in ("algorithm", algorithm, _ALGORITHMS), ("ordering", ordering, _ORDERINGS):
            if not isinstance(value, str) or value.lower() not in known:
                raise ArgumentError(f"{name} must be one of {', '.join(map(repr, known))}, not {value!r}")
        self._algorithm, self._ordering = algorithm.lower(), ordering.lower()
        self._seed, self._offset = as_seed(seed), as_word(offset, "offset")
        self._engine = engine = get_engine(device)
        check_library(engine, "cuRAND")
        try:
            curand.library()
        except UnavailableError as error:
            raise UnavailableError(f"{error}. Or use baracuda.random, which needs no library") from None
        with engine.lock:
            self._resource = [self._start(self._seed)]
        self._kinds: list[Any] = []  # of draw, for each of Philox's states

    def _start(self, seed: int) -> State:
        stream, algorithm = self._engine.backend.activate(), _ALGORITHMS[self._algorithm]
        state = HostState(algorithm) if stream is None else DeviceState(stream.context, algorithm)
        state.call("curandSetPseudoRandomGeneratorSeed", seed)
        self._choose(state, "curandSetGeneratorOrdering", _ORDERINGS[self._ordering], f"ordering {self._ordering!r}")
        if self._offset:
            self._choose(state, "curandSetGeneratorOffset", self._offset, "offset")
        try:
            state.call("curandGenerateSeeds")
        except CurandError as error:
            if stream is not None or error.status != Status.INTERNAL_ERROR:
                raise
            raise UnavailableError(
                f"this cuRAND cannot run {self._algorithm} with no GPU, as that of CUDA 12.6 cannot; upgrade it"
            ) from error
        return state

    def _state_for(self, kind: Any) -> State:
        """cuRAND's Philox uses words again after a draw of another kind, so each further kind has a key of its own."""
        states = self._open()
        if _ALGORITHMS[self._algorithm] != RngType.PSEUDO_PHILOX4_32_10:
            return states[0]
        if kind not in self._kinds:
            if len(states) == len(self._kinds):
                states.append(self._start((self._seed + len(states) * GOLDEN_RATIO) % (1 << 64)))
            self._kinds.append(kind)
        return states[self._kinds.index(kind)]

    def _choose(self, state: State, setter: str, value: int, what: str) -> None:
        status = getattr(curand.library(), setter)(state, value)
        if status in (Status.OUT_OF_RANGE, Status.TYPE_ERROR):
            raise ArgumentError(f"cuRAND's {self._algorithm} takes no {what} on {self.device}")
        curand.check(status, setter)

    @property
    def algorithm(self) -> str:
        """The name of the algorithm, in lower case."""
        return self._algorithm

    @property
    def seed(self) -> int:
        """The seed, whether it was given or taken from the system."""
        return self._seed

    @property
    def offset(self) -> int:
        """Where the generator started."""
        return self._offset

    @property
    def ordering(self) -> str:
        """The name of the ordering, in lower case."""
        return self._ordering

    @property
    def device(self) -> str:
        """The name of the device that the numbers are made on."""
        return self._engine.name

    def random_raw(self, size: Any = None) -> DeviceArray:
        """Return the generator's own 32-bit words, as uint32."""
        return self._draw("curandGenerate", self._layout(size, UINT32))

    def uniform(self, low: float = 0.0, high: float = 1.0, size: Any = None, dtype: Any = FLOAT64) -> DeviceArray:
        """Return uniform numbers. As in cuRAND, and unlike NumPy, the interval is (0, 1] before it is scaled."""
        dtype = as_precision(dtype)
        low, high = _parameter(low, "low", dtype), _parameter(high, "high", dtype)
        width = _parameter(high - low, "high - low", dtype, least=0)
        unit = self._draw(_named("Uniform", dtype), self._layout(size, dtype))
        return unit if (low, high) == (0, 1) else (low + width * unit).clip(None, high)

    def normal(self, loc: float = 0.0, scale: float = 1.0, size: Any = None, dtype: Any = FLOAT64) -> DeviceArray:
        """Return normal variates. They are made in pairs, so an odd count drops one."""
        dtype = as_precision(dtype)
        parameters = _parameter(loc, "loc", dtype), _parameter(scale, "scale", dtype, least=0)
        return self._draw(_named("Normal", dtype), self._layout(size, dtype), *parameters, paired=True)

    def lognormal(self, mean: float = 0.0, sigma: float = 1.0, size: Any = None, dtype: Any = FLOAT64) -> DeviceArray:
        """Return the exponentials of normal variates that have this mean and standard deviation."""
        dtype = as_precision(dtype)
        parameters = _parameter(mean, "mean", dtype), _parameter(sigma, "sigma", dtype, least=0)
        return self._draw(_named("LogNormal", dtype), self._layout(size, dtype), *parameters, paired=True)

    def poisson(self, lam: float = 1.0, size: Any = None) -> DeviceArray:
        """Return Poisson variates, as int64. cuRAND takes a mean of up to 400,000."""
        lam, layout = _parameter(lam, "lam", FLOAT64, least=0), self._layout(size, INT64)
        if lam > _MAX_POISSON_MEAN:
            raise ArgumentError(f"cuRAND takes lam up to {_MAX_POISSON_MEAN:,}, not {lam}; use baracuda.random")
        if not lam:
            self._open()
            return relabel(full(layout, 0), layout)
        return cast(self._draw("curandGeneratePoisson", self._layout(size, UINT32), lam), INT64)

    def _layout(self, size: Any, dtype: DType) -> Layout:
        return check_fits(intern(self._engine, dtype, () if size is None else as_shape(size)))

    def _draw(self, function: str, layout: Layout, *parameters: float, paired: bool = False) -> DeviceArray:
        self._open()
        engine, itemsize, poisson = self._engine, layout.dtype.itemsize, function == "curandGeneratePoisson"
        if not layout.size:
            return blank(layout)
        count = layout.size + (paired and layout.size % 2)
        with engine.lock:
            if engine.capture is not None:
                raise CaptureError("cuRAND would draw the same numbers at each replay of a graph; use baracuda.random")
            block = engine.allocate(count * itemsize)
            state = self._state_for((function, poisson and parameters[0] >= _NORMAL_POISSON_MEAN))
            state.prepare(block, uploads=poisson)
            for start in range(0, count, _PIECE):
                state.call(function, block.ptr + start * itemsize, min(_PIECE, count - start), *parameters)
        array = DeviceArray._over(layout, block)
        array._flags = 0 if layout.shape else SCALAR
        return array

    def __repr__(self) -> str:
        settings = f"seed={self._seed}, offset={self._offset}, ordering={self._ordering!r}, device={self.device!r}"
        return f"Generator({self._algorithm!r}, {settings})"


def _named(distribution: str, dtype: DType) -> str:
    return f"curandGenerate{distribution}{'Double' if dtype == FLOAT64 else ''}"


def _parameter(value: Any, name: str, dtype: DType, least: float = -math.inf) -> float:
    zero_d = isinstance(value, DeviceArray | np.ndarray | np.generic) and not value.ndim and value.dtype.kind in "biuf"
    if not zero_d and not isinstance(value, int | float):
        raise ArgumentTypeError(
            f"{name} must be a real number, not {type(value).__name__}; baracuda.random takes arrays"
        )
    number = value.item() if zero_d else value
    if not abs(number) <= float(np.finfo(dtype).max):
        raise ArgumentError(f"{name} must be finite in {dtype}, not {number}")
    if number < least:
        raise ArgumentError(f"{name} must be at least {least}, not {number}")
    return float(number)
