"""Writes ``kernels/special/*_tables.h``. Run it as ``python -m tests.special.make_tables``; it needs mpmath.

A row is a polynomial that interpolates a function at Chebyshev's nodes and at a centre: see ``polynomial`` in
``kernels/special/pieces.h``. A piece that holds a zero, or comes near one, takes it as its centre, and so keeps its
relative accuracy there.
"""

import itertools
from pathlib import Path

import mpmath as mp

FOLDER = Path(__file__).parents[2] / "kernels" / "special"
DEGREE = 15
EDGES = [0, 0.25, 0.5, 0.75, *(2**power * (1 + quarter / 4) for power in range(6) for quarter in range(4))]
# Infinity is approached through this, whose reciprocal is far below what a row can resolve.
NEAR_ZERO = mp.mpf(2) ** -130


def split(value):
    return [float(value), float(value - float(value))]


def row(function, low, high, centre):
    at_centre = function(mp.mpf(centre))
    middle, radius = (low + high) / 2 - centre, (high - low) / 2
    nodes = [middle + radius * mp.cospi((k + mp.mpf(0.5)) / DEGREE) for k in range(DEGREE)]
    powers = mp.matrix([[t**k for k in range(DEGREE)] for t in nodes])
    slope = list(mp.lu_solve(powers, [(function(centre + t) - at_centre) / t for t in nodes]))
    return [centre, *split(at_centre), *split(slope[0]), *map(float, slope[1:])]


def pieces(function, start, stop, zeros=()):
    rows = []
    for low, high in itertools.pairwise(map(mp.mpf, EDGES[EDGES.index(start) : EDGES.index(stop) + 1])):
        width = high - low
        # The middle itself is a node.
        near = [zero for zero in zeros if low - width / 4 <= zero <= high + width / 4] or [low + width * 33 / 64]
        rows.append(row(function, low, high, float(near[0])))
    return rows


def series(function, stop, power):
    """Return the row of ``function(x)`` up to ``stop``, in the variable ``x**power``."""
    return row(lambda v: function(mp.root(v, power) or NEAR_ZERO), 0, mp.mpf(stop) ** power, 0)


def tail(function, start, power):
    """Return the row of ``function(x)`` from ``start`` on, in the variable ``x**-power``."""
    return series(lambda u: function(1 / u), 1 / mp.mpf(start), power)


def common():
    constants = {
        "pi": mp.pi,
        "inverse_pi": 1 / mp.pi,
        "log_pi": mp.log(mp.pi),
        "log_two": mp.ln2,
        "half_log_two_pi": mp.log(2 * mp.pi) / 2,
        "root_half": mp.sqrt(0.5),
        "third": mp.mpf(1) / 3,
    }
    with mp.workprec(1300):
        digits = [float(int(mp.ldexp(1 / mp.pi, 52 * place)) % 2**52) for place in range(1, 23)]
    return constants | {
        "inverse_pi_digits": digits,
        "sine_over_x": series(lambda x: mp.sinpi(x) / x, 0.25, 2),
        "cosine": series(mp.cospi, 0.25, 2),
    }


def error():
    def scaled(x):
        return mp.hyperu(0.5, 0.5, x * x) / mp.sqrt(mp.pi) if x > 100 else mp.exp(x * x) * mp.erfc(x)

    def inverse(root):
        return mp.findroot(lambda x: mp.log(mp.erfc(x)) + root**2, root)

    return {
        "erfcx_pieces": pieces(scaled, 0, 8),
        "erfcx_times_x": tail(lambda x: x * scaled(x), 8, 2),
        "erfinv_over_x": series(lambda x: mp.erfinv(x) / x, 0.5, 2),
        "erfcinv_pieces": pieces(inverse, 0.75, 28),
    }


