"""What Python's builtins, and the functions of math, operator and NumPy, mean in a kernel."""

import cmath
import dataclasses
import functools
import importlib
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from baracuda._ops.table import OPS
from baracuda._routines import (
    conversion,
    data_types,
    manipulation,
    mathematical,
    products,
    reductions,
    scalar_types,
    searching,
    statistics,
)
from baracuda.lang._front import arithmetic, attributes, loops, operators, patterns, portable, structs
from baracuda.lang._front.arithmetic import OPERATORS, apply, cast, weakened
from baracuda.lang._front.interpreter import Interpreter
from baracuda.lang._front.intrinsics import Handler, handles
from baracuda.lang._front.values import (
    Array,
    Host,
    Mixed,
    Partial,
    Range,
    Refusal,
    Series,
    Value,
    constant,
    is_constant,
    is_literal,
    is_number,
    is_weak,
    kind_of,
    kinds_of,
    letter,
)

Use = Callable[[Value], None]


def _folding(function: Callable[..., Any], handler: Handler) -> None:
    """With constants, the function itself runs, and so gives Python's own answer."""

    @handles(function)
    def either(t: Interpreter, *arguments: Value) -> Value:
        if all(is_literal(each) or isinstance(each, str) for each in arguments):
            return function(*arguments)
        return handler(t, *arguments)


# Conversions


def _conversion(kind: type, t: Interpreter, value: Value) -> Value:
    method = structs.special(t, value, f"__{kind.__name__}__")
    return cast(t, value if method is None else t.call(method), kind)


def _complex(t: Interpreter, real: Value, imag: Value = None) -> Value:
    if imag is None:
        return _conversion(complex, t, real)
    return weakened(t, apply(t, OPS["make_complex"], cast(t, real, float), cast(t, imag, float)))


def _whole(name: str, t: Interpreter, value: Value) -> Value:
    """Round to a Python int."""
    value = arithmetic.number(t, value)
    if isinstance(value, Mixed):
        return t.split(value, functools.partial(_whole, name, t))
    return cast(t, value if letter(kind_of(value)) in "biu" else apply(t, OPS[name], value), int)


def _round(t: Interpreter, value: Value, digits: Value = None) -> Value:
    if digits is None:
        return _whole("rint", t, value)
    if any(is_weak(kind) for kind in kinds_of(arithmetic.number(t, value))):
        raise Refusal("round() of a Python number to some digits works in decimal, which a kernel cannot; use np.round")
    return _round_as_numpy(t, value, digits)


@handles(np.round, np.around, mathematical.round)
def _round_as_numpy(t: Interpreter, a: Value, decimals: Value = 0) -> Value:
    a, decimals = arithmetic.single(t, a), constant(decimals, "the number of decimals")
    if letter(kind_of(a)) in "biu":
        if decimals < 0:
            raise Refusal("a kernel cannot round an integer to tens or more; use // and %")
        return apply(t, OPS["positive"], a)
    scale, (there, back) = 10.0 ** abs(decimals), ("multiply", "divide")[:: 1 if decimals >= 0 else -1]
    return apply(t, OPS[back], apply(t, OPS["rint"], apply(t, OPS[there], a, scale)), scale)


_folding(int, functools.partial(_conversion, int))
_folding(float, functools.partial(_conversion, float))
_folding(complex, _complex)
_folding(round, _round)
_folding(operator.index, lambda t, value: arithmetic.integer(t, value, "an index"))
for _name in ("floor", "ceil", "trunc"):
    _folding(getattr(math, _name), functools.partial(_whole, _name))
handles(bool, operator.truth)(lambda t, value=False: operators.truth(t, value))
handles(operator.not_)(lambda t, value: arithmetic.negate(t, operators.truth(t, value)))


# Arithmetic


def _operator(name: str, t: Interpreter, *operands: Value) -> Value:
    return operators.operate(t, name, *operands)


for _name, _function in OPERATORS.items():
    handles(_function)(functools.partial(_operator, _name))
handles(abs)(lambda t, value: operators.operate(t, "absolute", value))


@handles(divmod)
def _divmod(t: Interpreter, a: Value, b: Value) -> Value:
    return operators.operate(t, "floor_divide", a, b), operators.operate(t, "remainder", a, b)


@handles(pow)
def _pow(t: Interpreter, base: Value, exp: Value, mod: Value = None) -> Value:
    return operators.operate(t, "power", base, exp) if mod is None else t.call(portable.modular_power, base, exp, mod)


def _extreme(greatest: bool, t: Interpreter, *values: Value, key: Value = None, **options: Value) -> Value:
    if not values or options.keys() - {"default"}:
        raise Refusal("min() and max() take values, a key and a default")
    whole = all(is_number(each) and not isinstance(each, Mixed) and kind_of(each) is int for each in values)
    if len(values) > 1 and key is None and whole:
        return functools.reduce(functools.partial(arithmetic.operate, t, "maximum" if greatest else "minimum"), values)
    return t.call(portable.extreme, values if len(values) > 1 else values[0], greatest, key, tuple(options.values()))


