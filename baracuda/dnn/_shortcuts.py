"""From a call's raw arguments straight to its entries on the tape, as a small convolution takes only 20 microseconds.

``replayed`` does the same for any routine, but looks at each argument in Python, which costs three times as much.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.operands import is_aligned
from baracuda._array.tracing import Trace, replay, summarize_all
from baracuda._routines.arguments import CACHE_SIZE
from baracuda.dnn._cudnn.operations import ALIGNMENT
from baracuda.dnn._options import get_options

Results = tuple[DeviceArray | None, ...]
_CONSTANTS = (type(None), int, float, str, np.generic)


@functools.lru_cache(CACHE_SIZE, typed=True)
def _traces(*key: Any) -> list[Trace | None]:
    """Return the place for a trace of each result."""
    return []


def _is_constant(setting: Any) -> bool:
    """Another library's tensor hashes by identity, whatever its value has become."""
    return all(map(_is_constant, setting)) if isinstance(setting, tuple) else isinstance(setting, _CONSTANTS)


def repeated(routine: Callable[..., Results], operands: tuple[Any, ...], settings: tuple[Any, ...]) -> Results:
    """Return ``routine(*operands, *settings)``, which makes new arrays, and neither reads a value nor writes one."""
    arrays: list[DeviceArray] = []
    layouts: list[Any] = []
    for each in operands:
        if each is None:
            layouts.append(None)
        elif type(each) is DeviceArray and is_aligned(each, ALIGNMENT):
            arrays.append(each)
            layouts.append(each._layout)
        else:
            return routine(*operands, *settings)
    buffers = [each._buffer for each in arrays]
    if len(set(buffers)) < len(buffers):
        # A trace cannot tell views of one buffer apart, so it holds only while they are as far from each other.
        firsts = map(buffers.index, buffers)
        layouts += [(first, each._offset - arrays[first]._offset) for first, each in zip(firsts, arrays, strict=True)]
    # The cache tells 2 from 2.0, but not within a tuple.
    inner_types: list[Any] = [type(item) for each in settings if isinstance(each, tuple) for item in each]
    try:
        traces = _traces(routine, get_options(), *layouts, *settings, *inner_types)
    except TypeError:  # a setting is a list
        traces = None
    if traces:
        return tuple([trace and replay(trace, arrays) for trace in traces])
    if traces is None or not arrays or not _is_constant(settings):
        return routine(*operands, *settings)
    with arrays[0]._layout.engine.tracing() as entries:
        results = routine(*operands, *settings)
    traces[:] = summarize_all(entries, arrays, results)
    return results
