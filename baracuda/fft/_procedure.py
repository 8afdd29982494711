"""The one transform that a back end provides, from which all others are composed.

Its input and output are C-contiguous, of one precision, and shaped ``(outer, *lengths, inner)``. There are one to
``MAX_RANK`` lengths, each more than one, and ``outer`` or ``inner`` is one. Its one setting is whether it is the
inverse. It does not scale.

If the input (forward) or the output (inverse) is real, ``inner`` is one, and the complex side holds only the first
``n // 2 + 1`` terms along the last length. A complex input is then the half of a Hermitian whole.
"""

from typing import Any

import numpy as np

from baracuda._backends.procedures import Procedure
from baracuda._backends.protocol import Task
from baracuda._compiler.layout import Layout

MAX_RANK = 3


def _on_host(out: np.ndarray, values: np.ndarray, inverse: bool) -> None:
    axes = tuple(range(1, out.ndim - 1))
    transform: Any
    if inverse:
        transform = np.fft.ifftn if out.dtype.kind == "c" else np.fft.irfftn
    else:
        transform = np.fft.fftn if values.dtype.kind == "c" else np.fft.rfftn
    transform(values, (out if inverse else values).shape[1:-1], axes, "forward" if inverse else "backward", out)


def _on_cuda(gpu: Any, out: Layout, values: Layout, inverse: bool) -> Task:
    from baracuda.fft._cuda import plan_transform

    return plan_transform(gpu, out, values, inverse)


FFT = Procedure("fft", _on_host, _on_cuda)