handles(max)(functools.partial(_extreme, True))
handles(min)(functools.partial(_extreme, False))


def _inlined(source: Callable[..., Any], t: Interpreter, /, *arguments: Value, **keywords: Value) -> Value:
    return t.call(source, *arguments, **keywords)


for _function, _source in (
    *((sum, portable.total), (any, portable.any_of), (all, portable.all_of)),
    (functools.reduce, portable.fold),
    *((math.prod, portable.product), (math.isclose, portable.is_close), (math.dist, portable.distance)),
    *((np.dot, portable.dot), (products.dot, portable.dot), (sorted, portable.ordered)),
):
    handles(_function)(functools.partial(_inlined, _source))


# The math modules, which work in double precision and give Python numbers

_SAME_NAMES = ("sqrt", "cbrt", "exp", "exp2", "expm1", "log2", "log10", "log1p", "sin", "cos", "tan", "sinh", "cosh")
_SAME_NAMES += ("tanh", "fabs", "fmod", "copysign", "nextafter", "isnan", "isinf", "isfinite", "degrees", "radians")  # type: ignore[assignment]
_ROWS = {name: name for name in _SAME_NAMES} | {"pow": "power"}
_ROWS |= {f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")}
_SPECIAL = {"erf": "erf", "erfc": "erfc", "gamma": "gamma", "lgamma": "gammaln"}


def _math(kind: type, row: str, t: Interpreter, *operands: Value) -> Value:
    if len(operands) != OPS[row].arity:
        raise Refusal(f"this function takes {OPS[row].arity} numbers, not {len(operands)}")
    return weakened(t, apply(t, OPS[row], *(cast(t, each, kind) for each in operands)))


def _special(name: str, t: Interpreter, value: Value) -> Value:
    return weakened(t, t.call(getattr(importlib.import_module("baracuda.special"), name), cast(t, value, float)))


def _log(kind: type, t: Interpreter, value: Value, base: Value = None) -> Value:
    result = _math(kind, "log", t, value)
    return result if base is None else arithmetic.operate(t, "divide", result, _math(kind, "log", t, base))


def _on_integers(row: str, t: Interpreter, *values: Value) -> Value:
    numbers = [arithmetic.integer(t, each, "an argument") for each in values]
    return weakened(t, functools.reduce(functools.partial(apply, t, OPS[row]), numbers, int(row == "lcm")))


def _parts(t: Interpreter, ufunc: np.ufunc, value: Value) -> Value:
    return tuple(weakened(t, each) for each in t.call(ufunc, cast(t, value, float)))


for _module, _kind in ((math, float), (cmath, complex)):
    _folding(_module.log, functools.partial(_log, _kind))
    for _name, _row in _ROWS.items():
        if hasattr(_module, _name):
            _folding(getattr(_module, _name), functools.partial(_math, _kind, _row))
for _name, _row in _SPECIAL.items():
    _folding(getattr(math, _name), functools.partial(_special, _row))
_folding(
    math.hypot,
    lambda t, *sides: functools.reduce(functools.partial(_math, float, "hypot", t), sides[1:] or [0], sides[0]),
)
_folding(math.isqrt, functools.partial(_inlined, portable.whole_root))
_folding(math.gcd, functools.partial(_on_integers, "gcd"))
_folding(math.lcm, functools.partial(_on_integers, "lcm"))
_folding(math.modf, lambda t, value: _parts(t, np.modf, value))
_folding(math.frexp, lambda t, value: _parts(t, np.frexp, value))
_folding(math.ldexp, lambda t, x, i: weakened(t, apply(t, OPS["ldexp"], cast(t, x, float), cast(t, i, np.dtype(int)))))
_folding(
    cmath.phase, lambda t, z: _math(float, "arctan2", t, *(attributes.attribute(t, z, n) for n in ("imag", "real")))
)


# NumPy's functions that are not ufuncs

handles(np.where, searching.where)(lambda t, condition, x, y: apply(t, OPS["where"], condition, x, y))


def _as_attribute(name: str, t: Interpreter, value: Value) -> Value:
    return attributes.attribute(t, value, name)


def _as_method(name: str, t: Interpreter, array: Value) -> Value:
    return t.call(attributes.attribute(t, array, name))


for _handler, _chapter, _names in (
    (_as_attribute, mathematical, ("real", "imag")),
    (_as_attribute, manipulation, ("shape", "size", "ndim")),
    (_as_method, reductions, ("sum", "prod", "min", "max", "any", "all")),
    (_as_method, statistics, ("mean",)),
    (_as_method, conversion, ("copy",)),
):
    for _name in _names:
        handles(getattr(np, _name), getattr(_chapter, _name))(functools.partial(_handler, _name))


@handles(np.clip, mathematical.clip)
def _clip(t: Interpreter, a: Value, a_min: Value = None, a_max: Value = None) -> Value:
    if a_min is None or a_max is None:
        bounded = a if a_min is None else apply(t, OPS["maximum"], a, a_min)
        return bounded if a_max is None else apply(t, OPS["minimum"], bounded, a_max)
    return apply(t, OPS["clip"], a, a_min, a_max)


def _about_types(function: Callable[..., Any], t: Interpreter, /, *arguments: Value) -> Value:
    """Answer a question about dtypes. A value stands for any other of its type."""

    def example(value: Value) -> Any:
        if isinstance(value, Array):
            return value.dtype
        if is_number(value) and not is_constant(value):
            kind = kind_of(arithmetic.single(t, value))
            return kind() if is_weak(kind) else kind
        return constant(value, "a dtype")

    return function(*map(example, arguments))


for _name in ("dtype", "finfo", "iinfo", "result_type", "promote_types", "issubdtype", "isdtype", "can_cast"):
    for _function in (
        getattr(np, _name),
        getattr(scalar_types, _name, None) or getattr(data_types, _name, getattr(np, _name)),
    ):
        handles(_function)(functools.partial(_about_types, _function))


# Objects

handles(isinstance)(lambda t, value, classes: patterns.is_instance(t, value, constant(classes, "a class")))
handles(issubclass)(lambda t, cls, classes: issubclass(constant(cls, "a class"), constant(classes, "a class")))
handles(type)(lambda t, value: patterns.type_of(value))
handles(slice)(lambda t, *ends: slice(*ends))
handles(dataclasses.replace)(structs.replace)
handles(functools.partial)(lambda t, function, /, *arguments, **keywords: Partial(function, arguments, keywords))


@handles(getattr)
def _getattr(t: Interpreter, owner: Value, name: Value, *default: Value) -> Value:
    name = constant(name, "an attribute's name")
    found = not default or _hasattr(t, owner, name)
    return t.choose(found, lambda: attributes.attribute(t, owner, name), lambda: default[0])


@handles(hasattr)
def _hasattr(t: Interpreter, owner: Value, name: Value) -> Value:
    if isinstance(owner, Mixed):
        return t.split(owner, lambda option: _hasattr(t, option, name))
    name = constant(name, "an attribute's name")
    if isinstance(owner, Host):
        return t.inputs.fact(f"hasattr({owner.path}, {name!r})", hasattr(owner.object, name))
    if is_constant(owner):
        return hasattr(owner, name)
    return name in getattr(owner, "fields", ()) or hasattr(patterns.type_of(owner), name)


@handles(object.__setattr__)
def _set_frozen_field(t: Interpreter, owner: Value, name: Value, value: Value) -> None:
    structs.assign(t, owner, constant(name, "a field's name"), value, forced=True)


# Sequences

handles(range)(loops.make_range)
handles(tuple, list)(lambda t, iterable=(): loops.items(t, iterable, "the length of a tuple"))


def _regular(t: Interpreter, value: Value, name: str) -> Series:
    if (whole := loops.series(t, value)).irregular:
        raise Refusal(f"in a kernel, {name}() cannot take a generator that has an `if` or several `for`")
    return whole


@handles(len)
def _len(t: Interpreter, value: Value) -> Value:
    if isinstance(value, Mixed):
        return t.split(arithmetic.present(t, value), functools.partial(_len, t))
    method = structs.special(t, value, "__len__")
    return _regular(t, value, "len").count if method is None else t.call(method)


@handles(enumerate)
def _enumerate(t: Interpreter, iterable: Value, start: Value = 0) -> Series:
    whole = _regular(t, iterable, "enumerate")

    def visit(position: Value, use: Use) -> None:
        whole.visit(position, lambda item: use((arithmetic.operate(t, "add", position, start), item)))

    return dataclasses.replace(whole, visit=visit)


@handles(reversed)
def _reversed(t: Interpreter, sequence: Value) -> Value:
    operate = functools.partial(arithmetic.operate, t)
    if isinstance(sequence, Range) and type(sequence.step) is int and sequence.step == 1:
        return Range(operate("subtract", sequence.stop, 1), operate("subtract", sequence.start, 1), -1)
    whole = _regular(t, sequence, "reversed")
    last = operate("subtract", whole.count, 1)
    return dataclasses.replace(
        whole, visit=lambda k, use: whole.visit(operate("maximum", operate("subtract", last, k), 0), use)
    )


@handles(zip)
def _zip(t: Interpreter, *iterables: Value, strict: Value = False) -> Value:
    parts = [_regular(t, each, "zip") for each in iterables]
    if not parts:
        return ()
    counts = tuple(each.count for each in parts)
    if constant(strict, "strict"):
        t.call(portable.require_equal, counts)

    def visit(position: Value, use: Use, taken: tuple[Value, ...] = ()) -> None:
        if len(taken) == len(parts):
            use(taken)
        else:
            parts[len(taken)].visit(position, lambda item: visit(position, use, (*taken, item)))

    count = functools.reduce(functools.partial(arithmetic.operate, t, "minimum"), counts)
    return Series(count, visit, unrolled=is_constant(count) and any(each.unrolled for each in parts))


@handles(map)
def _map(t: Interpreter, function: Value, *iterables: Value) -> Series:
    rows, latest = loops.series(t, _zip(t, *iterables)), t.hold(function)
    return dataclasses.replace(rows, visit=lambda k, use: rows.visit(k, lambda row: use(t.call(latest(), *row))))
