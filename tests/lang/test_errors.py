"""Errors at compile time, which need no compiler, and errors and messages at run time."""

import dataclasses
import enum
import inspect
import os
import signal
import threading

import numpy as np
import pytest

import baracuda as bc
from baracuda import lang
from baracuda.errors import ArgumentError, ArgumentTypeError, KernelCompileError, ReadOnlyError, UnsupportedError
from baracuda.lang._targets.protocol import Dialect
from tests.lang.support import assert_refused, translate

X = np.zeros(4, np.float32)
COUNTER = 0


@dataclasses.dataclass
class Pair:
    a: float
    b: float


class Mode(enum.Enum):
    ON = 1
    OFF = 2


def catches(x):
    try:  # here
        x[0] = 1
    finally:
        pass


def assigns_a_global(x):
    global COUNTER
    COUNTER = 1


def recurses(x):
    return recurses(x)


def reads_too_early(x):
    for i in range(3):
        x[i] = later  # noqa: F821  # here
        later = 1  # noqa: F841


def changes_a_list(x):
    items = [0, 0]
    items[0] = 1


def nests_for_ever(x):
    nest = ()
    for _ in range(x.size):  # here
        nest = (nest,)


def changes_one_of_two(x):
    p, q = Pair(1, 2), Pair(3, 4)
    chosen = p if x[0] else q
    chosen.a = 5
    x[0] = p.a


def updates_a_whole_array(x):
    x += 1


def keeps_an_array_of_an_earlier_round(x):
    before = np.zeros(2)
    for _ in range(x.size):
        after = np.zeros(2)
        after[0] = before[1]  # here
        before = after


def keeps_an_array_of_some_round(x):
    for value in x:
        candidate = np.full(2, value)
        if value > 0:
            best = candidate
    x[0] = best[0]


def changes_what_a_loop_may_have_kept(x):
    best = Pair(0, 0)
    for value in x:
        candidate = Pair(1, 2)
        if value > 0:
            best = candidate
    candidate.a = 5
    x[0] = best.a


def loops_over_too_much(x):
    for i in lang.unroll(range(10**6)):  # here
        x[i] = 0


REFUSED = [
    (catches, "try is not supported"),
    (assigns_a_global, "cannot assign to 'COUNTER'"),
    (recurses, "calls itself"),
    (reads_too_early, "'later' is read before"),
    (changes_a_list, "use bc.lang.local_array"),
    (nests_for_ever, "type of 'nest' keeps changing"),
    (changes_one_of_two, "may or may not be the Pair"),
    (updates_a_whole_array, "every thread would update the whole array"),
    (keeps_an_array_of_an_earlier_round, "lasts for one round"),
    (keeps_an_array_of_some_round, "made in a loop"),
    (changes_what_a_loop_may_have_kept, "may or may not be"),
    (loops_over_too_much, "too many to write out"),
    (lambda x: x[0], "cannot return float32"),
    (lambda x: {1: 2}, "a dict is not supported"),
    (lambda x: missing, "name 'missing' is not defined"),  # noqa: F821
    (lambda x: x + 1, "not 1-D array of float32"),
    (lambda x: x[0, 0], "too many indices for 'x'"),
    (lambda x: x[1.5], "an index must be an integer, not float"),
    (lambda x: x[x[0] > 0], "a bool is not an index"),
    (lambda x: x[x], "cannot index with an array"),
    (lambda x: x.std(), "has no 'std'"),
    (lambda x: (1, 2).size, "call bc.asarray"),
    (lambda x: getattr(Mode, "ON or print()"), "cannot read an attribute named"),
    (lambda x: x[0] << 1, "left_shift"),
    (lambda x: x.fill(1j), "imaginary part"),
    (lambda x: np.uint8(x[0]) + 300, "300 out of bounds for uint8"),
    (lambda x: np.sort(x), r"sort\(\) is not supported"),
    (lambda x: open("file"), r"open\(\) is not supported"),  # noqa: SIM115
    (lambda x: np.sqrt(x[0], x[1]), "takes 1 numbers"),
    (lambda x: range(1, 5, 0), "must not be zero"),
    (lambda x: Pair(1), "missing a required argument: 'b'"),
    (lambda x: Pair(1, 2).c, "Pair has no attribute 'c'"),
    (lambda x: Mode.ON + x[0], "not supported for Mode and float32"),
    (lambda x: print(f"{x[0]:d}"), "Unknown format code"),
    (lambda x: lang.local_array(int(x[0]), float), "must be known at compile time"),
    (lambda x: lang.shared_array(10**5, float), "800,000 bytes"),
    (lambda x: lang.shared_array(4), "missing a required argument: 'dtype'"),
    (lambda x: lang.thread_index(3), "an axis is 0, 1 or 2"),
    (lambda x: lang.atomic_or(x, 0, 1), "takes integers"),
    (lambda x: lang.atomic_add(x[0], 0, 1), "takes an array and an index"),
    (lambda x: lang.static_assert(x.ndim == 2, "give a matrix"), "give a matrix"),
]


