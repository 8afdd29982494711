"""When a kernel is compiled again, and how its launches stand among array operations, streams and graphs."""

import asyncio
import dataclasses
import enum
import os
import subprocess
import sys

import numpy as np
import pytest

import baracuda as bc
from baracuda import lang
from baracuda.errors import DeviceError, KernelCompileError
from baracuda.lang._targets import last_wait
from tests.lang.support import translate

OFFSET = 1


@bc.kernel
def apply(function, x, out):
    i = lang.global_index()
    if i < x.size:
        out[i] = function(x[i])


def shifted(scale, table):
    return lambda value: scale * table[int(value)] + OFFSET


def test_changed_captures_are_seen_and_do_not_recompile(kernel_device, monkeypatch):
    x, out = bc.arange(3, dtype=np.float32), bc.zeros(3, np.float32)
    apply.launch(3)(shifted(2.0, x.copy()), x, out)
    assert out.tolist() == [1, 3, 5]
    variants, table = apply._variants, bc.asarray(np.array([5, 6, 7, 8], np.float32))
    bc.synchronize()
    monkeypatch.setattr(sys.modules[__name__], "OFFSET", -20)
    with bc.profile() as p:
        apply.launch(3)(shifted(0.5, table), x, out)
    assert (p.launches, p.compiles, apply._variants) == (1, 0, variants)
    assert out.tolist() == [-17.5, -17, -16.5]
    apply.launch(3)(np.negative, x, out)
    assert out.tolist() == [0, -1, -2]


class Rule(enum.Enum):
    ADD = "add"
    SCALE = "scale"


@dataclasses.dataclass
class Step:
    rule: Rule
    amount: float
    target: bc.ndarray


class Settings:
    bias = 0.0


def test_structs_enums_and_objects_as_arguments(kernel_device):
    @bc.kernel
    def run(step, settings, *, repeats=1):
        for _ in range(repeats):
            match step:
                case Step(Rule.ADD, amount, x):
                    x[0] += amount + settings.bias
                case Step(rule=Rule.SCALE):
                    step.target[0] *= step.amount

    x, settings = bc.ones(1, np.float32), Settings()
    run[1, 1](Step(Rule.ADD, 2.0, x), settings)
    run[1, 1](settings=settings, repeats=2, step=Step(Rule.SCALE, 3.0, x))
    settings.bias = 0.5
    run[1, 1](Step(Rule.ADD, 0.0, x), settings)
    assert x.tolist() == [27.5]
    assert len(run._variants) == 1


def test_constants_and_rebound_functions_recompile(kernel_device):
    def combine(a, b):
        return a + b

    @bc.kernel
    def fold(out, count: lang.Constant[int]):
        out[0] = combine(len((0,) * count), 10)

    out = bc.zeros(1, np.int32)
    for count in (2, 3, 2):
        fold[1, 1](out, count)
        assert out.tolist() == [count + 10]
    assert len(fold._variants) == 2
    combine = max  # noqa: F811
    fold[1, 1](out, 2)
    assert out.tolist() == [10]


def test_launches_are_ordered_with_pending_work(kernel_device):
    x, out = bc.arange(20000, dtype=np.float32), bc.ones(20000, np.float32)
    x += 1
    before, unrelated = out * 3, x * 5
    apply.launch(x.size)(np.negative, x, out)
    after = out + 1
    x[:] = 0
    apply.launch(0)(np.negative, x, out)
    wanted = np.arange(1, 20001)
    for got, values in ((before, 3), (unrelated, wanted * 5), (out, -wanted), (after, 1 - wanted)):
        np.testing.assert_array_equal(got.get(), values)


def test_what_is_written_is_known():
    def move(a, b, c, d):
        b[0] = a[0]
        lang.atomic_add(c[1:], 0, lang.atomic_load(d, 0))

    assert translate(move, *[np.zeros(2)] * 4).written == (False, True, True, False)


def test_a_launch_can_be_awaited(kernel_device):
    async def main():
        await apply.launch(3)(np.negative, x, out)
        with pytest.raises(IndexError):
            await apply.launch(3)(np.negative, x, out[:2])

    x, out = bc.ones(3, np.float32), bc.zeros(3, np.float32)
    asyncio.run(main())
    assert out.tolist() == [-1] * 3


def test_arrays_of_other_libraries(on_cpu):
    class Foreign:
        def __init__(self, array):
            self.__dict__["array"] = array

        def __dlpack__(self, **options):
            return self.array.__dlpack__(**options)

        def __dlpack_device__(self):
            return self.array.__dlpack_device__()

    x, out = np.arange(3, dtype=np.float32), np.zeros(3, np.float32)
    apply.launch(3)(np.negative, Foreign(x), Foreign(out))
    assert out.tolist() == [0, -1, -2]


SCRIPT = """
import baracuda as bc
@bc.kernel
def fill(x):
    x[0] = (lambda: 1)() + (lambda: 20)()
print("i64(21)" in fill.compile(bc.zeros(1, int), arch="sm_90").source)
"""


def test_source_that_is_in_no_file(on_cpu):
    names = {}
    text = "def double(v):\n    return 2 * v\nkernel = __import__('baracuda').kernel(lambda x: x.fill(double(21)))"
    exec(text, names)
    x = bc.zeros(2)
    names["kernel"][1, 1](x)
    assert x.tolist() == [42, 42]
    exec(compile("def lost" + "(x): pass".strip(), "<nowhere>", "exec"), names)
    with pytest.raises(KernelCompileError, match="source of 'lost' cannot be found"):
        bc.kernel(names["lost"])[1, 1](x)


