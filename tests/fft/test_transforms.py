"""A cuFFT plan takes up to half a second to make, so the tests on ``device`` share few shapes."""

import inspect
import itertools

import numpy as np
import pytest

import baracuda as bc
from tests.compare import NUMPY_DTYPES, assert_same, cases, compare, sample

ALONG_ONE = ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"]
ALONG_MANY = ["fftn", "ifftn", "rfftn", "irfftn", "fft2", "ifft2", "rfft2", "irfft2"]
DOUBLE = {"atol": 1e-11}


def takes_real(name):
    return name.startswith("r") or name == "ihfft"


def check(name, host, *arguments, view=lambda a: a):
    """Compare to within a few roundings of the largest term, as the error of a transform is spread over all."""
    largest = np.abs(getattr(np.fft, name)(view(host), *arguments)).max(initial=1)
    epsilon = np.finfo(host.dtype if host.dtype.kind in "fc" else np.float64).eps
    atol = 16 * float(epsilon) * float(largest)
    compare(lambda xp, a: getattr(xp.fft, name)(view(a), *arguments), host, atol=atol)


def signal(name, shape, precision="d"):
    return sample(shape, precision if takes_real(name) else precision.upper())


def test_names_and_signatures_are_numpys():
    assert set(bc.fft.__all__) >= set(np.fft.__all__)
    for name in np.fft.__all__:
        ours, theirs = (inspect.signature(getattr(xp.fft, name)).parameters.values() for xp in (bc, np))
        ours = [each for each in ours if each.name != "dtype"]  # the Array API standard's, in the two frequencies
        assert [(each.name, each.default) for each in ours] == [(each.name, each.default) for each in theirs]


@pytest.mark.parametrize("precision", "fd")
@pytest.mark.parametrize("name", ALONG_ONE)
def test_lengths_and_norms(device, name, precision):
    for n, norm in (None, None), (1, "ortho"), (2, "backward"), (5, "forward"), (8, "ortho"), (13, None):
        check(name, signal(name, (3, 5), precision), n, -1, norm)


@pytest.mark.parametrize("name", ALONG_ONE)
def test_each_axis(device, name):
    for axis in range(3):
        check(name, signal(name, (4, 4, 4)), 4, axis)


@pytest.mark.parametrize("precision", "fd")
@pytest.mark.parametrize("name", ALONG_MANY)
def test_several_axes(device, name, precision):
    check(name, signal(name, (3, 4, 6), precision))


@pytest.mark.parametrize("name", ALONG_MANY[:4])
@pytest.mark.parametrize(
    ("s", "axes"),
    [
        ((4, 4), (0, 1)),
        ((4, 4), (3, 0)),
        ((4, 4, 4, 4), (0, 1, 2, 3)),
        ((2, 7), (2, 3)),
        ((4, 1), (-2, -1)),
        ((1, -1), (-2, -1)),
        ((4, 4), (3, 3)),
    ],
    ids=str,
)
def test_shapes_and_axes(device, name, s, axes):
    check(name, signal(name, (4, 4, 4, 4)), s, axes, "ortho")


VIEWS = cases(
    lambda a: a.T,
    lambda a: a.transpose(1, 0, 2),
    lambda a: a[::-1, :, ::-1],
    lambda a: a[:, ::2, 1:],
    lambda a: a[:1, :, :, None],
)


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("name", ALONG_MANY[:4])
def test_every_choice_of_axes_in_every_layout(planned_device, name, view):
    for axes in itertools.permutations(range(3), 2):
        check(name, signal(name, (3, 4, 5)), (5, 2), axes, view=view)


@pytest.mark.parametrize("view", VIEWS[:3])
def test_layouts(device, view):
    for name in ALONG_MANY[:4]:
        check(name, signal(name, (4, 4, 4)), (4, 4), (1, 2), view=view)


@pytest.mark.parametrize("dtype", NUMPY_DTYPES, ids=str)
def test_dtypes(planned_device, dtype):
    for name in "fft", "rfft", "irfft", "ifft2", "irfft2":
        if dtype.kind != "c" or not takes_real(name):
            check(name, sample((3, 5), dtype))


