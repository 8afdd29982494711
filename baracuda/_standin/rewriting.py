"""Puts hooks into the user's code, wherever a value may pass between it and a library.

With ``H`` for ``hooks``:

    lib.f(x)        H.finish(H.prepare(lib.f, x)())
    own.method(x)   H.callee(own.method)(x)
    a[key]          H.target(a)[key], as also for ``a[key] = x`` and ``a.name = x``
    a = x * y       a = H.finish(x * y)
    a += x          a += H.operand(a, x)
    return x        return H.result(x)
    map(f, xs)      map(H.mapped(f), xs)
    time.time()     H.clock(time.time)()
    type(x)         H.type_of(type, x)

Every new node has the position of the one that it replaces, so tracebacks and debuggers show the user's own text. A
hook is left out, or guarded by a test of a type, where it plainly has nothing to do (see ``kinds``). If that
judgement is wrong, a library is given a stand-in, which is still an array-like.
"""

import ast
import contextlib
import sys
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

import numpy as np

from baracuda._standin.kinds import CONTAINER, OWN, SCALAR, Kinds
from baracuda._standin.names import Names
from baracuda._standin.ownership import HOOKS

_Node = TypeVar("_Node", bound=ast.AST)

_COMMON_METHODS = frozenset(name for cls in (list, dict, set, str, np.ndarray) for name in dir(cls))
_GRIDS = ("mgrid", "ogrid", "r_", "c_")
_HOLDERS_OF_DATA = ("data", "values")
_MAPS = ("map", "starmap", "reduce")
_CLOCKS = frozenset(
    name + unit for name in ("time", "perf_counter", "monotonic", "process_time") for unit in ("", "_ns")
) | {"default_timer", "now"}
_RETURNED = "__baracuda_returned__"
_MAX_REPEATED_NODES = 40
_EXTRA_FRAMES = 20_000


def rewrite(tree: _Node, namespace: Mapping[str, Any]) -> _Node:
    """``namespace`` has the names that earlier code, such as a notebook's other cells, has bound."""
    with room_to_recurse():
        names = Names(tree, namespace)
        return _Rewriter(names, Kinds(tree, namespace, names)).visit(tree)


