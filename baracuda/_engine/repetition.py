"""Running the body of a loop many times from one recording, which leaves the host only the launches to do."""

from collections.abc import Callable

from baracuda._compiler.segment import Demand
from baracuda._engine.buffer import Mark, TapeEntry
from baracuda._engine.engine import Engine
from baracuda._engine.signature import Signature


def repeat(engine: Engine, step: Callable[[], None], times: int) -> None:
    """Have the effect of calling ``step`` that many times.

    It must record the same entries, with the same scalars, at each call, and do nothing else. It is called again only
    while it cannot be replayed: until it has a plan, or if it leaves a new array behind, or causes a flush.
    """
    with engine.lock:
        engine.flush()
        while times:
            with engine.tracing() as entries:
                step()
            if (signature := _closed_loop(engine, entries)) and (done := engine.replay(signature, times)):
                times -= done
                for entry in entries:
                    entry[1].version += 1  # what recording noted of the values held only for one step
            else:
                engine.flush()
                times -= 1


def _closed_loop(engine: Engine, entries: list[TapeEntry]) -> Signature | None:
    """Return the signature of entries that are all still on the tape, and that only update stored arrays."""
    tape = engine.tape
    if not entries or len(tape) != len(entries) or tape[0] is not entries[0]:
        return None
    made = {entry[1] for entry in entries if entry[0].fresh}
    if any(buffer() is not None for buffer in made):
        return None
    if engine.recipes.readers([entry[1] for entry in entries if not entry[0].fresh]):
        return None
    signature = Signature(entries, tape, (), Demand.USUAL)
    stored = (
        each.block is not None and each.note in (None, Mark.BORROWED) for each in signature.buffers if each not in made
    )
    return signature if all(stored) else None
