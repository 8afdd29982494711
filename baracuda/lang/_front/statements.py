"""The translation of each kind of statement."""

import ast
import importlib
from collections.abc import Callable

from baracuda._compiler import ir
from baracuda.lang._front import arrays, attributes, calls, loops, messages, operators, syntax
from baracuda.lang._front.expressions import OPERATORS, bind, branch, closure, in_order
from baracuda.lang._front.flow import Exit, Key
from baracuda.lang._front.interpreter import Interpreter, Loop, translates
from baracuda.lang._front.values import Array, Refusal, Unreachable, Value, constant, describe


@translates(ast.Pass, ast.Nonlocal, ast.Global)
def _nothing(t: Interpreter, node: ast.stmt) -> None:
    pass


@translates(ast.Expr)
def _expression(t: Interpreter, node: ast.Expr) -> None:
    t.run(node.value)


@translates(ast.Assign)
def _assign(t: Interpreter, node: ast.Assign) -> None:
    value = t.run(node.value)
    for target in node.targets:
        bind(t, target, _named(value, target))


def _named(value: Value, target: ast.expr) -> Value:
    """An array that was just declared takes the name of its variable, for errors to call it by."""
    if isinstance(value, Array) and not value.name and isinstance(target, ast.Name):
        return arrays.named(value, target.id)
    return value


@translates(ast.AnnAssign)
def _annotated(t: Interpreter, node: ast.AnnAssign) -> None:
    if node.value is not None:
        bind(t, node.target, _named(t.run(node.value), node.target))


@translates(ast.AugAssign)
def _update(t: Interpreter, node: ast.AugAssign) -> None:
    def updated(old: Value) -> Value:
        name, (old, operand) = OPERATORS[type(node.op)], in_order(t, [node.value], old)
        if not isinstance(old, Array):
            return operators.operate(t, name, old, operand, in_place=True)
        if old.space != "local" and not isinstance(node.target, ast.Subscript):  # it is nearly always a slip
            raise Refusal("every thread would update the whole array; index it, as in x[i] += 1, or write x[...] += 1")
        attributes.update(t, old, name, operand)
        return old

    match node.target:
        case ast.Name(name):
            t.write(name, updated(t.read(name)))
        case ast.Attribute(written, name):
            owner = t.run(written)
            attributes.assign_attribute(t, owner, name, updated(attributes.attribute(t, owner, name)))
        case ast.Subscript(written, index):
            owner, key = in_order(t, [written, index])
            latest, old = t.hold(owner), attributes.item(t, owner, key)
            new, owner = updated(old), latest(last=True)
            if not (isinstance(old, Array) and isinstance(owner, Array)):  # a view has been updated in place
                attributes.assign_item(t, owner, key, new)


@translates(ast.Delete)
def _delete(t: Interpreter, node: ast.Delete) -> None:
    for target in node.targets:
        if not isinstance(target, ast.Name) or (key := t.key_of(target.id)) not in t.variables:
            raise Refusal("a kernel can only delete its own variables")
        del t.variables[key]


@translates(ast.If)
def _if(t: Interpreter, node: ast.If) -> None:
    branch(t, node.test, lambda: t.run_all(node.body), lambda: t.run_all(node.orelse))


def _loop(
    t: Interpreter, node: ast.For | ast.While, run: Callable[[Callable[[Exit, Exit], None], list[Key]], None]
) -> None:
    frame, broke = t.frame, t.temporary("broke") if node.orelse else None

    def body(leave: Exit, again: Exit) -> None:
        frame.loops.append(Loop(leave, again, broke))
        try:
            t.run_all(node.body)
        finally:
            frame.loops.pop()

    if broke is not None:
        t.variables[broke] = False
    run(body, loops.keys_assigned(t, syntax.assigned_names([node])))
    if broke is not None:
        t.choose(t.variables.pop(broke), lambda: None, lambda: t.run_all(node.orelse))


@translates(ast.For)
def _for(t: Interpreter, node: ast.For) -> None:
    iterable = t.run(node.iter)

    def run(body: Callable[[Exit, Exit], None], assigned: list[Key]) -> None:
        def write(item: Value, leave: Exit, again: Exit) -> None:
            bind(t, node.target, item)
            body(leave, again)

        loops.for_each(t, iterable, write, assigned)

    _loop(t, node, run)


@translates(ast.While)
def _while(t: Interpreter, node: ast.While) -> None:
    def run(body: Callable[[Exit, Exit], None], assigned: list[Key]) -> None:
        def write(leave: Exit, again: Exit) -> None:
            branch(t, node.test, lambda: None, lambda: t.jump(leave))
            body(leave, again)

        loops.repeat(t, write, assigned)

    _loop(t, node, run)


@translates(ast.Break)
def _break(t: Interpreter, node: ast.Break) -> None:
    loop = t.frame.loops[-1]
    if loop.broke is not None:
        t.variables[loop.broke] = True
    t.jump(loop.leave)


@translates(ast.Continue)
def _continue(t: Interpreter, node: ast.Continue) -> None:
    t.jump(t.frame.loops[-1].again)


@translates(ast.Return)
def _return(t: Interpreter, node: ast.Return) -> None:
    value = None if node.value is None else t.run(node.value)
    if t.frame.end is not None:
        calls.leave(t, value)
    if value is not None:
        raise Refusal(f"a kernel cannot return {describe(value)}; write its results to an array")
    _stop(t)


def _stop(t: Interpreter) -> None:
    t.builder.add(ir.Return())
    raise Unreachable


@translates(ast.Assert)
def _assert(t: Interpreter, node: ast.Assert) -> None:
    def failed() -> None:
        text = f"assert {ast.unparse(node.test)} failed"
        messages.fail(t, AssertionError, text if node.msg is None else t.run(node.msg), text)

    if __debug__:
        branch(t, node.test, lambda: None, failed)


@translates(ast.Raise)
def _raise(t: Interpreter, node: ast.Raise) -> None:
    if node.exc is None:
        raise Refusal("a kernel has no exception to raise again")
    called = node.exc if isinstance(node.exc, ast.Call) else ast.Call(node.exc, [], [])
    error = constant(t.run(called.func), "the class of an exception")
    if not (isinstance(error, type) and issubclass(error, Exception)) or len(called.args) > 1 or called.keywords:
        raise Refusal("a kernel can raise a class of exception, with at most one argument")
    messages.fail(t, error, t.run(called.args[0]) if called.args else error.__name__, ast.unparse(node.exc))
    _stop(t)


@translates(ast.FunctionDef)
def _define(t: Interpreter, node: ast.FunctionDef) -> None:
    decorators = [t.run(each) for each in node.decorator_list]
    function = closure(t, node)
    for decorator in reversed(decorators):
        function = t.call(decorator, function)
    t.write(node.name, function)


@translates(ast.Import)
def _import(t: Interpreter, node: ast.Import) -> None:
    for alias in node.names:
        module, package = importlib.import_module(alias.name), alias.name.partition(".")[0]
        t.write(alias.asname or package, module if alias.asname else importlib.import_module(package))


@translates(ast.ImportFrom)
def _import_from(t: Interpreter, node: ast.ImportFrom) -> None:
    package = t.frame.function.object.__globals__.get("__package__")
    module = importlib.import_module("." * node.level + (node.module or ""), package)
    for alias in node.names:
        t.write(alias.asname or alias.name, attributes.attribute(t, module, alias.name))
