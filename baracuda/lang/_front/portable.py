"""Parts of the language that are written in the language. The front end inlines them as it does a user's functions."""

from typing import Any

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
