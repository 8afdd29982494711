"""Filters and labelling beside ``cupyx.scipy.ndimage``: ``python -m tests.benchmarks.ndimage``."""

import functools
import importlib

import numpy as np

from tests.benchmarks.rows import Row, despite_failures, median_seconds, show

LIBRARIES = {"baracuda": "baracuda.ndimage", "cupy": "cupyx.scipy.ndimage"}
FASTER = 1.5
IMAGE, VOLUME = (4096, 4096), (256, 256, 256)
_MEDIAN_IMAGE = (2048, 2048)  # CuPy takes most of a second for the larger one


def _weights(*shape):
    weights = np.random.default_rng(0).random(shape)
    return weights / weights.sum()


# The function, the array's shape, and the second argument.
FILTERS = [
    ("gaussian_filter", IMAGE, 1),
    ("gaussian_filter", IMAGE, 8),
    ("gaussian_filter", VOLUME, 2),
    ("uniform_filter", IMAGE, 3),
    ("uniform_filter", IMAGE, 31),
    ("uniform_filter", VOLUME, 5),
    ("maximum_filter", IMAGE, 3),
    ("minimum_filter", IMAGE, 31),
    ("minimum_filter", VOLUME, 5),
    ("median_filter", IMAGE, 3),
    ("median_filter", IMAGE, 5),
    ("median_filter", _MEDIAN_IMAGE, 13),
    ("median_filter", VOLUME, 3),
    ("convolve", IMAGE, _weights(3, 3)),
    ("convolve", IMAGE, _weights(15, 15)),
    ("convolve", VOLUME, _weights(3, 3, 3)),
    ("sobel", IMAGE, 1),
    ("sobel", VOLUME, 0),
    ("laplace", IMAGE, None),
    ("laplace", VOLUME, None),
]
CASES = [(*each, dtype) for each in FILTERS for dtype in ("uint8", "float32", "float64")]
CASES += [("label", shape, None, pattern) for shape in (IMAGE, VOLUME) for pattern in ("noise", "blobs")]


@functools.cache
def _input(library, shape, kind):
    """Both libraries compute the same elements, from a hash of the index."""
    xp = importlib.import_module(library)
    places = xp.arange(int(np.prod(shape)), dtype="uint32").reshape(shape)
    for _ in range(2):
        places = (places ^ places >> 15) * np.uint32(2654435761)
    noise = (places >> 8).astype("float32") / np.float32(1 << 16)
    if kind == "noise":
        return noise < 128
    if kind == "blobs":
        return importlib.import_module(LIBRARIES[library]).uniform_filter(noise.astype("uint8"), 9, float) > 128
    return noise.astype(kind)


def _runner(library, case, calls=1):
    name, shape, argument, kind = case
    xp, function = importlib.import_module(library), getattr(importlib.import_module(LIBRARIES[library]), name)
    x, argument = _input(library, shape, kind), xp.asarray(argument) if np.ndim(argument) else argument
    wait = xp.synchronize if library == "baracuda" else xp.cuda.Device().synchronize

    def run():
        results = [function(x, argument) for _ in range(calls)]
        wait()
        return results

    return run


def _rows_of(case, libraries=LIBRARIES):
    name, shape, argument, kind = case
    calls = 1 if name in ("median_filter", "label") else 4
    times = {each: 1e3 * median_seconds(_runner(each, case, calls), 0.004) / calls for each in libraries}
    size = "" if argument is None else " " + "x".join(map(str, np.shape(argument) or [argument]))
    title = f"{name}{size}, {'x'.join(map(str, shape))} {kind}"
    yield Row(title, "ms", times, times["cupy"] / FASTER if name != "label" and "cupy" in times else None)


def warm(part, parts):
    for case in CASES[part::parts]:
        for library in LIBRARIES:
            _runner(library, case)()


def rows():
    yield from despite_failures(_rows_of, CASES)


if __name__ == "__main__":
    show(rows())
