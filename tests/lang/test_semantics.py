"""Compiled functions give the values and the types that Python gives on NumPy's scalars."""

import cmath
import dataclasses
import enum
import functools
import math
import operator
from typing import NamedTuple

import numpy as np

import baracuda as bc
from tests.lang.support import assert_like_python

FLOATS = np.array([-2.5, -0.1, 0, 0.3, 7], np.float32)
COUNTS = np.array([-3, 0, 1, 4, 9], np.int32)


def collatz(x, n):
    steps = 0
    while n > 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps


def nested_exits(x, n):
    total = 0
    for i in range(n):
        if i == 1:
            continue
        for j in range(i, -1, -2):
            if j == 5:
                break
            if i * j > 50:
                return -total
            total += i + j
        else:
            total += 100
    return total


def unrolled_exits(x, n):
    total = 0
    while total < 40:
        for step in (1, 2.5, n, 4):
            if step == n + 1:
                continue
            if step > 8:
                break
            total += step
        total += 11
    else:
        total -= 1
    return total


def weak_then_strong(x, n):
    total = 0
    for _ in range(n):
        total += x
    return total / 3


def first_round_in_double(x, n):
    value = 0.1
    for _ in range(n):
        value = value * 3.3 + x
    return value


def escapes(x, n):
    re = im = 0.0
    count = 0
    while count < 20 and re * re + im * im <= 4:
        re, im = re * re - im * im + x, 2 * re * im + np.float32(n) / 8
        count += 1
    return re + count


def rotates_types(x, n):
    a, b, c = 1, x, np.uint8(200)
    for _ in range(n):
        a, b, c = b, c, a
    return a + a


def steps_either_way(x, n):
    total = 0
    for i in range(n, 5 - n, 2 if x > 0 else -3):
        total = total * 3 + i
    return total


def last_of_loop(x, n):
    for i in range(abs(n) + 1):
        last = i * x
    return last + i


def closures(x, n):
    count = 0

    def tick(by=1):
        nonlocal count
        count += by
        return count

    def scaler(factor):
        return lambda value: value * factor + count

    doubled = scaler(2)
    for _ in range(n):
        if tick() > 2 and tick(by=10) > 20:
            break
    return doubled(x)


def power(base, exponent=2, *, times=1):
    return times if exponent == 0 else base * power(base, exponent - 1, times=times)


def first_above(limit, *values):
    for value in values:
        if value > limit:
            return value
    return None


def optional(x, n):
    found = first_above(2, x, n)
    return -1 if found is None else found * 2


def chooses_containers(x, n):
    def times(factor):
        return lambda value, extra=n + 1: value * factor + extra

    if x > 0:
        steps, scale, add = range(n + 1), times(x * 2), functools.partial(operator.add, n * 2)
    else:
        steps, scale, add = range(2, 9, 3), times(n), functools.partial(operator.sub, 1)
    return add(scale(sum(steps)))


def unpacks(x, n):
    (a, b), *rest, z = (x, n), 1, 2, 3.5
    a, b = b, a
    return a + b + len(rest) + rest[-1] * z + (a, b, z)[n % 3]


def test_control_flow(full_device):
    functions = [collatz, nested_exits, unrolled_exits, weak_then_strong, first_round_in_double, escapes]
    functions += [rotates_types, steps_either_way, last_of_loop, closures, optional, unpacks, chooses_containers]
    functions += [lambda x, n: power(x, 3, times=n) + power(n), lambda x, n: x and n, lambda x, n: x or n or 0.5]
    functions += [lambda x, n: -1 < x <= n < 9, lambda x, n: not x, lambda x, n: (y := x + 1) * y]
    functions += [lambda x, n: (np.sin if False else abs if n > 0 else operator.neg)(x)]
    assert_like_python(functions, FLOATS, COUNTS)


