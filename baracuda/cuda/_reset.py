"""Ending a context, together with the arrays that are in it."""

import contextlib
from collections.abc import Iterator

from baracuda._array.exchange import card_of
from baracuda._driver import device as driver
from baracuda._driver import ending
from baracuda._driver.capturing import refusal
from baracuda._engine import devices
from baracuda._engine.retirement import retire
from baracuda._interrupts import guarded_context
from baracuda._shortage import collect_garbage
from baracuda.errors import Error, ExchangeError


def reset(ordinal: int) -> None:
    """See ``Device.reset``."""
    context = driver.get_context(ordinal)
    if context.capture is not None:
        raise refusal("a reset")
    if context.host_views:
        collect_garbage()
        with contextlib.suppress(Error):  # queued work keeps host arrays, and a dropped view first queues its own hold
            context.activate()
            context.synchronize()
            context.tidy()
    if count := len(context.host_views):
        raise ExchangeError(
            f"cannot reset cuda:{ordinal}: that would free the pinned or managed memory under {count} NumPy "
            "array(s), which could then crash Python. Copy what you need of them, and drop them. An open communicator "
            "counts as one: close it"
        )
    farewell = f"this was made before cuda:{ordinal} was reset, which destroyed it; make a new one"
    for name, owner in list(driver.explicit.items()):
        if owner.context is context:
            close_explicit(name, farewell)
    with _retired(f"cuda:{ordinal}", farewell):
        ending.reset(context, farewell)


def close_explicit(name: str, farewell: str) -> None:
    """Make an explicit context's arrays raise, and let go of it."""
    driver.explicit.pop(name, None)
    with _retired(name, farewell) as context:
        if context is not None:
            ending.end(context, farewell)


@guarded_context
def _retired(name: str, farewell: str) -> Iterator[driver.Context | None]:
    """Retire the engine of that name and give its context, if it has one. No thread opens another meanwhile."""
    engine = next((each for each in devices.open_engines() if each.name == name), None)
    with engine.lock if engine else contextlib.nullcontext(), devices._opening:
        card = engine and card_of(engine)
        if engine is not None:
            retire(engine, farewell)
        yield card.context if card else None
