"""Running a random program on a device, judging what it reads, and reporting a failure."""

import contextlib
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
from tests.programs.model import INVALID, Model, data


class _Foreign:
    """Hides that an array is ours, so that importing it makes a second buffer over the same memory."""

    def __init__(self, array):
        self._array = array

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()


def _importing(array):
    """Return a context in which host memory is imported to the device of ``array``."""
    return mock.patch.dict(devices._engines, {} if _on_gpu(array) else {"cpu": devices.get_engine(array.device)})


def _on_gpu(array):
    return array.device.startswith("cuda")


def _can_import(array):
    return array.device.startswith(("cpu", "planned")) or (_on_gpu(array) and "/" not in array.device)


def share(array):
    """Return an alias of ``array`` that has been through DLPack, where the device can import it again."""
    with _importing(array):
        return bc.from_dlpack(_Foreign(array)) if _can_import(array) else array[...]


@contextlib.contextmanager
def borrow(array):
    """The same for ``bc.borrow``."""
    if _can_import(array):
        with _importing(array), bc.borrow(_Foreign(array)) as alias:
            yield alias
    else:
        yield array[...]


def poke(array, value):
    """Fill ``array`` as another library would."""
    if array.device.startswith(("cpu", "planned")) and (alias := np.from_dlpack(array)).flags.writeable:
        alias[...] = value
    else:
        share(array)[...] = value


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


def _run(program, device, strain):
    reads = []
    names = {"xp": bc, "data": data, "synchronize": bc.synchronize, "share": share, "poke": poke, "borrow": borrow}
    names["read"] = lambda array: reads.append(array.get())
    source = "\n".join(program.statements)
    with using(device, *strain) as engine:
        try:
            with mock.patch.object(engine.backend, "allows_unwritten", "xp.empty" in source, create=True):
                exec(compile(source, "<program>", "exec"), names)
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


def find_fault(program, device, strain=_USUAL, runs=2):
    """Return what went wrong, or None. Later runs meet the plans of the first, and count as repeated work."""
    try:
        if program.exact:
            model = Model(exact=True)
            model.rewind(program.statements)
            judge, wanted = "NumPy", model.reads
        else:
            judge, wanted = "the unfused device", _run(program, f"{device}/unfused", _USUAL)
        for run in range(1, runs + 1):
            for number, (actual, expected) in enumerate(zip(_run(program, device, strain), wanted, strict=True), 1):
                if _differs(actual, expected, bitwise=not program.exact):
                    return f"Read {number} of run {run} gave\n{actual!r}\nbut {judge} gives\n{expected!r}"
    except Exception:
        return traceback.format_exc()
    return None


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
    lines = [
        "import baracuda as xp",
        "from baracuda import synchronize",
        "from tests.programs.harness import borrow, data, poke, share, using",
        "",
        "read = print",
        "",
        "def program():",
        *(f"    {line}" for statement in program.statements for line in statement.splitlines()),
        "",
        f"with using({device!r}, parking={strain.parking}, tape={strain.tape}, chained={strain.chained}):",
        f"    for run in range({runs}):",
        "        program()",
    ]
    return "\n".join(lines) + "\n"


def report(program, fault, device, strain=_USUAL, runs=2):
    """Return a script, headed by the fault as a comment."""
    return "".join(f"# {line}\n" for line in fault.splitlines()) + as_script(program, device, strain, runs)
