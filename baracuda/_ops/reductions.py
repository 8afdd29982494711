"""The table of reductions. Each row's device code is a struct in ``kernels/reductions.h``."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Reduction:
    name: str
    struct: str
    twin: Callable[..., Any]  # a ufunc, or a function of an array and an axis
    identity: float | None = None  # the result for no elements, if there is one
    positional: bool = False  # gives the int64 position of an element, and not a value
    words: int = 1  # of its running state, each as wide as an element or a position
    batched: bool = False  # whether several elements cost much less together (``lift_all``) than one by one

    def identity_as(self, dtype: np.dtype[Any]) -> np.generic:
        return np.array(self.identity).astype(dtype).flat[0]


def _deviations(values: np.ndarray, axis: int) -> np.ndarray:
    return np.square(values - values.mean(axis, keepdims=True)).sum(axis)


SUM = Reduction("sum", "Sum", np.add, 0)  # on bool, "any"
PROD = Reduction("prod", "Product", np.multiply, 1)  # on bool, "all"
MAX = Reduction("maximum", "Maximum", np.maximum)
MIN = Reduction("minimum", "Minimum", np.minimum)
ARGMAX = Reduction("argmax", "ArgMaximum", np.argmax, positional=True, words=2)
ARGMIN = Reduction("argmin", "ArgMinimum", np.argmin, positional=True, words=2)
FMAX = Reduction("fmax", "MaximumNumber", np.fmax)
FMIN = Reduction("fmin", "MinimumNumber", np.fmin)
AND = Reduction("bitwise_and", "BitwiseAnd", np.bitwise_and, -1)
OR = Reduction("bitwise_or", "BitwiseOr", np.bitwise_or, 0)
XOR = Reduction("bitwise_xor", "BitwiseXor", np.bitwise_xor, 0)
GCD = Reduction("gcd", "CommonDivisor", np.gcd, 0)
LCM = Reduction("lcm", "CommonMultiple", np.lcm)
HYPOT = Reduction("hypot", "Hypotenuse", np.hypot, 0)
LOGADDEXP = Reduction("logaddexp", "LogOfSum", np.logaddexp, -np.inf)
LOGADDEXP2 = Reduction("logaddexp2", "Log2OfSum", np.logaddexp2, -np.inf)
# The sum of the squared distances from the mean, of float32 or float64
DEVIATIONS = Reduction("squared deviations", "Deviations", _deviations, 0, words=4, batched=True)

# The reduction of each associative operation, by the operation's name. The logical ones reduce in bool.
ASSOCIATIVE: dict[str, Reduction] = {
    each.twin.__name__: each
    for each in (SUM, PROD, MAX, MIN, FMAX, FMIN, AND, OR, XOR, GCD, LCM, HYPOT, LOGADDEXP, LOGADDEXP2)
} | {"logical_and": PROD, "logical_or": SUM, "logical_xor": XOR}
# These drop a sign from a lone element, which NumPy leaves as it is wherever it does not start from the identity.
UNSIGNING = (GCD, LCM, HYPOT, LOGADDEXP, LOGADDEXP2)
