"""Types of the commands' options."""

import math
from collections.abc import Callable
from typing import Any


def positive(convert: Callable[[str], Any], below: float = math.inf) -> Callable[[str], Any]:
    def checked(text: str) -> Any:
        if not 0 < (value := convert(text)) < below:
            raise ValueError(text)
        return value

    checked.__name__ = f"positive {convert.__name__}"  # argparse's message has it
    return checked
