"""Which expressions of a module can only be scalars, built-in containers or its own objects, and so need no hook.

A name has a kind if everything that the module binds to it has, in whatever scope. Any ``self.name`` counts as a name.
"""

import ast
import enum
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from baracuda._standin.names import Names


class Kind(enum.Enum):
    SCALAR = enum.auto()  # a number or text
    CONTAINER = enum.auto()  # a list, dict or set, which may hold anything
    OWN = enum.auto()  # an instance of a class of this module that has no base


SCALAR, CONTAINER, OWN = Kind

_BUILTINS = dict.fromkeys(("bool", "chr", "float", "int", "len", "ord", "str"), SCALAR)
_BUILTINS |= dict.fromkeys(("dict", "list", "set", "sorted"), CONTAINER)
_DISPLAYS = ast.List | ast.ListComp | ast.Dict | ast.DictComp | ast.Set | ast.SetComp
_INDEX = ast.Constant(0)


def _key(node: ast.AST) -> str | None:
    if isinstance(node, ast.Attribute):
        return f".{node.attr}"
    return node.id if isinstance(node, ast.Name) else None


class Kinds:
    def __init__(self, tree: ast.AST, namespace: Mapping[str, Any], names: Names) -> None:
        self._names = names
        self._classes: dict[str, bool] = {}  # whether each is plain
        self._values: defaultdict[str, list[ast.expr | None]] = defaultdict(list)
        self._kinds: dict[str, Kind | None] = {}
        given: dict[ast.AST, ast.expr | None] = {}
        for node in ast.walk(tree):  # a statement comes before its targets
            given.update(self._assignments(node))
            if isinstance(getattr(node, "ctx", None), ast.Store) and (key := _key(node)):
                self._values[key].append(given.get(node))
            elif isinstance(name := getattr(node, "arg" if isinstance(node, ast.arg) else "name", None), str):
                self._values[getattr(node, "asname", None) or name].append(None)
                if isinstance(node, ast.ClassDef):
                    self._classes[name] = not (node.bases or node.keywords or node.decorator_list)
        # Each name is taken for what its first value is, until another of its values shows otherwise.
        for key, values in self._values.items():
            self._kinds[key] = None if key in namespace else self.of(values[0])
        while wrong := [
            key for key, kind in self._kinds.items() if kind and any(self.of(x) is not kind for x in self._values[key])
        ]:
            self._kinds |= dict.fromkeys(wrong)

    def _assignments(self, node: ast.AST) -> Iterator[tuple[ast.AST, ast.expr | None]]:
        if isinstance(node, ast.Assign):
            for target in node.targets:
                value = node.value
                if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
                    if not any(isinstance(each, ast.Starred) for each in (*target.elts, *value.elts)):
                        yield from zip(target.elts, value.elts, strict=False)
                else:
                    yield target, value
        elif isinstance(node, ast.AnnAssign | ast.NamedExpr):
            yield node.target, node.value
        elif isinstance(node, ast.AugAssign):
            yield node.target, ast.BinOp(node.target, node.op, node.value)
        elif isinstance(node, ast.For | ast.comprehension) and isinstance(node.iter, ast.Call):
            function = self._names.builtin(node.iter.func)
            if function == "range":
                yield node.target, _INDEX
            elif function == "enumerate" and isinstance(node.target, ast.Tuple) and node.target.elts:
                yield node.target.elts[0], _INDEX

    def of(self, node: ast.expr | None) -> Kind | None:
        match node:
            case ast.Constant(value=None):
                return None
            case ast.Constant() | ast.JoinedStr():
                return SCALAR
            case ast.Name(id=name):
                return self._kinds.get(name)
            case ast.Attribute(value=ast.Name(id="self"), attr=name):
                return self._kinds.get(f".{name}")
            case ast.UnaryOp(operand=operand):
                return SCALAR if self.of(operand) is SCALAR else None
            case ast.BinOp(left=ast.List(), op=ast.Mult(), right=count):
                return CONTAINER if self.of(count) is SCALAR else None
            case ast.BinOp(left=left, right=right):
                return SCALAR if self.of(right) is SCALAR and self.of(left) is SCALAR else None
            case ast.Call(func=function):
                return self._of_call(function)
        return CONTAINER if isinstance(node, _DISPLAYS) else None

    def _of_call(self, function: ast.expr) -> Kind | None:
        if isinstance(function, ast.Name) and self._classes.get(function.id):
            return OWN if len(self._values[function.id]) == 1 else None
        if self._names.takes_stand_ins(function) and self._names.package_of(function) == "math":
            return None if _key(function) in ("prod", ".prod", "sumprod", ".sumprod") else SCALAR
        return _BUILTINS.get(self._names.builtin(function) or "")

    def is_own_method(self, name: str) -> bool:
        """Whether an attribute by this name, of one of the module's own objects, is a function of the module's."""
        return self._names.is_function(name) and f".{name}" not in self._values
