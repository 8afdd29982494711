"""Libraries get real ndarrays, and what they do with them is seen."""

import doctest
import pickle
import sys
import types

import numpy as np
import pytest


def test_buffers_and_addresses(same_output):
    same_output("""
        import ctypes, hashlib, io, struct, zlib
        x = np.arange(100) * 3
        file = io.BytesIO()
        file.write(x + 1)
        print(hashlib.md5(x * 2).hexdigest(), zlib.crc32(x * 2), struct.unpack_from("2q", x * 2), bytes(x * 2)[:9])
        io.BytesIO(file.getvalue()).readinto(x)
        print((x * 1).sum(), bytearray(x + 1)[0], np.frombuffer(x + 2, np.int32)[:3], np.from_dlpack(x + 3)[:2])
        address = x.ctypes.data
        x += 1
        ctypes.memset(address, 0, 80)
        print((x * 1).sum())
        from concurrent.futures import ThreadPoolExecutor
        with ThreadPoolExecutor(1) as pool:
            print(pool.submit(zlib.crc32, x + 4).result(), *map(zlib.crc32, [x + 5]), *map(type, [x + 6]))
        print(*map(np.ndarray.sum, [x + 7]), int.from_bytes(x + 8) % 1001)
        file = io.BytesIO()
        np.savez(file, **{"a": x * 2})
        file.seek(0)
        print((np.load(file)["a"] * 2).sum())
    """)


def test_a_library_sees_its_caller(same_output):
    same_output("""
        import collections, inspect, pickle, warnings
        from warnings import warn as complain
        Point = collections.namedtuple("Point", "x")
        class Base:
            def name(self): return "base"
        class Derived(Base):
            def name(self, x=np.arange(100) + 1):
                local = x.sum()
                frames = [(each.function, each.lineno) for each in inspect.stack(0)[:2]]
                return super().name(), sorted(locals()), eval("local"), frames
        print(Derived().name(), pickle.loads(pickle.dumps(Point(np.ones(100) * 2))).x.sum())
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            np.log(np.zeros(2))
            np.ma.masked_array([1.0], [True]).__float__()
            np.ones(20) / 0
            np.nanmean(np.full(20, np.nan))
            complain("mine")
        print([(each.filename, each.lineno) for each in caught])
    """)


def test_scipy_writes_keeps_and_calls_back(same_output):
    pytest.importorskip("scipy")
    same_output("""
        from scipy import integrate, linalg, ndimage, optimize, sparse, special
        x = np.arange(100.0) * 1
        tail = x[50:]
        ndimage.uniform_filter1d(x + 1, 3, output=x)
        linalg.blas.daxpy(x * 2, x)
        print((tail * 1).sum(), special.erf(x / 100).sum().round(9), special.jv(1, x).sum().round(9))

        A = sparse.csr_array((x, np.arange(100), np.arange(101)), copy=False)
        x *= 2
        print(A.sum(), (A @ (x + 1)).sum(), ((x + 1) @ A).sum(), A[x > 500].shape, (A * (x + 1)).sum())
        print(sparse.linalg.splu(A.tocsc()).solve(x + 1).sum().round(9))
        A.data = x + 1
        A.data *= x * 0 + 2
        print(A.sum(), (A + np.ones((100, 100))).sum())

        seen = [x + 0]
        def slope(t, y, seen):
            seen.append(t)
            return -y * np.ones(100)
        print(integrate.solve_ivp(slope, (0, 1), x + 1, args=(seen,)).y.sum().round(6), len(seen))
        print(optimize.fsolve(lambda v: v * np.full(100, 2) - x, x * 0).sum().round(6))
        found = optimize.minimize(lambda v, x: (((v - x) ** 2).sum(), 2 * (v - x)), x * 0, (x,), jac=True)
        print(found.x.sum().round(4))
    """)


def test_pandas(same_output):
    same_output(
        """
        x = lambda: np.arange(100.0) * 2
        df = pd.DataFrame({"a": x(), "key": x().astype(int) % 3, "top": x().max()}, index=x() + 1)
        df["b"] = x()
        df["c"] = x().mean()
        df["a"] += x()
        df.loc[x() > 100, "b"] = x()[x() > 100] + 1
        df.iloc[np.argsort(-x())[:70], 0] = x().min()
        df[["d", "e"]] = np.stack([x(), x()], 1)
        print(df.dtypes, df.sum(), df[x() < 6], df.groupby(x() > 9).size())
        print(df.loc[x().max() + 1], df.iloc[x().argmax()])
        s = df["b"]
        for value in (
            s + x(), x() + s, s == x(), x() < s, (s > 9) & (x() > 20), np.exp(s / 99), np.add(x(), s), np.cumsum(s),
            np.where(s > 5, x(), s), df * np.ones(df.shape), np.ones(df.shape) - df, df.T @ x(), x() @ df,
            s.index + x(), np.clip(s, 0, x()), pd.Series([x().sum(), x().max()]), pd.DataFrame([x(), x()]),
            s.map(np.sqrt), df.apply(lambda column: np.ones(100) * column.max()), df.assign(f=lambda _: x()),
        ):
            print(type(value), np.asarray(value).dtype, np.asarray(value).sum().round(6))
        table = df[["a", "b"]].copy()
        table *= np.ones((100, 2)) * 2
        table.loc[:, ["a", "b"]] -= np.ones((100, 2)) * 2
        held = {"s": s.copy()}
        held["s"] += x()
        print(table.sum(), (table > np.ones((100, 2)) * 9).sum(), held["s"].sum())
        shared = x()
        view = pd.Series(shared, copy=False)
        shared += 1
        df.index = x()
        def above(limit):
            return df.query("b > @limit")
        print(view.sum(), above(x().mean()).index[:2], (df["a"].to_numpy() * x()).sum())
        """,
        pd=pytest.importorskip("pandas"),
    )


