import numpy as np
import pytest

from tests.compare import cases, compare, noise, sample

pytestmark = pytest.mark.usefixtures("device")

SPECIAL = np.array([np.nan, np.inf, -np.inf, -0.0, 0.5, 1.5, 2.5, -1234.5678, 1e-9])


@pytest.mark.parametrize(
    "function",
    cases(
        lambda xp, a, i: (xp.clip(a, -1, 2), xp.clip(a, None, 1), xp.clip(a, min=0.25), xp.clip(a), a.clip(2, 1)),
        lambda xp, a, i: (xp.clip(i, -1000, 2), xp.clip(i, 0.5, 1000), i.clip(max=i[::-1]), xp.clip(3, i, 4)),
        lambda xp, a, i: (xp.clip(a, 1, 2, out=a), xp.clip(i, 0, 2, dtype=np.float32)),
        lambda xp, a, i: [xp.round(a, decimals) for decimals in (0, 1, 3, -2, 25)],
        lambda xp, a, i: (xp.around(a.astype("f4"), 2), a.astype("f2").round(1), xp.round(2.5), a[7].round(1)),
        lambda xp, a, i: ((i + 0).round(), (i * 15).round(-1), xp.round(i > 0), xp.round(a, 1, out=a)),
        lambda xp, a, i: xp.round(a[4:] * (1 + 3.3j), 1),
        lambda xp, a, i: (
            xp.nan_to_num(a),
            xp.nan_to_num(a.astype("f4"), nan=7, posinf=8, neginf=-9),
            xp.nan_to_num(i),
        ),
        lambda xp, a, i: (
            xp.nan_to_num(a, copy=False),
            xp.nan_to_num(np.nan),
            xp.nan_to_num([complex(np.nan, np.inf)]),
        ),
        lambda xp, a, i: (xp.diff(a), xp.diff(i, 2), xp.diff(i, 0), xp.diff(i, 20), xp.diff(i > 0)),
        lambda xp, a, i: (xp.diff(i.reshape(3, 3), axis=0, prepend=0), xp.diff(i, append=[1.5, 2])),
        lambda xp, a, i: (xp.where(i, a, 0), xp.where(i > 0, 1, 2.5), xp.where(True, 1, 2), xp.where(a > 0, i, 3)),
        lambda xp, a, i: xp.where([[True], [False]], i, np.float32(2)),
        lambda xp, a, i: (xp.isclose(a, a + 1e-7), xp.isclose(a, a, equal_nan=True), xp.isclose(a, np.inf)),
        lambda xp, a, i: (xp.isclose(i, 2, atol=1), xp.isclose(1, 1.0), xp.isclose(0.5, a), xp.isclose(a, i, rtol=a)),
        lambda xp, a, i: (xp.allclose(a, a), xp.allclose(a, a, equal_nan=True), xp.allclose(i, i + 1e-9)),
        lambda xp, a, i: (xp.array_equal(a, a), xp.array_equal(a, a, True), xp.array_equal(i, i[1:])),
        lambda xp, a, i: (xp.array_equal(i[:0], []), xp.array_equal([1, 2], [1.0, 2.0])),
    ),
)
def test_functions(function):
    compare(function, SPECIAL, sample(9, np.int8))


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128, np.float32, np.int16])
def test_parts_are_views(dtype):
    def parts(xp, z):
        return xp.real(z), xp.imag(z), z.T[::-1].real, z[1].imag, z[0, 0].real, z[0, 0].imag, z.conj()

    compare(parts, sample((2, 3), dtype))
    compare(lambda xp, z: (xp.angle(z), xp.angle(z, deg=True)), sample((2, 3), dtype), ulps=4)


def test_writing_to_parts():
    def write(xp, z):
        before = z * 2
        z.real = [1, 2, 3]
        z.imag *= 2
        z[0].imag = z[1].real
        before.real[0] += 1
        return before, z + 1

    compare(write, noise((2, 3), np.complex64))


@pytest.mark.parametrize(
    "function",
    cases(
        lambda xp, a, i: xp.clip(a, 1),
        lambda xp, a, i: xp.clip(a, 1, 2, min=0),
        lambda xp, a, i: xp.clip(i, 1000, 2000),
        lambda xp, a, i: xp.clip(a, 0, 1, out=i),
        lambda xp, a, i: xp.round(a, 1.5),
        lambda xp, a, i: xp.round(a, 1, out=i),
        lambda xp, a, i: xp.round(i > 0, 1),
        lambda xp, a, i: xp.diff(a, -1),
        lambda xp, a, i: xp.diff(a[0]),
        lambda xp, a, i: xp.where(i, a),
        lambda xp, a, i: xp.where(i, a, a[1:]),
        lambda xp, a, i: setattr(a, "imag", 1),
        lambda xp, a, i: a.imag.fill(1),
    ),
)
def test_errors(function):
    compare(function, SPECIAL, sample(9, np.int8), raises=True)
