"""The translation of each kind of expression."""

import ast
import functools
from collections.abc import Callable, Sequence
from typing import Any

from baracuda.lang._front import arithmetic, attributes, calls, loops, operators
from baracuda.lang._front.interpreter import Frame, Interpreter, translates, usable
from baracuda.lang._front.values import Closure, Mixed, Refusal, Series, Text, Value, constant, is_constant

OPERATORS: dict[type, str] = {
    **{ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply", ast.Div: "divide", ast.FloorDiv: "floor_divide"},
    **{ast.Mod: "remainder", ast.Pow: "power", ast.LShift: "left_shift", ast.RShift: "right_shift"},
    **{ast.BitAnd: "bitwise_and", ast.BitOr: "bitwise_or", ast.BitXor: "bitwise_xor", ast.MatMult: "matmul"},
    **{ast.USub: "negative", ast.UAdd: "positive", ast.Invert: "invert"},
    **{ast.Lt: "less", ast.LtE: "less_equal", ast.Gt: "greater", ast.GtE: "greater_equal"},
    **{ast.Eq: "equal", ast.NotEq: "not_equal"},
}


def in_order(t: Interpreter, nodes: Sequence[ast.expr], *earlier: Value) -> tuple[Value, ...]:
    """Evaluate operands after some earlier ones, and return them all. Each may change a struct that is in another."""
    held = [t.hold(each) for each in earlier]
    for node in nodes:
        starred = isinstance(node, ast.Starred)
        held += map(t.hold, loops.items(t, t.run(node.value)) if starred else [t.run(node)])  # type: ignore[attr-defined]
    return tuple(usable(each(last=True), "this value") for each in held)


def condition(t: Interpreter, node: ast.expr) -> Value:
    """Return an expression's truth, which is simpler to find than its value."""
    if isinstance(node, ast.BoolOp):
        tests = [functools.partial(condition, t, each) for each in node.values]
        return operators.both(t, tests, isinstance(node.op, ast.And))
    if isinstance(node, ast.Compare) and len(node.ops) > 1:
        operands = [t.run(node.left)]

        def link(op: ast.cmpop, right: ast.expr) -> Value:
            operands.append(t.run(right))
            return operators.truth(t, _comparison(t, op, *operands[-2:]))

        return operators.both(
            t, [functools.partial(link, *pair) for pair in zip(node.ops, node.comparators, strict=True)]
        )
    return operators.truth(t, t.run(node))


def branch(t: Interpreter, test: ast.expr, then: Callable[[], Value], otherwise: Callable[[], Value]) -> Value:
    """As ``choose``. Where ``x is None`` is known to be false, ``x`` is what else it may be."""
    match test:
        case ast.Compare(ast.Name(name), [ast.Is() | ast.IsNot() as op], [ast.Constant(None)]):
            if (key := t.key_of(name)) is not None and isinstance(t.variables.get(key), Mixed):
                arm = otherwise if isinstance(op, ast.Is) else then

                def narrowed() -> Value:
                    t.variables[key] = arithmetic.present(t, t.variables[key], checked=False)
                    return arm()

                then, otherwise = (then, narrowed) if isinstance(op, ast.Is) else (narrowed, otherwise)
    return t.choose(condition(t, test), then, otherwise)


def bind(t: Interpreter, target: ast.expr, value: Value) -> None:
    """Assign to anything that can stand left of ``=``."""
    match target:
        case ast.Name(name):
            t.write(name, value)
        case ast.Attribute(owner, name):
            value, struct = in_order(t, [owner], value)
            attributes.assign_attribute(t, struct, name, value)
        case ast.Subscript(owner, key):
            value, container, index = in_order(t, [owner, key], value)
            attributes.assign_item(t, container, index, value)
        case ast.Tuple(targets) | ast.List(targets):
            values = list(loops.items(t, value, "the number of values to unpack"))
            for place, each in enumerate(targets):
                if isinstance(each, ast.Starred) and (end := len(values) - len(targets) + place + 1) >= place:
                    values[place:end] = [tuple(values[place:end])]
            if len(values) != len(targets):
                raise Refusal(f"cannot unpack {len(values)} values into {len(targets)} targets")
            for each, part in zip(targets, list(map(t.hold, values)), strict=True):
                bind(t, each.value if isinstance(each, ast.Starred) else each, part(last=True))


@translates(ast.Constant)
def _constant(t: Interpreter, node: ast.Constant) -> Value:
    return node.value


@translates(ast.Name)
def _name(t: Interpreter, node: ast.Name) -> Value:
    return t.read(node.id)


@translates(ast.NamedExpr)
def _named(t: Interpreter, node: ast.NamedExpr) -> Value:
    bind(t, node.target, value := t.run(node.value))
    return value


@translates(ast.Attribute)
def _attribute(t: Interpreter, node: ast.Attribute) -> Value:
    return attributes.attribute(t, t.run(node.value), node.attr)


@translates(ast.Subscript)
def _subscript(t: Interpreter, node: ast.Subscript) -> Value:
    return attributes.item(t, *in_order(t, [node.value, node.slice]))


@translates(ast.Slice)
def _slice(t: Interpreter, node: ast.Slice) -> slice:
    return slice(*(None if each is None else t.run(each) for each in (node.lower, node.upper, node.step)))


@translates(ast.Tuple, ast.List)
def _tuple(t: Interpreter, node: ast.Tuple | ast.List) -> Value:
    return in_order(t, node.elts)


@translates(ast.BinOp)
def _binary(t: Interpreter, node: ast.BinOp) -> Value:
    return operators.operate(t, OPERATORS[type(node.op)], *in_order(t, [node.left, node.right]))


@translates(ast.UnaryOp)
def _unary(t: Interpreter, node: ast.UnaryOp) -> Value:
    if isinstance(node.op, ast.Not):
        return arithmetic.negate(t, condition(t, node.operand))
    return operators.operate(t, OPERATORS[type(node.op)], t.run(node.operand))


def _until(t: Interpreter, value: Value, wanted: bool, rest: Callable[[], Value]) -> Value:
    """Return the value if its truth is as wanted, and otherwise the rest."""
    arms = (lambda: value, rest) if wanted else (rest, lambda: value)
    return usable(t.choose(operators.truth(t, value), *arms), "this value")


@translates(ast.BoolOp)
def _boolean(t: Interpreter, node: ast.BoolOp) -> Value:
    def starting(first: ast.expr, *others: ast.expr) -> Value:
        value = t.run(first)
        return _until(t, value, isinstance(node.op, ast.Or), lambda: starting(*others)) if others else value

    return starting(*node.values)


def _comparison(t: Interpreter, op: ast.cmpop, a: Value, b: Value) -> Value:
    if type(op) in OPERATORS:
        return operators.operate(t, OPERATORS[type(op)], a, b)
    result = operators.identical(t, a, b) if isinstance(op, ast.Is | ast.IsNot) else operators.contains(t, a, b)
    return arithmetic.negate(t, result) if isinstance(op, ast.IsNot | ast.NotIn) else result


@translates(ast.Compare)
def _compare(t: Interpreter, node: ast.Compare) -> Value:
    def starting(place: int, left: Value) -> Value:
        op, written = node.ops[place], node.comparators[place]
        if isinstance(written, ast.Set) and isinstance(op, ast.In | ast.NotIn):
            written = ast.copy_location(ast.Tuple(written.elts, ast.Load()), written)
        left, right = in_order(t, [written], left)
        result = _comparison(t, op, left, right)
        return result if place + 1 == len(node.ops) else _until(t, result, False, lambda: starting(place + 1, right))

    return starting(0, t.run(node.left))


@translates(ast.IfExp)
def _conditional(t: Interpreter, node: ast.IfExp) -> Value:
    return usable(branch(t, node.test, lambda: t.run(node.body), lambda: t.run(node.orelse)), "this value")


@translates(ast.Call)
def _call(t: Interpreter, node: ast.Call) -> Value:
    if any(each.arg is None for each in node.keywords):
        raise Refusal("** in a call is not supported in a kernel; name the arguments")
    function, *values = in_order(t, [node.func, *node.args, *(each.value for each in node.keywords)])
    count, names = len(values) - len(node.keywords), (str(each.arg) for each in node.keywords)
    return t.call(function, *values[:count], **dict(zip(names, values[count:], strict=True)))


def _keep(frame: Frame | None) -> None:
    while frame is not None:
        frame.kept, frame = True, frame.parent


@translates(ast.Lambda)
def closure(t: Interpreter, node: ast.Lambda | ast.FunctionDef) -> Closure:
    _keep(t.frame)
    return Closure(node, t.frame, {name: t.run(each) for name, each in calls.default_nodes(node.args).items()})


@translates(ast.GeneratorExp)
def _generator(t: Interpreter, node: ast.GeneratorExp | ast.ListComp) -> Series:
    outer, clauses = t.frame, node.generators
    _keep(outer)
    frame = t.new_frame(outer.definition, outer.function, loops.target_names(clauses), outer)
    frame.node = node
    source = loops.series(t, t.run(clauses[0].iter))

    def take(depth: int, item: Value, use: Callable[[Value], None]) -> None:
        def inside(write: Callable[[], Any]) -> Any:
            with t.within(frame):
                return write()

        def go_on() -> None:
            if depth + 1 == len(clauses):
                use(inside(lambda: t.run(node.elt)))
                return
            inner = inside(lambda: t.run(clauses[depth + 1].iter))
            if isinstance(node, ast.ListComp):
                for each in loops.items(t, inner):
                    take(depth + 1, each, use)
            else:
                loops.for_each(t, inner, lambda each, leave, again: take(depth + 1, each, use))

        inside(lambda: bind(t, clauses[depth].target, item))
        tests = [functools.partial(condition, t, each) for each in clauses[depth].ifs]
        t.choose(not tests or inside(lambda: operators.both(t, tests)), go_on, lambda: None)

    def visit(position: Value, use: Callable[[Value], None]) -> None:
        source.visit(position, lambda item: take(0, item, use))

    return Series(source.count, visit, source.irregular or len(clauses) > 1 or bool(clauses[0].ifs), source.unrolled)


@translates(ast.ListComp)
def _comprehension(t: Interpreter, node: ast.ListComp) -> Value:
    return loops.items(t, _generator(t, node), "the length of a list")


@translates(ast.JoinedStr)
def _formatted(t: Interpreter, node: ast.JoinedStr) -> Value:
    parts = []
    for each in node.values:
        if isinstance(each, ast.FormattedValue):
            value = t.run(each.value)
            spec = "" if each.format_spec is None else constant(t.run(each.format_spec), "a format")
            parts.append((value, "" if each.conversion < 0 else f"!{chr(each.conversion)}", spec))
        else:
            parts.append((t.run(each), "", ""))
    if all(is_constant(value) for value, _, _ in parts):
        return "".join(f"{{0{conversion}:{spec}}}".format(value) for value, conversion, spec in parts)
    return Text(tuple(parts))
