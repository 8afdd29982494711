"""Short loops that between them take every path of the engine, for the drivers that disturb them.

Each line is one statement, with at most one effect on the arrays. One that binds ``_`` only reads. ``i`` is the round,
and ``n`` the side of a square matrix. The right values are those of an undisturbed run, which fusion cannot change.
"""

import ast
import contextlib
import copy
import functools
import pickle
import textwrap
from types import CodeType
from typing import NamedTuple

import numpy as np

import baracuda as bc
from baracuda import lang
from baracuda._engine.devices import get_engine
from baracuda._engine.tiers import Tiers
from baracuda._engine.windows import Windows
from tests.compare import shared_with_numpy

STATEMENT = "<statement>"  # their file's name


class Workload(NamedTuple):
    setup: str
    body: str
    rounds: int = 5  # from its fourth use, a plan is unrolled
    side: int = 12
    needs: str = ""  # "cpu", "cuda", or "real" for any device that is no test's


_ARRAYS = "a, b, v = array(0, n, n), array(1, n, n), array(2, n)\n"
_STREAMS = _ARRAYS + "s, t = bc.cuda.Stream(), bc.cuda.Stream()"

WORKLOADS = {
    "updates": Workload(
        _ARRAYS,
        """
        a += b
        c = a * 2 - v
        b[i] = c[0]
        _ = float((c * b).sum())
        v -= 1
        _ = a.get()
        """,
    ),
    "small reads": Workload(_ARRAYS, "v += 1\n_ = float((v * 2).sum())\ns = v.max()\n_ = int(s)\na -= s", 22),
    "stencil": Workload(
        _ARRAYS,
        """
        a[1:-1, 1:-1] = (a[2:, 1:-1] + a[:-2, 1:-1] + a[1:-1, 2:] + a[1:-1, :-2]) * 0.25
        b[1:] = b[:-1]
        b += b.T
        _ = float((a - b).max())
        """,
        side=40,
    ),
    "large": Workload(
        _ARRAYS,
        """
        c = a * b + 1
        a[1:-1] = (a[2:] + a[:-2]) * 0.5
        _ = float((c - a).sum())
        b += c.max(axis=0)
        d = c.cumsum(axis=1)
        _ = d[-1].get()
        """,
        side=300,
    ),
    "recipes": Workload(
        _ARRAYS + "w = array(3, 9 * n)",
        """
        table = w[:, None] - w
        square = table * table
        _ = float(square.sum())
        _ = float(table[i].max())
        w += 1
        _ = float((square + table).min())
        """,
        side=120,
    ),
    "elements": Workload(
        _ARRAYS + "k = bc.arange(n)", "_ = [float(v[k[j] + 1]) for j in range(5)]\nv += 1\nk //= 2", 3
    ),
    "full tape": Workload(_ARRAYS, "c = functools.reduce(lambda x, k: x * 0.5 + b, range(70), a)\na += c", 8, 3),
    "windows": Workload(_ARRAYS, "a[...] = bc.minimum(a, a[:, i, None] + a[i])\nb -= b[i]\n_ = float(a[0, 0])", 10),
    "drift": Workload(
        _ARRAYS,
        """
        a[i + 1 :, i + 1 :] -= a[i + 1 :, i, None] * b[i, i + 1 :] / 64
        v[i:] += b[i:, : n - i] @ a[0, i:] / 64
        _ = float(v[i:].sum())
        """,
        14,
        30,
    ),
    "masks": Workload(
        _ARRAYS,
        """
        m = a > i - 2
        s = a[m]
        t = s * 2 + b[m]
        a[m] += 1
        _ = len(s)
        s += 1
        b[m] = t
        _ = (s + t).get()
        u = b[b > 0]
        _ = bc.synchronize()
        """,
    ),
    "views of selections": Workload(
        _ARRAYS,
        """
        s = a[v > i - 2]
        column = s[:, 1]
        row = s[:, 2:][:, ::2]
        _ = s.shape
        s += 1
        column *= 2
        _ = (column + row[:, 0]).get()
        """,
    ),
    "large masks": Workload(
        _ARRAYS,
        """
        s = a[a > i]
        _ = float(s.sum())
        rows = b[v > 0]
        _ = len(rows)
        where = bc.flatnonzero(b > i)
        a += 1
        """,
        side=260,
    ),
    "thinning": Workload("x = array(0, n * n) + bc.arange(n * n)", "x = x[x > 9 * i]\n_ = len(x)\nx += 1", 9),
    "indices": Workload(
        _ARRAYS + "k = bc.asarray(data(3, 2 * n).astype(int))",
        """
        c = a[k]
        a[k] = c + i
        bc.add.at(v, k, 1)
        bc.multiply.at(b, k[:5], 0.5)
        k[i] = v.argmax()
        v[k[i]] += 1
        _ = bc.bincount(k + 9).get()
        """,
    ),
    "methods in place": Workload(
        _ARRAYS + "k, w = bc.arange(n), array(3, n)\nz = a + 1j * b",
        """
        a.sort(axis=i % 2)
        bc.fill_diagonal(b, v)
        k.byteswap(inplace=True)
        z.byteswap(inplace=True)
        w.resize(n + i + 1, refcheck=False)
        bc.divmod(a + i, 3, out=(a, b))
        bc.modf(a / 4, out=(b, a))
        bc.cumsum(a + 1, axis=0, out=a)
        bc.concatenate([b[2:], b[:2]], out=b)
        z[i] = complex('nan+infj')
        bc.nan_to_num(z, copy=False, posinf=i)
        bc.add.at(z, [0, 0, 1], 1 + 2j)
        bc.putmask(a, b > 0, v)
        b.flat[::3] = i
        a.partition(3)
        """,
        3,
    ),
    "routines": Workload(
        _ARRAYS,
        """
        c = bc.concatenate([a, b]).std(axis=0)
        a += bc.median(b, axis=1)
        u = bc.unique(b)
        _ = bc.histogram(b, 5)[0].get()
        b[...] = bc.roll(bc.pad(b, 1)[2:, 2:], 1) + bc.argsort(v)
        _ = bc.einsum("ij,j->i", a, v).get()
        """,
        4,
    ),
    "transfers": Workload(
        _ARRAYS,
        """
        c = bc.asarray(data(i, n, n))
        a += data(i, n)
        _ = c.T[::2].get()
        d = pickle.loads(pickle.dumps(a + c))
        e = copy.deepcopy(d).to_device("cpu")
        _ = repr(e)
        _ = len(str(bc.explain(d * 2 + 1))) > 0
        """,
        3,
    ),
    "large transfers": Workload("", "a = bc.asarray(np.full(n * n, i, float))\n_ = a.get()[::999]", 1, 2100, "cuda"),
    "exports": Workload(
        _ARRAYS + "host = data(3, n, n)\nx = bc.from_dlpack(host)",
        """
        x += a
        host += 1
        a += x
        seen = shared_with_numpy(b)
        b += a * 2
        seen *= 0.5
        seen = None
        b -= 1
        _ = bc.from_dlpack(data(i, n)).get()
        x[1:] = x[:-1]
        """,
        needs="cpu",
    ),
    "loans": Workload(
        _ARRAYS + "host = data(3, n, n)",
        "with bc.borrow(host) as _x: _x += a * 2 - _x.T\nhost += 1\na += 1",
        needs="cpu",
    ),
    "exports to a GPU": Workload(
        _ARRAYS + "x = bc.from_dlpack(Foreign(b))",
        """
        x += a
        b += 1
        _ = bc.from_dlpack(Foreign(a * 2)).get()
        with bc.borrow(Foreign(b)) as _x: _x += a * 2 - _x.T
        _ = (a + 1).__cuda_array_interface__["shape"]
        _ = bc.synchronize()
        """,
        needs="cuda",
    ),
    "limits": Workload(
        _ARRAYS,
        """
        with bc.set_memory_limit("50%"): a += bc.sort(b)
        c = bc.asarray(np.full(150_000 + i, 1.0))[:5].sum()
        _ = bc.release_memory()
        with bc.profile(): b += 1
        """,
        2,
        needs="real",
    ),
    "blas": Workload(
        _ARRAYS + "w = array(3, n)",
        """
        c = a @ b
        bc.blas.gemm(1 / 1024, c, b, 0.5, a, out=a)
        bc.blas.gemm(1 / 64, a, b, 0.5, a, out=c)
        bc.blas.trsm(2.0, bc.eye(n) + b / 512, c, out=c)
        bc.blas.axpy(2.0, w, v)
        bc.blas.swap(v, w)
        bc.blas.rot(v, w, 0.6, 0.8)
        _ = float(bc.blas.nrm2(v))
        """,
        4,
        40,
        "real",
    ),
    "fft": Workload(
        _ARRAYS, "f = bc.fft.rfft2(a)\na += bc.fft.irfft2(f)\n_ = bc.fft.fft(v[: n - i % 2]).get()", 4, needs="real"
    ),
    "solver": Workload(
        _ARRAYS + "a += 99 * bc.eye(n)",
        """
        v[...] = bc.linalg.solve(a, v)
        c = bc.linalg.cholesky(a @ a.T)
        _ = bc.linalg.eigvalsh(c @ c.T).get()
        a += 1
        """,
        3,
        40,
        "real",
    ),
    "sparse": Workload(
        _ARRAYS + "import baracuda.sparse.linalg\nm = bc.sparse.csr_array(a * (b > 4) + 99 * bc.eye(n))",
        """
        v[...] = m @ v / 99
        m *= 0.5
        p = m.T @ m
        _ = bc.sparse.linalg.cg(p, v, rtol=0, maxiter=9)[0].get()
        m.setdiag(99 + i)
        m.data += 1
        """,
        2,
        needs="real",
    ),
    "rand": Workload(
        _ARRAYS,
        """
        c = bc.random.default_rng(i).normal(size=n)
        a += c
        bc.random.default_rng(i).shuffle(b)
        bc.random.default_rng(i).random(out=v)
        _ = bc.random.default_rng(i).choice(v, 5).get()
        """,
        4,
        needs="real",
    ),
    "compress": Workload(
        _ARRAYS,
        "packed = bc.compress.compress(a, 'gzip')\na += bc.compress.decompress(packed, dtype=a.dtype, shape=a.shape)",
        2,
        needs="real",
    ),
    "factors": Workload(
        _ARRAYS + "import baracuda.sparse.linalg as sl\nm = bc.sparse.csr_array(a * (b > 4) + 99 * bc.eye(n))",
        """
        w = sl.spsolve(m, v)
        u = sl.spsolve_triangular(bc.sparse.tril(m, format="csr"), v)
        _ = float((m.T @ w + u).sum())
        """,
        2,
        needs="real",
    ),
    "networks": Workload(
        "x, w = array(0, 2, 3, n, n), array(1, 3, 3, 3, 3)\nmean, variance = bc.zeros(3), bc.ones(3)",
        """
        y = bc.dnn.conv2d(x, w, padding=1)
        bc.dnn.batch_norm(y, mean, variance, training=True)
        x += bc.tensor.contract("abij,cbkl->acij", x, w) / 1024
        _ = bc.special.softmax(y, axis=1).get()
        """,
        3,
        needs="real",
    ),
    "images": Workload(
        _ARRAYS + "picture = (array(3, n, n, 3) + 8).astype('u1') * 15",
        """
        blurred = bc.image.gaussian_blur(picture, 3)
        picture[...] = bc.image.decode(bc.image.encode(blurred))
        bc.ndimage.uniform_filter(a, 3, output=b)
        _ = int(bc.ndimage.label(b > 0)[1])
        """,
        3,
        16,
        "real",
    ),
    "queued copies": Workload(
        _STREAMS + "\nhost = bc.cuda.pinned_empty((n, n), float)\nhost[...] = 1",
        """
        c = bc.cuda.upload(host, stream=s)
        a += c
        _ = bc.cuda.download(a, stream=t).result().copy()
        _ = bc.blas.matmul(a.astype("f4"), b.astype("f4"), activation="relu").get()
        """,
        3,
        16,
        "cuda",
    ),
    "kernels": Workload(
        _ARRAYS + "w = array(3, n)",
        "w += 1\nsaxpy.launch(n)(2.0, w, v)\na += halve(v)\n_ = float(a.sum())",
        needs="real",
    ),
    "streams": Workload(
        _STREAMS,
        """
        with s: a += b
        with t: b += a.sum(axis=0) / 64
        _ = float((a + b).max())
        with s: _x = (a * 2).get()
        t.close()
        t = bc.cuda.Stream()
        with bc.cuda.Device(): a -= 1
        """,
        3,
        needs="cuda",
    ),
    "graphs": Workload(
        _ARRAYS,
        "g = captured(lambda: a.__iadd__(b * 2))\nb += 1\ng.launch()\n_ = float(a.sum())",
        2,
        needs="cuda",
    ),
}


