"""What the tests of resizing and warping share."""

import numpy as np

import baracuda as bc

DTYPES = ("uint8", "uint16", "int16", "float16", "float32", "float64")


def noise(*shape, dtype="uint8", seed=0):
    """Noise is the hardest picture: every tap matters, and sharp filters overshoot the range."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "f":
        return rng.random(shape).astype(dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def check(result, expected, tolerance=0):
    assert isinstance(result, bc.DeviceArray) and result.flags.c_contiguous
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
    if tolerance:
        np.testing.assert_allclose(result.get().astype(float), expected.astype(float), rtol=0, atol=tolerance)
    else:
        np.testing.assert_array_equal(result.get(), expected)


def rounding(dtype):
    """How far two ways of summing may be apart, for pixels from ``noise``."""
    return {"float16": 1e-3, "float32": 2e-6, "float64": 1e-12}.get(np.dtype(dtype).name, 1)


def check_as_numpy(function, *arrays, exact=False):
    """Compare the default device with the CPU's NumPy code, which other tests compare with Pillow and OpenCV."""
    result = function(*[bc.asarray(each) for each in arrays])
    expected = function(*[bc.asarray(each, device="cpu") for each in arrays]).get()
    check(result, expected, 0 if exact else rounding(expected.dtype))
