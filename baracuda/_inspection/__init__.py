"""Seeing what happens: profiles, timings, and the views that notebooks show. Its modules load at first use."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from baracuda._engine.profile import package_of
from baracuda._optional import current_shell
from baracuda.errors import ArgumentTypeError

if TYPE_CHECKING:
    from baracuda._inspection.profiling import Profile
    from baracuda._inspection.timing import Timing


def profile(*, cupti: bool = True) -> "Profile":
    """Count and time launches, compiles, transfers and waits: ``with bc.profile() as p: ...``, then ``print(p)``.

    With ``cupti=False``, kernels are timed by events, which leaves CUPTI to another profiler.
    """
    from baracuda._inspection.profiling import Profile

    return Profile(package_of(sys._getframe(1)), cupti)


def timeit(
    work: Callable[..., Any] | str,
    /,
    *arguments: Any,
    number: int | None = None,
    repeat: int | None = None,
    globals: dict[str, Any] | None = None,
) -> "Timing":
    """Time ``work(*arguments)``, or a string of source, up to the end of its work on every device.

    What it returns, names or discards is computed. Earlier work is not charged, and the first call is reported apart.
    There are ``repeat`` batches (7, or 3 if they are slow) of ``number`` calls (enough for 50 ms), with a wait after
    each. Source runs in ``globals``, by default a copy of the caller's variables.

    >>> bc.timeit(bc.exp, bc.ones(1000)).launches
    1
    """
    from baracuda._inspection.statements import time_function, time_source

    if isinstance(work, str):
        if arguments:
            raise ArgumentTypeError("source takes no arguments; give its variables as globals={...}")
        if globals is None:
            caller = sys._getframe(1)
            globals = {**caller.f_globals, **caller.f_locals}
        elif not isinstance(globals, dict):
            raise ArgumentTypeError(f"globals must be a dict, not {type(globals).__name__}")
        return time_source(work, "<timed source>", globals, number, repeat)
    if not callable(work):
        raise ArgumentTypeError(
            f"timeit takes a function or source, not {type(work).__name__}: try timeit(lambda: ...)"
        )
    if globals is not None:
        raise ArgumentTypeError("globals is for source; a function has its own")
    return time_function(work, arguments, number, repeat)


def offer_magics() -> None:
    if (shell := current_shell()) is not None:
        from baracuda._inspection.magics import register_magics

        register_magics(shell)
