"""``bc.ndimage``'s interpolation beside CuPy's: ``python -m tests.benchmarks.interpolation``."""

import importlib

import numpy as np

import baracuda as bc
from tests.benchmarks.rows import Row, despite_failures, median_seconds, show

FACTOR = 1.5
CALLS = 5
PLANE, VOLUME, PHOTOGRAPH = (4096, 4096), (256, 256, 256), (2160, 3840, 3)
TILT = [[0.9, 0.1, 0.05], [-0.1, 0.95, 0.1], [0.02, -0.1, 1.0]]
# The function, the input's shape and dtype, the arguments, and the order.
CASES = [
    *[("map_coordinates", PLANE, "float32", (), order) for order in (1, 3)],
    *[("rotate", PLANE, "float32", (30, (1, 0), False), order) for order in (0, 1, 3)],
    *[("zoom", (2048, 2048), "float32", (2,), order) for order in (0, 1, 3, 5)],
    *[("shift", PLANE, "float64", (2.5,), order) for order in (1, 3)],
    *[("affine_transform", VOLUME, "float32", (TILT,), order) for order in (1, 3)],
    *[("zoom", (128, 128, 128), "float32", (2,), order) for order in (1, 3)],
    *[("zoom", PHOTOGRAPH, "uint8", ((0.5, 0.5, 1),), order) for order in (1, 3)],
    ("spline_filter", PLANE, "float64", (), 3),
    ("rotate", (256, 256), "float32", (30,), 3),
]


def _ripple(xp, shape):
    y, x = (xp.arange(n, dtype=np.float32) for n in shape)
    return xp.stack([y[:, None] + 9 * xp.sin(x / 50), x + 9 * xp.cos(y / 70)[:, None]])


def _rows_of(case):
    import cupy

    name, shape, dtype, arguments, order = case
    # Mid-grey, so that no spline overshoots the range of a byte.
    theirs = (cupy.random.default_rng(0).random(shape, np.float32) * 64 + 96).astype(dtype)
    places = _ripple(cupy, shape) if name == "map_coordinates" else None
    times, results = {}, []
    for library, xp, module, wait in (
        ("baracuda", bc, "baracuda.ndimage", bc.synchronize),
        ("cupy", cupy, "cupyx.scipy.ndimage", cupy.cuda.Device().synchronize),
    ):
        function, x = getattr(importlib.import_module(module), name), xp.array(theirs)
        given = arguments if places is None else (xp.array(places),)
        if name == "affine_transform" and xp is cupy:
            given = (cupy.asarray(TILT),)

        def run(function=function, x=x, given=given, wait=wait):
            kept = [function(x, *given, order=order) for _ in range(CALLS)]
            wait()
            return kept[0]

        times[library] = 1e3 * median_seconds(run) / CALLS
        results.append(cupy.asarray(run()).astype(np.float32))
    # CuPy's places are float32 for float32 data, so a few fall on the other side of an edge or of a tie.
    assert float((abs(results[0] - results[1]) > 1.01).mean()) < 0.01
    title = f"{name}, order {order}, {' x '.join(map(str, shape))} {dtype}"
    yield Row(title, "ms", times, times["cupy"] / FACTOR)


def warm(part, parts):
    for case in CASES[part::parts]:
        list(_rows_of(case))


def rows():
    return despite_failures(_rows_of, CASES)


if __name__ == "__main__":
    show(rows())
