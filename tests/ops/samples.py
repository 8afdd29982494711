"""Inputs for the scalar operations: every combination of special values, then seeded random ones."""

import functools

import ml_dtypes
import numpy as np

from baracuda.dtypes import kind


def unsigned_like(dtype):
    return np.dtype(f"u{dtype.itemsize}")


def component(dtype):
    return np.finfo(dtype).dtype if kind(dtype) == "c" else dtype


def _pairs(re, im, dtype):
    return np.stack(np.broadcast_arrays(re, im), axis=-1).astype(component(dtype)).view(dtype).ravel()


def _both_signs(values):
    return np.concatenate([values, -values])


def special_values(dtype, few=False):
    if kind(dtype) == "b":
        return np.array([False, True])
    if kind(dtype) in "iu":
        top = np.iinfo(dtype).max
        values = [0, 1, 2, 3, 7, 8, 15, 16, 31, 32, 63, 64, 65, 149, 1074, 2049, 65519, 65520, 2**24 + 1, 2**53 + 1]
        values += [top // 2, top - 1, top, min(top + 1, 2**63)]
        return _both_signs(np.array(values, np.uint64)).astype(dtype)
    info = ml_dtypes.finfo(component(dtype))
    values = [0, 1, 2, np.inf, np.nan]
    if not few:
        values += [0.5, 1.5, 2.5, 3, 0.1, 100]
        values += [np.log(float(info.max)) + 0.2, 1 + float(info.eps), 1 - float(info.epsneg)]
        values += [float(value) for value in (info.smallest_subnormal, info.tiny, info.eps, info.max)]
    if kind(dtype) == "c":
        parts = _both_signs(np.array(values))
        return _pairs(parts[:, None], parts, dtype)
    values += [0.75, 127, 128, 255.5, 256, 32768, 65504, 65519.999, 65520, 2.0**31, 2.0**32, 2.0**63, 2.0**64, 1e19]
    # Just past a tie in float16, by less than float32 can hold.
    values += [1 + 2.0**-11 + 2.0**-40, 2.0**-25, 2.0**-25 + 2.0**-60]
    return _both_signs(np.array(values)).astype(dtype)


def random_values(dtype, count, rng):
    """Return values in four equal runs, each from another range, so that operands of like size meet."""
    quarter = count // 4
    if kind(dtype) == "b":
        return rng.random(count) < 0.5
    if kind(dtype) == "c":
        return _pairs(*(random_values(component(dtype), count, rng) for _ in range(2)), dtype)
    patterns = np.frombuffer(rng.bytes(quarter * dtype.itemsize), dtype)
    if kind(dtype) == "f":
        runs = [rng.uniform(-1, 1, quarter), rng.normal(0, 3, quarter)]
        runs.append(rng.choice([-1, 1], quarter) * np.exp2(rng.uniform(-30, 10, quarter)))
        # NumPy's answer to a signalling NaN depends on the instruction that meets it.
        patterns = np.where(np.isnan(patterns), dtype.type(np.nan), patterns)
    else:
        runs = [rng.integers(-bound, bound, quarter) for bound in (10, 200, 100_000)]
    return np.concatenate([*(run.astype(dtype) for run in runs), patterns])


@functools.cache
def operands(dtypes, count=4000):
    rng = np.random.default_rng(2)
    with np.errstate(all="ignore"):
        specials = [special_values(dtype, few=len(dtypes) > 1 and kind(dtype) == "c") for dtype in dtypes]
        if len(dtypes) == 3:
            specials = [values[:: 1 + len(values) // 51 * 2] for values in specials]
        grids = np.meshgrid(*specials)
        if len(dtypes) == 1 and dtypes[0].itemsize == 2:
            grids = [np.arange(2**16, dtype=np.uint16).view(dtypes[0])]
        return tuple(
            np.concatenate([grid.ravel(), random_values(dtype, count, rng)])
            for grid, dtype in zip(grids, dtypes, strict=True)
        )
