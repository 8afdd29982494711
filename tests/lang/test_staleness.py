"""A launch must run what Python would run now, whatever has been edited or replaced since the last."""

import collections
import dataclasses
import importlib
import sys

import pytest

import baracuda as bc
from baracuda.errors import KernelCompileError
from baracuda.lang._front.interpreter import Request
from baracuda.lang._front.translate import translate_kernel
from tests.lang.support import EVERYTHING

MODULE = """
import baracuda as bc

def value():
    return {}

@bc.kernel
def put(x):
    x[0] = value() * {}
"""


def test_a_module_that_is_edited(on_cpu, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    file, x = tmp_path / "edited_kernels.py", bc.zeros(1)
    file.write_text(MODULE.format(2, 3))
    module = importlib.import_module(file.stem)
    try:
        file.write_text(MODULE.format(50, 70))
        module.put[1, 1](x)
        assert x[0] == 6
        importlib.reload(module).put[1, 1](x)
        assert x[0] == 3500

        file.write_text(MODULE.format(100, 100).replace("@bc.kernel", ""))
        importlib.reload(module)
        file.write_text(MODULE.format(1000, 1000).replace("@bc.kernel", ""))
        with pytest.raises(KernelCompileError, match="has changed since 'put' was defined"):
            bc.kernel(module.put)[1, 1](x)
    finally:
        del sys.modules[file.stem]


@dataclasses.dataclass
class Box:
    side: float

    def area(self):
        return self.side * self.side

    def __neg__(self):
        return Box(-self.side)


QUEUE, TABLE = collections.deque(), {1: 2}


def reads_much():
    total = round((-Box(2.0)).area()) + (1 in TABLE)
    assert not QUEUE, total


CHANGES = {
    "a method": lambda patch: patch.setattr(Box, "area", lambda self: 0),
    "an operator": lambda patch: patch.setattr(Box, "__neg__", lambda self: self),
    "a method's code": lambda patch: patch.setattr(Box.area, "__code__", (lambda self: 0).__code__),
    "a builtin": lambda patch: patch.setitem(globals(), "round", abs),
    "a dict's keys": lambda patch: patch.delitem(TABLE, 1),
    "an object's truth": lambda patch: patch.setitem(globals(), "QUEUE", collections.deque([1])),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_translation_notices_a_change(change, monkeypatch):
    bind = translate_kernel(reads_much, (), frozenset(), Request(EVERYTHING)).bind
    assert bind((), None) is not None
    change(monkeypatch)
    assert bind((), None) is None
