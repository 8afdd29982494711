"""Nothing that the user's code does to its arrays can tell them from NumPy's."""

import numpy as np
import pytest

from baracuda._standin import hooks  # noqa: F401 (it completes the class)
from baracuda._standin.array import StandIn


def test_every_attribute_of_ndarray_is_there_and_no_other():
    theirs = {name for name in dir(np.ndarray) if hasattr(np.ones((1, 1)), name)}  # some are listed only to raise
    assert {name for name in dir(StandIn) if name[0] != "_"} == {name for name in theirs if name[0] != "_"}


def test_types_and_text(same_output):
    same_output("""
        import collections.abc, copy, csv, fractions, functools, json, numbers, pickle, sys
        x = np.arange(2000.0).reshape(20, 100) / 4
        print(isinstance(x, np.ndarray), type(x), type(x) is np.ndarray, x.__class__, np.isscalar(x), x.device)
        print(isinstance(x, collections.abc.Hashable), isinstance(x, numbers.Number), hasattr(x, "get"))
        print(x, repr(x + 1), f"{x[0, :3]}", [x[1, :2] > 25], "%s" % x[0, :2], x[:0], repr(x[1, 1, ...]))
        for s in (x.sum(), x[3, 4], x.argmax(), (x > 1).any(), x.astype("f4").max(), np.count_nonzero(x), x[0] @ x[1]):
            print(repr(s), type(s), isinstance(s, float), isinstance(s, np.floating), hash(s))
        print(repr(np.allclose(x, x)), repr(np.array_equal(x, x)), repr(np.size(x)), 3 in x, None in x)
        print(json.dumps({"mean": x.mean(), "row": x[0, :3].tolist()}), fractions.Fraction(x.max()))
        csv.writer(sys.stdout).writerows((x * 2)[:2, :3])
        print([pickle.dumps(x + 1, n) == pickle.dumps(np.array((x + 1).tolist()), n) for n in (2, 4, 5)])
        twin = copy.deepcopy({"a": x * 1})["a"]
        print(twin.sum(), type(np.linalg.qr(x)).__module__, np.unique_counts(x // 200))

        @functools.singledispatch
        def kind(value): return "other"
        @kind.register
        def _(value: np.ndarray): return "array"
        match x:
            case np.ndarray(ndim=2): print("matched", kind(x))
    """)


def test_errors_are_numpys(same_output):
    same_output("""
        x = np.arange(100.0) + 1
        n = np.arange(100)
        def assign(a, key, value): a[key] = value
        for function in (
            lambda: x + x[:70], lambda: x[100], lambda: x[n + 1], lambda: x[0, 0], lambda: x["a"], lambda: x[x],
            lambda: bool(x), lambda: float(x), lambda: hash(x), lambda: round(x), lambda: f"{x:.2f}", lambda: x.missing,
            lambda: x.reshape(7, -1), lambda: x.sum(axis=2), lambda: x.sum(nonsense=1), lambda: x + "a", lambda: x(),
            lambda: x + None, lambda: ~x, lambda: n ** -1, lambda: n.__iadd__(x), lambda: np.zeros(-100),
            lambda: np.linalg.inv(np.ones((9, 9))), lambda: np.concatenate([x, x[None]]), lambda: np.zeros(99.5),
            lambda: assign(n, 0, np.nan), lambda: assign(x, slice(5), x),
            lambda: assign(np.broadcast_to(x, (2, 100)), 0, 1),
            lambda: len(x[0, ...]), lambda: iter(x[0, ...]), lambda: x[:0].max(), lambda: np.missing(x),
        ):
            x += 0
            n += 0
            attempt(function)
    """)


@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::PendingDeprecationWarning")
def test_what_the_device_lacks(same_output):
    same_output("""
        x = np.arange(100.0) % 7
        print(x.astype(str)[:3], np.where(x > 3, "high", "low")[:5], x.astype(object).sum(), x.astype("M8[D]")[:2])
        print(repr(x.astype(">f4")[:3]), np.ones(100, ">i2").dtype, x.astype(np.longdouble).dtype, x == "a", x == None)
        print(np.ones(3000, np.float16).cumsum()[-1], (x * 500).astype("f2").cumsum()[-1], np.sqrt(x > 2).dtype)
        print(x.view(np.uint8)[14:17], x.view([("a", "f8"), ("b", "f8")])["b"][:3], np.rec.fromarrays([x, x])[1])
        masked = np.ma.masked_less(x, 3)
        print(masked.mean(), (masked + x).count(), (x + masked).count(), np.sum(masked))
        print(np.asmatrix(x * 1) * np.asmatrix(x).T)
        print(np.vectorize(lambda v: "ab"[int(v) % 2])(x)[:3], np.apply_along_axis(np.sort, 1, x.reshape(10, 10))[0])
        print(np.piecewise(x, [x < 3], [lambda v: -v, 1]).sum(), np.fromfunction(lambda i, j: i * j, (9, 9)).sum())
        print(np.argsort(x * 1), (x * 1).argsort(kind="stable"), np.argpartition(x * 1, 5), np.argsort(-np.arange(99)))
        print(np.uint8(x * 9)[:9], np.float64(x) is x, repr(np.int8(x[3, ...])), np.float32([x, x]).dtype, np.int8("7"))
        print(np.zeros(100, device="cpu").sum(), np.polynomial.Polynomial.fit(x, 2 * x + 1, 1)(3).round(9))
        for element in np.nditer(x[:3], op_flags=["readwrite"]):
            element[...] = 9
        print((x * 2).sum())
    """)


