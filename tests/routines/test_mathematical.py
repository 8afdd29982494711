import numpy as np
import pytest

import baracuda as bc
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
        lambda xp, a, i: (xp.round(a.astype("f4"), 1, xp.zeros(9)), xp.nan_to_num(a, nan=i, posinf=-np.inf)),
        lambda xp, a, i: (xp.fix(a), xp.fix(i), xp.fix(-2.5), xp.fix(a, a * 0)),
        lambda xp, a, i: (xp.isposinf(a), xp.isneginf(a), xp.isposinf(i), xp.isneginf(-np.inf), xp.isneginf(a, i)),
        lambda xp, a, i: [f(x) for f in (xp.iscomplex, xp.isreal) for x in (a, i * 1j, i[0], a[0] * 1j)],
        lambda xp, a, i: [f(x) for f in (xp.iscomplexobj, xp.isrealobj) for x in (a, i + 0j, 1j, [1, a[0]], "text")],
        lambda xp, a, i: [xp.isscalar(x) for x in (a, a[0], a.sum(), a[0, ...], 1, np.int8(1), [1], "text", None)],
        lambda xp, a, i: [xp.isfortran(x) for x in (a, i.reshape(3, 3), i.reshape(3, 3).T, np.ones((2, 2), order="F"))],
        lambda xp, a, i: [xp.real_if_close(x) for x in (a, i + 1e-15j, i + 1e-13j, a[0, ...] * 1j, [2 + 0j])],
        lambda xp, a, i: (xp.real_if_close(i + 1e-13j, 1000), xp.real_if_close(i + 0.1j, 0.5)),
        lambda xp, a, i: [xp.array_equiv(i, x) for x in (i, [i, i], i[1:], 1, None, [1, [2]])],
        lambda xp, a, i: (xp.array_equiv(a, a), xp.array_equal(i, None), xp.array_equal([1, [2]], i)),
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


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int8])
def test_sinc_and_i0(dtype):
    with np.errstate(all="ignore"):
        values = np.array([0, -0.0, 0.3, -1.7, 9.25, np.nan, np.inf][: 5 if dtype == np.int8 else 7]).astype(dtype)
    compare(lambda xp, x: (xp.sinc(x), xp.sinc(x[0]), xp.i0(x), xp.i0(x[2])), values, ulps=8)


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
        lambda xp, a, i: xp.round(i, -1, out=i),
        lambda xp, a, i: xp.nan_to_num(a, nan=1j),
        lambda xp, a, i: xp.nan_to_num([np.nan], copy=False),
        lambda xp, a, i: xp.isposinf(a * 1j),
        lambda xp, a, i: xp.i0(a * 1j),
        lambda xp, a, i: xp.where(i, a),
        lambda xp, a, i: xp.where(i, a, a[1:]),
        lambda xp, a, i: setattr(a, "imag", 1),
        lambda xp, a, i: a.imag.fill(1),
    ),
)
def test_errors(function):
    compare(function, SPECIAL, sample(9, np.int8), raises=True)


def test_the_parts_of_a_scalar_are_scalars(device):
    compare(lambda xp: [part(each) for part in (xp.real, xp.imag) for each in (np.complex64(1 + 2j), np.float32(3))])


@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
def test_the_method_conjugate_takes_an_output(device, dtype):
    compare(lambda xp, a, out: a.conjugate(out), sample(3, dtype), np.zeros(3, dtype))


def test_rounded_integers_lie_in_memory_as_a_copy_of_them_does():
    rows = bc.broadcast_to(bc.arange(3), (4, 3))
    assert bc.round(rows).strides == np.copy(np.broadcast_to(np.arange(3), (4, 3))).strides
