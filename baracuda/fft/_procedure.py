"""The two transforms that a back end provides, from which all others are composed.

Their input and output are C-contiguous, of one precision, and shaped ``(outer, *lengths, inner)``. There are one to
``MAX_RANK`` lengths, each more than one, and ``outer`` or ``inner`` is one. If one side is real, the other holds only
the first ``n // 2 + 1`` terms along the last length, and ``inner`` is one unless there is a single length.

``FFT`` gives complex data, and does not scale. Its one setting is whether it is the inverse, which takes complex data.
On a GPU, real data with ``inner`` one may also give its whole spectrum. On the host, a second setting has the
inverse divide by the number of points.

``TO_REAL`` is the inverse that gives real data. It ignores what is not Hermitian in its input. Its settings are a
factor, and whether to conjugate the input.
"""

import math
from typing import Any

import numpy as np

from baracuda._array.exchange import card_of
from baracuda._backends.procedures import Procedure
from baracuda._backends.protocol import Task
from baracuda._compiler.layout import Layout

MAX_RANK = 3
# A transform with callbacks is given those of its input, its output, and the arrays of the two callbacks.
MAX_ADDRESSES = 64


def transform_on_host(out: np.ndarray, values: np.ndarray, inverse: bool, averaged: bool = False) -> None:
    """Either transform. With no factor to apply, NumPy widens single precision, and takes four times as long."""
    axes = tuple(range(1, out.ndim - 1))
    transform: Any
    if inverse:
        transform = np.fft.ifftn if out.dtype.kind == "c" else np.fft.irfftn
    else:
        transform = np.fft.fftn if values.dtype.kind == "c" else np.fft.rfftn
    norm = "forward" if inverse and not averaged else "backward"
    transform(values, (out if inverse else values).shape[1:-1], axes, norm, out)


def _to_real_on_host(out: np.ndarray, values: np.ndarray, scale: float, conjugated: bool) -> None:
    if not conjugated and scale == 1 / math.prod(out.shape[1:-1]):
        transform_on_host(out, values, True, averaged=True)
        return
    if scale != 1 or conjugated:
        values = (values.view(out.dtype) * scale).view(values.dtype)
    if conjugated:
        np.conjugate(values, out=values)
    transform_on_host(out, values, True)


def _on_cuda(gpu: Any, out: Layout, values: Layout, inverse: bool) -> Task:
    from baracuda.fft._cuda import plan_transform

    return plan_transform(gpu, out, values, inverse)


def _to_real_on_cuda(gpu: Any, out: Layout, values: Layout, scale: float, conjugated: bool) -> Task:
    from baracuda.fft._cuda import plan_transform
    from baracuda.fft._hermitian import stager

    return plan_transform(gpu, out, values, True, stager(gpu, out, values, scale, conjugated))


def prepare(out: Layout, values: Layout, callbacks: tuple[str, ...] = ()) -> object:
    """Raise now whatever cuFFT has against a transform, and return what keeps its plan, if there is one, alive."""
    engine = out.engine
    if (card := card_of(engine)) is None:
        return None
    from baracuda.fft._cuda import geometry_of, plans_of
    from baracuda.fft._cuda_callbacks import callback_plans_of

    geometry = geometry_of(out, values)
    with engine.lock:
        card.activate()
        return callback_plans_of(card.context)(geometry, callbacks) if callbacks else plans_of(card.context)(geometry)


FFT = Procedure("fft", transform_on_host, _on_cuda)
TO_REAL = Procedure("irfft", _to_real_on_host, _to_real_on_cuda)
