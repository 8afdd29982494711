"""Several devices in one process. With one GPU, an explicit context stands for the second."""

import contextlib
import re

import numpy as np
import pytest

import baracuda as bc
from baracuda import errors
from tests.conftest import open_device

MATRIX = np.array([[4.0, 1, 0], [1, 3, 1], [0, 1, 5]])


def update(a, b):
    a += b
    return a


def assign(a, key, value):
    a[key] = value
    return a


def picture(a):
    return a.astype(np.float32)


@bc.kernel
def copy_first(a, b):
    a[0, 0] = b[0, 0]


def devices_named_by(operation, *arrays):
    try:
        operation(*arrays)
    except errors.DeviceError as error:
        return set(re.findall(r"\b(?:cpu|cuda:\d+)(?:/\w+)?", str(error)))
    return set()


# Each takes two matrices, and computes with both.
OPERATIONS = {
    "operator": lambda a, b: a * b,
    "in place": update,
    "0-d operand": lambda a, b: a + b[0, 0],
    "out": lambda a, b: bc.sin(b, out=a),
    "where": lambda a, b: bc.add(a, 1, out=a, where=b > 1),
    "NumPy's ufunc": lambda a, b: np.hypot(a, b),
    "reduction into": lambda a, b: b.sum(axis=0, out=a[0]),
    "scan into": lambda a, b: bc.cumsum(b, axis=0, out=a),
    "assignment": lambda a, b: assign(a, ..., b),
    "index array": lambda a, b: a[b.argmax(axis=0)],
    "mask": lambda a, b: a[b > 1],
    "assignment by index": lambda a, b: assign(a, b.argmax(axis=0), 0),
    "assignment by mask": lambda a, b: assign(a, b > 1, 0),
    "selections": lambda a, b: a[a > 1] + b[b > 1],
    "list": lambda a, b: bc.array([a, b]),
    "concatenate": lambda a, b: bc.concatenate([a, b]),
    "searchsorted": lambda a, b: bc.searchsorted(a[2], b),
    "matmul": lambda a, b: a @ b,
    "einsum": lambda a, b: bc.einsum("ij,jk", a, b),
    "linalg": lambda a, b: bc.linalg.solve(a, b),
    "solver": lambda a, b: bc.solver.solve_triangular(a, b),
    "fft": lambda a, b: bc.fft.fft(b, out=a.astype(complex)),
    "special": lambda a, b: bc.special.xlogy(a, b),
    "random": lambda a, b: bc.random.default_rng(0).normal(a, b),
    "polynomial": lambda a, b: bc.polynomial.polynomial.polyadd(a[0], b[0]),
    "sparse product": lambda a, b: bc.sparse.csr_array(a) @ b,
    "sparse sum": lambda a, b: (bc.sparse.csr_array(a) + bc.sparse.csr_array(b)).data,
    "sparse solver": lambda a, b: bc.sparse.linalg.cg(bc.sparse.csr_array(a), b[0])[0],
    "dnn": lambda a, b: bc.dnn.linear(a, b),
    "ndimage weights": lambda a, b: bc.ndimage.correlate(a, b),
    "ndimage footprint": lambda a, b: bc.ndimage.maximum_filter(a, footprint=b),
    "ndimage structure": lambda a, b: bc.ndimage.binary_dilation(a, b),
    "image": lambda a, b: bc.image.erode(picture(a), picture(b)),
}


@pytest.fixture(scope="module", params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def two(request):
    """Two devices, of which the second is not the default."""
    if request.param == "cpu":
        yield "cpu", open_device("cpu/unfused")
    elif bc.cuda.device_count() > 1:
        yield "cuda:0", "cuda:1"
    else:
        with contextlib.closing(bc.cuda.Context()) as context:
            yield "cuda:0", str(context)


@pytest.mark.filterwarnings("ignore:.*host")
def test_results_stay_on_their_device_and_mixing_two_names_both(two):
    pytest.importorskip("scipy")
    for name, operation in OPERATIONS.items():
        for here, there in (two, two[::-1]):
            a, b = bc.asarray(MATRIX, device=here), bc.asarray(MATRIX, device=there)
            assert devices_named_by(operation, a, b) == set(two), name
            np.testing.assert_array_equal(a.get(), MATRIX, err_msg=name)
    for name, operation in OPERATIONS.items():
        result = operation(*[bc.asarray(MATRIX, device=two[1]) for _ in range(2)])
        expected = operation(*[bc.asarray(MATRIX, device="cpu") for _ in range(2)])
        assert result.device == two[1], name
        np.testing.assert_allclose(result.get(), expected.get(), rtol=1e-5, atol=1e-12, err_msg=name)


def test_a_kernel_refuses_arrays_of_two_devices(two):
    assert devices_named_by(copy_first[1, 1], *[bc.asarray(MATRIX, device=each) for each in two]) == set(two)


def test_to_device_copies_any_layout_in_order_with_the_work_on_both(two):
    host = np.arange(200.0 * 300).reshape(200, 300)
    views = (lambda x: x, lambda x: x.T, lambda x: x[::-2, 1::3], lambda x: x[5], lambda x: x[1, 2], lambda x: x[:0])
    for here, there in (two, two[::-1]):
        x = bc.asarray(host, device=here) + 1
        assert x.to_device(here) is x
        moved = [view(x).to_device(there) for view in views]
        x[...] = 0
        for view, each in zip(views, moved, strict=True):
            assert each.device == there
            np.testing.assert_array_equal((each * 2).to_device(here).get(), view(host + 1) * 2, strict=True)


@pytest.mark.gpu
def test_a_copy_between_contexts_is_one_transfer_and_not_two_by_the_host():
    with contextlib.closing(bc.cuda.Context()) as context:
        x = bc.ones(1000, device="cuda:0")
        with bc.profile() as profile:
            moved = x.to_device(context)
        assert profile.transfers == 1 and moved.sum() == 1000
