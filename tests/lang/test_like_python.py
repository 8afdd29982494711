"""Programs that read and write arrays, run by Python on NumPy's and by a kernel on ours."""

import dataclasses
import enum
import math

import numpy as np
import pytest

import baracuda as bc
from baracuda import lang
from baracuda.errors import KernelCompileError

MASK = (1 << 64) - 1
ROWS = 4


@bc.kernel
def run_each(functions, data, out):
    i = lang.global_index()
    for k, function in enumerate(functions):
        function(i, data[k, i], out[k, i])


def assert_same_effects(functions, dtype):
    """Each function takes a thread's index, a row of integers that it may change, and a row for its results."""
    data = np.random.default_rng(0).integers(-50, 50, (len(functions), ROWS, 6), np.int32)
    out = np.zeros((len(functions), ROWS, 12), dtype)
    ours = bc.asarray(data), bc.asarray(out)
    run_each[1, ROWS](functions, *ours)
    for k, function in enumerate(functions):
        with np.errstate(over="ignore"):
            for i in range(ROWS):
                function(i, data[k, i], out[k, i])
        for got, wanted in zip(ours, (data, out), strict=True):
            np.testing.assert_array_equal(got.get()[k], wanted[k], function.__name__)


@dataclasses.dataclass
class Generator:
    state: np.uint32

    def next(self, extra=0):
        self.state = self.state * 1664525 + 1013904223
        return (self.state >> 8) + abs(int(extra))

    def __add__(self, number):
        return self.state + number

    def __getitem__(self, number):
        return self.state ^ number


def changes_a_struct_between_operands(i, row, out):
    a, b = Generator(np.uint32(i)), Generator(np.uint32(7))
    out[:5] = a.next(a.next()), a + a.next(), a[a.next()], Generator.next(a, extra=b.next(a.next())), a.state
    same, out[5] = a, a.next()
    out[6] = (same, same.next())[0].state
    for each in (a, b, a):
        out[7] += each.next()
    out[8] = sum(map(a.next, row))
    out[9] = [(b, b.next()) for _ in range(3)][1][0].state


def keeps_the_best_of_structs_that_change(i, row, out):
    best = Generator(np.uint32(0))
    for value in row:
        candidate = Generator(np.uint32(i)) if value > 0 else Generator(np.uint32(-value))
        candidate.next()
        if candidate.state % 5 > best.state % 5:
            best = candidate
    out[0] = best.state
    draw = lambda generator=best: generator.next()  # noqa: E731
    match best:
        case Generator() if best.next() == 0:
            pass
        case Generator(state):
            out[1:3] = state, draw()


def hashes_with_python_ints(i, row, out):
    state = i
    for k in range(2):
        state = (state + 0x9E3779B97F4A7C15) % 2**64
        z = ((state ^ (state >> 30)) * 0xBF58476D1CE4E5B9) & MASK
        turned = ((z << 17) | (z >> 47)) & MASK
        out[4 * k : 4 * k + 4] = turned, max(z, turned) // 3, z % (i + 3) + (z > turned) + (z > i - 2), z.bit_count()
    top = int(np.uint64(i) | (1 << 63))
    out[8:11] = top >> 40, top % (abs(int(row[0])) + 1), int(top / 2**60) + state.bit_length()
    for k in range(30):
        state = state * 31 + k
    out[11] = state % (16 << i)


def test_changing_structs_and_hashing(kernel_device):
    structs = changes_a_struct_between_operands, keeps_the_best_of_structs_that_change
    assert_same_effects((*structs, hashes_with_python_ints), np.uint64)


def copies_between_views_that_overlap(i, row, out):
    row[1:] = row[:-1]
    row[:-2] = row[2:]
    backward = row[::-1]
    backward[2:] = backward[:-2]
    square = np.array([[row[0], 1], [2, i]])
    square -= square.T
    square += square[0]
    square[:] = square[::-1]
    out[:4] = square.flat
    row[::2] *= 3


def reduces_and_sorts(i, row, out):
    part = np.zeros(2)
    for k in range(2):
        part = np.full_like(np.ones(3), k)
        out[0] += row[k:].sum() * np.full(3, 2)[0] + part.copy() @ row[:3]
    out[1:7] = np.max(row), row.min(), row[:2].prod(), row[:4].mean(), row.all(), row[:i].any()
    out[7:10] = sorted((row[0], row[1], -row[0]), key=abs, reverse=True)
    out[10] = math.dist((1, 2), (4, 6)) + math.isqrt(10**16 - i) + np.dot((1, 2), (i, 3)) + getattr(row, "absent", 4)


class State(enum.Enum):
    IDLE, BUSY, DONE = range(3)


NEXT = {(State.IDLE, 0): State.IDLE, (State.IDLE, 1): State.BUSY, (State.BUSY, 0): State.DONE}
NEXT |= {(State.BUSY, 1): State.IDLE}
FINAL = {State.DONE}


def follows_a_table(i, row, out):
    state = State.IDLE
    for k, symbol in enumerate(row):
        if state not in FINAL:
            state = NEXT[state, symbol % 2]
        out[k] = state.value


def test_views_methods_and_tables(kernel_device):
    assert_same_effects((copies_between_views_that_overlap, reduces_and_sorts, follows_a_table), np.float64)


def test_an_option_rules_out_code_that_does_not_suit_the_arguments(on_cpu):
    @bc.kernel
    def affine(x, bias, has_bias):
        total = 2 * x[0]

        def add():
            if has_bias:
                nonlocal total
                total += bias[0]

        add()
        x[0] = total

    x = bc.ones(1)
    affine[1, 1](x, None, False)
    affine[1, 1](x, x + 1, True)
    assert x[0] == 7
    with pytest.raises(KernelCompileError, match="NoneType"):
        affine[1, 1](x, None, True)


def test_an_overflow_is_remembered_through_branches_and_loops(kernel_device):
    @bc.kernel
    def digest(case, rounds, out):
        value = 1
        for k in range(rounds):
            value = value * 31 + k if case else value << 5
        out[0] = value % 1009 if case < 2 else value > 5 if case == 2 else value / 3

    out = bc.zeros(1, np.float32)
    digest[1, 1](0, 12, out)
    assert out[0] == 2**60 % 1009
    for case in range(4):
        with pytest.raises(OverflowError, match="does not fit in 64 bits"):
            digest[1, 1](case, 14, out)
            bc.synchronize()
