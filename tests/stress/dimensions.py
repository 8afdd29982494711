"""Arrays of 32 and 64 dimensions, whose axes cannot be merged.

    python -m tests.stress.dimensions cpu [--only REGEX] [--long-axes 12] [--sweep]

Whatever NumPy can compute, we must, except that with 64 some functions may refuse.
``--long-axes`` says how many have two elements; the rest have one.
"""

import argparse
import functools
import re
import sys

import numpy as np

import baracuda as bc
from tests.stress import expressions
from tests.stress.expressions import assert_same, attempt, listed, numpys, shared_functions
from tests.stress.isolation import Skipped, outcomes, report

RANKS = 32, 63, 64
# ``x`` and ``y`` hold floats in two orders, ``k`` integers, and ``p`` is a permutation. ``a`` is a long axis.
CALLS = listed(
    "",
    """
    x * y + k; x.copy(); x.transpose(p).copy(); x.ravel(); y.T.astype("i1").copy(); x.__iadd__(xp.flip(x))
    xp.flip(y) - x; xp.where(x > 2, y, 0); xp.roll(x, 1, a); xp.roll(x, 5); xp.roll(y, 1, p); x.sum(); x.sum(a)
    x.sum(p[::2]); y.max(p[:5]); x - x.mean(p[::3], keepdims=True); x.var(p[1::2]); k.argmax(); k.argmin(a); x.cumsum()
    y.cumsum(a); x[x > 2]; x.__setitem__(y > 2, 0) or x; xp.nonzero(k > 5); x[xp.nonzero(k > 5)]; x[..., [1, 0, 1]]
    x.take([1, 1, 0], a); xp.take_along_axis(x, k % 2, a); xp.put_along_axis(x, k.argsort(a, stable=True), y, a) or x
    x.take(k); x.flat[k]; xp.sort(x, a); xp.sort(x, None); xp.median(x, p[:9]); xp.quantile(x, 0.3, a)
    xp.quantile(x, [0.3, 0.6], a); xp.concatenate([x, y], a); xp.concatenate([x, y] * 20, a); xp.stack([x, y], a)
    xp.repeat(x, 2, a); xp.repeat(x, [1, 2], a); xp.tile(x, 2); xp.tile(x, [1 + (i < 3) for i in p])
    xp.kron(x, x[..., :1].sum(p[1:], keepdims=True)); xp.pad(x, [(int(i == a), 0) for i in range(x.ndim)], "edge")
    xp.delete(x, 0, a); xp.insert(x, 1, 5, a); xp.diff(x, 1, a); xp.gradient(x, axis=a); xp.subtract.accumulate(x, a)
    xp.subtract.reduce(x, a); xp.add.reduceat(x, [0, 1], a); xp.unique(k, return_inverse=True); xp.unique(k, axis=a)
    xp.isin(k, [1, 2]); xp.searchsorted(xp.arange(5), k); xp.histogram(x, 4); xp.packbits(k, a)
    xp.unpackbits(k.astype("u1"), a); xp.choose(k % 2, [x, y]); x @ y; k @ k; xp.vecdot(x, y)
    xp.tensordot(x, y, (p[2:], p[2:])); xp.einsum("...ab,...cb->...ca", x, y); xp.einsum("...,...", x, y)
    xp.linalg.inv(x + 20 * xp.eye(2)); xp.linalg.det(x); xp.linalg.svdvals(x); xp.linalg.eigvalsh(x)
    xp.fft.fft(x, axis=a); xp.fft.fftn(x); xp.fft.rfftn(x); xp.fft.fftshift(x); xp.unravel_index(k.ravel(), x.shape)
    xp.indices(x.shape, sparse=True); xp.lib.stride_tricks.sliding_window_view(x, 2, a).sum(-1); xp.from_dlpack(x) + 1
    xp.asarray(bc.asnumpy(x)); xp.interp(x, [0, 9], [1, 2]); xp.random.default_rng(0).normal(x, 0)
    xp.random.default_rng(0).permuted(x, axis=a).sum(a); xp.apply_along_axis(xp.flip, a, x[..., :1, :])[..., 0]
    """,
)
# What the libraries should give, in NumPy's terms.
LIBRARIES = {
    "bc.add.at(x, (..., [0, 0]), 1) or x": "x + [2, 0]",  # NumPy's crashes past 32 dimensions
    "bc.subtract.at(x, (..., [0, 0]), 1) or x": "x - [2, 0]",
    "bc.special.softmax(x, a)": "xp.exp(x) / xp.exp(x).sum(a, keepdims=True)",
    "bc.dnn.softmax(x, a)": "xp.exp(x) / xp.exp(x).sum(a, keepdims=True)",
    "bc.dnn.linear(x, xp.eye(2))": "x",
    "bc.dnn.rms_norm(x, x.shape[3:], eps=0)": "x / xp.sqrt((x * x).mean(tuple(range(3, x.ndim)), keepdims=True))",
    "bc.blas.gemm(2, x, y)": "2 * x @ y",
    "bc.blas.trmm(1, x, y)": "xp.triu(x) @ y",
    "bc.tensor.permute(x, range(x.ndim), p)": "x.transpose(p)",
    "bc.tensor.contract(x, range(x.ndim), y, range(x.ndim), [a])": "(x * y).sum(tuple(i for i in p if i != a))",
    "bc.ndimage.maximum_filter1d(x, 3, a)": "x.max(a, keepdims=True) + 0 * x",
    "bc.ndimage.maximum_filter(x, 3)": "x.max() + 0 * x",
    "bc.ndimage.correlate(x, xp.ones((1,) * x.ndim))": "x",
    "bc.ndimage.shift(x, 0, order=0)": "x",
    "bc.sparse.coo_array(x).toarray()": "x",
    "bc.compress.decompress(bc.compress.compress(x), dtype=x.dtype, shape=x.shape)": "x",
}


