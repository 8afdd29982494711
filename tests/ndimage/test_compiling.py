"""NVRTC compiles every kernel of the filters, of ``label`` and of the distance transforms."""

import numpy as np
import pytest

import baracuda as bc
from baracuda import ndimage
from baracuda._array import primitives
from baracuda._array.elementwise import blank
from baracuda.ndimage import _components, _cuda_laplace, _distances
from tests.backends.test_cuda_sort import CompilingOnly
from tests.driver.support import needs_nvrtc
from tests.ndimage.test_filters import KERNELS, tiles  # noqa: F401


@needs_nvrtc
@pytest.mark.usefixtures("tiles")
def test_nvrtc_compiles_the_kernels(monkeypatch):
    gpu = CompilingOnly("sm_75")

    def plan(procedure, out, arrays, *settings, scalars=()):
        procedure.on_cuda(gpu, out, *[each._layout for each in arrays], *settings)
        return blank(out)

    monkeypatch.setattr(primitives, "call", plan)
    monkeypatch.setattr(_cuda_laplace, "runs_kernels", lambda _: True)
    for name, shape, dtype, arguments, options in KERNELS.values():
        getattr(ndimage, name)(bc.empty(shape, dtype, device="cpu"), *arguments, **options)
    _components.numbered(_components.roots(bc.empty((4, 5), device="cpu"), np.ones((3, 3), bool)))
    layout = bc.empty((4, 5), device="cpu")._layout
    _distances._plan(gpu, layout, layout, "Euclidean", 0)
    assert len(gpu.images) == len(KERNELS) + 6 and all(gpu.images)
