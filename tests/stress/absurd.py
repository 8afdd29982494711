"""Absurd sizes, given to each public function that takes one. It must answer or refuse at once, and lose nothing.

    python -m tests.stress.absurd cpu [--only REGEX] [--alone]

A refusal must be of NumPy's class where NumPy has the function, and otherwise a ``bc.Error``.
"""

import argparse
import functools
import os
import re
import resource
import signal
import sys

import numpy as np

import baracuda as bc
from baracuda._engine import runner
from tests.stress import absurd_calls, expressions
from tests.stress.expressions import TooSlow, assert_same, attempt, numpys, read, shared_functions, within
from tests.stress.isolation import Skipped, outcomes, report

# The low 32 or 64 bits of some are small, as a careless conversion to C would leave them.
COUNTS = ["-2", "-2**62", "2**40+3", "2**62", "2**63-2**10", "2**64+3", "10**400"]
SHAPES = [
    *("(-2, -3)", "(2**40+3, 2)", "(2**32, 2**32)", "(2**62, 4)", "(2, 2**64+3)"),
    *("(0, 2**58)", "(2**58, 0)", "(0, 2**40, 2**40)", "(1,) * 65"),
]
EMPTY_SHAPES = ["(0, 2**55)", "(2**55, 0)", "(2**55, 0, 0)"]
_SECONDS = 2
_HOST_BYTES = 4 << 30


def cases():
    """Return each expression, with the ``N`` that counts, the shape ``S``, or the shape of the empty array ``E``."""
    calls = [*absurd_calls.NUMPY, *absurd_calls.ALONE]
    calls += [f"{name}({given})" for name in shared_functions() for given in ("E", "E, E", "E, axis=0", "E, axis=1")]
    values = {"N": COUNTS, "S": SHAPES, "E": EMPTY_SHAPES}
    return [
        (call, f"{name}={value}") for call in calls for name in values if _has(call, name) for value in values[name]
    ]


def _has(call, name):
    return re.search(rf"(?<![\w.'\"]){name}\b(?!=)", call)


def _names(xp, setting):
    name, _, text = setting.partition("=")
    value = xp.zeros(eval(text), "f4") if name == "E" else eval(text)
    return {name: value, **absurd_calls.operands(xp)}


def run(expression, setting, alone=False):
    source = bc.arange(5)
    pending = source * 2
    try:
        with within(_SECONDS):
            found = attempt(expression, bc, _names(bc, setting))
            try:
                read(found)
            except bc.errors.OutOfMemoryError as error:  # work is deferred, and so is taking memory
                found = error
    except TooSlow:
        found = TimeoutError("it takes too long")
    assert (pending.tolist(), source.tolist()) == ([0, 2, 4, 6, 8], [0, 1, 2, 3, 4])
    if alone or expression in absurd_calls.ALONE:
        refusals = (bc.Error, OverflowError) if "10**400" in setting else bc.Error  # that is no float
        judged = expression in absurd_calls.ALONE or isinstance(found, TimeoutError)
        if judged and isinstance(found, Exception) and not isinstance(found, refusals):
            raise found
        return
    if "E" in setting and not _numpy_finishes(expression, setting):
        raise Skipped("NumPy does not finish")
    expected = numpys(expression, _names(np, setting), 1)
    if isinstance(found, TimeoutError):
        raise found
    _judge(found, expected, "E" in setting, "2**64" in setting or "10**400" in setting)


def _numpy_finishes(expression, setting):
    """Its loops over an empty array's long axis are in C, where only the end of the process stops them."""
    if not (child := os.fork()):
        signal.setitimer(signal.ITIMER_PROF, 0.2)
        attempt(expression, np, _names(np, setting))
        os._exit(0)
    return os.waitpid(child, 0)[1] == 0


def _judge(found, expected, swept, past_int64):
    """A swept call may well have the wrong arguments, so it need only do no worse than NumPy's."""
    if not isinstance(found, Exception):
        if not isinstance(expected, Exception):
            assert_same(found, expected)
        return
    if past_int64 and isinstance(found, bc.Error | OverflowError):
        return  # NumPy goes on with an array of objects, which fails wherever it happens to
    if not isinstance(expected, Exception):
        raise AssertionError(f"NumPy answers, and we raise {found!r}")
    builtin = next(each for each in type(expected).__mro__ if each.__module__ == "builtins")
    # NumPy's OverflowError only says that a number did not fit in C, before it was compared with anything.
    if not swept and not (builtin is OverflowError and isinstance(found, bc.Error)):
        assert isinstance(found, builtin), f"{found!r} for NumPy's {expected!r}"


def _prepare(device):
    if device == "cpu":  # so that a list of 2**40 items fails here, and does not starve the machine
        resource.setrlimit(resource.RLIMIT_AS, (_HOST_BYTES, _HOST_BYTES))
    expressions.prepare(device)
    runner.STRICT = False  # or an array that finds no memory would fail the read of any other
    bc.set_memory_limit("1 GiB")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("device")
    parser.add_argument("--only", default="", help="a pattern that an expression and its setting must hold")
    parser.add_argument("--alone", action="store_true", help="do not compare with NumPy")
    given = parser.parse_args()
    chosen = [each for each in cases() if re.search(given.only, " ".join(each))]
    prepare, check = functools.partial(_prepare, given.device), functools.partial(run, alone=given.alone)
    return report(outcomes(prepare, check, chosen, 10 * _SECONDS), verbose=False)


if __name__ == "__main__":
    sys.exit(main())