def test_source_on_the_command_line():
    pytest.importorskip("cuda.bindings")
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert done.stdout == "True\n", done.stderr


def test_lambdas_on_one_line_are_told_apart(on_cpu):
    first, second = (lambda v: v + 1), (lambda v: (lambda v: v + 20)(v) + 300)
    x = bc.zeros(2)
    bc.kernel(lambda x: x.fill(first(0) + second(0)))[1, 1](x)
    assert x.tolist() == [321, 321]


def test_kernels_in_a_notebook(on_cpu):
    interactive = pytest.importorskip("IPython.core.interactiveshell")
    cells = [
        "import baracuda as bc\nx = bc.zeros(1)\ndef value():\n    return 1",
        "%xmode Plain\n@bc.kernel\ndef put(x):\n    x[0] += value()",
        "put[1, 1](x)",
        "def value():\n    return 10",
        "put[1, 1](x)",
    ]
    main = sys.modules["__main__"]
    shell = interactive.InteractiveShell.instance()
    try:
        for cell in cells:
            shell.run_cell(cell).raise_error()
        assert shell.user_ns["x"].tolist() == [11]
        assert "BC_KERNEL" in shell.user_ns["put"].source
    finally:
        interactive.InteractiveShell.clear_instance()
        sys.modules["__main__"] = main


def test_the_end_of_a_program_is_a_wait(kernel_device, monkeypatch):
    x = bc.ones(3, np.float32)
    monkeypatch.delattr(sys, "last_value", raising=False)  # which an earlier failure leaves
    with pytest.raises(IndexError):
        apply.launch(3)(np.negative, x, x[:2])
        last_wait(x._layout.engine, os.getpid())


@bc.kernel
def add_under_a_lock(lock, x, impatient):
    rounds = 0
    while lang.atomic_cas(lock, 0, 0, 1):
        if (rounds := rounds + 1) > 1 << 20:  # so that a fault fails the test, and does not hang it
            impatient[0] = 1
            return
    x[lang.block_index()] += 1
    lang.fence()
    lang.atomic_store(lock, 0, 0)


@pytest.mark.gpu
def test_no_thread_waits_for_one_that_has_failed():
    lock, x, impatient = (bc.zeros(n, np.int32, device="cuda") for n in (1, 4, 1))
    add_under_a_lock[4, 1](lock, x, impatient)
    assert x.tolist() == [1] * 4
    add_under_a_lock[4, 1](lock, x[:0], impatient)
    with pytest.raises(IndexError):
        bc.synchronize()
    assert (lock.item(), impatient.item()) == (1, 0)


@pytest.mark.gpu
def test_streams_and_their_waits():
    x, out = bc.ones(1000, np.float32, device="cuda"), bc.zeros(1000, np.float32, device="cuda")
    stream = bc.cuda.Stream()
    apply[4, 256, stream](np.negative, x + 1, out)
    assert out.tolist() == [-2] * 1000
    for wait in (stream.synchronize, lambda: stream.record().synchronize(), bc.cuda.Device().synchronize):
        apply.launch(1000, stream=stream)(np.negative, x, out[:10])
        with pytest.raises(IndexError):
            wait()
    apply.configure(4, 256, cooperative=True)(np.negative, x, out)
    assert out.tolist() == [-1] * 1000
    with pytest.raises(DeviceError):
        apply[4, 256](np.negative, x, bc.zeros(1000, np.float32, device="cpu"))


@pytest.mark.gpu
def test_graph_capture():
    @bc.kernel
    def gather(x, index, out):
        out[0] += x[index[0]]

    x, index, out = bc.arange(4.0, device="cuda"), bc.ones(1, int, device="cuda"), bc.zeros(1, device="cuda")
    graph = bc.cuda.Graph()
    with graph.capture():
        gather[1, 1](x * 10, index, out)
    graph.launch()
    index[0] = 3
    graph.launch()
    assert out.tolist() == [40]
    index[0] = 4
    graph.launch()
    with pytest.raises(IndexError, match="index 4"):
        graph.synchronize()


@pytest.mark.gpu
@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_pytorch_and_cupy_arrays(library):
    module = pytest.importorskip(library)
    options = {"device": "cuda"} if library == "torch" else {}
    x, out = module.arange(6, dtype=module.float32, **options), module.zeros(3, dtype=module.float32, **options)
    for _ in range(2):
        x += 1
        apply.launch(3)(np.negative, x[::2], out)
    assert out.tolist() == [-2, -4, -6]


@pytest.mark.gpu
def test_pytorchs_streams_and_errors():
    torch = pytest.importorskip("torch")
    x, out, stream = torch.ones(3, device="cuda"), torch.zeros(3, device="cuda"), torch.cuda.Stream()
    apply.launch(3, stream=stream)(np.negative, x, out)
    assert out.tolist() == [-1] * 3
    apply.launch(3)(np.negative, x, out[:2])
    torch.cuda.synchronize()
    with pytest.raises(IndexError, match="index 2"):
        apply.launch(3)(np.negative, x, out)


@pytest.mark.gpu
def test_pytorchs_arrays_in_a_graph():
    torch = pytest.importorskip("torch")
    x, out, graph = torch.ones(3, device="cuda"), torch.zeros(3, device="cuda"), bc.cuda.Graph()
    with graph.capture():
        apply.launch(3)(np.negative, x, out)
    x += 1
    assert out.tolist() == [0] * 3
    graph.launch()
    graph.synchronize()
    assert out.tolist() == [-2] * 3
