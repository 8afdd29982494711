"""Parts of the language that are written in the language. The front end inlines them as it does a user's functions."""

import math
from typing import Any

import numpy as np

from baracuda.errors import ArgumentError, ShapeError


def fill(array: Any, value: Any) -> None:
    if array.ndim == 0:
        array[()] = value
    else:
        for i in range(len(array)):
            array[i] = value


def copy(array: Any, values: Any) -> None:
    if len(values) != len(array) and len(values) != 1:
        raise ShapeError(f"could not broadcast {len(values)} values into {len(array)} places")
    for i in range(len(array)):
        array[i] = values[min(i, len(values) - 1)]


def move(array: Any, values: Any, backward: bool) -> None:
    """Copy between vectors that may overlap."""
    if len(values) != len(array):
        copy(array, values)
        return
    for i in range(len(array)):
        j = len(array) - 1 - i if backward else i
        array[j] = values[j]


def update(array: Any, function: Any, operand: Any, rank: int) -> None:
    """``rank`` is the operand's."""
    if array.ndim == 0:
        array[()] = function(array[()], operand)
    elif rank < array.ndim:
        for i in range(len(array)):
            update(array[i, ...], function, operand, rank)
    elif len(operand) != len(array) and len(operand) != 1:
        raise ShapeError(f"could not broadcast {len(operand)} values into {len(array)} places")
    else:
        for i in range(len(array)):
            update(array[i, ...], function, operand[min(i, len(operand) - 1)], rank - 1)


def duplicate(array: Any) -> Any:
    result = np.empty_like(array)
    result[...] = array
    return result


def reduced(array: Any, function: Any, result: Any) -> Any:
    if array.ndim == 0:
        return function(result, array[()])
    for i in range(len(array)):
        result = reduced(array[i, ...], function, result)
    return result


def _accumulator(dtype: Any) -> Any:
    """Return the type that NumPy adds a dtype up in."""
    if dtype.kind in "biu":
        return np.uint64 if dtype.kind == "u" else np.int64
    return np.float32 if dtype.itemsize < 4 else dtype.type


def _accumulated(array: Any, function: Any, start: int) -> Any:
    result = reduced(array, function, _accumulator(array.dtype)(start))
    return result if array.dtype.kind in "biu" else result.astype(array.dtype)


def array_sum(array: Any) -> Any:
    return _accumulated(array, np.add, 0)


def array_prod(array: Any) -> Any:
    return _accumulated(array, np.multiply, 1)


def array_mean(array: Any) -> Any:
    if array.dtype.kind in "biu":
        return reduced(array, np.add, np.float64(0)) / array.size
    return (reduced(array, np.add, _accumulator(array.dtype)(0)) / array.size).astype(array.dtype)


def array_extreme(function: Any, array: Any) -> Any:
    if array.size == 0:
        raise ArgumentError("an empty array has no minimum or maximum")
    return reduced(array, function, array[(0,) * array.ndim])


def dot(a: Any, b: Any) -> Any:
    if len(a) != len(b):
        raise ShapeError(f"vectors of {len(a)} and {len(b)} elements have no dot product")
    result = np.result_type(a, b).type(0) if hasattr(a, "dtype") and hasattr(b, "dtype") else 0
    for x, y in zip(a, b):  # noqa: B905
        result = result + x * y
    return result


def distance(p: Any, q: Any, /) -> float:
    result = 0.0
    for a, b in zip(p, q, strict=True):
        result = math.hypot(result, float(a) - float(b))
    return result


def ordered(items: Any, /, *, key: Any = None, reverse: Any = False) -> Any:
    """Insert each item by comparisons that are all made, so that the items stay in variables."""
    result: Any = ()
    for item in tuple(items):
        lower: Any = ()
        displaced = False
        for other in result:
            a, b = (item, other) if key is None else (key(item), key(other))
            displaced = displaced or (b < a if reverse else a < b)
            placed, item = (item, other) if displaced else (other, item)
            lower = (*lower, placed)
        result = (*lower, item)
    return result


def whole_root(number: Any) -> int:
    if number < 0:
        raise ArgumentError("isqrt() argument must be nonnegative")
    number = int(number)
    root = int(math.sqrt(number))
    while root > 0 and root > number // root:
        root -= 1
    while root < number // (root + 1):
        root += 1
    return root


def total(items: Any, /, start: Any = 0) -> Any:
    for item in items:
        start = start + item
    return start


def product(items: Any, /, *, start: Any = 1) -> Any:
    for item in items:
        start = start * item
    return start


def any_of(items: Any, /) -> bool:
    for item in items:  # noqa: SIM110
        if item:
            return True
    return False


def all_of(items: Any, /) -> bool:
    for item in items:  # noqa: SIM110
        if not item:
            return False
    return True


def extreme(items: Any, greatest: bool, key: Any, default: Any) -> Any:
    """``default`` is a tuple of one value, or of none."""
    best = best_rank = None
    for item in items:
        rank = item if key is None else key(item)
        if best_rank is None or (rank > best_rank if greatest else rank < best_rank):
            best, best_rank = item, rank
    if best is not None:
        return best
    if len(default) == 0:
        raise ArgumentError("min() or max() of an empty sequence")
    return default[0]


def modular_power(base: Any, exponent: Any, modulus: Any) -> Any:
    if exponent < 0:
        raise ArgumentError("pow() with a modulus needs an exponent that is not negative, in a kernel")
    result, base = 1 % modulus, base % modulus
    while exponent:
        if exponent & 1:
            result = result * base % modulus
        base, exponent = base * base % modulus, exponent >> 1
    return result


def bit_length(number: Any) -> int:
    count, rest = 0, abs(number)
    while rest > 0:
        count, rest = count + 1, rest >> 1
    return count


def is_close(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    a, b = float(a), float(b)
    gap = abs(a - b)
    return a == b or (gap < float("inf") and (gap <= rel_tol * max(abs(a), abs(b)) or gap <= abs_tol))


def require_equal(lengths: Any) -> None:
    for length in lengths[1:]:
        if length != lengths[0]:
            raise ArgumentError(f"zip() is strict, and the lengths are {lengths[0]} and {length}")


def fold(function: Any, items: Any, /, *initial: Any) -> Any:
    result = initial[0] if initial else None
    for item in items:
        result = item if result is None else function(result, item)
    return result
