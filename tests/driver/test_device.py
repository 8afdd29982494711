import os
import subprocess
import sys

import pytest

from baracuda._backends.cpu.toolchain import find_compiler
from baracuda._driver import device, status
from baracuda.errors import DeviceError, DriverError, OutOfMemoryError, UnavailableError
from tests.driver.support import run_python


@pytest.mark.parametrize(
    ("code", "kind"), [(2, OutOfMemoryError), (100, UnavailableError), (101, DeviceError), (700, DriverError)]
)
def test_statuses_become_typed_errors(code, kind):
    with pytest.raises(kind, match=f"testing failed with {code}: "):
        status.check((code,), "testing")


def test_a_driver_error_keeps_its_status():
    assert status.failure(999, "testing").status == 999


def test_missing_bindings_say_what_to_install():
    printed = run_python("""
        import sys
        sys.modules["cuda"] = sys.modules["cuda.bindings"] = None
        from baracuda._driver import device, nvrtc
        from baracuda.bindings import cublas
        from baracuda.errors import UnavailableError
        assert device.device_count() == 0
        print(device.unusable_reason())
        for use in (nvrtc.version, cublas.library):
            try:
                use()
            except UnavailableError as error:
                print(error)
    """)
    assert printed.count('pip install ".[cuda13]"') == 3


# It only starts and tells its version, which is enough to see what the real bindings and our messages make of that.
_OLD_DRIVER = """
#include <string.h>
int cuInit(unsigned flags) { return 0; }
int cuDriverGetVersion(int* version) { *version = VERSION; return 0; }
#if VERSION >= 12000
int cuGetProcAddress_v2(const char* name, void** found, int version, unsigned long long flags, int* status) {
    *found = 0;
    if (!strcmp(name, "cuGetProcAddress")) *found = (void*)cuGetProcAddress_v2;
    if (!strcmp(name, "cuInit")) *found = (void*)cuInit;
    if (!strcmp(name, "cuDriverGetVersion")) *found = (void*)cuDriverGetVersion;
    return 0;
}
#endif
"""


def with_a_driver_for(version, folder, program):
    pytest.importorskip("cuda.bindings")
    if sys.platform != "linux" or (compiler := find_compiler()) is None or device.device_count():
        pytest.skip("needs Linux, a compiler and no GPU")
    command = [*compiler.command, "-xc", "-shared", "-fPIC", f"-DVERSION={version}", "-Wl,-soname,libcuda.so.1", "-"]
    subprocess.run([*command, "-o", folder / "libcuda.so.1"], input=_OLD_DRIVER.encode(), check=True)
    return run_python(program, LD_PRELOAD=str(folder / "libcuda.so.1"), BARACUDA_DEVICE="", CUDA_VISIBLE_DEVICES="0")


def test_a_driver_for_cuda_11_is_named_and_arrays_go_to_the_cpu(tmp_path):
    program = """
        import warnings, baracuda as bc
        from baracuda._cli import doctor
        from baracuda._driver import hardware
        hardware.has_gpu = lambda: True
        with warnings.catch_warnings(record=True) as caught:
            print(bc.zeros(1).device, caught[0].message)
        try:
            bc.zeros(1, device="cuda")
        except bc.errors.UnavailableError as error:
            print(error)
        doctor._check_driver(findings := doctor._Findings(), True)
        findings.conclude()
    """
    printed = with_a_driver_for(11040, tmp_path, program)
    assert printed.startswith("cpu this machine has an NVIDIA GPU, but arrays will be on the CPU")
    assert printed.count("the driver is for CUDA 11.4, and Baracuda needs CUDA 12 or later; install") == 3


def test_bindings_newer_than_the_driver_say_what_to_install(tmp_path):
    if pytest.importorskip("cuda.bindings.driver").CUDA_VERSION < 13000:
        pytest.skip("needs cuda-bindings 13")
    program = """
        from baracuda._driver import device, status
        try:
            status.driver().cuEventElapsedTime(0, 0)
        except status.UnavailableError as error:
            print(device.driver_version(), error)
    """
    printed = with_a_driver_for(12040, tmp_path, program)
    assert printed.startswith("(12, 4) ") and "CUDA 12.8 or later" in printed and '"cuda-bindings==12.*"' in printed


def test_the_bindings_take_the_dependencies_of_a_capture(tmp_path):
    program = """
        import types
        from baracuda._driver import graph, status
        cuda = status.driver()
        after = graph.Template(types.SimpleNamespace(cuda=cuda), None).after([8, 16], edge_data=True)
        try:
            cuda.cuStreamBeginCaptureToGraph(0, 0, *after, cuda.CUstreamCaptureMode(0))
        except Exception as error:
            print(error)
    """
    assert "cuStreamBeginCaptureToGraph" in with_a_driver_for(13000, tmp_path, program)  # they got as far as the driver


def test_with_no_visible_gpu_there_is_a_reason():
    program = "from baracuda._driver import device; print(device.device_count(), bool(device.unusable_reason()))"
    assert run_python(program, CUDA_VISIBLE_DEVICES="").split() == ["0", "True"]


@pytest.mark.gpu
def test_activate_takes_back_a_context_that_another_library_changed():
    context = device.get_context(0)
    context.cuda.cuCtxSetCurrent(context.cuda.CUcontext(0))
    assert context.activate() is context.legacy
    assert int(context.cuda.cuCtxGetCurrent()[1]) == int(context.handle)


@pytest.mark.gpu
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_gets_a_clear_error_and_the_parent_goes_on():
    printed = run_python("""
        import os
        from baracuda._backends.cuda.card import Card
        from baracuda.errors import UnavailableError
        card = Card(0)
        block = card.allocate(100)
        if os.fork() == 0:
            del block
            try:
                card.activate()
            except UnavailableError as error:
                print(error, flush=True)
            os._exit(0)
        os.wait()
        card.clear(block.ptr, 100)
        card.synchronize()
    """)
    assert "spawn" in printed