def test_builtins(full_device):
    functions = [
        lambda x, n: max(x, 0),
        lambda x, n: min(x, n, 0.2) * 3,
        lambda x, n: max((x, n, -3), key=abs),
        lambda x, n: min((i * x for i in range(n) if i != 2), default=99),
        lambda x, n: sum(i * j for i in range(n) for j in range(i) if j % 2),
        lambda x, n: sum([x * k for k in (1, 2, 3)], 0.5),
        lambda x, n: any(i > x for i in range(n)) + all(i < 3 for i in range(n)),
        lambda x, n: sum(k * v for k, v in enumerate(reversed(range(1, n, 2)), 1)),
        lambda x, n: sum(a * b for a, b in zip(range(n), (x, 2, 3), strict=False)),
        lambda x, n: sum(map(abs, range(-4, n))) + len(range(n, 7, 3)),
        lambda x, n: round(x) + int(x) + math.floor(x) + math.ceil(x),
        lambda x, n: round(x, 1),
        lambda x, n: divmod(int(n), -4)[0] * 10 + divmod(int(n), 4)[1],
        lambda x, n: pow(int(n), 5) + pow(3, abs(int(n)), 7) + int(n).bit_length(),
        lambda x, n: 2 ** int(n),
        lambda x, n: (n in (1, 4)) + (int(n) not in range(3)) + (x in {0, 7}),
        lambda x, n: (x, n) < (0, 1),
        lambda x, n: functools.reduce(operator.mul, range(1, n), x) + hasattr(x, "dtype") + x.view(np.int32),
        lambda x, n: functools.partial(power, exponent=1)(x),
        lambda x, n: math.gcd(n, 6) + math.isclose(x, 0.3, rel_tol=1e-6) + math.isnan(x),
    ]
    assert_like_python(functions, FLOATS, COUNTS)


def test_arithmetic_follows_nep_50(full_device):
    functions = [
        lambda x, n, u: x * 0.1 + 1,
        lambda x, n, u: x * n,
        lambda x, n, u: x * u,
        lambda x, n, u: x * float(n) - int(u),
        lambda x, n, u: u + 100,
        lambda x, n, u: -u,
        lambda x, n, u: u * n,
        lambda x, n, u: n / 7,
        lambda x, n, u: n // -2 + n % -2,
        lambda x, n, u: x // 0.2 + x % 0.2,
        lambda x, n, u: n // u,
        lambda x, n, u: (u << 3) ^ (u >> 1) | ~u & 5,
        lambda x, n, u: (int(n) << 40) >> int(u) % 7,
        lambda x, n, u: int(u) * 2**31 // 3 - int(n) % 5,
        lambda x, n, u: (u < 300) & (u > int(n)) & (u != -1),
        lambda x, n, u: np.uint64(u) > int(n),
        lambda x, n, u: (x > 0) + (n > 0),
        lambda x, n, u: (float(x) > 0) + (int(n) > 0),
        lambda x, n, u: x**2 + u**2,
        lambda x, n, u: np.float16(x) * 0.1 + np.int8(n),
        lambda x, n, u: np.add(int(n), 1),
        lambda x, n, u: np.sqrt(abs(x)),
        lambda x, n, u: math.sqrt(abs(x)),
        lambda x, n, u: np.clip(x, -1, 1) + np.maximum(x, u),
        lambda x, n, u: np.divmod(n, 4)[0] + np.frexp(x)[1],
        lambda x, n, u: (complex(x, n) * (1 + 2j)).imag,
        lambda x, n, u: (np.complex64(x) * 1j + u).conjugate().imag,
        lambda x, n, u: x.dtype.type(n) + np.finfo(x.dtype).eps,
        lambda x, n, u: x * x + x,  # which a contraction would round once
    ]
    assert_like_python(functions, FLOATS, COUNTS, np.array([0, 3, 200], np.uint8))


