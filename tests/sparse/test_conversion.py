"""Constructors, formats, and moving entries about."""

import base64
import copy
import itertools
import pickle
import weakref
import zlib

import numpy as np
import pytest

import baracuda as bc
from baracuda._engine import devices
from baracuda.sparse import _coordinates
from tests.sparse.comparing import DTYPES, FORMATS, assert_same, compare, compare_all, example, examples, sp, upload

S = bc.sparse


def in_place(method, *arguments):
    def call(module, a):
        getattr(a, method)(*arguments)
        return a

    return call


def parts(a):
    return (a.data, *(a.coords if a.format == "coo" else (a.indices, a.indptr)))


def test_formats(device):
    functions = [
        lambda m, a: (a.tocsr(), a.tocsc(), a.tocoo(), a.asformat("csc", copy=True), a.asformat(None)),
        lambda m, a: (a.toarray(), a.todense(order="F"), a.T, a.transpose((1, 0), copy=True), a.copy()),
        lambda m, a: (a.tobsr((1, 1)), a.tobsr((2, 1)), a.tobsr((2, 4))) if a.shape == (6, 8) else a.shape,
        lambda m, a: (
            a.nnz,
            a.size,
            a.ndim,
            a.dtype,
            a.format,
            parts(a),
        ),
        lambda m, a: [each.tolist() for each in a.nonzero()],
        lambda m, a: (m.csr_array(a), m.csc_array(a, dtype="float32"), m.coo_array(a, copy=True)),
        lambda m, a: (a.astype("int16"), a.astype(a.dtype), a.astype(bool), a.conj(), a.real, a.imag),
        in_place("sum_duplicates"),
        in_place("eliminate_zeros"),
    ]
    compare_all(functions, examples(0, dtypes=("float64", "complex64", "float64")), counts=True)


def test_every_dtype(device):
    functions = [lambda m, a: (a.tocsc(), a.toarray(), m.csr_array(a.toarray())), lambda m, a: (a + a.T, a.sum(0))]
    compare_all(functions, examples(1, ["coo"], [(6, 6)] * len(DTYPES), DTYPES))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_precision_adds_up_in_float32(device, dtype):
    a = S.coo_array((bc.ones(4096, dtype), ([0] * 4096, [1] * 4096)), shape=(2, 2))
    for result in a.toarray()[0], a.tocsr().toarray()[0], a.sum(0), a.mean(0) * 2:
        assert (result.dtype, result.tolist()) == (np.dtype(dtype), [0, 4096])
    assert a.get().dtype == np.float32


def test_constructor_forms(device):
    dense, (rows, columns) = np.array([[0, 1.5, 0, 0], [2, 0, 0, 3]]), np.array([[1, 0, 1, 1], [3, 1, 0, 3]], "int32")
    for format in FORMATS:

        def make(m, *arguments, format=format, **options):
            return getattr(m, f"{format}_array")(*arguments, **options)

        compare(lambda m, d: (make(m, d), make(m, d, dtype="int8"), make(m, dense.tolist()), make(m, d, (2, 4))), dense)
        compare(lambda m: (make(m, (3, 4)), make(m, (np.int64(2), 2), dtype="int8")))
        compare(
            lambda m, *a: (make(m, (a[0], a[1:])), make(m, (a[0], a[1:]), (4, 6), "float32")), dense[1], rows, columns
        )
        compare(lambda m, a: make(m, ([1, 2, 3, 4], a)), np.stack([rows, columns]))
        compare(lambda m: make(m, ([], ([], [])), shape=(2, 2)))
        for refused in 3.0, (2, -1), ([], ([], [])), ([1], ([0], [0, 1])):
            compare(lambda m, refused=refused: make(m, refused))
        compare(lambda m: make(m, (2, 2), dtype=object))
        compare(lambda m, d: make(m, d[0]), dense)
        compare(lambda m, d: make(m, d[None]), dense)
    for name in "csr_array", "csc_array":
        compare(lambda m, name=name: parts(getattr(m, name)(([1, 2, 3, 9], [2, 0, 0, 1], [0, 2, 3]))))
        compare(lambda m, a, name=name: getattr(m, name)(a, shape=(2, 5)), dense)
    compare(lambda m, data: m.bsr_array((data, [1, 0], [0, 2, 2]), blocksize=(2, 3)), np.arange(12.0).reshape(2, 2, 3))
    compare(lambda m: m.bsr_array((4, 6), blocksize=(2, 3)).blocksize)
    compare(lambda m: m.bsr_array((4, 6), blocksize=(3, 3)))