@contextlib.contextmanager
def room_to_recurse() -> Iterator[None]:
    """Each level of an expression takes a few frames to rewrite, and the hooks then add levels to compile."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(limit + _EXTRA_FRAMES)
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)


def _at(place: ast.AST, node: _Node) -> _Node:
    return ast.copy_location(node, place)


def _hook(name: str, place: ast.AST) -> ast.expr:
    return _at(place, ast.Attribute(_at(place, ast.Name(HOOKS, ast.Load())), name, ast.Load()))


def _call(name: str, place: ast.AST, *args: ast.expr) -> ast.Call:
    return _at(place, ast.Call(_hook(name, place), list(args), []))


def _has_type_in(value: ast.expr, types: str) -> ast.expr:
    return _at(value, ast.Compare(_call("type", value, value), [ast.In()], [_hook(types, value)]))


def _names_of(key: ast.AST) -> list[ast.Name] | None:
    """Return the names in a key, if it can hold an array only by way of one of them."""
    if isinstance(key, ast.Name):
        return [key]
    if isinstance(key, ast.Constant | ast.Slice | ast.JoinedStr | ast.operator | ast.unaryop | ast.expr_context):
        return None if any(isinstance(each, ast.NamedExpr) for each in ast.walk(key)) else []
    if not isinstance(key, ast.Tuple | ast.BinOp | ast.UnaryOp):
        return None
    parts = [_names_of(each) for each in ast.iter_child_nodes(key)]
    return None if None in parts else [name for part in parts for name in part or ()]


def _is_path(node: ast.expr) -> bool:
    """Whether this is like ``a.b[i]``, with no call that might bind a name."""
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return isinstance(node, ast.Name)


def _can_repeat(node: ast.expr) -> bool:
    """Whether an expression may stand in both branches of a condition, which must not double at every level."""
    nodes = ast.walk(node)
    for _ in range(_MAX_REPEATED_NODES):
        each = next(nodes, None)
        if each is None:
            return True
        if isinstance(each, ast.Lambda | ast.comprehension | ast.NamedExpr):
            break
    return False


class _Rewriter(ast.NodeTransformer):
    def __init__(self, names: Names, kinds: Kinds) -> None:
        self._names = names
        self._kinds = kinds
        self._inherits = False  # whether ``self`` may be of a library's class

    def _visit_fields(self, node: _Node, *fields: str) -> _Node:
        for field in fields:
            value = getattr(node, field)
            if isinstance(value, list):
                setattr(node, field, [None if each is None else self.visit(each) for each in value])
            elif value is not None:
                setattr(node, field, self.visit(value))
        return node

    # Annotations may be kept as text, so they stay as they are written.

    def visit_arg(self, node: ast.arg) -> ast.AST:
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        return self._visit_fields(node, "target", "value")

    def visit_TypeAlias(self, node: ast.AST) -> ast.AST:
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> ast.AST:
        return node if self._names.is_compiled(node) else self._visit_fields(node, "args", "body", "decorator_list")

    visit_AsyncFunctionDef = visit_FunctionDef

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        if self._names.is_compiled(node):
            return node
        outer, self._inherits = self._inherits, bool(node.bases)
        self._visit_fields(node, "body", "decorator_list")
        self._inherits = outer
        return node

    def visit_Lambda(self, node: ast.Lambda) -> ast.AST:
        if not self._names.is_compiled(node):
            self.generic_visit(node)
            node.body = _call("result", node.body, node.body)
        return node

    def visit_Return(self, node: ast.Return) -> ast.AST:
        is_scalar = self._kinds.of(node.value) is SCALAR
        self.generic_visit(node)
        value = node.value
        if value is not None and not is_scalar and not isinstance(value, ast.Constant):
            name = value if isinstance(value, ast.Name) else _at(value, ast.Name(_RETURNED, ast.Load()))
            first = (
                value
                if name is value
                else _at(value, ast.NamedExpr(_at(value, ast.Name(_RETURNED, ast.Store())), value))
            )
            node.value = _at(value, ast.IfExp(_has_type_in(first, "atoms"), name, _call("result", value, name)))
        return node

    def visit_Yield(self, node: ast.Yield) -> ast.AST:
        self.generic_visit(node)
        if node.value is not None:
            node.value = _call("result", node.value, node.value)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        function = node.func
        direct = self._names.takes_stand_ins(function)
        is_plain = self._kinds.of(node) is OWN or self._is_plain_method(function)
        self.generic_visit(node)
        if isinstance(function, ast.Name) and function.id == "type" and len(node.args) == 1 and not node.keywords:
            return node if isinstance(node.args[0], ast.Starred) else _call("type_of", node, function, node.args[0])
        name = getattr(function, "attr", getattr(function, "id", None))
        if name in _MAPS and direct and node.args and not isinstance(node.args[0], ast.Starred):
            node.args[0] = _call("mapped", node.args[0], node.args[0])
        if name in _CLOCKS and self._names.package_of(function) in ("time", "timeit", "datetime"):
            node.func = _call("clock", node, function)
            return node
        if direct or is_plain:
            return node
        if isinstance(function, ast.Attribute) and function.end_lineno not in (None, node.lineno):
            # Python reports a call in a chain of several lines at its method's name.
            node.lineno = function.end_lineno or node.lineno
            node.col_offset = max((function.end_col_offset or 0) - len(function.attr), 0)
        if self._is_probably_direct(function):
            node.func = _call("callee", node, node.func)
            return node
        prepared = _at(node, ast.Call(_hook("prepare", node), [node.func, *node.args], node.keywords))
        return _call("finish", node, _at(node, ast.Call(prepared, [], [])))

    def _is_plain_method(self, method: ast.expr) -> bool:
        if not isinstance(method, ast.Attribute):
            return False
        kind = self._kinds.of(method.value)
        is_own = kind is OWN or (not self._inherits and getattr(method.value, "id", None) == "self")
        return kind is CONTAINER or (is_own and self._kinds.is_own_method(method.attr))

    def _is_probably_direct(self, function: ast.expr) -> bool:
        if isinstance(function, ast.Attribute):
            common = function.attr in _COMMON_METHODS or function.attr in self._names.defined
            return function.attr == "resize" or (common and self._names.package_of(function) is None)
        return self._names.package_of(function) is None

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        if self._kinds.of(node.value) is CONTAINER:
            return self.generic_visit(node)
        names = _names_of(node.slice)
        by_text = isinstance(node.slice, ast.Constant) and isinstance(node.slice.value, str)
        is_grid = getattr(node.value, "attr", getattr(node.value, "id", None)) in _GRIDS
        is_path = _is_path(node.value)
        if names:
            names = [name for name in names if self._kinds.of(name) is not SCALAR]
        self.generic_visit(node)
        value = node.value
        hooked = _call("target", value, value)
        if isinstance(node.ctx, ast.Store) or by_text:
            guarded = isinstance(value, ast.Name)
            node.value = _at(value, ast.IfExp(_has_type_in(value, "plain"), value, hooked)) if guarded else hooked
        elif isinstance(node.ctx, ast.Del) or (names == [] and not is_grid):
            pass
        elif names is None or is_grid or not (is_path and _can_repeat(value)):
            node.value = hooked
        else:
            tests = [_has_type_in(name, "atoms") for name in {name.id: name for name in names}.values()]
            test = tests[0] if len(tests) == 1 else _at(value, ast.BoolOp(ast.And(), tests))
            node.value = _at(value, ast.IfExp(test, value, hooked))
        return node

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        """Arithmetic on a library's ndarray gives another, which would never reach the device by itself."""
        is_plain = self._kinds.of(node.value) is not None
        self.generic_visit(node)
        value = node.value
        is_new = isinstance(value, ast.BinOp) or getattr(value, "attr", None) in _HOLDERS_OF_DATA
        if is_new and not is_plain and not isinstance(node.targets[0], ast.Subscript):
            node.value = _call("finish", value, value)
        return node

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        is_scalar = self._kinds.of(node.value) is SCALAR
        root: ast.expr = node.target
        while isinstance(root, ast.Attribute | ast.Subscript):
            root = root.value
        if isinstance(node.target, ast.Attribute):  # it is read as well as set
            self.generic_visit(node.target)
            self._visit_fields(node, "value")
        else:
            self.generic_visit(node)
        value = node.value
        if isinstance(root, ast.Name) and not is_scalar:
            holder = _at(root, ast.Name(root.id, ast.Load()))
            node.value = _call("operand", value, holder, value)
            if _can_repeat(value):
                node.value = _at(value, ast.IfExp(_has_type_in(holder, "plain"), value, node.value))
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Store) and (self._inherits or getattr(node.value, "id", None) != "self"):
            node.value = _call("target", node.value, node.value)
        return node
