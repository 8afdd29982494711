"""Comparing a filter with SciPy's, and drawing its arguments at random."""

import numpy as np
import pytest

import baracuda as bc

reference = pytest.importorskip("scipy.ndimage")

MODES = ("reflect", "constant", "nearest", "mirror", "wrap", "grid-mirror", "grid-constant", "grid-wrap")
DTYPES = ("u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8")


def sample(shape, dtype, seed=0):
    """Return noise with a flat patch, where the last bit of a sum decides what an integer is truncated to."""
    generator, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "b":
        return generator.random(shape) < 0.6
    if dtype.kind == "c":
        return (generator.normal(size=shape) + 1j * generator.normal(size=shape)).astype(dtype)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        x = generator.integers(max(limits.min, -70000), min(limits.max, 70000), shape, dtype, endpoint=True)
    else:
        x = np.asarray(generator.normal(size=shape) * 50).astype(dtype)
    x[(*[slice(n // 3) for n in x.shape], ...)] = 100
    return x


def agree(name, x, *arguments, view=lambda x: x, **options):
    """Every bit is SciPy's, except in a mean of floats, which SciPy keeps as a running sum."""
    with np.errstate(all="ignore"):
        on_host = [bc.asnumpy(each) if isinstance(each, bc.ndarray) else each for each in arguments]
        expected = getattr(reference, name)(view(x), *on_host, **options)
    result = getattr(bc.ndimage, name)(view(bc.asarray(x)), *arguments, **options)
    told = f"{name} of {x.dtype}{x.shape} with {arguments} and {options}"
    assert isinstance(result, bc.ndarray) and result.flags.c_contiguous, told
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype), told
    if name.startswith("uniform") and expected.dtype.kind in "fc":
        bound = 4 * np.finfo(expected.dtype).eps * np.abs(x).max(initial=1)
        bound += np.finfo(float).eps * sum(x.shape) * np.abs(x).max(initial=1)
        np.testing.assert_allclose(result.get(), expected, rtol=0, atol=bound, err_msg=told)
    else:
        np.testing.assert_array_equal(result.get(), expected, told)


def random_filter(generator, shape, dtype, longest=7):
    """Return the name of a filter, its arguments and its options."""

    def pick(*choices):
        return choices[generator.integers(len(choices))]

    ndim = len(shape)
    axes = pick(None, tuple(np.flatnonzero(generator.random(ndim) < 0.7).tolist()) or (ndim - 1,))
    count = len(axes or shape)
    # SciPy's windows read outside an array that they reach four times past, and are slow when they are large.
    widest = min(longest, int(400 ** (1 / count)))
    sizes = [int(generator.integers(1, min(widest, 4 * shape[axis]) + 1)) for axis in axes or range(ndim)]
    origins = [int(generator.integers(-(n // 2), (n + 1) // 2)) for n in sizes]
    edges = {"mode": pick(*MODES), "cval": pick(0, 3, 7.5)}
    modes = {**edges, "mode": [pick(*MODES) for _ in range(count)]}
    output = {"output": pick(None, None, None, np.float32, np.float64, np.int16)}
    window, axis = {"origin": origins, "axes": axes}, int(generator.integers(-ndim, ndim))
    footprint = generator.random(sizes) < pick(0.6, 2)
    footprint.flat[generator.integers(footprint.size)] = True
    taps = int(generator.integers(1, 2 * longest))
    line = {"axis": axis, "origin": int(generator.integers(-(taps // 2), (taps + 1) // 2)), **edges}
    vector, weights = generator.normal(size=taps), generator.normal(size=sizes) * footprint
    vector = pick(vector, vector + vector[::-1], vector - vector[::-1], np.rint(3 * vector))
    sigmas = [pick(0, 0.6, 1.3, longest / 4) for _ in range(count)]
    # SciPy's ranks of a vector overlook the gaps in a footprint, and its means of floats are not exact.
    ranked = {"footprint": footprint | (ndim == 1), **window, **edges}
    exact = {"output": None} if np.dtype(dtype).kind == "f" else output
    grey = pick("grey_erosion", "grey_dilation", "grey_opening", "morphological_gradient", "black_tophat")
    return pick(
        (pick("correlate1d", "convolve1d"), (pick(vector, bc.asarray(vector)),), line | output),
        (
            pick("correlate", "convolve"),
            (pick(weights, np.rint(weights), bc.asarray(weights)),),
            window | edges | output,
        ),
        ("gaussian_filter", (sigmas, pick(0, 0, 1, 2)), {"axes": axes} | modes | output),
        ("uniform_filter", ([2 * n for n in sizes],), window | modes | exact),
        ("uniform_filter1d", (taps,), line | exact),
        (pick("minimum_filter", "maximum_filter"), (sizes,), window | modes | output),
        (pick("minimum_filter1d", "maximum_filter1d"), (taps,), line | output),
        (grey, (), {"footprint": footprint} | window | edges),
        (grey, (), {"footprint": footprint, "structure": 3 * weights, "origin": origins} | edges)
        if count == ndim
        else ("laplace", (), {"axes": axes} | modes | output),
        ("median_filter", (), ranked),
        ("percentile_filter", (generator.uniform(-100, 100),), ranked),
        (pick("sobel", "prewitt"), (axis,), edges | output),
        ("laplace", (), {"axes": axes} | modes | output),
        (pick("gaussian_laplace", "gaussian_gradient_magnitude"), (0.8,), {"axes": axes, "output": float} | edges),
    )
