"""What a random program should do: NumPy runs it, and refuses one whose answer NumPy does not fix."""

import ast
import contextlib
import functools

import numpy as np

_LARGEST = 1e6


class Unspecified(Exception):
    """The result would depend on the order of a sum, or on the platform."""


def data(seed, shape, dtype, whole=True):
    """Return a program's input: small numbers, which are whole unless they are floats and ``whole`` is false."""
    rng = np.random.default_rng(seed)
    if np.dtype(dtype).kind == "f" and not whole:
        return np.asarray(rng.normal(size=shape), dtype)
    low, high = {"b": (0, 2), "u": (0, 9)}.get(np.dtype(dtype).kind, (-4, 5))
    return np.asarray(rng.integers(low, high, shape), dtype)


def _require_exact(dtype, bound, *operands):
    """Any order of additions gives one answer if the terms are whole and their magnitudes add up to a whole float."""
    if dtype.kind != "f":
        return
    if np.max(bound, initial=0) >= 2 ** np.finfo(dtype).nmant or any(np.any(x % 1) for x in operands):
        raise Unspecified


def _magnitude(x):
    return np.abs(np.asarray(x, np.float64))


class ExactNumPy:
    """NumPy, except that it raises where another right implementation could give another answer."""

    def __getattr__(self, name):
        return getattr(np, name)

    def sum(self, x, axis=None, keepdims=False):
        _require_exact(x.dtype, _magnitude(x).sum(axis), x)
        return np.sum(x, axis, keepdims=keepdims)

    def cumsum(self, x, axis):
        _require_exact(x.dtype, _magnitude(x).sum(axis), x)
        return np.cumsum(x, axis)

    def matmul(self, a, b):
        _require_exact(np.result_type(a, b), _magnitude(a) @ _magnitude(b), a, b)
        return np.matmul(a, b)

    def astype(self, x, dtype):
        if x.dtype.kind == "f" and np.dtype(dtype).kind in "iu":
            limits = np.iinfo(dtype)
            if not np.all((x >= max(limits.min, -60000)) & (x <= min(limits.max, 60000))):
                raise Unspecified
        return x.astype(dtype)


class _CopyBeforeWriting(ast.NodeTransformer):
    """NumPy overlooks some overlaps between an assignment's target and its value or key. We promise not to."""

    @staticmethod
    def _copied(node):
        return ast.Call(ast.Name("_copied", ast.Load()), [node], [])

    def visit_Assign(self, node):
        if isinstance(node.targets[0], ast.Subscript):
            node.value = self._copied(node.value)
        return self.generic_visit(node)

    def visit_Subscript(self, node):
        if isinstance(node.ctx, ast.Store) and isinstance(node.slice, ast.Name):
            node.slice = self._copied(node.slice)
        return node


@functools.lru_cache(1024)
def _compile(statement):
    return compile(ast.fix_missing_locations(_CopyBeforeWriting().visit(ast.parse(statement))), "<program>", "exec")


def _poke(array, value):
    array[...] = value


class Model:
    """The state of a program so far. In an inexact program only the shapes and dtypes mean anything."""

    def __init__(self, exact):
        self.exact = exact
        self.rewind([])

    def rewind(self, statements):
        """Start again, and run these statements. Raises if one of them is not valid."""
        self.statements = []
        self.reads = []
        self.names = {
            "xp": ExactNumPy() if self.exact else np,
            "data": data,
            "read": lambda value: self.reads.append(np.array(value)),
            "synchronize": lambda: None,
            "share": lambda array: array[...],
            "poke": _poke,
            "borrow": lambda array: contextlib.nullcontext(array[...]),
            "_copied": lambda value: value.copy() if isinstance(value, np.ndarray) else value,
        }
        for statement in statements:
            self._run(statement)

    @property
    def arrays(self):
        return {name: value for name, value in self.names.items() if isinstance(value, np.ndarray | np.generic)}

    def evaluate(self, expression):
        with np.errstate(all="ignore"):
            return eval(expression, self.names)

    def _run(self, statement):
        with np.errstate(all="ignore"):
            exec(_compile(statement), self.names)
        for value in self.arrays.values():
            if value.dtype.kind in "fc" and not np.abs(value).astype(float).max(initial=0) < _LARGEST:
                raise Unspecified  # infinities and NaNs spread, and would hide other differences
        self.statements.append(statement)

    def accept(self, statement):
        """Run a statement, and return whether it was valid. If it was not, it leaves no trace."""
        try:
            self._run(statement)
        except INVALID:
            self.rewind(self.statements)
            return False
        return True


INVALID = (Unspecified, IndexError, NameError, OverflowError, TypeError, ValueError)
