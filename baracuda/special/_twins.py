"""What stands in for SciPy's ufuncs, which the package does not depend on: their type rules, and their values.

A function that is a short formula is NumPy's to compute when the work is small. The rest run the code of
``kernels/special/`` at every size, so they need a C++ compiler on the CPU.
"""

import ctypes
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from baracuda import config
from baracuda._backends.cpu import toolchain
from baracuda._ops.twins import Stepwise
from baracuda.dtypes import FACTS, DType, as_dtype, kind
from baracuda.errors import ArgumentError, DTypeError, UnavailableError


class Twin(Stepwise):
    """As much of a ufunc as the engine asks of one. Each loop has one dtype, and ``codes`` lists them in order."""

    nout = 1
    identity = None

    def __init__(self, name: str, nin: int, codes: str, header: str | None, formula: Callable[..., Any] | None) -> None:
        self.__name__ = name
        self.nin, self.nargs = nin, nin + 1
        self.types = [f"{code * nin}->{code}" for code in codes]
        self.formula = formula
        self._loops = [np.dtype(code) for code in codes]
        self._header = header

    def resolve_dtypes(
        self, dtypes: Sequence[Any], *, signature: Any = None, casting: Any = "same_kind", reduction: bool = False
    ) -> tuple[DType, ...]:
        """Choose the loop of exactly the operands' dtype, or else the first that holds them all."""
        operands = [each for each in dtypes[: self.nin] if each is not None]
        given = [np.dtype(each) for each in operands]
        if isinstance(signature, str):
            signature = signature.replace("->", "")
        if signature is not None and len(signature) != self.nargs:
            raise ArgumentError(f"a signature of {self.__name__} names {self.nargs} dtypes, not {len(signature)}")
        named = {as_dtype(each) for each in signature or () if each is not None}
        if named:
            loops = [loop for loop in self._loops if named == {loop}]
        else:
            loops = [loop for loop in self._loops if set(given) == {loop}]
            # A Python number does not widen an array of its own kind, or of a higher one.
            strong = [each for each in operands if not isinstance(each, type)]
            held = strong if strong and _highest_kind(strong) == _highest_kind(given) else given
            loops += [loop for loop in self._loops if all(np.can_cast(each, loop) for each in held)]
        if not loops:
            raise DTypeError(
                f"{self.__name__} is not defined for {' and '.join(map(str, named or given))}: "
                f"it computes in one of {', '.join(map(str, self._loops))}"
            )
        for operand, each in zip(operands, given, strict=True):
            if not np.can_cast(each, loops[0], "same_kind" if isinstance(operand, type) else casting):
                raise DTypeError(f"Cannot cast {self.__name__!r} input from {each} to {loops[0]} with rule {casting!r}")
        return (loops[0],) * self.nargs

    def __call__(self, *operands: Any, out: np.ndarray) -> np.ndarray:
        """Compute in the dtype of ``out``, to whose shape the operands broadcast."""
        if self.formula is not None:
            out[...] = self.formula(*operands)
            return out
        result = np.empty(out.shape, out.dtype)
        arrays = [result, *(np.ascontiguousarray(np.broadcast_to(each, out.shape), out.dtype) for each in operands)]
        library = _library(self.__name__, self.nin, self._header, out.dtype)
        library.run(ctypes.c_int64(out.size), *[ctypes.c_void_p(each.ctypes.data) for each in arrays])
        out[...] = result
        return out


def _highest_kind(dtypes: Sequence[DType]) -> int:
    return max("bifc".index(kind(each).replace("u", "i")) if each in FACTS else 0 for each in dtypes)


def check_compiles(name: str) -> None:
    if config.cpu_jit() == "never":
        raise UnavailableError(f"special.{name} is compiled on the CPU, which BARACUDA_CPU_JIT=never forbids: unset it")
    if toolchain.find_compiler() is None:
        raise UnavailableError(f"special.{name} needs a C++ compiler on the CPU: install g++ or clang++, or set CXX")


@functools.cache
def _library(name: str, nin: int, header: str, dtype: DType) -> ctypes.CDLL:
    check_compiles(name)
    inputs = "xy"[:nin]
    source = (
        f'#include "{header}"\n'
        f"using T = bc::{FACTS[dtype].c_name};\n"
        f'extern "C" void run(bc::i64 count, T* out, {", ".join(f"const T* {each}" for each in inputs)}) {{\n'
        f"    for (bc::i64 i = 0; i < count; ++i) out[i] = bc::op::{name}({', '.join(f'{x}[i]' for x in inputs)});\n"
        "}\n"
    )
    return toolchain.build([source])[0]


erf = np.frompyfunc(math.erf, 1, 1)


def expit(x: Any) -> Any:
    small = np.exp(-np.abs(x), dtype=np.float64)
    return np.where(x < 0, small, 1) / (1 + small)


def log_expit(x: Any) -> Any:
    excess = np.log1p(np.exp(-np.abs(x), dtype=np.float64))
    return np.where(x < 0, x - excess, -excess)


def logit(p: Any) -> Any:
    centred = 2 * p - 1
    near_half = np.copysign(np.log1p(np.abs(centred) / np.minimum(p, 1 - p)), centred)
    return np.where((p < 0.25) | (p > 1), np.log(p / (1 - p)), near_half)


def xlogy(x: Any, y: Any) -> Any:
    return _unless_zero(x, y, _log(y))


def xlog1py(x: Any, y: Any) -> Any:
    logarithm = np.log1p(y)
    if np.iscomplexobj(y):
        # NumPy adds 1 first, which loses a small argument.
        logarithm = np.where(np.abs(y) < 0.25, 2 * np.arctanh(y / (2 + y)), logarithm)
    return _unless_zero(x, y, logarithm)


def entr(x: Any) -> Any:
    return np.where(x < 0, -np.inf, _unless_zero(-x, x, _log(x)))


def _log(x: Any) -> Any:
    # NumPy's own float32 logarithm can be off by nearly 4 ULP.
    return np.log(x, dtype=np.promote_types(x.dtype, np.float64))


def _unless_zero(x: Any, y: Any, logarithm: Any) -> Any:
    return np.where((x == 0) & ~np.isnan(y), 0, x * logarithm)
