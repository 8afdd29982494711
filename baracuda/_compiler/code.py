"""Writing IR a statement at a time."""

import contextlib
from collections.abc import Iterator
from typing import Any

from baracuda._compiler import ir
from baracuda._compiler.ir import Expression, Operand


class Code:
    """``known`` remembers expressions by any key, for as long as the block that they were made in is open."""

    def __init__(self) -> None:
        self.body: list[ir.Statement] = []
        self.known: dict[Any, Expression] = {}
        self._block = self.body
        self._count = 0

    def add(self, statement: ir.Statement) -> None:
        self._block.append(statement)

    def local(self, kind: ir.Type, prefix: str = "v", varying: bool = False) -> ir.Local:
        self._count += 1
        return ir.Local(kind, varying, f"{prefix}{self._count}")

    def let(self, value: Operand) -> Expression:
        """Compute a value here, once."""
        value = ir.index(value)
        if isinstance(value, ir.Literal | ir.Parameter):
            return value
        local = self.local(value.type, "j" if value.type is ir.INDEX else "v")
        self.add(ir.Declare(local, value))
        return local

    def variable(self, value: Expression, varying: bool = False) -> Expression:
        """Return something that can be assigned to. ``varying`` says whether lanes will come to differ in it."""
        local = self.local(value.type, "a")
        self.add(ir.Declare(local, value, mutable=True))
        return local

    def array(self, kind: ir.Type, length: int, shared: bool = False) -> ir.Local:
        local = self.local(ir.Pointer(kind), "shared" if shared else "b")
        self.add(ir.Declare(local, length=length, shared=shared))
        return local

    def assign(self, target: Expression, value: Operand) -> None:
        self.add(ir.Assign(target, ir.index(value)))

    @contextlib.contextmanager
    def _inside(self, block: list[ir.Statement]) -> Iterator[None]:
        outside = self._block, self.known
        self._block, self.known = block, dict(self.known)
        try:
            yield
        finally:
            self._block, self.known = outside

    @contextlib.contextmanager
    def loop(self, start: Operand, stop: Operand, step: Operand = 1, hint: str = "") -> Iterator[Expression]:
        loop = ir.Loop(self.local(ir.INDEX, "k"), ir.index(start), ir.index(stop), ir.index(step), hint)
        self.add(loop)
        with self._inside(loop.body):
            yield loop.counter

    @contextlib.contextmanager
    def when(self, condition: Expression | None) -> Iterator[None]:
        """With no condition, the statements simply run."""
        if condition is None:
            yield
            return
        branch = ir.Branch(condition)
        self.add(branch)
        with self._inside(branch.body):
            yield

    def otherwise(self) -> contextlib.AbstractContextManager[None]:
        """Use this straight after a ``when``."""
        branch = self._block[-1]
        assert isinstance(branch, ir.Branch)
        return self._inside(branch.otherwise)


def both(*conditions: Expression | None) -> Expression | None:
    """Return the conjunction of those that are not None."""
    result = None
    for condition in conditions:
        if condition is not None:
            result = condition if result is None else result & condition
    return result
