"""What a random program should do: NumPy runs it, and refuses one whose answer NumPy does not fix."""

import ast
import contextlib
import functools
import re

import numpy as np

from tests.programs import rounding, twins
from tests.programs.sharing import Unshared

_LARGEST = 1e6
_ITEM_ASSIGNMENT = re.compile(r"\] \S?= ")
_ARRAYS = np.ndarray | np.generic


class Unspecified(Exception):
    """The result would depend on the order of a sum, or on the platform."""


def data(seed, shape, dtype, whole=True):
    """Return a program's input: small numbers, which are whole unless they are floats and ``whole`` is false."""
    rng = np.random.default_rng(seed)
    if np.dtype(dtype).kind == "f" and not whole:
        return np.asarray(rng.normal(size=shape), dtype)
    low, high = {"b": (0, 2), "u": (0, 9)}.get(np.dtype(dtype).kind, (-4, 5))
    return np.asarray(rng.integers(low, high, shape), dtype)


def strides(array):
    """Return those that matter. They decide whether a later ``reshape`` gives a view."""
    return [stride for stride, n in zip(array.strides, array.shape, strict=True) if n > 1 and array.size]


def _is_float(value):
    return isinstance(value, _ARRAYS) and value.dtype.kind == "f"


def _whole_sum(function, arguments, options):
    """Any order of additions gives one answer if the terms are whole and their magnitudes add up to a whole float."""
    if any(np.any(each % 1) for each in arguments if _is_float(each)):
        raise Unspecified
    bound = np.max(rounding.magnitude(function, arguments, options), initial=0)
    result = function(*arguments, **options)
    if _is_float(result) and bound >= 2 ** np.finfo(result.dtype).nmant:
        raise Unspecified
    return result


class _NumPy:
    """NumPy and the twins of our libraries. It raises where another right implementation could cast otherwise."""

    def __getattr__(self, name):
        return twins.MODULES.get(name) or getattr(np, name)

    def astype(self, x, dtype):
        if x.dtype.kind == "f" and np.dtype(dtype).kind in "iu":
            limits = np.iinfo(dtype)
            if not np.all((x >= max(limits.min, -60000)) & (x <= min(limits.max, 60000))):
                raise Unspecified
        return x.astype(dtype)


@contextlib.contextmanager
def raises(error):
    try:
        yield
    except error:
        return
    raise Unspecified(f"there was no {error.__name__}")


class _CopyBeforeWriting(ast.NodeTransformer):
    """NumPy overlooks some overlaps between an assignment's target and its value or key. We promise not to."""

    @staticmethod
    def _copied(node):
        if isinstance(node, ast.Slice | ast.Tuple | ast.Constant):
            return node
        return ast.copy_location(ast.Call(ast.copy_location(ast.Name("_copied", ast.Load()), node), [node], []), node)

    def visit_Assign(self, node):
        if isinstance(node.targets[0], ast.Subscript):
            node.value = self._copied(node.value)
        self.visit(node.targets[0])
        return node

    def visit_Call(self, node):
        return node  # it holds no assignment, and walking it would take a tenth of a program's time

    def visit_Subscript(self, node):
        if isinstance(node.ctx, ast.Store):
            if isinstance(node.slice, ast.Tuple):
                node.slice.elts = list(map(self._copied, node.slice.elts))
            node.slice = self._copied(node.slice)
        return node


@functools.lru_cache(1024)
def _compile(statement):
    tree = _CopyBeforeWriting().visit(ast.parse(statement)) if _ITEM_ASSIGNMENT.search(statement) else statement
    return compile(tree, "<program>", "exec")


_compile_expression = functools.lru_cache(256)(lambda source: compile(source, "<expression>", "eval"))


class Model:
    """The state of a program so far. All sums in an exact program have one answer, whatever their order.

    ``logged`` are a device's results of the program's rounded calls: see ``rounding``.
    """

    def __init__(self, exact, logged=None):
        self.exact = exact
        self._logged = None if logged is None else iter(logged)
        self._xp = rounding.Intercepted(_NumPy(), self._call)
        self.rewind([])

    def rewind(self, statements, checked=True):
        """Start again, and run these statements. Raises if one of them is not valid."""
        self.statements = []
        self.reads = []
        self.names = {
            **{"xp": self._xp, "data": data, "raises": raises, "strides": strides, "synchronize": lambda: None},
            **{"reduce_by": twins.reduce_by, "add_twice": twins.add_twice, "consume": Unshared},
            "read": lambda value: self.reads.append(np.array(value)),
            "share": lambda array: array[...],
            "adopt": lambda consumer: consumer.foreign[...],
            "borrow": lambda array: contextlib.nullcontext(array[...]),
            "_copied": lambda value: value.copy() if isinstance(value, np.ndarray) else value,
        }
        for statement in statements:
            self._run(statement, checked)

    @property
    def arrays(self):
        return {name: value for name, value in self.names.items() if isinstance(value, _ARRAYS)}

    @property
    def consumers(self):
        return [name for name, value in self.names.items() if type(value) is Unshared]

    def evaluate(self, expression):
        with np.errstate(all="ignore"):
            return eval(_compile_expression(expression), self.names)

    def _call(self, name, function, *arguments, **options):
        whole = self.exact and name in rounding.SUMS
        if self._logged is None:
            return _whole_sum(function, arguments, options) if whole else function(*arguments, **options)
        actual = next(self._logged)
        if whole or actual.dtype.kind not in "fc":
            return function(*arguments, **options)
        expected = rounding.reference(name, function, arguments, options)  # before ``out`` changes an operand
        result = function(*arguments, **options)
        rounding.check(name, actual, result, *expected)
        if not isinstance(result, np.ndarray):
            return actual[()]
        result[...] = actual
        return result

    def _run(self, statement, checked=True):
        with np.errstate(all="ignore"):
            exec(_compile(statement), self.names)
        for value in self.arrays.values() if checked else ():
            if value.dtype.kind in "fc" and not float(np.abs(value).max(initial=0)) < _LARGEST:
                raise Unspecified  # infinities and NaNs spread, and would hide other differences
            if not value.flags.aligned:
                raise Unspecified  # we refuse such a view
        self.statements.append(statement)

    def accept(self, statement):
        """Run a statement, and return whether it was valid. If it was not, it leaves no trace."""
        try:
            self._run(statement)
        except INVALID:
            self.rewind(self.statements, checked=False)
            return False
        return True


INVALID = (Unspecified, IndexError, NameError, OverflowError, TypeError, ValueError)
