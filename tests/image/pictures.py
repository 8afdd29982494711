"""What the tests of the image operators share: pictures, devices, and comparisons with OpenCV."""

import numpy as np
import pytest

import baracuda as bc
from baracuda._engine import devices
from tests.conftest import open_device

DTYPES = [np.dtype(each) for each in ("uint8", "uint16", "int16", "float16", "float32", "float64")]
CUDA = pytest.param("cuda", marks=pytest.mark.gpu)


def devices_fixture(*names):
    @pytest.fixture(params=names)
    def fixture(request, monkeypatch):
        name = open_device(request.param)
        monkeypatch.setattr(devices, "_default", name)
        return name

    return fixture


def white(dtype):
    return np.iinfo(dtype).max if np.dtype(dtype).kind in "iu" else 1


def noise(shape, dtype=np.uint8, seed=0):
    """Return pixels from black to white."""
    values = np.random.default_rng(seed).random(shape)
    return (values * (white(dtype) + 1) if np.dtype(dtype).kind in "iu" else values).astype(dtype)


def scene(shape, dtype=np.uint8, seed=0):
    """Return (..., H, W, C) pixels with smooth parts, edges, and a little noise."""
    rng = np.random.default_rng(seed)
    y, x = np.indices(shape[-3:-1])[..., None]
    phases = rng.uniform(0, 6, (2, *shape[:-3], 1, 1, shape[-1]))
    waves = np.sin(x / 3 + phases[0]) * np.cos(y / 4 + x / 9 + phases[1])
    return ((0.4 + 0.2 * waves + 0.2 * (waves > 0.3) + 0.06 * rng.random(shape)) * white(dtype)).astype(dtype)


def each_image(function, batch, *parameters):
    """Apply a function of one (H, W, C) image, and of its own parameters, as OpenCV's are."""
    results = [function(*each) for each in zip(batch, *parameters, strict=True)]
    return np.stack([np.atleast_3d(each) for each in results])


def rounded(values, dtype):
    if np.dtype(dtype).kind == "f":
        return values.astype(dtype)
    return np.clip(np.rint(values), np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)


def assert_near(got, wanted, most=0):
    assert isinstance(got, bc.DeviceArray) and (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
    np.testing.assert_allclose(got.get().astype(float), wanted.astype(float), rtol=0, atol=most)


def assert_rounds(got, exact, dtype, size=None):
    """Assert that a result is the float64 one, rounded after a few errors of float32 on numbers of this size."""
    dtype = np.dtype(dtype)
    size = white(dtype) if size is None else size
    assert (got.shape, got.dtype) == (exact.shape, dtype)
    most = size * (1e-14 if dtype == np.float64 else 1e-6)
    if dtype.kind != "f":
        exact, most = np.clip(exact, np.iinfo(dtype).min, np.iinfo(dtype).max), most + 0.5
    np.testing.assert_allclose(got.get().astype(float), exact, rtol=(dtype == np.float16) * 2.0**-11, atol=most)


def launches(function):
    bc.synchronize()
    with bc.profile() as profile:
        result = function()
        result.get()
    return profile.launches
