"""Python's operators and truth, on any values."""

import enum
import functools
from collections.abc import Callable, Iterable

from baracuda.lang._front import arithmetic, loops, portable, structs
from baracuda.lang._front.arithmetic import OPERATORS
from baracuda.lang._front.integers import COMPARISONS
from baracuda.lang._front.interpreter import Interpreter
from baracuda.lang._front.merging import position_of
from baracuda.lang._front.values import (
    Array,
    Host,
    Member,
    Mixed,
    Range,
    Refusal,
    Scalar,
    Series,
    Struct,
    Table,
    Value,
    as_tuple,
    constant,
    describe,
    is_constant,
    is_number,
    kind_of,
)

_MIRRORED = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le", "eq": "eq", "ne": "ne"}


def truth(t: Interpreter, value: Value) -> Value:
    if is_number(value) or (isinstance(value, Array) and not value.shape):
        return arithmetic.truth(t, value)
    if isinstance(value, Mixed):
        return t.split(value, functools.partial(truth, t))
    if (method := structs.special(t, value, "__bool__") or structs.special(t, value, "__len__")) is not None:
        return truth(t, t.call(method))
    if isinstance(value, Array | Table):
        raise Refusal("the truth value of an array is ambiguous; test its size, or one element")
    if isinstance(value, Member):
        return arithmetic.pick(t, value.position, [bool(each) for each in value.cls])
    if isinstance(value, Range):
        return arithmetic.truth(t, loops.series(t, value).count)
    return t.inputs.fact(f"bool({value.path})", bool(value.object)) if isinstance(value, Host) else bool(value)


def both(t: Interpreter, tests: Iterable[Callable[[], Value]], wanted: bool = True) -> Value:
    """Return whether every test gives True, trying no more than are needed. With ``wanted`` false, whether any."""
    first, *others = tests
    condition = first()
    if not others:
        return condition
    rest: list[Value] = []

    def go_on() -> Value:
        rest.append(both(t, others, wanted))
        return rest[0]

    result = t.choose(condition, go_on, lambda: False) if wanted else t.choose(condition, lambda: True, go_on)
    if not isinstance(result, Scalar) or not isinstance(condition, Scalar):
        return result
    known = [each for each in (condition, *rest) if isinstance(each, Scalar)]
    if_true = sum((each.if_true for each in known), ()) if wanted else ()
    if_false = () if wanted else sum((each.if_false for each in known), ())
    return Scalar(result.code, bool, sources=result.sources, if_true=if_true, if_false=if_false)


def _is_numeric(value: Value) -> bool:
    if isinstance(value, Mixed):
        return all(map(_is_numeric, value.options.values()))
    if isinstance(value, Member | enum.Enum):
        return issubclass(structs.class_of(value), int | float)
    return is_number(value) or isinstance(value, Array)


def operate(t: Interpreter, name: str, *operands: Value, in_place: bool = False) -> Value:
    """``name`` is the operator's row in the operation table."""
    if all(map(is_number, operands)) and name in OPERATORS:
        return arithmetic.operate(t, name, *operands)
    if name not in ("equal", "not_equal"):
        operands = tuple(arithmetic.present(t, each) for each in operands)
    for place, operand in enumerate(operands):
        if isinstance(operand, Mixed) and not is_number(operand):
            before, after = operands[:place], operands[place + 1 :]
            return t.split(operand, lambda option: operate(t, name, *before, option, *after, in_place=in_place))  # noqa: B023
    stem = OPERATORS[name].__name__.rstrip("_") if name in OPERATORS else name
    attempts = [(f"i{stem}", operands)] * in_place + [(stem, operands)]
    attempts += [(_MIRRORED.get(stem, f"r{stem}"), operands[::-1])] * (len(operands) == 2)
    for method_name, (owner, *others) in attempts:
        method = structs.special(t, owner, f"__{method_name}__")
        if method is not None and (result := t.call(method, *others)) is not NotImplemented:
            return result
    if name == "matmul" and all(isinstance(each, Array) and len(each.shape) == 1 for each in operands):
        return t.call(portable.dot, *operands)
    if any(isinstance(each, Table) for each in operands):
        raise Refusal("a ufunc computes on one element of a NumPy array at a time, so index it")
    if name in OPERATORS:
        if all(map(_is_numeric, operands)) and not (name in COMPARISONS and _are_members(*operands)):
            return arithmetic.operate(t, name, *operands)
        if is_constant(operands):
            return OPERATORS[name](*operands)
        if name in COMPARISONS:
            return _compare(t, name, *operands)
        if any(isinstance(each, tuple) for each in operands):
            if name == "add" and all(isinstance(each, tuple) for each in operands):
                return operands[0] + operands[1]
            if name == "multiply":
                items, count = operands if isinstance(operands[0], tuple) else operands[::-1]
                return items * constant(arithmetic.integer(t, count, "a count"), "the length of a tuple")
    raise Refusal(f"the operator {stem!r} is not supported for {' and '.join(map(describe, operands))}")


