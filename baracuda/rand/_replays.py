"""Fresh numbers at each replay of a CUDA graph.

A graph keeps a kernel's scalars as they were when it was captured. So a captured draw adds to its key a word in device
memory, which the graph itself advances once in each replay.
"""

import functools

from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import full
from baracuda._array.exchange import card_of
from baracuda._compiler.layout import intern
from baracuda._driver.capture import capture_of, zero_word
from baracuda._engine.engine import Engine
from baracuda.dtypes import UINT64

# Odd, so that no key recurs, and unlike the step between a sampler's attempts.
KEY_STEP = 0xD1B54A32D192ED03
_OPEN_CAPTURES = 64


def key_offset(engine: Engine) -> DeviceArray | None:
    """Return what to add to the key of a draw that is recorded now, or None if no graph is being captured."""
    card = card_of(engine)
    capture = None if card is None else capture_of(card.context.current.stream)
    if capture is None:
        return None
    with engine.lock:
        return _advanced_word(engine, capture)


@functools.lru_cache(_OPEN_CAPTURES)
def _advanced_word(engine: Engine, capture: int) -> DeviceArray:
    stream = engine.backend.activate()
    layout = intern(engine, UINT64, ())
    if stream.capture is None:  # another library's graph, whose end is never known
        word = DeviceArray._over(layout, zero_word(stream))
    else:
        with engine.capture.aside():
            word = full(layout, 0)
        stream.capture.keep(word)  # or leaving this cache would look like an input being dropped
    word._buffer.shared += 1  # which makes the update run now, and in place
    word += KEY_STEP
    word._buffer.shared -= 1
    return word
