"""Checks that the generators share."""

import secrets
from typing import Any

from baracuda._routines.arguments import whole_number
from baracuda.errors import ArgumentError


def as_word(value: Any, name: str) -> int:
    number = whole_number(value, name)
    if number >= 1 << 64:
        raise ArgumentError(f"{name} must be less than 2**64, not {number}")
    return number


def as_seed(seed: Any) -> int:
    return secrets.randbits(64) if seed is None else as_word(seed, "seed")