def test_math_functions(full_device):
    functions = [
        lambda x: math.exp(x) + math.log(abs(x) + 1, 2) + math.atan2(x, 2) + math.hypot(x, 3, 4),
        lambda x: math.erf(x) + math.pow(2, x) + math.ldexp(x, 3) + math.modf(x)[0] + math.pi,
        lambda x: np.tanh(x) + np.exp(x) + abs(x) ** 0.3,
        lambda x: abs(cmath.exp(complex(0.5, x))),
    ]
    assert_like_python(functions, FLOATS, rtol=1e-6)


def test_our_own_ufuncs_and_types_work_too(kernel_device):
    @bc.kernel
    def fill(x, out):
        i = bc.lang.global_index()
        out[i] = bc.where(x[i] > 0, bc.sqrt(x[i]), bc.float32(2) * bc.abs(x[i]))

    out = bc.zeros(3, np.float32)
    fill[1, 3](bc.asarray(np.array([-3, 0, 4], np.float32)), out)
    assert out.tolist() == [6, 0, 2]


@dataclasses.dataclass
class Vector:
    x: float
    y: float = 1.0

    def __add__(self, other):
        return Vector(self.x + other.x, self.y + other.y)

    def __rmul__(self, factor):
        return Vector(factor * self.x, factor * self.y)

    @property
    def square(self):
        return self.x * self.x + self.y * self.y

    @classmethod
    def diagonal(cls, side):
        return cls(side, side)

    def stretch(self, factor):
        self.x *= factor


@dataclasses.dataclass(frozen=True)
class Circle:
    centre: Vector
    radius: float
    area: float = dataclasses.field(init=False)

    def __post_init__(self):
        object.__setattr__(self, "area", 3 * self.radius * self.radius)


class Span(NamedTuple):
    low: float
    high: float = 10

    def width(self):
        return self.high - self.low


class Colour(enum.Enum):
    RED = 1
    GREEN = 5
    BLUE = 7

    def is_warm(self):
        return self is Colour.RED


class Level(enum.IntEnum):
    LOW = 0
    HIGH = 3


def accumulates(x, n):
    total = Vector(0, 0)
    for i in range(n):
        total += 2 * Vector(x, i)
    return total.square + Vector.diagonal(x).y


def mutates_through_aliases(x, n):
    v = Vector(x)
    alias, holder = v, Circle(v, 2.0)
    for _ in range(n):
        alias.stretch(2)
    if x > 0:
        holder.centre.y = n
    return v.x + v.y + holder.area


def matches_structs(x, n):
    shape = Circle(Vector(x, n), x) if n > 1 else Span(x) if n >= 0 else None
    match shape:
        case Circle(Vector(0, y)):
            return y
        case Circle(radius=r) if r > 1:
            return r
        case Span(low, 10) | Circle(_, low):
            return low - 1
        case None:
            return -5


def matches_enums(x, n):
    colour = Colour.RED if x < 0 else Colour(5 + 2 * (n > 1))
    match colour, n:
        case (Colour.RED, 0 | 1):
            return 1
        case (Colour.GREEN, _):
            return colour.value + colour.is_warm()
        case (other, *_):
            return other.value * (other != Colour.BLUE) + (other in (Colour.RED, Colour.GREEN))


def falls_off_no_end(x, n):
    match Level.HIGH if n > 0 else Level.LOW:
        case Level.LOW:
            return x
        case Level.HIGH:
            return x + 1


def named_tuples(x, n):
    span = Span(x)._replace(high=n)
    low, high = span
    return span.width() + low * high + span[1] + (span == (0, 0))


def test_structs_and_enums(full_device):
    functions = [accumulates, mutates_through_aliases, matches_structs, matches_enums, falls_off_no_end, named_tuples]
    functions += [lambda x, n: Vector(x, n) == Vector(0, 1), lambda x, n: dataclasses.replace(Vector(x), y=n).square]
    functions += [lambda x, n: (Level.HIGH if x > 0 else Level.LOW) * 2 + sum(each.value for each in Colour)]
    assert_like_python(functions, FLOATS, COUNTS)