def gamma():
    def stirling(x):
        return mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2

    return {
        "log_gamma_pieces": pieces(mp.loggamma, 0.75, 8, [1, 2]),
        "stirling_times_x": tail(lambda x: x * stirling(x), 8, 2),
        "digamma_pieces": pieces(mp.digamma, 0.75, 8, [mp.findroot(mp.digamma, 1.5)]),
        "digamma_tail": tail(lambda x: (mp.log(x) - 0.5 / x - mp.digamma(x)) * x * x, 8, 2),
    }


def bessel(order):
    def j(x):
        return mp.besselj(order, x)

    def y(x):
        return mp.bessely(order, x)

    def hankel(x):
        return mp.mpc(j(x), y(x)) * mp.expj((2 * order + 1) * mp.pi / 4 - x)

    j_zeros = [0] * order + [mp.besseljzero(order, n) for n in (1, 2, 3)]
    return {
        f"j{order}_pieces": pieces(j, 0, 8, j_zeros),
        f"y{order}_pieces": pieces(y, 0.75, 8, [mp.besselyzero(order, n) for n in (1, 2, 3)]),
        f"y{order}_regular": series(lambda x: (y(x) - 2 / mp.pi * mp.log(x) * j(x)) * x**order, 0.75, 2),
        f"modulus{order}": tail(lambda x: abs(hankel(x)) * mp.sqrt(x), 8, 2),
        f"phase{order}": tail(lambda x: mp.arg(hankel(x)) / mp.pi * x, 8, 2),
    }


def modified_bessel(order):
    def i(x):
        return mp.besseli(order, x)

    def k(x):
        if x > 60:
            return mp.besselk(order, x)
        # mpmath takes a slow limit at a whole order.
        with mp.workdps(200):
            near = order + mp.mpf(10) ** -70
            return mp.pi / 2 * (mp.besseli(-near, x) - mp.besseli(near, x)) / mp.sinpi(near)

    return {
        f"i{order}e_pieces": pieces(lambda x: i(x) * mp.exp(-x), 0, 24, [0] * order),
        f"i{order}e_tail": tail(lambda x: i(x) * mp.exp(-x) * mp.sqrt(x), 24, 1),
        f"i{order}_series": series(lambda x: i(x) / x**order, 0.75, 2),
        f"k{order}e_pieces": pieces(lambda x: k(x) * mp.exp(x), 0.75, 16),
        f"k{order}e_tail": tail(lambda x: k(x) * mp.exp(x) * mp.sqrt(x), 16, 1),
        f"k{order}_regular": series(lambda x: (k(x) + (-1) ** order * mp.log(x) * i(x)) * x**order, 0.75, 2),
    }


FAMILIES = {
    "common": common,
    "error": error,
    "gamma": gamma,
    "bessel": lambda: bessel(0) | bessel(1),
    "modified_bessel": lambda: modified_bessel(0) | modified_bessel(1),
}


def _numbers(values):
    return ",\n     ".join(", ".join(map(repr, values[start : start + 5])) for start in range(0, len(values), 5))


def _definition(name, value):
    if not isinstance(value, list):
        return f"template <class N> BC_INLINE N {name}() {{ return joined<N>({_numbers(split(value))}); }}\n"
    if not isinstance(value[0], list):
        return f"\nBC_TABLE f64 {name}[] =\n    {{{_numbers(value)}}};\n"
    return f"\nBC_TABLE Row {name}[] = {{\n" + "".join(f"    {{{_numbers(each)}}},\n" for each in value) + "};\n"


def header(family):
    # Stirling's remainder at 2**130 is what is left of terms that are 80 digits larger.
    with mp.workdps(130):
        definitions = "".join(itertools.starmap(_definition, FAMILIES[family]().items()))
    return (
        '// Written by tests/special/make_tables.py, which says what each table approximates.\n#pragma once\n#include "'
        f'special/wide.h"\n\nnamespace bc::special {{\n\n{definitions.lstrip()}\n}}  // namespace bc::special\n'
    )


if __name__ == "__main__":
    for family in FAMILIES:
        (FOLDER / f"{family}_tables.h").write_text(header(family), encoding="utf-8")
