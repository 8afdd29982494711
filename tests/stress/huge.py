"""Arrays whose elements 32 bits cannot count, through each schedule, hand-written kernel and library call.

    python -m tests.stress.huge cuda 2^31-1 2^31+2^24 2^32+2^24 --memory 80GiB [--only REGEX]

A case that would pass the limit on memory is skipped.
"""

import argparse
import functools
import gc
import os
import re
import sys
import warnings

import baracuda as bc
from tests.stress import huge_arrays, huge_libraries
from tests.stress.isolation import Skipped, outcomes, report, use_device

CASES = huge_arrays.CASES | huge_libraries.CASES


def run(name, size):
    try:
        return CASES[name](count_of(size))
    except MemoryError:
        raise Skipped("needs more memory") from None


def count_of(size):
    """Read a sum of numbers and powers, such as 2^31-1."""
    return sum(int(f"{sign}1") * int(base) ** int(power or 1) for sign, base, power in _TERM.findall(size))


_TERM = re.compile(r"([+-]?)(\d+)(?:\^(\d+))?")


def _prepare(device, memory):
    warnings.simplefilter("ignore")
    if device != "cpu":
        os.environ["BARACUDA_CPU_JIT"] = "never"  # the small results to compare with are then NumPy's, and quick
    use_device(device)
    bc.set_memory_limit(memory)


def _run_afresh(name, size):
    """Memory that the last case left could hold the right answer."""
    gc.collect()
    bc.release_memory()
    return run(name, size)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("device")
    parser.add_argument("sizes", nargs="+", help="the most elements that a case's largest array has")
    parser.add_argument("--memory", default="50%")
    parser.add_argument("--only", default="", help="a pattern that the names of cases must hold")
    parser.add_argument("--patience", type=float, default=120, help="seconds for each case")
    given = parser.parse_args()
    cases = [(name, size) for size in given.sizes for name in CASES if re.search(given.only, name)]
    return report(outcomes(functools.partial(_prepare, given.device, given.memory), _run_afresh, cases, given.patience))


if __name__ == "__main__":
    sys.exit(main())
