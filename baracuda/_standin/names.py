"""What the text of a module says about its names, whatever their scope."""

import ast
import builtins
from collections import defaultdict
from collections.abc import Mapping
from types import FunctionType, ModuleType
from typing import Any

from baracuda._standin.ownership import TAKE_STAND_INS, WANT_BUFFERS

# These compile a function from its bytecode, in which they would not understand the hooks.
_COMPILERS = frozenset(("numba", "cupy", "cupyx", "triton", "warp", "taichi"))
_COMPILING_NAMES = {"baracuda": ("vectorize", "kernel"), "torch": ("compile",)}

_FUNCTION = "<function>"
_OTHER = "<other>"


class Names:
    def __init__(self, tree: ast.AST, namespace: Mapping[str, Any]) -> None:
        self._namespace = namespace
        self._bindings: defaultdict[str, set[str]] = defaultdict(set)  # to the packages of imports, or the two above
        self.defined: set[str] = set()  # functions, methods and classes
        calls = []
        for node in ast.walk(tree):
            self._bind(node)
            if isinstance(node, ast.Call):
                calls.append(node)
        self._compiled: set[Any] = {
            argument.id if isinstance(argument, ast.Name) else argument
            for call in calls
            if self._is_compiler(call.func)
            for argument in call.args
        }

    def _bind(self, node: ast.AST) -> None:
        if isinstance(node, ast.Name):
            if not isinstance(node.ctx, ast.Load):
                self._bindings[node.id].add(_OTHER)
        elif isinstance(node, ast.arg):
            self._bindings[node.arg].add(_OTHER)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            self.defined.add(node.name)
            plain = not node.decorator_list and not isinstance(node, ast.ClassDef)
            self._bindings[node.name].add(_FUNCTION if plain else _OTHER)
        elif isinstance(node, ast.Import):
            for alias in node.names:
                package = alias.name.partition(".")[0]
                self._bindings[alias.asname or package].add(package)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                self._bindings[alias.asname or alias.name].add("." if node.level else (node.module or "").split(".")[0])

    def package_of(self, expression: ast.expr) -> str | None:
        """Return the package from which the first name of ``a.b().c`` was imported, if it was."""
        while isinstance(expression, ast.Attribute | ast.Call):
            expression = expression.value if isinstance(expression, ast.Attribute) else expression.func
        if not isinstance(expression, ast.Name):
            return None
        if bindings := self._bindings.get(expression.id):
            return min(bindings - {_FUNCTION, _OTHER}, default=None)
        known = self._namespace.get(expression.id)
        if type(known) is ModuleType:
            return known.__name__.partition(".")[0]
        return str(known.__module__).partition(".")[0] if type(known) in (FunctionType, type) else None

    def takes_stand_ins(self, function: ast.expr) -> bool:
        """Whether this is a function of the module's own, a builtin, or from a tolerant part of Python."""
        name = function.value if isinstance(function, ast.Attribute) else function
        if not isinstance(name, ast.Name):
            return False
        bindings = self._bindings.get(name.id, set())
        if len(bindings) <= 1 and self.package_of(name) in TAKE_STAND_INS:
            return True
        if name is not function:
            return False
        if bindings or name.id in self._namespace:
            return self.is_function(name.id)
        return hasattr(builtins, name.id) and getattr(builtins, name.id) not in WANT_BUFFERS

    def builtin(self, expression: ast.expr) -> str | None:
        """Return the name, if this is one that nothing here binds."""
        name = getattr(expression, "id", None)
        return None if name in self._bindings or name in self._namespace else name

    def is_function(self, name: str) -> bool:
        """Whether only definitions of functions or methods, with no decorator, bind this."""
        return self._bindings.get(name) == {_FUNCTION}

    def _is_compiler(self, expression: ast.expr) -> bool:
        package = self.package_of(expression)
        while isinstance(expression, ast.Call):
            expression = expression.func
        name = getattr(expression, "attr", getattr(expression, "id", None))
        return package in _COMPILERS or name in _COMPILING_NAMES.get(package or "", ())

    def is_compiled(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | ast.Lambda) -> bool:
        """Whether a definition is given to a compiler, such as Numba."""
        if isinstance(node, ast.Lambda):
            return node in self._compiled
        return node.name in self._compiled or any(map(self._is_compiler, node.decorator_list))
