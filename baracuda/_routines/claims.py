"""Checking the sizes that a file claims, before any memory is taken for them."""

import numbers
from typing import Any

from baracuda._routines.progress import name_of
from baracuda.errors import ArgumentError, ArgumentTypeError, FormatError, LimitError

MAX_UNVERIFIED_BYTES = 16 << 30


class DamagedFileError(FormatError, ArgumentError):
    """A file is cut short or corrupt."""


class PastLimitError(LimitError, ArgumentError):
    """A file claims a size past a limit."""


class _AbsurdClaimError(DamagedFileError, PastLimitError):
    """A file claims a size that is past both a limit and its own end."""


def check_limit(limit: Any, name: str) -> int:
    if not isinstance(limit, numbers.Real):
        raise ArgumentTypeError(f"{name} must be a number of bytes, not {limit!r}")
    if not float(limit) >= 0:
        raise ArgumentError(f"{name} cannot be {limit}")
    return int(min(float(limit), 2.0**64))


def check_claim(file: Any, nbytes: int, available: int | None, max_bytes: int | None) -> None:
    """Raise unless so many bytes may be read. With no ``max_bytes``, all that are known to be there may."""
    limit = MAX_UNVERIFIED_BYTES if max_bytes is None else max_bytes
    if available is not None and nbytes > available:
        if nbytes <= limit:
            raise cut_short(file, nbytes, available)
        raise _AbsurdClaimError(
            f"{name_of(file)} is cut short or corrupt: it claims {_spelled(nbytes)} bytes of data, which is past the "
            f"limit of max_bytes={limit:,}, and holds {max(available, 0):,}"
        )
    if nbytes > limit and (available is None or max_bytes is not None):
        raise PastLimitError(
            f"{name_of(file)} claims {_spelled(nbytes)} bytes of data, and the limit is {limit:,}. If you trust the "
            "file, raise max_bytes="
        )


def cut_short(file: Any, nbytes: int, available: int | None = None) -> DamagedFileError:
    held = "fewer" if available is None else f"{max(available, 0):,}"
    return DamagedFileError(f"{name_of(file)} is cut short: it should have {nbytes:,} bytes of data, and has {held}")


def _spelled(nbytes: int) -> str:
    return f"{nbytes:,}" if nbytes < 1 << 80 else f"about 2**{nbytes.bit_length()}"
