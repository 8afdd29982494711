"""Questions about dtypes. NumPy answers them, once arrays are replaced by their dtypes."""

from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda.dtypes import DType
from baracuda.errors import translate

__all__ = ["can_cast", "result_type"]


def _described(value: Any) -> Any:
    return value.dtype if isinstance(value, DeviceArray) else value


def result_type(*arrays_and_dtypes: Any) -> DType:
    """Return the dtype that NumPy's promotion rules give. Python scalars are weakly typed."""
    try:
        return np.result_type(*map(_described, arrays_and_dtypes))
    except (TypeError, ValueError) as error:
        raise translate(error) from None


def can_cast(from_: Any, to: Any, casting: Any = "safe") -> bool:
    """Return whether the rule ``casting`` allows a cast from an array or dtype to another dtype."""
    try:
        return np.can_cast(_described(from_), to, casting)
    except (TypeError, ValueError) as error:
        raise translate(error) from None
