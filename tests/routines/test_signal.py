import numpy as np
import pytest

import baracuda as bc
from baracuda._backends.cuda.convolve import plan_convolve
from baracuda._compiler.layout import intern
from baracuda._engine.devices import get_engine
from tests.backends.test_cuda_sort import CompilingOnly
from tests.compare import NUMPY_DTYPES, cases, compare, noise, sample
from tests.driver.support import needs_nvrtc

MODES = ("full", "same", "valid")


def every_mode(xp, a, v):
    return [function(a, v, mode) for function in (xp.convolve, xp.correlate) for mode in MODES]


@pytest.mark.parametrize("lengths", [(1, 1), (7, 1), (7, 3), (7, 4), (4, 7), (3, 8), (6, 6)])
def test_modes(device, lengths):
    compare(every_mode, sample(lengths[0], np.complex64), sample(lengths[1], np.complex64, seed=1), atol=1e-30)


@pytest.mark.parametrize("dtype", NUMPY_DTYPES)
def test_dtypes(device, dtype):
    compare(lambda xp, a, v: xp.convolve(a * a * a, v), sample(40, dtype), sample(9, dtype, seed=1), atol=1e-30)


def test_operands(device):
    def mixed(xp, a, v):
        return xp.convolve(a, v), xp.convolve(a[::-2], [1, 2.5], 1), xp.convolve(2, 3), xp.correlate([1, 2], v, 2)

    compare(mixed, sample(20, np.int8), sample(3, np.float32), atol=1e-30)
    half = bc.convolve(bc.ones(600, bc.bfloat16), bc.ones(512, bc.bfloat16), "valid")
    assert half.dtype == bc.bfloat16 and half.tolist() == [512] * 89


@pytest.mark.parametrize(
    ("dtype", "lengths"),
    [
        (np.float32, [(4000, 17), (2500, 700), (1921, 1921)]),
        (np.complex128, [(1300, 300), (300, 260)]),
        (np.int8, [(2000, 3), (1000, 16)]),
    ],
)
def test_tiles_and_slices(compiled_device, dtype, lengths):
    for n, m in lengths:
        a, v = sample(2 * n, dtype), sample(m, dtype, seed=1)
        compare(lambda xp, a, v: [xp.convolve(a[::-2], v, mode) for mode in MODES], a, v, atol=1e-30)


def test_an_infinite_weight_reaches_only_the_outputs_that_it_overlaps(compiled_device):
    a, v = abs(sample(2500, np.float32)) + 1, sample(700, np.float32)
    v[[5, 400]] = np.inf
    a[2400] = np.nan
    compare(lambda xp, a, v: (xp.convolve(a, v), xp.convolve(a, v, "same")), a, v, atol=1e-30)


def test_a_long_sum_is_accurate_and_needs_no_table(compiled_device):
    a, v = noise(50_003, np.float32), noise(50_000, np.float32, seed=1)
    operands = bc.asarray(a), bc.asarray(v)
    with bc.profile() as profile:
        result = bc.convolve(*operands, "valid").get()
    np.testing.assert_allclose(result, np.convolve(a.astype(float), v.astype(float), "valid"), rtol=1e-6)
    assert profile.launches <= 2 and profile.peak_bytes < 2 * (a.nbytes + v.nbytes)


@pytest.mark.parametrize(("arch", "dtype"), [("sm_75", bool), ("sm_90", np.float32), ("sm_90", np.complex128)])
@needs_nvrtc
def test_nvrtc_compiles_the_kernels(arch, dtype):
    gpu, engine = CompilingOnly(arch), get_engine("cpu")
    out, signal, weights = (intern(engine, np.dtype(dtype), (n,)) for n in (5000, 5000, 1000))
    plan_convolve(gpu, out, signal, weights, "same")
    assert len(gpu.images) == 2 and all(gpu.images)


@pytest.mark.gpu
@pytest.mark.parametrize(("n", "m"), [(3_000_001, 5), (100_003, 20_001), (1_000_100, 1_000_000)])
def test_enough_work_to_fill_a_gpu(n, m):
    a, v = sample(n), sample(m, seed=1)
    mode = "valid" if m > n // 2 else "full"
    np.testing.assert_array_equal(bc.convolve(bc.asarray(a, device="cuda"), v, mode).get(), np.convolve(a, v, mode))


@pytest.mark.parametrize("name", ["bartlett", "blackman", "hamming", "hanning"])
def test_windows(device, name):
    lengths = (-3, 0, 0.5, 1, 2, 7, 12, 4.5, np.uint8(200), True)
    compare(lambda xp: [getattr(xp, name)(length) for length in lengths], atol=4e-16)


def test_kaiser(device):
    compare(lambda xp: [xp.kaiser(length, beta) for length in (-1, 0, 1, 2, 9, 4.5) for beta in (0, 8.6)], ulps=16)


@pytest.mark.parametrize(
    "function",
    cases(
        lambda xp, a: xp.convolve(a, []),
        lambda xp, a: xp.correlate(a[:0], a),
        lambda xp, a: xp.convolve(a[None], a),
        lambda xp, a: xp.correlate(a, 2),
        lambda xp, a: xp.convolve(a, a, "middle"),
        lambda xp, a: xp.convolve(a, a, 3),
        lambda xp, a: xp.convolve(a, a, None),
        lambda xp, a: xp.hanning("5"),
        lambda xp, a: xp.hanning(a),
        lambda xp, a: xp.hanning(np.nan),
        lambda xp, a: xp.hamming(10**15),
    ),
)
def test_errors(device, function):
    compare(function, sample(4), raises=True)