def test_xarray(same_output):
    same_output(
        """
        x = lambda: np.arange(100.0) * 2
        a = xr.DataArray(x(), coords={"t": x() + 1})
        for value in (a + x(), x() * a, a > x(), a[x() > 9], np.exp(-a), a.sel(t=x()[:70] + 1), a.where(x() > 4)):
            print(type(value), type(value.data).__name__, value.sum())
        """,
        xr=pytest.importorskip("xarray"),
    )


@pytest.mark.filterwarnings("ignore:__array_wrap__")
def test_pytorch_shares_memory(same_output):
    same_output(
        """
        x = np.arange(100.0) * 2
        t = torch.from_numpy(x)
        x += 1
        t *= 2
        print((x * 1).sum(), t.sum(), (t + x * 2).sum(), t[x > 100].sum(), torch.tensor(x * 2).dtype)
        """,
        torch=pytest.importorskip("torch"),
    )


def test_numba_compiles_the_users_functions(same_output):
    same_output(
        """
        @numba.njit
        def bump(x):
            x[0] = np.float64(len(x))
            return x[1]
        x = np.arange(100.0) * 2
        print(bump(x), (x * 1).sum())
        """,
        numba=pytest.importorskip("numba"),
    )


def test_baracuda_can_be_named_too(hooked):
    user = hooked("""
        import baracuda as bc
        x = np.arange(100.0)
        operations = [name for launch in bc.explain(np.sin(x) + 1).launches for name in launch.operations]
        ours = bc.asarray(x)
        ours += 1
        sums = float(ours.sum()), x.sum(), float((x + ours).sum()), float(np.sum(ours * x))
    """)
    assert {"sin", "add"} <= set(user.operations)
    assert user.sums == (5050, 4950, 10000, 333300)


def test_a_container_gets_its_arrays_back_unless_it_is_kept(same_output):
    library = types.ModuleType("library")
    library.keep = lambda arrays: setattr(library, "kept", arrays) or sys._getframe(1).f_code.co_name
    library.check = lambda: [(type(each), each.sum()) for each in library.kept]
    source = """
        import pickle
        x, y = np.arange(100) * 2, np.arange(100) * 3
        layers = [x, y]
        model = {"layers": layers, "pair": (1, [y])}
        pickle.dumps(model)
        print(layers[0] is x, layers.index(x), model["pair"][1][0] is y, model["layers"] is layers)
        np.random.default_rng(3).shuffle(layers)
        print([each is x for each in layers], library.keep(layers))
        x += 1
        print(library.check())
    """
    same_output(source, library=library)


def test_saved_weights_return_to_the_device(hooked):
    module = hooked("""
        import pickle
        weights = {"w": np.arange(100.0) * 2}
        pickle.dumps(weights)
        weights["w"] -= 1
    """)
    assert module.weights["w"]._storage.on_device


def test_doctests_and_pytests_see_ndarrays(hooked):
    module = hooked("""
        def ones():
            '''
            >>> type(ones()), isinstance(kept, np.ndarray)
            (<class 'numpy.ndarray'>, True)
            '''
            return np.ones(100) * 2
        kept = ones()
    """)
    example = doctest.DocTestParser().get_doctest(module.ones.__doc__, vars(module), "ones", None, 0)
    assert doctest.DocTestRunner(verbose=False).run(example) == (0, 1)
    assert type(module.kept) is not np.ndarray
    assert isinstance(module.kept, np.ndarray)


def test_arrays_over_bytes_reach_the_device(same_output, hooked):
    pickled = pickle.dumps({"w": np.arange(200.0).reshape(10, 20).T, "step": 3}, 4)
    twice = pickle.dumps(dict.fromkeys("ab", np.arange(200.0)), 4)
    source = """
        import pickle
        saved, shared = pickle.loads(pickled), pickle.loads(twice)
        saved["w"] -= saved["w"] / 4
        shared["a"] += 1
        frozen = np.frombuffer(bytes(range(200)), np.uint8)
        doubled = frozen * 2
    """
    checks = """
        print(saved, saved["w"].strides, shared["b"], shared["a"] is shared["b"], doubled, frozen[1:].flags.writeable)
        attempt(lambda: frozen.fill(0))
    """
    same_output(source + checks, pickled=pickled, twice=twice)
    module = hooked(source, pickled=pickled, twice=twice)
    assert module.saved["w"]._storage.on_device
    assert module.frozen._storage.on_device