def test_bfloat16_is_transformed_in_single_precision(device):
    host = sample((3, 5), np.float32)
    assert_same(bc.fft.rfft(bc.asarray(host, bc.bfloat16)).get(), np.fft.rfft(host), atol=1e-5)


@pytest.mark.parametrize(
    ("name", "shape"), [("fft", (8, 8192)), ("ifft", (65537,)), ("fft2", (256, 256)), ("ifftn", (33, 40, 51))]
)
def test_large_real_input_to_a_complex_transform(device, name, shape):
    check(name, sample(shape, np.float32))


@pytest.mark.gpu
@pytest.mark.parametrize("precision", "fd")
@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((65537,), (0,)),
        ((1 << 20,), (0,)),
        ((32768, 2), (1,)),
        ((32768, 3), (0, 1)),
        ((70, 1009), (1,)),
        ((3, 131, 262), (1, 2)),
        ((33, 40, 51), (0, 1, 2)),
        ((2, 32, 32, 32), (3, 1, 2)),
    ],
    ids=str,
)
def test_cufft_writes_half_of_a_whole_spectrum(monkeypatch, shape, axes, precision):
    monkeypatch.setattr("baracuda._engine.devices._default", "cuda")
    check("fftn", sample(shape, precision), None, axes)


def test_large_real_input_in_another_order(planned_device):
    check("fftn", sample((33, 40, 51)), None, (2, 0), view=lambda a: a.T)


@pytest.mark.parametrize("name", ["rfft", "irfft", "fft"])
def test_long_rows_that_need_a_workspace(device, name):
    check(name, signal(name, (3, 10007)), 10007)


@pytest.mark.parametrize("precision", "fd")
def test_real_input_need_not_be_aligned(device, precision):
    for start in 0, 1, 2, 3:
        check("rfft", sample(27, precision), view=lambda a, start=start: a[start : start + 24].reshape(3, 8))


@pytest.mark.parametrize("name", ["rfft", "irfft"])
@pytest.mark.parametrize(("shape", "n"), [((15, 7), 15), ((1024, 3), 1024), ((1021, 5), 1021), ((4096, 3), 4096)])
def test_real_transforms_along_the_slowest_axis(device, name, shape, n):
    check(name, signal(name, shape, "f"), n, 0)


def test_long_complex_transforms_along_the_slowest_axis(device):
    check("ifftn", signal("ifftn", (8192, 2, 3)), None, (0, 1))


def test_an_inverse_real_transform_leaves_its_input_for_the_next(device):
    compare(lambda xp, z: [xp.fft.irfft(z, norm="forward") for _ in range(3)], sample((3, 5), complex), **DOUBLE)


def test_ignored_imaginary_parts_may_be_anything(device):
    host = sample((3, 5), complex)
    host.imag[:, 0], host.imag[:, -1] = np.nan, np.inf
    compare(lambda xp, z: (xp.fft.irfft(z), xp.fft.hfft(z)), host, **DOUBLE)


def test_scaling_keeps_the_parts_of_an_infinity_apart(planned_device):
    compare(lambda xp, z: xp.fft.ifft(z), np.array([np.inf + 1j, 2j]))


@pytest.mark.parametrize(
    "function",
    cases(
        lambda xp, a: (xp.fft.fft(a[:0]), xp.fft.rfft(a[:0]), xp.fft.irfft(a[:0]), xp.fft.fft(a[:, :0], 4)),
        lambda xp, a: (xp.fft.fftn(a, axes=()), xp.fft.fftn(a[0, 0, ...]), xp.fft.fft(a[:, :1] + 0j)),
        lambda xp, a: (xp.fft.fft([1, 2, 3, 4]), xp.fft.fft(a, np.int8(5), np.int8(1))),
        lambda xp, a: xp.fft.fft(xp.broadcast_to(a[0], (3, 5)) + 0j),
        lambda xp, a: xp.fft.fft(xp.broadcast_to(a[0], (3, 5))),
        lambda xp, a: (xp.fft.fftn(a, (5,)), xp.fft.fftn(a, (None,), (1,)), xp.fft.irfftn(a, (None,), (1,))),
        lambda xp, a: xp.fft.fftn(a, np.array([5]), np.array([1])),
        lambda xp, a: xp.fft.fft(z := a + 1j, out=z) is z and z,
        lambda xp, a: xp.fft.irfft(a + 1j, 5, out=a),
        lambda xp, a: xp.fft.rfft(a, out=xp.zeros((3, 6), complex)[:, ::-2]),
        lambda xp, a: xp.fft.fft(a[:1, :1], out=xp.zeros((3, 1), "F")),
    ),
)
def test_operands_and_outputs(device, function):
    compare(function, sample((3, 5)), **DOUBLE)


