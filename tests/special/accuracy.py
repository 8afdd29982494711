"""True values from mpmath, the arguments that are hardest for each function, and the error in ULP.

``python -m tests.special.accuracy [points]`` prints the largest error of each function on the default device.
"""

import functools
import sys

import mpmath as mp
import numpy as np

import baracuda as bc


def _erfcx(x):
    return mp.exp(x * x) * mp.erfc(x) if x < 100 else mp.hyperu(0.5, 0.5, x * x) / mp.sqrt(mp.pi)


def _erfcinv(q):
    if q >= 0.5:
        return mp.erfinv(1 - q)
    x = mp.sqrt(-mp.log(q))
    for _ in range(8):  # Newton's method, on the logarithm
        scaled = _erfcx(x)
        x += (mp.log(scaled / q) - x * x) * scaled * mp.sqrt(mp.pi) / 2
    return x


def _log_ndtr(x):
    return mp.log1p(-mp.ncdf(-x)) if x > 0 else mp.log(_erfcx(-x / mp.sqrt(2)) / 2) - x * x / 2


def _betaln(a, b):
    with mp.extraprec(max(0, mp.mag(a), mp.mag(b)) + max(0, -mp.mag(min(abs(a), abs(b))))):
        return (mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(a + b)).real


def _beta(a, b):
    if min(a, b) < 0:
        return mp.beta(a, b)
    return mp.exp(max(_betaln(a, b), -2000))


def _kl_div(x, y):
    with mp.extraprec(120):
        return x * mp.log(x / y) - x + y


def _second_kind(first, order, x):
    """Y or K, as the limit of their formulas for other orders. mpmath's own limit is far slower."""
    if x > 100:
        return (mp.bessely if first is mp.besselj else mp.besselk)(order, x)
    with mp.extraprec(130 + (3 * int(x) if first is mp.besseli else 0)):
        near = order + mp.ldexp(1, -120)
        if first is mp.besselj:
            return (first(near, x) * mp.cospi(near) - first(-near, x)) / mp.sinpi(near)
        return mp.pi / 2 * (first(-near, x) - first(near, x)) / mp.sinpi(near)


TRUE = {
    "erf": mp.erf,
    "erfc": lambda x: mp.erfc(max(min(x, 100), -100)),
    "erfcx": _erfcx,
    "erfinv": lambda y: mp.erfinv(y) if abs(y) < 0.5 else mp.sign(y) * _erfcinv(1 - abs(y)),
    "erfcinv": _erfcinv,
    "ndtr": mp.ncdf,
    "log_ndtr": _log_ndtr,
    "ndtri": lambda p: -mp.sqrt(2) * _erfcinv(2 * p),
    "gamma": mp.gamma,
    "gammaln": lambda x: mp.loggamma(x).real,
    "psi": lambda x: mp.digamma(x) if x > 0 else mp.digamma(1 - x) - mp.pi * mp.cospi(x) / mp.sinpi(x),
    "beta": _beta,
    "betaln": _betaln,
    "expit": lambda x: 1 / (1 + mp.exp(-x)),
    "log_expit": lambda x: -mp.log1p(mp.exp(-x)),
    "logit": lambda p: mp.log(p / (1 - p)),
    "xlogy": lambda x, y: x * mp.log(y),
    "xlog1py": lambda x, y: x * mp.log1p(y),
    "entr": lambda x: -x * mp.log(x),
    "rel_entr": lambda x, y: x * mp.log(x / y),
    "kl_div": _kl_div,
}
for _order in (0, 1):
    TRUE |= {
        f"j{_order}": functools.partial(mp.besselj, _order),
        f"y{_order}": functools.partial(_second_kind, mp.besselj, _order),
        f"i{_order}": functools.partial(mp.besseli, _order),
        f"k{_order}": functools.partial(_second_kind, mp.besseli, _order),
        f"i{_order}e": lambda x, order=_order: mp.besseli(order, x) * mp.exp(-abs(x)),
        f"k{_order}e": lambda x, order=_order: _second_kind(mp.besseli, order, x) * mp.exp(x),
    }


def least_size(name, dtype, *arguments):
    """Return the size below which a result's error is measured as if it were that large: the documented exceptions."""
    x = arguments[0]
    if name in ("j0", "j1", "y0", "y1") and abs(x) >= 8:
        return 2**-10 / mp.sqrt(abs(x)) if dtype == np.float64 else 0
    if name == "betaln" or (name in ("gammaln", "psi") and x < 0):
        return 2**-4 if dtype == np.float64 else 2**-20
    return 0


@functools.cache
def _zeros(name):
    if name[0] in "jy":
        return [
            float((mp.besseljzero if name[0] == "j" else mp.besselyzero)(int(name[1]), n)) for n in (1, 2, 3, 4, 30)
        ]
    if name == "psi":
        return [float(mp.findroot(mp.digamma, start)) for start in (1.5, -0.5, -1.57, -2.6)]
    return [1, 2, *(float(mp.findroot(TRUE["gammaln"], (start, start + 1e-4))) for start in (-2.457, -2.747, -3.143))]


