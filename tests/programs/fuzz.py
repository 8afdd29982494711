"""Long runs of random programs: ``python -m tests.programs.fuzz DEVICE FIRST_SEED COUNT``.

A seed fixes the program. It is run unfused, which must give NumPy's results, and fused, which must give the same bits.
Each failure is printed as a script, and makes the exit status 1.
"""

import argparse
import faulthandler
import gc
import math
import random
import sys
import time
import traceback

from tests.programs.expressions import DTYPES
from tests.programs.generator import generate
from tests.programs.harness import Strain, find_fault, report, shrink, tally

_WITHOUT_LIBRARIES = ("emulated", "wgpu", "hip")
_PROGRESS_SECONDS = 60
_LARGE = "use arrays of up to 400,000 elements, not 3,000, in all programs or this share of them"


def _parser():
    parser = argparse.ArgumentParser(prog="python -m tests.programs.fuzz", description=__doc__)
    parser.add_argument("device", help="planned, planned-cpu, cpu, cpu-jit, emulated or cuda")
    parser.add_argument("first_seed", type=int)
    parser.add_argument("count", type=int)
    parser.add_argument("--seconds", type=float, default=math.inf, help="start nothing new after this long")
    parser.add_argument("--statements", type=int, default=25, help="the most in a program (default: 25)")
    parser.add_argument("--failures", type=int, default=3, help="stop after this many (default: 3)")
    parser.add_argument("--large", type=float, nargs="?", const=1, default=0, metavar="SHARE", help=_LARGE)
    parser.add_argument(
        "--exact", action=argparse.BooleanOptionalAction, help="use whole numbers, whose sums are exact"
    )
    parser.add_argument("--parking", action=argparse.BooleanOptionalAction, help="leave small values pending too")
    parser.add_argument("--tape", type=int, help="the tape's cap in entries (default: now and then a tiny one)")
    parser.add_argument("--chained", action=argparse.BooleanOptionalAction, help="run chains, and plan nothing")
    parser.add_argument("--dtypes", nargs="+", default=DTYPES, help="besides f4; with few, compiled kernels recur")
    parser.add_argument("--runs", type=int, help="fused runs of each program (default: 1, 2 or 4, by the seed)")
    parser.add_argument("--shrink", action=argparse.BooleanOptionalAction, default=True, help="shorten each failure")
    return parser


def _try_seed(seed, options, deadline):
    """Return the report of a failure, or None."""
    rng = random.Random(seed)
    exact, parking = rng.random() < 0.7, rng.random() < 0.5
    exact = exact if options.exact is None else options.exact
    parking = parking if options.parking is None else options.parking
    seeds = [rng.getrandbits(32) for _ in range(1 + rng.randint(1, options.statements))]
    large = random.Random(f"size {seed}").random() < options.large
    libraries = not options.device.startswith(_WITHOUT_LIBRARIES)
    try:
        program = generate(seeds, exact, large, seed % 8 == 0, ("f4", *options.dtypes), libraries)
    except Exception:
        return f"Seed {seed} could not be generated.\n{traceback.format_exc()}"
    chained = seed % 5 == 4 if options.chained is None else options.chained
    strain = Strain(parking, options.tape or rng.choice([None, None, None, 3, 7, 20]), chained)
    # A plan's fourth use is the first to be unrolled.
    way = options.device, strain, options.runs or rng.choice([1] * 7 + [2, 2, 4])
    fault = find_fault(program, *way)
    if fault is None:
        return None
    if options.shrink:
        shorter = shrink(program, lambda each: time.monotonic() < deadline and find_fault(each, *way))
        if again := find_fault(shorter, *way):
            program, fault = shorter, again
    return report(program, f"Seed {seed}. {fault}", *way)


def _summary(options, tried, failures):
    counts = ", ".join(f"{count} {name}" for name, count in tally.items())
    return f"{tried} programs from seed {options.first_seed} on {options.device}: {failures} failed ({counts})"


def main(arguments=None):
    options = _parser().parse_args(arguments)
    deadline = time.monotonic() + options.seconds
    tried = failures = 0
    next_word = time.monotonic() + _PROGRESS_SECONDS
    tally.clear()
    while tried < options.count and failures < options.failures and time.monotonic() < deadline:
        if failure := _try_seed(options.first_seed + tried, options, deadline):
            print(failure, flush=True)
            failures += 1
        tried += 1
        if time.monotonic() > next_word:
            print(f"# so far, {_summary(options, tried, failures)}", flush=True)
            next_word += _PROGRESS_SECONDS
    print(f"# {_summary(options, tried, failures)}; {time.process_time():.0f} s of CPU")
    return 1 if failures else 0


if __name__ == "__main__":
    faulthandler.enable()
    gc.freeze()
    gc.set_threshold(20_000)
    sys.exit(main())
