"""The form in which a benchmark hands its figures to ``report.py``.

A benchmark module has ``rows()``, which yields each ``Row`` as it is measured. It may also have ``warm(part, parts)``,
which runs that share of its work untimed, so that several processes can fill the libraries' kernel caches at once.
"""

import statistics
import time
import traceback
from typing import NamedTuple


class Row(NamedTuple):
    name: str
    unit: str  # less is better: "ms", "µs", "s", "MiB", or "x" for growth
    values: dict  # by library: "baracuda", "cupy", "torch"; or by way of doing it, the subject first
    limit: float | None = None  # the most that the first value may be, if it has a target
    floor: float | None = None  # what the unavoidable memory traffic would take

    @property
    def met(self):
        return self.limit is None or next(iter(self.values.values())) <= self.limit

    def __str__(self):
        cells = "".join(f"{name:>10} {value:<9.4g}" for name, value in self.values.items())
        share = f"{self.floor / next(iter(self.values.values())):5.0%}" if self.floor else ""
        return f"{self.name:<52}{self.unit:>4}{cells}{share}{'' if self.met else f'  MISSED {self.limit:.4g}'}"


def median_seconds(function, budget=0.02, least=3, most=15):
    """Time a function that waits for its own work, after one untimed call."""
    function()
    times = []
    while len(times) < least or (len(times) < most and sum(times) < budget):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def despite_failures(rows_of, cases):
    """Yield the rows of every case that runs, and only then raise if one did not. GPU time is too dear to stop for."""
    failed = 0
    for case in cases:
        try:
            yield from rows_of(case)
        except Exception:
            traceback.print_exc()
            failed += 1
    if failed:
        raise RuntimeError(f"{failed} of {len(cases)} cases failed")


def show(rows):
    for row in rows:
        print(row, flush=True)
