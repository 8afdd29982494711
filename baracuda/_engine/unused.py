"""Finding the values on a tape that nothing will read. They are never computed, except to be timed."""

from baracuda._compiler.site import Site
from baracuda._engine.buffer import Buffer, TapeEntry
from baracuda._ops.table import OPS

_COPY = OPS["copy"]


def unused_values(tape: list[TapeEntry], count: int, most_bytes: int) -> tuple[list[Buffer], int]:
    """Return those of the first ``count`` entries, and how many of the entries were looked at.

    That is fewer than ``count`` if the values found so far take over ``most_bytes``.
    """
    last_writes: dict[Buffer, int] = {}
    for end, (site, out, inputs, _, _) in enumerate(tape[:], 1):
        dead = out() is None
        if dead and _is_precaution(site, inputs):
            continue
        for each in inputs:
            last_writes.pop(each, None)
        last_writes.pop(out, None)
        if dead:
            last_writes[out] = end

    unused, nbytes = [], 0
    for buffer, end in last_writes.items():
        if end > count:
            break
        unused.append(buffer)
        nbytes += buffer.layout.nbytes
        if nbytes > most_bytes:
            return unused, end
    return unused, count


def _is_precaution(site: Site, inputs: tuple[Buffer, ...]) -> bool:
    """``x[mask]`` copies its mask in case that changes, and its pending values so that they need not be stored."""
    if not (site.fresh and site.op is _COPY and inputs and site.layouts[0].dtype == site.out.dtype):
        return False
    return site.out.dtype.kind == "b" or (inputs[0].block is None and inputs[0]() is not None)