def cases(sweep):
    swept = [f"{name}({given})" for name in shared_functions() for given in ("x", "x, y", "x, axis=a", "k, 1")]
    return [(call, rank) for call in (swept if sweep else [*CALLS, *LIBRARIES]) for rank in RANKS]


def _names(xp, rank, long_axes):
    rng = np.random.default_rng(rank)
    long = [*sorted(rng.choice(rank - 2, long_axes - 2, replace=False)), rank - 2, rank - 1]
    shape = [1 + (axis in long) for axis in range(rank)]

    def scrambled(values):
        order = rng.permutation(rank)
        return xp.asarray(values.reshape([shape[axis] for axis in order])).transpose(np.argsort(order).tolist())

    x, y, k = (scrambled(each) for each in (*(1 + 4 * rng.random((2, 2**long_axes))), rng.integers(0, 9, 2**long_axes)))
    return {"x": x, "y": y, "k": k, "a": int(long[len(long) // 2 - 1]), "p": tuple(rng.permutation(rank).tolist())}


def run(expression, rank, long_axes=6):
    expected = numpys(LIBRARIES.get(expression, expression), _names(np, rank, long_axes), 20)
    if isinstance(expected, Exception):
        raise Skipped(f"NumPy raises {type(expected).__name__}")
    if isinstance(found := attempt(expression, bc, _names(bc, rank, long_axes)), Exception):
        if rank > 32 and isinstance(found, bc.errors.UnsupportedError):
            raise Skipped(str(found))
        if rank == 64 and isinstance(found, bc.Error) and "64 dimensions" in str(found):
            raise Skipped("it needs one more axis on the way")
        raise found
    assert_same(found, expected)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("device")
    parser.add_argument("--only", default="", help="a pattern that an expression and its rank must hold")
    parser.add_argument("--long-axes", type=int, default=12)
    parser.add_argument("--sweep", action="store_true", help="try every function that NumPy has, in a few ways")
    given = parser.parse_args()
    chosen = [(call, rank) for call, rank in cases(given.sweep) if re.search(given.only, f"{call} {rank}")]
    prepare, check = (
        functools.partial(expressions.prepare, given.device),
        functools.partial(run, long_axes=given.long_axes),
    )
    return report(outcomes(prepare, check, chosen, 60), verbose=not given.sweep)


if __name__ == "__main__":
    sys.exit(main())
