import numpy as np
import pytest

import baracuda as bc
from tests.compare import assert_same, cases, compare, sample

pytestmark = pytest.mark.usefixtures("device")


@pytest.mark.parametrize("n", [1, 2, 7, 10, np.int32(5)])
@pytest.mark.parametrize("d", [1.0, 0.3, -2, np.float32(0.7)])
def test_frequencies(n, d):
    compare(lambda xp: (xp.fft.fftfreq(n, d), xp.fft.rfftfreq(n, d)))


@pytest.mark.parametrize("name", ["fftfreq", "rfftfreq"])
def test_a_dtype_rounds_the_frequencies_once(name):
    ours, theirs = getattr(bc.fft, name), getattr(np.fft, name)
    assert_same(ours(7, 0.3, dtype=bc.float32).get(), theirs(7, 0.3).astype("f4"))
    with pytest.raises(bc.errors.DTypeError, match="int64"):
        ours(7, dtype=int)


def test_the_spacing_may_be_on_the_device():
    compare(lambda xp, t: (xp.fft.fftfreq(5, t[1] - t[0]), xp.fft.rfftfreq(5, t[1])), np.array([0.5, 0.8]))


def test_frequencies_go_to_the_device_asked_for():
    assert bc.fft.fftfreq(3, device="cpu").device == bc.fft.rfftfreq(3, device="cpu").device == "cpu"


@pytest.mark.parametrize("axes", [None, 0, -1, (0, 2), [1, 1], ()], ids=str)
def test_shifts(axes):
    def shifts(xp, a):
        return xp.fft.fftshift(a, axes), xp.fft.ifftshift(a.T, axes), xp.fft.fftshift(a[:0], axes)

    compare(shifts, sample((3, 4, 5), np.int32))


@pytest.mark.parametrize(
    "function",
    cases(
        lambda xp: xp.fft.fftfreq(0),
        lambda xp: xp.fft.fftfreq(-1),
        lambda xp: xp.fft.fftfreq(2.0),
        lambda xp: xp.fft.rfftfreq(4, 0),
        lambda xp: xp.fft.rfftfreq(4, "1"),
        lambda xp: xp.fft.fftshift([1, 2], 1),
        lambda xp: xp.fft.fftshift([1, 2], 0.0),
    ),
)
def test_errors(function):
    compare(function, raises=True)


def test_the_count_may_be_a_device_scalar(device):
    compare(lambda xp: (xp.fft.fftfreq(xp.arange(5).sum(), 0.5), xp.fft.rfftfreq(xp.arange(5).sum())))