@bc.kernel
def saxpy(a, x, y):
    i = lang.global_index()
    if i < x.size:
        y[i] += a * x[i]


@bc.ufunc
def halve(x):
    return x / 2 if x > 0 else x


class Foreign:
    """Has an array imported as another library's would be."""

    def __init__(self, array):
        self.array = array

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


def captured(work):
    graph = bc.cuda.Graph()
    with graph.capture():
        work()
    return graph


def data(seed, *shape):
    return _data(seed, shape).copy()


@functools.lru_cache(64)
def _data(seed, shape):
    return np.random.default_rng(seed).integers(-8, 9, shape).astype(float)


def array(seed, *shape):
    return bc.asarray(data(seed, *shape))


def suits(workload, device):
    """Whether a device, by the name of its engine, can run a workload."""
    if workload.needs == "real":
        return device.startswith(("cpu", "cuda"))
    return workload.needs in ("", device.partition(":")[0])


class Statement(NamedTuple):
    text: str
    code: CodeType
    round: int
    binds: str  # the name that it binds, if that is all it does

    def run(self, names):
        names["i"] = self.round
        exec(self.code, names)


class Script:
    """A workload, unrolled, with the values of its names before and after each statement."""

    def __init__(self, name):
        self.name = name
        self._workload = workload = WORKLOADS[name]
        self._setup = compile(workload.setup, STATEMENT, "exec")
        lines = [
            (text, compile(text, STATEMENT, "exec")) for text in textwrap.dedent(workload.body).strip().split("\n")
        ]
        self.statements = [Statement(*line, i, _binds(line[0])) for i in range(workload.rounds) for line in lines]
        names = self.start()
        self.states, self.reads = [read_all(names)], []
        for statement in self.statements:
            statement.run(names)
            self.reads.append(names.pop("_", None))
            self.states.append(read_all(names))

    def start(self):
        names = _GIVEN | {"n": self._workload.side}
        exec(self._setup, names)
        return names

    def check_read(self, names, place):
        assert equal(names.pop("_", None), self.reads[place]), "it read a wrong value"

    def find_state(self, state, *places):
        """Return the first of these counts of statements after which the names have these values."""
        wrong = {each: [k for k in state if not equal(state[k], self.states[each].get(k))] for each in places}
        fitting = [place for place, names in wrong.items() if not names]
        assert fitting, f"wrong values, by the count of statements taken to have run: {wrong}"
        return fitting[0]


