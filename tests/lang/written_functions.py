"""Hypothesis writes functions of numbers, and Python says what they give for NumPy's scalars.

python -m tests.lang.written_functions 0 2000 [device]    # a seed, and how many functions
"""

import hashlib
import linecache
import math
import re
import sys
import warnings
from typing import NamedTuple

import hypothesis
import numpy as np
from hypothesis import strategies as st

import baracuda as bc
from baracuda import lang
from baracuda.errors import KernelCompileError

INTEGERS = ("np.int8", "np.uint8", "np.int16", "np.uint16", "np.int32", "np.uint32", "np.int64", "int")
REALS = ("np.float16", "np.float32", "np.float64", "float")
TYPES = (bool, np.bool_, np.uint64, *map(eval, INTEGERS + REALS))  # each before any that it is a subclass of
ROWS = 48
BATCH = 20
# Python raises these too, but only if it reaches the line.
FAULTS_OF_CONSTANTS = "out of bounds for|negative shift|too large to convert|negative integer powers"


class Written(NamedTuple):
    """In the text, « and » are parentheses. Python's run also checks what is between them."""

    types: tuple[str, ...]
    text: str

    def __repr__(self):
        return f"\n# {', '.join(self.types)}\n{self.text.translate(str.maketrans('«»', '()'))}"


class Writer:
    """Variables keep to integers or to reals, so that every operator applies. Their types change within those."""

    def __init__(self, draw):
        self.draw = draw
        self.integers, self.reals = ["i", "j"], ["x"]
        self.loops = 0

    def pick(self, *options):
        return self.draw(st.sampled_from(options))

    def filled(self, depth, *forms):
        """Choose a form, and write an integer for each I in it, a real for R, either for N and a condition for C."""
        parts = {"I": self.integer, "R": self.real, "C": self.condition, "N": self.number}
        return "«" + re.sub(r"\b[IRCN]\b", lambda match: parts[match[0]](depth - 1), self.pick(*forms)) + "»"

    def is_leaf(self, depth):
        return depth <= 0 or self.pick(True, False, False, False)

    def number(self, depth):
        return self.pick(self.integer, self.real)(depth)

    def integer(self, depth):
        if self.is_leaf(depth):
            return self.pick(*self.integers * 3, "0", "1", "2", "7", "100")
        cast = self.pick(*INTEGERS)
        return self.filled(
            depth,
            *(f"I {symbol} I" for symbol in ("+", "-", "*", "//", "%", "&", "|", "^", ">>")),
            *(
                "I << I % 67",
                "I << 3",
                "I >> 2",
                "I // 3",
                "I % 8",
                "I ** 2",
                "-I",
                "~I",
                "abs(I)",
                "min(I, I)",
                "max(I, I)",
            ),
            *("I if C else I", "I and I", "I or I", "I + C", "divmod(I, I)[1]", "np.maximum(I, I)", "np.sign(I)"),
            *(f"cast({cast}, N)", f"cast({cast}, np.uint64(np.int64(I)) >> 7)", "int(C)", "round(R)", "math.floor(R)"),
        )

    def real(self, depth):
        if self.is_leaf(depth):
            return self.pick(*self.reals * 4, "0.5", "0.1", "3.0")
        return self.filled(
            depth,
            *(form.replace("?", symbol) for symbol in ("+", "-", "*", "//", "%") for form in ("R ? N", "I ? R")),
            *("N / N", "-R", "abs(R)", "min(R, R)", "max(R, R)", "R if C else R", "R or R", "R * C"),
            *("np.sqrt(abs(R))", "np.floor(R)", "np.copysign(R, R)", f"{self.pick(*REALS)}(N)"),
        )

    def condition(self, depth):
        plain = [f"N {symbol} N" for symbol in ("<", "<=", ">", ">=", "==", "!=")]
        joined = ["C and C", "C or C", "not N", "C & C", "C ^ C", "I < I <= I", "bool(N)", "np.isnan(R)", "I in (1, 2)"]
        return self.filled(depth, *plain, *joined * (depth > 1))

    def block(self, depth, in_loop):
        lines = []
        for _ in range(self.pick(1, 2, 3)):
            lines += self.statement(depth, in_loop)
        return ["    " + line for line in lines]

    def statement(self, depth, in_loop):
        form = self.pick("integer", "real", "leave", *["if", "if else", "for", "while"] * (depth > 0))
        if form == "integer":
            return [f"{self.pick('i', 'j')} = {self.integer(2)}"]
        if form == "real":
            return [f"x {self.pick('=', '+=', '*=')} {self.real(2)}"]
        if form == "leave":
            way = self.pick("return", *["break", "continue"] * in_loop)
            return [f"if {self.condition(2)}:", f"    {way} {self.number(1) if way == 'return' else ''}".rstrip()]
        if form.startswith("if"):
            lines = [f"if {self.condition(2)}:", *self.block(depth - 1, in_loop)]
            return lines + (["else:", *self.block(depth - 1, in_loop)] if form == "if else" else [])
        self.loops += 1
        counter = f"k{self.loops}"
        if form == "for":
            ends = self.pick("3", "{} & 3", "-2, {} % 5, 2", "{} & 3, -2, -1").format(self.integer(1))
            opening = [f"for {counter} in range({ends}):"]
        else:
            opening = [f"{counter} = 0", f"while {counter} < 4 and {self.condition(1)}:", f"    {counter} += 1"]
        self.integers.append(counter)
        body = self.block(depth - 1, True)
        self.integers.pop()
        return opening + body + (["else:", *self.block(0, in_loop)] if self.pick(False, False, True) else [])


