"""Making tracebacks and warnings point where they would under ``python``: at the user's lines, not at ours."""

import os
import sys
import warnings
from types import FrameType, TracebackType
from typing import Any

_HERE = os.path.dirname(__file__) + os.sep


def hide_our_frames(error: BaseException | None, seen: frozenset[int] = frozenset()) -> None:
    """Take them out of the tracebacks of an error and of its causes."""
    if error is None or id(error) in seen:
        return
    kept = []
    entry = error.__traceback__
    while entry is not None:
        if not entry.tb_frame.f_code.co_filename.startswith((_HERE, "<frozen importlib")):
            kept.append(entry)
        entry = entry.tb_next
    rebuilt = None
    for each in reversed(kept):
        rebuilt = TracebackType(rebuilt, each.tb_frame, each.tb_lasti, each.tb_lineno)
    error.__traceback__ = rebuilt
    members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    for other in (error.__cause__, error.__context__, *members):
        hide_our_frames(other, seen | {id(error)})


def redirect_warnings() -> None:
    """From now on, a warning that NumPy blames on the line of ours that called it goes to that line's caller."""
    show = getattr(warnings, "_showwarnmsg", None)
    if show is None or show.__module__ == __name__:
        return

    def redirect(warning: Any) -> None:
        if not warning.filename.startswith(_HERE):
            return show(warning)
        frame: FrameType | None = sys._getframe(1)
        while frame is not None and frame.f_code.co_filename != warning.filename:
            frame = frame.f_back
        while frame is not None and frame.f_code.co_filename.startswith(_HERE):
            frame.f_globals.pop("__warningregistry__", None)  # or only the first line to cause it would be told
            frame = frame.f_back
        if frame is None:
            return show(warning)
        names = frame.f_globals
        place = frame.f_code.co_filename, frame.f_lineno, names.get("__name__", "<string>")
        warnings.warn_explicit(warning.message, warning.category, *place, names.setdefault("__warningregistry__", {}))

    warnings._showwarnmsg = redirect  # type: ignore[attr-defined]
