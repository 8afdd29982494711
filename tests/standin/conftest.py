import ast
import contextlib
import io
import sys
import textwrap
import types

import numpy as np
import pytest

import baracuda as bc
from baracuda._standin import blame, importing, policy
from baracuda._standin.rewriting import rewrite

# Small, so that the tests' arrays are: those of 64 elements go to the device, and those of 8 are stand-ins.
MIN_SIZE = 64


@pytest.fixture
def hooked(device, monkeypatch):
    """Give a function that runs source as the user's code, and returns its module."""

    def run(source, hooks=True, **names):
        module = types.ModuleType("users_module")
        monkeypatch.setitem(sys.modules, module.__name__, module)
        vars(module).update(np=np, **names)
        tree = ast.parse(textwrap.dedent(source))
        if hooks:
            importing.add_hooks(vars(module))
            tree = rewrite(tree, vars(module))
        exec(compile(tree, "<user>", "exec"), vars(module))
        return module

    blame.redirect_warnings()
    policy.use_device(MIN_SIZE)
    yield run
    policy.use_device(None)


@pytest.fixture
def same_output(hooked):
    """Give a function that checks that source prints the same with hooks as without, and that it uses the device."""

    def printed(source, hooks, names):
        np.random.seed(0)
        with contextlib.redirect_stdout(io.StringIO()) as output:
            hooked(source, hooks, attempt=attempt, **names)
        return output.getvalue()

    def check(source, **names):
        expected = printed(source, False, names)
        with bc.profile() as profile:
            assert printed(source, True, names) == expected
        assert expected
        assert profile.launches

    return check


def attempt(function):
    """Print a result, or an error with the one that it was raised while handling."""
    try:
        print(repr(function()))
    except Exception as error:
        print(type(error), error, repr(error.__context__))
