"""What the tests of the CUDA layers share."""

import contextlib
import os
import subprocess
import sys
import textwrap
import threading
from pathlib import Path

import pytest

from baracuda import _counters
from baracuda._driver import nvrtc
from baracuda.errors import UnavailableError

ROOT = Path(__file__).parents[2]


def _has_nvrtc():
    try:
        nvrtc.version()
    except UnavailableError:
        return False
    return True


needs_nvrtc = pytest.mark.skipif(not _has_nvrtc(), reason="NVRTC is not installed")


@contextlib.contextmanager
def reports(wanted):
    """Collect the amounts that this thread reports as ``wanted``."""
    amounts = []
    thread = threading.current_thread()

    class Listener:
        def count(self, what, amount):
            if what == wanted and threading.current_thread() is thread:
                amounts.append(amount)

    listener = Listener()
    _counters.listeners.append(listener)
    try:
        yield amounts
    finally:
        _counters.listeners.remove(listener)


def run_python(program, **environment):
    """Run a program in a new interpreter, check that it ends well and quietly, and return what it printed."""
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", textwrap.dedent(program)]
    done = subprocess.run(command, cwd=ROOT, env=os.environ | environment, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return done.stdout
