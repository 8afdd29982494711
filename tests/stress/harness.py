"""What the drivers that disturb the engine share: their command line, and the checks of its state."""

import argparse
import faulthandler
import gc
import signal
import sys
import threading
import traceback

import numpy as np

import baracuda as bc
from baracuda import _counters
from baracuda._engine import devices, runner
from baracuda._engine.engine import Engine
from tests.conftest import open_device
from tests.kernel_interpreter import InterpretingBackend
from tests.stress.workloads import WORKLOADS, Script, suits

WORKER = "stress"  # the name of a thread that may have blocks of its own open
_HANG_SECONDS = 120
_MOST_PRINTED = 150


def parse(description, names, *more):
    """Read the command line, and make its device the default, with failures handled as they are for users."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("device", help='one of those in tests/conftest.py, or "tiers": "planned" with the real tiers')
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"by default, all of: {', '.join(names)}")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--seconds", type=float, default=60, help="start nothing more after this long")
    for flag, default, text in more:
        parser.add_argument(flag, type=type(default), default=default, help=text)
    arguments = parser.parse_args()
    if unknown := set(arguments.names).difference(names):
        parser.error(f"unknown names: {', '.join(unknown)}")
    if arguments.device == "tiers":
        devices._engines["planned-tiers"] = Engine("planned-tiers", InterpretingBackend())
    devices.set_default("planned-tiers" if arguments.device == "tiers" else open_device(arguments.device))
    runner.STRICT = False
    faulthandler.enable()
    faulthandler.dump_traceback_later(arguments.seconds + _HANG_SECONDS, exit=True)
    sys.stdout.reconfigure(line_buffering=True)
    return arguments


def suitable_workloads():
    return [name for name, workload in WORKLOADS.items() if suits(workload, devices.get_engine().name)]


def prepare(names, faults):
    """Return the scripts of these workloads, less any that fails even undisturbed."""
    scripts = []
    for name in names:
        try:
            scripts.append(Script(name))
        except Exception as error:
            faults.append(f"{name}, undisturbed: {describe(error)}")
            report(faults)
    return scripts


def describe(error):
    """Return an error with its last few frames, in one line."""
    frames = traceback.extract_tb(error.__traceback__)[-4:]
    places = " > ".join(f"{frame.filename.rpartition('/')[2]}:{frame.lineno}" for frame in frames)
    return f"{type(error).__name__}: {str(error)[:300]} [{places}]"


def report(faults):
    """Print the latest fault, unless many have been printed."""
    if len(faults) <= _MOST_PRINTED:
        print("FAULT", faults[-1])


def settings():
    """Return all that a statement may change while it runs, and must have put back however it ends."""
    engine = devices.get_engine()
    found = {"the lock": engine.lock._is_owned()}
    with engine.lock:  # another thread may be tracing
        found["tracing"] = engine.replays
    found |= {
        "the exclusion of other threads": engine.runner.captured,
        "borrow blocks": 0 if any(each.name == WORKER for each in threading.enumerate()) else engine.borrowed,
        "the limit": getattr(getattr(engine.backend, "pool", None), "limit", None) if is_real() else None,
        "profiles": len(_counters.listeners),
        "the handler": signal.getsignal(signal.SIGINT),
    }
    if engine.name.startswith("cuda"):
        context = engine.backend.gpu.context
        if taken := context.tidying.acquire(timeout=5):
            context.tidying.release()
        found["the lock of chores"] = not taken
        found["the stream"] = context.current.get(), bc.cuda.Stream.current()
    return found


def check_settings(before):
    changed = [name for name, value in settings().items() if value != before[name]]
    assert not changed, f"not put back: {', '.join(changed)}"


def is_real():
    return devices.get_engine().name.startswith(("cpu", "cuda"))


def check_still_works():
    x = bc.asarray(np.arange(5.0))
    x += x[x > 2].sum()
    assert x.tolist() == [7, 8, 9, 10, 11], "the next statement went wrong"


class LeakCheck:
    """Tells whether more of the default device's memory is in use than it has been after an undisturbed run."""

    def __init__(self):
        self._kept = self._least_in_use()  # by caches that nothing empties
        self._usual = 0

    def allow(self):
        self._kept = max(self._kept, self._least_in_use())

    def __call__(self):
        bc.synchronize()
        if (used := self._in_use()) > max(self._usual, self._kept):
            kept, self._kept, self._usual = self._kept, self._least_in_use(), used
            assert self._kept <= kept, f"{self._kept - kept} bytes leaked"
            self._kept = kept

    def _least_in_use(self):
        bc.synchronize()
        gc.collect()
        bc.release_memory()
        bc.synchronize()
        return self._in_use()

    def _in_use(self):
        backend = devices.get_engine().backend
        return bc.memory_use().used if is_real() else getattr(backend, "bytes_in_use", int)()