@st.composite
def functions(draw):
    writer = Writer(draw)
    types = writer.pick(*INTEGERS), writer.pick(*INTEGERS), writer.pick(*REALS)
    lines = ["def function(i, j, x):", f"    i, j, x = {types[0]}(i), {types[1]}(j), {types[2]}(x)"]
    lines += writer.block(2, False)
    lines.append(f"    return {writer.pick(writer.integer, writer.real, writer.condition)(3)}")
    return Written(types, "\n".join(lines) + "\n")


def cast(kind, value):
    return kind(value)


def _cast_in_python(kind, value):
    """NumPy leaves a real that is out of range to the platform."""
    if isinstance(value, float | np.floating) and not np.iinfo(kind).min < float(value) < np.iinfo(kind).max:
        raise OverflowError
    return kind(value)


def _checked_in_python(value):
    """A kernel's ints have 64 bits, and become floats before they are divided or compared with one."""
    if type(value) is int and abs(value) > 1 << 53:
        raise OverflowError
    return value


def define(written, in_python=False):
    text = written.text.replace("«", "checked(" if in_python else "(").replace("»", ")")
    name = f"<written {hashlib.sha256(text.encode()).hexdigest()[:12]}>"
    linecache.cache[name] = len(text), None, text.splitlines(keepends=True), name
    scope = {"np": np, "math": math, "cast": _cast_in_python if in_python else cast, "checked": _checked_in_python}
    with warnings.catch_warnings(action="ignore"):
        exec(compile(text, name, "exec"), scope)
    return scope["function"]


def columns(written):
    random = np.random.default_rng(0)
    found = []
    for name in written.types:
        dtype = np.dtype(eval(name))
        if dtype.kind == "f":
            edges = [0.0, -0.0, 0.5, -1.5, 2.5, 6e4, 1e-7, math.inf, math.nan]
            values = [*edges, *random.normal(0, 20, ROWS - len(edges))]
        else:
            limits = np.iinfo(np.int16 if name == "int" else dtype)
            edges = [0, 1, 2, 63, 64, limits.min, limits.max, limits.max - 1, max(limits.min, -1)]
            values = [*edges, *random.integers(max(limits.min, -9), 40, ROWS - len(edges))]
        found.append(random.permutation(np.array(values, dtype)))
    return found


def by_python(written):
    """Return the result for each row at which Python has one."""
    function, results = define(written, in_python=True), {}
    for place, row in enumerate(zip(*columns(written), strict=True)):
        try:
            with np.errstate(all="ignore"):
                results[place] = function(*row)
        except (OverflowError, ZeroDivisionError, ValueError):
            continue
    return results


def assert_same(got, wanted, written, place):
    same = (got != got and wanted != wanted) or (got == wanted and math.copysign(1, got) == math.copysign(1, wanted))
    assert same, f"{got!r}, not {wanted!r}, for {[column[place] for column in columns(written)]} in {written}"


def check_as_ufunc(written):
    """Compare the front end's work, run through NumPy, with Python's. Return whether it can be compiled."""
    try:
        got = bc.ufunc(define(written), boundscheck=False)(*(bc.asarray(x, device="cpu") for x in columns(written)))
    except KernelCompileError as error:
        if re.search(FAULTS_OF_CONSTANTS, str(error)):
            return False
        raise
    got = got.get()
    for place, wanted in by_python(written).items():
        with np.errstate(all="ignore"):
            assert_same(got[place], np.asarray(wanted).astype(got.dtype)[()], written, place)
    return True


def type_number(value):
    for number, kind in enumerate(TYPES):
        if isinstance(value, kind):
            return number
    return -1


@bc.kernel(boundscheck=False)
def evaluate(cases, integers, reals, types):
    row = lang.global_index()
    for k, (function, i, j, x) in enumerate(cases):
        result = function(i[row], j[row], x[row])
        integers[k, row], reals[k, row], types[k, row] = result, result, type_number(result)


def check_in_a_kernel(batch, device):
    """Compare values and types. One kernel runs all."""
    cases = tuple((define(each), *(bc.asarray(x, device=device) for x in columns(each))) for each in batch)
    outputs = [bc.empty((len(batch), ROWS), dtype, device=device) for dtype in (np.int64, np.float64, np.int32)]
    evaluate[1, ROWS](cases, *outputs)
    for written, integers, reals, types in zip(batch, *(each.get() for each in outputs), strict=True):
        for place, wanted in by_python(written).items():
            assert TYPES[types[place]] is type(wanted), f"{TYPES[types[place]]} for {wanted!r} at {place} in {written}"
            is_real = isinstance(wanted, float | np.floating)
            got = (reals if is_real else integers)[place].item()
            assert_same(got, float(wanted) if is_real else int(wanted), written, place)


def written_and_checked(seed, count):
    """Return functions that have passed as ufuncs. That needs no compiler, so Hypothesis can shrink a failure."""
    passed = {}

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=count, deadline=None, database=None, suppress_health_check=list(hypothesis.HealthCheck)
    )
    @hypothesis.given(functions())
    def check(written):
        if check_as_ufunc(written):
            passed[written] = None

    check()
    return list(passed)


def main(seed, count, device="cpu"):
    passed = written_and_checked(int(seed), int(count))
    print(f"{len(passed)} functions match Python as ufuncs", flush=True)
    for start in range(0, len(passed), BATCH):
        check_in_a_kernel(passed[start : start + BATCH], device)
    print(f"They match in kernels on {device}")


if __name__ == "__main__":
    main(*sys.argv[1:])
