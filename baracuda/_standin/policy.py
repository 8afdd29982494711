"""What may run on the device, and the record of the large work that did not."""

import math
import warnings
from collections import Counter
from typing import Any

import numpy as np

from baracuda._engine.profile import calling_line

# NumPy adds this many float64s in about the time that recording and launching a kernel takes.
DEFAULT_MIN_SIZE = 1 << 15
_NEVER = 1 << 62

# Narrower floats stay with NumPy, because the device sums them in float32.
TYPE_CODES = "?bhilqBHILQfdFD"
DTYPES = frozenset(map(np.dtype, TYPE_CODES))

min_size = _NEVER  # work on fewer elements belongs on the host
tracked_from = _NEVER  # a smaller array is a plain ndarray: even broadcast with its like, it makes no large work
device_random = False
# While a profile is open: for a line, a name and a reason, the number of large calls that ran on the host.
host_calls: Counter[tuple[tuple[str, int], str, str]] | None = None

_warned: set[str] = set()
_error_state: Any = getattr(np._core.umath, "_extobj_contextvar", None)  # type: ignore[attr-defined]
_judged: tuple[Any, list[Any], bool] = (None, [], False)


def use_device(size: int | None) -> None:
    """Send work on at least ``size`` elements to the device; or with None, no more work."""
    global min_size, tracked_from
    min_size, tracked_from = (_NEVER, _NEVER) if size is None else (size, math.isqrt(size))


def note_host_call(name: str, reason: str) -> None:
    if host_calls is not None:
        host_calls[calling_line(), name, reason] += 1


def warn_of_absence(name: str, error: Exception) -> None:
    """A missing library costs only speed, so the program goes on. But the user can mend it, and so is told, once."""
    if name not in _warned:
        _warned.add(name)
        warnings.warn_explicit(f"{name} runs on the host: {error}", UserWarning, *calling_line())


def wants_floating_errors() -> bool:
    """Whether the program has asked to hear of overflow and the like, which only NumPy can tell it."""
    global _judged
    state = np.geterr() if _error_state is None else _error_state.get()  # the first takes a microsecond
    known, filters, verdict = _judged
    if state is not known or filters != warnings.filters:
        modes = set(np.geterr().values())
        verdict = bool(modes - {"ignore", "warn"}) or ("warn" in modes and _heeds_warnings())
        _judged = state, list(warnings.filters), verdict
    return verdict


def _heeds_warnings() -> bool:
    for action, message, category, module, line in warnings.filters:
        if issubclass(RuntimeWarning, category):
            if action in ("error", "always"):
                return True
            if message is None and module is None and not line:
                break
    return False