def _are_members(a: Value, b: Value) -> bool:
    """Whether both are of one enum that is not a number."""
    cls = structs.class_of(a)
    return issubclass(cls, enum.Enum) and cls is structs.class_of(b) and not issubclass(cls, int | float)


def _compare(t: Interpreter, name: str, a: Value, b: Value) -> Value:
    if name == "not_equal":
        return arithmetic.negate(t, truth(t, operate(t, "equal", a, b)))
    for member, text in ((a, b), (b, a)):
        if isinstance(member, Member) and issubclass(member.cls, str) and type(text) is str and name == "equal":
            return arithmetic.pick(t, member.position, [each == text for each in member.cls])
    a, b = as_tuple(a), as_tuple(b)
    if isinstance(a, Struct) and isinstance(b, Struct) and a.cls is b.cls:
        options = a.cls.__dataclass_params__  # type: ignore[attr-defined]
        if options.eq if name == "equal" else options.order:
            compared = [key for key, each in a.cls.__dataclass_fields__.items() if each.compare and key in a.fields]  # type: ignore[attr-defined]
            a, b = (tuple(each.fields[key] for key in compared) for each in (a, b))
    if isinstance(a, tuple) and isinstance(b, tuple):
        if not a or not b or (name == "equal" and len(a) != len(b)):
            return OPERATORS[name](len(a), len(b))
        return t.choose(
            truth(t, operate(t, "equal", a[0], b[0])),
            lambda: _compare(t, name, a[1:], b[1:]),
            lambda: name != "equal" and operate(t, name, a[0], b[0]),
        )
    if name != "equal":
        raise Refusal(f"{describe(a)} and {describe(b)} have no order")
    if isinstance(a, Host) or isinstance(b, Host):
        return constant(a, "an object that is compared") == constant(b, "an object that is compared")
    return structs.class_of(a) is structs.class_of(b) and identical(t, a, b)


def identical(t: Interpreter, a: Value, b: Value) -> Value:
    for first, second in ((a, b), (b, a)):
        if isinstance(first, Mixed):
            return t.split(first, lambda option: identical(t, option, second))  # noqa: B023
    if isinstance(a, Member | enum.Enum) and structs.class_of(a) is structs.class_of(b):
        return arithmetic.operate(t, "equal", position_of(a), position_of(b))
    if is_number(a) and is_number(b) and not is_constant((a, b)):
        if kind_of(a) is bool and kind_of(b) is bool:
            return arithmetic.operate(t, "equal", a, b)
        if kind_of(a) is not bool and kind_of(b) is not bool:
            raise Refusal("`is` cannot compare numbers in a kernel; use ==")
    if a is None or b is None or a is b:
        return a is b
    if isinstance(a, Struct) and isinstance(b, Struct) and a.cls is b.cls and not (a.blended or b.blended):
        return a.identity is b.identity
    if isinstance(a, Host) or isinstance(b, Host):
        return constant(a, "an object that is compared") is constant(b, "an object that is compared")
    if type(a) is type(b) and isinstance(a, Array | Struct | Series):
        raise Refusal(f"a kernel cannot tell whether one {describe(a)} is another")
    return False


def contains(t: Interpreter, item: Value, container: Value) -> Value:
    if (method := structs.special(t, container, "__contains__")) is not None:
        return truth(t, t.call(method, item))
    if isinstance(container, Host) and isinstance(container.object, dict | set | frozenset):
        keys = t.inputs.fact(f"tuple({container.path})", tuple(container.object))
        return item in keys if is_constant(item) else contains(t, item, keys)
    if isinstance(container, str):
        return constant(item, "a part of a string") in container
    if isinstance(container, Range) and type(container.step) is int and container.step == 1 and kind_of(item) is int:
        above = functools.partial(operate, t, "less_equal", container.start, item)
        return both(t, [above, functools.partial(operate, t, "less", item, container.stop)])
    if isinstance(container := as_tuple(container), tuple):
        tests = [lambda each=each: truth(t, operate(t, "equal", item, each)) for each in container]
        return bool(tests) and both(t, tests, False)
    return t.call(_search, item, container)


def _search(item: Value, container: Value) -> bool:
    return any(each == item for each in container)
