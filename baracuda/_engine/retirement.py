"""Taking an engine out of use when its context ends. The arrays that still refer to it then raise."""

import contextlib
from typing import Any, NoReturn

from baracuda._engine import devices
from baracuda._engine.engine import Engine
from baracuda.errors import ClosedError, Error


class Retired(Engine):
    """What an engine's class is changed to, so that an engine in use pays for no check."""

    farewell: str

    def check_open(self, *arguments: Any, **options: Any) -> NoReturn:
        raise ClosedError(self.farewell)

    record = flush = replay = allocate = upload = download = expose = preview = synchronize = check_open

    def update_limit(self) -> None:
        self.limit = 0


def retire(engine: Any, farewell: str) -> None:
    """Drop the engine's pending work and plans. Its name then opens a new engine. The caller holds its lock."""
    with contextlib.suppress(Error):
        engine.backend.activate()
        engine.backend.release_memory()
    with devices._opening:
        devices._engines.pop(engine.name, None)
    engine.farewell = farewell
    engine.__class__ = Retired
    engine.update_limit()
    engine.tape.clear()
    engine.runner.forget_plans()
