"""Comparing compiled functions with what Python makes of them."""

import inspect
import itertools

import numpy as np
import pytest

import baracuda as bc
from baracuda import lang
from baracuda.errors import KernelCompileError
from baracuda.lang._front.interpreter import Request
from baracuda.lang._front.translate import translate_kernel
from baracuda.lang._targets.protocol import Dialect

TYPES = (
    np.bool_,
    np.int8,
    np.uint8,
    np.int32,
    np.uint32,
    np.int64,
    np.float16,
    np.float32,
    np.float64,
    bool,
    int,
    float,
)
EVERYTHING = Dialect("the test", frozenset({"warps", "pointers"}))


def type_number(value):
    for number, kind in enumerate(TYPES):
        if isinstance(value, kind):
            return number
    return -1


@bc.kernel
def evaluate(functions, values, types, *columns):
    i = lang.global_index()
    if i < columns[0].size:
        arguments = [column[i] for column in columns]
        for k, function in enumerate(functions):
            result = function(*arguments)
            values[k, i], types[k, i] = result, type_number(result)


def assert_like_python(functions, *samples, rtol=0.0):
    """Each function must give Python's value and type, for every combination of the samples. One kernel runs all."""
    rows = list(itertools.product(*samples))
    columns = [bc.asarray(np.array(column)) for column in zip(*rows, strict=True)]
    values, types = bc.zeros((len(functions), len(rows))), bc.zeros((len(functions), len(rows)), np.int32)
    evaluate.launch(len(rows))(tuple(functions), values, types, *columns)
    for function, got, got_types in zip(functions, values.get(), types.get(), strict=True):
        with np.errstate(all="ignore"):
            wanted = [function(*row) for row in rows]
        where = f"{function.__name__} at line {function.__code__.co_firstlineno}"
        np.testing.assert_allclose(got, [float(each) for each in wanted], rtol=rtol, atol=0, err_msg=where)
        assert [TYPES[each] for each in got_types] == [type(each) for each in wanted], where


def translate(function, *arguments, dialect=EVERYTHING, checked=True):
    """Run the front end alone."""
    return translate_kernel(function, arguments, frozenset(), Request(dialect, checked)).translation


def assert_refused(function, *arguments, match, dialect=EVERYTHING):
    """The error must point at the line that ends with ``# here``, or else at the function's last."""
    with pytest.raises(KernelCompileError, match=match) as caught:
        translate(function, *arguments, dialect=dialect)
    lines, first = inspect.getsourcelines(function)
    marked = next((n for n, line in enumerate(lines) if line.rstrip().endswith("# here")), len(lines) - 1)
    assert (caught.value.filename, caught.value.lineno) == (function.__code__.co_filename, first + marked)
    assert lines[marked].strip() in str(caught.value)