@pytest.mark.parametrize("name", ALONG_ONE + ALONG_MANY)
def test_every_transform_fills_out(planned_device, name):
    """Some versions of NumPy overlook ``out`` in hfft, ifft2 and irfft2."""
    host = signal(name, (3, 5))
    wanted = getattr(np.fft, name)(host)
    out = bc.empty(wanted.shape, wanted.dtype)
    assert getattr(bc.fft, name)(host, out=out) is out
    assert_same(out.get(), wanted, **DOUBLE)


@pytest.mark.parametrize(
    "function",
    cases(
        lambda xp, a: xp.fft.fft(a, 0),
        lambda xp, a: xp.fft.fft(a, -1),
        lambda xp, a: xp.fft.fft(a, 2.0),
        lambda xp, a: xp.fft.fft(a[:, :0]),
        lambda xp, a: xp.fft.fft(1.0),
        lambda xp, a: xp.fft.fft(a, axis=2),
        lambda xp, a: xp.fft.fft(a, 3, axis=-3),
        lambda xp, a: xp.fft.fft(a, axis=None),
        lambda xp, a: xp.fft.fft(a, norm="unit"),
        lambda xp, a: xp.fft.fft(a, out=a),
        lambda xp, a: xp.fft.fft(a[:, :1], out=a + 0j),
        lambda xp, a: xp.fft.fft(a, out=a[:2] + 0j),
        lambda xp, a: xp.fft.fft(a, 2**45),
        lambda xp, a: xp.fft.rfft(a + 1j),
        lambda xp, a: xp.fft.irfft(a[:, :1]),
        lambda xp, a: xp.fft.fft2(a[0]),
        lambda xp, a: xp.fft.fftn(a, 3),
        lambda xp, a: xp.fft.fftn(a, (3,), (0, 1)),
        lambda xp, a: xp.fft.fftn(a, (3, 0), (0, 1)),
    ),
)
def test_errors(device, function):
    compare(function, sample((3, 5)), raises=True)


@pytest.mark.parametrize("arguments", [{"s": (2,)}, {"s": (None,), "axes": (0,)}])
def test_deprecated_arguments_warn_at_the_caller(device, arguments):
    with pytest.warns(DeprecationWarning) as caught:
        bc.fft.fftn(bc.ones((1, 2)), **arguments)
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("function", "launches"),
    [
        (lambda real, z: bc.fft.rfft(real), 1),
        (lambda real, z: bc.fft.rfftn(real), 1),
        (lambda real, z: bc.fft.fftn(z), 1),
        (lambda real, z: bc.fft.fft(z, axis=0), 1),
        (lambda real, z: bc.fft.rfft(real, axis=0), 1),
        (lambda real, z: bc.fft.irfft(z), 1),
        (lambda real, z: bc.fft.fft2(z.T, axes=(0, 1)), 1),
        (lambda real, z: bc.fft.fftn(z, axes=(0, 2)), 2),
        (lambda real, z: bc.fft.rfft(real * 2, 128), 2),
        (lambda real, z: bc.fft.irfft(z * z), 2),
        (lambda real, z: abs(bc.fft.ifft(z)), 2),
    ],
)
def test_launches(planned_device, function, launches):
    real, z = bc.asarray(sample((32, 32, 64), "f")), bc.asarray(sample((32, 32, 64), "F"))
    with bc.profile() as profile:
        function(real, z).get()
    assert (profile.launches, profile.transfers) == (launches, 1)


def test_a_real_transform_needs_an_axis():
    """NumPy 2.6 gives back the input of ``rfftn``, where earlier releases and SciPy refuse."""
    with pytest.raises(IndexError, match="at least one axis"):
        bc.fft.rfftn(bc.ones(3), axes=())
