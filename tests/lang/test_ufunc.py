"""``@bc.ufunc``. On "cpu" and "planned" nothing is compiled, so most tests run there."""

import math
import pickle

import numpy as np
import pytest

import baracuda as bc
from baracuda import lang
from baracuda._backends.wgpu import adapter
from baracuda._engine import devices
from baracuda.errors import ArgumentTypeError, DTypeError, KernelCompileError
from tests.conftest import open_device


@bc.ufunc
def collatz(n):
    """It never ends for zero."""
    steps = 0
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps


@bc.ufunc
def shrink(x, by=0.5):
    if abs(x) <= by:
        return 0
    return x - by if x > 0 else x + by


@bc.ufunc
def digits(n, base):
    """Two results, a local array, and every way out of a loop."""
    counts = np.zeros(16, np.int32)
    for _ in range(64):
        if n == 0:
            break
        n, digit = divmod(n, base)
        if digit == 0:
            continue
        counts[digit] += 1
    for digit in range(15, 0, -1):
        if counts[digit]:
            return digit, np.float32(counts[digit]) / 4
    return 0, np.float32(-1)


@bc.ufunc
def checked_root(x):
    assert x >= 0, f"{x} is negative"
    return np.sqrt(x)


def by_python(ufunc, *operands):
    columns = np.broadcast(*operands)
    results = np.array([ufunc.__wrapped__(*row) for row in columns])
    return results.reshape(columns.shape + results.shape[1:])


def assert_same(got, wanted, dtype=None):
    np.testing.assert_array_equal(got.get(), wanted)
    assert dtype is None or got.dtype == dtype


