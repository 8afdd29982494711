"""Estimates of the work in a call whose result can be far larger than any operand.

Each takes the call's arguments. It need only be roughly right, and may raise if they make no sense.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from baracuda._standin.array import StandIn

Arguments = dict[str, Any]
Estimate = Callable[..., float]

_ARRAYS = (np.ndarray, StandIn)
# A product of matrices does about this many multiplications in the time that a sum takes for one element.
_PRODUCTS_PER_ELEMENT = 64


def _size(value: Any) -> int:
    return value.size if type(value) in _ARRAYS else len(value) if type(value) in (list, tuple, range) else 1


def _count(shape: Any) -> int:
    return math.prod(map(int, shape)) if type(shape) in (tuple, list, *_ARRAYS) else int(shape)


def broadcast(*operands: Any, **_: Any) -> int:
    longest: dict[int, int] = {}
    for operand in operands:
        if type(operand) in _ARRAYS:
            for axis, length in enumerate(operand.shape, -operand.ndim):
                if length != 1:
                    longest[axis] = length
    return math.prod(longest.values())


def product(a: Any, b: Any, *_: Any, **__: Any) -> float:
    inner = a.shape[-1]
    result = a.size // inner * (math.prod(b.shape[-2:]) // inner)
    return result * max(1, inner / _PRODUCTS_PER_ELEMENT)


def _pairs(*operands: Any, **_: Any) -> int:
    return math.prod(map(_size, operands[:2]))


def _sliding(a: Any, v: Any, *_: Any, **__: Any) -> float:
    return _pairs(a, v) / _PRODUCTS_PER_ELEMENT


def _of_shape(shape: Any, *_: Any, **__: Any) -> int:
    return _count(shape)


def _square(N: Any, M: Any = None, *_: Any, **__: Any) -> int:
    return int(N) * int(N if M is None else M)


def _range(start: Any, stop: Any = None, step: Any = None, *_: Any, **__: Any) -> float:
    return float(start) if stop is None else (float(stop) - float(start)) / float(step or 1)


def _spaced(start: Any, stop: Any, num: Any = 50, *_: Any, **__: Any) -> int:
    return int(num) * max(_size(start), _size(stop))


def _grid(*axes: Any, copy: bool = True, sparse: bool = False, **_: Any) -> int:
    return math.prod(map(_size, axes)) if copy and not sparse else 0


def _tiled(A: Any, reps: Any) -> int:
    return _size(A) * _count(reps)


def _repeated(a: Any, repeats: Any, *_: Any, **__: Any) -> int:
    return _size(a) * repeats if type(repeats) is int else 0


def _taken(a: Any, indices: Any, axis: Any = None, *_: Any, **__: Any) -> int:
    return _size(indices) * (1 if axis is None else a.size // a.shape[axis])


def _contracted(subscripts: str, *operands: Any, **_: Any) -> float:
    terms = subscripts.replace(" ", "").partition("->")[0].split(",")
    lengths = {
        letter: length
        for term, operand in zip(terms, operands, strict=True)
        for letter, length in zip(term, operand.shape, strict=True)
    }
    return math.prod(lengths.values()) if len(operands) > 1 else 0


def selected(array: Any, key: Any) -> int:
    """The elements that a key with arrays or lists in it picks, taking each slice to be a whole axis."""
    parts = key if type(key) is tuple else (key,)
    lengths, picked = list(array.shape), 1
    for axis, part in enumerate(each for each in parts if each is not None):
        if type(part) in (int, list, range, *_ARRAYS):
            lengths[axis] = 1
            picked = max(picked, _size(part))
    return picked * math.prod(lengths)


ESTIMATES: dict[str, Estimate] = {
    **dict.fromkeys(("zeros", "ones", "empty", "full", "indices"), _of_shape),
    **dict.fromkeys(("eye", "tri"), _square),
    **dict.fromkeys(("linspace", "logspace", "geomspace"), _spaced),
    **dict.fromkeys(("outer", "kron"), _pairs),
    **dict.fromkeys(("convolve", "correlate"), _sliding),
    **dict.fromkeys(("where", "isclose"), broadcast),
    "arange": _range,
    "dot": product,
    "einsum": _contracted,
    "meshgrid": _grid,
    "repeat": _repeated,
    "take": _taken,
    "tile": _tiled,
}
