"""What Python's and NumPy's numbers can do and arrays cannot. A 0-d array stands for one, so it can too."""

import math
from typing import Any

from baracuda._array import late
from baracuda.dtypes import kind
from baracuda.errors import ArgumentTypeError, translated


class MissingAttributeError(ArgumentTypeError, AttributeError):
    """This array lacks an attribute that others have, or it cannot be set as asked."""


def _value(array: Any, name: str, kinds: str) -> Any:
    if array.ndim or kind(array.dtype) not in kinds:
        raise MissingAttributeError(f"an array of shape {array.shape} and dtype {array.dtype} has no {name}")
    return late.transfer.read_item(array)


class NumberMethods:
    """Each of these but ``round`` with digits gives a Python value, and so waits."""

    __slots__ = ()

    def __round__(self: Any, ndigits: int | None = None) -> Any:
        if self.shape or self.dtype.kind == "c":
            raise ArgumentTypeError("round() takes a real scalar; for an array, use its round method")
        if ndigits is not None:
            return self.round(ndigits)
        return int(self if self.dtype.kind in "biu" else self.round())

    def __floor__(self: Any) -> int:
        return self._number(math.floor)

    def __ceil__(self: Any) -> int:
        return self._number(math.ceil)

    def __trunc__(self: Any) -> int:
        return self._number(math.trunc)

    def is_integer(self) -> bool:
        """Return whether a real scalar is finite and whole."""
        return float(_value(self, "is_integer", "iuf")).is_integer()

    def as_integer_ratio(self) -> tuple[int, int]:
        """Return the fraction in lowest terms that a real scalar equals."""
        with translated():
            return _value(self, "as_integer_ratio", "iuf").as_integer_ratio()

    def hex(self) -> str:
        """Return a floating-point scalar in hexadecimal."""
        return _value(self, "hex", "f").hex()

    def bit_count(self) -> int:
        """Return the number of ones in the absolute value of an integer scalar."""
        return _value(self, "bit_count", "iu").bit_count()

    @property
    def numerator(self) -> int:
        """An integer scalar's value."""
        return _value(self, "numerator", "iu")

    @property
    def denominator(self) -> int:
        """One, for an integer scalar."""
        return _value(self, "denominator", "iu").denominator