def test_floating_point_errors_are_reported_when_asked_for(same_output):
    same_output("""
        import warnings
        x = np.arange(100.0) * 1
        with np.errstate(divide="raise"):
            for function in (lambda: 1 / x, lambda: np.log(x), lambda: x.__ifloordiv__(0)):
                x = np.arange(100.0)
                attempt(function)
        x = np.arange(100.0) - 1
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            attempt(lambda: np.sqrt(x))
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            np.exp(x * 100)
        print([str(each.message) for each in caught])
    """)


def test_views_and_aliases_outlast_every_move(same_output):
    same_output("""
        x = np.arange(400.0).reshape(20, 20) * 1
        views = [x[::-2, 3], x.T[1:], x.ravel(), np.asarray(x), np.split(x, 2)[1], x.diagonal(), x[None, 5], x.real]
        kept = memoryview(x[2:])
        for round in range(3):
            x += 1
            views[1] *= 2
            kept[0, 0] = round
            print([view.sum() for view in views], kept[1, 1], (x * x).sum())
            if round == 1:
                kept = memoryview(np.zeros((2, 2)))
        print(views[3] is x, views[0].base is x, [np.shares_memory(view, x) for view in views], views[5].flags)

        z = (np.arange(100) + 1j).reshape(10, 10).T * 2
        part = z.imag[::2]
        z.flat[3] = 5j
        part += z.real[::2]
        z.real = 1
        print(z.sum(), z.strides, z.flags.f_contiguous, part.tobytes() == z.imag[::2].tobytes())

        x.shape = (4, 100)
        frozen = x[:]
        frozen.flags.writeable = False
        x *= 2
        attempt(lambda: frozen.__iadd__(1))
        y = x + 0
        y.resize(2, 300)
        print(frozen[1, 1], x.shape, views[1].shape, (y + 1).sum())
    """)


def test_writes_reach_arrays_on_either_side(same_output):
    same_output("""
        x = np.arange(100.0) * 2
        for host in (np.frombuffer(bytearray(800)), np.random.rand(100).round(2), np.zeros(100)):
            alias = host[::-1]
            host += x
            np.multiply(x, host, out=host)
            np.add(x, host, host)
            np.copyto(host, x, where=x > 190)
            host[x < 9] = x[x < 9]
            np.add.at(host, np.arange(100) // 2, x)
            x.cumsum(0, None, alias)
            np.nan_to_num(host, False)
            np.putmask(host, x > 100, x)
            host.sort()
            print(host.sum(), alias[:3])
        tiny = np.zeros(2)
        np.sum(x.reshape(2, 50), axis=1, out=tiny)
        tiny += x.reshape(50, 2).max(0)
        x[0], x[1] = x[1], x[0]
        print(tiny, x[:2], tiny[(x > 50).astype(int)].sum(), np.modf(x / 3, out=(x, None))[0] is x, x[:3].round(3))
    """)


def test_subclasses_and_wrappers(same_output):
    same_output("""
        class Tagged(np.ndarray):
            def __new__(cls, values, tag):
                made = np.asarray(values).view(cls)
                made.tag = tag
                return made
            def __array_finalize__(self, parent):
                self.tag = getattr(parent, "tag", None)
            def doubled(self):
                return super().__mul__(2)

        class Wrapper(np.lib.mixins.NDArrayOperatorsMixin):
            def __init__(self, values):
                self.values = values
            def __array__(self, dtype=None, copy=None):
                return self.values
            def __array_ufunc__(self, ufunc, method, *inputs, **options):
                return Wrapper(getattr(ufunc, method)(*(getattr(each, "values", each) for each in inputs), **options))

        class Aloof:
            __array_ufunc__ = None
            def __radd__(self, other):
                return type(other)

        x = np.arange(100.0) + 1
        t = Tagged(x, "metres")
        x *= 2
        print(type(x + t), (t * x).tag, np.sqrt(t).tag, t.doubled().sum(), isinstance(x, Tagged), np.sum(t))
        w = x * Wrapper(x + 1) - x
        print(type(w), np.asarray(w).sum(), np.mean(Wrapper(x * 2).values), (x * 1 - np.array(w)).sum(), x + Aloof())
    """)


def test_seeded_numbers_are_numpys(same_output):
    same_output("""
        import random
        from numpy.random import default_rng
        rng = default_rng(5)
        x = np.arange(100) * 2
        head = x[:5]
        rng.shuffle(x)
        np.random.shuffle(x[::2])
        random.seed(1)
        random.shuffle(x)
        parts = [x + 1, x + 2, x + 3]
        rng.shuffle(parts)
        out = np.zeros(100)
        rng.random(out=out)
        print(head, [part[0] for part in parts], (out * 2)[:2], rng.choice(x, 3, p=x / x.sum()), rng.normal(x * 1)[:2])
        print(type(rng), np.random.rand(100)[-1], rng.permuted(x, out=x) is x, np.random.get_state()[2])
    """)


def test_threads_lose_no_write(same_output):
    same_output("""
        from concurrent.futures import ThreadPoolExecutor
        x = np.zeros((4, 100))
        def work(row):
            for step in range(60):
                x[row] += 1
                x[row, step] += len(x[row].tobytes())
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(work, range(4)))
        print(x.sum(axis=1))
    """)
