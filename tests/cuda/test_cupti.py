import json
import os
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest

import baracuda as bc
from baracuda._driver.kernel_times import covered
from baracuda.cuda import cupti, nvtx, profiler
from baracuda.errors import ArgumentError, ArgumentTypeError, UnavailableError

SOURCE = """
extern "C" __global__ void spin(long long nanoseconds) {
    extern __shared__ char room[];
    long long start, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now)); while (now - start < nanoseconds);
}
"""


@pytest.fixture
def spin():
    return bc.cuda.Module(SOURCE).kernel("spin")


@pytest.fixture
def the_counters():
    """One process at a time can read a card's counters."""
    fcntl = pytest.importorskip("fcntl")
    with open(__file__) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def run_python(source, *before, **environment):
    command = [*before, sys.executable, "-c", source]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment, timeout=120)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout + done.stderr
    return done.stdout


def test_overlapping_kernels_count_once():
    assert covered([(0, 10), (5, 8), (7, 12), (20, 21)]) == 13


def test_arguments_are_checked():
    for kinds in ("kernels", [], 3, [["kernel"]]):
        with pytest.raises(ArgumentError, match="one or more of 'kernel'"):
            cupti.Activity(kinds)
    with pytest.raises(ArgumentTypeError, match="callable"):
        cupti.Callback("print")
    with pytest.raises(ArgumentError, match="at least one metric"):
        cupti.Counters([])
    with pytest.raises(ArgumentError, match="at most 4096"):
        cupti.Counters("dram__bytes_read.sum", max_kernels=10**9)
    with pytest.raises(ArgumentTypeError, match="must be a str"):
        nvtx.mark(b"bytes")
    with pytest.raises(ArgumentError, match="0xRRGGBB"):
        nvtx.mark("too bright", color=1 << 24)


def test_ranges_with_no_tool_leave_fusion_alone(device):
    @nvtx.range("double", domain="tests")
    def double(x):
        return 2 * x

    x = bc.asarray(np.arange(8.0), device=device)
    bc.synchronize()
    span = nvtx.Span("all")
    y = double(double(x))
    span.end()
    assert y._buffer.block is None or not x._layout.engine.fusion
    np.testing.assert_array_equal(y.get(), 4 * np.arange(8.0))


@pytest.mark.skipif(bc.cuda.device_count() > 0, reason="there is a GPU")
def test_with_no_gpu_the_error_says_what_is_needed():
    for block in (cupti.Activity(), cupti.Callback(print), profiler.collecting()):
        with pytest.raises(UnavailableError, match=r"driver|GPU"), block:
            pass


@pytest.mark.gpu
def test_activity_records_kernels_and_copies(spin):
    x = bc.ones(1 << 18, "f4", device="cuda") + 1  # pending, and so not in the block
    began = time.perf_counter()
    with cupti.Activity(["kernel", "memcpy", "driver"]) as activity:
        spin.launch((2, 3), 32, 2_000_000, shared_memory=512)
        x.get()
    (kernel,), (copy,) = ([each for each in activity.records if each.kind == kind] for kind in ("kernel", "memcpy"))
    assert (kernel.name, kernel.grid, kernel.block, kernel.shared_memory) == ("spin", (2, 3, 1), (32, 1, 1), 512)
    assert kernel.seconds >= 0.0019
    assert began < kernel.start < copy.start < time.perf_counter()
    assert (copy.name, copy.nbytes, copy.device) == ("DtoH", x.nbytes, 0)
    (call,) = [each for each in activity.records if each.kind == "driver" and each.correlation == kernel.correlation]
    assert call.name.startswith("cuLaunchKernel")
    assert activity.dropped == 0


@pytest.mark.gpu
def test_activities_nest_and_see_other_libraries(spin):
    cupy = pytest.importorskip("cupy")
    theirs = cupy.ones(8, "f4")
    bc.ones(1, device="cuda").get()
    with cupti.Activity("kernel") as outer:
        theirs += 1
        cupy.cuda.runtime.deviceSynchronize()
        with cupti.Activity("kernel") as inner, bc.profile() as p:
            spin.launch(1, 1, 1000)
    assert [each.name for each in inner.records] == ["spin"]
    assert [each.name.startswith("cupy_add") for each in outer.records] == [True, False]
    assert p.exact
    assert p.kernel_seconds == pytest.approx(inner.records[0].seconds)


@pytest.mark.gpu
def test_callbacks_see_both_ends_of_a_call_and_raise_at_the_end(spin):
    calls = []
    with cupti.Callback(calls.append, "driver"), profiler.collecting():
        spin.launch(1, 1, 1000)
    begin, end = [each for each in calls if each.name.startswith("cuLaunchKernel")]
    assert (begin.ended, begin.status, end.ended, end.status) == (False, None, True, 0)
    assert begin.correlation == end.correlation
    assert {"cuProfilerStart", "cuProfilerStop"} <= {each.name for each in calls}
    count = len(calls)
    with pytest.raises(ZeroDivisionError), cupti.Callback(lambda call: 1 / 0):
        spin.launch(1, 1, 1000)
    assert len(calls) == count


