"""The filters on the CPU, which are SciPy's."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from baracuda.dtypes import FLOAT32, kind
from baracuda.ndimage._arguments import scipy_ndimage
from baracuda.ndimage._passes import Pass, Series
from baracuda.ndimage._windows import Filter


def _is_narrow(array: np.ndarray) -> bool:
    """SciPy takes no float of under 32 bits."""
    return kind(array.dtype) == "f" and array.itemsize < 4


def _readable(array: np.ndarray) -> np.ndarray:
    return array.astype(FLOAT32) if _is_narrow(array) else array


def _store(out: np.ndarray, result: np.ndarray, rounded: bool) -> None:
    if result is out:
        return
    with np.errstate(all="ignore"):
        if not rounded or kind(out.dtype) == "f":
            out[...] = result
            return
        limits, whole = np.iinfo(out.dtype), np.rint(np.nan_to_num(result))
        out[...] = np.maximum(whole, limits.min)
        out[whole >= limits.max] = limits.max  # which, of 64 bits, is no float


def run_passes(out: np.ndarray, x: np.ndarray, *rest: Any) -> None:
    *weights, cval, series = rest
    assert isinstance(series, Series)
    target = np.empty(out.shape, series.working) if series.rounded else np.empty(out.shape) if _is_narrow(out) else out
    for index, step in enumerate(series.passes):
        source, table = _readable(x), weights[index] if weights else None
        if table is not None and table.ndim == 2:
            for each, row, part in zip(source, table, target, strict=True):
                _run_pass(part, each, step._replace(axis=step.axis - 1), row, cval)
        else:
            _run_pass(target, source, step, table, cval)
        if not series.rounded:
            _store(out, target, False)
        x = target if series.rounded else out
    _store(out, x, series.rounded)


def _run_pass(out: np.ndarray, x: np.ndarray, step: Pass, weights: np.ndarray | None, cval: float) -> None:
    name = {"weights": "correlate1d", "mean": "uniform_filter1d"}.get(step.operation, f"{step.operation}_filter1d")
    window, origin = step.taps if weights is None else weights, step.lead - step.taps // 2
    function = getattr(scipy_ndimage(), name)
    for source, axis, target in line_stacks(x, step.axis, out):
        function(source, window, axis, target, step.mode, float(cval), origin)


def line_stacks(x: np.ndarray, axis: int, out: np.ndarray) -> Iterator[tuple[np.ndarray, int, np.ndarray]]:
    """Yield parts with whole lines and few axes. SciPy notes axes in a 32-bit mask, and with more it skips lines."""
    if x.ndim <= 32:
        yield x, axis, out
        return
    other = 0 if axis else 1
    for source, target in zip(np.moveaxis(x, other, 0), np.moveaxis(out, other, 0), strict=True):
        yield from line_stacks(source, max(axis - 1, 0), target)


def run_window(out: np.ndarray, x: np.ndarray, *rest: Any) -> None:
    *tables, cval, settings = rest
    window = settings.window
    target = out
    if settings.rounded or _is_narrow(out):
        target = np.empty(out.shape, settings.working if settings.rounded else float)
    if settings.sets:
        for index, weights in enumerate(tables[0]):
            part = slice(index, index + 1)
            _run_window(target[part], _readable(x[part]), [weights.reshape(window.shape)], float(cval), settings)
    else:
        _run_window(target, _readable(x), [each.reshape(window.shape) for each in tables], float(cval), settings)
    _store(out, target, settings.rounded)


def _run_window(out: np.ndarray, x: np.ndarray, tables: list[np.ndarray], cval: float, settings: Filter) -> None:
    ndimage, window, operation = scipy_ndimage(), settings.window, settings.operation
    if window.mode == "reflect" and any(1 < n <= lead // 4 for n, lead in zip(x.shape, window.leads, strict=True)):
        # SciPy reads outside the array where a window reaches back four times an axis's length.
        reach = [(lead, taps - 1 - lead) for taps, lead in zip(window.shape, window.leads, strict=True)]
        padded = np.pad(x, reach, "symmetric")
        whole = np.empty(padded.shape, out.dtype)
        _run_window(whole, padded, tables, cval, settings._replace(window=window._replace(mode="nearest")))
        out[...] = whole[tuple(slice(lead, lead + n) for n, lead in zip(x.shape, window.leads, strict=True))]
        return
    if not x.ndim or (x.ndim == 1 and operation == "rank" and not (tables[0].all() and tables[0].size <= x.size)):
        # SciPy's code for the ranks of a vector overlooks the gaps in a footprint.
        wider = window._replace(shape=(1, *window.shape), leads=(0, *window.leads))
        _run_window(out[None], x[None], [each[None] for each in tables], cval, settings._replace(window=wider))
        return
    origins = window.origins
    options = {"output": out, "mode": window.mode, "cval": cval, "origin": origins[0] if x.ndim == 1 else origins}
    if operation == "weights":
        ndimage.correlate(x, tables[0], **options)
    elif operation == "rank":
        ndimage.rank_filter(x, settings.rank, footprint=tables[0], **options)
    elif operation == "erosion":
        ndimage.grey_erosion(x, footprint=tables[0], structure=tables[1], **options)
    elif operation == "dilation":
        options["origin"] = window.reflected().origins
        ndimage.grey_dilation(x, footprint=np.flip(tables[0]), structure=np.flip(tables[1]), **options)
    else:
        getattr(ndimage, f"{operation}_filter")(x, footprint=tables[0], **options)
