"""Run compute-sanitizer over every family of kernel: ``python -m tests.stress.sanitize FOLDER``. Needs a GPU.

The GPU tests run once, to learn which kernels each launches; that survey is kept in the folder. Quick tests that
between them show every trait of every kernel (see ``kernel_log.py``) then run under memcheck and racecheck.
"""

import argparse
import os
import random
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.stress import kernel_log

TOOLS = ("memcheck", "racecheck")
_TURNS = 3
# racecheck follows each thread's use of shared memory on the host, at about this many threads a second.
_THREADS_A_SECOND = 300_000
# The racecheck of CUDA 13.0 makes some of cuBLASLt's float8 kernels fault if it is told to pass over them.
_NEEDS_LIBRARIES = "tests/blas/test_matmul.py"


def pytest_command(folder):
    folder.mkdir(parents=True, exist_ok=True)
    return [sys.executable, "-m", "pytest", "-q", "-p", kernel_log.__name__, f"--kernel-log={folder}"]


def cost(note):
    return 0.05 + note["seconds"] + note["threads"] / _THREADS_A_SECOND


def cover(notes, wanted):
    """Return tests that between them have the wanted traits, taking first those that give the most for their cost."""
    chosen, wanted = [], set(wanted)
    while notes := [note for note in notes if not wanted.isdisjoint(note["traits"])]:
        chosen.append(max(notes, key=lambda note: len(wanted.intersection(note["traits"])) / cost(note)))
        wanted.difference_update(chosen[-1]["traits"])
    return chosen


def traits_in(notes):
    return {trait for note in notes for trait in note["traits"]}


def sanitize(tool, tests, folder, name, options):
    """Return whether the tool found nothing, and all the tests passed."""
    log, listing = folder / f"{name}.log", folder / f"{name}.txt"
    listing.write_text("\n".join(tests), encoding="utf-8")
    command = ["timeout", "-k", "5", str(options.seconds), "compute-sanitizer", "--tool", tool]
    command += ["--error-exitcode", "9", "--target-processes", "all", "--show-backtrace", "no"]
    if tool == "memcheck":
        command += ["--padding", "256", "--report-api-errors", "no"]  # some tests ask for what the driver must refuse
    if not options.libraries:
        command += ["--kernel-name", "kne=run"]  # the name of each of our own kernels
    command += [*pytest_command(folder), "-vvx", "--exact-allocations", f"@{listing}"]
    with log.open("w", encoding="utf-8") as file:
        status = subprocess.run(command, stdout=file, stderr=file).returncode
    text = log.read_text("utf-8", "replace")
    print(f"{log}: status {status}", *re.findall(r"\w+ SUMMARY.*|\d+ (?:passed|failed)", text), sep="; ", flush=True)
    # A fault ends the context, so the tests after it need another process.
    failed = [place for place, test in enumerate(tests[:-1]) if f"\nFAILED {test}" in text]
    if failed:
        sanitize(tool, tests[failed[0] + 1 :], folder, f"{name}+", options)
    return not status


def jobs_for(tool, notes, everything, folder, turn, options):
    """Share among the processes enough tests to show the traits that the tool has not yet seen."""
    folder, parts = folder / tool, max(1, options.processes // len(options.tools))
    folder.mkdir(exist_ok=True)
    done = kernel_log.read(folder)
    names = {note["test"] for note in done}
    left = [note for note in notes if note["test"] not in names]
    chosen = cover(left, everything - traits_in(done))
    others = [note for note in left if note not in chosen and cost(note) < 1]
    chosen += random.Random(tool).sample(others, 0 if turn else min(options.more, len(others)))
    shares = filter(None, ([note["test"] for note in chosen[part::parts]] for part in range(parts)))
    return [(tool, tests, folder, f"{os.getpid()}-{turn}-{number}") for number, tests in enumerate(shares)]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "folder", type=Path, help="for the survey and the logs; a second run skips the tests that have run"
    )
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    parser.add_argument("--seconds", type=int, default=1800, help="the most for one process")
    parser.add_argument("--more", type=int, default=0, help="also run this many other quick tests, drawn at random")
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=TOOLS)
    parser.add_argument(
        "--libraries", action="store_true", help="also check NVIDIA's kernels, and so what we give them"
    )
    options = parser.parse_args()
    folder, survey = options.folder.resolve(), options.folder.resolve() / "survey"
    if not survey.exists():
        subprocess.run([*pytest_command(survey), "-m", "gpu", "-n", str(options.processes)], check=True)
    notes = [note for note in kernel_log.read(survey) if note["traits"]]
    everything, clean = traits_in(notes), True
    notes = [note for note in notes if options.libraries or not note["test"].startswith(_NEEDS_LIBRARIES)]
    # In the survey, a test may have run what an earlier one left pending. Others then make up for it.
    for turn in range(_TURNS):
        jobs = [job for tool in options.tools for job in jobs_for(tool, notes, everything, folder, turn, options)]
        with ThreadPoolExecutor(options.processes) as pool:
            clean &= all(list(pool.map(lambda job: sanitize(*job, options), jobs)))
    for tool in options.tools:
        done = kernel_log.read(folder / tool)
        missed = sorted(everything - traits_in(done))
        print(f"{tool}: {len(done)} tests, with {len(everything) - len(missed)} of {len(everything)} traits")
        for trait in missed:
            print(f"  not seen: {trait}")
        clean &= not missed
    return not clean


if __name__ == "__main__":
    sys.exit(main())
