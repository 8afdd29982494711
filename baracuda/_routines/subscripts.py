"""Reading ``einsum``'s subscripts. A letter's label is its code, and an ellipsis's axes count back from -1."""

import string
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from baracuda._routines.arguments import as_int
from baracuda._routines.pairwise import Labels
from baracuda.errors import ArgumentError, ArgumentTypeError, ShapeError

_LETTERS = string.ascii_uppercase + string.ascii_lowercase


def split_arguments(arguments: Sequence[Any]) -> tuple[str, Sequence[Any]]:
    """Return the subscripts as a string, and the operands, from either form of call."""
    if len(arguments) < 2:
        raise ArgumentError("einsum takes subscripts and then operands, or each operand and then its list of labels")
    first = arguments[0]
    if isinstance(first, str | bytes):
        return first if isinstance(first, str) else first.decode("latin-1"), arguments[1:]
    subscripts = ",".join(map(_spelled, arguments[1::2]))
    if len(arguments) % 2:
        return f"{subscripts}->{_spelled(arguments[-1])}", arguments[:-1:2]
    return subscripts, arguments[::2]


def _spelled(sublist: Any) -> str:
    if not np.iterable(sublist):
        raise ArgumentTypeError(f"the labels of an operand must be a list or a tuple, not {type(sublist).__name__}")
    return "".join("..." if label is Ellipsis else _letter(label) for label in sublist)


def _letter(label: Any) -> str:
    if type(label) is bool:
        raise ArgumentTypeError(f"a label must be an integer or an ellipsis, not {label}")
    number = as_int(label)
    if not 0 <= number < len(_LETTERS):
        raise ArgumentError(f"a label must be from 0 to {len(_LETTERS) - 1}, not {number}")
    return _LETTERS[number]


def describe(label: int) -> str:
    return repr(chr(label)) if label > 0 else f"axis {label} of the ellipsis"


def parse(subscripts: str, ranks: Sequence[int]) -> tuple[list[Labels], Labels]:
    """Return the label of each axis of each operand, and of the result."""
    inputs, arrow, output = subscripts.partition("->")
    texts = inputs.split(",")
    if len(texts) != len(ranks):
        raise ArgumentError(f"the subscripts {subscripts!r} are for {len(texts)} operands, but {len(ranks)} were given")
    terms = []
    for number, (text, rank) in enumerate(zip(texts, ranks, strict=True)):
        before, ellipsis, after = _pieces(text)
        spare = rank - len(before) - len(after)
        if spare < 0 or (spare and not ellipsis):
            raise ShapeError(f"operand {number} has {rank} dimensions, which its subscripts {text!r} do not fit")
        terms.append((*before, *range(-spare, 0), *after))
    counts = Counter(label for term in terms for label in term)
    broadcast = sorted(label for label in counts if label < 0)
    if not arrow:
        return terms, (*broadcast, *sorted(label for label, count in counts.items() if count == 1 and label > 0))

    before, ellipsis, after = _pieces(output)
    if broadcast and not ellipsis:
        raise ShapeError(f"the output of {subscripts!r} needs a '...' for the {len(broadcast)} axes that have no label")
    labels = (*before, *broadcast, *after)
    for label in labels:
        if label not in counts:
            raise ArgumentError(f"the output of {subscripts!r} has {describe(label)}, which no operand has")
        if labels.count(label) > 1:
            raise ArgumentError(f"the output of {subscripts!r} has {describe(label)} more than once")
    return terms, labels


def _pieces(text: str) -> tuple[Labels, bool, Labels]:
    """Return the labels before the ellipsis, whether there is one, and the labels after it."""
    before, ellipsis, after = (piece.replace(" ", "") for piece in text.partition("..."))
    for character in before + after:
        if character not in _LETTERS:
            raise ArgumentError(f"invalid {character!r} in the subscripts {text!r}: use letters, and at most one '...'")
    return tuple(map(ord, before)), bool(ellipsis), tuple(map(ord, after))
