"""Removing what a kernel computes and never uses, of which variables at the ends of branches make much."""

from collections.abc import Iterator

from baracuda._compiler import ir
from baracuda.lang._front.builder import negation

# The rest of ``lang::`` is kept even if its result is not used.
PURE = {"lang::fma", "lang::bit_cast"}


def parts(code: ir.Expression) -> Iterator[ir.Expression]:
    """Yield an expression and all that is in it."""
    pending = [code]
    while pending:
        yield (code := pending.pop())
        match code:
            case ir.Binary():
                pending += code.left, code.right
            case ir.Select():
                pending += code.condition, code.chosen, code.otherwise
            case ir.Call():
                pending += code.arguments
            case ir.Element():
                pending += code.array, code.offset
            case ir.Reinterpret():
                pending += code.memory, code.offset


def operands(statement: ir.Statement) -> list[ir.Expression]:
    """Return the expressions that a statement itself reads."""
    match statement:
        case ir.Declare():
            return [] if statement.value is None else [statement.value]
        case ir.Assign():
            return [statement.value] if isinstance(statement.target, ir.Local) else [statement.target, statement.value]
        case ir.Evaluate():
            return [statement.call]
        case ir.Loop():
            return [statement.start, statement.stop, statement.step]
        case ir.Branch():
            return [statement.condition]
        case ir.Fail():
            return [statement.site, statement.first, statement.second]
        case ir.Print():
            return [statement.site, *statement.values]
        case ir.Return(value) if value is not None:
            return [value]
    return []


def walk(block: list[ir.Statement]) -> Iterator[ir.Statement]:
    for statement in block:
        yield statement
        for inner in _blocks(statement):
            yield from walk(inner)


def expressions(block: list[ir.Statement]) -> Iterator[ir.Expression]:
    return (part for statement in walk(block) for code in operands(statement) for part in parts(code))


def _blocks(statement: ir.Statement) -> list[list[ir.Statement]]:
    if isinstance(statement, ir.Branch):
        return [statement.body, statement.otherwise]
    return [statement.body] if isinstance(statement, ir.Loop | ir.Repeat) else []


def _only_sets(statement: ir.Statement) -> ir.Local | None:
    """Return the local, if setting it is all that a statement does."""
    if isinstance(statement, ir.Assign):
        return statement.target if isinstance(statement.target, ir.Local) else None
    if not isinstance(statement, ir.Declare):
        return None
    calls = (part.function for code in operands(statement) for part in parts(code) if isinstance(part, ir.Call))
    return None if any(name.startswith("lang::") and name not in PURE for name in calls) else statement.local


def prune(body: list[ir.Statement], wanted: tuple[ir.Expression, ...] = ()) -> None:
    setters: dict[int, list[ir.Statement]] = {}
    around: dict[int, ir.Statement | None] = {}
    pending: list[ir.Statement] = [ir.Evaluate(each) for each in wanted]

    def survey(block: list[ir.Statement], outer: ir.Statement | None) -> None:
        for statement in block:
            around[id(statement)] = outer
            if (local := _only_sets(statement)) is not None:
                setters.setdefault(id(local), []).append(statement)
            elif not isinstance(statement, ir.Branch | ir.Loop):
                pending.append(statement)
            for inner in _blocks(statement):
                survey(inner, statement)

    survey(body, None)
    kept: dict[int, ir.Statement] = {}
    while pending:
        if id(statement := pending.pop()) not in kept:
            kept[id(statement)] = statement
            if (outer := around.get(id(statement))) is not None:
                pending.append(outer)
            for code in operands(statement):
                for part in parts(code):
                    pending += setters.pop(id(part), ())

    def sweep(block: list[ir.Statement]) -> None:
        block[:] = [statement for statement in block if id(statement) in kept]
        for statement in block:
            for inner in _blocks(statement):
                sweep(inner)
            if isinstance(statement, ir.Branch) and not statement.body:
                statement.condition = negation(statement.condition)
                statement.body, statement.otherwise = statement.otherwise, []

    sweep(body)
