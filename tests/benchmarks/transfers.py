"""Copies of pageable memory to and from a GPU, beside CuPy: ``python -m tests.benchmarks.transfers``."""

import importlib

import numpy as np

from tests.benchmarks.rows import Row, median_seconds, show

LIBRARIES = ("baracuda", "cupy")
# Each size in MiB, with how many times faster than CuPy it should be. The least is copied by the driver, as CuPy's is.
TARGETS = {1024: 4, 64: 1, 16: 1, 4: None}


def _milliseconds(library, host):
    """An upload ends when the last element can be read. A download makes a new array, and pays for its pages."""
    xp = importlib.import_module(library)
    array = xp.asarray(host)
    assert np.array_equal(array.get(), host)
    return [1e3 * median_seconds(copy) for copy in (lambda: float(xp.asarray(host)[-1]), array.get)]


def rows():
    for mebibytes, factor in TARGETS.items():
        host = np.arange(mebibytes << 17, dtype=np.float64)
        times = zip(*(_milliseconds(library, host) for library in LIBRARIES), strict=True)
        for name, (ours, theirs) in zip(("upload", "download"), times, strict=True):
            yield Row(
                f"{name} of {mebibytes:,} MiB", "ms", {"baracuda": ours, "cupy": theirs}, factor and theirs / factor
            )


if __name__ == "__main__":
    show(rows())
