"""The sweep's reductions, scans, selections and sorts. See ``sweep.py``."""

import math

import numpy as np

from tests.benchmarks.sweep import Array, Case

BYTES = 1 << 28
SECTOR = 32  # the least that memory moves

VIEWS = {
    "": lambda a: a,
    "[1:]": lambda a: a[1:],
    "[::-1]": lambda a: a[::-1],
    "[::2]": lambda a: a[::2],
    "[:, ::-1]": lambda a: a[:, ::-1],
    "[:, ::3]": lambda a: a[:, ::3],
    "[:, ::32]": lambda a: a[:, ::32],
    "[1:-1, 1:-1]": lambda a: a[1:-1, 1:-1],
    ".T": lambda a: a.T,
}


def _array(dtype, shape):
    """A length of -1 stands for whatever makes the array large."""
    length = -(-BYTES // (np.dtype(dtype).itemsize * abs(math.prod(shape))))
    return Array(tuple(length if n < 0 else n for n in shape), dtype)


def _name(family, what, array, view="", axis=None):
    where = "" if axis is None else f", axis {axis}"
    return f"{family}: {what} of {array.dtype} {' x '.join(map(str, array.shape))}{view}{where}"


def _traffic(function, array, view, axis):
    """Return the bytes of the sectors that hold the view's elements, and of the result."""
    unread = np.empty(array.shape, array.dtype)  # its pages are never touched
    seen = VIEWS[view](unread)
    read = seen.size * min(max(SECTOR, seen.itemsize), *map(abs, seen.strides))
    results = 1 if axis is None else seen.size // math.prod(np.take(seen.shape, np.atleast_1d(axis)).tolist())
    return read + results * function(np)(np.ones(2, array.dtype)).itemsize


def _lookup(what):
    return lambda xp: getattr(xp.linalg if what == "norm" else xp, what)


def reduce(what, dtype, shape, axis=None, view=""):
    array, function = _array(dtype, shape), _lookup(what)
    name, traffic = _name("reduce", what, array, view, axis), _traffic(function, array, view, axis)
    return Case(name, lambda xp, a: function(xp)(VIEWS[view](a), axis=axis), (array,), traffic)


def product(dtype, shape, transposed=False):
    matrix, view = _array(dtype, shape), ".T" if transposed else ""
    vector = Array((matrix.shape[not transposed],), dtype)
    traffic = matrix.nbytes + sum(matrix.shape) * np.dtype(dtype).itemsize
    name = _name("reduce", "product with a vector", matrix, view)
    return Case(name, lambda xp, a, v: VIEWS[view](a) @ v, (matrix, vector), traffic)


def along(family, what, dtype, shape, axis=None, view=""):
    array = _array(dtype, shape)
    name = _name(family, what, array, view, axis)
    return Case(name, lambda xp, a: getattr(xp, what)(VIEWS[view](a), axis=axis), (array,))


def select(what, run, dtype, shape):
    array = _array(dtype, shape)
    return Case(_name("select", what, array), run, (array,))


LONG, SQUARE, ODD, CUBE = (-1,), (8192, -1), (-1, 8191), (-1, 407, 409)

CASES = [
    *(reduce("sum", dtype, LONG) for dtype in ("bool", "int8", "float32", "complex128")),
    *(reduce(what, "float32", LONG) for what in ("max", "argmax", "var", "norm")),
    reduce("any", "bool", LONG),
    reduce("mean", "float16", LONG),
    reduce("var", "float64", LONG),
    reduce("max", "int8", LONG, view="[1:]"),
    *(reduce("sum", "float32", LONG, view=view) for view in ("[1:]", "[::-1]", "[::2]")),
    *(reduce("sum", "float32", (-1, n), 1) for n in (2, 3, 5, 31, 32, 33, 129, 1001, 1000003)),
    *(reduce("sum", "float32", (-1, n), 0) for n in (3, 33, 64, 8191)),
    *(reduce("sum", "float32", (n, -1), 0) for n in (3, 33)),
    *(reduce("sum", "float32", CUBE, axis) for axis in (0, 1, 2, (0, 1), (0, 2), (1, 2))),
    *(reduce("sum", "float32", shape, 1) for shape in ((-1, 33, 3), (-1, 5, 5))),
    *(reduce("max", dtype, ODD, axis) for dtype in ("int8", "float16") for axis in (0, 1)),
    reduce("max", "int8", (-1, 3), 1),
    reduce("sum", "complex128", (-1, 33), 1),
    reduce("mean", "float64", (-1, 5), 0),
    *(reduce(what, "float32", SQUARE, axis) for what in ("argmax", "var") for axis in (0, 1)),
    reduce("norm", "float64", (-1, 3), 1),
    reduce("sum", "float32", SQUARE, 0, "[:, ::-1]"),
    reduce("sum", "float32", SQUARE, 0, "[:, ::3]"),
    reduce("sum", "float32", SQUARE, 1, "[:, ::32]"),
    reduce("sum", "float32", SQUARE, view="[1:-1, 1:-1]"),
    reduce("sum", "float32", SQUARE, 1, ".T"),
    reduce("argmax", "float32", SQUARE, view=".T"),
    *(product("float32", shape, transposed) for shape in (ODD, (-1, 64)) for transposed in (False, True)),
    *(reduce("sum", "float32", (2048, 2048), axis) for axis in (None, 0, 1)),
    *(along("scan", "cumsum", dtype, LONG) for dtype in ("int16", "float32", "float64")),
    *(along("scan", "cumsum", "float32", (-1, n), axis) for n in (3, 33, 8191) for axis in (0, 1)),
    along("scan", "cumsum", "float32", CUBE, 1),
    along("scan", "cumsum", "float32", LONG, view="[::-1]"),
    along("scan", "cumsum", "float32", (1 << 22,)),
    select("half", lambda xp, a: a[a > 1], "float32", LONG),
    select("a hundredth", lambda xp, a: a[a > 1.49], "float32", LONG),
    select("half", lambda xp, a: a[a >= 50], "int8", LONG),
    select("half the rows", lambda xp, a: a[a[:, 0] > 1], "float32", (-1, 3)),
    select("nonzero", lambda xp, a: xp.nonzero(a), "bool", (8192, 8191)),
    *(along("sort", "sort", dtype, (1 << 24,)) for dtype in ("int8", "float32", "float64")),
    *(along("sort", "sort", "float32", shape, -1) for shape in ((1 << 20, 3), (1 << 17, 33), (400, 10001))),
    along("sort", "sort", "float32", (2047, 2049), 0),
    *(along("sort", "argsort", "float32", shape, -1) for shape in ((1 << 24,), (100003,), (4096, 1001))),
]
