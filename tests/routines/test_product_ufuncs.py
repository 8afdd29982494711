import inspect
import pickle

import numpy as np
import pytest

import baracuda as bc
from tests.compare import NUMPY_DTYPES, assert_same, cases, compare, sample

# The products are of small whole numbers, and so exact; but the sign of a zero sum is the library's choice.
EXACT = {"atol": 1e-300}
needs_matvec = pytest.mark.skipif(not hasattr(np, "matvec"), reason="NumPy 2.2 added matvec and vecmat")


@pytest.mark.parametrize("name", ["matmul", "vecdot", "matvec", "vecmat"])
def test_they_are_ufuncs(name):
    ufunc = getattr(bc, name)
    assert (ufunc.__name__, ufunc.nin, ufunc.nout, pickle.loads(pickle.dumps(ufunc))) == (name, 2, 1, ufunc)
    assert ufunc.signature == getattr(np, name, ufunc).signature


@pytest.mark.parametrize("dtype", NUMPY_DTYPES, ids=str)
def test_dtypes(planned_device, dtype):
    a, b = sample((2, 3), dtype), sample((3, 3), dtype, 1)
    compare(lambda xp, a, b: (xp.vecdot(a, b[0]), xp.vecdot(a, b[:2].real.astype("f4"))), a, b, **EXACT)
    assert_same(bc.matvec(b, a).get(), a @ b.T, **EXACT)
    assert_same(bc.vecmat(a, b).get(), a.conj().astype(dtype) @ b, **EXACT)


@pytest.mark.parametrize(
    "function",
    cases(
        lambda xp, a, b: (xp.vecdot(a, b[0]), xp.vecdot(b[0], b[1]), xp.vecdot(a * 1j, a + 1j), xp.vecdot([1], [2])),
        lambda xp, a, b: (xp.vecdot(a, a, axis=0), xp.vecdot(a, a, axis=1, keepdims=True), xp.vecdot(a.T, a.T)),
        lambda xp, a, b: (xp.vecdot(a[:0], a[:1]), xp.vecdot(a[..., :0], a[..., :0]), xp.vecdot(b[:, None], b)),
        lambda xp, a, b: xp.vecdot(a.T, b[0], axes=[0, (0,), ()]),
        lambda xp, a, b: [xp.vecdot(a, a, axes=axes, keepdims=True) for axes in ([0, 0], [0, 0, 1])],
        lambda xp, a, b: (xp.vecdot(a, a, axis=0, keepdims=True, out=a[:1]), xp.vecdot(b, b, out=(xp.zeros((2, 4)),))),
        lambda xp, a, b: (xp.vecdot(a, a, dtype="f4", order="F"), xp.vecdot(a / 2, a, dtype=int, casting="unsafe")),
        lambda xp, a, b: (xp.matmul(a, b, axes=[(1, 2), (1, 0), (0, 2)]), xp.matmul(b[0], b[1], axes=[0, 0, ()])),
        lambda xp, a, b: xp.matmul(a, b, axes=[(1, 2), (0, 1), (2, 0)], out=xp.zeros((4, 2, 3))),
        lambda xp, a, b: (xp.matmul(a, b, signature="ff->f"), xp.matmul(b[None], b, out=b)),
        lambda xp, a, b: [xp.matmul(a.reshape(2, 3, 2, 2).swapaxes(0, 1), b[:2, :2], order=order) for order in "CFK"],
        lambda xp, a, b: xp.matmul(a, b, out=np.zeros((2, 3, 4))).tolist(),
    ),
)
def test_keywords(device, function):
    compare(function, sample((2, 3, 4)), sample((4, 4), seed=1), **EXACT)


@needs_matvec
@pytest.mark.parametrize(
    "function",
    cases(
        lambda xp, a, b: (xp.matvec(a, b[0]), xp.matvec(a, b[:2]), xp.matvec(a[0], b), xp.matvec(a[:, None], b)),
        lambda xp, a, b: (xp.vecmat(a[0, 0], b), xp.vecmat(a * 1j, b + 1j), xp.vecmat(b[:2, :3], a)),
        lambda xp, a, b: (xp.matvec(a, b[:3, :2], axes=[(2, 1), 0, 0]), xp.vecmat(a, b, axes=[2, (1, 0), 0])),
        lambda xp, a, b: (xp.matvec(b, a, out=a), xp.vecmat(a, b, order="F", dtype="f4")),
    ),
)
def test_matrices_with_vectors(device, function):
    compare(function, sample((2, 3, 4)), sample((4, 4), seed=1), **EXACT)


def test_one_matrix_with_many_vectors(device):
    matrix, vectors = sample((40, 30), np.complex64), sample((5, 10, 30), np.complex64, 1)
    assert_same(bc.matvec(matrix, vectors).get(), vectors @ matrix.T, **EXACT)
    assert_same(bc.vecmat(vectors, matrix.T).get(), vectors.conj() @ matrix.T, **EXACT)


def test_an_ellipsis_for_out_gives_an_array(device):
    result = bc.vecdot([1, 2], [3, 4], out=...)
    result[...] += 1
    assert result.tolist() == 12


@pytest.mark.parametrize(
    "function",
    cases(
        lambda xp, a: xp.vecdot(a, 2),
        lambda xp, a: xp.vecdot(a, a[:, :1]),
        lambda xp, a: xp.vecdot(a, a[:2]),
        lambda xp, a: xp.vecdot(a, a, axis=2),
        lambda xp, a: xp.vecdot(a, a, axis=None),
        lambda xp, a: xp.vecdot(a, a, axis=0, axes=[0, 0]),
        lambda xp, a: xp.vecdot(a, a, axes=(0, 0)),
        lambda xp, a: xp.vecdot(a, a, axes=[0]),
        lambda xp, a: xp.vecdot(a, a, axes=[0, 0, 0]),
        lambda xp, a: xp.vecdot(a, a, keepdims=1),
        lambda xp, a: xp.vecdot(a, a, keepdims=True, out=a),
        lambda xp, a: xp.vecdot(a, a, out=a[0]),
        lambda xp, a: xp.vecdot(a, a.astype("f4"), casting="no"),
        lambda xp, a: xp.matmul(a, a.T, axis=0),
        lambda xp, a: xp.matmul(a, a.T, keepdims=False),
        lambda xp, a: xp.matmul(a, a.T, where=True),
        lambda xp, a: xp.matmul(a, a.T, axes=[(0, 1), (0, 1)]),
        lambda xp, a: xp.matmul(a, a.T, axes=[(0, 0), (0, 1), (0, 1)]),
        lambda xp, a: xp.matmul(a, a.T, out=xp.zeros(3)),
        lambda xp, a: xp.matmul(a, a.T, out=(None, None)),
        lambda xp, a: xp.matmul(a, a.T, dtype="f8", signature="dd->d"),
        lambda xp, a: xp.matmul.reduce(a),
        lambda xp, a: xp.matmul.outer(a, a),
        lambda xp, a: xp.matmul(xp.broadcast_to(a[0, 0], (10**7, 1)), xp.broadcast_to(a[0, 0], (1, 10**7))),
    ),
)
def test_errors(device, function):
    compare(function, sample((3, 4)), raises=True)


@pytest.mark.parametrize("product", [bc.matmul, bc.vecdot, bc.matvec, bc.vecmat], ids=repr)
def test_the_signature_names_every_keyword(product):
    names = "x1 x2 out axes axis keepdims casting order dtype subok signature"
    assert list(inspect.signature(product).parameters) == names.split()
