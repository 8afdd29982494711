"""Finding the values on a tape that nothing will read. They are never computed, except to be timed."""

from baracuda._compiler.liveness import PRECAUTION
from baracuda._engine.buffer import Buffer, TapeEntry


def unused_values(tape: list[TapeEntry], count: int, most_bytes: int) -> tuple[list[Buffer], int]:
    """Return those of the first ``count`` entries, and how many of the entries were looked at.

    That is fewer than ``count`` if the values found so far take over ``most_bytes``.
    """
    last_writes: dict[Buffer, int] = {}
    for end, (site, out, inputs, _, _) in enumerate(tape[:], 1):
        dead = out() is None
        if dead and site.op is PRECAUTION:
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
