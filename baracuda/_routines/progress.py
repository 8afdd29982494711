"""What the ``progress=`` argument of a reader does."""

import contextlib
import importlib.util
import math
import os
import sys
from collections.abc import Callable
from time import monotonic
from typing import Any, Self

from baracuda._optional import current_shell, optional_module
from baracuda.errors import ArgumentTypeError, UnavailableError

QUIET_SECONDS = 2.0

# None: a bar once a read has proved long, if someone is watching. True: a bar. False: nothing. Or a function, which
# is given the amount done and the total (None if that is unknown).
ProgressLike = bool | Callable[[int, Any], object] | None


def check_progress(progress: Any) -> ProgressLike:
    if progress is None or isinstance(progress, bool) or callable(progress):
        return progress
    raise ArgumentTypeError(f"progress must be True, False, None or a function of (done, total), not {progress!r}")


def name_of(file: Any) -> str:
    """Return what a message calls a path or an open file."""
    name = file if isinstance(file, str | bytes | os.PathLike) else getattr(file, "name", None)
    return os.fsdecode(name) if name and isinstance(name, str | bytes | os.PathLike) else "the file"


class Progress:
    """A context for one read, whose ``advance`` is called by one thread at a time. ``unit`` is "B" or a plural."""

    def __init__(self, progress: ProgressLike, total: int | None, file: Any, unit: str = "B") -> None:
        self._callback = progress if callable(check_progress(progress)) else None
        self._total, self._file, self._unit = total, file, unit
        self._forced = progress is True
        self._due = monotonic() + QUIET_SECONDS if progress is None else math.inf
        self._bar: Any = None
        self.done = 0

    def __enter__(self) -> Self:
        if self._forced:
            self._show()
        return self

    def advance(self, amount: int) -> None:
        self.done += amount
        if callable(self._callback):
            self._callback(self.done, self._total)
        elif self._bar is not None:
            self._bar.update(amount)
        elif monotonic() >= self._due and self.done != self._total:
            self._due = math.inf
            if is_watched():
                with contextlib.suppress(UnavailableError):
                    self._show()

    def _show(self) -> None:
        widgets = _in_notebook() and importlib.util.find_spec("ipywidgets") is not None
        tqdm = optional_module("tqdm.auto" if widgets else "tqdm", "a progress bar").tqdm
        label = "".join(each if each.isprintable() else "?" for each in os.path.basename(name_of(self._file)))
        unit = self._unit if self._unit == "B" else f" {self._unit}"
        self._bar = tqdm(
            desc=label, total=self._total, initial=self.done, unit=unit, unit_scale=True, leave=self._forced
        )

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.close()


def is_watched() -> bool:
    """Whether a bar that nobody asked for would be seen."""
    return _in_notebook() or _on_terminal()


def _in_notebook() -> bool:
    return hasattr(current_shell(), "kernel")


def _on_terminal() -> bool:
    try:
        return sys.stderr.isatty()
    except (AttributeError, ValueError):  # there is none, or it is closed
        return False
