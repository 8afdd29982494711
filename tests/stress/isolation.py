"""Running independent cases in a child process, which is replaced when one crashes it, hangs, or kills its context."""

import contextlib
import multiprocessing
import time
import traceback
from typing import NamedTuple

import pytest

from baracuda._engine import runner
from tests.conftest import open_device


class Skipped(Exception):
    """The case does not apply here."""


class Outcome(NamedTuple):
    case: tuple
    verdict: str  # "ok", "skipped" or "FAILED"
    detail: str
    seconds: float


def use_device(name):
    """Make a device of tests/conftest.py the default."""
    from baracuda._engine import devices

    devices._default = open_device(name)


def _device_works():
    import baracuda as bc

    strict, runner.STRICT = runner.STRICT, False  # or work that a case left pending could fail this read
    try:
        with contextlib.suppress(bc.Error):
            bc.synchronize()
        return int(bc.arange(4).sum()) == 6
    except Exception:
        return False
    finally:
        runner.STRICT = strict


def _serve(connection, prepare, run):
    prepare()
    connection.send(None)
    while (case := connection.recv()) is not None:
        try:
            verdict, detail = "ok", run(*case) or ""
        except Skipped as reason:
            verdict, detail = "skipped", str(reason)
        except (Exception, pytest.fail.Exception) as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            verdict, detail = "FAILED", f"{type(error).__name__}: {str(error)[:500]} ({place.filename}:{place.lineno})"
        works = _device_works()
        connection.send((verdict, detail, True) if works else ("FAILED", f"the device is dead; {detail}", False))


def _start(prepare, run):
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    child = context.Process(target=_serve, args=(theirs, prepare, run), daemon=True)
    child.start()
    theirs.close()
    ours.recv()
    return child, ours


def outcomes(prepare, run, cases, patience):
    """Yield the outcome of ``run(*case)`` for each case, which may take ``patience`` seconds."""
    child = None
    try:
        for case in cases:
            if child is None:
                child, connection = _start(prepare, run)
            start = time.monotonic()
            connection.send(case)
            try:
                answer = connection.recv() if connection.poll(patience) else ("FAILED", "it hangs", False)
            except (EOFError, ConnectionError):
                child.join()
                answer = "FAILED", f"the process ended with status {child.exitcode}", False
            verdict, detail, reusable = answer
            if not reusable:
                child.kill()
                child.join()
                child = None
            yield Outcome(case, verdict, detail, time.monotonic() - start)
    finally:
        if child is not None:
            child.kill()
            child.join()


def report(results, verbose=True):
    """Print outcomes as they come, and return an exit status."""
    counts = {"ok": 0, "skipped": 0, "FAILED": 0}
    for case, verdict, detail, seconds in results:
        counts[verdict] += 1
        if verbose or verdict == "FAILED":
            print(f"{verdict:7} {seconds:5.1f} s  {' '.join(map(str, case))}  {detail}".rstrip(), flush=True)
    print(", ".join(f"{count} {verdict}" for verdict, count in counts.items()), flush=True)
    return int(counts["FAILED"] > 0)