@pytest.fixture(params=["cpu", "planned", "cpu-jit", "emulated", "wgpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def any_device(request, monkeypatch):
    if request.param == "wgpu" and (reason := adapter.unusable_reason()) is not None:
        pytest.skip(reason)
    monkeypatch.setattr(devices, "_default", name := open_device(request.param))
    return name


def test_results_are_pythons_on_every_device(any_device):
    n = np.arange(1, 334, dtype=np.int32)
    x = np.linspace(-2, 2, 333, dtype=np.float32)
    weights = np.array([1, -2, 3], np.float32)

    @bc.ufunc(boundscheck=False)
    def mixed(n, x):
        total = lang.fma(x, x, np.float32(-1e-3)) * 0
        for weight in weights:
            total = total * x + weight
        return (
            total + digits(n, 7)[1] + abs(np.complex64(1j) * x).real + lang.bit_cast(x, np.int32) % 2 * x.dtype.type(1)
        )

    a, b = bc.asarray(n), bc.asarray(x)
    got = collatz(a), shrink(b * 2), mixed(a, b)
    bc.synchronize()
    assert_same(got[0], by_python(collatz, n), np.int64)
    assert_same(got[1], by_python(shrink, x * 2), np.float32)
    tail = by_python(digits, n, 7)[:, 1].astype(np.float32)
    assert_same(got[2], (x - 2) * x + 3 + tail + abs(x) + x.view(np.int32) % 2 * np.float32(1))


def test_it_fuses_into_a_reduction_and_never_meets_padding(compiled_device):
    n = np.arange(1, 70_001, dtype=np.int32).reshape(70, 1000)[:, :333] % 200 + 1
    steps = by_python(collatz, np.arange(1, 202))
    a = bc.asarray(n)
    bc.synchronize()
    with bc.profile() as p:
        total = (collatz(a + 1) * 2).sum(axis=1).get()
    np.testing.assert_array_equal(total, 2 * steps[n].sum(axis=1))
    assert p.launches == 1


@pytest.mark.parametrize("name", ["cpu-jit", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_fusion_changes_no_bit(name):
    @bc.ufunc
    def wave(x):
        for k in range(3):
            x = np.sin(x) * 1.1 + k if x > 0 else math.exp(x) * np.float32(0.3)
        return x

    x = np.linspace(-9, 9, 5001, dtype=np.float32)
    fused, alone = ((wave(bc.asarray(x, device=open_device(each))) * 3).get() for each in (name, f"{name}/unfused"))
    np.testing.assert_array_equal(fused, alone, strict=True)
    np.testing.assert_allclose(fused, by_python(wave, x) * 3, rtol=1e-5)


def test_broadcasting_scalars_and_keywords(device):
    x = np.linspace(-2, 2, 6, dtype=np.float32).reshape(3, 2)
    a = bc.asarray(x)
    assert_same(shrink(a, 1), by_python(shrink, x, np.float32(1)), np.float32)
    assert_same(shrink(a, by=np.float64(1)), by_python(shrink, x, np.float64(1)), np.float64)
    assert_same(shrink(a[:, :, None], [0, 1]), by_python(shrink, x[:, :, None], [0, 1]), np.float64)
    assert_same(shrink.outer(a[0], a[1]), by_python(shrink, x[0, :, None], x[1]))
    assert_same(shrink(a[:0]), np.empty((0, 2)), np.float32)
    assert_same(collatz(27), 111, np.int64)
    assert_same(bc.ufunc(lambda x, *, order=2: x * order)(a, order=3), x * 3)
    assert_same(bc.ufunc(lambda x, y: x + y)(True, True), 2)


def test_out_where_and_dtype(device):
    n = bc.asarray([0, 6, 0, 7], np.int16)
    out = bc.full(4, -1.0)
    assert collatz(n, out=out, where=n > 0) is out
    assert out.tolist() == [-1, 8, -1, 16]
    assert collatz(n[n > 0]).tolist() == [8, 16]
    square = bc.ufunc(lambda x: x * x)
    assert_same(square(n * 100, dtype=np.float64), [0, 360_000, 0, 490_000], np.float64)
    assert_same(collatz(n + 1, dtype=np.int32), [0, 16, 0, 3], np.int32)
    assert_same(bc.ufunc(lambda k: k << 1)(n, dtype=np.float32), [0, 12, 0, 14], np.float32)
    square(n[::-1], n)
    assert n.tolist() == [49, 0, 36, 0]
    for options in ({"dtype": np.int32}, {"out": n}):
        with pytest.raises(DTypeError):
            square(out, **options)
    for arguments in ((), (n, n, n)):
        with pytest.raises(ArgumentTypeError, match="<lambda>"):
            square(*arguments)


def test_several_results(device):
    n = np.arange(0, 900, 37)
    wanted = by_python(digits, n, 10)
    a = bc.asarray(n)
    top, share = digits(a, 10, out=(a, None))
    assert top is a and (digits.nin, digits.nout, digits.nargs) == (2, 2, 4)
    assert_same(top, wanted[:, 0], np.int64)
    assert_same(share, wanted[:, 1], np.float32)


def test_captured_numbers_are_read_at_each_call(planned_device):
    scale, table, shift = 2.0, np.array([1, 2, 3], np.int8), bc.asarray(10.0)

    @bc.ufunc
    def affine(x):
        return scale * x + table[1] + shift

    x = bc.arange(3.0)
    first = affine(x)
    scale, table[1], shift[...] = 3.0, 5, 0
    second = affine(x)
    scale = 1j
    assert (first.tolist(), second.tolist(), affine(x).tolist()) == ([12, 14, 16], [5, 8, 11], [5, 5 + 1j, 5 + 2j])
    assert affine.types == ["d->D", "d->d"]


def test_a_captured_array_is_never_taken_for_a_tuple(planned_device):
    table, k = np.array([[1, 2, 3], [4, 5, 6]]), bc.arange(2)
    for function in (
        lambda k: table[k, -1 - k] + table[1, 1:][k],
        lambda k: table.size + table[k].shape[0] * table.ndim + isinstance(table, np.ndarray),
        lambda k: (list(table[k]) * 2)[k + 3] + sum(table[k]),
    ):
        assert bc.ufunc(function)(k).tolist() == [function(0), function(1)]
    for function in (
        lambda k: (table[0] * 2)[k],
        lambda k: (table[k] + table[0, ::-1])[k],
        lambda k: ((table[0, :2] if k else (1, 2)) * 2)[k],
        lambda k: table[0] < table[1],
        lambda k: table[:, 0][k],
        lambda k: np.zeros(4)[table[0, :1]],
        lambda k: 1 if table else 0,
    ):
        with pytest.raises(KernelCompileError, match="array"):
            bc.ufunc(function)(k)


def test_a_changed_capture_compiles_nothing_and_a_new_definition_has_new_code(monkeypatch):
    monkeypatch.setattr(devices, "_default", open_device("cpu-jit"))
    x, scope = bc.asarray(np.arange(3.0)), {"bc": bc, "k": 1.0}
    ufuncs = []
    for source in ("@bc.ufunc\ndef add(x):\n    return x + k\n", "@bc.ufunc\ndef add(x):\n    return x * k\n"):
        exec(source, scope)
        ufuncs.append(scope["add"])
    old, new = ufuncs
    assert (old(x) + new(x)).tolist() == [1, 3, 5]
    scope["k"] = 10.0
    with bc.profile() as p:
        assert (old(x) + new(x)).tolist() == [10, 21, 32]
    assert p.compiles == 0


def test_a_redefined_helper_is_seen(planned_device):
    helper = abs
    call = bc.ufunc(lambda x: helper(x))
    before = call(bc.asarray([-1.0]))
    helper = shrink
    assert (before.tolist(), call(bc.asarray([-1.0])).tolist()) == ([1], [-0.5])


def test_the_twin_gives_what_compiled_code_does_where_python_raises(planned_device):
    assert bc.ufunc(lambda x: 1 / float(x))(bc.zeros(1)).tolist() == [math.inf]
    a = 1 + 2.0**-12  # its square is halfway between two float32s, so that a tiny addend decides
    fused = bc.ufunc(lambda x, y: lang.fma(x, x, y))
    tiny = bc.asarray([2.0**-90, -(2.0**-90), math.inf], np.float32)
    assert fused(np.float32(a), tiny).tolist() == [1 + 2.0**-11 + 2.0**-23, 1 + 2.0**-11, math.inf]


def test_an_error_is_raised_by_the_call_and_nothing_is_written(device):
    x = bc.asarray([[4.0, 9.0], [-2.5, -1.0]])
    with pytest.raises(AssertionError, match=r"-2.5 is negative at line \d+, for element \(1, 0\)") as caught:
        checked_root(x, out=x)
    assert isinstance(caught.value, bc.Error) and "assert x >= 0" in str(caught.value)
    assert checked_root(x, out=x, where=x > 0).tolist() == [[2, 3], [-2.5, -1]]
    with pytest.raises(IndexError, match="index 17 is out of bounds"):
        digits(bc.asarray([3, 17]), 20)


@pytest.mark.gpu
def test_an_error_in_a_graph_is_raised_by_the_replay():
    x = bc.ones(100, device="cuda")
    graph = bc.cuda.Graph()
    with graph.capture():
        checked_root(x, out=x)
    x[3] = -1
    with pytest.raises(AssertionError, match="checked_root"):
        graph.launch()
        bc.synchronize()


def test_what_it_cannot_do_is_refused_at_its_line(planned_device):
    table = bc.arange(5)
    for function, match in [
        (lambda x: print(x) or x, "cannot print"),
        (lambda x: table[x], "cannot read the array 'table'"),
        (lambda x: lang.global_index(), "no threads"),
        (lambda x: lang.barrier() or x, "no threads"),
        (lambda x: lang.shared_array(4, np.int8)[0], "shared"),
        (lambda x: lang.warp_sum(x), "warp"),
        (lambda x: None, "a number is needed"),
        (lambda x: (), "a number is needed"),
    ]:
        with pytest.raises(KernelCompileError, match=match) as caught:
            bc.ufunc(function)(table)
        assert (caught.value.filename, caught.value.lineno) == (__file__, function.__code__.co_firstlineno)
    for function in (abs, lambda: 0, lambda *x: 0):
        with pytest.raises(ArgumentTypeError):
            bc.ufunc(function)


def test_methods(kernel_device):
    decay = 0.5
    smooth = bc.ufunc(lambda mean, x: decay * mean + x)
    x = bc.asarray([[4, 2, 1], [8, 0, 0]])
    assert smooth.accumulate(x, axis=1).tolist() == [[4, 4, 3], [8, 4, 2]]
    assert smooth.accumulate(bc.asarray([4, 2, 1], device=open_device("emulated"))).tolist() == [4, 4, 3]
    decay = 2
    assert smooth.reduce(x, axis=1).tolist() == [21, 32]
    assert smooth.reduceat(x[0], [0, 2]).tolist() == [10, 1]
    smooth.at(x, ([0, 0], [1, 1]), [1, 3])
    assert x[0].tolist() == [4, 13, 1]
    with pytest.raises(KernelCompileError, match="can raise"):
        checked_root.at(x, [0])


def halve(x):
    return x / 2


def test_one_that_is_not_a_decorator_can_be_pickled(planned_device):
    assert pickle.loads(pickle.dumps(bc.ufunc(halve)))(bc.arange(2)).tolist() == [0, 0.5]


def test_it_is_a_ufunc_and_a_device_function(kernel_device):
    assert isinstance(collatz, bc.ufunc) and pickle.loads(pickle.dumps(collatz)) is collatz
    assert collatz.__doc__ == "It never ends for zero."

    @bc.kernel
    def fill(out):
        out[lang.global_index()] = collatz(lang.global_index() + 6)

    out = bc.zeros(2, np.int32)
    fill[1, 2](out)
    assert out.tolist() == [8, 16]
