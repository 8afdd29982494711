"""Random formulas of exact operations, many to a kernel: ``python -m tests.programs.formulas DEVICE FIRST_SEED COUNT``.

These try the compiler more than the planner. They are deep, stay in one dtype, and meet the ends of its range.
"""

import argparse
import math
import random
import sys
import time

import numpy as np

import baracuda as bc
from tests.programs.harness import fusing, using

_DTYPES = ["i4", "i4", "i4", "i4", "i2", "i2", "i1", "i8", "u1", "u2", "u4", "f2", "f4"]
_ANY = [
    *["xp.minimum({}, {})", "xp.maximum({}, {})"] * 4,
    *["(-{})", "abs({})", "({} + {})", "({} - {})"] * 2,
    *["xp.minimum(xp.maximum({}, {}), {})", "xp.maximum(xp.minimum({}, {}), 0)", "xp.maximum({}, 0)", "xp.sign({})"],
    *["({} * {})", "({} + 3)", "(7 - {})", "xp.minimum({}, 5)", "xp.square({})"],
    *[f"xp.where({{}} {test} {{}}, {{}}, {{}})" for test in ("<", ">=", "==", "!=")],
    *[f"({{}} {test} {{}}).astype(a.dtype)" for test in ("<=", "==")],
]
_WHOLE = ["(~{})", "({} & {})", "({} | {})", "({} ^ {})", "({} >> 3)", "({} << ({} & 7))", "({} // {})", "({} % 5)"]
_WHOLE += ["xp.clip({}, 0, 9)", "{}.astype('i2').astype(a.dtype)", "{}.astype('u1').astype(a.dtype)"]
_ENDINGS = ["{}"] * 6 + ["{}.min(axis=0)", "{}.max(axis=0)", "{}.max(axis=1)", "{}.argmin(axis=0)", "({} > 0).sum(0)"]
_FORMULAS = 10


def _formula(rng, forms, depth):
    if not depth or rng.random() < 0.15:
        return rng.choice("abcd")
    form = rng.choice(forms)
    return form.format(*(_formula(rng, forms, depth - 1) for _ in range(form.count("{}"))))


def _operand(rng, shape, dtype):
    limits = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    ends = [limits.min, limits.max, limits.max - 1, *([np.nan, np.inf, 0.1] if dtype.kind == "f" else [limits.min + 1])]
    small = rng.integers(0 if dtype.kind == "u" else -12, 13, shape).astype(dtype)
    return np.where(rng.random(shape) < 0.03, rng.choice(np.array(ends, dtype), shape), small)


def wrong_formulas(seed, device):
    """Return those of a seed's formulas that, fused together, differ from NumPy."""
    rng = random.Random(seed)
    dtype, shape = np.dtype(rng.choice(_DTYPES)), (rng.choice([3, 6, 32, 70]), rng.choice([257, 1024]))
    forms = _ANY if dtype.kind == "f" else _ANY + _WHOLE
    sources = [rng.choice(_ENDINGS).format(_formula(rng, forms, rng.randint(2, 4))) for _ in range(_FORMULAS)]
    hosts = {name: _operand(np.random.default_rng([seed, ord(name)]), shape, dtype) for name in "abcd"}
    with np.errstate(all="ignore"):
        wanted = [eval(source, hosts | {"xp": np}) for source in sources]
    with using(device) as engine, fusing(engine, True):
        names = {name: bc.asarray(host) for name, host in hosts.items()} | {"xp": bc}
        results = [eval(source, names) for source in sources]
        bc.synchronize()
        same = [np.array_equal(a.get(), b, equal_nan=True) for a, b in zip(results, wanted, strict=True)]
    return [f"{dtype}{shape}: {source}" for source, right in zip(sources, same, strict=True) if not right]


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.programs.formulas", description=__doc__)
    parser.add_argument("device")
    parser.add_argument("first_seed", type=int)
    parser.add_argument("count", type=int)
    parser.add_argument("--seconds", type=float, default=math.inf, help="start nothing new after this long")
    options = parser.parse_args()
    deadline, tried, failures = time.monotonic() + options.seconds, 0, 0
    while tried < options.count and time.monotonic() < deadline:
        for wrong in wrong_formulas(options.first_seed + tried, options.device):
            print(f"Seed {options.first_seed + tried}, {wrong}", flush=True)
            failures += 1
        tried += 1
    print(f"# {tried * _FORMULAS} formulas from seed {options.first_seed} on {options.device}: {failures} failed")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
