"""The report of ``baracuda run --profile``."""

import contextlib
import os
import sys
from collections import Counter
from collections.abc import Iterator

import baracuda
from baracuda._engine.devices import open_engines
from baracuda._standin import policy

_MAX_ROWS = 30
_MAX_REASON = 70


@contextlib.contextmanager
def profiled() -> Iterator[None]:
    """Write the report to standard error when the block ends, however it does."""
    host_calls = policy.host_calls = Counter()
    profile = baracuda.profile()
    process = os.getpid()
    try:
        with profile:
            yield
    finally:
        policy.host_calls = None
        if os.getpid() == process:
            sys.stdout.flush()
            devices = " and ".join(engine.name for engine in open_engines())
            on_device = f"On the device, {devices}:\n{profile}" if profile.launches else "Nothing ran on the device."
            print(f"\n{on_device}\n\n{_on_host(host_calls)}", file=sys.stderr)


def _on_host(calls: Counter[tuple[tuple[str, int], str, str]]) -> str:
    title = f"On the host, in NumPy or a library: work on fewer than {policy.min_size:,} elements"
    if not calls:
        return f"{title}."
    rows = [("line", "calls", "what", "why")]
    for ((path, number), name, reason), count in sorted(calls.most_common(_MAX_ROWS)):
        rows.append((f"{os.path.basename(path)}:{number}", str(count), name, reason.partition("\n")[0][:_MAX_REASON]))
    first, _, third, _ = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = [f"{a:<{first}}  {b:>7}  {c:<{third}}  {d}" for a, b, c, d in rows]
    if len(calls) > _MAX_ROWS:
        lines.append(f"and {len(calls) - _MAX_ROWS} more")
    return "\n".join([f"{title}, and", *lines])