def test_takes_all_of_scipys_classes(device):
    host = example(np.random.default_rng(2), "coo")
    for format, kind in itertools.product(("csr", "csc", "coo", "bsr", "dia", "lil", "dok"), ("array", "matrix")):
        assert_same(S.csc_array(getattr(sp, f"{format}_{kind}")(host)), host.tocsc(), structure=False)


def test_natural_blocksize(device):
    for n in 1, 2, 3, 4, 6:
        compare(lambda m, a: (a.tobsr(), a.tobsr().blocksize), sp.csr_array(np.kron(np.eye(2), np.ones((n, n)))))


def test_sorting_keeps_duplicates_and_adding_them_is_exact_in_order(device):
    rng = np.random.default_rng(3)
    for format in "csr", "csc", "bsr":
        compare(lambda m, a: (a.sorted_indices(), a.has_sorted_indices), host := example(rng, format, density=1))
        compare(in_place("sort_indices"), host, counts=True)
    # Runs that are long enough to be added up by a tree.
    compare(lambda m, a: parts(a.tocsr()), example(rng, "coo", (2, 3), density=800))


def test_reshape_resize_and_more_axes(device):
    functions = [
        lambda m, a: (a.reshape(-1), a.reshape(2, -1, order="F"), a.reshape((2, 3, 4)), a.reshape(1, *a.shape)),
        lambda m, a: (
            a.reshape(a.shape),
            a.T,
            m.expand_dims(a, axis=-1),
            m.swapaxes(a, 0, -1),
            m.permute_dims(a.copy()),
        ),
        lambda m, a: (a.toarray(), a.tocoo(), m.coo_array(a.toarray())),
        lambda m, a: a.reshape(5, -1),
        lambda m, a: a.tocsr(),
    ]
    compare_all(functions, examples(4, shapes=[(4, 6), (24,), (2, 4, 3)]))
    resizes = [in_place("resize", shape) for shape in [(2, 4), (8, 2), (8, 10), (0, 2)]]
    compare_all(resizes, examples(5, shapes=[(6, 8)]), structure=False)
    compare_all([in_place("resize", 4), in_place("resize", 9)], examples(6, shapes=[(6,)]), structure=False)


def test_products_of_indices_do_not_overflow(device):
    for n in 100_000, 2**40:
        host = sp.coo_array(
            ([1.0, 2, 3, 4], (np.array([n - 1, 0, n - 1, 7]), np.array([n - 2, 5, n - 2, n - 1]))), (n, n)
        )
        if n < 2**31:
            host.coords = tuple(each.astype("int32") for each in host.coords)
        a = upload(host)
        assert [each.tolist() for each in S.find(a)] == [[0, 7, n - 1], [5, n - 1, n - 2], [2, 4, 4]]
        assert a[n - 1, n - 2] == 4
        assert a[[7, n - 1], [n - 1, 0]].toarray().tolist() == [4, 0]
    with pytest.raises(MemoryError):
        a.tocsr()
    with pytest.raises(bc.errors.ShapeError):
        a.reshape(-1)
    b = S.csr_array(([5.0], (np.int32([99_999]), np.int32([99_998]))), shape=(100_000, 100_000))
    assert b.reshape(-1).coords[0].tolist() == [99_999 * 100_000 + 99_998]
    assert ((b + b.T).data.tolist(), b.argmax()) == ([5, 5], 99_999 * 100_000 + 99_998)
    assert S.kron(b, b).col.tolist() == [99_998 * 100_000 + 99_998]


def test_what_is_shared_and_what_is_copied(device):
    a = S.csr_array(np.array([[1.0, 0], [2, 3]]))
    views = [a.T, a.tocoo(), S.csr_array(a), copy.copy(a), a.astype(float, copy=False)]
    copies = [a.copy(), a.tocsc(), a.tocoo().tocsr(), a.tobsr((1, 1)), a[:], a[:, :], S.tril(a), a.maximum(0)]
    copies.append(a.T.tocoo())
    copies += [S.coo_array(a, copy=True), copy.deepcopy(a), round(a), a.conj(), S.vstack([a]), a.tocoo()[:], a**1]
    a.data[:] = 0
    assert [float(each.sum()) for each in views] == [0] * len(views)
    assert [float(each.sum()) for each in copies] == [6] * len(copies)

    messy = S.csr_array(([1.0, 2.0], [1, 0], [0, 2]))
    turned = messy.T
    messy.sort_indices()
    assert turned.toarray().tolist() == [[2], [1]]