@functools.cache
def arguments(name, dtype, count):
    """Return ``count`` arguments from each of the ranges that matter to a function."""
    rng = np.random.default_rng(7)
    info = np.finfo(dtype)
    least, most = float(info.smallest_subnormal), float(info.max)
    overflow = np.log(most)

    def even(low, high):
        return rng.uniform(low, high, count)

    def spread(low, high):
        return np.exp(even(np.log(low), np.log(high) - 1e-9))

    def signed(values):
        return values * rng.choice([-1, 1], count)

    def near(*places):
        return rng.choice(places, count) * (1 + signed(spread(info.eps / 4, 0.01)))

    anywhere, unit = spread(least, most), even(0, 1)
    seams = near(0.25, 0.5, 0.75, 1, 1.5, 2, 4, 7, 8, 16, 24)
    if name in ("beta", "betaln"):
        pairs = [
            (even(0, 10), even(0, 10)),
            (spread(1e-3, 1e3), spread(1e-3, 1e3)),
            (spread(1, most), even(0, 3)),
            (anywhere, spread(least, most)),
            (near(1, 2), near(1, 2)),
            (even(-30, 30), even(-30, 30)),
            (even(0, 200), even(-200, 0)),
        ]
    elif name in ("xlogy", "xlog1py"):
        pairs = [(even(-5, 5), each) for each in (anywhere, even(0, 3), near(1), unit - (name == "xlog1py"))]
    elif name in ("rel_entr", "kl_div"):
        large = spread(1, most / 2)
        pairs = [(unit, even(0, 1)), (anywhere, spread(least, most)), (unit, unit * near(0.6, 0.8, 1, 4 / 3, 5 / 3))]
        pairs += [(large, large * near(1)), (large, large * even(0.3, 2)), (spread(least, info.tiny), anywhere)]
    else:
        pairs = []
    if pairs:
        columns = [np.concatenate(each).astype(dtype) for each in zip(*pairs, strict=True)]
        kept = np.all([(each > 0) | (each % 1 != 0) for each in (*columns, columns[0] + columns[1].astype(float))], 0)
        return tuple(each[kept] for each in columns)

    if name in ("erfinv", "erfcinv", "ndtri", "logit"):
        ends = [unit, spread(least, 1), 1 - spread(info.eps, 1), near(0.25, 0.5, 0.75)]
        runs = {"erfinv": [*map(signed, ends)], "erfcinv": [2 * each for each in ends]}.get(name, ends)
    elif name in ("erf", "erfc", "erfcx", "ndtr", "log_ndtr"):
        reach = np.sqrt(overflow) * (1.5 if "ndtr" in name else 1.03)
        far = {"erfcx": anywhere, "log_ndtr": -spread(1, np.sqrt(most))}.get(name, signed(spread(1, 100)))
        runs = [even(-3, 3), even(-reach, reach), signed(spread(least, 1)), signed(seams), far]
    elif name in ("gamma", "gammaln", "psi"):
        far = even(0, overflow / 4 + 13) if name == "gamma" else anywhere
        runs = [even(0, 10), even(-10, 0), even(-190, 0), signed(spread(least, 1)), signed(seams), far]
        runs += [] if name == "gamma" else [near(*_zeros(name)), -spread(1, 1 / info.eps)]
    elif name in ("expit", "log_expit"):
        runs = [even(-5, 5), even(-40, 40), even(-1.2 * overflow, 1.2 * overflow), signed(spread(least, 1))]
    elif name == "entr":
        runs = [unit, anywhere, near(1)]
    else:
        runs = [even(0, 2), even(0, 40), seams, spread(least, 1)]
        runs += [even(0, overflow + 40), overflow + even(-5, 40)] if name[0] in "ik" else [near(*_zeros(name))]
        runs += [] if name in ("i0", "i1", "k0", "k1") else [spread(8, 2**40), spread(1, most)]
        runs = [signed(each) if name[0] in "ij" else each for each in runs]
    x = np.concatenate(runs).astype(dtype)
    return (x[(x > 0) | (x % 1 != 0)] if name in ("gamma", "gammaln", "psi") else x,)


@functools.cache
def _true_values(name, dtype, count):
    with mp.workprec(128):
        points = [tuple(mp.mpf(float(x)) for x in each) for each in zip(*arguments(name, dtype, count), strict=True)]
        return [(TRUE[name](*point), least_size(name, dtype, *point)) for point in points]


def worst_error(name, dtype, count, results):
    """Return the largest error, in ULP, of the results for ``arguments(name, dtype, count)``, and its arguments."""
    info = np.finfo(dtype)
    errors = []
    with mp.workprec(128), np.errstate(over="ignore"):
        for got, (true, least) in zip(results.tolist(), _true_values(name, dtype, count), strict=True):
            exponent = mp.frexp(min(max(abs(true), least, float(info.tiny)), float(info.max)))[1]
            overflows = np.isinf(got) and got == dtype(float(true))
            errors.append(0 if overflows else float(mp.ldexp(abs(got - true), info.nmant + 1 - exponent)))
    worst = np.argmax(errors)
    return errors[worst], [each[worst] for each in arguments(name, dtype, count)]


if __name__ == "__main__":
    points = int(sys.argv[1]) if sys.argv[1:] else 1000
    for name in sys.argv[2:] or TRUE:
        for dtype in (np.float32, np.float64):
            results = getattr(bc.special, name)(*arguments(name, dtype, points)).get()
            error, where = worst_error(name, dtype, points, results)
            print(f"{name:10} {dtype.__name__} {error:8.2f} at {', '.join(map(str, where))}", flush=True)
