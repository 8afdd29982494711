"""hiprtc accepts every family of array kernel that the HIP back end uses. None of them is run."""

import numpy as np
import pytest

import baracuda as bc
from baracuda._backends.cuda import emitter
from baracuda._backends.hip.backend import HipBackend
from baracuda._routines import assembly, permuting
from baracuda.dtypes import FLOAT8
from tests.compare import DTYPES
from tests.hip.support import SWEEP, assert_compile
from tests.ops.harness import cases_of, cuda_source, float8_casts, float8_operations
from tests.schedules.support import fresh_device, set_fusing
from tests.schedules.test_nvrtc import FAMILIES, Recorder
from tests.sparse.test_product_kernels import every_kernel

pytestmark = pytest.mark.usefixtures("rocm")


def ones(*shape, dtype=np.float32):
    return bc.asarray(np.ones(shape, dtype))


def _updates():
    real, whole = ones(600), ones(600, dtype=np.int64)
    for ufunc, target in (bc.minimum, real), (bc.bitwise_and, whole), (bc.multiply, real):
        ufunc.at(target, [0, 0], target[:2])
    return real, whole


def _pooling():
    x = ones(2, 3, 8, 8)
    y = bc.dnn.max_pool2d(x, 3, 2)
    return y, bc.dnn.max_pool2d_backward(y, x, 3, 2), bc.dnn.avg_pool2d(x, 3, 2)


def _sampling():
    x, grid = ones(1, 3, 8, 8), ones(1, 4, 4, 2)
    y = bc.dnn.grid_sample(x, grid, align_corners=False)
    return y, bc.dnn.grid_sample_backward(y, x, grid, align_corners=False)


# A function, and something that only this family's source contains.
HAND_WRITTEN = {
    "short sorts": (lambda: (bc.sort(ones(9, 9)), bc.argsort(ones(9, 900, dtype=np.uint8))), "sort_short.cuh"),
    "long sort": (lambda: bc.sort(ones(50_000, dtype=np.int16)), "sort_long.cuh"),
    "search": (lambda: bc.searchsorted(ones(99), ones(99)), "search.cuh"),
    "select": (lambda: bc.median(ones(100_000)), "select.cuh"),
    "folds": (lambda: (bc.subtract.accumulate(ones(600)), bc.maximum.reduceat(ones(600), [0])), "fold.cuh"),
    "updates": (_updates, "atomics.cuh"),
    "join": (lambda: bc.concatenate([ones(n) for n in range(1, 40)]), "joining::Pieces"),
    "join rows": (lambda: bc.hstack([ones(99, 2), ones(99, 3)]), "joining::Rows"),
    "permute": (lambda: bc.tensor.permute("abcdefgh->hgfedcba", ones(*[4] * 8)), "permute.cuh"),
    "convolve": (lambda: bc.convolve(ones(5000), ones(100)), "convolve.cuh"),
    "product": (lambda: ones(70, 80) @ ones(80, 90), "op::multiply"),
    "variance": (lambda: ones(9, 900).var(axis=1), "combine_lanes"),
    "random": (lambda: bc.random.default_rng(0).normal(size=99_999), "random/"),
    "special": (lambda: bc.special.erfinv(ones(99)), "special/"),
    "pooling": (_pooling, "pooling.cuh"),
    "sampling": (_sampling, "sampling.cuh"),
    "image histogram": (lambda: bc.image.histogram(ones(9, 9, dtype=np.uint8)), "counting.cuh"),
    "bilateral": (lambda: bc.image.bilateral_filter(ones(9, 9), 3, 1, 1), "bilateral.cuh"),
    "ridges": (lambda: bc.image.canny(ones(9, 9), 1, 2), "ridges.cuh"),
    "hysteresis": (lambda: bc.image.canny(ones(9, 9), 1, 2), "hysteresis.cuh"),
    "ctc": (lambda: bc.dnn.ctc_loss(ones(5, 1, 3), np.ones((1, 2), int), [5], [2]), "ctc.cuh"),
}


def sources_of(monkeypatch, function, mark=""):
    recorder = Recorder()
    fresh_device(monkeypatch, HipBackend(recorder))
    _alive = function()
    bc.synchronize()
    marked = [source for source in recorder.sources if mark in source]
    assert marked
    return list(recorder.sources) if SWEEP else marked[-1:]


def generated(family):
    function, dtype, mark = FAMILIES[family]
    return lambda: (array := bc.asarray(np.zeros((128, 512), dtype)), function(array)), mark


@pytest.mark.parametrize("family", FAMILIES)
def test_generated_family(monkeypatch, family):
    set_fusing(monkeypatch, True)
    assert_compile(sources_of(monkeypatch, *generated(family)))


@pytest.mark.parametrize("family", FAMILIES if SWEEP else ["addressed"])
def test_wide_indices(monkeypatch, family):
    set_fusing(monkeypatch, True)
    monkeypatch.setattr(emitter, "_NARROW_REACH", 0)
    assert_compile(sources_of(monkeypatch, *generated(family)))


@pytest.mark.parametrize("family", FAMILIES if SWEEP else ["packed"])
def test_generic_kernels(monkeypatch, family):
    set_fusing(monkeypatch, False)
    assert_compile(sources_of(monkeypatch, generated(family)[0]))


@pytest.mark.parametrize("family", HAND_WRITTEN)
def test_other_family(monkeypatch, family):
    monkeypatch.setattr(assembly, "_BEYOND_CACHE", 0)
    monkeypatch.setattr(permuting, "_TILED_FROM", 0)
    assert_compile(sources_of(monkeypatch, *HAND_WRITTEN[family]))


def test_sparse_kernels():
    assert_compile([every_kernel()])


@pytest.mark.parametrize("dtype", DTYPES if SWEEP else [np.dtype(np.int16), np.dtype(np.float32)], ids=str)
def test_every_operation(dtype):
    assert_compile([cuda_source(cases_of(dtype))])


def test_float8():
    assert_compile([cuda_source(float8_casts(FLOAT8[-2]) + (float8_operations(FLOAT8[-2]) if SWEEP else []))])
