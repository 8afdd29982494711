"""What the dense functions do with a sparse array: call its method, where NumPy's would, and otherwise refuse it."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from baracuda.errors import DTypeError

_OPERATORS: dict[str, Callable[..., Any]] = {
    "absolute": operator.abs,
    "add": operator.add,
    "divide": operator.truediv,
    "multiply": operator.mul,
    "negative": operator.neg,
    "square": lambda a: a * a,
    "subtract": operator.sub,
}


class Sparse:
    """The root of ``baracuda.sparse``'s classes, by which the layers below know them."""

    argmax: Callable[..., Any]
    argmin: Callable[..., Any]
    max: Callable[..., Any]
    mean: Callable[..., Any]
    min: Callable[..., Any]
    sum: Callable[..., Any]
    transpose: Callable[..., Any]


def is_sparse(value: Any) -> bool:
    """Whether this is a sparse array of ours, SciPy's or CuPy's."""
    return hasattr(value, "tocsr")


def refuse(value: Any) -> NoReturn:
    raise DTypeError(
        f"this takes a dense array, and was given a sparse {type(value).__name__} of shape {value.shape}. Use its own "
        "methods, `@`, or the functions of baracuda.sparse; or make it dense with toarray()"
    )


def apply_ufunc(name: str, operands: Sequence[Any]) -> Any:
    """Return the ufunc of that name, for operands of which some are ``Sparse``."""
    if name in _OPERATORS:
        return _OPERATORS[name](*operands)
    first, *others = operands[::-1] if name in ("maximum", "minimum") and not is_sparse(operands[0]) else operands
    if not isinstance(first, Sparse) or not hasattr(first, name):
        refuse(next(filter(is_sparse, operands)))
    return getattr(first, name)(*others)
