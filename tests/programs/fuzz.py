"""Long runs of random programs: ``python -m tests.programs.fuzz DEVICE FIRST_SEED COUNT``.

A seed fixes the program and how it is judged. Each failure is printed as a script, and makes the exit status 1.
"""

import argparse
import math
import random
import sys
import time

from tests.programs.generator import generate
from tests.programs.harness import Strain, find_fault, report, shrink


def _parser():
    parser = argparse.ArgumentParser(prog="python -m tests.programs.fuzz", description=__doc__)
    parser.add_argument("device", help="planned, planned-cpu, cpu, cpu-jit, emulated or cuda")
    parser.add_argument("first_seed", type=int)
    parser.add_argument("count", type=int)
    parser.add_argument("--seconds", type=float, default=math.inf, help="start nothing new after this long")
    parser.add_argument("--statements", type=int, default=25, help="the most in a program (default: 25)")
    parser.add_argument("--failures", type=int, default=3, help="stop after this many (default: 3)")
    parser.add_argument("--large", action="store_true", help="use arrays of up to 400,000 elements, not 3,000")
    parser.add_argument("--exact", action=argparse.BooleanOptionalAction, help="compare with NumPy, not unfused")
    parser.add_argument("--parking", action=argparse.BooleanOptionalAction, help="leave small values pending too")
    parser.add_argument("--tape", type=int, help="the tape's cap in entries (default: now and then a tiny one)")
    parser.add_argument("--chained", action=argparse.BooleanOptionalAction, help="run chains, and plan nothing")
    return parser


def _try_seed(seed, options, deadline):
    """Return the report of a failure, or None."""
    rng = random.Random(seed)
    exact, parking = rng.random() < 0.7, rng.random() < 0.5
    exact = exact if options.exact is None else options.exact
    parking = parking if options.parking is None else options.parking
    seeds = [rng.getrandbits(32) for _ in range(1 + rng.randint(1, options.statements))]
    program = generate(seeds, exact, options.large, long_loops=seed % 8 == 0)
    chained = seed % 5 == 4 if options.chained is None else options.chained
    strain = Strain(parking, options.tape or rng.choice([None, None, None, 3, 7, 20]), chained)
    fault = find_fault(program, options.device, strain)
    if fault is None:
        return None
    shorter = shrink(program, lambda each: time.monotonic() < deadline and find_fault(each, options.device, strain))
    if again := find_fault(shorter, options.device, strain):
        program, fault = shorter, again
    return report(program, f"Seed {seed}. {fault}", options.device, strain)


def main(arguments=None):
    options = _parser().parse_args(arguments)
    deadline = time.monotonic() + options.seconds
    tried = failures = 0
    while tried < options.count and failures < options.failures and time.monotonic() < deadline:
        if failure := _try_seed(options.first_seed + tried, options, deadline):
            print(failure, flush=True)
            failures += 1
        tried += 1
    print(f"# {tried} programs from seed {options.first_seed} on {options.device}: {failures} failed")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
