"""The table of reductions. Each row's device code is a struct in ``kernels/reductions.h``."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Reduction:
    name: str
    struct: str
    twin: Callable[..., Any]  # a ufunc, or for a position, NumPy's function
    identity: int | None = None  # the result for no elements, if there is one
    positional: bool = False  # gives the int64 position of an element, and not a value


SUM = Reduction("sum", "Sum", np.add, 0)  # on bool, "any"
PROD = Reduction("prod", "Product", np.multiply, 1)  # on bool, "all"
MAX = Reduction("maximum", "Maximum", np.maximum)
MIN = Reduction("minimum", "Minimum", np.minimum)
ARGMAX = Reduction("argmax", "ArgMaximum", np.argmax, positional=True)
ARGMIN = Reduction("argmin", "ArgMinimum", np.argmin, positional=True)