@pytest.mark.parametrize(("function", "message"), REFUSED, ids=[message for _, message in REFUSED])
def test_a_refusal_points_at_its_line(function, message):
    assert_refused(function, X, match=message)


def test_a_refusal_shows_the_calls_that_led_to_it():
    def inner(value):
        return 1 + value.nothing

    def outer(x):
        x[0] = inner(x[0])

    with pytest.raises(KernelCompileError) as caught:
        translate(outer, X)
    lines = str(caught.value).splitlines()
    assert [line.rpartition(" in ")[2] for line in lines[1:4:2]] == ["outer", "inner"]
    assert lines[-2:] == ["    return 1 + value.nothing", "               ^^^^^^^^^^^^^"]


def test_what_a_target_lacks_is_named():
    def lacks(function, dtypes):
        return "a small device lacks sin" if function == "op::sin" else None

    dtypes = frozenset(map(np.dtype, "?iIf"))
    small = Dialect("a small device", frozenset(), dtypes, np.dtype(np.int32), np.dtype(np.float32), lacks=lacks)
    assert_refused(lambda x: lang.warp_sum(x[0]), X, match="needs warp operations, which a small", dialect=small)
    assert_refused(lambda x: np.float64(x[0]), X, match="lacks the dtype float64", dialect=small)
    assert_refused(lambda x: np.sin(x[0]), X, match="lacks sin", dialect=small)
    assert_refused(lambda x, y: (x if x[0] else y)[0], X, X, match="lacks pointers", dialect=small)


def line_of(kernel, text):
    lines, first = inspect.getsourcelines(kernel.__wrapped__)
    return first + next(number for number, line in enumerate(lines) if text in line)


def test_an_index_out_of_bounds_is_an_index_error(kernel_device):
    @bc.kernel
    def rotate(x, shift):
        t = lang.thread_index()
        kept = lang.shared_array(8, x.dtype)
        kept[t] = x[lang.block_index(), t + shift * (lang.global_index() == 13)]
        lang.barrier()
        x[lang.block_index(), t] = kept[t - 1]

    whole = bc.zeros((2, 30), np.int32)
    for shift, index in ((3, 8), (-14, -9)):
        with pytest.raises(IndexError) as caught:
            rotate[2, 8](whole[:, 10:18], shift)
            whole.get()
        assert isinstance(caught.value, bc.Error)
        assert str(caught.value).startswith(
            f"index {index} is out of bounds for axis 1 of 'x' with size 8 at line {line_of(rotate, 'shift *')}, in "
            "thread (5, 0, 0) of block (1, 0, 0) of kernel 'rotate'"
        )
    whole[:, 10:18] = bc.arange(8)
    rotate[2, 8](whole[:, 10:18], 0)
    assert whole[1].tolist() == [0] * 10 + [7, *range(7)] + [0] * 12


def test_a_write_out_of_bounds_is_skipped_and_ends_a_search(kernel_device):
    @bc.kernel
    def overrun(x):
        i = 0
        while x[i] >= 0:
            x[i + 1] = 1
            i += 1

    whole = bc.zeros(8, np.int32)
    with pytest.raises(IndexError, match="index 4 is out of bounds"):
        overrun[1, 1](whole[:4])
        bc.synchronize()
    assert whole.tolist() == [0, 1, 1, 1, 0, 0, 0, 0]


def test_an_unchecked_kernel_has_no_log():
    def copy(x, y):
        y[lang.global_index()] = x[-1]

    assert translate(copy, X, X).logs
    assert not translate(copy, X, X, checked=False).logs


def test_errors_that_depend_on_values(kernel_device):
    @bc.kernel
    def check(case, value):
        assert case != 0
        assert case != 1, f"{value:.2f} in case {case}"
        if case == 2:
            raise KeyError("no such thing")
        print(Mode(case - 2).name, end="")
        for _ in range(0, 3, case - 3):
            print((1, 2)[case])

    errors = [(AssertionError, "case != 0"), (AssertionError, "0.25 in case 1 at line"), (KeyError, "no such thing")]
    errors += [
        (ValueError, "must not be zero"),
        (IndexError, "index 4 .* a tuple"),
        (ValueError, "3 is not a valid Mode"),
    ]
    for case, (error, message) in enumerate(errors):
        with pytest.raises(error, match=message) as caught:
            check[1, 1](case, np.float32(0.25))
            bc.synchronize()
        assert isinstance(caught.value, bc.Error)


