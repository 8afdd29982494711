"""NVRTC accepts every family of generated source, for old and new architectures, with no GPU present."""

import numpy as np
import pytest

import baracuda as bc
from baracuda._backends.cuda import emitter
from baracuda._backends.cuda.backend import CudaBackend
from baracuda._driver import nvrtc
from baracuda.errors import UnavailableError
from tests.emulator import Emulator
from tests.schedules.support import fresh_device, set_fusing


class Recorder(Emulator):
    """Keeps the sources that it is asked to build, and runs nothing. All that is read from it is ones."""

    def __init__(self):
        super().__init__()
        self.sources = {}

    def build(self, sources):
        self.sources |= dict.fromkeys(sources)
        return list(sources)

    def launcher(self, kernel, blocks, threads, arguments):
        return lambda *grid: None

    def download(self, host, ptr):
        host[...] = 1


def _stencil(a):
    a[1:-1, 1:-1] = a[2:, 1:-1] + a[1:-1, :-2]


def _boundaries(a):
    a[0] = a[1]
    a[:, 0] = a[:, 1]


def _scatter(a):
    a[a[:, 0].astype(np.int16)] = a[::-1] * 2


def _summaries(a):
    typed = [a.astype(dtype) for dtype in (np.float64, np.int64, np.uint64)]
    return [f(each) for each in typed for f in (bc.argmax, bc.argmin, bc.max, bc.min, bc.sum, bc.prod, bc.var)]


@bc.ufunc(boundscheck=False)
def _rounds(x):
    seen = np.zeros(4, np.complex64)
    while x > 1:
        seen[int(x) % 4] += 1j
        x = bc.lang.fma(x, 0.25, bc.special.erfc(x))
    return abs(seen[int(x) % 4])


# A function, its input's dtype, and something that only this family's source contains.
FAMILIES = {
    "packed": (lambda a: (a * 2, a > 0), np.float16, "store_pack"),
    "addressed": (lambda a: bc.roll(a, 1, 0)[:, ::2] + bc.arange(256), np.complex64, "bc::divide"),
    "ufunc": (lambda a: _rounds(a).sum(axis=1), np.float32, "namespace bc::op"),
    "tiles": (lambda a: a.T.copy(), np.complex128, "__shared__"),
    "fold": (lambda a: a[:, :3] / a[:, :3].sum(axis=1, keepdims=True), bc.bfloat16, "::finish"),
    "patch": (_stencil, np.uint8, "op::where"),
    "sequence": (_boundaries, np.float32, "total1"),
    "rows": (lambda a: (a.sum(), a.argmax()), np.complex128, "arrives_last"),
    "columns": (lambda a: (a.min(axis=0), a.any(axis=0)), np.int8, "combine_lanes"),
    "passes": (lambda a: bc.exp(a - a.max(axis=1, keepdims=True)), np.float32, "combine_lanes"),
    "scan": (lambda a: bc.cumprod(a), np.complex64, "scan_tile"),
    "compress": (lambda a: a[a].copy(), np.bool_, "list_chosen"),
    "scatter": (_scatter, np.float64, "atomic_maximum"),
    "histogram": (lambda a: (bc.bincount(a[0]), bc.bincount(a[0], a[1])), np.int32, "atomic_sum"),
    "wide histogram": (lambda a: bc.bincount(a.ravel(), a.ravel(), 6000), np.int32, "[6000]"),
    "marks": (bc.unique, np.int32, "store_unless_found"),
}


@pytest.fixture(scope="module")
def architectures():
    try:
        known = nvrtc.architectures()
    except UnavailableError as error:
        pytest.skip(str(error))
    return {"turing": max(75, known[0]), "hopper": 90, "newest": known[-1]}


def sources_of(family, monkeypatch):
    recorder = Recorder()
    fresh_device(monkeypatch, CudaBackend(recorder))
    function, dtype, _ = FAMILIES[family]
    array = bc.asarray(np.zeros((128, 512), dtype))
    _alive = function(array)
    bc.synchronize()
    return list(recorder.sources)


def assert_compile(sources, architecture):
    assert sources
    assert all(image.startswith(b"\x7fELF") for image in nvrtc.compile_many(sources, f"sm_{architecture}"))


@pytest.mark.parametrize("family", FAMILIES)
def test_family_compiles(architectures, monkeypatch, family):
    sources = [source for source in sources_of(family, monkeypatch) if FAMILIES[family][2] in source]
    for architecture in architectures.values():
        assert_compile(sources, architecture)


def test_many_kinds_of_reduction_fit_in_shared_memory(architectures, monkeypatch):
    recorder = Recorder()
    fresh_device(monkeypatch, CudaBackend(recorder))
    _alive = _summaries(bc.asarray(np.zeros(1 << 16)))
    bc.synchronize()
    assert_compile(list(recorder.sources), architectures["hopper"])


@pytest.mark.parametrize("family", ["addressed", "rows", "compress", "histogram"])
def test_wide_indices_compile(architectures, monkeypatch, family):
    monkeypatch.setattr(emitter, "_NARROW_REACH", 0)
    sources = [source for source in sources_of(family, monkeypatch) if FAMILIES[family][2] in source]
    assert_compile(sources, architectures["hopper"])


@pytest.mark.parametrize("family", ["passes", "scan", "compress", "scatter"])
def test_generic_kernels_compile(architectures, monkeypatch, family):
    set_fusing(monkeypatch, False)
    assert_compile(sources_of(family, monkeypatch), architectures["hopper"])