_GIVEN = {each.__name__: each for each in (copy, functools, pickle, array, captured, data, Foreign)}
_GIVEN |= {"bc": bc, "np": np, "shared_with_numpy": shared_with_numpy, "saxpy": saxpy, "halve": halve}


def _binds(text):
    (node,) = ast.parse(text).body
    return getattr(node.targets[0], "id", "") if isinstance(node, ast.Assign) else ""


def read_all(names, lost=()):
    """Return the value of each array, leaving out those that raise one of ``lost``.

    NumPy's go first, since reading ours could bring shared memory up to date.
    """
    state = {name: value.copy() for name, value in names.items() if isinstance(value, np.ndarray) and name[0] != "_"}
    for name, value in list(names.items()):
        with contextlib.suppress(*lost):
            if name[0] != "_" and isinstance(value, bc.ndarray):
                state[name] = value.get()
            elif name[0] != "_" and hasattr(type(value), "toarray"):
                state[name] = value.toarray().get()
    return state


def equal(a, b):
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return a.shape == b.shape and a.dtype == b.dtype and a.tobytes() == b.tobytes()
    return type(a) is type(b) and a == b


def forget_history():
    """Have the default device's next work be met as if for the first time, though it need not be compiled again."""
    engine = get_engine()
    with engine.lock:
        runner = engine.runner
        runner.forget_plans()
        runner._habits.clear()
        runner._windows = Windows()
        if type(runner._tiers) is Tiers:
            runner._tiers.__init__(engine.backend.seconds_per_element)