def test_a_product_that_overflows_can_be_masked_but_not_divided(full_device):
    @bc.kernel
    def scramble(seed, modulus, out):
        out[0] = (seed * 0x9E3779B97F4A7C1 + 7) & 0xFFFFFFFF
        out[1] = (seed * seed * seed + 1) % modulus

    out = bc.zeros(2, int)
    scramble[1, 1](2**20, 1009, out)
    assert out.tolist() == [(2**20 * 0x9E3779B97F4A7C1 + 7) & 0xFFFFFFFF, (2**60 + 1) % 1009]
    with pytest.raises(OverflowError, match="does not fit in 64 bits"):
        scramble[1, 1](2**22, 1009, out)
        bc.synchronize()


def test_an_int_must_fit_the_dtype_that_it_meets(kernel_device):
    @bc.kernel
    def meet(x, added, stored, converted):
        x[0] += added
        x[1] = stored
        x[2] = np.uint8(converted)

    x = bc.ones(3, np.uint8)
    meet[1, 1](x, 255, 255, 258)
    assert x.tolist() == [0, 255, 2]
    for numbers, culprit in ((256, 0, 0), 256), ((0, -1, 0), -1):
        with pytest.raises(OverflowError, match=f"Python integer {culprit} out of bounds for uint8"):
            meet[1, 1](x, *numbers)
            bc.synchronize()
    assert x.tolist() == [0, 255, 2]


def test_print_writes_what_python_would(kernel_device, capsys):
    def show(x, n):
        print("x:", x[1], n, n / 4, x[0] > 0, x.shape, x.dtype, None)
        print(f"{x[1]:8.3f}|{n:#x}|{n!r}", Pair(n, x[1]), Mode(n - 9), sep="; ", end="!\n")
        print(x[1] if n > 99 else n, np.full(2, n, np.int32), (x[0], "a"))

    x = np.array([1, 0.1], np.float32)
    show(x, 11)
    wanted = capsys.readouterr().out
    bc.kernel(show)[1, 1](bc.asarray(x), 11)
    bc.synchronize()
    assert capsys.readouterr().out == wanted


def test_too_much_printing_is_cut_short(kernel_device, capsys):
    chatter = bc.kernel(lambda: print(lang.global_index() % 10))
    with pytest.warns(UserWarning, match="the rest is lost"):
        chatter[600, 256]()
        bc.synchronize()
    assert 100_000 < len(capsys.readouterr().out.split()) < 600 * 256
    chatter[1, 1]()
    bc.synchronize()
    assert capsys.readouterr().out == "0\n"


@pytest.mark.skipif(threading.current_thread() is not threading.main_thread(), reason="signals go to the main thread")
def test_ctrl_c_stops_a_kernel(on_cpu):
    @bc.kernel
    def count(x, limit):
        while x[0] != limit:
            x[0] = (x[0] + 1) % 10

    x = bc.zeros(1, int)
    count[1, 1](x, 5)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        count[1, 1](x, -1)
    count[1, 1](x, 7)
    assert x.tolist() == [7]


def test_bad_launches(full_device):
    @bc.kernel
    def clear(x):
        x[0] = 0

    x = bc.ones(4)
    clear[1, 1](x)
    for error, launch in [
        (ArgumentTypeError, lambda: clear(x)),
        (ArgumentTypeError, lambda: clear[1]),
        (ArgumentTypeError, lambda: clear[1.0, 1]),
        (ArgumentTypeError, lambda: clear[1, 1]()),
        (ArgumentTypeError, lambda: clear[1, 1](x, y=2)),
        (ArgumentTypeError, lambda: clear[1, 1](np.ones(4))),
        (ArgumentTypeError, lambda: clear[1, 1, "stream"]),
        (ArgumentTypeError, lambda: bc.kernel(len)),
        (ArgumentError, lambda: clear[-1, 1]),
        (ArgumentError, lambda: clear[1, 0]),
        (ArgumentError, lambda: clear[(1, 1, 1, 1), 1]),
        (ArgumentError, lambda: clear[1, (64, 32)](x)),
        (ArgumentError, lambda: clear[(1, 70000), 1](x)),
        (ArgumentError, lambda: clear[1, 1, None, 1 << 20](x)),
        (ArgumentError, lambda: bc.kernel(max_threads=64)(clear.__wrapped__)[1, 128]),
        (ReadOnlyError, lambda: clear[1, 1](bc.broadcast_to(x, (4,)))),
        (KernelCompileError, lambda: clear[1, 1]("text")),
        (UnsupportedError, lang.global_index),
    ]:
        with pytest.raises(error):
            launch()
    assert x.tolist() == [0, 1, 1, 1]