@pytest.mark.gpu
def test_a_profile_has_the_kernels_own_times(spin):
    a = bc.ones((64, 64), "f4", device="cuda")
    with cupti.Activity() as activity, bc.profile() as p:
        for _ in range(300):
            spin.launch(1, 1, 1000)
        a @ a
        product = a @ a
    assert p.exact
    assert p.kernel_seconds == pytest.approx(sum(each.seconds for each in activity.records), rel=0.05)
    assert product.get()[0, 0] == 64
    with bc.profile(cupti=False) as by_events:
        spin.launch(1, 1, 1000)
    assert not by_events.exact


@pytest.mark.gpu
def test_a_long_profile_stays_exact(spin):
    with bc.profile() as p:
        spin.launch(1, 1, 20_000_000)
        for _ in range(6000):
            spin.launch(1, 1, 0)
        spin.launch(1, 1, 5_000_000)
    assert p.exact
    assert p.lines[-1].kernel_seconds >= 0.0049


@pytest.mark.gpu
def test_a_tool_gets_the_ranges_with_their_work_inside():
    source = """
import json, baracuda as bc
from baracuda.cuda import cupti, nvtx
x = bc.ones(8, device="cuda")
with cupti.Activity(["nvtx", "driver"]) as activity:
    span = nvtx.Span("span", domain="tests")
    with nvtx.range("größe", color=0xFF0000):
        y = x + 1
    nvtx.mark("mark")
    span.end()
print(json.dumps([(r.name, r.start, r.seconds) for r in activity.records if r.kind == "nvtx" or "Launch" in r.name]))
cupti.Activity().__enter__()  # left open, with work under way, at exit
(x + 2).get()
"""
    records = json.loads(run_python(source, NVTX_INJECTION64_PATH=cupti.library_path()))
    assert [name for name, *_ in records if "Launch" not in name] == ["tests: span", "größe", "mark"]
    span, block, launch, mark = records
    assert block[1] < launch[1] < block[1] + block[2] <= mark[1] <= span[1] + span[2]


@pytest.mark.gpu
def test_pytorchs_profiler_works_before_during_and_after():
    pytest.importorskip("torch")
    source = f"""
import warnings, torch, baracuda as bc
warnings.simplefilter("ignore")
t, spin = torch.ones(8, device="cuda"), bc.cuda.Module({SOURCE!r}).kernel("spin")
def ours(nanoseconds=1_000_000):
    with bc.profile() as p:
        spin.launch(1, 1, nanoseconds)
    return p
def theirs(inside=lambda: None):
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        t + 1
        p = inside()
        torch.cuda.synchronize()
    assert any("elementwise" in event.name for event in profile.events())
    return p
assert ours().exact
unread = ours(200_000_000)
theirs()
assert unread.kernel_seconds >= 0.199 and not unread.exact
for p in (theirs(ours), ours()):
    assert p.kernel_seconds >= 0.00099 and not p.exact  # PyTorch keeps CUPTI
print("done")
"""
    done = subprocess.run([sys.executable, "-c", source], capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout) == (0, "done\n"), done.stderr


@pytest.mark.gpu
def test_counters_count_each_kernel_and_run_it_once(the_counters):
    source = """
import json, baracuda as bc
from baracuda.cuda import cupti
x = bc.zeros(1 << 26, "f4", device="cuda")
try:
    assert "dram__bytes_read.sum" in cupti.metrics("dram__bytes_read")
    names = ["dram__bytes_read.sum", "smsp__sass_thread_inst_executed_op_fadd_pred_on.sum"]
    with cupti.Counters(names) as counters:
        x += 1
except bc.errors.UnavailableError as error:
    print(json.dumps(str(error)))
else:
    print(json.dumps([counters.kernels, counters.dropped, float(x.max())]))
"""
    result = json.loads(run_python(source))
    if isinstance(result, str):
        pytest.skip(result)
    (kernel,), dropped, largest = result
    read, additions = kernel.values()
    assert (dropped, largest, additions) == (0, 1, 1 << 26)
    assert read >= 0.7 * (4 << 26)


@pytest.mark.gpu
def test_nsight_collects_between_start_and_stop(the_counters):
    if shutil.which("ncu") is None:
        pytest.skip("Nsight Compute is not installed")
    source = f"""
import baracuda as bc
spin = bc.cuda.Module({SOURCE!r}).kernel("spin")
spin.launch(3, 1, 0)
with bc.cuda.profiler.collecting():
    spin.launch(5, 1, 0)
spin.launch(7, 1, 0)
"""
    options = ["--profile-from-start", "off", "--clock-control", "none", "--metrics", "launch__grid_size"]
    done = subprocess.run(["ncu", *options, sys.executable, "-c", source], capture_output=True, text=True, timeout=120)
    if "==ERROR==" in done.stdout:
        pytest.skip(f"Nsight Compute cannot run here: {done.stdout[-200:]}")
    assert [line.split()[-1] for line in done.stdout.splitlines() if "launch__grid_size" in line] == ["5"]
