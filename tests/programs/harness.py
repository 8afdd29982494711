"""Running a random program on a device, judging what it reads, and reporting a failure."""

import collections
import contextlib
import re
import textwrap
import traceback
from typing import NamedTuple
from unittest import mock

import numpy as np

import baracuda as bc
from baracuda._compiler import liveness
from baracuda._engine import devices
from baracuda._engine import engine as engine_module
from baracuda._engine.tiers import Verdict
from tests.conftest import open_device
from tests.programs import compiled, rounding, sharing
from tests.programs.model import INVALID, Model, Unspecified, data, raises, strides

# These choose between 0.0 and -0.0, or add up products, in ways that NumPy leaves to the platform.
_ANY_ZERO = re.compile(
    r"(?<!arg)(max|min)|clip|ptp|sort|unique|intersect|partition|median|quantile|blas|matmul|dot|einsum|convolve"
)

tally = collections.Counter()  # of what has been run and compared


class Strain(NamedTuple):
    """Settings that bring what large programs meet within reach of small ones."""

    parking: bool = False  # whether even small values may be left pending
    tape: int | None = None  # the tape's cap, in entries
    chained: bool = False  # whether all work is taken to drift, and so runs as chains


_USUAL = Strain()


@contextlib.contextmanager
def using(device, parking=False, tape=None, chained=False):
    """Make one of ``open_device``'s devices the default, under a ``Strain``."""
    engine = devices.get_engine(open_device(device))
    with contextlib.ExitStack() as stack:
        stack.callback(setattr, devices, "_default", devices._default)
        devices._default = engine.name
        if parking:
            stack.callback(setattr, liveness, "PARK_FROM", liveness.PARK_FROM)
            liveness.PARK_FROM = 0
            # A plan's key does not include the threshold that it was made under.
            engine.runner.forget_plans()
            stack.callback(engine.runner.forget_plans)
        if tape:
            stack.callback(engine.update_limit)
            stack.enter_context(mock.patch.multiple(engine_module, MAX_ENTRIES=tape, _OPENING=2))
            engine.update_limit()
        if chained:
            stack.enter_context(mock.patch.object(engine.runner._tiers, "judge", lambda sites: Verdict.DRIFTING))
        yield engine


@contextlib.contextmanager
def fusing(engine, fusion):
    """Plan every segment, whatever the time that takes; or as with ``BARACUDA_FUSION=0``, run each entry at once."""
    tiers, before = engine.runner._tiers, engine.fusion

    def should_fuse(*facts):
        tally["plans"] += fusion
        return fusion

    with contextlib.ExitStack() as stack:
        stack.callback(engine.update_limit)
        stack.callback(setattr, engine, "fusion", before)
        stack.callback(setattr, tiers, "should_fuse", tiers.should_fuse)
        engine.fusion, tiers.should_fuse = fusion, should_fuse
        engine.update_limit()
        yield


def namespace(read, xp=bc):
    """Return the names that a program uses."""
    functions = sharing.adopt, sharing.borrow, sharing.consume, sharing.share, data, raises, compiled.add_twice
    names = {"xp": xp, "read": read, "strides": strides, "synchronize": bc.synchronize, "reduce_by": compiled.reduce_by}
    return names | {function.__name__: function for function in functions}


def _run(code, device, strain, logged=None):
    """Return what a program reads. Given a list, run it unfused, and log its rounded calls there."""
    reads = []

    def read(value):
        reads.append(value.get() if isinstance(value, bc.ndarray) else np.array(value))

    def log(name, function, *arguments, **options):
        result = function(*arguments, **options)
        logged.append(result.get())
        return result

    names = namespace(read, bc if logged is None else rounding.Intercepted(bc, log))
    with using(device, *strain) as engine, fusing(engine, logged is None):
        try:
            with mock.patch.object(engine.backend, "allows_unwritten", "empty" in code.co_names, create=True):
                exec(code, names)
        except BaseException:
            engine.tape.clear()  # or the next program would meet the same fault
            raise
        finally:
            names.clear()
    return reads


def _differs(actual, expected, bitwise):
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return True
    if not np.array_equal(actual, expected, equal_nan=True):
        return True
    if actual.dtype.kind == "c":
        return _differs(actual.real, expected.real, bitwise) or _differs(actual.imag, expected.imag, bitwise)
    return bitwise and bool(np.any((np.signbit(actual) != np.signbit(expected)) & ~np.isnan(actual)))


def _first_difference(run, reads, judge, wanted, bitwise):
    for number, (actual, expected) in enumerate(zip(reads, wanted, strict=True), 1):
        if _differs(actual, expected, bitwise):
            return f"Read {number} of {run} gave\n{actual!r}\nbut {judge} gives\n{expected!r}"
    return None


def find_fault(program, device, strain=_USUAL, runs=2):
    """Return what went wrong, or None.

    An unfused run must read NumPy's values, and each fused run the same bits as that, but for those of a NaN.
    Later runs meet the plans of the first, and count as repeated work.
    """
    try:
        source = "\n".join(program.statements)
        code, logged, signed = compile(source, "<program>", "exec"), [], not _ANY_ZERO.search(source)
        unfused = _run(code, device, _USUAL, logged)
        model = Model(program.exact, logged)
        try:
            model.rewind(program.statements, checked=False)
        except Unspecified:  # other last bits than the generator saw have led to a cast that is out of range
            tally["cut short"] += 1
        tally.update({"statements": len(program.statements), "reads": len(model.reads), "rounded calls": len(logged)})
        tally["with NumPy's signs of zero"] += signed
        fault = _first_difference("the unfused run", unfused[: len(model.reads)], "NumPy", model.reads, signed)
        for run in range(1, runs + 1):
            fault = fault or _first_difference(
                f"run {run}", _run(code, device, strain), "the unfused run", unfused, True
            )
    except Exception:
        return traceback.format_exc()
    return fault


def shrink(program, fails):
    """Return the program without each statement that it can lose and still be valid and fail."""
    for place in reversed(range(len(program.statements))):
        shorter = program._replace(statements=program.statements[:place] + program.statements[place + 1 :])
        try:
            Model(program.exact).rewind(shorter.statements)
        except INVALID:
            continue
        if fails(shorter):
            program = shorter
    return program


def as_script(program, device, strain=_USUAL, runs=2):
    """Return Python that runs the program from the repository's root, and prints what it reads."""
    source = textwrap.indent("\n".join(program.statements), "    ")
    lines = [
        "from tests.programs.harness import fusing, namespace, using",
        "",
        "globals().update(namespace(read=print))",
        "",
        f"def program():\n{source}",
        "",
        f"with using({device!r}, parking={strain.parking}, tape={strain.tape}, chained={strain.chained}) as engine:",
        f"    for fusion in {[False] + [True] * runs}:",
        "        with fusing(engine, fusion):",
        "            program()",
    ]
    return "\n".join(lines) + "\n"


def report(program, fault, device, strain=_USUAL, runs=2):
    """Return a script, headed by the fault as a comment."""
    return "".join(f"# {line}\n" for line in fault.splitlines()) + as_script(program, device, strain, runs)