def test_toarray_fills_out(device):
    a, out = S.csc_array(np.eye(2)), bc.ones((2, 2))
    assert a.toarray(out=out) is out
    assert out.tolist() == [[1, 0], [0, 1]]
    assert a.toarray().flags.f_contiguous
    with pytest.raises(ValueError, match="out must be"):
        a.toarray(out=bc.ones((2, 3)))


def test_printing(device):
    for host in examples(7, shapes=[(12, 12), (2, 2)]):
        assert str(upload(host)).replace(f" on {upload(host).device}", "") == str(host)


def test_pickles(device):
    for host in examples(8, shapes=[(6, 8), (5,)], dtypes=("int8", "complex128")):
        assert_same(parts(pickle.loads(pickle.dumps(upload(host)))), parts(host))
    state = {"format": "csr", "shape": (1, 3), "data": bc.ones(1), "indices": (bc.asarray([2]), bc.asarray([0, 1]))}
    with pytest.raises(ValueError, match="later Baracuda"):
        S._unpickle(2, state)
    with pytest.raises(ValueError, match="indices must be < 2"):
        S._unpickle(1, state | {"shape": (1, 2)})


VERSION_1 = (
    "eNp1kM9Kw0AQxvOnSaMEKijFoxelp4D6AAq9uZCDL1C2my0TTJOw2QgFBS+tBubW8X18El9FN4lFQZ3DLsN88/tm5mnw+m5bXeBozhUXdcKjquSq"
    "koR7szovU3GXSdoSsx9pgv6iUEuuCV1RKUKvAl5KYg5zN4SDhGtOGOxABPauz0v0yghxuMgKri8vCHzmrA2gUIk0IHtKEOA4r5flKpqJQsloWWc6"
    "5UrxFWE4U1IUeaVVLbQZBr1OaXh50kuMkbWmqT2nZ7qlCbNZsCY42hmbFqc+p+alr7poP1AcxzcfJrqHWZrmzTSwrLcrc41rMin6leAZV9Sgn8j7"
    "VEiK640B4DDNE5NWBPvdfhCil+bfe8EIDiCAQxi3U8Hxz5lOjMvXza3WBU4bOOu5f9Hc/2lhTwtbUkt0fhM31H3RJ/4rr58="
)


def test_a_pickle_of_version_1_still_opens(device):
    a = pickle.loads(zlib.decompress(base64.b64decode(VERSION_1)))
    assert_same(a, sp.csr_array(np.array([[0, 1.5, 0], [2, 0, 0]], "float32")))


def test_remembered_conversions_do_not_pile_up():
    first = last = S.csr_array(np.eye(2), device="cpu")
    patterns = []
    for _ in range(10):
        last = last.tocsc().tocsr()
        patterns.append(weakref.ref(last._pattern()))
    assert sum(each() is not None for each in patterns) <= 3
    assert first.tocsc()._pattern() is first.tocsc()._pattern()


def pipeline(m, a, b):
    return a + b, a - b, a * b, a.tocsc(), a.tocoo().tocsr(), a.sum(0), a.sum(1), a[[3, 0]][:, [1, 1]], a.max(0), a > b


def test_the_shortcuts_of_the_cpu_agree(monkeypatch):
    monkeypatch.setattr(devices, "_default", "cpu")
    monkeypatch.setattr(_coordinates, "HOST_FROM", 0)
    rng = np.random.default_rng(10)
    for a in examples(10, ("csr", "csc"), [(6, 8)] * 3, ("float32", "int8", "complex64")):
        compare(pipeline, a, example(rng, "csc"))


def test_fused(planned_device):
    rng = np.random.default_rng(11)
    compare(pipeline, example(rng, "csr"), example(rng, "coo"))


def test_devices(planned_device):
    host = example(np.random.default_rng(9), "csr")
    here, there = upload(host), S.csr_array(host, device="cpu")
    assert (here.device, there.device, there.toarray().device) == (planned_device, "cpu", "cpu")
    assert here.to_device(planned_device) is here
    assert_same(there.to_device(planned_device) + here, host + host)
    assert (there + host).device == (there * np.ones(8)).device == S.kron(there, [[1, 2]]).device == "cpu"
    for mixed in lambda: here + there, lambda: here * there.toarray(), lambda: S.hstack([here, there]):
        with pytest.raises(bc.errors.DeviceError):
            mixed()
