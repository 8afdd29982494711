"""Finding which entry of a canonical pattern is at each of some places."""

import math
from typing import TYPE_CHECKING

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.operands import runs_kernels
from baracuda._backends.launching import instance, kernel_only
from baracuda._backends.protocol import Task
from baracuda._compiler.layout import Layout
from baracuda._routines.ufuncs import maximum
from baracuda.sparse._coordinates import MAX_INDEX, Coords, found_in, keys_of, raveled
from baracuda.sparse._launching import launcher, packed
from baracuda.sparse._pattern import Compressed, Pattern

if TYPE_CHECKING:
    from baracuda._backends.cuda.gpu import Gpu


def _plan_search(gpu: "Gpu", out: Layout, *operands: Layout) -> Task:
    launch = launcher(gpu, "locate", instance("Places", out.dtype), "locate", out.size, (*[0] * 5, out.size))
    return Task(lambda *addresses: launch(*addresses[:-1]))


_SEARCH_ROWS = kernel_only("sparse search", _plan_search)


def locate(pattern: Pattern, coords: Coords) -> tuple[DeviceArray, DeviceArray]:
    """Return the number of the entry at each place, and whether there is one. If not, the number is only valid."""
    if isinstance(pattern, Compressed) and pattern.nnz and coords[0].size and runs_kernels(pattern.indices):
        rows, columns = (packed(each, pattern.dtype, False) for each in coords)
        entries = primitives.call(_SEARCH_ROWS, rows._layout, (*pattern.arrays, rows, columns))
        return maximum(entries, 0), entries >= 0
    if math.prod(pattern.shape) > MAX_INDEX:
        return found_in(*keys_of(pattern.shape, pattern.coords, coords))
    keys = pattern.remember("keys", lambda: raveled(pattern.coords, pattern.shape))
    return found_in(keys, raveled(coords, pattern.shape))
