"""Warnings that point at the user's own line, however deep in the package they arise."""

import sys
import warnings


def warn_caller(message: str, category: type[Warning] = UserWarning) -> None:
    """Blame the innermost line that is not Baracuda's own."""
    frame, level = sys._getframe(), 1
    while frame.f_back is not None and frame.f_globals.get("__name__", "").startswith("baracuda."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
