"""Work that never comes again: loops whose slices change size at every step, and random expressions.

Each loop takes the array module and a symmetric, positive definite matrix, which it leaves unchanged.
"""

import random

import numpy as np


def cholesky_by_columns(xp, a):
    low = xp.zeros_like(a)
    for j in range(len(a)):
        low[j, j] = xp.sqrt(a[j, j] - low[j, :j] @ low[j, :j])
        low[j + 1 :, j] = (a[j + 1 :, j] - low[j + 1 :, :j] @ low[j, :j]) / low[j, j]
    return low


def cholesky_by_rows(xp, a):
    up = xp.zeros_like(a)
    for i in range(len(a)):
        up[i, i] = xp.sqrt(a[i, i] - xp.sum(up[:i, i] ** 2))
        up[i, i + 1 :] = (a[i, i + 1 :] - xp.dot(up[:i, i], up[:i, i + 1 :])) / up[i, i]
    return up


def cholesky_by_outer_products(xp, a):
    a = a.copy()
    for k in range(len(a)):
        a[k, k] = xp.sqrt(a[k, k])
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= xp.outer(a[k + 1 :, k], a[k + 1 :, k])
    return xp.tril(a)


def lu(xp, a):
    a = a.copy()
    for k in range(len(a) - 1):
        a[k + 1 :, k] = a[k + 1 :, k] / a[k, k]
        a[k + 1 :, k + 1 :] -= a[k + 1 :, k, None] * a[k, k + 1 :]
    return a


def gram_schmidt(xp, a):
    q = xp.zeros_like(a)
    for j in range(len(a)):
        v = a[:, j] - q[:, :j] @ (q[:, :j].T @ a[:, j])
        q[:, j] = v / xp.linalg.norm(v)
    return q


def back_substitution(xp, a):
    x = xp.zeros_like(a[0])
    for i in reversed(range(len(a))):
        x[i] = (a[0, i] - a[i, i + 1 :] @ x[i + 1 :]) / a[i, i]
    return x


def active_set(xp, a):
    """Walkers drift, and leave one at a time."""
    x = xp.arange(len(a), dtype=a.dtype)
    total = xp.zeros((), a.dtype)
    while len(x) > 1:
        x = x + 1.0
        x = x[x < len(a)]
        total = total + xp.sqrt(x).sum()
    return total


def wavefront(xp, a):
    """Dynamic time warping, an anti-diagonal at a time."""
    n = len(a)
    cost = abs(a).ravel()
    best = cost.copy()
    for d in range(2, 2 * n - 1, 2):
        start, stop = d + max(1, d - n + 1) * (n - 1), d + min(d - 1, n - 1) * (n - 1) + 1
        left, up, both = (best[start - back : stop - back : n - 1] for back in (1, n, n + 1))
        best[start : stop : n - 1] = cost[start : stop : n - 1] + xp.minimum(xp.minimum(left, up), both)
    return best


LOOPS = (
    *(cholesky_by_columns, cholesky_by_rows, cholesky_by_outer_products),
    *(lu, gram_schmidt, back_substitution, active_set, wavefront),
)


def positive_definite(n):
    noise = np.random.default_rng(n).random((n, n))
    return noise + noise.T + n * np.eye(n)


_UNARY = ("xp.sin({})", "xp.tanh({})", "xp.sqrt(abs({}))", "xp.exp(-abs({}))", "(-{})", "xp.floor({})", "({} ** 2)")
_BINARY = ("({} + {})", "({} - {})", "({} * {})", "({} / (1 + abs({})))", "xp.maximum({}, {})", "xp.minimum({}, {})")
_REDUCTIONS = ("sum", "max", "mean")
_DTYPES = ("float32", "float64", "int32")


def expressions(count, seed=0):
    """Return that many pairs of a function of ``xp, a, b, c``, and its three host arrays. No two are alike."""
    choose, numbers = random.Random(seed), np.random.default_rng(seed)

    def tree(depth):
        draw = choose.random()
        if not depth or draw < 0.1:
            return choose.choice("abc")
        if draw < 0.4:
            return choose.choice(_UNARY).format(tree(depth - 1))
        if draw < 0.45:
            return f"xp.where({tree(depth - 1)} > 0, {tree(depth - 1)}, {tree(depth - 1)})"
        other = round(choose.uniform(0.5, 2), 3) if draw < 0.6 else tree(depth - 1)
        return choose.choice(_BINARY).format(tree(depth - 1), other)

    found = {}
    while len(found) < count:
        shape = choose.choice([(choose.randint(2, 2000),), (choose.randint(2, 60), choose.randint(2, 60))])
        source = f"{tree(3)} + a"
        if choose.random() < 0.3:
            source = f"({source}).{choose.choice(_REDUCTIONS)}(axis={choose.choice([None, 0, -1])})"
        dtype = choose.choice(_DTYPES)
        found[source] = [(3 * numbers.standard_normal(each)).astype(dtype) for each in (shape, shape, shape[-1:])]
    return [(eval(f"lambda xp, a, b, c: {source}"), arrays) for source, arrays in found.items()]
