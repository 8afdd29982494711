"""Large random draws on the device, for ``--device-random``.

The program keeps NumPy's own generators. Each large draw takes a seed from one, so a seeded run still repeats.
"""

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from baracuda._standin import policy
from baracuda._standin.catalogue import Routine
from baracuda._standin.routing import run

_SHAPE_IS_ARGUMENTS = ("rand", "randn")
_SEED_BYTES = 16


def on_device(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Callable[[], Any] | None:
    """Return the call, if it is to one of NumPy's generators and is large."""
    generator = getattr(function, "__self__", None)
    if type(generator).__module__.partition(".")[0] != "numpy":
        return None
    if type(generator) not in (np.random.Generator, np.random.RandomState):
        return None
    from baracuda import rand

    name = function.__name__
    ours = rand.Generator if type(generator) is np.random.Generator else rand.RandomState
    try:
        bound = inspect.signature(getattr(ours, name)).bind(None, *args, **kwargs)
        shape = args if name in _SHAPE_IS_ARGUMENTS else bound.arguments["size"]
        count = math.prod(np.atleast_1d(shape).tolist())
        if count < policy.min_size:
            return None
    except (AttributeError, KeyError, TypeError, ValueError):
        return None

    def draw(*args: Any, **kwargs: Any) -> Any:
        seed = int.from_bytes(generator.bytes(_SEED_BYTES), "little")  # type: ignore[union-attr]
        return getattr(ours(rand.Philox(seed)), name)(*args, **kwargs)

    routine = Routine(f"random.{name}", function, draw, lambda _, kwargs: (kwargs.get("out"),), lambda *_, **__: count)
    routine.creates = True
    return functools.partial(run, routine, args, kwargs)
