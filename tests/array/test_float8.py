"""Arrays of 8-bit floats. ``tests/ops/test_float8.py`` tries each cast and operation on every value."""

import numpy as np
import pytest

import baracuda as bc
from tests.compare import FLOAT8_DTYPES, assert_same, cases, compare, noise, sample

COMMON = [np.dtype(bc.float8_e4m3fn), np.dtype(bc.float8_e5m2)]
every_dtype = pytest.mark.parametrize("dtype", FLOAT8_DTYPES, ids=str)
common_dtypes = pytest.mark.parametrize("dtype", COMMON, ids=str)
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def codes(shape, dtype):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8).view(dtype)


@every_dtype
def test_every_code_survives_the_trip_and_prints_as_in_numpy(device, dtype):
    host = np.arange(256, dtype=np.uint8).view(dtype)
    x = bc.asarray(host)
    assert getattr(bc, dtype.name) is dtype.type
    assert x.dtype == dtype
    assert x[::-1].copy().get().tobytes() == host[::-1].tobytes()
    assert (repr(x), str(x), repr(x[70]), float(x[70])) == (repr(host), str(host), repr(host[70]), float(host[70]))
    assert repr(bc.tile(x, 8)) == repr(np.tile(host, 8))


@common_dtypes
@pytest.mark.parametrize(
    "function",
    cases(
        lambda xp, a: (xp.zeros_like(a), xp.ones(3, a.dtype), xp.full(2, 0.3, a.dtype), xp.eye(2, dtype=a.dtype)),
        lambda xp, a: (xp.asarray([0.3, 1e9], a.dtype), xp.arange(1, 9, dtype=a.dtype)),
        lambda xp, a: (a * a + 0.3, 1 - a, a**2, a < 1, xp.where(a > 0, a, a[0])),
        lambda xp, a: [a + a.astype(other) for other in (bool, np.int8, np.int32, np.float16, bc.bfloat16, *COMMON)],
        lambda xp, a: (a.max(), a.min(0), a.argmax(1), a.any(), a.sum(dtype=np.float32)),
        lambda xp, a: (a[a > 0], a[[2, 0]], xp.concatenate([a, a]), a.view(np.uint8), xp.nonzero(a)[0].copy()),
        lambda xp, a: (a @ a.T, xp.dot(a, a.T), xp.dot(a[0], a[1])),
    ),
)
def test_results_are_those_of_ml_dtypes(device, dtype, function):
    compare(function, sample((3, 5), dtype))


@common_dtypes
def test_sums_accumulate_in_float32(device, dtype):
    host = (noise((2, 600)) / 8).astype(dtype)
    x, wide = bc.asarray(host), host.astype(np.float32)
    assert_same(x.sum(1).get(), wide.sum(1).astype(dtype))
    assert_same(x.cumsum(1).get(), wide.cumsum(1).astype(dtype))
    assert_same(x.mean(1).get(), wide.mean(1).astype(dtype))
    assert_same(bc.dot(x, x.T).get(), (wide @ wide.T).astype(dtype))


def test_fused_code_rounds_each_step(compiled_device):
    def program(xp, *arrays):
        # Before ml_dtypes 0.7, some pairs of formats have no cast.
        others = [a.astype(COMMON[0]) if np.can_cast(a.dtype, COMMON[0], "unsafe") else a for a in arrays]
        return [((a * a + 1.25) / a[::-1]).astype(np.float32) + b for a, b in zip(arrays, others, strict=True)]

    compare(program, *[codes(1000, dtype) for dtype in FLOAT8_DTYPES])


def test_ufunc_methods_compile(compiled_device):
    compare(lambda xp, a: xp.subtract.accumulate(a), sample(9, COMMON[0]))


def test_only_kernels_with_float8_include_its_header(compiled_device):
    x = bc.ones(10)
    bc.synchronize()
    assert "float8.h" in str(bc.explain(x.astype(bc.float8_e4m3fn)))
    assert "float8.h" not in str(bc.explain(x.astype(bc.float16)))


def check_sorts(dtype, shape):
    host = codes(shape, dtype)
    order = np.argsort(host.astype(np.float32), kind="stable")
    x = bc.asarray(host)
    np.testing.assert_array_equal(bc.argsort(x).get(), order)
    # Adding zero makes the two zeros, which may come in either order, alike.
    assert_same(bc.sort(x).get().astype(np.float32) + 0, np.sort(host.astype(np.float32)) + 0)


@every_dtype
def test_sorts_put_nan_last(device, dtype):
    for shape in (50, 20), (2, 1000), (20_000,):
        check_sorts(dtype, shape)


@pytest.mark.parametrize("compiled_device", ["emulated"], indirect=True)
@pytest.mark.parametrize("dtype", [bc.float8_e4m3fn, bc.float8_e5m2fnuz, bc.float8_e8m0fnu])
def test_the_gpus_sort_knows_each_encoding(compiled_device, dtype):
    host = codes(900, dtype)
    np.testing.assert_array_equal(bc.argsort(host).get(), np.argsort(host.astype(np.float32), kind="stable"))


@every_dtype
def test_dlpack_keeps_the_dtype(device, dtype):
    host = codes(7, dtype)
    x = bc.asarray(host)

    class Producer:
        __dlpack__, __dlpack_device__ = x.__dlpack__, x.__dlpack_device__

    assert_same(bc.from_dlpack(Producer()).get(), host)


@pytest.mark.parametrize("name", ["e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu"])
def test_pytorch_agrees_on_the_dlpack_code(name):
    torch = pytest.importorskip("torch", minversion="2.10")
    host = codes(7, getattr(bc, f"float8_{name}"))
    tensor = torch.from_dlpack(bc.asarray(host, device="cpu"))
    assert tensor.dtype == getattr(torch, f"float8_{name}")
    assert_same(bc.from_dlpack(tensor).get(), host)
