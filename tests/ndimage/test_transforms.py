"""Distance transforms, Fourier filters, and filters by a caller's function."""

import warnings

import numpy as np
import pytest

import baracuda as bc
from baracuda import ndimage
from tests.ndimage.filtering import agree, reference, sample


def _check_distances(x, name, setting):
    """Of several nearest zeros, any will do. With unequal spacings, they may differ in last bits."""
    expected = getattr(reference, name)(x, setting)
    distances, indices = (each.get() for each in getattr(ndimage, name)(x, setting, return_indices=True))
    np.testing.assert_allclose(distances, expected, rtol=1e-15 * isinstance(setting, tuple), strict=True)
    assert indices.dtype == np.int32 and not x[tuple(indices)].any()
    steps = np.moveaxis(indices - np.indices(x.shape), 0, -1)
    order = {"taxicab": 1, "chessboard": np.inf}.get(setting, 2)
    np.testing.assert_allclose(np.linalg.norm(steps * (setting if order == 2 and setting else 1), order, -1), expected)


@pytest.mark.parametrize("shape", [(50,), (31, 23), (6, 15, 9), (1, 12)])
def test_distance_transforms(device, shape):
    for density in (0.5, 0.98, 1):
        x = np.random.default_rng(0).random(shape) < density
        x.flat[7] = False
        for sampling in (None, (0.7, 2.1, 1.3)[: len(shape)]):
            _check_distances(x, "distance_transform_edt", sampling)
        for metric in ("taxicab", "chessboard"):
            _check_distances(x, "distance_transform_cdt", metric)
    agree("distance_transform_edt", np.ones(shape))
    agree("distance_transform_cdt", np.ones(shape))
    agree("distance_transform_edt", x, view=lambda x: x[:0])


@pytest.mark.parametrize("compiled_device", ["emulated"], indirect=True)
def test_the_kernel_of_distances(compiled_device):
    agree("distance_transform_edt", np.random.default_rng(0).random((14, 19)) < 0.97)


def test_distances_into_given_arrays(device):
    x, distances, indices = sample((6, 7), "?"), bc.empty((6, 7)), bc.empty((2, 6, 7), "i4")
    assert ndimage.distance_transform_edt(x, None, True, True, distances, indices) is None
    assert np.array_equal(distances.get(), reference.distance_transform_edt(x)) and not x[tuple(indices.get())].any()
    for options in {"distances": indices}, {"indices": indices}, {"return_distances": False}:
        with pytest.raises(RuntimeError):
            ndimage.distance_transform_edt(x, **options)
    with pytest.raises(ValueError, match="invalid metric"):
        ndimage.distance_transform_cdt(x, np.eye(3))


@pytest.mark.parametrize("name", ["fourier_gaussian", "fourier_uniform", "fourier_ellipsoid", "fourier_shift"])
def test_fourier_filters(device, name):
    for shape, dtype, n in ((9,), "c16", -1), ((6, 5), "c8", 8), ((4, 5, 6), "f4", -1), ((4, 3), "i2", 5):
        x, widths = sample(shape, dtype), (1.5, 2, 0.7)[: len(shape)]
        expected = getattr(reference, name)(x, widths, n)
        bound = (
            64 * np.finfo(expected.dtype).eps * np.abs(x).max() + 1e-8 * (name == "fourier_ellipsoid") * np.abs(x).max()
        )
        np.testing.assert_allclose(getattr(ndimage, name)(x, widths, n).get(), expected, 0, bound, strict=True)


@pytest.mark.parametrize("mode", ["reflect", "mirror", "nearest", "wrap", "constant"])
def test_vectorized_filter(device, mode):
    x, footprint = sample((7, 3, 8), "i2"), np.array([[1, 0, 1], [0, 1, 1]])
    options = {"mode": mode, "origin": (-1, 1), "axes": (0, 2), **({"cval": 5} if mode == "constant" else {})}
    for window in {"size": (2, 3)}, {"footprint": footprint}:
        expected = reference.maximum_filter(x, **window, **options)
        for batch_memory in (1 << 20, 600):
            result = ndimage.vectorized_filter(x, bc.max, **window, **options, batch_memory=batch_memory)
            np.testing.assert_array_equal(result.get(), expected, strict=True)
    own = bc.asarray(x)
    assert ndimage.vectorized_filter(own, bc.max, footprint=footprint, output=own, batch_memory=1, **options) is own
    assert np.array_equal(own.get(), expected)
    valid = ndimage.vectorized_filter(x, bc.max, size=3, mode="valid")
    assert np.array_equal(valid.get(), reference.maximum_filter(x, 3)[1:-1, 1:-1, 1:-1])


def test_generic_filters_run_on_the_host(device, first_warning):
    def difference(line, out, scale):
        out[:] = scale * (line[2:] - line[:-2])

    x = sample((5, 6), "f4")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        agree("generic_filter", x, np.ptp, 3, mode="wrap", axes=1)
        agree("generic_filter1d", x, difference, 3, 0, extra_arguments=(2,))
    assert ["runs on the host" in str(each.message) for each in caught] == [True, True] * (device != "cpu")
